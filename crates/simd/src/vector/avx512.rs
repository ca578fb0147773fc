//! The vectors in one AVX-512 register, which has sixteen lanes and rotates in one instruction.

use core::arch::asm;
use core::arch::x86_64::*;
use core::mem::transmute;
use core::ops::{Add, BitAnd, BitOr, BitXor, Sub};

use super::sealed::Sealed;
use super::{Avx2, Simd, Vector, first};

cpufeatures::new!(cpuid, "avx512f", "avx512bw", "avx512dq", "avx512vl");

/// Proof that the CPU has AVX-512 F, BW, DQ and VL, and all that [`Avx2`] proves.
///
/// An eight-lane kernel that runs under it gains the rotations and twice the registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Avx512(Avx2);

impl Avx512 {
    #[inline]
    pub(crate) fn detect() -> Option<Self> {
        Avx2::detect().filter(|_| cpuid::get()).map(Self)
    }
}

#[derive(Clone, Copy)]
pub struct Avx512Vector(__m512i);

impl Sealed for Avx512 {}
impl Sealed for Avx512Vector {}

/// Runs intrinsics that touch no memory, in a method of [`Avx512`] or [`Avx512Vector`].
macro_rules! avx512 {
    ($intrinsics:expr) => {
        // SAFETY: a vector comes only from an `Avx512`, and an `Avx512` only from detection.
        Avx512Vector(unsafe { $intrinsics })
    };
}

impl Avx512 {
    /// Lanes 0 to 7 from `low` and 8 to 15 from `high`.
    #[inline(always)]
    pub(crate) fn load_halves(self, low: &[u8; 32], high: &[u8; 32]) -> Avx512Vector {
        // SAFETY: the sizes are equal, and every bit pattern is valid in both types.
        let [low, high] = unsafe { transmute::<[[u8; 32]; 2], [__m256i; 2]>([*low, *high]) };
        avx512!(_mm512_inserti64x4::<1>(_mm512_castsi256_si512(low), high))
    }
}

impl Simd for Avx512 {
    type Vector = Avx512Vector;
    type Eight = Avx2;

    const LANES: usize = 16;

    #[inline(always)]
    fn eight(self) -> Avx2 {
        self.0
    }

    fn name(self) -> &'static str {
        "avx512"
    }

    #[inline(always)]
    fn enable<R>(self, kernel: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,popcnt")]
        fn enabled<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
        // SAFETY: `self` comes only from detecting these features.
        unsafe { enabled(kernel) }
    }

    #[inline(always)]
    fn splat(self, value: i32) -> Avx512Vector {
        avx512!(_mm512_set1_epi32(value))
    }

    #[inline(always)]
    fn load(self, lanes: &[i32]) -> Avx512Vector {
        // SAFETY: the sizes are equal, and every bit pattern is valid in both types.
        Avx512Vector(unsafe { transmute::<[i32; 16], __m512i>(*first(lanes)) })
    }

    #[inline(always)]
    fn load_quads(self, bytes: &[u8], stride: usize) -> Avx512Vector {
        let quads = avx512!(_mm512_castsi128_si512(quad(bytes)));
        let quads = avx512!(_mm512_inserti32x4::<1>(quads.0, quad(&bytes[stride..])));
        let quads = avx512!(_mm512_inserti32x4::<2>(quads.0, quad(&bytes[2 * stride..])));
        avx512!(_mm512_inserti32x4::<3>(quads.0, quad(&bytes[3 * stride..])))
    }
}

#[inline(always)]
fn quad(bytes: &[u8]) -> __m128i {
    // SAFETY: the sizes are equal, and every bit pattern is valid in both types.
    unsafe { transmute::<[u8; 16], __m128i>(*first(bytes)) }
}

macro_rules! operators {
    ($($trait:ident $method:ident $intrinsic:ident,)*) => {$(
        impl $trait for Avx512Vector {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                avx512!($intrinsic(self.0, other.0))
            }
        }
    )*};
}

operators! {
    Add add _mm512_add_epi32,
    Sub sub _mm512_sub_epi32,
    BitAnd bitand _mm512_and_si512,
    BitOr bitor _mm512_or_si512,
    BitXor bitxor _mm512_xor_si512,
}

/// The mask of the even lanes. Given one that it can see, LLVM turns a masked shuffle into a slower
/// permutation of two vectors.
#[inline(always)]
fn even_lanes() -> u16 {
    let mut mask = 0x5555u32;
    // SAFETY: there is no instruction.
    unsafe { asm!("/* {:e} */", inout(reg) mask, options(pure, nomem, nostack, preserves_flags)) };
    mask as u16
}

impl Avx512Vector {
    /// The bytes of each half, little-endian.
    #[inline(always)]
    pub(crate) fn to_halves(self) -> [[u8; 32]; 2] {
        // SAFETY: the sizes are equal, and every bit pattern is valid in both types.
        unsafe { transmute(self.0) }
    }

    /// Copies each odd lane over the even lane below it.
    #[inline(always)]
    fn odd_lanes(self) -> Self {
        avx512!(_mm512_shuffle_epi32::<0xf5>(self.0))
    }

    /// The signed 64-bit products of the even lanes.
    #[inline(always)]
    fn mul_even(self, other: Self) -> Self {
        avx512!(_mm512_mul_epi32(self.0, other.0))
    }

    /// The high words of the 64-bit values for the even lanes and for the odd lanes.
    #[inline(always)]
    fn high_words(even: Self, odd: Self) -> Self {
        avx512!(_mm512_mask_shuffle_epi32::<0xf5>(odd.0, even_lanes(), even.0))
    }
}

impl Vector for Avx512Vector {
    #[inline(always)]
    fn store(self, lanes: &mut [i32]) {
        // SAFETY: the sizes are equal, and every bit pattern is valid in both types.
        lanes[..16].copy_from_slice(&unsafe { transmute::<__m512i, [i32; 16]>(self.0) });
    }

    #[inline(always)]
    fn store_bytes(self, bytes: &mut [u8]) {
        bytes[..64].copy_from_slice(self.to_halves().as_flattened());
    }

    #[inline(always)]
    fn quad(self, index: usize) -> [u8; 16] {
        self.to_halves().as_flattened().as_chunks().0[index]
    }

    #[inline(always)]
    fn and_not(self, other: Self) -> Self {
        avx512!(_mm512_andnot_si512(other.0, self.0))
    }

    #[inline(always)]
    fn mul_low(self, other: Self) -> Self {
        avx512!(_mm512_mullo_epi32(self.0, other.0))
    }

    #[inline(always)]
    fn mul_high(self, even: Self) -> Self {
        Self::high_words(self.mul_even(even), self.odd_lanes().mul_even(even.odd_lanes()))
    }

    #[inline(always)]
    fn mul_add_wide(self, other: Self, [even, odd]: [Self; 2]) -> [Self; 2] {
        [
            avx512!(_mm512_add_epi64(even.0, self.mul_even(other).0)),
            avx512!(_mm512_add_epi64(odd.0, self.odd_lanes().mul_even(other.odd_lanes()).0)),
        ]
    }

    #[inline(always)]
    fn montgomery_reduce([even, odd]: [Self; 2], q: Self, q_inverse: Self) -> Self {
        // The low words cancel, so subtracting by 32-bit lanes loses no borrow.
        Self::high_words(
            even - even.mul_low(q_inverse).mul_even(q),
            odd - odd.mul_low(q_inverse).mul_even(q),
        )
    }

    #[inline(always)]
    fn abs(self) -> Self {
        avx512!(_mm512_abs_epi32(self.0))
    }

    #[inline(always)]
    fn greater_than(self, other: Self) -> Self {
        avx512!(_mm512_movm_epi32(_mm512_cmpgt_epi32_mask(self.0, other.0)))
    }

    #[inline(always)]
    fn sign_bits(self) -> u16 {
        // SAFETY: a vector comes only from an `Avx512`, and an `Avx512` only from detection.
        unsafe { _mm512_movepi32_mask(self.0) }
    }

    #[inline(always)]
    fn shift_left(self, bits: i32) -> Self {
        avx512!(_mm512_sll_epi32(self.0, _mm_cvtsi32_si128(bits)))
    }

    #[inline(always)]
    fn shift_right(self, bits: i32) -> Self {
        avx512!(_mm512_sra_epi32(self.0, _mm_cvtsi32_si128(bits)))
    }

    #[inline(always)]
    fn shift_left_each(self, bits: Self) -> Self {
        avx512!(_mm512_sllv_epi32(self.0, bits.0))
    }

    #[inline(always)]
    fn shift_right_each(self, bits: Self) -> Self {
        avx512!(_mm512_srav_epi32(self.0, bits.0))
    }

    #[inline(always)]
    fn rotate_right(self, bits: i32) -> Self {
        avx512!(_mm512_rorv_epi32(self.0, _mm512_set1_epi32(bits)))
    }

    #[inline(always)]
    fn rotate_left64(self, bits: i32) -> Self {
        avx512!(_mm512_rolv_epi64(self.0, _mm512_set1_epi64(bits.into())))
    }

    #[inline(always)]
    fn shuffle_bytes(self, table: &[u8; 16]) -> Self {
        avx512!(_mm512_shuffle_epi8(self.0, _mm512_broadcast_i32x4(quad(table))))
    }

    #[inline(always)]
    fn compress(self, kept: u16) -> Self {
        avx512!(_mm512_mask_compress_epi32(self.0, kept, self.0))
    }

    #[inline(always)]
    fn zip32(self, other: Self) -> (Self, Self) {
        let (a, b) = (self.0, other.0);
        (avx512!(_mm512_unpacklo_epi32(a, b)), avx512!(_mm512_unpackhi_epi32(a, b)))
    }

    #[inline(always)]
    fn unzip32(self, other: Self) -> (Self, Self) {
        // SAFETY: a vector comes only from an `Avx512`, and an `Avx512` only from detection.
        let (a, b) = unsafe { (_mm512_castsi512_ps(self.0), _mm512_castsi512_ps(other.0)) };
        (
            avx512!(_mm512_castps_si512(_mm512_shuffle_ps::<0x88>(a, b))),
            avx512!(_mm512_castps_si512(_mm512_shuffle_ps::<0xdd>(a, b))),
        )
    }

    #[inline(always)]
    fn zip64(self, other: Self) -> (Self, Self) {
        let (a, b) = (self.0, other.0);
        (avx512!(_mm512_unpacklo_epi64(a, b)), avx512!(_mm512_unpackhi_epi64(a, b)))
    }

    #[inline(always)]
    fn zip128(self, other: Self) -> (Self, Self) {
        let lows = avx512!(_mm512_setr_epi64(0, 1, 8, 9, 2, 3, 10, 11));
        let highs = avx512!(_mm512_setr_epi64(4, 5, 12, 13, 6, 7, 14, 15));
        (
            avx512!(_mm512_permutex2var_epi64(self.0, lows.0, other.0)),
            avx512!(_mm512_permutex2var_epi64(self.0, highs.0, other.0)),
        )
    }

    #[inline(always)]
    fn unzip128(self, other: Self) -> (Self, Self) {
        (
            avx512!(_mm512_shuffle_i32x4::<0x88>(self.0, other.0)),
            avx512!(_mm512_shuffle_i32x4::<0xdd>(self.0, other.0)),
        )
    }
}
