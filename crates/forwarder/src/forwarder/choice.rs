//! Which next hops an Interest goes to: those that the FIB allows and the strategy picks, and
//! others when those stay silent.

use std::time::Instant;

use ndnseal_packet::{Interest, NackReason, types};

use super::discovery::InterestOrigin;
use super::pipelines::is_localhost;
use super::{Forwarder, hints};
use crate::fib::NextHop;
use crate::key::Keys;
use crate::pit::Slot;
use crate::strategy::{Candidate, Health};
use crate::topic::{Part, Topic};
use crate::{FaceId, Links, Scope};

const LOCALHOP: &[u8] = b"\x08\x08localhop";

/// The upstreams that an Interest may go to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Upstreams {
    Any,
    /// Those that it has not been to.
    Untried,
    /// This one, whatever the FIB says.
    Only(FaceId),
}

impl Forwarder {
    /// Fills `self.choice` with at least one face, or says why there is none.
    #[inline]
    pub(super) fn choose(
        &mut self,
        from: InterestOrigin,
        slot: Slot,
        interest: &Interest,
        keys: Keys,
        upstreams: Upstreams,
        links: &impl Links,
    ) -> Result<(), NackReason> {
        let prefix = self.find_next_hops(from, interest, keys, upstreams);
        let has_alternatives = self.hops.len() > 1;
        let entry = &self.pit[slot];
        let mut reason = NackReason::NO_ROUTE;
        self.choice.sent.clear();
        self.choice.probed.clear();
        for hop in &self.hops {
            if upstreams == Upstreams::Untried && entry.out_record(hop.face).is_some() {
                continue;
            }
            if links.has_room(hop.face) {
                self.choice.sent.push(hop.face);
            } else {
                reason = NackReason::CONGESTION;
            }
        }
        if has_alternatives && !self.choice.sent.is_empty() {
            self.narrow(from, slot, interest, keys, upstreams, prefix);
        }
        if self.choice.sent.is_empty() { Err(reason) } else { Ok(()) }
    }

    /// Fills `self.hops`, and gives the hash of their prefix.
    #[inline]
    fn find_next_hops(
        &mut self,
        from: InterestOrigin,
        interest: &Interest,
        keys: Keys,
        upstreams: Upstreams,
    ) -> Option<u64> {
        let faces = &self.faces.0;
        let is_local = |face| faces.get(&face).is_none_or(|face| face.scope == Scope::Local);
        let must_stay_local = interest.hop_limit() == Some(0)
            || is_localhost(interest.name())
            || interest.name().value().starts_with(LOCALHOP) && !is_local(from.downstream);
        let may_use = |face| face != from.downstream && (!must_stay_local || is_local(face));
        if let Upstreams::Only(face) = upstreams {
            self.hops.clear();
            if faces.contains_key(&face) && may_use(face) {
                self.hops.push(NextHop { face, cost: 0 });
            }
            None
        } else if interest.has_forwarding_hint() {
            hints::follow(interest, &self.fib, &self.hasher, may_use, &mut self.hops)
        } else {
            self.fib.next_hops(keys, may_use, &mut self.hops)
        }
    }

    /// Leaves in `self.choice` what the strategy picks from it.
    fn narrow(
        &mut self,
        from: InterestOrigin,
        slot: Slot,
        interest: &Interest,
        keys: Keys,
        upstreams: Upstreams,
        prefix: Option<u64>,
    ) {
        let may_matter = keys.has_keyword() || self.discovery.knows_holders();
        let topic = if may_matter { Topic::of(interest.name(), keys) } else { None };
        if let Some(Topic { prefix, part: Part::Discovery { question }, .. }) = topic
            && question == keys.full().hash
        {
            if upstreams == Upstreams::Any {
                self.discovery.start_poll(from, prefix, question, &self.choice.sent);
            }
            return;
        }
        let strategy = self.fib.strategy(keys);
        let prefix = prefix.filter(|_| self.strategies.get_mut(strategy).expects_answers());
        self.list_candidates(from, slot, prefix, topic);
        // An Interest with parameters may be a command, or a step of a conversation with one
        // producer. So it is never copied, and load does not move it.
        let is_command = keys.ends_with(types::PARAMETERS_DIGEST);
        self.pit[slot].measured = prefix.filter(|_| !is_command);
        if is_command {
            for hop in &mut self.candidates {
                hop.round_trip = None;
                hop.health = if hop.health < Health::Failed { Health::Unknown } else { hop.health };
            }
        }

        self.choice.sent.clear();
        self.strategies.get_mut(strategy).choose(interest, &self.candidates, &mut self.choice);
        // A strategy may have kept a candidate of another Interest, whose scope was wider.
        let is_candidate = |face: &FaceId| self.candidates.iter().any(|hop| hop.face == *face);
        self.choice.sent.retain(is_candidate);
        self.choice.probed.retain(|face| !is_command && is_candidate(face));
        if let Some(topic) = topic {
            self.discovery.handle_request(from.now, topic, &self.choice.sent);
        }
    }

    /// Fills `self.candidates` with what is known of the faces in `self.choice`.
    fn list_candidates(
        &mut self,
        from: InterestOrigin,
        slot: Slot,
        prefix: Option<u64>,
        topic: Option<Topic>,
    ) {
        let holders = topic.map(|topic| self.discovery.preferred(from, topic)).unwrap_or_default();
        let entry = &self.pit[slot];
        self.candidates.clear();
        for hop in self.hops.iter().filter(|hop| self.choice.sent.contains(&hop.face)) {
            let mut candidate = Candidate {
                face: hop.face,
                cost: hop.cost,
                health: Health::Unknown,
                pending: 0,
                round_trip: None,
                last_try: entry.out_record(hop.face).map(|record| record.sent),
                has_version: holders.contains(&hop.face),
                is_probe_due: false,
            };
            if let Some(prefix) = prefix {
                self.measurements.describe(from.now, prefix, &mut candidate);
            }
            if self.faces.0.get(&hop.face).is_some_and(|face| face.is_avoided(from.now)) {
                candidate.health = Health::Forging;
            }
            // A retry is meant to get past a bad next hop, whatever versions that has named.
            if candidate.health >= Health::Failed && topic.is_some_and(|topic| topic.is_retry) {
                candidate.has_version = false;
            }
            self.candidates.push(candidate);
        }
    }

    /// Logs the next hops that have failed or recovered, and finds others for what waits on them.
    pub(super) fn reroute(&mut self, now: Instant, links: &mut impl Links) {
        if self.measurements.is_empty() {
            return;
        }
        self.measurements.handle_tick(now, |(prefix, face), health| {
            let (Some(prefix), Some(state)) = (self.fib.prefix_of(prefix), self.faces.0.get(&face))
            else {
                return;
            };
            if health == Health::Failed {
                tracing::warn!(%prefix, %face, uri = %state.uri, "route has stopped answering");
            } else {
                tracing::info!(%prefix, %face, uri = %state.uri, "route answers again");
            }
        });
        let mut stuck = self.pit.slots();
        stuck.retain(|&slot| {
            let entry = &self.pit[slot];
            entry.measured.is_some_and(|prefix| self.measurements.count_pending(now, prefix, entry))
        });
        // Oldest first, or the consumer would take the earlier ones for lost.
        stuck.sort_by_key(|&slot| self.pit[slot].out_records.first().map(|record| record.sent));
        for slot in stuck {
            self.pit[slot].is_rerouted = true;
            let nonce = self.random.u32(..);
            self.counters.rerouted += u64::from(self.ask_untried_as(now, slot, Some(nonce), links));
        }
    }
}
