//! The kernels in plain Rust, close to the text of FIPS 203.

use super::field::{
    R, SCALE, canonical, centred, factor, gamma, montgomery_reduce, mul, table, zeta,
};
use super::{Kernels, Order};
use crate::ml_kem::poly::{Eta, N, Poly, Q, Width};

static ZETAS: [i16; 128] = table!(128, 0, i => factor(zeta(i)));
/// Times 2¹⁶, which the reduction of the sums takes out.
static GAMMAS: [i16; 128] = table!(128, 0, i => factor(gamma(i) * R % Q as i32));

pub(super) struct Portable;

impl Kernels for Portable {
    fn ntt(&self, p: &mut Poly) {
        // Each layer adds less than q.
        [spread::<128>, spread::<64>, spread::<32>, spread::<16>].iter().for_each(|layer| layer(p));
        [spread::<8>, spread::<4>, spread::<2>].iter().for_each(|layer| layer(p));
    }

    fn inverse_ntt(&self, p: &mut Poly) {
        // Each layer doubles the sums, which must stay below 8q.
        [merge::<2>, merge::<4>, merge::<8>].iter().for_each(|layer| layer(p));
        p.0.iter_mut().for_each(|c| *c = centred(*c));
        [merge::<16>, merge::<32>, merge::<64>, merge::<128>].iter().for_each(|layer| layer(p));
        p.0.iter_mut().for_each(|c| *c = mul(*c, const { factor(SCALE) }));
    }

    fn multiply(&self, matrix: &[Poly], order: Order, vector: &[Poly], out: &mut [Poly]) {
        let (down, across) = order.strides(out.len(), vector.len());
        for (row, out) in out.iter_mut().enumerate() {
            // At most 8 · q · (3q/4 + 1), which reduces to less than q.
            let mut sums = [[0i32; 2]; N / 2];
            for (column, b) in vector.iter().enumerate() {
                let a = matrix[row * down + column * across].0.as_chunks().0;
                let pairs = a.iter().zip(b.0.as_chunks().0).zip(GAMMAS);
                for (sum, ((&[a0, a1], &[b0, b1]), gamma)) in sums.iter_mut().zip(pairs) {
                    let times = |a: i16, b, by| i32::from(a).wrapping_mul(mul(b, by).into());
                    let r = const { factor(R) };
                    sum[0] =
                        sum[0].wrapping_add(times(a0, b0, r)).wrapping_add(times(a1, b1, gamma));
                    sum[1] = sum[1].wrapping_add(times(a0, b1, r)).wrapping_add(times(a1, b0, r));
                }
            }
            out.0
                .iter_mut()
                .zip(sums.as_flattened())
                .for_each(|(c, &sum)| *c = montgomery_reduce(sum));
            crate::secret::wipe(&mut sums);
        }
    }

    fn add(&self, sum: &mut Poly, term: &Poly) {
        sum.0.iter_mut().zip(&term.0).for_each(|(sum, term)| *sum = sum.wrapping_add(*term));
    }

    fn reduce(&self, p: &mut Poly) {
        p.0.iter_mut().for_each(|c| *c = canonical(*c));
    }

    fn encode(&self, width: Width, p: &Poly, bytes: &mut [u8]) {
        with_constant_width!(width, D => {
            for (group, bytes) in p.0.as_chunks::<8>().0.iter().zip(bytes.as_chunks_mut::<D>().0) {
                let mut bits = 0;
                for (i, &c) in group.iter().enumerate() {
                    bits |= u128::from(compress(D, canonical(c))) << (D * i);
                }
                bytes.copy_from_slice(&bits.to_le_bytes()[..D]);
            }
        });
    }

    fn decode(&self, width: Width, bytes: &[u8], p: &mut Poly) {
        with_constant_width!(width, D => unpack::<D>(bytes, p, |y| match D {
            12 => y as i16,
            _ => (y.wrapping_mul(Q as u32).wrapping_add(1 << (D - 1)) >> D) as i16,
        }));
    }

    fn vartime_sample_uniform(&self, bytes: &[u8], p: &mut Poly) -> bool {
        vartime_fill_uniform(bytes, &mut p.0)
    }

    fn sample_cbd(&self, eta: Eta, bytes: &[u8], p: &mut Poly) {
        // Adds the bits of each half in place, and subtracts the upper sum from the lower.
        match eta {
            Eta::Two => unpack::<4>(bytes, p, |y| {
                let sums = (y & 0b0101).wrapping_add((y >> 1) & 0b0101);
                (sums & 3).wrapping_sub(sums >> 2) as i16
            }),
            Eta::Three => unpack::<6>(bytes, p, |y| {
                let sums = (y & 0o11).wrapping_add((y >> 1) & 0o11).wrapping_add((y >> 2) & 0o11);
                (sums & 7).wrapping_sub(sums >> 3) as i16
            }),
        }
    }
}

/// The layer of algorithm 9 that joins coefficients `LEN` apart.
fn spread<const LEN: usize>(p: &mut Poly) {
    let blocks = p.0.as_chunks_mut::<LEN>().0.as_chunks_mut().0;
    for ([low, high], &zeta) in blocks.iter_mut().zip(&ZETAS[128 / LEN..]) {
        for (a, b) in low.iter_mut().zip(high) {
            let t = mul(*b, zeta);
            (*a, *b) = (a.wrapping_add(t), a.wrapping_sub(t));
        }
    }
}

/// The layer of algorithm 10 that joins coefficients `LEN` apart.
fn merge<const LEN: usize>(p: &mut Poly) {
    let blocks = p.0.as_chunks_mut::<LEN>().0.as_chunks_mut().0;
    for ([low, high], &zeta) in blocks.iter_mut().zip(ZETAS[..256 / LEN].iter().rev()) {
        for (a, b) in low.iter_mut().zip(high) {
            (*a, *b) = (a.wrapping_add(*b), mul(b.wrapping_sub(*a), zeta));
        }
    }
}

/// Compress_d of a coefficient in [0, q), which for d = 12 is the coefficient.
#[inline(always)]
fn compress(d: usize, c: i16) -> u32 {
    // Rounding the reciprocal up errs by under 2¹², so numerators below 2²³ divide exactly.
    const RECIPROCAL: u64 = (1u64 << 35).div_ceil(Q as u64);
    let numerator = ((c as u32) << d).wrapping_add(Q as u32 / 2);
    let quotient = (u64::from(numerator).wrapping_mul(RECIPROCAL) >> 35) as u32;
    if d == 12 { c as u32 } else { quotient & ((1 << d) - 1) }
}

/// Makes each coefficient from its `D` bits.
#[inline(always)]
fn unpack<const D: usize>(bytes: &[u8], p: &mut Poly, coefficient: impl Fn(u32) -> i16) {
    for (group, bytes) in p.0.as_chunks_mut::<8>().0.iter_mut().zip(bytes.as_chunks::<D>().0) {
        let mut padded = [0; 16];
        padded[..D].copy_from_slice(bytes);
        let bits = u128::from_le_bytes(padded);
        for (i, c) in group.iter_mut().enumerate() {
            *c = coefficient((bits >> (D * i)) as u32 & ((1 << D) - 1));
        }
    }
}

pub(super) fn vartime_fill_uniform(bytes: &[u8], out: &mut [i16]) -> bool {
    let mut filled = 0;
    for &[b0, b1, b2] in bytes.as_chunks().0 {
        let bits = u32::from_le_bytes([b0, b1, b2, 0]);
        for candidate in [bits as i16 & 0xfff, (bits >> 12) as i16] {
            let Some(slot) = out.get_mut(filled) else { return true };
            *slot = candidate;
            filled += usize::from(candidate < Q);
        }
    }
    filled == out.len()
}
