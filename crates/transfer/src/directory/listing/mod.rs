//! What a published directory holds.

mod names;
mod wire;

use std::ffi::OsString;
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use bytes::{Bytes, BytesMut};
use ndnseal_security::{Hash, Manifest};

pub(super) use self::wire::{put_entry, put_exclusions};
use crate::{Error, PublishError};

/// About three million entries. A listing is held in memory.
pub(super) const MAX_LISTING_LEN: u64 = 256 << 20;

/// What a published directory holds. Every path in it is relative, distinct, and inside the directory.
///
/// Cloning it is cheap.
#[derive(Clone, Debug)]
pub struct Listing(Arc<Inner>);

#[derive(Clone, Debug)]
struct Inner {
    index: wire::Index,
    /// Made only for a caller who asks for a slice of them.
    entries: OnceLock<Vec<Entry>>,
    excludes: Vec<String>,
    wire: Bytes,
}

/// One path of a [`Listing`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// The path within the directory. It comes from the network: escape it before printing it.
    pub path: PathBuf,
    /// What is there.
    pub kind: EntryKind,
    /// Where its bytes are in the publication's content; empty for all but files.
    pub bytes: Range<u64>,
}

/// What an [`Entry`] is.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EntryKind {
    /// A folder.
    Folder,
    /// A file with this BLAKE3 hash.
    File(Hash),
    /// An executable file with this BLAKE3 hash.
    Executable(Hash),
    /// A symbolic link with this target, which cannot lead out of the directory.
    Link(PathBuf),
}

impl Entry {
    /// The size of a file in bytes.
    pub fn size(&self) -> u64 {
        self.bytes.end - self.bytes.start
    }

    /// The BLAKE3 hash of a file.
    pub fn hash(&self) -> Option<&Hash> {
        match &self.kind {
            EntryKind::File(hash) | EntryKind::Executable(hash) => Some(hash),
            EntryKind::Folder | EntryKind::Link(_) => None,
        }
    }
}

impl Listing {
    /// Reads a listing, and refuses any that could write outside its folder or to one path twice.
    pub fn decode(wire: Bytes) -> Result<Self, Error> {
        Self::from_wire(wire).map_err(Error::BadListing)
    }

    /// The entries, each folder before what it holds.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Entry> + ExactSizeIterator + Clone {
        (0..self.len()).map(|position| self.entry(position))
    }

    /// As [`iter`](Self::iter), all at once, which takes about twice the listing's own memory.
    pub fn entries(&self) -> &[Entry] {
        self.0.entries.get_or_init(|| self.iter().collect())
    }

    /// The entry at `path`, following links as a file system would. The top has the empty path.
    pub fn resolve(&self, path: &Path) -> Option<Entry> {
        /// Linux's limit.
        const MAX_LINKS: usize = 40;
        let reversed = |path: &Path| path.iter().rev().map(OsString::from).collect::<Vec<_>>();
        let mut steps = reversed(path);
        let mut resolved = PathBuf::new();
        let mut links = 0;
        while let Some(step) = steps.pop() {
            if step == ".." {
                resolved.pop();
            } else if step != "." {
                resolved.push(step);
                if let EntryKind::Link(target) = self.find(&resolved)?.kind {
                    links += 1;
                    if links > MAX_LINKS {
                        return None;
                    }
                    resolved.pop();
                    steps.extend(reversed(&target));
                }
            }
        }
        if resolved.as_os_str().is_empty() {
            return Some(Entry { path: resolved, kind: EntryKind::Folder, bytes: 0..0 });
        }
        self.find(&resolved)
    }

    /// The entries directly in `folder`, where the empty path is the top. Links are not followed.
    pub fn children(&self, folder: &Path) -> impl Iterator<Item = Entry> {
        let first = self.position(folder).map_or(0, |position| position + 1);
        let entries = (first..self.len()).map(|position| self.entry(position));
        let under = entries.take_while(move |entry| entry.path.starts_with(folder));
        under.filter(move |entry| entry.path.parent() == Some(folder))
    }

    pub(crate) fn len(&self) -> usize {
        self.0.index.offsets.len()
    }

    pub(crate) fn entry(&self, position: usize) -> Entry {
        let (path, kind) = wire::entry_at(self.wire(), self.0.index.offsets[position]);
        Entry { path: path.into(), kind, bytes: self.bytes_of(position) }
    }

    pub(crate) fn bytes_of(&self, position: usize) -> Range<u64> {
        let ends = &self.0.index.ends;
        position.checked_sub(1).map_or(0, |before| ends[before])..ends[position]
    }

    /// The entries that hold any of `bytes`, with the empty ones among them.
    pub(crate) fn positions_under(&self, bytes: Range<u64>) -> Range<usize> {
        let ends = &self.0.index.ends;
        let first = ends.partition_point(|&end| end <= bytes.start);
        let last = ends.partition_point(|&end| end < bytes.end);
        if bytes.is_empty() { first..first } else { first..self.len().min(last + 1) }
    }

    /// Checks a listing that is to be published, as a consumer would.
    pub(crate) fn encoded(wire: Bytes) -> Result<Self, Error> {
        Self::from_wire(wire).map_err(|problem| PublishError::Unlistable { problem }.into())
    }

    /// Takes from `hashes` one for each entry. It copies nothing unless the listing is shared.
    pub(crate) fn with_hashes(self, mut hashes: impl Read) -> io::Result<Self> {
        let Inner { index, excludes, wire, .. } = Arc::unwrap_or_clone(self.0);
        let mut wire = BytesMut::from(wire);
        let mut hash = Hash::default();
        for &offset in &index.offsets {
            hashes.read_exact(&mut hash)?;
            wire::set_hash(&mut wire, offset, &hash);
        }
        Ok(Self(Arc::new(Inner { index, entries: OnceLock::new(), excludes, wire: wire.freeze() })))
    }

    /// Refuses a listing of `len` bytes that would be too large to hold.
    pub(crate) fn check_len(len: u64) -> Result<(), Error> {
        check_len(len).map_err(Error::BadListing)
    }

    /// Reads the listing that follows `files_len` bytes of files.
    pub(crate) fn after_files(files_len: u64, wire: Bytes) -> Result<Self, Error> {
        let listing = Self::decode(wire)?;
        if listing.files_len() != files_len {
            return Err(Error::BadListing("its sizes do not add up to the signed length".into()));
        }
        Ok(listing)
    }

    /// The segments of a public `manifest` that hold its listing, or `None` if it is not a directory's.
    pub(crate) fn segments(manifest: &Manifest) -> Result<Option<Range<u64>>, Error> {
        let Some(len) = manifest.listing_len() else { return Ok(None) };
        Self::check_len(len)?;
        let segmentation = manifest.segmentation();
        Ok(Some(segmentation.segments_of(segmentation.length() - len..segmentation.length())))
    }

    pub(crate) fn wire(&self) -> &Bytes {
        &self.0.wire
    }

    pub(crate) fn excludes(&self) -> &[String] {
        &self.0.excludes
    }

    /// The size of all files together, which is where the listing starts in the plaintext.
    pub(crate) fn files_len(&self) -> u64 {
        self.0.index.ends.last().copied().unwrap_or(0)
    }

    pub(crate) fn position(&self, path: &Path) -> Option<usize> {
        let compare = |&offset: &u32| wire::entry_at(self.wire(), offset).0.cmp(path);
        self.0.index.offsets.binary_search_by(compare).ok()
    }

    pub(crate) fn find(&self, path: &Path) -> Option<Entry> {
        self.position(path).map(|position| self.entry(position))
    }

    fn from_wire(wire: Bytes) -> Result<Self, String> {
        check_len(wire.len() as u64)?;
        let (index, excludes) = wire::decode(&wire)?;
        Ok(Self(Arc::new(Inner { index, entries: OnceLock::new(), excludes, wire })))
    }
}

fn check_len(len: u64) -> Result<(), String> {
    if len <= MAX_LISTING_LEN { Ok(()) } else { Err("its listing is larger than 256 MiB".into()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listing(entries: &[(&str, EntryKind)]) -> Result<Listing, Error> {
        let mut wire = Vec::new();
        for (path, kind) in entries {
            put_entry(&mut wire, Path::new(path), kind, 1);
        }
        Listing::decode(wire.into())
    }

    #[test]
    fn no_listing_reaches_outside_its_folder_or_names_a_path_twice() {
        let (file, folder) = (|| EntryKind::File([0; 32]), || EntryKind::Folder);
        let link = |target: &str| EntryKind::Link(target.into());
        assert_eq!(
            listing(&[("a", folder()), ("a/b", link("../a.c")), ("a.c", file())])
                .unwrap()
                .files_len(),
            1
        );
        for path in ["/etc/x", "../x", "..", ".", "", "a/", "./a", "a\0b", "a/b", &"x".repeat(256)]
        {
            assert!(listing(&[(path, file())]).is_err(), "{path}");
        }
        for hostile in [
            [("a", folder()), ("a/../../x", file())],
            [("a", folder()), ("a//x", file())],
            [("a", file()), ("a", file())],
            [("a", folder()), ("a", link("b"))],
            [("b", file()), ("a", file())],
            [("a", file()), ("a/b", file())],
            [("a", link(".")), ("a/b", file())],
            [("a", folder()), ("a/b", link("../.."))],
            [("a", link(".")), ("b", link("a/.."))],
            [("a", folder()), ("b", link("/etc"))],
            [("a", folder()), ("b", link(""))],
        ] {
            assert!(listing(&hostile).is_err(), "{hostile:?}");
        }
    }
}
