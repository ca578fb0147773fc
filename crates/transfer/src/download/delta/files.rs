//! The local files in which a publication's bytes may be found.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use ndnseal_content::reader::ContentReader;
use ndnseal_files::read::{Links, open_regular, paths_within, read_fully};
use ndnseal_files::scratch::is_work_in_progress;
use ndnseal_files::{Context, hash_of};
use ndnseal_security::{Hash, Tree};

use crate::Error;

/// A regular file of an older copy. All that is said of it is only a hint.
#[derive(Clone, Debug)]
pub(crate) struct OldFile {
    pub(super) place: OldFileLocation,
    pub(crate) len: u64,
    /// Its BLAKE3 hash, if that is known already.
    pub(crate) hash: Option<Hash>,
    /// Its path in the older version. It is empty if that version is this one file.
    pub(crate) listed_as: PathBuf,
}

/// Where an [`OldFile`] is.
#[derive(Clone)]
pub(super) enum OldFileLocation {
    Path(PathBuf),
    /// In a repository's version, from this offset of its content.
    Stored(Arc<dyn ContentReader>, u64),
}

/// An [`OldFile`] that can be read.
pub(super) enum OpenFile<'a> {
    Local(File),
    Stored(&'a dyn ContentReader, Range<u64>),
}

impl OldFile {
    /// The file that is these `bytes` of a stored version's `content`.
    pub(crate) fn within(
        content: &Arc<dyn ContentReader>,
        bytes: Range<u64>,
        hash: Option<Hash>,
        listed_as: PathBuf,
    ) -> Self {
        let place = OldFileLocation::Stored(content.clone(), bytes.start);
        Self { place, len: bytes.end - bytes.start, hash, listed_as }
    }

    /// `bytes`, as a file in which nothing is expected to have kept its offset.
    pub(crate) fn in_memory(bytes: &Bytes) -> Self {
        let content: Arc<dyn ContentReader> = Arc::new(bytes.clone());
        Self::within(&content, 0..bytes.len() as u64, None, content.path().into())
    }

    pub(super) fn open(&self) -> io::Result<OpenFile<'_>> {
        Ok(match &self.place {
            OldFileLocation::Path(path) => OpenFile::Local(open_regular(path, Links::Follow)?.0),
            OldFileLocation::Stored(content, start) => {
                OpenFile::Stored(&**content, *start..start + self.len)
            }
        })
    }

    /// Hashes it, if it is a local file.
    pub(super) fn find_hash(&self) -> Option<Hash> {
        let OpenFile::Local(file) = self.open().ok()? else { return None };
        hash_of(&file).ok()
    }
}

impl OpenFile<'_> {
    /// Fills as much of `buffer` as it has from `offset`, and returns how much that is.
    pub(super) fn read_at(&self, offset: u64, buffer: &mut [u8]) -> usize {
        match self {
            Self::Local(file) => read_fully(file, offset, buffer).unwrap_or(0),
            Self::Stored(content, bytes) => {
                let start = bytes.start + offset;
                let len = bytes.end.saturating_sub(start).min(buffer.len() as u64) as usize;
                content.read_at(start, &mut buffer[..len]).map_or(0, |_| len)
            }
        }
    }
}

impl std::fmt::Debug for OldFileLocation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Path(path) => path.fmt(f),
            Self::Stored(content, start) => (content.path(), start).fmt(f),
        }
    }
}

/// The files of some older copies, those of the likeliest copy first.
#[derive(Debug, Default)]
pub(crate) struct OldFiles {
    pub(super) files: Vec<OldFile>,
    /// What is known already of the first file's tree.
    pub(super) hashes: Option<Hashes>,
}

#[derive(Debug)]
pub(super) enum Hashes {
    Leaves(Vec<Hash>),
    /// A repository's, which may lack its leaves.
    Tree(Tree),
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

    /// One `file`, which has this `tree`.
    pub(crate) fn with_tree(file: OldFile, tree: Tree) -> Self {
        Self { files: vec![file], hashes: Some(Hashes::Tree(tree)) }
    }

    /// Puts the file at `path` first.
    pub(crate) fn prepend_file(&mut self, path: &Path, leaves: Option<Vec<Hash>>) {
        let files = files_under(path);
        self.hashes = leaves.filter(|_| !files.is_empty()).map(Hashes::Leaves);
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
        Self { files: files.into_iter().collect(), hashes: None }
    }
}

/// `root` or the files in it, if they are not empty. What cannot be read is passed over. Links to
/// files count, as in a Hugging Face cache.
fn files_under(root: &Path) -> Vec<OldFile> {
    let file = |path: PathBuf, listed_as: PathBuf| {
        let found = path.metadata().ok().filter(|found| found.is_file() && found.len() > 0)?;
        Some(OldFile {
            place: OldFileLocation::Path(path),
            len: found.len(),
            hash: None,
            listed_as,
        })
    };
    let mut files = Vec::from_iter(file(root.into(), PathBuf::new()));
    let within = paths_within(root, |path| !path.file_name().is_some_and(is_work_in_progress));
    let within = within.into_iter().filter(|(_, is_folder)| !is_folder);
    files.extend(within.filter_map(|(path, _)| file(root.join(&path), path)));
    files.sort_unstable_by(|a, b| a.listed_as.cmp(&b.listed_as));
    files
}
