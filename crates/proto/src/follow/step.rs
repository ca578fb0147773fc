//! Fetching what one checkpoint adds to an earlier one.

use ndnseal_security::{Error::Fork, Fault, VerifiedManifest};

use super::source::{OrderedSegments, StreamSource};
use crate::Error;
use crate::fetch::FetchStats;

/// The last bytes under one checkpoint, which are fetched from the moment this is made.
pub(super) struct CheckpointFetch<S: StreamSource> {
    checkpoint: VerifiedManifest,
    earlier: Option<VerifiedManifest>,
    is_checked: bool,
    start: u64,
    segments: S::Segments,
    buffer: Vec<u8>,
}

impl<S: StreamSource> CheckpointFetch<S> {
    /// All of `checkpoint` from byte `start` on.
    pub(super) fn first(source: &S, checkpoint: &VerifiedManifest, start: u64) -> Self {
        let segmentation = checkpoint.segmentation();
        let segments = segmentation.segments_of(start..segmentation.length());
        Self::new(checkpoint, None, start, source.fetch_in_order(checkpoint, segments))
    }

    /// What `later` adds to `earlier`, once it is shown to keep all of its bytes.
    pub(super) fn between(
        source: &S,
        earlier: &VerifiedManifest,
        later: &VerifiedManifest,
    ) -> Result<Self, Error> {
        let (old, new) = (earlier.segmentation(), later.segmentation());
        if new.length() < old.length() || new.segments() < old.segments() {
            return Err(Fork(later.name().as_name().clone()).into());
        }
        let segments = source.fetch_in_order(later, old.segments() - 1..new.segments());
        Ok(Self::new(later, Some(earlier.clone()), old.length(), segments))
    }

    fn new(
        checkpoint: &VerifiedManifest,
        earlier: Option<VerifiedManifest>,
        start: u64,
        segments: S::Segments,
    ) -> Self {
        let checkpoint = checkpoint.clone();
        Self { checkpoint, earlier, is_checked: false, start, segments, buffer: Vec::new() }
    }

    /// The next bytes, or `None` after the last.
    pub(super) async fn next(&mut self) -> Result<Option<&[u8]>, Error> {
        let run = self.segments.next_run().await.map_err(|error| match &self.earlier {
            Some(earlier) if error.fault() == Fault::Network => {
                Error::Truncated(earlier.name().as_name().clone())
            }
            _ => error,
        })?;
        let Some(run) = run else { return Ok(None) };
        self.buffer.clear();
        for segment in run {
            if let Some(earlier) = self.earlier.as_ref().filter(|_| !self.is_checked) {
                self.checkpoint.check_continues(earlier, &segment)?;
                self.is_checked = true;
            }
            let offset = self.checkpoint.segmentation().bytes_of(segment.index()..u64::MAX).start;
            let written = self.start.saturating_sub(offset) as usize;
            self.buffer.extend_from_slice(segment.content().get(written..).unwrap_or_default());
        }
        Ok(Some(&self.buffer))
    }

    pub(super) fn stats(&self) -> FetchStats {
        self.segments.stats()
    }

    pub(super) fn into_checkpoint(self) -> VerifiedManifest {
        self.checkpoint
    }
}
