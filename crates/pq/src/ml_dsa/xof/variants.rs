//! ML-DSA with other hash functions, to compare their speed. Do not make real keys with them.
//!
//! Which function serves which step follows Cano Aguilera, Tafur Monroy, Vegas Olmos and Imaña, "ARM
//! architecture optimizations for line-rate PQC communications". The details are this crate's own,
//! so nothing else can verify these signatures. All but [`TurboShake`] derive the same ρ, ρ′ and K
//! from a seed as standard ML-DSA does: never share a seed between them.

use aes::Aes256;
use aes::cipher::{InnerIvInit, KeyInit, StreamCipherCore};
use ascon_hash::AsconXof128;
use ctr::{CtrCore, flavors::Ctr32BE};
use ndnseal_simd::keccak::Sponge;
use sha2::{Digest, Sha256, Sha512};
use turboshake::{TurboShake128, TurboShake256};

use super::shake::{expand, squeeze};
use super::{Functions, Seed, Shake, Xof, streams};
use crate::Backend;

/// TurboSHAKE128 and TurboSHAKE256 (RFC 9861) with the domain byte 0x1F, in place of the two SHAKEs.
#[derive(Clone, Copy, Debug)]
pub enum TurboShake {}

impl Xof for TurboShake {
    const NAME: &'static str = "TurboSHAKE";
}

impl Functions for TurboShake {
    fn h(parts: &[&[u8]], out: &mut [u8]) {
        squeeze::<TurboShake256>(parts, out);
    }

    fn expand(backend: Backend, seed: Seed<'_>, indices: &[u16], len: usize, out: &mut [u8]) {
        match seed {
            Seed::Public(seed) => {
                expand::<TurboShake128>(backend, Sponge::TURBO_SHAKE128, seed, indices, len, out);
            }
            Seed::Secret(seed) => {
                expand::<TurboShake256>(backend, Sponge::TURBO_SHAKE256, seed, indices, len, out);
            }
        }
    }
}

/// Ascon-XOF128 (NIST SP 800-232) for ExpandA, and SHAKE256 for the rest.
#[derive(Clone, Copy, Debug)]
pub enum Ascon {}

impl Xof for Ascon {
    const NAME: &'static str = "Ascon";
}

impl Functions for Ascon {
    fn h(parts: &[&[u8]], out: &mut [u8]) {
        Shake::h(parts, out);
    }

    fn expand(backend: Backend, seed: Seed<'_>, indices: &[u16], len: usize, out: &mut [u8]) {
        let Seed::Public(seed) = seed else {
            return Shake::expand(backend, seed, indices, len, out);
        };
        for (index, out) in streams(indices, len, out) {
            squeeze::<AsconXof128>(&[seed, &index], out);
        }
    }
}

/// AES-256-CTR for the three expansions, and SHAKE256 for the rest.
///
/// The key is the seed's first 32 bytes. Counter block i is the index ‖ ten zero bytes ‖ be32(i).
#[derive(Clone, Copy, Debug)]
pub enum Aes {}

impl Xof for Aes {
    const NAME: &'static str = "AES-256-CTR";
}

impl Functions for Aes {
    fn h(parts: &[&[u8]], out: &mut [u8]) {
        Shake::h(parts, out);
    }

    fn expand(_: Backend, seed: Seed<'_>, indices: &[u16], len: usize, out: &mut [u8]) {
        let cipher = Aes256::new(match seed {
            Seed::Public(seed) => seed.into(),
            Seed::Secret(seed) => (&seed.as_chunks::<32>().0[0]).into(),
        });
        for (index, out) in streams(indices, len, out) {
            let mut first = [0; 16];
            first[..2].copy_from_slice(&index);
            let (blocks, _) = aes::Block::slice_as_chunks_mut(out);
            CtrCore::<_, Ctr32BE>::inner_iv_init(&cipher, &first.into())
                .write_keystream_blocks(blocks);
        }
    }
}

/// MGF1 with SHA-256 for ExpandA and with SHA-512 for ExpandS and ExpandMask, and SHAKE256 for the rest.
#[derive(Clone, Copy, Debug)]
pub enum Sha2 {}

impl Xof for Sha2 {
    const NAME: &'static str = "SHA-2";
}

impl Functions for Sha2 {
    fn h(parts: &[&[u8]], out: &mut [u8]) {
        Shake::h(parts, out);
    }

    fn expand(_: Backend, seed: Seed<'_>, indices: &[u16], len: usize, out: &mut [u8]) {
        for (index, out) in streams(indices, len, out) {
            match seed {
                Seed::Public(seed) => mgf1::<Sha256>(seed, index, out),
                Seed::Secret(seed) => mgf1::<Sha512>(seed, index, out),
            }
        }
    }
}

fn mgf1<D: Digest + Clone>(seed: &[u8], index: [u8; 2], out: &mut [u8]) {
    let prefix = D::new_with_prefix(seed).chain_update(index);
    for (out, counter) in out.chunks_exact_mut(<D as Digest>::output_size()).zip(0u32..) {
        out.copy_from_slice(&prefix.clone().chain_update(counter.to_be_bytes()).finalize());
    }
}
