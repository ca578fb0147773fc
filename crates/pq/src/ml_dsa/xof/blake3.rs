use blake3::Hasher;
use zeroize::Zeroizing;

use super::{Functions, Seed, Xof, streams};
use crate::Backend;
use crate::message::absorb;

/// BLAKE3 in key-derivation mode, with the contexts `ML-DSA-B-G` and `ML-DSA-B-H`: ML-DSA-B.
#[derive(Clone, Copy, Debug)]
pub enum Blake3 {}

impl Xof for Blake3 {
    const NAME: &'static str = "BLAKE3";
}

impl Functions for Blake3 {
    fn h(parts: &[&[u8]], out: &mut [u8]) {
        derive("ML-DSA-B-H", parts, out);
    }

    fn expand(_: Backend, seed: Seed<'_>, indices: &[u16], len: usize, out: &mut [u8]) {
        for (index, out) in streams(indices, len, out) {
            match seed {
                Seed::Public(seed) => derive("ML-DSA-B-G", &[seed, &index], out),
                Seed::Secret(seed) => derive("ML-DSA-B-H", &[seed, &index], out),
            }
        }
    }
}

fn derive(context: &str, parts: &[&[u8]], out: &mut [u8]) {
    let mut hasher = Zeroizing::new(Hasher::new_derive_key(context));
    parts.iter().for_each(|part| absorb(&mut hasher, part));
    Zeroizing::new(hasher.finalize_xof()).fill(out);
}
