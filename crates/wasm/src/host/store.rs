//! A web server as a store, through `fetch`.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use js_sys::Uint8Array;
use ndnseal_security::Fault;
use ndnseal_store::{Bytes, Caches, ObjectReader, Store, StoreError, async_trait};
use send_wrapper::SendWrapper;
use wasm_bindgen::JsCast;
use wasm_bindgen_futures::JsFuture;

use super::{Download, Host, Thrown};

#[derive(Debug)]
pub(crate) struct FetchStore {
    host: SendWrapper<Host>,
    /// Without a final slash.
    url: String,
    received: AtomicU64,
}

/// Why the host could not download, with the `kind` that JavaScript callers will see.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct FetchError {
    pub(crate) kind: String,
    message: String,
}

impl FetchStore {
    pub(crate) fn new(host: &Host, url: &str) -> Self {
        let url = url.trim_end_matches('/').into();
        Self { host: SendWrapper::new(host.clone()), url, received: AtomicU64::new(0) }
    }
}

#[async_trait]
impl Store for FetchStore {
    fn describe(&self, key: &str) -> String {
        format!("{}/{key}", self.url)
    }

    async fn read(&self, key: &str, range: Range<u64>) -> Result<Bytes, StoreError> {
        self.reader(key, range, Caches::Allowed).read(usize::MAX).await
    }

    fn bytes_received(&self) -> Option<u64> {
        Some(self.received.load(Relaxed))
    }

    fn reader(&self, key: &str, range: Range<u64>, caches: Caches) -> Box<dyn ObjectReader + '_> {
        let caches = match caches {
            Caches::Allowed => "allowed",
            Caches::Revalidated => "revalidated",
            Caches::Bypassed => "bypassed",
        };
        let url = self.describe(key);
        let download = self.host.download(&url, range.start as f64, range.end as f64, caches);
        let left = range.end.saturating_sub(range.start);
        let download = SendWrapper::new(download);
        Box::new(ResponseReader { download, url, left, received: &self.received })
    }
}

struct ResponseReader<'a> {
    download: SendWrapper<Download>,
    url: String,
    left: u64,
    received: &'a AtomicU64,
}

#[async_trait]
impl ObjectReader for ResponseReader<'_> {
    async fn read(&mut self, len: usize) -> Result<Bytes, StoreError> {
        SendWrapper::new(self.fill(self.left.min(len as u64) as usize)).await
    }

    fn age(&self) -> Duration {
        Duration::from_secs(self.download.age().into())
    }
}

impl ResponseReader<'_> {
    async fn fill(&mut self, len: usize) -> Result<Bytes, StoreError> {
        let mut bytes = Vec::new();
        while bytes.len() < len {
            let piece = JsFuture::from(self.download.next(len - bytes.len())).await;
            let piece = piece.map_err(|thrown| self.explain(&thrown.unchecked_into()))?;
            if piece.is_undefined() {
                break;
            }
            let piece = piece.unchecked_into::<Uint8Array>().to_vec();
            self.received.fetch_add(piece.len() as u64, Relaxed);
            // Most reads take one piece. `resize` would be a loop over bytes in a build for size.
            if bytes.is_empty() {
                bytes = piece;
            } else {
                bytes.extend_from_slice(&piece);
            }
        }
        self.left -= bytes.len() as u64;
        Ok(bytes.into())
    }

    fn explain(&self, thrown: &Thrown) -> StoreError {
        let (kind, message) = (thrown.kind(), thrown.message());
        if kind == "not-found" {
            return StoreError::Missing(self.url.clone());
        }
        let cause = Arc::new(FetchError { kind, message });
        StoreError::Remote { cause, fault: Fault::Network, is_transient: thrown.is_transient() }
    }
}

impl Drop for ResponseReader<'_> {
    fn drop(&mut self) {
        self.download.cancel();
    }
}
