//! One fetch: which range goes to which source, and what becomes of those that fail.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use foldhash::HashSet;
use ndnseal_format::group;
use ndnseal_security::{VerifiedManifest, Verifier};
use web_time::Instant;

use super::load::{MIN_RANGE, SourceLoad};
use super::read::{QueuedRange, RangeRead};
use crate::Error;
use crate::fetch::arrivals::MAX_FORGED_COPIES;
use crate::fetch::request::{Budget, FetchRequest};
use crate::fetch::rtt::backed_off;
use crate::fetch::stats::FetchStats;
use crate::source::{Batch, SourceSet};

/// How long a source is left alone after a failure. It doubles while failures go on.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
/// The last ranges of the queue, which a new segment may extend.
const MAX_GROWING: usize = 64;
/// Forgeries of a segment after which failing sources are tried for it too.
const DESPERATE_AFTER: u32 = 3;
/// The age at which a read may be moved to an idle source that is much faster.
const TAKE_OVER_AFTER: Duration = Duration::from_secs(1);

pub(super) struct RangeFetch {
    pub(super) request: FetchRequest,
    verifier: Verifier,
    /// The segments that are in `queue`, or that a read owes.
    awaited: HashSet<u64>,
    queue: VecDeque<QueuedRange>,
    pub(super) reads: Vec<RangeRead>,
    /// One for each source, since a source may have one publication and lack another.
    health: Vec<Health>,
}

/// How one source has served this fetch since it last delivered.
#[derive(Default)]
struct Health {
    /// True if it is not known to have the publication, or stalled in an earlier fetch.
    is_doubted: bool,
    /// Stalls and errors.
    failures: u32,
    error: Option<Error>,
    paused_until: Option<Instant>,
}

/// A fetch gives ranges only to the sources of the best standing, and probes the others.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum SourceHealth {
    Good,
    Doubted,
    Forging,
    Failing,
}

impl RangeFetch {
    pub(super) fn new(manifest: &VerifiedManifest, holders: &[bool], loads: &[SourceLoad]) -> Self {
        let health = |(&is_holder, load): (&bool, &SourceLoad)| Health {
            is_doubted: !is_holder || load.is_silent,
            ..Health::default()
        };
        Self {
            request: FetchRequest::new(manifest.segmentation().segments()),
            verifier: manifest.verifier(),
            awaited: HashSet::default(),
            queue: VecDeque::new(),
            reads: Vec::new(),
            health: holders.iter().zip(loads).map(health).collect(),
        }
    }

    pub(super) fn cancel(&mut self) {
        self.request.clear();
        self.awaited.clear();
        self.queue.clear();
        self.reads.clear();
    }

    pub(super) fn is_unanswered(&self) -> bool {
        self.health.iter().all(|health| health.failures > 0)
    }

    /// Starts one read of at most `most` bytes if it can, and returns its size.
    pub(super) fn start_read(
        &mut self,
        now: Instant,
        sources: &SourceSet,
        loads: &mut [SourceLoad],
        budget: &mut Budget,
        most: usize,
    ) -> Option<usize> {
        let assigned = self.assign(now, loads, budget, most);
        let is_probe = assigned.is_none();
        let (number, range) = assigned.or_else(|| self.probe(now, loads))?;
        if range.last_source.is_some() {
            self.request.stats.retransmissions += range.segments.end - range.segments.start;
        }
        let source = (number, sources.sources()[number].clone());
        let mut read = RangeRead::start(now, source, self.verifier.manifest(), range);
        read.is_probe = is_probe;
        let bytes = read.bytes_left();
        loads[number].add(bytes);
        self.reads.push(read);
        Some(bytes)
    }

    /// Verifies what the reads have delivered. Returns whether any has delivered or ended.
    pub(super) fn poll_reads(
        &mut self,
        cx: &mut Context<'_>,
        now: Instant,
        sources: &SourceSet,
        loads: &mut [SourceLoad],
    ) -> bool {
        let mut has_news = false;
        for mut read in std::mem::take(&mut self.reads) {
            let (batches, outcome) = read.poll(cx);
            has_news |= !batches.is_empty() || outcome.is_ready();
            for batch in batches {
                self.accept(now, &mut loads[read.source], &mut read, batch);
            }
            match outcome {
                _ if read.missing.is_empty() => {}
                Poll::Pending => self.reads.push(read),
                Poll::Ready(outcome) => {
                    let name = self.verifier.manifest().name().as_name().clone();
                    let error = outcome.err().unwrap_or(Error::NotServed(name));
                    sources.warn(read.source, &error);
                    self.health[read.source].on_error(now, error);
                    self.abandon(read);
                }
            }
        }
        has_news
    }

    /// Takes ranges away from bad sources, and gives up if it is time to. Returns whether it did.
    pub(super) fn expire(
        &mut self,
        now: Instant,
        timeout: Duration,
        loads: &mut [SourceLoad],
    ) -> bool {
        for read in self.reads.iter_mut().filter(|read| !read.is_stalled) {
            if read.silent_since() + loads[read.source].stall_time() <= now {
                read.is_stalled = true;
                loads[read.source].on_stall();
                self.health[read.source].failures += 1;
                return true;
            }
        }
        if let Some(position) = self.reads.iter().position(|it| self.is_misplaced(now, loads, it)) {
            let read = self.reads.remove(position);
            self.health[read.source].is_doubted = true;
            self.abandon(read);
            return true;
        }
        let forged = self.most_forged();
        let is_hopeless = forged.is_some_and(|it| it.1 >= MAX_FORGED_COPIES * loads.len() as u32);
        if !is_hopeless && self.request.give_up_time(timeout).is_none_or(|at| now < at) {
            return false;
        }
        let name = self.verifier.manifest().name();
        let silence = || Error::Timeout(name.as_name().clone(), timeout);
        let errors = self.health.iter().map(|health| health.error.clone().unwrap_or_else(silence));
        self.request.failure = match forged {
            Some((index, copies)) => Some(Error::NoGenuineCopy(name.segment(index), copies)),
            None => errors.max_by_key(Error::weight),
        };
        self.cancel();
        true
    }

    pub(super) fn deadline(
        &self,
        now: Instant,
        timeout: Duration,
        loads: &[SourceLoad],
    ) -> Option<Instant> {
        let running = self.reads.iter().filter(|read| !read.is_stalled);
        let stalls = running.map(|read| read.silent_since() + loads[read.source].stall_time());
        let pauses = self.health.iter().filter_map(|health| health.paused_until);
        stalls
            .chain(pauses.filter(|&until| until > now))
            .chain(self.request.give_up_time(timeout))
            .min()
    }

    /// The next range to read, and its source.
    fn assign(
        &mut self,
        now: Instant,
        loads: &[SourceLoad],
        budget: &mut Budget,
        most: usize,
    ) -> Option<(usize, QueuedRange)> {
        let source = match self.queue.front().filter(|range| range.forgeries > 0) {
            Some(forged) => self.next_in_rotation(now, loads, forged)?,
            None => self.least_loaded(now, loads)?,
        };
        let size = self.verifier.manifest().segmentation().segment_size();
        let count = |bytes: usize| (bytes.min(most) / size).max(1) as u64;
        let (usual, least) = (count(loads[source].range_len()), count(MIN_RANGE));
        self.fill_queue(usual + least, budget);

        let is_last = self.queue.len() == 1;
        let front = self.queue.front_mut()?;
        let len = front.segments.end - front.segments.start;
        // A short range waits to grow, as long as the reader has enough to go on with.
        let enough = least.max(usual / 2);
        if len < enough
            && is_last
            && front.last_source.is_none()
            && self.request.can_wait(2 * enough as usize)
        {
            return None;
        }
        if len < usual + least {
            return Some((source, self.queue.pop_front()?));
        }
        // A repository reads whole groups, so a cut within one would fetch it twice.
        let (start, group) = (front.segments.start, 1 << group::MAX_HEIGHT);
        let end = Some((start + usual) / group * group).filter(|&end| end > start);
        let segments = start..end.unwrap_or(start + usual);
        front.segments.start = segments.end;
        Some((source, QueuedRange { segments, ..front.clone() }))
    }

    /// Queues wanted segments until there are `count`, and joins neighbours into ranges.
    fn fill_queue(&mut self, count: u64, budget: &mut Budget) {
        let mut queued: u64 = self.queue.iter().map(|it| it.segments.end - it.segments.start).sum();
        while queued < count
            && self.request.can_ask(budget)
            && let Some(index) = self.request.advance()
        {
            if !self.awaited.insert(index) {
                continue;
            }
            self.request.outstanding += 1;
            budget.used += 1;
            queued += 1;
            let mut growing = self.queue.iter_mut().rev().take(MAX_GROWING);
            let touches = |it: &&mut QueuedRange| {
                it.forgeries == 0 && (it.segments.end == index || it.segments.start == index + 1)
            };
            match growing.find(touches) {
                Some(range) if range.segments.end == index => range.segments.end += 1,
                Some(range) => range.segments.start = index,
                None => self.queue.push_back(QueuedRange::of(index)),
            }
        }
    }

    fn least_loaded(&self, now: Instant, loads: &[SourceLoad]) -> Option<usize> {
        let best = self.best_standing(loads);
        let has_room = |&source: &usize| {
            // A fetch's first read passes the long ranges of other fetches.
            let has_window = !loads[source].is_full() || self.reads.is_empty();
            self.standing(source, loads) == best && has_window && self.may_ask(now, source, loads)
        };
        (0..loads.len()).filter(has_room).min_by_key(|&source| loads[source].usage())
    }

    /// Forged segments are asked of each source in turn, even of one that has forged before.
    fn next_in_rotation(
        &self,
        now: Instant,
        loads: &[SourceLoad],
        forged: &QueuedRange,
    ) -> Option<usize> {
        let rotation =
            (1..=loads.len()).map(|step| (forged.last_source.unwrap_or(0) + step) % loads.len());
        let is_avoided = |&source: &usize| {
            let is_desperate =
                forged.forgeries >= DESPERATE_AFTER && self.may_ask(now, source, loads);
            self.health[source].failures > 0 && !is_desperate
        };
        rotation.min_by_key(is_avoided).filter(|&source| self.may_ask(now, source, loads))
    }

    /// Asks an unused source for a segment that another owes, so that its silence delays nothing.
    fn probe(&self, now: Instant, loads: &[SourceLoad]) -> Option<(usize, QueuedRange)> {
        let is_worth_sharing =
            |read: &&RangeRead| read.is_stalled || read.bytes_left() >= MIN_RANGE;
        let owed = self.reads.iter().filter(|read| !read.is_probe).find(is_worth_sharing)?;
        let source = (0..loads.len()).find(|&source| {
            let is_unused = matches!(
                self.standing(source, loads),
                SourceHealth::Doubted | SourceHealth::Failing
            );
            is_unused && !self.is_reading(source) && self.may_ask(now, source, loads)
        })?;
        Some((source, QueuedRange::of(*owed.missing.last()?)))
    }

    /// Whether another source should take over what `read` still owes.
    fn is_misplaced(&self, now: Instant, loads: &[SourceLoad], read: &RangeRead) -> bool {
        if read.is_probe || read.range.forgeries > 0 && !read.is_stalled {
            return false;
        }
        let would_be_faster = |source: usize| {
            let is_idle =
                self.standing(source, loads) == SourceHealth::Good && !self.is_reading(source);
            is_idle
                && self.may_ask(now, source, loads)
                && loads[source].outpaces(&loads[read.source])
        };
        self.standing(read.source, loads) > self.best_standing(loads)
            || read.started + TAKE_OVER_AFTER <= now && (0..loads.len()).any(would_be_faster)
    }

    fn accept(&mut self, now: Instant, load: &mut SourceLoad, read: &mut RangeRead, batch: Batch) {
        let stats = &mut self.request.stats;
        let (mut genuine, mut forged) = (Vec::new(), Vec::new());
        let unverified = match batch {
            // Bytes that have led to an error before may do so for ever.
            Batch::Progress if self.health[read.source].error.is_some() => return,
            Batch::Progress => return self.request.await_turn(),
            Batch::Verified(segments, cost) => {
                genuine = segments;
                // They are counted as they are delivered.
                *stats += FetchStats { segments_fetched: 0, ..cost };
                None
            }
            Batch::Unverified(run) => Some((run.content.len() as u64, run, Default::default())),
            Batch::Stored { run, chunks, bytes_received } => Some((bytes_received, run, chunks)),
        };
        if let Some((bytes_received, run, chunks)) = unverified {
            stats.bytes_received += bytes_received;
            for (index, verdict) in run.segments().zip(self.verifier.verify_run(run)) {
                match verdict {
                    Ok(segment) => genuine.push(segment.with_chunks(Arc::clone(&chunks))),
                    Err(_) => forged.push(index),
                }
            }
        }
        genuine.retain(|segment| read.missing.remove(&segment.index()));
        forged.retain(|index| read.missing.remove(index));
        if genuine.is_empty() && forged.is_empty() {
            return;
        }
        stats.segments_rejected += forged.len() as u64;
        load.forgeries += forged.len() as u64;
        forged.iter().for_each(|&index| self.request.note_refused(index));
        let bytes = genuine.iter().map(|segment| segment.content().len()).sum();
        load.on_batch(
            now,
            bytes,
            now.saturating_duration_since(read.silent_since()),
            read.heard.is_none(),
        );
        (read.heard, read.is_stalled) = (Some(now), false);
        let health = &mut self.health[read.source];
        *health = Health { paused_until: health.paused_until, ..Health::default() };
        if !read.is_probe {
            self.requeue(&forged, read.range.forgeries + 1, read.source);
            for segment in genuine {
                self.awaited.remove(&segment.index());
                self.request.deliver(segment);
            }
        }
    }

    fn abandon(&mut self, read: RangeRead) {
        if !read.is_probe {
            self.requeue(&Vec::from_iter(read.missing), read.range.forgeries, read.source);
        }
    }

    /// Puts ascending `segments` at the front of the queue, behind those that were forged more often.
    fn requeue(&mut self, segments: &[u64], forgeries: u32, source: usize) {
        let position = self.queue.partition_point(|range| range.forgeries > forgeries);
        for run in segments.chunk_by(|a, b| a + 1 == *b).rev() {
            let segments = run[0]..run[0] + run.len() as u64;
            self.queue
                .insert(position, QueuedRange { segments, forgeries, last_source: Some(source) });
        }
    }

    /// The first of the segments that were forged most often, and how often.
    fn most_forged(&self) -> Option<(u64, u32)> {
        let queued = self.queue.front().map(|it| (it.segments.start, it.forgeries));
        let owed =
            self.reads.iter().filter_map(|it| Some((*it.missing.first()?, it.range.forgeries)));
        let forged = owed.chain(queued).filter(|&(_, copies)| copies > 0);
        forged.min_by_key(|&(index, copies)| (std::cmp::Reverse(copies), index))
    }

    /// A failing source gets one read at a time.
    fn may_ask(&self, now: Instant, source: usize, loads: &[SourceLoad]) -> bool {
        let health = &self.health[source];
        loads[source].takes_read()
            && health.paused_until.is_none_or(|until| until <= now)
            && (health.failures == 0 || !self.is_reading(source))
    }

    fn is_reading(&self, source: usize) -> bool {
        self.reads.iter().any(|read| read.source == source)
    }

    fn standing(&self, source: usize, loads: &[SourceLoad]) -> SourceHealth {
        if self.health[source].failures > 0 {
            SourceHealth::Failing
        } else if loads[source].is_forging() {
            SourceHealth::Forging
        } else if self.health[source].is_doubted {
            SourceHealth::Doubted
        } else {
            SourceHealth::Good
        }
    }

    fn best_standing(&self, loads: &[SourceLoad]) -> SourceHealth {
        let standings = (0..loads.len()).map(|source| self.standing(source, loads));
        standings.min().unwrap_or(SourceHealth::Failing)
    }
}

impl Health {
    /// Reads that fail together count once.
    fn on_error(&mut self, now: Instant, error: Error) {
        if self.paused_until.is_none_or(|until| until <= now) {
            self.paused_until = Some(now + backed_off(FIRST_PAUSE, self.failures));
            self.failures += 1;
        }
        self.failures = self.failures.max(1);
        self.error = Some(error);
    }
}
