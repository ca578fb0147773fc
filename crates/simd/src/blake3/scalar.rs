//! One lane at a time: the portable back end, and the few compressions that have no company.

use super::{
    BLOCK_LEN, CHUNK_END, CHUNK_START, DERIVE_KEY_CONTEXT, DERIVE_KEY_MATERIAL, IV, LANES, ROOT,
    SCHEDULE, Streams, Tweak, Word,
};
use crate::wipe;

/// The seven rounds written out so that every index is a constant.
macro_rules! rounds {
    ($state:expr, $block:expr) => {
        rounds!($state, $block, 0 1 2 3 4 5 6)
    };
    ($state:expr, $block:expr, $($round:literal)*) => {$({
        const S: [usize; 16] = SCHEDULE[$round];
        g($state, [0, 4, 8, 12], $block[S[0]], $block[S[1]]);
        g($state, [1, 5, 9, 13], $block[S[2]], $block[S[3]]);
        g($state, [2, 6, 10, 14], $block[S[4]], $block[S[5]]);
        g($state, [3, 7, 11, 15], $block[S[6]], $block[S[7]]);
        g($state, [0, 5, 10, 15], $block[S[8]], $block[S[9]]);
        g($state, [1, 6, 11, 12], $block[S[10]], $block[S[11]]);
        g($state, [2, 7, 8, 13], $block[S[12]], $block[S[13]]);
        g($state, [3, 4, 9, 14], $block[S[14]], $block[S[15]]);
    })*};
}

/// One of BLAKE3's modes: the key that starts each chunk, and the flags on every block.
pub struct Mode {
    pub(super) key: [u32; 8],
    pub(super) flags: u32,
}

impl Mode {
    /// Ordinary, unkeyed hashing.
    pub const HASH: Self = Self { key: IV, flags: 0 };

    /// Key derivation under a context of at most 64 bytes.
    pub const fn derive_key(context: &str) -> Self {
        let flags = DERIVE_KEY_CONTEXT | CHUNK_START | CHUNK_END | ROOT;
        let out = compress(&IV, &words(context.as_bytes()), 0, context.len() as u32, flags);
        Self { key: *out.first_chunk().unwrap(), flags: DERIVE_KEY_MATERIAL }
    }

    /// The key, as the `blake3` crate takes a context key.
    #[inline]
    pub fn key_bytes(&self) -> [u8; 32] {
        let mut bytes = [0; 32];
        put_words(&self.key, &mut bytes);
        bytes
    }
}

/// Hashes the joined parts, at most 128 bytes, and wipes its copy of them, which costs far less
/// than wiping a `blake3::Hasher`.
///
/// ```
/// use ndnseal_simd::blake3::{Mode, hash_short};
///
/// let mut out = [0; 32];
/// hash_short(&Mode::HASH, &[b"ab", b"c"], &mut out);
/// assert_eq!(&out, blake3::hash(b"abc").as_bytes());
/// ```
///
/// # Panics
///
/// If the parts are longer.
pub fn hash_short(mode: &Mode, parts: &[&[u8]], out: &mut [u8]) {
    let (mut input, mut len) = ([0; 2 * BLOCK_LEN], 0);
    for part in parts {
        input[len..][..part.len()].copy_from_slice(part);
        len += part.len();
    }
    let (mut cv, mut block) = (mode.key, words(&input[..BLOCK_LEN]));
    let mut flags = mode.flags | CHUNK_START;
    if len > BLOCK_LEN {
        (cv, block) = (chain(&cv, &block, flags), words(&input[BLOCK_LEN..]));
        (len, flags) = (len - BLOCK_LEN, mode.flags);
    }
    for (out, counter) in out.chunks_mut(BLOCK_LEN).zip(0..) {
        let output = compress(&cv, &block, counter, len as u32, flags | CHUNK_END | ROOT);
        put_words(&output, &mut input[..BLOCK_LEN]);
        out.copy_from_slice(&input[..out.len()]);
    }
    wipe(&mut input);
    wipe(&mut block);
    wipe(&mut cv);
}

/// Has its own copy of the rounds, so that the compiler can vectorise the loop over the lanes.
pub(super) fn compress_lanes(cv: &[Word; 8], block: &[Word; 16], t: &Tweak, out: &mut [Word; 8]) {
    for lane in 0..LANES {
        let (mut v, mut m) = ([0; 16], [0; 16]);
        v.iter_mut().zip(cv).for_each(|(v, word)| *v = word.0[lane]);
        m.iter_mut().zip(block).for_each(|(m, word)| *m = word.0[lane]);
        v[8..12].copy_from_slice(&IV[..4]);
        (v[12], v[14], v[15]) = (t.counter.0[lane], t.block_len.0[lane], t.flags.0[lane]);
        rounds!(&mut v, m);
        out.iter_mut().enumerate().for_each(|(i, out)| out.0[lane] = v[i] ^ v[i + 8]);
    }
}

pub(super) fn expand(streams: &Streams<'_>, out: &mut [[u8; BLOCK_LEN]]) {
    let mut block = streams.block;
    for (i, out) in out.chunks_mut(streams.blocks_each).enumerate() {
        block[streams.index_word] = streams.indices[i].into();
        for (out, counter) in out.iter_mut().zip(0..) {
            put_words(
                &compress(&streams.cv, &block, counter, streams.block_len, streams.flags),
                out,
            );
        }
    }
    wipe(&mut block);
}

/// The chaining value after a full block of the first chunk.
pub(super) fn chain(cv: &[u32; 8], block: &[u32; 16], flags: u32) -> [u32; 8] {
    let out = compress(cv, block, 0, BLOCK_LEN as u32, flags);
    core::array::from_fn(|i| out[i])
}

/// At most 64 bytes as a block, padded with zeros.
#[inline]
pub(super) const fn words(bytes: &[u8]) -> [u32; 16] {
    let mut padded = [0; BLOCK_LEN];
    padded.split_at_mut(bytes.len()).0.copy_from_slice(bytes);
    let (mut words, mut i) = ([0; 16], 0);
    while i < 16 {
        words[i] = u32::from_le_bytes(padded.as_chunks().0[i]);
        i += 1;
    }
    words
}

#[inline]
pub(super) fn put_words(words: &[u32], out: &mut [u8]) {
    out.as_chunks_mut().0.iter_mut().zip(words).for_each(|(out, word)| *out = word.to_le_bytes());
}

pub(super) const fn compress(
    cv: &[u32; 8],
    block: &[u32; 16],
    counter: u32,
    len: u32,
    flags: u32,
) -> [u32; 16] {
    let ([h0, h1, h2, h3, h4, h5, h6, h7], [i0, i1, i2, i3, ..]) = (*cv, IV);
    let mut v = [h0, h1, h2, h3, h4, h5, h6, h7, i0, i1, i2, i3, counter, 0, len, flags];
    rounds!(&mut v, block);
    let mut i = 0;
    while i < 8 {
        v[i] ^= v[i + 8];
        v[i + 8] ^= cv[i];
        i += 1;
    }
    v
}

#[inline(always)]
const fn g(v: &mut [u32; 16], [a, b, c, d]: [usize; 4], x: u32, y: u32) {
    v[a] = v[a].wrapping_add(x).wrapping_add(v[b]);
    v[d] = (v[d] ^ v[a]).rotate_right(16);
    v[c] = v[c].wrapping_add(v[d]);
    v[b] = (v[b] ^ v[c]).rotate_right(12);
    v[a] = v[a].wrapping_add(y).wrapping_add(v[b]);
    v[d] = (v[d] ^ v[a]).rotate_right(8);
    v[c] = v[c].wrapping_add(v[d]);
    v[b] = (v[b] ^ v[c]).rotate_right(7);
}
