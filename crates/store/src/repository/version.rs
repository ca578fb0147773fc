//! One stored version: its file, and the objects that hold its content.

use std::collections::HashSet;
use std::ops::Range;

use bytes::Bytes;
use ndnseal_format::Input;
use ndnseal_format::index::Item;
use ndnseal_format::seal::{FileSeal, Head};
use ndnseal_format::version::VersionFile;
use ndnseal_security::{Hash, Statement};
use pollster::block_on;
use rayon::prelude::*;

use super::{Content, Repository, RepositoryError, Result};
use crate::layout::Area;
use crate::store::StoreError;

/// A version whose head has been read. Nothing in it has been verified.
#[derive(Clone, Debug)]
pub struct StoredVersion {
    pub(super) repository: Repository,
    /// The hash that its file is named by.
    pub id: Hash,
    /// Its head, and where the rest of its file has what.
    pub file: VersionFile,
}

/// The seal within a version's file.
struct SealInput<'a>(&'a StoredVersion);

impl StoredVersion {
    /// The manifest, its chain and its pages.
    pub fn head(&self) -> &Head {
        &self.file.head
    }

    /// Reads the seal, and with it the whole tree.
    pub fn seal(&self) -> Result<FileSeal> {
        let range = self.file.seal_range();
        FileSeal::read(&SealInput(self), range.end - range.start)
    }

    /// The content. `seal` is needed only for the listing of a public directory.
    pub fn content(&self, seal: &FileSeal) -> Result<Content> {
        let store = self.repository.store.clone();
        let locate = move |id: &Hash| (store.clone(), Area::Objects.key(id));
        let manifest = &self.head().manifest;
        match (self.file.object, seal.listing()) {
            (Some(id), _) => Ok(Content::file(manifest, id, locate)),
            (None, Ok(Some(listing))) => Ok(Content::directory(manifest, listing, locate)),
            (None, _) => Err(self.damaged(Area::Versions, &self.id)),
        }
    }

    /// The files that the content is in.
    pub fn objects(&self) -> Result<Vec<(Area, Hash)>> {
        let objects = match self.file.object {
            Some(object) => vec![object],
            None => self.content(&self.seal()?)?.objects(),
        };
        Ok(objects.into_iter().map(|id| (Area::Objects, id)).collect())
    }

    /// Whether each file that this version needs is there, with the right size. It hashes nothing.
    pub fn has_its_files(&self) -> bool {
        let head = self.head();
        let mut objects = HashSet::new();
        if let Some(id) = self.file.object {
            objects.insert((id, head.manifest.segmentation().length()));
        } else {
            let wire = self.read(Area::Versions, &self.id, self.file.listing_range()).ok();
            let listing = wire.and_then(|wire| self.file.decode_listing(wire).ok());
            let Some(listing) = listing else { return false };
            let files = listing.iter().filter(|entry| entry.size() > 0);
            objects.extend(files.filter_map(|entry| Some((*entry.hash()?, entry.size()))));
        }
        let has_size = |area, id: &Hash, len: u64| {
            let end = self.read(area, id, len.saturating_sub(1)..len + 1);
            end.is_ok_and(|end| end.len() as u64 == len.min(1))
        };
        has_size(Area::Versions, &self.id, self.file.file_len())
            && objects.par_iter().all(|(id, len)| has_size(Area::Objects, id, *len))
    }

    /// The revocation list or freshness statement that this version is.
    pub fn statement(&self) -> Result<Statement> {
        let Head { manifest, chain, .. } = self.head();
        Statement::check_manifest(manifest)?;
        let id = manifest.root();
        let content = self.read(Area::Objects, id, 0..manifest.segmentation().length())?;
        if blake3::hash(&content) != *id {
            return Err(self.damaged(Area::Objects, id));
        }
        Ok(Statement::new(manifest.clone(), chain.clone(), content)?)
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
        if self.repository.is_intact(area, id) { Ok(()) } else { Err(self.damaged(area, id)) }
    }

    /// What the file `id` has of `range`.
    pub(super) fn read(&self, area: Area, id: &Hash, range: Range<u64>) -> Result<Bytes> {
        match block_on(self.repository.store.read(&area.key(id), range)) {
            Err(StoreError::Missing(_)) => Err(self.damaged(area, id)),
            other => Ok(other?),
        }
    }
}

impl Input for SealInput<'_> {
    type Error = RepositoryError;

    fn fill(&self, offset: u64, buffer: &mut [u8]) -> Result<bool> {
        let start = self.0.file.seal_range().start + offset;
        let bytes = self.0.read(Area::Versions, &self.0.id, start..start + buffer.len() as u64)?;
        bytes[..].fill(0, buffer).map_err(|error| self.refuse(error))
    }

    fn refuse(&self, _: ndnseal_format::Error) -> RepositoryError {
        self.0.damaged(Area::Versions, &self.0.id)
    }
}
