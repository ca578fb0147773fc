//! A forwarder on a virtual clock, with two consumers and two upstreams.

use std::time::{Duration, Instant};

use ndnseal_forwarder::{Config, FaceId, Forwarder, Links, Scope};
use ndnseal_packet::{Data, Frame, Interest, InterestBuilder, NackReason, Name, Packet};

pub(crate) type Sent = Vec<(FaceId, Frame)>;

pub(crate) struct Bench {
    pub(crate) forwarder: Forwarder,
    pub(crate) now: Instant,
    /// Faces whose queues are full.
    pub(crate) full: Vec<FaceId>,
    /// Faces whose links repair their own losses.
    pub(crate) reliable: Vec<FaceId>,
}

struct Queues<'a> {
    sent: Sent,
    full: &'a [FaceId],
    reliable: &'a [FaceId],
}

impl Links for Queues<'_> {
    fn send(&mut self, face: FaceId, frame: Frame) {
        self.sent.push((face, frame));
    }

    fn has_room(&self, face: FaceId) -> bool {
        !self.full.contains(&face)
    }

    fn is_reliable(&self, face: FaceId) -> bool {
        self.reliable.contains(&face)
    }
}

impl Bench {
    /// Gives two local faces, and the cheap and the dear next hop of `/p`.
    pub(crate) fn new(configure: impl FnOnce(&mut Config)) -> (Self, [FaceId; 4]) {
        let mut config = Config::default();
        configure(&mut config);
        let mut forwarder = Forwarder::new(config);
        let scopes = [Scope::Local, Scope::Local, Scope::NonLocal, Scope::NonLocal];
        let faces = scopes.map(|scope| forwarder.add_face("test", scope));
        forwarder.add_route(&name("/p"), faces[3], 20).unwrap();
        forwarder.add_route(&name("/p"), faces[2], 10).unwrap();
        (Self { forwarder, now: Instant::now(), full: Vec::new(), reliable: Vec::new() }, faces)
    }

    pub(crate) fn send(&mut self, face: FaceId, frame: impl Into<Frame>) -> Sent {
        let mut queues = Queues { sent: Vec::new(), full: &self.full, reliable: &self.reliable };
        self.forwarder.handle_frame(self.now, face, frame.into(), &mut queues);
        queues.sent
    }

    /// The faces that something was sent to in response.
    pub(crate) fn reach(&mut self, face: FaceId, frame: impl Into<Frame>) -> Vec<FaceId> {
        self.send(face, frame).into_iter().map(|(face, _)| face).collect()
    }

    pub(crate) fn close(&mut self, face: FaceId) -> Sent {
        let mut sent = Sent::new();
        self.forwarder.remove_face(self.now, face, &mut sent);
        sent
    }

    pub(crate) fn wait(&mut self, ms: u64) -> Sent {
        self.now += Duration::from_millis(ms);
        let mut sent = Sent::new();
        self.forwarder.handle_tick(self.now, &mut sent);
        sent
    }
}

pub(crate) fn name(uri: &str) -> Name {
    uri.parse().unwrap()
}

pub(crate) fn ask(uri: &str, nonce: u32) -> InterestBuilder {
    Interest::builder(name(uri)).nonce(nonce)
}

pub(crate) fn interest(uri: &str, nonce: u32) -> Frame {
    ask(uri, nonce).build().into()
}

pub(crate) fn nack(uri: &str, nonce: u32, reason: NackReason) -> Frame {
    Packet::Nack(ask(uri, nonce).build(), reason).into()
}

/// Fresh for one second.
pub(crate) fn data(uri: &str) -> Frame {
    Data::builder(name(uri)).freshness(Duration::from_secs(1)).content(&[7; 1000]).digest().into()
}
