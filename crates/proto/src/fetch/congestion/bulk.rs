//! The window of a source that has congestion control of its own, as a web server has TCP's.
//!
//! It need only keep that source busy, and keep a slow one from holding much that others could bring.

use std::time::Duration;

use web_time::Instant;

use super::{Answer, Controller};
use crate::fetch::stats::Limit;

/// Two large requests.
const MIN_WINDOW: usize = 2 << 20;
/// 1 Gbit/s over 250 ms.
const MAX_WINDOW: usize = 32 << 20;
/// The window is what came in this time, or in this many of the least round trip if that is longer.
const MIN_PERIOD: Duration = Duration::from_millis(500);
const PERIOD_ROUND_TRIPS: u32 = 4;

#[derive(Debug, Default)]
pub(in crate::fetch) struct Bulk {
    /// The bytes that came in this period and in the one before.
    delivered: [usize; 2],
    period_start: Option<Instant>,
    least_rtt: Option<Duration>,
}

impl Controller for Bulk {
    fn on_answer(&mut self, now: Instant, answer: &Answer) {
        self.least_rtt = self.least_rtt.into_iter().chain(answer.rtt).min();
        let period = MIN_PERIOD.max(self.least_rtt.unwrap_or_default() * PERIOD_ROUND_TRIPS);
        if now > *self.period_start.get_or_insert(now) + period {
            self.delivered = [0, self.delivered[0]];
            self.period_start = Some(now);
        }
        self.delivered[0] = self.delivered[0].saturating_add(answer.bytes);
    }

    fn on_loss(&mut self, _: Instant, _: Instant, _: usize) {}

    fn on_blackout(&mut self, _: Instant) {}

    fn window(&self) -> usize {
        let delivered = self.delivered[0].max(self.delivered[1]);
        MAX_WINDOW.min(MIN_WINDOW.saturating_add(delivered))
    }

    fn pacing_rate(&self, _: Duration) -> Option<f64> {
        None
    }

    fn limit(&self) -> Limit {
        Limit::Bandwidth
    }

    fn phase(&self) -> &'static str {
        "bulk"
    }
}
