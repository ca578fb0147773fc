//! The encodings of NFD's status datasets. Its clients insist on the order of the fields.

use std::time::Instant;

use ndnseal_packet::tlv::{self, Field, Reader};
use ndnseal_packet::{DecodeError, MAX_PACKET_LEN, Name, types};

use super::millis;
use super::parameters::{
    CAPACITY, COST, EXPIRATION_PERIOD, FACE_ID, FLAGS, LOCAL_URI, MTU, ORIGIN, PERSISTENCY,
    STRATEGY, URI, put_optional,
};
use crate::content_store::ContentStore;
use crate::face::Face;
use crate::fib::{NextHop, Route};
use crate::{Counters, FaceId, Scope, TableStatus, Traffic};

/// An entry of any dataset but that of channels, and a next hop or route inside one.
const ENTRY: u32 = 128;
const RECORD: u32 = 129;
const CHANNEL: u32 = 130;

const VERSION: u32 = 128;
const START_TIME: u32 = 129;
const CURRENT_TIME: u32 = 130;
const NAME_TREE_ENTRIES: u32 = 131;
const FIB_ENTRIES: u32 = 132;
const PIT_ENTRIES: u32 = 133;
const MEASUREMENTS_ENTRIES: u32 = 134;
const CS_ENTRIES: u32 = 135;
const SATISFIED: u32 = 153;
const UNSATISFIED: u32 = 154;

const URI_SCHEME: u32 = 131;
const SCOPE: u32 = 132;
const LINK_TYPE: u32 = 134;
const IN_INTERESTS: u32 = 144;
const IN_DATA: u32 = 145;
const OUT_INTERESTS: u32 = 146;
const OUT_DATA: u32 = 147;
const IN_BYTES: u32 = 148;
const OUT_BYTES: u32 = 149;
const FACE_QUERY_FILTER: u32 = 150;
const IN_NACKS: u32 = 151;
const OUT_NACKS: u32 = 152;

const HITS: u32 = 129;
const MISSES: u32 = 130;

const POINT_TO_POINT: u64 = 0;

/// The bits of the content store's Flags.
pub(crate) const ADMITS: u64 = 1;
pub(crate) const SERVES: u64 = 2;

const FACE_EVENT: u32 = 192;
const FACE_EVENT_KIND: u32 = 193;

/// The content of `status/general`.
pub(crate) struct General<'a> {
    pub(crate) start_ms: u64,
    pub(crate) now_ms: u64,
    pub(crate) fib: TableStatus,
    pub(crate) pit: TableStatus,
    pub(crate) cache: TableStatus,
    pub(crate) received: Traffic,
    pub(crate) sent: Traffic,
    pub(crate) counters: &'a Counters,
}

impl General<'_> {
    pub(crate) fn put(&self, out: &mut Vec<u8>) {
        tlv::put(out, VERSION, concat!("ndnseal-", env!("CARGO_PKG_VERSION")).as_bytes());
        tlv::put_integer(out, START_TIME, self.start_ms);
        tlv::put_integer(out, CURRENT_TIME, self.now_ms);
        // Ours has no name tree, and its measurements are not kept by name.
        tlv::put_integer(out, NAME_TREE_ENTRIES, 0);
        tlv::put_integer(out, FIB_ENTRIES, self.fib.entries as u64);
        tlv::put_integer(out, PIT_ENTRIES, self.pit.entries as u64);
        tlv::put_integer(out, MEASUREMENTS_ENTRIES, 0);
        tlv::put_integer(out, CS_ENTRIES, self.cache.entries as u64);
        put_packet_counts(out, &self.received, &self.sent);
        tlv::put_integer(out, SATISFIED, self.counters.satisfied);
        tlv::put_integer(out, UNSATISFIED, self.counters.expired);
    }
}

pub(crate) fn put_face(out: &mut Vec<u8>, id: FaceId, face: &Face) {
    tlv::put_nested(out, ENTRY, |out| {
        put_face_traits(out, id, face);
        put_optional(out, MTU, face.profile.mtu.map(|mtu| mtu as u64));
        put_packet_counts(out, &face.received, &face.sent);
        tlv::put_integer(out, IN_BYTES, face.received.bytes);
        tlv::put_integer(out, OUT_BYTES, face.sent.bytes);
        tlv::put_integer(out, FLAGS, face.flags());
    });
}

pub(crate) fn put_face_event(out: &mut Vec<u8>, kind: u64, id: FaceId, face: &Face) {
    tlv::put_nested(out, FACE_EVENT, |out| {
        tlv::put_integer(out, FACE_EVENT_KIND, kind);
        put_face_traits(out, id, face);
        tlv::put_integer(out, FLAGS, face.flags());
    });
}

fn put_face_traits(out: &mut Vec<u8>, id: FaceId, face: &Face) {
    tlv::put_integer(out, FACE_ID, id.0);
    tlv::put(out, URI, face.profile.remote_uri.as_bytes());
    tlv::put(out, LOCAL_URI, face.profile.local_uri.as_bytes());
    tlv::put_integer(out, SCOPE, scope_code(face.scope));
    tlv::put_integer(out, PERSISTENCY, face.profile.persistency.code());
    tlv::put_integer(out, LINK_TYPE, POINT_TO_POINT);
}

fn put_packet_counts(out: &mut Vec<u8>, received: &Traffic, sent: &Traffic) {
    tlv::put_integer(out, IN_INTERESTS, received.interests);
    tlv::put_integer(out, IN_DATA, received.data);
    tlv::put_integer(out, IN_NACKS, received.nacks);
    tlv::put_integer(out, OUT_INTERESTS, sent.interests);
    tlv::put_integer(out, OUT_DATA, sent.data);
    tlv::put_integer(out, OUT_NACKS, sent.nacks);
}

fn scope_code(scope: Scope) -> u64 {
    u64::from(scope == Scope::Local)
}

pub(crate) fn put_channel(out: &mut Vec<u8>, uri: &str) {
    tlv::put_nested(out, CHANNEL, |out| tlv::put(out, LOCAL_URI, uri.as_bytes()));
}

pub(crate) fn put_fib_entry(out: &mut Vec<u8>, prefix: &Name, hops: &[NextHop]) {
    tlv::put_nested(out, ENTRY, |out| {
        tlv::put(out, types::NAME, prefix.value());
        for hop in hops {
            tlv::put_nested(out, RECORD, |out| {
                tlv::put_integer(out, FACE_ID, hop.face.0);
                tlv::put_integer(out, COST, hop.cost);
            });
        }
    });
}

pub(crate) fn put_rib_entry(out: &mut Vec<u8>, now: Instant, prefix: &Name, routes: &[Route]) {
    tlv::put_nested(out, ENTRY, |out| {
        tlv::put(out, types::NAME, prefix.value());
        for route in routes {
            tlv::put_nested(out, RECORD, |out| {
                tlv::put_integer(out, FACE_ID, route.face.0);
                tlv::put_integer(out, ORIGIN, route.origin.into());
                tlv::put_integer(out, COST, route.cost);
                tlv::put_integer(out, FLAGS, route.flags());
                let left = route.expiry.map(|expiry| expiry.saturating_duration_since(now));
                put_optional(out, EXPIRATION_PERIOD, left.map(millis));
            });
        }
    });
}

pub(crate) fn put_strategy_choice(out: &mut Vec<u8>, prefix: &Name, strategy: &Name) {
    tlv::put_nested(out, ENTRY, |out| {
        tlv::put(out, types::NAME, prefix.value());
        tlv::put_nested(out, STRATEGY, |out| tlv::put(out, types::NAME, strategy.value()));
    });
}

pub(crate) fn put_cs_info(out: &mut Vec<u8>, cache: &ContentStore, counters: &Counters) {
    let (capacity, flags) = cs_settings(cache);
    tlv::put_nested(out, ENTRY, |out| {
        tlv::put_integer(out, CAPACITY, capacity);
        tlv::put_integer(out, FLAGS, flags);
        tlv::put_integer(out, CS_ENTRIES, cache.status().entries as u64);
        tlv::put_integer(out, HITS, counters.cache_hits);
        tlv::put_integer(out, MISSES, counters.cache_misses);
    });
}

/// The Capacity and the Flags. NFD counts packets, where we count bytes.
pub(crate) fn cs_settings(cache: &ContentStore) -> (u64, u64) {
    let admits = if cache.admits { ADMITS } else { 0 };
    let serves = if cache.serves { SERVES } else { 0 };
    ((cache.status().capacity / MAX_PACKET_LEN) as u64, admits | serves)
}

/// A FaceQueryFilter. A face must meet every condition that is given.
#[derive(Debug, Default)]
pub(crate) struct FaceFilter<'a> {
    face: Option<u64>,
    scheme: Option<&'a [u8]>,
    remote_uri: Option<&'a [u8]>,
    local_uri: Option<&'a [u8]>,
    scope: Option<u64>,
    persistency: Option<u64>,
    link_type: Option<u64>,
}

impl<'a> FaceFilter<'a> {
    pub(crate) fn decode(wire: &'a [u8]) -> Result<Self, DecodeError> {
        let fields = [FACE_ID, URI_SCHEME, URI, LOCAL_URI, SCOPE, PERSISTENCY, LINK_TYPE];
        let [face, scheme, remote_uri, local_uri, scope, persistency, link_type] =
            Reader::new(tlv::only(wire, FACE_QUERY_FILTER)?).fields(fields)?;
        Ok(Self {
            face: face.if_present(Field::integer)?,
            scheme: scheme.optional(),
            remote_uri: remote_uri.optional(),
            local_uri: local_uri.optional(),
            scope: scope.if_present(Field::integer)?,
            persistency: persistency.if_present(Field::integer)?,
            link_type: link_type.if_present(Field::integer)?,
        })
    }

    pub(crate) fn admits(&self, id: FaceId, face: &Face) -> bool {
        let profile = &face.profile;
        let schemes = [&profile.remote_uri, &profile.local_uri]
            .map(|uri| uri.split(':').next().unwrap_or_default().as_bytes());
        self.face.is_none_or(|number| number == id.0)
            && self.scheme.is_none_or(|scheme| schemes.contains(&scheme))
            && self.remote_uri.is_none_or(|uri| face.leads_to(uri))
            && self.local_uri.is_none_or(|uri| uri == profile.local_uri.as_bytes())
            && self.scope.is_none_or(|code| code == scope_code(face.scope))
            && self.persistency.is_none_or(|code| code == profile.persistency.code())
            && self.link_type.is_none_or(|code| code == POINT_TO_POINT)
    }
}
