//! Between bytes and coefficients. Eight values of `D` bits fill `D` bytes, so each half of a
//! vector is packed alone, by way of four 32-bit lanes that hold two values each.

use ndnseal_simd::vector::{Eight, Halves, Narrow, Vector, splat16, to_array16};

use super::{canonical, load, store};
use crate::ml_kem::kernels::field::table;
use crate::ml_kem::kernels::portable::vartime_fill_uniform;
use crate::ml_kem::poly::{Poly, Q};

#[inline(always)]
pub(super) fn encode<S: Eight, const D: usize>(simd: S, p: &Poly, bytes: &mut [u8]) {
    for (i, bytes) in bytes[..32 * D].chunks_exact_mut(2 * D).enumerate() {
        let c = canonical(simd, load(simd, p, i));
        let values = if D == 12 { c } else { compress::<S, D>(simd, c) };
        let pairs = values.mul_add_pairs16(simd.splat(1 | (1 << (16 + D))));
        let pairs = pairs.shift_left_each(simd.load(&const { bit_offsets(D) }));
        // Pairs that share a byte need separate shuffles: neighbours, or for D = 1 all four.
        let mut packed = simd.splat(0);
        for table in &const { scatter_tables(D) }[..if D == 1 { 4 } else { 2 }] {
            packed = packed | pairs.shuffle_bytes(table);
        }
        let [low, high] = packed.to_halves();
        bytes[..D].copy_from_slice(&low[..D]);
        bytes[D..].copy_from_slice(&high[..D]);
    }
}

/// Compress_d of coefficients in [0, q).
#[inline(always)]
fn compress<S: Eight, const D: usize>(simd: S, c: S::Vector) -> S::Vector {
    // The estimate is the floor of a value less than 8q/2¹⁶ < ½ below c·2ᴰ/q, so it is the rounded
    // quotient or one less. The remainder, which fits in 16 bits, tells which.
    let reciprocal = const { ((1 << (13 + D)) / Q as i32) as i16 };
    let estimate = c.shift_left(3).mul_high16(splat16(simd, reciprocal));
    let remainder = c.mul_low16(splat16(simd, 1 << D)).sub16(estimate.mul_low16(splat16(simd, Q)));
    let short = splat16(simd, Q / 2).sub16(remainder).sign_mask16();
    estimate.sub16(short) & splat16(simd, (1 << D) - 1)
}

#[inline(always)]
pub(super) fn decode<S: Eight, const D: usize>(simd: S, bytes: &[u8], p: &mut Poly) {
    for i in 0..16 {
        let values = unpack::<S, D>(simd, &bytes[..32 * D][2 * D * i..]);
        let decompressed = values.shift_left(15 - D as i32).mul_round16(splat16(simd, Q));
        store(p, i, if D == 12 { values } else { decompressed });
    }
}

/// `D` is 2η.
#[inline(always)]
pub(super) fn cbd<S: Eight, const D: usize>(simd: S, bytes: &[u8], p: &mut Poly) {
    let eta = D as i32 / 2;
    let (lowest_bits, one_sum) = (splat16(simd, 1 | (1 << eta)), splat16(simd, (1 << eta) - 1));
    for i in 0..16 {
        let bits = unpack::<S, D>(simd, &bytes[..32 * D][2 * D * i..]);
        let mut sums = bits & lowest_bits;
        for bit in 1..eta {
            sums = sums + (bits.shift_right(bit) & lowest_bits);
        }
        store(p, i, (sums & one_sum).sub16(sums.shift_right(eta) & one_sum));
    }
}

/// The portable code fills the last few places.
#[inline(always)]
pub(super) fn vartime_uniform<S: Eight>(simd: S, mut bytes: &[u8], p: &mut Poly) -> bool {
    let mut out = &mut p.0[..];
    while bytes.len() >= 12 + 16 && out.len() >= 16 {
        let candidates = unpack::<S, 12>(simd, bytes);
        let kept = candidates.sub16(splat16(simd, Q)).sign_bits16();
        for half in 0..2 {
            let closed = to_array16(candidates.shuffle_bytes(&CLOSE_GAPS[usize::from(kept[half])]));
            out[..8].copy_from_slice(&closed[8 * half..][..8]);
            out = &mut out[kept[half].count_ones() as usize..];
        }
        bytes = &bytes[24..];
    }
    vartime_fill_uniform(bytes, out)
}

/// For each byte, the shuffle that moves the lanes of its set bits to the front.
static CLOSE_GAPS: [[u8; 16]; 256] = table!(256, [0; 16], kept => table!(16, 0, byte => {
    let (mut rest, mut skipped) = (kept, 0);
    while skipped < byte / 2 {
        (rest, skipped) = (rest & rest.wrapping_sub(1), skipped + 1);
    }
    (rest.trailing_zeros() % 8 * 2) as u8 + byte as u8 % 2
}));

/// The sixteen values at the start of `bytes`.
#[inline(always)]
fn unpack<S: Eight, const D: usize>(simd: S, bytes: &[u8]) -> S::Vector {
    let windows = simd.load_halves(&window::<D>(bytes), &window::<D>(&bytes[D..]));
    let pairs =
        windows.shuffle_bytes(&const { table!(16, 0, i => (i / 4 * 2 * D / 8 + i % 4) as u8) });
    let pairs = pairs.shift_right_each(simd.load(&const { bit_offsets(D) }));
    let mask = (1 << D) - 1;
    (pairs & simd.splat(mask)) | (pairs.shift_left(16 - D as i32) & simd.splat(mask << 16))
}

/// Sixteen bytes, of which the first `D` count.
#[inline(always)]
fn window<const D: usize>(bytes: &[u8]) -> [u8; 16] {
    if let Some(window) = bytes.first_chunk() {
        return *window;
    }
    let mut padded = [0; 16];
    padded[..D].copy_from_slice(&bytes[..D]);
    padded
}

/// Where each pair starts within its first byte.
const fn bit_offsets(d: usize) -> [i32; 8] {
    table!(8, 0, pair => (pair * 2 * d % 8) as i32)
}

/// The shuffles that move the bytes of each pair to their places.
const fn scatter_tables(d: usize) -> [[u8; 16]; 4] {
    let (mut tables, mut i) = ([[0x80; 16]; 4], 0);
    while i < 16 {
        let pair = i / 4;
        let place = pair * 2 * d / 8 + i % 4;
        if 8 * place < (pair + 1) * 2 * d {
            tables[if d == 1 { pair } else { pair % 2 }][place] = i as u8;
        }
        i += 1;
    }
    tables
}
