//! The packets that a link has yet to send, or to hear of again.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::hash::BuildHasher;
use std::time::{Duration, Instant};

use bytes::Bytes;
use foldhash::HashSet;
use ndnseal_packet::{Frame, LpPacket, Packet, types};

use super::budget::{Budgets, Share};
use super::flight::FragmentId;
use super::fragments::{Cut, Numbering};

/// How long a packet may wait, and then how long it is repaired. Giving one up wastes the
/// fragments that arrived, so this covers a first window of ten segments at 32 kbit/s.
pub(super) const MAX_AGE: Duration = Duration::from_secs(30);

/// Resends for each fragment of a packet, on average, before the packet is given up.
const MAX_RESENDS: u16 = 8;

/// A packet's node in the tree, and the allocator's headers.
const PACKET_COST: usize = 400;

/// A link may always repair this many packets, whatever the others hold.
const MIN_UNACKED: usize = 2;

/// A packet keeps alive all of the buffer that it was received or made in. So it is copied out if
/// it is still here after this time, and at once if it is so short that a copy costs nothing.
const SHARE_FOR: Duration = Duration::from_millis(50);
const COPY_BELOW: usize = 1024;

#[derive(Debug)]
pub(super) struct Packets {
    queue: VecDeque<Queued>,
    /// The bytes of network packets that have not been sent once.
    backlog: usize,
    /// The fragments of the packet that is going out for the first time.
    fresh: VecDeque<Outgoing>,
    /// By the Sequence of their first fragment, and so oldest first.
    unacked: BTreeMap<u64, Unacked>,
    /// The oldest packet is repaired first, so that packets are finished one by one.
    lost: BTreeSet<FragmentId>,
    /// The fingerprints of the Data that is queued or unacknowledged.
    data: HashSet<u64>,
    share: Share,
}

/// A fragment that is ready to leave.
#[derive(Debug)]
pub(super) struct Outgoing {
    pub(super) packet: LpPacket,
    /// `None` if it asks for no Ack.
    pub(super) id: Option<FragmentId>,
}

#[derive(Debug)]
pub(super) struct Queued {
    pub(super) whole: LpPacket,
    /// When the packet is to be copied, if it has not been.
    shared_until: Option<Instant>,
    /// Only Data has one.
    fingerprint: Option<u64>,
    lifetime: Duration,
    expiry: Instant,
}

#[derive(Debug)]
struct Unacked {
    packet: Queued,
    cut: Cut,
    /// One bit for each fragment that has not been acknowledged.
    missing: u64,
    resends: u16,
}

impl Packets {
    pub(super) fn new(budgets: &Budgets) -> Self {
        Self {
            queue: VecDeque::new(),
            backlog: 0,
            fresh: VecDeque::new(),
            unacked: BTreeMap::new(),
            lost: BTreeSet::new(),
            data: HashSet::default(),
            share: budgets.unacked.share(),
        }
    }

    pub(super) fn backlog(&self) -> usize {
        self.backlog
    }

    pub(super) fn has_work(&self) -> bool {
        self.backlog > 0 || !self.lost.is_empty()
    }

    /// Whether this very Data is on its way already.
    pub(super) fn holds(&self, frame: &Frame) -> bool {
        self.fingerprint(frame).is_some_and(|fingerprint| self.data.contains(&fingerprint))
    }

    pub(super) fn push(&mut self, now: Instant, frame: &Frame) {
        let mut whole = LpPacket::from(frame);
        whole.pit_token = whole.pit_token.as_deref().map(Bytes::copy_from_slice);
        let lifetime = match &frame.packet {
            Packet::Interest(interest) => interest.lifetime().min(MAX_AGE),
            _ => MAX_AGE,
        };
        let fingerprint = self.fingerprint(frame);
        self.data.extend(fingerprint);
        self.backlog += whole.fragment.len();
        let shared_until = (whole.fragment.len() >= COPY_BELOW).then_some(now + SHARE_FOR);
        if shared_until.is_none() {
            whole.fragment = Bytes::copy_from_slice(&whole.fragment);
        }
        let expiry = now + MAX_AGE;
        self.queue.push_back(Queued { whole, shared_until, fingerprint, lifetime, expiry });
    }

    /// The next fragment of the packet that was last [begun](Self::begin).
    pub(super) fn pop_fresh(&mut self) -> Option<Outgoing> {
        let outgoing = self.fresh.pop_front()?;
        self.backlog -= outgoing.packet.fragment.len();
        Some(outgoing)
    }

    /// The next packet in the queue, which the caller must [begin](Self::begin).
    pub(super) fn pop_queued(&mut self, now: Instant) -> Option<Queued> {
        loop {
            let packet = self.queue.pop_front()?;
            if now < packet.expiry {
                return Some(packet);
            }
            self.backlog -= packet.whole.fragment.len();
            self.release(&packet);
        }
    }

    /// Cuts a packet into fragments with Sequences from `first` on.
    pub(super) fn begin(
        &mut self,
        now: Instant,
        mut packet: Queued,
        cut: Cut,
        first: u64,
        numbering: Numbering,
    ) {
        let is_numbered = numbering == Numbering::Numbered;
        for index in 0..cut.count {
            let mut fragment = cut.fragment(&packet.whole, index);
            if is_numbered || cut.count > 1 {
                fragment.sequence = Some(first.wrapping_add(index.into()));
            }
            let id = is_numbered.then_some(FragmentId { packet: first, index });
            self.fresh.push_back(Outgoing { packet: fragment, id });
        }
        if !is_numbered {
            return self.release(&packet);
        }
        self.share.take(packet.cost());
        while self.unacked.len() >= MIN_UNACKED && self.share.is_exceeded() {
            self.give_up_oldest();
        }
        packet.expiry = now + packet.lifetime;
        let missing = (1 << cut.count) - 1;
        self.unacked.insert(first, Unacked { packet, cut, missing, resends: 0 });
    }

    /// The next lost fragment. Its packet starts over instead if it was cut for a wider path.
    pub(super) fn pop_lost(&mut self, now: Instant, mtu: usize) -> Option<Outgoing> {
        loop {
            let id = self.lost.pop_first()?;
            let Some(unacked) = self.unacked.get_mut(&id.packet) else { continue };
            if unacked.missing & (1 << id.index) == 0 {
                continue;
            }
            unacked.resends += 1;
            let is_hopeless = unacked.resends > MAX_RESENDS * u16::from(unacked.cut.count);
            if is_hopeless || unacked.packet.expiry <= now {
                self.forget(id.packet);
            } else if unacked.cut.mtu > mtu {
                let packet = self.remove(id.packet)?;
                self.backlog += packet.whole.fragment.len();
                self.queue.push_front(packet);
            } else {
                let mut packet = unacked.cut.fragment(&unacked.packet.whole, id.index);
                packet.sequence = Some(id.packet + u64::from(id.index));
                return Some(Outgoing { packet, id: Some(id) });
            }
        }
    }

    pub(super) fn handle_ack(&mut self, id: FragmentId) {
        let Some(unacked) = self.unacked.get_mut(&id.packet) else { return };
        unacked.missing &= !(1 << id.index);
        if unacked.missing == 0 {
            self.forget(id.packet);
        }
    }

    pub(super) fn handle_loss(&mut self, id: FragmentId) {
        if self.unacked.contains_key(&id.packet) {
            self.lost.insert(id);
        }
    }

    /// Gives up the oldest packets while they are past repair, and lets go of shared buffers and
    /// spare room.
    pub(super) fn expire(&mut self, now: Instant) {
        while self.unacked.first_key_value().is_some_and(|(_, old)| old.packet.expiry <= now) {
            self.give_up_oldest();
        }
        self.lost.retain(|id| self.unacked.contains_key(&id.packet));
        let unacked = self.unacked.values_mut().map(|unacked| &mut unacked.packet);
        for packet in self.queue.iter_mut().chain(unacked) {
            if packet.shared_until.take_if(|until| *until <= now).is_some() {
                packet.whole.fragment = Bytes::copy_from_slice(&packet.whole.fragment);
            }
        }
        self.queue.shrink_to(2 * self.queue.len());
        self.data.shrink_to(2 * self.data.len());
    }

    /// For when the peer has stopped acknowledging.
    pub(super) fn give_up_all(&mut self) {
        while !self.unacked.is_empty() {
            self.give_up_oldest();
        }
    }

    fn give_up_oldest(&mut self) {
        if let Some((&first, _)) = self.unacked.first_key_value() {
            self.forget(first);
        }
    }

    fn forget(&mut self, first: u64) {
        if let Some(packet) = self.remove(first) {
            self.release(&packet);
        }
    }

    fn remove(&mut self, first: u64) -> Option<Queued> {
        let packet = self.unacked.remove(&first)?.packet;
        self.share.give_back(packet.cost());
        Some(packet)
    }

    fn release(&mut self, packet: &Queued) {
        if let Some(fingerprint) = packet.fingerprint {
            self.data.remove(&fingerprint);
        }
    }

    /// The end of a Data packet is its signature or proof, which stands for the content.
    fn fingerprint(&self, frame: &Frame) -> Option<u64> {
        let Packet::Data(data) = &frame.packet else { return None };
        let wire = data.wire();
        let end = &wire[wire.len().saturating_sub(64)..];
        Some(self.data.hasher().hash_one((data.name(), wire.len(), end, &frame.pit_token)))
    }
}

impl Queued {
    pub(super) fn is_data(&self) -> bool {
        self.fingerprint.is_some()
    }

    pub(super) fn is_interest(&self) -> bool {
        self.whole.nack.is_none() && self.whole.fragment.first() == Some(&(types::INTEREST as u8))
    }

    fn cost(&self) -> usize {
        self.whole.fragment.len() + PACKET_COST
    }
}

#[cfg(test)]
mod tests {
    use ndnseal_packet::Data;

    use super::*;

    #[test]
    fn a_packet_that_waits_lets_go_of_its_buffer() {
        let now = Instant::now();
        for is_sent in [false, true] {
            let data = Data::builder("/a".parse().unwrap()).content(&[7; 8000]).digest();
            let wire = data.wire().clone();
            let mut packets = Packets::new(&Budgets::default());
            packets.push(now, &data.into());
            if is_sent {
                let packet = packets.pop_queued(now).unwrap();
                let cut = Cut::new(&packet.whole, 1400, Numbering::Numbered);
                packets.begin(now, packet, cut, 0, Numbering::Numbered);
                while packets.pop_fresh().is_some() {}
            }
            packets.expire(now);
            assert!(!wire.is_unique());
            packets.expire(now + SHARE_FOR);
            assert!(wire.is_unique());
        }
    }
}
