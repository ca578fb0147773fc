//! The files in which a publication's bytes may be found.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use crate::Error;
use crate::error::Context;
use crate::output::is_work_in_progress;
use crate::unix::read::{Links, open_regular};

/// A regular file of an older copy.
#[derive(Clone, Debug)]
pub(super) struct OldFile {
    pub(super) path: PathBuf,
    pub(super) len: u64,
}

impl OldFile {
    pub(super) fn open(&self) -> io::Result<File> {
        open_regular(&self.path, Links::Follow).map(|(file, _)| file)
    }
}

/// All files of some older copies, each of which is a file or a folder.
#[derive(Debug, Default)]
pub(crate) struct OldFiles {
    /// By path.
    pub(super) files: Vec<OldFile>,
    /// The copy that is expected to have things where the publication has them.
    main: Option<PathBuf>,
}

impl OldFiles {
    pub(crate) fn list<'a>(
        main: Option<&'a Path>,
        others: impl Iterator<Item = &'a Path>,
    ) -> Result<Self, Error> {
        let mut files = Vec::new();
        for root in main.into_iter().chain(others) {
            if root.is_dir() {
                root.read_dir().doing("read", root)?;
                add_folder(root, &mut files);
            } else {
                let (_, metadata) = open_regular(root, Links::Follow).doing("read", root)?;
                files.push(OldFile { path: root.into(), len: metadata.len() });
            }
        }
        files.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        files.dedup_by(|a, b| a.path == b.path);
        Ok(Self { files, main: main.map(PathBuf::from) })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    /// The main copy, if that is a file.
    pub(super) fn main_file(&self) -> Option<usize> {
        self.position(self.main.as_ref()?)
    }

    /// The file at `path` within the main copy.
    pub(super) fn at(&self, path: &Path) -> Option<usize> {
        self.position(&self.main.as_ref()?.join(path))
    }

    fn position(&self, path: &Path) -> Option<usize> {
        self.files.binary_search_by(|file| file.path.as_path().cmp(path)).ok()
    }
}

/// What cannot be read is passed over. Links to files count, as in a Hugging Face cache.
fn add_folder(root: &Path, files: &mut Vec<OldFile>) {
    let mut folders = vec![root.to_owned()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let path = entry.path();
            if is_work_in_progress(&entry.file_name()) {
                continue;
            }
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                folders.push(path);
            } else if let Ok(metadata) = path.metadata()
                && metadata.is_file()
                && metadata.len() > 0
            {
                files.push(OldFile { path, len: metadata.len() });
            }
        }
    }
}
