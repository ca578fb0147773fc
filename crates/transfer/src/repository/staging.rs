//! New versions on their way in. They are prepared in a local folder, with no lock on the store.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use ndnseal_format::version::{VersionFile, encode_paths};
use ndnseal_packet::Name;
use ndnseal_security::{Hash, Manifest, Scheme};
use ndnseal_store::{Admission, Area, Commit, Content, DiskStore, Store, WORK};
use tempfile::TempDir;

use super::Repository;
use crate::error::Context;
use crate::output::{Scratch, hash_of};
use crate::seal::StoredSeal;
use crate::storage::{locked, spool_folder};
use crate::{Error, Listing};

/// The starts of the names of staging folders.
const ADDING: &str = "add-";
const FETCHING: &str = "fetch-";
/// How long what a mirror left unfinished is kept for it.
const FETCH_LIFETIME: Duration = Duration::from_secs(7 * 86_400);
/// How often a version is staged again because a prune took a file that it was to share.
const MAX_RETRIES: usize = 8;

/// A version that has been stored.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Added {
    /// Its manifest.
    pub manifest: Manifest,
    /// False if the repository had it already. Any of its files that were damaged are then mended.
    pub is_new: bool,
    /// The bytes of content that no stored version had.
    pub bytes_stored: u64,
}

/// Where a repository's staging folders are.
#[derive(Clone, Debug)]
pub(super) enum WorkFolder {
    /// In the store's own folder, so that finished files are only renamed.
    Within(PathBuf),
    /// It is made when it is first needed.
    Temporary(Arc<OnceLock<TempDir>>),
}

/// A scratch folder, and the versions that are ready in it.
pub(super) struct Staging {
    repository: Repository,
    pub(super) scratch: Scratch,
    commit: Arc<Mutex<Commit>>,
    /// The content that has been staged since the last version was.
    bytes: Mutex<u64>,
    /// That, for each staged version.
    sizes: Vec<u64>,
    retries: usize,
}

impl WorkFolder {
    pub(super) fn of(store: &dyn Store) -> Self {
        store.local_path(WORK).map_or_else(|| Self::Temporary(Arc::default()), Self::Within)
    }

    fn create(&self) -> io::Result<&Path> {
        match self {
            Self::Within(path) => fs::create_dir_all(path).map(|()| &**path),
            Self::Temporary(folder) => match folder.get() {
                Some(folder) => Ok(folder.path()),
                None => TempDir::new_in(spool_folder()).map(|it| folder.get_or_init(|| it).path()),
            },
        }
    }
}

impl Repository {
    /// Removes the staging folders that killed processes have left.
    pub(super) fn clear_abandoned(&self) {
        let WorkFolder::Within(work) = &self.work else { return };
        for entry in fs::read_dir(work).into_iter().flatten().flatten() {
            let name = entry.file_name();
            let name = name.to_str().and_then(|name| name.strip_suffix(".lock"));
            let Some(name) = name.filter(|name| !name.contains('.')) else { continue };
            let age = || work.join(name).metadata().ok()?.modified().ok()?.elapsed().ok();
            let is_stale = || age().is_none_or(|age| age > FETCH_LIFETIME);
            // One that is in use cannot be claimed.
            if (name.starts_with(ADDING) || name.starts_with(FETCHING) && is_stale())
                && let Ok(scratch) = self.scratch(name)
            {
                scratch.keep(false);
            }
        }
    }

    fn scratch(&self, name: &str) -> Result<Scratch, Error> {
        let folder = self.work.create().doing("write in", self.path())?.join(name);
        Scratch::claim(folder.clone(), folder.with_extension("lock"), self.path())
    }
}

impl Staging {
    /// A new folder, which goes when this is dropped.
    pub(super) fn for_adding(repository: &Repository) -> Result<Self, Error> {
        repository.clear_abandoned();
        let id = getrandom::u64().map_err(|_| ndnseal_security::Error::Randomness)?;
        Self::claim(repository, &format!("{ADDING}{id:016x}"))
    }

    /// The folder in which the versions of `prefix` are fetched, with what an earlier run left.
    pub(super) fn for_fetching(repository: &Repository, prefix: &Name) -> Result<Self, Error> {
        let id = blake3::hash(prefix.value()).to_hex();
        Self::claim(repository, &format!("{FETCHING}{}", &id[..32]))
    }

    pub(super) fn folder(&self) -> &Path {
        self.scratch.path()
    }

    /// Whether an intact object `id` is at hand. If it is, the commit sees to it that it is stored.
    pub(super) fn has_object(&self, id: &Hash) -> bool {
        let commit = locked(&self.commit);
        if commit.staged.contains_key(&(Area::Objects, *id))
            || commit.shared.contains(&(Area::Objects, *id))
        {
            return true;
        }
        drop(commit);
        if self.repository.stored.is_intact(Area::Objects, id) {
            locked(&self.commit).shared.insert((Area::Objects, *id));
            return true;
        }
        self.adopt_if_intact(&self.folder().join(staged_name(Area::Objects, id)), id)
    }

    /// Takes over what an interrupted run has left at `path`, if that is the object `id`.
    pub(super) fn adopt_if_intact(&self, path: &Path, id: &Hash) -> bool {
        path.symlink_metadata().is_ok_and(|found| found.is_file())
            && File::open(path).and_then(|file| hash_of(&file)).is_ok_and(|found| found == *id)
            && self.adopt(path, Area::Objects, id).is_ok()
    }

    /// A new file in the folder, for [`adopt`](Self::adopt).
    pub(super) fn draft(&self) -> Result<(File, PathBuf), Error> {
        let path = self.folder().join(format!("draft-{:016x}", fastrand::u64(..)));
        Ok((File::create_new(&path).doing("write", &path)?, path))
    }

    /// Takes over the file at `path`, whose hash is known to be `id`.
    pub(super) fn adopt(&self, path: &Path, area: Area, id: &Hash) -> Result<(), Error> {
        let len = path.metadata().doing("read", path)?.len();
        let staged = self.folder().join(staged_name(area, id));
        fs::rename(path, &staged).doing("write in", self.folder())?;
        if locked(&self.commit).staged.insert((area, *id), staged).is_none()
            && area == Area::Objects
        {
            *locked(&self.bytes) += len;
        }
        Ok(())
    }

    /// The content of `manifest`, all in the object `id`, which must be at hand.
    pub(super) fn file(&self, manifest: &Manifest, id: Hash) -> Content {
        Content::file(manifest, id, self.locator())
    }

    /// The content of `manifest`, in the objects that `listing` names, which must be at hand.
    pub(super) fn directory(&self, manifest: &Manifest, listing: Listing) -> Content {
        Content::directory(manifest, listing, self.locator())
    }

    /// Stages the version that `seal` describes, with the coarse checksums of its content.
    pub(super) fn add_version(
        &mut self,
        seal: &StoredSeal,
        object: Option<Hash>,
        checksums: &[u8],
    ) -> Result<(), Error> {
        self.sizes.push(*locked(&self.bytes));
        let damaged = |_| Error::Changed(self.folder().into());
        let file = VersionFile::new(seal, object).map_err(damaged)?;
        let id = self.write(Area::Versions, |out, path| {
            out.write_all(&file.encode_header()).doing("write", path)?;
            seal.copy_to(&mut *out, path)?;
            out.write_all(&encode_paths(&seal.tree)).doing("write", path)?;
            out.write_all(checksums).doing("write", path)
        })?;
        locked(&self.commit).versions.push((file, id));
        *locked(&self.bytes) = 0;
        Ok(())
    }

    /// Makes all the staged versions appear at once, or none of them.
    pub(super) fn commit(&self, admission: Option<&Admission>) -> Result<Vec<Added>, Error> {
        let commit = locked(&self.commit);
        // Syncing here keeps other writers from waiting for the disk.
        let staged = commit.staged.values().map(PathBuf::as_path);
        ndnseal_store::disk::sync_files(staged)?;
        let are_new = self.repository.stored.commit(&commit, admission)?;
        let manifests = commit.versions.iter().map(|(file, _)| file.head.manifest.clone());
        let added = |((manifest, is_new), &bytes_stored)| Added { manifest, is_new, bytes_stored };
        Ok(manifests.zip(are_new).zip(&self.sizes).map(added).collect())
    }

    /// After a failure: whether it may be the work of a prune. If so, staging can start again.
    pub(super) fn should_retry(&mut self) -> bool {
        let mut commit = locked(&self.commit);
        if self.retries == MAX_RETRIES || self.repository.stored.check_shared(&commit).is_ok() {
            return false;
        }
        self.retries += 1;
        self.sizes.clear();
        commit.versions.clear();
        commit.shared.clear();
        true
    }

    fn claim(repository: &Repository, name: &str) -> Result<Self, Error> {
        // Another process that clears abandoned folders may hold a new lock file for a moment.
        let mut pauses = [10, 100, 1000].map(Duration::from_millis).into_iter();
        let scratch = loop {
            match (repository.scratch(name), pauses.next()) {
                (Err(Error::Busy(_)), Some(pause)) => std::thread::sleep(pause),
                (outcome, _) => break outcome?,
            }
        };
        fs::create_dir_all(scratch.path()).doing("write in", repository.path())?;
        Ok(Self {
            repository: repository.clone(),
            scratch,
            commit: Arc::default(),
            bytes: Mutex::default(),
            sizes: Vec::new(),
            retries: 0,
        })
    }

    /// Stages what `fill` writes, and returns its hash.
    fn write(
        &self,
        area: Area,
        fill: impl FnOnce(&mut dyn Write, &Path) -> Result<(), Error>,
    ) -> Result<Hash, Error> {
        let (file, path) = self.draft()?;
        let mut out = BufWriter::new(Hashing { file, hasher: blake3::Hasher::new() });
        fill(&mut out, &path)?;
        out.flush().doing("write", &path)?;
        let id = out.get_ref().hasher.finalize().into();
        drop(out);
        self.adopt(&path, area, &id).map(|()| id)
    }

    /// Finds an object among the staged files, or else in the store.
    fn locator(&self) -> impl Fn(&Hash) -> (Arc<dyn Store>, String) + Send + Sync + use<> {
        let folder: Arc<dyn Store> = Arc::new(DiskStore::new(self.folder()));
        let store = self.repository.stored.store().clone();
        let commit = self.commit.clone();
        move |id| {
            if locked(&commit).staged.contains_key(&(Area::Objects, *id)) {
                (folder.clone(), staged_name(Area::Objects, id))
            } else {
                (store.clone(), Area::Objects.key(id))
            }
        }
    }
}

/// The id of the object that holds all that `manifest` covers, where its root says.
pub(super) fn object_of(manifest: &Manifest) -> Option<Hash> {
    (manifest.segmentation().scheme() != Scheme::Sha256Merkle).then(|| *manifest.root())
}

fn staged_name(area: Area, id: &Hash) -> String {
    format!("{}-{}", area.name(), blake3::Hash::from(*id))
}

/// Hashes what passes through it.
struct Hashing {
    file: File,
    hasher: blake3::Hasher,
}

impl Write for Hashing {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.file.write(bytes)?;
        self.hasher.update(&bytes[..written]);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
