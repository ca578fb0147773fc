//! One stored version: its file, and the files that hold its content.

use std::ops::Range;

use bytes::Bytes;
use ndnseal_format::Input;
use ndnseal_format::index::Item;
use ndnseal_format::seal::{FileSeal, Head};
use ndnseal_format::version::{Storage, VersionFile};
use ndnseal_security::{Hash, Manifest, Statement};
use pollster::block_on;
use rayon::prelude::*;

use super::content::try_has_hash;
use super::{Content, Digest, Repository, RepositoryError, Result};
use crate::extent::{Extent, len};
use crate::layout::Area;
use crate::store::StoreError;

/// Pages of a chunk map that are read at once, so that memory grows only with what is there.
const PAGES_AT_ONCE: usize = 16;

/// A version whose head has been read. Nothing in it has been verified.
#[derive(Clone, Debug)]
pub struct StoredVersion {
    pub(super) repository: Repository,
    /// The hash that its file is named by.
    pub id: Hash,
    /// Its head, and where the rest of its file has what.
    pub file: VersionFile,
}

/// The bytes of a version's seal: those in its file, and the trailer from its content.
#[derive(Clone, Debug)]
pub struct SealReader {
    version: StoredVersion,
    content: Content,
}

impl StoredVersion {
    /// The manifest, its chain and its pages.
    pub fn head(&self) -> &Head {
        &self.file.head
    }

    /// Reads where the content is, and none of the content itself.
    pub fn content(&self) -> Result<Content> {
        let length = self.head().manifest.segmentation().length();
        let mut extents = Vec::new();
        match &self.file.storage {
            Storage::Chunks(map) => {
                let (start, pages) = (self.file.map_start(), map.under(0..length));
                for first in pages.clone().step_by(PAGES_AT_ONCE) {
                    let numbers = first..pages.end.min(first + PAGES_AT_ONCE);
                    let bytes = map.bytes_of(numbers.clone());
                    let mut rest = self.read_own(start + bytes.start..start + bytes.end)?;
                    for number in numbers {
                        let page = rest.split_to(len(&map.bytes_of(number..number + 1)) as usize);
                        let page = map.decode_page(number, length, &page);
                        let chunks = page.map_err(|_| self.damaged_file())?;
                        extents.extend(chunks.iter().map(|(at, it)| Extent::of_chunk(*at, it)));
                    }
                }
            }
            Storage::Object(id) => extents.push(Extent::of_object(*id, 0..length)),
            Storage::Files => {
                let listing = self.file.decode_listing(self.read_own(self.file.listing_range())?);
                let listing = listing.map_err(|_| self.damaged_file())?;
                extents.extend(Extent::of_files(&listing, 0..listing.files_len()));
                extents.push(Extent::of_trailer(self.id, &self.file, listing.files_len()..length));
            }
        }
        Ok(Content::new(self.repository.store.clone(), extents))
    }

    /// The seal, of which `content` has a part.
    pub fn seal_reader(&self, content: &Content) -> SealReader {
        SealReader { version: self.clone(), content: content.clone() }
    }

    /// The lowest nodes of `seal`, which is this version's, and the checksums in its file.
    pub fn digest(&self, seal: &FileSeal) -> Result<Digest> {
        let sums = self.read_own(self.file.checksums())?.into();
        Ok(Digest { nodes: seal.tree.layer(seal.tree.base()).into(), sums })
    }

    /// The files that the content is in.
    pub fn objects(&self) -> Result<Vec<(Area, Hash)>> {
        let mut files = self.content()?.files(0..u64::MAX);
        files.remove(&(Area::Versions, self.id));
        // Format 1 has an object even for an empty file.
        if let Storage::Object(id) = self.file.storage {
            files.insert((Area::Objects, id), 0);
        }
        Ok(files.into_keys().collect())
    }

    /// Whether each file that this version needs is there, with the right size. It hashes nothing.
    pub fn has_its_files(&self) -> bool {
        let Ok(content) = self.content() else { return false };
        let mut files = content.files(0..u64::MAX);
        files.insert((Area::Versions, self.id), self.file.file_len());
        files.par_iter().all(|((area, id), &len)| {
            let end = self.read(*area, id, len.saturating_sub(1)..len + 1);
            end.is_ok_and(|end| end.len() as u64 == len.min(1))
        })
    }

    /// The revocation list or freshness statement that this version is.
    pub fn statement(&self) -> Result<Statement> {
        let Head { manifest, chain, .. } = self.head();
        Statement::check_manifest(manifest)?;
        let (content, length) = (self.content()?, manifest.segmentation().length());
        let mut bytes = vec![0; length as usize];
        if !content.read_at(0, &mut bytes)? || blake3::hash(&bytes) != *manifest.root() {
            let (area, id) = content.culprit(0..length).unwrap_or((Area::Versions, self.id));
            return Err(self.damaged(area, &id));
        }
        Ok(Statement::new(manifest.clone(), chain.clone(), bytes.into())?)
    }

    /// Blames the file `id`, which this version needs.
    pub fn damaged(&self, area: Area, id: &Hash) -> RepositoryError {
        let name = self.head().manifest.name().as_name().clone();
        let path = self.repository.store.describe(&area.key(id)).into();
        RepositoryError::DamagedVersion { name, path }
    }

    pub(super) fn item(&self) -> Item {
        self.file.item(self.id)
    }

    /// Refuses the file `id` unless it has that hash.
    pub(super) fn check_intact(&self, area: Area, id: &Hash) -> Result<()> {
        let is_intact = try_has_hash(&*self.repository.store, &area.key(id), id)?;
        if is_intact { Ok(()) } else { Err(self.damaged(area, id)) }
    }

    /// What the file `id` has of `range`.
    pub(super) fn read(&self, area: Area, id: &Hash, range: Range<u64>) -> Result<Bytes> {
        match block_on(self.repository.store.read(&area.key(id), range)) {
            Err(StoreError::Missing(_)) => Err(self.damaged(area, id)),
            other => Ok(other?),
        }
    }

    /// All of `range` of its own file.
    fn read_own(&self, range: Range<u64>) -> Result<Bytes> {
        let bytes = self.read(Area::Versions, &self.id, range.clone())?;
        if bytes.len() as u64 == len(&range) { Ok(bytes) } else { Err(self.damaged_file()) }
    }

    pub(super) fn damaged_file(&self) -> RepositoryError {
        self.damaged(Area::Versions, &self.id)
    }
}

/// Whether two manifests stand for the same bytes, cut in the same way, whoever signed them and when.
pub fn has_same_content(one: &Manifest, other: &Manifest) -> bool {
    let content =
        |it: &Manifest| (*it.root(), *it.segmentation(), it.listing_len(), it.recipients());
    content(one) == content(other)
}

impl SealReader {
    /// The size of the whole seal.
    pub fn seal_len(&self) -> u64 {
        len(&self.version.file.seal_range()) + len(&self.version.file.omitted())
    }

    /// Decodes the seal.
    pub fn read(&self) -> Result<FileSeal> {
        FileSeal::read_from_layer(self, self.seal_len(), self.version.file.layout().height())
    }

    /// Where the seal's byte `offset` is in the version's file, if all after it are there too.
    pub fn offset_in_file(&self, offset: u64) -> Option<u64> {
        let (file, omitted) = (&self.version.file, self.version.file.omitted());
        (offset >= omitted.end).then(|| file.seal_range().start + offset - len(&omitted))
    }

    /// Blames the file that keeps the seal from decoding.
    pub fn damaged(&self) -> RepositoryError {
        let version = &self.version;
        let files = self.content.files(version.file.layout().trailer_content());
        let mut files = files.into_keys().filter(|(area, _)| *area == Area::Packs);
        let damaged = files.find_map(|(area, id)| version.check_intact(area, &id).err());
        damaged.unwrap_or_else(|| version.damaged_file())
    }
}

impl Input for SealReader {
    type Error = RepositoryError;

    fn fill(&self, offset: u64, buffer: &mut [u8]) -> Result<bool> {
        let version = &self.version;
        let omitted = version.file.omitted();
        let within = |at: u64| at.saturating_sub(offset).min(buffer.len() as u64) as usize;
        let (start, end) = (within(omitted.start), within(omitted.end));
        let (rest, after) = buffer.split_at_mut(end);
        let (before, trailer) = rest.split_at_mut(start);

        let trailer_start = version.file.layout().trailer_content().start;
        let in_content = trailer_start + offset.saturating_sub(omitted.start);
        let mut is_whole = trailer.is_empty() || self.content.read_at(in_content, trailer)?;
        for (at, part) in [(offset, before), (offset.max(omitted.end) - len(&omitted), after)] {
            if !part.is_empty() {
                let at = version.file.seal_range().start + at;
                let bytes =
                    version.read(Area::Versions, &version.id, at..at + part.len() as u64)?;
                is_whole &= bytes[..].fill(0, part).map_err(|error| self.refuse(error))?;
            }
        }
        Ok(is_whole)
    }

    fn refuse(&self, _: ndnseal_format::Error) -> RepositoryError {
        self.damaged()
    }
}
