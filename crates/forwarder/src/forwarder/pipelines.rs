//! The forwarding pipelines, under the names NFD's developer guide gives them.

use std::mem;
use std::time::{Duration, Instant};

use ndnseal_packet::{Bytes, Data, Frame, Interest, NackReason, Name, Packet};

use super::choice::Upstreams;
use super::commands::may_be_management;
use super::discovery::InterestOrigin;
use super::{Arrival, Forwarder};
use crate::key::{Keys, Scratch};
use crate::pit::{InRecord, OutRecord, Slot};
use crate::topic::Topic;
use crate::{FaceId, Links, Scope};

/// A longer InterestLifetime counts as this, so that a flood is forgotten in the end.
const MAX_LIFETIME: Duration = Duration::from_secs(600);

/// An Interest for fresh Data that lives longer than this is waiting for news.
const LONG_POLL: Duration = Duration::from_secs(10);

const LOCALHOST: &[u8] = b"\x08\x09localhost";

/// Whether Data may enter the content store.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Caching {
    Store,
    Pass,
}

impl Forwarder {
    #[inline]
    pub(super) fn incoming_interest(
        &mut self,
        from: Arrival,
        mut interest: Interest,
        scratch: &mut Scratch,
        links: &mut impl Links,
    ) {
        if may_be_management(interest.name()) && self.manage(from, &interest, links) {
            return;
        }
        match interest.hop_limit() {
            Some(0) => {
                self.counters.hop_limit_exceeded += 1;
                return;
            }
            Some(hops) => interest = interest.with_hop_limit(hops - 1),
            None => {}
        }
        if interest.has_forwarding_hint() {
            self.regions.strip_if_reached(&mut interest);
        }
        let nonce = interest.nonce().unwrap_or_else(|| {
            let nonce = self.random.u32(..);
            interest = interest.with_nonce(nonce);
            nonce
        });
        let keys = self.hasher.keys(interest.name(), scratch);
        match self.answer_or_forward(from, &interest, nonce, keys, links) {
            Ok(None) => {}
            Ok(Some(data)) => self.reply(from, FaceId::CONTENT_STORE, Packet::Data(data), links),
            Err(reason) => {
                match reason {
                    NackReason::DUPLICATE => self.counters.looped += 1,
                    NackReason::CONGESTION => self.counters.congested += 1,
                    _ => self.counters.no_route += 1,
                }
                self.reply(from, FaceId::INTERNAL, Packet::Nack(interest, reason), links);
            }
        }
    }

    #[inline]
    pub(super) fn answer_or_forward(
        &mut self,
        from: Arrival,
        interest: &Interest,
        nonce: u32,
        keys: Keys,
        links: &mut impl Links,
    ) -> Result<Option<Data>, NackReason> {
        if !links.has_room(from.face) {
            return Err(NackReason::CONGESTION);
        }
        let pending = self.pit.find(interest, keys.full());
        let pending = pending.filter(|&slot| !self.expire(from.now, slot));
        if self.is_loop(from.face, nonce, keys, pending) {
            return Err(NackReason::DUPLICATE);
        }
        if pending.is_none() {
            if let Some(data) = self.content_store.find(from.now, interest, keys) {
                self.counters.cache_hits += 1;
                return Ok(Some(data));
            }
            if keys.has_keyword()
                && let Some(data) = self.decline_cached_run(from.now, interest)
            {
                return Ok(Some(data));
            }
            self.counters.cache_misses += 1;
        }
        let slot = pending.or_else(|| self.pit.insert(interest, keys, from.face));
        let slot = slot.ok_or(NackReason::CONGESTION)?;
        let outcome = self.content_store_miss(from, interest, nonce, keys, slot, links);
        if outcome.is_err() {
            self.pit.retain_in_records(slot, |record| record.face != from.face);
            if self.pit[slot].in_records().is_empty() {
                self.finalize(slot);
            }
        }
        outcome.map(|()| None)
    }

    /// The same Nonce from the same face is a retransmission or a duplicate, not a loop.
    #[inline]
    fn is_loop(&self, face: FaceId, nonce: u32, keys: Keys, pending: Option<Slot>) -> bool {
        if let Some(entry) = pending.map(|slot| &self.pit[slot]) {
            if entry.in_record(face).is_some_and(|record| record.nonce == nonce) {
                return false;
            }
            if entry.in_records().iter().any(|record| record.nonce == nonce)
                || entry.out_records.iter().any(|record| record.nonce == nonce)
            {
                return true;
            }
        }
        self.dead_nonces.contains(keys.full().hash, nonce)
    }

    #[inline]
    fn content_store_miss(
        &mut self,
        from: Arrival,
        interest: &Interest,
        nonce: u32,
        keys: Keys,
        slot: Slot,
        links: &mut impl Links,
    ) -> Result<(), NackReason> {
        let Arrival { now, face, .. } = from;
        let expiry = now + interest.lifetime().min(MAX_LIFETIME);
        let is_covered = from.next_hop.is_none() && self.pit[slot].covers(now, face, expiry);
        let round = self.pit[slot].round.wrapping_add(u32::from(!is_covered));
        let pit_token = from.pit_token.map(Box::from);
        if !self.pit.set_in_record(slot, InRecord { face, nonce, round, expiry, pit_token }) {
            return Err(NackReason::CONGESTION);
        }
        if is_covered {
            self.counters.aggregated += 1;
            return Ok(());
        }
        let entry = &mut self.pit[slot];
        entry.round = round;
        entry.is_rerouted = false;
        entry.is_pinned = from.next_hop.is_some();
        let upstreams =
            from.next_hop.map_or(Upstreams::Any, |hop| Upstreams::Only(FaceId(hop.get())));
        let record = OutRecord::new(face, nonce, now, expiry);
        match self.outgoing_interest(slot, interest, keys, record, upstreams, links) {
            Err(reason) if self.pit[slot].awaited(now).next().is_none() => Err(reason),
            _ => Ok(()),
        }
    }

    /// Sends to the next hops that the strategy picks. `record` names the downstream face, and is
    /// otherwise what each of them gets as its out-record.
    #[inline]
    fn outgoing_interest(
        &mut self,
        slot: Slot,
        interest: &Interest,
        keys: Keys,
        record: OutRecord,
        upstreams: Upstreams,
        links: &mut impl Links,
    ) -> Result<(), NackReason> {
        let from = InterestOrigin { now: record.sent, downstream: record.face };
        self.choose(from, slot, interest, keys, upstreams, links)?;
        for index in 0..self.choice.sent.len() {
            let face = self.choice.sent[index];
            self.ask_upstream(slot, interest, from.downstream, OutRecord { face, ..record }, links);
        }
        while let Some(face) = self.choice.probed.pop() {
            let probe = OutRecord { face, nonce: self.random.u32(..), is_probe: true, ..record };
            self.counters.probes += 1;
            self.ask_upstream(slot, &copy_for(interest, &probe), from.downstream, probe, links);
        }
        Ok(())
    }

    /// Sends an Interest to the face of `record`, unless a reliable link is still carrying it.
    #[inline]
    fn ask_upstream(
        &mut self,
        slot: Slot,
        interest: &Interest,
        downstream: FaceId,
        mut record: OutRecord,
        links: &mut impl Links,
    ) {
        let OutRecord { face, sent: now, .. } = record;
        let entry = &mut self.pit[slot];
        record.is_long_poll = entry.must_be_fresh && record.expiry > now + LONG_POLL;
        match entry.out_records.iter_mut().find(|old| old.face == face) {
            Some(old) if links.is_reliable(face) && !self.faces.is_overdue(old, now) => {
                old.holds_retry = true;
                self.counters.held_back += 1;
                return;
            }
            Some(old) => {
                self.dead_nonces.insert(entry.hash, old.nonce);
                record.is_repeat = true;
                *old = record;
            }
            None => entry.out_records.push(record),
        }
        if let Some(prefix) = entry.measured {
            self.measurements.handle_interest(prefix, &record);
        }
        self.faces.send(face, downstream, interest.clone().into(), links);
    }

    /// Sends the retransmissions that were held back, where the first try is now overdue.
    pub(super) fn release_retries(&mut self, now: Instant, slot: Slot, links: &mut impl Links) {
        for index in 0..self.pit[slot].out_records.len() {
            let entry = &self.pit[slot];
            let old = entry.out_records[index];
            let is_due = old.holds_retry && old.nack.is_none() && self.faces.is_overdue(&old, now);
            if !is_due || !links.has_room(old.face) {
                continue;
            }
            let downstreams = entry.in_records().iter().filter(|record| record.face != old.face);
            if let Some(last) = downstreams.max_by_key(|record| record.expiry) {
                let interest = entry.interest(last.nonce);
                let record = OutRecord::new(old.face, last.nonce, now, last.expiry);
                self.ask_upstream(slot, &interest, last.face, record, links);
            }
        }
    }

    #[inline]
    pub(super) fn incoming_data(
        &mut self,
        from: Arrival,
        data: Data,
        scratch: &mut Scratch,
        links: &mut impl Links,
    ) {
        if from.scope != Scope::Local && is_localhost(data.name()) {
            self.counters.out_of_scope += 1;
            return;
        }
        let keys = self.hasher.keys(data.name(), scratch);
        let may_be_polled = keys.has_keyword() && self.discovery.is_polling();
        if !(may_be_polled && self.count_answer(from, &data, keys, links)) {
            self.deliver(from, &data, keys, links);
        }
    }

    #[inline]
    pub(super) fn deliver(
        &mut self,
        from: Arrival,
        data: &Data,
        keys: Keys,
        links: &mut impl Links,
    ) {
        self.match_pit(from, data, keys);
        if self.matches.is_empty() {
            self.unmatched_data(from, data, keys, links);
        } else if self.verification.trust.covers(data.name()) {
            self.screen(from, data, keys, links);
        } else {
            self.satisfy(from, data, keys, Caching::Store, links);
        }
    }

    /// Data that no PIT entry wants may still answer a probe, or an Interest of the forwarder's own.
    #[cold]
    fn unmatched_data(&mut self, from: Arrival, data: &Data, keys: Keys, links: &mut impl Links) {
        if self.measurements.take_late_answer(from.now, keys, from.face) {
            self.discovery.handle_served(from.face, data.name(), keys, true);
        } else if !self.take_certificate(from.now, from.face, data, links)
            && !self.take_router_answer(from.now, from.face, data, links)
        {
            self.counters.unsolicited += 1;
        }
    }

    /// Fills `self.matches` with the entries that `data` would satisfy.
    #[inline]
    pub(super) fn match_pit(&mut self, from: Arrival, data: &Data, keys: Keys) {
        let mut matches = mem::take(&mut self.matches);
        self.pit.find_for(data, keys, &self.hasher, &mut matches);
        // Stricter than NFD: a face that was not asked can neither answer nor fill the cache.
        matches.retain(|&slot| {
            self.pit[slot].out_record(from.face).is_some() && !self.expire(from.now, slot)
        });
        self.matches = matches;
    }

    /// Answers and removes the entries in `self.matches`.
    #[inline]
    pub(super) fn satisfy(
        &mut self,
        from: Arrival,
        data: &Data,
        keys: Keys,
        caching: Caching,
        links: &mut impl Links,
    ) {
        if caching == Caching::Store && !from.no_cache {
            self.content_store.insert(from.now, data, keys);
        }
        while let Some(slot) = self.matches.pop() {
            let had_rivals = self.pit[slot].out_records.len() > 1;
            if had_rivals || keys.has_keyword() {
                self.discovery.handle_served(from.face, data.name(), keys, had_rivals);
            }
            self.outgoing_data(from, data, slot, links);
        }
    }

    #[inline]
    fn outgoing_data(&mut self, from: Arrival, data: &Data, slot: Slot, links: &mut impl Links) {
        let entry = &self.pit[slot];
        for record in entry.in_records().iter().filter(|record| record.face != from.face) {
            let packet = if links.has_room(record.face) {
                Packet::Data(data.clone())
            } else {
                self.counters.congested += 1;
                Packet::Nack(entry.interest(record.nonce), NackReason::CONGESTION)
            };
            let mut frame = answer(packet, record.pit_token.as_deref());
            frame.congestion_mark = from.congestion_mark;
            self.faces.send(record.face, from.face, frame, links);
        }

        if let Some(record) = entry.out_record(from.face)
            && let Some(face) = self.faces.0.get_mut(&from.face)
        {
            face.answer_time.handle_answer(from.now, record);
        }
        if let Some(prefix) = entry.measured {
            self.measurements.handle_data(from.now, prefix, entry, from.face);
        }
        self.counters.satisfied += 1;
        // As in NFD: a copy still looping meets the cached Data, unless it insists on freshness.
        if entry.must_be_fresh { self.finalize(slot) } else { self.pit.remove(slot) }
    }

    pub(super) fn incoming_nack(
        &mut self,
        from: Arrival,
        interest: &Interest,
        reason: NackReason,
        scratch: &mut Scratch,
        links: &mut impl Links,
    ) {
        let keys = self.hasher.keys(interest.name(), scratch);
        if let Some(slot) = self.pit.find(interest, keys.full())
            && let Some(record) = (self.pit[slot].out_records.iter_mut())
                .find(|record| record.face == from.face && Some(record.nonce) == interest.nonce())
        {
            record.nack = Some(reason);
            let is_probe = record.is_probe;
            if !is_probe || self.pit[slot].awaited(from.now).next().is_none() {
                self.upstream_failed(from.now, slot, reason, links);
            }
            if let Some(topic) = Topic::of(interest.name(), keys) {
                self.count_refusal(from, topic, reason, links);
            }
        } else {
            self.counters.unsolicited += 1;
        }
    }

    /// Tries a next hop that has not been tried. When no upstream is left to wait for, Nacks
    /// every downstream with the least severe reason heard.
    pub(super) fn upstream_failed(
        &mut self,
        now: Instant,
        slot: Slot,
        reason: NackReason,
        links: &mut impl Links,
    ) {
        if self.expire(now, slot) {
            return;
        }
        let is_retried = self.ask_untried(now, slot, links);
        let entry = &self.pit[slot];
        if is_retried || entry.awaited(now).next().is_some() {
            return;
        }
        let reasons = entry.out_records.iter().filter_map(|record| record.nack).chain([reason]);
        let reason = reasons.filter(|reason| reason.0 != 0).min().unwrap_or(reason);
        for record in entry.in_records() {
            let nack = Packet::Nack(entry.interest(record.nonce), reason);
            let nack = answer(nack, record.pit_token.as_deref());
            self.faces.send(record.face, FaceId::INTERNAL, nack, links);
        }
        self.finalize(slot);
    }

    /// Sends the Interest of an entry that has not expired to a new next hop, if there is one.
    pub(super) fn ask_untried(&mut self, now: Instant, slot: Slot, links: &mut impl Links) -> bool {
        self.ask_untried_as(now, slot, None, links)
    }

    /// With `new_nonce` it sends a copy, since the first try may have got as far as the paths meet.
    pub(super) fn ask_untried_as(
        &mut self,
        now: Instant,
        slot: Slot,
        new_nonce: Option<u32>,
        links: &mut impl Links,
    ) -> bool {
        if self.pit[slot].is_pinned {
            return false;
        }
        let last = self.pit[slot].in_records().iter().max_by_key(|record| record.expiry);
        let &InRecord { face, nonce, expiry, .. } = last.expect("the entry has not expired");
        let record = OutRecord::new(face, new_nonce.unwrap_or(nonce), now, expiry);
        let mut interest = self.pit[slot].interest(nonce);
        if new_nonce.is_some() {
            interest = copy_for(&interest, &record);
        }
        let mut scratch = Scratch::new();
        let keys = self.hasher.keys(interest.name(), &mut scratch);
        self.outgoing_interest(slot, &interest, keys, record, Upstreams::Untried, links).is_ok()
    }

    /// Drops the in-records that have run out, and the entry with the last. True if it is gone.
    #[inline]
    pub(super) fn expire(&mut self, now: Instant, slot: Slot) -> bool {
        self.pit.retain_in_records(slot, |record| now < record.expiry);
        let is_over = self.pit[slot].in_records().is_empty();
        if is_over {
            self.counters.expired += 1;
            self.finalize(slot);
        }
        is_over
    }

    /// Removes an entry, and remembers the Nonces that went upstream.
    pub(super) fn finalize(&mut self, slot: Slot) {
        let entry = &self.pit[slot];
        for record in &entry.out_records {
            self.dead_nonces.insert(entry.hash, record.nonce);
        }
        self.pit.remove(slot);
    }

    #[inline]
    fn reply(&mut self, to: Arrival, origin: FaceId, packet: Packet, links: &mut impl Links) {
        self.faces.send(to.face, origin, answer(packet, to.pit_token), links);
    }
}

/// A new Nonce hides a loop, so the copy ends when the original does and cannot circle for ever.
fn copy_for(interest: &Interest, record: &OutRecord) -> Interest {
    interest.with_nonce(record.nonce).with_lifetime(record.expiry - record.sent)
}

#[inline]
fn answer(packet: Packet, pit_token: Option<&[u8]>) -> Frame {
    let mut frame = Frame::from(packet);
    frame.pit_token = pit_token.map(Bytes::copy_from_slice);
    frame
}

#[inline]
pub(super) fn is_localhost(name: &Name) -> bool {
    name.value().starts_with(LOCALHOST)
}
