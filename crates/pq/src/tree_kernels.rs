//! Hash kernels for the Merkle trees of `ndnseal-security`, which may hold no `unsafe` of its own.
//! They are not part of this crate's API. That crate compares them with `blake3` and `sha2`.
//!
//! Each gives `None` where this CPU has no such kernel, and the caller hashes in the ordinary way.

use crate::backend::{backend, dispatch};
use crate::lanes::{self, LANES};
use crate::simd::vectorized;

/// The chaining values of whole, unkeyed BLAKE3 chunks, each given with its own chunk number.
pub fn blake3_chunks(chunks: &[(u64, &[u8; 1024]); LANES]) -> Option<[[u8; 32]; LANES]> {
    #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
    if let crate::backend::Kind::Avx2(simd) = *backend().kind()
        && let Some(hashes) = crate::simd::avx512::enable(
            #[inline(always)]
            || lanes::chunks(simd, chunks),
        )
    {
        return Some(hashes);
    }
    chunks_on_backend(chunks)
}

fn chunks_on_backend(chunks: &[(u64, &[u8; 1024]); LANES]) -> Option<[[u8; 32]; LANES]> {
    dispatch!(backend(),
        simd => Some(vectorized!(*simd, lanes::chunks(*simd, chunks))),
        _ => None,
    )
}

/// Runs SHA-256's compression function over two runs of blocks of one length.
pub fn sha256_compress_two(states: &mut [[u32; 8]; 2], blocks: [&[[u8; 64]]; 2]) -> Option<()> {
    assert_eq!(blocks[0].len(), blocks[1].len());
    #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
    return crate::simd::sha_ni::compress_two(states, blocks);
    #[allow(unreachable_code, reason = "only x86-64 has the kernel")]
    {
        let _ = states;
        None
    }
}

/// Runs SHA-256's compression function over sixteen runs of blocks of one length.
pub fn sha256_compress_sixteen(
    states: &mut [[u32; 8]; 16],
    blocks: [&[[u8; 64]]; 16],
) -> Option<()> {
    assert!(blocks.iter().all(|run| run.len() == blocks[0].len()));
    #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
    return crate::simd::sha_avx512::compress(states, blocks);
    #[allow(unreachable_code, reason = "only x86-64 has the kernel")]
    {
        let _ = states;
        None
    }
}

#[cfg(test)]
mod tests {
    use blake3::hazmat::HasherExt;

    use super::*;

    #[test]
    fn each_lane_hashes_its_chunk_under_its_own_counter() {
        let mut bytes = [[0; 1024]; LANES];
        fastrand::Rng::with_seed(1).fill(bytes.as_flattened_mut());
        let counters = [5, 0, 5, 1 << 32, (1 << 32) - 1, 77, 1 << 53, 6];
        let chunks = core::array::from_fn(|i| (counters[i], &bytes[i]));
        let expected = chunks.map(|(counter, chunk)| {
            blake3::Hasher::new().set_input_offset(counter << 10).update(chunk).finalize_non_root()
        });
        let expected = dispatch!(backend(), _simd => Some(expected), _ => None);
        assert_eq!([blake3_chunks(&chunks), chunks_on_backend(&chunks)], [expected; 2]);
    }
}
