//! The two numbers that describe a path: its rate, and its round trip when nothing queues.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// Rounds for which a rate is remembered: longer than from one probe to the next.
const RATE_ROUNDS: usize = 10;
/// A mean is taken over this many answers, or over this long if they are rare.
const MIN_SAMPLES: u32 = 8;
const MAX_SAMPLING: Duration = Duration::from_millis(500);

/// The greatest delivery rate of recent rounds, in bytes a second.
#[derive(Debug, Default)]
pub(super) struct RecentRates {
    rounds: VecDeque<f64>,
    greatest: f64,
}

impl RecentRates {
    pub(super) fn greatest(&self) -> f64 {
        self.greatest
    }

    /// Notes a rate of the round under way.
    pub(super) fn raise(&mut self, rate: f64) {
        self.greatest = self.greatest.max(rate);
    }

    /// Notes the greatest rate of a round that has ended, and forgets the oldest round.
    pub(super) fn push(&mut self, rate: f64) {
        self.rounds.truncate(RATE_ROUNDS - 1);
        self.rounds.push_front(rate);
        self.greatest = self.rounds.iter().copied().fold(0.0, f64::max);
    }

    /// Forgets all but `rate`.
    pub(super) fn reset(&mut self, rate: f64) {
        self.rounds.clear();
        self.push(rate);
    }
}

/// The mean of some round trips.
///
/// By Little's law, the rate times the *mean* round trip is what fills a path. The least round trip
/// would be that of the nearest cache, or of the luckiest packet on a link that repairs losses.
#[derive(Debug, Default)]
pub(super) struct MeanRtt {
    sum: Duration,
    count: u32,
    least: Duration,
    since: Option<Instant>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Times {
    pub(super) mean: Duration,
    pub(super) least: Duration,
}

impl MeanRtt {
    pub(super) fn add(&mut self, now: Instant, rtt: Duration) {
        self.least = if self.count == 0 { rtt } else { self.least.min(rtt) };
        self.sum += rtt;
        self.count += 1;
        self.since.get_or_insert(now);
    }

    pub(super) fn so_far(&self) -> Option<Duration> {
        self.sum.checked_div(self.count)
    }

    /// The mean, if there are enough samples for one. The next one then begins.
    pub(super) fn take(&mut self, now: Instant) -> Option<Times> {
        let is_ready = self.count >= MIN_SAMPLES || now >= self.since? + MAX_SAMPLING;
        if !is_ready {
            return None;
        }
        let taken = std::mem::take(self);
        Some(Times { mean: taken.so_far()?, least: taken.least })
    }
}
