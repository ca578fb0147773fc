//! Rejection sampling, eight candidates at a time. The portable code fills the last few places.

use ndnseal_simd::vector::{Simd, Vector};

use super::packing::gather;
use crate::ml_dsa::kernels::portable::{fill_bounded, vartime_fill_uniform};
use crate::ml_dsa::params::Eta;
use crate::ml_dsa::poly::{Poly, Q};
use crate::secret::declassified;

#[inline(always)]
pub(super) fn vartime_uniform<S: Simd>(simd: S, mut bytes: &[u8], p: &mut Poly) -> bool {
    let mut out = &mut p.0[..];
    while let (Some(low), Some(high), Some(slots)) =
        (bytes.first_chunk(), bytes.get(12..).and_then(<[u8]>::first_chunk), out.first_chunk_mut())
    {
        let windows = simd.load_halves(low, high).shuffle_bytes(&const { gather(24) });
        let candidates = windows & simd.splat((1 << 23) - 1);
        *slots = candidates.to_array();
        // All eight pass 99 times in 100, so a branch is cheaper than closing gaps.
        match candidates.greater_than(simd.splat(Q - 1)).sign_bits() {
            0 => (bytes, out) = (&bytes[24..], &mut out[8..]),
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
    while let (Some((word, rest)), Some(slots)) = (bytes.split_first_chunk(), out.first_chunk_mut())
    {
        let b = nibbles(simd, i32::from_le_bytes(*word));
        let (candidates, limit) = match eta {
            Eta::Two => {
                let fifths = b.mul_low(simd.splat(13)).shift_right(6);
                (simd.splat(2) - b + fifths + fifths.shift_left(2), 15)
            }
            Eta::Four => (simd.splat(4) - b, 9),
        };
        let kept = declassified((b - simd.splat(limit)).sign_bits());
        *slots = candidates.permute(nibbles(simd, SET_BITS[usize::from(kept)])).to_array();
        (bytes, out) = (rest, &mut out[kept.count_ones() as usize..]);
    }
    fill_bounded(eta, bytes, out)
}

#[inline(always)]
fn nibbles<S: Simd>(simd: S, word: i32) -> S::Vector {
    simd.splat(word).shift_right_each(simd.load(&[0, 4, 8, 12, 16, 20, 24, 28])) & simd.splat(15)
}

/// For each byte, the positions of its set bits, one to a nibble.
static SET_BITS: [i32; 256] = {
    let (mut table, mut byte) = ([0; 256], 1usize);
    while byte < 256 {
        table[byte] = (table[byte & (byte - 1)] << 4) | byte.trailing_zeros() as i32;
        byte += 1;
    }
    table
};
