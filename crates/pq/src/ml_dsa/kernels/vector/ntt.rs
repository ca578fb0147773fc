//! The NTT in two passes, each over a group of vectors held in registers. A group has as many
//! vectors as a vector has lanes, so with sixteen lanes it is the whole polynomial.
//!
//! The outer pass has the layers of distance 128, 64 and 32. The inner pass has the rest. Where a
//! distance is less than a vector, it interleaves pairs of vectors so that partners face each other:
//!
//! | Distance | First quad of the first vector | First quad of the second |
//! |---|---|---|
//! | 8, with sixteen lanes | 0 1 2 3 | 8 9 10 11 |
//! | 4 | 0 1 2 3 | 4 5 6 7 |
//! | 2 | 0 4 1 5 | 2 6 3 7 |
//! | 1 | 0 2 4 6 | 1 3 5 7 |
//!
//! From distance 4, each further quad holds the next eight coefficients in the same way. Results are
//! in the standard order.

use ndnseal_simd::vector::{MAX_LANES, Simd, Vector};

use super::{get, set, vectors};
use crate::ml_dsa::kernels::zetas::{Factor, SCALE, SCALED_ZETA, ZETAS};
use crate::ml_dsa::poly::{N, Poly, Q};

/// Only the first `S::LANES` count.
type Group<S> = [<S as Simd>::Vector; MAX_LANES];

#[inline(always)]
pub(super) fn forward<S: Simd>(simd: S, p: &mut Poly) {
    let groups = vectors::<S>() / S::LANES;
    for column in 0..groups {
        let mut v = load(simd, p, column, groups);
        forward_layer(simd, &mut v, S::LANES / 2, 1);
        forward_layer(simd, &mut v, S::LANES / 4, 2);
        forward_layer(simd, &mut v, S::LANES / 8, 4);
        store::<S>(p, column, groups, v);
    }
    for group in 0..groups {
        let mut v = load(simd, p, S::LANES * group, 1);
        forward_layer(simd, &mut v, 16 / S::LANES, 8 + 2 * group);
        if S::LANES == 8 {
            forward_layer(simd, &mut v, 1, 16 + 4 * group);
        }
        let pairs = v[..S::LANES].as_chunks_mut().0;
        for [a, b] in pairs.iter_mut() {
            (*a, *b) = a.zip128(*b);
        }
        if S::LANES == 16 {
            for (i, [a, b]) in pairs.iter_mut().enumerate() {
                let t = multiply(simd, *b, FORWARD[0].load(simd, i));
                (*a, *b) = (*a + t).zip128(*a - t);
            }
        }
        for zetas in &FORWARD[1..] {
            for (i, [a, b]) in pairs.iter_mut().enumerate() {
                let t = multiply(simd, *b, zetas.load(simd, 4 * group + i));
                (*a, *b) = (*a + t).zip32(*a - t);
            }
        }
        for [a, b] in pairs.iter_mut() {
            (*a, *b) = a.zip128(*b);
        }
        store::<S>(p, S::LANES * group, 1, v);
    }
}

#[inline(always)]
pub(super) fn inverse<S: Simd>(simd: S, p: &mut Poly) {
    let groups = vectors::<S>() / S::LANES;
    for group in 0..groups {
        let mut v = load(simd, p, S::LANES * group, 1);
        let pairs = v[..S::LANES].as_chunks_mut().0;
        for [a, b] in pairs.iter_mut() {
            (*a, *b) = a.unzip128(*b);
        }
        for zetas in INVERSE[1..].iter().rev() {
            for (i, [a, b]) in pairs.iter_mut().enumerate() {
                let (x, y) = a.unzip32(*b);
                (*a, *b) = (x + y, multiply(simd, y - x, zetas.load(simd, 4 * group + i)));
            }
        }
        if S::LANES == 16 {
            for (i, [a, b]) in pairs.iter_mut().enumerate() {
                let (x, y) = a.unzip128(*b);
                (*a, *b) = (x + y, multiply(simd, y - x, INVERSE[0].load(simd, i)));
            }
        }
        for [a, b] in pairs.iter_mut() {
            (*a, *b) = a.unzip128(*b);
        }
        if S::LANES == 8 {
            inverse_layer(simd, &mut v, 1, 31 - 4 * group);
        }
        inverse_layer(simd, &mut v, 16 / S::LANES, 15 - 2 * group);
        store::<S>(p, S::LANES * group, 1, v);
    }
    let half = S::LANES / 2;
    for column in 0..groups {
        let mut v = load(simd, p, column, groups);
        inverse_layer(simd, &mut v, S::LANES / 8, 7);
        inverse_layer(simd, &mut v, S::LANES / 4, 3);
        for i in 0..half {
            let (a, b) = (v[i], v[i + half]);
            v[i] = centre(simd, multiply(simd, a + b, splat(simd, SCALE)));
            v[i + half] = centre(simd, multiply(simd, b - a, splat(simd, SCALED_ZETA)));
        }
        store::<S>(p, column, groups, v);
    }
}

/// Butterflies between vectors `distance` apart, a power of two, with the ζ from `first` upwards.
#[inline(always)]
fn forward_layer<S: Simd>(simd: S, v: &mut Group<S>, distance: usize, first: usize) {
    for butterfly in 0..S::LANES / 2 {
        let block = butterfly >> distance.trailing_zeros();
        let (a, b) = (butterfly + block * distance, butterfly + (block + 1) * distance);
        let t = multiply(simd, v[b], splat(simd, ZETAS[first + block]));
        (v[a], v[b]) = (v[a] + t, v[a] - t);
    }
}

/// Butterflies between vectors `distance` apart, a power of two, with the ζ from `first` downwards.
#[inline(always)]
fn inverse_layer<S: Simd>(simd: S, v: &mut Group<S>, distance: usize, first: usize) {
    for butterfly in 0..S::LANES / 2 {
        let block = butterfly >> distance.trailing_zeros();
        let (a, b) = (butterfly + block * distance, butterfly + (block + 1) * distance);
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
fn load<S: Simd>(simd: S, p: &Poly, first: usize, stride: usize) -> Group<S> {
    let mut v = [simd.splat(0); MAX_LANES];
    for (i, v) in v[..S::LANES].iter_mut().enumerate() {
        *v = get(simd, p, first + i * stride);
    }
    v
}

#[inline(always)]
fn store<S: Simd>(p: &mut Poly, first: usize, stride: usize, v: Group<S>) {
    for (i, &v) in v[..S::LANES].iter().enumerate() {
        set::<S>(p, first + i * stride, v);
    }
}

/// The [`Factor`] of each butterfly in one layer, in the order of the interleaved lanes.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Factors {
    values: [i32; N / 2],
    quotients: [i32; N / 2],
}

impl Factors {
    #[inline(always)]
    fn load<S: Simd>(&self, simd: S, pair: usize) -> [S::Vector; 2] {
        let first = pair * S::LANES;
        [simd.load(&self.values[first..]), simd.load(&self.quotients[first..])]
    }
}

enum Direction {
    Forward,
    Inverse,
}

static FORWARD: [Factors; 4] = interleaved_zetas(Direction::Forward);
static INVERSE: [Factors; 4] = interleaved_zetas(Direction::Inverse);

/// The ζ for distances 8, 4, 2 and 1.
const fn interleaved_zetas(direction: Direction) -> [Factors; 4] {
    let layout = [[0, 1, 2, 3], [0, 4, 1, 5], [0, 2, 4, 6]];
    let mut table = [Factors { values: [0; N / 2], quotients: [0; N / 2] }; 4];
    let mut i = 0;
    while i < 4 * N / 2 {
        let (layer, butterfly) = (i / (N / 2), i % (N / 2));
        let quad = butterfly / 4;
        let coefficient = match layer {
            // The quads of a pair come from its two vectors in turn.
            0 => 32 * (quad / 4) + 16 * (quad % 2),
            _ => 8 * quad + layout[layer - 1][butterfly % 4],
        };
        let block_len = 16 >> layer;
        let (block, blocks) = (coefficient / block_len, N / block_len);
        let zeta = match direction {
            Direction::Forward => ZETAS[blocks + block],
            Direction::Inverse => ZETAS[2 * blocks - 1 - block],
        };
        table[layer].values[butterfly] = zeta.value;
        table[layer].quotients[butterfly] = zeta.quotient;
        i += 1;
    }
    table
}
