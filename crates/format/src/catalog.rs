//! The packets of a catalogue: an unsigned list of the versions that producers offer under a prefix.

use std::ops::ControlFlow;
use std::time::Duration;

use bytes::Bytes;
use ndnseal_packet::{Component, Data, Name, tlv, types};

const CATALOG: Component = Component::keyword(b"catalog");

const PRODUCER: u32 = 411;
const HEARD: u32 = 413;
const AFTER: u32 = 415;
pub(crate) const ENTRIES: u32 = 417;
pub(crate) const ENTRY: u32 = 419;
const MORE: u32 = 421;

/// The most producers that a query's `heard` has room for.
pub const MAX_PRODUCERS: usize = 64;
/// The longest prefix of a publication.
pub(crate) const MAX_NAME_LEN: usize = 1024;
/// The room for versions in a page. With the longest query for a name, a page stays under 8,750 bytes.
pub const MAX_ENTRIES_LEN: usize = 5800;
/// As for a discovery answer: a cached page hides a new version for no longer than this.
pub(crate) const FRESHNESS: Duration = Duration::from_millis(10);

/// A prefix and a version number. All checkpoints of a stream have the same.
pub type VersionKey = (Name, u64);

/// Asks for one page of the versions under a prefix.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Query {
    /// Only names under this prefix are listed.
    pub prefix: Name,
    /// The producer that is to answer. A forwarder may have several behind it.
    pub producer: Option<u64>,
    /// Producers that are not to answer.
    pub heard: Vec<u64>,
    /// The last version of the page before.
    pub after: Option<VersionKey>,
}

/// Versions in ascending order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Page {
    /// A number that the producer chose when it started.
    pub producer: u64,
    /// Ordered by name, and then by version.
    pub versions: Vec<VersionKey>,
    /// True if another page follows.
    pub has_more: bool,
    /// What the versions take, encoded.
    len: usize,
}

impl Query {
    /// The name under which the catalogue of `prefix` is asked for.
    pub fn route(prefix: &Name) -> Name {
        prefix.with(CATALOG)
    }

    /// True if `name` is the [`route`](Self::route) of some prefix.
    pub fn is_route(name: &Name) -> bool {
        name.components().last() == Some(CATALOG)
    }

    /// The query that `name` encodes, if it is within the limits.
    pub fn parse(name: &Name) -> Option<Self> {
        let (route, fields) = name.split_last().filter(|(_, it)| it.typ() == types::GENERIC)?;
        let (prefix, _) = route.split_last().filter(|(_, keyword)| *keyword == CATALOG)?;
        let [producer, heard, after] =
            tlv::Reader::new(fields.value()).fields([PRODUCER, HEARD, AFTER]).ok()?;
        let query = Self {
            producer: producer.if_present(|it| it.array().map(u64::from_be_bytes)).ok()?,
            heard: decode_numbers(heard.optional().unwrap_or_default())?,
            after: match after.optional() {
                Some(after) => Some(decode_version(&prefix, after)?),
                None => None,
            },
            prefix,
        };
        let is_bounded =
            query.heard.len() <= MAX_PRODUCERS && query.prefix.value().len() <= MAX_NAME_LEN;
        is_bounded.then_some(query)
    }

    /// True if this `producer` is to answer.
    pub fn is_for(&self, producer: u64) -> bool {
        self.producer.is_none_or(|it| it == producer) && !self.heard.contains(&producer)
    }

    /// The name of the Interest that carries the query.
    pub fn name(&self) -> Name {
        let mut fields = Vec::new();
        if let Some(producer) = self.producer {
            tlv::put(&mut fields, PRODUCER, &producer.to_be_bytes());
        }
        let heard: Vec<u8> = self.heard.iter().flat_map(|it| it.to_be_bytes()).collect();
        tlv::put(&mut fields, HEARD, &heard);
        if let Some(after) = &self.after {
            put_version(&mut fields, AFTER, &self.prefix, after);
        }
        Self::route(&self.prefix).with(Component::generic(&fields))
    }
}

impl Page {
    /// An empty page from `producer`.
    pub fn new(producer: u64) -> Self {
        Self { producer, versions: Vec::new(), has_more: false, len: 0 }
    }

    /// Adds a version if `query` asks for it. They must come in order, until this says to stop.
    pub fn offer(&mut self, query: &Query, name: &Name, version: u64) -> ControlFlow<()> {
        if query.after.as_ref().is_some_and(|after| (name, version) <= (&after.0, after.1)) {
            return ControlFlow::Continue(());
        }
        if !name.starts_with(&query.prefix) {
            return ControlFlow::Break(());
        }
        self.len += tlv::element_len(ENTRY, 8 + name.value().len() - query.prefix.value().len());
        self.has_more = self.len > MAX_ENTRIES_LEN;
        if self.has_more {
            return ControlFlow::Break(());
        }
        self.versions.push((name.clone(), version));
        ControlFlow::Continue(())
    }

    /// The answer to `query`, which came under `name`. Its signature is only a digest.
    pub fn packet(&self, query: &Query, name: &Name) -> Data {
        let mut content = Vec::new();
        tlv::put(&mut content, PRODUCER, &self.producer.to_be_bytes());
        tlv::put_nested(&mut content, ENTRIES, |out| {
            for version in &self.versions {
                put_version(out, ENTRY, &query.prefix, version);
            }
        });
        if self.has_more {
            tlv::put(&mut content, MORE, &[]);
        }
        Data::builder(name.clone()).freshness(FRESHNESS).content(&content).digest()
    }

    /// Reads an answer to `query`. Refuses a page that makes no progress, so that paging ends.
    pub fn decode(query: &Query, content: &[u8]) -> Option<Self> {
        let [producer, entries, more] =
            tlv::Reader::new(content).fields([PRODUCER, ENTRIES, MORE]).ok()?;
        let entries = entries.required().ok()?;
        let versions = decode_versions(&query.prefix, entries)?;
        let producer = u64::from_be_bytes(producer.array().ok()?);
        let has_more = more.optional().is_some();
        let ascends = query.after.iter().chain(&versions).is_sorted_by(|a, b| a < b);
        let is_sound = ascends && query.is_for(producer) && !(has_more && versions.is_empty());
        is_sound.then_some(Self { producer, versions, has_more, len: entries.len() })
    }
}

/// The version, and the components that the name has after `prefix`.
pub(crate) fn put_version(
    out: &mut Vec<u8>,
    typ: u32,
    prefix: &Name,
    (name, version): &VersionKey,
) {
    tlv::put(out, typ, &[&version.to_be_bytes(), &name.value()[prefix.value().len()..]].concat());
}

pub(crate) fn decode_versions(prefix: &Name, entries: &[u8]) -> Option<Vec<VersionKey>> {
    let mut reader = tlv::Reader::new(entries);
    let mut versions = Vec::new();
    while !reader.is_empty() {
        versions.push(decode_version(prefix, reader.expect(ENTRY).ok()?.value)?);
    }
    Some(versions)
}

fn decode_version(prefix: &Name, value: &[u8]) -> Option<VersionKey> {
    let (version, rest) = value.split_first_chunk()?;
    let name = Name::from_value(Bytes::from([prefix.value(), rest].concat()));
    let name = name.ok().filter(|name| name.value().len() <= MAX_NAME_LEN)?;
    Some((name, u64::from_be_bytes(*version)))
}

fn decode_numbers(bytes: &[u8]) -> Option<Vec<u64>> {
    let (numbers, []) = bytes.as_chunks() else { return None };
    Some(numbers.iter().copied().map(u64::from_be_bytes).collect())
}

#[cfg(test)]
mod tests {
    use ndnseal_packet::MAX_PACKET_LEN;

    use super::*;

    #[test]
    fn the_longest_query_and_its_full_page_fit_a_packet_and_read_back() {
        let prefix: Name = format!("/{:x<1020}", "").parse().unwrap();
        let query = Query {
            producer: Some(u64::MAX),
            heard: (0..MAX_PRODUCERS as u64).collect(),
            after: Some((prefix.clone(), 9)),
            prefix: prefix.clone(),
        };
        assert_eq!(Query::parse(&query.name()).as_ref(), Some(&query));

        let mut page = Page::new(u64::MAX);
        assert!((0..).try_for_each(|version| page.offer(&query, &prefix, version)).is_break());
        let packet = page.packet(&query, &query.name());
        assert!(packet.wire().len() <= MAX_PACKET_LEN);
        let read = Page::decode(&query, packet.content()).unwrap();
        assert!(read.has_more && read.versions == page.versions && read.versions[0].1 == 10);
    }

    #[test]
    fn a_page_that_goes_back_stands_still_or_is_anothers_is_refused() {
        let name: Name = "/a".parse().unwrap();
        let query = Query { heard: vec![7], after: Some((name.clone(), 5)), ..Query::default() };
        let reads = |producer, versions: &[u64]| {
            let versions = versions.iter().map(|&version| (name.clone(), version)).collect();
            let page = Page { producer, versions, has_more: true, len: 0 };
            Page::decode(&query, page.packet(&query, &name).content()).is_some()
        };
        assert!(reads(1, &[6, 7]));
        assert!(!reads(1, &[5]) && !reads(1, &[7, 6]) && !reads(1, &[]) && !reads(7, &[6]));
    }
}
