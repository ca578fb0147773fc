//! Sharing ranges of segments among [`Source`](crate::source::Source)s of any kind.
//!
//! Each source gets long ranges, and more as it delivers them, so load follows speed. What a source
//! fails to deliver, forges or is silent about goes back in the queue for another. Congestion
//! control is each source's own: TCP's for a web server, and the [`Engine`](super::Engine)'s for NDN.

mod fetch;
mod load;
mod read;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::task::Context;
use std::time::Duration;

use ndnseal_security::VerifiedManifest;
use web_time::Instant;

use self::fetch::RangeFetch;
use self::load::{MAX_RANGE, SourceLoad};
use super::congestion::SEGMENT;
use super::engine::FetchOptions;
use super::pacer::Pacer;
use super::request::{Budget, FetchRequest};
use super::scheduler::{FetchId, Scheduler};
use super::stats::{FetchStats, Limit};
use super::trace::Sample;
use crate::source::SourceSet;

/// Under a rate limit, a range holds what may come in this time.
const RATE_LIMIT_STEP: Duration = Duration::from_millis(250);

/// Runs any number of fetches over the same sources, under one bound on memory.
pub struct RangeScheduler {
    sources: Arc<SourceSet>,
    /// One for each source.
    loads: Vec<SourceLoad>,
    fetches: BTreeMap<u64, RangeFetch>,
    options: FetchOptions,
    limiter: Pacer,
    /// Counts the fetches and their turns.
    serials: u64,
    is_short_of_memory: bool,
}

impl RangeScheduler {
    /// Of the options it uses the timeout, the window and the rate limit.
    pub fn new(sources: Arc<SourceSet>, options: FetchOptions) -> Self {
        Self {
            loads: sources.sources().iter().map(|_| SourceLoad::new(options.timeout)).collect(),
            sources,
            fetches: BTreeMap::new(),
            options,
            limiter: Pacer::default(),
            serials: 0,
            is_short_of_memory: false,
        }
    }

    /// Verifies what the reads have delivered, and returns whether anything happened. If not, it is
    /// next due when `cx` is woken, or at [`poll_timeout`](Self::poll_timeout).
    pub fn poll(&mut self, cx: &mut Context<'_>, now: Instant) -> bool {
        let mut has_news = false;
        for fetch in self.fetches.values_mut() {
            has_news |= fetch.poll_reads(cx, now, &self.sources, &mut self.loads);
            has_news |= fetch.expire(now, self.options.timeout, &mut self.loads);
        }
        has_news
    }

    /// When [`poll`](Self::poll) is next due, if nothing comes.
    pub fn poll_timeout(&self, now: Instant) -> Option<Instant> {
        let fetches = self.fetches.values();
        let timers = fetches.filter_map(|it| it.deadline(now, self.options.timeout, &self.loads));
        timers.chain(self.limiter.blocked_until(now)).min()
    }

    /// Gives the fetches one range each in turn, until none can have another. This comes before
    /// each [`poll`](Self::poll).
    pub fn start_reads(&mut self, now: Instant) {
        let mut budget = self.budget();
        let rate = self.options.rate_limit.map(|rate| rate.get() as f64);
        let most = rate.map_or(MAX_RANGE, |rate| (rate * RATE_LIMIT_STEP.as_secs_f64()) as usize);
        self.count_reads();
        let mut waiting: Vec<_> = self.fetches.values_mut().collect();
        waiting.sort_by_key(|fetch| fetch.request.last_turn);
        let mut waiting = VecDeque::from(waiting);
        while self.limiter.blocked_until(now).is_none()
            && let Some(fetch) = waiting.pop_front()
        {
            let started = fetch.start_read(now, &self.sources, &mut self.loads, &mut budget, most);
            let Some(bytes) = started else { continue };
            if let Some(rate) = rate {
                self.limiter.spend(now, Duration::from_secs_f64(bytes as f64 / rate));
            }
            self.serials += 1;
            fetch.request.last_turn = self.serials;
            waiting.push_back(fetch);
        }
        self.note_limits(now, &budget);
    }

    fn count_reads(&mut self) {
        for (load, source) in self.loads.iter_mut().zip(self.sources.sources()) {
            load.reset(source.capacity());
        }
        for read in self.fetches.values().flat_map(|fetch| &fetch.reads) {
            self.loads[read.source].add(read.bytes_left());
        }
    }

    fn budget(&self) -> Budget {
        let windows: usize = self.loads.iter().map(SourceLoad::window).sum();
        let requests = self.fetches.values().map(|fetch| &fetch.request);
        Budget::new(self.options.window, requests, windows / SEGMENT)
    }

    /// Notes what each fetch is waiting for, now that no more can be read.
    fn note_limits(&mut self, now: Instant, budget: &Budget) {
        let is_limited = self.limiter.blocked_until(now).is_some();
        self.is_short_of_memory = false;
        for fetch in self.fetches.values_mut() {
            let network = if fetch.is_unanswered() { Limit::Silence } else { Limit::Bandwidth };
            if fetch.reads.is_empty() && network != Limit::Silence {
                fetch.request.await_turn();
            }
            fetch.request.note_limit(now, None, budget, network, is_limited);
            self.is_short_of_memory |= fetch.request.lack_of_memory(budget).is_some();
        }
    }

    fn fetch_mut(&mut self, id: FetchId) -> &mut RangeFetch {
        self.fetches.get_mut(&id.serial).expect("the fetch has not finished")
    }
}

impl Scheduler for RangeScheduler {
    fn start(&mut self, manifest: &VerifiedManifest) -> FetchId {
        self.serials += 1;
        let holders = self.sources.holders_of(manifest.name());
        self.fetches.insert(self.serials, RangeFetch::new(manifest, &holders, &self.loads));
        FetchId { transfer: self.serials, serial: self.serials }
    }

    fn request_mut(&mut self, id: FetchId) -> &mut FetchRequest {
        &mut self.fetch_mut(id).request
    }

    fn stats(&self, id: FetchId) -> FetchStats {
        self.fetches[&id.serial].request.stats()
    }

    fn cancel(&mut self, id: FetchId) {
        self.fetch_mut(id).cancel();
    }

    fn finish(&mut self, id: FetchId) {
        self.fetches.remove(&id.serial);
    }

    fn is_short_of_memory(&self) -> bool {
        self.is_short_of_memory
    }

    fn is_active(&self) -> bool {
        self.fetches.values().any(|fetch| fetch.request.is_active())
    }

    fn take_samples(&mut self) -> Vec<Sample> {
        let samples = self.loads.iter_mut().map(SourceLoad::take_sample);
        samples.enumerate().map(|(source, sample)| Sample { source, ..sample }).collect()
    }
}
