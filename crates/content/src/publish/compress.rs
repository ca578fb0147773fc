//! Making the runs of a publication.

use std::ops::Range;

use ndnseal_format::chunk;
use ndnseal_format::run::{Body, Head};
use ndnseal_security::{EncodedChunk, Manifest};

use super::EncodeBuffers;
use crate::reader::{Wait, len};
use crate::{ContentError, Publication};

/// Content that is not stored compressed is compressed so many bytes at a time. Larger chunks gain
/// little, and more often mix kinds of data.
const CHUNK_LEN: usize = 256 << 10;
/// A run must keep no more than this share of its content's size.
const MAX_SHARE: f64 = 0.95;
/// A run is sampled in so many windows of so many bytes, before all of it is read.
const WINDOWS: usize = 16;
const WINDOW_LEN: usize = 512;
/// A plain run saves over 1.5% of the bytes once a proof has so many hashes, from about 48 MiB.
const LONG_PROOF: usize = 6;

impl Publication {
    /// The compressed run of `segments`, if there are such and it is worth sending. Blocks.
    ///
    /// Stored chunks are taken as they are. All else is compared with the seal, and compressed.
    #[doc(hidden)]
    pub fn compress(
        &self,
        manifest: &Manifest,
        segments: Range<u64>,
        scratch: &mut EncodeBuffers,
    ) -> Result<Option<Body>, ContentError> {
        let segmentation = manifest.segmentation();
        if segments.end > segmentation.segments() {
            return Ok(None);
        }
        let bytes = segmentation.bytes_of(segments.clone());
        let longest = (MAX_SHARE * len(&bytes) as f64) as u64;
        if self.content().incompressible(bytes.clone()) > longest || self.is_noise(bytes.clone())? {
            return Ok(None);
        }
        let mut chunks = Vec::new();
        let mut position = bytes.start;
        let mut stored = self.content().stored_chunks(bytes.clone())?.into_iter().peekable();
        while position < bytes.end {
            let chunk = match stored.next_if(|chunk| chunk.range.start == position) {
                Some(chunk) => chunk,
                None => {
                    let gap_end = stored.peek().map_or(bytes.end, |next| next.range.start);
                    let range = position..gap_end.min(position + CHUNK_LEN as u64);
                    let mut encoded = Vec::new();
                    let content =
                        self.checked_bytes(manifest, range.clone(), Wait::Allowed, scratch)?;
                    chunk::encode(content, &mut encoded);
                    EncodedChunk { range, bytes: encoded.into() }
                }
            };
            position = chunk.range.end;
            chunks.push(chunk);
        }
        let size: usize = chunks.iter().map(|chunk| chunk.bytes.len()).sum();
        if size as u64 > longest {
            return Ok(None);
        }
        let proof = self.run_proof(manifest, segments.clone(), scratch)?;
        Ok(proof.and_then(|proof| Body::new(segmentation, segments, &proof, &chunks)))
    }

    /// The head of the plain run of `segments`, if there are such and it is worth sending. Blocks.
    #[doc(hidden)]
    pub fn plain_head(
        &self,
        manifest: &Manifest,
        segments: Range<u64>,
        scratch: &mut EncodeBuffers,
    ) -> Result<Option<Head>, ContentError> {
        let segmentation = manifest.segmentation();
        if segments.end > segmentation.segments() || manifest.proof_len(segments.start) < LONG_PROOF
        {
            return Ok(None);
        }
        let proof = self.run_proof(manifest, segments.clone(), scratch)?;
        Ok(proof.and_then(|proof| Head::plain(segmentation, segments, &proof)))
    }

    /// Whether a sample of `bytes` does not compress. That saves reading them twice, which for small
    /// files takes longer than compressing does. A repository knows without a sample.
    fn is_noise(&self, bytes: Range<u64>) -> Result<bool, ContentError> {
        if self.is_stored() || len(&bytes) < CHUNK_LEN {
            return Ok(false);
        }
        let mut sample = [[0; WINDOW_LEN]; WINDOWS];
        // Whole windows apart, so that the planes of weights stay in step.
        let stride = len(&bytes) / WINDOWS / WINDOW_LEN * WINDOW_LEN;
        for (offset, window) in bytes.step_by(stride).zip(&mut sample) {
            self.content().read_at(offset, window)?;
        }
        let mut encoded = Vec::new();
        chunk::encode(sample.as_flattened(), &mut encoded);
        Ok(encoded.len() > sample.as_flattened().len())
    }

    fn run_proof(
        &self,
        manifest: &Manifest,
        segments: Range<u64>,
        scratch: &mut EncodeBuffers,
    ) -> Result<Option<Vec<u8>>, ContentError> {
        for end in [segments.start, segments.end - 1] {
            if self.seal().leaf(manifest, end).is_none() {
                self.read_checked(manifest, &[end], Wait::Allowed, scratch)?;
            }
        }
        let (mut first, mut last) = (Vec::new(), Vec::new());
        self.seal().put_proof(manifest, segments.start, Wait::Allowed, &mut first)?;
        self.seal().put_proof(manifest, segments.end - 1, Wait::Allowed, &mut last)?;
        Ok(manifest.range_proof(segments, &first, &last))
    }
}
