//! All that is being fetched of one publication. A segment that several demands want is asked for
//! once. `schedule` chooses the Interests, and `arrivals` takes in the answers.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use ndnseal_packet::{Interest, Name};
use ndnseal_security::{Lookup, VerifiedManifest, Verifier};
use smallvec::SmallVec;

use super::demand::{Demand, Failure};
use super::flow::{Flow, Standing};
use super::source::Source;
use super::stats::FetchStats;

pub(super) struct Transfer {
    pub(super) verifier: Verifier,
    /// By serial number.
    pub(super) demands: BTreeMap<u64, Demand>,
    /// One for each source.
    pub(super) flows: Vec<Flow>,
    /// Segments asked for and not verified yet. Each is in flight, `lost` or `forged`.
    pub(super) requests: HashMap<u64, Request>,
    pub(super) lost: BTreeSet<u64>,
    pub(super) forged: VecDeque<u64>,
    /// Interests for the rest of a retry answer, each with its source and segment.
    pub(super) pieces: Vec<(usize, u64, Interest)>,
}

#[derive(Debug, Default)]
pub(super) struct Request {
    /// The serial numbers of the demands that want the segment.
    pub(super) demands: SmallVec<[u64; 2]>,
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

impl Request {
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
    pub(super) fn new(manifest: &VerifiedManifest, sources: &[Source]) -> Self {
        Self {
            verifier: manifest.verifier(),
            demands: BTreeMap::new(),
            flows: sources.iter().map(Flow::new).collect(),
            requests: HashMap::default(),
            lost: BTreeSet::new(),
            forged: VecDeque::new(),
            pieces: Vec::new(),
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
        let bytes = self.manifest().segmentation().bytes_of(index..index + 1);
        (bytes.end - bytes.start) as usize + OVERHEAD
    }

    pub(super) fn best_standing(&self, sources: &[Source]) -> Standing {
        let standings = self.flows.iter().zip(sources).map(|(flow, source)| flow.standing(source));
        standings.min().unwrap_or(Standing::Disconnected)
    }

    /// Counts a cost of segment `index` for each demand that wants it, or else for the oldest.
    pub(super) fn count(&mut self, index: u64, add: impl Fn(&mut FetchStats)) {
        if self.demands.len() > 1
            && let Some(request) = self.requests.get(&index)
        {
            for serial in &request.demands {
                add(&mut self
                    .demands
                    .get_mut(serial)
                    .expect("a demand outlives its requests")
                    .stats);
            }
        } else if let Some(oldest) = self.demands.values_mut().next() {
            add(&mut oldest.stats);
        }
    }

    /// Stops fetching all that one demand wants.
    pub(super) fn cancel(&mut self, serial: u64, sources: &mut [Source]) {
        let mut unwanted = Vec::new();
        for (&index, request) in &mut self.requests {
            request.demands.retain(|other| *other != serial);
            if request.demands.is_empty() {
                unwanted.push(index);
            }
        }
        for index in unwanted {
            if let Some(request) = self.requests.remove(&index) {
                self.withdraw(index, &request, sources);
            }
        }
        if let Some(demand) = self.demands.get_mut(&serial) {
            demand.clear();
        }
    }

    pub(super) fn fail(&mut self, serial: u64, failure: Failure, sources: &mut [Source]) {
        self.cancel(serial, sources);
        if let Some(demand) = self.demands.get_mut(&serial) {
            demand.failure = Some(failure);
        }
    }

    /// Forgets where a request that has been removed was waiting.
    pub(super) fn withdraw(&mut self, index: u64, request: &Request, sources: &mut [Source]) {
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
    pub(super) fn abandon_flow(&mut self, number: usize, sources: &mut [Source]) {
        for index in self.flows[number].abandon(&mut sources[number]) {
            self.requeue(index);
        }
    }

    pub(super) fn deadline(&self, now: Instant, timeout: Duration) -> Option<Instant> {
        let flows = self.flows.iter().filter_map(|flow| flow.deadline(now));
        let demands = self.demands.values().filter_map(|demand| demand.give_up_time(timeout));
        flows.chain(demands).min()
    }

    /// Finds losses, and fails the demands that have had nothing for the whole `timeout`.
    pub(super) fn expire(&mut self, now: Instant, timeout: Duration, sources: &mut [Source]) {
        for (number, source) in sources.iter_mut().enumerate() {
            for index in self.flows[number].expire(now, source) {
                self.requeue(index);
            }
        }
        let is_over = |demand: &Demand| demand.give_up_time(timeout).is_some_and(|at| at <= now);
        while let Some((&serial, _)) = self.demands.iter().find(|(_, demand)| is_over(demand)) {
            self.fail(serial, self.cause_of_timeout(serial, timeout), sources);
        }
    }

    fn cause_of_timeout(&self, serial: u64, timeout: Duration) -> Failure {
        let is_forged =
            |request: &Request| request.forgeries > 0 && request.demands.contains(&serial);
        let forged = self.requests.iter().filter(|(_, request)| is_forged(request));
        match forged.min_by_key(|(index, _)| **index) {
            Some((&index, request)) => {
                Failure::NoGenuineCopy { name: self.name_of(index), copies: request.forgeries }
            }
            None => Failure::Timeout { name: self.manifest().name().as_name().clone(), timeout },
        }
    }
}
