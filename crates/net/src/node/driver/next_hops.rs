//! Keeps a node connected to the forwarders that its static routes lead to.

use std::io;
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use ndnseal_forwarder::{FaceId, RouteError, Scope};

use super::{Driver, Source};
use crate::dialer::Dialer;
use crate::link::Role;
use crate::node::Route;
use crate::{FaceUri, Transport};

/// A forwarder that static routes lead to.
pub(super) struct NextHop {
    uri: FaceUri,
    routes: Vec<Route>,
    state: State,
    waker: Waker,
}

enum State {
    Up { face: FaceId, since: Instant },
    Connecting(Dialer),
}

impl Driver {
    /// `transport` is the outcome of a first attempt to connect.
    pub(super) fn add_route(
        &mut self,
        route: Route,
        uri: FaceUri,
        transport: Option<Transport>,
    ) -> Result<(), RouteError> {
        let known = self.next_hops.iter().position(|hop| hop.uri == uri);
        let index = known.unwrap_or(self.next_hops.len());
        if known.is_none() {
            let state = State::Connecting(Dialer::new(uri.clone()));
            let waker = self.ready.waker(Source::NextHop(index));
            self.next_hops.push(NextHop { uri, routes: Vec::new(), state, waker });
        }
        if let (State::Connecting(_), Some(transport)) = (&self.next_hops[index].state, transport) {
            self.next_hop_up(index, transport);
        }
        let hop = &mut self.next_hops[index];
        if let State::Up { face, .. } = hop.state {
            self.forwarder.add_route(&route.prefix, face, route.cost)?;
        }
        hop.routes.push(route);
        Ok(())
    }

    pub(super) fn serve_next_hop(&mut self, index: usize) {
        let NextHop { uri, state, waker, .. } = &mut self.next_hops[index];
        let State::Connecting(dialer) = state else { return };
        match dialer.poll_attempt(&mut Context::from_waker(waker)) {
            Poll::Ready(Ok(transport)) => self.next_hop_up(index, transport),
            Poll::Ready(Err(error)) => {
                tracing::trace!(%uri, %error, "cannot connect yet");
                waker.wake_by_ref();
            }
            Poll::Pending => {}
        }
    }

    /// Starts to reconnect, if `closed` was the face of a next hop.
    pub(super) fn handle_closed_next_hop(&mut self, closed: FaceId, error: &io::Error) {
        for hop in &mut self.next_hops {
            if let State::Up { face, since } = hop.state
                && face == closed
            {
                tracing::warn!(uri = %hop.uri, %error, "next hop is down");
                let lasted = self.queues.now - since;
                hop.state = State::Connecting(Dialer::after_break(hop.uri.clone(), lasted));
                hop.waker.wake_by_ref();
            }
        }
    }

    fn next_hop_up(&mut self, index: usize, transport: Transport) {
        // Another forwarder is never local, even on this host: `/localhost` must not leak to it.
        let face = self.open(Transport { scope: Scope::NonLocal, ..transport }, Role::Caller);
        let hop = &mut self.next_hops[index];
        tracing::info!(%face, uri = %hop.uri, "next hop is up");
        hop.state = State::Up { face, since: self.queues.now };
        for Route { prefix, cost } in &hop.routes {
            if let Err(error) = self.forwarder.add_route(prefix, face, *cost) {
                tracing::warn!(%prefix, uri = %hop.uri, %error, "route not restored");
            }
        }
    }
}
