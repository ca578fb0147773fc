//! From a name to a verified manifest, through one source: discovery, then a resolver.

use std::time::Duration;

use ndnseal_packet::{Data, Frame, Interest, InterestBuilder, NackReason, Name, Packet};
use ndnseal_security::{
    Certificate, PublicationName, Resolver, RevocationList, Role, VerifiedManifest,
    belongs_to_manifest,
};
use web_time::Instant;

use super::discovery::{Discovery, DiscoveryReply, Responder};
use crate::Error;
use crate::source::ResolveRequest;
use crate::trust_policy::TrustError;

/// Unanswered Interests are sent again after this long, doubling up to the maximum, or after two
/// round trips if that is longer. A producer holds an Interest for a future checkpoint, and this
/// keeps it alive in the forwarders.
const FIRST_TICK: Duration = Duration::from_millis(250);
const MAX_TICK: Duration = Duration::from_secs(1);
/// Second-best ways are tried once the producer has had this many ticks to give its own answer.
const FALLBACK_TICKS: u32 = 2;
/// How long "no route", or a refusal that nothing better follows, is given to turn out wrong.
const GRACE: Duration = Duration::from_secs(2);
/// A producer that has been silent for this long, or for half the timeout, is taken to be down.
const PRODUCER_DOWN_AFTER: Duration = Duration::from_secs(4);
/// Discovery replies followed in all, so that endless false ones cannot keep us busy.
const MAX_RESOLVERS: usize = 8;

/// What a [`SourceResolver`] has for the engine.
#[derive(Debug)]
pub enum ResolverEvent {
    /// An Interest to send to the source.
    Interest(Interest),
    /// The manifest of this file or directory is being asked for, so its segments may be too.
    Candidate(PublicationName),
    /// A round trip to the producer.
    Rtt(Duration),
}

/// Finds and verifies the manifest of one name at one source.
#[derive(Debug)]
pub struct SourceResolver {
    request: ResolveRequest,
    timeout: Duration,
    /// Certificates that need not be fetched.
    certificates: Vec<Certificate>,
    /// The requested name, if it has a version.
    given: Option<PublicationName>,
    /// `None` if the name is that of one checkpoint.
    discovery: Option<Discovery>,
    cached_reply: Option<DiscoveryReply>,
    /// The publication that the producer named.
    live_reply: Option<PublicationName>,
    resolvers: Vec<Resolver>,
    resolvers_started: usize,
    outbox: Vec<ResolverEvent>,
    rng: fastrand::Rng,
    /// Zero if it is not known.
    rtt: Duration,
    ticks: u32,
    last_tick: Instant,
    /// When a resolver last got an answer, or else when we started.
    last_progress: Instant,
    has_answer: bool,
    no_route: bool,
    /// Whether a segment has come that no manifest could vouch for.
    is_foreign: bool,
    /// Set once the producer seems to be down, so that what a cache remembers of it will do.
    accepts_stale: bool,
    refusal: Option<Error>,
}

impl SourceResolver {
    /// Starts at `now`, and gives up after `timeout` with no answer unless the request sets a wait.
    /// The `certificates` need not be fetched. `rtt` is zero if it is not known, and `seed` should be random.
    pub fn new(
        now: Instant,
        request: ResolveRequest,
        certificates: &[Certificate],
        timeout: Duration,
        rtt: Duration,
        seed: u64,
    ) -> Result<Self, Error> {
        request.check()?;
        let given = PublicationName::parse(&request.name);
        let prefix = given.as_ref().map_or(&request.name, PublicationName::prefix);
        // A version may be a stream's, whose latest checkpoint only the producer knows.
        let is_exact = given.as_ref().is_some_and(|given| given.checkpoint().is_some());
        let discovery = (!is_exact).then(|| Discovery::new(prefix, &request.name));
        let mut started = Self {
            timeout: request.wait.unwrap_or(timeout),
            request,
            certificates: certificates.into(),
            given: given.clone(),
            discovery,
            cached_reply: None,
            live_reply: None,
            resolvers: Vec::new(),
            resolvers_started: 0,
            outbox: Vec::new(),
            rng: fastrand::Rng::with_seed(seed),
            rtt,
            ticks: 0,
            last_tick: now,
            last_progress: now,
            has_answer: false,
            no_route: false,
            is_foreign: false,
            accepts_stale: false,
            refusal: None,
        };
        started.discover(now);
        if let Some(given) = given {
            started.pursue(given, &[]);
        }
        Ok(started)
    }

    /// What has come up since the last call.
    pub fn poll_events(&mut self) -> Vec<ResolverEvent> {
        let mut events = std::mem::take(&mut self.outbox);
        events.append(&mut self.poll_resolvers());
        events
    }

    /// Supplies certificates that need not be fetched.
    pub(super) fn offer(&mut self, certificates: &[Certificate]) {
        for resolver in &mut self.resolvers {
            resolver.offer(certificates);
        }
    }

    /// When [`handle_timeout`](Self::handle_timeout) is next due.
    pub fn poll_timeout(&self) -> Instant {
        let tick = MAX_TICK.min(FIRST_TICK * (1 << self.ticks.min(2))).max(self.rtt * 2);
        let next_tick = self.last_tick + tick;
        let end = self.last_progress.checked_add(self.timeout);
        end.map_or(next_tick, |end| end.min(next_tick))
    }

    /// Takes in a frame from the source. A manifest, or an error, is final.
    pub fn handle_frame(
        &mut self,
        now: Instant,
        frame: &Frame,
    ) -> Result<Option<VerifiedManifest>, Error> {
        match &frame.packet {
            Packet::Data(data) => return self.handle_data(now, data),
            Packet::Nack(interest, NackReason::NO_ROUTE) => {
                self.no_route |= self.depends_on(interest.name());
            }
            _ => {}
        }
        Ok(None)
    }

    /// Asks again if that is due, or gives up.
    pub fn handle_timeout(&mut self, now: Instant) -> Result<(), Error> {
        if now < self.poll_timeout() {
            return Ok(());
        }
        if self.is_hopeless(now) {
            return Err(self.failure());
        }
        self.ticks += 1;
        self.accepts_stale |= self.seems_down(now);
        self.no_route = false;
        if self.live_reply.is_none() {
            self.fall_back();
        }
        self.ask_again(now);
        Ok(())
    }

    /// Sends again all that is unanswered.
    pub(super) fn ask_again(&mut self, now: Instant) {
        self.last_tick = now;
        for resolver in &mut self.resolvers {
            resolver.handle_timeout();
        }
        self.discover(now);
    }

    /// The newest publication that the source has named, or that we have guessed it to have.
    pub(super) fn offered(&self) -> Option<&PublicationName> {
        let pursued = self.resolvers.iter().map(Resolver::name);
        pursued.max_by_key(|name| (name.version(), name.checkpoint()))
    }

    /// Whether the producer has said which version it has.
    pub(super) fn has_heard_producer(&self) -> bool {
        self.live_reply.is_some()
    }

    /// True once the producer is silent or unroutable. Always false if the caller chose to wait for
    /// a restart.
    fn seems_down(&self, now: Instant) -> bool {
        let waited = now.saturating_duration_since(self.last_progress);
        let is_silent = waited >= PRODUCER_DOWN_AFTER.min(self.timeout / 2);
        let is_unrouted = self.no_route && self.ticks >= FALLBACK_TICKS;
        (is_silent || is_unrouted) && self.live_reply.is_none() && self.request.wait.is_none()
    }

    /// Whether having no route for `name` means that the publication is not served.
    fn depends_on(&self, name: &Name) -> bool {
        match Role::of(name) {
            Role::Discovery(prefix) => self.given.is_none() && prefix == self.request.name,
            Role::Manifest(name) => {
                self.live_reply.as_ref().is_none_or(|live| *live == name) && self.is_pursuing(&name)
            }
            _ => false,
        }
    }

    fn takes_any_reply(&self) -> bool {
        self.accepts_stale && self.live_reply.is_none()
    }

    fn is_pursuing(&self, name: &PublicationName) -> bool {
        self.resolvers.iter().any(|resolver| resolver.name() == name)
    }

    fn is_hopeless(&self, now: Instant) -> bool {
        let is_final = |refusal| !matches!(refusal, ndnseal_security::Error::MissingCertificate(_));
        let is_refused = self.refusal.is_some()
            || self.resolvers.iter().find_map(Resolver::refusal).is_some_and(is_final);
        let is_unserved = self.no_route || self.is_unsigned();
        let is_doomed = is_refused || is_unserved && self.request.wait.is_none();
        let waited = now.saturating_duration_since(self.last_progress);
        waited >= self.timeout || is_doomed && waited >= GRACE.max(self.rtt * 4)
    }

    fn is_unsigned(&self) -> bool {
        self.is_foreign && !self.has_answer && self.live_reply.is_none()
    }

    fn failure(&mut self) -> Error {
        let name = self.request.name.clone();
        if let Some(refusal) = self.resolvers.iter().find_map(Resolver::refusal) {
            refusal.into()
        } else if let Some(refusal) = self.refusal.take() {
            refusal
        } else if self.is_unsigned() {
            Error::Unsigned(name)
        } else if self.no_route {
            Error::NotServed(name)
        } else {
            Error::Timeout(name, self.timeout)
        }
    }

    /// Discovery got no answer: tries the cached version, then checkpoint 0, then segment 0.
    fn fall_back(&mut self) {
        let version = self.given.clone().filter(|given| given.checkpoint().is_none());
        if self.ticks < FALLBACK_TICKS {
            return;
        }
        if let Some(reply) = self.cached_reply.take() {
            self.pursue(reply.name, &reply.certificates);
        } else if let Some(version) =
            version.filter(|_| self.resolvers_started == 1 && !self.has_answer)
        {
            self.pursue(version.at_checkpoint(0), &[]);
        }
        if !self.has_answer && !self.is_foreign {
            // A segment shows whether this is served by a program that makes no manifests.
            let mut files = self.resolvers.iter().map(Resolver::name);
            let first = files.rfind(|name| name.checkpoint().is_none());
            self.send(match first {
                Some(name) => Interest::builder(name.segment(0)),
                None => {
                    Interest::builder(self.request.name.clone()).can_be_prefix().must_be_fresh()
                }
            });
        }
    }

    fn handle_data(
        &mut self,
        now: Instant,
        data: &Data,
    ) -> Result<Option<VerifiedManifest>, Error> {
        if let Some(position) = self.resolvers.iter().position(|it| it.wants(data.name())) {
            self.last_progress = now;
            self.last_tick = now;
            self.has_answer = true;
            return self.resolve(position, data);
        }
        if matches!(Role::of(data.name()), Role::Segment(name, _) if name.is_called(&self.request.name))
        {
            self.is_foreign |= !belongs_to_manifest(data);
        }
        if let Some(reply) = self.discovery.as_mut().and_then(|it| it.handle_data(now, data)) {
            self.handle_reply(now, reply)?;
        }
        Ok(None)
    }

    fn resolve(&mut self, position: usize, data: &Data) -> Result<Option<VerifiedManifest>, Error> {
        let error = match self.resolvers[position].handle_data(data) {
            Ok(Some(manifest)) if self.takes_any_reply() && self.given.is_none() => {
                let cached = manifest.name().as_name().clone();
                if !self.request.allow_stale {
                    return Err(TrustError::OnlyCached { cached }.into());
                }
                if !RevocationList::is_name(manifest.name().prefix()) {
                    tracing::warn!("no producer answers, so {cached} may not be the newest");
                }
                return Ok(Some(manifest));
            }
            Ok(manifest) => return Ok(manifest),
            Err(error) => error.into(),
        };
        let failed = self.resolvers.remove(position);
        let failed = Some(failed.name());
        if failed == self.live_reply.as_ref() || failed == self.given.as_ref() {
            return Err(error);
        }
        // A cache suggested it, and the producer may yet name another.
        self.refusal = Some(error);
        Ok(None)
    }

    fn handle_reply(&mut self, now: Instant, reply: DiscoveryReply) -> Result<(), Error> {
        if self.given.as_ref().is_some_and(|given| given.version() != reply.name.version()) {
            return Ok(());
        }
        let min_version = self.request.min_version;
        let is_rollback = reply.name.version() < min_version;
        let rollback = || Error::Rollback(reply.name.as_name().clone(), min_version);
        match reply.responder {
            Responder::Producer { .. } if is_rollback => {
                // Another producer behind the same forwarder may have the version that is asked for.
                self.refusal = Some(rollback());
                self.pursue(
                    PublicationName::new(reply.name.prefix().clone(), min_version)?,
                    &reply.certificates,
                );
            }
            Responder::Unknown if is_rollback => self.refusal = Some(rollback()),
            Responder::Unknown if self.is_pursuing(&reply.name) || self.takes_any_reply() => {
                self.pursue(reply.name, &reply.certificates);
            }
            Responder::Unknown => self.cached_reply = Some(reply),
            Responder::Producer { rtt } => {
                self.rtt = rtt;
                self.outbox.push(ResolverEvent::Rtt(rtt));
                if self.live_reply.replace(reply.name.clone()).is_none() {
                    // What a cache suggested may verify, and still be an older version.
                    let kept = [Some(&reply.name), self.given.as_ref()];
                    self.resolvers.retain(|resolver| kept.contains(&Some(resolver.name())));
                    self.refusal = None;
                    self.last_tick = now;
                }
                self.pursue(reply.name, &reply.certificates);
            }
        }
        Ok(())
    }

    fn discover(&mut self, now: Instant) {
        let takes_any_reply = self.takes_any_reply();
        let Some(discovery) = &mut self.discovery else { return };
        let mut interests = if takes_any_reply { discovery.ask_caches() } else { Vec::new() };
        interests.extend(discovery.ask(now, self.rng.u64(..)));
        for interest in interests {
            self.send(interest);
        }
    }

    /// Asks for the manifest of `name` and for the `certificates` that it is said to need.
    fn pursue(&mut self, name: PublicationName, certificates: &[Name]) {
        let is_new = !self.is_pursuing(&name) && self.resolvers_started < MAX_RESOLVERS;
        if is_new {
            self.resolvers_started += 1;
            let trust = self.request.trust.clone();
            let mut resolver =
                Resolver::new(name.clone(), trust, self.request.at, self.rng.u64(..));
            resolver.offer(&self.certificates);
            self.resolvers.push(resolver);
        }
        if let Some(resolver) = self.resolvers.iter_mut().find(|it| *it.name() == name) {
            resolver.anticipate(certificates);
        }
        // The manifest goes first, since on a slow link a segment would keep it waiting.
        let mut interests = self.poll_resolvers();
        self.outbox.append(&mut interests);
        if is_new && name.checkpoint().is_none() {
            self.outbox.push(ResolverEvent::Candidate(name));
        }
    }

    fn poll_resolvers(&mut self) -> Vec<ResolverEvent> {
        let interests = self.resolvers.iter_mut().flat_map(Resolver::poll_interests);
        interests.map(|interest| finish(interest, self.rtt, &mut self.rng)).collect()
    }

    fn send(&mut self, interest: InterestBuilder) {
        self.outbox.push(finish(interest, self.rtt, &mut self.rng));
    }
}

fn finish(interest: InterestBuilder, rtt: Duration, rng: &mut fastrand::Rng) -> ResolverEvent {
    ResolverEvent::Interest(super::outliving(interest, rtt).nonce(rng.u32(..)).build())
}
