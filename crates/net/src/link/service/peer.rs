//! What the other end of a link has shown that it does, and when to ask it.

use std::time::{Duration, Instant};

use super::fragments::Numbering;
use super::mtu::Probing;

/// A peer that sends unnumbered packets this long after its last numbered one has been replaced
/// or reconfigured. It is twice the longest round trip that we plan for.
const PLAIN_AFTER: Duration = Duration::from_secs(5);

/// A caller with something to send greets this often, in case the peer has forgotten it.
const GREET_EVERY: Duration = Duration::from_secs(10);

/// Probes in a row that go unanswered: to a peer that has never acknowledged, and to one that
/// has. The second number covers the time for which a packet is repaired.
const MAX_PROBES_TO_STRANGER: u32 = 4;
const MAX_PROBES: u32 = 64;

/// Probes to a silent peer slow down to this, so that the end of an outage is soon noticed.
const MAX_PROBE_GAP: Duration = Duration::from_millis(500);

/// NFD's least timeout, for a peer that can only be probed by sending a fragment again.
const MIN_RESEND_TIMEOUT: Duration = Duration::from_millis(200);

/// The Interests that a peer which acknowledges nothing must leave unanswered before its silence
/// means anything. One alone may be waiting for Data that is yet to be made.
const MIN_UNANSWERED: u32 = 3;

/// Which end of a link this is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It opens with a probe, to learn whether the peer acknowledges, and says when it leaves.
    Caller,
    /// It sends nothing unusual until the peer has.
    Listener,
}

#[derive(Debug)]
pub(super) struct Peer {
    role: Role,
    /// When it last sent a TxSequence or a true Ack.
    last_sign: Option<Instant>,
    last_ack: Option<Instant>,
    last_heard: Option<Instant>,
    /// It has sent a probe, as only ndnseal does.
    sends_probes: bool,
    answers_probes: bool,
    wants_probe: bool,
    last_probe: Option<Instant>,
    /// Timeouts since the last Ack, and when the latest was.
    timeouts: u32,
    last_timeout: Option<Instant>,
    /// Since when its silence counts, and how many packets it has not responded to.
    unanswered: Option<(Instant, u32)>,
    has_left: bool,
}

impl Peer {
    pub(super) fn new(role: Role) -> Self {
        Self {
            role,
            last_sign: None,
            last_ack: None,
            last_heard: None,
            sends_probes: false,
            answers_probes: false,
            wants_probe: role == Role::Caller,
            last_probe: None,
            timeouts: 0,
            last_timeout: None,
            unanswered: None,
            has_left: false,
        }
    }

    /// Two callers that answered each other's goodbyes would close each new link in turn.
    pub(super) fn owes_goodbye(&self) -> bool {
        self.role == Role::Caller && !self.has_left
    }

    /// Since when it has owed a response and sent nothing.
    pub(super) fn silent_since(&self) -> Option<Instant> {
        let (since, count) = self.unanswered?;
        (self.has_acked() || count >= MIN_UNANSWERED).then_some(since)
    }

    pub(super) fn numbering(&self) -> Numbering {
        if self.last_sign.is_some() { Numbering::Numbered } else { Numbering::Plain }
    }

    /// Nothing is sent twice before this holds, so a forged source address gains nothing by it.
    pub(super) fn has_acked(&self) -> bool {
        self.last_ack.is_some()
    }

    /// Whether Acks have come, and the silence since is short enough to expect more.
    pub(super) fn is_acknowledging(&self) -> bool {
        self.has_acked() && self.timeouts < MAX_PROBES_TO_STRANGER
    }

    pub(super) fn probing(&self) -> Probing {
        if self.answers_probes { Probing::Answered } else { Probing::Ignored }
    }

    /// Whether a Sequence from the peer stands for a missing TxSequence.
    pub(super) fn may_omit_tx_sequence(&self) -> bool {
        self.sends_probes
    }

    /// Whether the peer takes our Sequence for a missing TxSequence.
    pub(super) fn infers_tx_sequence(&self) -> bool {
        self.sends_probes && self.answers_probes
    }

    pub(super) fn was_heard_since(&self, time: Instant) -> bool {
        self.last_heard.is_some_and(|heard| heard > time)
    }

    pub(super) fn handle_datagram(&mut self, now: Instant) {
        self.last_heard = Some(now);
        self.unanswered = None;
    }

    pub(super) fn handle_goodbye(&mut self) {
        self.has_left = true;
    }

    pub(super) fn handle_send(&mut self, now: Instant, is_interest: bool) {
        if is_interest || self.has_acked() {
            let count = self.unanswered.map_or(0, |(_, count)| count);
            self.unanswered = Some((self.silent_since().unwrap_or(now), count.saturating_add(1)));
        }
    }

    pub(super) fn handle_tx_sequence(&mut self, now: Instant) {
        self.last_sign = Some(now);
    }

    pub(super) fn handle_probe(&mut self) {
        self.wants_probe |= !self.answers_probes;
        self.sends_probes = true;
    }

    pub(super) fn handle_ack(&mut self, now: Instant) {
        self.last_sign = Some(now);
        self.last_ack = Some(now);
        self.timeouts = 0;
    }

    pub(super) fn handle_probe_ack(&mut self) {
        self.answers_probes = true;
    }

    pub(super) fn handle_probe_loss(&mut self) {
        self.wants_probe |= self.sends_probes && !self.answers_probes;
    }

    /// Hears of a packet with no TxSequence. True if the peer has stopped acknowledging.
    pub(super) fn handle_plain_packet(&mut self, now: Instant) -> bool {
        let has_changed = self.last_sign.is_some_and(|sign| now > sign + PLAIN_AFTER);
        if has_changed {
            *self = Self::new(self.role);
        }
        has_changed
    }

    /// Hears that there is a new packet to send.
    pub(super) fn handle_push(&mut self, now: Instant) {
        if self.role == Role::Caller {
            self.wants_probe |= self.last_probe.is_none_or(|then| now > then + GREET_EVERY);
        }
        // However long an outage has lasted, new packets earn a few more probes.
        self.timeouts = self.timeouts.min(MAX_PROBES - MAX_PROBES_TO_STRANGER);
    }

    /// Whether a small probe should be sent now.
    pub(super) fn poll_probe(&mut self, now: Instant) -> bool {
        if self.wants_probe {
            self.last_probe = Some(now);
        }
        std::mem::take(&mut self.wants_probe)
    }

    /// When silence counts as a timeout, if the oldest datagram that awaits an Ack left at `sent`.
    pub(super) fn timeout(&self, sent: Instant, patience: Duration) -> Option<Instant> {
        let limit = if self.has_acked() { MAX_PROBES } else { MAX_PROBES_TO_STRANGER };
        if self.timeouts >= limit {
            return None;
        }
        let backoff = 1 << self.timeouts.min(6);
        let wait = if self.needs_resend_as_probe() {
            patience.max(MIN_RESEND_TIMEOUT) * backoff
        } else if self.has_acked() {
            (patience * backoff).min(MAX_PROBE_GAP.max(patience))
        } else {
            patience * backoff
        };
        let since = self.last_ack.max(self.last_timeout).map_or(sent, |then| then.max(sent));
        Some(since + wait)
    }

    pub(super) fn handle_timeout(&mut self, now: Instant) {
        self.timeouts += 1;
        self.last_timeout = Some(now);
        self.wants_probe |= !self.needs_resend_as_probe();
    }

    /// NFD acknowledges only a packet with a Fragment.
    pub(super) fn needs_resend_as_probe(&self) -> bool {
        self.has_acked() && !self.sends_probes && !self.answers_probes
    }
}
