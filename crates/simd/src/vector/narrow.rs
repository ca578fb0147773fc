//! Vectors of eight lanes seen as sixteen 16-bit lanes, which is all that ML-KEM's modulus needs.

use core::mem::transmute;

use super::{Eight, Halves};

/// Lanes 2i and 2i + 1 are the low and the high half of 32-bit lane i. All are signed, and wrap.
pub trait Narrow: Copy + super::sealed::Sealed {
    /// The sums.
    fn add16(self, other: Self) -> Self;

    /// The differences.
    fn sub16(self, other: Self) -> Self;

    /// The low 16 bits of each product.
    fn mul_low16(self, other: Self) -> Self;

    /// The high 16 bits of each product.
    fn mul_high16(self, other: Self) -> Self;

    /// Each product divided by 2¹⁵, with halves rounded up. No lane of `other` may be −2¹⁵.
    fn mul_round16(self, other: Self) -> Self;

    /// The sum of the two products within each 32-bit lane.
    fn mul_add_pairs16(self, other: Self) -> Self;

    /// All ones in each negative lane.
    fn sign_mask16(self) -> Self;

    /// For each half, bit i is the sign of its lane i.
    fn sign_bits16(self) -> [u8; 2];

    /// In each 32-bit lane, a0 a1 and b0 b1 become a0 b0 and a1 b1.
    fn transpose16(self, other: Self) -> (Self, Self);
}

/// `value` in every 16-bit lane.
#[inline(always)]
pub fn splat16<S: Eight>(simd: S, value: i16) -> S::Vector {
    load16(simd, &[value; 16])
}

/// The 16-bit lane i from `lanes[i]`.
#[inline(always)]
pub fn load16<S: Eight>(simd: S, lanes: &[i16; 16]) -> S::Vector {
    // SAFETY: the sizes are equal, and every bit pattern is valid in both types.
    simd.load(&unsafe { transmute::<[i16; 16], [i32; 8]>(*lanes) })
}

/// The 16-bit lanes in order.
#[inline(always)]
pub fn to_array16(vector: impl Halves) -> [i16; 16] {
    // SAFETY: the sizes are equal, and every bit pattern is valid in both types.
    unsafe { transmute(vector.to_array()) }
}
