//! One source of segments: the congestion state that all flows through it share, and its record.

use std::time::{Duration, Instant};

use super::congestion::{Answer, Controller, Cubic, SEGMENT};
use super::rtt::Rtt;
use super::stats::Limit;

/// Forgeries after which a source is used only if there is no better one.
const MAX_FORGERIES: u32 = 3;

#[derive(Debug)]
pub(super) struct Source {
    controller: Box<dyn Controller>,
    /// Bytes of awaited answers, less those of silent flows, which must not hold up the others.
    pub(super) in_flight: usize,
    /// The flows that have a part in `in_flight`.
    pub(super) busy_flows: usize,
    /// What a new flow starts with.
    pub(super) rtt: Rtt,
    /// Timeouts of any flow since anything last came.
    pub(super) timeouts: u32,
    pub(super) is_connected: bool,
    forgeries: u32,
}

/// The state of a source when an Interest went to it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stamp {
    pub(super) at: Instant,
    pub(super) bytes: usize,
}

impl Source {
    pub(super) fn new() -> Self {
        Self {
            controller: Box::<Cubic>::default(),
            in_flight: 0,
            busy_flows: 0,
            rtt: Rtt::default(),
            timeouts: 0,
            is_connected: true,
            forgeries: 0,
        }
    }

    /// A source that comes back starts afresh, but for its forgeries.
    pub(super) fn set_connected(&mut self, is_connected: bool) {
        *self = Self { is_connected, forgeries: self.forgeries, ..Self::new() };
    }

    /// Whether a flow that has `charged` bytes in flight may send. It always has its share of the
    /// window, even if a flow that gets no answers has taken the rest.
    pub(super) fn has_room(&self, _now: Instant, charged: usize) -> bool {
        let share = self.window() / (self.busy_flows + usize::from(charged == 0));
        self.is_connected && (self.in_flight < self.window() || charged + SEGMENT <= share)
    }

    pub(super) fn window(&self) -> usize {
        self.controller.window()
    }

    /// The share of the window in use, in thousandths.
    pub(super) fn load(&self) -> usize {
        self.in_flight * 1000 / self.window()
    }

    /// What holds this source back when it has no room.
    pub(super) fn limit(&self) -> Limit {
        Limit::Bandwidth
    }

    /// Notes an Interest for so many `bytes`.
    pub(super) fn on_send(&mut self, now: Instant, bytes: usize) -> Stamp {
        Stamp { at: now, bytes }
    }

    pub(super) fn on_answer(
        &mut self,
        now: Instant,
        stamp: &Stamp,
        rtt: Option<Duration>,
        is_marked: bool,
    ) {
        let in_flight = self.in_flight + stamp.bytes;
        let answer = Answer { sent: stamp.at, bytes: stamp.bytes, rtt, in_flight, is_marked };
        self.controller.on_answer(now, &answer);
    }

    pub(super) fn on_loss(&mut self, now: Instant, stamp: &Stamp) {
        self.controller.on_loss(now, stamp.at);
    }

    pub(super) fn on_blackout(&mut self, now: Instant) {
        self.controller.on_blackout(now);
    }

    pub(super) fn on_forgery(&mut self) {
        self.forgeries = self.forgeries.saturating_add(1);
    }

    pub(super) fn is_forging(&self) -> bool {
        self.forgeries >= MAX_FORGERIES
    }
}
