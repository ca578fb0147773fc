//! Content in one file.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::{Source, overlap};
use crate::Error;
use crate::error::Context;
use crate::unix::read::{Links, open_regular};

/// Content in one file.
#[derive(Debug)]
pub(crate) struct FileContent {
    pub(crate) file: File,
    pub(crate) path: PathBuf,
    /// The bytes of the content that the file holds, from its own offset 0.
    pub(crate) window: Range<u64>,
    watch: Watch,
}

#[derive(Debug)]
enum Watch {
    Nothing,
    /// The path must go on naming this file, which may grow.
    Identity(Metadata),
    Everything(Metadata),
}

impl FileContent {
    /// Opens a file that should not change from now on.
    pub(crate) fn open(path: &Path) -> Result<Self, Error> {
        let (file, metadata) = open_regular(path, Links::Follow).doing("read", path)?;
        Ok(Self {
            file,
            path: path.into(),
            window: 0..u64::MAX,
            watch: Watch::Everything(metadata),
        })
    }

    /// Lets the file be appended to.
    pub(crate) fn growing(self) -> Self {
        let Watch::Everything(metadata) = self.watch else { return self };
        Self { watch: Watch::Identity(metadata), ..self }
    }

    /// A file of our own, open already, that `path` describes and need not name.
    pub(crate) fn own(file: File, path: &Path) -> Self {
        Self { file, path: path.into(), window: 0..u64::MAX, watch: Watch::Nothing }
    }

    pub(crate) fn file(&self) -> &File {
        &self.file
    }

    pub(crate) fn len(&self) -> Result<u64, Error> {
        Ok(self.file.metadata().doing("read", &self.path)?.len())
    }
}

impl Source for FileContent {
    fn path(&self) -> &Path {
        &self.path
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<bool, Error> {
        let (at, part) = overlap(&self.window, offset, buffer.len());
        let read =
            read_fully(&self.file, at, &mut buffer[part.clone()]).doing("read", &self.path)?;
        buffer[..part.start].fill(0);
        buffer[part.start + read..].fill(0);
        Ok(read == buffer.len())
    }

    fn check_unchanged(&self) -> Result<(), Error> {
        let identity = |metadata: &Metadata| (metadata.dev(), metadata.ino());
        let state =
            |metadata: &Metadata| (identity(metadata), metadata.len(), metadata.modified().ok());
        let unchanged = match &self.watch {
            Watch::Nothing => true,
            Watch::Identity(then) => {
                fs::metadata(&self.path).is_ok_and(|now| identity(&now) == identity(then))
            }
            Watch::Everything(then) => {
                fs::metadata(&self.path).is_ok_and(|now| state(&now) == state(then))
            }
        };
        if unchanged { Ok(()) } else { Err(Error::Changed(self.path.clone())) }
    }
}

/// Reads until `buffer` is full or the file ends, and returns the count.
pub(crate) fn read_fully(file: &File, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
    let mut filled = 0;
    while filled < buffer.len() {
        match file.read_at(&mut buffer[filled..], offset + filled as u64) {
            Ok(0) => break,
            Ok(read) => filled += read,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(filled)
}
