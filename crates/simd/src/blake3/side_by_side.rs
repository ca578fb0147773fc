//! One input of a few chunks, with each chunk in a lane.
//!
//! A chunk is a chain of compressions, each waiting for the last. The `blake3` crate hashes a final
//! partial chunk only after the whole ones, which for a public key takes up to twice as long.

use super::rounds::rounds;
use super::scalar::{self, Mode};
use super::tree::{CHUNK_LEN, Chunk, Input, Lanes};
use super::{BLOCK_LEN, CHUNK_END, IV, LANES, PARENT, ROOT};
use crate::vector::{Eight, Halves, Simd};
use crate::vectorized;

const CHUNK_BLOCKS: usize = CHUNK_LEN / BLOCK_LEN;

/// The first 64 bytes of the output for `input`.
///
/// # Panics
///
/// Unless `input` has from two to [`LANES`] chunks.
pub fn hash_side_by_side(simd: impl Simd, mode: &Mode, input: &[u8]) -> [u8; BLOCK_LEN] {
    let chunks = input.len().div_ceil(CHUNK_LEN);
    assert!((2..=LANES).contains(&chunks), "from two to eight chunks");
    let values = vectorized!(simd, chaining_values(simd.eight(), mode, input));
    let mut out = [0; BLOCK_LEN];
    scalar::put_words(&parent(mode, &values[..chunks], ROOT), &mut out);
    out
}

#[inline(always)]
fn chaining_values<S: Eight>(simd: S, mode: &Mode, input: &[u8]) -> [[u32; 8]; LANES] {
    let (whole_blocks, ending) = input.split_at((input.len() - 1) / BLOCK_LEN * BLOCK_LEN);
    let whole_blocks = whole_blocks.as_chunks().0;
    let mut padded = [0; BLOCK_LEN];
    padded[..ending.len()].copy_from_slice(ending);
    let last_lane = whole_blocks.len() / CHUNK_BLOCKS;
    let last_index = whole_blocks.len() % CHUNK_BLOCKS;

    let zero = Simd::splat(simd, 0);
    let mut cv = [zero; 8];
    for (cv, &word) in cv.iter_mut().zip(&mode.key) {
        *cv = Lanes::splat(simd, word);
    }
    let mut last_cv = cv;
    let mut next = load_blocks(simd, whole_blocks, &padded, 0);
    for index in 0..CHUNK_BLOCKS {
        let m = next;
        // Transposed a step early, so that the chain never waits for it.
        next = load_blocks(simd, whole_blocks, &padded, index + 1);
        let mut lens = [BLOCK_LEN as u32; LANES];
        let mut flags = [mode.flags | Chunk::flags(index); LANES];
        if index == last_index {
            lens[last_lane] = ending.len() as u32;
            flags[last_lane] |= CHUNK_END;
        }

        let mut v = [zero; 16];
        v[..8].copy_from_slice(&cv);
        for i in 0..4 {
            v[8 + i] = Lanes::splat(simd, IV[i]);
        }
        v[12] = simd.load_unsigned(&[0, 1, 2, 3, 4, 5, 6, 7]);
        v[14] = simd.load_unsigned(&lens);
        v[15] = simd.load_unsigned(&flags);
        rounds(simd, &mut v, &m);
        for i in 0..8 {
            cv[i] = v[i] ^ v[i + 8];
        }
        if index == last_index {
            last_cv = cv;
        }
    }

    let mut values = [[0; 8]; LANES];
    for i in 0..8 {
        for (value, word) in values.iter_mut().zip(cv[i].to_unsigned()) {
            value[i] = word;
        }
        values[last_lane][i] = last_cv[i].to_unsigned()[last_lane];
    }
    values
}

/// Block `index` of each chunk. A lane with nothing left to do repeats the ending.
#[inline(always)]
fn load_blocks<S: Eight>(
    simd: S,
    whole_blocks: &[[u8; BLOCK_LEN]],
    ending: &[u8; BLOCK_LEN],
    index: usize,
) -> [S::Vector; 16] {
    let mut blocks = [ending; LANES];
    for (lane, block) in blocks.iter_mut().enumerate() {
        *block = whole_blocks.get(lane * CHUNK_BLOCKS + index).unwrap_or(ending);
    }
    simd.load_blocks(&blocks)
}

/// The output of the node above two or more chunks.
fn parent(mode: &Mode, chunks: &[[u32; 8]], root: u32) -> [u32; 16] {
    let (left, right) = chunks.split_at(chunks.len().next_power_of_two() / 2);
    let mut block = [0; 16];
    for (half, child) in block.as_chunks_mut::<8>().0.iter_mut().zip([left, right]) {
        match child {
            [chunk] => *half = *chunk,
            _ => half.copy_from_slice(&parent(mode, child, 0)[..8]),
        }
    }
    scalar::compress(&mode.key, &block, 0, BLOCK_LEN as u32, mode.flags | PARENT | root)
}
