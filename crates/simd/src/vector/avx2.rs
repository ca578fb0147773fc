//! The vectors in one AVX2 register.

use core::arch::x86_64::*;
use core::mem::transmute;
use core::ops::{Add, BitAnd, BitOr, BitXor, Sub};

use super::eight::set_lanes;
use super::sealed::Sealed;
use super::{Eight, Halves, Simd, Vector, first};

cpufeatures::new!(cpuid, "avx2", "popcnt");

/// Proof that the CPU has AVX2 and POPCNT.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Avx2(());

impl Avx2 {
    #[inline]
    pub(crate) fn detect() -> Option<Self> {
        cpuid::get().then_some(Self(()))
    }
}

#[derive(Clone, Copy)]
pub struct Avx2Vector(__m256i);

impl Sealed for Avx2 {}
impl Sealed for Avx2Vector {}

/// Runs intrinsics that touch no memory, in a method of [`Avx2`] or [`Avx2Vector`].
macro_rules! avx2 {
    ($intrinsics:expr) => {
        // SAFETY: a vector comes only from an `Avx2`, and an `Avx2` only from detection.
        Avx2Vector(unsafe { $intrinsics })
    };
}

mod narrow;

impl Simd for Avx2 {
    type Vector = Avx2Vector;
    type Eight = Self;

    const LANES: usize = 8;

    #[inline(always)]
    fn eight(self) -> Self {
        self
    }

    fn name(self) -> &'static str {
        "avx2"
    }

    #[inline(always)]
    fn enable<R>(self, kernel: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx2,popcnt")]
        fn enabled<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
        // SAFETY: `self` comes only from detecting these features.
        unsafe { enabled(kernel) }
    }

    #[inline(always)]
    fn splat(self, value: i32) -> Avx2Vector {
        avx2!(_mm256_set1_epi32(value))
    }

    #[inline(always)]
    fn load(self, lanes: &[i32]) -> Avx2Vector {
        // SAFETY: the sizes are equal, and every bit pattern is valid in both types.
        Avx2Vector(unsafe { transmute::<[i32; 8], __m256i>(*first(lanes)) })
    }

    #[inline(always)]
    fn load_quads(self, bytes: &[u8], stride: usize) -> Avx2Vector {
        self.load_halves(first(bytes), first(&bytes[stride..]))
    }
}

impl Eight for Avx2 {
    #[inline(always)]
    fn load_halves(self, low: &[u8; 16], high: &[u8; 16]) -> Avx2Vector {
        // SAFETY: `self` proves AVX2, and each pointer covers the 16 bytes read, at any alignment.
        Avx2Vector(unsafe { _mm256_loadu2_m128i(high.as_ptr().cast(), low.as_ptr().cast()) })
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $intrinsic:ident,)*) => {$(
        impl $trait for Avx2Vector {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                avx2!($intrinsic(self.0, other.0))
            }
        }
    )*};
}

operators! {
    Add add _mm256_add_epi32,
    Sub sub _mm256_sub_epi32,
    BitAnd bitand _mm256_and_si256,
    BitOr bitor _mm256_or_si256,
    BitXor bitxor _mm256_xor_si256,
}

impl Avx2Vector {
    /// Copies each odd lane over the even lane below it.
    #[inline(always)]
    fn odd_lanes(self) -> Self {
        avx2!(_mm256_shuffle_epi32::<0xf5>(self.0))
    }

    /// The signed 64-bit products of the even lanes.
    #[inline(always)]
    fn mul_even(self, other: Self) -> Self {
        avx2!(_mm256_mul_epi32(self.0, other.0))
    }

    /// The high words of the 64-bit values for the even lanes and for the odd lanes.
    #[inline(always)]
    fn high_words(even: Self, odd: Self) -> Self {
        avx2!(_mm256_blend_epi32::<0xaa>(even.odd_lanes().0, odd.0))
    }
}

// SAFETY: the sizes are equal, and every bit pattern is valid in both types.
static ROTATE_8: __m256i = unsafe { transmute([rotation(1); 2]) };
// SAFETY: as above.
static ROTATE_16: __m256i = unsafe { transmute([rotation(2); 2]) };

/// The table of the byte shuffle that rotates each lane right by `bits`, if there is one.
///
/// Read it as volatile. Given a table that it can see, LLVM moves the shuffle before the XOR that
/// precedes it in BLAKE3, and so doubles the number of shuffles.
#[inline(always)]
pub(crate) fn byte_rotation(bits: i32) -> Option<*const __m256i> {
    match bits {
        8 => Some(&raw const ROTATE_8),
        16 => Some(&raw const ROTATE_16),
        _ => None,
    }
}

/// The byte shuffle that rotates each lane right by whole bytes.
const fn rotation(bytes: usize) -> [u8; 16] {
    let mut table = [0; 16];
    let mut i = 0;
    while i < 16 {
        table[i] = (i / 4 * 4 + (i + bytes) % 4) as u8;
        i += 1;
    }
    table
}

impl Halves for Avx2Vector {
    #[inline(always)]
    fn to_array(self) -> [i32; 8] {
        // SAFETY: the sizes are equal, and every bit pattern is valid in both types.
        unsafe { transmute(self.0) }
    }
}

impl Vector for Avx2Vector {
    #[inline(always)]
    fn store(self, lanes: &mut [i32]) {
        lanes[..8].copy_from_slice(&self.to_array());
    }

    #[inline(always)]
    fn store_bytes(self, bytes: &mut [u8]) {
        bytes[..32].copy_from_slice(self.to_halves().as_flattened());
    }

    #[inline(always)]
    fn quad(self, index: usize) -> [u8; 16] {
        self.to_halves()[index]
    }

    #[inline(always)]
    fn and_not(self, other: Self) -> Self {
        avx2!(_mm256_andnot_si256(other.0, self.0))
    }

    #[inline(always)]
    fn mul_low(self, other: Self) -> Self {
        avx2!(_mm256_mullo_epi32(self.0, other.0))
    }

    #[inline(always)]
    fn mul_high(self, even: Self) -> Self {
        Self::high_words(self.mul_even(even), self.odd_lanes().mul_even(even.odd_lanes()))
    }

    #[inline(always)]
    fn mul_add_wide(self, other: Self, [even, odd]: [Self; 2]) -> [Self; 2] {
        [
            avx2!(_mm256_add_epi64(even.0, self.mul_even(other).0)),
            avx2!(_mm256_add_epi64(odd.0, self.odd_lanes().mul_even(other.odd_lanes()).0)),
        ]
    }

    #[inline(always)]
    fn montgomery_reduce([even, odd]: [Self; 2], q: Self, q_inverse: Self) -> Self {
        // The low words cancel, so subtracting by 32-bit lanes loses no borrow.
        Self::high_words(
            even - even.mul_even(q_inverse).mul_even(q),
            odd - odd.mul_even(q_inverse).mul_even(q),
        )
    }

    #[inline(always)]
    fn abs(self) -> Self {
        avx2!(_mm256_abs_epi32(self.0))
    }

    #[inline(always)]
    fn greater_than(self, other: Self) -> Self {
        avx2!(_mm256_cmpgt_epi32(self.0, other.0))
    }

    #[inline(always)]
    fn sign_bits(self) -> u16 {
        // SAFETY: a vector comes only from an `Avx2`, and an `Avx2` only from detection.
        unsafe { _mm256_movemask_ps(_mm256_castsi256_ps(self.0)) as u16 }
    }

    #[inline(always)]
    fn shift_left(self, bits: i32) -> Self {
        avx2!(_mm256_sll_epi32(self.0, _mm_cvtsi32_si128(bits)))
    }

    #[inline(always)]
    fn shift_right(self, bits: i32) -> Self {
        avx2!(_mm256_sra_epi32(self.0, _mm_cvtsi32_si128(bits)))
    }

    #[inline(always)]
    fn shift_left_each(self, bits: Self) -> Self {
        avx2!(_mm256_sllv_epi32(self.0, bits.0))
    }

    #[inline(always)]
    fn shift_right_each(self, bits: Self) -> Self {
        avx2!(_mm256_srav_epi32(self.0, bits.0))
    }

    #[inline(always)]
    fn rotate_right(self, bits: i32) -> Self {
        let Some(table) = byte_rotation(bits) else {
            let low = avx2!(_mm256_srl_epi32(self.0, _mm_cvtsi32_si128(bits)));
            return low | self.shift_left(32 - bits);
        };
        // SAFETY: the pointer is to a static.
        let table = unsafe { table.read_volatile() };
        avx2!(_mm256_shuffle_epi8(self.0, table))
    }

    #[inline(always)]
    fn rotate_left64(self, bits: i32) -> Self {
        let high = avx2!(_mm256_sll_epi64(self.0, _mm_cvtsi32_si128(bits)));
        let low = avx2!(_mm256_srl_epi64(self.0, _mm_cvtsi32_si128(64 - bits)));
        high | low
    }

    #[inline(always)]
    fn shuffle_bytes(self, table: &[u8; 16]) -> Self {
        let table = Avx2(()).load_halves(table, table);
        avx2!(_mm256_shuffle_epi8(self.0, table.0))
    }

    #[inline(always)]
    fn compress(self, kept: u16) -> Self {
        let indices = set_lanes(Avx2(()), kept);
        avx2!(_mm256_permutevar8x32_epi32(self.0, indices.0))
    }

    #[inline(always)]
    fn zip32(self, other: Self) -> (Self, Self) {
        let (a, b) = (self.0, other.0);
        (avx2!(_mm256_unpacklo_epi32(a, b)), avx2!(_mm256_unpackhi_epi32(a, b)))
    }

    #[inline(always)]
    fn unzip32(self, other: Self) -> (Self, Self) {
        // SAFETY: a vector comes only from an `Avx2`, and an `Avx2` only from detection.
        let (a, b) = unsafe { (_mm256_castsi256_ps(self.0), _mm256_castsi256_ps(other.0)) };
        (
            avx2!(_mm256_castps_si256(_mm256_shuffle_ps::<0x88>(a, b))),
            avx2!(_mm256_castps_si256(_mm256_shuffle_ps::<0xdd>(a, b))),
        )
    }

    #[inline(always)]
    fn zip64(self, other: Self) -> (Self, Self) {
        let (a, b) = (self.0, other.0);
        (avx2!(_mm256_unpacklo_epi64(a, b)), avx2!(_mm256_unpackhi_epi64(a, b)))
    }

    #[inline(always)]
    fn zip128(self, other: Self) -> (Self, Self) {
        (
            avx2!(_mm256_permute2x128_si256::<0x20>(self.0, other.0)),
            avx2!(_mm256_permute2x128_si256::<0x31>(self.0, other.0)),
        )
    }

    #[inline(always)]
    fn unzip128(self, other: Self) -> (Self, Self) {
        self.zip128(other)
    }
}
