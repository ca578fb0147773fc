//! Four lanes, for an x86-64 CPU without AVX2. SSSE3 rotates by whole bytes in one instruction.

use core::arch::x86_64::*;
use core::mem::transmute;
use core::ops::{Add, BitXor};

use super::ChainingValue;
use super::kernel::{Block, Input, Lanes, hash_all};
use crate::blake3::rounds::Mixer;

cpufeatures::new!(cpuid, "ssse3");

/// Proof that the CPU has SSE2, and SSSE3 if the parameter says so.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Sse<const SSSE3: bool>(());

pub(super) type Sse2 = Sse<false>;
pub(super) type Ssse3 = Sse<true>;

#[derive(Clone, Copy)]
pub(super) struct Words(__m128i);

/// Runs SSE2 intrinsics that touch no memory.
macro_rules! sse2 {
    ($intrinsics:expr) => {
        // SAFETY: this module is compiled only for targets that have SSE2.
        Words(unsafe { $intrinsics })
    };
}

impl Sse2 {
    pub(super) const BASELINE: Self = Self(());

    // Out of line, so that the other kernels' caller needs no stack for this one.
    #[inline(never)]
    pub(super) fn hash_all(self, inputs: &[impl Input], out: &mut [ChainingValue]) {
        hash_all(self, inputs, out);
    }
}

impl Ssse3 {
    pub(super) fn detect() -> Option<Self> {
        cpuid::get().then_some(Self(()))
    }

    pub(super) fn hash_all(self, inputs: &[impl Input], out: &mut [ChainingValue]) {
        #[target_feature(enable = "ssse3")]
        fn enabled(lanes: Ssse3, inputs: &[impl Input], out: &mut [ChainingValue]) {
            hash_all(lanes, inputs, out);
        }
        // SAFETY: `self` comes only from detecting this feature.
        unsafe { enabled(self, inputs, out) }
    }
}

impl<const SSSE3: bool> Mixer for Sse<SSSE3> {
    type Words = Words;

    #[inline(always)]
    fn rotate(self, Words(words): Words, bits: i32) -> Words {
        if SSSE3 && let Some(table) = crate::vector::byte_rotation(bits) {
            // SAFETY: `self` proves SSSE3, and the table is aligned and longer than the 16 bytes read.
            return Words(unsafe {
                _mm_shuffle_epi8(words, table.cast::<__m128i>().read_volatile())
            });
        }
        if bits == 16 {
            return sse2!(_mm_shufflehi_epi16::<0xb1>(_mm_shufflelo_epi16::<0xb1>(words)));
        }
        let low = sse2!(_mm_srl_epi32(words, _mm_cvtsi32_si128(bits)));
        let high = sse2!(_mm_sll_epi32(words, _mm_cvtsi32_si128(32 - bits)));
        sse2!(_mm_or_si128(low.0, high.0))
    }
}

impl<const SSSE3: bool> Lanes<4> for Sse<SSSE3> {
    #[inline(always)]
    fn splat(self, word: u32) -> Words {
        sse2!(_mm_set1_epi32(word as i32))
    }

    #[inline(always)]
    fn load(self, words: &[u32; 4]) -> Words {
        // SAFETY: the sizes are equal, and every bit pattern is valid in both types.
        Words(unsafe { transmute::<[u32; 4], __m128i>(*words) })
    }

    #[inline(always)]
    fn load_blocks(self, blocks: &[&Block; 4]) -> [Words; 16] {
        let mut words = [self.splat(0); 16];
        for (quarter, words) in words.as_chunks_mut::<4>().0.iter_mut().enumerate() {
            for i in 0..4 {
                let bytes = blocks[i].as_chunks().0[quarter];
                // SAFETY: the sizes are equal, and every bit pattern is valid in both types.
                words[i] = Words(unsafe { transmute::<[u8; 16], __m128i>(bytes) });
            }
            *words = transpose(*words);
        }
        words
    }

    #[inline(always)]
    fn store(self, words: [Words; 8], out: &mut [ChainingValue; 4]) {
        let low = transpose(words.as_chunks().0[0]);
        let high = transpose(words.as_chunks().0[1]);
        for i in 0..4 {
            // SAFETY: the sizes are equal, and every bit pattern is valid in both types.
            out[i] = unsafe { transmute::<[__m128i; 2], ChainingValue>([low[i].0, high[i].0]) };
        }
    }
}

#[inline(always)]
fn transpose([a, b, c, d]: [Words; 4]) -> [Words; 4] {
    let ab_low = sse2!(_mm_unpacklo_epi32(a.0, b.0));
    let ab_high = sse2!(_mm_unpackhi_epi32(a.0, b.0));
    let cd_low = sse2!(_mm_unpacklo_epi32(c.0, d.0));
    let cd_high = sse2!(_mm_unpackhi_epi32(c.0, d.0));
    [
        sse2!(_mm_unpacklo_epi64(ab_low.0, cd_low.0)),
        sse2!(_mm_unpackhi_epi64(ab_low.0, cd_low.0)),
        sse2!(_mm_unpacklo_epi64(ab_high.0, cd_high.0)),
        sse2!(_mm_unpackhi_epi64(ab_high.0, cd_high.0)),
    ]
}

impl Add for Words {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        sse2!(_mm_add_epi32(self.0, other.0))
    }
}

impl BitXor for Words {
    type Output = Self;

    #[inline(always)]
    fn bitxor(self, other: Self) -> Self {
        sse2!(_mm_xor_si128(self.0, other.0))
    }
}
