//! The one task that owns a forwarder and all its sockets.

use std::future::poll_fn;
use std::net::SocketAddr;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant, SystemTime};
use std::{io, mem};

use foldhash::HashMap;
use ndnseal_forwarder::{FaceId, Forwarder, RouteError, Scope};
use ndnseal_packet::Frame;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::{coop, yield_now};
use tokio::time::{MissedTickBehavior, interval_at};

use super::listener::{Accepted, Listener};
use super::queues::Queues;
use super::ready::ReadyList;
use super::{Command, NodeConfig, Route};
use crate::link::{Datagram, Input, Link, Port, Reconnection};
use crate::uri::Address;
use crate::{Error, FaceUri};

/// Anyone can make a UDP peer appear by sending from a new port, so they get only this share of
/// the faces, and are forgotten when silent.
const FACES_PER_UDP_PEER: usize = 16;
const UDP_IDLE_TIMEOUT: Duration = Duration::from_secs(60);

/// Connections accepted before the other sockets get a turn.
const ACCEPT_BATCH: usize = 32;

pub(super) struct Driver {
    config: NodeConfig,
    forwarder: Forwarder,
    queues: Queues,
    ready: ReadyList<Source>,
    listeners: Vec<(Listener, FaceUri, Waker)>,
    next_hops: Vec<NextHop>,
    /// The face of each listener's peers, and when they were last heard.
    udp_peers: HashMap<(usize, SocketAddr), (FaceId, Instant)>,
    input: Input,
    frames: Vec<Frame>,
}

#[derive(Clone, Copy)]
enum Source {
    Face(FaceId),
    Listener(usize),
    NextHop(usize),
}

/// A forwarder that static routes lead to.
struct NextHop {
    uri: FaceUri,
    routes: Vec<Route>,
    face: Option<FaceId>,
    connected_at: Option<Instant>,
    connecting: Option<(Reconnection, Waker)>,
}

impl Driver {
    pub(super) fn new(config: NodeConfig) -> Self {
        let (listeners, next_hops, udp_peers, input, frames) = Default::default();
        let forwarder = Forwarder::new(config.forwarder.clone());
        let (queues, ready) = (Queues::new(config.queue_size, now()), ReadyList::new());
        Self { config, forwarder, queues, ready, listeners, next_hops, udp_peers, input, frames }
    }

    pub(super) async fn run(mut self, mut commands: UnboundedReceiver<Command>) {
        let mut ticks = interval_at((now() + Forwarder::TICK).into(), Forwarder::TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut sources = Vec::new();
        loop {
            let round = poll_fn(|cx| {
                self.queues.now = now();
                self.forwarder.set_time(SystemTime::now());
                while let Poll::Ready(Some(command)) = commands.poll_recv(cx) {
                    self.obey(command);
                }
                while ticks.poll_tick(cx).is_ready() {
                    self.tick();
                }
                std::task::ready!(self.ready.poll_take(cx, &mut sources));
                sources.drain(..).for_each(|source| self.serve(source));
                Poll::Ready(())
            });
            // A round gives each source one turn, which is all the fairness tokio's budget is for.
            coop::unconstrained(round).await;
            if !self.ready.is_empty() {
                // Lets the runtime find out which other sockets have become ready.
                yield_now().await;
            }
        }
    }

    fn obey(&mut self, command: Command) {
        match command {
            Command::Pipe(pipe) => {
                self.open(Link::Pipe(pipe), "internal://".into(), Scope::Local);
            }
            Command::Listen(listener, uri) => {
                tracing::info!(%uri, "listening");
                let waker = self.ready.waker(Source::Listener(self.listeners.len()));
                self.listeners.push((listener, uri, waker));
            }
            Command::Route(route, uri, link, reply) => {
                let prefix = route.prefix.clone();
                let outcome = self.add_route(route, uri, link);
                let _ = reply.send(outcome.map_err(|cause| Error::Route { prefix, cause }));
            }
            Command::Strategy(prefix, strategy, reply) => {
                let outcome = self.forwarder.set_strategy(&prefix, strategy);
                let _ = reply.send(outcome.map_err(|cause| Error::Route { prefix, cause }));
            }
            Command::Status(reply) => drop(reply.send(self.forwarder.status())),
        }
    }

    fn tick(&mut self) {
        let now = self.queues.now;
        self.forwarder.handle_tick(now, &mut self.queues);
        self.queues.sweep();
        while let Some(face) = self.queues.worst_hoarder() {
            tracing::warn!(%face, "face closed: it does not read, and the send queues are full");
            self.close(face, &io::ErrorKind::TimedOut.into());
        }
        let silent = self.udp_peers.values().filter(|(_, heard)| now > *heard + UDP_IDLE_TIMEOUT);
        for (face, _) in silent.copied().collect::<Vec<_>>() {
            self.close(face, &io::ErrorKind::TimedOut.into());
        }
        // A listener that failed has no other way to be woken.
        self.listeners.iter().for_each(|(.., waker)| waker.wake_by_ref());
        self.flush();
    }

    fn serve(&mut self, source: Source) {
        self.queues.now = now();
        match source {
            Source::Face(face) => self.serve_face(face),
            Source::Listener(index) => self.serve_listener(index),
            Source::NextHop(index) => {
                if let Some((connect, waker)) = &mut self.next_hops[index].connecting
                    && let Poll::Ready(link) =
                        connect.as_mut().poll(&mut Context::from_waker(waker))
                {
                    self.next_hop_up(index, link);
                }
            }
        }
        self.flush();
    }

    /// Reads whatever the state of the face's own queue: a peer that writes before it reads must
    /// never find us waiting for it.
    fn serve_face(&mut self, face: FaceId) {
        let Some(queue) = self.queues.get_mut(face) else { return };
        let cx = &mut Context::from_waker(&queue.waker);
        let read = queue.link.poll_read(cx, &mut self.input, &mut self.frames);
        if read.is_ready() {
            queue.waker.wake_by_ref();
        }
        for frame in self.frames.drain(..) {
            self.forwarder.handle_frame(self.queues.now, face, frame, &mut self.queues);
        }
        let written = self.queues.write(face);
        if let (Poll::Ready(Err(error)), _) | (_, Err(error)) = (read, written) {
            self.close(face, &error);
        }
    }

    fn serve_listener(&mut self, index: usize) {
        let waker = self.listeners[index].2.clone();
        let cx = &mut Context::from_waker(&waker);
        let turn = match &self.listeners[index].0 {
            Listener::Udp(port) => self.receive(cx, index, &Arc::clone(port)),
            Listener::Stream(_) => self.accept(cx, index),
        };
        match turn {
            Poll::Ready(Ok(())) => waker.wake(),
            Poll::Ready(Err(error)) => {
                tracing::debug!(uri = %self.listeners[index].1, %error, "listener failed")
            }
            Poll::Pending => {}
        }
    }

    fn accept(&mut self, cx: &mut Context, index: usize) -> Poll<io::Result<()>> {
        for _ in 0..ACCEPT_BATCH {
            let (Listener::Stream(acceptor), uri, _) = &mut self.listeners[index] else { break };
            match std::task::ready!(acceptor.poll_accept(cx))? {
                Some(Accepted { stream, peer, scope })
                    if self.queues.len() < self.config.max_faces =>
                {
                    let uri = peer.as_ref().unwrap_or(uri).to_string();
                    self.open(Link::Stream(stream), uri, scope);
                }
                Some(_) => self.refuse("the limit on faces is reached"),
                None => self.refuse("no file descriptor is left"),
            }
        }
        Poll::Ready(Ok(()))
    }

    fn receive(
        &mut self,
        cx: &mut Context,
        index: usize,
        port: &Arc<Port>,
    ) -> Poll<io::Result<()>> {
        let mut input = mem::take(&mut self.input);
        let turn = port.poll_receive(cx, &mut input, |origin, datagram, malformed| {
            let now = self.queues.now;
            let face = match self.udp_peers.get(&(index, origin.addr)) {
                Some(&(face, _)) => face,
                None if self.queues.len() >= self.config.max_faces
                    || self.udp_peers.len()
                        >= self.config.max_faces.div_ceil(FACES_PER_UDP_PEER) =>
                {
                    return self.refuse("the limit on UDP peers is reached");
                }
                None => {
                    let link = Datagram::accept(
                        Arc::clone(port),
                        origin.addr,
                        origin.dst_ip,
                        self.config.mtu,
                    );
                    let uri = FaceUri(Address::Udp(origin.addr.into())).to_string();
                    self.open(Link::Datagram(link), uri, Scope::NonLocal)
                }
            };
            self.udp_peers.insert((index, origin.addr), (face, now));
            if let Some(Link::Datagram(link)) =
                self.queues.get_mut(face).map(|queue| &mut queue.link)
            {
                link.receive(datagram, malformed, &mut self.frames);
            }
            for frame in self.frames.drain(..) {
                self.forwarder.handle_frame(now, face, frame, &mut self.queues);
            }
        });
        self.input = input;
        turn
    }

    /// Writes to the faces that were sent something, while it is still in the CPU's cache.
    fn flush(&mut self) {
        while let Some(face) = self.queues.pop_dirty() {
            if let Err(error) = self.queues.write(face) {
                self.close(face, &error);
            }
        }
        let counters = self.forwarder.counters_mut();
        counters.malformed += mem::take(&mut self.input.malformed);
        counters.dropped += mem::take(&mut self.queues.dropped);
        counters.marked += mem::take(&mut self.queues.marked);
    }

    fn open(&mut self, link: Link, uri: String, scope: Scope) -> FaceId {
        let face = self.forwarder.add_face(&uri, scope);
        tracing::debug!(%face, %uri, "face opened");
        self.queues.insert(face, link, self.ready.waker(Source::Face(face)));
        face
    }

    fn refuse(&mut self, reason: &str) {
        let refused = &mut self.forwarder.counters_mut().faces_refused;
        *refused += 1;
        // A flood must not fill the log.
        if refused.is_power_of_two() {
            tracing::warn!(so_far = *refused, "face refused: {reason}");
        }
    }

    fn close(&mut self, face: FaceId, error: &io::Error) {
        tracing::debug!(%face, %error, "face closed");
        self.queues.remove(face);
        self.udp_peers.retain(|_, (other, _)| *other != face);
        self.forwarder.remove_face(self.queues.now, face, &mut self.queues);
        if let Some(index) = self.next_hops.iter().position(|hop| hop.face == Some(face)) {
            tracing::warn!(uri = %self.next_hops[index].uri, %error, "next hop is down");
            self.next_hop_down(index);
        }
    }

    fn add_route(
        &mut self,
        route: Route,
        uri: FaceUri,
        link: Option<Link>,
    ) -> Result<(), RouteError> {
        let index = self.next_hops.iter().position(|hop| hop.uri == uri).unwrap_or_else(|| {
            let (routes, face, connected_at, connecting) = Default::default();
            self.next_hops.push(NextHop { uri, routes, face, connected_at, connecting });
            self.next_hops.len() - 1
        });
        match link {
            _ if self.next_hops[index].face.is_some() => {}
            Some(link) => self.next_hop_up(index, link),
            None => self.next_hop_down(index),
        }
        let hop = &mut self.next_hops[index];
        if let Some(face) = hop.face {
            self.forwarder.add_route(&route.prefix, face, route.cost)?;
        }
        hop.routes.push(route);
        Ok(())
    }

    /// Another forwarder is never local, even on this host: `/localhost` must not leak to it.
    fn next_hop_up(&mut self, index: usize, link: Link) {
        let face = self.open(link, self.next_hops[index].uri.to_string(), Scope::NonLocal);
        let hop = &mut self.next_hops[index];
        tracing::info!(%face, uri = %hop.uri, "next hop is up");
        (hop.face, hop.connected_at, hop.connecting) = (Some(face), Some(self.queues.now), None);
        for Route { prefix, cost } in &hop.routes {
            if let Err(error) = self.forwarder.add_route(prefix, face, *cost) {
                tracing::warn!(%prefix, uri = %hop.uri, %error, "route not restored");
            }
        }
    }

    fn next_hop_down(&mut self, index: usize) {
        let hop = &mut self.next_hops[index];
        let lasted = hop.connected_at.map_or(Duration::MAX, |then| self.queues.now - then);
        let connect = Box::pin(Link::reconnect(hop.uri.clone(), self.config.mtu, lasted));
        hop.face = None;
        hop.connecting = Some((connect, self.ready.waker(Source::NextHop(index))));
    }
}

/// tokio's clock, which tests can pause.
fn now() -> Instant {
    tokio::time::Instant::now().into_std()
}
