//! Moves frames between a client's faces and the state machines that speak NDN.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use ndnseal_net::{Event, Face};
use ndnseal_packet::{Data, Frame, Interest, Name};
use ndnseal_proto::Error;
use ndnseal_proto::fetch::{
    Connection, Engine, Fanout, FetchOptions, ManifestResolver, Scheduler, UnsignedRequest,
};
use ndnseal_proto::source::ResolveRequest;
use ndnseal_security::{Certificate, VerifiedManifest};
use tokio::sync::oneshot;

use super::clock::Clock;
use super::driver::Machine;
use super::handlers::{Handler, Handlers};

/// Certificates kept from one open to the next: eight chains of the greatest length.
const MAX_CERTIFICATES: usize = 64;
/// Past this many unsent bytes an application's packets are dropped, as on a congested link.
const MAX_BACKLOG: usize = 4 << 20;

pub(super) enum FaceCommand {
    Resolve { request: ResolveRequest, reply: Reply<VerifiedManifest> },
    Ask { interest: Interest, fanout: Fanout, timeout: Duration, reply: Reply<Vec<Data>> },
    // These two come from an `App`, which has one face.
    Send(Frame),
    Serve(Handler),
}

type Reply<T> = oneshot::Sender<Result<T, Error>>;

/// What other tasks can see of the faces.
#[derive(Debug, Default)]
pub(super) struct FaceStatus {
    pub(super) bytes_sent: AtomicU64,
    pub(super) bytes_received: AtomicU64,
    /// True while every face has failed.
    pub(super) is_down: AtomicBool,
}

pub(super) struct Faces {
    faces: Vec<Face>,
    connections: Vec<Connection>,
    /// The ForwardingHint of every Interest; empty for none.
    pub(super) hint: Vec<Name>,
    frames: Vec<Frame>,
    engine: Engine,
    resolvers: Vec<(ManifestResolver, Reply<VerifiedManifest>)>,
    requests: Vec<(UnsignedRequest, Reply<Vec<Data>>)>,
    handlers: Handlers,
    /// From chains that have verified, newest first.
    certificates: Vec<Certificate>,
    pub(super) status: Arc<FaceStatus>,
    rng: fastrand::Rng,
}

impl Machine for Faces {
    type Command = FaceCommand;

    fn scheduler(&mut self) -> &mut impl Scheduler {
        &mut self.engine
    }

    fn handle(&mut self, now: Instant, command: FaceCommand) {
        match command {
            FaceCommand::Resolve { request, reply } => self.open(now, request, reply),
            FaceCommand::Ask { interest, fanout, timeout, reply } => {
                let request =
                    UnsignedRequest::new(now, interest, fanout, self.faces.len(), timeout);
                self.requests.push((request, reply));
            }
            FaceCommand::Send(_) if self.faces[0].backlog() > MAX_BACKLOG => {}
            FaceCommand::Send(frame) => self.faces[0].send(frame),
            FaceCommand::Serve(handler) => self.handlers.add(&mut self.faces[0], handler),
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
        self.handlers.settle(cx, &mut self.faces[0]);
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
        self.handlers = Handlers::default();
    }
}

impl Faces {
    /// There must be at least one face. `seed` should be random.
    pub(super) fn new(faces: Vec<Face>, options: &FetchOptions, seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut this = Self {
            engine: Engine::new(faces.len(), options, rng.u64(..)),
            connections: vec![Connection::Pending; faces.len()],
            faces,
            hint: Vec::new(),
            frames: Vec::new(),
            resolvers: Vec::new(),
            requests: Vec::new(),
            handlers: Handlers::default(),
            certificates: Vec::new(),
            status: Arc::default(),
            rng,
        };
        for source in 0..this.faces.len() {
            this.set_connection(source, connection_of(&this.faces[source]));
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
            } else if reply.poll_closed(cx).is_ready() {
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
            } else if reply.poll_closed(cx).is_ready() {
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
    fn poll_faces(&mut self, cx: &mut Context<'_>) -> Poll<(usize, Event)> {
        let first = self.rng.usize(..self.faces.len());
        for source in (first..self.faces.len()).chain(0..first) {
            if let Poll::Ready(event) = self.faces[source].poll_event(cx, &mut self.frames) {
                return Poll::Ready((source, event));
            }
        }
        Poll::Pending
    }

    fn handle_event(&mut self, now: Instant, source: usize, event: Event) {
        match event {
            Event::Disconnected => self.handle_disconnection(source),
            Event::Reconnected => self.handle_reconnection(now, source),
            _ => {}
        }
        let received: usize = self.frames.iter().map(|frame| frame.payload().len()).sum();
        self.status.bytes_received.fetch_add(received as u64, Relaxed);
        self.handlers.dispatch(&mut self.frames);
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

fn connection_of(face: &Face) -> Connection {
    if face.is_connected() {
        Connection::Up
    } else if face.connect_error().is_some() {
        Connection::Down
    } else {
        Connection::Pending
    }
}
