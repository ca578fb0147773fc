//! The one task of a client. It moves frames between the faces and the state machines in `fetch`.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use ndnseal_net::Event;
use ndnseal_packet::{Data, Frame, Interest, InterestBuilder};
use ndnseal_proto::trust_policy::ResolveRequest;
use ndnseal_security::{Certificate, VerifiedManifest};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Sleep, sleep_until};

use super::clock::Clock;
use super::fetch::{Exchange, Mailbox};
use super::tracer::Tracer;
use super::traffic::TrafficCounter;
use super::{Channel, ConsumerOptions};
use crate::Error;
use crate::fetch::{
    Connection, Engine, Fanout, FetchId, ManifestResolver, Query, Timeouts, UnsignedRequest,
};

/// Lets the tasks that share the driver's thread run.
const STEPS_BETWEEN_YIELDS: usize = 16;
/// Certificates kept from one open to the next: eight chains of the greatest length.
const MAX_CERTIFICATES: usize = 64;

pub(super) enum Command {
    Open { request: ResolveRequest, reply: Reply<VerifiedManifest> },
    Ask { interest: InterestBuilder, fanout: Fanout, patience: Duration, reply: Reply<Vec<Data>> },
    Fetch { manifest: VerifiedManifest, mailbox: Mailbox },
}

type Reply<T> = oneshot::Sender<Result<T, Error>>;

pub(super) struct Driver {
    commands: mpsc::UnboundedReceiver<Command>,
    faces: Vec<Box<dyn Channel>>,
    connections: Vec<Connection>,
    frames: Vec<Frame>,
    engine: Engine,
    fetches: Vec<(FetchId, Mailbox)>,
    resolvers: Vec<(ManifestResolver, Reply<VerifiedManifest>)>,
    requests: Vec<(UnsignedRequest, Reply<Vec<Data>>)>,
    /// From chains that have verified, newest first.
    certificates: Vec<Certificate>,
    options: ConsumerOptions,
    tracer: Option<Tracer>,
    traffic: TrafficCounter,
    clock: Clock,
    rng: fastrand::Rng,
}

impl Driver {
    pub(super) fn new(
        commands: mpsc::UnboundedReceiver<Command>,
        faces: Vec<Box<dyn Channel>>,
        options: ConsumerOptions,
        seed: u64,
    ) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut engine = Engine::new(faces.len(), &options.for_engine(), rng.u64(..));
        for (source, face) in faces.iter().enumerate() {
            engine.handle_connection(source, face.is_connected());
            if face.is_bulk() {
                engine.set_bulk(source);
            }
        }
        Self {
            commands,
            engine,
            connections: faces.iter().map(|face| connection_of(&**face)).collect(),
            faces,
            frames: Vec::new(),
            fetches: Vec::new(),
            resolvers: Vec::new(),
            requests: Vec::new(),
            certificates: Vec::new(),
            tracer: options.trace.clone().map(Tracer::new),
            traffic: TrafficCounter::default(),
            options,
            clock: Clock::default(),
            rng,
        }
    }

    pub(super) fn traffic(&self) -> TrafficCounter {
        self.traffic.clone()
    }

    /// Runs until the last client and fetch are gone.
    pub(super) async fn run(&mut self) {
        let mut timer = pin!(sleep_until(tokio::time::Instant::now()));
        poll_fn(|cx| {
            for _ in 0..STEPS_BETWEEN_YIELDS {
                if self.poll_commands(cx).is_ready() {
                    return Poll::Ready(());
                }
                ready!(self.poll_step(cx, timer.as_mut()));
            }
            cx.waker().wake_by_ref();
            Poll::Pending
        })
        .await;
    }

    /// Fails all that is under way or waiting to begin.
    pub(super) fn stop_all(&mut self) {
        self.resolvers.clear();
        self.requests.clear();
        for (id, mailbox) in self.fetches.drain(..) {
            self.engine.finish(id);
            mailbox.stop();
        }
        while let Ok(command) = self.commands.try_recv() {
            if let Command::Fetch { mailbox, .. } = command {
                mailbox.stop();
            }
        }
    }

    /// Carries out the commands. Ready when there will be no more.
    fn poll_commands(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        while let Some(command) = ready!(self.commands.poll_recv(cx)) {
            match command {
                Command::Open { request, reply } => self.open(request, reply),
                Command::Ask { interest, fanout, patience, reply } => {
                    let now = self.clock.now();
                    let request =
                        UnsignedRequest::new(now, interest, fanout, self.faces.len(), patience);
                    self.requests.push((request, reply));
                }
                Command::Fetch { manifest, mailbox } => {
                    self.fetches.push((self.engine.start(&manifest), mailbox));
                }
            }
        }
        Poll::Ready(())
    }

    fn open(&mut self, request: ResolveRequest, reply: Reply<VerifiedManifest>) {
        let ResolveRequest { name, trust, at, min_version, allow_stale, wait } = request;
        let timeout = wait.unwrap_or(self.options.timeout);
        let timeouts = Timeouts { timeout, through_no_route: wait.is_some() };
        let certificates = self.certificates.clone();
        let query = Query { name, min_version, allow_stale, trust, at, timeouts, certificates };
        match ManifestResolver::new(self.clock.now(), &query, &self.engine, &mut self.rng) {
            Ok(resolver) => self.resolvers.push((resolver, reply)),
            Err(error) => drop(reply.send(Err(error.into()))),
        }
    }

    /// Sends what may go, and handles one event. Pending if there is nothing to do until woken.
    fn poll_step(&mut self, cx: &mut Context<'_>, mut timer: Pin<&mut Sleep>) -> Poll<()> {
        let began = self.clock.now();
        self.transmit(began);
        if let Some(tracer) = &mut self.tracer {
            tracer.update(began, &mut self.engine);
        }
        let has_news = self.exchange(cx);
        self.settle_resolvers(cx, began);
        self.settle_requests(cx, began);

        // What has arrived is read before any timer is believed.
        let event = self.poll_faces(cx);
        let now = self.clock.now();
        if let Poll::Ready((source, event)) = event {
            self.handle_event(now, source, event);
        }
        let resolvers = self.resolvers.iter().filter_map(|(resolver, _)| resolver.poll_timeout());
        let sampling = self.tracer.as_ref().and_then(Tracer::deadline);
        let requests = self.requests.iter().filter_map(|(request, _)| request.poll_timeout());
        let engine = self.engine.poll_timeout(began);
        let deadline = resolvers.chain(requests).chain(sampling).chain(engine).min();
        let wake_at = self.clock.expect(now, deadline);
        if deadline.is_some_and(|deadline| deadline <= now) {
            self.engine.handle_timeout(now);
            for (resolver, _) in &mut self.resolvers {
                resolver.handle_timeout(now);
            }
        } else if event.is_pending() && !has_news {
            let Some(wake_at) = wake_at else { return Poll::Pending };
            timer.as_mut().reset(wake_at);
            return timer.poll(cx);
        }
        Poll::Ready(())
    }

    fn transmit(&mut self, now: Instant) {
        let mut sent = 0;
        let mut send = |source: usize, interest: Interest| {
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
        self.traffic.add_sent(sent);
        for face in &mut self.faces {
            face.end_burst(self.engine.will_continue());
        }
    }

    /// Visits each mailbox, and returns whether there may be more to send.
    fn exchange(&mut self, cx: &Context<'_>) -> bool {
        let mut has_news = false;
        self.fetches.retain(|&(id, ref mailbox)| {
            let exchange = mailbox.exchange(cx, &mut self.engine, id);
            has_news |= exchange != Exchange::NoNews;
            if exchange == Exchange::Finished {
                self.engine.finish(id);
            }
            exchange != Exchange::Finished
        });
        has_news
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
                let _ = reply.send(outcome.map_err(Error::from));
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
                let _ = reply.send(outcome.map_err(Error::from));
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
        self.traffic.add_received(self.frames.iter().map(|frame| frame.payload().len()).sum());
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

    fn handle_disconnection(&mut self, source: usize) {
        if self.connections[source] == Connection::Pending
            && let Some(error) = self.faces[source].connect_error()
        {
            tracing::warn!("{error}");
        }
        self.connections[source] = Connection::Down;
        self.engine.handle_connection(source, false);
    }

    fn handle_reconnection(&mut self, now: Instant, source: usize) {
        self.connections[source] = Connection::Up;
        self.engine.handle_connection(source, true);
        for (resolver, _) in &mut self.resolvers {
            resolver.handle_reconnection(now, source);
        }
    }
}

fn connection_of(face: &dyn Channel) -> Connection {
    if face.is_connected() {
        Connection::Up
    } else if face.connect_error().is_some() {
        Connection::Down
    } else {
        Connection::Pending
    }
}
