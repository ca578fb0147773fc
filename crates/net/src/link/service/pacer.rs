//! Spreads datagrams out while a path loses many of them.
//!
//! The consumer controls congestion, but it cannot part the fragments of one packet, and does not
//! see the resends. So under heavy loss a link sends little more than the path is delivering.

use std::time::{Duration, Instant};

/// The share of lost datagrams is averaged over about this many.
const LOSS_WINDOW: f64 = 64.0;

/// A new link starts with this many, so that a crowded path is noticed within two packets.
const FIRST_LOSS_WINDOW: f64 = 24.0;

/// Well above the 5% of a poor radio link, so that chance alone does not reach it.
const HEAVY_LOSS: f64 = 0.2;

/// The pace over the delivery rate. It leaves room to grow, and keeps a full queue's losses under
/// a third of what is sent.
const GAIN: f64 = 1.4;

/// The gain falls to nothing as the loss nears this, since so much is lost only in a crowd.
const CROWDED_LOSS: f64 = 0.5;

/// So many deliveries in a row show that a crowd has left, long before the average does.
const CLEAN_RUN: u64 = 10;
const CLEAN_GAIN: f64 = 1.8;

/// Added to the pace, in bytes a second. It is the same for all, so links that share a path tend to
/// equal shares, and none is left with too little to finish a packet.
const FAIR_STEP: f64 = 2500.0;

/// Pacing outlasts the heavy loss by this long, or by this many round trips if that is longer.
const HOLD: Duration = Duration::from_secs(2);
const HOLD_ROUND_TRIPS: u32 = 8;

/// However little is delivered, a datagram may leave this often.
const MAX_GAP: Duration = Duration::from_secs(1);
const MAX_GAP_ROUND_TRIPS: u32 = 4;

/// What a late timer may catch up on.
const BURST: Duration = Duration::from_millis(2);

/// The delivery rate is measured over a round trip, and over no less than this time and these
/// bytes. A slow link delivers too few datagrams in a round trip to tell a rate.
const MIN_INTERVAL: Duration = Duration::from_millis(20);
const MIN_DELIVERED: usize = 8 << 10;

#[derive(Debug, Default)]
pub(super) struct Pacer {
    loss: f64,
    verdicts: f64,
    /// Deliveries since the last loss.
    run: u64,
    /// Since when the loss has been above the threshold, and whether that is a round trip ago.
    high_since: Option<Instant>,
    is_heavy: bool,
    active_until: Option<Instant>,
    next_send: Option<Instant>,
    /// When the interval that is being measured began, and the bytes acknowledged since.
    interval_start: Option<Instant>,
    delivered: usize,
    /// Bytes a second in the latest intervals.
    rates: [f64; 3],
}

impl Pacer {
    pub(super) fn handle_ack(&mut self, now: Instant, len: usize, rtt: Duration) {
        let elapsed = now - *self.interval_start.get_or_insert(now);
        if elapsed >= rtt.max(MIN_INTERVAL) && self.delivered >= MIN_DELIVERED {
            self.rates.rotate_right(1);
            self.rates[0] = self.delivered as f64 / elapsed.as_secs_f64();
            self.interval_start = Some(now);
            self.delivered = 0;
        }
        self.delivered += len;
    }

    /// Deliveries and losses must be told in the order of sending. Losses are found later than
    /// Acks come, and would otherwise seem to come in runs.
    pub(super) fn handle_delivery(&mut self) {
        self.average(0.0);
        self.run += 1;
        if self.loss <= HEAVY_LOSS {
            self.high_since = None;
            self.is_heavy = false;
        }
    }

    pub(super) fn handle_loss(&mut self, now: Instant, rtt: Duration) {
        self.average(1.0);
        self.run = 0;
        if self.loss <= HEAVY_LOSS {
            return;
        }
        // One lost datagram of Acks looks like a run of losses, but that is soon over.
        if now >= *self.high_since.get_or_insert(now) + rtt {
            self.is_heavy = true;
        }
        self.active_until = Some(now + HOLD.max(HOLD_ROUND_TRIPS * rtt));
    }

    pub(super) fn handle_send(&mut self, now: Instant, len: usize, rtt: Duration) {
        if self.loss <= HEAVY_LOSS && self.active_until.is_none_or(|until| until <= now) {
            self.next_send = None;
            return;
        }
        // While the pace holds datagrams back, to end it would let them all go at once.
        if self.next_send.is_some_and(|next| now <= next + BURST) {
            self.active_until = self.active_until.max(Some(now + MAX_GAP + rtt));
        }
        let interval = rtt.max(MIN_INTERVAL);
        let elapsed = self.interval_start.map_or(interval, |start| now - start).max(interval);
        let current = self.delivered as f64 / elapsed.as_secs_f64();
        let headroom = ((CROWDED_LOSS - self.loss) / HEAVY_LOSS).clamp(0.0, 1.0);
        let gain = if self.run >= CLEAN_RUN { CLEAN_GAIN } else { 1.0 + (GAIN - 1.0) * headroom };
        let mut rate = self.rates.into_iter().fold(current, f64::max) * gain + FAIR_STEP;
        if self.loss > HEAVY_LOSS && !self.is_heavy {
            // The loss may yet turn out to be a lost Ack, and there may be no rate so far.
            rate = rate.max(MIN_DELIVERED as f64 / interval.as_secs_f64());
        }
        let max_gap = MAX_GAP.min(MAX_GAP_ROUND_TRIPS * interval);
        let gap = Duration::from_secs_f64(len as f64 / rate).min(max_gap);
        let earliest = now.checked_sub(BURST).unwrap_or(now);
        self.next_send = Some(self.next_send.map_or(now, |next| next.max(earliest)) + gap);
    }

    /// When the next datagram may leave, if it may not now.
    pub(super) fn wait(&self, now: Instant) -> Option<Instant> {
        self.next_send.filter(|&next| now < next)
    }

    pub(super) fn is_loss_heavy(&self) -> bool {
        self.is_heavy
    }

    fn average(&mut self, sample: f64) {
        self.loss += (sample - self.loss) / LOSS_WINDOW.min(FIRST_LOSS_WINDOW + self.verdicts);
        self.verdicts += 1.0;
    }
}
