//! What answers say about a path: how fast it delivers, and which of them did not cross it.

use std::time::Duration;

use web_time::Instant;

/// An answer that is this many times quicker than the typical one came from a nearer cache.
const NEARER: f64 = 4.0;
/// Answers fade from the typical round trip over this many of them, each counting as at most so
/// many seconds.
const MEMORY: f64 = 4.0;
const MAX_UNIT: f64 = 0.2;

/// Samples the delivery rate, as in draft-cheng-iccrg-delivery-rate-estimation.
#[derive(Debug, Default)]
pub(super) struct Delivery {
    /// `None` before the first Interest.
    latest: Option<DeliveryMark>,
    /// Samples understate the path until this many bytes have been delivered.
    underused_until: Option<u64>,
}

/// How far delivery had come when an Interest was sent.
#[derive(Clone, Copy, Debug)]
pub(super) struct DeliveryMark {
    delivered: u64,
    /// When the last answer came, and when its Interest was sent.
    answered: Instant,
    asked: Instant,
    pub(super) is_underused: bool,
}

impl Delivery {
    pub(super) fn on_send(&mut self, now: Instant, in_flight: usize) -> DeliveryMark {
        let is_underused = self.underused_until.is_some();
        let fresh = DeliveryMark { delivered: 0, answered: now, asked: now, is_underused };
        let latest = self.latest.get_or_insert(fresh);
        // A gap that pacing made is part of the rate, or no rate could be under a segment a round trip.
        if in_flight == 0 && is_underused {
            *latest = DeliveryMark { delivered: latest.delivered, ..fresh };
        }
        DeliveryMark { is_underused, ..*latest }
    }

    /// Notes that the path has room which nobody wants.
    pub(super) fn on_underuse(&mut self, in_flight: usize) {
        self.underused_until = self.latest.map(|latest| latest.delivered + in_flight as u64);
    }

    /// Returns the bytes a second that were delivered while this answer was awaited.
    pub(super) fn on_answer(
        &mut self,
        now: Instant,
        sent: Instant,
        then: &DeliveryMark,
        bytes: usize,
    ) -> Option<f64> {
        let latest = self.latest.as_mut()?;
        latest.delivered += bytes as u64;
        latest.answered = latest.answered.max(now);
        latest.asked = latest.asked.max(sent);
        self.underused_until.take_if(|until| latest.delivered > *until);
        // Answers that come in a bunch cannot have been delivered faster than they were asked for.
        let asking = sent.saturating_duration_since(then.asked);
        let interval = asking.max(now.saturating_duration_since(then.answered));
        let delivered = (latest.delivered - then.delivered) as f64;
        (!interval.is_zero()).then(|| delivered / interval.as_secs_f64())
    }
}

/// The round trip of the Interests that fill the window: a mean in which each answer counts for as
/// long as it was awaited. However many answers a near cache gives, they hardly move it.
#[derive(Debug, Default)]
pub(super) struct TypicalRtt {
    /// In seconds.
    mean: f64,
    weight: f64,
    updated: Option<Instant>,
}

impl TypicalRtt {
    pub(super) fn sample(&mut self, now: Instant, rtt: Duration) {
        let rtt = rtt.as_secs_f64();
        if rtt == 0.0 && self.mean == 0.0 {
            return;
        }
        if let Some(updated) = self.updated.replace(now).filter(|_| self.mean > 0.0) {
            let elapsed = now.saturating_duration_since(updated).as_secs_f64();
            self.weight *= 1.0 - (elapsed / self.mean.min(MAX_UNIT)).min(1.0) / MEMORY;
        }
        self.weight += rtt;
        self.mean += (rtt - self.mean) * rtt / self.weight;
    }

    pub(super) fn is_from_nearer(&self, rtt: Duration) -> bool {
        rtt.as_secs_f64() * NEARER < self.mean
    }

    pub(super) fn get(&self) -> Duration {
        Duration::from_secs_f64(self.mean)
    }
}
