//! BLAKE3 across segments. One 8 KiB segment fills half of AVX-512's lanes, and its parents almost
//! none, so chunks and parents of many segments are hashed together.

use alloc::{vec, vec::Vec};

use ndnseal_simd::blake3::{CHUNK_LEN, Chunk, TreeKernel};

use super::{Hash, Position, TreeHash};

/// Chunks hashed in one pass. Their chaining values, and all the parents above, stay in the cache.
const BATCH: usize = 256;

/// Appends the chaining value of each `(offset, content)`.
pub(super) fn subtrees(segments: &[(u64, &[u8])], out: &mut Vec<Hash>) {
    for same_size in segments.chunk_by(|a, b| a.1.len() == b.1.len()) {
        let size = same_size[0].1.len();
        let is_perfect = size >= CHUNK_LEN && size.is_power_of_two();
        // The `blake3` crate is as good at one segment, and better at the few parents in it.
        if is_perfect
            && same_size.len() > 1
            && let Some(kernel) = TreeKernel::best()
        {
            for batch in same_size.chunks(BATCH.div_ceil(size / CHUNK_LEN)) {
                perfect_subtrees(kernel, batch, out);
            }
        } else {
            for &(offset, content) in same_size {
                out.push(TreeHash::Blake3.leaf(offset, content, Position::Inner));
            }
        }
    }
}

/// [`subtrees`] for segments that all have the same number of chunks, a power of two.
fn perfect_subtrees(kernel: TreeKernel, segments: &[(u64, &[u8])], out: &mut Vec<Hash>) {
    let mut chunks = Vec::with_capacity(segments.len() * segments[0].1.len() / CHUNK_LEN);
    for (offset, content) in segments {
        let numbered = content.as_chunks().0.iter().zip(offset / CHUNK_LEN as u64..);
        chunks.extend(numbered.map(|(bytes, counter)| Chunk { counter, bytes }));
    }
    // Room for every layer, each half as long as the one before.
    let mut nodes = vec![Hash::default(); 2 * chunks.len() - segments.len()];
    let (mut layer, mut free) = nodes.split_at_mut(chunks.len());
    kernel.chunks(&chunks, layer);
    while layer.len() > segments.len() {
        let (above, rest) = free.split_at_mut(layer.len() / 2);
        kernel.parents(layer.as_chunks().0, above);
        layer = above;
        free = rest;
    }
    out.extend_from_slice(layer);
}

/// Appends the parent of each of `pairs`.
pub(super) fn parents(pairs: &[[Hash; 2]], out: &mut Vec<Hash>) {
    if pairs.len() > 1
        && let Some(kernel) = TreeKernel::best()
    {
        let start = out.len();
        out.resize(start + pairs.len(), Hash::default());
        kernel.parents(pairs, &mut out[start..]);
    } else {
        for [left, right] in pairs {
            out.push(TreeHash::Blake3.parent(left, right, Position::Inner));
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
