//! The datagrams that await an Ack: round-trip times, and which datagrams are lost.
//!
//! As in QUIC (RFC 9002), only the Ack of a later datagram shows a loss. Silence merely asks for a
//! probe, so a long or sudden delay sends nothing twice.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::receipts::ACK_DELAY;

/// Stands in until there is a sample. It is short, because a probe that is early costs little.
const INITIAL_RTT: Duration = Duration::from_millis(80);

/// The granularity of timers.
const MIN_WAIT: Duration = Duration::from_millis(1);

/// The most reordering that is waited out, and how often that wait halves while none is seen.
const MAX_REORDERING: Duration = Duration::from_millis(250);
const REORDERING_HALF_LIFE: Duration = Duration::from_secs(10);

/// How long a lost datagram is remembered, in case its Ack is only late.
const REMEMBER_LOST: Duration = Duration::from_millis(500);

/// 2 MiB of records: 75 MB of full datagrams.
const MAX_RECORDS: usize = 1 << 16;

/// One transmission.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sent {
    pub(super) at: Instant,
    pub(super) len: u16,
    /// `None` for a probe.
    pub(super) fragment: Option<FragmentId>,
}

/// Names a fragment by the first Sequence of its packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct FragmentId {
    pub(super) packet: u64,
    pub(super) index: u8,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Verdict {
    Delivered,
    Lost(Sent),
}

#[derive(Debug)]
struct Record {
    sent: Sent,
    is_acked: bool,
}

/// The transmissions of one link, by TxSequence.
#[derive(Debug)]
pub(super) struct Flight {
    records: VecDeque<Record>,
    /// The TxSequence of the first record.
    first: u64,
    /// Each TxSequence below this one is acknowledged, or has been declared lost.
    judged: u64,
    /// One more than the highest TxSequence that was acknowledged.
    acked_end: u64,
    /// The bytes of the transmissions that are neither acknowledged nor lost.
    bytes: usize,
    rtt: Option<Rtt>,
    /// How late an overtaken datagram has lately been, and when.
    reordering: Option<(Duration, Instant)>,
}

#[derive(Clone, Copy, Debug)]
struct Rtt {
    latest: Duration,
    smoothed: Duration,
    variation: Duration,
}

impl Flight {
    pub(super) fn new() -> Self {
        // Random, so that only a peer that gets our datagrams can acknowledge them.
        let first = fastrand::u64(..1 << 63);
        Self {
            records: VecDeque::new(),
            first,
            judged: first,
            acked_end: first,
            bytes: 0,
            rtt: None,
            reordering: None,
        }
    }

    /// The TxSequence that [`push`](Self::push) records next.
    pub(super) fn next_number(&self) -> u64 {
        self.first + self.records.len() as u64
    }

    pub(super) fn push(&mut self, sent: Sent) {
        if self.records.len() == MAX_RECORDS {
            self.pop();
        }
        self.bytes += usize::from(sent.len);
        self.records.push_back(Record { sent, is_acked: false });
    }

    /// The transmission that an Ack is news of.
    pub(super) fn handle_ack(&mut self, now: Instant, number: u64) -> Option<Sent> {
        let index = usize::try_from(number.checked_sub(self.first)?).ok()?;
        let record = self.records.get_mut(index).filter(|record| !record.is_acked)?;
        record.is_acked = true;
        let sent = record.sent;
        if number >= self.judged {
            self.bytes -= usize::from(sent.len);
        }
        let took = now - sent.at;
        if number >= self.acked_end {
            self.acked_end = number + 1;
            self.add_sample(took);
        } else if let Some(rtt) = self.rtt {
            let allowance = (took.saturating_sub(rtt.latest) * 5 / 4).min(MAX_REORDERING);
            if allowance > self.reordering(now) {
                self.reordering = Some((allowance, now));
            }
        }
        Some(sent)
    }

    /// What became of the oldest transmission, if that is known by now.
    pub(super) fn poll_verdict(&mut self, now: Instant) -> Option<Verdict> {
        if self.oldest_record().is_some_and(|record| record.is_acked) {
            self.judged += 1;
            return Some(Verdict::Delivered);
        }
        if self.loss_deadline(now).is_some_and(|deadline| deadline <= now) {
            return self.give_up_oldest().map(Verdict::Lost);
        }
        let forget_after = self.smoothed_rtt() + REMEMBER_LOST;
        while self.first < self.judged
            && (self.records[0].is_acked || now > self.records[0].sent.at + forget_after)
        {
            self.pop();
        }
        None
    }

    /// When the oldest transmission will count as lost, if a later one has been acknowledged.
    pub(super) fn loss_deadline(&self, now: Instant) -> Option<Instant> {
        let oldest = self.oldest().filter(|_| self.judged < self.acked_end)?;
        let rtt = self.rtt?;
        let allowance = self.reordering(now).max(rtt.smoothed / 8).max(MIN_WAIT);
        Some(oldest.at + rtt.latest + allowance)
    }

    /// The oldest transmission that has not been judged.
    pub(super) fn oldest(&self) -> Option<Sent> {
        self.oldest_record().map(|record| record.sent)
    }

    /// Declares the oldest transmission lost.
    pub(super) fn give_up_oldest(&mut self) -> Option<Sent> {
        let &Record { sent, is_acked } = self.oldest_record()?;
        if !is_acked {
            self.bytes -= usize::from(sent.len);
        }
        self.judged += 1;
        Some(sent)
    }

    /// Forgets the transmissions from before `time`.
    pub(super) fn forget_before(&mut self, time: Instant) {
        while self.records.front().is_some_and(|record| record.sent.at < time) {
            self.pop();
        }
        self.records.shrink_to(2 * self.records.len());
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn smoothed_rtt(&self) -> Duration {
        self.rtt.map_or(INITIAL_RTT, |rtt| rtt.smoothed)
    }

    /// How long an Ack may take before its absence means something.
    pub(super) fn patience(&self) -> Duration {
        let variation = self.rtt.map_or(INITIAL_RTT / 2, |rtt| rtt.variation);
        self.smoothed_rtt() + (4 * variation).max(MIN_WAIT) + 2 * ACK_DELAY
    }

    fn oldest_record(&self) -> Option<&Record> {
        self.records.get((self.judged - self.first) as usize)
    }

    fn pop(&mut self) {
        if self.judged == self.first {
            self.give_up_oldest();
        }
        self.records.pop_front();
        self.first += 1;
    }

    /// RFC 6298's gains.
    fn add_sample(&mut self, latest: Duration) {
        self.rtt = Some(match self.rtt {
            None => Rtt { latest, smoothed: latest, variation: latest / 2 },
            Some(old) => Rtt {
                latest,
                smoothed: (7 * old.smoothed + latest) / 8,
                variation: (3 * old.variation + old.smoothed.abs_diff(latest)) / 4,
            },
        });
    }

    fn reordering(&self, now: Instant) -> Duration {
        let Some((allowance, seen)) = self.reordering else { return Duration::ZERO };
        let halvings = (now - seen).as_secs() / REORDERING_HALF_LIFE.as_secs();
        allowance / (1 << halvings.min(16))
    }
}
