//! Eight lanes, on the vectors that AVX2 and NEON share.

use super::ChainingValue;
use super::kernel::{Block, Lanes};
use crate::blake3::vector::transpose;
use crate::vector::{Simd, Vector};

impl<S: Simd> Lanes<8> for S {
    type Words = S::Vector;

    #[inline(always)]
    fn splat(self, word: u32) -> S::Vector {
        Simd::splat(self, word as i32)
    }

    #[inline(always)]
    fn load(self, words: &[u32; 8]) -> S::Vector {
        self.load_unsigned(words)
    }

    #[inline(always)]
    fn rotate(self, words: S::Vector, bits: i32) -> S::Vector {
        words.rotate_right(bits)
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
            let (a, b) = words[0].zip32(words[1]);
            let (c, d) = words[2].zip32(words[3]);
            (words[0], words[1]) = a.zip64(c);
            (words[2], words[3]) = b.zip64(d);
        }
        words
    }

    #[inline(always)]
    fn store(self, words: [S::Vector; 8], out: &mut [ChainingValue; 8]) {
        for (out, words) in out.iter_mut().zip(transpose(words)) {
            out.copy_from_slice(words.to_halves().as_flattened());
        }
    }
}
