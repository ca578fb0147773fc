//! One file that stands for some bytes of the plaintext.

use std::fs::File;
use std::io::IoSlice;
use std::ops::Range;
use std::path::{Path, PathBuf};

use ndnseal_content::reader::{ContentReader, overlap};
use ndnseal_files::Context;
use ndnseal_files::read::read_fully;
use ndnseal_files::sparse::write_sparse;
use ndnseal_files::write::write_slices_at;

use crate::{ContentError, Error};

/// A file whose offset 0 is the first of `bytes`. Outside them, it reads zeros and drops writes.
#[derive(Debug)]
pub(crate) struct FileSlice {
    file: File,
    shown: PathBuf,
    bytes: Range<u64>,
}

impl FileSlice {
    /// Errors name `shown`.
    pub(crate) fn new(file: File, shown: &Path, bytes: Range<u64>) -> Self {
        Self { file, shown: shown.into(), bytes }
    }

    pub(crate) fn len(&self) -> Result<u64, Error> {
        Ok(self.file.metadata().doing("read", &self.shown)?.len())
    }

    pub(crate) fn file(&self) -> &File {
        &self.file
    }

    pub(crate) fn set_len(&self, len: u64) -> Result<(), Error> {
        if self.len()? == len {
            Ok(())
        } else {
            Ok(self.file.set_len(len).doing("write", &self.shown)?)
        }
    }

    pub(crate) fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<(), Error> {
        let slices = [IoSlice::new(bytes)];
        let (at, within) = cut(&self.bytes, offset, &slices);
        Ok(write_slices_at(&self.file, at, &within).doing("write", &self.shown)?)
    }

    /// Leaves holes for zeros, so the file has its whole length only after [`extend`](Self::extend).
    pub(super) fn write_sparse(&self, offset: u64, slices: &[IoSlice<'_>]) -> Result<(), Error> {
        let (at, within) = cut(&self.bytes, offset, slices);
        Ok(write_sparse(&self.file, at, &within).map(drop).doing("write", &self.shown)?)
    }

    /// Gives the file its whole length, which it lacks if it ends in zeros that were never written.
    pub(super) fn extend(&self) -> Result<(), Error> {
        self.set_len(self.bytes.end - self.bytes.start)
    }
}

impl ContentReader for FileSlice {
    fn path(&self) -> &Path {
        &self.shown
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<bool, ContentError> {
        let (at, part) = overlap(&self.bytes, offset, buffer.len());
        let read =
            read_fully(&self.file, at, &mut buffer[part.clone()]).doing("read", &self.shown)?;
        buffer[..part.start].fill(0);
        buffer[part.start + read..].fill(0);
        Ok(read == buffer.len())
    }
}

/// What `slices`, end to end from `offset`, have of `window`, and where in the window that starts.
pub(super) fn cut<'a>(
    window: &Range<u64>,
    offset: u64,
    slices: &'a [IoSlice<'_>],
) -> (u64, Vec<IoSlice<'a>>) {
    let mut within = Vec::new();
    let mut position = offset;
    for slice in slices {
        let (_, part) = overlap(window, position, slice.len());
        if !part.is_empty() {
            within.push(IoSlice::new(&slice[part]));
        }
        position += slice.len() as u64;
    }
    (offset.saturating_sub(window.start), within)
}
