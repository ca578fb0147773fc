//! Rejection sampling, a vector of candidates at a time. The portable code fills the last few places.

use ndnseal_simd::vector::{Simd, Vector};

use super::packing::{fields, reach};
use crate::ml_dsa::kernels::portable::{fill_bounded, vartime_fill_uniform};
use crate::ml_dsa::params::Eta;
use crate::ml_dsa::poly::{Poly, Q};
use crate::secret::declassified;

#[inline(always)]
pub(super) fn vartime_uniform<S: Simd>(simd: S, mut bytes: &[u8], p: &mut Poly) -> bool {
    let mut out = &mut p.0[..];
    while bytes.len() >= reach::<S, 24>() && out.len() >= S::LANES {
        let candidates = fields::<S, 24>(simd, bytes) & simd.splat((1 << 23) - 1);
        candidates.store(out);
        // Only one in a thousand fails, so a branch is cheaper than closing gaps.
        match candidates.greater_than(simd.splat(Q - 1)).sign_bits() {
            0 => (bytes, out) = (&bytes[3 * S::LANES..], &mut out[S::LANES..]),
            rejected => {
                let kept = rejected.trailing_zeros() as usize;
                (bytes, out) = (&bytes[3 * (kept + 1)..], &mut out[kept..]);
            }
        }
    }
    vartime_fill_uniform(bytes, out)
}

#[inline(always)]
pub(super) fn bounded<S: Simd>(simd: S, eta: Eta, mut bytes: &[u8], p: &mut Poly) -> bool {
    let mut out = &mut p.0[..];
    while bytes.len() >= reach::<S, 4>() && out.len() >= S::LANES {
        let b = fields::<S, 4>(simd, bytes);
        let (candidates, limit) = match eta {
            Eta::Two => {
                let fifths = b.mul_low(simd.splat(13)).shift_right(6);
                (simd.splat(2) - b + fifths + fifths.shift_left(2), 15)
            }
            Eta::Four => (simd.splat(4) - b, 9),
        };
        let kept = declassified((b - simd.splat(limit)).sign_bits());
        candidates.compress(kept).store(out);
        bytes = &bytes[S::LANES / 2..];
        out = &mut out[kept.count_ones() as usize..];
    }
    fill_bounded(eta, bytes, out)
}
