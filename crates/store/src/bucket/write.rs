//! Writing to a bucket: conditions, cache lifetimes, and uploads of any size.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, TryStreamExt};
use object_store::{
    Attribute, Attributes, MultipartUpload, ObjectStoreExt, PutMode, PutMultipartOptions,
    PutOptions, UpdateVersion,
};
use tokio::sync::Semaphore;

use super::BucketStore;
use super::connector::ErrorResponse;
use super::error::BucketError;
use crate::store::{Condition, StoreError};

/// The object on which a server shows that it honours conditions. It stays, for the next writer.
pub(super) const PROBE: &str = "work/conditions";

/// Up to this, a file takes one request, so that a killed upload of a pack leaves no parts behind.
const MAX_SINGLE_LEN: u64 = 72 << 20;
const PART_LEN: u64 = 32 << 20;
/// S3's limit.
const MAX_PARTS: u64 = 10_000;
const PARTS_AT_ONCE: usize = 4;
/// The memory of the files that are being uploaded, in MiB.
const UPLOAD_BUDGET: u32 = 128;
/// What the smallest file counts for, so that 16 go at once.
const MIN_SHARE: u32 = 8;

impl BucketStore {
    /// Fails unless the server refuses two writes whose conditions are not met.
    pub(super) async fn check_conditions(&self) -> Result<(), StoreError> {
        let is_refused = |mode: PutMode| async move {
            match self.write(PROBE, Bytes::from_static(b"ndnseal\n"), mode).await {
                Ok(()) => Ok(false),
                Err(error) if ErrorResponse::within(&error).is_some_and(|it| it.status == 501) => {
                    Ok(false)
                }
                Err(error) => match self.backend.explain(PROBE, &error) {
                    StoreError::Conflict(_) | StoreError::Missing(_) => Ok(true),
                    other => Err(other),
                },
            }
        };
        let check = || async {
            let e_tag = Some(format!("\"{:032}\"", 0));
            let stale = PutMode::Update(UpdateVersion { e_tag, version: Some("1".into()) });
            // The first write may find no object, and make it.
            let keeps_existing =
                is_refused(PutMode::Create).await? || is_refused(PutMode::Create).await?;
            if keeps_existing && is_refused(stale).await? {
                return Ok(());
            }
            Err(StoreError::from(BucketError::IgnoresConditions {
                url: self.backend.client.url().into(),
            }))
        };
        self.is_checked.get_or_try_init(check).await.copied()
    }

    pub(super) async fn put_if(
        &self,
        key: &str,
        bytes: Bytes,
        when: Condition,
    ) -> Result<(), StoreError> {
        let outcome = async {
            let mode = match &when {
                Condition::Always => PutMode::Overwrite,
                Condition::Absent => PutMode::Create,
                Condition::Holds(expected) => {
                    PutMode::Update(self.version_of(key, expected).await?)
                }
            };
            self.write(key, bytes, mode).await.map_err(|error| self.backend.explain(key, &error))
        };
        match outcome.await {
            Err(StoreError::Missing(url)) if matches!(when, Condition::Holds(_)) => {
                Err(StoreError::Conflict(url))
            }
            other => other,
        }
    }

    pub(super) async fn upload_all(&self, files: &[(String, PathBuf)]) -> Result<(), StoreError> {
        let budget = Semaphore::new(UPLOAD_BUDGET as usize);
        let mut uploads = FuturesUnordered::new();
        for (key, path) in files {
            if uploads.len() == (UPLOAD_BUDGET / MIN_SHARE) as usize {
                uploads.try_next().await?;
            }
            uploads.push(self.upload(key, path, &budget).boxed());
        }
        uploads.try_collect().await
    }

    /// What the server calls the present content of `key`, which must be `expected`.
    async fn version_of(&self, key: &str, expected: &Bytes) -> Result<UpdateVersion, StoreError> {
        let explain = |error| self.backend.explain(key, &error);
        let path = &self.backend.url.locate(key);
        let get = self.backend.call(|objects| async move { objects.get(path).await });
        let found = get.await.map_err(explain)?;
        let (e_tag, version) = (found.meta.e_tag.clone(), found.meta.version.clone());
        let has_len = found.meta.size == expected.len() as u64;
        if has_len && found.bytes().await.map_err(explain)? == expected {
            return Ok(UpdateVersion { e_tag, version });
        }
        Err(StoreError::Conflict(self.backend.describe(key)))
    }

    async fn write(&self, key: &str, bytes: Bytes, mode: PutMode) -> object_store::Result<()> {
        let options = PutOptions { mode, attributes: attributes_of(key), ..PutOptions::default() };
        let (path, bytes, options) = (&self.backend.url.locate(key), &bytes, &options);
        let put = self.backend.call(|objects| async move {
            objects.put_opts(path, bytes.clone().into(), options.clone()).await
        });
        put.await.map(drop)
    }

    async fn upload(&self, key: &str, path: &Path, budget: &Semaphore) -> Result<(), StoreError> {
        let file = LocalFile::open(path)?;
        let share = (file.len >> 20).clamp(MIN_SHARE.into(), UPLOAD_BUDGET.into()) as u32;
        let _share = budget.acquire_many(share).await;
        let explain = |error| self.backend.explain(key, &error);
        if file.len <= MAX_SINGLE_LEN {
            let bytes = file.read(0, file.len).await?;
            return self.write(key, bytes, PutMode::Overwrite).await.map_err(explain);
        }
        let options = PutMultipartOptions { attributes: attributes_of(key), ..Default::default() };
        let (object, options) = (&self.backend.url.locate(key), &options);
        let start = self.backend.call(|objects| async move {
            objects.put_multipart_opts(object, options.clone()).await
        });
        let mut upload = start.await.map_err(explain)?;
        let outcome = self.upload_parts(key, &file, &mut *upload).await;
        if outcome.is_err() {
            // The first failure is the one to report.
            let _ = upload.abort().await;
        }
        outcome
    }

    async fn upload_parts(
        &self,
        key: &str,
        file: &LocalFile,
        upload: &mut dyn MultipartUpload,
    ) -> Result<(), StoreError> {
        let explain = |error| self.backend.explain(key, &error);
        let part_len = PART_LEN.max(file.len.div_ceil(MAX_PARTS));
        let mut parts = FuturesUnordered::new();
        for start in (0..file.len).step_by(part_len as usize) {
            if parts.len() == PARTS_AT_ONCE {
                parts.try_next().await.map_err(explain)?;
            }
            let part = file.read(start, part_len).await?;
            parts.push(upload.put_part(part.into()));
        }
        while parts.try_next().await.map_err(explain)?.is_some() {}
        upload.complete().await.map(drop).map_err(explain)
    }
}

/// Files in folders are named by their hash, and never change. Those at the top, such as the
/// index, do. Neither value lets a shared cache keep what a private bucket sent.
fn attributes_of(key: &str) -> Attributes {
    let is_immutable = key.contains('/') && key != PROBE;
    let lifetime = if is_immutable { "max-age=31536000, immutable" } else { "max-age=10" };
    [(Attribute::CacheControl, lifetime), (Attribute::ContentType, "application/octet-stream")]
        .into_iter()
        .collect()
}

struct LocalFile {
    file: Arc<File>,
    path: PathBuf,
    len: u64,
}

impl LocalFile {
    fn open(path: &Path) -> Result<Self, StoreError> {
        let opened = File::open(path).and_then(|file| Ok((file.metadata()?.len(), file)));
        let (len, file) = opened.map_err(StoreError::io("read", path))?;
        Ok(Self { file: Arc::new(file), path: path.into(), len })
    }

    /// Up to `most` bytes from `start`. Other uploads go on meanwhile.
    async fn read(&self, start: u64, most: u64) -> Result<Bytes, StoreError> {
        let (file, len) = (self.file.clone(), most.min(self.len - start));
        let reading = tokio::task::spawn_blocking(move || {
            let mut bytes = vec![0; len as usize];
            file.read_exact_at(&mut bytes, start).map(|()| Bytes::from(bytes))
        });
        let outcome = reading.await.unwrap_or_else(|error| Err(error.into()));
        outcome.map_err(StoreError::io("read", &self.path))
    }
}
