//! Where each part of a file's seal lies.

use std::ops::Range;

use ndnseal_security::{Manifest, Scheme};

use super::{HASH_LEN, SignatureTable};
use crate::listing::Listing;
use crate::{Error, group};

/// The offsets of what follows a seal's packets: leaves, trailer, signatures and checksum.
///
/// The manifest alone determines them. The trailer is a copy of the segments that hold a public
/// directory's listing, so that the directory can be served from its files.
///
/// A repository's seal has a node for each [group](crate::group) in place of its leaves, and its
/// trailer starts with a group.
#[derive(Clone, Debug)]
pub struct SealLayout {
    height: u32,
    leaves_start: u64,
    trailer_start: u64,
    /// As offsets in the content.
    trailer: Range<u64>,
    listing_start: u64,
    signatures: Option<SignatureTable>,
    end: u64,
}

impl SealLayout {
    /// The layout of the seal of `manifest`, whose nodes of layer `height` start at `leaves_start`.
    pub(crate) fn new(manifest: &Manifest, height: u32, leaves_start: u64) -> Result<Self, Error> {
        let segmentation = manifest.segmentation();
        let count = segmentation.segments();
        let trailer = trailer_segments(manifest, height)?.unwrap_or_default();
        let trailer = segmentation.bytes_of(trailer);
        let listing_start = trailer.end.saturating_sub(manifest.listing_len().unwrap_or(0));
        let trailer_start = leaves_start + count.div_ceil(1 << height) * HASH_LEN;
        let trailer_end = trailer_start + (trailer.end - trailer.start);
        let signatures = (segmentation.scheme() == Scheme::PerSegment)
            .then(|| SignatureTable::new(manifest, trailer_end));
        let end = signatures.map_or(trailer_end, |table| table.bytes_of(0..count).end) + HASH_LEN;
        Ok(Self { height, leaves_start, trailer_start, trailer, listing_start, signatures, end })
    }

    /// This layout with the trailer left out, as a repository stores a seal.
    pub(crate) fn without_trailer(self, manifest: &Manifest) -> Self {
        let signatures = self.signatures.map(|_| SignatureTable::new(manifest, self.trailer_start));
        Self { signatures, end: self.end - (self.trailer.end - self.trailer.start), ..self }
    }

    /// The layer of the tree that is stored: 0, or the [height of a group](group::height).
    pub fn height(&self) -> u32 {
        self.height
    }

    /// Where these `nodes` of that layer are stored.
    pub fn nodes(&self, nodes: Range<u64>) -> Range<u64> {
        let offset = |index| self.leaves_start + index * HASH_LEN;
        offset(nodes.start)..offset(nodes.end)
    }

    /// The bytes of the content that the trailer is a copy of. Empty unless it is a public directory.
    pub fn trailer_content(&self) -> Range<u64> {
        self.trailer.clone()
    }

    /// The end of [`trailer_content`](Self::trailer_content) that is the listing.
    pub fn listing_content(&self) -> Range<u64> {
        self.listing_start..self.trailer.end
    }

    /// Where `content`, a part of [`trailer_content`](Self::trailer_content), is stored.
    pub fn trailer(&self, content: Range<u64>) -> Range<u64> {
        let offset = |at| self.trailer_start + (at - self.trailer.start);
        offset(content.start)..offset(content.end)
    }

    /// Where the signatures are stored, under the `per-segment` scheme.
    pub fn signatures(&self) -> Option<SignatureTable> {
        self.signatures
    }

    /// The offset just past the seal.
    pub fn end(&self) -> u64 {
        self.end
    }

    /// The trailer's two parts as offsets in the content: the end of the files, and the listing.
    pub(super) fn trailer_parts(&self) -> [Range<u64>; 2] {
        [self.trailer.start..self.listing_start, self.listing_content()]
    }
}

/// The segments that the trailer is a copy of. An encrypted directory is sealed as a file, with none.
pub(super) fn trailer_segments(
    manifest: &Manifest,
    height: u32,
) -> Result<Option<Range<u64>>, Error> {
    if manifest.recipients().is_some() {
        return Ok(None);
    }
    let count = manifest.segmentation().segments();
    let widen = |it: Range<u64>| if it.is_empty() { it } else { group::widen(&it, height, count) };
    Ok(Listing::segments(manifest)?.map(widen))
}
