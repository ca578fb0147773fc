//! Tells the routing daemon, which is whoever registered `/localhost/nlsr`, of exposed prefixes.
//!
//! The FIB is compared with what the daemon was told, so a route can end in any way without a
//! hook, and a daemon that starts late hears of everything.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use ndnseal_packet::{Component, Data, Interest, Name};

use super::Forwarder;
use crate::fib::Fib;
use crate::key::Scratch;
use crate::management::{Response, readvertise_command};
use crate::{FaceId, Links, Scope};

const MAX_IN_FLIGHT: usize = 32;

/// How long a command waits for its answer, and a failed one for its next try.
const RETRY_AFTER: Duration = Duration::from_secs(2);

/// NFD repeats its commands this often.
const REFRESH_EVERY: Duration = Duration::from_secs(3600);

#[derive(Debug, Default)]
pub(super) struct Readvertiser(Option<Router>);

#[derive(Debug)]
struct Router {
    face: FaceId,
    /// The prefixes that it may know, each with its cost if it has confirmed that.
    told: BTreeMap<Name, Option<u64>>,
    /// Withdrawals come first, so that `told` cannot outgrow the FIB by much.
    queue: VecDeque<Change>,
    /// By the name of the command, with the time of sending.
    in_flight: Vec<(Name, Change, Instant)>,
    /// The FIB's count of changes at the last comparison.
    compared: Option<u64>,
    paused_until: Instant,
    next_refresh: Instant,
}

/// A prefix and its cost, or `None` to withdraw it.
type Change = (Name, Option<u64>);

impl Forwarder {
    pub(super) fn readvertise(&mut self, now: Instant, links: &mut impl Links) {
        let face = self.router_face();
        if self.readvertiser.0.as_ref().map(|router| router.face) != face {
            self.readvertiser.0 = face.map(|face| Router::new(now, face));
        }
        if let Some(router) = &mut self.readvertiser.0 {
            router.handle_time(now, &self.fib);
            self.send_changes(now, links);
        }
    }

    /// Takes Data that no PIT entry wants, if it is the routing daemon's answer to a command.
    pub(super) fn take_router_answer(
        &mut self,
        now: Instant,
        from: FaceId,
        data: &Data,
        links: &mut impl Links,
    ) -> bool {
        let router = self.readvertiser.0.as_mut().filter(|router| router.face == from);
        let is_taken = router.is_some_and(|router| router.handle_answer(now, data));
        if is_taken {
            self.send_changes(now, links);
        }
        is_taken
    }

    fn router_face(&self) -> Option<FaceId> {
        let prefix: Name =
            [Component::generic(b"localhost"), Component::generic(b"nlsr")].into_iter().collect();
        let entry = self.fib.get(self.hasher.keys(&prefix, &mut Scratch::new()).full())?;
        let is_local =
            |face: &FaceId| self.faces.0.get(face).is_some_and(|it| it.scope == Scope::Local);
        entry.routes.iter().map(|route| route.face).find(is_local)
    }

    fn send_changes(&mut self, now: Instant, links: &mut impl Links) {
        let Some(router) = &mut self.readvertiser.0 else { return };
        while router.in_flight.len() < MAX_IN_FLIGHT
            && let Some((prefix, cost)) = router.queue.pop_front()
        {
            // ndnd insists on a parameters digest at the end of the name.
            let command = Interest::builder(readvertise_command(&prefix, cost))
                .must_be_fresh()
                .nonce(self.random.u32(..))
                .lifetime(RETRY_AFTER)
                .build_with_parameters(&[]);
            router.told.insert(prefix.clone(), None);
            router.in_flight.push((command.name().clone(), (prefix, cost), now));
            self.faces.send(router.face, FaceId::INTERNAL, command.into(), links);
        }
    }
}

impl Router {
    fn new(now: Instant, face: FaceId) -> Self {
        Self {
            face,
            told: BTreeMap::new(),
            queue: VecDeque::new(),
            in_flight: Vec::new(),
            compared: None,
            paused_until: now,
            next_refresh: now + REFRESH_EVERY,
        }
    }

    fn handle_time(&mut self, now: Instant, fib: &Fib) {
        if self.in_flight.first().is_some_and(|&(.., sent)| sent + RETRY_AFTER <= now) {
            self.in_flight.clear();
            self.queue.clear();
            self.compared = None;
        }
        if self.next_refresh <= now {
            self.next_refresh = now + REFRESH_EVERY;
            self.told.values_mut().for_each(|cost| *cost = None);
            self.compared = None;
        }
        let is_idle = self.in_flight.is_empty() && self.paused_until <= now;
        if is_idle && self.compared != Some(fib.exposure_changes) {
            self.compare(fib);
        }
    }

    fn compare(&mut self, fib: &Fib) {
        self.compared = Some(fib.exposure_changes);
        let exposed = fib.entries().filter_map(|entry| {
            let cheapest = entry.routes.iter().find(|route| route.is_exposed())?;
            Some((entry.prefix(), Some(cheapest.cost)))
        });
        let exposed: BTreeMap<_, _> = exposed.collect();
        let gone = self.told.keys().filter(|prefix| !exposed.contains_key(prefix));
        self.queue = gone.map(|prefix| (prefix.clone(), None)).collect();
        self.queue.extend(
            exposed.into_iter().filter(|(prefix, cost)| self.told.get(prefix) != Some(cost)),
        );
    }

    fn handle_answer(&mut self, now: Instant, data: &Data) -> bool {
        let Some(index) = self.in_flight.iter().position(|(name, ..)| name == data.name()) else {
            return false;
        };
        let (_, (prefix, cost), _) = self.in_flight.remove(index);
        let code = Response::decode(data.content()).map(|response| response.code).ok();
        if cost.is_none() {
            // A daemon that refuses a withdrawal does not have the prefix.
            self.told.remove(&prefix);
        } else if code == Some(200) {
            self.told.insert(prefix, cost);
        } else {
            tracing::debug!(%prefix, code, "the routing daemon refused a prefix");
            self.compared = None;
            self.paused_until = now + RETRY_AFTER;
        }
        true
    }
}
