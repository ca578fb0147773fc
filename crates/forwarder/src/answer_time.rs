//! How long an upstream face takes to answer, and so when an Interest is worth sending again.
//!
//! A reliable link loses nothing, but the path beyond it may. A consumer's retransmission is
//! therefore held back until the first try is overdue by this face's own measure.

use std::time::{Duration, Instant};

use crate::pit::OutRecord;

/// The wait before there is a sample: half of TCP's first timeout, as the consumer has waited too.
const INITIAL_WAIT: Duration = Duration::from_millis(500);

/// The longest wait for an Interest that later ones have overtaken. Interests for Data that is
/// yet to be produced make answers look slower than they are.
const MAX_OVERTAKEN_WAIT: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(crate) struct AnswerTime(Option<Estimate>);

#[derive(Debug)]
struct Estimate {
    /// In nanoseconds, with RFC 6298's gains.
    smoothed: u64,
    variation: u64,
    last_answer: Instant,
    /// When the latest of the answered Interests was sent.
    latest_answered: Instant,
}

impl AnswerTime {
    #[inline]
    pub(crate) fn handle_answer(&mut self, now: Instant, record: &OutRecord) {
        let sample = (now - record.sent).as_nanos() as u64;
        let estimate = self.0.get_or_insert(Estimate {
            smoothed: sample,
            variation: sample / 2,
            last_answer: now,
            latest_answered: record.sent,
        });
        estimate.last_answer = now;
        // The answer to a repeated Interest may be for an earlier try, so this is a lower bound.
        if !record.is_repeat || sample > estimate.smoothed {
            estimate.variation = (3 * estimate.variation + estimate.smoothed.abs_diff(sample)) / 4;
            estimate.smoothed = (7 * estimate.smoothed + sample) / 8;
        }
        if !record.is_repeat {
            estimate.latest_answered = estimate.latest_answered.max(record.sent);
        }
    }

    #[inline]
    pub(crate) fn smoothed(&self) -> Option<Duration> {
        self.0.as_ref().map(|estimate| Duration::from_nanos(estimate.smoothed))
    }

    /// The longest that an answer is expected to take.
    #[inline]
    pub(crate) fn longest(&self) -> Duration {
        let Some(Estimate { smoothed, variation, .. }) = self.0 else { return INITIAL_WAIT };
        Duration::from_nanos(smoothed + (4 * variation).max(smoothed / 2))
    }

    /// When an Interest that was sent at `sent` counts as lost further upstream.
    pub(crate) fn overdue_at(&self, sent: Instant) -> Instant {
        let Some(estimate) = &self.0 else { return sent + INITIAL_WAIT };
        let wait = self.longest();
        if estimate.latest_answered > sent {
            return sent + wait.min(MAX_OVERTAKEN_WAIT);
        }
        // While earlier Interests are still being answered, this one is only in the queue.
        sent.max(estimate.last_answer) + 2 * wait
    }
}
