//! Sets of segments, and the orders in which they can be asked for.

use std::collections::BTreeMap;
use std::ops::Range;

/// The order in which segments are asked for. Each is verified on arrival in any case.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Order {
    /// First to last, which is the fastest.
    #[default]
    Sequential,
    /// Last to first.
    Reverse,
    /// Shuffled.
    Random,
}

impl Order {
    /// All segments of `runs`, in this order, in memory that does not grow with their number.
    pub(super) fn arrange(
        self,
        runs: Vec<Range<u64>>,
        seed: u64,
    ) -> impl Iterator<Item = u64> + Send {
        let mut count = 0;
        let ends: Vec<u64> = runs
            .iter()
            .map(|run| {
                count += run.end - run.start;
                count
            })
            .collect();
        let positions: Box<dyn Iterator<Item = u64> + Send> = match self {
            Self::Sequential => Box::new(0..count),
            Self::Reverse => Box::new((0..count).rev()),
            Self::Random => Box::new(shuffled(count, seed)),
        };
        positions.map(move |position| {
            let run = ends.partition_point(|&end| end <= position);
            runs[run].end - (ends[run] - position)
        })
    }

    /// `segments` in batches of `batch`, each in this order: all the disorder that a pipe's buffer can take.
    pub(super) fn within_batches(
        self,
        segments: Range<u64>,
        batch: u64,
        seed: u64,
    ) -> impl Iterator<Item = u64> + Send {
        let (batch, end) = (batch.max(1), segments.end);
        segments.step_by(batch as usize).flat_map(move |first| {
            self.arrange(std::iter::once(first..end.min(first + batch)).collect(), seed ^ first)
        })
    }
}

/// A permutation of `0..count`: a keyed bijection on the next power of two, less what falls outside.
fn shuffled(count: u64, seed: u64) -> impl Iterator<Item = u64> {
    let bits = count.next_power_of_two().ilog2();
    let (mask, mut rng) = ((1 << bits) - 1, fastrand::Rng::with_seed(seed));
    let keys: [u64; 4] = std::array::from_fn(|_| rng.u64(..));
    let round = move |value: u64, key: u64| {
        let value = value.wrapping_mul(key | 1).wrapping_add(key >> 32) & mask;
        value ^ value >> (bits / 2 + 1)
    };
    (0..=mask)
        .map(move |value| keys.into_iter().fold(value, round))
        .filter(move |&value| value < count)
}

/// Joins ascending `ranges` that touch or overlap, and drops empty ones.
pub(super) fn merged(ranges: impl IntoIterator<Item = Range<u64>>) -> Vec<Range<u64>> {
    let mut runs: Vec<Range<u64>> = Vec::new();
    for range in ranges.into_iter().filter(|range| !range.is_empty()) {
        match runs.last_mut() {
            Some(last) if last.end >= range.start => last.end = last.end.max(range.end),
            _ => runs.push(range),
        }
    }
    runs
}

/// A sparse bit set, so that a short range of a huge file costs little.
#[derive(Clone, Debug, Default)]
pub(super) struct SegmentSet {
    words: BTreeMap<u64, u64>,
    len: u64,
}

impl SegmentSet {
    /// Returns whether `index` is new.
    pub(super) fn insert(&mut self, index: u64) -> bool {
        let word = self.words.entry(index / 64).or_default();
        let is_new = *word >> (index % 64) & 1 == 0;
        *word |= 1 << (index % 64);
        self.len += u64::from(is_new);
        is_new
    }

    pub(super) fn contains(&self, index: u64) -> bool {
        self.words.get(&(index / 64)).is_some_and(|word| word >> (index % 64) & 1 == 1)
    }

    pub(super) fn len(&self) -> u64 {
        self.len
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_order_names_each_segment_once() {
        for end in [10, 11, 12, 73, 74, 1000] {
            let expected: Vec<u64> = (3..4).chain(10..end).collect();
            for order in [Order::Sequential, Order::Reverse, Order::Random] {
                let mut arranged: Vec<_> = order.arrange(vec![3..4, 10..end], end).collect();
                arranged.sort_unstable();
                assert_eq!(arranged, expected);
            }
        }
    }

    #[test]
    fn the_random_order_leaves_few_neighbours_together() {
        let order: Vec<_> = shuffled(10_000, 1).collect();
        assert!(order.windows(2).filter(|pair| pair[0].abs_diff(pair[1]) < 10).count() < 50);
    }
}
