//! The send queues of a node's faces.

use std::io;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use ndnseal_forwarder::{FaceId, Links};
use ndnseal_packet::{Frame, Packet};

use super::codel::Codel;
use super::tap::{Direction, Tap};
use crate::link::Link;

/// Above the 15 MB that fill 400 Mbit/s over 300 ms.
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
    pub(super) tap: Option<Tap>,
    pub(super) now: Instant,
    pub(super) dropped: u64,
    pub(super) marked: u64,
    pub(super) resent: u64,
}

pub(super) struct Queue {
    pub(super) link: Link,
    pub(super) waker: Waker,
    codel: Codel,
    /// What the queue has added to `Queues::used` and `Queues::resent`.
    len: usize,
    resent: u64,
    is_dirty: bool,
}

impl Queues {
    pub(super) fn new(capacity: usize, now: Instant) -> Self {
        Self {
            faces: HashMap::default(),
            capacity,
            used: 0,
            dirty: Vec::new(),
            tap: None,
            now,
            dropped: 0,
            marked: 0,
            resent: 0,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.faces.len()
    }

    pub(super) fn insert(&mut self, face: FaceId, link: Link, waker: Waker) {
        let queue =
            Queue { link, waker, codel: Codel::default(), len: 0, resent: 0, is_dirty: false };
        self.faces.insert(face, queue);
    }

    pub(super) fn remove(&mut self, face: FaceId) {
        if let Some(queue) = self.faces.remove(&face) {
            self.used -= queue.len;
        }
    }

    pub(super) fn get_mut(&mut self, face: FaceId) -> Option<&mut Queue> {
        self.faces.get_mut(&face)
    }

    /// The link of `face`, which is written to at the next flush.
    pub(super) fn touch(&mut self, face: FaceId) -> Option<&mut Link> {
        let queue = self.faces.get_mut(&face)?;
        if !std::mem::replace(&mut queue.is_dirty, true) {
            self.dirty.push(face);
        }
        Some(&mut queue.link)
    }

    pub(super) fn pop_dirty(&mut self) -> Option<FaceId> {
        self.dirty.pop()
    }

    /// Writes what the face will take without waiting.
    pub(super) fn write(&mut self, face: FaceId) -> io::Result<()> {
        let Some(queue) = self.faces.get_mut(&face) else { return Ok(()) };
        queue.is_dirty = false;
        let outcome = queue.link.poll_write(&mut Context::from_waker(&queue.waker));
        let backlog = queue.link.backlog();
        // A datagram link's repairs can make its backlog grow.
        queue.codel.handle_write(self.now, queue.len.saturating_sub(backlog), backlog);
        self.used = self.used - queue.len + backlog;
        queue.len = backlog;
        if let Some(status) = queue.link.status() {
            self.resent += status.resent - queue.resent;
            queue.resent = status.resent;
        }
        if let Poll::Ready(outcome) = outcome { outcome } else { Ok(()) }
    }

    pub(super) fn sweep(&mut self) {
        for queue in self.faces.values_mut() {
            queue.link.sweep(self.now);
        }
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
        stalled.max_by_key(|(_, queue)| queue.len).map(|(&face, _)| face)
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
        let before = queue.len;
        // The limit falls as other queues grow, so a Nack is judged by the fixed bounds.
        let may_overrun = matches!(frame.packet, Packet::Nack(..))
            && before < MAX_QUEUE_LEN + NACK_ROOM
            && self.used < self.capacity + ALL_NACK_ROOM;
        if before >= limit && !may_overrun {
            self.dropped += 1;
            return;
        }
        if matches!(frame.packet, Packet::Data(_)) && queue.codel.should_mark(self.now) {
            frame.congestion_mark = true;
            self.marked += 1;
        }
        if let Some(tap) = &mut self.tap {
            tap(face, Direction::Out, &frame);
        }
        if queue.link.push(frame).is_err() {
            self.dropped += 1;
        }
        queue.len = queue.link.backlog();
        self.used += queue.len - before;
        if !std::mem::replace(&mut queue.is_dirty, true) {
            self.dirty.push(face);
        }
    }

    #[inline]
    fn has_room(&self, face: FaceId) -> bool {
        self.faces.get(&face).is_none_or(|queue| queue.len < self.limit())
    }

    fn is_reliable(&self, face: FaceId) -> bool {
        let Some(queue) = self.faces.get(&face) else { return false };
        queue.link.status().is_none_or(|status| status.is_reliable)
    }
}
