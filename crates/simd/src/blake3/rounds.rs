//! BLAKE3's seven rounds on vectors of any width, with each word of the state in one vector.

use core::ops::{Add, BitXor};

use super::SCHEDULE;
use crate::vector::{Simd, Vector};

/// An instruction set that this CPU has, with the arithmetic of the function G.
pub(super) trait Mixer: Copy {
    type Words: Copy + Add<Output = Self::Words> + BitXor<Output = Self::Words>;

    /// Rotates each lane right by 16, 12, 8 or 7 bits.
    fn rotate(self, words: Self::Words, bits: i32) -> Self::Words;
}

impl<S: Simd> Mixer for S {
    type Words = S::Vector;

    #[inline(always)]
    fn rotate(self, words: S::Vector, bits: i32) -> S::Vector {
        words.rotate_right(bits)
    }
}

#[inline(always)]
pub(super) fn rounds<L: Mixer>(lanes: L, v: &mut [L::Words; 16], m: &[L::Words; 16]) {
    // Written out so that every index is a constant.
    round::<L, 0>(lanes, v, m);
    round::<L, 1>(lanes, v, m);
    round::<L, 2>(lanes, v, m);
    round::<L, 3>(lanes, v, m);
    round::<L, 4>(lanes, v, m);
    round::<L, 5>(lanes, v, m);
    round::<L, 6>(lanes, v, m);
}

#[inline(always)]
fn round<L: Mixer, const ROUND: usize>(lanes: L, v: &mut [L::Words; 16], m: &[L::Words; 16]) {
    const COLUMNS: [[usize; 4]; 4] = [[0, 4, 8, 12], [1, 5, 9, 13], [2, 6, 10, 14], [3, 7, 11, 15]];
    // The diagonal that needs the last column's `b` goes last.
    const DIAGONALS: [[usize; 4]; 4] =
        [[3, 4, 9, 14], [0, 5, 10, 15], [1, 6, 11, 12], [2, 7, 8, 13]];
    let s = const { SCHEDULE[ROUND] };
    mix(lanes, v, COLUMNS, [m[s[0]], m[s[2]], m[s[4]], m[s[6]]], [16, 12]);
    mix(lanes, v, COLUMNS, [m[s[1]], m[s[3]], m[s[5]], m[s[7]]], [8, 7]);
    mix(lanes, v, DIAGONALS, [m[s[14]], m[s[8]], m[s[10]], m[s[12]]], [16, 12]);
    mix(lanes, v, DIAGONALS, [m[s[15]], m[s[9]], m[s[11]], m[s[13]]], [8, 7]);
}

/// One half of the function G, on four quarters of the state that do not depend on each other.
/// Taking each step on all four keeps the CPU busier than finishing one quarter after another.
#[inline(always)]
fn mix<L: Mixer>(
    lanes: L,
    v: &mut [L::Words; 16],
    quarters: [[usize; 4]; 4],
    words: [L::Words; 4],
    [first, second]: [i32; 2],
) {
    for i in 0..4 {
        let [a, b, ..] = quarters[i];
        v[a] = v[a] + words[i] + v[b];
    }
    for [a, .., d] in quarters {
        v[d] = lanes.rotate(v[d] ^ v[a], first);
    }
    for [.., c, d] in quarters {
        v[c] = v[c] + v[d];
    }
    for [_, b, c, _] in quarters {
        v[b] = lanes.rotate(v[b] ^ v[c], second);
    }
}
