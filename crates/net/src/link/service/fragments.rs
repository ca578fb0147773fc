//! NDNLPv2 fragmentation and reassembly.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use bytes::Bytes;
use ndnseal_packet::{DecodeError, LpPacket, MAX_FRAME_LEN, types};

use super::budget::{Budgets, Share};

/// The headers of the LpPacket and of its Fragment.
pub(super) const ENVELOPE_LEN: usize = 8;

/// FragIndex and FragCount.
const FRAGMENT_OF_LEN: usize = 6;

/// Those four, and a Sequence.
const HEADER_LEN: usize = ENVELOPE_LEN + FRAGMENT_OF_LEN + 10;

/// A TxSequence field, or an Ack.
pub(super) const NUMBER_LEN: usize = 12;

/// Enough for a full packet over the smallest MTU that NFD allows on UDP, with room to spare.
const MAX_FRAGMENTS: u64 = 128;

/// The bytes of an unfinished packet, its places, and its node in the tree.
const PARTIAL_COST: usize = MAX_FRAME_LEN + 1024;

/// A link may always have this many unfinished packets, whatever the others hold.
const MIN_PARTIALS: usize = 2;

/// Whether link packets carry a TxSequence, and so ask to be acknowledged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Numbering {
    Plain,
    Numbered,
}

/// How one packet is cut into link packets of at most an MTU.
///
/// All but the last are as long as the first, so that the kernel can send them as one.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cut {
    pub(super) count: u8,
    pub(super) mtu: usize,
    /// The payload of a full fragment.
    room: usize,
    /// The packet's own headers, which only the first fragment carries.
    headers_len: usize,
}

impl Cut {
    /// `mtu` is at least 256, which keeps the count below 64.
    pub(super) fn new(whole: &LpPacket, mtu: usize, numbering: Numbering) -> Self {
        let headers_len = whole.fields_len();
        let len = whole.fragment.len() + headers_len;
        let (room, whole_room) = match numbering {
            Numbering::Plain if headers_len == 0 => (mtu - HEADER_LEN, mtu),
            Numbering::Plain => (mtu - HEADER_LEN, mtu - ENVELOPE_LEN),
            Numbering::Numbered => {
                let room = mtu - HEADER_LEN - NUMBER_LEN;
                (room, room + FRAGMENT_OF_LEN)
            }
        };
        if len <= whole_room {
            return Self { count: 1, mtu, room: len, headers_len };
        }
        Self { count: len.div_ceil(room) as u8, mtu, room, headers_len }
    }

    /// One of the link packets, still without its Sequence.
    pub(super) fn fragment(&self, whole: &LpPacket, index: u8) -> LpPacket {
        let mut packet = if index == 0 { whole.clone() } else { LpPacket::default() };
        if self.count > 1 {
            let start = usize::from(index) * self.room;
            let end = whole.fragment.len().min(start + self.room - self.headers_len);
            packet.fragment = whole.fragment.slice(start.saturating_sub(self.headers_len)..end);
            packet.fragment_of = Some((index.into(), self.count.into()));
        }
        packet
    }
}

/// Puts the fragments from one peer back together.
#[derive(Debug)]
pub(crate) struct Reassembler {
    /// By the Sequence of their first fragment, and so oldest first.
    partials: BTreeMap<u64, Partial>,
    share: Share,
}

#[derive(Debug)]
struct Partial {
    headers: LpPacket,
    /// Copies of the fragments in order of arrival, and where each lies, by index.
    bytes: Vec<u8>,
    places: Vec<Option<Range<u16>>>,
    last_heard: Instant,
}

impl Reassembler {
    /// For a peer that sends nothing twice. NFD waits half as long, which a slow link can take.
    pub(crate) const PATIENCE: Duration = Duration::from_secs(1);

    pub(crate) fn new(budgets: &Budgets) -> Self {
        Self { partials: BTreeMap::new(), share: budgets.reassembly.share() }
    }

    /// The whole packet, if this fragment was the last one missing.
    pub(crate) fn add(
        &mut self,
        now: Instant,
        packet: LpPacket,
    ) -> Result<Option<LpPacket>, DecodeError> {
        let (index, count) = packet.fragment_of.unwrap_or((0, 1));
        let sequence = packet.sequence.ok_or(DecodeError::Missing(types::LP_SEQUENCE))?;
        if count > MAX_FRAGMENTS {
            return Err(DecodeError::Invalid(types::LP_FRAG_COUNT));
        }
        let first = sequence.wrapping_sub(index);
        let begun = self.remove(first).filter(|partial| partial.places.len() == count as usize);
        let mut partial = begun.unwrap_or_else(|| Partial::new(now, count as usize));
        partial.add(now, index as usize, &packet)?;
        if !partial.places.contains(&None) {
            return Ok(Some(partial.finish()));
        }
        self.share.take(PARTIAL_COST);
        while self.partials.len() >= MIN_PARTIALS && self.share.is_exceeded() {
            self.partials.pop_first();
            self.share.give_back(PARTIAL_COST);
        }
        self.partials.insert(first, partial);
        Ok(None)
    }

    /// Forgets the packets of which nothing has come for as long as `patience`.
    pub(crate) fn expire(&mut self, now: Instant, patience: Duration) {
        let before = self.partials.len();
        self.partials.retain(|_, partial| now < partial.last_heard + patience);
        self.share.give_back((before - self.partials.len()) * PARTIAL_COST);
    }

    fn remove(&mut self, first: u64) -> Option<Partial> {
        let partial = self.partials.remove(&first)?;
        self.share.give_back(PARTIAL_COST);
        Some(partial)
    }
}

impl Partial {
    fn new(now: Instant, count: usize) -> Self {
        Self {
            headers: LpPacket::default(),
            bytes: Vec::with_capacity(MAX_FRAME_LEN),
            places: vec![None; count],
            last_heard: now,
        }
    }

    fn add(&mut self, now: Instant, index: usize, packet: &LpPacket) -> Result<(), DecodeError> {
        if self.places[index].is_some() {
            return Ok(());
        }
        let start = self.bytes.len();
        let end = start + packet.fragment.len();
        if end > MAX_FRAME_LEN {
            return Err(DecodeError::Invalid(types::LP_FRAGMENT));
        }
        self.places[index] = Some(start as u16..end as u16);
        self.bytes.extend_from_slice(&packet.fragment);
        self.last_heard = now;
        self.headers.congestion_mark |= packet.congestion_mark;
        if index == 0 {
            self.headers.nack = packet.nack;
            self.headers.no_cache = packet.no_cache;
            self.headers.incoming_face = packet.incoming_face;
            self.headers.next_hop_face = packet.next_hop_face;
            self.headers.pit_token = packet.pit_token.as_deref().map(Bytes::copy_from_slice);
        }
        Ok(())
    }

    fn finish(mut self) -> LpPacket {
        let places = self.places.iter().flatten();
        if !places.clone().is_sorted_by_key(|place| place.start) {
            let parts = places.map(|place| &self.bytes[place.start.into()..place.end.into()]);
            self.bytes = parts.collect::<Vec<_>>().concat();
        }
        self.bytes.shrink_to_fit();
        self.headers.fragment = self.bytes.into();
        self.headers
    }
}

#[cfg(test)]
mod tests {
    use ndnseal_packet::{Data, Frame};

    use super::*;

    fn cut(frame: &Frame, mtu: usize, numbering: Numbering) -> Vec<LpPacket> {
        let whole = LpPacket::from(frame);
        let cut = Cut::new(&whole, mtu, numbering);
        let mut packets = Vec::new();
        for index in 0..cut.count {
            let mut packet = cut.fragment(&whole, index);
            if cut.count > 1 || numbering == Numbering::Numbered {
                packet.sequence = Some((u64::MAX - 1).wrapping_add(index.into()));
            }
            packet.tx_sequence = (numbering == Numbering::Numbered).then_some(7);
            let mut wire = Vec::new();
            packet.encode(&mut wire);
            assert!(wire.len() <= mtu);
            packets.push(LpPacket::decode(wire.into()).unwrap());
        }
        packets
    }

    fn frame(len: usize) -> Frame {
        let content: Vec<u8> = (0..len).map(|i| (i % 251) as u8).collect();
        Data::builder("/a".parse().unwrap()).content(&content).digest().into()
    }

    #[test]
    fn fragments_fit_the_mtu_and_reassemble_in_any_order_with_duplicates() {
        let mut random = fastrand::Rng::with_seed(1);
        let now = Instant::now();
        for len in (100..220).chain(1250..1400).chain(2650..2760).chain([0, 8690]) {
            let mut frame = frame(len);
            frame.congestion_mark = random.bool();
            frame.no_cache = random.bool();
            frame.pit_token = random.bool().then(|| vec![7; random.usize(1..=32)].into());
            let numbering = if random.bool() { Numbering::Plain } else { Numbering::Numbered };
            let mut packets = cut(&frame, if len % 2 == 0 { 1420 } else { 256 }, numbering);
            random.shuffle(&mut packets);
            let mut whole = packets.pop().unwrap();
            let mut reassembler = Reassembler::new(&Budgets::default());
            for packet in packets.iter().chain(&packets) {
                assert_eq!(reassembler.add(now, packet.clone()), Ok(None));
            }
            if !packets.is_empty() {
                whole = reassembler.add(now, whole).unwrap().unwrap();
            }
            assert_eq!(whole.into_frame(), Ok(Some(frame)));
        }
    }

    #[test]
    fn endless_fragments_are_bounded_and_forgotten() {
        let now = Instant::now();
        let mut reassembler = Reassembler::new(&Budgets::default());
        let first = cut(&frame(8000), 1420, Numbering::Plain).remove(0);
        let mut add = |sequence, fragment_of| {
            let mut packet = first.clone();
            packet.sequence = Some(sequence);
            packet.fragment_of = Some(fragment_of);
            reassembler.add(now, packet)
        };
        assert!(add(0, (0, u64::MAX)).is_err());
        assert!((0..7).any(|index| add(index, (index, 100)).is_err()));
        for sequence in 0..2000 {
            assert_eq!(add(sequence, (0, 2)), Ok(None));
        }
        assert_eq!(reassembler.partials.len(), (8 << 20) / PARTIAL_COST);
        reassembler.expire(now + Reassembler::PATIENCE, Reassembler::PATIENCE);
        assert!(reassembler.partials.is_empty());
    }
}
