//! The orders in which segments can be asked for.

use std::ops::Range;

use ndnseal_format::RangeSet;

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
    /// All of `segments`, in batches of at most `batch` that are each in this order.
    ///
    /// Its memory does not grow with their number.
    pub fn arrange(
        self,
        segments: &RangeSet,
        batch: u64,
        seed: u64,
    ) -> impl Iterator<Item = u64> + Send + use<> {
        // Each run's end, and how many segments there are up to it.
        let mut ends = Vec::new();
        let mut count = 0;
        for run in segments.iter() {
            count += run.end - run.start;
            ends.push((run.end, count));
        }
        let batches = (0..count.div_ceil(batch)).map(move |number| number * batch);
        let positions = batches.flat_map(move |first| {
            self.permute(first..count.min(first.saturating_add(batch)), seed ^ first)
        });
        positions.map(move |position| {
            let (end, count) = ends[ends.partition_point(|&(_, count)| count <= position)];
            end - (count - position)
        })
    }

    fn permute(self, positions: Range<u64>, seed: u64) -> Box<dyn Iterator<Item = u64> + Send> {
        match self {
            Self::Sequential => Box::new(positions),
            Self::Reverse => Box::new(positions.rev()),
            Self::Random => {
                let offsets = shuffled(positions.end - positions.start, seed);
                Box::new(offsets.map(move |offset| positions.start + offset))
            }
        }
    }
}

/// A permutation of `0..count`: a keyed bijection on the next power of two, less what falls outside.
fn shuffled(count: u64, seed: u64) -> impl Iterator<Item = u64> {
    let bits = count.next_power_of_two().ilog2();
    let mask = (1 << bits) - 1;
    let mut rng = fastrand::Rng::with_seed(seed);
    let keys: [u64; 4] = std::array::from_fn(|_| rng.u64(..));
    let round = move |value: u64, key: u64| {
        let value = value.wrapping_mul(key | 1).wrapping_add(key >> 32) & mask;
        value ^ value >> (bits / 2 + 1)
    };
    (0..=mask)
        .map(move |value| keys.into_iter().fold(value, round))
        .filter(move |&value| value < count)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_order_names_each_segment_once_and_keeps_to_its_batches() {
        for end in [10, 11, 12, 73, 74, 1000] {
            let expected: Vec<u64> = (3..4).chain(10..end).collect();
            let segments = [3..4, 10..end].into_iter().collect();
            for order in [Order::Sequential, Order::Reverse, Order::Random] {
                for batch in [1, 7, 1 << 32] {
                    let mut arranged: Vec<_> = order.arrange(&segments, batch, end).collect();
                    for batch in arranged.chunks_mut(batch as usize) {
                        batch.sort_unstable();
                    }
                    assert_eq!(arranged, expected);
                }
            }
        }
    }

    #[test]
    fn the_random_order_leaves_few_neighbours_together() {
        let order: Vec<_> = shuffled(10_000, 1).collect();
        assert!(order.windows(2).filter(|pair| pair[0].abs_diff(pair[1]) < 10).count() < 50);
    }
}
