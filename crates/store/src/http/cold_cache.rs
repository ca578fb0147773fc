//! Noticing a caching proxy that draws a whole file from its origin for each range that it lacks.
//!
//! nginx's `proxy_cache` does that until one of those copies is complete. So the second long range
//! of a file waits for the file's last byte. If that comes well after its headers, the proxy is
//! still filling, and each file should be read in one answer.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use async_lock::{Mutex as AsyncMutex, MutexGuardArc};
use quick_cache::sync::Cache;
use tokio::time::timeout;

use super::locked;
use super::site::Site;
use crate::store::{Caches, StoreError};

/// Shorter ranges are single reads, which gain nothing from a check.
pub(super) const LONG_RANGE: u64 = 512 << 10;
/// More than a delayed acknowledgement can put between headers and their body.
const LATE: Duration = Duration::from_millis(250);
/// The cache is checked again after this long.
const COLD_FOR: Duration = Duration::from_secs(60);
const MAX_FILES: usize = 4096;

pub(super) struct ColdCache {
    files: Cache<String, Arc<AsyncMutex<FileState>>>,
    noticed: Mutex<Option<Instant>>,
}

#[derive(Clone, Copy, Default)]
pub(super) enum FileState {
    #[default]
    Unasked,
    /// One long range has been answered. The file has this length, if the answer said.
    Asked(Option<u64>),
    Checked,
}

impl ColdCache {
    pub(super) fn new() -> Self {
        Self { files: Cache::new(MAX_FILES), noticed: Mutex::default() }
    }

    pub(super) fn is_cold(&self) -> bool {
        locked(&self.noticed).is_some_and(|at| at.elapsed() < COLD_FOR)
    }

    /// Comes before a request for a long range. The first such request for `file` gets a guard,
    /// which it sets to [`FileState::Asked`] when it has its answer.
    pub(super) async fn check(
        &self,
        site: &Site,
        file: &str,
    ) -> Result<Option<MutexGuardArc<FileState>>, StoreError> {
        let state = self.files.get_or_insert_with(file, || Ok::<_, StoreError>(Arc::default()))?;
        let mut state = state.lock_arc().await;
        match *state {
            FileState::Unasked => return Ok(Some(state)),
            FileState::Asked(Some(len @ 1..)) if !self.is_cold() => {
                let mut answer =
                    site.get(file, Some(&(len - 1..len)), Caches::Allowed, None).await?;
                if timeout(LATE, answer.chunk()).await.is_err() {
                    *locked(&self.noticed) = Some(Instant::now());
                }
                *state = FileState::Checked;
            }
            FileState::Asked(_) | FileState::Checked => {}
        }
        Ok(None)
    }
}
