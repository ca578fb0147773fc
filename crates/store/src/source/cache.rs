//! A cache of parts of files that never change. Readers that need the same part share one request.

use std::convert::Infallible;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use async_lock::{Mutex, MutexGuardArc};
use async_trait::async_trait;
use bytes::Bytes;
use futures_util::FutureExt;
use ndnseal_security::Hash;
use quick_cache::sync::{Cache, DefaultLifecycle};
use quick_cache::{OptionsBuilder, UnitWeighter};

use crate::store::{Caches, Store, StoreError};

/// The size of a run of leaves.
const BLOCK_LEN: u64 = 8 << 10;
/// 32 MiB: the listing of 300,000 files, which is read once for the client and once for the source.
const CAPACITY: usize = 4096;
/// What was read ahead, or only once, has not been used yet and needs the rest of the room.
const SHARE_FOR_USED: f64 = 0.5;
/// The most blocks in one request, so that no size from the network is allocated unseen.
const MAX_FETCHED: u64 = 512;
/// The stored chunks that were read last, some 10 MiB of them. The next range often starts in one.
const CHUNKS: usize = 64;

/// Some bytes of a pack.
pub(super) type ChunkKey = (Hash, Range<u64>);

/// A store whose small reads are cached. It must not be asked for the index file.
pub(super) struct CachedStore {
    pub(super) inner: Arc<dyn Store>,
    /// By key and number. A block that is short is its file's last.
    blocks: Cache<(Arc<str>, u64), Bytes>,
    chunks: Cache<ChunkKey, Bytes>,
    turns: Cache<ChunkKey, Arc<Mutex<()>>>,
    /// All that has been read from `inner`.
    bytes_read: AtomicU64,
}

impl CachedStore {
    pub(super) fn new(inner: Arc<dyn Store>) -> Self {
        let (blocks, chunks, turns) = (cache_of(CAPACITY), cache_of(CHUNKS), cache_of(CHUNKS));
        Self { inner, blocks, chunks, turns, bytes_read: AtomicU64::new(0) }
    }

    pub(super) fn clear(&self) {
        self.blocks.clear();
        self.chunks.clear();
    }

    pub(super) fn chunk(&self, key: &ChunkKey) -> Option<Bytes> {
        self.chunks.get(key)
    }

    pub(super) fn keep_chunk(&self, key: ChunkKey, stored: Bytes) {
        self.chunks.insert(key, stored);
    }

    /// Waits until no other reader has its turn at this chunk. The first leaves it in the cache.
    pub(super) async fn take_turn(&self, key: &ChunkKey) -> MutexGuardArc<()> {
        let Ok(turn) = self.turns.get_or_insert_with(key, || Ok::<_, Infallible>(Arc::default()));
        turn.lock_arc().await
    }

    pub(super) fn bytes_read(&self) -> u64 {
        self.inner.bytes_received().unwrap_or_else(|| self.bytes_read.load(Relaxed))
    }

    pub(super) fn count(&self, bytes: &Bytes) {
        self.bytes_read.fetch_add(bytes.len() as u64, Relaxed);
    }

    /// As [`Store::read_ahead`], with a say about the caches between here and the store.
    pub(super) async fn read_with(
        &self,
        key: &str,
        range: Range<u64>,
        ahead: u64,
        caches: Caches,
    ) -> Result<Bytes, StoreError> {
        let key = Arc::from(key);
        let last = range.end.saturating_add(ahead).div_ceil(BLOCK_LEN);
        let mut found = Vec::new();
        let mut offset = range.start;
        while offset < range.end {
            let first = offset / BLOCK_LEN;
            let (bytes, is_end) =
                self.blocks(&key, first..last.min(first + MAX_FETCHED), caches).await?;
            let rest = bytes.get((offset % BLOCK_LEN) as usize..).unwrap_or_default();
            let taken = (range.end - offset).min(rest.len() as u64);
            found.extend_from_slice(&rest[..taken as usize]);
            offset += taken;
            if is_end {
                break;
            }
        }
        Ok(found.into())
    }

    /// The first of `wanted` if it is cached. Otherwise it fetches them up to the first that is
    /// cached or on its way. Also says whether the file ends in what is returned.
    async fn blocks(
        &self,
        key: &Arc<str>,
        wanted: Range<u64>,
        caches: Caches,
    ) -> Result<(Bytes, bool), StoreError> {
        let mut vacancies =
            match self.blocks.get_value_or_guard_async(&(key.clone(), wanted.start)).await {
                Ok(block) => return Ok((block.clone(), block.len() < BLOCK_LEN as usize)),
                Err(vacancy) => vec![vacancy],
            };
        for number in wanted.start + 1..wanted.end {
            // The call with a timeout reads std's clock, which panics in WebAssembly.
            match self.blocks.get_value_or_guard_async(&(key.clone(), number)).now_or_never() {
                Some(Err(vacancy)) => vacancies.push(vacancy),
                _ => break,
            }
        }
        let (start, len) = (wanted.start * BLOCK_LEN, vacancies.len() * BLOCK_LEN as usize);
        let bytes = self.inner.reader(key, start..start + len as u64, caches).read(len).await?;
        self.count(&bytes);
        // Copies, so that one block does not keep a whole answer in memory.
        let blocks = bytes.chunks(BLOCK_LEN as usize).map(Bytes::copy_from_slice);
        let after_end = (bytes.len() % BLOCK_LEN as usize == 0).then(Bytes::new);
        for (vacancy, block) in vacancies.into_iter().zip(blocks.chain(after_end)) {
            let _ = vacancy.insert(block);
        }
        let is_end = bytes.len() < len;
        Ok((bytes, is_end))
    }
}

fn cache_of<K: Eq + std::hash::Hash, V: Clone>(capacity: usize) -> Cache<K, V> {
    let mut options = OptionsBuilder::new();
    options.estimated_items_capacity(capacity).weight_capacity(capacity as u64);
    let options = options.shards(1).hot_allocation(SHARE_FOR_USED).build();
    let options = options.expect("both capacities are given");
    Cache::with_options(options, UnitWeighter, Default::default(), DefaultLifecycle::default())
}

#[async_trait]
impl Store for CachedStore {
    fn describe(&self, key: &str) -> String {
        self.inner.describe(key)
    }

    async fn read(&self, key: &str, range: Range<u64>) -> Result<Bytes, StoreError> {
        self.read_ahead(key, range, 0).await
    }

    async fn read_ahead(
        &self,
        key: &str,
        range: Range<u64>,
        ahead: u64,
    ) -> Result<Bytes, StoreError> {
        self.read_with(key, range, ahead, Caches::Allowed).await
    }
}

impl fmt::Debug for CachedStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(f)
    }
}
