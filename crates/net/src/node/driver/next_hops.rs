//! The faces that a node opens itself, for its static routes and for operators.

use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};
use std::{io, mem};

use ndnseal_forwarder::{Creation, FaceId, FaceRequest, NewFace, Persistency, RouteError, Scope};
use ndnseal_packet::Name;

use super::{Driver, WakeSource};
use crate::dialer::Dialer;
use crate::link::{Role, silence};
use crate::uri::Address;
use crate::{FaceUri, Transport};

/// How long an operator is kept waiting for a first connection. `nfdc` gives up after 4 s.
const CREATE_WITHIN: Duration = Duration::from_secs(3);

/// How long a stream must last before the log calls it up. A full peer accepts and closes at once.
const UP_AFTER: Duration = Duration::from_secs(1);

/// Another forwarder. Its face is suspended while there is no connection.
pub(super) struct NextHop {
    uri: FaceUri,
    state: Connection,
    waker: Waker,
    /// The command that waits for the first attempt, and until when.
    asked: Option<(NewFace, Instant)>,
    breaks: usize,
    /// What the log last said. A new connection changes this only once it has shown that it works.
    is_reported_down: bool,
}

enum Connection {
    Up { since: Instant },
    Connecting(Dialer),
}

impl Driver {
    /// `transport` is the outcome of a first attempt to connect.
    pub(in crate::node) fn add_route(
        &mut self,
        prefix: &Name,
        cost: u64,
        uri: FaceUri,
        transport: Option<Transport>,
    ) -> Result<(), RouteError> {
        let face = self.permanent_next_hop(uri);
        if let (Connection::Connecting(_), Some(transport)) =
            (&self.next_hops[&face].state, transport)
        {
            self.next_hop_up(face, transport);
        }
        self.forwarder.add_route(prefix, face, cost)
    }

    /// The face to `uri`, which is made if there is none.
    pub(super) fn permanent_next_hop(&mut self, uri: FaceUri) -> FaceId {
        let face = self.next_hop_at(&uri).unwrap_or_else(|| self.add_next_hop(uri, None));
        self.set_persistency(face, Persistency::Permanent);
        face
    }

    #[inline]
    pub(super) fn serve_face_requests(&mut self) {
        while let Some(request) = self.forwarder.poll_face_request() {
            match request {
                FaceRequest::Create(asked) => self.create(asked),
                FaceRequest::Destroy(face) => self.destroy(face),
                _ => {}
            }
            self.flush();
        }
    }

    pub(super) fn serve_next_hop(&mut self, face: FaceId) {
        let Some(NextHop { state: Connection::Connecting(dialer), waker, .. }) =
            self.next_hops.get_mut(&face)
        else {
            return;
        };
        match dialer.poll_attempt(&mut Context::from_waker(waker)) {
            Poll::Ready(Ok(transport)) => self.next_hop_up(face, transport),
            Poll::Ready(Err(error)) => {
                waker.wake_by_ref();
                self.handle_failed_attempt(face, &error);
            }
            Poll::Pending => {}
        }
    }

    pub(super) fn tick_next_hops(&mut self) {
        let now = self.queues.now;
        let is_overdue = |hop: &NextHop| hop.asked.as_ref().is_some_and(|(_, until)| *until <= now);
        let overdue = self.next_hops.iter().filter(|(_, hop)| is_overdue(hop));
        for face in overdue.map(|(&face, _)| face).collect::<Vec<_>>() {
            self.handle_failed_attempt(face, &io::ErrorKind::TimedOut.into());
        }
        for face in self.next_hops.keys().copied().collect::<Vec<_>>() {
            self.check_connection(face);
        }
    }

    /// Logs a next hop that is back, and dials a permanent one again if it has fallen silent.
    fn check_connection(&mut self, face: FaceId) {
        let now = self.queues.now;
        let (Some(hop), Some(queue)) = (self.next_hops.get_mut(&face), self.queues.get_mut(face))
        else {
            return;
        };
        let Connection::Up { since } = hop.state else { return };
        let status = queue.link.status();
        let acknowledges = status.is_some_and(|status| status.is_reliable);
        let works = status.map_or(since + UP_AFTER <= now, |it| acknowledges || it.received > 0);
        if works && mem::take(&mut hop.is_reported_down) {
            tracing::info!(%face, uri = %hop.uri, "next hop is up");
        }
        // From a listener's port to a fixed address, a new link would be just the same. So only a
        // peer that is known to answer is called down.
        if queue.link.dead_at().is_some_and(|at| at <= now)
            && (acknowledges || !hop.uri.has_ip_address() || !self.udp_peers.contains(face))
            && self.is_permanent(face)
        {
            self.close(face, &silence());
        }
    }

    /// Starts to reconnect, if `face` is that of a permanent next hop. Returns false if it must close.
    pub(super) fn reconnect(&mut self, face: FaceId, error: &io::Error) -> bool {
        let is_permanent = self.is_permanent(face);
        let Some(hop) = self.next_hops.get_mut(&face) else { return false };
        if let Connection::Up { since } = hop.state {
            if !mem::replace(&mut hop.is_reported_down, true) {
                tracing::warn!(uri = %hop.uri, %error, "next hop is down");
            }
            hop.breaks = hop.breaks.wrapping_add(1);
            let lasted = self.queues.now - since;
            hop.state =
                Connection::Connecting(Dialer::after_break(hop.uri.clone(), lasted, hop.breaks));
            hop.waker.wake_by_ref();
        }
        is_permanent
    }

    fn create(&mut self, asked: NewFace) {
        let uri = match self.check_creation(&asked) {
            Ok(uri) => uri,
            Err(answer) => return self.forwarder.answer_creation(asked, answer, &mut self.queues),
        };
        let face = self.add_next_hop(uri, asked.mtu);
        self.set_persistency(face, asked.persistency);
        if let Some(hop) = self.next_hops.get_mut(&face) {
            hop.asked = Some((asked, self.queues.now + CREATE_WITHIN));
        }
    }

    fn check_creation(&self, asked: &NewFace) -> Result<FaceUri, Creation> {
        let unsupported = |why: &str| Creation::Unsupported(why.into());
        // Connecting to a Unix socket would let any operator act as the forwarder's user.
        let uri = asked
            .uri
            .parse::<FaceUri>()
            .ok()
            .filter(|it| matches!(it.0, Address::Tcp(_) | Address::Udp(_)));
        let uri = uri.ok_or_else(|| unsupported("write tcp://host:port or udp://host:port"))?;
        if asked.mtu.is_some() && !uri.is_udp() {
            return Err(unsupported("only a UDP face has an MTU"));
        }
        if let Some(face) = self.next_hop_at(&uri).or(self.forwarder.find_face(&uri.canonical())) {
            return Err(Creation::Exists(face));
        }
        if self.queues.len().max(self.next_hops.len()) >= self.max_faces {
            return Err(Creation::Failed("the limit on faces is reached".into()));
        }
        Ok(uri)
    }

    fn destroy(&mut self, face: FaceId) {
        tracing::info!(%face, "face destroyed");
        self.answer_operator(face, Creation::Failed("the face was destroyed".into()));
        self.next_hops.remove(&face);
        self.close(face, &io::ErrorKind::ConnectionAborted.into());
    }

    fn next_hop_at(&self, uri: &FaceUri) -> Option<FaceId> {
        let canonical = uri.canonical();
        self.next_hops
            .iter()
            .find(|(_, hop)| hop.uri.canonical() == canonical)
            .map(|(&face, _)| face)
    }

    fn add_next_hop(&mut self, uri: FaceUri, mtu: Option<usize>) -> FaceId {
        // Another forwarder is never local, even on this host: `/localhost` must not leak to it.
        let face = self.forwarder.add_face(uri.to_string(), Scope::NonLocal);
        if let Some(profile) = self.forwarder.profile_mut(face) {
            profile.remote_uri = uri.canonical();
            profile.local_uri = "null://".into();
            profile.is_datagram = uri.is_udp();
            profile.mtu = mtu.or(self.settings.mtu).filter(|_| uri.is_udp());
        }
        self.forwarder.suspend_face(self.queues.now, face, &mut self.queues);
        let state = Connection::Connecting(Dialer::new(uri.clone()));
        let waker = self.ready.waker(WakeSource::NextHop(face));
        self.next_hops.insert(
            face,
            NextHop { uri, state, waker, asked: None, breaks: 0, is_reported_down: false },
        );
        face
    }

    fn next_hop_up(&mut self, face: FaceId, transport: Transport) {
        let Some(hop) = self.next_hops.get_mut(&face) else { return };
        if !hop.is_reported_down {
            tracing::info!(%face, uri = %hop.uri, "next hop is up");
        }
        hop.state = Connection::Up { since: self.queues.now };
        let transport = self.share_port(face, transport);
        self.forwarder.resume_face(face);
        self.connect(face, transport, Role::Caller);
        self.restart_registrations(face);
        self.answer_operator(face, Creation::Created(face));
    }

    fn handle_failed_attempt(&mut self, face: FaceId, error: &io::Error) {
        tracing::trace!(%face, %error, "cannot connect yet");
        if self.is_permanent(face) {
            return self.answer_operator(face, Creation::Created(face));
        }
        self.answer_operator(face, Creation::Failed(format!("cannot connect: {error}")));
        self.close(face, error);
    }

    fn answer_operator(&mut self, face: FaceId, creation: Creation) {
        if let Some((asked, _)) = self.next_hops.get_mut(&face).and_then(|hop| hop.asked.take()) {
            self.forwarder.answer_creation(asked, creation, &mut self.queues);
        }
    }

    fn is_permanent(&self, face: FaceId) -> bool {
        self.forwarder.profile(face).is_some_and(|it| it.persistency == Persistency::Permanent)
    }

    pub(super) fn set_persistency(&mut self, face: FaceId, persistency: Persistency) {
        if let Some(profile) = self.forwarder.profile_mut(face) {
            profile.persistency = persistency;
        }
    }
}
