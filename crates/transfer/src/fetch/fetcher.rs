use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt;
use std::time::{Duration, Instant};

use ndnseal_packet::{Data, Frame, Interest, NackReason, Name, Packet};
use ndnseal_security::{Lookup, Role, VerifiedManifest, VerifiedSegment, Verifier};

use super::source::{Source, Standing};
use crate::{ConsumerOptions, Error};

/// Forged copies of one segment, asked for in every way there is, after which none is expected.
const MAX_FORGED_COPIES: u32 = 12;
/// After this many, stalled sources are tried for it too.
const DESPERATE_AFTER: u32 = 3;

/// Fetches a set of segments from any number of sources, and verifies each on arrival.
///
/// It is a state machine: the caller supplies frames and the time through `handle_*`, and takes
/// Interests and verified segments from `poll_*`. Sources are numbered from 0.
pub struct Fetcher {
    verifier: Verifier,
    sources: Vec<Source>,
    wanted: VecDeque<Box<dyn Iterator<Item = u64> + Send>>,
    /// Segments asked for and not verified yet. Each is in flight, `lost` or `forged`.
    requests: BTreeMap<u64, Request>,
    lost: BTreeSet<u64>,
    forged: VecDeque<u64>,
    /// Interests for the rest of a retry answer, which its first piece has announced.
    pieces: Vec<(usize, Interest)>,
    verified: Vec<VerifiedSegment>,
    /// Verified segments that the caller has not released.
    held: usize,
    window: usize,
    timeout: Duration,
    last_progress: Option<Instant>,
    rng: fastrand::Rng,
    stats: FetchStats,
}

/// What a fetch has cost so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct FetchStats {
    /// Segments that came from the network and were verified.
    pub segments_fetched: u64,
    /// Copies of segments that were refused.
    pub segments_rejected: u64,
    /// Times that a segment was asked for again.
    pub retransmissions: u64,
    /// Bytes of Interests.
    pub bytes_sent: u64,
    /// Bytes of Data and Nacks.
    pub bytes_received: u64,
}

#[derive(Debug, Default)]
struct Request {
    /// The source and ticket of the Interest in flight.
    flight: Option<(usize, u64)>,
    nonce: u32,
    asked_before: bool,
    forgeries: u32,
    /// The sources whose last direct answer was forged: a cache on the way may hold the forgery.
    poisoned: Vec<usize>,
    last_source: usize,
    /// Set while the segment is asked of the producer itself.
    retry: Option<Box<Lookup>>,
}

impl Request {
    /// Has the next Interest to `source` go past its caches, unless the last one did.
    fn suspect(&mut self, source: usize) {
        if self.retry.is_none() && !self.poisoned.contains(&source) {
            self.poisoned.push(source);
        }
    }
}

impl Fetcher {
    /// A fetcher of the segments of `manifest` from `sources` sources. `seed` should be random.
    pub fn new(
        manifest: &VerifiedManifest,
        sources: usize,
        options: &ConsumerOptions,
        seed: u64,
    ) -> Self {
        Self {
            verifier: manifest.verifier(),
            sources: (0..sources).map(|_| Source::new()).collect(),
            wanted: VecDeque::new(),
            requests: BTreeMap::new(),
            lost: BTreeSet::new(),
            forged: VecDeque::new(),
            pieces: Vec::new(),
            verified: Vec::new(),
            held: 0,
            window: options.window.max(1),
            timeout: options.timeout,
            last_progress: None,
            rng: fastrand::Rng::with_seed(seed),
            stats: FetchStats::default(),
        }
    }

    /// Adds segments to fetch, in this order. Numbers past the end are skipped.
    pub fn want(&mut self, segments: impl Iterator<Item = u64> + Send + 'static) {
        let count = self.verifier.manifest().segmentation().segments();
        self.wanted.push_back(Box::new(segments.filter(move |&index| index < count)));
    }

    /// Stops fetching all that is wanted.
    pub fn cancel(&mut self) {
        self.wanted.clear();
        self.requests.clear();
        self.lost.clear();
        self.forged.clear();
        self.last_progress = None;
        self.sources.iter_mut().for_each(|source| drop(source.abandon()));
    }

    /// Says that `count` verified segments have been dealt with.
    ///
    /// Until then they count against the window, so a slow disk slows the requests.
    pub fn release(&mut self, count: usize) {
        self.held = self.held.saturating_sub(count);
    }

    /// The totals so far.
    pub fn stats(&self) -> FetchStats {
        self.stats
    }

    /// The segments verified since the last call, in order of arrival.
    pub fn poll_verified(&mut self) -> Vec<VerifiedSegment> {
        std::mem::take(&mut self.verified)
    }

    /// Hands `send` each Interest that may go now, with the number of its source.
    pub fn poll_transmit(&mut self, now: Instant, mut send: impl FnMut(usize, Interest)) {
        let mut bytes = 0;
        self.choose_interests(now, &mut |source, interest| {
            bytes += interest.wire().len() as u64;
            send(source, interest);
        });
        self.stats.bytes_sent += bytes;
    }

    fn choose_interests(&mut self, now: Instant, send: &mut impl FnMut(usize, Interest)) {
        self.pieces.drain(..).for_each(|(source, interest)| send(source, interest));
        while let Some(&index) = self.forged.front() {
            let Some(source) = self.next_in_turn(&self.requests[&index]) else { return };
            if !self.sources[source].has_room(now) {
                // Nothing else may take the room that it is waiting for.
                return;
            }
            self.forged.pop_front();
            self.transmit(now, source, index, send);
        }
        while let Some(source) = self.least_loaded(now)
            && let Some(index) = self
                .lost
                .pop_first()
                .or_else(|| self.next_wanted())
                .or_else(|| self.take_over(now, source))
        {
            self.transmit(now, source, index, send);
        }
    }

    /// When [`handle_timeout`](Self::handle_timeout) and `poll_transmit` are next due.
    pub fn poll_timeout(&self, now: Instant) -> Option<Instant> {
        self.sources
            .iter()
            .filter_map(|source| source.deadline(now))
            .chain(self.give_up_time())
            .min()
    }

    /// Finds losses, and gives up if nothing has been verified for the whole timeout.
    pub fn handle_timeout(&mut self, now: Instant) -> Result<(), Error> {
        for source in 0..self.sources.len() {
            self.sources[source].expire(now).into_iter().for_each(|index| self.requeue(index));
        }
        if self.give_up_time().is_none_or(|at| now < at) {
            return Ok(());
        }
        Err(match self.requests.iter().find(|(_, request)| request.forgeries > 0) {
            Some((&index, request)) => Error::NoGenuineCopy(self.name_of(index), request.forgeries),
            None => Error::Timeout(self.verifier.manifest().name().as_name().clone(), self.timeout),
        })
    }

    /// Notes whether the connection to `source` is up. Each starts up.
    pub fn handle_connection(&mut self, source: usize, connected: bool) {
        if connected == (self.sources[source].standing() == Standing::Disconnected) {
            self.sources[source]
                .set_connected(connected)
                .into_iter()
                .for_each(|index| self.requeue(index));
        }
    }

    /// Takes in what came from `source`, and verifies the segments among it.
    pub fn handle_frames(
        &mut self,
        now: Instant,
        source: usize,
        frames: impl IntoIterator<Item = Frame>,
    ) -> Result<(), Error> {
        let (mut packets, mut arrivals) = (Vec::new(), Vec::new());
        for frame in frames {
            self.stats.bytes_received += frame.payload().len() as u64;
            match frame.packet {
                Packet::Data(data) => {
                    if let Some((index, packet)) = self.unwrap(now, source, data) {
                        packets.push(packet);
                        arrivals.push((index, frame.congestion_mark));
                    }
                }
                Packet::Nack(interest, reason) => self.handle_nack(now, source, &interest, reason),
                Packet::Interest(_) => {}
            }
        }
        for (verdict, (index, congestion_mark)) in
            self.verifier.verify_all(packets).into_iter().zip(arrivals)
        {
            match verdict {
                Ok(segment) if segment.index() == index => {
                    self.accept(now, source, segment, congestion_mark)
                }
                _ => self.reject(now, source, index)?,
            }
        }
        Ok(())
    }

    /// Turns to another manifest, and keeps what is known of the sources.
    pub(crate) fn restart(&mut self, manifest: &VerifiedManifest) {
        self.cancel();
        (self.verifier, self.verified, self.held, self.stats) =
            (manifest.verifier(), Vec::new(), 0, FetchStats::default());
    }

    fn name_of(&self, index: u64) -> Name {
        self.verifier.manifest().name().segment(index)
    }

    fn give_up_time(&self) -> Option<Instant> {
        self.last_progress?.checked_add(self.timeout)
    }

    fn next_wanted(&mut self) -> Option<u64> {
        while self.requests.len() + self.held < self.window {
            match self.wanted.front_mut()?.next() {
                Some(index) if !self.requests.contains_key(&index) => return Some(index),
                Some(_) => {}
                None => drop(self.wanted.pop_front()),
            }
        }
        None
    }

    /// Each answer makes room at the source that gave it, so load follows speed.
    fn least_loaded(&self, now: Instant) -> Option<usize> {
        let best = self.sources.iter().map(Source::standing).min()?;
        let usable = self
            .sources
            .iter()
            .enumerate()
            .filter(|(_, source)| source.standing() == best && source.has_room(now));
        usable.min_by_key(|(_, source)| source.load()).map(|(number, _)| number)
    }

    /// A forged segment is asked of each source in turn, whatever its standing.
    fn next_in_turn(&self, request: &Request) -> Option<usize> {
        let turns =
            (1..=self.sources.len()).map(|turn| (request.last_source + turn) % self.sources.len());
        let connected =
            turns.filter(|&source| self.sources[source].standing() != Standing::Disconnected);
        connected.min_by_key(|&source| {
            request.forgeries < DESPERATE_AFTER
                && self.sources[source].standing() == Standing::Stalled
        })
    }

    /// With nothing new to ask for, an idle source relieves a slower one.
    fn take_over(&mut self, now: Instant, idle: usize) -> Option<u64> {
        (0..self.sources.len()).find_map(|other| {
            let [idle, slow] = self
                .sources
                .get_disjoint_mut([idle, other])
                .ok()
                .filter(|[idle, _]| idle.is_idle())?;
            idle.take_over(now, slow)
        })
    }

    fn transmit(
        &mut self,
        now: Instant,
        source: usize,
        index: u64,
        send: &mut impl FnMut(usize, Interest),
    ) {
        let name = self.name_of(index);
        // No timeout runs while the fetcher is idle.
        self.last_progress.get_or_insert(now);
        let request = self.requests.entry(index).or_default();
        self.stats.retransmissions += u64::from(request.asked_before);
        request.flight =
            Some((source, self.sources[source].send(now, index, !request.asked_before)));
        request.asked_before = true;
        (request.nonce, request.last_source) = (self.rng.u32(..), source);
        // Direct and retry requests alternate, since there may be no producer behind the cache.
        let poisoned = request.poisoned.iter().position(|&poisoned| poisoned == source);
        request.retry = poisoned.map(|position| {
            request.poisoned.swap_remove(position);
            Box::new(Lookup::retry(
                self.verifier.manifest().name().prefix(),
                name.clone(),
                self.rng.u64(..),
            ))
        });
        let first = request.retry.as_ref().and_then(|retry| retry.interests().pop());
        send(source, first.unwrap_or_else(|| Interest::builder(name)).nonce(request.nonce).build());
    }

    /// The wanted segment that `data` is, or completes.
    fn unwrap(&mut self, now: Instant, source: usize, data: Data) -> Option<(u64, Data)> {
        let index = self.index_of(data.name())?;
        self.sources[source].hear(now);
        let request = self.requests.get_mut(&index)?;
        if self.verifier.manifest().name().segment_index(data.name()).is_some() {
            return Some((index, data));
        }
        let retry = request.retry.as_mut().filter(|retry| retry.wants(data.name()))?;
        let is_first = !retry.has_started();
        // A malformed piece goes on to be refused like any other forgery.
        let packet = retry.handle(&data).unwrap_or(Some(data));
        if is_first && packet.is_none() {
            // The other pieces take a round trip of their own, which must not look like a loss.
            if let Some((asked, ticket)) = request.flight {
                self.sources[asked].forget(ticket);
                request.flight = Some((source, self.sources[source].send(now, index, false)));
            }
            let rest = retry
                .interests()
                .into_iter()
                .map(|piece| (source, piece.nonce(request.nonce).build()));
            self.pieces.extend(rest);
        }
        packet.map(|packet| (index, packet))
    }

    /// The segment that a direct or a retry name is about.
    fn index_of(&self, name: &Name) -> Option<u64> {
        let publication = self.verifier.manifest().name();
        publication.segment_index(name).or_else(|| match Role::of(name) {
            Role::Retry(_, target) => publication.segment_index(&target),
            _ => None,
        })
    }

    fn accept(
        &mut self,
        now: Instant,
        source: usize,
        segment: VerifiedSegment,
        congestion_mark: bool,
    ) {
        let Some(request) = self.requests.remove(&segment.index()) else { return };
        match request.flight {
            Some((asked, ticket)) if asked == source => {
                self.sources[source].answer(now, ticket, congestion_mark)
            }
            Some((asked, ticket)) => self.sources[asked].forget(ticket),
            None => {
                self.lost.remove(&segment.index());
                self.forged.retain(|&index| index != segment.index());
            }
        }
        self.last_progress = (!self.requests.is_empty()).then_some(now);
        self.stats.segments_fetched += 1;
        self.held += 1;
        self.verified.push(segment);
    }

    fn reject(&mut self, now: Instant, source: usize, index: u64) -> Result<(), Error> {
        self.stats.segments_rejected += 1;
        self.sources[source].count_forgery();
        let Some(request) = self.requests.get_mut(&index) else { return Ok(()) };
        // Only an answer to our own Interest counts against the segment, or a flood could end the fetch.
        let Some((_, ticket)) = request.flight.filter(|(asked, _)| *asked == source) else {
            return Ok(());
        };
        request.forgeries += 1;
        request.suspect(source);
        let forgeries = request.forgeries;
        if forgeries >= MAX_FORGED_COPIES * self.sources.len() as u32 {
            return Err(Error::NoGenuineCopy(self.name_of(index), forgeries));
        }
        self.sources[source].answer(now, ticket, false);
        self.requeue(index);
        Ok(())
    }

    fn handle_nack(
        &mut self,
        now: Instant,
        source: usize,
        interest: &Interest,
        reason: NackReason,
    ) {
        let Some(index) = self.index_of(interest.name()) else { return };
        let current =
            self.requests.get(&index).filter(|request| interest.nonce() == Some(request.nonce));
        if let Some((_, ticket)) =
            current.and_then(|request| request.flight).filter(|(asked, _)| *asked == source)
        {
            self.sources[source].refuse(now, ticket, reason != NackReason::NO_ROUTE);
            // A verifying forwarder says "no route" when all that it can get is a forgery.
            if let Some(request) =
                self.requests.get_mut(&index).filter(|_| reason == NackReason::NO_ROUTE)
            {
                request.suspect(source);
            }
            self.requeue(index);
        }
    }

    fn requeue(&mut self, index: u64) {
        let request = self.requests.get_mut(&index).expect("whatever is in flight has a request");
        request.flight = None;
        if request.forgeries > 0 {
            self.forged.push_back(index);
        } else {
            self.lost.insert(index);
        }
    }
}

impl fmt::Debug for Fetcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fetcher")
            .field("stats", &self.stats)
            .field("sources", &self.sources)
            .finish_non_exhaustive()
    }
}

impl std::ops::AddAssign for FetchStats {
    fn add_assign(&mut self, other: Self) {
        self.segments_fetched += other.segments_fetched;
        self.segments_rejected += other.segments_rejected;
        self.retransmissions += other.retransmissions;
        self.bytes_sent += other.bytes_sent;
        self.bytes_received += other.bytes_received;
    }
}
