//! Finding, by the proofs of a few fetched segments, which segments some local bytes have right.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use ndnseal_content::reader::{ContentReader, blocks};
use ndnseal_files::sparse::is_zeros;
use ndnseal_format::RangeSet;
use ndnseal_security::{Hash, Matcher, Run, VerifiedSegment};
use rayon::prelude::*;

use crate::download::plaintext::Plaintext;
use crate::{Error, Progress};

/// Segments verified at once: 256 KiB at the default size.
const BLOCK: u64 = 32;

/// Where segments came from. All have met the same verifier.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SegmentOrigin {
    /// The network.
    Fetched,
    /// An earlier fetch, such as that of the listing.
    Known,
    /// The sink's own draft, where they are in place already.
    Resumed,
    /// An older copy.
    Reused,
}

/// Verified segments with their origin.
pub(crate) struct SegmentBatch {
    pub(crate) origin: SegmentOrigin,
    pub(crate) segments: Vec<VerifiedSegment>,
}

/// Local bytes, laid out as the plaintext is, that may be right. Nothing in them is believed.
#[derive(Clone)]
pub(crate) struct LocalCandidate {
    pub(crate) source: Arc<dyn ContentReader>,
    /// The bytes of the plaintext that it has something for.
    pub(crate) bytes: RangeSet,
    pub(crate) origin: SegmentOrigin,
}

/// A [`LocalCandidate`] that has been hashed, and is being compared with the signed tree.
pub(super) struct Search {
    candidate: LocalCandidate,
    plaintext: Plaintext,
    /// The segments that it may be able to supply.
    segments: RangeSet,
    matcher: Matcher,
}

impl Search {
    /// Hashes what `candidate` has in the place of `wanted`.
    pub(super) fn new(
        candidate: LocalCandidate,
        plaintext: &Plaintext,
        wanted: &RangeSet,
        progress: &Progress,
    ) -> Result<Self, Error> {
        let present = candidate.bytes.iter().map(|run| plaintext.segments_within(run));
        let compared = present.collect::<RangeSet>().intersection(wanted);
        let segmentation = plaintext.manifest().segmentation();
        let blocks: Vec<_> = compared.iter().flat_map(|run| blocks(segmentation, run)).collect();

        let mut runs: Vec<(u64, Vec<Hash>)> = Vec::new();
        // In rounds, so that a disk sees mostly sequential reads.
        for round in blocks.chunks(512) {
            progress.check()?;
            let hash = |buffer: &mut _, block: &Range<u64>| {
                candidate.leaves(plaintext, block.clone(), buffer)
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
        Ok(Self { candidate, plaintext: plaintext.clone(), segments, matcher })
    }

    pub(super) fn segments(&self) -> &RangeSet {
        &self.segments
    }

    /// The segments that are known to match, and have not been taken.
    pub(super) fn matches(&self) -> RangeSet {
        self.matcher.matches().collect()
    }

    pub(super) fn learn(&mut self, segment: &VerifiedSegment) {
        self.matcher.learn(segment);
    }

    /// For each subtree that differs from the candidate, one segment whose proof will narrow the
    /// difference, unless one of `requested` will do that.
    pub(super) fn take_probes(&mut self, requested: &RangeSet) -> Vec<u64> {
        let doubts = self.matcher.take_doubts().into_iter();
        let unsettled = doubts.filter(|doubt| requested.first_in(doubt.clone()).is_none());
        unsettled.filter_map(|doubt| self.segments.first_in(doubt)).collect()
    }

    /// A job, for any thread, that reads and verifies the next segments that match. It gives those
    /// that pass, and the numbers of those that have changed since they were hashed.
    pub(super) fn take_match(
        &mut self,
    ) -> Option<impl FnOnce() -> Result<(SegmentBatch, Vec<u64>), Error> + Send + use<>> {
        let (first, proofs) = self.matcher.take_match(BLOCK)?;
        let (source, origin) = (self.candidate.source.clone(), self.candidate.origin);
        let plaintext = self.plaintext.clone();
        Some(move || {
            let block = first..first + proofs.len() as u64;
            let mut content = Vec::new();
            plaintext.read_as_signed(&*source, block.clone(), &mut content)?;
            let proofs = proofs.iter().map(|proof| proof.as_flattened()).collect();
            let run = Run { first, content: content.into(), proofs };
            // A memo would be sized for the whole file, and used for this batch alone.
            let verdicts = plaintext.manifest().verifier().without_memo().verify_run(run);
            let failed = block.zip(&verdicts).filter(|(_, verdict)| verdict.is_err());
            let changed = failed.map(|(index, _)| index).collect();
            Ok((
                SegmentBatch { origin, segments: verdicts.into_iter().flatten().collect() },
                changed,
            ))
        })
    }
}

impl LocalCandidate {
    /// One that has nothing. It reads as zeros.
    pub(super) fn empty() -> Self {
        Self {
            source: Arc::new(Bytes::new()),
            bytes: RangeSet::default(),
            origin: SegmentOrigin::Reused,
        }
    }

    /// The index and leaf of each segment of `block` that it may have.
    fn leaves(
        &self,
        plaintext: &Plaintext,
        block: Range<u64>,
        buffer: &mut Vec<u8>,
    ) -> Result<Vec<(u64, Hash)>, Error> {
        plaintext.read(&*self.source, block.clone(), buffer)?;
        // A draft has holes, which are better fetched at once than found one by one.
        let is_hole = |segment: &[u8]| self.origin == SegmentOrigin::Resumed && is_zeros(segment);
        let holes: Vec<_> = buffer.chunks(plaintext.segment_size() as usize).map(is_hole).collect();

        plaintext.restore(block.clone(), buffer);
        let mut leaves = Vec::new();
        plaintext.manifest().segmentation().leaves(block.start, buffer, &mut leaves);
        let hashed = block.zip(leaves).zip(holes);
        Ok(hashed.filter(|(_, is_hole)| !is_hole).map(|(leaf, _)| leaf).collect())
    }
}
