//! Sixteen lanes with AVX-512, which also rotates in one instruction.

use core::arch::x86_64::*;
use core::mem::transmute;
use core::ops::{Add, BitXor};

use super::ChainingValue;
use super::kernel::{Block, Input, Lanes, hash_all};
use crate::vector::Avx2;

cpufeatures::new!(cpuid, "avx512f", "avx512vl");

/// Proof that the CPU has AVX-512 F and VL.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Avx512(Avx2);

#[derive(Clone, Copy)]
pub(super) struct Words(__m512i);

/// Runs intrinsics that touch no memory, in a method of [`Avx512`] or [`Words`].
macro_rules! avx512 {
    ($intrinsics:expr) => {
        // SAFETY: `Words` come only from an `Avx512`, and an `Avx512` only from detection.
        Words(unsafe { $intrinsics })
    };
}

impl Avx512 {
    pub(super) fn detect() -> Option<Self> {
        Avx2::detect().filter(|_| cpuid::get()).map(Self)
    }

    pub(super) fn hash_all(self, inputs: &[impl Input], out: &mut [ChainingValue]) {
        #[target_feature(enable = "avx512f,avx512vl")]
        fn enabled<const N: usize>(
            lanes: impl Lanes<N>,
            inputs: &[impl Input],
            out: &mut [ChainingValue],
        ) {
            hash_all(lanes, inputs, out);
        }
        // Eight lanes take less time than sixteen, so they get a remainder that fits them.
        let remainder = inputs.len() % 16;
        let wide = if remainder <= 8 { inputs.len() - remainder } else { inputs.len() };
        if wide > 0 {
            // SAFETY: `self` comes only from detecting these features.
            unsafe { enabled(self, &inputs[..wide], &mut out[..wide]) }
        }
        if wide < inputs.len() {
            // SAFETY: as above.
            unsafe { enabled(self.0, &inputs[wide..], &mut out[wide..]) }
        }
    }

    /// Lanes 0 to 7 from `low` and 8 to 15 from `high`.
    #[inline(always)]
    fn load_halves(self, low: &[u8; 32], high: &[u8; 32]) -> Words {
        // SAFETY: the sizes are equal, and every bit pattern is valid in both types.
        let [low, high] = unsafe { transmute::<[[u8; 32]; 2], [__m256i; 2]>([*low, *high]) };
        avx512!(_mm512_inserti64x4::<1>(_mm512_castsi256_si512(low), high))
    }
}

impl Lanes<16> for Avx512 {
    type Words = Words;

    #[inline(always)]
    fn splat(self, word: u32) -> Words {
        avx512!(_mm512_set1_epi32(word as i32))
    }

    #[inline(always)]
    fn load(self, words: &[u32; 16]) -> Words {
        // SAFETY: the sizes are equal, and every bit pattern is valid in both types.
        Words(unsafe { transmute::<[u32; 16], __m512i>(*words) })
    }

    #[inline(always)]
    fn rotate(self, words: Words, bits: i32) -> Words {
        avx512!(_mm512_rorv_epi32(words.0, _mm512_set1_epi32(bits)))
    }

    #[inline(always)]
    fn load_blocks(self, blocks: &[&Block; 16]) -> [Words; 16] {
        let mut words = [self.splat(0); 16];
        for (half, words) in words.as_chunks_mut::<8>().0.iter_mut().enumerate() {
            // Loading two blocks into one vector does a step of the transposition.
            for (i, lane) in [0, 1, 2, 3, 8, 9, 10, 11].into_iter().enumerate() {
                let low = &blocks[lane].as_chunks().0[half];
                let high = &blocks[lane + 4].as_chunks().0[half];
                words[i] = self.load_halves(low, high);
            }
            transpose_quarters(words);
            for i in 0..4 {
                (words[i], words[i + 4]) = words[i].unzip128(words[i + 4]);
            }
        }
        words
    }

    #[inline(always)]
    fn store(self, mut words: [Words; 8], out: &mut [ChainingValue; 16]) {
        transpose_quarters(&mut words);
        for i in 0..4 {
            let (low, high) = words[i].zip128(words[i + 4]);
            [out[i], out[i + 8]] = low.to_halves();
            [out[i + 4], out[i + 12]] = high.to_halves();
        }
    }
}

/// Transposes each square of four rows and four lanes.
#[inline(always)]
fn transpose_quarters(rows: &mut [Words; 8]) {
    for i in [0, 4] {
        let (a, b) = rows[i].zip32(rows[i + 1]);
        let (c, d) = rows[i + 2].zip32(rows[i + 3]);
        (rows[i], rows[i + 1]) = a.zip64(c);
        (rows[i + 2], rows[i + 3]) = b.zip64(d);
    }
}

/// The zips are those of [`Vector`](crate::vector::Vector), in each half.
impl Words {
    #[inline(always)]
    fn to_halves(self) -> [[u8; 32]; 2] {
        // SAFETY: the sizes are equal, and every bit pattern is valid in both types.
        unsafe { transmute(self.0) }
    }

    /// The even quarters of both vectors, and the odd ones.
    #[inline(always)]
    fn unzip128(self, other: Self) -> (Self, Self) {
        let even = avx512!(_mm512_shuffle_i32x4::<0x88>(self.0, other.0));
        let odd = avx512!(_mm512_shuffle_i32x4::<0xdd>(self.0, other.0));
        (even, odd)
    }

    #[inline(always)]
    fn zip32(self, other: Self) -> (Self, Self) {
        let low = avx512!(_mm512_unpacklo_epi32(self.0, other.0));
        let high = avx512!(_mm512_unpackhi_epi32(self.0, other.0));
        (low, high)
    }

    #[inline(always)]
    fn zip64(self, other: Self) -> (Self, Self) {
        let low = avx512!(_mm512_unpacklo_epi64(self.0, other.0));
        let high = avx512!(_mm512_unpackhi_epi64(self.0, other.0));
        (low, high)
    }

    #[inline(always)]
    fn zip128(self, other: Self) -> (Self, Self) {
        let lows = avx512!(_mm512_setr_epi64(0, 1, 8, 9, 4, 5, 12, 13));
        let highs = avx512!(_mm512_setr_epi64(2, 3, 10, 11, 6, 7, 14, 15));
        let low = avx512!(_mm512_permutex2var_epi64(self.0, lows.0, other.0));
        let high = avx512!(_mm512_permutex2var_epi64(self.0, highs.0, other.0));
        (low, high)
    }
}

impl Add for Words {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        avx512!(_mm512_add_epi32(self.0, other.0))
    }
}

impl BitXor for Words {
    type Output = Self;

    #[inline(always)]
    fn bitxor(self, other: Self) -> Self {
        avx512!(_mm512_xor_si512(self.0, other.0))
    }
}
