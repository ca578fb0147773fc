//! SHAKE and TurboSHAKE of many short inputs at once, with one Keccak state in each 64-bit lane:
//! eight with AVX-512, and four with AVX2 or NEON.
//!
//! Nothing here branches on, or indexes by, the bytes hashed.

mod permutation;
#[cfg(test)]
mod tests;

use self::permutation::{State, permute};
use crate::vector::{MAX_LANES, Simd, Vector, transpose_across_quads};
use crate::{vectorized, wipe};

/// The byte that follows the input, in SHAKE and by default in TurboSHAKE.
const DOMAIN: u64 = 0x1f;

/// The larger rate, rounded up to whole vectors.
const BLOCK_WORDS: usize = 24;

/// An extendable-output function on Keccak-p\[1600\].
#[derive(Clone, Copy, Debug)]
pub struct Sponge {
    /// In 64-bit words.
    rate: usize,
    rounds: usize,
}

impl Sponge {
    /// SHAKE128 of FIPS 202.
    pub const SHAKE128: Self = Self { rate: 21, rounds: 24 };
    /// SHAKE256 of FIPS 202.
    pub const SHAKE256: Self = Self { rate: 17, rounds: 24 };
    /// TurboSHAKE128 of RFC 9861, with the domain byte 0x1F.
    pub const TURBO_SHAKE128: Self = Self { rate: 21, rounds: 12 };
    /// TurboSHAKE256 of RFC 9861, with the domain byte 0x1F.
    pub const TURBO_SHAKE256: Self = Self { rate: 17, rounds: 12 };

    /// Splits `out` into one piece of `len` bytes for each index, and fills it with the start of
    /// the output for the input seed ‖ le16(index).
    ///
    /// # Panics
    ///
    /// Unless the seed has 32 or 64 bytes, `len` is a multiple of 8, and the pieces fill `out`.
    pub fn expand<S: Simd>(
        self,
        simd: S,
        seed: &[u8],
        indices: &[u16],
        len: usize,
        out: &mut [u8],
    ) {
        assert!(matches!(seed.len(), 32 | 64), "a seed has 32 or 64 bytes");
        assert!(len.is_multiple_of(8) && out.len() == indices.len() * len);
        let mut out = out.as_chunks_mut().0;
        for indices in indices.chunks(S::LANES / 2) {
            let streams;
            (streams, out) = out.split_at_mut(indices.len() * len / 8);
            vectorized!(simd, self.fill(simd, seed, indices, len / 8, streams));
        }
    }

    /// Makes `words_each` words for each index, all of which have a lane.
    #[inline(always)]
    fn fill<S: Simd>(
        self,
        simd: S,
        seed: &[u8],
        indices: &[u16],
        words_each: usize,
        out: &mut [[u8; 8]],
    ) {
        let mut state = self.absorb(simd, seed, indices);
        let mut blocks = [[0; 8 * BLOCK_WORDS]; MAX_LANES / 2];
        let mut done = 0;
        while done < words_each {
            permute(simd, &mut state, self.rounds);
            separate::<S>(&state, &mut blocks);
            let count = self.rate.min(words_each - done);
            for (lane, block) in blocks[..indices.len()].iter().enumerate() {
                let stream = &mut out[lane * words_each + done..][..count];
                stream.copy_from_slice(&block.as_chunks().0[..count]);
            }
            done += count;
        }
        wipe(blocks.as_flattened_mut());
    }

    /// The states before their first permutation. Each padded input is one block.
    #[inline(always)]
    fn absorb<S: Simd>(self, simd: S, seed: &[u8], indices: &[u16]) -> State<S::Vector> {
        let mut state = [simd.splat(0); 25];
        for (word, bytes) in state.iter_mut().zip(seed.as_chunks().0) {
            *word = permutation::splat(simd, u64::from_le_bytes(*bytes));
        }
        let mut endings = [[0; 8]; MAX_LANES / 2];
        for (ending, &index) in endings.iter_mut().zip(indices) {
            *ending = (u64::from(index) | DOMAIN << 16).to_le_bytes();
        }
        state[seed.len() / 8] = simd.load_quads(endings.as_flattened(), 16);
        state[self.rate - 1] = permutation::splat(simd, 1 << 63);
        state
    }
}

/// Gives each lane's block the first words of that lane's state.
#[inline(always)]
fn separate<S: Simd>(state: &State<S::Vector>, blocks: &mut [[u8; 8 * BLOCK_WORDS]]) {
    let side = S::LANES / 2;
    let mut words = *state;
    for (part, square) in words[..BLOCK_WORDS].chunks_exact_mut(side).enumerate() {
        for [a, b] in square.as_chunks_mut().0 {
            (*a, *b) = a.zip64(*b);
        }
        transpose_across_quads(square, 2);
        for (words, block) in square.iter().zip(&mut *blocks) {
            words.store_bytes(&mut block[8 * side * part..]);
        }
    }
}
