//! Byte planes: the first bytes of all 4-byte words, then the second bytes, and so on. The bytes
//! after the last whole word come last.
//!
//! This puts the exponents of 16-bit and 32-bit floats together, however they are aligned.

/// The bytes in a word.
pub(super) const WIDTH: usize = 4;

/// Fills `planes`, which is as long as `chunk`.
#[cfg(not(target_family = "wasm"))]
pub(super) fn split(chunk: &[u8], planes: &mut [u8]) {
    let (words, rest) = chunk.as_chunks::<WIDTH>();
    for position in 0..WIDTH {
        let plane = &mut planes[position * words.len()..][..words.len()];
        for (byte, word) in plane.iter_mut().zip(words) {
            // A shift is vectorised, and an index is not.
            *byte = (u32::from_le_bytes(*word) >> (8 * position)) as u8;
        }
    }
    planes[WIDTH * words.len()..].copy_from_slice(rest);
}

/// Fills `chunk`, which is as long as `planes`.
pub(super) fn join(planes: &[u8], chunk: &mut [u8]) {
    let (words, rest) = chunk.as_chunks_mut::<WIDTH>();
    let count = words.len();
    let [a, b, c, d] = std::array::from_fn(|position| &planes[position * count..][..count]);
    for (at, word) in words.iter_mut().enumerate() {
        *word = [a[at], b[at], c[at], d[at]];
    }
    rest.copy_from_slice(&planes[WIDTH * count..]);
}
