//! The packets of a watch: an Interest that says "anything after this", and its unsigned answer.

use std::time::Duration;

use ndnseal_packet::{Component, Data, Name, tlv, types};
use ndnseal_security::{Attestation, RevocationList};

use crate::catalog::{
    ENTRIES, ENTRY, FRESHNESS, MAX_NAME_LEN, Query, VersionKey, decode_versions, put_version,
};

const AFTER: Component = Component::keyword(b"after");
const CURSOR: u32 = 423;

/// The longest that a producer holds a [`Request`]. It then says that nothing has changed, which
/// shows that it is alive, in about 250 bytes for the two packets.
pub const MAX_HOLD: Duration = Duration::from_secs(20);

/// A place in one producer's sequence of changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cursor {
    /// A number that the producer chose when it started.
    pub producer: u64,
    /// How many of its changes come before this place.
    pub position: u64,
}

/// Asks for the changes that bear on a prefix.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    /// See [`bears_on`].
    pub prefix: Name,
    /// From the last notice. With none, the answer comes at once and has only a cursor.
    pub after: Option<Cursor>,
}

/// The answer to a [`Request`]. It is a hint: a false one costs only time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    /// What to ask with next.
    pub cursor: Cursor,
    /// The new versions in the order of their coming, or `None` if the producer cannot tell.
    pub added: Option<Vec<VersionKey>>,
}

/// Whether a watcher of `prefix` is told of a new version of `name`: one under the prefix, or a
/// revocation list or a freshness statement of an identity above it.
pub fn bears_on(prefix: &Name, name: &Name) -> bool {
    let is_above = |components| prefix.starts_with(&name.prefix(name.len() - components));
    name.starts_with(prefix)
        || Attestation::is_name(name) && is_above(1)
        || RevocationList::is_name(name) && is_above(2)
}

impl Request {
    /// The name of the Interest. It is under the catalogue's, so it needs no route of its own.
    pub fn name(&self) -> Name {
        let cursor = self.after.map(Cursor::encode).unwrap_or_default();
        Query::route(&self.prefix).with(AFTER).with(Component::generic(&cursor))
    }

    /// The request that `name` encodes, if it is within the limits.
    pub fn parse(name: &Name) -> Option<Self> {
        let (rest, cursor) = name.split_last().filter(|(_, it)| it.typ() == types::GENERIC)?;
        let (route, _) =
            rest.split_last().filter(|(it, last)| *last == AFTER && Query::is_route(it))?;
        let prefix =
            Some(route.prefix(route.len() - 1)).filter(|it| it.value().len() <= MAX_NAME_LEN)?;
        let after = match cursor.value() {
            [] => None,
            bytes => Some(Cursor::decode(bytes)?),
        };
        Some(Self { prefix: prefix.detached(), after })
    }
}

impl Notice {
    /// What one version takes of a notice's [room](crate::catalog::MAX_ENTRIES_LEN).
    pub fn entry_len(name: &Name) -> usize {
        tlv::element_len(ENTRY, 8 + name.value().len())
    }

    /// The answer to `request`. Its signature is only a digest.
    pub fn packet(&self, request: &Request) -> Data {
        let mut content = Vec::new();
        tlv::put(&mut content, CURSOR, &self.cursor.encode());
        if let Some(added) = &self.added {
            tlv::put_nested(&mut content, ENTRIES, |out| {
                added.iter().for_each(|version| put_version(out, ENTRY, &Name::root(), version));
            });
        }
        Data::builder(request.name()).freshness(FRESHNESS).content(&content).digest()
    }

    /// Reads the content of an answer.
    pub fn decode(content: &[u8]) -> Option<Self> {
        let [cursor, entries] = tlv::Reader::new(content).fields([CURSOR, ENTRIES]).ok()?;
        let added = match entries.optional() {
            Some(entries) => Some(decode_versions(&Name::root(), entries)?),
            None => None,
        };
        Some(Self { cursor: Cursor::decode(cursor.required().ok()?)?, added })
    }
}

impl Cursor {
    fn encode(self) -> Vec<u8> {
        [self.producer, self.position].map(u64::to_be_bytes).concat()
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let (&[producer, position], []) = bytes.as_chunks() else { return None };
        let [producer, position] = [producer, position].map(u64::from_be_bytes);
        Some(Self { producer, position })
    }
}
