//! Sets of byte offsets and of segment numbers.

use std::ops::Range;

/// A set of integers, kept as ascending ranges, none empty and no two touching.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RangeSet(Vec<Range<u64>>);

impl RangeSet {
    /// The ranges, from the lowest.
    pub fn iter(&self) -> impl Iterator<Item = Range<u64>> + Clone {
        self.0.iter().cloned()
    }

    /// The number of members.
    pub fn len(&self) -> u64 {
        self.iter().map(|run| run.end - run.start).sum()
    }

    /// True if there are no members.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// True if `index` is a member.
    pub fn contains(&self, index: u64) -> bool {
        self.first_in(index..index + 1).is_some()
    }

    /// The lowest member within `range`.
    pub fn first_in(&self, range: Range<u64>) -> Option<u64> {
        self.within(range).next().map(|run| run.start)
    }

    /// The lowest `count` members.
    pub fn first(&self, count: u64) -> Self {
        let mut left = count;
        let take = |run: Range<u64>| {
            let taken = left.min(run.end - run.start);
            left -= taken;
            run.start..run.start + taken
        };
        self.iter().map(take).collect()
    }

    /// The members of both sets.
    pub fn intersection(&self, other: &Self) -> Self {
        self.iter().flat_map(|run| other.within(run)).collect()
    }

    /// The members of either set.
    pub fn union(&self, other: &Self) -> Self {
        self.iter().chain(other.iter()).collect()
    }

    /// The members that `other` lacks.
    pub fn without(&self, other: &Self) -> Self {
        let starts = [0].into_iter().chain(other.iter().map(|run| run.end));
        let ends = other.iter().map(|run| run.start).chain([u64::MAX]);
        let gaps = starts.zip(ends).map(|(start, end)| start..end);
        self.intersection(&gaps.collect())
    }

    /// The parts of the ranges that lie within `range`.
    pub fn within(&self, range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let first = self.0.partition_point(|run| run.end <= range.start);
        let cut = move |run: &Range<u64>| run.start.max(range.start)..run.end.min(range.end);
        self.0[first..].iter().map(cut).take_while(|run| !run.is_empty())
    }
}

impl From<Range<u64>> for RangeSet {
    fn from(range: Range<u64>) -> Self {
        std::iter::once(range).collect()
    }
}

/// The ranges may overlap and come in any order. In ascending order they take linear time.
impl FromIterator<Range<u64>> for RangeSet {
    fn from_iter<I: IntoIterator<Item = Range<u64>>>(ranges: I) -> Self {
        let mut runs: Vec<Range<u64>> = Vec::new();
        for range in ranges.into_iter().filter(|range| !range.is_empty()) {
            if !runs.last_mut().is_some_and(|last| absorb(last, &range)) {
                runs.push(range);
            }
        }
        runs.sort_by_key(|run| run.start);
        runs.dedup_by(|next, last| absorb(last, next));
        Self(runs)
    }
}

/// Extends `run` over `next` if `next` starts within it or at its end, and returns whether it did.
fn absorb(run: &mut Range<u64>, next: &Range<u64>) -> bool {
    let touches = (run.start..=run.end).contains(&next.start);
    if touches {
        run.end = run.end.max(next.end);
    }
    touches
}

#[cfg(test)]
mod tests {
    use super::*;

    fn runs(bits: u64) -> RangeSet {
        (0..64).filter(|bit| bits >> bit & 1 == 1).map(|bit| bit..bit + 1).collect()
    }

    #[test]
    fn range_sets_behave_as_bit_sets_do() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let (a, b) = (rng.u64(..), rng.u64(..) & rng.u64(..));
            assert_eq!(runs(a).intersection(&runs(b)), runs(a & b));
            assert_eq!(runs(a).union(&runs(b)), runs(a | b));
            assert_eq!(runs(a).without(&runs(b)), runs(a & !b));
            assert_eq!(runs(a).len(), u64::from(a.count_ones()));
            let first = (9..13).find(|bit| b >> bit & 1 == 1);
            assert_eq!(runs(b).first_in(9..13), first);
        }
    }
}
