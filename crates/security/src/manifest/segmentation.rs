//! The three schemes, and how content is cut into segments.

use alloc::vec::Vec;
use core::fmt;
use core::ops::Range;
use core::str::FromStr;

use ndnseal_packet::MAX_PACKET_LEN;

use crate::merkle::{Hash, Position, TreeHash};
use crate::{ArgumentError, Error, keys};

/// The most segments in a publication: 32 TiB at the default size.
pub const MAX_SEGMENTS: u64 = 1 << 32;

/// Below this, headers and proofs would outweigh the content.
const MIN_SEGMENT_SIZE: usize = 256;

/// What ties a segment to the publisher's key.
///
/// ```
/// use ndnseal_security::Scheme;
///
/// assert_eq!("blake3-merkle".parse::<Scheme>()?, Scheme::default());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Scheme {
    /// A proof in BLAKE3's own tree, whose root is the `b3sum` of the content.
    #[default]
    Blake3Merkle,
    /// A proof in the SHA-256 tree of RFC 9162.
    Sha256Merkle,
    /// An ordinary signature on each segment.
    PerSegment,
}

impl Scheme {
    /// Every scheme.
    pub const ALL: &[Self] = &[Self::Blake3Merkle, Self::Sha256Merkle, Self::PerSegment];

    /// The hash of the tree. `per-segment` has one too, for its root and for checking a source.
    pub fn tree_hash(self) -> TreeHash {
        if self == Self::Sha256Merkle { TreeHash::Sha256 } else { TreeHash::Blake3 }
    }

    /// The value of the manifest's Scheme field: for the Merkle schemes, their SignatureType.
    pub(crate) fn number(self) -> u64 {
        match self {
            Self::Blake3Merkle => 201,
            Self::Sha256Merkle => 202,
            Self::PerSegment => 0,
        }
    }

    pub(crate) fn allows(self, segment_size: usize) -> bool {
        let is_subtree = segment_size >= blake3::CHUNK_LEN && segment_size.is_power_of_two();
        (MIN_SEGMENT_SIZE..MAX_PACKET_LEN).contains(&segment_size)
            && (is_subtree || self == Self::Sha256Merkle)
    }
}

impl fmt::Display for Scheme {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Blake3Merkle => "blake3-merkle",
            Self::Sha256Merkle => "sha256-merkle",
            Self::PerSegment => "per-segment",
        })
    }
}

impl FromStr for Scheme {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        keys::choose(Self::ALL, text)
            .ok_or_else(|| ArgumentError::UnknownScheme { text: text.into() }.into())
    }
}

/// How content is cut into segments and hashed into leaves.
///
/// ```
/// use ndnseal_security::{Plan, PublicationName};
#[doc = example_signer!()]
///
/// let name = PublicationName::new("/lab/data".parse()?, 1)?;
/// let plan = Plan::new(name, 20_000, &signer, &Default::default(), now)?;
/// assert_eq!(plan.segmentation().segments_of(8000..9000), 0..2);
/// assert_eq!(plan.segmentation().bytes_of(2..3), 16_384..20_000);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segmentation {
    scheme: Scheme,
    length: u64,
    segment_size: usize,
    segments: u64,
}

impl Segmentation {
    /// `None` if the scheme has no segments of that size, or there would be too many.
    pub(crate) fn new(scheme: Scheme, length: u64, segment_size: usize) -> Option<Self> {
        if !scheme.allows(segment_size) {
            return None;
        }
        let segments = length.div_ceil(segment_size as u64).max(1);
        (segments <= MAX_SEGMENTS).then_some(Self { scheme, length, segment_size, segments })
    }

    /// The scheme.
    pub fn scheme(&self) -> Scheme {
        self.scheme
    }

    /// The size of the content in bytes.
    pub fn length(&self) -> u64 {
        self.length
    }

    /// The size of each segment but the last.
    pub fn segment_size(&self) -> usize {
        self.segment_size
    }

    /// The number of segments. Empty content is one empty segment.
    pub fn segments(&self) -> u64 {
        self.segments
    }

    /// The bytes of the content that `segments` hold.
    #[inline]
    pub fn bytes_of(&self, segments: Range<u64>) -> Range<u64> {
        let offset = |index: u64| index.saturating_mul(self.segment_size as u64).min(self.length);
        offset(segments.start)..offset(segments.end)
    }

    /// The segments that hold `bytes` of the content.
    pub fn segments_of(&self, bytes: Range<u64>) -> Range<u64> {
        let size = self.segment_size as u64;
        let end = bytes.end.min(self.length);
        if bytes.start < end { bytes.start / size..end.div_ceil(size) } else { 0..0 }
    }

    /// Appends the leaves of the consecutive segments, from index `first`, that `content` holds.
    pub fn leaves(&self, first: u64, content: &[u8], out: &mut Vec<Hash>) {
        let segments = if self.length == 0 {
            Vec::from([(0, content)])
        } else {
            (first..).zip(content.chunks(self.segment_size)).collect()
        };
        self.scattered_leaves(segments, out);
    }

    /// Appends the leaves of `segments`, each an index and its content.
    #[doc(hidden)]
    pub fn scattered_leaves(&self, mut segments: Vec<(u64, &[u8])>, out: &mut Vec<Hash>) {
        // The hashes take each segment's offset in place of its index.
        for (position, _) in &mut segments {
            *position *= self.segment_size as u64;
        }
        self.scheme.tree_hash().leaves(&segments, Position::in_layer(self.segments), out);
    }

    pub(crate) fn leaf(&self, index: u64, content: &[u8]) -> Hash {
        self.scheme.tree_hash().leaf(
            index * self.segment_size as u64,
            content,
            Position::in_layer(self.segments),
        )
    }

    pub(crate) fn segment_len(&self, index: u64) -> usize {
        let bytes = self.bytes_of(index..index + 1);
        (bytes.end - bytes.start) as usize
    }
}
