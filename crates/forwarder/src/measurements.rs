//! How each next hop of a prefix has been answering. Only prefixes with several are measured.
//!
//! Silence alone proves nothing, since an Interest may wait for Data that is yet to be made. A path
//! has failed only when another has answered the same Interests, and it works again at its next
//! answer.

use std::time::{Duration, Instant};

use foldhash::HashMap;
use ndnseal_packet::NackReason;

use crate::answer_time::AnswerTime;
use crate::key::Keys;
use crate::pit::{OutRecord, PitEntry};
use crate::strategy::{Candidate, Health};
use crate::{FaceId, Forwarder};

/// About 5 MB. Further paths count as unknown, so retransmissions alone get past a dead one.
const MAX_PATHS: usize = 16_384;
const FORGET_AFTER: Duration = Duration::from_secs(60);

/// The shortest silence that counts. It is TCP's least timeout on Linux.
const MIN_SILENCE: Duration = Duration::from_millis(200);

/// Interests in a row that another path has to answer. One or two may simply have been lost.
const MISSES_WHEN_FAILED: u8 = 3;

/// The waiting Interests of a silent path that are copied to another in one tick.
const COPIES_PER_TICK: u8 = MISSES_WHEN_FAILED + 1;

/// A path is probed once it has been passed over this often and this long, or else for the
/// longest gap. So probes add at most an eighth to a busy prefix, and two Interests a second.
const PASSES_PER_PROBE: u8 = 8;
const MIN_PROBE_GAP: Duration = Duration::from_millis(500);
const MAX_PROBE_GAP: Duration = Duration::from_secs(5);

/// Answers that are still expected although another path has satisfied their Interest.
const MAX_LATE: usize = 4096;
const LATE_FOR: Duration = Duration::from_secs(4);

/// The hash of a route's prefix, and its face.
pub(crate) type PathId = (u64, FaceId);

#[derive(Debug, Default)]
pub(crate) struct Measurements {
    paths: HashMap<PathId, Path>,
    /// By the hash of the Interest's name and the face, with the hash of the prefix.
    late: HashMap<(u64, FaceId), (u64, OutRecord)>,
}

#[derive(Debug)]
struct Path {
    answer_time: AnswerTime,
    pending: u32,
    /// Since when it has owed an answer and given none. An Interest that expires is still owed.
    waiting_since: Option<Instant>,
    misses: u8,
    /// When it fails, unless it answers first.
    fails_at: Option<Instant>,
    is_failed: bool,
    /// Whether the log has yet to tell that it works again.
    has_recovered: bool,
    last_asked: Option<Instant>,
    passes: u8,
    copies: u8,
    last_used: Instant,
}

impl Measurements {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.paths.is_empty()
    }

    /// Fills in what is known of a next hop that a strategy is about to consider.
    #[inline]
    pub(crate) fn describe(&mut self, now: Instant, prefix: u64, hop: &mut Candidate) {
        let id = (prefix, hop.face);
        if self.paths.len() == MAX_PATHS && !self.paths.contains_key(&id) {
            return;
        }
        let path = self.paths.entry(id).or_insert_with(|| Path::new(now));
        path.last_used = now;
        hop.health = path.health(now);
        hop.pending = path.pending;
        hop.round_trip = path.answer_time.smoothed();
        hop.is_probe_due = path.is_probe_due(now);
        path.passes = path.passes.saturating_add(1);
    }

    /// Notes an Interest that is being sent.
    #[inline]
    pub(crate) fn handle_interest(&mut self, prefix: u64, record: &OutRecord) {
        let Some(path) = self.paths.get_mut(&(prefix, record.face)) else { return };
        if !record.is_long_poll {
            path.pending += u32::from(!record.is_repeat);
            path.waiting_since.get_or_insert(record.sent);
        }
        path.last_asked = Some(record.sent);
        path.passes = 0;
    }

    /// Notes that `face` has satisfied `entry`.
    #[inline]
    pub(crate) fn handle_data(
        &mut self,
        now: Instant,
        prefix: u64,
        entry: &PitEntry,
        face: FaceId,
    ) {
        let asked = entry.out_record(face).map(|record| record.sent);
        for record in &entry.out_records {
            let Some(path) = self.paths.get_mut(&(prefix, record.face)) else { continue };
            path.pending = path.pending.saturating_sub(u32::from(!record.is_long_poll));
            if record.face == face {
                // An Interest for a prefix often waits for its Data to be made.
                path.handle_answer(now, (!entry.can_be_prefix).then_some(record));
                continue;
            }
            if Some(record.sent) <= asked && record.nack != Some(NackReason::CONGESTION) {
                path.handle_miss(now, record);
            }
            // A failed path leaves a whole window unanswered, which would crowd out the probes.
            let is_expected = record.nack.is_none() && (record.is_probe || !path.is_failed);
            if is_expected && self.late.len() < MAX_LATE {
                self.late.insert((entry.hash, record.face), (prefix, *record));
            }
        }
    }

    /// Takes Data that no PIT entry wants, if another path only answered it sooner.
    #[cold]
    pub(crate) fn take_late_answer(&mut self, now: Instant, keys: Keys, face: FaceId) -> bool {
        let mut names = (1..=keys.depth()).rev().map(|depth| (keys.prefix(depth).hash, face));
        let Some((prefix, record)) = names.find_map(|id| self.late.remove(&id)) else {
            return false;
        };
        if let Some(path) = self.paths.get_mut(&(prefix, face)) {
            path.handle_answer(now, Some(&record));
        }
        true
    }

    /// Makes the paths of a face whose link has broken prove themselves again.
    pub(crate) fn handle_break(&mut self, face: FaceId) {
        for (_, path) in self.paths.iter_mut().filter(|(id, _)| id.1 == face) {
            path.is_failed = true;
        }
    }

    /// Forgets what is old, and tells `report` of each path that has failed or recovered. Each
    /// pending Interest must then be [counted again](Self::count_pending).
    pub(crate) fn handle_tick(&mut self, now: Instant, mut report: impl FnMut(PathId, Health)) {
        self.late.retain(|_, (_, record)| now < record.sent + LATE_FOR);
        self.paths.retain(|_, path| now < path.last_used + FORGET_AFTER);
        for (&id, path) in &mut self.paths {
            path.pending = 0;
            path.copies = 0;
            if std::mem::take(&mut path.has_recovered) {
                report(id, Health::Working);
            }
            if path.fails_at.take_if(|at| *at <= now).is_some() && !path.is_failed {
                path.is_failed = true;
                report(id, Health::Failed);
            }
        }
    }

    /// Counts `entry` as pending. True if it should go to another path too, since none that it
    /// waits on is answering.
    pub(crate) fn count_pending(&mut self, now: Instant, prefix: u64, entry: &PitEntry) -> bool {
        let mut is_stuck = !entry.is_rerouted;
        for record in &entry.out_records {
            let Some(path) = self.paths.get_mut(&(prefix, record.face)) else { return false };
            if !record.is_long_poll {
                path.pending += 1;
            } else if record.expiry <= now + 2 * Forwarder::TICK {
                path.waiting_since.get_or_insert(record.sent);
            }
            match path.health(now) {
                _ if record.nack.is_some() => {}
                Health::Failed => {}
                Health::Silent if is_stuck && path.copies < COPIES_PER_TICK => path.copies += 1,
                _ => is_stuck = false,
            }
        }
        is_stuck
    }
}

impl Path {
    fn new(now: Instant) -> Self {
        Self {
            answer_time: AnswerTime::default(),
            pending: 0,
            waiting_since: None,
            misses: 0,
            fails_at: None,
            is_failed: false,
            has_recovered: false,
            last_asked: None,
            passes: 0,
            copies: 0,
            last_used: now,
        }
    }

    #[inline]
    fn health(&self, now: Instant) -> Health {
        if self.is_failed {
            Health::Failed
        } else if self.waiting_since.is_some_and(|since| since + self.timeout() <= now) {
            Health::Silent
        } else if self.answer_time.smoothed().is_some() {
            Health::Working
        } else {
            Health::Unknown
        }
    }

    #[inline]
    fn timeout(&self) -> Duration {
        self.answer_time.longest().max(MIN_SILENCE)
    }

    #[inline]
    fn is_probe_due(&self, now: Instant) -> bool {
        let is_busy = self.passes >= PASSES_PER_PROBE;
        let gap = if is_busy { MIN_PROBE_GAP } else { MAX_PROBE_GAP };
        self.last_asked.map_or(is_busy, |asked| asked + gap <= now)
    }

    #[inline]
    fn handle_answer(&mut self, now: Instant, timed: Option<&OutRecord>) {
        if let Some(record) = timed.filter(|record| !record.is_long_poll) {
            if record.is_probe {
                // The path has been idle, so its old figures say little.
                self.answer_time = AnswerTime::default();
            }
            self.answer_time.handle_answer(now, record);
        }
        self.waiting_since = (self.pending > 0).then_some(now);
        self.misses = 0;
        self.fails_at = None;
        self.has_recovered |= std::mem::take(&mut self.is_failed);
    }

    fn handle_miss(&mut self, now: Instant, record: &OutRecord) {
        self.misses = self.misses.saturating_add(1);
        if self.misses == MISSES_WHEN_FAILED {
            // After a pause at a producer that both paths lead to, this one's answer is on its way.
            self.fails_at = Some((record.sent + self.timeout()).max(now + Forwarder::TICK / 2));
        }
    }
}
