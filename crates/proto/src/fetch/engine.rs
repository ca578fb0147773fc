//! Any number of fetches over the same sources, under one bound on memory.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::num::NonZeroU64;
use std::time::Duration;

use bytes::BytesMut;
use ndnseal_packet::{Frame, Interest, Name};
use ndnseal_security::{PublicationName, Role, VerifiedManifest};
use web_time::Instant;

use super::arrivals::{Arrival, name_of};
use super::congestion::{Congestion, SEGMENT};
use super::early::EarlySegments;
use super::flow::Flow;
use super::pacer::Pacer;
use super::peer::Peer;
use super::request::{Budget, FetchRequest};
use super::runs::RunFetches;
use super::schedule::SendContext;
use super::scheduler::{FetchId, Scheduler};
use super::stats::FetchStats;
use super::trace::Sample;
use super::transfer::Transfer;

/// No more is asked for blindly than a source's first window.
const MAX_FIRST_SEGMENTS: u64 = 10;
/// An early Interest is not waited for once its lifetime is over.
const EARLY_LIFETIME: Duration = Duration::from_secs(15);

/// The settings of an [`Engine`] or a [`Fetcher`](super::Fetcher).
#[derive(Clone, Debug)]
pub struct FetchOptions {
    /// How long a fetch goes on with no progress.
    pub timeout: Duration,
    /// The most segments requested and not yet released, by all fetches together.
    pub window: usize,
    /// The most bytes of segments to ask for in a second, by all fetches together.
    pub rate_limit: Option<NonZeroU64>,
    /// The congestion controller that each source gets.
    pub congestion: Congestion,
    /// How many of a file's first segments are asked for together with its manifest, up to 10.
    pub first_segments: u64,
    /// Whether to ask for compressed runs where they make a fetch faster.
    pub compression: bool,
}

impl Default for FetchOptions {
    fn default() -> Self {
        Self {
            // It outlasts a daemon's restart.
            timeout: Duration::from_secs(15),
            // 64 MiB at the default size: enough for 1 Gbit/s over 250 ms.
            window: 8192,
            rate_limit: None,
            congestion: Congestion::default(),
            first_segments: 1,
            compression: true,
        }
    }
}

/// Fetches and verifies segments over NDN. Its sources are numbered from 0.
pub struct Engine {
    sources: Vec<Peer>,
    /// By the serial number of the fetch that began each.
    transfers: BTreeMap<u64, Transfer>,
    early: EarlySegments,
    first_segments: u64,
    compression: bool,
    serials: u64,
    turns: u64,
    window: usize,
    pub(super) timeout: Duration,
    /// In bytes a second.
    rate_limit: Option<f64>,
    limiter: Pacer,
    /// When any fetch last got a segment, or was kept waiting by the rate limit.
    last_progress: Option<Instant>,
    is_short_of_memory: bool,
    arena: BytesMut,
    rng: fastrand::Rng,
}

impl Engine {
    /// An engine for so many `sources`. `seed` should be random.
    pub fn new(sources: usize, options: &FetchOptions, seed: u64) -> Self {
        Self {
            sources: (0..sources).map(|_| Peer::new(options.congestion, options.timeout)).collect(),
            transfers: BTreeMap::new(),
            early: EarlySegments::default(),
            first_segments: options.first_segments.min(MAX_FIRST_SEGMENTS),
            compression: options.compression,
            serials: 0,
            turns: 0,
            window: options.window.max(1),
            timeout: options.timeout,
            rate_limit: options.rate_limit.map(|rate| rate.get() as f64),
            limiter: Pacer::default(),
            last_progress: None,
            is_short_of_memory: false,
            arena: BytesMut::new(),
            rng: fastrand::Rng::with_seed(seed),
        }
    }

    /// How long each source may take to answer. Zero if that is not known.
    pub(super) fn round_trips(&self) -> impl Iterator<Item = Duration> {
        self.sources.iter().map(|source| source.rtt.slowest())
    }

    /// The sources that are connected, the most promising first.
    pub(super) fn sources_by_merit(&self) -> Vec<usize> {
        let numbers = (0..self.sources.len()).filter(|&number| self.sources[number].is_connected);
        let mut numbers: Vec<_> = numbers.collect();
        numbers.sort_by_key(|&number| {
            let source = &self.sources[number];
            (
                source.timeouts,
                source.is_forging(),
                source.rtt.slowest().is_zero(),
                source.rtt.slowest(),
            )
        });
        numbers
    }

    /// How long to wait for `source`, which has been silent so many `times` in a row.
    pub(super) fn timeout_of(&self, now: Instant, source: usize, times: u32) -> Duration {
        self.sources[source].rtt.timeout(now, times)
    }

    /// Notes the round trip of a small packet to a producer behind `source`.
    pub(super) fn handle_round_trip(&mut self, source: usize, rtt: Duration) {
        self.sources[source].rtt.hint(rtt);
    }

    /// Asks `source` for the first segments of a publication whose manifest has yet to come.
    pub(super) fn ask_early(
        &mut self,
        now: Instant,
        source: usize,
        name: &PublicationName,
        send: &mut dyn FnMut(usize, Interest),
    ) {
        let is_under_way = self.transfers.values().any(|it| it.manifest().name() == name);
        if is_under_way || !self.sources[source].is_connected || self.rate_limit.is_some() {
            return;
        }
        for index in 0..self.first_segments.min(self.window as u64) {
            let interest = Interest::builder(name.segment(index)).nonce(self.rng.u32(..));
            let interest = super::outliving(interest, self.sources[source].rtt.slowest()).build();
            if self.early.ask(now, source, &interest) {
                send(source, interest);
            }
        }
    }

    /// Notes whether the connection to a source is up. Each starts up.
    pub fn handle_connection(&mut self, number: usize, is_connected: bool) {
        if self.sources[number].is_connected == is_connected {
            return;
        }
        for transfer in self.transfers.values_mut() {
            transfer.abandon_flow(number, &mut self.sources);
        }
        self.sources[number].set_connected(is_connected);
        for transfer in self.transfers.values_mut() {
            transfer.flows[number] = Flow::new(&self.sources[number]);
        }
    }

    /// Verifies the segments among what came from `source`, and returns the other frames.
    pub fn handle_frames(
        &mut self,
        now: Instant,
        source: usize,
        frames: impl IntoIterator<Item = Frame>,
    ) -> Vec<Frame> {
        let mut sorted: BTreeMap<u64, Vec<(u64, Frame)>> = BTreeMap::new();
        let mut others = Vec::new();
        let mut takers = Vec::new();
        let frames = frames.into_iter();
        let expected = frames.size_hint().0 / self.transfers.len().max(1);
        for frame in frames {
            if self.early.handle_frame(now, source, &frame) {
                others.push(frame);
                continue;
            }
            let name = name_of(&frame);
            self.find_takers(name, &mut takers);
            if takers.is_empty()
                && let Role::Retry(_, target) = Role::of(name)
            {
                self.find_takers(&target, &mut takers);
            }
            let Some((last, index)) = takers.pop() else {
                others.push(frame);
                continue;
            };
            for (key, index) in takers.drain(..) {
                sorted.entry(key).or_default().push((index, frame.clone()));
            }
            sorted.entry(last).or_insert_with(|| Vec::with_capacity(expected)).push((index, frame));
        }
        for (key, frames) in sorted {
            let transfer = self.transfers.get_mut(&key).expect("the key was just seen");
            if transfer.handle_frames(Arrival { now, source }, frames, &mut self.sources) {
                self.last_progress = Some(now);
            }
        }
        others
    }

    /// Appends each transfer of which `name` is a segment or a piece, with its key. A publisher can
    /// sign two manifests under one name, so there may be several.
    fn find_takers(&self, name: &Name, takers: &mut Vec<(u64, u64)>) {
        for (&key, transfer) in &self.transfers {
            let segment = transfer.manifest().name().segment_index(name);
            if let Some(index) = segment.or_else(|| transfer.runs.key_named(name)) {
                takers.push((key, index));
            }
        }
    }

    /// Finds losses, and fails the fetches that have had nothing for the whole timeout.
    pub fn handle_timeout(&mut self, now: Instant) {
        for transfer in self.transfers.values_mut() {
            transfer.expire(now, self.timeout, &mut self.sources);
        }
    }

    /// When `handle_timeout` and `poll_transmit` are next due.
    pub fn poll_timeout(&self, now: Instant) -> Option<Instant> {
        let transfers = self.transfers.values();
        let timers = transfers.filter_map(|transfer| transfer.deadline(now, self.timeout));
        let pacers = self.sources.iter().filter_map(|source| source.paced_until(now));
        timers.chain(pacers).chain(self.limiter.blocked_until(now)).min()
    }

    /// Hands `send` each Interest that may go now, with the number of its source.
    pub fn poll_transmit(&mut self, now: Instant, send: &mut dyn FnMut(usize, Interest)) {
        if let Some(time) = now.checked_sub(EARLY_LIFETIME) {
            self.early.expire(time);
        }
        let mut turn = SendContext {
            now,
            budget: self.budget(),
            timeout: self.timeout,
            rate_limit: self.rate_limit,
            number: &mut self.turns,
            sources: &mut self.sources,
            early: &mut self.early,
            arena: &mut self.arena,
            rng: &mut self.rng,
            send,
        };
        let mut queue = BinaryHeap::new();
        for (&key, transfer) in &mut self.transfers {
            transfer.send_unpaced(&mut turn);
            queue.push(Reverse((transfer.rank(), key)));
        }
        while self.limiter.blocked_until(now).is_none()
            && let Some(Reverse((_, key))) = queue.pop()
        {
            let transfer = self.transfers.get_mut(&key).expect("the key was just seen");
            let Some(bytes) = transfer.send_next(&mut turn) else { continue };
            if let Some(rate) = self.rate_limit {
                self.limiter.spend(now, Duration::from_secs_f64(bytes as f64 / rate));
            }
            queue.push(Reverse((transfer.rank(), key)));
        }
        let budget = turn.budget;
        for source in &mut self.sources {
            source.on_rest(now);
        }
        self.note_limits(now, &budget);
    }

    fn budget(&self) -> Budget {
        let fetches = self.transfers.values().flat_map(|transfer| transfer.fetches.values());
        let windows: usize = self.sources.iter().map(Peer::window).sum();
        Budget::new(self.window, fetches, windows / SEGMENT)
    }

    /// Notes what each fetch is waiting for, now that nothing more can be sent.
    fn note_limits(&mut self, now: Instant, budget: &Budget) {
        let limited_until = self.limiter.blocked_until(now);
        self.last_progress = self.last_progress.max(limited_until);
        self.is_short_of_memory = false;
        for transfer in self.transfers.values_mut() {
            let network = transfer.network_limit(&self.sources);
            for fetch in transfer.fetches.values_mut() {
                fetch.note_limit(now, self.last_progress, budget, network, limited_until.is_some());
                self.is_short_of_memory |= fetch.lack_of_memory(budget).is_some();
            }
        }
    }
}

impl Scheduler for Engine {
    fn start(&mut self, manifest: &VerifiedManifest) -> FetchId {
        self.serials += 1;
        let serial = self.serials;
        let mut transfers = self.transfers.iter();
        let same = transfers.find(|(_, other)| other.manifest().packet() == manifest.packet());
        let id = FetchId { transfer: same.map_or(serial, |(&key, _)| key), serial };
        let entry = self.transfers.entry(id.transfer);
        let transfer = entry.or_insert_with(|| {
            Transfer::new(manifest, &self.sources, RunFetches::new(manifest, self.compression))
        });
        transfer.fetches.insert(serial, FetchRequest::new(manifest.segmentation().segments()));
        id
    }

    fn stats(&self, id: FetchId) -> FetchStats {
        let transfer = &self.transfers[&id.transfer];
        let mut stats = transfer.fetches[&id.serial].stats();
        self.early.add_cost(transfer.manifest().name(), &mut stats);
        stats
    }

    fn request_mut(&mut self, id: FetchId) -> &mut FetchRequest {
        let transfer = self.transfers.get_mut(&id.transfer);
        let fetch = transfer.and_then(|transfer| transfer.fetches.get_mut(&id.serial));
        fetch.expect("the fetch has not finished")
    }

    fn cancel(&mut self, id: FetchId) {
        if let Some(transfer) = self.transfers.get_mut(&id.transfer) {
            transfer.cancel(id.serial, &mut self.sources);
        }
    }

    fn finish(&mut self, id: FetchId) {
        self.cancel(id);
        let Some(transfer) = self.transfers.get_mut(&id.transfer) else { return };
        transfer.fetches.remove(&id.serial);
        if transfer.fetches.is_empty() {
            self.early.forget(transfer.manifest().name());
            self.transfers.remove(&id.transfer);
        }
    }

    fn is_short_of_memory(&self) -> bool {
        self.is_short_of_memory
    }

    fn is_active(&self) -> bool {
        let mut fetches = self.transfers.values().flat_map(|transfer| transfer.fetches.values());
        fetches.any(FetchRequest::is_active)
    }

    fn take_samples(&mut self) -> Vec<Sample> {
        let samples = self.sources.iter_mut().map(Peer::take_sample);
        samples.enumerate().map(|(source, sample)| Sample { source, ..sample }).collect()
    }
}
