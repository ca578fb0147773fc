//! Segments as they are stored: bytes and proofs, with no packets around them.

use alloc::vec::Vec;
use core::ops::Range;

use bytes::Bytes;

use crate::Segmentation;

/// Consecutive segments with their proofs. Nothing in it is verified.
///
/// [`Verifier::verify_run`](crate::Verifier::verify_run) checks it, and has an example.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Run {
    /// The number of the first segment.
    pub first: u64,
    /// The segments end to end, as published: the ciphertext, if the publication is encrypted.
    pub content: Bytes,
    /// One for each segment.
    pub proofs: Proofs,
}

impl Run {
    /// The numbers of its segments.
    pub fn segments(&self) -> Range<u64> {
        self.first..self.first.saturating_add(self.proofs.len() as u64)
    }

    /// The content and the proof of segment `index`, unless the run lacks some of it or
    /// `segmentation` has no such segment.
    pub fn segment(&self, segmentation: &Segmentation, index: u64) -> Option<(&[u8], &[u8])> {
        let position = usize::try_from(index.checked_sub(self.first)?).ok()?;
        let proof = self.proofs.get(position).filter(|_| index < segmentation.segments())?;
        let rest = self.content.get(position.checked_mul(segmentation.segment_size())?..)?;
        Some((rest.get(..segmentation.segment_len(index))?, proof))
    }
}

/// Some of a publication's content in the compressed form in which it is stored and sent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EncodedChunk {
    /// The bytes of the content that it holds.
    pub range: Range<u64>,
    /// What `ndnseal_format::chunk::decode` takes.
    pub bytes: Bytes,
}

/// The SignatureValues of consecutive segments: Merkle proofs, or signatures under `per-segment`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Proofs {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Proofs {
    /// Adds the next segment's proof. Give an empty one for a proof that is missing.
    pub fn push(&mut self, proof: &[u8]) {
        self.push_with(|out| out.extend_from_slice(proof));
    }

    /// Adds the proof that `append` appends, as [`put_proof`](crate::Manifest::put_proof) does.
    pub fn push_with<T>(&mut self, append: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        let outcome = append(&mut self.bytes);
        self.ends.push(self.bytes.len());
        outcome
    }

    /// The proof at `position`, counted from the first.
    pub fn get(&self, position: usize) -> Option<&[u8]> {
        let end = *self.ends.get(position)?;
        self.bytes.get(position.checked_sub(1).map_or(0, |before| self.ends[before])..end)
    }

    /// The number of proofs.
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }
}

impl<P: AsRef<[u8]>> FromIterator<P> for Proofs {
    fn from_iter<I: IntoIterator<Item = P>>(values: I) -> Self {
        let mut proofs = Self::default();
        for value in values {
            proofs.push(value.as_ref());
        }
        proofs
    }
}
