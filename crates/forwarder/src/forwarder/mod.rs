//! The forwarder: its tables, and what its driver may ask of it.

mod choice;
mod commands;
mod discovery;
mod face_commands;
mod face_events;
mod faces;
mod hints;
mod localhop;
mod pipelines;
mod readvertise;
mod reports;
mod runs;
mod verification;

use std::collections::VecDeque;
use std::mem;
use std::num::NonZeroU64;
use std::time::{Duration, Instant, SystemTime};

use foldhash::HashMap;
use ndnseal_packet::{Frame, Name, Packet};
use ndnseal_security::Timestamp;

use crate::content_store::ContentStore;
use crate::dead_nonces::DeadNonces;
use crate::face::Face;
use crate::fib::{Fib, NextHop};
use crate::key::{NameHasher, Scratch};
use crate::measurements::Measurements;
use crate::pit::{OutRecord, Pit, Slot};
use crate::strategy::{Candidate, Choice, Strategies};
use crate::{
    Config, Counters, FaceId, FaceRequest, FaceStatus, Links, RouteError, RouteStatus, Scope,
    Status, Strategy, Traffic,
};

/// Keeps a status report to a few megabytes.
const MAX_LISTED_PREFIXES: usize = 10_000;

/// The tables of an NDN node and the pipelines between them.
#[derive(Debug)]
pub struct Forwarder {
    faces: Faces,
    suspended: HashMap<FaceId, faces::Suspended>,
    next_face: FaceId,
    face_requests: VecDeque<FaceRequest>,
    face_events: face_events::FaceEvents,
    localhop: localhop::Localhop,
    readvertiser: readvertise::Readvertiser,
    pit: Pit,
    fib: Fib,
    strategies: Strategies,
    measurements: Measurements,
    content_store: ContentStore,
    dead_nonces: DeadNonces,
    discovery: discovery::Discovery,
    regions: hints::Regions,
    reports: reports::Reports,
    verification: verification::Verification,
    counters: Counters,
    /// The traffic of the faces that have closed.
    past_received: Traffic,
    past_sent: Traffic,
    hasher: NameHasher,
    random: fastrand::Rng,
    /// Reused, so that handling a packet allocates nothing.
    scratch: Scratch,
    matches: Vec<Slot>,
    hops: Vec<NextHop>,
    candidates: Vec<Candidate>,
    choice: Choice,
}

impl Forwarder {
    /// How often [`handle_tick`](Self::handle_tick) should be called.
    pub const TICK: Duration = Duration::from_millis(100);

    /// A forwarder with no faces.
    pub fn new(config: Config) -> Self {
        Self {
            faces: Faces::default(),
            suspended: HashMap::default(),
            next_face: FaceId::FIRST,
            face_requests: VecDeque::new(),
            face_events: face_events::FaceEvents::default(),
            localhop: localhop::Localhop::new(&config),
            readvertiser: readvertise::Readvertiser::default(),
            pit: Pit::new(config.pit_size),
            fib: Fib::new(config.fib_size),
            strategies: Strategies::default(),
            measurements: Measurements::default(),
            content_store: ContentStore::new(config.cache_size),
            dead_nonces: DeadNonces::default(),
            discovery: discovery::Discovery::default(),
            regions: hints::Regions::new(&config),
            reports: reports::Reports::default(),
            verification: verification::Verification::new(config.trust),
            counters: Counters::default(),
            past_received: Traffic::default(),
            past_sent: Traffic::default(),
            hasher: NameHasher::new(),
            random: fastrand::Rng::new(),
            scratch: Scratch::new(),
            matches: Vec::new(),
            hops: Vec::new(),
            candidates: Vec::new(),
            choice: Choice::default(),
        }
    }

    /// Chooses the strategy for names under `prefix` that no longer prefix has a choice for.
    ///
    /// A forwarder has one strategy of each name, so this replaces an earlier one for all its
    /// prefixes. Operators can then choose it by that name too.
    pub fn set_strategy(
        &mut self,
        prefix: &Name,
        strategy: Box<dyn Strategy>,
    ) -> Result<(), RouteError> {
        let strategy = self.strategies.install(strategy)?;
        self.fib.set_strategy(self.hasher.keys(prefix, &mut self.scratch), strategy)
    }

    /// Takes in a frame that arrived on `face`. Nothing that is kept refers to its buffer.
    #[inline]
    pub fn handle_frame(
        &mut self,
        now: Instant,
        face: FaceId,
        frame: Frame,
        links: &mut impl Links,
    ) {
        let Some(state) = self.faces.0.get_mut(&face) else { return };
        state.received.count(&frame);
        if frame.next_hop_face.is_some() && !state.has_local_fields {
            self.counters.out_of_scope += 1;
            return;
        }
        let from = Arrival {
            now,
            face,
            scope: state.scope,
            pit_token: frame.pit_token.as_deref(),
            congestion_mark: frame.congestion_mark,
            no_cache: frame.no_cache,
            next_hop: frame.next_hop_face,
        };
        let mut scratch = mem::take(&mut self.scratch);
        match frame.packet {
            Packet::Interest(interest) => {
                self.incoming_interest(from, interest, &mut scratch, links)
            }
            Packet::Data(data) => self.incoming_data(from, data, &mut scratch, links),
            Packet::Nack(interest, reason) => {
                self.incoming_nack(from, &interest, reason, &mut scratch, links);
            }
        }
        self.scratch = scratch;
    }

    /// Frees what has expired, moves Interests away from silent next hops, and sends what is due:
    /// retransmissions that were held back, the forwarder's own Interests, and face events.
    pub fn handle_tick(&mut self, now: Instant, links: &mut impl Links) {
        self.dead_nonces.expire(now);
        self.fib.expire(now);
        self.time_registrations(now, links);
        self.time_polls(now, links);
        for slot in self.pit.slots() {
            if !self.expire(now, slot) {
                self.release_retries(now, slot, links);
            }
        }
        self.reroute(now, links);
        self.pit.trim();
        self.time_face_events(now, links);
        self.readvertise(now, links);
        self.time_lookups(now, links);
    }

    /// Tells the forwarder the date. Until it has been told, no certificate is valid.
    #[inline]
    pub fn set_time(&mut self, time: SystemTime) {
        self.reports.set_time(time);
        let since_epoch = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        self.verification.time = Timestamp::from_unix(since_epoch.as_secs());
    }

    /// The counters, for the driver to add what only it can see.
    pub fn counters_mut(&mut self) -> &mut Counters {
        &mut self.counters
    }

    /// The faces, routes and counters.
    pub fn status(&self) -> Status {
        let faces = self.faces.0.iter().map(|(id, face)| FaceStatus {
            id: id.0,
            uri: face.uri.clone(),
            local: face.scope == Scope::Local,
            received: face.received,
            sent: face.sent,
        });
        let mut faces: Vec<_> = faces.collect();
        faces.sort_by_key(|face| face.id);

        let mut routes = Vec::new();
        for entry in self.fib.entries().take(MAX_LISTED_PREFIXES) {
            let prefix = entry.prefix();
            let strategy = self.fib.strategy(self.hasher.keys(&prefix, &mut Scratch::new()));
            routes.extend(entry.routes.iter().map(|hop| RouteStatus {
                prefix: prefix.to_string(),
                face: hop.face.0,
                cost: hop.cost,
                origin: hop.origin,
                strategy: self.strategies.word(strategy).into(),
            }));
        }
        routes.sort_by(|a, b| a.prefix.cmp(&b.prefix));

        let (received, sent) = self.total_traffic();
        Status {
            received,
            sent,
            faces,
            routes,
            pit: self.pit.status(),
            fib: self.fib.status(),
            cache: self.content_store.status(),
            counters: self.counters,
        }
    }
}

/// When and how a packet came in.
#[derive(Clone, Copy, Debug)]
struct Arrival<'a> {
    now: Instant,
    face: FaceId,
    scope: Scope,
    pit_token: Option<&'a [u8]>,
    congestion_mark: bool,
    no_cache: bool,
    /// The NextHopFaceId.
    next_hop: Option<NonZeroU64>,
}

#[derive(Debug, Default)]
struct Faces(HashMap<FaceId, Face>);

impl Faces {
    fn avoid(&mut self, face: Option<FaceId>, now: Instant) {
        if let Some(state) = face.and_then(|face| self.0.get_mut(&face)) {
            state.avoid(now);
        }
    }

    /// Whether an Interest that went over a reliable link should be sent again by now.
    fn is_overdue(&self, record: &OutRecord, now: Instant) -> bool {
        // Upstream must hear again before it forgets, and the next chance is a tick away.
        let is_expiring = record.expiry <= now + 2 * Forwarder::TICK;
        let is_late = |face: &Face| face.answer_time.overdue_at(record.sent) <= now;
        record.nack.is_some() || is_expiring || self.0.get(&record.face).is_none_or(is_late)
    }

    /// Sends on `face` a packet that came in on `origin`.
    #[inline]
    fn send(&mut self, face: FaceId, origin: FaceId, mut frame: Frame, links: &mut impl Links) {
        if let Some(state) = self.0.get_mut(&face) {
            if state.has_local_fields {
                frame.incoming_face = NonZeroU64::new(origin.0);
            }
            state.sent.count(&frame);
            links.send(face, frame);
        }
    }
}
