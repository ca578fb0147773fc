//! Which versions are open, and which to close. Time is counted in ticks.

use std::collections::HashMap;

use ndnseal_packet::Name;
use ndnseal_security::{Hash, Manifest, PublicationName};

/// A version that nobody has asked for in 10 s is closed.
const IDLE_TICKS: u64 = 40;
/// Past [`MAX_BYTES`], one is closed after 1 s.
const CROWDED_IDLE_TICKS: u64 = 4;
/// The trees and listings that stay for consumers who may come back.
const MAX_BYTES: u64 = 32 << 20;
/// Each holds its manifest and certificates: about 10 kB.
const MAX_OPEN: usize = 1024;

#[derive(Debug, Default)]
pub(super) struct Usage {
    open: HashMap<PublicationName, Record>,
    /// The version that was asked for last, which is nearly always the next, and how often in a row.
    current: Option<(PublicationName, u64)>,
    now: u64,
}

#[derive(Debug)]
struct Record {
    manifest: Manifest,
    interests: u64,
    last_used: u64,
}

impl Usage {
    pub(super) fn is_open(&self, name: &PublicationName) -> bool {
        self.open.contains_key(name)
    }

    pub(super) fn manifests(&self) -> Vec<Manifest> {
        self.open.values().map(|record| record.manifest.clone()).collect()
    }

    /// Counts an Interest for `name` if that is a segment of the current version.
    pub(super) fn count_if_current(&mut self, name: &Name) -> bool {
        match &mut self.current {
            Some((current, count)) if current.segment_index(name).is_some() => {
                *count += 1;
                true
            }
            _ => false,
        }
    }

    /// Counts an Interest for the open version `name`.
    pub(super) fn count(&mut self, name: PublicationName) {
        self.settle();
        self.current = Some((name, 1));
    }

    /// Returns the version that must be closed to make room, if any.
    pub(super) fn insert(&mut self, manifest: Manifest) -> Option<PublicationName> {
        self.settle();
        let oldest = || self.open.iter().min_by_key(|(_, record)| record.last_used);
        let evicted = if self.open.len() < MAX_OPEN { None } else { oldest() };
        let evicted = evicted.map(|(name, _)| name.clone());
        let name = manifest.name().clone();
        self.open.insert(name, Record { manifest, interests: 0, last_used: self.now });
        evicted
    }

    /// Returns the number of Interests that came for `name`, if it was open.
    pub(super) fn remove(&mut self, name: &PublicationName) -> Option<u64> {
        self.settle();
        self.open.remove(name).map(|record| record.interests)
    }

    /// Moves time on, and returns the versions that are to be closed.
    pub(super) fn tick(&mut self) -> Vec<PublicationName> {
        self.settle();
        self.now += 1;
        let bytes: u64 = self.open.values().map(|record| memory_of(&record.manifest)).sum();
        let limit = if bytes > MAX_BYTES { CROWDED_IDLE_TICKS } else { IDLE_TICKS };
        let idle = self.open.iter().filter(|(_, record)| self.now - record.last_used > limit);
        idle.map(|(name, _)| name.clone()).collect()
    }

    fn settle(&mut self) {
        let Some((name, count)) = self.current.take() else { return };
        if let Some(record) = self.open.get_mut(&name) {
            record.interests += count;
            record.last_used = self.now;
        }
    }
}

/// About what the tree and the listing of an open version take.
fn memory_of(manifest: &Manifest) -> u64 {
    let tree = 2 * size_of::<Hash>() as u64 * manifest.segmentation().segments();
    tree + 2 * manifest.listing_len().unwrap_or(0).min(1 << 30)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use ndnseal_security::{Algorithm, PrivateKey, Signer};

    use super::*;
    use crate::Publication;

    #[test]
    fn idle_versions_are_closed_and_no_more_than_the_bound_are_open() {
        let key = PrivateKey::from_seed(Algorithm::Ed25519, &[1; 32]).unwrap();
        let prefix: Name = "/a".parse().unwrap();
        let signer = Signer::self_signed(key, &prefix, crate::now(), Duration::from_secs(600));
        let signer = signer.unwrap();
        let manifest = |version| {
            let name = prefix.with_version(version);
            let signed = Publication::sign_bytes("".into(), &name, &signer, &Default::default());
            signed.unwrap().seal().manifest()
        };
        let first = manifest(0).name().clone();
        let busy = manifest(1).name().clone();
        let mut usage = Usage::default();
        usage.insert(manifest(0));
        usage.tick();
        for version in 1..MAX_OPEN as u64 {
            assert_eq!(usage.insert(manifest(version)), None);
        }
        assert_eq!(usage.insert(manifest(9999)).as_ref(), Some(&first));
        usage.remove(&first);

        for _ in 0..IDLE_TICKS {
            usage.count(busy.clone());
            assert!(usage.count_if_current(&busy.segment(3)) && usage.tick().is_empty());
        }
        let idle = usage.tick();
        assert!(idle.len() == MAX_OPEN - 1 && !idle.contains(&busy));
        assert_eq!(usage.remove(&busy), Some(2 * IDLE_TICKS));
    }
}
