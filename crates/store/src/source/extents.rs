//! Reading a range of content in order, with one request for each run of extents that adjoin.

use std::collections::{HashMap, HashSet, VecDeque};
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use async_lock::MutexGuardArc;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesOrdered;
use futures_util::{FutureExt, StreamExt};
use ndnseal_format::chunk;
use ndnseal_proto::Instant;
use ndnseal_security::EncodedChunk;

use super::cache::ChunkKey;
use super::version::VersionReader;
use crate::extent::{Extent, len};
use crate::index::ReadError;
use crate::layout::Area;
use crate::store::{Caches, ObjectReader, Store};

const STEPS: Range<u64> = 8 << 10..chunk::MAX_LEN as u64;
const STEP_TIME: Range<Duration> = Duration::from_millis(250)..Duration::from_secs(1);
/// Short spans that are fetched at once.
const LANES: usize = 8;

/// Gives the bytes of one range of content. They are not verified.
pub(super) struct ExtentReader<'a> {
    version: &'a VersionReader,
    bytes: Range<u64>,
    caches: Caches,
    /// Each with its key in the cache, if it is in a pack.
    extents: VecDeque<(Extent, Option<ChunkKey>)>,
    /// The chunks that are in the cache, or that the range needs more than once.
    held: HashMap<ChunkKey, Bytes>,
    repeated: HashSet<ChunkKey>,
    /// What is to be read of the files, in order: waiting, on its way, and being read.
    waiting: VecDeque<Extent>,
    opening: FuturesOrdered<BoxFuture<'a, Result<StoredSpan<'a>, ReadError>>>,
    open: Option<StoredSpan<'a>>,
    _turn: Option<MutexGuardArc<()>>,
}

/// The next bytes of the content.
pub(super) struct SpanPart {
    pub(super) content: Bytes,
    /// The compressed chunk that they came in.
    pub(super) chunk: Option<EncodedChunk>,
    pub(super) bytes_received: u64,
}

/// The stored bytes of extents that adjoin in one file.
struct StoredSpan<'a> {
    version: &'a VersionReader,
    key: String,
    /// What has not been given yet.
    left: Range<u64>,
    origin: SpanInput<'a>,
}

enum SpanInput<'a> {
    Reader(Box<dyn ObjectReader + 'a>),
    /// The version's own file, which is cached.
    VersionFile(Caches),
    Fetched(Bytes),
}

impl<'a> ExtentReader<'a> {
    /// Reads `bytes`, which `extents` hold.
    pub(super) async fn new(
        version: &'a VersionReader,
        bytes: Range<u64>,
        extents: &[Extent],
        caches: Caches,
    ) -> Self {
        let with_key = |extent: Extent| {
            let (area, id) = extent.file;
            let key = (area == Area::Packs).then(|| (id, extent.stored.clone()));
            (extent, key)
        };
        let extents: VecDeque<_> = extents.iter().map(|it| with_key(it.clipped(&bytes))).collect();
        // Short ranges come in crowds, as for scattered edits, and would each fetch the whole chunk.
        let may_share = caches == Caches::Allowed && len(&bytes) < chunk::MAX_LEN as u64;
        let _turn = match extents.front() {
            Some((extent, Some(key))) if may_share && extent.is_compressed() => {
                Some(version.store.take_turn(key).await)
            }
            _ => None,
        };
        let (mut held, mut seen, mut repeated) = (HashMap::new(), HashSet::new(), HashSet::new());
        let mut waiting = VecDeque::<Extent>::new();
        for (extent, key) in &extents {
            if let Some(key) = key.clone() {
                if !seen.insert(key.clone()) {
                    repeated.insert(key);
                    continue;
                }
                if let Some(stored) = version.store.chunk(&key) {
                    held.insert(key, stored);
                    continue;
                }
            }
            match waiting.back_mut() {
                Some(span) if span.adjoins(extent) => span.stored.end = extent.stored.end,
                _ => waiting.push_back(extent.clone()),
            }
        }
        let opening = FuturesOrdered::new();
        Self {
            version,
            bytes,
            caches,
            extents,
            held,
            repeated,
            waiting,
            opening,
            open: None,
            _turn,
        }
    }

    /// The next piece, or `None` at the end of the range.
    pub(super) async fn next(&mut self) -> Result<Option<SpanPart>, ReadError> {
        let Some((mut extent, mut key)) = self.extents.pop_front() else { return Ok(None) };
        if let Some(stored) = key.as_ref().and_then(|key| self.held.get(key)) {
            return Ok(Some(self.decode(&extent, stored.clone(), 0)));
        }
        let is_repeated = key.as_ref().is_some_and(|key| self.repeated.contains(key));
        let step = self.version.step.load(Relaxed);
        if !extent.is_compressed() && !is_repeated && len(&extent.stored) > step {
            let middle = extent.content.start + step;
            self.extents.push_front((extent.clipped(&(middle..u64::MAX)), None));
            (extent, key) = (extent.clipped(&(0..middle)), None);
        }
        let stored = self.read(len(&extent.stored)).await?;
        if let Some(key) = key {
            self.version.store.keep_chunk(key.clone(), stored.clone());
            self.held.extend(is_repeated.then(|| (key, stored.clone())));
        }
        Ok(Some(self.decode(&extent, stored, len(&extent.stored))))
    }

    /// A chunk that does not decode gives zeros. They fail verification, and are then asked for
    /// past caches and of other sources, as any forgery is.
    fn decode(&self, extent: &Extent, stored: Bytes, bytes_received: u64) -> SpanPart {
        if !extent.is_compressed() {
            return SpanPart { content: stored, chunk: None, bytes_received };
        }
        let range = extent.content.clone();
        let mut content = vec![0; len(&range) as usize];
        let chunk = match chunk::decode(&stored, &mut content) {
            Ok(()) => Some(EncodedChunk { range: range.clone(), bytes: stored }),
            Err(_) => {
                content.fill(0);
                None
            }
        };
        let within = |at: u64| (at.clamp(range.start, range.end) - range.start) as usize;
        let content = Bytes::from(content).slice(within(self.bytes.start)..within(self.bytes.end));
        SpanPart { content, chunk, bytes_received }
    }

    /// The next `count` stored bytes, which are all in one span.
    async fn read(&mut self, count: u64) -> Result<Bytes, ReadError> {
        let mut span = match self.open.take().filter(|span| !span.left.is_empty()) {
            Some(span) => span,
            None => {
                while self.opening.len() < LANES
                    && let Some(extent) = self.waiting.pop_front()
                {
                    self.opening
                        .push_back(StoredSpan::open(self.version, extent, self.caches).boxed());
                }
                self.opening.next().await.expect("each extent that is not held is in a span")?
            }
        };
        let stored = span.read(count).await?;
        self.open = Some(span);
        Ok(stored)
    }
}

impl<'a> StoredSpan<'a> {
    /// A short span is fetched at once, beside others. A long one makes no request until it is read.
    async fn open(
        version: &'a VersionReader,
        extent: Extent,
        caches: Caches,
    ) -> Result<Self, ReadError> {
        let (key, left) = (extent.key(), extent.stored);
        let origin = match extent.file.0 {
            Area::Versions => SpanInput::VersionFile(caches),
            _ => SpanInput::Reader(version.store.inner.reader(&key, left.clone(), caches)),
        };
        let mut span = Self { version, key, left: left.clone(), origin };
        if len(&left) <= version.step.load(Relaxed) {
            let origin = SpanInput::Fetched(span.read(len(&left)).await?);
            span = Self { origin, left, ..span };
        }
        Ok(span)
    }

    async fn read(&mut self, count: u64) -> Result<Bytes, ReadError> {
        let end = self.left.start + count;
        let mut pieces = Vec::new();
        while self.left.start < end {
            let piece = self.step(end - self.left.start).await?;
            self.left.start += piece.len() as u64;
            pieces.push(piece);
        }
        Ok(if pieces.len() == 1 { pieces.remove(0) } else { pieces.concat().into() })
    }

    /// At least one byte, and at most `most`.
    async fn step(&mut self, most: u64) -> Result<Bytes, ReadError> {
        let version = self.version;
        let step = version.step.load(Relaxed);
        let (count, began) = (most.min(step), Instant::now());
        let piece = match &mut self.origin {
            SpanInput::Fetched(bytes) => return Ok(bytes.split_to(most as usize)),
            SpanInput::VersionFile(caches) => {
                let start = self.left.start;
                version.read(start..start + count, self.left.end, *caches).await?
            }
            SpanInput::Reader(reader) => {
                let piece = reader.read(count as usize).await?;
                version.store.count(&piece);
                piece
            }
        };
        if piece.len() as u64 != count {
            return Err(ReadError::Damaged(version.store.describe(&self.key)));
        }
        let took = began.elapsed();
        if took < STEP_TIME.start && 2 * count >= step {
            version.step.store(STEPS.end.min(2 * step), Relaxed);
        } else if took > STEP_TIME.end {
            version.step.store(STEPS.start.max(step / 2), Relaxed);
        }
        Ok(piece)
    }
}
