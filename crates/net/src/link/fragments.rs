//! NDNLPv2 fragmentation and reassembly.

use std::collections::VecDeque;
use std::ops::Range;

use bytes::Bytes;
use ndnseal_packet::{DecodeError, Frame, LpPacket, MAX_FRAME_LEN, types};

/// The LpPacket and Fragment headers (4 each), Sequence (10), FragIndex and FragCount (3 each).
const HEADER_LEN: usize = 24;

/// Enough for a full packet over the smallest MTU that NFD allows on UDP, with room to spare.
const MAX_FRAGMENTS: u64 = 128;

/// Packets in reassembly on one face. A sender emits fragments back to back, so more than one
/// is only needed for reordering; the oldest gives way.
const MAX_PARTIALS: usize = 16;

/// Half a second of sweeps, which is NFD's reassembly timeout.
const MAX_AGE: u8 = 5;

/// Cuts a frame into link packets of at most `mtu` bytes, and gives `emit` the headers and the
/// payload of each. All but the last are as long as the first, so the kernel can send them as one.
pub(super) fn fragment(
    frame: &Frame,
    mtu: usize,
    sequence: &mut u64,
    mut emit: impl FnMut(&[u8], &[u8]),
) {
    let mut packet = LpPacket::from(frame);
    let mut headers = Vec::new();
    if frame.has_headers() {
        packet.put_headers(&mut headers);
    }
    if headers.len() + packet.fragment.len() <= mtu {
        return emit(&headers, &packet.fragment);
    }
    let mut rest = std::mem::take(&mut packet.fragment);
    // The first fragment alone carries the frame's own headers.
    headers.clear();
    packet.put_headers(&mut headers);
    let mut extra = headers.len() - 2;
    let count = (rest.len() + extra).div_ceil(mtu - HEADER_LEN) as u64;
    for index in 0..count {
        packet.fragment = rest.split_to(rest.len().min(mtu - HEADER_LEN - extra));
        (packet.sequence, packet.fragment_of) = (Some(*sequence), Some((index, count)));
        *sequence = sequence.wrapping_add(1);
        headers.clear();
        packet.put_headers(&mut headers);
        emit(&headers, &packet.fragment);
        (packet, extra) = (LpPacket::default(), 0);
    }
}

/// Puts the fragments from one peer back together.
#[derive(Debug, Default)]
pub(super) struct Reassembler(VecDeque<Partial>);

#[derive(Debug)]
struct Partial {
    first_sequence: u64,
    headers: LpPacket,
    /// Copies of the fragments in order of arrival, and where each lies, by index.
    bytes: Vec<u8>,
    places: Vec<Option<Range<u16>>>,
    age: u8,
}

impl Reassembler {
    /// The whole packet, if this fragment was the last one missing.
    pub(super) fn add(&mut self, packet: LpPacket) -> Result<Option<LpPacket>, DecodeError> {
        let (index, count) = packet.fragment_of.unwrap_or((0, 1));
        let sequence = packet.sequence.ok_or(DecodeError::Missing(types::LP_SEQUENCE))?;
        if count > MAX_FRAGMENTS {
            return Err(DecodeError::Invalid(types::LP_FRAG_COUNT));
        }
        let mut partial = self.take(sequence.wrapping_sub(index), count as usize);
        let place = &mut partial.places[index as usize];
        if place.is_none() {
            let (start, end) = (partial.bytes.len(), partial.bytes.len() + packet.fragment.len());
            if end > MAX_FRAME_LEN {
                return Err(DecodeError::Invalid(types::LP_FRAGMENT));
            }
            *place = Some(start as u16..end as u16);
            partial.bytes.extend_from_slice(&packet.fragment);
            partial.headers.congestion_mark |= packet.congestion_mark;
            if index == 0 {
                partial.headers.nack = packet.nack;
                partial.headers.pit_token = packet.pit_token.as_deref().map(Bytes::copy_from_slice);
            }
        }
        if partial.places.contains(&None) {
            self.0.truncate(MAX_PARTIALS - 1);
            self.0.push_front(partial);
            return Ok(None);
        }
        let mut whole = Vec::with_capacity(partial.bytes.len());
        for place in partial.places.into_iter().flatten() {
            whole.extend_from_slice(&partial.bytes[place.start.into()..place.end.into()]);
        }
        partial.headers.fragment = whole.into();
        Ok(Some(partial.headers))
    }

    pub(super) fn sweep(&mut self) {
        self.0.retain_mut(|partial| {
            partial.age += 1;
            partial.age <= MAX_AGE
        });
    }

    fn take(&mut self, first_sequence: u64, count: usize) -> Partial {
        let is_same =
            |old: &Partial| old.first_sequence == first_sequence && old.places.len() == count;
        self.0.iter().position(is_same).and_then(|at| self.0.remove(at)).unwrap_or_else(|| {
            Partial {
                first_sequence,
                headers: LpPacket::default(),
                bytes: Vec::with_capacity(MAX_FRAME_LEN),
                places: vec![None; count],
                age: 0,
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use ndnseal_packet::Data;

    use super::*;

    fn cut(frame: &Frame, mtu: usize, mut sequence: u64) -> Vec<LpPacket> {
        let mut packets = Vec::new();
        fragment(frame, mtu, &mut sequence, |headers, payload| {
            assert!(headers.len() + payload.len() <= mtu);
            packets.push(LpPacket::decode([headers, payload].concat().into()).unwrap());
        });
        packets
    }

    fn frame(len: usize) -> Frame {
        let content: Vec<u8> = (0..len).map(|i| (i % 251) as u8).collect();
        Data::builder("/a".parse().unwrap()).content(&content).digest().into()
    }

    #[test]
    fn fragments_fit_the_mtu_and_reassemble_in_any_order_with_duplicates() {
        let mut random = fastrand::Rng::with_seed(1);
        for len in (1300..1400).chain(2700..2760).chain([0, 8690]) {
            let mut frame = frame(len);
            frame.congestion_mark = random.bool();
            frame.pit_token = random.bool().then(|| vec![7; random.usize(1..=32)].into());
            let mut packets = cut(&frame, if len % 2 == 0 { 1420 } else { 256 }, u64::MAX - 1);
            random.shuffle(&mut packets);
            let last = packets.pop().unwrap();
            let mut reassembler = Reassembler::default();
            for packet in packets.iter().chain(&packets) {
                assert_eq!(reassembler.add(packet.clone()), Ok(None));
            }
            let whole =
                if packets.is_empty() { last } else { reassembler.add(last).unwrap().unwrap() };
            assert_eq!(whole.into_frame(), Ok(Some(frame)));
        }
    }

    #[test]
    fn endless_fragments_are_bounded_and_forgotten() {
        let mut reassembler = Reassembler::default();
        let first = cut(&frame(8000), 1420, 0).remove(0);
        let altered = |sequence, fragment_of| {
            let mut packet = first.clone();
            (packet.sequence, packet.fragment_of) = (Some(sequence), Some(fragment_of));
            packet
        };
        assert!(reassembler.add(altered(0, (0, u64::MAX))).is_err());
        assert!((0..7).any(|index| reassembler.add(altered(index, (index, 100))).is_err()));
        for sequence in 0..1000 {
            assert_eq!(reassembler.add(altered(sequence, (0, 2))), Ok(None));
        }
        assert_eq!(reassembler.0.len(), MAX_PARTIALS);
        (0..=MAX_AGE).for_each(|_| reassembler.sweep());
        assert!(reassembler.0.is_empty());
    }
}
