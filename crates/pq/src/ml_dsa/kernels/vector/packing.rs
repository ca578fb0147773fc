//! Bit packing for even widths, where each half of a vector fills `BITS / 2` whole bytes.
//!
//! Coefficient i of a half starts at bit i·`BITS`: a byte shuffle moves it between its lane and its
//! bytes, and a shift by lane makes up the rest.

use ndnseal_simd::vector::{Simd, Vector};

use super::{VECTORS, get, set};
use crate::ml_dsa::poly::Poly;

#[inline(always)]
pub(super) fn pack<S: Simd, const BITS: usize>(
    simd: S,
    top: Option<i32>,
    p: &Poly,
    out: &mut [u8],
) {
    let out = &mut out[..BITS * VECTORS];
    for i in 0..VECTORS {
        let fields = match top {
            Some(top) => simd.splat(top) - get(simd, p, i),
            None => get(simd, p, i),
        };
        let fields = fields.shift_left_each(simd.load(&const { shifts(BITS) }));
        // Neighbours can share a byte, so even and odd lanes move apart.
        let even = fields.shuffle_bytes(&const { scatter(BITS, 0) });
        let odd = fields.shuffle_bytes(&const { scatter(BITS, 1) });
        let [low, high] = (even | odd).to_halves();
        let out = &mut out[i * BITS..];
        if out.len() >= BITS / 2 + 16 {
            // Whole halves are quicker to store, and what follows overwrites the excess.
            out[..16].copy_from_slice(&low);
            out[BITS / 2..][..16].copy_from_slice(&high);
        } else {
            out[..BITS / 2].copy_from_slice(&low[..BITS / 2]);
            out[BITS / 2..][..BITS / 2].copy_from_slice(&high[..BITS / 2]);
        }
    }
}

#[inline(always)]
pub(super) fn unpack<S: Simd, const BITS: usize>(
    simd: S,
    top: Option<i32>,
    bytes: &[u8],
    p: &mut Poly,
) {
    let bytes = &bytes[..BITS * VECTORS];
    for i in 0..VECTORS {
        let (low, high) = (&bytes[i * BITS..], &bytes[i * BITS + BITS / 2..]);
        let halves = match (low.first_chunk(), high.first_chunk()) {
            (Some(low), Some(high)) => simd.load_halves(low, high),
            _ => simd.load_halves(&padded(&low[..BITS / 2]), &padded(&high[..BITS / 2])),
        };
        let windows = halves.shuffle_bytes(&const { gather(BITS) });
        let fields = windows.shift_right_each(simd.load(&const { shifts(BITS) }));
        let fields = fields & simd.splat((1 << BITS) - 1);
        match top {
            Some(top) => set(p, i, simd.splat(top) - fields),
            None => set(p, i, fields),
        }
    }
}

#[inline(always)]
fn padded(bytes: &[u8]) -> [u8; 16] {
    let mut padded = [0; 16];
    padded[..bytes.len()].copy_from_slice(bytes);
    padded
}

/// How far into its first byte each lane's field starts.
const fn shifts(bits: usize) -> [i32; 8] {
    let b = bits as i32;
    [0, b % 8, 2 * b % 8, 3 * b % 8, 0, b % 8, 2 * b % 8, 3 * b % 8]
}

/// Gives each lane the four bytes from its field's first.
pub(super) const fn gather(bits: usize) -> [u8; 16] {
    let (mut table, mut i) = ([0; 16], 0);
    while i < 16 {
        table[i] = (i / 4 * bits / 8 + i % 4) as u8;
        i += 1;
    }
    table
}

/// Sends the bytes that the even (`parity` 0) or odd lanes' fields occupy to their places.
const fn scatter(bits: usize, parity: usize) -> [u8; 16] {
    let (mut table, mut i) = ([0x80; 16], 0);
    while i < 16 {
        let (lane, place) = (i / 4, gather(bits)[i] as usize);
        if lane % 2 == parity && 8 * place < (lane + 1) * bits {
            table[place] = i as u8;
        }
        i += 1;
    }
    table
}
