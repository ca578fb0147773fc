//! The BLAKE3 compression function on many independent inputs at once.
//!
//! The `blake3` crate spreads one long input over lanes, but makes extended output a block at a
//! time and has no call for many short inputs. Post-quantum schemes spend most of their time on those:
//!
//! - [`expand`] makes the starts of many output streams that share a seed.
//! - [`compress`] is the bare function. It takes and gives transposed words, so that the output of
//!   one hash is the input of the next with no shuffling.
//! - [`hash_side_by_side`] shortens the wait for one input of a few chunks.
//! - [`TreeKernel`] hashes whole chunks and parents, from anywhere in a tree.
//!
//! Nothing here branches on, or indexes by, the bytes hashed.

mod rounds;
mod scalar;
mod side_by_side;
#[cfg(test)]
mod tests;
mod tree;
mod vector;

pub use scalar::{Mode, hash_short};
pub use side_by_side::hash_side_by_side;
pub use tree::{CHUNK_LEN, ChainingValue, Chunk, TreeKernel};

use crate::vector::Simd;
use crate::{Backend, dispatch, vectorized, wipe};

/// The inputs that [`compress`] takes at once.
pub const LANES: usize = 8;
/// The bytes in a block.
pub const BLOCK_LEN: usize = 64;

/// The key of the unkeyed mode. This and the flags are from the BLAKE3 specification, section 2.
pub const IV: [u32; 8] = [
    0x6a09_e667,
    0xbb67_ae85,
    0x3c6e_f372,
    0xa54f_f53a,
    0x510e_527f,
    0x9b05_688c,
    0x1f83_d9ab,
    0x5be0_cd19,
];
/// The flag on the first block of a chunk.
pub const CHUNK_START: u32 = 1;
/// The flag on the last block of a chunk.
pub const CHUNK_END: u32 = 1 << 1;
/// The flag on a block of two chaining values.
pub const PARENT: u32 = 1 << 2;
/// The flag on the block that gives the output.
pub const ROOT: u32 = 1 << 3;
const DERIVE_KEY_CONTEXT: u32 = 1 << 5;
const DERIVE_KEY_MATERIAL: u32 = 1 << 6;

/// One word of every lane.
#[derive(Clone, Copy, Default)]
#[cfg_attr(test, derive(Debug, PartialEq))]
#[repr(align(32))]
pub struct Word(pub [u32; LANES]);

impl Word {
    /// The same word in every lane.
    #[inline(always)]
    pub const fn splat(word: u32) -> Self {
        Self([word; LANES])
    }
}

/// What a compression takes besides the chaining value and the block.
#[derive(Clone, Copy)]
pub struct Tweak {
    /// The chunk number, or with [`ROOT`] the output block number. Its high word is always zero here.
    pub counter: Word,
    /// How many bytes of the block are input. The rest must be zero.
    pub block_len: Word,
    /// [`CHUNK_START`], [`CHUNK_END`], [`PARENT`] and [`ROOT`], as they apply.
    pub flags: Word,
}

/// Compresses one block in each lane. `out` gets the next chaining values, which under [`ROOT`] are
/// the first 32 bytes of the hashes.
///
/// ```
/// use ndnseal_simd::Backend;
/// use ndnseal_simd::blake3::{CHUNK_END, CHUNK_START, IV, ROOT, Tweak, Word, compress};
///
/// // Lane i hashes the one byte i.
/// let mut block = [Word::splat(0); 16];
/// block[0] = Word([0, 1, 2, 3, 4, 5, 6, 7]);
/// let flags = Word::splat(CHUNK_START | CHUNK_END | ROOT);
/// let tweak = Tweak { counter: Word::splat(0), block_len: Word::splat(1), flags };
/// let mut out = [Word::splat(0); 8];
/// compress(Backend::best(), &IV.map(Word::splat), &block, &tweak, &mut out);
/// assert_eq!(out[0].0[5].to_le_bytes(), blake3::hash(&[5]).as_bytes()[..4]);
/// ```
pub fn compress(
    backend: Backend,
    cv: &[Word; 8],
    block: &[Word; 16],
    tweak: &Tweak,
    out: &mut [Word; 8],
) {
    dispatch!(backend,
        simd => vectorized!(simd, vector::compress(simd.eight(), cv, block, tweak, out)),
        _ => scalar::compress_lanes(cv, block, tweak, out),
    );
}

/// Splits `out` into one piece of `len` bytes for each index, and fills it with the start of the
/// output for the input seed ‖ the first `index_len` bytes of le16(index).
///
/// Each index must fit its 1 or 2 bytes.
///
/// ```
/// use ndnseal_simd::Backend;
/// use ndnseal_simd::blake3::{Mode, expand};
///
/// let mut out = [0; 128];
/// expand(Backend::best(), &Mode::HASH, &[9; 32], &[8, 9], 1, 64, &mut out);
/// assert_eq!(&out[64..96], blake3::hash(&[9; 33]).as_bytes());
/// ```
///
/// # Panics
///
/// Unless the seed has 32 or 64 bytes, `len` is a multiple of 64, and the pieces fill `out`.
pub fn expand(
    backend: Backend,
    mode: &Mode,
    seed: &[u8],
    indices: &[u16],
    index_len: usize,
    len: usize,
    out: &mut [u8],
) {
    assert!(len.is_multiple_of(BLOCK_LEN) && out.len() == indices.len() * len);
    let mut streams = Streams {
        cv: mode.key,
        block: scalar::words(seed),
        index_word: seed.len() % BLOCK_LEN / 4,
        block_len: (seed.len() % BLOCK_LEN + index_len) as u32,
        flags: mode.flags | CHUNK_END | ROOT,
        indices,
        blocks_each: len / BLOCK_LEN,
    };
    match seed.len() {
        32 => streams.flags |= CHUNK_START,
        64 => {
            streams.cv = scalar::chain(&mode.key, &streams.block, mode.flags | CHUNK_START);
            streams.block = [0; 16];
        }
        _ => panic!("a seed has 32 or 64 bytes"),
    }
    let out = out.as_chunks_mut().0;
    dispatch!(backend,
        simd => match streams.index_word {
            0 => vectorized!(simd, vector::expand::<_, 0>(simd, &streams, out)),
            _ => vectorized!(simd, vector::expand::<_, 8>(simd, &streams, out)),
        },
        _ => scalar::expand(&streams, out),
    );
    wipe(&mut streams.cv);
    wipe(&mut streams.block);
}

/// The last compressions of inputs that differ only in one word, after which the block is zero.
struct Streams<'a> {
    cv: [u32; 8],
    block: [u32; 16],
    index_word: usize,
    block_len: u32,
    flags: u32,
    indices: &'a [u16],
    blocks_each: usize,
}

/// The message words that each round takes: the specification's permutation, applied again and again.
const SCHEDULE: [[usize; 16]; 7] = {
    let permutation = [2, 6, 3, 10, 7, 0, 4, 13, 1, 11, 12, 5, 9, 14, 15, 8];
    let mut schedule = [[0; 16]; 7];
    let mut i = 0;
    while i < 7 * 16 {
        let (round, word) = (i / 16, i % 16);
        schedule[round][word] =
            if round == 0 { word } else { schedule[round - 1][permutation[word]] };
        i += 1;
    }
    schedule
};
