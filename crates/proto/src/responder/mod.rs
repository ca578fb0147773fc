//! The producer's side of the protocol: which packet an Interest asks for.
//!
//! [`respond`] answers all that needs no content from a [`Catalog`], which may be in memory or in a
//! repository. For the rest it names the [`Part`] of a version that the caller is to read.
//! [`Held`] keeps Interests for future checkpoints, and [`Watchers`] those for future versions.
//! [`Routes`] says what to register.

mod held;
mod reply;
mod routes;
mod watchers;

use std::ops::ControlFlow;
use std::time::Duration;

pub use ndnseal_format::catalog::VersionKey;
use ndnseal_format::catalog::{Page, Query};
use ndnseal_format::delta;
use ndnseal_format::run::PieceId;
use ndnseal_packet::{Data, Interest, Name, tlv, types};
use ndnseal_security::{Certificate, Manifest, PublicationName, Role};

pub use self::held::Held;
pub use self::reply::ReplyPath;
pub use self::routes::{Cover, Routes, catalog_routes};
pub use self::watchers::Watchers;

/// ndn-cxx's value: a cached discovery answer hides a new version for no longer than this.
const DISCOVERY_FRESHNESS: Duration = Duration::from_millis(10);
/// In a discovery answer, the name of a certificate that the manifest will need.
pub(crate) const CERTIFICATE_HINT: u32 = 400;
/// Keeps a discovery answer within one piece, beside the longest name.
const MAX_DISCOVERY_CONTENT: usize = 4096;

/// The key of the version that `name` is, or is a checkpoint of.
pub fn key_of(name: &PublicationName) -> VersionKey {
    (name.prefix().clone(), name.version())
}

/// The versions that a producer offers, as far as they are known without their content.
pub trait Catalog {
    /// Why it cannot be read.
    type Error;

    /// The manifest and chain of the version that `name` ends in, or else of its highest version.
    fn find(&self, name: &Name) -> Result<Option<(Manifest, Vec<Certificate>)>, Self::Error>;

    /// A cap page of the version `name`.
    fn page(&self, name: &PublicationName, index: u64) -> Result<Option<Data>, Self::Error>;

    /// The certificates whose names start with `name`, if that is a key's or longer.
    fn certificates(&self, name: &Name) -> Result<Vec<Certificate>, Self::Error>;

    /// Hands `take` the versions in order, from `start`, until it says to stop.
    fn scan(&self, start: VersionKey, take: VersionVisitor<'_>) -> Result<(), Self::Error>;
}

/// Takes a prefix and a version number, and says whether to go on.
pub type VersionVisitor<'a> = &'a mut (dyn FnMut(&Name, u64) -> ControlFlow<()> + Send);

/// What an Interest calls for.
#[derive(Debug)]
pub enum Response {
    /// This answer, or a Nack if there is none.
    Packet(Option<Data>),
    /// A packet that must be made from a version's seal or content.
    Part(Part),
}

/// A packet of one version that may have to be read from a disk.
#[derive(Debug)]
pub struct Part {
    /// The version, or the checkpoint of a stream.
    pub name: PublicationName,
    /// Which of its packets.
    pub kind: PartKind,
}

/// The kinds of [`Part`].
#[derive(Debug)]
pub enum PartKind {
    /// The manifest of a stream's checkpoint.
    Checkpoint,
    /// The segment of this number.
    Segment(u64),
    /// A piece of a compressed run.
    Run(PieceId),
    /// The answer to a consumer that looks for moved data, and the name that it asked under.
    Delta(Box<(delta::Request, Name)>),
}

impl Part {
    /// The part that `interest` asks for, if its name alone tells that.
    pub fn asked_by(interest: &Interest) -> Option<Self> {
        let mut part = None;
        let Ok(_) = ndnseal_security::answer(interest, |name| {
            part = Self::named(name);
            Ok::<_, std::convert::Infallible>(None)
        });
        part
    }

    fn named(name: &Name) -> Option<Self> {
        if let Some((version, request)) = delta::Request::parse(name) {
            let kind = PartKind::Delta(Box::new((request, name.detached())));
            return Some(Self { name: version, kind });
        }
        if let Some((name, piece)) = PieceId::parse(name) {
            return Some(Self { name, kind: PartKind::Run(piece) });
        }
        match Role::of(name) {
            Role::Segment(name, index) => Some(Self { name, kind: PartKind::Segment(index) }),
            Role::Manifest(name) if name.checkpoint().is_some() => {
                Some(Self { name, kind: PartKind::Checkpoint })
            }
            _ => None,
        }
    }
}

/// The response to `interest` of a producer that offers `catalog`. `producer` is a random number that
/// tells its catalogue pages from those of others behind the same forwarder.
#[allow(
    clippy::result_large_err,
    reason = "boxing the usual response would allocate for each segment"
)]
pub fn respond<C: Catalog>(
    catalog: &C,
    producer: u64,
    interest: &Interest,
) -> Result<Response, C::Error> {
    let answer =
        ndnseal_security::answer(interest, |name| match look_up(catalog, producer, name) {
            Ok(Response::Packet(packet)) => Ok(packet),
            other => Err(other),
        });
    answer.map(Response::Packet).or_else(|other| other)
}

/// Finds the packet whose name starts with `name`.
fn look_up<C: Catalog>(catalog: &C, producer: u64, name: &Name) -> Result<Response, C::Error> {
    if let Some(query) = Query::parse(name) {
        if !query.is_for(producer) {
            return Ok(Response::Packet(None));
        }
        let start = query.after.clone().unwrap_or((query.prefix.clone(), 0));
        let mut page = Page::new(producer);
        catalog.scan(start, &mut |name, version| page.offer(&query, name, version))?;
        return Ok(Response::Packet(Some(page.packet(&query, name))));
    }
    if let Some(part) = Part::named(name) {
        return Ok(Response::Part(part));
    }
    Ok(Response::Packet(match Role::of(name) {
        Role::Manifest(name) => {
            let found = catalog.find(name.as_name())?.filter(|(it, _)| *it.name() == name);
            found.map(|(manifest, _)| manifest.packet().clone())
        }
        Role::Page(name, index) => catalog.page(&name, index)?,
        Role::Discovery(asked) => {
            catalog.find(&asked)?.map(|(manifest, chain)| discovery(&asked, &manifest, &chain))
        }
        // Stock consumers start with CanBePrefix on a name that has no segment number.
        _ => {
            let found = catalog.find(name)?.map(|(manifest, _)| manifest.name().clone());
            let checkpoint = || PublicationName::parse(name).filter(|it| it.checkpoint().is_some());
            if let Some(name) = found.or_else(checkpoint) {
                return Ok(Response::Part(Part { name, kind: PartKind::Segment(0) }));
            }
            let certificates = catalog.certificates(name)?.into_iter();
            let best = certificates.max_by_key(|it| (!it.is_self_signed(), it.not_after()));
            best.map(|certificate| certificate.packet().clone())
        }
    }))
}

/// The metadata packet that stock tools expect. It gets no trust, and has a digest for a signature.
fn discovery(asked: &Name, manifest: &Manifest, chain: &[Certificate]) -> Data {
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
