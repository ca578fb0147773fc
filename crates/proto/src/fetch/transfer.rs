//! All that is being fetched of one publication. A segment that several fetches want is asked for
//! once. `schedule` chooses the Interests, and `arrivals` takes in the answers.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use foldhash::HashMap;
use ndnseal_packet::{Interest, Name};
use ndnseal_security::{Lookup, VerifiedManifest, Verifier};
use smallvec::SmallVec;
use web_time::Instant;

use super::flow::{Flow, FlowHealth};
use super::peer::Peer;
use super::request::FetchRequest;
use super::runs::{RunFetches, is_piece};
use super::stats::FetchStats;
use crate::Error;

pub(super) struct Transfer {
    pub(super) verifier: Verifier,
    /// By serial number.
    pub(super) fetches: BTreeMap<u64, FetchRequest>,
    /// One for each source.
    pub(super) flows: Vec<Flow>,
    /// Segments asked for and not verified yet, and pieces of runs. Each is in flight, `lost` or
    /// `forged`, or is a segment that waits for its run.
    pub(super) requests: HashMap<u64, SegmentRequest>,
    pub(super) lost: BTreeSet<u64>,
    pub(super) forged: VecDeque<u64>,
    /// Interests for the rest of a retry answer, each with its source and segment.
    pub(super) pieces: Vec<(usize, u64, Interest)>,
    pub(super) runs: RunFetches,
}

#[derive(Debug, Default)]
pub(super) struct SegmentRequest {
    /// The serial numbers of the fetches that want the segment.
    pub(super) fetches: SmallVec<[u64; 2]>,
    /// The ticket of the Interest in flight, which went to `last_source`.
    pub(super) ticket: Option<u64>,
    pub(super) last_source: usize,
    pub(super) last_sent: Option<Instant>,
    pub(super) nonce: u32,
    pub(super) times_asked: u32,
    pub(super) forgeries: u32,
    /// The sources whose last direct answer was forged: a cache on the way may hold the forgery.
    pub(super) poisoned: Vec<usize>,
    /// Set while the segment is asked of the producer itself.
    pub(super) retry: Option<Box<Lookup>>,
}

impl SegmentRequest {
    /// The ticket of the Interest in flight, if it went to `source`.
    pub(super) fn ticket_at(&self, source: usize) -> Option<u64> {
        self.ticket.filter(|_| self.last_source == source)
    }

    /// Makes the next Interest to `source` bypass its caches.
    ///
    /// Direct and retry requests alternate, since there may be no producer behind the cache.
    pub(super) fn suspect(&mut self, source: usize) {
        if self.retry.is_none() && !self.poisoned.contains(&source) {
            self.poisoned.push(source);
        }
    }
}

impl Transfer {
    pub(super) fn new(manifest: &VerifiedManifest, sources: &[Peer], runs: RunFetches) -> Self {
        Self {
            verifier: manifest.verifier(),
            fetches: BTreeMap::new(),
            flows: sources.iter().map(Flow::new).collect(),
            requests: HashMap::default(),
            lost: BTreeSet::new(),
            forged: VecDeque::new(),
            pieces: Vec::new(),
            runs,
        }
    }

    pub(super) fn manifest(&self) -> &VerifiedManifest {
        self.verifier.manifest()
    }

    pub(super) fn name_of(&self, index: u64) -> Name {
        self.manifest().name().segment(index)
    }

    /// About the size of the packet of segment `index`.
    pub(super) fn size_of(&self, index: u64) -> usize {
        /// A name, a KeyLocator and a proof, when they are of the usual size.
        const OVERHEAD: usize = 308;
        if is_piece(index) {
            return self.runs.size_of(index);
        }
        let bytes = self.manifest().segmentation().bytes_of(index..index + 1);
        (bytes.end - bytes.start) as usize + OVERHEAD
    }

    pub(super) fn best_standing(&self, sources: &[Peer]) -> FlowHealth {
        let standings = self.flows.iter().zip(sources).map(|(flow, source)| flow.standing(source));
        standings.min().unwrap_or(FlowHealth::Disconnected)
    }

    /// Counts a cost of segment `index` for each fetch that wants it, or else for the oldest.
    pub(super) fn count(&mut self, index: u64, add: impl Fn(&mut FetchStats)) {
        if self.fetches.len() > 1
            && let Some(request) = self.requests.get(&index)
        {
            for serial in &request.fetches {
                add(&mut self
                    .fetches
                    .get_mut(serial)
                    .expect("a fetch outlives its requests")
                    .stats);
            }
        } else if let Some(oldest) = self.fetches.values_mut().next() {
            add(&mut oldest.stats);
        }
    }

    /// Stops fetching all that one fetch wants.
    pub(super) fn cancel(&mut self, serial: u64, sources: &mut [Peer]) {
        self.cancel_runs(serial, sources);
        let mut unwanted = Vec::new();
        for (&index, request) in &mut self.requests {
            request.fetches.retain(|other| *other != serial);
            if request.fetches.is_empty() {
                unwanted.push(index);
            }
        }
        for index in unwanted {
            if let Some(request) = self.requests.remove(&index) {
                self.withdraw(index, &request, sources);
            }
        }
        if let Some(fetch) = self.fetches.get_mut(&serial) {
            fetch.clear();
        }
    }

    pub(super) fn fail(&mut self, serial: u64, failure: Error, sources: &mut [Peer]) {
        self.cancel(serial, sources);
        if let Some(fetch) = self.fetches.get_mut(&serial) {
            fetch.failure = Some(failure);
        }
    }

    /// Forgets where a request that has been removed was waiting.
    pub(super) fn withdraw(&mut self, index: u64, request: &SegmentRequest, sources: &mut [Peer]) {
        if let Some(ticket) = request.ticket {
            self.flows[request.last_source].forget(&mut sources[request.last_source], ticket);
        } else if !self.lost.remove(&index) {
            self.forged.retain(|&other| other != index);
        }
    }

    /// Queues a segment that is no longer in flight to be asked for again.
    pub(super) fn requeue(&mut self, index: u64) {
        let request = self.requests.get_mut(&index).expect("whatever is in flight has a request");
        request.ticket = None;
        if request.forgeries > 0 {
            self.forged.push_back(index);
        } else {
            self.lost.insert(index);
        }
    }

    /// Queues all that is in flight at one source to be asked for again.
    pub(super) fn abandon_flow(&mut self, number: usize, sources: &mut [Peer]) {
        for index in self.flows[number].abandon(&mut sources[number]) {
            self.requeue(index);
        }
    }

    pub(super) fn deadline(&self, now: Instant, timeout: Duration) -> Option<Instant> {
        let flows = self.flows.iter().filter_map(|flow| flow.deadline(now));
        let fetches = self.fetches.values().filter_map(|fetch| fetch.give_up_time(timeout));
        flows.chain(fetches).chain(self.runs_deadline(timeout)).min()
    }

    /// Finds losses, and fails the fetches that have had nothing for the whole `timeout`.
    pub(super) fn expire(&mut self, now: Instant, timeout: Duration, sources: &mut [Peer]) {
        for (number, source) in sources.iter_mut().enumerate() {
            for index in self.flows[number].expire(now, source) {
                self.requeue(index);
            }
        }
        self.expire_runs(now, timeout, sources);
        let is_over =
            |fetch: &FetchRequest| fetch.give_up_time(timeout).is_some_and(|at| at <= now);
        while let Some((&serial, _)) = self.fetches.iter().find(|(_, fetch)| is_over(fetch)) {
            self.fail(serial, self.cause_of_timeout(serial, timeout), sources);
        }
    }

    fn cause_of_timeout(&self, serial: u64, timeout: Duration) -> Error {
        let is_forged =
            |request: &SegmentRequest| request.forgeries > 0 && request.fetches.contains(&serial);
        let forged = self.requests.iter().filter(|(_, request)| is_forged(request));
        match forged.min_by_key(|(index, _)| **index) {
            Some((&index, request)) => Error::NoGenuineCopy(self.name_of(index), request.forgeries),
            None => Error::Timeout(self.manifest().name().as_name().clone(), timeout),
        }
    }
}
