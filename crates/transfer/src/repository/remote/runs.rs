//! Joins Interests for neighbouring segments into runs, and says which to fetch next. It does no I/O.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::time::{Duration, Instant};

use ndnseal_packet::{Interest, Name};
use ndnseal_security::{PublicationName, Role};

use crate::fetch::BURST;
use crate::storage::len;
use crate::web::Caches;

/// 8 MiB at the default size: what object stores advise for a range.
const MAX_RUN: usize = 1024;
/// Runs fetched at once. A few long ones fill a link, and short ones wait mostly for round trips.
const MAX_LONG: usize = 4;
const MAX_ACTIVE: usize = 8;
/// How long a short run may wait to grow, when Interests come slowly.
const LINGER: Duration = Duration::from_millis(250);
/// The latest runs that an Interest may extend: one for each fetch that takes turns with others.
const MAX_GROWING: usize = 64;

#[derive(Default)]
pub(super) struct Runs {
    /// For each version, the latest Interest for each segment that is waiting or being fetched.
    pending: Vec<(PublicationName, BTreeMap<u64, Interest>)>,
    waiting: VecDeque<Run>,
    active: Vec<Run>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Run {
    pub(super) version: PublicationName,
    pub(super) segments: Range<u64>,
    pub(super) caches: Caches,
    since: Instant,
}

impl Runs {
    /// Takes an Interest for a segment, and gives back any other.
    pub(super) fn push(&mut self, now: Instant, interest: Interest) -> Option<Interest> {
        let Some((position, index)) = self.place_of(interest.name()) else { return Some(interest) };
        let caches = if interest.must_be_fresh() { Caches::Bypassed } else { Caches::Allowed };
        let (version, interests) = &mut self.pending[position];
        if interests.insert(index, interest).is_some() {
            return None;
        }
        let mut growing = self.waiting.iter_mut().rev().take(MAX_GROWING);
        let is_beside = |run: &&mut Run| {
            let touches =
                run.segments.end == index || run.segments.start.checked_sub(1) == Some(index);
            touches && run.caches == caches && run.version == *version
        };
        match growing.find(is_beside) {
            Some(run) if run.segments.end == index => run.segments.end += 1,
            Some(run) => run.segments.start = index,
            None => {
                let version = version.clone();
                self.waiting.push_back(Run {
                    version,
                    segments: index..index + 1,
                    caches,
                    since: now,
                });
            }
        }
        None
    }

    /// The next run to fetch, if there is room for it. It counts as active until it is ended.
    pub(super) fn start(
        &mut self,
        now: Instant,
        will_grow: bool,
        one_at_a_time: bool,
    ) -> Option<Run> {
        if self.active.len() >= if one_at_a_time { 1 } else { MAX_ACTIVE } {
            return None;
        }
        let is_long = |run: &Run| len(&run.segments) >= BURST;
        let has_room = self.active.iter().filter(|run| is_long(run)).count() < MAX_LONG;
        let is_ready = |(position, run): (usize, &Run)| {
            let is_latest = position + 1 == self.waiting.len();
            let lingers = will_grow && is_latest && now < run.since + LINGER;
            if is_long(run) { has_room } else { !lingers }
        };
        let position = self.waiting.iter().enumerate().position(is_ready)?;
        let pending: usize = self.pending.iter().map(|(_, interests)| interests.len()).sum();
        let share = (pending / MAX_LONG).clamp(BURST, MAX_RUN);
        let mut run = self.waiting.remove(position)?;
        // What is left over is long enough for a request of its own.
        if len(&run.segments) >= share + BURST {
            let cut = run.segments.start + share as u64;
            self.waiting.insert(position, Run { segments: cut..run.segments.end, ..run.clone() });
            run.segments.end = cut;
        }
        self.active.push(run.clone());
        Some(run)
    }

    /// Takes the Interests for `segments` of `version`, which are now answered or refused.
    pub(super) fn settle(
        &mut self,
        version: &PublicationName,
        segments: Range<u64>,
    ) -> Vec<Interest> {
        let Some(position) = self.pending.iter().position(|(name, _)| name == version) else {
            return Vec::new();
        };
        let (_, interests) = &mut self.pending[position];
        let settled = segments.filter_map(|index| interests.remove(&index)).collect();
        if interests.is_empty() {
            self.pending.swap_remove(position);
        }
        settled
    }

    pub(super) fn end(&mut self, run: &Run) {
        if let Some(position) = self.active.iter().position(|other| other == run) {
            self.active.swap_remove(position);
        }
    }

    /// If `name` is a segment's: the position of its version in `pending`, and its index.
    fn place_of(&mut self, name: &Name) -> Option<(usize, u64)> {
        for (position, (version, _)) in self.pending.iter().enumerate() {
            if let Some(index) = version.segment_index(name) {
                return Some((position, index));
            }
        }
        let Role::Segment(version, index) = Role::of(name) else { return None };
        self.pending.push((version, BTreeMap::new()));
        Some((self.pending.len() - 1, index))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ask(runs: &mut Runs, now: Instant, segments: impl IntoIterator<Item = u64>) {
        let version = PublicationName::new("/a".parse().unwrap(), 1).unwrap();
        for index in segments {
            assert!(runs.push(now, Interest::builder(version.segment(index)).build()).is_none());
        }
    }

    fn started(runs: &mut Runs, now: Instant, will_grow: bool) -> Vec<(u64, u64)> {
        let runs = std::iter::from_fn(|| runs.start(now, will_grow, false));
        runs.map(|run| (run.segments.start, run.segments.end)).collect()
    }

    #[test]
    fn neighbours_are_joined_and_nothing_is_fetched_twice() {
        let mut runs = Runs::default();
        let now = Instant::now();
        ask(&mut runs, now, [0, 51, 1, 50, 1, 2]);
        assert_eq!(started(&mut runs, now, false), [(0, 3), (50, 52)]);
        ask(&mut runs, now, [2, 3]);
        assert_eq!(started(&mut runs, now, false), [(3, 4)]);
    }

    #[test]
    fn a_long_run_is_shared_by_four_requests_and_a_short_one_passes_them() {
        let mut runs = Runs::default();
        let now = Instant::now();
        ask(&mut runs, now, (0..8000).chain([9000]));
        let expected = [(0, 1024), (1024, 2048), (2048, 3072), (3072, 4096), (9000, 9001)];
        assert_eq!(started(&mut runs, now, false), expected);
    }

    #[test]
    fn a_trickle_of_interests_is_gathered_for_a_while() {
        let mut runs = Runs::default();
        let now = Instant::now();
        ask(&mut runs, now, 0..2);
        assert_eq!(started(&mut runs, now, true), []);
        ask(&mut runs, now, 2..9);
        assert_eq!(started(&mut runs, now + LINGER, true), [(0, 9)]);
    }
}
