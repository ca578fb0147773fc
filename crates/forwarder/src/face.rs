//! Faces as the forwarder sees them: numbers, scopes and send queues.

use std::fmt;
use std::time::{Duration, Instant};

use ndnseal_packet::{Frame, Packet};

use crate::answer_time::AnswerTime;
use crate::profile::{CONGESTION_MARKING, LOCAL_FIELDS, RELIABILITY};
use crate::{FaceProfile, Traffic};

/// Names one face of a forwarder. A number is never used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FaceId(pub(crate) u64);

impl FaceId {
    /// NFD keeps the numbers below this for a forwarder's own use.
    pub(crate) const FIRST: Self = Self(256);
    /// NFD's numbers for where the forwarder's own packets and cached ones come from.
    pub(crate) const INTERNAL: Self = Self(1);
    pub(crate) const CONTENT_STORE: Self = Self(254);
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

/// How long a face that has sent a forgery is the last choice.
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
    /// Whether it is told where packets came in, and may say where Interests go out.
    pub(crate) has_local_fields: bool,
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
            has_local_fields: false,
            avoid_until: None,
        }
    }

    pub(crate) fn leads_to(&self, uri: &[u8]) -> bool {
        uri == self.profile.remote_uri.as_bytes() || uri == self.uri.as_bytes()
    }

    /// Drops what was learnt of a connection that has ended.
    pub(crate) fn forget_link(&mut self) {
        self.answer_time = AnswerTime::default();
        self.avoid_until = None;
        self.profile.is_certified = false;
    }

    /// Its Flags in NFD's management protocol.
    pub(crate) fn flags(&self) -> u64 {
        let reliability = if self.profile.is_datagram { RELIABILITY } else { 0 };
        let local_fields = if self.has_local_fields { LOCAL_FIELDS } else { 0 };
        CONGESTION_MARKING | reliability | local_fields
    }

    pub(crate) fn avoid(&mut self, now: Instant) {
        self.avoid_until = Some(now + AVOID_FOR);
    }

    pub(crate) fn is_avoided(&self, now: Instant) -> bool {
        self.avoid_until.is_some_and(|until| now < until)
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
