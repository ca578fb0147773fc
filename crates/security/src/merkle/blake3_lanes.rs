//! BLAKE3 across segments. One 8 KiB segment fills half of AVX-512's lanes, and its parents almost
//! none, so chunks and parents of many segments are hashed together.

use alloc::vec::Vec;

use blake3::platform::Platform;
use blake3::{CHUNK_LEN, IncrementCounter};
use ndnseal_pq::tree_kernels::blake3_chunks;

use super::{Hash, Position, TreeHash};

/// The key and domain flags of BLAKE3's unkeyed mode.
const IV: [u32; 8] = [
    0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19,
];
const CHUNK_START: u8 = 1;
const CHUNK_END: u8 = 2;
const PARENT: u8 = 4;

/// Inputs to one call of the kernel: enough to keep 16 lanes full, and 2 KiB of stack.
const BATCH: usize = 256;
/// The width of our own kernel, whose lanes take any chunk counters.
const LANES: usize = 8;

/// Appends the chaining value of each `(offset, content)`.
pub(super) fn subtrees(segments: &[(u64, &[u8])], out: &mut Vec<Hash>) {
    for same_size in segments.chunk_by(|a, b| a.1.len() == b.1.len()) {
        let size = same_size[0].1.len();
        if size < CHUNK_LEN || !size.is_power_of_two() {
            let leaf = |&(offset, content)| TreeHash::Blake3.leaf(offset, content, Position::Inner);
            out.extend(same_size.iter().map(leaf));
            continue;
        }
        let mut nodes = Vec::with_capacity(same_size.len() * size / CHUNK_LEN);
        // The lanes of the `blake3` crate take consecutive chunk counters.
        let runs = |segments| <[(u64, &[u8])]>::chunk_by(segments, |a, b| a.0 + size as u64 == b.0);
        let full_lanes = Platform::detect().simd_degree().min(LANES);
        if runs(same_size).count() * full_lanes > same_size.len() * size / CHUNK_LEN {
            scattered_chunks(same_size, &mut nodes);
        }
        for run in runs(&same_size[nodes.len() * CHUNK_LEN / size..]) {
            let chunks = run.iter().flat_map(|(_, content)| content.as_chunks::<CHUNK_LEN>().0);
            hash_many(chunks, Some(run[0].0 / CHUNK_LEN as u64), &mut nodes);
        }
        while nodes.len() > same_size.len() {
            let mut above = Vec::with_capacity(nodes.len() / 2);
            parents(&nodes, &mut above);
            nodes = above;
        }
        out.extend(nodes);
    }
}

/// Appends the chaining values of the chunks of the first `segments`, as many as fill the lanes.
/// The segments have one size, of which a whole number makes [`LANES`] chunks.
fn scattered_chunks(segments: &[(u64, &[u8])], out: &mut Vec<Hash>) {
    let chunks = segments
        .iter()
        .flat_map(|(offset, content)| (offset / CHUNK_LEN as u64..).zip(content.as_chunks().0));
    let chunks: Vec<_> = chunks.collect();
    out.extend(chunks.as_chunks::<LANES>().0.iter().map_while(blake3_chunks).flatten());
}

/// Appends the parent of each pair in `children`.
pub(super) fn parents(children: &[Hash], out: &mut Vec<Hash>) {
    hash_many(children.as_flattened().as_chunks::<64>().0.iter(), None, out);
}

/// Hashes chunks, numbered from `first_chunk`, or else parent blocks.
fn hash_many<'a, const N: usize>(
    inputs: impl Iterator<Item = &'a [u8; N]>,
    mut first_chunk: Option<u64>,
    out: &mut Vec<Hash>,
) {
    let mut inputs = inputs.peekable();
    while let Some(&first) = inputs.peek() {
        let mut batch = [first; BATCH];
        let count = batch.iter_mut().zip(&mut inputs).map(|(slot, input)| *slot = input).count();
        let start = out.len();
        out.resize(start + count, Hash::default());
        let (batch, hashes) = (&batch[..count], out[start..].as_flattened_mut());
        match &mut first_chunk {
            Some(counter) => {
                Platform::detect().hash_many(
                    batch,
                    &IV,
                    *counter,
                    IncrementCounter::Yes,
                    0,
                    CHUNK_START,
                    CHUNK_END,
                    hashes,
                );
                *counter += count as u64;
            }
            None => Platform::detect().hash_many(
                batch,
                &IV,
                0,
                IncrementCounter::No,
                PARENT,
                0,
                0,
                hashes,
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lanes_agree_with_the_public_api_in_any_order() {
        let mut rng = fastrand::Rng::with_seed(2);
        let bytes: Vec<u8> = (0..1 << 20).map(|_| rng.u8(..)).collect();
        for size in [1024, 2048, 4096, 8192] {
            // The chunk counter passes 2^32 half way.
            let base = (1 << 42) - (1 << 19);
            let mut segments: Vec<_> = bytes
                .chunks(size)
                .zip((base..).step_by(size))
                .map(|(content, offset)| (offset, content))
                .collect();
            rng.shuffle(&mut segments[112..]);
            segments[110].1 = &bytes[..size / 2];
            segments[111].1 = &bytes[..size - 1];
            // An odd number, so that some are left when the lanes have been filled.
            segments.pop();
            let mut wide = Vec::new();
            subtrees(&segments, &mut wide);
            let single = segments
                .iter()
                .map(|&(offset, content)| TreeHash::Blake3.leaf(offset, content, Position::Inner));
            assert!(single.eq(wide));
        }
    }
}
