//! What a forwarder publishes about itself: our status report, and NFD's datasets.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant, SystemTime};

use ndnseal_packet::{Data, Interest, Name, types};

use super::Forwarder;
use crate::fib::Route;
use crate::key::Scratch;
use crate::management::datasets::{self, FaceFilter, General};
use crate::management::millis;
use crate::strategy::StrategyId;

/// What NFD's own datasets use.
const SEGMENT_LEN: usize = 8000;

/// A name that leaves room for a full segment. Only a query for faces can be longer.
const MAX_NAME_LEN: usize = 600;

/// Reports that can be in the middle of being fetched. `nfdc status report` fetches seven at once.
const KEPT_REPORTS: usize = 32;
const KEPT_BYTES: usize = 16 << 20;

#[derive(Debug, Default)]
pub(super) struct Reports {
    /// The latest first, each under its name and version.
    kept: VecDeque<(Name, Vec<u8>)>,
    last_version: u64,
    channels: Vec<String>,
    /// The first and the latest date that the driver gave.
    start: Option<SystemTime>,
    time: Option<SystemTime>,
}

impl Reports {
    #[inline]
    pub(super) fn set_time(&mut self, time: SystemTime) {
        self.start.get_or_insert(time);
        self.time = Some(time);
    }

    pub(super) fn start_ms(&self) -> u64 {
        unix_ms(self.start)
    }

    pub(super) fn now_ms(&self) -> u64 {
        unix_ms(self.time)
    }

    /// Keeps a new report, and gives its name with its version.
    fn keep(&mut self, name: &Name, content: Vec<u8>) -> Name {
        self.last_version = self.now_ms().max(self.last_version + 1);
        let mut size = 0;
        self.kept.truncate(KEPT_REPORTS - 1);
        self.kept.retain(|(_, older)| {
            let fits = size < KEPT_BYTES;
            size += older.len();
            fits
        });
        let name = name.with_version(self.last_version);
        self.kept.push_front((name.clone(), content));
        name
    }

    fn segment(&self, name: &Name, index: u64) -> Option<Data> {
        let (_, content) = self.kept.iter().find(|(kept, _)| kept == name)?;
        let last = content.len().saturating_sub(1) / SEGMENT_LEN;
        let piece = content.chunks(SEGMENT_LEN).nth(index.try_into().ok()?);
        // An empty report is one empty segment.
        let piece = piece.or((index == 0).then_some(&[]))?;
        let data = Data::builder(name.with_segment(index)).freshness(Duration::from_secs(1));
        Some(data.final_segment(last as u64).content(piece).digest())
    }
}

fn unix_ms(time: Option<SystemTime>) -> u64 {
    time.and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok()).map_or(0, millis)
}

impl Forwarder {
    /// Sets the addresses at which the driver listens, which NFD's tools list as channels.
    pub fn set_channels(&mut self, uris: Vec<String>) {
        self.reports.channels = uris;
    }

    /// The bare name makes a new report; a version and a segment pick from an earlier one.
    pub(super) fn report(&mut self, now: Instant, interest: &Interest) -> Option<Data> {
        let name = interest.name();
        let (parent, last) = name.split_last()?;
        if let Some(index) = last.number(types::SEGMENT) {
            return self.reports.segment(&parent, index);
        }
        if !interest.can_be_prefix() || name.value().len() > MAX_NAME_LEN {
            return None;
        }
        let content = self.dataset(now, name)?;
        let versioned = self.reports.keep(name, content);
        self.reports.segment(&versioned, 0)
    }

    fn dataset(&self, now: Instant, name: &Name) -> Option<Vec<u8>> {
        // A signed request ends in a parameters digest. Anyone local may ask, so it is not checked.
        let parts = name.components().take_while(|part| part.typ() != types::PARAMETERS_DIGEST);
        let parts: Vec<_> = parts.skip(1).map(|part| part.value()).collect();
        let mut content = Vec::new();
        let out = &mut content;
        match parts[..] {
            [b"ndnseal", b"status"] => serde_json::to_writer(out, &self.status()).ok()?,
            [b"nfd", b"status", b"general"] => self.put_general(out),
            [b"nfd", b"faces", b"list"] => self.put_faces(out, &FaceFilter::default()),
            [b"nfd", b"faces", b"query", filter] => {
                self.put_faces(out, &FaceFilter::decode(filter).ok()?);
            }
            [b"nfd", b"faces", b"channels"] => {
                for uri in &self.reports.channels {
                    datasets::put_channel(out, uri);
                }
            }
            [b"nfd", b"fib", b"list"] => self.put_fib(out),
            [b"nfd", b"rib", b"list"] => self.put_rib(out, now),
            [b"nfd", b"strategy-choice", b"list"] => self.put_strategies(out),
            [b"nfd", b"cs", b"info"] => {
                datasets::put_cs_info(out, &self.content_store, &self.counters);
            }
            _ => return None,
        }
        Some(content)
    }

    fn put_general(&self, out: &mut Vec<u8>) {
        let (received, sent) = self.total_traffic();
        let general = General {
            start_ms: self.reports.start_ms(),
            now_ms: self.reports.now_ms(),
            fib: self.fib.status(),
            pit: self.pit.status(),
            cache: self.content_store.status(),
            received,
            sent,
            counters: &self.counters,
        };
        general.put(out);
    }

    fn put_faces(&self, out: &mut Vec<u8>, filter: &FaceFilter) {
        let faces = self.all_faces().filter(|&(id, face)| filter.admits(id, face));
        for (id, face) in faces.collect::<BTreeMap<_, _>>() {
            datasets::put_face(out, id, face);
        }
    }

    /// The next hops in effect, with those that are inherited.
    fn put_fib(&self, out: &mut Vec<u8>) {
        let mut scratch = Scratch::new();
        let mut hops = Vec::new();
        for prefix in self.routes_by_prefix().keys() {
            self.fib.next_hops(self.hasher.keys(prefix, &mut scratch), |_| true, &mut hops);
            datasets::put_fib_entry(out, prefix, &hops);
        }
    }

    /// The routes as they were given, with those of faces that are down.
    fn put_rib(&self, out: &mut Vec<u8>, now: Instant) {
        let mut rib = self.routes_by_prefix();
        for (prefix, route) in self.suspended_routes() {
            if route.is_live(now) {
                rib.entry(prefix.clone()).or_default().push(*route);
            }
        }
        for (prefix, routes) in &rib {
            datasets::put_rib_entry(out, now, prefix, routes);
        }
    }

    fn routes_by_prefix(&self) -> BTreeMap<Name, Vec<Route>> {
        let routed = self.fib.entries().filter(|entry| !entry.routes.is_empty());
        routed.map(|entry| (entry.prefix(), entry.routes.to_vec())).collect()
    }

    fn put_strategies(&self, out: &mut Vec<u8>) {
        let mut choices = BTreeMap::from([(Name::root(), StrategyId::default())]);
        for entry in self.fib.entries() {
            if let Some(strategy) = entry.strategy {
                choices.insert(entry.prefix(), strategy);
            }
        }
        for (prefix, strategy) in choices {
            datasets::put_strategy_choice(out, &prefix, &self.strategies.name(strategy));
        }
    }
}
