//! A stored version, opened as a publication.

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use ndnseal_content::StoredSeal;
use ndnseal_content::reader::{ContentReader, FileContent, WatchedFile, locked};
use ndnseal_files::read::Stamp;
use ndnseal_format::Input;
use ndnseal_security::{EncodedChunk, Hash, PublicationName};
use ndnseal_store::{Area, Content, Extent, SealReader, StoredVersion};

use super::Repository;
use crate::{ContentError, Error, Publication, Seal};

/// The files of one version that are kept at hand. A process keeps fewer than this open in all.
const MAX_LOCAL_FILES: usize = 256;
/// A shorter file is read once, and is not worth keeping at hand.
const MIN_LOCAL_LEN: u64 = 1 << 20;
/// Between two readings of a chunk map, so that asking for damaged bytes costs others little.
const REFRESH_PAUSE: Duration = Duration::from_secs(1);

/// The stored content of a version, to be served or sealed.
pub(super) struct StoredContent {
    content: Mutex<Content>,
    repository: ndnseal_store::Repository,
    /// The version, if it is stored. Its content moves when it is repacked or mended.
    name: Option<PublicationName>,
    location: PathBuf,
    device: Option<u64>,
    /// Files that have been read, if the store is a folder. What the system has cached of them is
    /// then read with no thread.
    local: Mutex<HashMap<Hash, Arc<WatchedFile>>>,
    refreshed: Mutex<Option<Instant>>,
}

/// The seal of a stored version.
struct SealFile {
    reader: SealReader,
    location: PathBuf,
    /// The version's file, if the store is a folder, for the signatures of segments.
    local: Option<WatchedFile>,
}

impl Repository {
    /// Reads no content but a listing: each segment is compared with the seal as it is served.
    pub(crate) fn open_version(&self, version: &StoredVersion) -> Result<Publication, Error> {
        let content = version.content()?;
        let seal = self.seal_of(version, &content)?;
        let name = Some(version.head().manifest.name().clone());
        Ok(Publication::new(seal, StoredContent { name, ..self.as_source(content) }))
    }

    /// Reads the seal of `version`, which has this `content`, and with it the stored tree.
    pub(super) fn seal_of(
        &self,
        version: &StoredVersion,
        content: &Content,
    ) -> Result<Seal, Error> {
        let (store, key) = (self.stored.store(), Area::Versions.key(&version.id));
        let path = store.local_path(&key).filter(|_| version.file.layout().signatures().is_some());
        let local = path.map(|path| FileContent::open(&path)?.into_watched()).transpose()?;
        let reader = version.seal_reader(content);
        let file =
            SealFile { reader: reader.clone(), location: store.describe(&key).into(), local };
        Ok(StoredSeal::from(reader.read()?).stored_in(Box::new(file)).into())
    }

    pub(super) fn as_source(&self, content: Content) -> StoredContent {
        StoredContent {
            content: Mutex::new(content),
            repository: self.stored.clone(),
            name: None,
            location: self.location.clone(),
            device: Stamp::at(self.path()).map(|stamp| stamp.identity.device),
            local: Mutex::default(),
            refreshed: Mutex::default(),
        }
    }
}

impl StoredContent {
    fn content(&self) -> Content {
        locked(&self.content).clone()
    }

    /// Opens the local file of `extent`, unless it is open, so that later reads need not wait.
    fn keep_at_hand(&self, extent: &Extent) {
        let held = locked(&self.local).get(&extent.file.1).cloned();
        if held.is_some_and(|file| file.read_at(0, &mut []).is_ok()) {
            return;
        }
        let path = self.repository.store().local_path(&extent.key());
        let Some(Ok(file)) = path.map(|path| FileContent::open(&path)?.into_watched()) else {
            return;
        };
        let mut local = locked(&self.local);
        if local.len() == MAX_LOCAL_FILES {
            local.clear();
        }
        local.insert(extent.file.1, Arc::new(file));
    }
}

impl ContentReader for StoredContent {
    fn path(&self) -> &Path {
        &self.location
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<bool, ContentError> {
        let content = self.content();
        let last = content.extents(offset..offset + buffer.len() as u64).last();
        if let Some(extent) = last.filter(|it| !it.is_compressed() && it.file_len >= MIN_LOCAL_LEN)
        {
            self.keep_at_hand(extent);
        }
        Ok(content.read_at(offset, buffer).map_err(Error::from)?)
    }

    fn stored_chunks(&self, bytes: Range<u64>) -> Result<Vec<EncodedChunk>, ContentError> {
        Ok(self.content().stored_chunks(bytes).map_err(Error::from)?)
    }

    fn incompressible(&self, bytes: Range<u64>) -> u64 {
        let content = self.content();
        let chunks = content.extents(bytes.clone()).iter().filter(|it| !it.is_compressed());
        chunks.filter_map(|it| it.clipped(&bytes).chunk()).map(|it| u64::from(it.len)).sum()
    }

    fn read_cached(&self, offset: u64, buffer: &mut [u8]) -> bool {
        self.content().read_cached(offset, buffer, |extent, part| {
            let file = locked(&self.local).get(&extent.file.1).cloned();
            file.is_some_and(|file| file.read_cached(extent.stored.start, part))
        })
    }

    fn device(&self) -> Option<u64> {
        self.device
    }

    fn is_stored(&self) -> bool {
        true
    }

    fn refresh(&self, _bytes: Range<u64>) {
        if locked(&self.refreshed).is_some_and(|then| then.elapsed() < REFRESH_PAUSE) {
            return;
        }
        *locked(&self.refreshed) = Some(Instant::now());
        locked(&self.local).clear();
        let version = self.name.as_ref().and_then(|name| self.repository.servable(name).ok()?);
        if let Some(content) = version.and_then(|version| version.content().ok()) {
            *locked(&self.content) = content;
        }
    }

    fn culprit(&self, bytes: Range<u64>) -> PathBuf {
        let key = self.content().culprit(bytes).map(|(area, id)| area.key(&id));
        key.map_or_else(
            || self.location.clone(),
            |key| self.repository.store().describe(&key).into(),
        )
    }
}

impl SealFile {
    /// The local file that has the seal from `offset` on, and where.
    fn local_at(&self, offset: u64) -> Option<(&WatchedFile, u64)> {
        self.local.as_ref().zip(self.reader.offset_in_file(offset))
    }
}

impl ContentReader for SealFile {
    fn path(&self) -> &Path {
        &self.location
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<bool, ContentError> {
        match self.local_at(offset) {
            Some((file, at)) => Ok(file.read_at(at, buffer)?),
            None => Ok(self.reader.fill(offset, buffer).map_err(Error::from)?),
        }
    }

    fn read_cached(&self, offset: u64, buffer: &mut [u8]) -> bool {
        self.local_at(offset).is_some_and(|(file, at)| file.read_cached(at, buffer))
    }
}
