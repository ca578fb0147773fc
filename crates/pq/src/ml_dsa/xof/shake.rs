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

    fn expand(_: Backend, seed: Seed<'_>, indices: &[u16], len: usize, out: &mut [u8]) {
        for (index, out) in streams(indices, len, out) {
            match seed {
                Seed::Public(seed) => squeeze::<Shake128>(&[seed, &index], out),
                Seed::Secret(seed) => squeeze::<Shake256>(&[seed, &index], out),
            }
        }
    }
}

pub(super) fn squeeze<S: Default + ExtendableOutput>(parts: &[&[u8]], out: &mut [u8]) {
    let mut sponge = S::default();
    parts.iter().for_each(|part| sponge.update(part));
    sponge.finalize_xof().read(out);
}
