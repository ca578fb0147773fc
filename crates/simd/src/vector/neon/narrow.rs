//! Sixteen 16-bit lanes with NEON.

use core::arch::aarch64::*;

use super::{Neon, NeonVector};
use crate::vector::{Narrow, load16};

/// `each_half` with 16-bit lanes in and out.
macro_rules! each_half16 {
    ($($name:ident = $vector:expr),* => $body:expr) => {
        each_half!($($name = $vector),* => {
            $(let $name = vreinterpretq_s16_s32($name);)*
            vreinterpretq_s32_s16($body)
        })
    };
}

impl Narrow for NeonVector {
    #[inline(always)]
    fn add16(self, other: Self) -> Self {
        each_half16!(a = self, b = other => vaddq_s16(a, b))
    }

    #[inline(always)]
    fn sub16(self, other: Self) -> Self {
        each_half16!(a = self, b = other => vsubq_s16(a, b))
    }

    #[inline(always)]
    fn mul_low16(self, other: Self) -> Self {
        each_half16!(a = self, b = other => vmulq_s16(a, b))
    }

    #[inline(always)]
    fn mul_high16(self, other: Self) -> Self {
        each_half16!(a = self, b = other => vuzp2q_s16(
            vreinterpretq_s16_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b))),
            vreinterpretq_s16_s32(vmull_high_s16(a, b)),
        ))
    }

    #[inline(always)]
    fn mul_round16(self, other: Self) -> Self {
        each_half16!(a = self, b = other => vqrdmulhq_s16(a, b))
    }

    #[inline(always)]
    fn mul_add_pairs16(self, other: Self) -> Self {
        each_half16!(a = self, b = other => vreinterpretq_s16_s32(
            vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b))
        ))
    }

    #[inline(always)]
    fn sign_mask16(self) -> Self {
        each_half16!(a = self => vshrq_n_s16::<15>(a))
    }

    #[inline(always)]
    fn sign_bits16(self) -> [u8; 2] {
        let weights = load16(Neon, &[1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128]);
        let Self([low, high]) = self.sign_mask16() & weights;
        neon!([
            vaddvq_s16(vreinterpretq_s16_s32(low)) as u8,
            vaddvq_s16(vreinterpretq_s16_s32(high)) as u8,
        ])
    }

    #[inline(always)]
    fn transpose16(self, other: Self) -> (Self, Self) {
        (
            each_half16!(a = self, b = other => vtrn1q_s16(a, b)),
            each_half16!(a = self, b = other => vtrn2q_s16(a, b)),
        )
    }
}
