//! Sets of bytes and of segments.

use std::collections::BTreeMap;
use std::ops::Range;

/// Ascending ranges, none empty and no two touching.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Runs(Vec<Range<u64>>);

impl Runs {
    pub(crate) fn iter(&self) -> impl Iterator<Item = Range<u64>> + Clone {
        self.0.iter().cloned()
    }

    pub(crate) fn len(&self) -> u64 {
        self.iter().map(|run| run.end - run.start).sum()
    }

    pub(crate) fn contains(&self, index: u64) -> bool {
        self.first_in(index..index + 1).is_some()
    }

    pub(crate) fn first_in(&self, range: Range<u64>) -> Option<u64> {
        self.within(range).next().map(|run| run.start)
    }

    /// The lowest `count` members.
    pub(crate) fn first(&self, count: u64) -> Self {
        let mut left = count;
        let take = |run: Range<u64>| {
            let taken = left.min(run.end - run.start);
            left -= taken;
            run.start..run.start + taken
        };
        self.iter().map(take).collect()
    }

    pub(crate) fn intersection(&self, other: &Self) -> Self {
        self.iter().flat_map(|run| other.within(run)).collect()
    }

    pub(crate) fn without(&self, other: &Self) -> Self {
        let starts = [0].into_iter().chain(other.iter().map(|run| run.end));
        let ends = other.iter().map(|run| run.start).chain([u64::MAX]);
        let gaps = starts.zip(ends).map(|(start, end)| start..end);
        self.intersection(&gaps.collect())
    }

    fn within(&self, range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let first = self.0.partition_point(|run| run.end <= range.start);
        let cut = move |run: &Range<u64>| run.start.max(range.start)..run.end.min(range.end);
        self.0[first..].iter().map(cut).take_while(|run| !run.is_empty())
    }
}

impl From<Range<u64>> for Runs {
    fn from(range: Range<u64>) -> Self {
        std::iter::once(range).collect()
    }
}

/// The ranges must come in the order of their starts, but for empty ones.
impl FromIterator<Range<u64>> for Runs {
    fn from_iter<I: IntoIterator<Item = Range<u64>>>(ranges: I) -> Self {
        let mut runs: Vec<Range<u64>> = Vec::new();
        for range in ranges.into_iter().filter(|range| !range.is_empty()) {
            match runs.last_mut() {
                Some(last) if last.end >= range.start => last.end = last.end.max(range.end),
                _ => runs.push(range),
            }
        }
        Self(runs)
    }
}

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

    pub(crate) fn contains(&self, index: u64) -> bool {
        self.words.get(&(index / 64)).is_some_and(|word| word >> (index % 64) & 1 == 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn runs(bits: u64) -> Runs {
        (0..64).filter(|bit| bits >> bit & 1 == 1).map(|bit| bit..bit + 1).collect()
    }

    #[test]
    fn runs_behave_as_bit_sets_do() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let (a, b) = (rng.u64(..), rng.u64(..) & rng.u64(..));
            assert_eq!(runs(a).intersection(&runs(b)), runs(a & b));
            assert_eq!(runs(a).without(&runs(b)), runs(a & !b));
            assert_eq!(runs(a).len(), u64::from(a.count_ones()));
            let first = (9..13).find(|bit| b >> bit & 1 == 1);
            assert_eq!(runs(b).first_in(9..13), first);
        }
    }
}
