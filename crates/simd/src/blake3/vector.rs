//! All lanes at once, with each word of the state in one vector.

use super::rounds::rounds;
use super::{BLOCK_LEN, IV, Streams, Tweak, Word};
use crate::vector::{Eight, Halves, Simd, Vector, transpose};

#[inline(always)]
pub(super) fn compress<S: Eight>(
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
    rounds(simd, &mut v, &m);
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

    let lane = simd.load(&[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15]);
    // The first stream not yet finished, and how many of its blocks are done.
    let (mut stream, mut done) = (0, 0);
    let mut waiting = None;
    for out in out.chunks_mut(S::LANES) {
        let mut v = start;
        // Each stream that reaches into this pass takes over the lanes from its first block on.
        let mut first_lane = -done;
        while first_lane < out.len() as i32 {
            let counter = lane - simd.splat(first_lane);
            let index = simd.splat(streams.indices[stream].into());
            let earlier = counter.shift_right(31);
            v[12] = counter ^ ((counter ^ v[12]) & earlier);
            m[INDEX_WORD] = index ^ ((index ^ m[INDEX_WORD]) & earlier);
            done = S::LANES as i32 - first_lane;
            first_lane += streams.blocks_each as i32;
            if first_lane <= S::LANES as i32 {
                (stream, done) = (stream + 1, 0);
            }
        }

        rounds(simd, &mut v, &m);
        for i in 0..8 {
            v[i] = v[i] ^ v[i + 8];
            v[i + 8] = v[i + 8] ^ start[i];
        }
        // A pass is stored beside the end of the next, whose chain leaves the CPU room for that.
        if let Some((words, out)) = waiting.replace((v, out)) {
            store::<S>(words, out);
        }
    }
    if let Some((words, out)) = waiting {
        store::<S>(words, out);
    }
}

/// Takes word i of every lane's block in vector i.
#[inline(always)]
fn store<S: Simd>(mut words: [S::Vector; 16], out: &mut [[u8; BLOCK_LEN]]) {
    // A square of words becomes a part of each lane's block.
    for part in 0..16 / S::LANES {
        let square = &mut words[part * S::LANES..][..S::LANES];
        transpose(square);
        for (lane, words) in square.iter().enumerate() {
            if let Some(out) = out.get_mut(lane) {
                words.store_bytes(&mut out[part * 4 * S::LANES..]);
            }
        }
    }
}
