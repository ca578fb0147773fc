//! A stored version, opened as a publication.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ndnseal_security::Hash;
use ndnseal_store::{Area, Content, Store, StoredVersion};

use super::Repository;
use crate::seal::StoredSeal;
use crate::storage::{ContentReader, FileContent};
use crate::unix::read::Stamp;
use crate::{Error, Publication, Seal};

/// The objects of a version, as content that can be served or sealed.
pub(super) struct StoredContent {
    content: Content,
    location: PathBuf,
    device: Option<u64>,
}

/// The bytes of one stored file from `start` on.
struct StoredFile {
    store: Arc<dyn Store>,
    key: String,
    location: PathBuf,
    /// Kept at hand if the store is a folder, so that what is cached is read with no thread.
    local: Option<Box<dyn ContentReader>>,
    start: u64,
}

impl Repository {
    /// Reads no content: each segment is compared with the seal as it is served.
    pub(crate) fn open_version(&self, version: &StoredVersion) -> Result<Publication, Error> {
        let seal = self.seal_of(version)?;
        let local = |id: Hash| Some((self.stored.store().local_path(&Area::Objects.key(&id))?, id));
        if let Some((path, id)) = version.file.object.and_then(local) {
            let file = path.is_file().then(|| FileContent::open(&path)).transpose()?;
            let len = version.head().manifest.segmentation().length();
            let file = file.filter(|file| file.len().is_ok_and(|found| found == len));
            let file = file.ok_or_else(|| version.damaged(Area::Objects, &id))?;
            return Ok(Publication::new(seal, file.into_watched()?));
        }
        let content = version.content(seal.as_file().expect("a stored version is no stream"))?;
        Ok(Publication::new(seal, self.as_source(content)))
    }

    /// Reads the seal, and with it the whole tree.
    pub(super) fn seal_of(&self, version: &StoredVersion) -> Result<Seal, Error> {
        let store = self.stored.store().clone();
        let key = Area::Versions.key(&version.id);
        let local = store.local_path(&key).map(|path| FileContent::open(&path)?.into_watched());
        let local = local.transpose()?.map(|file| Box::new(file) as _);
        let Range { start, end } = version.file.seal_range();
        let file = StoredFile { location: store.describe(&key).into(), store, key, local, start };
        match StoredSeal::read(Box::new(file), end - start) {
            Err(Error::BadSeal(..)) => Err(version.damaged(Area::Versions, &version.id).into()),
            seal => Ok(seal?.into()),
        }
    }

    pub(super) fn as_source(&self, content: Content) -> StoredContent {
        let device = Stamp::at(self.path()).map(|stamp| stamp.identity.device);
        StoredContent { content, location: self.location.clone(), device }
    }
}

impl ContentReader for StoredContent {
    fn path(&self) -> &Path {
        &self.location
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<bool, Error> {
        Ok(self.content.read_at(offset, buffer)?)
    }

    fn device(&self) -> Option<u64> {
        self.device
    }

    fn culprit(&self, bytes: Range<u64>) -> PathBuf {
        self.content.culprit(bytes).unwrap_or_else(|| self.location.clone())
    }
}

impl ContentReader for StoredFile {
    fn path(&self) -> &Path {
        &self.location
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<bool, Error> {
        if let Some(file) = &self.local {
            return file.read_at(self.start + offset, buffer);
        }
        let read = pollster::block_on(self.store.read_into(&self.key, self.start + offset, buffer));
        let missing = &mut buffer[read?..];
        missing.fill(0);
        Ok(missing.is_empty())
    }

    fn read_cached(&self, offset: u64, buffer: &mut [u8]) -> bool {
        self.local.as_ref().is_some_and(|file| file.read_cached(self.start + offset, buffer))
    }
}
