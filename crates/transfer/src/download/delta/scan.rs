//! Looking for blocks at every offset of old files.

use std::ops::Range;
use std::sync::OnceLock;

use ndnseal_content::reader::len;
use ndnseal_format::delta::{Rolling, Sum};
use rayon::prelude::*;

use super::files::OldFile;

/// Read at once by one thread: within its L2 cache, and large beside the block that two share.
const CHUNK: u64 = 1 << 20;

/// The sums that are looked for, and where each has been seen.
pub(super) struct Sought {
    block_len: u64,
    /// Ascending and distinct.
    sums: Vec<Sum>,
    places: Vec<OnceLock<(usize, u64)>>,
    /// A bit for each value of a sum's top bits. Nearly every offset is turned away by it.
    filter: Vec<u64>,
    filter_bits: u32,
}

impl Sought {
    pub(super) fn new(block_len: u64, mut sums: Vec<Sum>) -> Self {
        sums.sort_unstable();
        sums.dedup();
        let filter_bits = (sums.len().next_power_of_two().ilog2() + 7).clamp(16, 28);
        let mut filter = vec![0; 1 << (filter_bits - 6)];
        for sum in &sums {
            let bit = sum.top_bits(filter_bits);
            filter[bit / 64] |= 1 << (bit % 64);
        }
        let places = vec![OnceLock::new(); sums.len()];
        Self { block_len, sums, places, filter, filter_bits }
    }

    /// Notes the blocks that start within `regions`, each the number of a file and bytes of it.
    pub(super) fn scan(&self, files: &[OldFile], regions: &[(usize, Range<u64>)]) {
        let chunks = regions.iter().flat_map(|(file, bytes)| {
            let starts = bytes.clone().step_by(CHUNK as usize);
            starts.map(|start| (*file, start..bytes.end.min(start + CHUNK)))
        });
        let chunks: Vec<_> = chunks.collect();
        chunks.into_par_iter().for_each_init(Vec::new, |buffer, (file, starts)| {
            buffer.resize(len(&starts) + self.block_len as usize - 1, 0);
            let read = files[file].open().map(|old| old.read_at(starts.start, buffer));
            self.scan_bytes(file, starts.start, &buffer[..read.unwrap_or(0)]);
        });
    }

    /// The place of each of `blocks`, which ascend. One beside its neighbour's is preferred to the
    /// scan's: repeated data makes a scan step over blocks, and regular data has equal sums.
    pub(super) fn places_of(
        &self,
        files: &[OldFile],
        blocks: &[(u64, Sum)],
    ) -> Vec<Option<(usize, u64)>> {
        let scanned = |&(_, sum): &(u64, Sum)| self.places[self.position(sum)?].get().copied();
        let mut places: Vec<_> = blocks.iter().map(scanned).collect();
        let mut buffer = vec![0; self.block_len as usize];
        let mut has_sum = |(file, offset): (usize, u64), sum| {
            let read = files[file].open().map(|old| old.read_at(offset, &mut buffer));
            read.is_ok_and(|len| len == buffer.len()) && Sum::of(&buffer) == sum
        };
        let followers = (1..blocks.len()).filter(|&at| blocks[at - 1].0 + 1 == blocks[at].0);
        for at in followers.clone() {
            let after = places[at - 1].map(|(file, offset)| (file, offset + self.block_len));
            if after != places[at] && after.is_some_and(|place| has_sum(place, blocks[at].1)) {
                places[at] = after;
            }
        }
        for at in followers.rev() {
            if let (None, Some((file, offset))) = (places[at - 1], places[at]) {
                let before = offset.checked_sub(self.block_len).map(|offset| (file, offset));
                places[at - 1] = before.filter(|&place| has_sum(place, blocks[at - 1].1));
            }
        }
        places
    }

    fn scan_bytes(&self, file: usize, offset: u64, bytes: &[u8]) {
        let rolling = Rolling::new(self.block_len as usize);
        let mut at = 0;
        loop {
            let mut position = None;
            let is_sought = |sum| {
                position = self.position(sum);
                position.is_some()
            };
            let (Some(skipped), Some(position)) = (rolling.find(&bytes[at..], is_sought), position)
            else {
                return;
            };
            self.places[position].get_or_init(|| (file, offset + (at + skipped) as u64));
            // The next block most likely follows at once.
            at += skipped + self.block_len as usize;
        }
    }

    #[inline]
    fn position(&self, sum: Sum) -> Option<usize> {
        let bit = sum.top_bits(self.filter_bits);
        if self.filter[bit / 64] >> (bit % 64) & 1 == 0 {
            return None;
        }
        self.sums.binary_search(&sum).ok()
    }
}
