//! Segments in order, from a supply that gives them in any.

use std::collections::BTreeMap;
use std::ops::Range;

use ndnseal_security::VerifiedSegment;

use super::Report;
use super::supply::{Origin, Supply};
use crate::Error;

/// The most segments handed out at once: 256 KiB at the default size.
const RUN: usize = 32;

/// Puts consecutive segments in order, in bounded memory.
///
/// The supply may give each *stretch* of them in any order. Those of later stretches go on counting
/// against the window while they wait, so a slow reader slows the fetch.
pub(super) struct InOrder {
    supply: Supply,
    remaining: Range<u64>,
    waiting: BTreeMap<u64, (VerifiedSegment, Origin)>,
    stretch: u64,
    stretch_end: u64,
}

impl InOrder {
    pub(super) fn new(supply: Supply, segments: Range<u64>, stretch: u64) -> Self {
        let stretch_end = segments.start + stretch;
        Self { supply, remaining: segments, waiting: BTreeMap::new(), stretch, stretch_end }
    }

    /// The next consecutive segments, or `None` after the last. Cancel-safe.
    pub(super) async fn next(&mut self) -> Result<Option<Vec<VerifiedSegment>>, Error> {
        while self.remaining.start >= self.stretch_end {
            let stretch = self.stretch_end..self.stretch_end + self.stretch;
            self.stretch_end = stretch.end;
            let waiting = self.waiting.range(stretch).map(|(_, (_, origin))| *origin);
            self.supply.release(waiting.filter(|&origin| origin == Origin::Fetched).count());
        }
        while !self.waiting.contains_key(&self.remaining.start) {
            let Some(batch) = self.supply.next().await? else { return Ok(None) };
            if batch.origin == Origin::Fetched {
                let due = batch.segments.iter().filter(|it| it.index() < self.stretch_end);
                self.supply.release(due.count());
            }
            for segment in batch.segments {
                self.waiting.insert(segment.index(), (segment, batch.origin));
            }
        }
        let mut run = Vec::new();
        while run.len() < RUN
            && self.remaining.start < self.stretch_end
            && let Some((segment, _)) = self.waiting.remove(&self.remaining.start)
        {
            run.push(segment);
            self.remaining.start += 1;
        }
        Ok(Some(run))
    }

    pub(super) fn report(&self) -> Report {
        self.supply.report()
    }
}

/// A stretch that leaves room in `window` for the next to be on its way.
pub(super) fn stretch_within(window: usize) -> u64 {
    window.div_ceil(2).clamp(1, 512) as u64
}
