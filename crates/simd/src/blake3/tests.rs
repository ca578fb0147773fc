//! The `blake3` crate is the oracle.

use std::{array, vec, vec::Vec};

use blake3::Hasher;

use super::*;

fn modes() -> [(Mode, Hasher); 2] {
    [(Mode::HASH, Hasher::new()), (Mode::derive_key("context"), Hasher::new_derive_key("context"))]
}

fn pattern(len: usize) -> Vec<u8> {
    (0..len).map(|i| (i * 7 + len) as u8).collect()
}

fn oracle(hasher: &Hasher, input: &[u8], len: usize) -> Vec<u8> {
    let mut out = vec![0; len];
    hasher.clone().update(input).finalize_xof().fill(&mut out);
    out
}

#[test]
fn each_lane_has_its_own_key_block_counter_length_and_flags() {
    let modes = modes();
    let inputs = [0, 1, 31, 32, 33, 48, 63, 64].map(pattern);
    let cv = array::from_fn(|i| Word(array::from_fn(|lane| modes[lane % 2].0.key[i])));
    let block = array::from_fn(|i| Word(array::from_fn(|lane| scalar::words(&inputs[lane])[i])));
    let tweak = Tweak {
        counter: Word(array::from_fn(|lane| lane as u32)),
        block_len: Word(array::from_fn(|lane| inputs[lane].len() as u32)),
        flags: Word(array::from_fn(|lane| {
            modes[lane % 2].0.flags | CHUNK_START | CHUNK_END | ROOT
        })),
    };
    for backend in Backend::all() {
        let mut out = [Word::splat(0); 8];
        compress(backend, &cv, &block, &tweak, &mut out);
        for lane in 0..LANES {
            let stream = oracle(&modes[lane % 2].1, &inputs[lane], LANES * BLOCK_LEN);
            let bytes = out.map(|word| word.0[lane].to_le_bytes());
            assert_eq!(bytes.as_flattened(), &stream[lane * BLOCK_LEN..][..32], "{backend}");
        }
    }
}

#[test]
fn streams_are_right_however_they_fall_across_the_lanes() {
    for (mode, hasher) in modes() {
        for (seed, index_len) in [(pattern(32), 1), (pattern(32), 2), (pattern(64), 2)] {
            for (count, blocks) in (0..10).flat_map(|n| [1, 3, 7, 8, 9, 15, 16, 17].map(|b| (n, b)))
            {
                let indices: Vec<u16> = (0..count).map(|i| (255 - i) << (index_len - 1)).collect();
                let len = blocks * BLOCK_LEN;
                let inputs =
                    indices.iter().map(|i| [&seed, &i.to_le_bytes()[..index_len]].concat());
                let expected: Vec<u8> = inputs.flat_map(|x| oracle(&hasher, &x, len)).collect();
                for backend in Backend::all() {
                    let mut out = vec![0; expected.len()];
                    expand(backend, &mode, &seed, &indices, index_len, len, &mut out);
                    assert_eq!(out, expected, "{count} streams of {blocks} blocks on {backend}");
                }
            }
        }
    }
}

#[test]
fn a_few_chunks_are_right_at_the_seams_of_blocks_and_chunks() {
    for (mode, hasher) in modes() {
        for whole in 1..LANES {
            for rest in [1, 63, 64, 65, 288, 960, 961, 1023, 1024] {
                let mut input = vec![0; whole * CHUNK_LEN + rest];
                fastrand::Rng::with_seed(rest as u64).fill(&mut input);
                for backend in Backend::all() {
                    let out = dispatch!(backend, simd => hash_side_by_side(simd, &mode, &input), _ => continue);
                    assert_eq!(out[..], oracle(&hasher, &input, 64), "{whole}, {rest}, {backend}");
                }
            }
        }
    }
}

#[test]
fn short_hashes_are_right_at_every_length() {
    for (mode, hasher) in modes() {
        for input in (0..=128).map(pattern) {
            let (first, second) = input.split_at(input.len() / 3);
            let mut out = vec![0; 150 - input.len()];
            hash_short(&mode, &[first, second], &mut out);
            assert_eq!(out, oracle(&hasher, &input, out.len()));
        }
    }
}
