//! Where a repository keeps what. `docs/format.md` describes it.

use std::fmt::Debug;
use std::fs::{self, File};
use std::io::{ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use ndnseal_security::Hash;

use super::RepositoryError;
use crate::Error;
use crate::error::Context;
use crate::storage::{Lock, lock, sync_folder};
use crate::unix::read::{Links, is_absence, open_regular};
use crate::unix::write::sync;

/// The version of the layout, and of every file in it that states one.
pub(super) const FORMAT: u32 = 1;

/// Above the longest index file, node and certificate.
pub(super) const MAX_SMALL_LEN: u64 = 68 << 10;

pub(super) const INDEX: &str = "index";
const WORK: &str = "work";
const LOCK_POLL: Duration = Duration::from_millis(5);
/// A commit takes milliseconds, so a wait of this many polls is worth explaining.
const POLLS_BEFORE_WARNING: u64 = 2000;

/// The folder of a repository.
#[derive(Clone, Debug)]
pub(super) struct Layout {
    root: PathBuf,
    /// Whether a vacant folder counts as an empty repository.
    pub(super) may_be_vacant: bool,
    /// Set if the folder is on no disk of ours. Its paths are then only for messages.
    pub(super) carrier: Option<Arc<dyn Carrier>>,
}

/// What brings the files of a repository from elsewhere. Its calls block.
pub(super) trait Carrier: Debug + Send + Sync {
    fn index(&self) -> Result<Bytes, Error>;

    /// A node or a certificate.
    fn small_file(&self, area: Area, id: &Hash) -> Result<Bytes, Error>;

    /// The first `len` bytes of a file, or all that it has.
    fn start_of(&self, area: Area, id: &Hash, len: u64) -> Result<Bytes, Error>;

    /// Offers the bytes of a small file, which then need not be brought.
    fn keep(&self, wire: &Bytes);
}

/// A folder of files that are named by their BLAKE3 hash, and so never change.
///
/// The order is that in which they must appear: each refers only to those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Area {
    /// Files, ciphertexts and certificates.
    Objects,
    Versions,
    /// The parts of the index below its root.
    Nodes,
}

/// The right to change the index and to delete files. Readers need none.
#[derive(Debug)]
pub(super) struct WriteLock {
    _lock: Lock,
    /// Where its holder builds a file.
    draft: PathBuf,
}

impl Area {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Objects => "objects",
            Self::Versions => "versions",
            Self::Nodes => "nodes",
        }
    }

    /// The path of the file `id` within a repository.
    pub(super) fn file(self, id: &Hash) -> String {
        let name = hex(id);
        format!("{}/{}/{name}", self.name(), &name[..2])
    }
}

impl Layout {
    pub(super) fn new(root: &Path) -> Self {
        Self { root: root.into(), may_be_vacant: false, carrier: None }
    }

    pub(super) fn early(root: &Path) -> Self {
        Self { may_be_vacant: true, ..Self::new(root) }
    }

    pub(super) fn root(&self) -> &Path {
        &self.root
    }

    pub(super) fn index(&self) -> PathBuf {
        self.root.join(INDEX)
    }

    /// Locks and unfinished files, which a copy of the repository does not need.
    pub(super) fn work(&self) -> PathBuf {
        self.root.join(WORK)
    }

    pub(super) fn folder(&self, area: Area) -> PathBuf {
        self.root.join(area.name())
    }

    pub(super) fn path(&self, area: Area, id: &Hash) -> PathBuf {
        self.root.join(area.file(id))
    }

    /// The index file. It is empty if there is none.
    pub(super) fn read_index(&self) -> Result<Bytes, Error> {
        match &self.carrier {
            Some(carrier) => carrier.index(),
            None => Ok(read_bounded(&self.index())?.unwrap_or_default()),
        }
    }

    /// A node or a certificate. `None` if it is missing or damaged.
    pub(super) fn read_small(&self, area: Area, id: &Hash) -> Result<Option<Bytes>, Error> {
        let wire = match &self.carrier {
            Some(carrier) => Some(carrier.small_file(area, id)?),
            None => read_bounded(&self.path(area, id))?,
        };
        Ok(wire.filter(|wire| blake3::hash(wire) == *id))
    }

    /// Whether anything was ever stored here, whatever has become of the index.
    pub(super) fn has_versions(&self) -> bool {
        let has = |area| self.carrier.is_none() && self.folder(area).is_dir();
        has(Area::Versions) && has(Area::Objects)
    }

    /// Whether the folder holds nothing but what a new volume, or an interrupted start, leaves.
    pub(super) fn is_vacant(&self) -> Result<bool, Error> {
        for entry in fs::read_dir(&self.root).doing("read", &self.root)? {
            let name = entry.doing("read", &self.root)?.file_name();
            let is_ours = name == WORK && self.work_is_only_locks();
            if !is_ours && name != "lost+found" {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The files of `area`, in no order. Those that are not named as ours are left out.
    pub(super) fn ids(&self, area: Area) -> Result<Vec<Hash>, Error> {
        let mut ids = Vec::new();
        for shard in entries(&self.folder(area))?.iter().filter(|shard| shard.is_dir()) {
            for path in entries(shard)? {
                let name = path.file_name().unwrap_or_default().as_encoded_bytes();
                let id = blake3::Hash::from_hex(name).ok().map(Hash::from);
                ids.extend(id.filter(|id| self.path(area, id) == path));
            }
        }
        Ok(ids)
    }

    /// Waits for any other writer.
    pub(super) fn lock(&self) -> Result<WriteLock, Error> {
        let work = self.work();
        fs::create_dir_all(&work).doing("write in", &self.root)?;
        let mut polls = 0;
        loop {
            match lock(&work.join("lock"), &self.root) {
                Err(Error::Busy(_)) => std::thread::sleep(LOCK_POLL),
                other => return Ok(WriteLock { _lock: other?, draft: work.join("draft") }),
            }
            polls += 1;
            if polls == POLLS_BEFORE_WARNING {
                tracing::warn!("waiting for another process that is changing {:?}", self.root);
            }
        }
    }

    fn work_is_only_locks(&self) -> bool {
        let is_ours =
            |path: &PathBuf| path.file_stem().is_some_and(|it| it == "lock" || it == "draft");
        entries(&self.work()).is_ok_and(|paths| paths.iter().all(is_ours))
    }
}

impl WriteLock {
    /// Puts `bytes` at `path` in one step, and durably.
    pub(super) fn write(&self, path: &Path, bytes: &[u8]) -> Result<(), Error> {
        let mut file = create_afresh(&self.draft)?;
        file.write_all(bytes).doing("write", path)?;
        sync(&file).doing("write", path)?;
        drop(file);
        move_into_place(&self.draft, path)?;
        sync_folder(path);
        Ok(())
    }
}

/// Creates `path` in place of whatever has that name, and writes through no link.
pub(super) fn create_afresh(path: &Path) -> Result<File, Error> {
    remove(path)?;
    File::create_new(path).doing("write", path)
}

/// Renames `from` to `to`, whose folders are made if need be.
pub(super) fn move_into_place(from: &Path, to: &Path) -> Result<(), Error> {
    if let Some(folder) = to.parent().filter(|folder| !folder.is_dir()) {
        fs::create_dir_all(folder).doing("write", to)?;
        for made in folder.ancestors().take(2) {
            sync_folder(made);
        }
    }
    fs::rename(from, to).doing("write", to)
}

/// Removes the file or folder at `path`, if there is one.
pub(super) fn remove(path: &Path) -> Result<(), Error> {
    let Ok(found) = path.symlink_metadata() else { return Ok(()) };
    match if found.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) } {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        other => other.doing("remove", path),
    }
}

/// The paths in `folder`. One that does not exist has none.
pub(super) fn entries(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        other => {
            let entries = other.doing("read", folder)?;
            entries.map(|entry| Ok(entry.doing("read", folder)?.path())).collect()
        }
    }
}

/// The start of the file at `path`: all of it, if it is no longer than an index file or a packet.
fn read_bounded(path: &Path) -> Result<Option<Bytes>, Error> {
    let (file, metadata) = match open_regular(path, Links::Follow) {
        Err(error) if is_absence(&error) || path.is_dir() => return Ok(None),
        other => other.doing("read", path)?,
    };
    let mut bytes = Vec::with_capacity(metadata.len().min(MAX_SMALL_LEN) as usize);
    file.take(MAX_SMALL_LEN).read_to_end(&mut bytes).doing("read", path)?;
    Ok(Some(bytes.into()))
}

/// The BLAKE3 hash of the file at `path`, if there is one that can be read.
pub(super) fn hash_of(path: &Path) -> Option<Hash> {
    let (file, _) = open_regular(path, Links::Follow).ok()?;
    Some(blake3::Hasher::new().update_reader(file).ok()?.finalize().into())
}

pub(super) fn hex(id: &Hash) -> String {
    blake3::Hash::from(*id).to_string()
}

/// A magic number, followed by the format.
pub(super) fn preamble(magic: &[u8; 8]) -> Vec<u8> {
    [&magic[..], &FORMAT.to_be_bytes()].concat()
}

/// What follows the preamble in `bytes`, which are from `path`. `None` if they have none.
pub(super) fn after_preamble<'a>(
    bytes: &'a [u8],
    magic: &[u8; 8],
    path: &Path,
) -> Result<Option<&'a [u8]>, RepositoryError> {
    let Some((format, rest)) = bytes.strip_prefix(magic).and_then(<[u8]>::split_first_chunk) else {
        return Ok(None);
    };
    match u32::from_be_bytes(*format) {
        0 => Ok(None),
        FORMAT => Ok(Some(rest)),
        format => Err(RepositoryError::LaterFormat { path: path.into(), format }),
    }
}
