//! A pack: stored chunks end to end, and then a table of them.
//!
//! A chunk is stored as [`chunk::encode`] gives it if that is shorter than the chunk, and otherwise
//! as it is, with no codec byte. So any part of an incompressible chunk can be read by itself.

use std::ops::Range;

use fastcdc::v2020::FastCDC;
use ndnseal_security::Hash;

use crate::frame::PREAMBLE_LEN;
use crate::{Error, chunk};

/// No pack is longer.
pub const MAX_LEN: u32 = 64 << 20;
/// No pack has more chunks, so no table is over 640 KiB.
pub const MAX_CHUNKS: usize = 1 << 14;

/// A chunk's hash, its length and its stored length.
const ENTRY_LEN: usize = size_of::<Hash>() + 8;
const COUNT_LEN: usize = 4;

/// The least, usual and greatest length of a listing's chunks. They are small because every change
/// to a directory changes its listing, whose hashes do not compress.
const LISTING_LENS: [usize; 3] = [8 << 10, 16 << 10, 64 << 10];

/// Where a chunk is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ChunkRef {
    /// The id of its pack.
    pub pack: Hash,
    /// The length of that pack, which says where its table is.
    pub pack_len: u32,
    /// Where it starts in the pack.
    pub offset: u32,
    /// The bytes that it takes there. They are compressed if they are fewer than `len`.
    pub stored_len: u32,
    /// The bytes of content that it holds.
    pub len: u32,
}

impl ChunkRef {
    /// The size of an entry of a chunk map.
    pub const ENCODED_LEN: usize = size_of::<Hash>() + 16;

    /// Its bytes in the pack.
    pub fn stored(&self) -> Range<u64> {
        self.offset.into()..u64::from(self.offset) + u64::from(self.stored_len)
    }

    /// Appends its entry of a chunk map.
    pub fn encode(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.pack);
        let numbers = [self.pack_len, self.offset, self.stored_len, self.len];
        out.extend_from_slice(numbers.map(u32::to_be_bytes).as_flattened());
    }

    /// Decodes an entry, and refuses one that is past the limits or outside its pack.
    pub fn decode(entry: &[u8; Self::ENCODED_LEN]) -> Result<Self, Error> {
        let (pack, [pack_len, offset, stored_len, len]) = hash_and_numbers(entry);
        Self { pack, pack_len, offset, stored_len, len }.checked()
    }

    fn checked(self) -> Result<Self, Error> {
        let is_valid = (1..=self.len).contains(&self.stored_len)
            && self.len as usize <= chunk::MAX_LEN
            && self.stored().end <= self.pack_len.into()
            && self.pack_len <= MAX_LEN;
        if is_valid { Ok(self) } else { Err(Error::Damaged) }
    }
}

/// As [`chunk::cut`], for the listing of a directory.
pub fn cut_listing(listing: &[u8]) -> usize {
    let [least, usual, greatest] = LISTING_LENS;
    FastCDC::new(listing, least, usual, greatest).cut(0, listing.len()).1
}

/// Fills `chunk` from its `stored` bytes.
pub fn decode_chunk(stored: &[u8], chunk: &mut [u8]) -> Result<(), Error> {
    if stored.len() != chunk.len() {
        return chunk::decode(stored, chunk);
    }
    chunk.copy_from_slice(stored);
    Ok(())
}

/// The bytes of a pack of `count` chunks that are not those of a chunk.
pub fn overhead(count: usize) -> u64 {
    (PREAMBLE_LEN + count * ENTRY_LEN + COUNT_LEN) as u64
}

/// The end of the pack that holds `chunks`, each with the BLAKE3 hash of its content.
pub fn encode_table(chunks: &[(Hash, ChunkRef)]) -> Vec<u8> {
    let mut table = Vec::with_capacity(chunks.len() * ENTRY_LEN + COUNT_LEN);
    for (hash, chunk) in chunks {
        table.extend_from_slice(hash);
        table.extend_from_slice([chunk.stored_len, chunk.len].map(u32::to_be_bytes).as_flattened());
    }
    table.extend_from_slice(&(chunks.len() as u32).to_be_bytes());
    table
}

/// How many of its last bytes [`decode_table`] needs of the pack that ends in `tail`.
pub fn table_len(tail: &[u8]) -> Result<usize, Error> {
    let count = u32::from_be_bytes(*tail.last_chunk().ok_or(Error::Truncated)?) as usize;
    if count <= MAX_CHUNKS { Ok(count * ENTRY_LEN + COUNT_LEN) } else { Err(Error::Damaged) }
}

/// The chunks of the pack with this id and length, which ends in `tail`.
pub fn decode_table(
    pack: &Hash,
    pack_len: u32,
    tail: &[u8],
) -> Result<Vec<(Hash, ChunkRef)>, Error> {
    let start = tail.len().checked_sub(table_len(tail)?).ok_or(Error::Truncated)?;
    let mut chunks = Vec::new();
    let mut offset = PREAMBLE_LEN as u32;
    for entry in tail[start..].as_chunks::<ENTRY_LEN>().0 {
        let (hash, [stored_len, len]) = hash_and_numbers(entry);
        chunks.push((hash, ChunkRef { pack: *pack, pack_len, offset, stored_len, len }.checked()?));
        offset += stored_len;
    }
    let is_whole = offset as usize + (tail.len() - start) == pack_len as usize;
    if is_whole { Ok(chunks) } else { Err(Error::Damaged) }
}

/// Splits an entry that is a hash and `N` numbers of four bytes.
fn hash_and_numbers<const N: usize>(entry: &[u8]) -> (Hash, [u32; N]) {
    let (hash, numbers) = entry.split_first_chunk().expect("an entry starts with a hash");
    (*hash, std::array::from_fn(|at| u32::from_be_bytes(numbers.as_chunks().0[at])))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_decodes_to_its_chunks_and_no_damaged_length_passes() {
        let pack_len = overhead(2) as u32 + 107;
        let chunk =
            |offset, stored_len, len| ChunkRef { pack: [9; 32], pack_len, offset, stored_len, len };
        let chunks = [([1; 32], chunk(12, 100, 5000)), ([2; 32], chunk(112, 7, 7))];
        let table = encode_table(&chunks);
        let decode = |tail: &[u8]| decode_table(&[9; 32], pack_len, tail);
        assert_eq!(decode(&[&[0; 50], &table[..]].concat()).unwrap(), chunks);
        assert!(matches!(decode(&table[1..]), Err(Error::Truncated)));
        assert!(decode_table(&[9; 32], pack_len + 1, &table).is_err());

        // Each stored length, the top of a length, and the count.
        for at in (32..37).chain(72..77).chain(80..84) {
            let mut damaged = table.clone();
            damaged[at] ^= 0x80;
            assert!(decode(&damaged).is_err(), "{at}");
        }
    }
}
