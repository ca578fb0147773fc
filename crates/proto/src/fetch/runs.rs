//! How a [`Transfer`] fetches runs in place of segments.
//!
//! The head of each run is asked for well before a fetch gets there. When it does, the run is
//! *opened*: its segments count against the window, and its other pieces are asked for. If the head
//! was declined or is late, or the run fails later, the segments are asked for as usual.
//!
//! A piece is a request like any other, under a key that no segment has. So the same flows pace it
//! and find its loss.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::Range;
use std::time::Duration;

use ndnseal_format::run::{self, Assembly, MAX_SEGMENTS, PieceId};
use ndnseal_packet::{Data, Name};
use ndnseal_security::Manifest;
use web_time::Instant;

use super::arrivals::Arrival;
use super::peer::Peer;
use super::request::FetchRequest;
use super::schedule::SendContext;
use super::transfer::{SegmentRequest, Transfer};

/// A fetch begins with so many plain segments, which fill the round trip of its first heads.
const LEAD: u64 = 10;
/// Fewer segments do not repay a head.
const MIN_SEGMENTS: u64 = 4;
/// Each checkpoint of a stream is a transfer of its own, and a head would add a round trip to each.
const MIN_STREAM_SEGMENTS: u64 = 64;
/// Heads are asked for at least so many segments ahead, which is two runs.
const MIN_REACH: usize = 200;
/// The most runs that a transfer has asked for and not finished.
const MAX_RUNS: usize = 128;
/// The first head is awaited at least this long, since the producer may have to open the version.
const FIRST_WAIT: Duration = Duration::from_millis(250);

/// About the size of a head's packet.
const HEAD_SIZE: usize = 150;

/// In a request's key: the mark of a piece, and the bits of its index.
const PIECE: u64 = 1 << 63;
const INDEX: u64 = 0xff;

/// Whether the request of this `key` is for a piece, and not for the segment of that number.
pub(super) fn is_piece(key: u64) -> bool {
    key & PIECE != 0
}

/// Keys ascend with the content, and lost requests are sent in their order.
fn key_of(segments: &Range<u64>, index: u8) -> u64 {
    PIECE | segments.start << 16 | (segments.end - segments.start) << 8 | u64::from(index)
}

fn head_of(key: u64) -> u64 {
    key & !INDEX
}

/// The runs of one transfer, and what it has learnt about them.
pub(super) struct RunFetches {
    /// `None` if the publication has no runs, or none are wanted.
    prefix: Option<Name>,
    /// By the key of the head.
    all: BTreeMap<u64, PendingRun>,
    /// The size of the latest run as a share of its content, or 1 if it was declined.
    share: f64,
    /// Whether any head has been answered, if only to decline.
    is_offered: bool,
    /// Whether a fetch waits for a head. It does not once the last has brought no run in time.
    is_worth_waiting: bool,
    /// Failures since a run was last verified, and the runs to leave out because of them.
    failures: u32,
    to_skip: u64,
    last_opened: Option<Instant>,
    /// That of the latest answer which was no head, and so waited for no compressor.
    round_trip: Duration,
    /// When a fetch will stop waiting for a head.
    pub(super) wait_ends: Option<Instant>,
}

struct PendingRun {
    /// The serial number of the fetch that its pieces are asked for.
    fetch: u64,
    segments: Range<u64>,
    asked: Instant,
    /// `None` until the head has come.
    assembly: Option<Assembly>,
    is_open: bool,
    /// When a piece of the open run was first asked for since one last came.
    silent_since: Option<Instant>,
}

impl RunFetches {
    pub(super) fn new(manifest: &Manifest, are_wanted: bool) -> Self {
        Self {
            prefix: (are_wanted && run::applies_to(manifest)).then(|| run::prefix(manifest.name())),
            all: BTreeMap::new(),
            share: 1.0,
            is_offered: false,
            is_worth_waiting: true,
            failures: 0,
            to_skip: 0,
            last_opened: None,
            round_trip: Duration::ZERO,
            wait_ends: None,
        }
    }

    /// The key of the piece that `name` is, if it is one of this publication's.
    pub(super) fn key_named(&self, name: &Name) -> Option<u64> {
        let id = PieceId::under(self.prefix.as_ref()?, name)?;
        Some(key_of(&id.segments, id.index))
    }

    /// The name of the piece of this `key`, or `None` for a segment.
    pub(super) fn name_of(&self, key: u64) -> Option<Name> {
        let run = self.of_piece(key)?;
        let id = match &run.assembly {
            Some(assembly) => assembly.id(key as u8),
            None => PieceId::head(run.segments.clone()),
        };
        Some(id.name(self.prefix.as_ref()?))
    }

    /// About the size of the packet of the piece of this `key`.
    pub(super) fn size_of(&self, key: u64) -> usize {
        let assembly = self.of_piece(key).and_then(|run| run.assembly.as_ref());
        HEAD_SIZE + assembly.map_or(0, Assembly::piece_len)
    }

    /// Notes an Interest for a piece or a segment.
    pub(super) fn on_send(&mut self, key: u64, now: Instant) {
        if is_piece(key)
            && let Some(run) = self.all.get_mut(&head_of(key)).filter(|run| run.is_open)
        {
            run.silent_since.get_or_insert(now);
        }
    }

    /// Notes the answer to a `request` for anything but a head.
    pub(super) fn on_answer(&mut self, request: &SegmentRequest, now: Instant) {
        if let Some(sent) = request.last_sent.filter(|_| request.times_asked == 1) {
            self.round_trip = now.saturating_duration_since(sent);
        }
    }

    /// The key of the run that `fetch` has got to, unless that is open.
    pub(super) fn reached_by(&self, fetch: &FetchRequest) -> Option<u64> {
        let key = key_of(fetch.next_span()?, 0);
        self.all.get(&key).is_some_and(|run| !run.is_open).then_some(key)
    }

    /// Whether `fetch` has got to a run, and should wait for its head or for room in the window.
    ///
    /// With the path idle, a head is awaited for as long as `source` would take to bring the
    /// segments. So a path that is faster than the compressor carries segments.
    pub(super) fn holds_up(
        &mut self,
        fetch: &FetchRequest,
        turn: &SendContext,
        source: usize,
        segment_size: usize,
    ) -> bool {
        let Some(run) = self.reached_by(fetch).map(|key| &self.all[&key]) else { return false };
        if run.assembly.is_some() {
            return !run.fits(turn) && fetch.outstanding > 0;
        }
        if !self.is_worth_waiting || fetch.outstanding > 0 {
            return self.is_worth_waiting;
        }
        let bytes = run.count() * segment_size;
        let source = &turn.sources[source];
        let as_segments = match source.time_for(bytes) {
            Duration::ZERO => self.round_trip.mul_f64(bytes as f64 / source.window() as f64),
            paced => paced,
        };
        let limited = turn.rate_limit.map_or(0.0, |rate| bytes as f64 / rate);
        let as_segments = as_segments.max(Duration::from_secs_f64(limited));
        let on_its_way = if self.is_offered { Duration::ZERO } else { FIRST_WAIT };
        let on_its_way = on_its_way.max(self.round_trip * 2);
        let longest = turn.timeout / 4;
        let end = (self.last_opened.unwrap_or(run.asked) + as_segments.min(longest))
            .max(run.asked + on_its_way.min(longest));
        if turn.now < end {
            self.wait_ends = self.wait_ends.into_iter().chain([end]).min();
        }
        turn.now < end
    }

    fn of_piece(&self, key: u64) -> Option<&PendingRun> {
        is_piece(key).then(|| self.all.get(&head_of(key)))?
    }

    fn keys_where(&self, test: impl Fn(&PendingRun) -> bool) -> Vec<u64> {
        self.all.iter().filter(|(_, run)| test(run)).map(|(&key, _)| key).collect()
    }
}

impl PendingRun {
    fn count(&self) -> usize {
        (self.segments.end - self.segments.start) as usize
    }

    fn fits(&self, turn: &SendContext) -> bool {
        turn.budget.used + self.count() <= turn.budget.bound
    }
}

impl Transfer {
    /// Makes a request for the next head, unless heads are two windows ahead of every fetch.
    pub(super) fn next_head(&mut self, turn: &SendContext) -> Option<u64> {
        let runs = &mut self.runs;
        if runs.prefix.is_none() || runs.all.len() >= MAX_RUNS || turn.budget.bound < MIN_REACH {
            return None;
        }
        let window: usize = turn.sources.iter().map(Peer::window).sum();
        let segment_size = self.verifier.manifest().segmentation().segment_size();
        let is_stream = self.verifier.manifest().checkpoint().is_some();
        let least = if is_stream { MIN_STREAM_SEGMENTS } else { MIN_SEGMENTS };
        let reach = (2 * window / segment_size) as f64 / runs.share;
        let reach = (reach as usize).clamp(MIN_REACH, turn.budget.bound);
        for (&serial, fetch) in &mut self.fetches {
            while fetch.ahead() < reach && fetch.can_ask(&turn.budget) {
                let is_lead = fetch.ahead() == 0 && self.requests.is_empty();
                let most = if is_lead { LEAD } else { MAX_SEGMENTS };
                let Some(segments) = fetch.look_ahead(most, MAX_SEGMENTS) else { break };
                if is_lead || segments.end - segments.start < least {
                    continue;
                }
                let key = key_of(&segments, 0);
                if runs.to_skip > 0 {
                    runs.to_skip -= 1;
                } else if let Entry::Vacant(entry) = runs.all.entry(key) {
                    entry.insert(PendingRun {
                        fetch: serial,
                        segments,
                        asked: turn.now,
                        assembly: None,
                        is_open: false,
                        silent_since: None,
                    });
                    self.requests.entry(key).or_default().fetches.push(serial);
                    return Some(key);
                }
            }
        }
        None
    }

    /// Opens the run of this `key` for the fetch that has got to it, or else drops the run.
    pub(super) fn open_run(&mut self, key: u64, serial: u64, turn: &mut SendContext) {
        let run = self.runs.all.get_mut(&key).expect("a fetch has got to it");
        let Some(assembly) = run.assembly.as_ref().filter(|_| run.fits(turn)) else {
            self.runs.is_worth_waiting = false;
            if !self.runs.is_offered {
                // Unanswered heads look like losses, which must not slow the whole fetch.
                return self.fail_run(key, turn.sources);
            }
            return self.drop_run(key, turn.sources);
        };
        let pieces: Vec<_> = assembly.missing().iter().map(|&it| key | u64::from(it)).collect();
        (run.is_open, run.fetch) = (true, serial);
        for _ in run.segments.clone() {
            self.request_next(serial, turn);
        }
        (self.runs.last_opened, self.runs.is_worth_waiting) = (Some(turn.now), true);
        for piece in pieces {
            self.requests.entry(piece).or_default().fetches.push(serial);
            self.lost.insert(piece);
        }
    }

    /// Takes in the piece of this `key`. Returns whether it brought an open run nearer its end.
    pub(super) fn handle_piece(
        &mut self,
        from: Arrival,
        key: u64,
        data: &Data,
        is_marked: bool,
        sources: &mut [Peer],
    ) -> bool {
        self.flows[from.source].hear(from.now, &mut sources[from.source]);
        if !std::mem::replace(&mut self.runs.is_offered, true) {
            (self.runs.failures, self.runs.to_skip) = (0, 0);
        }
        if !self.requests.contains_key(&key) || self.runs.name_of(key).as_ref() != Some(data.name())
        {
            return false;
        }
        if data.content().is_empty() {
            self.decline_run(key, sources);
            return false;
        }
        let request = self.requests.remove(&key).expect("it was just seen");
        let head = head_of(key);
        if key == head {
            // Its round trip includes the compressor's time, and says nothing of the path.
            self.withdraw(key, &request, sources);
            self.take_head(key, data.content(), sources);
            return false;
        }
        self.settle(from, key, &request, is_marked, sources);
        let run = self.runs.all.get_mut(&head).expect("a run outlives the requests of its pieces");
        let assembly = run.assembly.as_mut().expect("an open run has its head");
        if assembly.insert(&assembly.id(key as u8), data.content()).is_err() {
            self.reject_run(head, sources);
            return false;
        }
        run.silent_since = None;
        if assembly.missing().is_empty() {
            self.finish_run(head, sources);
        }
        // On a slow path a whole run takes longer than the timeout.
        self.fetches.values_mut().for_each(FetchRequest::await_turn);
        true
    }

    fn take_head(&mut self, key: u64, content: &[u8], sources: &mut [Peer]) {
        let segmentation = self.verifier.manifest().segmentation();
        let run = self.runs.all.get_mut(&key).expect("a run outlives the request of its head");
        let Ok(assembly) = Assembly::new(segmentation, run.segments.clone(), content) else {
            return self.reject_run(key, sources);
        };
        let content_len = run.count() * segmentation.segment_size();
        self.runs.share = assembly.body_len() as f64 / content_len as f64;
        run.assembly = Some(assembly);
    }

    /// Notes that the piece of this `key` is not to be had.
    pub(super) fn decline_run(&mut self, key: u64, sources: &mut [Peer]) {
        (self.runs.share, self.runs.is_worth_waiting) = (1.0, false);
        self.drop_run(head_of(key), sources);
    }

    /// Drops the runs of a fetch that has ended.
    pub(super) fn cancel_runs(&mut self, serial: u64, sources: &mut [Peer]) {
        for key in self.runs.keys_where(|run| run.fetch == serial) {
            self.drop_run(key, sources);
        }
    }

    /// When [`expire_runs`](Self::expire_runs) is next due, or a wait for a head ends.
    pub(super) fn runs_deadline(&self, timeout: Duration) -> Option<Instant> {
        let silent_since = self.runs.all.values().filter_map(|run| run.silent_since).min();
        let expiry = silent_since.map(|since| since + self.longest_silence(timeout));
        expiry.into_iter().chain(self.runs.wait_ends).min()
    }

    /// Gives up the runs whose pieces do not come.
    pub(super) fn expire_runs(&mut self, now: Instant, timeout: Duration, sources: &mut [Peer]) {
        let longest = self.longest_silence(timeout);
        let is_over =
            |run: &PendingRun| run.silent_since.is_some_and(|since| since + longest <= now);
        for key in self.runs.keys_where(is_over) {
            self.fail_run(key, sources);
        }
    }

    /// It allows for several retransmissions, and leaves the segments half of the fetch's `timeout`.
    fn longest_silence(&self, timeout: Duration) -> Duration {
        let slowest = self.flows.iter().map(|flow| flow.rtt.slowest()).max().unwrap_or_default();
        (slowest * 4).clamp(timeout / 4, timeout / 2)
    }

    /// Verifies a run that is whole, and hands out its segments.
    fn finish_run(&mut self, key: u64, sources: &mut [Peer]) {
        let assembly = self.runs.all.get_mut(&key).and_then(|run| run.assembly.take());
        let body = assembly.expect("a whole run has its head").finish();
        let Ok(segments) = body.and_then(|body| body.verify(&mut self.verifier)) else {
            return self.reject_run(key, sources);
        };
        self.runs.all.remove(&key);
        self.runs.failures = 0;
        for segment in segments {
            if let Some(request) = self.requests.remove(&segment.index()) {
                self.withdraw(segment.index(), &request, sources);
                self.deliver(request, segment);
            }
        }
    }

    /// No source is blamed, since several may have sent the pieces. The segments will show who forges.
    fn reject_run(&mut self, key: u64, sources: &mut [Peer]) {
        self.count(self.runs.all[&key].segments.start, |stats| stats.segments_rejected += 1);
        self.fail_run(key, sources);
    }

    /// Drops a run that has wasted time, and leaves out four times as many runs after each such.
    fn fail_run(&mut self, key: u64, sources: &mut [Peer]) {
        if self.runs.to_skip == 0 {
            self.runs.failures += 1;
            self.runs.to_skip = 2 << (2 * self.runs.failures.min(16));
        }
        self.decline_run(key, sources);
        for key in self.runs.keys_where(|run| !run.is_open) {
            self.drop_run(key, sources);
        }
    }

    /// Stops asking for a run's pieces, and queues the segments that were waiting for it.
    fn drop_run(&mut self, key: u64, sources: &mut [Peer]) {
        let Some(run) = self.runs.all.remove(&key) else { return };
        for &index in run.assembly.as_ref().map_or(&[0][..], Assembly::missing) {
            let piece = key | u64::from(index);
            if let Some(request) = self.requests.remove(&piece) {
                self.withdraw(piece, &request, sources);
            }
        }
        if run.is_open {
            let is_waiting =
                |index: &u64| self.requests.get(index).is_some_and(|it| it.times_asked == 0);
            self.lost.extend(run.segments.filter(is_waiting));
        }
    }
}
