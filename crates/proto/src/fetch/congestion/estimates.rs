//! What is known of a path: its rate, its round trip when nothing queues, and whether it has a queue.

use std::collections::VecDeque;
use std::time::Duration;

use web_time::Instant;

/// Rounds for which a rate is remembered: longer than from one probe to the next.
const RATE_ROUNDS: usize = 10;
/// A mean is taken over this many answers, or over this long if they are rare.
const MIN_SAMPLES: u32 = 8;
const MAX_SAMPLING: Duration = Duration::from_millis(500);
/// Queueing under this is taken for noise, however short the path.
const QUEUEING_NOISE: Duration = Duration::from_millis(4);
/// The window cannot make round trips this many times the base. The answers come from further off.
const FURTHER: f64 = 2.5;
/// So many answers in a row that take this much longer than the base are from another path.
const FAR_RUN: u32 = 4;
const FAR_FACTOR: u32 = 8;
const FAR_MARGIN: Duration = Duration::from_millis(20);
/// The base is measured again after this long, or this many rounds if that is longer.
const BASE_LIFETIME: Duration = Duration::from_secs(10);
const BASE_ROUNDS: u32 = 64;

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
        self.rounds.push_front(rate);
        self.keep_latest(RATE_ROUNDS);
    }

    pub(super) fn keep_latest(&mut self, rounds: usize) {
        self.rounds.truncate(rounds);
        self.greatest = self.rounds.iter().copied().fold(0.0, f64::max);
    }
}

/// How long a path holds all its answers back at times, as TCP does while it repairs a loss.
#[derive(Debug, Default)]
pub(super) struct Stalls {
    /// When the newest Interest that has been answered was sent, and its round trip.
    newest: Option<(Instant, Duration)>,
    /// The longest stall of this round, and of each recent one.
    current: Duration,
    rounds: VecDeque<Duration>,
    usual: Duration,
}

impl Stalls {
    /// The second longest of recent rounds, since one may be only the pause of a process.
    pub(super) fn usual(&self) -> Duration {
        self.usual
    }

    /// Notes an answer. One that was overtaken has held back no other.
    pub(super) fn add(&mut self, sent: Instant, rtt: Duration) {
        let (newest, before) = self.newest.unwrap_or((sent, rtt));
        if sent >= newest {
            self.current = self.current.max(rtt.saturating_sub(before));
            self.newest = Some((sent, rtt));
        }
    }

    pub(super) fn end_round(&mut self) {
        self.rounds.truncate(RATE_ROUNDS - 1);
        self.rounds.push_front(std::mem::take(&mut self.current));
        let mut sorted = Vec::from_iter(self.rounds.iter().copied());
        sorted.sort_unstable();
        self.usual = sorted.into_iter().nth_back(1).unwrap_or_default();
    }
}

/// The round trips of a path.
///
/// By Little's law, the rate times the *mean* round trip is what fills it. The least round trip is
/// that of the nearest cache, or of the luckiest packet on a link that repairs losses. It serves to
/// show a queue: jitter and repairs delay some answers, but only a queue delays all.
#[derive(Debug, Default)]
pub(super) struct Delay {
    batch: AnswerBurst,
    /// The least mean and the least round trip of any batch, and when the mean was seen.
    base: Option<(Times, Instant)>,
    /// The last batch, if it was too slow for the base to be right.
    suspect: Option<Times>,
    /// The latest answers, if all of them were far too slow for it.
    far_run: AnswerBurst,
    is_queueing: bool,
    is_delayed: bool,
}

/// What a batch of round trips has shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Distance {
    Unchanged,
    /// A cache has run out, or a route has changed.
    Further,
}

#[derive(Debug, Default)]
struct AnswerBurst {
    sum: Duration,
    count: u32,
    least: Duration,
    since: Option<Instant>,
}

#[derive(Clone, Copy, Debug)]
struct Times {
    mean: Duration,
    least: Duration,
}

impl Delay {
    /// The mean round trip when nothing queues, or the best guess at it.
    pub(super) fn base(&self) -> Option<Duration> {
        self.base.map(|(base, _)| base.mean).or(self.batch.mean())
    }

    pub(super) fn is_measured(&self) -> bool {
        self.base.is_some()
    }

    pub(super) fn is_in_doubt(&self) -> bool {
        self.base.is_none() || self.suspect.is_some()
    }

    pub(super) fn is_stale(&self, now: Instant) -> bool {
        self.base.is_some_and(|(base, at)| now > at + BASE_LIFETIME.max(base.mean * BASE_ROUNDS))
    }

    pub(super) fn is_queueing(&self) -> bool {
        self.is_queueing
    }

    /// Whether answers are late on the whole, be it from a queue or from repairs.
    pub(super) fn is_delayed(&self) -> bool {
        self.is_delayed
    }

    pub(super) fn least(&self) -> Duration {
        self.base.map_or(Duration::ZERO, |(base, _)| base.least)
    }

    /// Notes a round trip. If that shows another path, all that was known is forgotten.
    pub(super) fn add(&mut self, now: Instant, rtt: Duration) -> Distance {
        if self.base().is_none_or(|base| rtt < base * FAR_FACTOR + FAR_MARGIN) {
            self.far_run = AnswerBurst::default();
            self.batch.add(now, rtt);
            return Distance::Unchanged;
        }
        self.far_run.add(now, rtt);
        if self.far_run.count < FAR_RUN {
            return Distance::Unchanged;
        }
        let least = self.far_run.least;
        *self = Self { base: Some((Times { mean: least, least }, now)), ..Self::default() };
        Distance::Further
    }

    pub(super) fn discard_batch(&mut self) {
        self.batch = AnswerBurst::default();
    }

    /// Judges the batch, if it is complete. A congestion mark explains any delay as a queue.
    pub(super) fn update(&mut self, now: Instant, is_marked: bool) -> Distance {
        let Some(times) = self.batch.take(now) else { return Distance::Unchanged };
        let (base, seen) = self.base.get_or_insert((times, now));
        base.least = base.least.min(times.least);
        if times.mean < base.mean {
            base.mean = times.mean;
            *seen = now;
        }
        let previous = self.suspect.take();
        if is_marked || times.mean < base.mean.mul_f64(FURTHER) + 2 * QUEUEING_NOISE {
            self.is_queueing = times.least > base.least + QUEUEING_NOISE.max(base.least / 4);
            self.is_delayed = times.mean > base.least + QUEUEING_NOISE.max(base.least / 8);
            return Distance::Unchanged;
        }
        self.is_queueing = false;
        self.is_delayed = false;
        // Once may be a pause of the producer's.
        let Some(previous) = previous else {
            self.suspect = Some(times);
            return Distance::Unchanged;
        };
        base.mean = times.mean.min(previous.mean);
        base.least = times.least.min(previous.least);
        *seen = now;
        Distance::Further
    }

    /// Takes the batch for the base, if it is complete. The caller has emptied its share of the queue.
    pub(super) fn remeasure(&mut self, now: Instant) -> bool {
        let Some(mut times) = self.batch.take(now) else { return false };
        // What remains may be another flow's queue, so the least round trip rises only slowly.
        if let Some((base, _)) = self.base {
            times.least = times.least.min(base.least * 17 / 16 + QUEUEING_NOISE / 4);
        }
        self.base = Some((times, now));
        true
    }
}

impl AnswerBurst {
    fn add(&mut self, now: Instant, rtt: Duration) {
        self.least = if self.count == 0 { rtt } else { self.least.min(rtt) };
        self.sum += rtt;
        self.count += 1;
        self.since.get_or_insert(now);
    }

    fn mean(&self) -> Option<Duration> {
        self.sum.checked_div(self.count)
    }

    fn take(&mut self, now: Instant) -> Option<Times> {
        if self.count < MIN_SAMPLES && now < self.since? + MAX_SAMPLING {
            return None;
        }
        let taken = std::mem::take(self);
        Some(Times { mean: taken.mean()?, least: taken.least })
    }
}
