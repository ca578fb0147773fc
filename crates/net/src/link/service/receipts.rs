//! The receiver's half of link reliability: what to acknowledge, and what has come before.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// How long an Ack waits for a packet to ride on, as in NFD.
pub(super) const ACK_DELAY: Duration = Duration::from_millis(5);

/// This many Acks are worth a datagram of their own.
const ACK_BATCH: usize = 32;

/// Acks that may wait while the transport takes nothing.
const MAX_PENDING: usize = 2048;

/// A lost Ack makes the peer resend what has arrived, so after any loss each Ack goes out twice.
const REPEAT_FOR: Duration = Duration::from_secs(10);

/// So do the first ones of a link. Its peer has few verdicts yet, and would take one lost datagram
/// of Acks for a crowded path.
const FIRST_REPEATED: usize = 256;

/// 65,536 Sequences are remembered: two seconds at 400 Mbit/s.
const MAX_WORDS: u64 = 1024;

/// A Sequence is forgotten after one or two of these, because a restarted NFD uses it again.
const GENERATION: Duration = Duration::from_secs(4);

/// The Acks that the peer is owed.
#[derive(Debug, Default)]
pub(super) struct Acks {
    pending: VecDeque<u64>,
    due: Option<Instant>,
    /// Sent once, and to be sent again.
    previous: Vec<u64>,
    repeat_until: Option<Instant>,
    /// How many have been sent once.
    taken: usize,
}

impl Acks {
    pub(super) fn push(&mut self, now: Instant, tx_sequence: u64) {
        if self.pending.len() < MAX_PENDING {
            self.pending.push_back(tx_sequence);
        }
        self.due.get_or_insert(now + ACK_DELAY);
        if self.pending.len() >= ACK_BATCH {
            self.hurry(now);
        }
    }

    /// Lets the pending Acks wait no longer.
    pub(super) fn hurry(&mut self, now: Instant) {
        self.due = self.due.map(|due| due.min(now));
    }

    pub(super) fn handle_sign_of_loss(&mut self, now: Instant) {
        self.repeat_until = Some(now + REPEAT_FOR);
    }

    /// When the Acks need a packet of their own.
    pub(super) fn deadline(&self) -> Option<Instant> {
        self.due
    }

    /// The Acks for a packet that has room for `room` of them.
    pub(super) fn take(&mut self, now: Instant, room: usize) -> Vec<u64> {
        let fresh = room.min(self.pending.len());
        let mut acks: Vec<_> = self.pending.drain(..fresh).collect();
        let repeated = self.previous.len().min(room - fresh);
        acks.extend(self.previous.drain(..repeated));
        if fresh > 0 && self.is_repeating(now) {
            self.previous.clear();
            self.previous.extend_from_slice(&acks[..fresh]);
        }
        self.taken = self.taken.saturating_add(fresh);
        if self.pending.is_empty() {
            // A repeat that came much later would pass for a long round trip, or for reordering.
            self.due = (!self.previous.is_empty()).then_some(now + ACK_DELAY);
        }
        acks
    }

    fn is_repeating(&self, now: Instant) -> bool {
        self.taken < FIRST_REPEATED || self.repeat_until.is_some_and(|until| now < until)
    }
}

/// Where a Sequence stands among those that came before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Arrival {
    InOrder,
    /// It was resent, or overtaken.
    Late,
    Duplicate,
}

/// The Sequences that came lately, one bit each.
#[derive(Debug, Default)]
pub(super) struct Seen {
    words: VecDeque<u64>,
    /// The first Sequence of the first word, over 64.
    first_word: u64,
    highest: u64,
    /// When the words below this one are forgotten.
    old: Option<(Instant, u64)>,
}

impl Seen {
    pub(super) fn insert(&mut self, now: Instant, sequence: u64) -> Arrival {
        self.expire(now);
        let word = sequence / 64;
        if self.words.is_empty() || word.abs_diff(self.highest / 64) >= 4 * MAX_WORDS {
            // The peer has started again from another number.
            *self = Self { first_word: word, highest: sequence, ..Self::default() };
        }
        self.forget_below(word.saturating_sub(MAX_WORDS - 1));
        let Some(index) = word.checked_sub(self.first_word) else { return Arrival::Late };
        let index = index as usize;
        if index >= self.words.len() {
            self.words.resize(index + 1, 0);
        }
        let bit = 1 << (sequence % 64);
        if self.words[index] & bit != 0 {
            return Arrival::Duplicate;
        }
        self.words[index] |= bit;
        if sequence < self.highest {
            return Arrival::Late;
        }
        self.highest = sequence;
        Arrival::InOrder
    }

    fn expire(&mut self, now: Instant) {
        match self.old {
            Some((expiry, _)) if now < expiry => return,
            Some((expiry, _)) if now >= expiry + GENERATION => self.words.clear(),
            Some((_, end)) => self.forget_below(end),
            None => {}
        }
        self.old = Some((now + GENERATION, self.highest / 64));
    }

    fn forget_below(&mut self, word: u64) {
        let count = word.saturating_sub(self.first_word);
        self.words.drain(..count.min(self.words.len() as u64) as usize);
        self.first_word += count;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeated_ack_waits_no_longer_than_a_new_one() {
        let start = Instant::now();
        let mut acks = Acks::default();
        acks.push(start, 7);
        for due in [start + ACK_DELAY, start + 2 * ACK_DELAY] {
            assert_eq!(acks.deadline(), Some(due));
            assert_eq!(acks.take(due, 8), [7]);
        }
        assert_eq!(acks.deadline(), None);
    }
}
