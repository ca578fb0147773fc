//! A store in memory.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::PathBuf;

use async_lock::RwLock;
use async_trait::async_trait;
use bytes::Bytes;

use crate::store::{Condition, Store, StoreError};

/// Keeps its objects in memory, for tests and for programs with no disk.
#[derive(Default)]
pub struct MemoryStore {
    objects: RwLock<BTreeMap<String, Bytes>>,
}

#[async_trait]
impl Store for MemoryStore {
    fn describe(&self, key: &str) -> String {
        format!("memory:/{key}")
    }

    async fn read(&self, key: &str, range: Range<u64>) -> Result<Bytes, StoreError> {
        let objects = self.objects.read().await;
        let object = objects.get(key).ok_or_else(|| StoreError::Missing(self.describe(key)))?;
        let end = range.end.min(object.len() as u64);
        Ok(object.slice(range.start.min(end) as usize..end as usize))
    }

    async fn put(&self, key: &str, bytes: Bytes, when: Condition) -> Result<(), StoreError> {
        let mut objects = self.objects.write().await;
        if !when.is_met_by(objects.get(key).map(|object| &object[..])) {
            return Err(StoreError::Conflict(self.describe(key)));
        }
        objects.insert(key.into(), bytes);
        Ok(())
    }

    async fn put_files(&self, files: &[(String, PathBuf)]) -> Result<(), StoreError> {
        for (key, path) in files {
            let bytes = fs::read(path).map_err(StoreError::io("read", path))?;
            self.put(key, bytes.into(), Condition::Always).await?;
        }
        Ok(())
    }

    async fn list(&self, prefix: &str) -> Result<Vec<(String, u64)>, StoreError> {
        let folder = format!("{prefix}/");
        let objects = self.objects.read().await;
        let under = objects.range(folder.clone()..).take_while(|(key, _)| key.starts_with(&folder));
        Ok(under.map(|(key, object)| (key.clone(), object.len() as u64)).collect())
    }

    async fn is_vacant(&self) -> Result<bool, StoreError> {
        Ok(self.objects.read().await.is_empty())
    }

    async fn delete(&self, key: &str) -> Result<(), StoreError> {
        self.objects.write().await.remove(key);
        Ok(())
    }
}

impl std::fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("MemoryStore").finish_non_exhaustive()
    }
}
