//! The samplers of FIPS 204, section 7.3.
//!
//! A rejection sampler asks for a fixed start of each stream, so that many streams can be made at
//! once. In the rare case that this is too little, it starts that stream again with twice as much.

use super::kernels;
use super::params::Params;
use super::poly::{N, Poly};
use super::xof::{Seed, Xof};
use crate::Backend;
use crate::secret::{SecretBuf, wipe};

/// Streams made in one call. A multiple of the lane count, so that no lane idles.
const BATCH: usize = 8;
/// 277 candidates for 256 coefficients, each rejected once in a thousand times.
const UNIFORM_LEN: usize = 13 * 64;

/// ExpandA (algorithm 32), into the first ℓ of every ℓ + 1 polynomials.
pub(super) fn expand_a<X: Xof>(backend: Backend, p: &Params, rho: &[u8; 32], rows: &mut [Poly]) {
    let kernels = kernels::of(&backend);
    let entries = rows.chunks_mut(p.l + 1).zip(0..).flat_map(|(row, r)| {
        row[..p.l].iter_mut().zip(0..).map(move |(poly, s)| (u16::from_le_bytes([s, r]), poly))
    });
    let buffer = &mut [0; BATCH * UNIFORM_LEN];
    reject::<X>(backend, Seed::Public(rho), entries, buffer, |bytes, poly| {
        kernels.vartime_sample_uniform(bytes, poly)
    });
}

/// ExpandS (algorithm 33): s1, then s2.
pub(super) fn expand_s<X: Xof>(backend: Backend, p: &Params, rho_prime: &[u8; 64], s: &mut [Poly]) {
    let kernels = kernels::of(&backend);
    // A polynomial takes 137 ± 2 bytes for η = 2 and 228 ± 9 for η = 4.
    let len = 64 * p.eta.packing().bits();
    let buffer = &mut [0; BATCH * 256][..BATCH * len];
    reject::<X>(backend, Seed::Secret(rho_prime), (0..).zip(s), buffer, |bytes, poly| {
        kernels.sample_bounded(p.eta, bytes, poly)
    });
    wipe(buffer);
}

/// Fills each polynomial from the stream of its index. `buffer` holds the starts of [`BATCH`] streams.
fn reject<'a, X: Xof>(
    backend: Backend,
    seed: Seed<'_>,
    mut entries: impl Iterator<Item = (u16, &'a mut Poly)>,
    buffer: &mut [u8],
    fill: impl Fn(&[u8], &mut Poly) -> bool,
) {
    let len = buffer.len() / BATCH;
    loop {
        let mut indices = [0; BATCH];
        let mut polys = [const { None }; BATCH];
        let mut count = 0;
        for (index, poly) in entries.by_ref().take(BATCH) {
            (indices[count], polys[count]) = (index, Some(poly));
            count += 1;
        }
        if count == 0 {
            return;
        }
        X::expand(backend, seed, &indices[..count], len, &mut buffer[..count * len]);
        for (i, bytes) in buffer.chunks(len).enumerate() {
            if let Some(poly) = polys[i].take()
                && !fill(bytes, poly)
            {
                retry(len, |longer| {
                    X::expand(backend, seed, &[indices[i]], longer.len(), longer);
                    fill(longer, poly)
                });
            }
        }
    }
}

/// Offers ever longer buffers, from twice `len`, until one is enough.
#[cold]
fn retry(mut len: usize, mut attempt: impl FnMut(&mut [u8]) -> bool) {
    loop {
        len *= 2;
        if attempt(&mut SecretBuf::zeroed(len)) {
            return;
        }
    }
}

/// ExpandMask (algorithm 34). `buffer` has the length of an encoded z.
pub(super) fn expand_mask<X: Xof>(
    backend: Backend,
    p: &Params,
    rho_2prime: &[u8; 64],
    kappa: u16,
    buffer: &mut [u8],
    y: &mut [Poly],
) {
    let indices: [u16; BATCH] = core::array::from_fn(|r| kappa + r as u16);
    X::expand(backend, Seed::Secret(rho_2prime), &indices[..p.l], p.z.len(), buffer);
    for (r, bytes) in buffer.chunks(p.z.len()).enumerate() {
        kernels::of(&backend).unpack(p.z, bytes, &mut y[r]);
    }
}

/// SampleInBall (algorithm 29).
pub(super) fn vartime_sample_in_ball<X: Xof>(p: &Params, c_tilde: &[u8], c: &mut Poly) {
    let mut attempt = |stream: &mut [u8]| {
        X::h(&[c_tilde], stream);
        vartime_fill_ball(p.tau, stream, c).is_some()
    };
    // The three sets read 50, 62 and 76 bytes on average.
    let len = if p.tau < 40 { 64 } else { 128 };
    if !attempt(&mut [0; 128][..len]) {
        retry(len, attempt);
    }
}

fn vartime_fill_ball(tau: usize, stream: &[u8], c: &mut Poly) -> Option<()> {
    let (signs, positions) = stream.split_first_chunk()?;
    let mut signs = u64::from_le_bytes(*signs);
    let mut positions = positions.iter().map(|&j| usize::from(j));
    c.0.fill(0);
    for i in N - tau..N {
        let j = positions.find(|&j| j <= i)?;
        c.0[i] = c.0[j];
        c.0[j] = 1 - 2 * (signs & 1) as i32;
        signs >>= 1;
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ml_dsa::Blake3;

    #[test]
    fn a_stream_that_runs_out_is_read_further_without_losing_a_byte() {
        for backend in crate::hazmat::backends() {
            let sample = |len: usize| {
                let mut polys = [Poly::default(); BATCH + 1];
                let (entries, buffer) = ((0..).zip(&mut polys), &mut alloc::vec![0; BATCH * len]);
                reject::<Blake3>(backend, Seed::Public(&[7; 32]), entries, buffer, |bytes, p| {
                    kernels::of(&backend).vartime_sample_uniform(bytes, p)
                });
                polys
            };
            assert_eq!(sample(64), sample(UNIFORM_LEN));
            assert_eq!(sample(768), sample(UNIFORM_LEN));
        }
    }
}
