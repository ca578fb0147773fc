//! Prefix announcements: the argument of `rib/announce`.

use ndnseal_packet::tlv::{Field, Reader};
use ndnseal_packet::{Bytes, Component, ContentType, Data, Name, types};
use ndnseal_security::Timestamp;

use super::parameters::EXPIRATION_PERIOD;

const CONTENT_TYPE: ContentType = ContentType(5);

/// What a Data packet named `/PREFIX/32=PA/v=VERSION/seg=0` asks for. Its signature is not checked:
/// the sender of the command needs the same rights as for `rib/register`.
#[derive(Debug)]
pub(crate) struct Announcement {
    pub(crate) prefix: Name,
    /// How long the route lasts. Zero outside the ValidityPeriod.
    pub(crate) lease_ms: u64,
}

impl Announcement {
    pub(crate) fn decode(wire: &[u8], now_ms: u64) -> Option<Self> {
        let data = Data::decode(Bytes::copy_from_slice(wire)).ok()?;
        let parts: Vec<_> = data.name().components().collect();
        let [ref prefix @ .., keyword, version, segment] = parts[..] else { return None };
        let is_announcement = data.content_type() == CONTENT_TYPE
            && keyword == Component::keyword(b"PA")
            && (version.typ(), segment.typ()) == (types::VERSION, types::SEGMENT);
        if !is_announcement {
            return None;
        }
        let [expiration, validity] =
            Reader::new(data.content()).fields([EXPIRATION_PERIOD, types::VALIDITY_PERIOD]).ok()?;
        let mut lease_ms = expiration.integer().ok()?;
        if let Some(validity) = validity.optional() {
            let ends = Reader::new(validity).fields([types::NOT_BEFORE, types::NOT_AFTER]).ok()?;
            let [start, end] = ends.map(unix_ms);
            let left = if now_ms < start? { 0 } else { end?.saturating_sub(now_ms) };
            lease_ms = lease_ms.min(left);
        }
        Some(Self { prefix: prefix.iter().copied().collect(), lease_ms })
    }
}

fn unix_ms(time: Field) -> Option<u64> {
    let time: Timestamp = str::from_utf8(time.optional()?).ok()?.parse().ok()?;
    Some(time.unix().saturating_mul(1000))
}
