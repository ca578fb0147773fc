//! The transforms, in two passes that each keep eight vectors in registers.
//!
//! Layer l has 2ˡ blocks. The outer pass does layers 0 to 2. The inner pass does layers 3 to 6 on
//! pairs of vectors, which it shuffles so that each butterfly still joins one lane of both.

use ndnseal_simd::vector::{Eight, Halves, Narrow, Vector};

use super::{Factors, load, reduce, store};
use crate::ml_kem::kernels::field::{SCALE, table, zeta};
use crate::ml_kem::poly::Poly;

struct Zetas {
    /// Block b of layer l is at 2ˡ + b.
    outer: [Factors; 8],
    /// By layer − 3, and then by pair.
    inner: [[Factors; 8]; 4],
}

static FORWARD: Zetas = Zetas::new(Direction::Forward);
static INVERSE: Zetas = Zetas::new(Direction::Inverse);

#[derive(Clone, Copy)]
enum Direction {
    Forward,
    Inverse,
}

impl Direction {
    const fn zeta(self, layer: usize, block: usize) -> i32 {
        match self {
            Self::Forward => zeta((1 << layer) + block),
            // The last layer also scales.
            Self::Inverse if layer == 0 => zeta(1) * SCALE,
            Self::Inverse => zeta((2 << layer) - 1 - block),
        }
    }
}

impl Zetas {
    const fn new(direction: Direction) -> Self {
        let unset = Factors::splat(0);
        let outer = table!(8, unset, i => match i.checked_ilog2() {
            Some(layer) => Factors::splat(direction.zeta(layer as usize, i - (1 << layer))),
            None => unset,
        });
        let inner = table!(4, [unset; 8], step => table!(8, unset, pair => Factors::new(
            table!(16, 0, lane => {
                // After `zip128` a half holds one run of 16 coefficients, and each `zip32`
                // interleaves the blocks of that run.
                let (run, word) = (2 * pair + lane / 8, lane % 8 / 2);
                direction.zeta(3 + step, [pair, run, 2 * run + word % 2, 4 * run + word][step])
            })
        )));
        Self { outer, inner }
    }
}

/// A loop that is always unrolled, so that the vectors stay in registers.
macro_rules! unrolled {
    (for $name:ident in [$($value:literal),*] $body:block) => {
        $({
            let $name: usize = $value;
            $body
        })*
    };
}

/// Each of the seven layers adds less than q.
#[inline(always)]
pub(super) fn forward<S: Eight>(simd: S, p: &mut Poly) {
    for first in 0..2 {
        let mut v = gather(simd, p, first, 2);
        unrolled!(for layer in [0, 1, 2] {
            for i in 0..4 {
                let (a, b, block) = partners(layer, i);
                (v[a], v[b]) = spread(simd, (v[a], v[b]), &FORWARD.outer[(1 << layer) + block]);
            }
        });
        scatter(p, first, 2, v);
    }
    for half in 0..2 {
        let mut v = gather(simd, p, 8 * half, 1);
        unrolled!(for step in [0, 1, 2, 3] {
            for i in 0..4 {
                let (a, b) =
                    spread(simd, (v[2 * i], v[2 * i + 1]), &FORWARD.inner[step][4 * half + i]);
                (v[2 * i], v[2 * i + 1]) = if step == 0 { a.zip128(b) } else { a.zip32(b) };
            }
        });
        for i in 0..4 {
            (v[2 * i], v[2 * i + 1]) = v[2 * i].zip128(v[2 * i + 1]);
        }
        scatter(p, 8 * half, 1, v);
    }
}

/// Products are below q and sums double, so reducing the sums of layers 4 and 1 keeps all below 8q.
#[inline(always)]
pub(super) fn inverse<S: Eight>(simd: S, p: &mut Poly) {
    for half in 0..2 {
        let mut v = gather(simd, p, 8 * half, 1);
        for i in 0..4 {
            (v[2 * i], v[2 * i + 1]) = v[2 * i].zip128(v[2 * i + 1]);
        }
        unrolled!(for step in [3, 2, 1, 0] {
            for i in 0..4 {
                let (a, b) = (v[2 * i], v[2 * i + 1]);
                let pair = if step == 0 { a.zip128(b) } else { a.unzip32(b) };
                let (a, b) = merge(simd, pair, &INVERSE.inner[step][4 * half + i]);
                (v[2 * i], v[2 * i + 1]) = (if step == 1 { reduce(simd, a) } else { a }, b);
            }
        });
        scatter(p, 8 * half, 1, v);
    }
    for first in 0..2 {
        let mut v = gather(simd, p, first, 2);
        unrolled!(for layer in [2, 1, 0] {
            for i in 0..4 {
                let (a, b, block) = partners(layer, i);
                (v[a], v[b]) = merge(simd, (v[a], v[b]), &INVERSE.outer[(1 << layer) + block]);
                match layer {
                    1 => v[a] = reduce(simd, v[a]),
                    0 => v[a] = const { Factors::splat(SCALE) }.times(simd, v[a]),
                    _ => {}
                }
            }
        });
        scatter(p, first, 2, v);
    }
}

/// The two vectors of butterfly `i` in a layer of the outer pass, and their block.
#[inline(always)]
fn partners(layer: usize, i: usize) -> (usize, usize, usize) {
    let (distance, block) = (4 >> layer, i >> (2 - layer));
    let a = i + block * distance;
    (a, a + distance, block)
}

/// The butterfly of algorithm 9.
#[inline(always)]
fn spread<S: Eight>(
    simd: S,
    (a, b): (S::Vector, S::Vector),
    zetas: &Factors,
) -> (S::Vector, S::Vector) {
    let t = zetas.times(simd, b);
    (a.add16(t), a.sub16(t))
}

/// The butterfly of algorithm 10.
#[inline(always)]
fn merge<S: Eight>(
    simd: S,
    (a, b): (S::Vector, S::Vector),
    zetas: &Factors,
) -> (S::Vector, S::Vector) {
    (a.add16(b), zetas.times(simd, b.sub16(a)))
}

#[inline(always)]
fn gather<S: Eight>(simd: S, p: &Poly, first: usize, stride: usize) -> [S::Vector; 8] {
    let mut v = [simd.splat(0); 8];
    for (i, v) in v.iter_mut().enumerate() {
        *v = load(simd, p, first + i * stride);
    }
    v
}

#[inline(always)]
fn scatter<V: Halves>(p: &mut Poly, first: usize, stride: usize, v: [V; 8]) {
    for (i, &v) in v.iter().enumerate() {
        store(p, first + i * stride, v);
    }
}
