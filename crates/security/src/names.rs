//! The names of a publication's packets, and the way back from a name to what it must be.

use core::fmt;

use ndnseal_packet::{Bytes, Component, Name, types};

use crate::Error;

pub(crate) const KEY: Component = Component::generic(b"KEY");
/// The issuer id of a self-signed certificate.
#[cfg(feature = "std")]
pub(crate) const SELF: Component = Component::generic(b"self");
pub(crate) const PIECE: Component = Component::keyword(b"piece");
const METADATA: Component = Component::keyword(b"metadata");
const RETRY: Component = Component::keyword(b"retry");
const ROOT: Component = Component::keyword(b"root");

/// A segment and a retry answer each hold the prefix twice, and must still have room for content.
const MAX_PREFIX_LEN: usize = 1024;

/// One version of a publication, `/prefix/v=V`, or one checkpoint of a stream, `/prefix/v=V/seq=K`.
///
/// ```
/// use ndnseal_security::PublicationName;
///
/// let name = PublicationName::new("/lab/data".parse()?, 3)?;
/// assert_eq!(name.segment(5).to_string(), "/lab/data/v=3/seg=5");
/// assert_eq!(name.manifest().to_string(), "/lab/data/32=root/v=3/seg=0");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PublicationName {
    prefix: Name,
    version: u64,
    checkpoint: Option<u64>,
    full: Name,
}

impl PublicationName {
    /// Version `version` of `prefix`.
    pub fn new(prefix: Name, version: u64) -> Result<Self, Error> {
        Self::check_prefix(&prefix)?;
        Ok(Self {
            full: prefix.with_version(version),
            prefix: prefix.detached(),
            version,
            checkpoint: None,
        })
    }

    /// Reads a name that ends in a version, or in a version and a checkpoint.
    pub fn parse(name: &Name) -> Option<Self> {
        let (prefix, version, checkpoint) = split_version(name)?;
        Self::assemble(prefix, version, checkpoint)
    }

    /// Refuses a prefix under which packets could be taken for other kinds of packet.
    pub fn check_prefix(prefix: &Name) -> Result<(), Error> {
        let has = |test: fn(Component) -> bool| prefix.components().any(test);
        let problem = if prefix.is_empty() {
            "has no components"
        } else if prefix.value().len() > MAX_PREFIX_LEN {
            "is longer than 1,024 bytes"
        } else if has(|part| part == KEY) {
            "has a KEY component, as only certificates may"
        } else if has(|part| [METADATA, PIECE, RETRY, ROOT].contains(&part)) {
            "has one of the reserved keywords metadata, piece, retry and root"
        } else if has(|part| {
            matches!(part.typ(), types::IMPLICIT_DIGEST | types::PARAMETERS_DIGEST)
        }) {
            "has a digest component"
        } else if split_version(prefix).is_some() {
            "already ends in a version"
        } else {
            return Ok(());
        };
        Err(Error::UnusableName(prefix.clone(), problem))
    }

    /// Checkpoint `sequence` of the stream with this prefix and version.
    #[must_use]
    pub fn at_checkpoint(&self, sequence: u64) -> Self {
        let full = self.prefix.with_version(self.version).with_sequence(sequence);
        Self { checkpoint: Some(sequence), full, ..self.clone() }
    }

    /// The name without its version.
    pub fn prefix(&self) -> &Name {
        &self.prefix
    }

    /// The version.
    pub fn version(&self) -> u64 {
        self.version
    }

    /// The checkpoint's sequence number, for a stream.
    pub fn checkpoint(&self) -> Option<u64> {
        self.checkpoint
    }

    /// The whole name, under which the segments are.
    pub fn as_name(&self) -> &Name {
        &self.full
    }

    /// Whether `name` is this one up to its prefix, its version or its checkpoint.
    pub fn is_called(&self, name: &Name) -> bool {
        [&self.prefix, &self.prefix.with_version(self.version), &self.full].contains(&name)
    }

    /// The name of a segment.
    pub fn segment(&self, index: u64) -> Name {
        self.full.with_segment(index)
    }

    /// The index of the segment that `name` names, if it is one of this publication's.
    #[inline]
    pub fn segment_index(&self, name: &Name) -> Option<u64> {
        let mut rest = name.after(&self.full)?;
        rest.next()?.number(types::SEGMENT).filter(|_| rest.next().is_none())
    }

    /// The name of the manifest. It is outside the versioned prefix, where a stock consumer's
    /// CanBePrefix Interest would find it in place of a segment.
    pub fn manifest(&self) -> Name {
        self.under_root(0)
    }

    pub(crate) fn page(&self, index: u64) -> Name {
        self.under_root(index + 1)
    }

    fn under_root(&self, segment: u64) -> Name {
        let mut name = self.prefix.with(ROOT).with_version(self.version);
        if let Some(sequence) = self.checkpoint {
            name = name.with_sequence(sequence);
        }
        name.with_segment(segment)
    }

    /// The name under which the latest version of `prefix` is asked for.
    pub fn discovery(prefix: &Name) -> Name {
        prefix.with(METADATA)
    }

    fn assemble(prefix: Name, version: u64, checkpoint: Option<u64>) -> Option<Self> {
        let name = Self::new(prefix, version).ok()?;
        Some(checkpoint.map(|sequence| name.at_checkpoint(sequence)).unwrap_or(name))
    }
}

impl fmt::Display for PublicationName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.full.fmt(f)
    }
}

/// What a packet must be, judged by its name alone.
///
/// ```
/// use ndnseal_security::Role;
///
/// assert!(matches!(Role::of(&"/lab/data/v=3/seg=5".parse()?), Role::Segment(_, 5)));
/// assert_eq!(Role::of(&"/lab/data".parse()?), Role::Other);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// The segment of this index.
    Segment(PublicationName, u64),
    /// The manifest, or a piece of it.
    Manifest(PublicationName),
    /// The cap page of this index, or a piece of it.
    Page(PublicationName, u64),
    /// Version discovery for this prefix.
    Discovery(Name),
    /// A request, past every cache, to the producer of the first name for the packet of the second.
    Retry(Name, Name),
    /// Anything else, certificates included.
    Other,
}

impl Role {
    /// The role of an Interest or Data packet named `name`.
    pub fn of(name: &Name) -> Self {
        Self::recognise(name).unwrap_or(Self::Other)
    }

    fn recognise(name: &Name) -> Option<Self> {
        let keyword =
            name.components().enumerate().find(|(_, part)| [METADATA, RETRY, ROOT].contains(part));
        let Some((position, keyword)) = keyword else {
            let (publication, index) = split_number(name, types::SEGMENT)?;
            return Some(Self::Segment(PublicationName::parse(&publication)?, index));
        };
        let prefix = name.prefix(position);
        if keyword == METADATA {
            return Some(Self::Discovery(prefix));
        }
        if keyword == RETRY {
            let target = name.components().nth(position + 2)?;
            return Some(Self::Retry(
                prefix,
                Name::from_value(Bytes::copy_from_slice(target.value())).ok()?,
            ));
        }
        let whole = split_piece(name).map_or(name.clone(), |(whole, _)| whole);
        let (versioned, segment) = split_number(&whole, types::SEGMENT)?;
        let (root, version, checkpoint) = split_version(&versioned)?;
        let publication = PublicationName::assemble(prefix, version, checkpoint)
            .filter(|_| root.len() == position + 1)?;
        Some(match segment.checked_sub(1) {
            None => Self::Manifest(publication),
            Some(page) => Self::Page(publication, page),
        })
    }
}

/// The name, new to every cache, under which the producer of `prefix` is asked for `target`.
pub(crate) fn retry(prefix: &Name, nonce: u64, target: &Name) -> Name {
    prefix
        .with(RETRY)
        .with(Component::generic(&nonce.to_be_bytes()))
        .with(Component::generic(target.value()))
}

/// Splits `/whole/32=piece/seg=N`.
pub(crate) fn split_piece(name: &Name) -> Option<(Name, u64)> {
    let (rest, index) = split_number(name, types::SEGMENT)?;
    let (whole, keyword) = rest.split_last()?;
    (keyword == PIECE).then_some((whole, index))
}

fn split_version(name: &Name) -> Option<(Name, u64, Option<u64>)> {
    let (name, checkpoint) = match split_number(name, types::SEQUENCE_NUM) {
        Some((name, sequence)) => (name, Some(sequence)),
        None => (name.clone(), None),
    };
    let (prefix, version) = split_number(&name, types::VERSION)?;
    Some((prefix, version, checkpoint))
}

fn split_number(name: &Name, typ: u32) -> Option<(Name, u64)> {
    let (rest, last) = name.split_last()?;
    Some((rest, last.number(typ)?))
}

#[cfg(test)]
mod tests {
    use alloc::format;

    use super::*;

    fn name(uri: &str) -> Name {
        uri.parse().unwrap()
    }

    #[test]
    fn every_name_we_make_has_its_role() {
        let file = PublicationName::new(name("/a/b"), 7).unwrap();
        for publication in [file.at_checkpoint(3), file] {
            assert_eq!(
                Role::of(&publication.segment(300)),
                Role::Segment(publication.clone(), 300)
            );
            assert_eq!(Role::of(&publication.manifest()), Role::Manifest(publication.clone()));
            assert_eq!(
                Role::of(&publication.page(2).with(PIECE).with_segment(1)),
                Role::Page(publication.clone(), 2)
            );
            let target = publication.manifest();
            assert_eq!(
                Role::of(&retry(&name("/a/b"), 1, &target)),
                Role::Retry(name("/a/b"), target)
            );
        }
        assert_eq!(Role::of(&name("/a/32=metadata/v=1/seg=0")), Role::Discovery(name("/a")));
        for other in [
            "/a/v=1",
            "/a/v=1/50=%00%01",
            "/a/KEY/k/v=1/seg=0",
            "/a/32=root/x/v=1/seg=0",
            "/v=1/seg=0",
        ] {
            assert_eq!(Role::of(&name(other)), Role::Other, "{other}");
        }
    }

    #[test]
    fn a_prefix_cannot_imitate_a_certificate_or_a_manifest() {
        for bad in
            ["/", "/a/KEY/id", "/a/32=root", "/a/v=1", "/a/v=1/seq=2", &format!("/{:x<1025}", "")]
        {
            assert!(
                matches!(PublicationName::new(name(bad), 1), Err(Error::UnusableName(..))),
                "{bad}"
            );
        }
    }
}
