//! New versions on their way in. They are prepared with no lock, and the lock is held for renames.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ndnseal_packet::Name;
use ndnseal_security::{Certificate, Hash, Manifest};

use super::index::{Changes, Index, Item, Key, Kind};
use super::layout::{Area, Layout, create_afresh, entries, hash_of, hex, move_into_place, remove};
use super::version::{self, Version};
use super::{Added, RepositoryError};
use crate::directory::DirectoryContent;
use crate::error::Context;
use crate::storage::{FileContent, Lock, Source, lock, locked, sync_folder};
use crate::unix::write::{sync, sync_tree};
use crate::{Error, Listing, Seal};

/// The starts of the names of staging folders.
const ADDING: &str = "add-";
const FETCHING: &str = "fetch-";
/// How long what a mirror left unfinished is kept for it.
const FETCH_LIFETIME: Duration = Duration::from_secs(7 * 86_400);
/// For more files than this, one sync of the file system is quicker than one of each.
const MAX_SINGLE_SYNCS: usize = 256;
/// How often a version is staged again because a prune took a file that it was to share.
const MAX_RETRIES: usize = 8;

/// Refuses the staged versions if they may not join this index.
pub(super) type Admit<'a> = &'a dyn Fn(&Index) -> Result<(), Error>;

/// A folder under `work/`, and the versions that are ready in it. It goes when this is dropped.
pub(super) struct Staging {
    layout: Layout,
    folder: PathBuf,
    files: Arc<Mutex<Files>>,
    versions: Vec<(Item, Manifest, u64)>,
    certificates: Changes,
    retries: usize,
    /// Whether the folder outlives this, for a later run to continue from.
    pub(super) is_worth_keeping: bool,
    _lock: Lock,
}

/// The files that the versions need. Each has been hashed.
#[derive(Default)]
struct Files {
    /// In the folder.
    staged: BTreeSet<(Area, Hash)>,
    /// In the repository already.
    shared: BTreeSet<(Area, Hash)>,
    /// The content that has been staged since the last version was.
    bytes: u64,
}

impl Staging {
    /// A new folder.
    pub(super) fn for_adding(layout: &Layout) -> Result<Self, Error> {
        let id = getrandom::u64().map_err(|_| ndnseal_security::Error::Randomness)?;
        Self::claim(layout, &format!("{ADDING}{id:016x}"))
    }

    /// The folder in which the versions of `prefix` are fetched, with what an earlier run left.
    pub(super) fn for_fetching(layout: &Layout, prefix: &Name) -> Result<Self, Error> {
        let id = hex(blake3::hash(prefix.value()).as_bytes());
        Self::claim(layout, &format!("{FETCHING}{}", &id[..32]))
    }

    /// Removes what killed processes have left.
    pub(super) fn clear_abandoned(layout: &Layout) -> Result<(), Error> {
        for path in entries(&layout.work())? {
            let name = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".lock"));
            let Some(name) = name.filter(|name| !name.contains('.')) else { continue };
            let age = || layout.work().join(name).metadata().ok()?.modified().ok()?.elapsed().ok();
            let is_stale = || age().is_none_or(|age| age > FETCH_LIFETIME);
            if name.starts_with(ADDING) || name.starts_with(FETCHING) && is_stale() {
                // One that is in use cannot be claimed.
                drop(Self::claim(layout, name));
            }
        }
        Ok(())
    }

    pub(super) fn folder(&self) -> &Path {
        &self.folder
    }

    /// Whether an intact object `id` is at hand. If it is, the commit sees to it that it is stored.
    pub(super) fn has_object(&self, id: &Hash) -> bool {
        let file = (Area::Objects, *id);
        let files = locked(&self.files);
        if files.staged.contains(&file) || files.shared.contains(&file) {
            return true;
        }
        drop(files);
        if hash_of(&self.layout.path(Area::Objects, id)) == Some(*id) {
            locked(&self.files).shared.insert(file);
            return true;
        }
        let left = staged_path(&self.folder, Area::Objects, id);
        hash_of(&left) == Some(*id) && self.adopt(&left, Area::Objects, id).is_ok()
    }

    /// A new file in the folder, for [`adopt`](Self::adopt).
    pub(super) fn draft(&self) -> Result<(File, PathBuf), Error> {
        let path = self.folder.join(format!("draft-{:016x}", fastrand::u64(..)));
        Ok((create_afresh(&path)?, path))
    }

    /// Takes over the file at `path`, whose hash is known to be `id`.
    pub(super) fn adopt(&self, path: &Path, area: Area, id: &Hash) -> Result<(), Error> {
        let len = path.metadata().doing("read", path)?.len();
        fs::rename(path, staged_path(&self.folder, area, id)).doing("write in", &self.folder)?;
        let mut files = locked(&self.files);
        if files.staged.insert((area, *id)) && area == Area::Objects {
            files.bytes += len;
        }
        Ok(())
    }

    /// Where the object `id` is now.
    pub(super) fn locator(&self) -> impl Fn(&Hash) -> PathBuf + Send + Sync + use<> {
        let layout = self.layout.clone();
        let folder = self.folder.clone();
        let files = self.files.clone();
        move |id| {
            if locked(&files).staged.contains(&(Area::Objects, *id)) {
                staged_path(&folder, Area::Objects, id)
            } else {
                layout.path(Area::Objects, id)
            }
        }
    }

    /// The directory of `listing`, as its objects give it.
    pub(super) fn directory(&self, listing: Listing) -> DirectoryContent {
        DirectoryContent::by_hash(&self.folder, listing, self.locator())
    }

    /// Stages the version that `seal` describes. Its objects must be at hand, and match the seal.
    pub(super) fn add_version(&mut self, seal: &Seal, object: Option<Hash>) -> Result<(), Error> {
        let bytes = locked(&self.files).bytes;
        for certificate in seal.chain() {
            self.add_certificate(&certificate)?;
        }
        let (file, path) = self.draft()?;
        let content: Box<dyn Source> = match object {
            Some(id) => Box::new(FileContent::open(&self.locator()(&id))?),
            None => {
                Box::new(self.directory(seal.listing()?.expect("only a directory has no object")))
            }
        };
        let item = version::write(seal, object, &*content, file, &path)?;
        self.adopt(&path, Area::Versions, &item.id)?;
        self.versions.push((item, seal.manifest(), bytes));
        locked(&self.files).bytes = 0;
        Ok(())
    }

    pub(super) fn add_certificate(&mut self, certificate: &Certificate) -> Result<(), Error> {
        let item = certificate_item(certificate);
        if !self.has_object(&item.id) {
            let (mut file, path) = self.draft()?;
            file.write_all(certificate.packet().wire()).doing("write", &path)?;
            drop(file);
            self.adopt(&path, Area::Objects, &item.id)?;
        }
        self.certificates.insert(item.key.clone(), Some(item));
        Ok(())
    }

    /// Makes all the staged versions appear at once, or none of them.
    pub(super) fn commit(&mut self, admit: Admit) -> Result<Vec<Added>, Error> {
        self.sync_staged()?;
        let lock = self.layout.lock()?;
        let index = Index::read(&self.layout)?;
        if let Some(path) = self.lost_file() {
            return Err(RepositoryError::Pruned { path }.into());
        }
        admit(&index)?;
        let mut changes = Changes::new();
        for (key, item) in &self.certificates {
            if index.get(key)? != *item {
                changes.insert(key.clone(), item.clone());
            }
        }
        let mut added = Vec::new();
        for (item, manifest, bytes) in &self.versions {
            let held = match changes.get(&item.key) {
                Some(staged) => staged.clone(),
                None => index.get(&item.key)?,
            };
            if held.as_ref().is_some_and(|held| !self.is_same(held, item, manifest)) {
                return Err(RepositoryError::VersionTaken { name: item.key.versioned() }.into());
            }
            added.push(Added {
                manifest: manifest.clone(),
                is_new: held.is_none(),
                bytes_stored: *bytes,
            });
            if held.as_ref() != Some(item) {
                changes.insert(item.key.clone(), Some(item.clone()));
            }
        }
        self.move_staged()?;
        if !changes.is_empty() {
            index.change(&lock, changes)?;
        }
        Ok(added)
    }

    /// After a failure: whether it may be the work of a prune. If so, staging can start again.
    pub(super) fn should_retry(&mut self) -> bool {
        if self.retries == MAX_RETRIES || self.lost_file().is_none() {
            return false;
        }
        self.retries += 1;
        self.versions.clear();
        locked(&self.files).shared.clear();
        true
    }

    fn claim(layout: &Layout, name: &str) -> Result<Self, Error> {
        fs::create_dir_all(layout.work()).doing("write in", layout.root())?;
        let folder = layout.work().join(name);
        let lock = lock(&folder.with_extension("lock"), layout.root())?;
        fs::create_dir_all(&folder).doing("write in", layout.root())?;
        Ok(Self {
            layout: layout.clone(),
            folder,
            files: Arc::default(),
            versions: Vec::new(),
            certificates: Changes::new(),
            retries: 0,
            is_worth_keeping: false,
            _lock: lock,
        })
    }

    /// One manifest may come with different chains.
    fn is_same(&self, held: &Item, item: &Item, manifest: &Manifest) -> bool {
        let has_manifest = |held: Version| held.head.manifest.packet() == manifest.packet();
        held.id == item.id || Version::of(&self.layout, held).is_ok_and(has_manifest)
    }

    /// A file that was to be shared, and is gone.
    fn lost_file(&self) -> Option<PathBuf> {
        let files = locked(&self.files);
        files.shared.iter().map(|(area, id)| self.layout.path(*area, id)).find(|it| !it.exists())
    }

    fn sync_staged(&self) -> Result<(), Error> {
        let files = locked(&self.files);
        if files.staged.len() > MAX_SINGLE_SYNCS {
            return sync_tree(&self.folder).doing("write in", &self.folder);
        }
        for (area, id) in &files.staged {
            let path = staged_path(&self.folder, *area, id);
            File::open(&path).and_then(|file| sync(&file)).doing("write", &path)?;
        }
        Ok(())
    }

    fn move_staged(&self) -> Result<(), Error> {
        let mut folders = BTreeMap::new();
        for (area, id) in std::mem::take(&mut locked(&self.files).staged) {
            let path = self.layout.path(area, &id);
            move_into_place(&staged_path(&self.folder, area, &id), &path)?;
            folders.insert((area, id[0]), path);
        }
        for path in folders.values() {
            sync_folder(path);
        }
        Ok(())
    }
}

impl Drop for Staging {
    /// The lock file goes last, while it is still locked.
    fn drop(&mut self) {
        if !self.is_worth_keeping {
            let _ = remove(&self.folder).and_then(|()| remove(&self.folder.with_extension("lock")));
        }
    }
}

pub(super) fn certificate_item(certificate: &Certificate) -> Item {
    let id: Hash = blake3::hash(certificate.packet().wire()).into();
    let number = u64::from_be_bytes(id.as_chunks().0[0]);
    let key = Key { kind: Kind::Certificate, name: certificate.name().detached(), number };
    Item { key, id, head_len: 0 }
}

fn staged_path(folder: &Path, area: Area, id: &Hash) -> PathBuf {
    folder.join(format!("{}-{}", area.name(), hex(id)))
}
