//! NDNLPv2: what travels between two neighbours.

use alloc::vec::Vec;
use core::num::NonZeroU64;

use bytes::{BufMut, Bytes};

use crate::tlv::{self, Field, Reader};
use crate::{Data, DecodeError, Interest, types};

/// The one CachePolicyType that NDNLPv2 defines.
const NO_CACHE: u64 = 1;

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
    /// Whether the sender asks its neighbour not to cache this Data.
    pub no_cache: bool,
    /// The face on which the packet reached the forwarder. Only a face with local fields is told.
    pub incoming_face: Option<NonZeroU64>,
    /// The face on which the forwarder is to send this Interest, whatever its routes say.
    pub next_hop_face: Option<NonZeroU64>,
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
        self.pit_token.is_some()
            || self.congestion_mark
            || self.no_cache
            || self.incoming_face.is_some()
            || self.next_hop_face.is_some()
            || matches!(self.packet, Packet::Nack(..))
    }

    /// The size of the encoded frame.
    #[inline]
    pub fn encoded_len(&self) -> usize {
        if self.has_headers() { LpPacket::from(self).encoded_len() } else { self.payload().len() }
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
        Self {
            packet,
            pit_token: None,
            congestion_mark: false,
            no_cache: false,
            incoming_face: None,
            next_hop_face: None,
        }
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
    /// The IncomingFaceId.
    pub incoming_face: Option<NonZeroU64>,
    /// The NextHopFaceId.
    pub next_hop_face: Option<NonZeroU64>,
    /// Set if its CachePolicy is NoCache.
    pub no_cache: bool,
    /// Set if the packet has a CongestionMark.
    pub congestion_mark: bool,
    /// The TxSequences that this packet acknowledges.
    pub acks: Vec<u64>,
    /// The number of this transmission, for the receiver to acknowledge.
    pub tx_sequence: Option<u64>,
    /// The size of the padding that makes an idle packet a probe. Only ndnseal knows the field.
    pub padding: Option<usize>,
    /// Set if the sender is closing its face. Only ndnseal knows the field.
    pub goodbye: bool,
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
        let mut index = 0;
        let mut count = 1;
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
                // These may be ignored, so a malformed one is.
                types::LP_CACHE_POLICY => packet.no_cache = cache_policy(value) == Ok(NO_CACHE),
                types::LP_INCOMING_FACE_ID => packet.incoming_face = face_id(value),
                types::LP_NEXT_HOP_FACE_ID => packet.next_hop_face = face_id(value),
                types::LP_ACK => packet.acks.extend(tlv::integer(value)),
                types::LP_TX_SEQUENCE => packet.tx_sequence = tlv::integer(value),
                types::LP_PADDING => packet.padding = Some(value.len()),
                types::LP_GOODBYE => packet.goodbye = value.is_empty(),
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
        let Self { pit_token, congestion_mark, no_cache, incoming_face, next_hop_face, .. } = self;
        Ok(Some(Frame {
            packet,
            pit_token,
            congestion_mark,
            no_cache,
            incoming_face,
            next_hop_face,
        }))
    }

    /// Appends the whole link packet, as a bare network packet if it has no fields.
    pub fn encode(&self, out: &mut impl BufMut) {
        if self.fragment.is_empty() || self.fields_len() > 0 {
            self.put_headers(out);
        }
        out.put_slice(&self.fragment);
    }

    /// Appends all of the encoding that comes before the bytes of [`fragment`](Self::fragment).
    pub fn put_headers(&self, out: &mut impl BufMut) {
        tlv::put_header(out, types::LP_PACKET, self.value_len());
        if let Some(sequence) = self.sequence {
            tlv::put(out, types::LP_SEQUENCE, &sequence.to_be_bytes());
        }
        if let Some((index, count)) = self.fragment_of {
            tlv::put_integer(out, types::LP_FRAG_INDEX, index);
            tlv::put_integer(out, types::LP_FRAG_COUNT, count);
        }
        if let Some(token) = &self.pit_token {
            tlv::put(out, types::LP_PIT_TOKEN, token);
        }
        if let Some(NackReason(reason)) = self.nack {
            tlv::put_header(out, types::LP_NACK, integer_field_len(types::LP_NACK_REASON, reason));
            tlv::put_integer(out, types::LP_NACK_REASON, reason);
        }
        if let Some(face) = self.incoming_face {
            tlv::put_integer(out, types::LP_INCOMING_FACE_ID, face.get());
        }
        if let Some(face) = self.next_hop_face {
            tlv::put_integer(out, types::LP_NEXT_HOP_FACE_ID, face.get());
        }
        if self.no_cache {
            let len = integer_field_len(types::LP_CACHE_POLICY_TYPE, NO_CACHE);
            tlv::put_header(out, types::LP_CACHE_POLICY, len);
            tlv::put_integer(out, types::LP_CACHE_POLICY_TYPE, NO_CACHE);
        }
        if self.congestion_mark {
            tlv::put_integer(out, types::LP_CONGESTION_MARK, 1);
        }
        for ack in &self.acks {
            tlv::put(out, types::LP_ACK, &ack.to_be_bytes());
        }
        if let Some(number) = self.tx_sequence {
            tlv::put(out, types::LP_TX_SEQUENCE, &number.to_be_bytes());
        }
        if let Some(len) = self.padding {
            tlv::put_header(out, types::LP_PADDING, len);
            out.put_bytes(0, len);
        }
        if self.goodbye {
            tlv::put_header(out, types::LP_GOODBYE, 0);
        }
        if !self.fragment.is_empty() {
            tlv::put_header(out, types::LP_FRAGMENT, self.fragment.len());
        }
    }

    /// The encoded size of all fields but the Fragment.
    pub fn fields_len(&self) -> usize {
        let mut len = self.acks.len() * tlv::element_len(types::LP_ACK, 8);
        if self.sequence.is_some() {
            len += tlv::element_len(types::LP_SEQUENCE, 8);
        }
        if let Some((index, count)) = self.fragment_of {
            len += integer_field_len(types::LP_FRAG_INDEX, index);
            len += integer_field_len(types::LP_FRAG_COUNT, count);
        }
        if let Some(token) = &self.pit_token {
            len += tlv::element_len(types::LP_PIT_TOKEN, token.len());
        }
        if let Some(NackReason(reason)) = self.nack {
            let reason_len = integer_field_len(types::LP_NACK_REASON, reason);
            len += tlv::element_len(types::LP_NACK, reason_len);
        }
        if let Some(face) = self.incoming_face {
            len += integer_field_len(types::LP_INCOMING_FACE_ID, face.get());
        }
        if let Some(face) = self.next_hop_face {
            len += integer_field_len(types::LP_NEXT_HOP_FACE_ID, face.get());
        }
        if self.no_cache {
            let type_len = integer_field_len(types::LP_CACHE_POLICY_TYPE, NO_CACHE);
            len += tlv::element_len(types::LP_CACHE_POLICY, type_len);
        }
        if self.congestion_mark {
            len += integer_field_len(types::LP_CONGESTION_MARK, 1);
        }
        if self.tx_sequence.is_some() {
            len += tlv::element_len(types::LP_TX_SEQUENCE, 8);
        }
        if let Some(padding) = self.padding {
            len += tlv::element_len(types::LP_PADDING, padding);
        }
        if self.goodbye {
            len += tlv::element_len(types::LP_GOODBYE, 0);
        }
        len
    }

    fn encoded_len(&self) -> usize {
        tlv::element_len(types::LP_PACKET, self.value_len())
    }

    fn value_len(&self) -> usize {
        if self.fragment.is_empty() {
            return self.fields_len();
        }
        self.fields_len() + tlv::element_len(types::LP_FRAGMENT, self.fragment.len())
    }
}

fn cache_policy(value: &[u8]) -> Result<u64, DecodeError> {
    let [policy] = Reader::new(value).fields([types::LP_CACHE_POLICY_TYPE])?;
    policy.integer()
}

/// Zero is the number of no face.
fn face_id(value: &[u8]) -> Option<NonZeroU64> {
    NonZeroU64::new(tlv::integer(value)?)
}

fn integer_field_len(typ: u32, value: u64) -> usize {
    tlv::element_len(typ, tlv::integer_len(value))
}

impl From<&Frame> for LpPacket {
    fn from(frame: &Frame) -> Self {
        Self {
            pit_token: frame.pit_token.clone(),
            nack: if let Packet::Nack(_, reason) = frame.packet { Some(reason) } else { None },
            incoming_face: frame.incoming_face,
            next_hop_face: frame.next_hop_face,
            no_cache: frame.no_cache,
            congestion_mark: frame.congestion_mark,
            fragment: frame.payload().clone(),
            ..Self::default()
        }
    }
}
