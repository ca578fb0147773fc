//! How long an answer may take.
//!
//! Answers come from several distances, so a mean and a variance describe none of them. A late
//! answer is judged by the slowest of the recent ones.

use std::time::Duration;

use web_time::Instant;

/// RFC 6298's timeout before there is a sample.
const INITIAL_TIMEOUT: Duration = Duration::from_secs(1);
/// Linux's floor: above a scheduler's pauses, and short enough for a loss at the tail.
const MIN_TIMEOUT: Duration = Duration::from_millis(200);
/// Backing off stops here or at the first timeout, so that a source that comes back is noticed soon.
const MAX_BACKOFF: Duration = Duration::from_secs(2);
/// NFD drops a retransmission that comes sooner than this.
const MIN_LOSS_DELAY: Duration = Duration::from_millis(10);
/// What a producer behind a near cache is given, before any of its answers has been timed.
const MIN_PATIENT_DELAY: Duration = Duration::from_millis(120);
/// A slow answer is remembered for between one and two periods of this length, or of this many
/// round trips if that is longer.
const MIN_PERIOD: Duration = Duration::from_millis(500);
const PERIOD_ROUND_TRIPS: u32 = 4;
/// How many periods a real loss makes the next ones likely.
const LOSSY_PERIODS: u32 = 4;

#[derive(Clone, Debug)]
pub(super) struct Rtt {
    /// The slowest answers of this period and of the one before.
    slowest: [Duration; 2],
    /// `None` until a segment has been timed.
    period_start: Option<Instant>,
    lossy_until: Option<Instant>,
    longest_wait: Duration,
}

impl Rtt {
    /// However slow the path seems, there are several probes before a fetch gives up at `timeout`.
    pub(super) fn new(timeout: Duration) -> Self {
        Self {
            slowest: [Duration::ZERO; 2],
            period_start: None,
            lossy_until: None,
            longest_wait: (timeout / 4).max(INITIAL_TIMEOUT),
        }
    }

    pub(super) fn sample(&mut self, now: Instant, rtt: Duration) {
        let start = *self.period_start.get_or_insert(now);
        // One very slow answer, as after an outage, must not be remembered for as many of itself.
        if now > start + MIN_PERIOD.max(rtt * PERIOD_ROUND_TRIPS) {
            self.slowest = [Duration::ZERO, self.slowest[0]];
            self.period_start = Some(now);
        }
        self.hint(rtt);
    }

    /// Notes the round trip of a small packet, which a segment will take at least.
    pub(super) fn hint(&mut self, rtt: Duration) {
        self.slowest[0] = self.slowest[0].max(rtt);
    }

    /// Notes an answer that came `elapsed` after a retransmission.
    ///
    /// It may answer an earlier Interest, so the round trip is at least that. If it is on time,
    /// the first Interest was really lost.
    pub(super) fn sample_retransmission(&mut self, now: Instant, elapsed: Duration) {
        if (self.slowest() / 4..=self.quick_delay()).contains(&elapsed) && !self.is_lossy(now) {
            self.lossy_until = Some(now + self.period() * LOSSY_PERIODS);
        }
        self.hint(elapsed);
    }

    pub(super) fn is_measured(&self) -> bool {
        self.period_start.is_some()
    }

    pub(super) fn slowest(&self) -> Duration {
        self.slowest[0].max(self.slowest[1])
    }

    /// The age at which an Interest that a later one has overtaken is lost.
    ///
    /// Being overtaken says little, so the wait is long unless the path has just lost something.
    /// That belief lapses, or hasty retransmissions would hide the slow answers for ever.
    pub(super) fn loss_delay(&self, now: Instant) -> Duration {
        if self.is_lossy(now) {
            self.quick_delay()
        } else {
            MIN_PATIENT_DELAY.max(self.slowest() * 5 / 2)
        }
    }

    /// The silence after which a probe is sent, when `timeouts` have come in a row.
    pub(super) fn timeout(&self, now: Instant, timeouts: u32) -> Duration {
        let first = if !self.is_measured() {
            INITIAL_TIMEOUT.max(self.slowest() * 3)
        } else if self.is_lossy(now) {
            self.quick_delay() * 2
        } else {
            MIN_TIMEOUT.max(self.slowest() * 5 / 2)
        };
        backed_off(first.min(self.longest_wait), timeouts)
    }

    /// Whether a retransmission has ever been answered as if the first Interest was really lost.
    pub(super) fn has_seen_loss(&self) -> bool {
        self.lossy_until.is_some()
    }

    pub(super) fn quick_delay(&self) -> Duration {
        MIN_LOSS_DELAY.max(self.slowest() * 5 / 4)
    }

    fn is_lossy(&self, now: Instant) -> bool {
        self.lossy_until.is_some_and(|until| now < until)
    }

    fn period(&self) -> Duration {
        MIN_PERIOD.max(self.slowest() * PERIOD_ROUND_TRIPS)
    }
}

/// `delay`, doubled so many `times`.
pub(super) fn backed_off(delay: Duration, times: u32) -> Duration {
    delay.max(MAX_BACKOFF.min(delay * (1 << times.min(8))))
}
