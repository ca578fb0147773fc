//! The loop behind every download: each wanted segment once, from wherever it is cheapest.

use std::collections::BTreeMap;

use ndnseal_format::RangeSet;
use ndnseal_security::VerifiedSegment;
use tokio::task::JoinSet;

use super::search::{LocalCandidate, Search, SegmentBatch, SegmentOrigin};
use super::{Order, Report};
use crate::client::Fetch;
use crate::download::plaintext::Plaintext;
use crate::download::segment_set::SegmentSet;
use crate::{Client, Error, Progress};

/// Enough to keep one writer busy.
const MAX_VERIFYING: usize = 3;
/// The most segments handed out at once in order: 256 KiB at the default size.
const MAX_RUN: usize = 32;

/// Gives a set of segments, verified. What local candidates have right is not fetched.
#[allow(unreachable_pub, reason = "a public trait names it, and nothing else can")]
pub struct SegmentStream {
    fetch: Fetch,
    plaintext: Plaintext,
    wanted: RangeSet,
    given: SegmentSet,
    remaining: u64,
    known: Vec<VerifiedSegment>,
    searches: Vec<Search>,
    /// Matches that other threads are reading and verifying, while this one writes.
    verifying: JoinSet<Result<(SegmentBatch, Vec<u64>), Error>>,
    /// The wanted segments that no candidate has anything for.
    absent: RangeSet,
    /// Those asked for one by one, as probes are, which show what a candidate has right.
    requested: SegmentSet,
    /// Fetched segments that the caller had last. They count against the window until its next call.
    lent: usize,
    sorter: Option<Sorter>,
    report: Report,
}

/// Puts segments in order, in bounded memory.
///
/// Those of one *stretch* may come in any order. Those of later stretches go on counting against
/// the window while they wait, so a slow reader slows the fetch.
struct Sorter {
    wanted: RangeSet,
    next: u64,
    waiting: BTreeMap<u64, (VerifiedSegment, SegmentOrigin)>,
    stretch: u64,
    stretch_end: u64,
}

impl SegmentStream {
    pub(super) fn new(client: &Client, plaintext: &Plaintext, wanted: RangeSet) -> Self {
        Self {
            fetch: client.segments(plaintext.manifest()),
            plaintext: plaintext.clone(),
            given: SegmentSet::default(),
            remaining: wanted.len(),
            known: Vec::new(),
            searches: Vec::new(),
            verifying: JoinSet::new(),
            absent: wanted.clone(),
            requested: SegmentSet::default(),
            lent: 0,
            sorter: None,
            report: Report::default(),
            wanted,
        }
    }

    /// A stretch that leaves room in the client's window for the next to be on its way.
    pub(super) fn usual_stretch(client: &Client) -> u64 {
        client.options().window.div_ceil(2).clamp(1, 512) as u64
    }

    /// Looks in `candidate` for what earlier ones have nothing for. This comes before the start.
    pub(super) fn search(
        &mut self,
        candidate: LocalCandidate,
        progress: &Progress,
    ) -> Result<(), Error> {
        let search = Search::new(candidate, &self.plaintext, &self.absent, progress)?;
        self.absent = self.absent.without(search.segments());
        self.searches.push(search);
        Ok(())
    }

    /// Asks the network, in `order`, for all that is absent and not `known`.
    ///
    /// With a `stretch`, the wanted segments are given in ascending order.
    /// `order` then holds within each stretch of that many.
    pub(super) fn start(
        &mut self,
        known: Vec<VerifiedSegment>,
        order: Order,
        stretch: Option<u64>,
    ) {
        self.known = self.admit(SegmentOrigin::Known, known).segments;
        let given = self.given.clone();
        let absent = order.arrange(&self.absent, stretch.unwrap_or(u64::MAX), fastrand::u64(..));
        self.fetch.want(absent.filter(move |&index| !given.contains(index)));
        let next = self.wanted.iter().next().map_or(0, |run| run.start);
        let sorter = |stretch| Sorter {
            wanted: self.wanted.clone(),
            next,
            waiting: BTreeMap::new(),
            stretch,
            stretch_end: next + stretch,
        };
        self.sorter = stretch.map(sorter);
    }

    /// Asks the network for `segments` in this order, apart from any that were asked for before.
    pub(super) fn request(&mut self, mut segments: Vec<u64>) {
        segments.retain(|&index| !self.given.contains(index) && self.requested.insert(index));
        if !segments.is_empty() {
            self.fetch.want(segments.into_iter());
        }
    }

    /// The next segments, or `None` once all have been given. Cancel-safe.
    pub(super) async fn next(&mut self) -> Result<Option<SegmentBatch>, Error> {
        self.fetch.release(std::mem::take(&mut self.lent));
        loop {
            if let Some(run) = self.sorter.as_mut().and_then(|it| it.take_run(&mut self.fetch)) {
                return Ok(Some(run));
            }
            let Some(batch) = self.receive().await? else { return Ok(None) };
            let Some(sorter) = &mut self.sorter else {
                self.lent =
                    if batch.origin == SegmentOrigin::Fetched { batch.segments.len() } else { 0 };
                return Ok(Some(batch));
            };
            sorter.insert(batch, &mut self.fetch);
        }
    }

    /// The number of segments that have yet to arrive.
    pub(super) fn remaining(&self) -> u64 {
        self.remaining
    }

    /// The segments that [`next`](Self::next) has given, once it has given a fetched one.
    pub(super) fn delivered(&self) -> RangeSet {
        match &self.sorter {
            Some(sorter) => self.wanted.within(0..sorter.next).collect(),
            None => self.given.iter().map(|index| index..index + 1).collect(),
        }
    }

    pub(super) fn report(&self) -> Report {
        Report { network: self.fetch.stats(), ..self.report }
    }

    async fn receive(&mut self) -> Result<Option<SegmentBatch>, Error> {
        if !self.known.is_empty() {
            let segments = std::mem::take(&mut self.known);
            return Ok(Some(SegmentBatch { origin: SegmentOrigin::Known, segments }));
        }
        if self.remaining == 0 {
            return Ok(None);
        }
        let probes = self.searches.iter_mut().flat_map(|search| search.take_probes(&self.absent));
        let probes = probes.collect();
        self.request(probes);
        while self.verifying.len() < MAX_VERIFYING
            && let Some(verify) = self.searches.iter_mut().find_map(Search::take_match)
        {
            self.verifying.spawn_blocking(verify);
        }
        tokio::select! {
            // The network comes first, so that it works while the disk does.
            biased;
            fetched = self.fetch.batch() => {
                let fetched = fetched?;
                let count = fetched.len();
                let batch = self.admit(SegmentOrigin::Fetched, fetched);
                self.fetch.release(count - batch.segments.len());
                Ok(Some(batch))
            }
            Some(verified) = self.verifying.join_next() => {
                let (batch, changed) = verified.map_err(|_| Error::Stopped)??;
                self.request(changed);
                Ok(Some(self.admit(batch.origin, batch.segments)))
            }
        }
    }

    /// Learns from the proofs of `segments`, and returns those that are wanted and new.
    fn admit(&mut self, origin: SegmentOrigin, mut segments: Vec<VerifiedSegment>) -> SegmentBatch {
        for search in &mut self.searches {
            segments.iter().for_each(|segment| search.learn(segment));
        }
        segments.retain(|it| self.wanted.contains(it.index()) && self.given.insert(it.index()));
        let count = segments.len() as u64;
        self.remaining -= count;
        match origin {
            SegmentOrigin::Resumed => self.report.segments_resumed += count,
            SegmentOrigin::Reused => self.report.segments_reused += count,
            SegmentOrigin::Fetched | SegmentOrigin::Known => {}
        }
        SegmentBatch { origin, segments }
    }
}

impl Sorter {
    fn insert(&mut self, SegmentBatch { origin, segments }: SegmentBatch, fetch: &mut Fetch) {
        if origin == SegmentOrigin::Fetched {
            fetch.release(segments.iter().filter(|it| it.index() < self.stretch_end).count());
        }
        self.waiting.extend(segments.into_iter().map(|it| (it.index(), (it, origin))));
    }

    /// The next segments, if the first of them has come. The origin is that of the first.
    fn take_run(&mut self, fetch: &mut Fetch) -> Option<SegmentBatch> {
        self.next = self.wanted.first_in(self.next..u64::MAX).unwrap_or(self.next);
        if self.next >= self.stretch_end {
            self.stretch_end = self.next + self.stretch;
            let due = self.waiting.range(self.next..self.stretch_end);
            fetch.release(due.filter(|(_, (_, origin))| *origin == SegmentOrigin::Fetched).count());
        }
        let mut run =
            SegmentBatch { origin: self.waiting.get(&self.next)?.1, segments: Vec::new() };
        while run.segments.len() < MAX_RUN
            && self.next < self.stretch_end
            && let Some((segment, _)) = self.waiting.remove(&self.next)
        {
            run.segments.push(segment);
            self.next += 1;
        }
        Some(run)
    }
}
