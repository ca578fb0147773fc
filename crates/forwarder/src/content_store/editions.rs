//! The versions that the content store knows of, for discovery when the producer is away.

use std::collections::BTreeSet;

use foldhash::HashMap;
use ndnseal_packet::{Component, ContentType, Data, Name, tlv, types};
use ndnseal_security::{PublicationName, Role};

use crate::key::Keys;
use crate::topic::{Edition, Part, Topic, edition};

/// The cached manifests and discovery answers, in order of edition.
#[derive(Debug, Default)]
pub(super) struct Editions {
    sorted: BTreeSet<IndexEntry>,
    by_slot: HashMap<usize, IndexEntry>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct IndexEntry {
    prefix: u64,
    is_manifest: bool,
    edition: Edition,
    slot: usize,
}

/// The content store's answer to a discovery Interest.
pub(super) enum Latest {
    /// An answer that names the highest cached manifest.
    Made(Data),
    /// With no manifest, as for other programs' content, the answer that names the highest version.
    Cached(usize),
}

impl Editions {
    pub(super) fn insert(&mut self, slot: usize, data: &Data, keys: Keys) {
        let Some(topic) = Topic::of(data.name(), keys) else { return };
        let (is_manifest, edition) = match (topic.part, topic.named_version(data)) {
            (Part::Manifest(edition), _) => (true, edition),
            (Part::Discovery { .. }, Some(named)) => (false, edition(&named)),
            _ => return,
        };
        let entry = IndexEntry { prefix: topic.prefix, is_manifest, edition, slot };
        self.sorted.insert(entry);
        self.by_slot.insert(slot, entry);
    }

    pub(super) fn remove(&mut self, slot: usize) {
        if let Some(entry) = self.by_slot.remove(&slot) {
            self.sorted.remove(&entry);
        }
    }

    /// `None` unless `question` is a discovery name.
    pub(super) fn latest(&self, question: &Name, keys: Keys) -> Option<Latest> {
        let Role::Discovery(subject) = Role::of(question) else { return None };
        let given = PublicationName::parse(&subject);
        let prefix = given.as_ref().map_or(&subject, PublicationName::prefix);
        let version = given.as_ref().map(PublicationName::version);
        let highest = |is_manifest| {
            let prefix = keys.prefix(prefix.len()).hash;
            let entry = |edition, slot| IndexEntry { prefix, is_manifest, edition, slot };
            let first = entry((version.unwrap_or(0), None), 0);
            let last = entry((version.unwrap_or(u64::MAX), Some(u64::MAX)), usize::MAX);
            self.sorted.range(first..=last).next_back()
        };
        match highest(true) {
            Some(manifest) => Some(Latest::Made(answer(&subject, prefix, manifest.edition))),
            None => highest(false).map(|answer| Latest::Cached(answer.slot)),
        }
    }
}

/// A discovery answer like a producer's, but with no FreshnessPeriod.
fn answer(subject: &Name, prefix: &Name, (version, checkpoint): Edition) -> Data {
    let mut latest = prefix.with_version(version);
    if let Some(sequence) = checkpoint {
        latest = latest.with_sequence(sequence);
    }
    let mut content = Vec::new();
    tlv::put(&mut content, types::NAME, latest.value());
    let number = version.wrapping_add(checkpoint.unwrap_or(0));
    let name = PublicationName::discovery(subject).with_version(number).with_segment(0);
    Data::builder(name).final_segment(0).content(&content).digest()
}

/// True for discovery answers, manifests, cap pages and certificates, which consumers need before
/// they can use any segment.
#[inline]
pub(super) fn is_metadata(data: &Data, keys: Keys) -> bool {
    if !keys.has_keyword() {
        return data.content_type() == ContentType::KEY;
    }
    match Role::of(data.name()) {
        Role::Discovery(_) | Role::Manifest(_) | Role::Page(..) => true,
        // A large certificate comes in pieces.
        Role::Other => data.name().components().any(|part| part == Component::generic(b"KEY")),
        _ => false,
    }
}
