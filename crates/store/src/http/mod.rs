//! A folder on a web server that may be slow, busy or careless, as a store that is only read.

mod agent;
mod download;
mod error;
mod pool;
mod site;
mod url;

use std::fmt;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;

use self::download::{ResponseReader, ServerQuirks};
pub use self::error::WebError;
use self::pool::ThreadPool;
use self::site::Site;
pub use self::url::Url;
use crate::store::{Caches, ObjectReader, Store, StoreError};

/// A folder on any static web server or CDN. It obeys the proxy variables as curl does.
pub struct HttpStore {
    site: Arc<Site>,
    quirks: Arc<ServerQuirks>,
    /// The HTTP client blocks.
    threads: ThreadPool,
}

impl HttpStore {
    /// It makes no request until it is read. It trusts the TLS authorities in the PEM files
    /// `authorities` beside the system's, and a request fails in time to be repeated within `timeout`.
    pub fn new(url: Url, authorities: &[PathBuf], timeout: Duration) -> Result<Self, StoreError> {
        let site = Arc::new(Site::new(url, authorities, timeout)?);
        Ok(Self { site, quirks: Arc::default(), threads: ThreadPool::new() })
    }
}

#[async_trait]
impl Store for HttpStore {
    fn describe(&self, key: &str) -> String {
        if key.is_empty() { self.site.url().to_string() } else { self.site.describe(key) }
    }

    async fn read(&self, key: &str, range: Range<u64>) -> Result<Bytes, StoreError> {
        self.reader(key, range, Caches::Allowed).read(usize::MAX).await
    }

    fn reader(&self, key: &str, range: Range<u64>, caches: Caches) -> Box<dyn ObjectReader + '_> {
        let download =
            ResponseReader::new(self.site.clone(), self.quirks.clone(), key, range, caches);
        Box::new(HttpReader { download: Some(download), threads: &self.threads })
    }

    fn has_ranges(&self) -> bool {
        !self.quirks.ignores_range()
    }
}

impl fmt::Debug for HttpStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("HttpStore").field(self.site.url()).finish()
    }
}

struct HttpReader<'a> {
    /// Empty while a thread has it, and for good if that read is dropped unfinished.
    download: Option<ResponseReader>,
    threads: &'a ThreadPool,
}

#[async_trait]
impl ObjectReader for HttpReader<'_> {
    async fn read(&mut self, len: usize) -> Result<Bytes, StoreError> {
        let Some(mut download) = self.download.take() else { return Ok(Bytes::new()) };
        let (outcome, download) = self.threads.run(move || (download.read(len), download)).await;
        self.download = Some(download);
        outcome
    }

    fn age(&self) -> Duration {
        self.download.as_ref().map_or(Duration::ZERO, ResponseReader::age)
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
