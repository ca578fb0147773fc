//! Spreads Interests over time, so that their answers do not come in bursts.

use std::time::Duration;

use web_time::Instant;

/// Timers tick in milliseconds and fire late, so this much lost time is made up for at once.
const CATCH_UP: Duration = Duration::from_millis(4);

#[derive(Debug, Default)]
pub(super) struct Pacer {
    next: Option<Instant>,
}

impl Pacer {
    /// When the next Interest may go, if that is after `now`.
    pub(super) fn blocked_until(&self, now: Instant) -> Option<Instant> {
        self.next.filter(|&next| next > now)
    }

    /// Notes an Interest whose answer takes `cost` of the path's time.
    pub(super) fn spend(&mut self, now: Instant, cost: Duration) {
        let earliest = now.checked_sub(CATCH_UP).unwrap_or(now);
        let start = self.next.map_or(earliest, |next| next.max(earliest));
        self.next = Some(start + cost);
    }

    /// Gives back the `cost` of an answer that turned out not to use the path.
    pub(super) fn refund(&mut self, cost: Duration) {
        self.next = self.next.and_then(|next| next.checked_sub(cost));
    }
}
