//! The publications of a producer, and which of them a name asks for.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::time::Duration;

use ndnseal_packet::{Data, Name, tlv, types};
use ndnseal_security::{Certificate, Manifest, PublicationName, Role};

use crate::catalog::{Page, Query};
use crate::{Publication, PublishError, hint};

/// ndn-cxx's value: a cached discovery answer hides a new version for no longer than this.
const DISCOVERY_FRESHNESS: Duration = Duration::from_millis(10);
/// In a discovery answer, the name of a certificate that the manifest will need.
const CERTIFICATE_HINT: u32 = 400;
/// Keeps a discovery answer within one piece, beside the longest name.
const MAX_DISCOVERY_CONTENT: usize = 4096;

/// A prefix and a version.
pub(super) type Key = (Name, u64);

pub(super) fn key(name: &PublicationName) -> Key {
    (name.prefix().clone(), name.version())
}

/// Publications and their certificates. No operation takes time in proportion to their number.
#[derive(Debug)]
pub(super) struct Catalog {
    /// Tells its pages from those of other producers behind the same forwarder.
    pub(super) id: u64,
    publications: BTreeMap<Key, Publication>,
    /// Those publications whose files are looked at from time to time.
    watched: BTreeMap<Key, Publication>,
    /// By name. Each comes with the number of publications that carry it.
    certificates: BTreeMap<Name, (Certificate, usize)>,
}

/// What a name asks for.
pub(super) enum Found {
    /// This packet, or none that we have.
    Packet(Option<Data>),
    /// A packet that may have to be read from a disk.
    Part(Publication, Part),
}

/// A packet of one publication.
#[derive(Debug)]
pub(super) enum Part {
    Manifest(PublicationName),
    Segment(PublicationName, u64),
    /// A request of a consumer that looks for moved data, and its name.
    Hint(PublicationName, Box<(hint::Request, Name)>),
}

impl Default for Catalog {
    fn default() -> Self {
        Self {
            id: fastrand::u64(..),
            publications: BTreeMap::new(),
            watched: BTreeMap::new(),
            certificates: BTreeMap::new(),
        }
    }
}

impl Catalog {
    pub(super) fn is_empty(&self) -> bool {
        self.publications.is_empty()
    }

    pub(super) fn get(&self, name: &PublicationName) -> Option<&Publication> {
        self.publications.get(&key(name))
    }

    /// Whether this very publication is served, and not merely one of its name.
    pub(super) fn contains(&self, publication: &Publication) -> bool {
        let found = self.get(publication.seal().manifest().name());
        found.is_some_and(|found| found.id() == publication.id())
    }

    pub(super) fn insert(&mut self, publication: Publication) -> Result<(), PublishError> {
        let manifest = publication.seal().manifest();
        if let Some(other) = self.get(manifest.name()) {
            return Err(PublishError::SameName {
                name: manifest.name().as_name().clone(),
                first: other.path().into(),
                second: publication.path().into(),
            });
        }
        for certificate in publication.seal().certificates() {
            self.certificates.entry(certificate.name().clone()).or_insert((certificate, 0)).1 += 1;
        }
        if publication.is_watched() {
            self.watched.insert(key(manifest.name()), publication.clone());
        }
        self.publications.insert(key(manifest.name()), publication);
        Ok(())
    }

    pub(super) fn remove(&mut self, key: &Key) -> Option<Publication> {
        let publication = self.publications.remove(key)?;
        self.watched.remove(key);
        for certificate in publication.seal().certificates() {
            match self.certificates.get_mut(certificate.name()) {
                Some((_, users @ 2..)) => *users -= 1,
                _ => drop(self.certificates.remove(certificate.name())),
            }
        }
        Some(publication)
    }

    pub(super) fn has_watched(&self) -> bool {
        !self.watched.is_empty()
    }

    /// The watched publications that come after `key`, or all of them.
    pub(super) fn watched_after(&self, key: Option<Key>) -> impl Iterator<Item = &Publication> {
        let start = key.map_or(Bound::Unbounded, Bound::Excluded);
        self.watched.range((start, Bound::Unbounded)).map(|(_, publication)| publication)
    }

    /// The packet whose name starts with `name`.
    pub(super) fn find(&self, name: &Name) -> Found {
        if let Some(query) = Query::parse(name) {
            return Found::Packet(query.is_for(self.id).then(|| self.page(&query, name)));
        }
        let part = |name: &PublicationName, part| match self.get(name) {
            Some(publication) => Found::Part(publication.clone(), part),
            None => Found::Packet(None),
        };
        if let Some((publication, request)) = hint::Request::parse(name) {
            let asked = Box::new((request, name.detached()));
            return part(&publication, Part::Hint(publication.clone(), asked));
        }
        match Role::of(name) {
            Role::Segment(name, index) => part(&name, Part::Segment(name.clone(), index)),
            Role::Manifest(name) => part(&name, Part::Manifest(name.clone())),
            Role::Page(name, index) => {
                let publication = self.get(&name).filter(|_| name.checkpoint().is_none());
                Found::Packet(publication.and_then(|it| it.seal().page(index)))
            }
            Role::Discovery(asked) => {
                let seal = self.latest(&asked).map(Publication::seal);
                Found::Packet(seal.map(|it| discovery_answer(&asked, &it.manifest(), &it.chain())))
            }
            // Stock consumers start with CanBePrefix on a name that has no segment number.
            _ => {
                let latest = self.latest(name).map(|it| it.seal().manifest().name().clone());
                match latest.or_else(|| PublicationName::parse(name)) {
                    Some(name) => part(&name, Part::Segment(name.clone(), 0)),
                    None => Found::Packet(self.certificate(name)),
                }
            }
        }
    }

    /// The version that `name` ends in, or else the highest version of `name`.
    fn latest(&self, name: &Name) -> Option<&Publication> {
        if let Some(versioned) = PublicationName::parse(name) {
            return self.get(&versioned).filter(|_| versioned.checkpoint().is_none());
        }
        let mut versions = self.publications.range((name.clone(), 0)..=(name.clone(), u64::MAX));
        versions.next_back().map(|(_, publication)| publication)
    }

    fn certificate(&self, name: &Name) -> Option<Data> {
        best_certificate(name, self.certificates.range(name..).map(|(_, (it, _))| it))
    }

    /// The answer to `query`, which came under `name`.
    fn page(&self, query: &Query, name: &Name) -> Data {
        let start = query.after.clone().unwrap_or((query.prefix.clone(), 0));
        let mut page = Page::new(self.id);
        for ((prefix, version), _) in self.publications.range(start..) {
            if page.offer(query, prefix, *version).is_break() {
                break;
            }
        }
        page.packet(query, name)
    }
}

/// Of the certificates for one key that `certificates` start with, the one that lasts longest.
pub(super) fn best_certificate<'a>(
    name: &Name,
    certificates: impl IntoIterator<Item = &'a Certificate>,
) -> Option<Data> {
    let best = (certificates.into_iter())
        .take_while(|it| it.name().starts_with(name) && name.starts_with(it.key_name()))
        .max_by_key(|it| (!it.is_self_signed(), it.not_after()));
    best.map(|certificate| certificate.packet().clone())
}

/// The metadata packet that stock tools expect. It is a hint, and has a digest for a signature.
pub(super) fn discovery_answer(asked: &Name, manifest: &Manifest, chain: &[Certificate]) -> Data {
    let latest = manifest.name();
    let mut content = Vec::new();
    tlv::put(&mut content, types::NAME, latest.as_name().value());
    put_certificate_hints(manifest, chain, &mut content);

    let version = latest.version().wrapping_add(latest.checkpoint().unwrap_or(0));
    let name = PublicationName::discovery(asked).with_version(version).with_segment(0);
    Data::builder(name).freshness(DISCOVERY_FRESHNESS).final_segment(0).content(&content).digest()
}

/// Names the issued certificates of `chain`, so that a consumer can fetch them with the manifest.
fn put_certificate_hints(manifest: &Manifest, chain: &[Certificate], content: &mut Vec<u8>) {
    let mut locator = manifest.key_locator();
    for certificate in chain {
        let Some(issuer) = certificate.issuer().filter(|_| !certificate.is_self_signed()) else {
            return;
        };
        if content.len() + locator.value().len() > MAX_DISCOVERY_CONTENT {
            return;
        }
        tlv::put_nested(content, CERTIFICATE_HINT, |out| {
            tlv::put(out, types::NAME, locator.value());
        });
        locator = issuer;
    }
}
