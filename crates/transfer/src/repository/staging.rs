//! New versions on their way in. They are prepared in a local folder, with no lock on the store.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use ndnseal_content::StoredSeal;
use ndnseal_content::reader::overlap;
use ndnseal_files::place::{own_folder, spool_folder};
use ndnseal_files::{Context, FileError, Scratch, hash_of};
use ndnseal_format::pack::ChunkRef;
use ndnseal_format::version::{VersionFile, encode_paths};
use ndnseal_format::{chunk_map, group};
use ndnseal_packet::Name;
use ndnseal_security::{Manifest, Tree};
use ndnseal_store::{
    Admission, Area, Bytes, Commit, Content, DiskStore, Extent, Store, StoreError, WORK,
    async_trait,
};
use tempfile::TempDir;

use super::known_chunks::KnownChunks;
use super::pack_writer::PackWriter;
use super::{Repository, RepositoryError};
use crate::{ContentError, Error};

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
    /// The bytes of its files that the repository lacked, before compression.
    pub bytes_stored: u64,
}

/// Where a repository's staging folders are.
#[derive(Clone, Debug)]
pub(super) enum WorkFolder {
    /// In the store's own folder, so that finished files are only renamed.
    Within(PathBuf),
    /// Of this name in the user's own temporary folder, where the next run finds it again.
    Lasting(String),
    /// It is made when it is first needed.
    Temporary(Arc<OnceLock<TempDir>>),
}

/// A scratch folder, and the versions that are ready in it.
pub(super) struct Staging {
    repository: Repository,
    pub(super) scratch: Scratch,
    /// Reads what is staged, and what is stored.
    pub(super) files: Arc<dyn Store>,
    pub(super) known: Arc<KnownChunks>,
    pub(super) commit: Commit,
    /// The new bytes of each staged version.
    sizes: Vec<u64>,
    retries: usize,
}

/// The files of a staging folder, in front of those of the store.
#[derive(Debug)]
struct StagedFiles {
    folder: DiskStore,
    store: Arc<dyn Store>,
}

impl WorkFolder {
    pub(super) fn of(store: &dyn Store) -> Self {
        match (store.local_path(WORK), store.address()) {
            (Some(path), _) => Self::Within(path),
            (None, Some(address)) => {
                Self::Lasting(format!("work-{}", &blake3::hash(address.as_bytes()).to_hex()[..32]))
            }
            (None, None) => Self::Temporary(Arc::default()),
        }
    }

    fn path(&self) -> io::Result<PathBuf> {
        match self {
            Self::Within(path) => Ok(path.clone()),
            Self::Lasting(name) => Ok(own_folder()?.join(name)),
            Self::Temporary(folder) => match folder.get() {
                Some(folder) => Ok(folder.path().into()),
                None => {
                    let made = TempDir::new_in(spool_folder())?;
                    Ok(folder.get_or_init(|| made).path().into())
                }
            },
        }
    }

    fn create(&self) -> io::Result<PathBuf> {
        self.path().and_then(|path| fs::create_dir_all(&path).map(|()| path))
    }
}

impl Repository {
    /// Removes the staging folders that killed processes have left.
    pub(super) fn clear_abandoned(&self) {
        self.clear_staging(|_, age| age.is_none_or(|age| age > FETCH_LIFETIME));
    }

    /// Also removes what interrupted fetches have left, but for that of the `spared` name.
    pub(super) fn discard_fetches(&self, spared: Option<&Name>) {
        let spared = spared.map(fetching_folder);
        self.clear_staging(|name, _| Some(name) != spared.as_deref());
    }

    /// `is_stale` is given the name and the age of a fetch's folder.
    fn clear_staging(&self, is_stale: impl Fn(&str, Option<Duration>) -> bool) {
        let Ok(work) = self.work.path() else { return };
        for entry in fs::read_dir(&work).into_iter().flatten().flatten() {
            let name = entry.file_name();
            let name = name.to_str().and_then(|name| name.strip_suffix(".lock"));
            let Some(name) = name.filter(|name| !name.contains('.')) else { continue };
            let age = || work.join(name).metadata().ok()?.modified().ok()?.elapsed().ok();
            // One that is in use cannot be claimed.
            if (name.starts_with(ADDING) || name.starts_with(FETCHING) && is_stale(name, age()))
                && let Ok(scratch) = self.scratch(name)
            {
                scratch.keep(false);
            }
        }
    }

    fn scratch(&self, name: &str) -> Result<Scratch, Error> {
        let folder = self.work.create().doing("write in", self.path())?.join(name);
        Ok(Scratch::claim(folder.clone(), folder.with_extension("lock"), self.path())?)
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
        Self::claim(repository, &fetching_folder(prefix))
    }

    pub(super) fn folder(&self) -> &Path {
        self.scratch.path()
    }

    /// Says that stored versions are being mended, so that no pack is shared without being hashed.
    pub(super) fn doubt_all(&mut self) -> Result<(), Error> {
        if !self.known.doubts_all {
            self.known = Arc::new(KnownChunks::new(&self.repository, true)?);
        }
        Ok(())
    }

    /// A writer for the packs of one version.
    pub(super) fn packs(&self) -> PackWriter {
        let store = self.repository.stored.store();
        PackWriter::new(self.folder(), self.files.clone(), store, self.known.clone())
    }

    /// Stages the version that `seal` describes, whose `content` is in packs and has the
    /// checksums `sums`. Of that content, `bytes_stored` were new.
    pub(super) fn add_version(
        &mut self,
        seal: &StoredSeal,
        (content, sums): (&Content, &[u8]),
        bytes_stored: u64,
    ) -> Result<(), Error> {
        let height = group::height(&seal.manifest);
        if seal.tree.base() < height {
            let hash = seal.manifest.segmentation().scheme().tree_hash();
            let tree = Tree::from_layer(hash, height, seal.tree.layer(height).into());
            let source = self.repository.as_source(content.clone());
            let seal = StoredSeal::new(seal.manifest.clone(), &seal.chain, tree, &source)?;
            return self.add_version(&seal, (content, sums), bytes_stored);
        }
        let chunks: Vec<_> =
            content.extents(0..u64::MAX).iter().filter_map(Extent::chunk).collect();
        let damaged = |_| ContentError::Changed(self.folder().into());
        let (file, header) = VersionFile::new(seal, &chunks).map_err(damaged)?;
        let omitted = file.omitted();
        self.add_file(file, &chunks, bytes_stored, |out, path| {
            out.write_all(&header).doing("write", path)?;
            seal.copy_to(Omitting { out: &mut *out, omitted, position: 0 }, path)?;
            out.write_all(&encode_paths(&seal.tree)).doing("write", path)?;
            Ok(out.write_all(sums).doing("write", path)?)
        })
    }

    /// Stages a version's `file`: what `fill` writes, and then the map of `chunks`.
    pub(super) fn add_file(
        &mut self,
        file: VersionFile,
        chunks: &[ChunkRef],
        bytes_stored: u64,
        fill: impl FnOnce(&mut dyn Write, &Path) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let path = self.folder().join(format!("version-{}", self.sizes.len()));
        let _ = fs::remove_file(&path);
        let draft = File::create_new(&path).doing("write", &path)?;
        let mut out = BufWriter::new(&draft);
        fill(&mut out, &path)?;
        out.write_all(&chunk_map::encode(chunks))
            .and_then(|()| out.flush())
            .doing("write", &path)?;
        let hash = hash_of(&draft).doing("read", &path)?;
        self.commit.staged.insert((Area::Versions, hash), path);
        self.commit.versions.push((file, hash));
        self.sizes.push(bytes_stored);

        for run in chunks.chunk_by(|a, b| a.pack == b.pack) {
            let pack = (Area::Packs, run[0].pack);
            let path = self.folder().join(Area::Packs.key(&pack.1));
            if path.is_file() {
                self.commit.staged.insert(pack, path);
            } else {
                self.commit.shared.insert(pack);
            }
        }
        Ok(())
    }

    /// Makes all the staged versions appear at once, or none of them.
    pub(super) fn commit(&self, admission: Option<&Admission>) -> Result<Vec<Added>, Error> {
        let are_new = self.repository.stored.commit(&self.commit, admission)?;
        let manifests = self.commit.versions.iter().map(|(file, _)| file.head.manifest.clone());
        let added = |((manifest, is_new), &bytes_stored)| Added { manifest, is_new, bytes_stored };
        Ok(manifests.zip(are_new).zip(&self.sizes).map(added).collect())
    }

    /// Whether `outcome` is the work of a prune. If so, nothing is staged any more, and the caller
    /// starts again.
    pub(super) fn should_retry<T>(&mut self, outcome: &Result<T, Error>) -> Result<bool, Error> {
        let is_pruned = matches!(outcome, Err(Error::Repository(RepositoryError::Pruned { .. })));
        if !is_pruned || self.retries == MAX_RETRIES {
            return Ok(false);
        }
        self.retries += 1;
        self.sizes.clear();
        self.commit = Commit::default();
        self.known = Arc::new(KnownChunks::new(&self.repository, true)?);
        Ok(true)
    }

    fn claim(repository: &Repository, name: &str) -> Result<Self, Error> {
        // Another process that clears abandoned folders may hold a new lock file for a moment.
        let mut pauses = [10, 100, 1000].map(Duration::from_millis).into_iter();
        let scratch = loop {
            match (repository.scratch(name), pauses.next()) {
                (Err(Error::File(FileError::Busy(_))), Some(pause)) => std::thread::sleep(pause),
                (outcome, _) => break outcome?,
            }
        };
        fs::create_dir_all(scratch.path()).doing("write in", repository.path())?;
        let store = repository.stored.store().clone();
        Ok(Self {
            repository: repository.clone(),
            files: Arc::new(StagedFiles { folder: DiskStore::new(scratch.path()), store }),
            scratch,
            known: Arc::new(KnownChunks::new(repository, false)?),
            commit: Commit::default(),
            sizes: Vec::new(),
            retries: 0,
        })
    }
}

fn fetching_folder(prefix: &Name) -> String {
    format!("{FETCHING}{}", &blake3::hash(prefix.value()).to_hex()[..32])
}

#[async_trait]
impl Store for StagedFiles {
    fn describe(&self, key: &str) -> String {
        self.store.describe(key)
    }

    async fn read(&self, key: &str, range: Range<u64>) -> Result<Bytes, StoreError> {
        match self.folder.read(key, range.clone()).await {
            Err(StoreError::Missing(_)) => self.store.read(key, range).await,
            staged => staged,
        }
    }
}

/// Passes on all but the `omitted` bytes.
struct Omitting<'a> {
    out: &'a mut dyn Write,
    omitted: Range<u64>,
    position: u64,
}

impl Write for Omitting<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (_, omitted) = overlap(&self.omitted, self.position, bytes.len());
        self.out.write_all(&bytes[..omitted.start])?;
        self.out.write_all(&bytes[omitted.end..])?;
        self.position += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
