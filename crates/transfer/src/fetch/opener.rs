//! From a name to a verified manifest, through one source: version discovery, then a resolver.

use std::time::{Duration, Instant};

use ndnseal_packet::{
    Bytes, Data, Frame, Interest, InterestBuilder, NackReason, Name, Packet, tlv, types,
};
use ndnseal_security::{
    Certificate, Lookup, PublicationName, Resolver, Role, Timestamp, Trust, VerifiedManifest,
};

use crate::Error;

/// Unanswered Interests are sent again after this long, doubling up to the maximum.
const FIRST_TICK: Duration = Duration::from_millis(250);
const MAX_TICK: Duration = Duration::from_secs(1);
/// A cache's discovery answer is used once the producer has had this many ticks to give its own.
const CACHED_HINT_TICKS: u32 = 2;
/// How long "no route", or a refusal that nothing better follows, is given to turn out wrong.
const GRACE: Duration = Duration::from_secs(2);
/// Discovery requests whose answers are still welcome.
const MAX_LIVE_LOOKUPS: usize = 4;
/// Hints followed in all, so that endless false ones cannot keep us busy.
const MAX_RESOLVERS: usize = 8;

/// How long to wait, and for what.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Patience {
    pub(crate) timeout: Duration,
    /// Whether to wait out the timeout even if there is no route, as when a producer is restarting.
    pub(crate) through_no_route: bool,
}

/// What to open, and on what terms.
#[derive(Clone, Debug)]
pub(crate) struct Query {
    pub(crate) name: Name,
    pub(crate) min_version: u64,
    pub(crate) trust: Trust,
    pub(crate) at: Timestamp,
    pub(crate) patience: Patience,
    /// Certificates that need not be fetched.
    pub(crate) certificates: Vec<Certificate>,
}

#[derive(Debug)]
pub(crate) struct Opener {
    certificates: Vec<Certificate>,
    requested: Name,
    /// `None` if the version was given.
    discovery: Option<Discovery>,
    resolvers: Vec<Resolver>,
    resolvers_started: usize,
    trust: Trust,
    at: Timestamp,
    patience: Patience,
    outbox: Vec<InterestBuilder>,
    rng: fastrand::Rng,
    ticks: u32,
    next_tick: Instant,
    /// When a resolver last got an answer, or else when we started.
    last_progress: Instant,
    no_route: bool,
    refusal: Option<Error>,
}

#[derive(Debug)]
struct Discovery {
    min_version: u64,
    /// The stock request, which a cache can answer with anything, old versions included.
    direct: Lookup,
    cached_hint: Option<PublicationName>,
    /// Requests that only the producer can answer.
    live: Vec<Lookup>,
    /// The version that the producer named.
    live_hint: Option<PublicationName>,
}

impl Opener {
    pub(crate) fn new(now: Instant, query: Query, seed: u64) -> Result<Self, Error> {
        let Query { name: ref requested, min_version, trust, at, patience, certificates } = query;
        let versioned = PublicationName::parse(requested);
        let prefix = versioned.as_ref().map_or(requested, PublicationName::prefix);
        PublicationName::check_prefix(prefix)?;
        if !trust.covers(prefix) {
            return Err(ndnseal_security::Error::NoAnchor(requested.clone()).into());
        }
        let mut opener = Self {
            requested: requested.clone(),
            certificates,
            discovery: None,
            resolvers: Vec::new(),
            resolvers_started: 0,
            trust,
            at,
            patience,
            outbox: Vec::new(),
            rng: fastrand::Rng::with_seed(seed),
            ticks: 0,
            next_tick: now + FIRST_TICK,
            last_progress: now,
            no_route: false,
            refusal: None,
        };
        match versioned {
            Some(name) if name.version() < min_version => {
                return Err(Error::Rollback(requested.clone(), min_version));
            }
            Some(name) => opener.pursue(name),
            None => {
                let direct = Lookup::direct(PublicationName::discovery(requested));
                opener.discovery = Some(Discovery {
                    min_version,
                    direct,
                    cached_hint: None,
                    live: Vec::new(),
                    live_hint: None,
                });
                opener.discover();
            }
        }
        Ok(opener)
    }

    pub(crate) fn poll_transmit(&mut self) -> Vec<Interest> {
        self.outbox.extend(self.resolvers.iter_mut().flat_map(Resolver::poll_interests));
        self.outbox.drain(..).map(|interest| interest.nonce(self.rng.u32(..)).build()).collect()
    }

    pub(crate) fn offer(&mut self, certificates: &[Certificate]) {
        for resolver in &mut self.resolvers {
            resolver.offer(certificates);
        }
    }

    pub(crate) fn poll_timeout(&self) -> Instant {
        self.last_progress
            .checked_add(self.patience.timeout)
            .map_or(self.next_tick, |end| end.min(self.next_tick))
    }

    /// A manifest, or an error, ends the opener's work.
    pub(crate) fn handle_frame(
        &mut self,
        now: Instant,
        frame: &Frame,
    ) -> Result<Option<VerifiedManifest>, Error> {
        match &frame.packet {
            Packet::Data(data) => return self.handle_data(now, data),
            Packet::Nack(interest, NackReason::NO_ROUTE) => {
                self.no_route |= match Role::of(interest.name()) {
                    Role::Discovery(prefix) => prefix == self.requested,
                    Role::Manifest(name) => self.resolvers.iter().any(|it| *it.name() == name),
                    _ => false,
                };
            }
            _ => {}
        }
        Ok(None)
    }

    pub(crate) fn handle_timeout(&mut self, now: Instant) -> Result<(), Error> {
        if now < self.poll_timeout() {
            return Ok(());
        }
        let waited = now.saturating_duration_since(self.last_progress);
        let refusal = self.resolvers.iter().find_map(Resolver::refusal);
        let is_refused = self.refusal.is_some()
            || refusal.as_ref().is_some_and(|refusal| {
                !matches!(refusal, ndnseal_security::Error::MissingCertificate(_))
            });
        let is_unserved = self.no_route && !self.patience.through_no_route;
        if waited >= self.patience.timeout || waited >= GRACE && (is_refused || is_unserved) {
            let name = self.requested.clone();
            let silence = if self.no_route {
                Error::NotServed(name)
            } else {
                Error::Timeout(name, self.patience.timeout)
            };
            return Err(refusal.map(Error::from).or(self.refusal.take()).unwrap_or(silence));
        }
        self.ticks += 1;
        self.next_tick = now + MAX_TICK.min(FIRST_TICK * (1 << self.ticks.min(2)));
        self.no_route = false;
        self.resolvers.iter_mut().for_each(Resolver::handle_timeout);
        self.discover();
        let cached = self
            .discovery
            .as_mut()
            .filter(|discovery| discovery.live_hint.is_none() && self.ticks >= CACHED_HINT_TICKS);
        if let Some(hint) = cached.and_then(|discovery| discovery.cached_hint.take()) {
            self.pursue(hint);
        }
        Ok(())
    }

    fn handle_data(
        &mut self,
        now: Instant,
        data: &Data,
    ) -> Result<Option<VerifiedManifest>, Error> {
        let Some(position) = self.resolvers.iter().position(|resolver| resolver.wants(data.name()))
        else {
            return self.handle_hint(data).map(|()| None);
        };
        self.last_progress = now;
        self.resolvers[position].handle_data(data).or_else(|error| {
            let failed = self.resolvers.remove(position);
            let from_a_cache = self
                .discovery
                .as_ref()
                .is_some_and(|discovery| discovery.live_hint.as_ref() != Some(failed.name()));
            self.refusal = Some(from_a_cache.then(|| error.clone().into()).ok_or(error)?);
            Ok(None)
        })
    }

    fn handle_hint(&mut self, data: &Data) -> Result<(), Error> {
        let Some(discovery) = &mut self.discovery else { return Ok(()) };
        let live = discovery.live.iter().position(|lookup| lookup.wants(data.name()));
        let answer = match live {
            Some(position) => discovery.live.remove(position).handle(data).ok().flatten(),
            None => discovery.direct.wants(data.name()).then(|| data.clone()),
        };
        // Only a hint: the manifest has to bind the requested name and this version.
        let Some(hint) =
            answer.as_ref().and_then(hinted_name).filter(|hint| *hint.prefix() == self.requested)
        else {
            return Ok(());
        };
        if hint.version() < discovery.min_version {
            let rollback = Error::Rollback(hint.as_name().clone(), discovery.min_version);
            if live.is_some() {
                return Err(rollback);
            }
            self.refusal = Some(rollback);
        } else if live.is_some() {
            // What a cache suggested may verify, and still be an older version.
            if discovery.live_hint.replace(hint.clone()).is_none() {
                (self.resolvers, self.refusal) = (Vec::new(), None);
            }
            self.pursue(hint);
        } else {
            discovery.cached_hint = Some(hint);
        }
        Ok(())
    }

    fn discover(&mut self) {
        let Some(discovery) = &mut self.discovery else { return };
        let live = Lookup::retry(
            &self.requested,
            PublicationName::discovery(&self.requested),
            self.rng.u64(..),
        );
        self.outbox.extend(live.interests());
        self.outbox
            .extend(discovery.direct.interests().into_iter().map(InterestBuilder::must_be_fresh));
        discovery.live.insert(0, live);
        discovery.live.truncate(MAX_LIVE_LOOKUPS);
    }

    fn pursue(&mut self, name: PublicationName) {
        if self.resolvers.iter().all(|resolver| *resolver.name() != name)
            && self.resolvers_started < MAX_RESOLVERS
        {
            self.resolvers_started += 1;
            let mut resolver = Resolver::new(name, self.trust.clone(), self.at, self.rng.u64(..));
            resolver.offer(&self.certificates);
            self.resolvers.push(resolver);
        }
    }
}

fn hinted_name(answer: &Data) -> Option<PublicationName> {
    let name = tlv::Reader::new(answer.content()).expect(types::NAME).ok()?;
    PublicationName::parse(&Name::from_value(Bytes::copy_from_slice(name.value)).ok()?)
}
