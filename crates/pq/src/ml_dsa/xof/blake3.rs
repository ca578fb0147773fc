use blake3::Hasher;
use blake3::hazmat::HasherExt;
use ndnseal_simd::blake3::{self as lanes, Mode};
use ndnseal_simd::dispatch;

use super::{Functions, Seed, Xof};
use crate::Backend;
use crate::message::absorb;

/// BLAKE3 in key-derivation mode, with the contexts `ML-DSA-B-G` and `ML-DSA-B-H`: ML-DSA-B.
#[derive(Clone, Copy, Debug)]
pub enum Blake3 {}

const G: Mode = Mode::derive_key("ML-DSA-B-G");
const H: Mode = Mode::derive_key("ML-DSA-B-H");

impl Xof for Blake3 {
    const NAME: &'static str = "BLAKE3";
}

impl Functions for Blake3 {
    fn h(parts: &[&[u8]], out: &mut [u8]) {
        let mut hasher = Hasher::new_from_context_key(&H.key_bytes());
        parts.iter().for_each(|part| absorb(&mut hasher, part));
        hasher.finalize_xof().fill(out);
    }

    fn h_secret(parts: &[&[u8]], out: &mut [u8]) {
        lanes::hash_short(&H, parts, out);
    }

    fn h_key(backend: Backend, key: &[u8]) -> [u8; 64] {
        dispatch!(backend.0,
            simd => lanes::hash_side_by_side(simd, &H, key),
            _ => {
                let mut tr = [0; 64];
                Self::h(&[key], &mut tr);
                tr
            },
        )
    }

    fn expand(backend: Backend, seed: Seed<'_>, indices: &[u16], len: usize, out: &mut [u8]) {
        match seed {
            Seed::Public(seed) => lanes::expand(backend.0, &G, seed, indices, 2, len, out),
            Seed::Secret(seed) => lanes::expand(backend.0, &H, seed, indices, 2, len, out),
        }
    }
}
