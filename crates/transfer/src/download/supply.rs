//! The one loop behind every download: each wanted segment once, from wherever it is cheapest.

use ndnseal_security::VerifiedSegment;
use tokio::task::JoinSet;

use super::search::{Copy, Search};
use super::{Order, Report};
use crate::client::Fetch;
use crate::content::{Plaintext, Runs, SegmentSet};
use crate::{Client, Error, Progress};

/// Enough to keep one writer busy.
const MAX_VERIFYING: usize = 3;

/// Where segments came from. All have met the same verifier.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Origin {
    /// The network. They count against the window until they are released.
    Fetched,
    /// An earlier fetch, such as that of the listing.
    Known,
    /// A partial download, where they are in place already.
    Resumed,
    /// An older copy.
    Reused,
}

/// Segments with their origin.
pub(super) struct Batch {
    pub(super) origin: Origin,
    pub(super) segments: Vec<VerifiedSegment>,
}

/// Supplies a set of segments. What copies on disk have right is not fetched.
pub(super) struct Supply {
    fetch: Fetch,
    wanted: Runs,
    supplied: SegmentSet,
    remaining: u64,
    known: Vec<VerifiedSegment>,
    searches: Vec<Search>,
    /// Matches that other threads are reading and verifying, while this one writes.
    verifying: JoinSet<Result<(Batch, Vec<u64>), Error>>,
    /// The wanted segments that no copy has anything for.
    absent: Runs,
    /// Those fetched although a copy has something for them, to find out what it has right.
    probed: SegmentSet,
    report: Report,
}

impl Supply {
    pub(super) fn new(client: &Client, plaintext: &Plaintext, wanted: Runs) -> Self {
        Self {
            fetch: client.segments(plaintext.manifest()),
            supplied: SegmentSet::default(),
            remaining: wanted.len(),
            known: Vec::new(),
            searches: Vec::new(),
            verifying: JoinSet::new(),
            absent: wanted.clone(),
            probed: SegmentSet::default(),
            report: Report::default(),
            wanted,
        }
    }

    /// Looks in `copy` for what earlier copies have nothing for. This comes before all else.
    pub(super) fn search(
        &mut self,
        copy: Copy,
        plaintext: &Plaintext,
        progress: &Progress,
    ) -> Result<(), Error> {
        let search = Search::new(copy, plaintext, &self.absent, progress)?;
        self.absent = self.absent.without(search.segments());
        self.searches.push(search);
        Ok(())
    }

    /// Takes note of `segments`, and returns those that are wanted and new.
    pub(super) fn admit(&mut self, origin: Origin, mut segments: Vec<VerifiedSegment>) -> Batch {
        for search in &mut self.searches {
            for segment in &segments {
                search.learn(segment);
            }
        }
        segments.retain(|it| self.wanted.contains(it.index()) && self.supplied.insert(it.index()));
        let count = segments.len() as u64;
        self.remaining -= count;
        match origin {
            Origin::Resumed => self.report.segments_resumed += count,
            Origin::Reused => self.report.segments_reused += count,
            Origin::Fetched | Origin::Known => {}
        }
        Batch { origin, segments }
    }

    /// Asks the network for all that is absent and not `known`, in batches that are each in `order`.
    pub(super) fn start(&mut self, known: Vec<VerifiedSegment>, order: Order, batch: u64) {
        self.known = self.admit(Origin::Known, known).segments;
        let supplied = self.supplied.clone();
        let absent = order.arrange(&self.absent, batch, fastrand::u64(..));
        self.fetch.want(absent.filter(move |&index| !supplied.contains(index)));
    }

    /// The next segments, or `None` once all have been supplied. Cancel-safe.
    pub(super) async fn next(&mut self) -> Result<Option<Batch>, Error> {
        if !self.known.is_empty() {
            let segments = std::mem::take(&mut self.known);
            return Ok(Some(Batch { origin: Origin::Known, segments }));
        }
        if self.remaining == 0 {
            return Ok(None);
        }
        self.probe();
        while self.verifying.len() < MAX_VERIFYING
            && let Some(found) = self.searches.iter_mut().find_map(Search::take_match)
        {
            self.verifying.spawn_blocking(move || found.verify());
        }
        tokio::select! {
            // The network comes first, so that it works while the disk does.
            biased;
            fetched = self.fetch.batch() => {
                let fetched = fetched?;
                let count = fetched.len();
                let batch = self.admit(Origin::Fetched, fetched);
                self.fetch.release(count - batch.segments.len());
                Ok(Some(batch))
            }
            Some(verified) = self.verifying.join_next() => {
                let (batch, changed) = verified.map_err(|_| Error::Stopped)??;
                self.fetch_instead(changed);
                Ok(Some(self.admit(batch.origin, batch.segments)))
            }
        }
    }

    /// Says that `count` fetched segments no longer take up memory.
    pub(super) fn release(&mut self, count: usize) {
        self.fetch.release(count);
    }

    pub(super) fn report(&self) -> Report {
        Report { network: self.fetch.stats(), ..self.report }
    }

    fn probe(&mut self) {
        let probes = self.searches.iter_mut().flat_map(|search| search.take_probes(&self.absent));
        let probes = probes.collect();
        self.fetch_instead(probes);
    }

    fn fetch_instead(&mut self, mut segments: Vec<u64>) {
        segments.retain(|&index| !self.supplied.contains(index) && self.probed.insert(index));
        if !segments.is_empty() {
            self.fetch.want(segments.into_iter());
        }
    }
}
