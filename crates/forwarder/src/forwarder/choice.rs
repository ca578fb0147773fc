//! The strategies' part of the outgoing Interest pipeline: which next hops are asked.

use ndnseal_packet::{Interest, NackReason};

use super::discovery::InterestOrigin;
use super::pipelines::is_localhost;
use super::{Forwarder, hints};
use crate::key::Keys;
use crate::pit::Slot;
use crate::topic::{Part, Topic};
use crate::{Links, Scope, Strategy};

const LOCALHOP: &[u8] = b"\x08\x08localhop";

/// Whether an Interest may go to an upstream that it has been to before.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Upstreams {
    Any,
    Untried,
}

impl Forwarder {
    /// Fills `self.chosen` with at least one face, or says why there is none.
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
        self.find_next_hops(from, interest, keys);
        let entry = &self.pit[slot];
        let mut reason = NackReason::NO_ROUTE;
        self.chosen.clear();
        for hop in &self.hops {
            if upstreams == Upstreams::Untried && entry.out_record(hop.face).is_some() {
                continue;
            }
            if links.has_room(hop.face) {
                self.chosen.push(hop.face);
            } else {
                reason = NackReason::CONGESTION;
            }
        }
        if self.chosen.is_empty() {
            return Err(reason);
        }
        if self.hops.len() > 1 {
            self.narrow(from, slot, interest, keys, upstreams);
        }
        Ok(())
    }

    /// Fills `self.hops`.
    #[inline]
    fn find_next_hops(&mut self, from: InterestOrigin, interest: &Interest, keys: Keys) {
        let faces = &self.faces.0;
        let is_local = |face| faces.get(&face).is_none_or(|face| face.scope == Scope::Local);
        let must_stay_local = interest.hop_limit() == Some(0)
            || is_localhost(interest.name())
            || interest.name().value().starts_with(LOCALHOP) && !is_local(from.downstream);
        let may_use = |face| face != from.downstream && (!must_stay_local || is_local(face));
        if interest.has_forwarding_hint() {
            hints::follow(interest, &self.fib, &self.hasher, may_use, &mut self.hops);
        } else {
            self.fib.next_hops(keys, may_use, &mut self.hops);
        }
    }

    /// Leaves in `self.chosen` what the strategy picks from it.
    fn narrow(
        &mut self,
        from: InterestOrigin,
        slot: Slot,
        interest: &Interest,
        keys: Keys,
        upstreams: Upstreams,
    ) {
        let may_matter = keys.has_keyword() || self.discovery.knows_holders();
        let topic = if may_matter { Topic::of(interest.name(), keys) } else { None };
        if let Some(Topic { prefix, part: Part::Discovery { question }, .. }) = topic
            && question == keys.full().hash
        {
            if upstreams == Upstreams::Any {
                self.discovery.start_poll(from, prefix, question, &self.chosen);
            }
            return;
        }
        let preferred = topic.map(|topic| self.discovery.preferred(from, topic));
        let avoided = |face| self.faces.0.get(&face).and_then(|it| it.avoided_until(from.now));
        let mut preferred = preferred.unwrap_or_default();
        if topic.is_some_and(|topic| topic.is_retry) {
            // A retry is meant to get past a forger, whatever versions that has named.
            preferred.retain(|face| avoided(*face).is_none());
        }
        if self.fib.strategy(keys) == Strategy::BestRoute {
            // Untried hops first: those with the version, by cost unless avoided. After those,
            // the one asked longest ago.
            let order = |face: &&_| {
                let last_asked = self.pit[slot].out_record(**face).map(|record| record.sent);
                (last_asked, !preferred.contains(*face), avoided(**face))
            };
            let best = self.chosen.iter().min_by_key(order).copied();
            // A retry at a hop that is not known to have the version may well be wasted.
            let holders = self.chosen.iter().filter(|face| preferred.contains(face));
            let holder = holders.min_by_key(order).copied();
            self.chosen.retain(|&face| Some(face) == best || Some(face) == holder);
        }
        if let Some(topic) = topic {
            self.discovery.handle_request(from.now, topic, &self.chosen);
        }
    }
}
