//! What a published directory holds.

mod names;
mod wire;

use std::ffi::{OsStr, OsString};
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use bytes::{Bytes, BytesMut};
use ndnseal_security::{Hash, Manifest};

pub use self::wire::{MAX_EXCLUDES, check_entry, put_entry, put_exclusions};
pub(crate) use self::wire::{bytes_of, to_path};
use crate::ListingError;

/// The size of the largest listing: about three million entries. A listing is held in memory.
pub const MAX_LISTING_LEN: u64 = 256 << 20;

/// What a published directory holds. Every path in it is relative, distinct, and inside the directory.
///
/// Cloning it is cheap.
#[derive(Clone, Debug)]
pub struct Listing(Arc<Inner>);

#[derive(Clone, Debug)]
struct Inner {
    index: wire::EntryTable,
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
    ///
    /// On Unix it is exact. Elsewhere bytes that are not UTF-8 are replaced; see [`Listing::path_bytes`].
    pub path: PathBuf,
    /// What is there.
    pub kind: EntryKind,
    /// Where its bytes are in the publication's content; empty for all but files.
    pub bytes: Range<u64>,
}

/// What an [`Entry`] is.
#[derive(Clone, Debug, PartialEq, Eq)]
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
    pub fn decode(wire: Bytes) -> Result<Self, ListingError> {
        Self::check_len(wire.len() as u64)?;
        let (index, excludes) = wire::decode(&wire)?;
        Ok(Self(Arc::new(Inner { index, entries: OnceLock::new(), excludes, wire })))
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

    /// The number of entries.
    pub fn len(&self) -> usize {
        self.0.index.offsets.len()
    }

    /// True if the directory holds nothing.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The entry at `position`, which must be below [`len`](Self::len).
    pub fn entry(&self, position: usize) -> Entry {
        let (path, kind) = wire::entry_at(self.wire(), self.0.index.offsets[position]);
        Entry { path: wire::to_path(path), kind, bytes: self.bytes_of(position) }
    }

    /// The path at `position` exactly as it was signed: names separated by `/`, in no set encoding.
    pub fn path_bytes(&self, position: usize) -> &[u8] {
        wire::entry_at(self.wire(), self.0.index.offsets[position]).0
    }

    /// Where the bytes of the entry at `position` are in the content.
    pub fn bytes_of(&self, position: usize) -> Range<u64> {
        let ends = &self.0.index.ends;
        position.checked_sub(1).map_or(0, |before| ends[before])..ends[position]
    }

    /// The entries that hold any of `bytes`, with the empty ones among them.
    pub fn positions_under(&self, bytes: Range<u64>) -> Range<usize> {
        let ends = &self.0.index.ends;
        let first = ends.partition_point(|&end| end <= bytes.start);
        let last = ends.partition_point(|&end| end < bytes.end);
        if bytes.is_empty() { first..first } else { first..self.len().min(last + 1) }
    }

    /// Takes from `hashes` one for each entry. It copies nothing unless the listing is shared.
    pub fn with_hashes(self, mut hashes: impl Read) -> io::Result<Self> {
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
    pub fn check_len(len: u64) -> Result<(), ListingError> {
        if len <= MAX_LISTING_LEN {
            Ok(())
        } else {
            Err("its listing is larger than 256 MiB".into())
        }
    }

    /// Reads the listing that follows `files_len` bytes of files.
    pub fn after_files(files_len: u64, wire: Bytes) -> Result<Self, ListingError> {
        let listing = Self::decode(wire)?;
        if listing.files_len() != files_len {
            return Err("its sizes do not add up to the signed length".into());
        }
        Ok(listing)
    }

    /// The segments of a public `manifest` that hold its listing, or `None` if it is not a directory's.
    pub fn segments(manifest: &Manifest) -> Result<Option<Range<u64>>, ListingError> {
        let Some(len) = manifest.listing_len() else { return Ok(None) };
        Self::check_len(len)?;
        let segmentation = manifest.segmentation();
        Ok(Some(segmentation.segments_of(segmentation.length() - len..segmentation.length())))
    }

    /// The listing's bytes.
    pub fn wire(&self) -> &Bytes {
        &self.0.wire
    }

    /// The patterns for the paths that the publisher left out.
    pub fn excludes(&self) -> &[String] {
        &self.0.excludes
    }

    /// The size of all files together, which is where the listing starts in the plaintext.
    pub fn files_len(&self) -> u64 {
        self.0.index.ends.last().copied().unwrap_or(0)
    }

    /// The position of the entry at `path`. Links are not followed.
    pub fn position(&self, path: &Path) -> Option<usize> {
        let compare = |&offset: &u32| {
            let listed = wire::names_of(wire::entry_at(self.wire(), offset).0);
            listed.cmp(path.iter().map(OsStr::as_encoded_bytes))
        };
        self.0.index.offsets.binary_search_by(compare).ok()
    }

    /// The entry at `path`. Links are not followed.
    pub fn find(&self, path: &Path) -> Option<Entry> {
        self.position(path).map(|position| self.entry(position))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listing(entries: &[(&str, EntryKind)]) -> Result<Listing, ListingError> {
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
            [("a.c", file()), ("a", folder())],
            [("ab", folder()), ("ab/c/d", file())],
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
