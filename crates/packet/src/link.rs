//! NDNLPv2: what travels between two neighbours.

use alloc::vec::Vec;

use bytes::{BufMut, Bytes};

use crate::tlv::{self, Field, Reader};
use crate::{Data, DecodeError, Interest, types};

/// A network packet with the link headers that forwarders and applications act on.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Frame {
    /// The packet.
    pub packet: Packet,
    /// A token that came with an Interest, to be sent back with its answer.
    pub pit_token: Option<Bytes>,
    /// Whether a queue on the way asks the consumer to slow down.
    pub congestion_mark: bool,
}

/// The three things that NDN nodes send each other.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Packet {
    /// A request.
    Interest(Interest),
    /// An answer.
    Data(Data),
    /// A request sent back unanswered.
    Nack(Interest, NackReason),
}

/// Why an Interest was sent back. Larger is more severe, and 0 means no reason was given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct NackReason(pub u64);

impl NackReason {
    /// A link or table is full.
    pub const CONGESTION: Self = Self(50);
    /// The Nonce has been seen before.
    pub const DUPLICATE: Self = Self(100);
    /// Nobody serves the name.
    pub const NO_ROUTE: Self = Self(150);
}

impl Frame {
    /// Decodes a bare packet or an unfragmented LpPacket. An idle LpPacket gives `None`.
    #[inline]
    pub fn decode(wire: Bytes) -> Result<Option<Self>, DecodeError> {
        LpPacket::decode(wire)?.into_frame()
    }

    /// The encoded network packet, which is the end of the encoded frame.
    #[inline]
    pub fn payload(&self) -> &Bytes {
        match &self.packet {
            Packet::Interest(interest) | Packet::Nack(interest, _) => interest.wire(),
            Packet::Data(data) => data.wire(),
        }
    }

    /// Whether the frame needs an LpPacket around its [`payload`](Self::payload).
    #[inline]
    pub fn has_headers(&self) -> bool {
        self.pit_token.is_some() || self.congestion_mark || matches!(self.packet, Packet::Nack(..))
    }

    /// Appends the whole frame, as a bare packet if it has no headers.
    pub fn encode(&self, out: &mut impl BufMut) {
        if self.has_headers() {
            LpPacket::from(self).put_headers(out);
        }
        out.put_slice(self.payload());
    }
}

impl From<Packet> for Frame {
    #[inline]
    fn from(packet: Packet) -> Self {
        Self { packet, pit_token: None, congestion_mark: false }
    }
}

impl From<Interest> for Frame {
    #[inline]
    fn from(interest: Interest) -> Self {
        Packet::Interest(interest).into()
    }
}

impl From<Data> for Frame {
    #[inline]
    fn from(data: Data) -> Self {
        Packet::Data(data).into()
    }
}

/// One link packet, which may carry only a fragment of a network packet.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LpPacket {
    /// The link's Sequence number. Fragments of one packet have consecutive ones.
    pub sequence: Option<u64>,
    /// FragIndex and FragCount, when there are at least two fragments.
    pub fragment_of: Option<(u64, u64)>,
    /// The PitToken, of 1 to 32 bytes.
    pub pit_token: Option<Bytes>,
    /// Set if the packet is a Nack.
    pub nack: Option<NackReason>,
    /// Set if the packet has a CongestionMark.
    pub congestion_mark: bool,
    /// The network packet or a part of it; empty in an idle packet.
    pub fragment: Bytes,
}

impl LpPacket {
    /// Decodes an LpPacket, or takes any other element for a bare network packet.
    #[inline]
    pub fn decode(wire: Bytes) -> Result<Self, DecodeError> {
        if wire.first() == Some(&(types::LP_PACKET as u8)) {
            Self::decode_headers(&wire)
        } else {
            Ok(Self { fragment: wire, ..Self::default() })
        }
    }

    fn decode_headers(wire: &Bytes) -> Result<Self, DecodeError> {
        let mut packet = Self::default();
        let (mut index, mut count) = (0, 1);
        let mut reader = Reader::new(tlv::only(wire, types::LP_PACKET)?);
        while !reader.is_empty() {
            let tlv::Element { typ, value, .. } = reader.element()?;
            let integer = || tlv::integer(value).ok_or(DecodeError::Invalid(typ));
            match typ {
                types::LP_FRAGMENT if reader.is_empty() => packet.fragment = wire.slice_ref(value),
                types::LP_SEQUENCE => packet.sequence = Some(integer()?),
                types::LP_FRAG_INDEX => index = integer()?,
                types::LP_FRAG_COUNT => count = integer()?,
                types::LP_PIT_TOKEN if (1..=32).contains(&value.len()) => {
                    packet.pit_token = Some(wire.slice_ref(value));
                }
                types::LP_NACK => {
                    let [reason] = Reader::new(value).fields([types::LP_NACK_REASON])?;
                    packet.nack = Some(NackReason(reason.if_present(Field::integer)?.unwrap_or(0)));
                }
                types::LP_CONGESTION_MARK => packet.congestion_mark = integer()? != 0,
                // NDNLPv2's own rule for the headers that a receiver may ignore.
                800..=959 if typ % 4 == 0 => {}
                _ => return Err(DecodeError::Unexpected(typ)),
            }
        }
        if index >= count {
            return Err(DecodeError::Invalid(types::LP_FRAG_INDEX));
        }
        packet.fragment_of = (count > 1).then_some((index, count));
        Ok(packet)
    }

    /// Decodes the network packet inside, which must be whole. An idle packet gives `None`.
    #[inline]
    pub fn into_frame(self) -> Result<Option<Frame>, DecodeError> {
        if self.fragment_of.is_some() {
            return Err(DecodeError::Unexpected(types::LP_FRAG_COUNT));
        }
        let packet = match (self.fragment.first(), self.nack) {
            (None, _) => return Ok(None),
            (_, Some(reason)) => Packet::Nack(Interest::decode(self.fragment)?, reason),
            (Some(&typ), None) if u32::from(typ) == types::INTEREST => {
                Packet::Interest(Interest::decode(self.fragment)?)
            }
            _ => Packet::Data(Data::decode(self.fragment)?),
        };
        Ok(Some(Frame { packet, pit_token: self.pit_token, congestion_mark: self.congestion_mark }))
    }

    /// Appends all of the encoding that comes before the bytes of [`fragment`](Self::fragment).
    pub fn put_headers(&self, out: &mut impl BufMut) {
        let mut headers = Vec::with_capacity(64);
        if let Some(sequence) = self.sequence {
            tlv::put(&mut headers, types::LP_SEQUENCE, &sequence.to_be_bytes());
        }
        if let Some((index, count)) = self.fragment_of {
            tlv::put_integer(&mut headers, types::LP_FRAG_INDEX, index);
            tlv::put_integer(&mut headers, types::LP_FRAG_COUNT, count);
        }
        if let Some(token) = &self.pit_token {
            tlv::put(&mut headers, types::LP_PIT_TOKEN, token);
        }
        if let Some(NackReason(reason)) = self.nack {
            tlv::put_nested(&mut headers, types::LP_NACK, |out| {
                tlv::put_integer(out, types::LP_NACK_REASON, reason)
            });
        }
        if self.congestion_mark {
            tlv::put_integer(&mut headers, types::LP_CONGESTION_MARK, 1);
        }
        if !self.fragment.is_empty() {
            tlv::put_header(&mut headers, types::LP_FRAGMENT, self.fragment.len());
        }
        tlv::put_header(out, types::LP_PACKET, headers.len() + self.fragment.len());
        out.put_slice(&headers);
    }
}

impl From<&Frame> for LpPacket {
    fn from(frame: &Frame) -> Self {
        Self {
            pit_token: frame.pit_token.clone(),
            nack: if let Packet::Nack(_, reason) = frame.packet { Some(reason) } else { None },
            congestion_mark: frame.congestion_mark,
            fragment: frame.payload().clone(),
            ..Self::default()
        }
    }
}
