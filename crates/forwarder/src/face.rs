//! Faces as the forwarder sees them: numbers, scopes and send queues.

use std::fmt;
use std::time::{Duration, Instant};

use ndnseal_packet::{Frame, Packet};

use crate::answer_time::AnswerTime;
use crate::pit::OutRecord;
use crate::{FaceProfile, Traffic};

/// Names one face of a forwarder. A number is never used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FaceId(pub(crate) u64);

impl FaceId {
    /// NFD keeps the numbers below this for a forwarder's own use.
    pub(crate) const FIRST: Self = Self(256);
}

impl From<FaceId> for u64 {
    fn from(face: FaceId) -> Self {
        face.0
    }
}

impl fmt::Display for FaceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Whether a face leads to an application on this host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// May carry `/localhost` names, and so may register prefixes and read the forwarder's status.
    Local,
    /// Leads to another node.
    NonLocal,
}

/// The send queues of a forwarder's faces.
pub trait Links {
    /// Queues a frame, or drops it if even the room kept for Nacks is gone.
    fn send(&mut self, face: FaceId, frame: Frame);

    /// Whether the queue of `face` can take another Interest or Data packet.
    fn has_room(&self, face: FaceId) -> bool;

    /// Whether the link of `face` repairs its own losses. If so, a consumer's retransmission is
    /// passed on only once the first try is overdue.
    fn is_reliable(&self, _face: FaceId) -> bool {
        false
    }
}

/// Collects what is sent, without bound.
impl Links for Vec<(FaceId, Frame)> {
    fn send(&mut self, face: FaceId, frame: Frame) {
        self.push((face, frame));
    }

    fn has_room(&self, _: FaceId) -> bool {
        true
    }
}

/// Interests in a row that another next hop had to answer before a face counts as dead. At 20%
/// loss, five in a row happen once in 3,000 Interests.
const MISSES_WHEN_DEAD: u8 = 5;

/// How long a dead or forging face is the last choice before it is given another chance.
const AVOID_FOR: Duration = Duration::from_secs(10);

/// What the forwarder knows of a face.
#[derive(Debug)]
pub(crate) struct Face {
    pub(crate) uri: String,
    /// Boxed, since no packet needs it.
    pub(crate) profile: Box<FaceProfile>,
    pub(crate) scope: Scope,
    pub(crate) received: Traffic,
    pub(crate) sent: Traffic,
    pub(crate) has_routes: bool,
    pub(crate) answer_time: AnswerTime,
    misses: u8,
    avoid_until: Option<Instant>,
}

impl Face {
    pub(crate) fn new(uri: String, scope: Scope) -> Self {
        Self {
            profile: Box::new(FaceProfile::new(&uri, scope)),
            uri,
            scope,
            received: Traffic::default(),
            sent: Traffic::default(),
            answer_time: AnswerTime::default(),
            has_routes: false,
            misses: 0,
            avoid_until: None,
        }
    }

    pub(crate) fn leads_to(&self, uri: &[u8]) -> bool {
        uri == self.profile.remote_uri.as_bytes() || uri == self.uri.as_bytes()
    }

    /// Drops what was learnt of a connection that has ended.
    pub(crate) fn forget_link(&mut self) {
        self.answer_time = AnswerTime::default();
        self.misses = 0;
        self.avoid_until = None;
        self.profile.is_certified = false;
    }

    #[inline]
    pub(crate) fn answered(&mut self, now: Instant, record: &OutRecord) {
        self.answer_time.handle_answer(now, record);
        self.misses = 0;
    }

    pub(crate) fn missed(&mut self, now: Instant) {
        self.misses = self.misses.saturating_add(1);
        if self.misses >= MISSES_WHEN_DEAD {
            self.avoid(now);
        }
    }

    pub(crate) fn avoid(&mut self, now: Instant) {
        self.avoid_until = Some(now + AVOID_FOR);
    }

    pub(crate) fn avoided_until(&self, now: Instant) -> Option<Instant> {
        self.avoid_until.filter(|&until| now < until)
    }
}

impl Traffic {
    #[inline]
    pub(crate) fn count(&mut self, frame: &Frame) {
        self.bytes += frame.payload().len() as u64;
        match frame.packet {
            Packet::Interest(_) => self.interests += 1,
            Packet::Data(_) => self.data += 1,
            Packet::Nack(..) => self.nacks += 1,
        }
    }
}
