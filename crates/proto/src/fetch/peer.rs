//! One source of segments: the congestion state that all flows through it share, and its record.

use std::time::Duration;

use web_time::Instant;

use super::congestion::{Answer, Congestion, Controller};
use super::delivery::{Delivery, DeliveryMark, TypicalRtt};
use super::pacer::Pacer;
use super::rtt::Rtt;
use super::stats::Limit;
use super::trace::Sample;

/// Forgeries after which a source is used only if there is no better one.
const MAX_FORGERIES: u32 = 3;

#[derive(Debug)]
pub(super) struct Peer {
    congestion: Congestion,
    timeout: Duration,
    controller: Box<dyn Controller>,
    /// What the controller last said, which is asked for far more often than it changes.
    window: usize,
    pacer: Pacer,
    delivery: Delivery,
    typical_rtt: TypicalRtt,
    /// Bytes of awaited answers, less those of silent flows, which must not hold up the others.
    pub(super) in_flight: usize,
    /// The part of `in_flight` that belongs to flows which have had no answer yet.
    pub(super) untried: usize,
    /// What a new flow starts with.
    pub(super) rtt: Rtt,
    /// Timeouts of any flow since anything last came.
    pub(super) timeouts: u32,
    pub(super) is_connected: bool,
    forgeries: u32,
    /// The counts since the last sample was taken.
    pub(super) sample: Sample,
}

/// The state of a source when an Interest went to it.
#[derive(Clone, Copy, Debug)]
pub(super) struct SendState {
    pub(super) at: Instant,
    pub(super) bytes: usize,
    delivery: DeliveryMark,
}

impl Peer {
    pub(super) fn new(congestion: Congestion, timeout: Duration) -> Self {
        let controller = congestion.controller();
        Self {
            congestion,
            timeout,
            window: controller.window(),
            controller,
            pacer: Pacer::default(),
            delivery: Delivery::default(),
            typical_rtt: TypicalRtt::default(),
            in_flight: 0,
            untried: 0,
            rtt: Rtt::new(timeout),
            timeouts: 0,
            is_connected: true,
            forgeries: 0,
            sample: Sample::default(),
        }
    }

    /// A source that comes back starts afresh, but for its forgeries.
    pub(super) fn set_connected(&mut self, is_connected: bool) {
        *self = Self {
            is_connected,
            forgeries: self.forgeries,
            ..Self::new(self.congestion, self.timeout)
        };
    }

    /// Whether a flow that has been answered may send. One that never has, and whose producer may be
    /// dead, takes no room from it.
    pub(super) fn has_room(&self, now: Instant) -> bool {
        self.in_flight - self.untried < self.window() && self.is_ready(now)
    }

    /// Whether the source is connected, and the pace allows an Interest.
    pub(super) fn is_ready(&self, now: Instant) -> bool {
        self.is_connected && self.paced_until(now).is_none()
    }

    pub(super) fn paced_until(&self, now: Instant) -> Option<Instant> {
        self.pacer.blocked_until(now)
    }

    pub(super) fn window(&self) -> usize {
        self.window
    }

    /// The share of the window in use, in thousandths.
    pub(super) fn load(&self) -> usize {
        self.in_flight * 1000 / self.window()
    }

    /// What holds this source back when it has no room.
    pub(super) fn limit(&self) -> Limit {
        self.controller.limit()
    }

    /// Notes an Interest for so many `bytes`.
    pub(super) fn on_send(&mut self, now: Instant, bytes: usize) -> SendState {
        self.pacer.spend(now, self.time_for(bytes));
        SendState { at: now, bytes, delivery: self.delivery.on_send(now, self.in_flight) }
    }

    /// Notes that all has been sent that anybody wanted to.
    pub(super) fn on_rest(&mut self, now: Instant) {
        if self.in_flight < self.window() && self.paced_until(now).is_none() {
            self.delivery.on_underuse(self.in_flight);
        }
    }

    pub(super) fn on_answer(
        &mut self,
        now: Instant,
        stamp: &SendState,
        rtt: Option<Duration>,
        is_marked: bool,
    ) {
        self.sample.bytes += stamp.bytes as u64;
        self.sample.marks += u64::from(is_marked);
        if let Some(rtt) = rtt {
            self.typical_rtt.sample(now, rtt);
            if self.typical_rtt.is_from_nearer(rtt) && !is_marked {
                // It took nothing from the path that is being filled, and says nothing about it.
                self.pacer.refund(self.time_for(stamp.bytes));
                self.sample.near_answers += 1;
                return;
            }
        }
        let rate = self.delivery.on_answer(now, stamp.at, &stamp.delivery, stamp.bytes);
        let answer = Answer {
            sent: stamp.at,
            bytes: stamp.bytes,
            rtt,
            rate,
            is_underused: stamp.delivery.is_underused,
            in_flight: self.in_flight - self.untried + stamp.bytes,
            is_marked,
        };
        self.controller.on_answer(now, &answer);
        self.window = self.controller.window();
    }

    pub(super) fn on_loss(&mut self, now: Instant, stamp: &SendState) {
        self.sample.losses += 1;
        self.controller.on_loss(now, stamp.at, stamp.bytes);
        self.window = self.controller.window();
    }

    pub(super) fn on_blackout(&mut self, now: Instant) {
        self.controller.on_blackout(now);
        self.window = self.controller.window();
    }

    pub(super) fn on_forgery(&mut self) {
        self.forgeries = self.forgeries.saturating_add(1);
    }

    pub(super) fn is_forging(&self) -> bool {
        self.forgeries >= MAX_FORGERIES
    }

    /// The present state, and the counts since the last call.
    pub(super) fn take_sample(&mut self) -> Sample {
        Sample {
            phase: if self.is_connected { self.controller.phase() } else { "disconnected" },
            pacing_rate: self.pacing_rate().map(|rate| rate as u64),
            window: self.window() as u64,
            in_flight: self.in_flight as u64,
            rtt: self.typical_rtt.get(),
            slowest_rtt: self.rtt.slowest(),
            ..std::mem::take(&mut self.sample)
        }
    }

    fn pacing_rate(&self) -> Option<f64> {
        self.controller.pacing_rate(self.rtt.slowest())
    }

    /// How long the path takes to carry so many `bytes`.
    pub(super) fn time_for(&self, bytes: usize) -> Duration {
        self.pacing_rate()
            .map_or(Duration::ZERO, |rate| Duration::from_secs_f64(bytes as f64 / rate))
    }
}
