//! The one task that owns a forwarder and all its sockets.

mod listening;
mod next_hops;
mod upstream;

use std::future::poll_fn;
use std::task::{Context, Poll, ready};
use std::time::SystemTime;
use std::{io, mem};

use foldhash::HashMap;
use ndnseal_forwarder::{FaceId, Forwarder, Persistency, Scope};
use ndnseal_packet::Frame;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::{coop, yield_now};
use tokio::time::{MissedTickBehavior, interval_at};

use self::listening::{Listening, UdpPeers};
use self::next_hops::NextHop;
use super::queues::Queues;
use super::ready::ReadyList;
use super::{Command, NodeConfig, Operators};
use crate::Transport;
use crate::face::Registrations;
use crate::link::{Input, Link, LinkSettings, Pipe, Role, now};
use crate::transport::Medium;

pub(super) struct Driver {
    max_faces: usize,
    operators: Operators,
    takes_registrations: bool,
    settings: LinkSettings,
    pub(super) forwarder: Forwarder,
    pub(super) queues: Queues,
    ready: ReadyList<WakeSource>,
    /// `None` marks a listener that was closed.
    listeners: Vec<Option<Listening>>,
    next_hops: HashMap<FaceId, NextHop>,
    /// What is registered with next hops.
    registrations: HashMap<FaceId, Registrations>,
    udp_peers: UdpPeers,
    input: Input,
    frames: Vec<Frame>,
}

/// What can wake the driver.
#[derive(Clone, Copy)]
enum WakeSource {
    Face(FaceId),
    Listener(usize),
    NextHop(FaceId),
}

impl Driver {
    pub(super) fn new(config: NodeConfig) -> Self {
        Self {
            max_faces: config.max_faces,
            operators: config.operators,
            takes_registrations: config.takes_registrations,
            settings: LinkSettings { mtu: config.mtu, ..LinkSettings::default() },
            forwarder: Forwarder::new(config.forwarder),
            queues: Queues::new(config.queue_size, now()),
            ready: ReadyList::new(),
            listeners: Vec::new(),
            next_hops: HashMap::default(),
            registrations: HashMap::default(),
            udp_peers: UdpPeers::new(config.max_faces),
            input: Input::default(),
            frames: Vec::new(),
        }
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
                    command(&mut self);
                    self.flush();
                }
                while ticks.poll_tick(cx).is_ready() {
                    self.tick();
                }
                ready!(self.ready.poll_take(cx, &mut sources));
                for source in sources.drain(..) {
                    self.serve(source);
                }
                self.serve_face_requests();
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

    pub(super) fn open_pipe(&mut self, pipe: Pipe) {
        let face = self.forwarder.add_face("internal://", Scope::Local);
        self.set_persistency(face, Persistency::Permanent);
        self.insert_link(face, Link::Pipe(pipe));
    }

    fn tick(&mut self) {
        self.forwarder.handle_tick(self.queues.now, &mut self.queues);
        self.queues.sweep();
        while let Some(face) = self.queues.worst_hoarder() {
            tracing::warn!(%face, "face closed: it does not read, and the send queues are full");
            self.close(face, &io::ErrorKind::TimedOut.into());
        }
        self.tick_listeners();
        self.tick_next_hops();
        self.tick_registrations();
        self.flush();
    }

    fn serve(&mut self, source: WakeSource) {
        self.queues.now = now();
        match source {
            WakeSource::Face(face) => self.serve_face(face),
            WakeSource::Listener(index) => self.serve_listener(index),
            WakeSource::NextHop(face) => self.serve_next_hop(face),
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
        self.forward_frames(face);
        let written = self.queues.write(face);
        if let (Poll::Ready(Err(error)), _) | (_, Err(error)) = (read, written) {
            self.close(face, &error);
        }
    }

    #[inline]
    fn forward_frames(&mut self, from: FaceId) {
        if !self.registrations.is_empty() {
            self.screen(from);
        }
        for frame in self.frames.drain(..) {
            if let Some(tap) = &mut self.queues.tap {
                tap(from, super::Direction::In, &frame);
            }
            self.forwarder.handle_frame(self.queues.now, from, frame, &mut self.queues);
        }
    }

    /// Writes to the faces that were sent something, while it is still in the CPU's cache.
    fn flush(&mut self) {
        while let Some(face) = self.queues.pop_dirty() {
            if let Err(error) = self.queues.write(face) {
                self.close(face, &error);
            }
        }
        let counters = self.forwarder.counters_mut();
        counters.malformed += mem::take(&mut self.input.malformed.0);
        counters.dropped += mem::take(&mut self.queues.dropped);
        counters.marked += mem::take(&mut self.queues.marked);
        counters.resent += mem::take(&mut self.queues.resent);
    }

    pub(super) fn open(&mut self, transport: Transport, role: Role) -> FaceId {
        let face = self.forwarder.add_face(&*transport.name, transport.scope);
        if let Some(profile) = self.forwarder.profile_mut(face) {
            profile.is_operator &= self.operators.include(transport.peer);
            profile.may_register = self.takes_registrations;
            profile.is_datagram = matches!(transport.medium, Medium::Datagram(_));
            profile.mtu = self.settings.mtu.filter(|_| profile.is_datagram);
        }
        self.connect(face, transport, role);
        face
    }

    /// Gives a face that has no link one over `transport`.
    fn connect(&mut self, face: FaceId, transport: Transport, role: Role) {
        let Some(profile) = self.forwarder.profile_mut(face) else { return };
        if let Some(ends) = transport.ends {
            profile.remote_uri = ends.remote;
            profile.local_uri = ends.local;
        }
        tracing::debug!(%face, uri = %transport.name, "face opened");
        let settings = LinkSettings { mtu: profile.mtu, ..self.settings.clone() };
        self.insert_link(face, Link::new(transport.medium, role, &settings));
    }

    fn insert_link(&mut self, face: FaceId, link: Link) {
        self.queues.insert(face, link, self.ready.waker(WakeSource::Face(face)));
    }

    fn close(&mut self, face: FaceId, error: &io::Error) {
        tracing::debug!(%face, %error, "face closed");
        self.queues.remove(face);
        self.udp_peers.remove(face);
        if self.reconnect(face, error) {
            return self.forwarder.suspend_face(self.queues.now, face, &mut self.queues);
        }
        self.next_hops.remove(&face);
        self.registrations.remove(&face);
        self.forwarder.remove_face(self.queues.now, face, &mut self.queues);
    }
}
