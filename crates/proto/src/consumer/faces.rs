//! Moves frames between a client's faces and the state machines that speak NDN.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::Duration;

use futures_channel::oneshot;
use ndnseal_packet::{Data, Frame, Interest, Name};
use ndnseal_security::{Certificate, VerifiedManifest};

use super::clock::Clock;
use super::driver::Machine;
use crate::fetch::{
    Connection, Engine, Fanout, FetchOptions, ManifestResolver, Scheduler, UnsignedRequest,
};
use crate::source::ResolveRequest;
use crate::{Error, Instant};

/// Certificates kept from one open to the next: eight chains of the greatest length.
const MAX_CERTIFICATES: usize = 64;

/// A consumer's end of a link to a forwarder, which reconnects by itself.
pub trait Face: Send + 'static {
    /// What its owner can tell it through [`NdnSource::command`](super::NdnSource::command).
    type Command: Send;

    /// Queues an Interest. It is lost if the connection is down.
    fn send(&mut self, interest: Interest);

    /// Sends what is queued, and appends to `frames` what has come.
    fn poll_event(&mut self, cx: &mut Context<'_>, frames: &mut Vec<Frame>) -> Poll<FaceEvent>;

    /// The state of the connection before the first event.
    fn connection(&self) -> Connection;

    /// Why it could not connect.
    fn connect_error(&self) -> Option<String>;

    /// Carries out a command of its owner.
    fn handle(&mut self, command: Self::Command);

    /// Fails the commands that are under way, because the runtime has shut down.
    fn stop(&mut self) {}
}

/// What has happened on a [`Face`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaceEvent {
    /// Frames have come or gone.
    Progress,
    /// The connection broke, or could not be made.
    Disconnected,
    /// There is a new connection.
    Reconnected,
}

pub(super) enum FaceCommand<C> {
    Resolve { request: ResolveRequest, reply: Reply<VerifiedManifest> },
    Ask { interest: Interest, fanout: Fanout, timeout: Duration, reply: Reply<Vec<Data>> },
    ForFirstFace(C),
}

type Reply<T> = oneshot::Sender<Result<T, Error>>;

/// What other tasks can see of the faces.
#[derive(Debug, Default)]
pub(super) struct SharedFaceStatus {
    pub(super) bytes_sent: AtomicU64,
    pub(super) bytes_received: AtomicU64,
    /// True while every face has failed.
    pub(super) is_down: AtomicBool,
}

pub(super) struct Faces<F> {
    faces: Vec<F>,
    connections: Vec<Connection>,
    /// The ForwardingHint of every Interest; empty for none.
    pub(super) hint: Vec<Name>,
    frames: Vec<Frame>,
    engine: Engine,
    resolvers: Vec<(ManifestResolver, Reply<VerifiedManifest>)>,
    requests: Vec<(UnsignedRequest, Reply<Vec<Data>>)>,
    /// From chains that have verified, newest first.
    certificates: Vec<Certificate>,
    pub(super) status: Arc<SharedFaceStatus>,
    rng: fastrand::Rng,
}

impl<F: Face> Machine for Faces<F> {
    type Command = FaceCommand<F::Command>;

    fn scheduler(&mut self) -> &mut impl Scheduler {
        &mut self.engine
    }

    fn handle(&mut self, now: Instant, command: Self::Command) {
        match command {
            FaceCommand::Resolve { request, reply } => self.open(now, request, reply),
            FaceCommand::Ask { interest, fanout, timeout, reply } => {
                let request =
                    UnsignedRequest::new(now, interest, fanout, self.faces.len(), timeout);
                self.requests.push((request, reply));
            }
            FaceCommand::ForFirstFace(command) => self.faces[0].handle(command),
        }
    }

    fn transmit(&mut self, now: Instant) {
        let mut sent = 0;
        let mut send = |source: usize, mut interest: Interest| {
            if !self.hint.is_empty() {
                interest = interest.with_forwarding_hint(&self.hint);
            }
            sent += interest.wire().len();
            self.faces[source].send(interest);
        };
        for (resolver, _) in &mut self.resolvers {
            resolver.poll_transmit(now, &mut self.engine, &mut send);
        }
        for (request, _) in &mut self.requests {
            request.poll_transmit(now, &self.engine, &mut self.rng, &mut send);
        }
        self.engine.poll_transmit(now, &mut send);
        self.status.bytes_sent.fetch_add(sent as u64, Relaxed);
    }

    fn poll(&mut self, cx: &mut Context<'_>, began: Instant, clock: &mut Clock) -> Option<Instant> {
        self.settle_resolvers(cx, began);
        self.settle_requests(cx, began);

        // What has arrived is read before any timer is believed.
        let event = self.poll_faces(cx);
        let now = clock.now();
        if let Poll::Ready((source, event)) = event {
            self.handle_event(now, source, event);
        }
        let resolvers = self.resolvers.iter().filter_map(|(resolver, _)| resolver.poll_timeout());
        let requests = self.requests.iter().filter_map(|(request, _)| request.poll_timeout());
        let deadline = resolvers.chain(requests).chain(self.engine.poll_timeout(began)).min();
        if deadline.is_some_and(|deadline| deadline <= now) {
            self.engine.handle_timeout(now);
            for (resolver, _) in &mut self.resolvers {
                resolver.handle_timeout(now);
            }
        }
        if event.is_ready() { Some(now) } else { deadline }
    }

    fn stop(&mut self) {
        self.resolvers.clear();
        self.requests.clear();
        self.faces.iter_mut().for_each(F::stop);
    }
}

impl<F: Face> Faces<F> {
    /// There must be at least one face. `seed` should be random.
    pub(super) fn new(faces: Vec<F>, options: &FetchOptions, seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut this = Self {
            engine: Engine::new(faces.len(), options, rng.u64(..)),
            connections: vec![Connection::Pending; faces.len()],
            faces,
            hint: Vec::new(),
            frames: Vec::new(),
            resolvers: Vec::new(),
            requests: Vec::new(),
            certificates: Vec::new(),
            status: Arc::default(),
            rng,
        };
        for source in 0..this.faces.len() {
            this.set_connection(source, this.faces[source].connection());
        }
        this
    }

    fn open(&mut self, now: Instant, request: ResolveRequest, reply: Reply<VerifiedManifest>) {
        match ManifestResolver::new(now, &request, &self.certificates, &self.engine, &mut self.rng)
        {
            Ok(resolver) => self.resolvers.push((resolver, reply)),
            Err(error) => drop(reply.send(Err(error))),
        }
    }

    /// Answers the opens that are over, and drops those that nobody awaits.
    fn settle_resolvers(&mut self, cx: &mut Context<'_>, now: Instant) {
        for position in (0..self.resolvers.len()).rev() {
            let (resolver, reply) = &mut self.resolvers[position];
            if let Some(outcome) = resolver.poll_outcome(now, &self.connections) {
                let (_, reply) = self.resolvers.remove(position);
                if let Ok(manifest) = &outcome {
                    self.remember(manifest.chain());
                }
                let _ = reply.send(outcome);
            } else if reply.poll_canceled(cx).is_ready() {
                self.resolvers.remove(position);
            }
        }
    }

    fn settle_requests(&mut self, cx: &mut Context<'_>, now: Instant) {
        for position in (0..self.requests.len()).rev() {
            let (request, reply) = &mut self.requests[position];
            if let Some(outcome) = request.poll_outcome(now, &self.connections) {
                let (_, reply) = self.requests.remove(position);
                let _ = reply.send(outcome);
            } else if reply.poll_canceled(cx).is_ready() {
                self.requests.remove(position);
            }
        }
    }

    fn remember(&mut self, chain: &[Certificate]) {
        for certificate in chain {
            self.certificates.retain(|known| known.key_name() != certificate.key_name());
            self.certificates.insert(0, certificate.clone());
        }
        self.certificates.truncate(MAX_CERTIFICATES);
        for (resolver, _) in &mut self.resolvers {
            resolver.offer(chain);
        }
    }

    /// The next event of any face, starting at a random one so that none is starved.
    fn poll_faces(&mut self, cx: &mut Context<'_>) -> Poll<(usize, FaceEvent)> {
        let first = self.rng.usize(..self.faces.len());
        for source in (first..self.faces.len()).chain(0..first) {
            if let Poll::Ready(event) = self.faces[source].poll_event(cx, &mut self.frames) {
                return Poll::Ready((source, event));
            }
        }
        Poll::Pending
    }

    fn handle_event(&mut self, now: Instant, source: usize, event: FaceEvent) {
        match event {
            FaceEvent::Disconnected => self.handle_disconnection(source),
            FaceEvent::Reconnected => self.handle_reconnection(now, source),
            FaceEvent::Progress => {}
        }
        let received: usize = self.frames.iter().map(|frame| frame.payload().len()).sum();
        self.status.bytes_received.fetch_add(received as u64, Relaxed);
        for (request, _) in &mut self.requests {
            for frame in &self.frames {
                request.handle_frame(now, source, frame);
            }
        }
        for frame in self.engine.handle_frames(now, source, self.frames.drain(..)) {
            for (resolver, _) in &mut self.resolvers {
                resolver.handle_frame(now, source, &frame);
            }
        }
    }

    fn set_connection(&mut self, source: usize, connection: Connection) {
        self.connections[source] = connection;
        self.engine.handle_connection(source, connection == Connection::Up);
        self.status
            .is_down
            .store(self.connections.iter().all(|&it| it == Connection::Down), Relaxed);
    }

    fn handle_disconnection(&mut self, source: usize) {
        if self.connections[source] == Connection::Pending
            && let Some(error) = self.faces[source].connect_error()
        {
            tracing::warn!("{error}");
        }
        self.set_connection(source, Connection::Down);
    }

    fn handle_reconnection(&mut self, now: Instant, source: usize) {
        self.set_connection(source, Connection::Up);
        for (resolver, _) in &mut self.resolvers {
            resolver.handle_reconnection(now, source);
        }
    }
}
