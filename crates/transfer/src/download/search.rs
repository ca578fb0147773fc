//! An older copy, or what a download of another version left, as a source of segments.

use std::ops::Range;
use std::sync::Arc;

use bytes::BytesMut;
use ndnseal_packet::{Data, MAX_PACKET_LEN};
use ndnseal_security::{Hash, Matcher, VerifiedSegment};
use rayon::prelude::*;

use super::supply::{Batch, Origin};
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
        Ok(Self { copy, plaintext: plaintext.clone(), segments, matcher })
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

    /// The next segments that match.
    pub(super) fn take_match(&mut self) -> Option<Match> {
        let (first, proofs) = self.matcher.take_match(BLOCK)?;
        let source = self.copy.source.clone();
        Some(Match {
            source,
            origin: self.copy.origin,
            plaintext: self.plaintext.clone(),
            first,
            proofs,
        })
    }
}

/// Consecutive segments of a copy with their proofs, to be verified on any thread.
pub(super) struct Match {
    source: Arc<dyn Source>,
    origin: Origin,
    plaintext: Plaintext,
    first: u64,
    proofs: Vec<Vec<Hash>>,
}

impl Match {
    /// The segments that pass, and the numbers of those that have changed since they were hashed.
    pub(super) fn verify(self) -> Result<(Batch, Vec<u64>), Error> {
        let block = self.first..self.first + self.proofs.len() as u64;
        let mut buffer = Vec::new();
        self.plaintext.read(&*self.source, block.clone(), &mut buffer)?;
        self.plaintext.restore(block.clone(), &mut buffer);

        // One allocation for all, since the thread that frees them is another.
        let manifest = self.plaintext.manifest();
        let mut wire = BytesMut::with_capacity(self.proofs.len() * MAX_PACKET_LEN);
        let mut packets = Vec::new();
        let contents = buffer.chunks(manifest.segmentation().segment_size());
        for ((index, content), proof) in block.clone().zip(contents).zip(&self.proofs) {
            manifest.put_segment(index, content, proof.as_flattened(), &mut wire);
            packets.push(Data::decode(wire.split().freeze()).expect("segments are well formed"));
        }
        let mut batch = Batch { origin: self.origin, segments: Vec::new() };
        let mut changed = Vec::new();
        // A memo would be sized for the whole file, and used for this batch alone.
        let verdicts = manifest.verifier().without_memo().verify_all(packets);
        for (index, verdict) in block.zip(verdicts) {
            match verdict {
                Ok(segment) => batch.segments.push(segment),
                Err(_) => changed.push(index),
            }
        }
        Ok((batch, changed))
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
