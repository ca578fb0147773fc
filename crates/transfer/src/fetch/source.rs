//! One source of segments: its window, its timers and its record.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::congestion::{CongestionControl, Cubic};
use super::rtt::Rtt;

/// Timeouts in a row, and forgeries, after which a source is dropped if there is a better one.
const MAX_TIMEOUTS: u32 = 2;
const MAX_FORGERIES: u32 = 3;
/// Extra Interests sent in one silence before waiting for the timeout.
const MAX_PROBES: u32 = 3;
/// How long a source that has no route is left alone.
const NO_ROUTE_PAUSE: Duration = Duration::from_millis(100);

#[derive(Debug)]
pub(super) struct Source {
    congestion: Box<dyn CongestionControl>,
    rtt: Rtt,
    /// By ticket, which counts up, so the oldest comes first.
    in_flight: BTreeMap<u64, Sent>,
    next_ticket: u64,
    newest_answered: u64,
    /// When the present silence began, if an answer is awaited. As in TCP, any answer restarts the
    /// timeout, so a consumer that was slow to read retransmits nothing.
    silent_since: Option<Instant>,
    probes_sent: u32,
    timeouts: u32,
    forgeries: u32,
    paused_until: Option<Instant>,
    connected: bool,
}

#[derive(Clone, Copy, Debug)]
struct Sent {
    segment: u64,
    at: Instant,
    is_first: bool,
}

/// How good a source is; the fetcher uses only those of the best standing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Standing {
    Good,
    Forging,
    Stalled,
    Disconnected,
}

impl Source {
    pub(super) fn new() -> Self {
        Self {
            congestion: Box::<Cubic>::default(),
            rtt: Rtt::default(),
            in_flight: BTreeMap::new(),
            next_ticket: 0,
            newest_answered: 0,
            silent_since: None,
            probes_sent: 0,
            timeouts: 0,
            forgeries: 0,
            paused_until: None,
            connected: true,
        }
    }

    pub(super) fn standing(&self) -> Standing {
        match self {
            Self { connected: false, .. } => Standing::Disconnected,
            Self { timeouts: MAX_TIMEOUTS.., .. } => Standing::Stalled,
            Self { forgeries: MAX_FORGERIES.., .. } => Standing::Forging,
            _ => Standing::Good,
        }
    }

    /// Whether an Interest may go now, within the window or as a probe.
    pub(super) fn has_room(&self, now: Instant) -> bool {
        let within_window = self.in_flight.len() < self.congestion.window();
        self.connected
            && self.paused_until.is_none()
            && (within_window || self.probe_time().is_some_and(|at| at <= now))
    }

    /// The share of the window in use, in thousandths.
    pub(super) fn load(&self) -> usize {
        self.in_flight.len() * 1000 / self.congestion.window()
    }

    /// Notes an Interest for `segment`, and returns its ticket.
    pub(super) fn send(&mut self, now: Instant, segment: u64, is_first: bool) -> u64 {
        self.probes_sent += u32::from(self.in_flight.len() >= self.congestion.window());
        self.silent_since.get_or_insert(now);
        self.next_ticket += 1;
        self.in_flight.insert(self.next_ticket, Sent { segment, at: now, is_first });
        self.next_ticket
    }

    /// Notes that something came, whether or not it was wanted.
    pub(super) fn hear(&mut self, now: Instant) {
        self.silent_since = (!self.in_flight.is_empty()).then_some(now);
        (self.probes_sent, self.timeouts) = (0, 0);
    }

    pub(super) fn answer(&mut self, now: Instant, ticket: u64, congestion_mark: bool) {
        let window_in_use = self.in_flight.len() * 2 >= self.congestion.window();
        let Some(sent) = self.in_flight.remove(&ticket) else { return };
        let elapsed = now.saturating_duration_since(sent.at);
        // Karn's rule: an answer to a retransmission may be to the Interest before it.
        if sent.is_first {
            self.rtt.sample(now, elapsed);
        }
        if elapsed >= self.rtt.minimum() {
            self.newest_answered = self.newest_answered.max(ticket);
        }
        if congestion_mark {
            self.congestion.on_congestion(now, sent.at);
        } else if window_in_use && !self.rtt.is_queueing() {
            self.congestion.on_ack(now, sent.at, self.rtt.smoothed());
        }
        self.hear(now);
    }

    /// Stops waiting for an Interest, with no judgement of the path.
    pub(super) fn forget(&mut self, ticket: u64) {
        self.in_flight.remove(&ticket);
    }

    /// Notes a Nack, and pauses so that the same Interest does not bounce at full speed.
    pub(super) fn refuse(&mut self, now: Instant, ticket: u64, for_congestion: bool) {
        let Some(sent) = self.in_flight.remove(&ticket) else { return };
        if for_congestion {
            self.congestion.on_congestion(now, sent.at);
        } else if self.paused_until.is_none() {
            self.timeouts += 1;
        }
        let pause =
            if for_congestion { self.rtt.loss_delay().min(NO_ROUTE_PAUSE) } else { NO_ROUTE_PAUSE };
        self.paused_until.get_or_insert(now + pause);
    }

    pub(super) fn count_forgery(&mut self) {
        self.forgeries = self.forgeries.saturating_add(1);
    }

    /// Returns the segments that were in flight. A source that comes back starts afresh, but for its forgeries.
    pub(super) fn set_connected(&mut self, connected: bool) -> Vec<u64> {
        let lost = self.abandon();
        *self = Self {
            connected,
            forgeries: self.forgeries,
            next_ticket: self.next_ticket,
            ..Self::new()
        };
        lost
    }

    pub(super) fn abandon(&mut self) -> Vec<u64> {
        self.silent_since = None;
        std::mem::take(&mut self.in_flight).into_values().map(|sent| sent.segment).collect()
    }

    /// Returns the segments that are lost by `now`.
    pub(super) fn expire(&mut self, now: Instant) -> Vec<u64> {
        self.paused_until.take_if(|until| *until <= now);
        if self.timeout_time().is_some_and(|at| at <= now) {
            self.timeouts += 1;
            self.probes_sent = 0;
            self.congestion.on_timeout(now);
            return self.abandon();
        }
        let mut lost = Vec::new();
        while self.loss_time().is_some_and(|at| at <= now)
            && let Some((_, sent)) = self.in_flight.pop_first()
        {
            self.congestion.on_congestion(now, sent.at);
            lost.push(sent.segment);
        }
        lost
    }

    /// Takes from `slow` a first Interest that this source would have answered long ago.
    pub(super) fn take_over(&self, now: Instant, slow: &mut Self) -> Option<u64> {
        let overdue = |sent: &Sent| sent.is_first && sent.at + self.rtt.loss_delay() * 2 <= now;
        let ticket = *slow.in_flight.iter().find(|(_, sent)| overdue(sent))?.0;
        slow.in_flight.remove(&ticket).map(|sent| sent.segment)
    }

    pub(super) fn is_idle(&self) -> bool {
        self.in_flight.is_empty()
    }

    /// The next time after `now` at which something is due, or any time at which a loss is.
    pub(super) fn deadline(&self, now: Instant) -> Option<Instant> {
        let probe = self.probe_time().filter(|&at| at > now);
        [self.timeout_time(), self.loss_time(), probe, self.paused_until]
            .into_iter()
            .flatten()
            .min()
    }

    fn timeout_time(&self) -> Option<Instant> {
        Some(self.silent_since? + self.rtt.rto(self.timeouts))
    }

    fn loss_time(&self) -> Option<Instant> {
        let (&ticket, oldest) = self.in_flight.first_key_value()?;
        (ticket < self.newest_answered).then(|| oldest.at + self.rtt.loss_delay())
    }

    fn probe_time(&self) -> Option<Instant> {
        let since =
            self.silent_since.filter(|_| self.probes_sent < MAX_PROBES && self.timeouts == 0)?;
        Some(since + self.rtt.probe_delay() * (self.probes_sent + 1))
    }
}
