//! Bit packing for even widths, where each quad of a vector fills `BITS / 2` whole bytes.
//!
//! Coefficient i of a quad starts at bit i·`BITS`: a byte shuffle moves it between its lane and its
//! bytes, and a shift by lane makes up the rest.

use ndnseal_simd::vector::{MAX_LANES, Simd, Vector};

use super::{get, set, vectors};
use crate::ml_dsa::poly::{N, Poly};

#[inline(always)]
pub(super) fn pack<S: Simd, const BITS: usize>(
    simd: S,
    top: Option<i32>,
    p: &Poly,
    out: &mut [u8],
) {
    let out = &mut out[..BITS * N / 8];
    let quads = S::LANES / 4;
    for i in 0..vectors::<S>() {
        let fields = match top {
            Some(top) => simd.splat(top) - get(simd, p, i),
            None => get(simd, p, i),
        };
        let fields = fields.shift_left_each(simd.load(&const { shifts(BITS) }));
        // Neighbours can share a byte, so even and odd lanes move apart.
        let even = fields.shuffle_bytes(&const { scatter(BITS, 0) });
        let odd = fields.shuffle_bytes(&const { scatter(BITS, 1) });
        let packed = even | odd;
        let out = &mut out[i * quads * BITS / 2..];
        if out.len() >= reach::<S, BITS>() {
            // Whole quads are quicker to store, and what follows overwrites the excess.
            for quad in 0..quads {
                out[quad * BITS / 2..][..16].copy_from_slice(&packed.quad(quad));
            }
        } else {
            for quad in 0..quads {
                out[quad * BITS / 2..][..BITS / 2].copy_from_slice(&packed.quad(quad)[..BITS / 2]);
            }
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
    let bytes = &bytes[..BITS * N / 8];
    let len = BITS * S::LANES / 8;
    for i in 0..vectors::<S>() {
        let rest = &bytes[i * len..];
        let fields = if rest.len() >= reach::<S, BITS>() {
            fields::<S, BITS>(simd, rest)
        } else {
            // Near the end, each quad takes the 16 bytes that end with its own.
            let early = 16 - BITS / 2;
            let quads = simd.load_quads(&bytes[i * len - early..], BITS / 2);
            extract::<S, BITS>(simd, quads, &const { gather(BITS, 16 - BITS / 2) })
        };
        match top {
            Some(top) => set::<S>(p, i, simd.splat(top) - fields),
            None => set::<S>(p, i, fields),
        }
    }
}

/// A field for each lane, from at least [`reach`] bytes.
#[inline(always)]
pub(super) fn fields<S: Simd, const BITS: usize>(simd: S, bytes: &[u8]) -> S::Vector {
    extract::<S, BITS>(simd, simd.load_quads(bytes, BITS / 2), &const { gather(BITS, 0) })
}

#[inline(always)]
fn extract<S: Simd, const BITS: usize>(simd: S, quads: S::Vector, gather: &[u8; 16]) -> S::Vector {
    let fields = quads.shuffle_bytes(gather).shift_right_each(simd.load(&const { shifts(BITS) }));
    fields & simd.splat((1 << BITS) - 1)
}

/// The bytes that one vector's fields touch when its quads are moved whole.
pub(super) const fn reach<S: Simd, const BITS: usize>() -> usize {
    (S::LANES / 4 - 1) * BITS / 2 + 16
}

/// How far into its first byte each lane's field starts.
const fn shifts(bits: usize) -> [i32; MAX_LANES] {
    let mut table = [0; MAX_LANES];
    let mut lane = 0;
    while lane < MAX_LANES {
        table[lane] = (lane % 4 * bits % 8) as i32;
        lane += 1;
    }
    table
}

/// Gives each lane the four bytes from its field's first, where the fields start at byte `start`.
/// A byte that wraps round lies beyond its field.
const fn gather(bits: usize, start: usize) -> [u8; 16] {
    let (mut table, mut i) = ([0; 16], 0);
    while i < 16 {
        table[i] = ((start + i / 4 * bits / 8 + i % 4) % 16) as u8;
        i += 1;
    }
    table
}

/// Sends the bytes that the even (`parity` 0) or odd lanes' fields occupy to their places.
const fn scatter(bits: usize, parity: usize) -> [u8; 16] {
    let (mut table, mut i) = ([0x80; 16], 0);
    while i < 16 {
        let (lane, place) = (i / 4, gather(bits, 0)[i] as usize);
        if lane % 2 == parity && 8 * place < (lane + 1) * bits {
            table[place] = i as u8;
        }
        i += 1;
    }
    table
}
