//! Finding which segments of an untrusted copy are right, and their proofs.

use alloc::collections::{BTreeMap, VecDeque};
use alloc::vec::Vec;
use core::ops::Range;

use crate::merkle::{Hash, Position, sibling_levels, width};
use crate::{Scheme, Segmentation, VerifiedManifest, VerifiedSegment};

/// Compares a copy's leaves with a signed tree, from the cap down.
///
/// A subtree whose hash agrees is a match. One that differs stays in doubt until any segment under
/// it is [learnt](Self::learn), whose proof gives the true hashes of its parts. A match is a hint
/// like any other: its segments still have to pass a [`Verifier`](crate::Verifier).
#[derive(Debug)]
pub struct Matcher {
    segmentation: Segmentation,
    /// Ascending, and apart.
    runs: Vec<Run>,
    /// The level of each subtree in doubt, by its first segment.
    doubts: BTreeMap<u64, u32>,
    unreported: Vec<u64>,
    matches: VecDeque<Match>,
}

/// The nodes that consecutive leaves determine.
#[derive(Debug)]
struct Run {
    segments: Range<u64>,
    /// Each starts at the first node that lies wholly within `segments`.
    layers: Vec<Vec<Hash>>,
}

#[derive(Debug)]
struct Match {
    /// The segments of the subtree that have not been taken yet.
    segments: Range<u64>,
    level: u32,
    /// The proof from the subtree up to the cap.
    above: Vec<Hash>,
}

impl Matcher {
    /// Takes the copy as ascending runs, each the index of a segment and the leaves from there on.
    ///
    /// Under `per-segment` there are no proofs, so nothing matches.
    pub fn new(manifest: &VerifiedManifest, runs: Vec<(u64, Vec<Hash>)>) -> Self {
        let segmentation = *manifest.segmentation();
        let runs = runs.into_iter().map(|(first, leaves)| Run::new(&segmentation, first, leaves));
        let mut matcher = Self {
            segmentation,
            runs: runs.collect(),
            doubts: BTreeMap::new(),
            unreported: Vec::new(),
            matches: VecDeque::new(),
        };
        let mut first = 0;
        while first < segmentation.segments() && segmentation.scheme() != Scheme::PerSegment {
            let (node, level) = manifest.cap_above(first);
            matcher.compare(first, level, &manifest.cap()[node], Vec::new);
            first += 1 << level;
        }
        matcher
    }

    /// Settles the doubt that `segment` is under, if there is one.
    pub fn learn(&mut self, segment: &VerifiedSegment) {
        let index = segment.index();
        let Some((&first, &top)) = self.doubts.range(..=index).next_back() else { return };
        if index >> top != first >> top {
            return;
        }
        self.doubts.remove(&first);

        let count = self.segmentation.segments();
        let hash = self.segmentation.scheme().tree_hash();
        let (proof, _) = segment.proof().as_chunks();
        let mut ancestor = self.segmentation.leaf(index, segment.content());
        for ((step, level), sibling) in sibling_levels(count, index, top).enumerate().zip(proof) {
            let above = || [&[ancestor], &proof[step + 1..]].concat();
            self.compare(((index >> level) ^ 1) << level, level, sibling, above);
            ancestor = match index >> level & 1 {
                0 => hash.parent(&ancestor, sibling, Position::Inner),
                _ => hash.parent(sibling, &ancestor, Position::Inner),
            };
        }
    }

    /// The segments of each subtree that has come into doubt since the last call, and still is.
    pub fn take_doubts(&mut self) -> Vec<Range<u64>> {
        let mut firsts = core::mem::take(&mut self.unreported);
        firsts.sort_unstable();
        firsts.dedup();
        let doubt = |first| Some(self.subtree(first, *self.doubts.get(&first)?));
        firsts.into_iter().filter_map(doubt).collect()
    }

    /// The segments that [`take_match`](Self::take_match) has to give.
    pub fn matches(&self) -> impl Iterator<Item = Range<u64>> {
        self.matches.iter().map(|found| found.segments.clone())
    }

    /// Up to `most` consecutive segments that match: the index of the first, and the proof of each.
    pub fn take_match(&mut self, most: u64) -> Option<(u64, Vec<Vec<Hash>>)> {
        let mut found = self.matches.pop_front()?;
        let first = found.segments.start;
        found.segments.start = found.segments.end.min(first.saturating_add(most));
        let proofs = (first..found.segments.start).map(|index| self.proof(&found, index)).collect();
        if !found.segments.is_empty() {
            self.matches.push_front(found);
        }
        Some((first, proofs))
    }

    fn compare(&mut self, first: u64, level: u32, hash: &Hash, above: impl FnOnce() -> Vec<Hash>) {
        let segments = self.subtree(first, level);
        let Some(run) = self.run_from(first).filter(|run| run.segments.start < segments.end) else {
            return;
        };
        if run.node(level, first >> level) == Some(hash) {
            self.matches.push_back(Match { segments, level, above: above() });
        } else {
            self.doubts.insert(first, level);
            self.unreported.push(first);
        }
    }

    fn proof(&self, found: &Match, index: u64) -> Vec<Hash> {
        let run = self.run_from(index).expect("a match lies within a run");
        let sibling = |level| run.node(level, (index >> level) ^ 1);
        let below = sibling_levels(self.segmentation.segments(), index, found.level);
        below.filter_map(sibling).chain(&found.above).copied().collect()
    }

    fn subtree(&self, first: u64, level: u32) -> Range<u64> {
        first..self.segmentation.segments().min(first + (1 << level))
    }

    /// The run that holds segment `index`, or else the next.
    fn run_from(&self, index: u64) -> Option<&Run> {
        self.runs.get(self.runs.partition_point(|run| run.segments.end <= index))
    }
}

impl Run {
    fn new(segmentation: &Segmentation, first: u64, leaves: Vec<Hash>) -> Self {
        let count = segmentation.segments();
        let hash = segmentation.scheme().tree_hash();
        let segments = first..first + leaves.len() as u64;
        let mut layers = Vec::from([leaves]);
        for level in (0..).take_while(|&level| width(count, level) > 1) {
            // A node whose sibling is outside the run has no parent here, but for the odd last one.
            let starts_odd = first.div_ceil(1 << level) % 2 == 1;
            let mut paired = layers[level as usize].get(starts_odd.into()..).unwrap_or_default();
            if segments.end < count {
                paired = &paired[..paired.len() / 2 * 2];
            }
            if paired.is_empty() {
                break;
            }
            layers.push(hash.layer_above(paired, Position::in_layer(width(count, level + 1))));
        }
        Self { segments, layers }
    }

    fn node(&self, level: u32, position: u64) -> Option<&Hash> {
        let within = position.checked_sub(self.segments.start.div_ceil(1 << level))?;
        self.layers.get(level as usize)?.get(usize::try_from(within).ok()?)
    }
}
