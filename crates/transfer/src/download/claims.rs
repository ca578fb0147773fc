//! Hashes that a publisher states, and that verifying each segment does not check.
//!
//! Unchecked, they would let one publication mean different bytes to `get` and to `verify`.

use std::ops::Range;

use ndnseal_security::{Hash, Scheme};

use super::DownloadError;
use crate::content::{Plaintext, Selection};
use crate::storage::overlap;

/// What can be checked of a selection, whose bytes are to be added in order.
///
/// The files of a folder are not among them: those are checked as they are written.
pub(super) struct Claims {
    segments: Range<u64>,
    /// The root, where segments have signatures in place of proofs that lead to it.
    root: Option<Claim>,
    /// The listing's hash of the one file that is selected, and where that is in the plaintext.
    file: Option<(Claim, Range<u64>)>,
}

struct Claim {
    expected: Hash,
    hasher: blake3::Hasher,
    if_false: DownloadError,
}

impl Claims {
    pub(super) fn about(plaintext: &Plaintext, selection: &Selection) -> Self {
        let mut claims = Self { segments: 0..0, root: None, file: None };
        let manifest = plaintext.manifest();
        if let Selection::Span(span) = selection
            && let Some(entry) = &span.entry
        {
            if let Some(hash) = entry.hash().filter(|_| entry.bytes == span.bytes) {
                let if_false = DownloadError::FalseHash { path: entry.path.clone() };
                claims.file = Some((Claim::new(hash, if_false), span.bytes.clone()));
                claims.segments = plaintext.segments_of(span.bytes.clone());
            }
        } else if manifest.segmentation().scheme() == Scheme::PerSegment
            && selection.bytes() == plaintext.file_bytes().into()
        {
            let if_false = DownloadError::FalseRoot { name: manifest.name().as_name().clone() };
            claims.root = Some(Claim::new(manifest.root(), if_false));
            claims.segments = plaintext.segments();
        }
        claims
    }

    /// The segments whose bytes are needed.
    pub(super) fn segments(&self) -> Range<u64> {
        self.segments.clone()
    }

    /// Adds the content of segments, as it was signed.
    pub(super) fn add_content(&mut self, content: &[u8]) {
        if let Some(root) = &mut self.root {
            root.hasher.update(content);
        }
    }

    pub(super) fn add_plaintext(&mut self, offset: u64, bytes: &[u8]) {
        if let Some((claim, file)) = &mut self.file {
            let (_, within) = overlap(file, offset, bytes.len());
            claim.hasher.update(&bytes[within]);
        }
    }

    pub(super) fn check(self) -> Result<(), DownloadError> {
        let mut claims = self.root.into_iter().chain(self.file.map(|(claim, _)| claim));
        match claims.find(|claim| claim.hasher.finalize() != claim.expected) {
            Some(claim) => Err(claim.if_false),
            None => Ok(()),
        }
    }
}

impl Claim {
    fn new(expected: &Hash, if_false: DownloadError) -> Self {
        Self { expected: *expected, hasher: blake3::Hasher::new(), if_false }
    }
}
