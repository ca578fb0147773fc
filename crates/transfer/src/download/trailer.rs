//! The segments that hold a listing, kept in little more memory than the listing itself.

use std::ops::Range;

use bytes::Bytes;
use ndnseal_security::VerifiedSegment;

use crate::content::Plaintext;
use crate::storage::{blocks, len};
use crate::{Client, Error, FetchStats};

/// Their plaintext, and what it takes to verify them again.
#[derive(Clone, Debug, Default)]
pub(super) struct Trailer {
    pub(super) plaintext: Bytes,
    /// The proof or signature of each.
    pub(super) signature_values: Vec<Vec<u8>>,
}

impl Trailer {
    pub(super) async fn fetch(
        client: &Client,
        plaintext: &Plaintext,
        segments: Range<u64>,
    ) -> Result<(Self, FetchStats), Error> {
        let all = plaintext.bytes_of(segments.clone());
        let mut bytes = vec![0; len(&all)];
        let mut signature_values = vec![Vec::new(); len(&segments)];
        let mut opened = Ok(());
        let keep = |segment: VerifiedSegment| {
            let index = segment.index();
            let start = (plaintext.bytes_of(index..index + 1).start - all.start) as usize;
            match plaintext.open_segment(&segment) {
                Ok(content) => bytes[start..][..content.len()].copy_from_slice(&content),
                Err(error) => opened = Err(error),
            }
            let value = segment.proof();
            signature_values[(index - segments.start) as usize] = value.into();
        };
        let spent = client.fetch(plaintext.manifest(), segments.clone(), keep).await?;
        opened.map(|()| (Self { plaintext: bytes.into(), signature_values }, spent))
    }

    /// Whether these are `segments`, the last of `plaintext`.
    pub(super) fn is_genuine(&self, plaintext: &Plaintext, segments: Range<u64>) -> bool {
        let has_their_size = self.plaintext.len() == len(&plaintext.bytes_of(segments.clone()))
            && self.signature_values.len() == len(&segments);
        has_their_size
            && blocks(plaintext.manifest().segmentation(), segments)
                .all(|block| self.verified(plaintext, block.clone()).len() == len(&block))
    }

    /// Those of `segments` that it holds, and that verify.
    pub(super) fn verified(
        &self,
        plaintext: &Plaintext,
        segments: Range<u64>,
    ) -> Vec<VerifiedSegment> {
        let manifest = plaintext.manifest();
        let first = plaintext.segments().end - self.signature_values.len() as u64;
        let contents = self.plaintext.chunks(plaintext.segment_size() as usize);
        let held = (first..).zip(contents.zip(&self.signature_values));
        let packet = |(index, (bytes, value)): (u64, (&[u8], &Vec<u8>))| {
            let mut content = bytes.to_vec();
            plaintext.restore(index..index + 1, &mut content);
            manifest.segment(index, &content, value)
        };
        let packets = held.filter(|(index, _)| segments.contains(index)).map(packet).collect();
        manifest.verifier().verify_all(packets).into_iter().flatten().collect()
    }
}
