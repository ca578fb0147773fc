//! Sixteen lanes with AVX-512.

use super::ChainingValue;
use super::kernel::{Block, Input, Lanes, hash_all};
use crate::vector::{Avx512, Simd, Vector, transpose_quads};
use crate::vectorized;

type Words = <Avx512 as Simd>::Vector;

pub(super) fn hash_in_both_widths(simd: Avx512, inputs: &[impl Input], out: &mut [ChainingValue]) {
    // Eight lanes take less time than sixteen, so they get a remainder that fits them.
    let remainder = inputs.len() % 16;
    let wide = if remainder <= 8 { inputs.len() - remainder } else { inputs.len() };
    if wide > 0 {
        vectorized!(simd, hash_all::<16, _, _>(simd, &inputs[..wide], &mut out[..wide]));
    }
    if wide < inputs.len() {
        vectorized!(simd, hash_all(simd.eight(), &inputs[wide..], &mut out[wide..]));
    }
}

impl Lanes<16> for Avx512 {
    #[inline(always)]
    fn splat(self, word: u32) -> Words {
        Simd::splat(self, word as i32)
    }

    #[inline(always)]
    fn load(self, words: &[u32; 16]) -> Words {
        self.load_unsigned(words)
    }

    #[inline(always)]
    fn load_blocks(self, blocks: &[&Block; 16]) -> [Words; 16] {
        let mut words = [Simd::splat(self, 0); 16];
        for (half, words) in words.as_chunks_mut::<8>().0.iter_mut().enumerate() {
            // Loading two blocks into one vector does a step of the transposition.
            for (i, lane) in [0, 1, 2, 3, 8, 9, 10, 11].into_iter().enumerate() {
                let low = &blocks[lane].as_chunks().0[half];
                let high = &blocks[lane + 4].as_chunks().0[half];
                words[i] = self.load_halves(low, high);
            }
            transpose_quads(words);
            for i in 0..4 {
                (words[i], words[i + 4]) = words[i].unzip128(words[i + 4]);
            }
        }
        words
    }

    #[inline(always)]
    fn store(self, mut words: [Words; 8], out: &mut [ChainingValue; 16]) {
        transpose_quads(&mut words);
        for i in 0..4 {
            let (low, high) = words[i].zip128(words[i + 4]);
            [out[i], out[i + 4]] = low.to_halves();
            [out[i + 8], out[i + 12]] = high.to_halves();
        }
    }
}
