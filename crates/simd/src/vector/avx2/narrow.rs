//! Sixteen 16-bit lanes with AVX2.

use core::arch::x86_64::*;

use super::Avx2Vector;
use crate::vector::Narrow;

impl Narrow for Avx2Vector {
    #[inline(always)]
    fn add16(self, other: Self) -> Self {
        avx2!(_mm256_add_epi16(self.0, other.0))
    }

    #[inline(always)]
    fn sub16(self, other: Self) -> Self {
        avx2!(_mm256_sub_epi16(self.0, other.0))
    }

    #[inline(always)]
    fn mul_low16(self, other: Self) -> Self {
        avx2!(_mm256_mullo_epi16(self.0, other.0))
    }

    #[inline(always)]
    fn mul_high16(self, other: Self) -> Self {
        avx2!(_mm256_mulhi_epi16(self.0, other.0))
    }

    #[inline(always)]
    fn mul_round16(self, other: Self) -> Self {
        avx2!(_mm256_mulhrs_epi16(self.0, other.0))
    }

    #[inline(always)]
    fn mul_add_pairs16(self, other: Self) -> Self {
        avx2!(_mm256_madd_epi16(self.0, other.0))
    }

    #[inline(always)]
    fn sign_mask16(self) -> Self {
        avx2!(_mm256_srai_epi16::<15>(self.0))
    }

    #[inline(always)]
    fn sign_bits16(self) -> [u8; 2] {
        // SAFETY: a vector comes only from an `Avx2`, and an `Avx2` only from detection.
        let bits = unsafe { _mm256_movemask_epi8(_mm256_packs_epi16(self.0, self.0)) };
        [bits as u8, (bits >> 16) as u8]
    }

    #[inline(always)]
    fn transpose16(self, other: Self) -> (Self, Self) {
        let (a, b) = (self.0, other.0);
        (
            avx2!(_mm256_blend_epi16::<0xaa>(a, _mm256_slli_epi32::<16>(b))),
            avx2!(_mm256_blend_epi16::<0xaa>(_mm256_srli_epi32::<16>(a), b)),
        )
    }
}
