//! Where a run of a version's content is stored, in either format of repository.

use std::ops::Range;

use ndnseal_format::listing::Listing;
use ndnseal_format::pack::ChunkRef;
use ndnseal_format::version::VersionFile;
use ndnseal_security::Hash;

use crate::layout::Area;

/// A chunk in a pack, or in format 1 an object or the listing in a version's file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Extent {
    /// The bytes of the content that it holds.
    pub content: Range<u64>,
    /// The file that it is in.
    pub file: (Area, Hash),
    /// The length of that file.
    pub file_len: u64,
    /// Its bytes in that file. They are compressed if they are fewer than those of `content`.
    pub stored: Range<u64>,
}

impl Extent {
    /// The chunk that holds the content from `start` on.
    pub fn of_chunk(start: u64, chunk: &ChunkRef) -> Self {
        Self {
            content: start..start + u64::from(chunk.len),
            file: (Area::Packs, chunk.pack),
            file_len: chunk.pack_len.into(),
            stored: chunk.stored(),
        }
    }

    /// The chunk that it is, if it is in a pack.
    pub fn chunk(&self) -> Option<ChunkRef> {
        (self.file.0 == Area::Packs).then(|| ChunkRef {
            pack: self.file.1,
            pack_len: self.file_len as u32,
            offset: self.stored.start as u32,
            stored_len: len(&self.stored) as u32,
            len: len(&self.content) as u32,
        })
    }

    /// Whether it must be read whole, and decoded.
    pub fn is_compressed(&self) -> bool {
        len(&self.stored) < len(&self.content)
    }

    /// The least of it that must be read for `bytes` of the content, some of which it holds.
    #[must_use]
    pub fn clipped(&self, bytes: &Range<u64>) -> Self {
        if self.is_compressed() {
            return self.clone();
        }
        let content = self.content.start.max(bytes.start)..self.content.end.min(bytes.end);
        let start = self.stored.start + (content.start - self.content.start);
        Self { stored: start..start + len(&content), content, ..*self }
    }

    /// The key of its file.
    pub fn key(&self) -> String {
        self.file.0.key(&self.file.1)
    }

    /// Whether `next` is stored right after it.
    pub(crate) fn adjoins(&self, next: &Self) -> bool {
        self.file == next.file && self.stored.end == next.stored.start
    }

    /// The object `id`, which holds `content`.
    pub(crate) fn of_object(id: Hash, content: Range<u64>) -> Self {
        let file_len = len(&content);
        Self { content, file: (Area::Objects, id), file_len, stored: 0..file_len }
    }

    /// The objects of the files of `listing` that hold some of `bytes`.
    pub(crate) fn of_files(listing: &Listing, bytes: Range<u64>) -> impl Iterator<Item = Self> {
        let entries = listing.positions_under(bytes).map(|position| listing.entry(position));
        let files = entries.filter(|entry| entry.size() > 0);
        files.filter_map(|entry| Some(Self::of_object(*entry.hash()?, entry.bytes)))
    }

    /// This `content` of the trailer in the version's file `id`.
    pub(crate) fn of_trailer(id: Hash, file: &VersionFile, content: Range<u64>) -> Self {
        let stored = file.layout().trailer(content.clone());
        Self { content, file: (Area::Versions, id), file_len: file.file_len(), stored }
    }
}

/// Those of the ascending `extents` that hold some of `bytes`.
pub(crate) fn under<'a>(extents: &'a [Extent], bytes: &Range<u64>) -> &'a [Extent] {
    let rest = &extents[extents.partition_point(|it| it.content.end <= bytes.start)..];
    &rest[..rest.partition_point(|it| !bytes.is_empty() && it.content.start < bytes.end)]
}

pub(crate) fn len(range: &Range<u64>) -> u64 {
    range.end - range.start
}
