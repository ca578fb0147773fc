//! The layer above segments: the same bytes, or decrypted.

use std::ops::Range;

use bytes::Bytes;
use ndnseal_content::reader::{ContentReader, len, overlap, par_blocks};
use ndnseal_files::access::Privacy;
use ndnseal_format::RangeSet;
use ndnseal_security::{ContentKey, Hash, PrivateKey, Scheme, VerifiedManifest, VerifiedSegment};

use crate::{Error, Progress};

/// The content as its reader sees it: the segments as they are, or decrypted and without their tags.
#[derive(Clone, Debug)]
pub(crate) struct Plaintext {
    manifest: VerifiedManifest,
    key: Option<ContentKey>,
}

impl Plaintext {
    /// The content of `manifest`, decrypted if there is a `recipient`'s key.
    pub(crate) fn open(
        manifest: &VerifiedManifest,
        recipient: Option<&PrivateKey>,
    ) -> Result<Self, Error> {
        let name = manifest.name().as_name();
        let Some(recipient) = recipient else { return Ok(Self::as_signed(manifest)) };
        let key = ContentKey::unwrap(manifest, recipient)?;
        if !key.is_bound() {
            tracing::warn!(
                "{name} was encrypted by an older release, which did not bind it to its name and signer, so its signer may have copied it from someone else; ask for it to be signed again"
            );
        }
        Ok(Self { manifest: manifest.clone(), key: Some(key) })
    }

    /// The bytes that were signed, ciphertext included: what a mirror keeps.
    pub(crate) fn as_signed(manifest: &VerifiedManifest) -> Self {
        Self { manifest: manifest.clone(), key: None }
    }

    pub(crate) fn manifest(&self) -> &VerifiedManifest {
        &self.manifest
    }

    pub(crate) fn is_decrypted(&self) -> bool {
        self.key.is_some()
    }

    pub(crate) fn privacy(&self) -> Privacy {
        if self.is_decrypted() { Privacy::Private } else { Privacy::Usual }
    }

    /// Whether segments have proofs, by which local bytes can be compared with the signed tree.
    pub(crate) fn has_proofs(&self) -> bool {
        self.manifest.segmentation().scheme() != Scheme::PerSegment
    }

    /// Whether an older copy can help. Fetching only what changed in a secret would show what did.
    pub(crate) fn allows_reuse(&self) -> bool {
        self.has_proofs() && self.manifest.recipients().is_none()
    }

    pub(crate) fn len(&self) -> u64 {
        match self.key {
            Some(_) => self.manifest.plaintext_len(),
            None => self.manifest.segmentation().length(),
        }
    }

    /// Where a directory's listing is. Ciphertext has no layout, and is one file whatever it hides.
    pub(crate) fn listing_bytes(&self) -> Option<Range<u64>> {
        let is_ciphertext = self.manifest.recipients().is_some() && !self.is_decrypted();
        let listing_len = self.manifest.listing_len().filter(|_| !is_ciphertext)?;
        Some(self.len() - listing_len..self.len())
    }

    /// All but the listing.
    pub(crate) fn file_bytes(&self) -> Range<u64> {
        0..self.listing_bytes().map_or(self.len(), |listing| listing.start)
    }

    pub(crate) fn segments(&self) -> Range<u64> {
        0..self.manifest.segmentation().segments()
    }

    pub(crate) fn bytes_of(&self, segments: Range<u64>) -> Range<u64> {
        let offset = |index: u64| (index * self.segment_size()).min(self.len());
        offset(segments.start)..offset(segments.end)
    }

    /// The segments that hold `bytes`. Empty content has one, which is fetched like any other.
    pub(crate) fn segments_of(&self, bytes: Range<u64>) -> Range<u64> {
        if bytes.is_empty() {
            0..u64::from(self.len() == 0)
        } else {
            bytes.start / self.segment_size()..bytes.end.div_ceil(self.segment_size())
        }
    }

    /// The segments that hold any of `bytes`.
    pub(crate) fn covering(&self, bytes: &RangeSet) -> RangeSet {
        bytes.iter().map(|run| self.segments_of(run)).collect()
    }

    pub(crate) fn bytes_under(&self, segments: &RangeSet) -> RangeSet {
        segments.iter().map(|run| self.bytes_of(run)).collect()
    }

    /// The segments that lie wholly within `bytes`.
    pub(crate) fn segments_within(&self, bytes: Range<u64>) -> Range<u64> {
        let first = bytes.start.div_ceil(self.segment_size());
        if bytes.end >= self.len() {
            first..self.segments().end
        } else {
            first..bytes.end / self.segment_size()
        }
    }

    /// The plaintext of `segment`, which is no copy unless it has to be decrypted.
    pub(crate) fn open_segment(&self, segment: &VerifiedSegment) -> Result<Bytes, Error> {
        if !self.is_decrypted() {
            return Ok(segment.shared_content());
        }
        let mut decrypted = Vec::new();
        self.append(segment, &mut decrypted)?;
        Ok(decrypted.into())
    }

    fn append(&self, segment: &VerifiedSegment, out: &mut Vec<u8>) -> Result<(), Error> {
        match &self.key {
            Some(key) => key.decrypt(segment, out)?,
            None => out.extend_from_slice(segment.content()),
        }
        Ok(())
    }

    /// What the consecutive segments of `run` hold of `bytes`, by way of `buffer`.
    pub(crate) fn extract<'a>(
        &self,
        run: &[VerifiedSegment],
        bytes: &Range<u64>,
        buffer: &'a mut Vec<u8>,
    ) -> Result<&'a [u8], Error> {
        buffer.clear();
        for segment in run {
            self.append(segment, buffer)?;
        }
        let offset = run.first().map_or(0, |first| first.index() * self.segment_size());
        let (_, part) = overlap(bytes, offset, buffer.len());
        Ok(&buffer[part])
    }

    /// Reads what `copy` has in the place of `segments`, with zeros for what it lacks.
    pub(crate) fn read(
        &self,
        copy: &dyn ContentReader,
        segments: Range<u64>,
        buffer: &mut Vec<u8>,
    ) -> Result<(), Error> {
        let bytes = self.bytes_of(segments);
        buffer.resize(len(&bytes), 0);
        Ok(copy.read_at(bytes.start, buffer).map(drop)?)
    }

    /// [`read`](Self::read), and then [`restore`](Self::restore).
    pub(crate) fn read_as_signed(
        &self,
        copy: &dyn ContentReader,
        segments: Range<u64>,
        buffer: &mut Vec<u8>,
    ) -> Result<(), Error> {
        self.read(copy, segments.clone(), buffer).map(|()| self.restore(segments, buffer))
    }

    /// The leaves that the signed tree has if `copy` is the whole plaintext.
    pub(crate) fn leaves_of(
        &self,
        copy: &dyn ContentReader,
        progress: &Progress,
    ) -> Result<Vec<Hash>, Error> {
        let segmentation = self.manifest.segmentation();
        let hash = |block: Range<u64>| {
            let buffer = &mut Vec::new();
            self.read_as_signed(copy, block.clone(), buffer)?;
            let mut leaves = Vec::with_capacity(len(&block));
            segmentation.leaves(block.start, buffer, &mut leaves);
            Ok(leaves)
        };
        let mut all = Vec::new();
        par_blocks(segmentation, progress, hash, |leaves| {
            all.extend(leaves);
            Ok(())
        })?;
        Ok(all)
    }

    /// Turns what was [`read`](Self::read) for `segments` back into their content, to be verified.
    ///
    /// The result is only hashed, and never leaves memory.
    pub(crate) fn restore(&self, segments: Range<u64>, buffer: &mut Vec<u8>) {
        let Some(key) = &self.key else { return };
        let plaintext = std::mem::take(buffer);
        let mut parts = plaintext.chunks(self.segment_size() as usize);
        for index in segments {
            let start = buffer.len();
            buffer.extend_from_slice(parts.next().unwrap_or_default());
            buffer.extend([0; ContentKey::TAG_LEN]);
            key.encrypt(index, &mut buffer[start..]);
        }
    }

    pub(crate) fn segment_size(&self) -> u64 {
        let tag_len = if self.is_decrypted() { ContentKey::TAG_LEN } else { 0 };
        (self.manifest.segmentation().segment_size() - tag_len) as u64
    }
}
