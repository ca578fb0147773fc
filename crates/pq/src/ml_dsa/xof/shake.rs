use ndnseal_simd::dispatch;
use ndnseal_simd::keccak::Sponge;
use shake::digest::{ExtendableOutput, XofReader};
use shake::{Shake128, Shake256};

use super::{Functions, Seed, Xof, streams};
use crate::Backend;

/// SHAKE128 and SHAKE256: standard ML-DSA.
#[derive(Clone, Copy, Debug)]
pub enum Shake {}

impl Xof for Shake {
    const NAME: &'static str = "SHAKE";
}

impl Functions for Shake {
    fn h(parts: &[&[u8]], out: &mut [u8]) {
        squeeze::<Shake256>(parts, out);
    }

    fn expand(backend: Backend, seed: Seed<'_>, indices: &[u16], len: usize, out: &mut [u8]) {
        match seed {
            Seed::Public(seed) => {
                expand::<Shake128>(backend, Sponge::SHAKE128, seed, indices, len, out);
            }
            Seed::Secret(seed) => {
                expand::<Shake256>(backend, Sponge::SHAKE256, seed, indices, len, out);
            }
        }
    }
}

/// Makes the streams in the lanes of `sponge`, or without vectors one at a time with its equal, `S`.
pub(super) fn expand<S: Default + ExtendableOutput>(
    backend: Backend,
    sponge: Sponge,
    seed: &[u8],
    indices: &[u16],
    len: usize,
    out: &mut [u8],
) {
    dispatch!(backend.0,
        simd => sponge.expand(simd, seed, indices, len, out),
        _ => for (index, out) in streams(indices, len, out) {
            squeeze::<S>(&[seed, &index], out);
        },
    );
}

pub(super) fn squeeze<S: Default + ExtendableOutput>(parts: &[&[u8]], out: &mut [u8]) {
    let mut sponge = S::default();
    parts.iter().for_each(|part| sponge.update(part));
    sponge.finalize_xof().read(out);
}
