//! A prefix in a bucket of S3 or another object store, as a store.

mod aws;
mod backend;
mod connector;
mod error;
mod url;
mod write;

use std::fmt;
use std::future::ready;
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use async_lock::OnceCell;
use async_trait::async_trait;
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt};
use object_store::{GetOptions, ObjectMeta, ObjectStoreExt};

use self::backend::Backend;
use self::connector::ErrorResponse;
pub use self::error::BucketError;
pub use self::url::BucketUrl;
use crate::http::runtime::run;
use crate::http::{
    BodyRange, HttpBody, RangeAnswer, RemoteReader, RemoteStore, ResponseCache, WebClient,
    WebError, causes,
};
use crate::layout::WORK;
use crate::location::RemoteOptions;
use crate::store::{Caches, Condition, ObjectReader, Store, StoreError};

/// The objects under one prefix of a bucket. Any number of processes may write to it at once.
///
/// Its credentials, region and endpoint come from where the provider's own tools take them. It
/// writes nothing to a server that does not honour conditional writes.
pub struct BucketStore {
    backend: Backend,
    reuse: ResponseCache,
    /// Set once the server has shown that it honours conditions.
    is_checked: OnceCell<()>,
}

impl BucketStore {
    /// It reads the provider's settings, and makes no request until it is used.
    pub fn new(url: BucketUrl, options: &RemoteOptions) -> Result<Self, StoreError> {
        let backend = Backend::new(url, options)?;
        Ok(Self { backend, reuse: ResponseCache::new(), is_checked: OnceCell::new() })
    }

    /// The keys and lengths under the folder `prefix` whose keys are `wanted`, up to `most`.
    async fn find(
        &self,
        prefix: &str,
        is_wanted: fn(&str) -> bool,
        most: usize,
    ) -> Result<Vec<(String, u64)>, StoreError> {
        let url = &self.backend.url;
        let entry = move |object: ObjectMeta| {
            let key = url.key_of(&object.location).filter(|key| is_wanted(key));
            ready(Ok(key.map(|key| (key.to_owned(), object.size))))
        };
        let folder = url.locate(prefix);
        let found = self.backend.call(|objects| {
            objects.list(Some(&folder)).try_filter_map(entry).take(most).try_collect()
        });
        found.await.map_err(|error| self.backend.explain(prefix, &error))
    }
}

#[async_trait]
impl RemoteStore for BucketStore {
    fn client(&self) -> &WebClient {
        &self.backend.client
    }

    fn reuse(&self) -> &ResponseCache {
        &self.reuse
    }

    async fn get(
        &self,
        key: &str,
        range: Range<u64>,
        _: Caches,
        known: Option<&str>,
    ) -> Result<RangeAnswer, StoreError> {
        let options = GetOptions {
            range: Some(range.into()),
            if_none_match: known.map(Into::into),
            ..GetOptions::default()
        };
        let (path, options) = (&self.backend.url.locate(key), &options);
        let get = self.backend.call(|it| async move { it.get_opts(path, options.clone()).await });
        let found = match get.await {
            Ok(found) => found,
            Err(error) => {
                return match ErrorResponse::within(&error).map(|it| it.status) {
                    Some(304) => Ok(RangeAnswer::Unchanged { age: Duration::ZERO }),
                    Some(416) => Ok(RangeAnswer::PastEnd),
                    _ => Err(self.backend.explain(key, &error)),
                };
            }
        };
        let extent = BodyRange::Part { start: found.range.start, file_len: Some(found.meta.size) };
        let (etag, url) = (found.meta.e_tag.clone(), self.client().url().to_owned());
        let chunks = found.into_stream().map_err(move |error| {
            let cause = causes(&error).find_map(|it| it.downcast_ref::<WebError>());
            cause.cloned().unwrap_or_else(|| WebError::Broken { url: url.clone() })
        });
        let mut body = HttpBody::new(chunks.boxed(), extent);
        body.etag = etag;
        Ok(RangeAnswer::Body(body))
    }
}

#[async_trait]
impl Store for BucketStore {
    fn describe(&self, key: &str) -> String {
        self.backend.describe(key)
    }

    async fn read(&self, key: &str, range: Range<u64>) -> Result<Bytes, StoreError> {
        RemoteReader::read_range(self, key, range).await
    }

    fn reader(&self, key: &str, range: Range<u64>, caches: Caches) -> Box<dyn ObjectReader + '_> {
        Box::new(RemoteReader::new(self, key, range, caches))
    }

    fn parallelism(&self) -> usize {
        self.client().parallelism()
    }

    fn bytes_received(&self) -> Option<u64> {
        Some(self.client().bytes_received())
    }

    fn address(&self) -> Option<String> {
        Some(self.client().url().into())
    }

    async fn is_vacant(&self) -> Result<bool, StoreError> {
        let is_content = |key: &str| !key.is_empty() && key != WORK && key != write::PROBE;
        Ok(run(self.find("", is_content, 1)).await?.is_empty())
    }

    async fn put(&self, key: &str, bytes: Bytes, when: Condition) -> Result<(), StoreError> {
        run(async {
            self.check_conditions().await?;
            self.put_if(key, bytes, when).await
        })
        .await
    }

    async fn put_files(&self, files: &[(String, PathBuf)]) -> Result<(), StoreError> {
        run(async {
            self.check_conditions().await?;
            self.upload_all(files).await
        })
        .await
    }

    async fn list(&self, prefix: &str) -> Result<Vec<(String, u64)>, StoreError> {
        run(self.find(prefix, |_| true, usize::MAX)).await
    }

    async fn delete(&self, key: &str) -> Result<(), StoreError> {
        let path = &self.backend.url.locate(key);
        let outcome = run(async {
            self.check_conditions().await?;
            let delete = self.backend.call(|objects| async move { objects.delete(path).await });
            delete.await.map_err(|error| self.backend.explain(key, &error))
        });
        match outcome.await {
            Err(StoreError::Missing(_)) => Ok(()),
            other => other,
        }
    }
}

impl fmt::Debug for BucketStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("BucketStore").field(&self.describe("")).finish()
    }
}
