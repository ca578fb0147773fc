//! The kernels one coefficient at a time: the fallback, and the oracle for the vector back ends.

use super::zetas::{Factor, Q_INVERSE, SCALE, SCALED_ZETA, ZETAS};
use super::{HintBits, Kernels};
use crate::ml_dsa::params::{Eta, Gamma2};
use crate::ml_dsa::poly::{D, N, Packing, Poly, Q};
use crate::secret::declassified;

pub(super) struct Portable;

impl Kernels for Portable {
    fn ntt(&self, p: &mut Poly) {
        // While |c| < 2²⁷ a product is below 33q/32, so eight layers end below 9.25q.
        forward_layer::<128>(p);
        forward_layer::<64>(p);
        forward_layer::<32>(p);
        forward_layer::<16>(p);
        forward_layer::<8>(p);
        forward_layer::<4>(p);
        forward_layer::<2>(p);
        forward_layer::<1>(p);
    }

    fn inverse_ntt(&self, p: &mut Poly) {
        debug_assert!(!self.reaches(p, Q));
        // A layer at most doubles the bound, and 256q < 2³¹, so nothing is reduced on the way.
        inverse_layer::<1>(p);
        inverse_layer::<2>(p);
        inverse_layer::<4>(p);
        inverse_layer::<8>(p);
        inverse_layer::<16>(p);
        inverse_layer::<32>(p);
        inverse_layer::<64>(p);
        let (low, high) = p.0.split_at_mut(N / 2);
        for (a, b) in low.iter_mut().zip(high) {
            (*a, *b) = (centre(multiply(*a + *b, SCALE)), centre(multiply(*b - *a, SCALED_ZETA)));
        }
    }

    fn dot(&self, a: &[Poly], b: &[Poly], out: &mut Poly) {
        for (i, out) in out.0.as_chunks_mut::<4>().0.iter_mut().enumerate() {
            let mut sums = [0; 4];
            for (a, b) in a.iter().zip(b) {
                for (j, sum) in sums.iter_mut().enumerate() {
                    *sum += i64::from(a.0[4 * i + j]) * i64::from(b.0[4 * i + j]);
                }
            }
            *out = sums.map(montgomery_reduce);
        }
    }

    fn add(&self, sum: &mut Poly, term: &Poly) {
        sum.0.iter_mut().zip(&term.0).for_each(|(sum, term)| *sum += term);
    }

    fn scale(&self, p: &mut Poly, factor: i32) {
        for c in &mut p.0 {
            *c *= factor;
        }
    }

    fn reaches(&self, p: &Poly, bound: i32) -> bool {
        p.0.iter().fold(0, |signs, c| signs | (bound - 1 - c) | (bound - 1 + c)) < 0
    }

    fn power2round(&self, low: &mut Poly, high: &mut Poly) {
        for (low, high) in low.0.iter_mut().zip(&mut high.0) {
            let r = canonical(*low);
            *high = (r + (1 << (D - 1)) - 1) >> D;
            *low = r - (*high << D);
        }
    }

    fn decompose(&self, gamma2: Gamma2, low: &mut Poly, high: &mut Poly) {
        for (low, high) in low.0.iter_mut().zip(&mut high.0) {
            let r = canonical(*low);
            // ⌈(r − γ2)/2γ2⌉ in two steps, since 128 divides γ2. A test tries every r.
            let r1 = (((r + 127) >> 7) * gamma2.reciprocal() + (1 << 23)) >> 24;
            // The top step, r − r0 = q − 1, wraps round to r1 = 0 and takes one from r0.
            let wraps = (gamma2.steps() - 1 - r1) >> 31;
            *low = r - r1 * 2 * gamma2.value() + wraps;
            *high = r1 & !wraps;
        }
    }

    fn make_hint(&self, gamma2: Gamma2, low: &Poly, high: &Poly) -> HintBits {
        let mut bits = HintBits::default();
        for (i, (low, high)) in low.0.iter().zip(&high.0).enumerate() {
            // The range is (−γ2, γ2], with −γ2 too where the high bits are zero.
            let floor = -gamma2.value() - (-high >> 31);
            let outside = ((gamma2.value() - low) | (low - floor)) as u32 >> 31;
            bits[i / 8] |= (outside as u8) << (i % 8);
        }
        bits
    }

    fn pack(&self, packing: Packing, p: &Poly, bytes: &mut [u8]) {
        with_constant_packing!(packing, P => pack::<{ P.bits() }>(P.top(), p, bytes));
    }

    fn unpack(&self, packing: Packing, bytes: &[u8], p: &mut Poly) {
        with_constant_packing!(packing, P => unpack::<{ P.bits() }>(P.top(), bytes, p));
    }

    fn vartime_sample_uniform(&self, bytes: &[u8], p: &mut Poly) -> bool {
        vartime_fill_uniform(bytes, &mut p.0)
    }

    fn sample_bounded(&self, eta: Eta, bytes: &[u8], p: &mut Poly) -> bool {
        fill_bounded(eta, bytes, &mut p.0)
    }
}

fn forward_layer<const LEN: usize>(p: &mut Poly) {
    for (block, &zeta) in p.0.chunks_exact_mut(2 * LEN).zip(&ZETAS[N / 2 / LEN..]) {
        let (low, high) = block.split_at_mut(LEN);
        for (a, b) in low.iter_mut().zip(high) {
            let t = multiply(*b, zeta);
            (*a, *b) = (*a + t, *a - t);
        }
    }
}

fn inverse_layer<const LEN: usize>(p: &mut Poly) {
    for (block, &zeta) in p.0.chunks_exact_mut(2 * LEN).zip(ZETAS[..N / LEN].iter().rev()) {
        let (low, high) = block.split_at_mut(LEN);
        for (a, b) in low.iter_mut().zip(high) {
            (*a, *b) = (*a + *b, multiply(*b - *a, zeta));
        }
    }
}

/// a·w mod q, in (−q/2, 3q/2) for any a.
fn multiply(a: i32, w: Factor) -> i32 {
    let estimate = ((i64::from(a) * i64::from(w.quotient)) >> 32) as i32;
    a.wrapping_mul(w.value).wrapping_sub(estimate.wrapping_mul(Q))
}

/// a·2⁻³² mod q, at most |a|/2³² + q/2 in size.
fn montgomery_reduce(a: i64) -> i32 {
    let t = (a as i32).wrapping_mul(Q_INVERSE);
    ((a - i64::from(t) * i64::from(Q)) >> 32) as i32
}

/// From (−q/2, 3q/2) to |c| < 2²² + 2¹³.
fn centre(c: i32) -> i32 {
    c - ((c + (1 << 22)) >> 23) * Q
}

/// From (−q, q) to [0, q).
fn canonical(c: i32) -> i32 {
    c + ((c >> 31) & Q)
}

/// Eight coefficients fill exactly `BITS` bytes.
#[inline(always)]
fn pack<const BITS: usize>(top: Option<i32>, p: &Poly, bytes: &mut [u8]) {
    debug_assert_eq!(bytes.len(), BITS * N / 8);
    for (group, bytes) in p.0.as_chunks::<8>().0.iter().zip(bytes.as_chunks_mut::<BITS>().0) {
        let mut words = [0u64; 3];
        for (i, &c) in group.iter().enumerate() {
            let field = top.map_or(c, |top| top - c) as u64;
            let (word, shift) = (i * BITS / 64, i * BITS % 64);
            words[word] |= field << shift;
            if shift + BITS > 64 {
                words[word + 1] |= field >> (64 - shift);
            }
        }
        bytes.copy_from_slice(&words.map(u64::to_le_bytes).as_flattened()[..BITS]);
    }
}

#[inline(always)]
fn unpack<const BITS: usize>(top: Option<i32>, bytes: &[u8], p: &mut Poly) {
    debug_assert_eq!(bytes.len(), BITS * N / 8);
    for (group, bytes) in p.0.as_chunks_mut::<8>().0.iter_mut().zip(bytes.as_chunks::<BITS>().0) {
        for (i, c) in group.iter_mut().enumerate() {
            let byte = |j| bytes.get(i * BITS / 8 + j).copied().unwrap_or(0);
            let window = i32::from_le_bytes([byte(0), byte(1), byte(2), 0]);
            let field = (window >> (i * BITS % 8)) & ((1 << BITS) - 1);
            *c = top.map_or(field, |top| top - field);
        }
    }
}

/// CoeffFromThreeBytes (algorithm 14) until `out` is full. False if the bytes run out first.
#[inline]
pub(super) fn vartime_fill_uniform(bytes: &[u8], out: &mut [i32]) -> bool {
    let candidates = bytes.as_chunks().0.iter();
    let mut kept =
        candidates.map(|&[a, b, c]| i32::from_le_bytes([a, b, c & 0x7f, 0])).filter(|&c| c < Q);
    out.iter_mut().all(|out| kept.next().map(|c| *out = c).is_some())
}

/// CoeffFromHalfByte (algorithm 15) until `out` is full. False if the bytes run out first.
#[inline]
pub(super) fn fill_bounded(eta: Eta, bytes: &[u8], out: &mut [i32]) -> bool {
    let mut filled = 0;
    for byte in bytes {
        for b in [byte & 15, byte >> 4].map(i32::from) {
            let Some(slot) = out.get_mut(filled) else { return true };
            let (c, limit) = match eta {
                // ⌊13b/64⌋ = ⌊b/5⌋ for b < 15.
                Eta::Two => (2 - (b - ((b * 13) >> 6) * 5), 15),
                Eta::Four => (4 - b, 9),
            };
            *slot = c;
            filled += usize::from(declassified(b < limit));
        }
    }
    filled == out.len()
}
