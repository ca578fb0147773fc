//! A range of segments, delivered in batches as its bytes come from the files that hold them.

use std::collections::vec_deque::{Drain, VecDeque};
use std::future::poll_fn;
use std::ops::Range;
use std::pin::pin;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use futures_util::future::try_join;
use ndnseal_format::group;
use ndnseal_proto::fetch::FetchStats;
use ndnseal_proto::source::{Batch, ReadRequest};
use ndnseal_security::{Run, Segmentation};

use super::extents::ExtentReader;
use super::version::VersionReader;
use crate::extent::len;
use crate::index::ReadError;
use crate::store::Caches;

/// Proofs are made for so many groups at once, since they share one run of nodes.
const PROOFS_AT_ONCE: u64 = 256;
/// A signature can be as large as its segment, so fewer of those are read at once.
const SIGNATURES_AT_ONCE: u64 = 32;
/// A range of this many segments is likely to be followed by more, so it brings the leaves and the
/// chunk map for several like it.
const LONG_RANGE: u64 = 128;
const RANGES_AHEAD: u64 = 16;
/// Fewer bytes than this are no sign that a read will end.
const MIN_PROGRESS: u64 = 4096;

/// Hands `deliver` the segments of `version` that `request` asks for, in order.
///
/// On a slow link a listing or a chunk can take longer than the timeout, so between batches it
/// says that bytes are arriving.
pub(super) async fn read(
    version: &VersionReader,
    request: &ReadRequest,
    caches: Caches,
    deliver: &mut (dyn FnMut(Batch) + Send),
) -> Result<(), ReadError> {
    let deliver = Mutex::new(deliver);
    let mut deliver = |batch| deliver.lock().unwrap_or_else(PoisonError::into_inner)(batch);
    let announce = deliver;
    let mut reading = pin!(read_batches(version, request, caches, &mut deliver));
    let mut announced = version.store.bytes_read();
    poll_fn(|cx| {
        let outcome = reading.as_mut().poll(cx);
        let received = version.store.bytes_read();
        if outcome.is_pending() && received - announced >= MIN_PROGRESS {
            announced = received;
            announce(Batch::Progress);
        }
        outcome
    })
    .await
}

async fn read_batches(
    version: &VersionReader,
    request: &ReadRequest,
    caches: Caches,
    deliver: &mut (dyn FnMut(Batch) + Send),
) -> Result<(), ReadError> {
    let segmentation = *version.file.head.manifest.segmentation();
    let wanted = request.segments.start..request.segments.end.min(segmentation.segments());
    if wanted.is_empty() {
        return Ok(());
    }
    // A segment's proof takes the content of its whole group.
    let height = version.file.layout().height();
    let mut left = group::widen(&wanted, height, segmentation.segments());
    let size = segmentation.segment_size() << height;
    let further = Some(left.end - left.start).filter(|&len| len >= LONG_RANGE);
    let further = further.map_or(0, |len| RANGES_AHEAD * len);
    let mut proofs = ProofQueue { version, left: left.clone(), further, caches, ready: [].into() };
    let bytes = segmentation.bytes_of(left.clone());
    if bytes.is_empty() {
        let proofs = proofs.take(1).await?.collect();
        deliver(Batch::Unverified(Run { first: left.start, content: Bytes::new(), proofs }));
        return Ok(());
    }
    let open = async {
        let extents =
            version.extents(bytes.clone(), (further >> height) * size as u64, caches).await?;
        let mut reader = ExtentReader::new(version, bytes, &extents, caches).await;
        Ok((reader.next().await?, reader))
    };
    let ((mut next, mut reader), ()) = try_join(open, proofs.fill(1)).await?;

    // The start of a group whose end is in a later piece, and the chunks that no batch has had.
    let (mut partial, mut unsent) = (Vec::new(), Vec::new());
    let (mut received, mut verifier) = (0, request.manifest.verifier());
    while let Some(mut piece) = next {
        received += piece.bytes_received;
        unsent.extend(piece.chunk);
        let chunks: Arc<[_]> = unsent.as_slice().into();
        while !piece.content.is_empty() && !left.is_empty() {
            let rest = segmentation.bytes_of(left.clone());
            let available = piece.content.len();
            let first_len = (rest.end - rest.start).min(size as u64) as usize;
            let content: Bytes = if !partial.is_empty() || available < first_len {
                let taken = available.min(first_len - partial.len());
                partial.reserve(first_len - partial.len());
                partial.extend_from_slice(&piece.content.split_to(taken));
                if partial.len() < first_len {
                    break;
                }
                std::mem::take(&mut partial).into()
            } else if available as u64 == rest.end - rest.start {
                std::mem::take(&mut piece.content)
            } else {
                piece.content.split_to(available / size * size)
            };
            let count = content.len().div_ceil(size);
            let stored: Vec<_> = proofs.take(count).await?.collect();
            let groups = left.start..left.end.min(left.start + ((count as u64) << height));
            left.start = groups.end;
            unsent.clear();
            let mut cost = FetchStats::default();
            cost.bytes_received = std::mem::take(&mut received);

            let verify = |proof: Vec<u8>| {
                verifier.verify_range(groups.clone(), content.clone(), &proof).ok()
            };
            if let Some(all) = version.file.range_proof(groups.clone(), &stored).and_then(verify) {
                let kept = all.into_iter().filter(|it| wanted.contains(&it.index()));
                deliver(Batch::Verified(
                    kept.map(|it| it.with_chunks(chunks.clone())).collect(),
                    cost,
                ));
                continue;
            }
            // With a proof for each segment, the client finds which of them are damaged.
            let run = version.file.run(groups.start, content, stored.into_iter());
            let run = part_of(run, &wanted, &segmentation);
            deliver(Batch::Stored {
                run,
                chunks: chunks.clone(),
                bytes_received: cost.bytes_received,
            });
        }
        next = reader.next().await?;
    }
    Ok(())
}

/// What `run` has of the `wanted` segments, which is at least one.
fn part_of(run: Run, wanted: &Range<u64>, segmentation: &Segmentation) -> Run {
    let all = run.segments();
    let kept = all.start.max(wanted.start)..all.end.min(wanted.end);
    if kept == all {
        return run;
    }
    let bytes = |segments| len(&segmentation.bytes_of(segments)) as usize;
    let content = run.content.slice(bytes(all.start..kept.start)..bytes(all.start..kept.end));
    let proofs = kept.clone().filter_map(|index| run.proofs.get((index - all.start) as usize));
    Run { first: kept.start, content, proofs: proofs.collect() }
}

/// The proofs of a range's groups, in order.
struct ProofQueue<'a> {
    version: &'a VersionReader,
    /// The segments whose proofs have not been read.
    left: Range<u64>,
    /// Segments after the range whose proofs are fetched with it.
    further: u64,
    caches: Caches,
    ready: VecDeque<Vec<u8>>,
}

impl ProofQueue<'_> {
    async fn take(&mut self, count: usize) -> Result<Drain<'_, Vec<u8>>, ReadError> {
        self.fill(count).await?;
        Ok(self.ready.drain(..count.min(self.ready.len())))
    }

    async fn fill(&mut self, count: usize) -> Result<(), ReadError> {
        let layout = self.version.file.layout();
        let is_signed = layout.signatures().is_some();
        let at_once =
            if is_signed { SIGNATURES_AT_ONCE } else { PROOFS_AT_ONCE << layout.height() };
        while self.ready.len() < count && !self.left.is_empty() {
            let end = self.left.end.min((self.left.start + 1).next_multiple_of(at_once));
            let ahead = self.left.end - end + self.further;
            self.ready.extend(self.version.proofs(self.left.start..end, ahead, self.caches).await?);
            self.left.start = end;
        }
        Ok(())
    }
}
