//! The versions whose trees are in memory, and how much each is used. Time is counted in ticks.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::ops::Bound;

use ndnseal_packet::{Data, Name};
use ndnseal_proto::responder::{Catalog, VersionKey, VersionVisitor, key_of};
use ndnseal_security::{Certificate, Hash, Manifest, PublicationName};

use crate::{Error, Publication};

/// A stored version that nobody has asked for in 10 s is closed.
const IDLE_TICKS: u64 = 40;
/// Past [`MAX_BYTES`], one is closed after 1 s.
const CROWDED_IDLE_TICKS: u64 = 4;
/// The trees and listings that stay for consumers who may come back.
const MAX_BYTES: u64 = 32 << 20;
/// The most stored versions that are open. Each holds its manifest and certificates: about 10 kB.
const MAX_OPEN: usize = 1024;

/// Publications and their certificates. No lookup takes time in proportion to their number.
#[derive(Debug, Default)]
pub(super) struct OpenVersions {
    versions: BTreeMap<VersionKey, OpenVersion>,
    /// Those publications whose files are looked at from time to time.
    watched: BTreeMap<VersionKey, Publication>,
    /// By name. Each comes with the number of publications that carry it.
    certificates: BTreeMap<Name, (Certificate, usize)>,
    now: u64,
}

#[derive(Debug)]
struct OpenVersion {
    publication: Publication,
    requests: u64,
    last_used: u64,
}

impl OpenVersions {
    pub(super) fn is_empty(&self) -> bool {
        self.versions.is_empty()
    }

    pub(super) fn get(&self, key: &VersionKey) -> Option<&Publication> {
        self.versions.get(key).map(|version| &version.publication)
    }

    pub(super) fn manifests(&self) -> Vec<Manifest> {
        self.versions.values().map(|it| it.publication.seal().manifest()).collect()
    }

    /// The version `key`, if it is open, after noting `count` more Interests for it.
    pub(super) fn count_requests(&mut self, key: &VersionKey, count: usize) -> Option<Publication> {
        let version = self.versions.get_mut(key)?;
        version.requests += count as u64;
        version.last_used = self.now;
        Some(version.publication.clone())
    }

    pub(super) fn insert(&mut self, publication: Publication) -> Result<(), Error> {
        let manifest = publication.seal().manifest();
        let key = key_of(manifest.name());
        if let Some(other) = self.get(&key) {
            return Err(Error::SameName {
                name: manifest.name().as_name().clone(),
                first: other.path().into(),
                second: publication.path().into(),
            });
        }
        for certificate in publication.seal().certificates() {
            self.certificates.entry(certificate.name().clone()).or_insert((certificate, 0)).1 += 1;
        }
        if publication.is_watched() {
            self.watched.insert(key.clone(), publication.clone());
        }
        self.versions.insert(key, OpenVersion { publication, requests: 0, last_used: self.now });
        Ok(())
    }

    /// Returns the version, if it was open, and the number of Interests that came for it.
    pub(super) fn remove(&mut self, key: &VersionKey) -> Option<(Publication, u64)> {
        let OpenVersion { publication, requests, .. } = self.versions.remove(key)?;
        self.watched.remove(key);
        for certificate in publication.seal().certificates() {
            match self.certificates.get_mut(certificate.name()) {
                Some((_, users @ 2..)) => *users -= 1,
                _ => drop(self.certificates.remove(certificate.name())),
            }
        }
        Some((publication, requests))
    }

    /// The watched publications that come after `key`, or all of them.
    pub(super) fn watched_after(
        &self,
        key: Option<VersionKey>,
    ) -> impl Iterator<Item = &Publication> {
        let start = key.map_or(Bound::Unbounded, Bound::Excluded);
        self.watched.range((start, Bound::Unbounded)).map(|(_, publication)| publication)
    }

    /// The least recently used version, if one must be closed before a stored one is opened.
    pub(super) fn to_evict(&self) -> Option<VersionKey> {
        let candidates = self.versions.iter().take_while(|_| self.versions.len() >= MAX_OPEN);
        candidates.min_by_key(|(_, version)| version.last_used).map(|(key, _)| key.clone())
    }

    /// Moves time on, and returns the versions that have been idle for too long.
    ///
    /// One that `has_backlog` is not idle, though a consumer whose window is full sends nothing new.
    pub(super) fn tick(&mut self, has_backlog: impl Fn(&VersionKey) -> bool) -> Vec<VersionKey> {
        self.now += 1;
        for (_, version) in self.versions.iter_mut().filter(|(key, _)| has_backlog(key)) {
            version.last_used = self.now;
        }
        let bytes: u64 = self.manifests().iter().map(memory_of).sum();
        let limit = if bytes > MAX_BYTES { CROWDED_IDLE_TICKS } else { IDLE_TICKS };
        let idle = self.versions.iter().filter(|(_, it)| self.now - it.last_used > limit);
        idle.map(|(key, _)| key.clone()).collect()
    }

    /// The version that `name` ends in, or else the highest version of `name`.
    fn latest(&self, name: &Name) -> Option<&Publication> {
        if let Some(versioned) = PublicationName::parse(name) {
            return self.get(&key_of(&versioned)).filter(|_| versioned.checkpoint().is_none());
        }
        let mut versions = self.versions.range((name.clone(), 0)..=(name.clone(), u64::MAX));
        versions.next_back().map(|(_, version)| &version.publication)
    }
}

impl Catalog for OpenVersions {
    type Error = Infallible;

    fn find(&self, name: &Name) -> Result<Option<(Manifest, Vec<Certificate>)>, Infallible> {
        Ok(self.latest(name).map(|it| (it.seal().manifest(), it.seal().chain())))
    }

    fn page(&self, name: &PublicationName, index: u64) -> Result<Option<Data>, Infallible> {
        Ok(self.latest(name.as_name()).and_then(|it| it.seal().page(index)))
    }

    fn certificates(&self, name: &Name) -> Result<Vec<Certificate>, Infallible> {
        let from_name = self.certificates.range(name..).map(|(_, (certificate, _))| certificate);
        let is_asked =
            |it: &&Certificate| it.name().starts_with(name) && name.starts_with(it.key_name());
        Ok(from_name.take_while(is_asked).cloned().collect())
    }

    fn scan(&self, start: VersionKey, take: VersionVisitor<'_>) -> Result<(), Infallible> {
        let _ =
            self.versions.range(start..).try_for_each(|((name, version), _)| take(name, *version));
        Ok(())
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

    #[test]
    fn idle_versions_are_closed_and_the_least_used_makes_room() {
        let key = PrivateKey::from_seed(Algorithm::Ed25519, &[1; 32]).unwrap();
        let prefix: Name = "/a".parse().unwrap();
        let signer = Signer::self_signed(key, &prefix, crate::now(), Duration::from_secs(600));
        let (signer, options) = (signer.unwrap(), Default::default());
        let signed = |version| {
            let name = prefix.with_version(version);
            Publication::sign_bytes("".into(), &name, &signer, &options).unwrap()
        };
        let [first, busy] = [0, 1].map(|version| (prefix.clone(), version));
        let mut open = OpenVersions::default();
        open.insert(signed(0)).unwrap();
        open.tick(|_| false);
        for version in 1..MAX_OPEN as u64 {
            assert_eq!(open.to_evict(), None);
            open.insert(signed(version)).unwrap();
        }
        assert_eq!(open.to_evict().as_ref(), Some(&first));
        open.remove(&first);

        for _ in 0..IDLE_TICKS {
            assert!(open.count_requests(&busy, 2).is_some() && open.tick(|_| false).is_empty());
        }
        let behind = (prefix.clone(), 2);
        let idle = open.tick(|key| *key == behind);
        assert!(idle.len() == MAX_OPEN - 3 && !idle.contains(&busy) && !idle.contains(&behind));
        assert_eq!(open.remove(&busy).unwrap().1, 2 * IDLE_TICKS);
    }
}
