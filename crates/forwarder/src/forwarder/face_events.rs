//! `/localhost/nfd/faces/events`: tells routing daemons when faces come, go, break and return.

use std::collections::VecDeque;
use std::mem;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use ndnseal_packet::{Component, Data, Interest, Name, types};

use super::Forwarder;
use crate::management::datasets::put_face_event;
use crate::profile::Requester;
use crate::{FaceId, Links};

const PREFIX: [&[u8]; 4] = [b"localhost", b"nfd", b"faces", b"events"];

/// A subscriber asks for one event at a time, and may fall this far behind.
const KEPT_EVENTS: usize = 1024;

/// A longer InterestLifetime counts as this.
const MAX_WAIT: Duration = Duration::from_secs(600);

/// With NFD's numbers.
#[derive(Clone, Copy)]
pub(super) enum FaceEvent {
    Created = 1,
    Destroyed = 2,
    Up = 3,
    Down = 4,
}

#[derive(Debug, Default)]
pub(super) struct FaceEvents {
    /// Encoded, oldest first.
    kept: VecDeque<Vec<u8>>,
    /// The sequence number of the first one.
    first: u64,
    /// New faces. Their events are encoded later, once the driver has filled in their profiles.
    created: Vec<FaceId>,
    /// The latest Interest of each face.
    subscribers: HashMap<FaceId, Subscriber>,
}

#[derive(Debug)]
struct Subscriber {
    requester: Requester,
    wanted: u64,
    expiry: Instant,
}

impl FaceEvents {
    pub(super) fn handle_creation(&mut self, face: FaceId) {
        self.created.push(face);
    }

    fn packet(&self, sequence: u64) -> Option<Data> {
        let event = self.kept.get(sequence.checked_sub(self.first)?.try_into().ok()?)?;
        let data = Data::builder(prefix().with_sequence(sequence));
        Some(data.freshness(Duration::from_secs(1)).content(event).digest())
    }
}

impl Forwarder {
    /// Does nothing if there is no such face.
    pub(super) fn record_face_event(&mut self, event: FaceEvent, id: FaceId) {
        self.record_creations();
        let Some(face) = self.any_face(id) else { return };
        let mut content = Vec::new();
        put_face_event(&mut content, event as u64, id, face);
        let events = &mut self.face_events;
        if events.kept.len() == KEPT_EVENTS {
            events.kept.pop_front();
            events.first += 1;
        }
        events.kept.push_back(content);
    }

    /// The event that `interest` waits for, if it is for one. The bare prefix asks for the next.
    pub(super) fn wanted_event(&mut self, interest: &Interest) -> Option<u64> {
        let mut rest = interest.name().after(&prefix())?;
        self.record_creations();
        let next = self.face_events.first + self.face_events.kept.len() as u64;
        match (rest.next(), rest.next()) {
            (None, _) => interest.can_be_prefix().then_some(next),
            (Some(last), None) => last.number(types::SEQUENCE_NUM),
            _ => None,
        }
    }

    /// Sends the event, or holds the Interest until there is one.
    pub(super) fn subscribe(
        &mut self,
        now: Instant,
        requester: Requester,
        wanted: u64,
        lifetime: Duration,
        links: &mut impl Links,
    ) {
        let expiry = now + lifetime.min(MAX_WAIT);
        self.notify(Subscriber { requester, wanted, expiry }, links);
    }

    pub(super) fn time_face_events(&mut self, now: Instant, links: &mut impl Links) {
        self.record_creations();
        for (face, subscriber) in mem::take(&mut self.face_events.subscribers) {
            if now < subscriber.expiry && self.faces.0.contains_key(&face) {
                self.notify(subscriber, links);
            }
        }
    }

    fn notify(&mut self, subscriber: Subscriber, links: &mut impl Links) {
        if let Some(event) = self.face_events.packet(subscriber.wanted) {
            self.send_answer(subscriber.requester, event, links);
        } else {
            self.face_events.subscribers.insert(subscriber.requester.face, subscriber);
        }
    }

    fn record_creations(&mut self) {
        for face in mem::take(&mut self.face_events.created) {
            self.record_face_event(FaceEvent::Created, face);
        }
    }
}

fn prefix() -> Name {
    PREFIX.map(Component::generic).into_iter().collect()
}
