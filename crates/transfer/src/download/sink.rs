//! Writing fetched content to a file or a folder.

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, IoSlice};
use std::ops::Range;
use std::os::unix::fs::{FileExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use rustix::fs::OFlags;

use crate::directory::{DirectoryContent, Found, walk};
use crate::error::Context;
use crate::storage::{FileContent, Source, overlap};
use crate::{Entry, EntryKind, Error, Listing};

/// Content that is being fetched. Bytes that were not asked for are dropped.
pub(crate) trait Sink: Source {
    fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<(), Error>;

    /// Writes `parts` end to end. `scratch` is for joining them, where that is needed.
    fn write_parts(
        &self,
        offset: u64,
        parts: &[IoSlice<'_>],
        scratch: &mut Vec<u8>,
    ) -> Result<(), Error> {
        self.write_at(offset, joined(parts, scratch))
    }

    /// Finishes the content and makes it durable.
    fn finish(&self) -> Result<(), Error>;
}

fn joined<'a>(parts: &[IoSlice<'_>], scratch: &'a mut Vec<u8>) -> &'a [u8] {
    scratch.clear();
    parts.iter().for_each(|part| scratch.extend_from_slice(part));
    scratch
}

impl FileContent {
    /// Makes the file stand for only these bytes of the content.
    pub(crate) fn holding(mut self, window: Range<u64>) -> Self {
        self.window = window;
        self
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

/// A folder that is being filled as a listing says.
pub(crate) struct DirectorySink {
    root: PathBuf,
    listing: Listing,
    /// For each entry, whether it is wanted.
    chosen: Vec<bool>,
    content: DirectoryContent,
}

impl DirectorySink {
    pub(crate) fn new(root: &Path, listing: Listing) -> Self {
        let content = DirectoryContent::new(root, listing.clone());
        Self { root: root.into(), chosen: vec![true; listing.entries().len()], listing, content }
    }

    /// Keeps only `paths`, what is under them, and the folders above them. None means all.
    pub(crate) fn only(mut self, paths: &[PathBuf]) -> Result<Self, Error> {
        self.chosen.fill(paths.is_empty());
        for given in paths {
            let path: PathBuf = given
                .components()
                .filter(|step| {
                    !matches!(step, std::path::Component::CurDir | std::path::Component::RootDir)
                })
                .collect();
            let absent = || {
                Error::Usage(format!("the directory has no {given:?}; list it to see what it has"))
            };
            let first = self.listing.position(&path).ok_or_else(absent)?;
            let count = self.listing.entries()[first..]
                .iter()
                .take_while(|entry| entry.path.starts_with(&path))
                .count();
            self.chosen[first..first + count].fill(true);
            path.ancestors()
                .filter_map(|folder| self.listing.position(folder))
                .for_each(|folder| self.chosen[folder] = true);
        }
        Ok(self)
    }

    /// The bytes of the content that each chosen entry holds, in order.
    pub(crate) fn chosen_bytes(&self) -> impl Iterator<Item = Range<u64>> {
        self.chosen_entries().map(|entry| entry.bytes.clone())
    }

    /// Makes the folder hold the chosen folders and files and nothing else, keeping what fits.
    ///
    /// Links come last, in [`finish`](Sink::finish), so nothing is ever written through one. Each
    /// path is created exclusively, so two that this file system takes for one are an error.
    pub(crate) fn prepare(&self) -> Result<(), Error> {
        if !self.root.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
            fs::create_dir(&self.root).doing("create", &self.root)?;
        }
        let mut missing = self.chosen.clone();
        for found in walk(&self.root, &[])?.iter().rev() {
            match self
                .listing
                .position(&found.0)
                .filter(|&position| missing[position] && self.fits(found, position))
            {
                Some(position) => missing[position] = false,
                None => {
                    let path = self.root.join(&found.0);
                    if found.1.is_dir() { fs::remove_dir(&path) } else { fs::remove_file(&path) }
                        .doing("remove", &path)?;
                }
            }
        }
        let missing = self
            .listing
            .entries()
            .iter()
            .zip(missing)
            .filter_map(|(entry, missing)| missing.then_some(entry));
        let (folders, files): (Vec<_>, Vec<_>) = missing
            .filter(|entry| !matches!(entry.kind, EntryKind::Link(_)))
            .partition(|entry| entry.kind == EntryKind::Folder);
        folders.into_iter().try_for_each(|entry| self.create(entry))?;
        files.into_par_iter().try_for_each(|entry| self.create(entry))
    }

    fn chosen_entries(&self) -> impl Iterator<Item = &Entry> {
        self.listing
            .entries()
            .iter()
            .zip(&self.chosen)
            .filter_map(|(entry, chosen)| chosen.then_some(entry))
    }

    fn fits(&self, (path, kind): &Found, position: usize) -> bool {
        let entry = &self.listing.entries()[position];
        let file_fits = |executable| {
            let fits = |metadata: fs::Metadata| {
                metadata.len() <= entry.size()
                    && (metadata.permissions().mode() & 0o100 != 0) == executable
            };
            kind.is_file() && self.root.join(path).symlink_metadata().is_ok_and(fits)
        };
        match entry.kind {
            EntryKind::Folder => kind.is_dir(),
            EntryKind::File(_) => file_fits(false),
            EntryKind::Executable(_) => file_fits(true),
            EntryKind::Link(_) => false,
        }
    }

    fn create(&self, entry: &Entry) -> Result<(), Error> {
        let path = self.root.join(&entry.path);
        let file =
            |mode| OpenOptions::new().write(true).create_new(true).mode(mode).open(&path).map(drop);
        let created = match &entry.kind {
            EntryKind::Folder => fs::create_dir(&path),
            EntryKind::File(_) => file(0o666),
            EntryKind::Executable(_) => file(0o777),
            EntryKind::Link(target) => std::os::unix::fs::symlink(target, &path),
        };
        match created {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Err(Error::BadListing(
                format!("{:?} collides with another path on this file system", entry.path),
            )),
            other => other.doing("create", &path),
        }
    }

    /// The files under a buffer of `len` bytes at `offset`: for each, its path if it is chosen, the
    /// offset in it, and the part of the buffer.
    fn files_under(
        &self,
        offset: u64,
        len: usize,
    ) -> impl Iterator<Item = (Option<PathBuf>, u64, Range<usize>)> {
        let entries = self.listing.entries();
        let first = entries.partition_point(|entry| entry.bytes.end <= offset);
        let under = entries[first..]
            .iter()
            .zip(&self.chosen[first..])
            .take_while(move |(entry, _)| entry.bytes.start < offset + len as u64);
        under.filter(|(entry, _)| entry.size() > 0).map(move |(entry, chosen)| {
            let (at, part) = overlap(&entry.bytes, offset, len);
            (chosen.then(|| self.root.join(&entry.path)), at, part)
        })
    }
}

impl Source for DirectorySink {
    fn path(&self) -> &Path {
        &self.root
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<bool, Error> {
        self.content.read_at(offset, buffer)
    }
}

impl Sink for DirectorySink {
    fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<(), Error> {
        self.files_under(offset, bytes.len()).try_for_each(|(path, at, part)| {
            let Some(path) = path else { return Ok(()) };
            open(&path, OpenOptions::new().write(true))
                .and_then(|file| file.write_all_at(&bytes[part], at))
                .doing("write", &path)
        })
    }

    fn finish(&self) -> Result<(), Error> {
        self.chosen_entries()
            .filter(|entry| matches!(entry.kind, EntryKind::Link(_)))
            .try_for_each(|entry| self.create(entry))?;
        // One call for the whole file system is far cheaper than one for each file.
        #[cfg(target_os = "linux")]
        File::open(&self.root)
            .and_then(|root| Ok(rustix::fs::syncfs(root)?))
            .doing("write", &self.root)?;
        #[cfg(not(target_os = "linux"))]
        rustix::fs::sync();
        Ok(())
    }
}

/// Neither follows a link nor waits on a FIFO that has taken a file's place.
fn open(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    options.custom_flags((OFlags::NOFOLLOW | OFlags::NONBLOCK).bits() as i32).open(path)
}
