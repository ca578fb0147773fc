//! Polynomials from seeds, with the streams of all of them spread over the hash lanes.

use alloc::vec;
use core::array;

use ndnseal_simd::blake3::{self as lanes, Mode};

use super::kernels;
use super::params::MAX_K;
use super::poly::{Eta, Poly};
use crate::Backend;
use crate::secret::wipe;

/// One pass of the lanes. Its 341 candidates fall short for about one polynomial in 700.
const UNIFORM_LEN: usize = 512;

/// The transpose of Â (algorithm 13, lines 3 to 7), row by row.
pub(super) fn transposed_matrix(backend: Backend, k: usize, rho: &[u8], out: &mut [Poly]) {
    let (kernels, mut bytes) = (kernels::of(&backend), [0; MAX_K * UNIFORM_LEN]);
    let bytes = &mut bytes[..k * UNIFORM_LEN];
    for (j, row) in out.chunks_mut(k).enumerate() {
        let indices: [_; MAX_K] = array::from_fn(|i| u16::from_le_bytes([j as u8, i as u8]));
        lanes::expand(backend.0, &Mode::HASH, rho, &indices[..k], 2, UNIFORM_LEN, bytes);
        for ((p, bytes), index) in row.iter_mut().zip(bytes.chunks(UNIFORM_LEN)).zip(indices) {
            let (mut full, mut len) = (kernels.vartime_sample_uniform(bytes, p), UNIFORM_LEN);
            while !full {
                len *= 2;
                let mut longer = vec![0; len];
                lanes::expand(backend.0, &Mode::HASH, rho, &[index], 2, len, &mut longer);
                full = kernels.vartime_sample_uniform(&longer, p);
            }
        }
    }
}

/// SamplePolyCBD of PRF(seed, i) for each polynomial i of `out`: the first `wide` of them with
/// `eta1`, and the rest with η2.
pub(super) fn noise(backend: Backend, seed: &[u8], eta1: Eta, wide: usize, out: &mut [Poly]) {
    // A shorter output is a prefix of a longer one, so one length serves both bounds. The most
    // bytes are those of ML-KEM-1024's 2k + 1 polynomials.
    let mut bytes = [0; (2 * MAX_K + 1) * Eta::Two.len()];
    let bytes = &mut bytes[..out.len() * eta1.len()];
    let indices = &[0, 1, 2, 3, 4, 5, 6, 7, 8][..out.len()];
    lanes::expand(backend.0, &Mode::HASH, seed, indices, 1, eta1.len(), bytes);
    for (i, p) in out.iter_mut().enumerate() {
        let eta = if i < wide { eta1 } else { Eta::Two };
        kernels::of(&backend).sample_cbd(eta, &bytes[i * eta1.len()..][..eta.len()], p);
    }
    wipe(bytes);
}
