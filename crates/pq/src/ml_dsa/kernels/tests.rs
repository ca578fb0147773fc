//! Each back end against the portable one, and against the definitions in FIPS 204.
//!
//! Test builds trap overflow in the portable kernels, so the extreme inputs also check their bounds.

use std::{array, vec, vec::Vec};

use fastrand::Rng;

use super::portable::Portable;
use super::*;
use crate::hazmat::backends;
use crate::ml_dsa::poly::Q;

/// Runs `kernel` on every back end, and returns the result on which they must all agree.
fn agreed<T: PartialEq + core::fmt::Debug>(kernel: impl Fn(&dyn Kernels) -> T) -> T {
    let expected = kernel(&Portable);
    for backend in backends() {
        assert_eq!(kernel(of(&backend)), expected, "{backend}");
    }
    expected
}

fn changed(mut p: Poly, change: impl Fn(&mut Poly)) -> Poly {
    change(&mut p);
    p
}

/// Polynomials in `min..=max`: the two ends in the patterns that make each NTT layer's sums or
/// differences largest, the ends at random, and random values.
fn polys(min: i32, max: i32) -> Vec<Poly> {
    let mut rng = Rng::with_seed(max as u64);
    let mut polys = Vec::new();
    for bit in 0..=8 {
        polys.push(Poly(array::from_fn(|i| [min, max][i >> bit & 1])));
        polys.push(Poly(array::from_fn(|i| [max, min][i >> bit & 1])));
        polys.push(Poly(array::from_fn(|_| if rng.bool() { min } else { max })));
        polys.push(Poly(array::from_fn(|_| rng.i32(min..=max))));
    }
    polys
}

/// Every residue, each as its positive or its negative representative.
fn all_residues() -> impl Iterator<Item = Poly> {
    let signed = |r: i32| if r % 3 == 1 { r - Q } else { r };
    (0..Q).step_by(N).map(move |base| Poly(array::from_fn(|i| signed((base + i as i32) % Q))))
}

fn modulo_q(c: impl Into<i64>) -> i64 {
    c.into().rem_euclid(Q.into())
}

fn norm(p: &Poly) -> i32 {
    p.0.iter().fold(0, |max, c| max.max(c.abs()))
}

/// mod± of FIPS 204.
fn centred(r: i32, modulus: i32) -> i32 {
    modulus / 2 - (modulus / 2 - r).rem_euclid(modulus)
}

fn plain_decompose(gamma2: Gamma2, r: i32) -> (i32, i32) {
    let (r, step) = (r.rem_euclid(Q), 2 * gamma2.value());
    let r0 = centred(r, step);
    if r - r0 == Q - 1 { (r0 - 1, 0) } else { (r0, (r - r0) / step) }
}

#[test]
fn the_ntt_evaluates_at_the_roots_of_the_standard_within_its_bound() {
    for p in polys(1 - Q, Q - 1) {
        let p_hat = agreed(|k| changed(p, |p| k.ntt(p)));
        assert!(norm(&p_hat) < 10 * Q);
        for (i, &value) in p_hat.0.iter().enumerate() {
            let exponent = 2 * u32::from((i as u8).reverse_bits()) + 1;
            let root = (0..exponent).fold(1, |power, _| modulo_q(power * 1753));
            let expected = p.0.iter().rfold(0, |sum, &c| modulo_q(sum * root + i64::from(c)));
            assert_eq!(modulo_q(value), expected);
        }
    }
}

#[test]
fn the_inverse_ntt_takes_its_whole_range_without_overflow() {
    for p_hat in polys(1 - Q, Q - 1) {
        let p = agreed(|k| changed(p_hat, |p| k.inverse_ntt(p)));
        assert!(norm(&p) < (1 << 22) + (1 << 13));
        let again = changed(p, |p| Portable.ntt(p));
        assert_eq!(again.0.map(modulo_q), p_hat.0.map(|c| modulo_q(i64::from(c) << 32)));
    }
}

#[test]
fn dot_products_are_reduced_at_the_largest_inputs() {
    let (entries, ntts) = (polys(0, Q - 1), polys(1 - 10 * Q, 10 * Q - 1));
    for (entry, ntt) in entries.iter().flat_map(|&a| ntts.iter().map(move |&b| (a, b))) {
        // A row of set 87 in verification.
        let (mut a, b) = ([entry; 8], [ntt; 8]);
        a[7] = ntt;
        let out = agreed(|k| changed(entry, |out| k.dot(&a, &b, out)));
        assert!(norm(&out) < Q);
        for i in 0..N {
            let sum: i64 = a.iter().map(|a| i64::from(a.0[i]) * i64::from(ntt.0[i])).sum();
            assert_eq!(modulo_q(i64::from(out.0[i]) << 32), modulo_q(sum));
        }
    }
}

#[test]
fn small_products_equal_the_schoolbook_ones_exactly() {
    for (c, s) in polys(-1, 1).into_iter().zip(polys(-4095, 4096)) {
        let mut expected = Poly::default();
        for (i, j) in (0..N).flat_map(|i| (0..N).map(move |j| (i, j))) {
            expected.0[(i + j) % N] += c.0[i] * s.0[j] * if i + j < N { 1 } else { -1 };
        }
        let sum = agreed(|k| {
            let [c, s] = [c, s].map(|p| [changed(p, |p| k.ntt(p))]);
            let mut product = changed(Poly::default(), |out| k.dot(&c, &s, out));
            k.inverse_ntt(&mut product);
            k.scale(&mut product, -3);
            changed(product, |sum| k.add(sum, &expected))
        });
        assert_eq!(sum.0, expected.0.map(|c| -2 * c));
    }
}

#[test]
fn the_norm_check_sees_each_coefficient_at_the_bound() {
    for i in 0..N {
        for (c, reaches) in [(99, false), (100, true), ((1 << 30) - 1, true)] {
            for c in [c, -c] {
                let p = changed(Poly::default(), |p| p.0[i] = c);
                assert_eq!(agreed(|k| k.reaches(&p, 100)), reaches);
            }
        }
    }
}

fn assert_splits(
    kernel: impl Fn(&dyn Kernels, &mut Poly, &mut Poly),
    plain: impl Fn(i32) -> (i32, i32),
) {
    for p in all_residues().chain(polys(1 - Q, Q - 1)) {
        let (low, high) = agreed(|k| {
            let (mut low, mut high) = (p, p);
            kernel(k, &mut low, &mut high);
            (low, high)
        });
        for i in 0..N {
            assert_eq!((low.0[i], high.0[i]), plain(p.0[i].rem_euclid(Q)));
        }
    }
}

#[test]
fn power2round_is_right_for_every_residue() {
    let plain = |r| (centred(r, 1 << 13), (r - centred(r, 1 << 13)) >> 13);
    assert_splits(|k, low, high| k.power2round(low, high), plain);
}

#[test]
fn decompose_is_right_for_every_residue() {
    for gamma2 in [Gamma2::Q88, Gamma2::Q32] {
        assert_splits(
            |k, low, high| k.decompose(gamma2, low, high),
            |r| plain_decompose(gamma2, r),
        );
    }
}

#[test]
fn a_hint_marks_exactly_where_the_high_bits_change() {
    let mut rng = Rng::with_seed(39);
    for gamma2 in [Gamma2::Q88, Gamma2::Q32] {
        let g = gamma2.value();
        let edges = [1 - 2 * g, -g - 1, -g, 1 - g, 0, g - 1, g, g + 1, 2 * g - 1];
        for w1 in 0..gamma2.steps() {
            let low = Poly(array::from_fn(|_| rng.choice(edges).unwrap()));
            let high = Poly(array::from_fn(|_| if rng.bool() { w1 } else { 0 }));
            let bits = agreed(|k| k.make_hint(gamma2, &low, &high));
            for i in 0..N {
                let (_, moved) = plain_decompose(gamma2, high.0[i] * 2 * g + low.0[i]);
                assert_eq!(bits[i / 8] >> (i % 8) & 1 == 1, moved != high.0[i]);
            }
        }
    }
}

#[test]
fn packing_puts_every_bit_in_its_place_and_unpacking_undoes_it() {
    use Packing::*;
    for packing in [W4, W6, T1, T0, Eta2, Eta4, Z17, Z19] {
        let bits = packing.bits();
        for fields in polys(0, (1 << bits) - 1) {
            let p = Poly(fields.0.map(|field| packing.top().map_or(field, |top| top - field)));
            let bytes = agreed(|k| {
                let mut bytes = vec![0xa5; packing.len()];
                k.pack(packing, &p, &mut bytes);
                bytes
            });
            for i in 0..N * bits {
                let bit = i32::from(bytes[i / 8] >> (i % 8) & 1);
                assert_eq!(bit, fields.0[i / bits] >> (i % bits) & 1, "{packing:?}");
            }
            assert_eq!(agreed(|k| changed(fields, |p| k.unpack(packing, &bytes, p))), p);
        }
    }
}

/// Checks a sampler on every length around the shortest that yields 256 coefficients.
fn assert_samples(
    bytes: &[u8],
    kernel: impl Fn(&dyn Kernels, &[u8], &mut Poly) -> bool,
    plain: impl Fn(&[u8]) -> Vec<i32>,
) {
    let lengths: Vec<usize> = (0..bytes.len()).collect();
    let enough = lengths.partition_point(|&len| plain(&bytes[..len]).len() < N);
    for len in (enough - 4..enough + 30).chain([0, bytes.len()]) {
        let sampled = agreed(|k| {
            let mut p = Poly([-1; N]);
            kernel(k, &bytes[..len], &mut p).then_some(p.0)
        });
        assert_eq!(sampled.as_ref(), plain(&bytes[..len]).first_chunk());
    }
}

#[test]
fn uniform_sampling_keeps_exactly_the_candidates_below_q() {
    let mut rng = Rng::with_seed(30);
    let edges = [0, Q - 1, Q, (1 << 23) - 1, 1 << 23, (1 << 23) + Q - 1, (1 << 23) + Q];
    let plain = |bytes: &[u8]| {
        let numbers = bytes.as_chunks().0.iter().map(|&[a, b, c]| i32::from_le_bytes([a, b, c, 0]));
        numbers.map(|c| c % (1 << 23)).filter(|&c| c < Q).collect()
    };
    for rarity in 1..40 {
        let mut candidate =
            || if rng.u8(..rarity) == 0 { rng.choice(edges).unwrap() } else { rng.i32(0..1 << 24) };
        let bytes: Vec<u8> =
            (0..700).flat_map(|_| candidate().to_le_bytes().into_iter().take(3)).collect();
        assert_samples(&bytes, |k, bytes, p| k.vartime_sample_uniform(bytes, p), plain);
    }
}

#[test]
fn bounded_sampling_follows_coeff_from_half_byte() {
    let mut rng = Rng::with_seed(31);
    for eta in [Eta::Two, Eta::Four] {
        let coefficient = |b: u8| match (eta, i32::from(b)) {
            (Eta::Two, b @ ..15) => Some(2 - b % 5),
            (Eta::Four, b @ ..9) => Some(4 - b),
            _ => None,
        };
        let plain = |bytes: &[u8]| {
            bytes.iter().flat_map(|b| [b % 16, b / 16]).filter_map(coefficient).collect()
        };
        for rarity in 2..60 {
            let mut nibble = || if rng.u8(..rarity / 2) == 1 { 15 } else { rng.u8(..16) };
            let bytes: Vec<u8> = (0..800).map(|_| nibble() * 16 + nibble()).collect();
            assert_samples(&bytes, |k, bytes, p| k.sample_bounded(eta, bytes, p), plain);
        }
    }
}
