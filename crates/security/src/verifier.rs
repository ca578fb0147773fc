//! Checking segments against a verified manifest.

use alloc::vec::Vec;

use ndnseal_packet::Data;

use crate::merkle::{Climb, Hash, ParentMemo};
use crate::{Error, Scheme, VerifiedManifest};

/// At most 400 kB for each level of a proof, whatever the size of the file.
const MEMO_SLOTS_PER_LEVEL: usize = 4096;

/// Checks the segments of one publication, in any order, against its manifest alone.
///
/// ```
#[doc = example_manifest!()]
/// let mut verifier = trust.verify(&manifest, &[], &[], now)?.verifier();
/// assert_eq!(verifier.verify(manifest.segment(0, b"hello", &[]))?.content(), b"hello");
/// assert!(verifier.verify(manifest.segment(0, b"jello", &[])).is_err());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Verifier {
    manifest: VerifiedManifest,
    memo: ParentMemo,
    scratch: Vec<u8>,
}

/// A segment of which every byte is what a trusted key signed.
#[derive(Clone, Debug)]
pub struct VerifiedSegment {
    index: u64,
    packet: Data,
}

impl VerifiedSegment {
    /// The segment number.
    pub fn index(&self) -> u64 {
        self.index
    }

    /// The content.
    pub fn content(&self) -> &[u8] {
        self.packet.content()
    }

    /// The packet it came in.
    pub fn packet(&self) -> &Data {
        &self.packet
    }
}

impl Verifier {
    pub(crate) fn new(manifest: VerifiedManifest) -> Self {
        Self { manifest, memo: ParentMemo::new(MEMO_SLOTS_PER_LEVEL), scratch: Vec::new() }
    }

    /// Remembers no nodes: each proof is hashed in full, and memory stays fixed.
    #[must_use]
    pub fn without_memo(self) -> Self {
        Self { memo: ParentMemo::new(0), ..self }
    }

    /// The manifest.
    pub fn manifest(&self) -> &VerifiedManifest {
        &self.manifest
    }

    /// Accepts `packet` only if it is, bit for bit, a segment of the publication.
    pub fn verify(&mut self, packet: Data) -> Result<VerifiedSegment, Error> {
        let Some(index) = self.framed_index(&packet) else { return Err(forged(&packet)) };
        let passed = if self.manifest.segmentation().scheme() == Scheme::PerSegment {
            is_signed(&self.manifest, &packet)
        } else {
            let leaf = self.manifest.segmentation().leaf(index, packet.content());
            self.which_reach_the_cap(&[(index, &packet)], &[leaf]) == [true]
        };
        if passed { Ok(VerifiedSegment { index, packet }) } else { Err(forged(&packet)) }
    }

    /// As [`verify`](Self::verify) on each packet, but across SIMD lanes and, where it pays, threads.
    pub fn verify_all(&mut self, packets: Vec<Data>) -> Vec<Result<VerifiedSegment, Error>> {
        let indices: Vec<_> = packets.iter().map(|packet| self.framed_index(packet)).collect();
        let framed: Vec<_> = indices
            .iter()
            .zip(&packets)
            .filter_map(|(index, packet)| Some(((*index)?, packet)))
            .collect();
        let passed = match self.manifest.segmentation().scheme() {
            Scheme::PerSegment => self.which_are_signed(&framed),
            _ => self.which_are_proven(&framed),
        };

        // Only the framed packets have an entry in `passed`.
        let mut passed = passed.into_iter();
        let mut verdicts = Vec::with_capacity(packets.len());
        for (index, packet) in indices.into_iter().zip(packets) {
            verdicts.push(match index {
                Some(index) if passed.next() == Some(true) => Ok(VerifiedSegment { index, packet }),
                _ => Err(forged(&packet)),
            });
        }
        verdicts
    }

    fn which_are_signed(&self, framed: &[(u64, &Data)]) -> Vec<bool> {
        in_groups(framed, SIGNATURES_PER_TASK, |group| {
            group.iter().map(|(_, packet)| is_signed(&self.manifest, packet)).collect()
        })
    }

    fn which_are_proven(&mut self, framed: &[(u64, &Data)]) -> Vec<bool> {
        let segmentation = *self.manifest.segmentation();
        let leaves = in_groups(framed, BYTES_PER_TASK / segmentation.segment_size(), |group| {
            let segments = group.iter().map(|(index, packet)| (*index, packet.content())).collect();
            let mut leaves = Vec::with_capacity(group.len());
            segmentation.scattered_leaves(segments, &mut leaves);
            leaves
        });
        self.which_reach_the_cap(framed, &leaves)
    }

    /// The segment number, if all but the Content and SignatureValue is right, and their sizes too.
    fn framed_index(&mut self, packet: &Data) -> Option<u64> {
        let segmentation = self.manifest.segmentation();
        let index = self
            .manifest
            .name()
            .segment_index(packet.name())
            .filter(|&index| index < segmentation.segments())?;
        let signature_len = match segmentation.scheme() {
            Scheme::PerSegment => packet.signature_value().len(),
            _ => self.manifest.proof_len(index) * size_of::<Hash>(),
        };
        let framed = self.manifest.format().frames(
            packet.wire(),
            index,
            segmentation.segment_len(index),
            signature_len,
            &mut self.scratch,
        );
        framed.then_some(index)
    }

    /// Whether the proof of each packet leads from its leaf to the cap.
    fn which_reach_the_cap(&mut self, framed: &[(u64, &Data)], leaves: &[Hash]) -> Vec<bool> {
        let mut climbs = Vec::with_capacity(framed.len());
        for (&(index, packet), &node) in framed.iter().zip(leaves) {
            let (_, top) = self.manifest.cap_above(index);
            let (proof, _) = packet.signature_value().as_chunks();
            climbs.push(Climb { index, top, node, proof });
        }
        let segmentation = self.manifest.segmentation();
        self.memo.climb(segmentation.scheme().tree_hash(), segmentation.segments(), &mut climbs);
        let cap_of = |climb: &Climb| self.manifest.cap()[self.manifest.cap_above(climb.index).0];
        climbs.iter().map(|climb| climb.node == cap_of(climb)).collect()
    }
}

fn is_signed(manifest: &VerifiedManifest, packet: &Data) -> bool {
    let key = manifest.chain()[0].public_key();
    let signature = packet.signature_value();
    key.is_canonical(signature) && key.verify(packet.signed_portion(), signature)
}

fn forged(packet: &Data) -> Error {
    Error::Forged(packet.name().clone())
}

// Each is 100 µs of work or more, several times the cost of waking a thread.
const SIGNATURES_PER_TASK: usize = 4;
const BYTES_PER_TASK: usize = 512 << 10;

/// Maps groups of `size` items, on the thread pool if there are at least two full groups.
fn in_groups<T: Sync, U: Send>(
    items: &[T],
    size: usize,
    map: impl Fn(&[T]) -> Vec<U> + Sync + Send,
) -> Vec<U> {
    #[cfg(feature = "std")]
    if items.len() >= 2 * size {
        use rayon::prelude::*;
        return items.par_chunks(size).flat_map_iter(map).collect();
    }
    if items.len() <= size {
        return map(items);
    }
    items.chunks(size).flat_map(map).collect()
}
