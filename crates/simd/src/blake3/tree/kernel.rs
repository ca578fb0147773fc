//! The tree kernel, written once for any number of lanes. It is fast only when inlined whole into a
//! function that enables the instructions, so it has loops in place of closures.

use super::{CHUNK_LEN, ChainingValue, Chunk};
use crate::blake3::rounds::{Mixer, rounds};
use crate::blake3::{BLOCK_LEN, CHUNK_END, CHUNK_START, IV, PARENT};

pub(super) type Block = [u8; BLOCK_LEN];

/// An instruction set that this CPU has, with `N` lanes of 32 bits.
pub(in crate::blake3) trait Lanes<const N: usize>: Mixer {
    fn splat(self, word: u32) -> Self::Words;

    fn load(self, words: &[u32; N]) -> Self::Words;

    /// Vector i holds word i of every block.
    fn load_blocks(self, blocks: &[&Block; N]) -> [Self::Words; 16];

    /// Takes word i of every chaining value in vector i.
    fn store(self, words: [Self::Words; 8], out: &mut [ChainingValue; N]);
}

/// What one lane hashes.
pub(in crate::blake3) trait Input {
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
fn prefetch(block: &Block) {
    #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
    // SAFETY: the target has SSE, and a prefetch changes nothing that a program can see.
    unsafe {
        use core::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(block.as_ptr().cast());
    }
    let _ = block;
}
