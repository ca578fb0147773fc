//! Every kernel that handles secrets, on inputs of the caller's choice, for the `traces` example.

use ndnseal_simd::blake3::{self, Mode, Tweak, Word};
use ndnseal_simd::dispatch;
use ndnseal_simd::keccak::Sponge;

use crate::{Backend, ml_dsa, ml_kem};

/// Enough for the largest input, a polynomial of ML-DSA.
pub const SECRET_LEN: usize = 1024;

/// Runs one named piece of work, whose branches and addresses may not depend on the secret.
pub type Measure<'a> = &'a mut dyn FnMut(&'static str, &mut dyn FnMut());

/// Hands each kernel of `backend` to `measure`, with inputs made from `secret`.
pub fn run(backend: Backend, secret: &[u8; SECRET_LEN], measure: Measure<'_>) {
    hashes(backend.0, secret, measure);
    ml_dsa::probe(backend, secret, measure);
    ml_kem::probe(backend, secret, measure);
}

fn hashes(backend: ndnseal_simd::Backend, secret: &[u8; SECRET_LEN], measure: Measure<'_>) {
    let indices = &[0, 1, 2];
    let out = &mut [0; 3 * 192];
    measure("BLAKE3 streams", &mut || {
        blake3::expand(backend, &Mode::HASH, &secret[..32], indices, 1, 192, out);
        blake3::expand(backend, &Mode::HASH, &secret[..64], indices, 2, 192, out);
    });
    // SHAKE is the same code with twice the rounds.
    measure("Keccak streams", &mut || {
        dispatch!(backend,
            simd => Sponge::TURBO_SHAKE256.expand(simd, &secret[..64], indices, 192, out),
            _ => (),
        );
    });

    let words = secret.as_chunks().0;
    let block = core::array::from_fn(|i| Word::splat(u32::from_le_bytes(words[i])));
    let cv = &block.as_chunks().0[0];
    let zero = Word::splat(0);
    let tweak = Tweak { counter: zero, block_len: Word::splat(64), flags: zero };
    let out = &mut [zero; 8];
    measure("BLAKE3 lanes", &mut || blake3::compress(backend, cv, &block, &tweak, out));
}
