//! A set of segment numbers that grows one at a time.

use std::collections::BTreeMap;

/// A sparse bit set, so that a short range of a huge file costs little.
#[derive(Clone, Debug, Default)]
pub(crate) struct SegmentSet {
    words: BTreeMap<u64, u64>,
}

impl SegmentSet {
    /// Returns whether `index` is new.
    pub(crate) fn insert(&mut self, index: u64) -> bool {
        let word = self.words.entry(index / 64).or_default();
        let is_new = *word >> (index % 64) & 1 == 0;
        *word |= 1 << (index % 64);
        is_new
    }

    /// The members, from the lowest.
    pub(crate) fn iter(&self) -> impl Iterator<Item = u64> {
        self.words.iter().flat_map(|(&at, &word)| {
            (0..64).filter(move |bit| word >> bit & 1 == 1).map(move |bit| at * 64 + bit)
        })
    }

    pub(crate) fn contains(&self, index: u64) -> bool {
        self.words.get(&(index / 64)).is_some_and(|word| word >> (index % 64) & 1 == 1)
    }
}
