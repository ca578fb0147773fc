//! The link service of a datagram face: NDNLPv2 fragments, reliability and the path's MTU.
//!
//! It is a state machine on the caller's clock. Frames and datagrams enter through `push` and
//! `handle_datagram`, and leave through `poll_transmit`, which is due again at the `deadline`.

mod budget;
mod flight;
mod fragments;
mod mtu;
mod pacer;
mod packets;
mod peer;
mod receipts;
#[cfg(test)]
mod tests;
mod window;

use std::time::{Duration, Instant};

use bytes::Bytes;
use ndnseal_packet::{DecodeError, Frame, LpPacket, MAX_FRAME_LEN, types};

pub use self::budget::Budgets;
use self::flight::{Flight, Sent, Verdict};
pub(crate) use self::fragments::Reassembler;
use self::fragments::{Cut, ENVELOPE_LEN, NUMBER_LEN, Numbering};
use self::mtu::{PathMtu, Probing};
use self::pacer::Pacer;
use self::packets::{MAX_AGE, Outgoing, Packets};
use self::peer::Peer;
pub use self::peer::Role;
use self::receipts::{Acks, Arrival, Seen};
use self::window::Window;

/// How often what has grown old is let go of.
const SWEEP_EVERY: Duration = Duration::from_millis(250);

/// A larger datagram carries no Acks, so that its neighbours stay as long as it is and the kernel
/// can send them as one.
const MAX_CARRIER_LEN: usize = 1200;

/// What a datagram face knows of its link.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LinkStatus {
    /// Whether the peer acknowledges, so that lost datagrams are sent again.
    pub is_reliable: bool,
    /// The largest datagram that is sent.
    pub mtu: usize,
    /// Datagrams sent with a packet or a fragment in them.
    pub sent: u64,
    /// Those of them that were sent before.
    pub resent: u64,
    /// Datagrams received with a packet or a fragment in them.
    pub received: u64,
}

/// What a datagram meant.
#[derive(Debug, PartialEq, Eq)]
pub enum Received {
    /// A whole frame.
    Frame(Frame),
    /// A fragment, a duplicate, or only the link's own business.
    Nothing,
    /// The peer has closed its face.
    Goodbye,
}

/// One end of a link that may lose, reorder and repeat datagrams.
#[derive(Debug)]
pub struct LinkService {
    peer: Peer,
    packets: Packets,
    flight: Flight,
    pacer: Pacer,
    window: Window,
    /// Whether the next Data should tell its consumer of a loss in a full queue.
    owes_mark: bool,
    mtu: PathMtu,
    /// The next Sequence for a peer that does not acknowledge.
    plain_sequence: u64,
    acks: Acks,
    seen: Seen,
    reassembler: Reassembler,
    next_sweep: Option<Instant>,
    counts: LinkStatus,
}

impl LinkService {
    /// With no `mtu`, the path's is found.
    pub fn new(role: Role, mtu: Option<usize>, budgets: &Budgets) -> Self {
        Self {
            peer: Peer::new(role),
            packets: Packets::new(budgets),
            flight: Flight::new(),
            pacer: Pacer::default(),
            window: Window::default(),
            owes_mark: false,
            mtu: PathMtu::new(mtu),
            plain_sequence: fastrand::u64(..),
            acks: Acks::default(),
            seen: Seen::default(),
            reassembler: Reassembler::new(budgets),
            next_sweep: None,
            counts: LinkStatus::default(),
        }
    }

    pub(crate) fn status(&self) -> LinkStatus {
        LinkStatus { is_reliable: self.peer.has_acked(), mtu: self.mtu.size(), ..self.counts }
    }

    /// The bytes of the packets that have not been sent once.
    pub(crate) fn backlog(&self) -> usize {
        self.packets.backlog()
    }

    /// Hears of the largest datagram that the transport takes.
    pub(crate) fn set_limit(&mut self, limit: usize) {
        self.mtu.set_limit(limit);
    }

    /// Queues a frame of at most 8,800 bytes.
    pub fn push(&mut self, now: Instant, frame: &Frame) {
        self.peer.handle_push(now);
        // A consumer that tires of waiting for a repair must not get a second copy behind it.
        if !(self.peer.has_acked() && self.packets.holds(frame)) {
            self.packets.push(now, frame);
        }
    }

    /// Takes in a datagram from the peer.
    pub fn handle_datagram(
        &mut self,
        now: Instant,
        datagram: Bytes,
    ) -> Result<Received, DecodeError> {
        if datagram.len() > MAX_FRAME_LEN {
            return Err(DecodeError::Invalid(types::LP_PACKET));
        }
        let mut packet = LpPacket::decode(datagram)?;
        if packet.goodbye {
            self.peer.handle_goodbye();
            return Ok(Received::Goodbye);
        }
        self.peer.handle_datagram(now);
        for &number in &packet.acks {
            self.handle_ack(now, number);
        }
        if self.handle_numbers(now, &packet) == Arrival::Duplicate {
            return Ok(Received::Nothing);
        }
        if packet.fragment_of.is_some() {
            let Some(whole) = self.reassembler.add(now, packet)? else {
                return Ok(Received::Nothing);
            };
            packet = whole;
        }
        Ok(packet.into_frame()?.map_or(Received::Nothing, Received::Frame))
    }

    /// Finds what is lost or overdue. To be called before a run of `poll_transmit`.
    pub fn handle_time(&mut self, now: Instant) {
        if self.next_sweep.is_none_or(|next| next <= now) {
            self.sweep(now);
        }
        self.find_losses(now);
        if self.timeout().is_some_and(|timeout| timeout <= now) {
            self.peer.handle_timeout(now);
            // Under heavy loss the oldest is most likely lost, and a probe would only delay its repair.
            if (self.peer.needs_resend_as_probe() || self.pacer.is_loss_heavy())
                && let Some(oldest) = self.flight.give_up_oldest()
            {
                self.handle_loss(now, oldest);
                self.find_losses(now);
            }
        }
    }

    /// Appends the next datagram to `out`. False if none may leave now.
    pub fn poll_transmit(&mut self, now: Instant, out: &mut Vec<u8>) -> bool {
        if let Some(len) = self.mtu.poll_probe() {
            self.transmit_probe(now, probe(len), out);
        } else if self.peer.poll_probe(now) {
            let mut probe = probe(0);
            probe.acks = self.acks.take(now, 8);
            self.transmit_probe(now, probe, out);
        } else if self.acks.deadline().is_some_and(|deadline| deadline <= now) {
            // Ahead of any frame: the peer must know what has arrived before it is asked again.
            let mut idle = LpPacket::default();
            idle.acks = self.acks.take(now, self.room_for_acks(0));
            idle.encode(out);
        } else if let Some(outgoing) = self.next_fragment(now) {
            self.transmit_fragment(now, outgoing, out);
        } else {
            return false;
        }
        true
    }

    /// When there will be something to do, once `poll_transmit` has had nothing.
    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        let paced = self.pacer.wait(now).filter(|_| self.packets.has_work());
        let deadlines =
            [self.acks.deadline(), self.flight.loss_deadline(now), self.timeout(), paced];
        deadlines.into_iter().flatten().min()
    }

    pub(crate) fn owes_goodbye(&self) -> bool {
        self.peer.owes_goodbye()
    }

    /// When the link counts as dead, unless the peer is heard first.
    pub(crate) fn dead_at(&self) -> Option<Instant> {
        Some(self.peer.silent_since()? + super::DEAD_AFTER.max(4 * self.flight.patience()))
    }

    /// Lets go of what has grown old. It is the only upkeep that an idle link needs.
    pub fn sweep(&mut self, now: Instant) {
        self.next_sweep = Some(now + SWEEP_EVERY);
        self.packets.expire(now);
        if let Some(time) = now.checked_sub(MAX_AGE) {
            self.flight.forget_before(time);
        }
        let patience = match self.peer.numbering() {
            Numbering::Numbered => MAX_AGE,
            Numbering::Plain => Reassembler::PATIENCE,
        };
        self.reassembler.expire(now, patience);
    }

    fn handle_ack(&mut self, now: Instant, number: u64) {
        let Some(sent) = self.flight.handle_ack(now, number) else { return };
        self.peer.handle_ack(now);
        self.mtu.handle_ack(sent.len.into());
        match sent.fragment {
            Some(id) => {
                self.packets.handle_ack(id);
                self.window.handle_ack(
                    sent.len.into(),
                    self.flight.bytes(),
                    self.flight.smoothed_rtt(),
                );
                self.pacer.handle_ack(now, sent.len.into(), self.flight.smoothed_rtt());
            }
            None => self.peer.handle_probe_ack(),
        }
    }

    /// Notes the packet's TxSequence and Sequence.
    fn handle_numbers(&mut self, now: Instant, packet: &LpPacket) -> Arrival {
        let has_fragment = !packet.fragment.is_empty();
        self.counts.received += u64::from(has_fragment);
        let implied = packet.sequence.filter(|_| self.peer.may_omit_tx_sequence());
        let Some(number) = packet.tx_sequence.or(implied) else {
            if has_fragment && self.peer.handle_plain_packet(now) {
                self.packets.give_up_all();
                self.pacer = Pacer::default();
            }
            return Arrival::InOrder;
        };
        self.peer.handle_tx_sequence(now);
        self.acks.push(now, number);
        if packet.padding.is_some() {
            self.peer.handle_probe();
            self.acks.hurry(now);
        }
        let Some(sequence) = packet.sequence else { return Arrival::InOrder };
        let arrival = self.seen.insert(now, sequence);
        if !matches!(arrival, Arrival::InOrder) {
            self.acks.handle_sign_of_loss(now);
        }
        arrival
    }

    fn find_losses(&mut self, now: Instant) {
        while let Some(verdict) = self.flight.poll_verdict(now) {
            match verdict {
                Verdict::Delivered => self.pacer.handle_delivery(),
                Verdict::Lost(lost) => self.handle_loss(now, lost),
            }
        }
    }

    fn handle_loss(&mut self, now: Instant, lost: Sent) {
        match lost.fragment {
            Some(id) => {
                self.packets.handle_loss(id);
                self.owes_mark |=
                    self.window.handle_loss(now, lost.len.into(), self.flight.bytes());
                self.pacer.handle_loss(now, self.flight.smoothed_rtt());
            }
            None => self.peer.handle_probe_loss(),
        }
        // An outage says nothing about sizes.
        if self.peer.was_heard_since(lost.at)
            && self.mtu.handle_loss(now, lost.at, lost.len.into(), self.peer.probing())
        {
            // The losses were no sign of congestion after all.
            self.pacer = Pacer::default();
        }
    }

    fn timeout(&self) -> Option<Instant> {
        self.peer.timeout(self.flight.oldest()?.at, self.flight.patience())
    }

    /// The packet that has been begun goes first, then what was lost, then the queue.
    fn next_fragment(&mut self, now: Instant) -> Option<Outgoing> {
        let is_full = self.peer.is_acknowledging() && self.window.is_full(self.flight.bytes());
        if is_full || self.pacer.wait(now).is_some() {
            return None;
        }
        if let Some(fresh) = self.packets.pop_fresh() {
            return Some(fresh);
        }
        if let Some(lost) = self.packets.pop_lost(now, self.mtu.size()) {
            self.counts.resent += 1;
            return Some(lost);
        }
        self.begin_packet(now);
        self.packets.pop_fresh()
    }

    fn begin_packet(&mut self, now: Instant) {
        let Some(mut packet) = self.packets.pop_queued(now) else { return };
        // Repairs hide losses from the consumer, which has to know of these.
        if packet.is_data() {
            packet.whole.congestion_mark |= self.owes_mark || self.pacer.is_loss_heavy();
            self.owes_mark = false;
        }
        self.peer.handle_send(now, packet.is_interest());
        let numbering = self.peer.numbering();
        let cut = Cut::new(&packet.whole, self.mtu.size(), numbering);
        if self.peer.probing() == Probing::Answered
            && self.mtu.may_search(now)
            && Cut::new(&packet.whole, self.mtu.top(), numbering).count < cut.count
        {
            self.mtu.search(now);
        }
        let first = match numbering {
            // Each fragment takes a TxSequence, so no Sequence is used twice.
            Numbering::Numbered => self.flight.next_number(),
            Numbering::Plain => {
                let first = self.plain_sequence;
                self.plain_sequence = first.wrapping_add(cut.count.into());
                first
            }
        };
        self.packets.begin(now, packet, cut, first, numbering);
    }

    fn transmit_fragment(&mut self, now: Instant, outgoing: Outgoing, out: &mut Vec<u8>) {
        let Outgoing { mut packet, id } = outgoing;
        self.counts.sent += 1;
        if id.is_none() {
            return packet.encode(out);
        }
        let number = Some(self.flight.next_number());
        // Left out of fragments where it can be, it makes reliability cost no bandwidth.
        let is_implied = packet.fragment_of.is_some()
            && packet.sequence == number
            && self.peer.infers_tx_sequence();
        if !is_implied {
            packet.tx_sequence = number;
        }
        let is_last = packet.fragment_of.is_none_or(|(index, count)| index + 1 == count);
        if is_last {
            let room = self.room_for_acks(packet.fields_len() + packet.fragment.len());
            packet.acks = self.acks.take(now, room);
        }
        let before = out.len();
        packet.encode(out);
        let len = out.len() - before;
        self.flight.push(Sent { at: now, len: len as u16, fragment: id });
        self.pacer.handle_send(now, len, self.flight.smoothed_rtt());
    }

    fn transmit_probe(&mut self, now: Instant, mut probe: LpPacket, out: &mut Vec<u8>) {
        probe.tx_sequence = Some(self.flight.next_number());
        let before = out.len();
        probe.encode(out);
        self.flight.push(Sent { at: now, len: (out.len() - before) as u16, fragment: None });
    }

    /// How many Acks fit beside `len` bytes of fields and payload.
    fn room_for_acks(&self, len: usize) -> usize {
        self.mtu.size().min(MAX_CARRIER_LEN).saturating_sub(len + ENVELOPE_LEN) / NUMBER_LEN
    }
}

/// A datagram that an ndnseal peer answers at once, for finding out where one is.
pub(crate) fn greeting() -> Vec<u8> {
    let mut packet = probe(0);
    packet.tx_sequence = Some(fastrand::u64(..));
    let mut datagram = Vec::new();
    packet.encode(&mut datagram);
    datagram
}

/// The datagram with which a caller frees its place at the peer.
pub(crate) fn goodbye() -> Vec<u8> {
    let mut packet = LpPacket::default();
    packet.goodbye = true;
    let mut datagram = Vec::new();
    packet.encode(&mut datagram);
    datagram
}

/// A probe that is `len` bytes long with its TxSequence, or else as short as can be.
fn probe(len: usize) -> LpPacket {
    // The headers of the LpPacket and of long padding take 4 and 6 bytes.
    let mut packet = LpPacket::default();
    packet.padding = Some(len.saturating_sub(4 + NUMBER_LEN + 6));
    packet
}
