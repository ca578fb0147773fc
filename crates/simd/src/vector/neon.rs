//! The vectors in two NEON registers.

use core::arch::aarch64::*;
use core::mem::transmute;
use core::ops::{Add, BitAnd, BitOr, BitXor, Sub};

use super::eight::set_lanes;
use super::sealed::Sealed;
use super::{Eight, Halves, Simd, Vector, first};

/// NEON, which every CPU of the target has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Neon;

/// One register for each half.
#[derive(Clone, Copy)]
pub struct NeonVector([int32x4_t; 2]);

impl Sealed for Neon {}
impl Sealed for NeonVector {}

/// Runs intrinsics that touch no memory.
macro_rules! neon {
    ($intrinsics:expr) => {
        // SAFETY: this module is compiled only for targets that have NEON.
        unsafe { $intrinsics }
    };
}

/// Evaluates `$body` once for each half, with each name bound to that half of its vector.
macro_rules! each_half {
    ($($name:ident = $vector:expr),* => $body:expr) => {
        NeonVector([
            { $(let $name = $vector.0[0];)* neon!($body) },
            { $(let $name = $vector.0[1];)* neon!($body) },
        ])
    };
}

mod narrow;

impl Simd for Neon {
    type Vector = NeonVector;
    type Eight = Self;

    const LANES: usize = 8;

    #[inline(always)]
    fn eight(self) -> Self {
        self
    }

    fn name(self) -> &'static str {
        "neon"
    }

    #[inline(always)]
    fn enable<R>(self, kernel: impl FnOnce() -> R) -> R {
        kernel()
    }

    #[inline(always)]
    fn splat(self, value: i32) -> NeonVector {
        NeonVector([neon!(vdupq_n_s32(value)); 2])
    }

    #[inline(always)]
    fn load(self, lanes: &[i32]) -> NeonVector {
        // SAFETY: the sizes are equal, and every bit pattern is valid in both types.
        NeonVector(unsafe { transmute::<[i32; 8], [int32x4_t; 2]>(*first(lanes)) })
    }

    #[inline(always)]
    fn load_quads(self, bytes: &[u8], stride: usize) -> NeonVector {
        self.load_halves(first(bytes), first(&bytes[stride..]))
    }
}

impl Eight for Neon {
    #[inline(always)]
    fn load_halves(self, low: &[u8; 16], high: &[u8; 16]) -> NeonVector {
        // SAFETY: the sizes are equal, and every bit pattern is valid in both types.
        NeonVector(unsafe { transmute::<[[u8; 16]; 2], [int32x4_t; 2]>([*low, *high]) })
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $intrinsic:ident,)*) => {$(
        impl $trait for NeonVector {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                each_half!(a = self, b = other => $intrinsic(a, b))
            }
        }
    )*};
}

operators! {
    Add add vaddq_s32,
    Sub sub vsubq_s32,
    BitAnd bitand vandq_s32,
    BitOr bitor vorrq_s32,
    BitXor bitxor veorq_s32,
}

impl NeonVector {
    /// Shifts each pair of lanes as one unsigned word, to the right if `bits` is negative.
    #[inline(always)]
    fn shift_left64(self, bits: i32) -> Self {
        each_half!(a = self => vreinterpretq_s32_u64(
            vshlq_u64(vreinterpretq_u64_s32(a), vdupq_n_s64(bits.into()))
        ))
    }
}

impl Halves for NeonVector {
    #[inline(always)]
    fn to_array(self) -> [i32; 8] {
        // SAFETY: the sizes are equal, and every bit pattern is valid in both types.
        unsafe { transmute(self.0) }
    }
}

impl Vector for NeonVector {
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
        each_half!(a = self, b = other => vbicq_s32(a, b))
    }

    #[inline(always)]
    fn mul_low(self, other: Self) -> Self {
        each_half!(a = self, b = other => vmulq_s32(a, b))
    }

    #[inline(always)]
    fn mul_high(self, even: Self) -> Self {
        // SQDMULH doubles the product. It saturates only on −2³¹ squared, which halving rules out.
        each_half!(a = self, b = even => vqdmulhq_s32(a, vshrq_n_s32::<1>(b)))
    }

    #[inline(always)]
    fn mul_add_wide(self, other: Self, [first, last]: [Self; 2]) -> [Self; 2] {
        [
            each_half!(sum = first, a = self, b = other => vreinterpretq_s32_s64(
                vmlal_s32(vreinterpretq_s64_s32(sum), vget_low_s32(a), vget_low_s32(b))
            )),
            each_half!(sum = last, a = self, b = other => vreinterpretq_s32_s64(
                vmlal_high_s32(vreinterpretq_s64_s32(sum), a, b)
            )),
        ]
    }

    #[inline(always)]
    fn montgomery_reduce(sums: [Self; 2], q: Self, q_inverse: Self) -> Self {
        let (low_words, _) = sums[0].unzip32(sums[1]);
        let [first, last] = low_words.mul_low(q_inverse).mul_add_wide(Neon.splat(0) - q, sums);
        first.unzip32(last).1
    }

    #[inline(always)]
    fn abs(self) -> Self {
        each_half!(a = self => vabsq_s32(a))
    }

    #[inline(always)]
    fn greater_than(self, other: Self) -> Self {
        each_half!(a = self, b = other => vreinterpretq_s32_u32(vcgtq_s32(a, b)))
    }

    #[inline(always)]
    fn sign_bits(self) -> u16 {
        let Self([low, high]) = self.shift_right(31) & Neon.load(&[1, 2, 4, 8, 16, 32, 64, 128]);
        neon!(vaddvq_s32(vorrq_s32(low, high))) as u16
    }

    #[inline(always)]
    fn shift_left(self, bits: i32) -> Self {
        self.shift_left_each(Neon.splat(bits))
    }

    #[inline(always)]
    fn shift_right(self, bits: i32) -> Self {
        self.shift_left_each(Neon.splat(-bits))
    }

    #[inline(always)]
    fn shift_left_each(self, bits: Self) -> Self {
        each_half!(a = self, bits = bits => vshlq_s32(a, bits))
    }

    #[inline(always)]
    fn shift_right_each(self, bits: Self) -> Self {
        each_half!(a = self, bits = bits => vshlq_s32(a, vnegq_s32(bits)))
    }

    #[inline(always)]
    fn rotate_right(self, bits: i32) -> Self {
        if bits == 16 {
            return each_half!(a = self => vreinterpretq_s32_s16(
                vrev32q_s16(vreinterpretq_s16_s32(a))
            ));
        }
        let low = each_half!(a = self => vreinterpretq_s32_u32(
            vshlq_u32(vreinterpretq_u32_s32(a), vdupq_n_s32(-bits))
        ));
        low | self.shift_left(32 - bits)
    }

    #[inline(always)]
    fn rotate_left64(self, bits: i32) -> Self {
        let high = self.shift_left64(bits);
        let low = self.shift_left64(bits - 64);
        high | low
    }

    #[inline(always)]
    fn shuffle_bytes(self, table: &[u8; 16]) -> Self {
        let table = Neon.load_halves(table, table);
        each_half!(a = self, table = table => vreinterpretq_s32_u8(
            vqtbl1q_u8(vreinterpretq_u8_s32(a), vreinterpretq_u8_s32(table))
        ))
    }

    #[inline(always)]
    fn compress(self, kept: u16) -> Self {
        let indices = set_lanes(Neon, kept);
        // Lane j is the bytes 4j to 4j + 3.
        let first_byte = (indices & Neon.splat(7)).mul_low(Neon.splat(0x0404_0404));
        let table = first_byte + Neon.splat(0x0302_0100);
        let [low, high] = self.0;
        let bytes = neon!(uint8x16x2_t(vreinterpretq_u8_s32(low), vreinterpretq_u8_s32(high)));
        each_half!(table = table => vreinterpretq_s32_u8(
            vqtbl2q_u8(bytes, vreinterpretq_u8_s32(table))
        ))
    }

    #[inline(always)]
    fn zip32(self, other: Self) -> (Self, Self) {
        (
            each_half!(a = self, b = other => vzip1q_s32(a, b)),
            each_half!(a = self, b = other => vzip2q_s32(a, b)),
        )
    }

    #[inline(always)]
    fn unzip32(self, other: Self) -> (Self, Self) {
        (
            each_half!(a = self, b = other => vuzp1q_s32(a, b)),
            each_half!(a = self, b = other => vuzp2q_s32(a, b)),
        )
    }

    #[inline(always)]
    fn zip64(self, other: Self) -> (Self, Self) {
        (
            each_half!(a = self, b = other => vcombine_s32(vget_low_s32(a), vget_low_s32(b))),
            each_half!(a = self, b = other => vcombine_s32(vget_high_s32(a), vget_high_s32(b))),
        )
    }

    #[inline(always)]
    fn zip128(self, other: Self) -> (Self, Self) {
        (Self([self.0[0], other.0[0]]), Self([self.0[1], other.0[1]]))
    }

    #[inline(always)]
    fn unzip128(self, other: Self) -> (Self, Self) {
        self.zip128(other)
    }
}
