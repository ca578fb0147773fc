//! SHA-256 of two messages at once. Each round of one waits for the round before, which leaves the
//! SHA unit idle half of the time; the rounds of a second message fill the gaps.

use core::arch::x86_64::*;
use core::mem::transmute;

cpufeatures::new!(cpuid, "sha", "ssse3");

/// FIPS 180-4, section 4.2.2.
pub(super) const K: [u32; 64] = [
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2,
];

pub(super) fn is_detected() -> bool {
    cpuid::get()
}

#[target_feature(enable = "sha,ssse3")]
pub(super) fn interleaved(states: &mut [[u32; 8]; 2], blocks: [&[[u8; 64]]; 2]) {
    // SAFETY: the sizes are equal, and every bit pattern is valid in both types.
    let k = const { &unsafe { transmute::<[u32; 64], [__m128i; 16]>(K) } };
    let (mut x, mut y) = (State::new(states[0]), State::new(states[1]));
    for (first, second) in blocks[0].iter().zip(blocks[1]) {
        let (x_before, y_before) = (x, y);
        let (mut v, mut w) = (words(first), words(second));
        // Written out so that every index is a constant, and the schedules stay in registers.
        macro_rules! rounds {
            ($($i:literal)*) => {$(
                if $i >= 4 {
                    (v[$i % 4], w[$i % 4]) = (schedule::<$i>(&v), schedule::<$i>(&w));
                }
                x.four_rounds(_mm_add_epi32(v[$i % 4], k[$i]));
                y.four_rounds(_mm_add_epi32(w[$i % 4], k[$i]));
            )*};
        }
        rounds!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
        x.add(x_before);
        y.add(y_before);
    }
    *states = [x.to_words(), y.to_words()];
}

/// The working variables in the order that the instructions take, highest lane first.
#[derive(Clone, Copy)]
struct State {
    abef: __m128i,
    cdgh: __m128i,
}

impl State {
    #[inline]
    fn new([a, b, c, d, e, f, g, h]: [u32; 8]) -> Self {
        // SAFETY: the sizes are equal, and every bit pattern is valid in both types.
        let [abef, cdgh] = unsafe { transmute::<[u32; 8], [__m128i; 2]>([f, e, b, a, h, g, d, c]) };
        Self { abef, cdgh }
    }

    #[inline]
    fn to_words(self) -> [u32; 8] {
        // SAFETY: as in `new`.
        let [f, e, b, a, h, g, d, c] =
            unsafe { transmute::<[__m128i; 2], [u32; 8]>([self.abef, self.cdgh]) };
        [a, b, c, d, e, f, g, h]
    }

    /// After two rounds the old A, B, E and F are the new C, D, G and H, so the halves trade places.
    #[inline]
    #[target_feature(enable = "sha,ssse3")]
    fn four_rounds(&mut self, wk: __m128i) {
        self.cdgh = _mm_sha256rnds2_epu32(self.cdgh, self.abef, wk);
        self.abef = _mm_sha256rnds2_epu32(self.abef, self.cdgh, _mm_shuffle_epi32::<0x0e>(wk));
    }

    #[inline]
    #[target_feature(enable = "sha,ssse3")]
    fn add(&mut self, other: Self) {
        self.abef = _mm_add_epi32(self.abef, other.abef);
        self.cdgh = _mm_add_epi32(self.cdgh, other.cdgh);
    }
}

/// The big-endian words of a block.
#[inline]
#[target_feature(enable = "sha,ssse3")]
fn words(block: &[u8; 64]) -> [__m128i; 4] {
    let swap = _mm_set_epi32(0x0c0d_0e0f, 0x0809_0a0b, 0x0405_0607, 0x0001_0203);
    // SAFETY: the sizes are equal, and every bit pattern is valid in both types.
    let mut words = unsafe { transmute::<[u8; 64], [__m128i; 4]>(*block) };
    for word in &mut words {
        *word = _mm_shuffle_epi8(*word, swap);
    }
    words
}

/// Words 4·`I` to 4·`I` + 3 of the message schedule, from a ring of the sixteen before them.
#[inline]
#[target_feature(enable = "sha,ssse3")]
fn schedule<const I: usize>(ring: &[__m128i; 4]) -> __m128i {
    let [w0, w4, w8, w12] = [ring[I % 4], ring[(I + 1) % 4], ring[(I + 2) % 4], ring[(I + 3) % 4]];
    let partial = _mm_add_epi32(_mm_sha256msg1_epu32(w0, w4), _mm_alignr_epi8::<4>(w12, w8));
    _mm_sha256msg2_epu32(partial, w12)
}
