//! ControlParameters: the arguments of a command, and of its answer.

use ndnseal_packet::tlv::{self, Reader};
use ndnseal_packet::{Bytes, DecodeError, Name, types};

const CONTROL_PARAMETERS: u32 = 104;
pub(super) const FACE_ID: u32 = 105;
pub(super) const COST: u32 = 106;
pub(super) const STRATEGY: u32 = 107;
pub(super) const FLAGS: u32 = 108;
pub(super) const EXPIRATION_PERIOD: u32 = 109;
pub(super) const ORIGIN: u32 = 111;
const MASK: u32 = 112;
pub(super) const URI: u32 = 114;
pub(super) const LOCAL_URI: u32 = 129;
pub(super) const CAPACITY: u32 = 131;
const COUNT: u32 = 132;
pub(super) const PERSISTENCY: u32 = 133;
const MARKING_INTERVAL: u32 = 135;
const CONGESTION_THRESHOLD: u32 = 136;
pub(super) const MTU: u32 = 137;

#[derive(Clone, Debug, Default)]
pub(crate) struct Parameters {
    pub(crate) name: Option<Name>,
    pub(crate) face: Option<u64>,
    pub(crate) uri: Option<String>,
    pub(crate) local_uri: Option<String>,
    pub(crate) origin: Option<u64>,
    pub(crate) cost: Option<u64>,
    pub(crate) capacity: Option<u64>,
    pub(crate) count: Option<u64>,
    pub(crate) flags: Option<u64>,
    pub(crate) mask: Option<u64>,
    pub(crate) strategy: Option<Name>,
    pub(crate) expiration_ms: Option<u64>,
    pub(crate) persistency: Option<u64>,
    /// Whether either setting of NFD's congestion marking is there.
    pub(crate) tunes_marking: bool,
    pub(crate) mtu: Option<u64>,
}

impl Parameters {
    pub(crate) fn named(name: &Name) -> Self {
        Self { name: Some(name.clone()), ..Self::default() }
    }

    /// What is asked for one bit of the Flags, if the Mask has it.
    pub(crate) fn flag(&self, bit: u64) -> Option<bool> {
        (self.mask? & bit != 0).then(|| self.flags.unwrap_or(0) & bit != 0)
    }

    /// Like NFD, takes the fields in any order and skips the unknown.
    pub(crate) fn decode(wire: &[u8]) -> Result<Self, DecodeError> {
        let name = |value| Name::from_value(Bytes::copy_from_slice(value));
        let mut parameters = Self::default();
        let mut reader = Reader::new(tlv::only(wire, CONTROL_PARAMETERS)?);
        while !reader.is_empty() {
            let tlv::Element { typ, value, .. } = reader.element()?;
            let integer = || tlv::integer(value).ok_or(DecodeError::Invalid(typ));
            let text = || String::from_utf8(value.into()).map_err(|_| DecodeError::Invalid(typ));
            match typ {
                types::NAME => parameters.name = Some(name(value)?),
                FACE_ID => parameters.face = Some(integer()?),
                URI => parameters.uri = Some(text()?),
                LOCAL_URI => parameters.local_uri = Some(text()?),
                ORIGIN => parameters.origin = Some(integer()?),
                COST => parameters.cost = Some(integer()?),
                CAPACITY => parameters.capacity = Some(integer()?),
                COUNT => parameters.count = Some(integer()?),
                FLAGS => parameters.flags = Some(integer()?),
                MASK => parameters.mask = Some(integer()?),
                STRATEGY => parameters.strategy = Some(name(tlv::only(value, types::NAME)?)?),
                EXPIRATION_PERIOD => parameters.expiration_ms = Some(integer()?),
                PERSISTENCY => parameters.persistency = Some(integer()?),
                MARKING_INTERVAL | CONGESTION_THRESHOLD => parameters.tunes_marking = true,
                MTU => parameters.mtu = Some(integer()?),
                _ => {}
            }
        }
        Ok(parameters)
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        let mut wire = Vec::new();
        tlv::put_nested(&mut wire, CONTROL_PARAMETERS, |out| {
            if let Some(name) = &self.name {
                tlv::put(out, types::NAME, name.value());
            }
            put_optional(out, FACE_ID, self.face);
            if let Some(uri) = &self.uri {
                tlv::put(out, URI, uri.as_bytes());
            }
            if let Some(uri) = &self.local_uri {
                tlv::put(out, LOCAL_URI, uri.as_bytes());
            }
            put_optional(out, ORIGIN, self.origin);
            put_optional(out, COST, self.cost);
            put_optional(out, CAPACITY, self.capacity);
            put_optional(out, COUNT, self.count);
            put_optional(out, FLAGS, self.flags);
            put_optional(out, MASK, self.mask);
            if let Some(name) = &self.strategy {
                tlv::put_nested(out, STRATEGY, |out| tlv::put(out, types::NAME, name.value()));
            }
            put_optional(out, EXPIRATION_PERIOD, self.expiration_ms);
            put_optional(out, PERSISTENCY, self.persistency);
            put_optional(out, MTU, self.mtu);
        });
        wire
    }
}

pub(super) fn put_optional(out: &mut Vec<u8>, typ: u32, number: Option<u64>) {
    if let Some(number) = number {
        tlv::put_integer(out, typ, number);
    }
}
