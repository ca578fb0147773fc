//! All lanes at once, with each word of the state in one vector.

use super::{BLOCK_LEN, IV, LANES, Streams, Tweak, Word, rounds};
use crate::vector::{Simd, Vector};

#[inline(always)]
pub(super) fn compress<S: Simd>(
    simd: S,
    cv: &[Word; 8],
    block: &[Word; 16],
    tweak: &Tweak,
    out: &mut [Word; 8],
) {
    let mut v = [simd.splat(0); 16];
    let mut m = v;
    for i in 0..8 {
        v[i] = simd.load_unsigned(&cv[i].0);
    }
    for i in 0..4 {
        v[8 + i] = simd.splat(IV[i] as i32);
    }
    v[12] = simd.load_unsigned(&tweak.counter.0);
    v[14] = simd.load_unsigned(&tweak.block_len.0);
    v[15] = simd.load_unsigned(&tweak.flags.0);
    for i in 0..16 {
        m[i] = simd.load_unsigned(&block[i].0);
    }
    rounds!(g, &mut v, m);
    for i in 0..8 {
        out[i].0 = (v[i] ^ v[i + 8]).to_unsigned();
    }
}

/// Deals the output blocks of all streams to the lanes in order, so only the last pass can have idle
/// ones. `INDEX_WORD` is a constant so that the additions of the zero words after it vanish.
#[inline(always)]
pub(super) fn expand<S: Simd, const INDEX_WORD: usize>(
    simd: S,
    streams: &Streams<'_>,
    out: &mut [[u8; BLOCK_LEN]],
) {
    let mut start = [simd.splat(0); 16];
    let mut m = start;
    for (start, &word) in start.iter_mut().zip(streams.cv.iter().chain(&IV[..4])) {
        *start = simd.splat(word as i32);
    }
    start[14] = simd.splat(streams.block_len as i32);
    start[15] = simd.splat(streams.flags as i32);
    for (m, &word) in m.iter_mut().zip(&streams.block[..INDEX_WORD]) {
        *m = simd.splat(word as i32);
    }

    let lane = simd.load(&[0, 1, 2, 3, 4, 5, 6, 7]);
    // The first stream not yet finished, and how many of its blocks are done.
    let (mut stream, mut done) = (0, 0);
    for out in out.chunks_mut(LANES) {
        let mut v = start;
        // Each stream that reaches into this pass takes over the lanes from its first block on.
        let mut first_lane = -done;
        while first_lane < out.len() as i32 {
            let counter = lane - simd.splat(first_lane);
            let index = simd.splat(streams.indices[stream].into());
            let earlier = counter.shift_right(31);
            v[12] = counter ^ ((counter ^ v[12]) & earlier);
            m[INDEX_WORD] = index ^ ((index ^ m[INDEX_WORD]) & earlier);
            done = LANES as i32 - first_lane;
            first_lane += streams.blocks_each as i32;
            if first_lane <= LANES as i32 {
                (stream, done) = (stream + 1, 0);
            }
        }

        rounds!(g, &mut v, m);
        let (mut low, mut high) = ([lane; 8], [lane; 8]);
        for i in 0..8 {
            (low[i], high[i]) = (v[i] ^ v[i + 8], v[i + 8] ^ start[i]);
        }
        for (half, words) in [low, high].into_iter().enumerate() {
            for (i, words) in transpose(words).into_iter().enumerate() {
                if let Some(out) = out.get_mut(i) {
                    out[32 * half..][..32].copy_from_slice(words.to_halves().as_flattened());
                }
            }
        }
    }
}

#[inline(always)]
fn g<V: Vector>(v: &mut [V; 16], [a, b, c, d]: [usize; 4], x: V, y: V) {
    v[a] = v[a] + x + v[b];
    v[d] = (v[d] ^ v[a]).rotate_right(16);
    v[c] = v[c] + v[d];
    v[b] = (v[b] ^ v[c]).rotate_right(12);
    v[a] = v[a] + y + v[b];
    v[d] = (v[d] ^ v[a]).rotate_right(8);
    v[c] = v[c] + v[d];
    v[b] = (v[b] ^ v[c]).rotate_right(7);
}

#[inline(always)]
pub(super) fn transpose<V: Vector>(mut v: [V; 8]) -> [V; 8] {
    for i in [0, 4] {
        let ((a, b), (c, d)) = (v[i].zip32(v[i + 1]), v[i + 2].zip32(v[i + 3]));
        ((v[i], v[i + 1]), (v[i + 2], v[i + 3])) = (a.zip64(c), b.zip64(d));
    }
    for i in 0..4 {
        (v[i], v[i + 4]) = v[i].zip128(v[i + 4]);
    }
    v
}
