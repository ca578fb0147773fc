//! The Interests of one publication at one source, and the timers that find their losses.
//!
//! One producer behind a forwarder may be far or dead while another is near and well, so these
//! belong to the flow and not to the source.

use std::collections::VecDeque;
use std::time::Duration;

use web_time::Instant;

use super::peer::{Peer, SendState};
use super::rtt::{Rtt, backed_off};

/// Timeouts in a row after which a flow is only probed, if there is a better one.
const STALLED_AFTER: u32 = 2;
/// How long a flow that has no route is left alone.
const NO_ROUTE_PAUSE: Duration = Duration::from_millis(100);
/// A silence this long was an outage, whose end a repairing link may follow with very old answers.
const OUTAGE: Duration = Duration::from_secs(1);
/// The least time between probes of a stalled flow while another does its work.
const REVIVAL_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Debug)]
pub(super) struct Flow {
    pub(super) rtt: Rtt,
    /// By ticket, which counts up. Most answers are to the oldest, which comes first.
    in_flight: VecDeque<Sent>,
    /// The part of the source's `in_flight` that is this flow's.
    charged: usize,
    is_answered: bool,
    next_ticket: u64,
    newest_answered: u64,
    /// When the present silence began. As in TCP, any answer restarts the timeout, so a consumer
    /// that was slow to read retransmits nothing.
    silent_since: Option<Instant>,
    /// Timeouts and refusals since the last answer. Above zero, the flow sends only probes.
    timeouts: u32,
    is_probe_due: bool,
    /// The first ticket after the whole source fell silent.
    first_probe: Option<u64>,
    /// The last ticket that was in flight during an outage. Its round trip does not describe the path.
    last_in_outage: u64,
    paused_until: Option<Instant>,
    next_revival: Option<Instant>,
}

#[derive(Clone, Copy, Debug)]
struct Sent {
    ticket: u64,
    segment: u64,
    /// How often the segment had been asked for before.
    repeats: u32,
    stamp: SendState,
    /// When its loss timer started. Unlike `stamp.at` this ascends with the tickets, also for a
    /// segment that was asked for with the manifest and joined the flow later.
    timed_from: Instant,
}

/// How good a flow is. A transfer uses only those of the best standing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum FlowHealth {
    Good,
    Forging,
    Stalled,
    Disconnected,
}

impl Flow {
    pub(super) fn new(source: &Peer) -> Self {
        Self {
            rtt: source.rtt.clone(),
            in_flight: VecDeque::new(),
            charged: 0,
            is_answered: false,
            next_ticket: 0,
            newest_answered: 0,
            silent_since: None,
            timeouts: source.timeouts.min(STALLED_AFTER),
            is_probe_due: source.timeouts > 0,
            first_probe: None,
            last_in_outage: 0,
            paused_until: None,
            next_revival: None,
        }
    }

    pub(super) fn standing(&self, source: &Peer) -> FlowHealth {
        if !source.is_connected {
            FlowHealth::Disconnected
        } else if self.timeouts >= STALLED_AFTER {
            FlowHealth::Stalled
        } else if source.is_forging() {
            FlowHealth::Forging
        } else {
            FlowHealth::Good
        }
    }

    pub(super) fn len(&self) -> usize {
        self.in_flight.len()
    }

    pub(super) fn is_silent(&self) -> bool {
        self.timeouts > 0
    }

    /// Whether one Interest should go, whatever the window, to find out what became of the others.
    pub(super) fn wants_probe(&self) -> bool {
        self.is_silent()
            && self.paused_until.is_none()
            && (self.is_probe_due || self.in_flight.is_empty())
    }

    /// Whether the probe should repeat an Interest, which makes a forwarder try another next hop.
    /// The first probe is for something new, which wastes nothing on a path that is only slow.
    pub(super) fn probes_by_repeating(&self) -> bool {
        self.timeouts > 1 && !self.in_flight.is_empty()
    }

    pub(super) fn has_room(&self, now: Instant, source: &Peer) -> bool {
        if self.is_silent() {
            source.is_connected && self.wants_probe()
        } else if self.paused_until.is_some() {
            false
        } else if self.is_answered {
            source.has_room(now)
        } else {
            // A new flow gets one Interest even if others that get no answers have the whole window.
            let is_first = self.charged == 0 && source.untried < 2 * source.window();
            let is_open = source.in_flight < source.window();
            source.is_ready(now) && (is_open || is_first)
        }
    }

    /// Notes an Interest for `segment`, whose answer has so many `bytes`, and returns its ticket.
    pub(super) fn send(
        &mut self,
        now: Instant,
        source: &mut Peer,
        segment: u64,
        bytes: usize,
        repeats: u32,
    ) -> u64 {
        let stamp = source.on_send(now, bytes);
        if self.in_flight.is_empty() {
            self.silent_since = Some(now);
        }
        self.is_probe_due = false;
        self.next_ticket += 1;
        let timed_from = self.in_flight.back().map_or(now, |last| now.max(last.timed_from));
        self.in_flight.push_back(Sent {
            ticket: self.next_ticket,
            segment,
            repeats,
            stamp,
            timed_from,
        });
        if !self.is_silent() {
            self.charge(source, self.charged + bytes);
        }
        self.next_ticket
    }

    /// Notes that something came, whether or not it was wanted.
    pub(super) fn hear(&mut self, now: Instant, source: &mut Peer) {
        self.silent_since = self.silent_since.max(Some(now));
        source.timeouts = 0;
        if !std::mem::replace(&mut self.is_answered, true) {
            source.untried -= self.charged;
        }
        if self.is_silent() {
            self.timeouts = 0;
            self.next_revival = None;
            let oldest = self.in_flight.front();
            if oldest.is_some_and(|oldest| now > oldest.stamp.at + OUTAGE) && self.rtt.is_measured()
            {
                self.last_in_outage = self.next_ticket;
            }
            self.charge(source, self.in_flight.iter().map(|sent| sent.stamp.bytes).sum());
        }
    }

    pub(super) fn answer(&mut self, now: Instant, source: &mut Peer, ticket: u64, marked: bool) {
        let Some(sent) = self.remove(source, ticket) else { return };
        let elapsed = now.saturating_duration_since(sent.stamp.at);
        let rtt = (sent.repeats == 0).then_some(elapsed);
        match rtt {
            Some(rtt) => self.rtt.sample(now, rtt),
            None => self.rtt.sample_retransmission(now, elapsed),
        }
        source.rtt.clone_from(&self.rtt);
        // An answer too quick for a retransmission is to the Interest before it.
        if rtt.is_some() || elapsed >= self.rtt.slowest() / 4 {
            self.newest_answered = self.newest_answered.max(ticket);
        }
        // The silence was a loss, and not a delay, only if a probe is the first to be answered.
        if self.first_probe.take().is_some_and(|probe| ticket >= probe) && self.len() > 1 {
            source.on_blackout(now);
        }
        source.on_answer(now, &sent.stamp, rtt.filter(|_| ticket > self.last_in_outage), marked);
    }

    /// Stops waiting for an Interest, with no judgement of the path.
    pub(super) fn forget(&mut self, source: &mut Peer, ticket: u64) {
        self.remove(source, ticket);
    }

    /// Notes a Nack for congestion, and pauses so that the Interest does not bounce at full speed.
    pub(super) fn refuse(&mut self, now: Instant, source: &mut Peer, ticket: u64) {
        let Some(sent) = self.remove(source, ticket) else { return };
        source.on_loss(now, &sent.stamp);
        self.paused_until.get_or_insert(now + self.rtt.quick_delay().min(NO_ROUTE_PAUSE));
    }

    /// Notes a Nack that says there is no route.
    pub(super) fn turn_away(&mut self, now: Instant, source: &mut Peer, ticket: u64) {
        self.remove(source, ticket);
        if self.paused_until.is_none() {
            self.paused_until = Some(now + NO_ROUTE_PAUSE);
            self.fall_silent(source);
        }
    }

    /// Gives up all that is in flight, and returns its segments.
    pub(super) fn abandon(&mut self, source: &mut Peer) -> Vec<u64> {
        self.charge(source, 0);
        std::mem::take(&mut self.in_flight).into_iter().map(|sent| sent.segment).collect()
    }

    /// Gives up the oldest Interest, and returns its segment.
    pub(super) fn abandon_oldest(&mut self, source: &mut Peer) -> Option<u64> {
        let ticket = self.in_flight.front()?.ticket;
        self.remove(source, ticket).map(|sent| sent.segment)
    }

    /// Gives up a first Interest that is older than `age`, and returns its segment.
    pub(super) fn abandon_overdue(
        &mut self,
        now: Instant,
        source: &mut Peer,
        age: Duration,
    ) -> Option<u64> {
        let mut overdue = self.in_flight.iter().take_while(|sent| sent.stamp.at + age <= now);
        let ticket = overdue.find(|sent| sent.repeats == 0)?.ticket;
        self.remove(source, ticket).map(|sent| sent.segment)
    }

    /// Whether it is time to see if this stalled flow has come back.
    pub(super) fn take_revival(&mut self, now: Instant) -> bool {
        let interval = REVIVAL_INTERVAL.max(self.rtt.slowest() * 2);
        let is_due = *self.next_revival.get_or_insert(now + interval) <= now;
        if is_due {
            self.next_revival = Some(now + interval);
        }
        is_due
    }

    /// Returns the segments that are lost by `now`.
    pub(super) fn expire(&mut self, now: Instant, source: &mut Peer) -> Vec<u64> {
        self.paused_until.take_if(|until| *until <= now);
        if self.timeout_time(now).is_some_and(|at| at <= now) {
            source.timeouts = source.timeouts.saturating_add(1);
            source.sample.timeouts += 1;
            if self.charged == source.in_flight {
                self.first_probe.get_or_insert(self.next_ticket + 1);
            }
            self.silent_since = Some(now);
            self.fall_silent(source);
        }
        let delay = self.rtt.loss_delay(now);
        let old = self.overtaken().take_while(|sent| sent.timed_from + delay <= now);
        let lost = old.filter(|sent| sent.loss_time(delay) <= now);
        let tickets: Vec<u64> = lost.map(|sent| sent.ticket).collect();
        let mut segments = Vec::new();
        for ticket in tickets {
            let sent = self.remove(source, ticket).expect("the ticket is in flight");
            // A forwarder may have suppressed a retransmission, which says nothing of the path.
            if sent.repeats != 1 {
                source.on_loss(now, &sent.stamp);
            }
            segments.push(sent.segment);
        }
        segments
    }

    /// When [`expire`](Self::expire) is next due.
    pub(super) fn deadline(&self, now: Instant) -> Option<Instant> {
        let mut deadline = self.timeout_time(now).into_iter().chain(self.paused_until).min();
        let delay = self.rtt.loss_delay(now);
        for sent in self.overtaken() {
            if deadline.is_some_and(|deadline| deadline <= sent.timed_from + delay) {
                break;
            }
            deadline = deadline.into_iter().chain([sent.loss_time(delay)]).min();
        }
        deadline
    }

    fn overtaken(&self) -> impl Iterator<Item = &Sent> {
        self.in_flight.iter().take_while(|sent| sent.ticket < self.newest_answered)
    }

    fn timeout_time(&self, now: Instant) -> Option<Instant> {
        let since = self.silent_since.filter(|_| !self.in_flight.is_empty())?;
        Some(since + self.rtt.timeout(now, self.timeouts))
    }

    fn fall_silent(&mut self, source: &mut Peer) {
        self.timeouts = self.timeouts.saturating_add(1);
        self.is_probe_due = true;
        self.charge(source, 0);
    }

    fn remove(&mut self, source: &mut Peer, ticket: u64) -> Option<Sent> {
        let sent = if self.in_flight.front()?.ticket == ticket {
            self.in_flight.pop_front()?
        } else {
            let position = self.in_flight.binary_search_by_key(&ticket, |sent| sent.ticket).ok()?;
            self.in_flight.remove(position)?
        };
        self.charge(source, self.charged.saturating_sub(sent.stamp.bytes));
        Some(sent)
    }

    fn charge(&mut self, source: &mut Peer, bytes: usize) {
        source.in_flight = source.in_flight - self.charged + bytes;
        if !self.is_answered {
            source.untried = source.untried - self.charged + bytes;
        }
        self.charged = bytes;
    }
}

impl Sent {
    fn loss_time(&self, delay: Duration) -> Instant {
        self.timed_from + backed_off(delay, self.repeats.saturating_sub(1))
    }
}
