//! Groups of segments, for each of which a repository stores one hash and one checksum.
//!
//! Leaves and checksums depend on their offset, so versions cannot share them, and they would add
//! 0.5% of the content to every version. A reader hashes the content of a group to get its leaves.

use std::ops::Range;

use ndnseal_security::{Manifest, Scheme, Segmentation};

/// A group has at most 16 segments, which is less than the mean chunk that a read decodes anyway.
pub const MAX_HEIGHT: u32 = 4;
/// So many hashes take 128 KiB, which is less than one changed chunk.
const FEW_NODES: u64 = 4096;
/// A directory of many files is read in small parts, and has a hash for so many bytes of its listing.
const LISTING_PER_NODE: u64 = 256;

/// The height of a group in the tree of `manifest`, in a version of format 2.
pub fn height(manifest: &Manifest) -> u32 {
    // The cap must be among the stored layers.
    planned_height(manifest.segmentation(), manifest.listing_len())
        .min(manifest.proof_len(0) as u32)
}

/// The [`height`] for content that is yet to be signed, unless its cap turns out to be lower.
pub fn planned_height(segmentation: &Segmentation, listing_len: Option<u64>) -> u32 {
    if segmentation.scheme() == Scheme::PerSegment {
        return 0;
    }
    let most = FEW_NODES.max(listing_len.unwrap_or(0) / LISTING_PER_NODE);
    MAX_HEIGHT.min(segmentation.segments().div_ceil(most).next_power_of_two().ilog2())
}

/// The groups of this `height` that hold `segments`.
pub fn under(segments: &Range<u64>, height: u32) -> Range<u64> {
    segments.start >> height..segments.end.div_ceil(1 << height)
}

/// All segments of the groups that hold `segments`, in content that has `count` of them.
pub fn widen(segments: &Range<u64>, height: u32, count: u64) -> Range<u64> {
    let groups = under(segments, height);
    groups.start << height..count.min(groups.end << height)
}
