//! The kernels on sixteen coefficients at a time, on the eight-lane vectors of every back end.

mod ntt;
mod packing;

use ndnseal_simd::vector::{Eight, Halves, Narrow, Simd, Vector, load16, splat16, to_array16};
use ndnseal_simd::vectorized;

use super::field::{Q_INVERSE, R, centred_constant, gamma, table};
use super::{Kernels, Order};
use crate::ml_kem::poly::{Eta, Poly, Q, Width};

impl<S: Simd> Kernels for S {
    fn ntt(&self, p: &mut Poly) {
        vectorized!(*self, ntt::forward(self.eight(), p));
    }

    fn inverse_ntt(&self, p: &mut Poly) {
        vectorized!(*self, ntt::inverse(self.eight(), p));
    }

    fn multiply(&self, matrix: &[Poly], order: Order, vector: &[Poly], out: &mut [Poly]) {
        match vector.len() {
            2 => vectorized!(*self, multiply::<_, 2>(self.eight(), matrix, order, vector, out)),
            3 => vectorized!(*self, multiply::<_, 3>(self.eight(), matrix, order, vector, out)),
            4 => vectorized!(*self, multiply::<_, 4>(self.eight(), matrix, order, vector, out)),
            _ => unreachable!("k is 2, 3 or 4"),
        }
    }

    fn add(&self, sum: &mut Poly, term: &Poly) {
        vectorized!(
            *self,
            for i in 0..16 {
                store(sum, i, load(self.eight(), sum, i).add16(load(self.eight(), term, i)));
            }
        );
    }

    fn reduce(&self, p: &mut Poly) {
        vectorized!(
            *self,
            for i in 0..16 {
                store(p, i, canonical(self.eight(), load(self.eight(), p, i)));
            }
        );
    }

    fn encode(&self, width: Width, p: &Poly, bytes: &mut [u8]) {
        with_constant_width!(width, D => vectorized!(*self, packing::encode::<_, D>(self.eight(), p, bytes)));
    }

    fn decode(&self, width: Width, bytes: &[u8], p: &mut Poly) {
        with_constant_width!(width, D => vectorized!(*self, packing::decode::<_, D>(self.eight(), bytes, p)));
    }

    fn vartime_sample_uniform(&self, bytes: &[u8], p: &mut Poly) -> bool {
        vectorized!(*self, packing::vartime_uniform(self.eight(), bytes, p))
    }

    fn sample_cbd(&self, eta: Eta, bytes: &[u8], p: &mut Poly) {
        match eta {
            Eta::Two => vectorized!(*self, packing::cbd::<_, 4>(self.eight(), bytes, p)),
            Eta::Three => vectorized!(*self, packing::cbd::<_, 6>(self.eight(), bytes, p)),
        }
    }
}

/// (a0 + a1·X)(b0 + b1·X) is a·(b0, γb1) + a·(b1, b0)·X, so each coefficient is one dot product of
/// pairs. Both forms of b serve every row, and carry the 2¹⁶ that the final reduction takes out.
#[inline(always)]
fn multiply<S: Eight, const K: usize>(
    simd: S,
    matrix: &[Poly],
    order: Order,
    vector: &[Poly],
    out: &mut [Poly],
) {
    static GAMMAS: [Factors; 16] = table!(16, Factors::splat(0), i => Factors::new(
        table!(16, 0, lane => if lane % 2 == 0 { R } else { gamma(8 * i + lane / 2) * R })
    ));
    let (down, across) = order.strides(out.len(), K);
    for (i, gammas) in GAMMAS.iter().enumerate() {
        let mut forms = [[simd.splat(0); 2]; K];
        for (forms, b) in forms.iter_mut().zip(&vector[..K]) {
            let b = load(simd, b, i);
            let swapped = const { Factors::splat(R) }.times(simd, b).rotate_right(16);
            *forms = [gammas.times(simd, b), swapped];
        }
        for (row, out) in out.iter_mut().enumerate() {
            let (mut even, mut odd) = (simd.splat(0), simd.splat(0));
            for (column, [twisted, swapped]) in forms.into_iter().enumerate() {
                let a = load(simd, &matrix[row * down + column * across], i);
                (even, odd) = (even + a.mul_add_pairs16(twisted), odd + a.mul_add_pairs16(swapped));
            }
            // Montgomery reduction takes sums of at most 8q² to less than q.
            let (low, high) = even.transpose16(odd);
            let multiple = low.mul_low16(splat16(simd, Q_INVERSE)).mul_high16(splat16(simd, Q));
            store(out, i, high.sub16(multiple));
        }
    }
}

/// A constant for each lane, prepared for Barrett multiplication, which takes three multiplications
/// on both instruction sets.
#[derive(Clone, Copy)]
#[repr(align(32))]
struct Factors {
    values: [i16; 16],
    /// value·2¹⁵/q, rounded.
    ratios: [i16; 16],
}

impl Factors {
    const fn new(values: [i32; 16]) -> Self {
        let (values, q) = (table!(16, 0, i => centred_constant(values[i])), Q as i32);
        let ratios = table!(16, 0, i => (((values[i] as i32) << 15) + q / 2).div_euclid(q) as i16);
        Self { values, ratios }
    }

    const fn splat(value: i32) -> Self {
        Self::new([value; 16])
    }

    /// Takes anything and gives |c| < q: the rounded ratio and the rounded quotient each err by
    /// at most a half.
    #[inline(always)]
    fn times<S: Eight>(&self, simd: S, c: S::Vector) -> S::Vector {
        let quotient = c.mul_round16(load16(simd, &self.ratios));
        c.mul_low16(load16(simd, &self.values)).sub16(quotient.mul_low16(splat16(simd, Q)))
    }
}

/// Takes anything and gives |c| < q.
#[inline(always)]
fn reduce<S: Eight>(simd: S, c: S::Vector) -> S::Vector {
    const { Factors::splat(1) }.times(simd, c)
}

/// Takes anything and gives [0, q).
#[inline(always)]
fn canonical<S: Eight>(simd: S, c: S::Vector) -> S::Vector {
    let c = reduce(simd, c);
    c.add16(c.sign_mask16() & splat16(simd, Q))
}

/// Coefficients 16i to 16i + 15.
#[inline(always)]
fn load<S: Eight>(simd: S, p: &Poly, i: usize) -> S::Vector {
    load16(simd, &p.0.as_chunks().0[i])
}

#[inline(always)]
fn store(p: &mut Poly, i: usize, c: impl Halves) {
    p.0.as_chunks_mut().0[i] = to_array16(c);
}
