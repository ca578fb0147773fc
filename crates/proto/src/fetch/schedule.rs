//! Which Interest a [`Transfer`] sends next, and to which source.

use std::collections::hash_map::Entry;
use std::time::Duration;

use bytes::BytesMut;
use ndnseal_packet::{Interest, InterestBuilder};
use ndnseal_security::Lookup;
use web_time::Instant;

use super::arrivals::Arrival;
use super::early::{Early, EarlySegments};
use super::flow::FlowHealth;
use super::peer::Peer;
use super::request::Budget;
use super::runs::is_piece;
use super::stats::Limit;
use super::transfer::{SegmentRequest, Transfer};

/// Forgeries of a segment after which stalled sources are tried for it too.
const DESPERATE_AFTER: u32 = 3;

/// What the transfers share while they take turns to send.
pub(super) struct SendContext<'a> {
    pub(super) now: Instant,
    /// Counts the turns.
    pub(super) number: &'a mut u64,
    pub(super) sources: &'a mut [Peer],
    pub(super) budget: Budget,
    pub(super) timeout: Duration,
    /// In bytes a second.
    pub(super) rate_limit: Option<f64>,
    pub(super) early: &'a mut EarlySegments,
    /// The memory that Interests are cut from.
    pub(super) arena: &'a mut BytesMut,
    pub(super) rng: &'a mut fastrand::Rng,
    pub(super) send: &'a mut dyn FnMut(usize, Interest),
}

impl Transfer {
    /// Sends what waits for no window: the pieces of retries, and probes of stalled sources.
    pub(super) fn send_unpaced(&mut self, turn: &mut SendContext) {
        self.runs.wait_ends = None;
        for (source, index, interest) in std::mem::take(&mut self.pieces) {
            self.emit(turn, source, index, interest);
        }
        let best = self.best_standing(turn.sources);
        for number in 0..self.flows.len() {
            let standing = self.flows[number].standing(&turn.sources[number]);
            if standing == FlowHealth::Stalled && best < standing {
                // What is left in flight is a last resort against forgeries, and may take its time.
                if self.flows[number].wants_probe() {
                    self.abandon_flow(number, turn.sources);
                }
                self.try_to_revive(turn, number);
            }
        }
    }

    /// Asks a stalled source for a segment that another owes, so that its silence delays nothing.
    fn try_to_revive(&mut self, turn: &mut SendContext, source: usize) {
        if !self.requests.is_empty()
            && self.flows[source].take_revival(turn.now)
            && let Some(&index) = self.requests.keys().filter(|&&key| !is_piece(key)).max()
        {
            let interest = Interest::builder(self.name_of(index)).nonce(turn.rng.u32(..));
            self.emit(turn, source, index, interest.build());
        }
    }

    /// The lowest goes first: each fetch gets as many Interests in flight as any other.
    pub(super) fn rank(&self) -> (usize, u64) {
        let in_flight: usize = self.flows.iter().map(|flow| flow.len()).sum();
        let active = self.fetches.values().filter(|fetch| fetch.is_active()).count();
        let last_turn = self.fetches.values().map(|fetch| fetch.last_turn).max();
        (in_flight / active.max(1), last_turn.unwrap_or(0))
    }

    /// Sends one Interest if it can, and returns the size of its answer.
    pub(super) fn send_next(&mut self, turn: &mut SendContext) -> Option<usize> {
        let (source, index) = match self.forged.front() {
            // Nothing else may take the room that a forged segment is waiting for.
            Some(index) => {
                let source = self.next_in_rotation(&self.requests[index], turn.sources)?;
                if !self.flows[source].has_room(turn.now, &turn.sources[source]) {
                    return None;
                }
                (source, self.forged.pop_front()?)
            }
            None => {
                let source = self.least_loaded(turn)?;
                (source, self.next_segment(turn, source)?)
            }
        };
        let is_first = self.requests[&index].times_asked == 0;
        if is_first && let Some(early) = turn.early.take(self.manifest().name(), index, source) {
            self.adopt(turn, index, early);
        } else {
            self.transmit(turn, source, index);
        }
        Some(self.size_of(index))
    }

    /// Takes an Interest that was sent with the manifest's for this transfer's own.
    fn adopt(&mut self, turn: &mut SendContext, index: u64, early: Early) {
        let Early { interest, source, sent, answer } = early;
        self.record(sent, &mut turn.sources[source], source, index, &interest);
        if let Some((now, data)) = answer {
            self.handle_frames(Arrival { now, source }, vec![(index, data.into())], turn.sources);
        }
    }

    /// Each answer makes room at the source that gave it, so load follows speed.
    fn least_loaded(&self, turn: &SendContext) -> Option<usize> {
        let best = self.best_standing(turn.sources);
        let usable = (0..self.flows.len()).filter(|&number| {
            let source = &turn.sources[number];
            let flow = &self.flows[number];
            flow.standing(source) == best && flow.has_room(turn.now, source)
        });
        usable.min_by_key(|&number| turn.sources[number].load())
    }

    /// A forged segment is asked of each source in turn, even of one that has forged before.
    fn next_in_rotation(&self, request: &SegmentRequest, sources: &[Peer]) -> Option<usize> {
        let standing = |number: usize| self.flows[number].standing(&sources[number]);
        let rotation = (1..=sources.len()).map(|step| (request.last_source + step) % sources.len());
        let connected = rotation.filter(|&number| standing(number) != FlowHealth::Disconnected);
        connected.min_by_key(|&number| {
            request.forgeries < DESPERATE_AFTER && standing(number) == FlowHealth::Stalled
        })
    }

    fn next_segment(&mut self, turn: &mut SendContext, source: usize) -> Option<u64> {
        // A head makes no probe, since some producers answer none.
        if !self.flows[source].is_silent()
            && let Some(head) = self.next_head(turn)
        {
            return Some(head);
        }
        // Repeating heads alone would never get a fetch to its segments.
        let repeats = self.flows[source].probes_by_repeating()
            && self.fetches.values().any(|fetch| fetch.outstanding > 0);
        if let Some(index) = self.lost.pop_first() {
            Some(index)
        } else if !repeats && let Some(index) = self.next_wanted(turn, source) {
            Some(index)
        } else if self.flows[source].is_silent() {
            self.flows[source].abandon_oldest(&mut turn.sources[source])
        } else {
            self.take_over(turn, source)
        }
    }

    /// Makes a request for the fetch whose turn it is. Those that exist are joined on the way.
    fn next_wanted(&mut self, turn: &mut SendContext, source: usize) -> Option<u64> {
        let size = self.manifest().segmentation().segment_size();
        loop {
            let ready = self.fetches.iter().filter(|(_, fetch)| {
                fetch.can_ask(&turn.budget) && !self.runs.holds_up(fetch, turn, source, size)
            });
            let (&serial, fetch) =
                ready.min_by_key(|(_, fetch)| (fetch.outstanding, fetch.last_turn))?;
            let new = match self.runs.reached_by(fetch) {
                Some(key) => {
                    self.open_run(key, serial, turn);
                    self.lost.pop_first()
                }
                None => self.request_next(serial, turn),
            };
            if new.is_some() {
                return new;
            }
        }
    }

    /// Makes or joins the request for the next segment of a fetch, and returns it if it is new.
    pub(super) fn request_next(&mut self, serial: u64, turn: &mut SendContext) -> Option<u64> {
        let fetch = self.fetches.get_mut(&serial)?;
        let index = fetch.advance()?;
        let entry = self.requests.entry(index);
        let is_new = matches!(entry, Entry::Vacant(_));
        let request = entry.or_default();
        if !request.fetches.contains(&serial) {
            request.fetches.push(serial);
            fetch.outstanding += 1;
            turn.budget.used += 1;
            *turn.number += 1;
            fetch.last_turn = *turn.number;
        }
        is_new.then_some(index)
    }

    /// With nothing new to ask for, an idle source relieves one that is much slower.
    fn take_over(&mut self, turn: &mut SendContext, idle: usize) -> Option<u64> {
        if self.flows[idle].len() > 0 {
            return None;
        }
        let age = self.flows[idle].rtt.timeout(turn.now, 0);
        let mut flows = self.flows.iter_mut().zip(turn.sources.iter_mut());
        flows.find_map(|(flow, source)| flow.abandon_overdue(turn.now, source, age))
    }

    fn transmit(&mut self, turn: &mut SendContext, source: usize, index: u64) {
        let interest = self.interest_for(turn, source, index).nonce(turn.rng.u32(..));
        let interest = super::outliving(interest, self.flows[source].rtt.slowest());
        let interest = interest.build_in(turn.arena);
        self.record(turn.now, &mut turn.sources[source], source, index, &interest);
        (turn.send)(source, interest);
    }

    /// Notes that `interest` went to `source`, which has this `number`, at the time `sent`.
    fn record(
        &mut self,
        sent: Instant,
        source: &mut Peer,
        number: usize,
        index: u64,
        interest: &Interest,
    ) {
        let bytes = self.size_of(index);
        self.runs.on_send(index, sent);
        let request = self.requests.get_mut(&index).expect("a request is made before it is sent");
        let repeats = request.times_asked;
        request.ticket = Some(self.flows[number].send(sent, source, index, bytes, repeats));
        request.times_asked = repeats.saturating_add(1);
        request.last_source = number;
        request.last_sent = Some(sent);
        request.nonce = interest.nonce().unwrap_or_default();
        self.count(index, |stats| {
            stats.retransmissions += u64::from(repeats > 0);
            stats.bytes_sent += interest.wire().len() as u64;
        });
    }

    fn interest_for(
        &mut self,
        turn: &mut SendContext,
        source: usize,
        index: u64,
    ) -> InterestBuilder {
        let segment = || self.manifest().name().as_name().with_segment_in(index, turn.arena);
        let name = self.runs.name_of(index).unwrap_or_else(segment);
        let request = self.requests.get_mut(&index).expect("a request is made before it is sent");
        request.retry = None;
        if let Some(position) = request.poisoned.iter().position(|&other| other == source) {
            request.poisoned.swap_remove(position);
            let prefix = self.verifier.manifest().name().prefix();
            let retry = Lookup::retry(prefix, name, turn.rng.u64(..));
            let first = retry.interests().pop().expect("a new lookup asks for its first piece");
            request.retry = Some(Box::new(retry));
            return first;
        }
        // ndnd drops a retransmission for 400 ms. With CanBePrefix it is another PIT entry's first
        // Interest. Plain ones take turns with it, since they make a forwarder try another hop.
        let is_its_turn = request.times_asked >= 2 && request.times_asked.is_multiple_of(2);
        if is_its_turn && self.flows[source].rtt.has_seen_loss() {
            Interest::builder(name).can_be_prefix()
        } else {
            Interest::builder(name)
        }
    }

    fn emit(&mut self, turn: &mut SendContext, source: usize, index: u64, interest: Interest) {
        let bytes = interest.wire().len() as u64;
        self.count(index, |stats| stats.bytes_sent += bytes);
        (turn.send)(source, interest);
    }

    /// What in the network holds this transfer back.
    pub(super) fn network_limit(&self, sources: &[Peer]) -> Limit {
        let flows = self.flows.iter().zip(sources);
        let working = flows.filter(|(flow, source)| source.is_connected && !flow.is_silent());
        let widest = working.max_by_key(|(_, source)| source.window());
        widest.map_or(Limit::Silence, |(_, source)| source.limit())
    }
}
