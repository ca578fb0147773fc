//! One call of [`Source::read`], and the segments that it still owes.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_channel::mpsc;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt};
use ndnseal_security::VerifiedManifest;
use web_time::Instant;

use crate::Error;
use crate::source::{Batch, ReadRequest, Source};

/// Consecutive segments that are to be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct QueuedRange {
    pub(super) segments: Range<u64>,
    /// How many forged copies of each have come.
    pub(super) forgeries: u32,
    /// The source that was last asked for them.
    pub(super) last_source: Option<usize>,
}

pub(super) struct RangeRead {
    pub(super) source: usize,
    pub(super) range: QueuedRange,
    pub(super) missing: BTreeSet<u64>,
    segment_size: usize,
    /// A probe only finds out whether its source works. Another read owes its segment.
    pub(super) is_probe: bool,
    pub(super) started: Instant,
    /// When it last delivered.
    pub(super) heard: Option<Instant>,
    pub(super) is_stalled: bool,
    call: BoxFuture<'static, Result<(), Error>>,
    batches: mpsc::UnboundedReceiver<Batch>,
}

impl RangeRead {
    pub(super) fn start(
        now: Instant,
        (number, source): (usize, Arc<dyn Source>),
        manifest: &VerifiedManifest,
        range: QueuedRange,
    ) -> Self {
        let segments = range.segments.clone();
        let request =
            ReadRequest { manifest: manifest.clone(), segments, is_retry: range.forgeries > 0 };
        // It needs no bound, because the whole range counts against the window.
        let (sender, batches) = mpsc::unbounded();
        let mut deliver = move |batch| drop(sender.unbounded_send(batch));
        Self {
            source: number,
            missing: range.segments.clone().collect(),
            range,
            segment_size: manifest.segmentation().segment_size(),
            is_probe: false,
            started: now,
            heard: None,
            is_stalled: false,
            call: async move { source.read(&request, &mut deliver).await }.boxed(),
            batches,
        }
    }

    /// What it has delivered since the last call, and its outcome if it has ended.
    pub(super) fn poll(&mut self, cx: &mut Context<'_>) -> (Vec<Batch>, Poll<Result<(), Error>>) {
        let outcome = self.call.poll_unpin(cx);
        let batches = std::iter::from_fn(|| self.batches.next().now_or_never()?);
        (batches.collect(), outcome)
    }

    pub(super) fn bytes_left(&self) -> usize {
        self.missing.len() * self.segment_size
    }

    pub(super) fn silent_since(&self) -> Instant {
        self.heard.unwrap_or(self.started)
    }
}

impl QueuedRange {
    /// One segment that has not been asked for.
    pub(super) fn of(index: u64) -> Self {
        Self { segments: index..index + 1, forgeries: 0, last_source: None }
    }
}
