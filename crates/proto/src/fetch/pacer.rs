//! Spreads Interests over time, so that their answers do not come in bursts.

use std::time::Duration;

use web_time::Instant;

/// Timers tick in milliseconds and fire late, so this much lost time is made up for at once.
const CATCH_UP: Duration = Duration::from_millis(4);

#[derive(Debug, Default)]
pub(super) struct Pacer {
    next: Option<Instant>,
    /// When the time for a whole burst will have been saved up.
    next_burst: Option<Instant>,
}

impl Pacer {
    /// When the next Interest may go, if that is after `now`.
    pub(super) fn blocked_until(&self, now: Instant) -> Option<Instant> {
        self.next.max(self.next_burst).filter(|&next| next > now)
    }

    /// Notes an Interest whose answer takes `cost` of the path's time.
    pub(super) fn spend(&mut self, now: Instant, cost: Duration) {
        self.spend_in_bursts(now, cost, 1);
    }

    /// As [`spend`](Self::spend), but once it has to wait, it waits until `burst` Interests may go.
    pub(super) fn spend_in_bursts(&mut self, now: Instant, cost: Duration, burst: u32) {
        let saved = cost * (burst - 1);
        let earliest = now.checked_sub(CATCH_UP + saved).unwrap_or(now);
        let next = self.next.map_or(earliest, |next| next.max(earliest)) + cost;
        self.next = Some(next);
        self.next_burst = (burst > 1 && next > now).then(|| next + saved);
    }

    /// Gives back the `cost` of an answer that turned out not to use the path.
    pub(super) fn refund(&mut self, cost: Duration) {
        self.next = self.next.and_then(|next| next.checked_sub(cost));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bursts_keep_the_rate() {
        for burst in [1, 7] {
            let (mut pacer, start) = (Pacer::default(), Instant::now());
            let (mut now, mut waits) = (start, 0);
            for _ in 0..700 {
                pacer.spend_in_bursts(now, Duration::from_millis(10), burst);
                if let Some(until) = pacer.blocked_until(now) {
                    (now, waits) = (until, waits + 1);
                }
            }
            assert_eq!(waits, 700 / burst);
            assert!((6900..=7000).contains(&(now - start).as_millis()));
        }
    }
}
