//! The content of a version, read from its extents as one run of bytes.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use ndnseal_format::chunk;
use ndnseal_security::{EncodedChunk, Hash};
use pollster::block_on;
use quick_cache::Weighter;
use quick_cache::sync::Cache;

use super::File;
use crate::extent::{Extent, len, under};
use crate::store::{Caches, Store, StoreError};

/// Hashed at once: enough to hide the system calls, and still in the L2 cache.
const HASHED_AT_ONCE: usize = 256 << 10;

/// A compressed chunk, by the number of the [`Content`] that read it, its file and its offset there.
type DecodedKey = (u64, Hash, u64);

/// The chunks of which a part was read last, since the rest is often read next. All contents share
/// it, so that it takes 8 MiB however many are open.
static DECODED: LazyLock<Cache<DecodedKey, Bytes, ByLength>> =
    LazyLock::new(|| Cache::with_weighter(32, 8 << 20, ByLength));

#[derive(Clone)]
struct ByLength;

impl Weighter<DecodedKey, Bytes> for ByLength {
    /// A short chunk counts for more, which bounds the number of entries too.
    fn weight(&self, _: &DecodedKey, chunk: &Bytes) -> u64 {
        chunk.len().max(4096) as u64
    }
}

/// The bytes that a manifest covers, as the store gives them. They are not verified.
///
/// Cloning it is cheap.
#[derive(Clone, Debug)]
pub struct Content {
    store: Arc<dyn Store>,
    extents: Arc<[Extent]>,
    number: u64,
}

impl Content {
    /// The content that `extents` hold, which ascend.
    pub fn new(store: Arc<dyn Store>, extents: Vec<Extent>) -> Self {
        static CONTENTS: AtomicU64 = AtomicU64::new(0);
        Self { store, extents: extents.into(), number: CONTENTS.fetch_add(1, Relaxed) }
    }

    /// The extents that hold some of `bytes`.
    pub fn extents(&self, bytes: Range<u64>) -> &[Extent] {
        under(&self.extents, &bytes)
    }

    /// The files that hold some of `bytes`, each with its length.
    pub fn files(&self, bytes: Range<u64>) -> BTreeMap<File, u64> {
        self.extents(bytes).iter().map(|extent| (extent.file, extent.file_len)).collect()
    }

    /// Fills `buffer` from `offset`, with zeros for what is missing or does not decode. Returns
    /// whether all was there.
    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<bool, StoreError> {
        let bytes = offset..offset + buffer.len() as u64;
        let mut wanted = self.clipped(&bytes);
        let covered: usize = wanted.iter().map(|it| part_of(it, &bytes).len()).sum();
        let mut is_whole = covered == buffer.len();
        if !is_whole {
            buffer.fill(0);
        }
        wanted.retain(|extent| !self.copy_decoded(extent, &bytes, buffer));
        for span in wanted.chunk_by(Extent::adjoins) {
            if span.iter().any(Extent::is_compressed) {
                for (extent, stored) in span.iter().zip(self.read_span(span)?) {
                    let part = &mut buffer[part_of(extent, &bytes)];
                    if !stored.is_some_and(|stored| self.decode(extent, &stored, offset, part)) {
                        part.fill(0);
                        is_whole = false;
                    }
                }
                continue;
            }
            // A chunk that was in the cache may lie between two that adjoin in their file.
            for run in span.chunk_by(|a, b| a.content.end == b.content.start) {
                let (first, last) = (&run[0], &run[run.len() - 1]);
                let part = &mut buffer[part_of(first, &bytes).start..part_of(last, &bytes).end];
                let read = block_on(self.store.read_into(&first.key(), first.stored.start, part));
                let missing = &mut part[unless_missing(read)?..];
                missing.fill(0);
                is_whole &= missing.is_empty();
            }
        }
        Ok(is_whole)
    }

    /// Fills `buffer` from `offset` if that takes no waiting and no decoding, and returns whether
    /// it did. `read` does the same for an extent that is not compressed.
    pub fn read_cached(
        &self,
        offset: u64,
        buffer: &mut [u8],
        read: impl Fn(&Extent, &mut [u8]) -> bool,
    ) -> bool {
        let bytes = offset..offset + buffer.len() as u64;
        let mut wanted = self.clipped(&bytes);
        wanted.dedup_by(|next, before| {
            let is_joined =
                before.adjoins(next) && !before.is_compressed() && !next.is_compressed();
            if is_joined {
                (before.content.end, before.stored.end) = (next.content.end, next.stored.end);
            }
            is_joined
        });
        wanted.iter().map(|it| part_of(it, &bytes).len()).sum::<usize>() == buffer.len()
            && wanted.iter().all(|extent| {
                self.copy_decoded(extent, &bytes, buffer)
                    || !extent.is_compressed() && read(extent, &mut buffer[part_of(extent, &bytes)])
            })
    }

    /// The compressed chunks that lie wholly within `bytes` and can be read, as they are stored.
    pub fn stored_chunks(&self, bytes: Range<u64>) -> Result<Vec<EncodedChunk>, StoreError> {
        let is_within =
            |it: &Extent| bytes.start <= it.content.start && it.content.end <= bytes.end;
        let extents = self.extents(bytes.clone()).iter();
        let extents: Vec<_> =
            extents.filter(|it| it.is_compressed() && is_within(it)).cloned().collect();
        let mut chunks = Vec::new();
        for span in extents.chunk_by(Extent::adjoins) {
            for (extent, stored) in span.iter().zip(self.read_span(span)?) {
                chunks.extend(
                    stored.map(|bytes| EncodedChunk { range: extent.content.clone(), bytes }),
                );
            }
        }
        Ok(chunks)
    }

    /// The file to blame for `bytes`, some of which are wrong.
    pub fn culprit(&self, bytes: Range<u64>) -> Option<File> {
        let mut files = Vec::from_iter(self.files(bytes));
        files.sort_by_key(|&(_, len)| len);
        // If the others are intact it is the largest, which then need not be hashed.
        let largest = files.pop();
        let is_wrong = |((area, id), _): &(File, u64)| !has_hash(&*self.store, &area.key(id), id);
        files.into_iter().find(is_wrong).or(largest).map(|(file, _)| file)
    }

    fn clipped(&self, bytes: &Range<u64>) -> Vec<Extent> {
        under(&self.extents, bytes).iter().map(|extent| extent.clipped(bytes)).collect()
    }

    /// The stored bytes of each of `span`, whose extents adjoin, where the file has them.
    fn read_span(&self, span: &[Extent]) -> Result<Vec<Option<Bytes>>, StoreError> {
        let range = span[0].stored.start..span[span.len() - 1].stored.end;
        let mut rest = unless_missing(block_on(self.store.read(&span[0].key(), range)))?;
        let take = |extent: &Extent| {
            let wanted = len(&extent.stored) as usize;
            Some(rest.split_to(wanted.min(rest.len()))).filter(|it| it.len() == wanted)
        };
        Ok(span.iter().map(take).collect())
    }

    /// Fills `part` with what `extent` holds from the content's `offset` on. Returns whether it did.
    fn decode(&self, extent: &Extent, stored: &[u8], offset: u64, part: &mut [u8]) -> bool {
        if part.len() as u64 == len(&extent.content) {
            return ndnseal_format::pack::decode_chunk(stored, part).is_ok();
        }
        let mut whole = vec![0; len(&extent.content) as usize];
        let is_decoded = chunk::decode(stored, &mut whole).is_ok();
        if is_decoded {
            let skipped = offset.saturating_sub(extent.content.start) as usize;
            part.copy_from_slice(&whole[skipped..][..part.len()]);
            DECODED.insert(self.decoded_key(extent), whole.into());
        }
        is_decoded
    }

    /// Puts what `extent` holds in `buffer`, which is for `bytes`, if it was decoded lately.
    fn copy_decoded(&self, extent: &Extent, bytes: &Range<u64>, buffer: &mut [u8]) -> bool {
        let whole =
            extent.is_compressed().then(|| DECODED.get(&self.decoded_key(extent))).flatten();
        // A false map can give one chunk two lengths.
        let Some(whole) = whole.filter(|it| it.len() as u64 == len(&extent.content)) else {
            return false;
        };
        let part = &mut buffer[part_of(extent, bytes)];
        let skipped = bytes.start.saturating_sub(extent.content.start) as usize;
        part.copy_from_slice(&whole[skipped..][..part.len()]);
        true
    }

    fn decoded_key(&self, extent: &Extent) -> DecodedKey {
        (self.number, extent.file.1, extent.stored.start)
    }
}

/// Whether the file `key` can be read, and has the hash that its `id` gives.
pub fn has_hash(store: &dyn Store, key: &str, id: &Hash) -> bool {
    try_has_hash(store, key, id).unwrap_or(false)
}

/// As [`has_hash`], but it fails where a remote store does: an outage or a refusal is no damage.
pub(super) fn try_has_hash(store: &dyn Store, key: &str, id: &Hash) -> Result<bool, StoreError> {
    let mut hasher = blake3::Hasher::new();
    let mut reader = store.reader(key, 0..u64::MAX, Caches::Allowed);
    loop {
        let piece = match block_on(reader.read(HASHED_AT_ONCE)) {
            Ok(piece) => piece,
            Err(error @ StoreError::Remote { .. }) => return Err(error),
            Err(_) => return Ok(false),
        };
        hasher.update(&piece);
        if piece.len() < HASHED_AT_ONCE {
            return Ok(crate::is_id_of(id, hasher.finalize().as_bytes()));
        }
    }
}

/// The part of a buffer for `bytes` that `extent` holds.
fn part_of(extent: &Extent, bytes: &Range<u64>) -> Range<usize> {
    let within = |offset: u64| (offset.clamp(bytes.start, bytes.end) - bytes.start) as usize;
    within(extent.content.start)..within(extent.content.end)
}

/// A file that is missing reads as an empty one.
fn unless_missing<T: Default>(read: Result<T, StoreError>) -> Result<T, StoreError> {
    match read {
        Err(StoreError::Missing(_)) => Ok(T::default()),
        other => other,
    }
}
