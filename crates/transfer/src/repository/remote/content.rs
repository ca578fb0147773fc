//! A run of segments, made into packets as its bytes come from the objects that hold them.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use bytes::BytesMut;
use ndnseal_packet::{Data, MAX_PACKET_LEN};
use ndnseal_security::{Hash, Manifest};

use super::Remote;
use super::files::Files;
use super::stored::Stored;
use crate::WebError;
use crate::fetch::BURST;
use crate::repository::layout::Area;
use crate::storage::{len, locked, overlap};
use crate::web::{Caches, Download};

/// Segments delivered at once: still in the L2 cache as they are copied into packets.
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
/// A long run is likely to be followed by more, so it brings the leaves for this many like it.
const RUNS_AHEAD: u64 = 8;
/// Buffers that are kept to be used again: 17 MiB.
const MAX_BUFFERS: usize = 64;

/// Hands `deliver` the packets of `segments` in order, for as long as it returns true.
pub(super) fn read(
    remote: &Remote,
    stored: &Stored,
    segments: Range<u64>,
    caches: Caches,
    mut deliver: impl FnMut(Vec<Data>) -> bool,
) -> Result<(), WebError> {
    let files = &*remote.files;
    let segmentation = stored.manifest.segmentation();
    let mut left = segments.start..segments.end.min(segmentation.segments());
    let further = if len(&left) >= BURST { RUNS_AHEAD * len(&left) as u64 } else { 0 };
    let end = segmentation.bytes_of(left.clone()).end;
    let mut content = Content { files, stored, end, caches, open: None, buffer: Vec::new() };
    while !left.is_empty() {
        let batch = content.next_batch(&left)?;
        let ahead = left.end - batch.end + further;
        let sign = || stored.signatures(files, batch.clone(), ahead, caches);
        let began = Instant::now();
        // Later batches find their proofs in the cache. The first need not wait for two requests.
        let signatures = if batch.start == segments.start {
            let (signatures, outcome) = join(sign, || content.read(batch.clone()));
            outcome.and(signatures)?
        } else {
            content.read(batch.clone())?;
            sign()?
        };
        content.adapt_batch(began.elapsed());
        left.start = batch.end;
        if !deliver(remote.buffers.encode(&stored.manifest, batch, &content.buffer, &signatures)) {
            break;
        }
    }
    Ok(())
}

/// Reads the content of one run, batch by batch.
struct Content<'a> {
    files: &'a Files,
    stored: &'a Stored,
    /// Where the run's bytes end.
    end: u64,
    caches: Caches,
    /// The download that the next batch may go on with.
    open: Option<Download<'a>>,
    /// The bytes of the latest batch.
    buffer: Vec<u8>,
}

impl<'a> Content<'a> {
    fn next_batch(&self, left: &Range<u64>) -> Result<Range<u64>, WebError> {
        let segmentation = self.stored.manifest.segmentation();
        let mut batch = left.start..left.end.min(left.start + self.batch_len());
        let bytes = segmentation.bytes_of(batch.clone());
        if bytes.start < self.stored.trailer.start {
            let listing = self.stored.listing(self.files, self.caches)?;
            if let Some(beyond) = listing.positions_under(bytes).nth(MAX_ENTRIES) {
                let end = segmentation.segments_of(0..listing.bytes_of(beyond).start).end;
                batch.end = end.clamp(batch.start + 1, batch.end);
            }
        }
        Ok(batch)
    }

    fn batch_len(&self) -> u64 {
        match self.stored.batch.load(Relaxed) {
            0 => FIRST_BATCH,
            known => known,
        }
    }

    fn adapt_batch(&self, took: Duration) {
        let most = if self.stored.object.is_some() { BATCH } else { DIRECTORY_BATCH };
        if took < BATCH_TIME.start {
            self.stored.batch.store(most.min(self.batch_len() * 2), Relaxed);
        } else if took > BATCH_TIME.end {
            self.stored.batch.store(self.batch_len().div_ceil(2), Relaxed);
        }
    }

    fn read(&mut self, batch: Range<u64>) -> Result<(), WebError> {
        let Self { files, stored, caches, .. } = *self;
        let bytes = stored.manifest.segmentation().bytes_of(batch);
        let objects = self.objects_under(&bytes)?;
        self.buffer.resize(len(&bytes), 0);
        let mut rest = &mut self.buffer[..];
        let mut parts = Vec::new();
        for (id, holds) in objects {
            let (offset, part) = overlap(&holds, bytes.start, len(&bytes));
            let wanted = offset..holds.end.min(self.end) - holds.start;
            let download = files.site.download(Area::Objects.file(&id), wanted, caches);
            let download = self.open.take().filter(|it| it.is_like(&download)).unwrap_or(download);
            let (buffer, after) = rest.split_at_mut(part.len());
            rest = after;
            parts.push((download, buffer));
        }
        fill_all(&mut parts)?;
        self.open = parts.pop().map(|(download, _)| download);
        if !rest.is_empty() {
            let tail = bytes.end - rest.len() as u64..bytes.end;
            rest.copy_from_slice(&stored.read_trailer(
                files,
                tail,
                self.end - bytes.end,
                caches,
            )?);
        }
        Ok(())
    }

    /// The objects with any of `bytes` that are before the trailer, each with the bytes that it holds.
    fn objects_under(&self, bytes: &Range<u64>) -> Result<Vec<(Hash, Range<u64>)>, WebError> {
        if let Some(object) = self.stored.object {
            return Ok(vec![(object, 0..self.end)]);
        }
        let limit = self.stored.trailer.start;
        if bytes.start >= limit {
            return Ok(Vec::new());
        }
        let listing = self.stored.listing(self.files, self.caches)?;
        let positions = listing.positions_under(bytes.start..bytes.end.min(limit));
        let files = positions.map(|position| listing.entry(position)).filter(|it| it.size() > 0);
        let object =
            |it: crate::Entry| Some((*it.hash()?, it.bytes.start..it.bytes.end.min(limit)));
        Ok(files.filter_map(object).collect())
    }
}

/// Fills each buffer from its download, several at once.
fn fill_all(parts: &mut [(Download, &mut [u8])]) -> Result<(), WebError> {
    let lanes = parts.len().min(LANES);
    let queue = Mutex::new(parts.iter_mut());
    let next = || locked(&queue).next();
    let work = || {
        while let Some((download, buffer)) = next() {
            if download.fill(buffer)? < buffer.len() {
                return Err(WebError::Damaged { url: download.url() });
            }
        }
        Ok(())
    };
    in_lanes(lanes, &work)
}

fn in_lanes(
    count: usize,
    work: &(impl Fn() -> Result<(), WebError> + Sync),
) -> Result<(), WebError> {
    if count <= 1 {
        return work();
    }
    let (others, own) = join(|| in_lanes(count - 1, work), work);
    own.and(others)
}

/// Runs the two at once, or if no thread can be had in turn.
fn join<A: Send, B>(aside: impl Fn() -> A + Sync, here: impl FnOnce() -> B) -> (A, B) {
    thread::scope(|scope| {
        let thread = thread::Builder::new().spawn_scoped(scope, &aside);
        let second = here();
        let first = match thread {
            Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            Err(_) => aside(),
        };
        (first, second)
    })
}

/// Memory for packets that is used again once they are gone, since fresh pages cost more than a copy.
#[derive(Default)]
pub(super) struct Buffers(Mutex<VecDeque<BytesMut>>);

impl Buffers {
    fn encode(
        &self,
        manifest: &Manifest,
        segments: Range<u64>,
        content: &[u8],
        signatures: &[Vec<u8>],
    ) -> Vec<Data> {
        let capacity = signatures.len() * MAX_PACKET_LEN;
        let is_usual = signatures.len() as u64 == BATCH;
        let used = if is_usual { self.take(capacity) } else { None };
        let mut wire = used.unwrap_or_else(|| BytesMut::with_capacity(capacity));
        // An empty file is one empty segment.
        let contents = content.chunks(manifest.segmentation().segment_size()).chain([&[][..]]);
        let mut packets = Vec::with_capacity(signatures.len());
        for ((index, content), signature) in segments.zip(contents).zip(signatures) {
            manifest.put_segment(index, content, signature, &mut wire);
            packets.push(Data::decode(wire.split().freeze()).expect("segments are well formed"));
        }
        if is_usual {
            let mut kept = locked(&self.0);
            kept.truncate(MAX_BUFFERS - 1);
            kept.push_front(wire);
        }
        packets
    }

    /// The most recently used that is free, which is the likeliest to be in a cache.
    fn take(&self, capacity: usize) -> Option<BytesMut> {
        let mut kept = locked(&self.0);
        let position = kept.iter_mut().position(|buffer| buffer.try_reclaim(capacity))?;
        kept.remove(position)
    }
}
