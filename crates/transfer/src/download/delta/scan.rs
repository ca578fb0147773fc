//! Looking for blocks at every offset of old files.

use std::ops::Range;
use std::sync::OnceLock;

use rayon::prelude::*;

use super::files::OldFile;
use super::reuse_map::ReuseOrigin;
use crate::storage::len;
use ndnseal_format::delta::{Rolling, Sum};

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

    pub(super) fn place_of(&self, sum: Sum) -> Option<ReuseOrigin> {
        let &(file, offset) = self.places[self.position(sum)?].get()?;
        Some(ReuseOrigin::File(file, offset))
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
