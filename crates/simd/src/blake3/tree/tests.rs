//! Every kernel takes the same exam, with the `blake3` crate as the oracle.

use std::string::ToString;
use std::{vec, vec::Vec};

use blake3::hazmat::{HasherExt, Mode, merge_subtrees_non_root};

use super::*;

/// Enough for three full groups of the widest kernel, after every remainder.
const MOST: usize = 48;

#[test]
fn each_chunk_is_hashed_under_its_own_counter() {
    let mut rng = fastrand::Rng::with_seed(1);
    // One byte more, so that no chunk is aligned.
    let mut bytes = vec![0; 1 + MOST * CHUNK_LEN];
    rng.fill(&mut bytes);
    let seams = [5, 0, 5, 1 << 32, (1 << 32) - 1, 1 << 53];
    let counters = seams.into_iter().chain(std::iter::repeat_with(|| rng.u64(..1 << 54)));
    let contents = bytes[1..].as_chunks().0.iter().rev();
    let chunks: Vec<_> =
        contents.zip(counters).map(|(bytes, counter)| Chunk { counter, bytes }).collect();
    let oracle = |chunk: &Chunk<'_>| {
        let mut hasher = blake3::Hasher::new();
        hasher.set_input_offset(chunk.counter * CHUNK_LEN as u64);
        hasher.update(chunk.bytes).finalize_non_root()
    };
    let expected: Vec<_> = chunks.iter().map(oracle).collect();
    for kernel in TreeKernel::all() {
        for count in 0..=MOST {
            let mut out = vec![ChainingValue::default(); count];
            kernel.chunks(&chunks[..count], &mut out);
            assert_eq!(out, expected[..count], "{count} chunks on {kernel}");
        }
    }
}

#[test]
fn each_pair_gets_its_parent() {
    let mut pairs = [[ChainingValue::default(); 2]; MOST];
    fastrand::Rng::with_seed(2).fill(pairs.as_flattened_mut().as_flattened_mut());
    let expected = pairs.map(|[left, right]| merge_subtrees_non_root(&left, &right, Mode::Hash));
    for kernel in TreeKernel::all() {
        for count in 0..=MOST {
            let mut out = vec![ChainingValue::default(); count];
            kernel.parents(&pairs[..count], &mut out);
            assert_eq!(out, expected[..count], "{count} parents on {kernel}");
        }
    }
}

/// Asks the standard library, whose detection is independent of ours.
#[test]
fn a_cpu_gets_every_kernel_that_it_can_run() {
    let mut expected: Vec<&str> = Vec::new();
    #[cfg(target_arch = "x86_64")]
    {
        if std::is_x86_feature_detected!("avx512vl") {
            expected.push("avx512");
        }
        if std::is_x86_feature_detected!("avx2") {
            expected.push("avx2");
        }
        if std::is_x86_feature_detected!("ssse3") {
            expected.push("ssse3");
        }
        expected.push("sse2");
    }
    #[cfg(all(target_arch = "aarch64", target_endian = "little"))]
    expected.extend(["neon"]);
    assert_eq!(TreeKernel::all().map(|kernel| kernel.to_string()).collect::<Vec<_>>(), expected);
}
