//! Bounds the bytes that a link has on the path, at about twice what the path has carried before.
//!
//! A consumer that a cache has been serving asks for hundreds of segments at once when the cache
//! runs out. They then wait in the link's queue, where they would overflow a router's. And on a slow
//! path even a few segments overflow it, which is finer than a consumer can control.

use std::time::{Duration, Instant};

/// Above a batch of Acks for the largest datagrams, and well above a consumer's first window.
const INITIAL_SIZE: usize = 320 << 10;

/// Two datagrams of Ethernet's size.
const MIN_SIZE: usize = 2900;

/// Shorter datagrams are mostly Interests. The queue that delays their Acks is that of the Data.
const MIN_BULK_LEN: usize = super::MAX_CARRIER_LEN + 1;

/// Growth is this many times slower while the path has a queue, so a full queue drops about
/// one datagram in so many.
const QUEUEING_SLOWDOWN: usize = 48;

/// Queueing under this is taken for noise, such as an Ack's delay.
const QUEUEING_NOISE: Duration = Duration::from_millis(8);

/// After a loss that no queue explains, others are taken for chance too, for this long.
const LOSSY_FOR: Duration = Duration::from_secs(3);

#[derive(Debug)]
pub(super) struct Window {
    size: usize,
    least_rtt: Duration,
    is_queueing: bool,
    lossy_until: Option<Instant>,
}

impl Default for Window {
    fn default() -> Self {
        Self { size: INITIAL_SIZE, least_rtt: Duration::MAX, is_queueing: false, lossy_until: None }
    }
}

impl Window {
    pub(super) fn is_full(&self, in_flight: usize) -> bool {
        in_flight >= self.size
    }

    pub(super) fn handle_ack(&mut self, len: usize, in_flight: usize, rtt: Duration) {
        self.least_rtt = self.least_rtt.min(rtt);
        self.is_queueing = rtt - self.least_rtt > QUEUEING_NOISE.max(self.least_rtt / 4);
        if in_flight * 2 >= self.size {
            self.size += if self.is_queueing { len / QUEUEING_SLOWDOWN } else { len };
        }
    }

    /// Returns whether the loss is a sign of congestion: the path has a queue, and does not lose
    /// datagrams without one.
    pub(super) fn handle_loss(&mut self, now: Instant, len: usize, in_flight: usize) -> bool {
        if !self.is_queueing {
            self.lossy_until = Some(now + LOSSY_FOR);
        }
        let is_congestion = self.lossy_until.is_none_or(|until| until < now);
        if is_congestion && len >= MIN_BULK_LEN {
            self.size = MIN_SIZE.max(in_flight.min(self.size.saturating_sub(len)));
        }
        is_congestion
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_queue_holds_back_data_and_not_interests() {
        for (len, is_held) in [(1400, true), (60, false)] {
            let mut window = Window::default();
            for rtt_ms in [50, 100] {
                window.handle_ack(len, 0, Duration::from_millis(rtt_ms));
            }
            assert!(window.handle_loss(Instant::now(), len, 3000));
            assert_eq!(window.is_full(3000), is_held);
        }
    }
}
