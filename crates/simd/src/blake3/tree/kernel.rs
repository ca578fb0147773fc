//! The tree kernel, written once for any number of lanes. It is fast only when inlined whole into a
//! function that enables the instructions, so it has loops in place of closures.

use core::ops::{Add, BitXor};

use super::{CHUNK_LEN, ChainingValue, Chunk};
use crate::blake3::{BLOCK_LEN, CHUNK_END, CHUNK_START, IV, PARENT, SCHEDULE};

pub(super) type Block = [u8; BLOCK_LEN];

/// An instruction set that this CPU has, with `N` lanes of 32 bits.
pub(super) trait Lanes<const N: usize>: Copy {
    type Words: Copy + Add<Output = Self::Words> + BitXor<Output = Self::Words>;

    fn splat(self, word: u32) -> Self::Words;

    fn load(self, words: &[u32; N]) -> Self::Words;

    /// Rotates each lane right by 16, 12, 8 or 7 bits.
    fn rotate(self, words: Self::Words, bits: i32) -> Self::Words;

    /// Vector i holds word i of every block.
    fn load_blocks(self, blocks: &[&Block; N]) -> [Self::Words; 16];

    /// Takes word i of every chaining value in vector i.
    fn store(self, words: [Self::Words; 8], out: &mut [ChainingValue; N]);
}

/// What one lane hashes.
pub(super) trait Input {
    const BLOCKS: usize;

    fn block(&self, index: usize) -> &Block;

    fn counter(&self) -> u64;

    fn flags(index: usize) -> u32;
}

impl Input for Chunk<'_> {
    const BLOCKS: usize = CHUNK_LEN / BLOCK_LEN;

    #[inline(always)]
    fn block(&self, index: usize) -> &Block {
        &self.bytes.as_chunks().0[index]
    }

    #[inline(always)]
    fn counter(&self) -> u64 {
        self.counter
    }

    #[inline(always)]
    fn flags(index: usize) -> u32 {
        match index {
            0 => CHUNK_START,
            15 => CHUNK_END,
            _ => 0,
        }
    }
}

impl Input for [ChainingValue; 2] {
    const BLOCKS: usize = 1;

    #[inline(always)]
    fn block(&self, index: usize) -> &Block {
        &self.as_flattened().as_chunks().0[index]
    }

    #[inline(always)]
    fn counter(&self) -> u64 {
        0
    }

    #[inline(always)]
    fn flags(_: usize) -> u32 {
        PARENT
    }
}

/// Hashes `inputs` into `out`, which is as long.
#[inline(always)]
pub(super) fn hash_all<const N: usize, L: Lanes<N>, I: Input>(
    lanes: L,
    inputs: &[I],
    out: &mut [ChainingValue],
) {
    let mut spare = [ChainingValue::default(); N];
    for (number, out) in out.chunks_mut(N).enumerate() {
        let rest = &inputs[number * N..];
        // Spare lanes repeat the first input.
        let mut group = [&rest[0]; N];
        for (lane, input) in group.iter_mut().enumerate() {
            *input = rest.get(lane).unwrap_or(input);
        }
        let hashes = hash_group(lanes, &group, rest.get(N..).unwrap_or_default());
        lanes.store(hashes, out.first_chunk_mut().unwrap_or(&mut spare));
        if out.len() < N {
            out.copy_from_slice(&spare[..out.len()]);
        }
    }
}

/// The chaining values of `group`. Meanwhile as many of `upcoming` are brought into the cache.
#[inline(always)]
fn hash_group<const N: usize, L: Lanes<N>, I: Input>(
    lanes: L,
    group: &[&I; N],
    upcoming: &[I],
) -> [L::Words; 8] {
    let mut counter_low = [0; N];
    let mut counter_high = [0; N];
    for lane in 0..N {
        counter_low[lane] = group[lane].counter() as u32;
        counter_high[lane] = (group[lane].counter() >> 32) as u32;
    }
    let mut cv = [lanes.splat(0); 8];
    for i in 0..8 {
        cv[i] = lanes.splat(IV[i]);
    }
    for index in 0..I::BLOCKS {
        let mut blocks = [group[0].block(index); N];
        for lane in 0..N {
            blocks[lane] = group[lane].block(index);
        }
        let m = lanes.load_blocks(&blocks);
        // In the order of memory, which helps the CPU's own prefetcher along.
        let first = index * N;
        if I::BLOCKS >= N
            && let Some(input) = upcoming.get(first / I::BLOCKS)
        {
            for block in 0..N {
                prefetch(input.block(first % I::BLOCKS + block));
            }
        }

        let mut v = [lanes.splat(0); 16];
        v[..8].copy_from_slice(&cv);
        for i in 0..4 {
            v[8 + i] = lanes.splat(IV[i]);
        }
        v[12] = lanes.load(&counter_low);
        v[13] = lanes.load(&counter_high);
        v[14] = lanes.splat(BLOCK_LEN as u32);
        v[15] = lanes.splat(I::flags(index));
        rounds(lanes, &mut v, &m);
        for i in 0..8 {
            cv[i] = v[i] ^ v[i + 8];
        }
    }
    cv
}

#[inline(always)]
fn rounds<const N: usize, L: Lanes<N>>(lanes: L, v: &mut [L::Words; 16], m: &[L::Words; 16]) {
    // Written out so that every index is a constant.
    round::<N, L, 0>(lanes, v, m);
    round::<N, L, 1>(lanes, v, m);
    round::<N, L, 2>(lanes, v, m);
    round::<N, L, 3>(lanes, v, m);
    round::<N, L, 4>(lanes, v, m);
    round::<N, L, 5>(lanes, v, m);
    round::<N, L, 6>(lanes, v, m);
}

#[inline(always)]
fn round<const N: usize, L: Lanes<N>, const ROUND: usize>(
    lanes: L,
    v: &mut [L::Words; 16],
    m: &[L::Words; 16],
) {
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
fn mix<const N: usize, L: Lanes<N>>(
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

#[inline(always)]
fn prefetch(block: &Block) {
    #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
    // SAFETY: the target has SSE, and a prefetch changes nothing that a program can see.
    unsafe {
        use core::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(block.as_ptr().cast());
    }
    let _ = block;
}
