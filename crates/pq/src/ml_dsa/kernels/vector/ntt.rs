//! The NTT in two passes, each over eight vectors held in registers.
//!
//! The outer pass has the layers of distance 128, 64 and 32. The inner pass has 16 and 8, and then 4,
//! 2 and 1, for which it interleaves pairs of vectors so that partners face each other:
//!
//! | Distance | Low half of the first vector | Low half of the second |
//! |---|---|---|
//! | 4 | 0 1 2 3 | 4 5 6 7 |
//! | 2 | 0 4 1 5 | 2 6 3 7 |
//! | 1 | 0 2 4 6 | 1 3 5 7 |
//!
//! The high halves hold coefficients 8 to 15 in the same way. Results are in the standard order.

use ndnseal_simd::vector::{Simd, Vector};

use super::{get, set};
use crate::ml_dsa::kernels::zetas::{Factor, SCALE, SCALED_ZETA, ZETAS};
use crate::ml_dsa::poly::{N, Poly, Q};

#[inline(always)]
pub(super) fn forward<S: Simd>(simd: S, p: &mut Poly) {
    for column in 0..4 {
        let mut v = load(simd, p, column, 4);
        forward_layer::<S, 4>(simd, &mut v, 1);
        forward_layer::<S, 2>(simd, &mut v, 2);
        forward_layer::<S, 1>(simd, &mut v, 4);
        store(p, column, 4, v);
    }
    for quarter in 0..4 {
        let mut v = load(simd, p, 8 * quarter, 1);
        forward_layer::<S, 2>(simd, &mut v, 8 + 2 * quarter);
        forward_layer::<S, 1>(simd, &mut v, 16 + 4 * quarter);
        let pairs = v.as_chunks_mut().0;
        for [a, b] in pairs.iter_mut() {
            (*a, *b) = a.zip128(*b);
        }
        for layer in &FORWARD {
            for ([a, b], zetas) in pairs.iter_mut().zip(&layer[4 * quarter..][..4]) {
                let t = multiply(simd, *b, zetas.load(simd));
                (*a, *b) = (*a + t).zip32(*a - t);
            }
        }
        for [a, b] in pairs.iter_mut() {
            (*a, *b) = a.zip128(*b);
        }
        store(p, 8 * quarter, 1, v);
    }
}

#[inline(always)]
pub(super) fn inverse<S: Simd>(simd: S, p: &mut Poly) {
    for quarter in 0..4 {
        let mut v = load(simd, p, 8 * quarter, 1);
        let pairs = v.as_chunks_mut().0;
        for [a, b] in pairs.iter_mut() {
            (*a, *b) = a.zip128(*b);
        }
        for layer in INVERSE.iter().rev() {
            for ([a, b], zetas) in pairs.iter_mut().zip(&layer[4 * quarter..][..4]) {
                let (x, y) = a.unzip32(*b);
                (*a, *b) = (x + y, multiply(simd, y - x, zetas.load(simd)));
            }
        }
        for [a, b] in pairs.iter_mut() {
            (*a, *b) = a.zip128(*b);
        }
        inverse_layer::<S, 1>(simd, &mut v, 31 - 4 * quarter);
        inverse_layer::<S, 2>(simd, &mut v, 15 - 2 * quarter);
        store(p, 8 * quarter, 1, v);
    }
    for column in 0..4 {
        let mut v = load(simd, p, column, 4);
        inverse_layer::<S, 1>(simd, &mut v, 7);
        inverse_layer::<S, 2>(simd, &mut v, 3);
        for i in 0..4 {
            let (a, b) = (v[i], v[i + 4]);
            v[i] = centre(simd, multiply(simd, a + b, splat(simd, SCALE)));
            v[i + 4] = centre(simd, multiply(simd, b - a, splat(simd, SCALED_ZETA)));
        }
        store(p, column, 4, v);
    }
}

/// Butterflies between vectors `DISTANCE` apart, with the ζ from `first` upwards.
#[inline(always)]
fn forward_layer<S: Simd, const DISTANCE: usize>(simd: S, v: &mut [S::Vector; 8], first: usize) {
    for butterfly in 0..4 {
        let block = butterfly / DISTANCE;
        let (a, b) = (butterfly + block * DISTANCE, butterfly + (block + 1) * DISTANCE);
        let t = multiply(simd, v[b], splat(simd, ZETAS[first + block]));
        (v[a], v[b]) = (v[a] + t, v[a] - t);
    }
}

/// Butterflies between vectors `DISTANCE` apart, with the ζ from `first` downwards.
#[inline(always)]
fn inverse_layer<S: Simd, const DISTANCE: usize>(simd: S, v: &mut [S::Vector; 8], first: usize) {
    for butterfly in 0..4 {
        let block = butterfly / DISTANCE;
        let (a, b) = (butterfly + block * DISTANCE, butterfly + (block + 1) * DISTANCE);
        (v[a], v[b]) =
            (v[a] + v[b], multiply(simd, v[b] - v[a], splat(simd, ZETAS[first - block])));
    }
}

/// a·w mod q, in (−q/2, 3q/2) for any a.
#[inline(always)]
fn multiply<S: Simd>(simd: S, a: S::Vector, [value, quotient]: [S::Vector; 2]) -> S::Vector {
    a.mul_low(value) - a.mul_high(quotient).mul_low(simd.splat(Q))
}

/// From (−q/2, 3q/2) to |c| < 2²² + 2¹³.
#[inline(always)]
fn centre<S: Simd>(simd: S, c: S::Vector) -> S::Vector {
    c - (c + simd.splat(1 << 22)).shift_right(23).mul_low(simd.splat(Q))
}

#[inline(always)]
fn splat<S: Simd>(simd: S, w: Factor) -> [S::Vector; 2] {
    [simd.splat(w.value), simd.splat(w.quotient)]
}

#[inline(always)]
fn load<S: Simd>(simd: S, p: &Poly, first: usize, stride: usize) -> [S::Vector; 8] {
    let mut v = [simd.splat(0); 8];
    for (i, v) in v.iter_mut().enumerate() {
        *v = get(simd, p, first + i * stride);
    }
    v
}

#[inline(always)]
fn store(p: &mut Poly, first: usize, stride: usize, v: [impl Vector; 8]) {
    for (i, &v) in v.iter().enumerate() {
        set(p, first + i * stride, v);
    }
}

/// A [`Factor`] for each lane.
#[derive(Clone, Copy)]
#[repr(align(32))]
struct Factors {
    values: [i32; 8],
    quotients: [i32; 8],
}

impl Factors {
    #[inline(always)]
    fn load<S: Simd>(&self, simd: S) -> [S::Vector; 2] {
        [simd.load(&self.values), simd.load(&self.quotients)]
    }
}

enum Direction {
    Forward,
    Inverse,
}

static FORWARD: [[Factors; 16]; 3] = interleaved_zetas(Direction::Forward);
static INVERSE: [[Factors; 16]; 3] = interleaved_zetas(Direction::Inverse);

/// The ζ for distances 4, 2 and 1, for each of the sixteen pairs of vectors.
const fn interleaved_zetas(direction: Direction) -> [[Factors; 16]; 3] {
    let layout = [[0, 1, 2, 3], [0, 4, 1, 5], [0, 2, 4, 6]];
    let mut table = [[Factors { values: [0; 8], quotients: [0; 8] }; 16]; 3];
    let mut i = 0;
    while i < 3 * 16 * 8 {
        let (layer, pair, lane) = (i / 128, i / 8 % 16, i % 8);
        let coefficient = 16 * pair + 8 * (lane / 4) + layout[layer][lane % 4];
        let block_len = 8 >> layer;
        let (block, blocks) = (coefficient / block_len, N / block_len);
        let zeta = match direction {
            Direction::Forward => ZETAS[blocks + block],
            Direction::Inverse => ZETAS[2 * blocks - 1 - block],
        };
        table[layer][pair].values[lane] = zeta.value;
        table[layer][pair].quotients[lane] = zeta.quotient;
        i += 1;
    }
    table
}
