//! The kernels a vector of coefficients at a time, for AVX-512, AVX2 and NEON alike.
//!
//! They follow the portable kernels step for step, so the bounds argued there hold here.

mod ntt;
mod packing;
mod rejection;

use ndnseal_simd::vector::{Simd, Vector};
use ndnseal_simd::vectorized;

use super::portable::Portable;
use super::zetas::Q_INVERSE;
use super::{HintBits, Kernels};
use crate::ml_dsa::params::{Eta, Gamma2};
use crate::ml_dsa::poly::{D, N, Packing, Poly, Q};

/// The vectors in one polynomial.
const fn vectors<S: Simd>() -> usize {
    N / S::LANES
}

#[inline(always)]
fn get<S: Simd>(simd: S, p: &Poly, i: usize) -> S::Vector {
    simd.load(&p.0[i * S::LANES..])
}

#[inline(always)]
fn set<S: Simd>(p: &mut Poly, i: usize, value: S::Vector) {
    value.store(&mut p.0[i * S::LANES..]);
}

/// From (−q, q) to [0, q).
#[inline(always)]
fn canonical<S: Simd>(simd: S, c: S::Vector) -> S::Vector {
    c + (c.shift_right(31) & simd.splat(Q))
}

impl<S: Simd> Kernels for S {
    fn ntt(&self, p: &mut Poly) {
        vectorized!(*self, ntt::forward(*self, p));
    }

    fn inverse_ntt(&self, p: &mut Poly) {
        debug_assert!(!self.reaches(p, Q));
        vectorized!(*self, ntt::inverse(*self, p));
    }

    fn dot(&self, a: &[Poly], b: &[Poly], out: &mut Poly) {
        vectorized!(*self, dot(*self, a, b, out));
    }

    fn add(&self, sum: &mut Poly, term: &Poly) {
        vectorized!(*self, add(*self, sum, term));
    }

    fn scale(&self, p: &mut Poly, factor: i32) {
        vectorized!(*self, scale(*self, p, factor));
    }

    fn reaches(&self, p: &Poly, bound: i32) -> bool {
        vectorized!(*self, reaches(*self, p, bound))
    }

    fn power2round(&self, low: &mut Poly, high: &mut Poly) {
        vectorized!(*self, power2round(*self, low, high));
    }

    fn decompose(&self, gamma2: Gamma2, low: &mut Poly, high: &mut Poly) {
        vectorized!(*self, decompose(*self, gamma2, low, high));
    }

    fn make_hint(&self, gamma2: Gamma2, low: &Poly, high: &Poly) -> HintBits {
        vectorized!(*self, make_hint(*self, gamma2, low, high))
    }

    fn pack(&self, packing: Packing, p: &Poly, bytes: &mut [u8]) {
        // Odd widths occur only in expanded private keys.
        with_constant_packing!(packing, P => match P.bits() % 2 {
            0 => vectorized!(*self, packing::pack::<_, { P.bits() }>(*self, P.top(), p, bytes)),
            _ => Portable.pack(P, p, bytes),
        });
    }

    fn unpack(&self, packing: Packing, bytes: &[u8], p: &mut Poly) {
        with_constant_packing!(packing, P => match P.bits() % 2 {
            0 => vectorized!(*self, packing::unpack::<_, { P.bits() }>(*self, P.top(), bytes, p)),
            _ => Portable.unpack(P, bytes, p),
        });
    }

    fn vartime_sample_uniform(&self, bytes: &[u8], p: &mut Poly) -> bool {
        vectorized!(*self, rejection::vartime_uniform(*self, bytes, p))
    }

    fn sample_bounded(&self, eta: Eta, bytes: &[u8], p: &mut Poly) -> bool {
        vectorized!(*self, rejection::bounded(*self, eta, bytes, p))
    }
}

#[inline(always)]
fn dot<S: Simd>(simd: S, a: &[Poly], b: &[Poly], out: &mut Poly) {
    for i in (0..vectors::<S>()).step_by(4) {
        let mut sums = [[simd.splat(0); 2]; 4];
        for (a, b) in a.iter().zip(b) {
            for (j, sum) in sums.iter_mut().enumerate() {
                *sum = get(simd, a, i + j).mul_add_wide(get(simd, b, i + j), *sum);
            }
        }
        for (j, sum) in sums.into_iter().enumerate() {
            set::<S>(
                out,
                i + j,
                Vector::montgomery_reduce(sum, simd.splat(Q), simd.splat(Q_INVERSE)),
            );
        }
    }
}

#[inline(always)]
fn add<S: Simd>(simd: S, sum: &mut Poly, term: &Poly) {
    for i in 0..vectors::<S>() {
        set::<S>(sum, i, get(simd, sum, i) + get(simd, term, i));
    }
}

#[inline(always)]
fn scale<S: Simd>(simd: S, p: &mut Poly, factor: i32) {
    for i in 0..vectors::<S>() {
        set::<S>(p, i, get(simd, p, i).mul_low(simd.splat(factor)));
    }
}

#[inline(always)]
fn reaches<S: Simd>(simd: S, p: &Poly, bound: i32) -> bool {
    let mut signs = simd.splat(0);
    for i in 0..vectors::<S>() {
        signs = signs | (simd.splat(bound - 1) - get(simd, p, i).abs());
    }
    signs.sign_bits() != 0
}

#[inline(always)]
fn power2round<S: Simd>(simd: S, low: &mut Poly, high: &mut Poly) {
    for i in 0..vectors::<S>() {
        let r = canonical(simd, get(simd, low, i));
        let r1 = (r + simd.splat((1 << (D - 1)) - 1)).shift_right(D);
        set::<S>(low, i, r - r1.shift_left(D));
        set::<S>(high, i, r1);
    }
}

#[inline(always)]
fn decompose<S: Simd>(simd: S, gamma2: Gamma2, low: &mut Poly, high: &mut Poly) {
    let (reciprocal, step) = (simd.splat(gamma2.reciprocal()), simd.splat(2 * gamma2.value()));
    let last_step = simd.splat(gamma2.steps() - 1);
    for i in 0..vectors::<S>() {
        let r = canonical(simd, get(simd, low, i));
        let scaled = (r + simd.splat(127)).shift_right(7).mul_low(reciprocal);
        let r1 = (scaled + simd.splat(1 << 23)).shift_right(24);
        let wraps = r1.greater_than(last_step);
        set::<S>(low, i, r - r1.mul_low(step) + wraps);
        set::<S>(high, i, r1 ^ (r1 & wraps));
    }
}

#[inline(always)]
fn make_hint<S: Simd>(simd: S, gamma2: Gamma2, low: &Poly, high: &Poly) -> HintBits {
    let mut bits = HintBits::default();
    for (i, bits) in bits.chunks_exact_mut(S::LANES / 8).enumerate() {
        let (low, high) = (get(simd, low, i), get(simd, high, i));
        let floor = simd.splat(-gamma2.value()) - high.greater_than(simd.splat(0));
        let outside = ((simd.splat(gamma2.value()) - low) | (low - floor)).sign_bits();
        bits.copy_from_slice(&outside.to_le_bytes()[..S::LANES / 8]);
    }
    bits
}
