//! Eight lanes, on the vectors that AVX2 and NEON share.

use super::ChainingValue;
use super::kernel::{Block, Lanes};
use crate::vector::{Eight, Simd, Vector, transpose, transpose_quads};

impl<S: Eight> Lanes<8> for S {
    #[inline(always)]
    fn splat(self, word: u32) -> S::Vector {
        Simd::splat(self, word as i32)
    }

    #[inline(always)]
    fn load(self, words: &[u32; 8]) -> S::Vector {
        self.load_unsigned(words)
    }

    #[inline(always)]
    fn load_blocks(self, blocks: &[&Block; 8]) -> [S::Vector; 16] {
        let mut words = [Simd::splat(self, 0); 16];
        for (quarter, words) in words.as_chunks_mut::<4>().0.iter_mut().enumerate() {
            // Loading lanes i and i + 4 into one vector does the transposition's last step.
            for i in 0..4 {
                let low = &blocks[i].as_chunks().0[quarter];
                let high = &blocks[i + 4].as_chunks().0[quarter];
                words[i] = self.load_halves(low, high);
            }
            transpose_quads(words);
        }
        words
    }

    #[inline(always)]
    fn store(self, mut words: [S::Vector; 8], out: &mut [ChainingValue; 8]) {
        transpose(&mut words);
        for (out, words) in out.iter_mut().zip(words) {
            words.store_bytes(out);
        }
    }
}
