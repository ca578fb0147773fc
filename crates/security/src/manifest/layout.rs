//! Choosing a segment size and a cap so that every packet fits.

use ndnseal_packet::MAX_PACKET_LEN;

use super::{Cap, Encryption, PAGE_HEIGHT, SegmentFormat, TAG_LEN};
use crate::merkle::{self, Hash};
use crate::{
    ArgumentError, MAX_PIECED_LEN, Proof, PublicationName, Scheme, Segmentation, SignOptions,
    Signer,
};

/// The sizes tried when none is chosen. 8 KiB is the largest power of two that fits a packet.
pub(super) const SEGMENT_SIZES: [usize; 4] = [8192, 4096, 2048, SMALLEST_SIZE];
pub(super) const SMALLEST_SIZE: usize = 1024;
/// With room for fewer hashes than this, a smaller segment is the better default.
const MIN_PROOF_ROOM: u32 = 8;
/// About what fits beside an ML-DSA-44 signature. A larger cap saves one hash a proof for each doubling.
const MAX_INLINE_CAP: u64 = 192;
/// The cap of a manifest whose signature or recipients take more than one packet in any case.
const MIN_INLINE_CAP: u64 = 64;
/// A generous bound on a manifest's type and length bytes and small fields.
const MANIFEST_FRAMING: usize = 192;

/// All that decides the layout of a publication.
pub(super) struct Fit<'a> {
    pub(super) name: &'a PublicationName,
    /// Of the plaintext.
    pub(super) length: u64,
    pub(super) signer: &'a Signer,
    pub(super) options: &'a SignOptions,
    pub(super) encryption: Option<&'a Encryption>,
}

pub(super) struct Layout {
    pub(super) segmentation: Segmentation,
    pub(super) cap: Cap,
}

impl Fit<'_> {
    /// The layout at the segment size that the options ask for, or else at the largest that suits.
    pub(super) fn choose(&self) -> Result<Layout, ArgumentError> {
        let Some(size) = self.options.segment_size else {
            let too_large =
                ArgumentError::SegmentsDoNotFit { size: SMALLEST_SIZE, would_fit: None };
            return self.automatic().ok_or(too_large);
        };
        self.layout(size, 0).ok_or_else(|| {
            let would_fit = self.automatic().map(|layout| layout.segmentation.segment_size());
            ArgumentError::SegmentsDoNotFit { size, would_fit }
        })
    }

    fn automatic(&self) -> Option<Layout> {
        SEGMENT_SIZES.iter().find_map(|&size| self.layout(size, MIN_PROOF_ROOM))
    }

    /// The layout with segments of `size` bytes, if they leave room for `min_hashes` and all else.
    fn layout(&self, size: usize, min_hashes: u32) -> Option<Layout> {
        let segmentation = Segmentation::new(self.options.scheme, self.content_len(size)?, size)?;
        let room = signature_room(self.name, &segmentation, self.signer, self.options)?;
        let hashes = (room / size_of::<Hash>()) as u32;
        let root_level = merkle::height(segmentation.segments());

        let cap = if self.options.scheme == Scheme::PerSegment {
            let signature_len = self.signer.key().algorithm().max_signature_len();
            (room >= signature_len).then_some(Cap::Inline(root_level))
        } else if self.options.proof == Proof::Full {
            (hashes >= root_level).then_some(Cap::Inline(root_level))
        } else if hashes >= min_hashes {
            self.cap_within_reach(segmentation.segments(), hashes)
        } else {
            None
        };
        Some(Layout { segmentation, cap: cap? })
    }

    /// The length with a tag for each segment of `size` bytes, if the content is encrypted.
    fn content_len(&self, size: usize) -> Option<u64> {
        if self.encryption.is_none() {
            return Some(self.length);
        }
        let plaintext_size = size.checked_sub(TAG_LEN)?.max(1);
        let segments = self.length.div_ceil(plaintext_size as u64).max(1);
        self.length.checked_add(segments.checked_mul(TAG_LEN as u64)?)
    }

    /// The lowest layer that fits the manifest, or else, in pages, the highest that `hashes` reach.
    fn cap_within_reach(&self, leaves: u64, hashes: u32) -> Option<Cap> {
        let inline = self.nodes_within(MAX_PACKET_LEN).clamp(MIN_INLINE_CAP, MAX_INLINE_CAP);
        let mut levels = 0..=hashes.min(merkle::height(leaves));
        if let Some(level) = levels.find(|&level| merkle::width(leaves, level) <= inline) {
            return Some(Cap::Inline(level));
        }
        let pages = merkle::width(leaves, hashes + PAGE_HEIGHT);
        (pages <= self.nodes_within(MAX_PIECED_LEN)).then_some(Cap::Paged(hashes))
    }

    /// How many hashes a manifest of at most `limit` bytes can list.
    fn nodes_within(&self, limit: usize) -> u64 {
        let keys: usize = self
            .encryption
            .map_or(0, |encryption| encryption.keys.iter().map(|key| key.len() + 4).sum());
        let signature =
            self.signer.info().value().len() + self.signer.key().algorithm().max_signature_len();
        let message = self.options.message.as_ref().map_or(0, |message| message.len() + 4);
        let name = self.name.manifest().value().len();
        let used = MANIFEST_FRAMING + name + keys + message + signature;
        (limit.saturating_sub(used) / size_of::<Hash>()) as u64
    }
}

/// The bytes that the largest segment's packet has left for its SignatureValue.
pub(super) fn signature_room(
    name: &PublicationName,
    segmentation: &Segmentation,
    signer: &Signer,
    options: &SignOptions,
) -> Option<usize> {
    let (root, period) = (Hash::default(), options.freshness_period);
    let format = SegmentFormat::new(name, segmentation, signer.info(), &root, period);
    let last = segmentation.segments() - 1;
    let packet_len =
        |signature_len| format.packet_len(last, segmentation.segment_size(), signature_len);
    let most = MAX_PACKET_LEN.checked_sub(packet_len(0))?;
    // A longer value may need longer length fields.
    (0..=most).rev().find(|&len| packet_len(len) <= MAX_PACKET_LEN)
}
