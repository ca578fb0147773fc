//! Content in one file.

use std::fs::File;
use std::path::{Path, PathBuf};

use ndnseal_files::Context;
use ndnseal_files::read::{Identity, Links, Stamp, open_regular, read_cached, read_fully};

use super::{ContentReader, WatchedFile};
use crate::ContentError;

/// A file that stays open, and that is not to be replaced meanwhile.
#[derive(Debug)]
pub struct FileContent {
    file: File,
    path: PathBuf,
    watch: ChangeCheck,
}

#[derive(Debug)]
enum ChangeCheck {
    Nothing,
    /// The path must go on naming this file, which may grow.
    Identity(Identity),
    /// It must be as it was, or longer.
    Appending(Stamp),
    Everything(Stamp),
}

impl FileContent {
    /// Opens a file that should not change from now on.
    pub fn open(path: &Path) -> Result<Self, ContentError> {
        let (file, metadata) = open_regular(path, Links::Follow).doing("read", path)?;
        Ok(Self { file, path: path.into(), watch: ChangeCheck::Everything(Stamp::of(&metadata)) })
    }

    /// Lets the file be appended to.
    pub(crate) fn growing(self) -> Self {
        let ChangeCheck::Everything(stamp) = self.watch else { return self };
        Self { watch: ChangeCheck::Identity(stamp.identity), ..self }
    }

    /// Lets the file be appended to, and tells whether it [has been](ContentReader::has_grown).
    pub(crate) fn appending(self) -> Self {
        let ChangeCheck::Everything(stamp) = self.watch else { return self };
        Self { watch: ChangeCheck::Appending(stamp), ..self }
    }

    /// A file of our own, open already, that `path` describes and need not name.
    pub fn own(file: File, path: &Path) -> Self {
        Self { file, path: path.into(), watch: ChangeCheck::Nothing }
    }

    /// Hands the file over to be served, which does not keep it open.
    pub fn into_watched(self) -> Result<WatchedFile, ContentError> {
        let stamp = match self.watch {
            ChangeCheck::Everything(stamp) => stamp,
            _ => Stamp::of(&self.file.metadata().doing("read", &self.path)?),
        };
        Ok(WatchedFile::new(self.file, self.path, stamp))
    }

    pub(crate) fn file(&self) -> &File {
        &self.file
    }

    /// The file's length now.
    pub fn size(&self) -> Result<u64, ContentError> {
        Ok(self.file.metadata().doing("read", &self.path)?.len())
    }
}

impl ContentReader for FileContent {
    fn path(&self) -> &Path {
        &self.path
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<bool, ContentError> {
        let read = read_fully(&self.file, offset, buffer).doing("read", &self.path)?;
        buffer[read..].fill(0);
        Ok(read == buffer.len())
    }

    fn check_unchanged(&self) -> Result<(), ContentError> {
        let unchanged = match self.watch {
            ChangeCheck::Nothing => true,
            ChangeCheck::Identity(then) => {
                Stamp::at(&self.path).is_some_and(|now| now.identity == then)
            }
            ChangeCheck::Appending(then) => Stamp::at(&self.path) == Some(then) || self.has_grown(),
            ChangeCheck::Everything(then) => Stamp::at(&self.path) == Some(then),
        };
        if unchanged { Ok(()) } else { Err(ContentError::Changed(self.path.clone())) }
    }

    fn has_grown(&self) -> bool {
        let ChangeCheck::Appending(then) = self.watch else { return false };
        Stamp::at(&self.path).is_some_and(|now| now.identity == then.identity && now.len > then.len)
    }

    fn read_cached(&self, offset: u64, buffer: &mut [u8]) -> bool {
        read_cached(&self.file, offset, buffer)
    }
}
