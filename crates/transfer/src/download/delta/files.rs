//! The local files in which a publication's bytes may be found.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use ndnseal_security::Hash;

use crate::Error;
use crate::error::Context;
use crate::output::is_work_in_progress;
use crate::unix::read::{Links, open_regular};

/// A regular file of an older copy. All that is said of it is only a hint.
#[derive(Clone, Debug)]
pub(crate) struct OldFile {
    pub(crate) path: PathBuf,
    pub(crate) len: u64,
    /// Its BLAKE3 hash, if that is known already.
    pub(crate) hash: Option<Hash>,
    /// Its path in the older version. It is empty if that version is this one file.
    pub(crate) listed_as: PathBuf,
}

impl OldFile {
    /// The file at `path`, as one in which nothing is expected to have kept its offset.
    pub(crate) fn at(path: &Path) -> Option<Self> {
        let len = path.metadata().ok()?.len();
        Some(Self { path: path.into(), len, hash: None, listed_as: path.into() })
    }

    pub(super) fn open(&self) -> io::Result<File> {
        open_regular(&self.path, Links::Follow).map(|(file, _)| file)
    }
}

/// The files of some older copies, those of the likeliest copy first.
#[derive(Debug, Default)]
pub(crate) struct OldFiles {
    pub(super) files: Vec<OldFile>,
    /// The leaves of the first file, if they are known already.
    pub(super) leaves: Option<Vec<Hash>>,
}

impl OldFiles {
    /// Those of `copies`, each of which is a file or a folder.
    pub(crate) fn list(copies: &[PathBuf]) -> Result<Self, Error> {
        let mut files = Vec::new();
        for root in copies {
            if root.is_dir() {
                root.read_dir().doing("read", root)?;
            } else {
                open_regular(root, Links::Follow).doing("read", root)?;
            }
            files.extend(files_under(root));
        }
        Ok(files.into_iter().collect())
    }

    /// Puts the file at `path` first.
    pub(crate) fn prepend_file(&mut self, path: &Path, leaves: Option<Vec<Hash>>) {
        let files = files_under(path);
        self.leaves = leaves.filter(|_| !files.is_empty());
        self.files.splice(..0, files);
    }

    /// Puts the files of the folder `root` first. `hash_at` knows some of their hashes.
    pub(crate) fn prepend_folder(&mut self, root: &Path, hash_at: impl Fn(&Path) -> Option<Hash>) {
        let files = files_under(root).into_iter();
        let files = files.map(|file| OldFile { hash: hash_at(&file.listed_as), ..file });
        self.files.splice(..0, files);
    }
}

impl FromIterator<OldFile> for OldFiles {
    fn from_iter<I: IntoIterator<Item = OldFile>>(files: I) -> Self {
        Self { files: files.into_iter().collect(), leaves: None }
    }
}

/// `root` or the files in it, if they are not empty. What cannot be read is passed over. Links to
/// files count, as in a Hugging Face cache.
fn files_under(root: &Path) -> Vec<OldFile> {
    let file = |path: PathBuf, listed_as: PathBuf| {
        let found = path.metadata().ok().filter(|found| found.is_file() && found.len() > 0)?;
        Some(OldFile { path, len: found.len(), hash: None, listed_as })
    };
    let mut files = Vec::from_iter(file(root.into(), PathBuf::new()));
    let mut folders = vec![PathBuf::new()];
    while let Some(folder) = folders.pop() {
        let entries = fs::read_dir(root.join(&folder)).into_iter().flatten().flatten();
        for entry in entries.filter(|entry| !is_work_in_progress(&entry.file_name())) {
            let within = folder.join(entry.file_name());
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                folders.push(within);
            } else {
                files.extend(file(entry.path(), within));
            }
        }
    }
    files.sort_unstable_by(|a, b| a.listed_as.cmp(&b.listed_as));
    files
}
