use std::fs::{self, File, Metadata, OpenOptions, TryLockError};
use std::io::{self, ErrorKind, IoSlice};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;

use super::{Sink, Source, joined, overlap};
use crate::Error;
use crate::error::Context;

/// Content in one file.
#[derive(Debug)]
pub(crate) struct FileContent {
    file: File,
    path: PathBuf,
    /// The bytes of the content that the file holds, from its own offset 0.
    window: Range<u64>,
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
        let (file, metadata) = open_regular(path, OFlags::empty()).doing("read", path)?;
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

    /// Makes the file stand for only these bytes of the content.
    pub(crate) fn holding(self, window: Range<u64>) -> Self {
        Self { window, ..self }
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

impl Sink for FileContent {
    fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<(), Error> {
        let (at, part) = overlap(&self.window, offset, bytes.len());
        self.file.write_all_at(&bytes[part], at).doing("write", &self.path)
    }

    fn write_parts(
        &self,
        offset: u64,
        parts: &[IoSlice<'_>],
        scratch: &mut Vec<u8>,
    ) -> Result<(), Error> {
        let len = parts.iter().map(|part| part.len()).sum();
        let (at, within) = overlap(&self.window, offset, len);
        // The plain path deals with the window's edges and short writes, and names any error.
        if within == (0..len) && rustix::io::pwritev(&self.file, parts, at) == Ok(len) {
            return Ok(());
        }
        self.write_at(offset, joined(parts, scratch))
    }

    fn finish(&self) -> Result<(), Error> {
        self.file.sync_all().doing("write", &self.path)
    }
}

/// Opens a regular file for reading, and does not hang if the path is a FIFO.
pub(crate) fn open_regular(path: &Path, flags: OFlags) -> io::Result<(File, Metadata)> {
    let file = OpenOptions::new()
        .read(true)
        .custom_flags((flags | OFlags::NONBLOCK).bits() as i32)
        .open(path)?;
    let metadata = file.metadata()?;
    if metadata.is_file() {
        Ok((file, metadata))
    } else {
        Err(io::Error::new(ErrorKind::InvalidInput, "it is not a regular file"))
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

/// Opens or creates `path` for this process alone. `guarded` is what a second process is told is busy.
pub(crate) fn lock(path: &Path, guarded: &Path) -> Result<File, Error> {
    loop {
        let mut options = OpenOptions::new();
        options.read(true).write(true).create(true).custom_flags(OFlags::NOFOLLOW.bits() as i32);
        let file = options.open(path).doing("write", path)?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Err(Error::Busy(guarded.into())),
            Err(TryLockError::Error(error)) => return Err(error).doing("lock", path),
        }
        // Its last holder may have removed the file between our opening and locking it.
        if file.metadata().doing("lock", path)?.nlink() > 0 {
            return Ok(file);
        }
    }
}
