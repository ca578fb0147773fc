//! The checksum of a block, which can be rolled along a file a byte at a time.
//!
//! It is a polynomial in 64-bit words, not in bytes, so a block takes an eighth of the multiplications.

/// The size of a checksum. A false match costs a few segments, and 48 bits make one rare below some gigabytes.
pub const SUM_LEN: usize = 6;
const WORD: usize = 8;
/// 2⁶⁴ divided by the golden ratio, which is odd.
const BASE: u64 = 0x9e37_79b9_7f4a_7c15;

/// The top 48 bits of the polynomial.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sum(u64);

impl Sum {
    /// The size of a checksum in bits.
    pub const BITS: u32 = 8 * SUM_LEN as u32;

    /// The checksum of `block`, which is a whole number of 32 bytes.
    pub fn of(block: &[u8]) -> Self {
        Self::from_polynomial(polynomial(block))
    }

    /// Decodes a checksum.
    pub fn from_bytes(bytes: &[u8; SUM_LEN]) -> Self {
        Self(bytes.iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte)))
    }

    /// Encodes the checksum.
    pub fn to_bytes(self) -> [u8; SUM_LEN] {
        let [_, _, bytes @ ..] = self.0.to_be_bytes();
        bytes
    }

    /// The highest `count` bits, to index a table with.
    pub fn top_bits(self, count: u32) -> usize {
        (self.0 >> (Self::BITS - count)) as usize
    }

    fn from_polynomial(value: u64) -> Self {
        Self(value >> (u64::BITS - Self::BITS))
    }
}

/// Looks for blocks of one length at every offset.
pub struct Rolling {
    block_len: usize,
    /// The weight of a block's first word.
    weight: u64,
}

impl Rolling {
    /// A search for blocks of `block_len` bytes.
    pub fn new(block_len: usize) -> Self {
        Self { block_len, weight: BASE.wrapping_pow((block_len / WORD) as u32) }
    }

    /// The first offset in `bytes` at which a block starts whose sum is `wanted`.
    pub fn find(&self, bytes: &[u8], mut wanted: impl FnMut(Sum) -> bool) -> Option<usize> {
        // One polynomial for each offset within a word, since each rolls by a whole word.
        let mut lanes = [0; WORD];
        for (offset, lane) in lanes.iter_mut().enumerate() {
            *lane = polynomial(bytes.get(offset..offset + self.block_len)?);
            if wanted(Sum::from_polynomial(*lane)) {
                return Some(offset);
            }
        }
        let leaving = bytes.windows(WORD).map(word);
        let entering = bytes[self.block_len..].windows(WORD).map(word);
        for (offset, (leaving, entering)) in leaving.zip(entering).enumerate() {
            let lane = &mut lanes[offset % WORD];
            let change = entering.wrapping_sub(leaving.wrapping_mul(self.weight));
            *lane = lane.wrapping_add(change).wrapping_mul(BASE);
            if wanted(Sum::from_polynomial(*lane)) {
                return Some(offset + WORD);
            }
        }
        None
    }
}

/// Σ wᵢ·BASE^(n−i) mod 2⁶⁴ over the n words, four at a step so that the multiplications overlap.
fn polynomial(block: &[u8]) -> u64 {
    const POWERS: [u64; 4] =
        [BASE.wrapping_pow(4), BASE.wrapping_pow(3), BASE.wrapping_pow(2), BASE];
    let mut lanes = [0u64; 4];
    for words in block.as_chunks::<{ 4 * WORD }>().0 {
        for (lane, bytes) in lanes.iter_mut().zip(words.as_chunks::<WORD>().0) {
            *lane = lane.wrapping_mul(POWERS[0]).wrapping_add(word(bytes));
        }
    }
    let terms = lanes.into_iter().zip(POWERS).map(|(lane, power)| lane.wrapping_mul(power));
    terms.fold(0, u64::wrapping_add)
}

/// The high half is folded into the low, or an edit to it would reach only the sum's top bits.
fn word(bytes: &[u8]) -> u64 {
    let word = u64::from_le_bytes(bytes.try_into().expect("a word has eight bytes"));
    word ^ word >> 32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sum_is_the_polynomial_that_the_format_defines() {
        let block: Vec<u8> = (0..=255).collect();
        let step = |sum: u64, bytes| sum.wrapping_add(word(bytes)).wrapping_mul(BASE);
        assert_eq!(Sum::of(&block).to_bytes(), block.chunks(8).fold(0, step).to_be_bytes()[..6]);
    }

    #[test]
    fn a_block_is_found_at_any_offset() {
        let mut bytes = vec![0; 600];
        fastrand::Rng::with_seed(1).fill(&mut bytes);
        for offset in 0..=bytes.len() - 256 {
            let sum = Sum::from_bytes(&Sum::of(&bytes[offset..][..256]).to_bytes());
            assert_eq!(Rolling::new(256).find(&bytes, |found| found == sum), Some(offset));
        }
    }
}
