//! An older copy, or what a download of another version left, as a source of segments.

use std::ops::Range;
use std::sync::Arc;

use ndnseal_packet::Data;
use ndnseal_security::{Hash, Matcher, VerifiedSegment};
use rayon::prelude::*;

use super::supply::Origin;
use crate::content::{Plaintext, Runs};
use crate::storage::{Source, blocks};
use crate::{Error, Progress};

/// Segments copied at once: 256 KiB at the default size.
const BLOCK: u64 = 32;

/// Bytes on disk, laid out as the plaintext is. Nothing in them is believed.
#[derive(Clone)]
pub(super) struct Copy {
    pub(super) source: Arc<dyn Source>,
    /// The bytes of the plaintext that it has something for.
    pub(super) bytes: Runs,
    pub(super) origin: Origin,
}

/// A [`Copy`] that has been hashed, and is being compared with the signed tree.
pub(super) struct Search {
    copy: Copy,
    plaintext: Plaintext,
    /// The segments that it may be able to supply.
    segments: Runs,
    matcher: Matcher,
    buffer: Vec<u8>,
}

impl Search {
    /// Hashes what `copy` has in the place of `wanted`.
    pub(super) fn new(
        copy: Copy,
        plaintext: &Plaintext,
        wanted: &Runs,
        progress: &Progress,
    ) -> Result<Self, Error> {
        let present: Runs = copy.bytes.iter().map(|run| plaintext.segments_within(run)).collect();
        let segmentation = plaintext.manifest().segmentation();
        let candidates = present.intersection(wanted);
        progress.start(candidates.len() * plaintext.segment_size());
        let blocks: Vec<_> = candidates.iter().flat_map(|run| blocks(segmentation, run)).collect();

        let mut runs: Vec<(u64, Vec<Hash>)> = Vec::new();
        // In rounds, so that a disk sees mostly sequential reads.
        for round in blocks.chunks(512) {
            let hash = |buffer: &mut _, block: &Range<u64>| {
                leaves(&copy, plaintext, block.clone(), buffer, progress)
            };
            let hashed: Result<Vec<_>, _> = round.par_iter().map_init(Vec::new, hash).collect();
            for (index, leaf) in hashed?.into_iter().flatten() {
                match runs.last_mut() {
                    Some((first, run)) if *first + run.len() as u64 == index => run.push(leaf),
                    _ => runs.push((index, vec![leaf])),
                }
            }
        }
        let segments = runs.iter().map(|(first, run)| *first..first + run.len() as u64).collect();
        let matcher = Matcher::new(plaintext.manifest(), runs);
        Ok(Self { copy, plaintext: plaintext.clone(), segments, matcher, buffer: Vec::new() })
    }

    pub(super) fn origin(&self) -> Origin {
        self.copy.origin
    }

    pub(super) fn segments(&self) -> &Runs {
        &self.segments
    }

    pub(super) fn learn(&mut self, segment: &VerifiedSegment) {
        self.matcher.learn(segment);
    }

    /// A segment to fetch for each new doubt that none of `asked` will settle.
    pub(super) fn take_probes(&mut self, asked: &Runs) -> Vec<u64> {
        let doubts = self.matcher.take_doubts().into_iter();
        let unsettled = doubts.filter(|doubt| asked.first_in(doubt.clone()).is_none());
        unsettled.filter_map(|doubt| self.segments.first_in(doubt)).collect()
    }

    /// The segments that are known to match, and have not been taken.
    pub(super) fn matches(&self) -> impl Iterator<Item = Range<u64>> {
        self.matcher.matches()
    }

    pub(super) fn has_packets(&self) -> bool {
        self.matches().next().is_some()
    }

    /// The next segments that match, as packets for the verifier.
    pub(super) fn take_packets(&mut self) -> Result<Vec<(u64, Data)>, Error> {
        let Some((first, proofs)) = self.matcher.take_match(BLOCK) else { return Ok(Vec::new()) };
        let block = first..first + proofs.len() as u64;
        self.plaintext.read(&*self.copy.source, block.clone(), &mut self.buffer)?;
        self.plaintext.restore(block.clone(), &mut self.buffer);

        let manifest = self.plaintext.manifest();
        let contents = self.buffer.chunks(manifest.segmentation().segment_size());
        let packet = |((index, content), proof): ((u64, &[u8]), Vec<Hash>)| {
            (index, manifest.segment(index, content, proof.as_flattened()))
        };
        Ok(block.zip(contents).zip(proofs).map(packet).collect())
    }
}

/// The index and leaf of each segment of `block` that `copy` may have.
fn leaves(
    copy: &Copy,
    plaintext: &Plaintext,
    block: Range<u64>,
    buffer: &mut Vec<u8>,
    progress: &Progress,
) -> Result<Vec<(u64, Hash)>, Error> {
    plaintext.read(&*copy.source, block.clone(), buffer)?;
    progress.advance(buffer.len());
    // A partial download has holes, which are better fetched at once than found one by one.
    let is_hole =
        |segment: &[u8]| copy.origin == Origin::Resumed && segment.iter().all(|&byte| byte == 0);
    let holes: Vec<_> = buffer.chunks(plaintext.segment_size() as usize).map(is_hole).collect();

    plaintext.restore(block.clone(), buffer);
    let mut leaves = Vec::new();
    plaintext.manifest().segmentation().leaves(block.start, buffer, &mut leaves);
    let hashed = block.zip(leaves).zip(holes);
    Ok(hashed.filter(|(_, is_hole)| !is_hole).map(|(leaf, _)| leaf).collect())
}
