use std::io;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use ndnseal_forwarder::{FaceId, Links};
use ndnseal_packet::{Frame, Packet};

use super::codel::Codel;
use crate::link::Link;

/// Above the 9 MB that a consumer keeps in flight.
const MAX_QUEUE_LEN: usize = 16 << 20;

/// A face may always queue this much, so that others cannot starve it.
const MIN_QUEUE_LEN: usize = 4 << 10;

/// How far Nacks may overrun the bounds: for one face, a window of them, and for all faces.
const NACK_ROOM: usize = 256 << 10;
const ALL_NACK_ROOM: usize = 4 << 20;

/// Half the default InterestLifetime: what has waited this long is about to be of no use.
const STALLED_AFTER: Duration = Duration::from_secs(2);

/// The forwarder's faces, and the bounds on their send queues.
pub(super) struct Queues {
    faces: HashMap<FaceId, Queue>,
    capacity: usize,
    used: usize,
    /// Faces that were sent something since the last flush.
    dirty: Vec<FaceId>,
    pub(super) now: Instant,
    pub(super) dropped: u64,
    pub(super) marked: u64,
}

pub(super) struct Queue {
    pub(super) link: Link,
    pub(super) waker: Waker,
    codel: Codel,
    is_dirty: bool,
}

impl Queues {
    pub(super) fn new(capacity: usize, now: Instant) -> Self {
        let (faces, dirty) = Default::default();
        Self { faces, capacity, used: 0, dirty, now, dropped: 0, marked: 0 }
    }

    pub(super) fn len(&self) -> usize {
        self.faces.len()
    }

    pub(super) fn insert(&mut self, face: FaceId, link: Link, waker: Waker) {
        self.faces.insert(face, Queue { link, waker, codel: Codel::default(), is_dirty: false });
    }

    pub(super) fn remove(&mut self, face: FaceId) -> Option<Queue> {
        self.faces.remove(&face).inspect(|queue| self.used -= queue.link.backlog())
    }

    pub(super) fn get_mut(&mut self, face: FaceId) -> Option<&mut Queue> {
        self.faces.get_mut(&face)
    }

    pub(super) fn pop_dirty(&mut self) -> Option<FaceId> {
        self.dirty.pop()
    }

    /// Writes what the face will take without waiting.
    pub(super) fn write(&mut self, face: FaceId) -> io::Result<()> {
        let Some(queue) = self.faces.get_mut(&face) else { return Ok(()) };
        queue.is_dirty = false;
        let before = queue.link.backlog();
        let outcome = queue.link.poll_write(&mut Context::from_waker(&queue.waker));
        let backlog = queue.link.backlog();
        self.used -= before - backlog;
        queue.codel.handle_write(self.now, before - backlog, backlog);
        if let Poll::Ready(outcome) = outcome { outcome } else { Ok(()) }
    }

    pub(super) fn sweep(&mut self) {
        self.faces.values_mut().for_each(|queue| queue.link.sweep());
    }

    /// The longest stalled queue, if less than an eighth of the room is left. A stalled face is
    /// otherwise left alone: its application may only be paused.
    pub(super) fn worst_hoarder(&self) -> Option<FaceId> {
        if self.used <= self.capacity - self.capacity / 8 {
            return None;
        }
        let stalled = self.faces.iter().filter(|(_, queue)| {
            // An in-process face could not reconnect.
            !matches!(queue.link, Link::Pipe(_)) && queue.codel.delay(self.now) >= STALLED_AFTER
        });
        stalled.max_by_key(|(_, queue)| queue.link.backlog()).map(|(&face, _)| face)
    }

    /// No queue may hold more than is left free, so stalled faces leave room for the rest.
    #[inline]
    fn limit(&self) -> usize {
        self.capacity.saturating_sub(self.used).clamp(MIN_QUEUE_LEN, MAX_QUEUE_LEN)
    }
}

impl Links for Queues {
    #[inline]
    fn send(&mut self, face: FaceId, mut frame: Frame) {
        let limit = self.limit();
        let Some(queue) = self.faces.get_mut(&face) else { return };
        let before = queue.link.backlog();
        // The limit falls as other queues grow, so a Nack is judged by the fixed bounds.
        let may_overrun = matches!(frame.packet, Packet::Nack(..))
            && before < MAX_QUEUE_LEN + NACK_ROOM
            && self.used < self.capacity + ALL_NACK_ROOM;
        if before >= limit && !may_overrun {
            return self.dropped += 1;
        }
        if matches!(frame.packet, Packet::Data(_)) && queue.codel.should_mark(self.now) {
            frame.congestion_mark = true;
            self.marked += 1;
        }
        self.dropped += u64::from(!queue.link.push(frame));
        self.used += queue.link.backlog() - before;
        if !std::mem::replace(&mut queue.is_dirty, true) {
            self.dirty.push(face);
        }
    }

    #[inline]
    fn has_room(&self, face: FaceId) -> bool {
        self.faces.get(&face).is_none_or(|queue| queue.link.backlog() < self.limit())
    }
}
