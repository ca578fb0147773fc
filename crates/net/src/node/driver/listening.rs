//! Turns connections and the datagrams of new peers into faces.

use std::net::SocketAddr;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::{Duration, Instant};
use std::{io, mem};

use foldhash::HashMap;
use ndnseal_forwarder::{FaceId, Forwarder, Persistency};
use ndnseal_packet::Bytes;
use quinn_udp::RecvMeta;

use super::{Driver, WakeSource};
use crate::link::{Link, Role};
use crate::node::listener::Listener;
use crate::transport::{Inbox, Port, UdpPeer};
use crate::uri::Address;
use crate::{FaceUri, Transport, unix};

/// Anyone can make a UDP peer appear by sending from a new port, so they get only this share of
/// the faces, and are forgotten when silent.
const FACES_PER_UDP_PEER: usize = 2;
const UDP_IDLE_TIMEOUT: Duration = Duration::from_secs(60);

/// The timeout once half of that share is taken: just over the default InterestLifetime.
const CROWDED_UDP_IDLE_TIMEOUT: Duration = Duration::from_secs(5);

/// The timeout for a peer that has registered a prefix: the longest that its route can last.
const CERTIFIED_UDP_IDLE_TIMEOUT: Duration = Duration::from_secs(600);

/// Connections accepted before the other sockets get a turn.
const ACCEPT_BATCH: usize = 32;

const NO_DESCRIPTOR: &str = "no file descriptor is left; raise the limit with `ulimit -n`";

pub(super) struct Listening {
    listener: Listener,
    uri: FaceUri,
    waker: Waker,
}

/// The faces of the UDP listeners' peers.
pub(super) struct UdpPeers {
    capacity: usize,
    /// By listener and address, with the time when each was last heard.
    faces: HashMap<(usize, SocketAddr), (FaceId, Instant)>,
    /// What the listeners receive into.
    inbox: Inbox,
}

impl UdpPeers {
    pub(super) fn new(max_faces: usize) -> Self {
        let capacity = max_faces.div_ceil(FACES_PER_UDP_PEER);
        Self { capacity, faces: HashMap::default(), inbox: Inbox::default() }
    }

    pub(super) fn remove(&mut self, face: FaceId) {
        self.faces.retain(|_, (other, _)| *other != face);
    }

    pub(super) fn contains(&self, face: FaceId) -> bool {
        self.faces.values().any(|&(other, _)| other == face)
    }

    fn silent(&self, now: Instant, forwarder: &Forwarder) -> Vec<FaceId> {
        let is_crowded = self.faces.len() > self.capacity / 2;
        let timeout = if is_crowded { CROWDED_UDP_IDLE_TIMEOUT } else { UDP_IDLE_TIMEOUT };
        // An operator's face stays. A certified producer is heard only when it renews its routes.
        let is_kept = |face, heard| {
            forwarder.profile(face).is_some_and(|profile| {
                profile.persistency != Persistency::OnDemand
                    || profile.is_certified && now <= heard + CERTIFIED_UDP_IDLE_TIMEOUT
            })
        };
        let faces = self.faces.values();
        let silent = faces.filter(|&&(face, heard)| now > heard + timeout && !is_kept(face, heard));
        silent.map(|&(face, _)| face).collect()
    }
}

impl Driver {
    pub(in crate::node) fn listen(&mut self, listener: Listener, uri: FaceUri) {
        tracing::info!(%uri, "listening");
        let waker = self.ready.waker(WakeSource::Listener(self.listeners.len()));
        self.listeners.push(Some(Listening { listener, uri, waker }));
        self.list_channels();
    }

    /// Frees the address, for which a UDP listener's peers have to go too.
    pub(in crate::node) fn unlisten(&mut self, uri: &FaceUri) {
        let is_it = |place: &Option<Listening>| place.as_ref().is_some_and(|it| it.uri == *uri);
        let Some(index) = self.listeners.iter().position(is_it) else { return };
        self.listeners[index] = None;
        self.list_channels();
        let peers = self.udp_peers.faces.extract_if(|&(listener, _), _| listener == index);
        for (_, (face, _)) in peers.collect::<Vec<_>>() {
            self.close(face, &io::ErrorKind::ConnectionAborted.into());
        }
    }

    /// Moves the new UDP connection of a next hop to a listener's port, if one can reach it.
    ///
    /// Both ends then have one face for each other, so an Interest never goes back over the link
    /// that it came by, and a routing daemon knows its neighbour by its address.
    pub(super) fn share_port(&mut self, face: FaceId, transport: Transport) -> Transport {
        let Some((remote, local)) = transport.udp_addresses else { return transport };
        let found = self.listeners.iter().enumerate().find_map(|(index, listening)| {
            let Listener::Udp(port) = &listening.as_ref()?.listener else { return None };
            Some((index, Arc::clone(port), port.name_for(remote, local.ip())?))
        });
        let Some((index, port, peer)) = found else { return transport };
        if let Some(&(other, _)) = self.udp_peers.faces.get(&(index, peer)) {
            if self.next_hops.contains_key(&other) {
                // The same host, under another name.
                return transport;
            }
            self.close(other, &io::Error::other("the peer is now a next hop"));
        }
        self.udp_peers.faces.insert((index, peer), (face, self.queues.now));
        Transport::udp(UdpPeer::on_listener(port, peer, None)).named(&transport.name)
    }

    fn list_channels(&mut self) {
        let uris = self.listeners.iter().flatten().map(|listening| listening.uri.canonical());
        self.forwarder.set_channels(uris.collect());
    }

    pub(super) fn tick_listeners(&mut self) {
        for face in self.udp_peers.silent(self.queues.now, &self.forwarder) {
            self.close(face, &io::ErrorKind::TimedOut.into());
        }
        // A listener that failed has no other way to be woken.
        for listening in self.listeners.iter().flatten() {
            listening.waker.wake_by_ref();
        }
    }

    pub(super) fn serve_listener(&mut self, index: usize) {
        let Some(mut listening) = self.listeners[index].take() else { return };
        let cx = &mut Context::from_waker(&listening.waker);
        let turn = match &mut listening.listener {
            Listener::Udp(port) => self.receive(cx, index, port),
            Listener::Stream(acceptor) => self.accept(|| acceptor.poll_accept(cx, &listening.uri)),
        };
        match turn {
            Poll::Ready(Ok(())) => listening.waker.wake_by_ref(),
            Poll::Ready(Err(error)) if unix::is_out_of_descriptors(&error) => {
                self.refuse(NO_DESCRIPTOR);
            }
            Poll::Ready(Err(error)) => {
                tracing::debug!(uri = %listening.uri, %error, "listener failed");
            }
            Poll::Pending => {}
        }
        self.listeners[index] = Some(listening);
    }

    fn accept(
        &mut self,
        mut poll_accept: impl FnMut() -> Poll<io::Result<Option<Transport>>>,
    ) -> Poll<io::Result<()>> {
        for _ in 0..ACCEPT_BATCH {
            match ready!(poll_accept())? {
                Some(transport) if self.queues.len() < self.max_faces => {
                    self.open(transport, Role::Listener);
                }
                Some(_) => self.refuse("the limit on faces is reached"),
                None => self.refuse(NO_DESCRIPTOR),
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
        let mut inbox = mem::take(&mut self.udp_peers.inbox);
        let turn = port.poll_receive(cx, &mut inbox, |origin, datagram| {
            if let Some(face) = self.udp_face(index, port, origin) {
                self.handle_datagram(face, datagram);
            }
        });
        self.udp_peers.inbox = inbox;
        turn
    }

    /// The face of the peer at `origin`, made now if there is room.
    fn udp_face(&mut self, index: usize, port: &Arc<Port>, origin: &RecvMeta) -> Option<FaceId> {
        let now = self.queues.now;
        if let Some((face, heard)) = self.udp_peers.faces.get_mut(&(index, origin.addr)) {
            *heard = now;
            return Some(*face);
        }
        if self.queues.len() >= self.max_faces
            || self.udp_peers.faces.len() >= self.udp_peers.capacity
        {
            self.refuse("the limit on UDP peers is reached");
            return None;
        }
        let peer = UdpPeer::on_listener(Arc::clone(port), origin.addr, origin.dst_ip);
        let uri = FaceUri(Address::Udp(origin.addr.into()));
        let face = self.open(Transport::udp(peer).named(uri), Role::Listener);
        self.udp_peers.faces.insert((index, origin.addr), (face, now));
        Some(face)
    }

    fn handle_datagram(&mut self, face: FaceId, datagram: Bytes) {
        let now = self.queues.now;
        // Its Acks need writing, even if the forwarder has nothing to send.
        let Some(Link::Datagram(link)) = self.queues.touch(face) else { return };
        match link.receive(now, datagram, &mut self.input, &mut self.frames) {
            Ok(()) => self.forward_frames(face),
            Err(error) => self.close(face, &error),
        }
    }

    fn refuse(&mut self, reason: &str) {
        let refused = &mut self.forwarder.counters_mut().faces_refused;
        *refused += 1;
        // A flood must not fill the log.
        if refused.is_power_of_two() {
            tracing::warn!(so_far = *refused, "face refused: {reason}");
        }
    }
}
