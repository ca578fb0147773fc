//! A range of segments, delivered in batches as its bytes come from the objects that hold them.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::{BoxFuture, try_join};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use ndnseal_proto::Instant;
use ndnseal_security::{Hash, Run, Segmentation};

use super::version::VersionReader;
use crate::index::ReadError;
use crate::layout::Area;
use crate::store::{Caches, ObjectReader, Store};

/// Segments delivered at once: still in the L2 cache when they are hashed.
const BATCH: u64 = 32;
/// The same for a directory, whose small files are fetched together only within one batch.
const DIRECTORY_BATCH: u64 = 128;
/// A batch starts this small, and is sized so that the client sees progress on any link.
const FIRST_BATCH: u64 = 4;
const BATCH_TIME: Range<Duration> = Duration::from_millis(250)..Duration::from_secs(1);
/// The entries of a directory in one batch, unless a single segment has more.
const MAX_ENTRIES: usize = 128;
/// Files of one batch that are fetched at once.
const LANES: usize = 8;
/// A range of this many segments is likely to be followed by more, so it brings the leaves for
/// several like it.
const LONG_RANGE: u64 = 128;
const RANGES_AHEAD: u64 = 8;

/// Reads one range of a version's segments.
pub(super) struct SegmentReader<'a> {
    version: &'a VersionReader,
    left: Range<u64>,
    /// Where the range's bytes end.
    end: u64,
    /// Segments after the range whose proofs are fetched with it.
    further: u64,
    caches: Caches,
    /// The object that the last batch ended in, which the next goes on with.
    open: Option<ObjectRange<'a>>,
}

/// What the range needs of one object.
struct ObjectRange<'a> {
    key: String,
    /// The bytes of the content that `reader` has yet to give.
    content: Range<u64>,
    reader: Box<dyn ObjectReader + 'a>,
}

impl<'a> SegmentReader<'a> {
    pub(super) fn new(version: &'a VersionReader, segments: Range<u64>, caches: Caches) -> Self {
        let segmentation = version.file.head.manifest.segmentation();
        let left = segments.start..segments.end.min(segmentation.segments());
        let len = left.end.saturating_sub(left.start);
        let further = if len >= LONG_RANGE { RANGES_AHEAD * len } else { 0 };
        let end = segmentation.bytes_of(left.clone()).end;
        Self { version, left, end, further, caches, open: None }
    }

    /// The next batch, or `None` at the end of the range.
    pub(super) async fn next(&mut self) -> Result<Option<Run>, ReadError> {
        if self.left.is_empty() {
            return Ok(None);
        }
        let batch = self.next_batch().await?;
        let began = Instant::now();
        let ahead = self.left.end - batch.end + self.further;
        let proofs = self.version.proofs(batch.clone(), ahead, self.caches);
        let (content, proofs) = try_join(self.content(batch.clone()), proofs).await?;
        self.adapt_batch(began.elapsed());
        self.left.start = batch.end;
        Ok(Some(Run { first: batch.start, content, proofs }))
    }

    async fn next_batch(&mut self) -> Result<Range<u64>, ReadError> {
        let segmentation = self.segmentation();
        let mut batch = self.left.start..self.left.end.min(self.left.start + self.batch_len());
        let bytes = segmentation.bytes_of(batch.clone());
        if bytes.start < self.version.file.layout().trailer_content().start {
            let listing = self.version.listing(self.caches).await?;
            if let Some(beyond) = listing.positions_under(bytes).nth(MAX_ENTRIES) {
                let end = segmentation.segments_of(0..listing.bytes_of(beyond).start).end;
                batch.end = end.clamp(batch.start + 1, batch.end);
            }
        }
        Ok(batch)
    }

    fn batch_len(&self) -> u64 {
        match self.version.batch_len.load(Relaxed) {
            0 => FIRST_BATCH,
            known => known,
        }
    }

    fn adapt_batch(&self, took: Duration) {
        let most = if self.version.file.object.is_some() { BATCH } else { DIRECTORY_BATCH };
        if took < BATCH_TIME.start {
            self.version.batch_len.store(most.min(self.batch_len() * 2), Relaxed);
        } else if took > BATCH_TIME.end {
            self.version.batch_len.store(self.batch_len().div_ceil(2), Relaxed);
        }
    }

    async fn content(&mut self, batch: Range<u64>) -> Result<Bytes, ReadError> {
        let version = self.version;
        let bytes = self.segmentation().bytes_of(batch);
        let mut objects = objects_under(version, bytes.clone(), self.caches).await?.into_iter();
        let mut pieces = vec![Bytes::new(); objects.len()];
        let mut reading = FuturesUnordered::<BoxFuture<_>>::new();
        let mut started = 0;
        loop {
            while reading.len() < LANES
                && let Some((id, holds)) = objects.next()
            {
                let read =
                    self.part(&id, holds, bytes.start).read_until(bytes.end, &*version.store);
                reading.push(read.map(move |outcome| (started, outcome)).boxed());
                started += 1;
            }
            let Some((position, outcome)) = reading.next().await else { break };
            let (piece, part) = outcome?;
            version.store.count(&piece);
            pieces[position] = piece;
            if !part.content.is_empty() {
                self.open = Some(part);
            }
        }
        let trailer = version.file.layout().trailer_content();
        if version.file.object.is_none() && bytes.end > trailer.start {
            let tail = bytes.start.max(trailer.start)..bytes.end;
            pieces.push(version.trailer(tail, self.end, self.caches).await?);
        }
        Ok(if pieces.len() == 1 { pieces.remove(0) } else { pieces.concat().into() })
    }

    /// The range's part, from `start` on, of the object `id`, which `holds` these bytes of the content.
    fn part(&mut self, id: &Hash, holds: Range<u64>, start: u64) -> ObjectRange<'a> {
        let content = holds.start.max(start)..holds.end.min(self.end);
        self.open.take_if(|open| open.content == content).unwrap_or_else(|| {
            let key = Area::Objects.key(id);
            let range = content.start - holds.start..content.end - holds.start;
            ObjectRange {
                reader: self.version.store.inner.reader(&key, range, self.caches),
                key,
                content,
            }
        })
    }

    fn segmentation(&self) -> Segmentation {
        *self.version.file.head.manifest.segmentation()
    }
}

impl ObjectRange<'_> {
    /// Reads on, up to the offset `end` of the content.
    async fn read_until(mut self, end: u64, store: &dyn Store) -> Result<(Bytes, Self), ReadError> {
        let len = self.content.end.min(end) - self.content.start;
        let piece = self.reader.read(len as usize).await?;
        if piece.len() as u64 != len {
            return Err(ReadError::Damaged(store.describe(&self.key)));
        }
        self.content.start += len;
        Ok((piece, self))
    }
}

/// The objects with any of `bytes` that are before the trailer, each with the bytes that it holds.
async fn objects_under(
    version: &VersionReader,
    bytes: Range<u64>,
    caches: Caches,
) -> Result<Vec<(Hash, Range<u64>)>, ReadError> {
    let limit = version.file.layout().trailer_content().start;
    match version.file.object {
        _ if bytes.is_empty() => return Ok(Vec::new()),
        Some(object) => return Ok(vec![(object, 0..u64::MAX)]),
        None if bytes.start >= limit => return Ok(Vec::new()),
        None => {}
    }
    let listing = version.listing(caches).await?;
    let positions = listing.positions_under(bytes.start..bytes.end.min(limit));
    let files = positions.map(|position| listing.entry(position)).filter(|it| it.size() > 0);
    Ok(files
        .filter_map(|it| Some((*it.hash()?, it.bytes.start..it.bytes.end.min(limit))))
        .collect())
}
