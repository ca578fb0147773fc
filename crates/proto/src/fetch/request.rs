//! One fetch: the segments it wants, those it holds, and its share of memory.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use ndnseal_security::VerifiedSegment;
use web_time::Instant;

use super::stats::{FetchStats, Limit, LimitTimes};
use crate::Error;

/// Segments that a fetch may ask for even if idle fetches hold the whole window: 256 KiB at the
/// default size, or 40 Mbit/s over 50 ms.
const RESERVE: usize = 32;

/// Segments fetched ahead of a busy reader on any path: 10 ms at the speed of a Unix socket.
const MIN_READ_AHEAD: usize = 1024;

/// The segments that one read of a socket brings.
const USUAL_BATCH: usize = 32;

/// The refusals that are kept for a reader who shows them.
const MAX_REFUSED: usize = 1024;

/// Segment numbers, in the order in which to ask for them.
pub type Segments = Box<dyn Iterator<Item = u64> + Send>;

/// One reader's side of a [`Scheduler`](super::Scheduler).
#[derive(Default)]
pub struct FetchRequest {
    /// The number of segments in the publication.
    count: u64,
    /// What is to be asked for, in order: the spans that were looked at ahead, `next`, and the rest.
    spans: VecDeque<Range<u64>>,
    /// The number of segments in `spans`.
    ahead: usize,
    next: Option<u64>,
    wanted: VecDeque<Segments>,
    /// Segments asked for and not verified yet.
    pub(super) outstanding: usize,
    /// Verified segments that have not been released.
    held: usize,
    verified: Vec<VerifiedSegment>,
    refused: Vec<u64>,
    /// Whether the reader has taken all there is and waits for more. What such a reader still
    /// holds, it cannot release until more comes.
    pub is_reader_waiting: bool,
    /// When the wait that ends in a timeout began.
    waiting_since: Option<Instant>,
    /// Among equals, the fetch whose last turn is longest ago goes first.
    pub(super) last_turn: u64,
    pub(super) failure: Option<Error>,
    pub(super) stats: FetchStats,
    limits: LimitTimes,
}

/// The memory that all fetches share, in segments.
#[derive(Clone, Copy, Debug)]
pub(super) struct Budget {
    pub(super) bound: usize,
    pub(super) used: usize,
    /// How far a fetch gets ahead of a reader that is busy or idle.
    pub(super) read_ahead: usize,
}

impl Budget {
    /// For `requests` whose sources can have so many segments `in_flight`.
    pub(super) fn new<'a>(
        bound: usize,
        requests: impl Iterator<Item = &'a FetchRequest>,
        in_flight: usize,
    ) -> Self {
        Self {
            bound,
            used: requests.map(FetchRequest::size).sum(),
            read_ahead: MIN_READ_AHEAD.max(in_flight),
        }
    }
}

impl FetchRequest {
    pub(super) fn new(count: u64) -> Self {
        Self { count, ..Self::default() }
    }

    /// Adds segments to fetch. Numbers past the end are skipped.
    pub fn want(&mut self, segments: Segments) {
        self.wanted.push_back(segments);
        if self.next.is_none() {
            self.take_next();
        }
    }

    /// Says that `count` verified segments no longer count against the window.
    pub fn release(&mut self, count: usize) {
        self.held = self.held.saturating_sub(count);
    }

    /// The segments verified since the last call, in order of arrival.
    pub fn take_verified(&mut self) -> Vec<VerifiedSegment> {
        std::mem::take(&mut self.verified)
    }

    /// Appends the numbers of the segments of which a copy has been refused since the last call.
    /// Past 1,024 in `out` the rest are dropped.
    pub fn take_refused(&mut self, out: &mut Vec<u64>) {
        out.extend(self.refused.drain(..).take(MAX_REFUSED.saturating_sub(out.len())));
    }

    pub(super) fn note_refused(&mut self, index: u64) {
        if self.refused.len() < MAX_REFUSED {
            self.refused.push(index);
        }
    }

    /// Why the fetch has ended, if it has.
    pub fn take_failure(&mut self) -> Option<Error> {
        self.failure.take()
    }

    pub(super) fn stats(&self) -> FetchStats {
        FetchStats { limit: self.limits.longest(), ..self.stats }
    }

    /// The segments that count against the window.
    pub(super) fn size(&self) -> usize {
        self.outstanding + self.held
    }

    pub(super) fn can_ask(&self, budget: &Budget) -> bool {
        self.wants_more() && self.lack_of_memory(budget).is_none()
    }

    /// Why the next segment cannot be asked for, if there is one and memory is the reason.
    pub(super) fn lack_of_memory(&self, budget: &Budget) -> Option<Limit> {
        if !self.wants_more() {
            return None;
        }
        let is_shared_room = budget.used < budget.bound;
        let has_room = if self.is_reader_waiting {
            is_shared_room || self.outstanding < RESERVE
        } else {
            is_shared_room && self.size() < budget.read_ahead || self.size() < RESERVE
        };
        if has_room && self.size() < budget.bound {
            None
        } else if self.is_reader_waiting || self.outstanding > self.held {
            Some(Limit::Window)
        } else {
            Some(Limit::Output)
        }
    }

    /// Whether more is wanted, and the reader has at least `slack` segments to go on with.
    pub(super) fn can_wait(&self, slack: usize) -> bool {
        let to_go_on_with = if self.is_reader_waiting { self.outstanding } else { self.size() };
        self.wants_more() && to_go_on_with >= slack
    }

    /// Takes the next segment to ask for.
    pub(super) fn advance(&mut self) -> Option<u64> {
        let Some(span) = self.spans.front_mut() else { return self.take_next() };
        let index = span.next();
        if span.is_empty() {
            self.spans.pop_front();
        }
        self.ahead -= 1;
        index
    }

    /// Looks at one more span: `most` consecutive segments or fewer, up to a multiple of `boundary`.
    pub(super) fn look_ahead(&mut self, most: u64, boundary: u64) -> Option<Range<u64>> {
        let start = self.take_next()?;
        let limit = (start + most).min((start + 1).next_multiple_of(boundary));
        let mut end = start + 1;
        while end < limit && self.next == Some(end) {
            self.take_next();
            end += 1;
        }
        self.ahead += (end - start) as usize;
        self.spans.push_back(start..end);
        Some(start..end)
    }

    /// The number of segments that have been looked at and not asked for.
    pub(super) fn ahead(&self) -> usize {
        self.ahead
    }

    /// What is left of the first span that has been looked at.
    pub(super) fn next_span(&self) -> Option<&Range<u64>> {
        self.spans.front()
    }

    fn wants_more(&self) -> bool {
        self.ahead > 0 || self.next.is_some()
    }

    fn take_next(&mut self) -> Option<u64> {
        let taken = self.next.take();
        while self.next.is_none()
            && let Some(segments) = self.wanted.front_mut()
        {
            self.next = segments.find(|&index| index < self.count);
            if self.next.is_none() {
                self.wanted.pop_front();
            }
        }
        taken
    }

    pub(super) fn deliver(&mut self, segment: VerifiedSegment) {
        if self.verified.is_empty() {
            self.verified.reserve(self.outstanding.min(USUAL_BATCH));
        }
        self.outstanding -= 1;
        self.held += 1;
        self.stats.segments_fetched += 1;
        self.waiting_since = None;
        self.verified.push(segment);
    }

    pub(super) fn clear(&mut self) {
        self.spans.clear();
        self.ahead = 0;
        self.next = None;
        self.wanted.clear();
        self.outstanding = 0;
        self.waiting_since = None;
    }

    /// Restarts the timeout of a fetch that no source owes anything, or whose bytes are coming.
    pub(super) fn await_turn(&mut self) {
        self.waiting_since = None;
    }

    /// Notes what the fetch is waiting for, now that no more can be asked. `network` is what holds
    /// its sources back, and `progress` is when any fetch last advanced.
    pub(super) fn note_limit(
        &mut self,
        now: Instant,
        progress: Option<Instant>,
        budget: &Budget,
        network: Limit,
        is_rate_limited: bool,
    ) {
        self.update_clock(now, progress, budget);
        let memory = self.lack_of_memory(budget);
        let limit = if !self.is_active() {
            memory.unwrap_or(Limit::Nothing)
        } else if network == Limit::Silence {
            network
        } else if is_rate_limited {
            Limit::RateLimit
        } else if self.can_ask(budget) {
            network
        } else {
            memory.unwrap_or(Limit::RoundTrips)
        };
        self.limits.enter(now, limit);
    }

    /// Runs the timeout only while the network owes an answer. A fetch that awaits its turn is
    /// owed none as long as others make progress, which they last did at `progress`.
    fn update_clock(&mut self, now: Instant, progress: Option<Instant>, budget: &Budget) {
        if self.outstanding > 0 {
            self.waiting_since.get_or_insert(now);
        } else if self.can_ask(budget) {
            self.waiting_since = self.waiting_since.or(Some(now)).max(progress);
        } else {
            self.waiting_since = None;
        }
    }

    pub(super) fn is_active(&self) -> bool {
        self.waiting_since.is_some()
    }

    pub(super) fn give_up_time(&self, timeout: Duration) -> Option<Instant> {
        self.waiting_since?.checked_add(timeout)
    }
}
