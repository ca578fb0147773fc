//! The verifying cache: what happens to Data under a trusted name before it satisfies anything.

use std::collections::VecDeque;
use std::mem;
use std::time::{Duration, Instant};

use ndnseal_packet::{Data, MAX_PACKET_LEN, NackReason};
use ndnseal_security::{
    Certificate, Error, PublicationName, Releases, Resolver, Role, Timestamp, Trust, VerifiedData,
    belongs_to_manifest,
};

use super::pipelines::Caching;
use super::runs::PassingRuns;
use super::{Arrival, Forwarder};
use crate::key::{Keys, Scratch};
use crate::publications::{Publications, Verdict, is_guarded};
use crate::{FaceId, Links, Scope};

/// Manifests being fetched at once.
const MAX_LOOKUPS: usize = 64;

/// Bytes of packets that wait for their manifests: above one consumer's window of 9 MB.
const MAX_HELD: usize = 16 << 20;
const HELD_PACKET_COST: usize = 2 * size_of::<Held>();

/// A look-up asks again after this much silence, and ends at the default InterestLifetime, when
/// nobody waits for the held packets any more.
const ASK_AGAIN_AFTER: Duration = Duration::from_millis(500);
const MAX_SILENCES: u32 = 8;

#[derive(Debug)]
pub(super) struct Verification {
    pub(super) trust: Trust,
    pub(super) time: Timestamp,
    pub(super) publications: Publications,
    pub(super) runs: PassingRuns,
    lookups: Vec<Lookup>,
    held_size: usize,
}

#[derive(Debug)]
struct Lookup {
    resolver: Resolver,
    held: Vec<Held>,
    /// The face that gave the resolver its latest packet.
    source: Option<FaceId>,
    ask_again: Instant,
    silences: u32,
}

#[derive(Debug)]
struct Held {
    data: Data,
    from: Arrival<'static>,
}

impl Lookup {
    /// If `segment` is another program's, verifies it by itself, or asks for what that lacks.
    fn verify_alone(
        &mut self,
        segment: Data,
        trust: &Trust,
        at: Timestamp,
    ) -> Option<VerifiedData> {
        if belongs_to_manifest(&segment) || !matches!(Role::of(segment.name()), Role::Segment(..)) {
            return None;
        }
        let outcome = trust.verify_data(segment, self.resolver.certificates(), at);
        if let Err(Error::MissingCertificate(locator)) = &outcome {
            self.resolver.anticipate(std::slice::from_ref(locator));
        }
        outcome.ok()
    }
}

impl Verification {
    pub(super) fn new(trust: Trust) -> Self {
        Self {
            trust,
            time: Timestamp::from_unix(0),
            publications: Publications::default(),
            runs: PassingRuns::default(),
            lookups: Vec::new(),
            held_size: 0,
        }
    }

    /// Keeps a packet until the manifest of `name` is known. False if there is no room.
    fn hold(&mut self, from: Arrival, data: &Data, name: PublicationName, seed: u64) -> bool {
        let cost = data.wire().len() + HELD_PACKET_COST;
        let running = self.lookups.iter().position(|lookup| *lookup.resolver.name() == name);
        if self.held_size + cost > MAX_HELD
            || running.is_none() && self.lookups.len() == MAX_LOOKUPS
        {
            return false;
        }
        let index = running.unwrap_or_else(|| {
            // A key's withdrawals outlast its revocation, so consumers must still get to read them.
            let trust = match Releases::is_name(name.prefix()) {
                true => Trust::new(self.trust.anchors().to_vec()),
                false => self.trust.clone(),
            };
            let resolver = Resolver::new(name, trust, self.time, seed);
            let ask_again = from.now + ASK_AGAIN_AFTER;
            self.lookups.push(Lookup {
                resolver,
                held: Vec::new(),
                source: None,
                ask_again,
                silences: 0,
            });
            self.lookups.len() - 1
        });
        let from = Arrival { pit_token: None, ..from };
        let lookup = &mut self.lookups[index];
        lookup.held.push(Held { data: data.detached(), from });
        if running.is_none() {
            lookup.verify_alone(data.clone(), &self.trust, self.time);
        }
        self.held_size += cost;
        true
    }

    fn end_lookup(&mut self, index: usize) -> Lookup {
        let lookup = self.lookups.swap_remove(index);
        let costs = lookup.held.iter().map(|held| held.data.wire().len() + HELD_PACKET_COST);
        self.held_size -= costs.sum::<usize>();
        lookup
    }
}

impl Forwarder {
    /// Replaces the anchors of the verifying cache.
    ///
    /// What is cached under an old or a new anchor's identity is evicted, since the new trust has
    /// not judged it. Packets that wait for a manifest are judged by the new trust.
    pub fn set_trust(&mut self, now: Instant, trust: Trust, links: &mut impl Links) {
        let fresh = Verification { time: self.verification.time, ..Verification::new(trust) };
        let old = mem::replace(&mut self.verification, fresh);
        let trust = &self.verification.trust;
        self.content_store.evict(|name| old.trust.covers(name) || trust.covers(name));
        let mut scratch = Scratch::new();
        for Held { data, from } in old.lookups.into_iter().flat_map(|lookup| lookup.held) {
            self.incoming_data(Arrival { now, ..from }, data, &mut scratch, links);
        }
    }

    /// Deals with Data under a trusted name, whose PIT entries are in `self.matches`.
    #[inline]
    pub(super) fn screen(
        &mut self,
        from: Arrival,
        data: &Data,
        keys: Keys,
        links: &mut impl Links,
    ) {
        match self.judge(data, keys) {
            Verdict::Genuine => self.accept(from, data, keys, links),
            Verdict::Forged => self.reject(from, data, links),
            Verdict::Unknown(name) => {
                if !self.verification.hold(from, data, name, self.random.u64(..)) {
                    self.counters.congested += 1;
                    self.fail_matches(from, NackReason::CONGESTION, links);
                }
                self.matches.clear();
            }
            Verdict::Unverifiable => {
                // A longer name must not slip an answer to a CanBePrefix Interest past the check.
                let (guarded, open) = self.matches.iter().partition::<Vec<_>, _>(|&&slot| {
                    let interest = self.pit[slot].interest(0);
                    let name = interest.name();
                    name.len() < keys.depth()
                        && self.verification.trust.covers(name)
                        && is_guarded(name)
                });
                self.matches = open;
                if keys.has_keyword() && !from.no_cache {
                    self.collect_piece(from, data);
                }
                self.satisfy(from, data, keys, Caching::Pass, links);
                if !guarded.is_empty() {
                    self.matches = guarded;
                    self.reject(from, data, links);
                }
            }
        }
        if !self.verification.lookups.is_empty() {
            self.run_lookups(from.now, Some((from.face, data.clone())), links);
        }
    }

    /// Repeats the Interests of look-ups that have heard nothing, and ends the hopeless ones.
    pub(super) fn time_lookups(&mut self, now: Instant, links: &mut impl Links) {
        for index in (0..self.verification.lookups.len()).rev() {
            let lookup = &mut self.verification.lookups[index];
            if now < lookup.ask_again {
                continue;
            }
            lookup.ask_again = now + ASK_AGAIN_AFTER;
            lookup.silences += 1;
            lookup.resolver.handle_timeout();
            // A forged manifest can name pieces or a certificate that never come.
            self.faces.avoid(lookup.source.take(), now);
            if lookup.silences == MAX_SILENCES {
                let refusal = lookup.resolver.refusal();
                self.abandon(now, index, refusal, links);
            }
        }
        self.run_lookups(now, None, links);
    }

    /// Gives the resolvers a packet, and then sends their Interests, until the cache answers none.
    fn run_lookups(
        &mut self,
        now: Instant,
        packet: Option<(FaceId, Data)>,
        links: &mut impl Links,
    ) {
        let mut packets = VecDeque::from_iter(packet);
        loop {
            if let Some((source, data)) = packets.pop_front() {
                self.resolve(now, source, &data, links);
            }
            let mut interests = Vec::new();
            for Lookup { resolver, .. } in &mut self.verification.lookups {
                for interest in resolver.poll_interests() {
                    let nonce = self.random.u32(..);
                    let interest = interest.nonce(nonce).build();
                    if resolver.wants(interest.name()) {
                        interests.push((interest, nonce));
                    }
                }
            }
            let from = Arrival {
                now,
                face: FaceId::INTERNAL,
                scope: Scope::Local,
                pit_token: None,
                congestion_mark: false,
                no_cache: false,
                next_hop: None,
            };
            for (interest, nonce) in interests {
                let mut scratch = Scratch::new();
                let keys = self.hasher.keys(interest.name(), &mut scratch);
                if let Ok(Some(data)) = self.answer_or_forward(from, &interest, nonce, keys, links)
                {
                    packets.push_back((FaceId::INTERNAL, data));
                }
            }
            if packets.is_empty() {
                return;
            }
        }
    }

    fn resolve(&mut self, now: Instant, source: FaceId, data: &Data, links: &mut impl Links) {
        for index in (0..self.verification.lookups.len()).rev() {
            let lookup = &mut self.verification.lookups[index];
            if !lookup.resolver.wants(data.name()) {
                continue;
            }
            lookup.source = Some(source);
            lookup.ask_again = now + ASK_AGAIN_AFTER;
            let before = lookup.resolver.refusal();
            match lookup.resolver.handle_data(&data.detached()) {
                Ok(Some(manifest)) => {
                    tracing::debug!(name = %manifest.name(), "manifest verified");
                    self.verification.publications.insert(&manifest, &self.hasher);
                    self.release(now, index, manifest.chain(), links);
                }
                Ok(None) => {
                    match lookup.resolver.refusal() {
                        None | Some(Error::MissingCertificate(_)) => {}
                        // The resolver now asks the producer, and should do so through someone else.
                        refusal => self.faces.avoid((refusal != before).then_some(source), now),
                    }
                    let first = lookup.held[0].data.clone();
                    let (trust, time) = (&self.verification.trust, self.verification.time);
                    if let Some(segment) = lookup.verify_alone(first, trust, time) {
                        self.verification.publications.insert_chain(segment.chain());
                        self.release(now, index, segment.chain(), links);
                    }
                }
                Err(refusal) => {
                    self.faces.avoid(Some(source), now);
                    self.abandon(now, index, Some(refusal), links);
                }
            }
        }
    }

    /// Judges the packets of a look-up that has ended well, with `chain` verified.
    fn release(
        &mut self,
        now: Instant,
        index: usize,
        chain: &[Certificate],
        links: &mut impl Links,
    ) {
        let mut scratch = Scratch::new();
        for certificate in chain.iter().map(|certificate| certificate.packet()) {
            if certificate.wire().len() <= MAX_PACKET_LEN {
                let keys = self.hasher.keys(certificate.name(), &mut scratch);
                self.content_store.insert(now, certificate, keys);
            }
        }
        for Held { data, from } in self.verification.end_lookup(index).held {
            let from = Arrival { now, ..from };
            let keys = self.hasher.keys(data.name(), &mut scratch);
            self.match_pit(from, &data, keys);
            match self.judge(&data, keys) {
                Verdict::Genuine => self.accept(from, &data, keys, links),
                _ => self.reject(from, &data, links),
            }
        }
    }

    /// Drops the packets that waited for a manifest which did not come, or was refused.
    fn abandon(
        &mut self,
        now: Instant,
        index: usize,
        refusal: Option<Error>,
        links: &mut impl Links,
    ) {
        let Lookup { resolver, held, .. } = self.verification.end_lookup(index);
        let cause = refusal.map_or("no manifest came".into(), |refusal| refusal.to_string());
        let before = self.counters.unverifiable;
        self.counters.unverifiable += held.len() as u64;
        if before.checked_ilog2() < self.counters.unverifiable.checked_ilog2() {
            tracing::warn!(name = %resolver.name(), cause, "publication cannot be verified");
        }
        let mut scratch = Scratch::new();
        for Held { data, from } in held {
            let from = Arrival { now, ..from };
            self.match_pit(from, &data, self.hasher.keys(data.name(), &mut scratch));
            self.fail_matches(from, NackReason::NO_ROUTE, links);
        }
    }

    #[inline]
    fn judge(&mut self, data: &Data, keys: Keys) -> Verdict {
        let Verification { publications, trust, time, .. } = &mut self.verification;
        publications.judge(data, keys, &self.hasher, trust, *time)
    }

    #[inline]
    fn accept(&mut self, from: Arrival, data: &Data, keys: Keys, links: &mut impl Links) {
        self.counters.verified += 1;
        self.satisfy(from, data, keys, Caching::Store, links);
    }

    fn reject(&mut self, from: Arrival, data: &Data, links: &mut impl Links) {
        self.count_forgery(from, data);
        self.faces.avoid(Some(from.face), from.now);
        self.fail_matches(from, NackReason::NO_ROUTE, links);
    }

    pub(super) fn count_forgery(&mut self, from: Arrival, data: &Data) {
        self.counters.forged += 1;
        // A flood must not fill the log.
        if self.counters.forged.is_power_of_two() {
            let so_far = self.counters.forged;
            tracing::warn!(name = %data.name(), face = %from.face, so_far, "forged packet dropped");
        }
    }

    /// Takes the packet for a Nack from its face, so that another next hop is tried.
    fn fail_matches(&mut self, from: Arrival, reason: NackReason, links: &mut impl Links) {
        for slot in mem::take(&mut self.matches) {
            for record in &mut self.pit[slot].out_records {
                if record.face == from.face {
                    record.nack = Some(reason);
                }
            }
            self.upstream_failed(from.now, slot, reason, links);
        }
    }
}
