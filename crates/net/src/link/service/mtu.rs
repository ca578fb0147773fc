//! Finds the largest datagram that a path carries, from Acks alone, after RFC 8899.

use std::time::{Duration, Instant};

use ndnseal_packet::MAX_FRAME_LEN;

/// Keeps a full packet within the fragment count that receivers allow.
const MIN_MTU: usize = 256;

/// The least size that cuts a full packet into seven, as Ethernet's 1,472 does. It passes
/// WireGuard and IPsec.
const BASE_MTU: usize = 1300;

/// Sizes worth trying: IPv4's and IPv6's minimums, a tunnel and Ethernet, with steps between.
const PLATEAUS: [usize; 7] = [MIN_MTU, 548, 1024, 1232, BASE_MTU, 1372, 1472];

/// Rounds of probes before a larger size is given up, and the pause before the next search.
const SEARCH_ROUNDS: u8 = 3;
const SEARCH_EVERY: Duration = Duration::from_secs(60);

/// Congestion can pass for a narrow path, so a size that was lowered is soon tried again.
const SEARCH_AFTER_FALL: Duration = Duration::from_secs(3);

/// Rounds in which only smaller datagrams arrive before smaller sizes are probed: for a size that
/// has never worked, and for one that has. Two rounds of probes later, the size falls.
const STRIKES_IF_UNPROVEN: u8 = 2;
const STRIKES_IF_PROVEN: u8 = 5;
const PROBE_ROUNDS: u8 = 2;

/// The strikes that the loss of a small datagram takes back.
const ACQUITTAL: u8 = 3;

/// Whether the peer acknowledges probes, which NFD does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Probing {
    Answered,
    Ignored,
}

#[derive(Debug)]
pub(super) struct PathMtu {
    size: usize,
    /// The user's bound, and the transport's.
    ceiling: usize,
    limit: usize,
    /// The largest datagram acknowledged since the size last fell.
    proven: usize,
    /// The sizes of the probes to send.
    probes: Vec<usize>,
    next_search: Option<Instant>,
    /// The rounds that the search has left, and when the current one began.
    search: Option<(u8, Instant)>,
    doubt: Option<Doubt>,
}

/// A datagram was lost, and none as large has arrived since.
#[derive(Debug)]
struct Doubt {
    lost_len: usize,
    largest_acked: usize,
    strikes: u8,
    last_strike: Instant,
}

impl PathMtu {
    /// A size that the user `chose` is used from the start, and never exceeded.
    pub(super) fn new(chose: Option<usize>) -> Self {
        let chose = chose.map(|size| size.clamp(MIN_MTU, MAX_FRAME_LEN));
        Self {
            size: chose.unwrap_or(BASE_MTU),
            ceiling: chose.unwrap_or(MAX_FRAME_LEN),
            limit: MAX_FRAME_LEN,
            proven: 0,
            probes: Vec::new(),
            next_search: None,
            search: None,
            doubt: None,
        }
    }

    pub(super) fn size(&self) -> usize {
        self.size.min(self.limit)
    }

    /// The largest size that could be found.
    pub(super) fn top(&self) -> usize {
        self.ceiling.min(self.limit)
    }

    pub(super) fn set_limit(&mut self, limit: usize) {
        self.limit = limit.clamp(MIN_MTU, MAX_FRAME_LEN);
    }

    pub(super) fn may_search(&self, now: Instant) -> bool {
        self.size < self.top() && self.next_search.is_none_or(|next| next <= now)
    }

    pub(super) fn search(&mut self, now: Instant) {
        self.next_search = Some(now + SEARCH_EVERY);
        self.search = Some((SEARCH_ROUNDS - 1, now));
        self.probes = vec![self.top()];
    }

    pub(super) fn poll_probe(&mut self) -> Option<usize> {
        self.probes.pop()
    }

    pub(super) fn handle_ack(&mut self, len: usize) {
        self.size = self.size.max(len);
        self.proven = self.proven.max(len);
        if let Some(doubt) = &mut self.doubt {
            doubt.largest_acked = doubt.largest_acked.max(len);
        }
        self.doubt.take_if(|doubt| len >= doubt.lost_len);
    }

    /// Hears that a datagram was lost while the peer could be heard. True if the size fell.
    pub(super) fn handle_loss(
        &mut self,
        now: Instant,
        sent: Instant,
        len: usize,
        probing: Probing,
    ) -> bool {
        if len > self.size() {
            self.continue_search(now, sent);
            return false;
        }
        // A narrow path lets all small datagrams through, and a crowded one does not.
        if len <= MIN_MTU.max(self.doubt.as_ref().map_or(0, |doubt| doubt.largest_acked)) {
            if let Some(doubt) = &mut self.doubt {
                doubt.strikes = doubt.strikes.saturating_sub(ACQUITTAL);
            }
            return false;
        }
        let Some(doubt) = &mut self.doubt else {
            self.doubt =
                Some(Doubt { lost_len: len, largest_acked: 0, strikes: 1, last_strike: now });
            return false;
        };
        doubt.lost_len = doubt.lost_len.max(len);
        if sent < doubt.last_strike {
            return false;
        }
        doubt.strikes += 1;
        doubt.last_strike = now;
        // A resent fragment is a little longer than the first copy that proved its size.
        let is_proven = doubt.lost_len <= self.proven + super::fragments::NUMBER_LEN;
        let probe_from = if is_proven { STRIKES_IF_PROVEN } else { STRIKES_IF_UNPROVEN };
        if doubt.strikes < probe_from + PROBE_ROUNDS {
            if doubt.strikes >= probe_from && probing == Probing::Answered {
                self.probes = sizes_between(doubt.largest_acked, doubt.lost_len);
            }
            return false;
        }
        let passes = match probing {
            Probing::Answered => Some(doubt.largest_acked),
            Probing::Ignored => PLATEAUS.into_iter().rfind(|&size| size < doubt.lost_len),
        };
        self.fall_to(now, passes.unwrap_or(MIN_MTU).max(MIN_MTU));
        true
    }

    fn continue_search(&mut self, now: Instant, sent: Instant) {
        if let Some((rounds @ 1.., began)) = self.search
            && sent >= began
        {
            self.search = Some((rounds - 1, now));
            self.probes = sizes_between(self.size, self.top());
        }
    }

    fn fall_to(&mut self, now: Instant, size: usize) {
        tracing::debug!(from = self.size, to = size, "the path drops large datagrams");
        self.size = size;
        self.proven = self.proven.min(size);
        self.doubt = None;
        self.search = None;
        self.next_search = Some(now + SEARCH_AFTER_FALL);
    }
}

/// `high`, and the plateaus on the way to it that lie above `low`.
fn sizes_between(low: usize, high: usize) -> Vec<usize> {
    let below = PLATEAUS.into_iter().filter(|&size| size < high);
    below.chain([high]).filter(|&size| size > low.max(MIN_MTU)).collect()
}
