//! The certificates that an authority serves, by key.

use std::collections::BTreeMap;

use ndnseal_packet::{Data, Name};
use ndnseal_security::{Certificate, Timestamp};

#[derive(Default)]
pub(super) struct Issued(BTreeMap<Name, Vec<IssuedEntry>>);

/// A packet, and not a [`Certificate`], which keeps its key expanded.
struct IssuedEntry {
    packet: Data,
    at: Timestamp,
    not_after: Timestamp,
}

impl Issued {
    pub(super) fn add(&mut self, certificate: &Certificate, at: Timestamp) {
        let entry = IssuedEntry {
            packet: certificate.packet().clone(),
            at,
            not_after: certificate.not_after(),
        };
        self.0.entry(certificate.key_name().clone()).or_default().push(entry);
    }

    /// The newest certificate that `name` is a key name, a longer prefix or the full name of.
    pub(super) fn find(&self, name: &Name) -> Option<&Data> {
        let len = name.len();
        let entries =
            (0..=3).find_map(|extra| self.0.get(&name.prefix(len.checked_sub(extra)?)))?;
        let mut packets = entries.iter().rev().map(|entry| &entry.packet);
        packets.find(|packet| packet.name().starts_with(name) || name.starts_with(packet.name()))
    }

    /// Whether the key name of `request` already stands for another key.
    pub(super) fn is_taken(&self, request: &Certificate) -> bool {
        let mut entries = self.0.get(request.key_name()).into_iter().flatten();
        entries.any(|entry| entry.packet.content() != request.packet().content())
    }

    /// When the key of `request` was last certified.
    pub(super) fn last_time(&self, request: &Certificate) -> Option<Timestamp> {
        self.0.get(request.key_name())?.iter().map(|entry| entry.at).max()
    }

    /// How many certificates the identity of `request` has been given since `since`.
    pub(super) fn count_since(&self, request: &Certificate, since: Timestamp) -> usize {
        let entries = self.of_identity(request).flat_map(|(_, entries)| entries);
        entries.filter(|entry| entry.at >= since).count()
    }

    /// How many other keys hold a valid certificate for the identity of `request`.
    pub(super) fn other_holders(&self, request: &Certificate, now: Timestamp) -> usize {
        let others = self.of_identity(request).filter(|(name, _)| *name != request.key_name());
        others.filter(|(_, entries)| any_valid(entries, now)).count()
    }

    pub(super) fn valid_keys(&self, now: Timestamp) -> impl Iterator<Item = &Name> {
        self.0.iter().filter(move |(_, entries)| any_valid(entries, now)).map(|(name, _)| name)
    }

    fn of_identity(
        &self,
        request: &Certificate,
    ) -> impl Iterator<Item = (&Name, &Vec<IssuedEntry>)> {
        let keys = request.key_name().prefix(request.identity().len() + 1);
        self.0.range(keys.clone()..).take_while(move |(name, _)| name.starts_with(&keys))
    }
}

fn any_valid(entries: &[IssuedEntry], now: Timestamp) -> bool {
    entries.iter().any(|entry| entry.not_after >= now)
}
