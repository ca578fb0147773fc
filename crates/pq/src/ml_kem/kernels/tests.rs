//! Every back end against the definitions, computed with plain integers.

use core::array;
use std::{vec, vec::Vec};

use super::field::gamma;
use super::*;
use crate::hazmat::backends;
use crate::ml_kem::poly::{N, Q};

const WIDTHS: [Width; 6] = [Width::D1, Width::D4, Width::D5, Width::D10, Width::D11, Width::D12];

fn modulo(x: impl Into<i64>) -> i64 {
    x.into().rem_euclid(Q.into())
}

fn assert_congruent(actual: &Poly, expected: [i64; N], bound: i16, backend: Backend) {
    assert_eq!(actual.0.map(modulo), expected.map(modulo), "{backend}");
    assert!(actual.0.iter().all(|c| (1 - bound..bound).contains(c)), "{backend}");
}

/// Random polynomials within ±`max`, and ones at the limit whose signs make each layer's sums largest.
fn samples(max: i16) -> Vec<Poly> {
    let mut rng = fastrand::Rng::with_seed(203);
    let mut samples: Vec<_> =
        (0..20).map(|_| Poly(array::from_fn(|_| rng.i16(-max..=max)))).collect();
    for (mask, max) in (0..N).step_by(2).flat_map(|mask| [(mask, max), (mask, -max)]) {
        samples.push(Poly(array::from_fn(|i| {
            if (i & mask).count_ones() % 2 == 0 { max } else { -max }
        })));
    }
    samples
}

/// All 65536 coefficients.
fn everything() -> impl Iterator<Item = Poly> {
    (0..256).map(|high| Poly(array::from_fn(|low| (high * 256 + low) as i16)))
}

/// The remainders modulo each X² − γ.
fn remainders(p: &Poly) -> [i64; N] {
    array::from_fn(|i| {
        let (terms, gamma) = (p.0[i % 2..].iter().step_by(2), i64::from(gamma(i / 2)));
        terms.rev().fold(0, |sum, &c| modulo(sum * gamma + i64::from(c)))
    })
}

fn bits(bytes: &[u8], d: usize, i: usize) -> i64 {
    (0..d).map(|j| i64::from((bytes[(d * i + j) / 8] >> ((d * i + j) % 8)) & 1) << j).sum()
}

#[test]
fn the_transforms_are_remainders_and_their_inverse_even_at_the_limits() {
    for backend in backends() {
        for p in samples(Q - 1) {
            let (mut forward, mut inverse) = (p, p);
            of(&backend).ntt(&mut forward);
            assert_congruent(&forward, remainders(&p), 8 * Q, backend);
            of(&backend).inverse_ntt(&mut inverse);
            assert_congruent(&p, remainders(&inverse), Q, backend);
            assert!(inverse.0.iter().all(|c| c.abs() < Q), "{backend}");
        }
    }
}

#[test]
fn matrix_products_are_exact_even_at_the_limits() {
    let (matrices, vectors) = (samples(Q - 1), samples(i16::MAX));
    for (backend, k) in backends().flat_map(|backend| [2, 3, 4].map(|k| (backend, k))) {
        for (a, b) in matrices.chunks_exact(2 * k).zip(vectors.chunks(k)) {
            for (order, down, across) in [(Order::ByRow, k, 1), (Order::ByColumn, 1, 2)] {
                let mut out = [Poly::default(); 2];
                of(&backend).multiply(a, order, b, &mut out);
                for (row, out) in out.iter().enumerate() {
                    let term = |i: usize, column: usize| {
                        let pair = |p: &Poly| p.0.as_chunks::<2>().0[i / 2].map(i64::from);
                        let ([a0, a1], [b0, b1]) =
                            (pair(&a[row * down + column * across]), pair(&b[column]));
                        [a0 * b0 + a1 * b1 * i64::from(gamma(i / 2)), a0 * b1 + a1 * b0][i % 2]
                    };
                    let expected = array::from_fn(|i| (0..k).map(|column| term(i, column)).sum());
                    assert_congruent(out, expected, Q, backend);
                }
            }
        }
    }
}

#[test]
fn every_coefficient_reduces_and_compresses_as_division_would() {
    for backend in backends() {
        for mut p in everything() {
            let reduced = p.0.map(modulo);
            for width in WIDTHS {
                let (d, q, mut bytes) = (width as usize, i64::from(Q), vec![0xff; width.len()]);
                of(&backend).encode(width, &p, &mut bytes);
                let compress =
                    |c| if d == 12 { c } else { ((c << (d + 1)) + q) / (2 * q) % (1 << d) };
                let actual = array::from_fn(|i| bits(&bytes, d, i));
                assert_eq!(actual, reduced.map(compress), "{width:?} on {backend}");
            }
            of(&backend).reduce(&mut p);
            assert_eq!(p.0.map(i64::from), reduced, "{backend}");
        }
    }
}

#[test]
fn bytes_decompress_and_become_noise_by_the_definitions() {
    let mut rng = fastrand::Rng::with_seed(6);
    for backend in backends().flat_map(|backend| [backend; 200]) {
        let (bytes, mut p) = (array::from_fn::<_, 384, _>(|_| rng.u8(..)), Poly::default());
        for width in WIDTHS {
            of(&backend).decode(width, &bytes[..width.len()], &mut p);
            let d = width as usize;
            let decompress =
                |y| if d == 12 { y } else { (2 * y * i64::from(Q) + (1 << d)) >> (d + 1) };
            let expected = array::from_fn(|i| decompress(bits(&bytes, d, i)));
            assert_eq!(p.0.map(i64::from), expected, "{width:?} on {backend}");
        }
        for eta in [Eta::Two, Eta::Three] {
            of(&backend).sample_cbd(eta, &bytes[..eta.len()], &mut p);
            let ones = |i| bits(&bytes, eta as usize, i).count_ones() as i16;
            assert_eq!(p.0, array::from_fn(|i| ones(2 * i) - ones(2 * i + 1)), "{backend}");
        }
    }
}

#[test]
fn uniform_sampling_keeps_the_candidates_below_q_and_reports_running_out() {
    let mut rng = fastrand::Rng::with_seed(7);
    for backend in backends() {
        let mut outcomes = [0; 2];
        for len in 380..900 {
            // Candidates crowd around q = 0xd01, so that every pattern of rejections occurs.
            let mut candidate = || [rng.u32(..4096), rng.u32(3327..3331)][rng.usize(..2)];
            let triples = (0..len).map(|_| (candidate() | (candidate() << 12)).to_le_bytes());
            let bytes: Vec<u8> = triples.flat_map(|[a, b, c, _]| [a, b, c]).take(len).collect();
            let candidates = (0..len / 3 * 2).map(|i| bits(&bytes, 12, i) as i16);
            let expected: Vec<_> = candidates.filter(|&c| c < Q).take(N).collect();
            let mut p = Poly::default();
            let full = of(&backend).vartime_sample_uniform(&bytes, &mut p);
            assert_eq!(
                (full, &p.0[..expected.len()]),
                (expected.len() == N, &expected[..]),
                "{backend}"
            );
            outcomes[usize::from(full)] += 1;
        }
        assert!(outcomes.iter().all(|&count| count > 100));
    }
}
