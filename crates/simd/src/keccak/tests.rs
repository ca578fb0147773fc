//! The `shake` and `turboshake` crates are the oracles.

use std::{vec, vec::Vec};

use shake::digest::{ExtendableOutput, XofReader};

use super::*;
use crate::{Backend, dispatch};

fn oracle<X: Default + ExtendableOutput>(seed: &[u8], index: u16, len: usize) -> Vec<u8> {
    let mut sponge = X::default();
    sponge.update(seed);
    sponge.update(&index.to_le_bytes());
    let mut out = vec![0; len];
    sponge.finalize_xof().read(&mut out);
    out
}

fn assert_agrees<X: Default + ExtendableOutput>(sponge: Sponge) {
    let mut rng = fastrand::Rng::with_seed(202);
    let rate = 8 * sponge.rate;
    for seed_len in [32, 64] {
        for count in [0, 1, 3, 4, 5, 7, 8, 9, 17] {
            for len in [8, rate - 8, rate, rate + 8, 3 * rate] {
                let seed: Vec<u8> = (0..seed_len).map(|_| rng.u8(..)).collect();
                let indices: Vec<u16> = (0..count).map(|_| rng.u16(..)).collect();
                let expected: Vec<u8> =
                    indices.iter().flat_map(|&index| oracle::<X>(&seed, index, len)).collect();
                for backend in Backend::all() {
                    let mut out = vec![0; expected.len()];
                    dispatch!(backend,
                        simd => sponge.expand(simd, &seed, &indices, len, &mut out),
                        _ => continue,
                    );
                    assert_eq!(out, expected, "{count} streams of {len} bytes on {backend}");
                }
            }
        }
    }
}

#[test]
fn shake_is_right_in_every_lane_and_at_the_seams_of_blocks() {
    assert_agrees::<shake::Shake128>(Sponge::SHAKE128);
    assert_agrees::<shake::Shake256>(Sponge::SHAKE256);
}

#[test]
fn turboshake_is_right_in_every_lane_and_at_the_seams_of_blocks() {
    assert_agrees::<turboshake::TurboShake128>(Sponge::TURBO_SHAKE128);
    assert_agrees::<turboshake::TurboShake256>(Sponge::TURBO_SHAKE256);
}
