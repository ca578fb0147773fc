//! How much one source is given, by all fetches together.
//!
//! The window need only keep the source busy, and keep a slow one from holding much that others
//! could bring.

use std::time::Duration;

use web_time::Instant;

use crate::fetch::trace::Sample;

/// Shorter ranges cost more in round trips than in bytes.
pub(super) const MIN_RANGE: usize = 1 << 20;
/// Object stores advise 8 to 16 MiB for a range.
pub(super) const MAX_RANGE: usize = 12 << 20;
/// A few long ranges at once fill a link.
const RANGES_IN_WINDOW: usize = 2;
const MIN_WINDOW: usize = 2 * MIN_RANGE;
/// 1 Gbit/s over 250 ms.
const MAX_WINDOW: usize = 32 << 20;
/// The window is what came in this time, or in this many of the least round trip if that is longer.
const MIN_PERIOD: Duration = Duration::from_millis(500);
const PERIOD_ROUND_TRIPS: u32 = 4;
/// A read that is silent for this long, and for three of its source's recent waits, has stalled.
const MIN_STALL: Duration = Duration::from_secs(1);
/// Forgeries after which a source is used only if there is no better one.
const MAX_FORGERIES: u64 = 3;

#[derive(Debug, Default)]
pub(super) struct SourceLoad {
    capacity: usize,
    reads: usize,
    /// The bytes that those reads have yet to deliver.
    in_flight: usize,
    /// The bytes that came in this period and in the one before.
    delivered: [usize; 2],
    period_start: Option<Instant>,
    /// From the start of a read to its first batch.
    least_rtt: Option<Duration>,
    /// The longest recent wait for a batch.
    slowest: Duration,
    longest_stall: Duration,
    /// True from a stall until the next delivery, so that later fetches start with other sources.
    pub(super) is_silent: bool,
    pub(super) forgeries: u64,
    /// The counts since the last sample was taken.
    sample: Sample,
}

impl SourceLoad {
    /// However slow the source seems, a stall is noticed well before a fetch gives up at `timeout`.
    pub(super) fn new(timeout: Duration) -> Self {
        Self { longest_stall: timeout / 4, ..Self::default() }
    }

    /// Forgets the reads, which are then added again.
    pub(super) fn reset(&mut self, capacity: usize) {
        // A source that is down still gets one read, which succeeds if it comes back.
        (self.capacity, self.reads, self.in_flight) = (capacity.max(1), 0, 0);
    }

    pub(super) fn add(&mut self, bytes: usize) {
        self.reads += 1;
        self.in_flight += bytes;
    }

    pub(super) fn takes_read(&self) -> bool {
        self.reads < self.capacity
    }

    /// The share of the window in use, in thousandths.
    pub(super) fn usage(&self) -> usize {
        self.in_flight / (self.window() / 1000)
    }

    pub(super) fn is_full(&self) -> bool {
        self.in_flight >= self.window()
    }

    pub(super) fn window(&self) -> usize {
        MAX_WINDOW.min(MIN_WINDOW.saturating_add(self.delivered[0].max(self.delivered[1])))
    }

    /// The bytes to ask for in one read.
    pub(super) fn range_len(&self) -> usize {
        (self.window() / RANGES_IN_WINDOW).clamp(MIN_RANGE, MAX_RANGE)
    }

    /// Whether it delivers more than twice what `other` does. An untried source is assumed to.
    pub(super) fn outpaces(&self, other: &Self) -> bool {
        let rate = |it: &Self| it.delivered[0].max(it.delivered[1]);
        other.period_start.is_some()
            && (self.period_start.is_none() || rate(self) / 2 > rate(other))
    }

    pub(super) fn stall_time(&self) -> Duration {
        (self.slowest * 3).max(MIN_STALL).min(self.longest_stall)
    }

    pub(super) fn is_forging(&self) -> bool {
        self.forgeries >= MAX_FORGERIES
    }

    /// Notes so many `bytes`, for which a read has `waited`.
    pub(super) fn on_batch(
        &mut self,
        now: Instant,
        bytes: usize,
        waited: Duration,
        is_first: bool,
    ) {
        self.is_silent = false;
        self.slowest = waited.max(self.slowest * 7 / 8);
        if is_first {
            self.least_rtt = Some(self.least_rtt.map_or(waited, |least| least.min(waited)));
        }
        let period = MIN_PERIOD.max(self.least_rtt.unwrap_or_default() * PERIOD_ROUND_TRIPS);
        if now > *self.period_start.get_or_insert(now) + period {
            self.delivered = [0, self.delivered[0]];
            self.period_start = Some(now);
        }
        self.delivered[0] = self.delivered[0].saturating_add(bytes);
        self.sample.bytes += bytes as u64;
    }

    pub(super) fn on_stall(&mut self) {
        self.is_silent = true;
        self.sample.timeouts += 1;
    }

    /// The present state, and the counts since the last call.
    pub(super) fn take_sample(&mut self) -> Sample {
        Sample {
            phase: "ranges",
            window: self.window() as u64,
            in_flight: self.in_flight as u64,
            rtt: self.least_rtt.unwrap_or_default(),
            slowest_rtt: self.slowest,
            ..std::mem::take(&mut self.sample)
        }
    }
}
