//! The life of a face and of its routes. A permanent face that is down is kept apart from those
//! that carry packets, so that no pipeline has to ask which it is.

use std::collections::BTreeMap;
use std::time::Instant;

use ndnseal_packet::{NackReason, Name};

use super::Forwarder;
use super::face_events::FaceEvent;
use crate::face::Face;
use crate::fib::Route;
use crate::key::Scratch;
use crate::{FaceId, FaceProfile, Links, RouteError, Scope, Traffic};

/// Routes that can be given to a face while it is down: about what the default table holds.
const MAX_SUSPENDED_ROUTES: usize = 65_536;

/// A face that is down, with its routes by prefix and origin.
#[derive(Debug)]
pub(super) struct Suspended {
    face: Face,
    routes: BTreeMap<(Name, u16), Route>,
}

impl Forwarder {
    /// Opens a face. `uri` is only shown in logs and status.
    pub fn add_face(&mut self, uri: impl Into<String>, scope: Scope) -> FaceId {
        let id = self.next_face;
        self.next_face.0 += 1;
        self.faces.0.insert(id, Face::new(uri.into(), scope));
        self.face_events.handle_creation(id);
        id
    }

    /// Closes a face and drops its routes. Interests that waited on it go to another next hop,
    /// or are Nacked.
    pub fn remove_face(&mut self, now: Instant, face: FaceId, links: &mut impl Links) {
        self.record_face_event(FaceEvent::Destroyed, face);
        let suspended = self.suspended.remove(&face).map(|suspended| suspended.face);
        if let Some(closed) = suspended.or_else(|| self.detach_face(now, face, links)) {
            self.past_received = self.past_received.plus(closed.received);
            self.past_sent = self.past_sent.plus(closed.sent);
        }
    }

    /// As [`remove_face`](Self::remove_face), but the face keeps its number, and gets its routes
    /// back when it is [resumed](Self::resume_face). Operators can still see and change both.
    ///
    /// ```
    /// use std::time::Instant;
    ///
    /// use ndnseal_forwarder::{Config, Forwarder, Scope};
    ///
    /// let mut forwarder = Forwarder::new(Config::default());
    /// let uplink = forwarder.add_face("uplink", Scope::NonLocal);
    /// forwarder.add_route(&"/example".parse()?, uplink, 0)?;
    ///
    /// forwarder.suspend_face(Instant::now(), uplink, &mut Vec::new());
    /// assert!(forwarder.status().routes.is_empty());
    /// forwarder.resume_face(uplink);
    /// assert_eq!(forwarder.status().routes.len(), 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn suspend_face(&mut self, now: Instant, id: FaceId, links: &mut impl Links) {
        let mut routes = BTreeMap::new();
        for entry in self.fib.entries() {
            // The next peer at that address must show a certificate of its own.
            for route in entry.routes.iter().filter(|it| it.face == id && it.registrant.is_none()) {
                routes.insert((entry.prefix(), route.origin), *route);
            }
        }
        if let Some(mut face) = self.detach_face(now, id, links) {
            face.forget_link();
            self.suspended.insert(id, Suspended { face, routes });
            self.record_face_event(FaceEvent::Down, id);
        }
    }

    /// Undoes [`suspend_face`](Self::suspend_face).
    pub fn resume_face(&mut self, id: FaceId) {
        let Some(Suspended { face, routes }) = self.suspended.remove(&id) else { return };
        self.faces.0.insert(id, face);
        self.record_face_event(FaceEvent::Up, id);
        for ((prefix, _), route) in routes {
            if let Err(error) = self.insert_route(&prefix, route) {
                tracing::warn!(%prefix, face = %id, %error, "route not restored");
            }
        }
    }

    /// What management knows of a face.
    pub fn profile(&self, face: FaceId) -> Option<&FaceProfile> {
        self.any_face(face).map(|face| &*face.profile)
    }

    /// The same, for the driver to fill in.
    pub fn profile_mut(&mut self, face: FaceId) -> Option<&mut FaceProfile> {
        self.any_face_mut(face).map(|face| &mut *face.profile)
    }

    /// The oldest face that was opened with `uri`, or has it as its remote URI.
    pub fn find_face(&self, uri: &str) -> Option<FaceId> {
        self.all_faces().filter(|(_, face)| face.leads_to(uri.as_bytes())).map(|(id, _)| id).min()
    }

    /// Routes `prefix` to `face`, or changes the cost of that route. Longer prefixes that have
    /// routes of their own do not inherit it.
    pub fn add_route(&mut self, prefix: &Name, face: FaceId, cost: u64) -> Result<(), RouteError> {
        self.insert_route(prefix, Route::fixed(face, cost))
    }

    /// Removes the routes of `prefix` to `face`, if there are any.
    pub fn remove_route(&mut self, prefix: &Name, face: FaceId) {
        self.remove_routes(prefix, face, |_| true);
    }

    pub(super) fn insert_route(&mut self, prefix: &Name, route: Route) -> Result<(), RouteError> {
        if let Some(Suspended { routes, .. }) = self.suspended.get_mut(&route.face) {
            if routes.len() >= MAX_SUSPENDED_ROUTES {
                return Err(RouteError::TableFull);
            }
            routes.insert((prefix.detached(), route.origin), route);
            return Ok(());
        }
        self.faces.0.get_mut(&route.face).ok_or(RouteError::NoSuchFace)?.has_routes = true;
        self.fib.add_route(self.hasher.keys(prefix, &mut Scratch::new()), route)
    }

    pub(super) fn remove_routes(
        &mut self,
        prefix: &Name,
        face: FaceId,
        is_meant: impl Fn(&Route) -> bool,
    ) {
        if let Some(Suspended { routes, .. }) = self.suspended.get_mut(&face) {
            routes.retain(|(other, _), route| other != prefix || !is_meant(route));
        }
        let mut scratch = Scratch::new();
        let key = self.hasher.keys(prefix, &mut scratch).full();
        self.fib.reduce(key, |entry| entry.routes.retain(|it| it.face != face || !is_meant(it)));
    }

    /// Whether `route` would replace one that is in effect.
    pub(super) fn has_route(&self, prefix: &Name, route: &Route) -> bool {
        let mut scratch = Scratch::new();
        let entry = self.fib.get(self.hasher.keys(prefix, &mut scratch).full());
        entry.is_some_and(|entry| entry.routes.iter().any(|old| route.replaces(old)))
    }

    pub(super) fn all_faces(&self) -> impl Iterator<Item = (FaceId, &Face)> {
        let suspended = self.suspended.iter().map(|(id, suspended)| (id, &suspended.face));
        self.faces.0.iter().chain(suspended).map(|(&id, face)| (id, face))
    }

    /// What all faces have ever received, and sent.
    pub(super) fn total_traffic(&self) -> (Traffic, Traffic) {
        let mut received = self.past_received;
        let mut sent = self.past_sent;
        for (_, face) in self.all_faces() {
            received = received.plus(face.received);
            sent = sent.plus(face.sent);
        }
        (received, sent)
    }

    pub(super) fn any_face(&self, face: FaceId) -> Option<&Face> {
        let suspended = || self.suspended.get(&face).map(|suspended| &suspended.face);
        self.faces.0.get(&face).or_else(suspended)
    }

    pub(super) fn any_face_mut(&mut self, face: FaceId) -> Option<&mut Face> {
        let suspended = self.suspended.get_mut(&face).map(|suspended| &mut suspended.face);
        self.faces.0.get_mut(&face).or(suspended)
    }

    pub(super) fn suspended_routes(&self) -> impl Iterator<Item = (&Name, &Route)> {
        let routes = self.suspended.values().flat_map(|suspended| &suspended.routes);
        routes.map(|((prefix, _), route)| (prefix, route))
    }

    /// Takes a face out of every table.
    fn detach_face(&mut self, now: Instant, face: FaceId, links: &mut impl Links) -> Option<Face> {
        let closed = self.faces.0.remove(&face)?;
        if closed.has_routes {
            self.fib.retain_routes(|route| route.face != face);
            self.measurements.handle_break(face);
        }
        if closed.received.interests == 0 && closed.sent.interests == 0 {
            return Some(closed);
        }
        for slot in self.pit.slots() {
            self.pit.retain_in_records(slot, |record| record.face != face);
            if self.pit[slot].in_records().is_empty() {
                self.finalize(slot);
            } else if self.pit[slot].out_record(face).is_some() {
                self.pit[slot].out_records.retain(|record| record.face != face);
                self.upstream_failed(now, slot, NackReason::NO_ROUTE, links);
            }
        }
        Some(closed)
    }
}
