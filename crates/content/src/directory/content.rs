//! The files of a directory, read as one run of bytes.

use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use ndnseal_files::Context;
use ndnseal_files::read::{Links, Stamp, is_absence, open, open_regular, read_fully};

use super::{Entry, EntryKind, Listing};
use crate::ContentError;
use crate::reader::{ContentReader, Wait, await_length, overlap};

/// An empty element that starts a listing for which links were followed. Its type is even, so a
/// reader that does not know it skips it.
pub(super) const FOLLOWED_LINKS: [u8; 2] = [170, 0];

/// What the signer of `listing` did with links.
pub(super) fn links_of(listing: &Listing) -> Links {
    if listing.wire().starts_with(&FOLLOWED_LINKS) { Links::Follow } else { Links::Keep }
}

/// The files under a folder, laid out as a listing says, whatever they hold now.
pub struct DirectoryContent {
    root: PathBuf,
    listing: Listing,
    links: Links,
    device: Option<u64>,
}

impl DirectoryContent {
    /// A link in a file's place counts as no file.
    pub fn new(root: &Path, listing: Listing) -> Self {
        let device = Stamp::at(root).map(|stamp| stamp.identity.device);
        Self { root: root.into(), listing, links: Links::Keep, device }
    }

    /// A link in a file's place is followed, if the listing says that its signer followed links.
    pub(crate) fn as_signed(root: &Path, listing: Listing) -> Self {
        Self { links: links_of(&listing), ..Self::new(root, listing) }
    }

    pub(crate) fn listing(&self) -> &Listing {
        &self.listing
    }

    /// The bytes of the files and the listing together.
    pub fn size(&self) -> u64 {
        self.listing.files_len() + self.listing.wire().len() as u64
    }

    /// The files that hold some of `bytes`, each with its position in the listing.
    pub(crate) fn files_in(&self, bytes: Range<u64>) -> impl Iterator<Item = (usize, Entry)> {
        let positions = self.listing.positions_under(bytes);
        let files = positions.filter(|&position| !self.listing.bytes_of(position).is_empty());
        files.map(|position| (position, self.listing.entry(position)))
    }

    pub(crate) fn path_of(&self, entry: &Entry) -> PathBuf {
        self.root.join(&entry.path)
    }

    /// The first file with some of `bytes` that is missing, or shorter than it is listed.
    fn short_file_in(&self, bytes: Range<u64>) -> Option<Entry> {
        let mut files = self.files_in(bytes).map(|(_, entry)| entry);
        files.find(|entry| Stamp::at(&self.path_of(entry)).is_none_or(|it| it.len < entry.size()))
    }

    pub(super) fn has_its_hash(&self, entry: &Entry) -> io::Result<bool> {
        let (EntryKind::File(hash) | EntryKind::Executable(hash)) = entry.kind else {
            return Ok(true);
        };
        let (file, _) = open_regular(&self.path_of(entry), self.links)?;
        Ok(blake3::Hasher::new().update_reader(file.take(entry.size()))?.finalize() == hash)
    }
}

impl ContentReader for DirectoryContent {
    fn path(&self) -> &Path {
        &self.root
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<bool, ContentError> {
        let mut complete = true;
        for (_, entry) in self.files_in(offset..offset + buffer.len() as u64) {
            let (at, part) = overlap(&entry.bytes, offset, buffer.len());
            let part = &mut buffer[part];
            let path = self.path_of(&entry);
            let read = match open(&path, self.links).and_then(|file| read_fully(&file, at, part)) {
                Err(error) if is_absence(&error) => 0,
                other => other.doing("read", &path)?,
            };
            part[read..].fill(0);
            complete &= read == part.len();
        }
        let (at, part) = overlap(&(self.listing.files_len()..u64::MAX), offset, buffer.len());
        Ok(self.listing.wire().read_at(at, &mut buffer[part])? && complete)
    }

    fn read_shared(&self, bytes: Range<u64>) -> Result<Bytes, ContentError> {
        if bytes == (self.listing.files_len()..self.size()) {
            return Ok(self.listing.wire().clone());
        }
        Wait::Allowed.read_range(self, bytes).map(Bytes::from)
    }

    fn device(&self) -> Option<u64> {
        self.device
    }

    fn refresh(&self, bytes: Range<u64>) {
        if let Some(entry) = self.short_file_in(bytes) {
            await_length(&self.path_of(&entry), entry.size());
        }
    }

    fn culprit(&self, bytes: Range<u64>) -> PathBuf {
        let by_hash = || {
            let mut files: Vec<_> = self.files_in(bytes.clone()).map(|(_, entry)| entry).collect();
            files.sort_by_key(|entry| entry.size());
            // If the others are intact it is the largest, which then need not be hashed.
            let largest = files.pop();
            files.into_iter().find(|entry| !self.has_its_hash(entry).unwrap_or(false)).or(largest)
        };
        let culprit = self.short_file_in(bytes.clone()).or_else(by_hash);
        culprit.map_or_else(|| self.root.clone(), |entry| self.path_of(&entry))
    }
}
