//! Bounds the bytes that a link has on the path, at about twice what the path has carried before.
//!
//! A consumer that a cache has been serving asks for hundreds of segments at once when the cache
//! runs out. They then wait in the link's queue, where they would overflow a router's.

use std::time::Duration;

/// Above a batch of Acks for the largest datagrams, and well above a consumer's first window.
const MIN_SIZE: usize = 320 << 10;

/// Growth is this many times slower while the path has a queue.
const QUEUEING_SLOWDOWN: usize = 16;

/// Queueing under this is taken for noise, such as an Ack's delay.
const QUEUEING_NOISE: Duration = Duration::from_millis(8);

#[derive(Debug)]
pub(super) struct Window {
    size: usize,
    least_rtt: Duration,
    is_queueing: bool,
}

impl Default for Window {
    fn default() -> Self {
        Self { size: MIN_SIZE, least_rtt: Duration::MAX, is_queueing: false }
    }
}

impl Window {
    pub(super) fn is_full(&self, in_flight: usize) -> bool {
        in_flight >= self.size
    }

    /// Whether round trips are long enough to make a loss a sign of congestion.
    pub(super) fn is_queueing(&self) -> bool {
        self.is_queueing
    }

    pub(super) fn handle_ack(&mut self, len: usize, in_flight: usize, rtt: Duration) {
        self.least_rtt = self.least_rtt.min(rtt);
        self.is_queueing = rtt - self.least_rtt > QUEUEING_NOISE.max(self.least_rtt / 4);
        if in_flight * 2 >= self.size {
            self.size += if self.is_queueing { len / QUEUEING_SLOWDOWN } else { len };
        }
    }

    pub(super) fn handle_loss(&mut self, len: usize) {
        if self.is_queueing {
            self.size = MIN_SIZE.max(self.size - len);
        }
    }
}
