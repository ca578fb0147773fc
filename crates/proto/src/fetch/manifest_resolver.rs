//! One name opened through all sources at once, and the choice among their answers.

use std::time::Duration;

use ndnseal_packet::{Frame, Interest, Name};
use ndnseal_security::{Certificate, Fault, PublicationName, VerifiedManifest};
use web_time::Instant;

use super::engine::Engine;
use super::source_resolver::{ResolverEvent, SourceResolver};
use crate::Error;
use crate::source::ResolveRequest;

/// Once one source has a manifest, the others get this long to name a newer version: time to connect
/// and ask across the world, and to ask again after a loss.
pub(crate) const TIME_TO_NAME: Duration = Duration::from_secs(1);
/// One that has named a newer version gets this long to prove it, so a false claim costs no more.
pub(crate) const TIME_TO_PROVE: Duration = Duration::from_secs(5);

/// Resolves one name at all sources of an [`Engine`], and keeps the best outcome.
#[derive(Debug)]
pub struct ManifestResolver {
    requested: Name,
    /// One for each source, until it has an outcome.
    resolvers: Vec<Option<SourceResolver>>,
    best: Option<Result<VerifiedManifest, Error>>,
    /// When the first manifest came.
    found_at: Option<Instant>,
}

/// How the connection to a source stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Connection {
    /// The first attempt has not ended.
    Pending,
    /// It carries packets.
    Up,
    /// It failed, and is being tried again.
    Down,
}

impl ManifestResolver {
    /// Fails at once if no anchor covers the name, or no publication can have it.
    pub fn new(
        now: Instant,
        request: &ResolveRequest,
        certificates: &[Certificate],
        engine: &Engine,
        rng: &mut fastrand::Rng,
    ) -> Result<Self, Error> {
        let mut resolvers = Vec::new();
        for rtt in engine.round_trips() {
            let resolver = SourceResolver::new(
                now,
                request.clone(),
                certificates,
                engine.timeout,
                rtt,
                rng.u64(..),
            )?;
            resolvers.push(Some(resolver));
        }
        Ok(Self { requested: request.name.clone(), resolvers, best: None, found_at: None })
    }

    /// Hands `send` the Interests for each source, and tells `engine` what it can use.
    pub fn poll_transmit(
        &mut self,
        now: Instant,
        engine: &mut Engine,
        send: &mut dyn FnMut(usize, Interest),
    ) {
        for (source, resolver) in self.resolvers.iter_mut().enumerate() {
            let Some(resolver) = resolver else { continue };
            for event in resolver.poll_events() {
                match event {
                    ResolverEvent::Interest(interest) => send(source, interest),
                    ResolverEvent::Candidate(name) => engine.ask_early(now, source, &name, send),
                    ResolverEvent::Rtt(rtt) => engine.handle_round_trip(source, rtt),
                }
            }
        }
    }

    /// When `handle_timeout` and `poll_outcome` are next due.
    pub fn poll_timeout(&self) -> Option<Instant> {
        self.resolvers
            .iter()
            .flatten()
            .map(SourceResolver::poll_timeout)
            .chain(self.settle_by())
            .min()
    }

    /// The newest manifest, or else the most telling error, once there is no more to wait for.
    pub fn poll_outcome(
        &mut self,
        now: Instant,
        connections: &[Connection],
    ) -> Option<Result<VerifiedManifest, Error>> {
        let is_awaited =
            |(resolver, connection): (&Option<SourceResolver>, &Connection)| match connection {
                Connection::Up => {
                    resolver.as_ref().is_some_and(|resolver| self.may_do_better(resolver))
                }
                // One that drops SYNs is pending for long, so it gets only the grace.
                Connection::Pending => self.found_at.is_some(),
                Connection::Down => false,
            };
        let is_settled = self.settle_by().is_some_and(|at| at <= now);
        let is_over = is_settled || !self.resolvers.iter().zip(connections).any(is_awaited);
        self.best.take_if(|_| is_over)
    }

    /// Supplies certificates that need not be fetched.
    pub fn offer(&mut self, certificates: &[Certificate]) {
        for resolver in self.resolvers.iter_mut().flatten() {
            resolver.offer(certificates);
        }
    }

    /// Notes that `source` has a new connection, and knows nothing of what it was asked before.
    pub fn handle_reconnection(&mut self, now: Instant, source: usize) {
        if let Some(resolver) = &mut self.resolvers[source] {
            resolver.ask_again(now);
        }
    }

    /// Takes in a frame that came from `source`.
    pub fn handle_frame(&mut self, now: Instant, source: usize, frame: &Frame) {
        if let Some(resolver) = &mut self.resolvers[source]
            && let Some(outcome) = resolver.handle_frame(now, frame).transpose()
        {
            self.conclude(now, source, outcome);
        }
    }

    /// Asks again where that is due, and gives up on the sources whose time is over.
    pub fn handle_timeout(&mut self, now: Instant) {
        for source in 0..self.resolvers.len() {
            if let Some(resolver) = &mut self.resolvers[source]
                && let Err(error) = resolver.handle_timeout(now)
            {
                self.conclude(now, source, Err(error));
            }
        }
    }

    /// When to stop waiting for the sources that have no outcome yet.
    fn settle_by(&self) -> Option<Instant> {
        let found_at = self.found_at?;
        if self.found().is_some_and(|found| *found.as_name() == self.requested) {
            Some(found_at)
        } else if self.resolvers.iter().flatten().any(|resolver| self.offers_newer(resolver)) {
            Some(found_at + TIME_TO_PROVE)
        } else {
            Some(found_at + TIME_TO_NAME)
        }
    }

    fn found(&self) -> Option<&PublicationName> {
        Some(self.best.as_ref()?.as_ref().ok()?.name())
    }

    fn offers_newer(&self, resolver: &SourceResolver) -> bool {
        resolver.offered().map(Merit::of_name) > self.found().map(Merit::of_name)
    }

    fn may_do_better(&self, resolver: &SourceResolver) -> bool {
        self.found().is_none() || !resolver.has_heard_producer() || self.offers_newer(resolver)
    }

    fn conclude(&mut self, now: Instant, source: usize, outcome: Result<VerifiedManifest, Error>) {
        self.resolvers[source] = None;
        if outcome.is_ok() {
            self.found_at.get_or_insert(now);
        }
        if self.best.as_ref().is_none_or(|best| Merit::of(best) <= Merit::of(&outcome)) {
            self.best = Some(outcome);
        }
    }
}

/// Outcomes, from the worst to the best.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Merit {
    Silence,
    Refusal,
    Manifest { version: u64, checkpoint: Option<u64> },
}

impl Merit {
    fn of_name(name: &PublicationName) -> Self {
        Self::Manifest { version: name.version(), checkpoint: name.checkpoint() }
    }

    fn of(outcome: &Result<VerifiedManifest, Error>) -> Self {
        match outcome {
            Ok(manifest) => Self::of_name(manifest.name()),
            Err(error) if error.fault() == Fault::Network => Self::Silence,
            Err(_) => Self::Refusal,
        }
    }
}
