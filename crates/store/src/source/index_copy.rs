//! The latest copy of the index file, and when to doubt the cache that it came through.

use std::time::Duration;

use bytes::Bytes;
use ndnseal_proto::Instant;

use super::cache::CachedStore;
use crate::layout::{INDEX, MAX_SMALL_LEN};
use crate::store::{Caches, StoreError};

/// One reading of the index serves all the questions of an open.
pub(super) const LIFETIME: Duration = Duration::from_secs(2);
/// A failure to read it serves those that were waiting.
const FAILURE_LIFETIME: Duration = Duration::from_millis(50);
/// An index that a cache admits to having had for longer is not current.
const MAX_AGE: Duration = Duration::from_secs(60);

#[derive(Debug, Default)]
pub(super) struct IndexCopy {
    latest: Option<(Instant, Result<IndexFile, StoreError>)>,
    /// When it was last asked for past caches.
    bypassed: Option<Instant>,
    /// Set once a cache has been caught with an old one, to which we must not go back.
    is_cache_stale: bool,
}

#[derive(Clone, Debug, Default)]
pub(super) struct IndexFile {
    /// Empty if the store has no such file.
    pub(super) wire: Bytes,
    /// How long a cache admits to having had it, if that is too long.
    pub(super) stale_for: Option<Duration>,
}

impl IndexCopy {
    /// The index, which is read again if the copy is older than `lifetime`.
    pub(super) async fn get(
        &mut self,
        store: &CachedStore,
        lifetime: Duration,
    ) -> Result<IndexFile, StoreError> {
        if let Some((at, outcome)) = &self.latest
            && at.elapsed() < if outcome.is_ok() { lifetime } else { FAILURE_LIFETIME }
        {
            return outcome.clone();
        }
        let caches = if self.is_cache_stale { Caches::Bypassed } else { Caches::Revalidated };
        let outcome = match read(store, caches).await {
            Ok(file) if file.stale_for.is_some() => Ok(self.bypass_caches(store, file).await),
            outcome => outcome,
        };
        self.latest = Some((Instant::now(), outcome.clone()));
        outcome
    }

    /// Reads the index past caches, unless that has just been done.
    pub(super) async fn reload_uncached(
        &mut self,
        store: &CachedStore,
    ) -> Result<IndexFile, StoreError> {
        let held = self.get(store, Duration::MAX).await?;
        if self.bypassed.is_some_and(|at| at.elapsed() < LIFETIME) {
            return Ok(held);
        }
        let file = self.bypass_caches(store, held).await;
        self.latest = Some((Instant::now(), Ok(file.clone())));
        Ok(file)
    }

    /// The index as its origin has it, or else `held`: not every server takes a query.
    async fn bypass_caches(&mut self, store: &CachedStore, held: IndexFile) -> IndexFile {
        let outcome = read(store, Caches::Bypassed).await;
        self.bypassed = Some(Instant::now());
        let Some(file) = outcome.ok().filter(|file| !file.wire.is_empty()) else { return held };
        self.is_cache_stale |= file.wire != held.wire;
        file
    }
}

async fn read(store: &CachedStore, caches: Caches) -> Result<IndexFile, StoreError> {
    let mut reader = store.inner.reader(INDEX, 0..MAX_SMALL_LEN, caches);
    let wire = match reader.read(MAX_SMALL_LEN as usize).await {
        Err(StoreError::Missing(_)) => return Ok(IndexFile::default()),
        wire => wire?,
    };
    store.count(&wire);
    Ok(IndexFile { wire, stale_for: Some(reader.age()).filter(|&age| age > MAX_AGE) })
}
