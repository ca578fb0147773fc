//! The files of a directory, read as one run of bytes.

use std::fs::{File, OpenOptions};
use std::io;
use std::ops::Range;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rayon::prelude::*;
use rustix::fs::OFlags;
use rustix::io::Errno;

use super::Listing;
use crate::Error;
use crate::error::Context;
use crate::storage::{Source, overlap, read_fully};

/// The files under a folder, laid out as a listing says, whatever they hold now.
#[derive(Debug)]
pub(crate) struct DirectoryContent {
    root: PathBuf,
    listing: Listing,
}

impl DirectoryContent {
    pub(crate) fn new(root: &Path, listing: Listing) -> Self {
        Self { root: root.into(), listing }
    }

    /// Refuses a directory in which a listed file was written after `since`.
    pub(crate) fn check_untouched(&self, since: SystemTime) -> Result<(), Error> {
        let until = SystemTime::now();
        self.listing.entries().par_iter().filter(|entry| entry.size() > 0).try_for_each(|entry| {
            let path = self.root.join(&entry.path);
            let metadata = path.symlink_metadata().doing("read", &path)?;
            let touched = metadata.modified().is_ok_and(|at| since < at && at <= until);
            if touched || metadata.len() != entry.size() {
                Err(Error::Changed(path))
            } else {
                Ok(())
            }
        })
    }

    /// The files under a buffer of `len` bytes at `offset`: for each, its path, the
    /// offset in it, and the part of the buffer.
    fn files_under(
        &self,
        offset: u64,
        len: usize,
    ) -> impl Iterator<Item = (PathBuf, u64, Range<usize>)> {
        let entries = self.listing.entries();
        let first = entries.partition_point(|entry| entry.bytes.end <= offset);
        let under = entries[first..]
            .iter()
            .take_while(move |entry| entry.bytes.start < offset + len as u64);
        under.filter(|entry| entry.size() > 0).map(move |entry| {
            let (at, part) = overlap(&entry.bytes, offset, len);
            (self.root.join(&entry.path), at, part)
        })
    }
}

impl Source for DirectoryContent {
    fn path(&self) -> &Path {
        &self.root
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<bool, Error> {
        let mut complete = true;
        for (path, at, part) in self.files_under(offset, buffer.len()) {
            let part = &mut buffer[part];
            let read = match open(&path, OpenOptions::new().read(true))
                .and_then(|file| read_fully(&file, at, part))
            {
                Err(error) if is_absence(&error) => 0,
                other => other.doing("read", &path)?,
            };
            part[read..].fill(0);
            complete &= read == part.len();
        }
        let (at, part) = overlap(&(self.listing.files_len()..u64::MAX), offset, buffer.len());
        Ok(self.listing.wire().read_at(at, &mut buffer[part])? && complete)
    }
}

/// Neither follows a link nor waits on a FIFO that has taken a file's place.
fn open(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    options.custom_flags((OFlags::NOFOLLOW | OFlags::NONBLOCK).bits() as i32).open(path)
}

/// Whether the error says that no regular file is there.
fn is_absence(error: &io::Error) -> bool {
    let absent =
        [Errno::NOENT, Errno::NOTDIR, Errno::ISDIR, Errno::LOOP, Errno::SPIPE, Errno::NXIO];
    Errno::from_io_error(error).is_some_and(|errno| absent.contains(&errno))
}
