//! The index as it was at one moment, for callers that may block.

use std::ops::ControlFlow;

use bytes::Bytes;
use ndnseal_format::catalog::VersionKey;
use ndnseal_format::index::{Item, Key, Kind, Node};
use ndnseal_packet::Name;
use ndnseal_security::{Certificate, Hash, PublicationName};
use pollster::block_on;

use super::{Repository, RepositoryError, Result, StoredVersion};
use crate::index::{Index, ReadError};
use crate::layout::{Area, INDEX};
use crate::store::StoreError;

/// What [`Repository::read`] reads from. Nothing that it gives has been verified.
#[derive(Debug)]
pub struct View<'a> {
    pub(super) repository: &'a Repository,
    pub(super) index: Index<'a>,
}

impl<'a> View<'a> {
    pub(super) fn empty(repository: &'a Repository) -> Self {
        Self { repository, index: Index::empty(&*repository.store) }
    }

    pub(super) fn read(repository: &'a Repository) -> Result<Self> {
        let has_versions = || repository.files(Area::Versions).is_ok_and(|it| !it.is_empty());
        match block_on(Index::read(&*repository.store)) {
            Err(ReadError::NotARepository(_)) if has_versions() => {
                // A writer may have made the repository and added to it meanwhile.
                let index = block_on(Index::read(&*repository.store));
                let path = repository.store.describe(INDEX).into();
                Ok(Self {
                    repository,
                    index: index.or(Err(RepositoryError::DamagedIndex { path }))?,
                })
            }
            Err(ReadError::NotARepository(_)) if repository.may_be_vacant => {
                Ok(Self::empty(repository))
            }
            index => Ok(Self { repository, index: index.map_err(blame(None))? }),
        }
    }

    /// The bytes of the index file, for a later [`added_since`](Self::added_since).
    pub fn wire(&self) -> Bytes {
        self.index.wire.clone().unwrap_or_default()
    }

    /// As [`Index::added_since`], for the index whose file held `earlier`.
    pub fn added_since(&self, earlier: Bytes) -> Option<Vec<VersionKey>> {
        block_on(self.index.added_since(&Index::decode(&*self.repository.store, earlier).ok()?))
    }

    /// The version that `name` ends in, or else the highest version of `name`.
    pub fn find(&self, name: &Name) -> Result<Option<Item>> {
        block_on(self.index.find(name)).map_err(blame(None))
    }

    /// All items of `kind` under `prefix`, in order.
    pub fn under(&self, kind: Kind, prefix: &Name) -> Result<Vec<Item>> {
        block_on(self.index.under(kind, prefix)).map_err(blame(None))
    }

    /// The versions of `name` itself, from the lowest.
    pub fn versions_of(&self, name: &Name) -> Result<Vec<Item>> {
        block_on(self.index.versions_of(name)).map_err(blame(None))
    }

    /// Hands `take` the items of the kind of `start`, in order from there, until it says to stop.
    pub fn scan(
        &self,
        start: &Key,
        take: &mut (dyn FnMut(&Item) -> ControlFlow<()> + Send),
    ) -> Result<()> {
        block_on(self.index.scan(start, take)).map_err(blame(None))
    }

    /// Reads the head of the version that `item` stands for.
    pub fn version(&self, item: &Item) -> Result<StoredVersion> {
        let file = block_on(self.index.version(item)).map_err(blame(Some(item.key.versioned())))?;
        Ok(StoredVersion { repository: self.repository.clone(), id: item.id, file })
    }

    /// The latest certificates whose names start with `name`, if that is a key's or longer.
    pub fn certificates(&self, name: &Name) -> Result<Vec<Certificate>> {
        block_on(self.index.certificates(name)).map_err(blame(Some(name.clone())))
    }

    /// The certificates of all stored versions. One that is damaged is left to `verify`.
    pub fn all_certificates(&self) -> Result<Vec<Certificate>> {
        let items = self.under(Kind::Certificate, &Name::root())?;
        Ok(items.iter().filter_map(|item| block_on(self.index.certificate(item)).ok()).collect())
    }

    /// Whether the file of the version `item` has its hash. It reads all of it.
    pub fn is_intact(&self, item: &Item) -> bool {
        self.repository.is_intact(Area::Versions, &item.id)
    }

    /// Whether `certificate` is listed, and its file is intact.
    pub fn has_certificate(&self, certificate: &Certificate) -> Result<bool> {
        let item = self.get(&certificate_key(certificate))?;
        let stored = item.and_then(|item| block_on(self.index.certificate(&item)).ok());
        Ok(stored.as_ref() == Some(certificate))
    }

    /// Refuses `version` unless `certificate`, which it needs, is listed and intact.
    pub fn check_certificate(
        &self,
        version: &StoredVersion,
        certificate: &Certificate,
    ) -> Result<()> {
        let Some(item) = self.get(&certificate_key(certificate))? else {
            let path = self.repository.store.describe(INDEX).into();
            return Err(RepositoryError::DamagedIndex { path });
        };
        version.check_intact(Area::Objects, &item.id)
    }

    pub(super) fn get(&self, key: &Key) -> Result<Option<Item>> {
        block_on(self.index.get(key)).map_err(blame(None))
    }

    pub(super) fn child(&self, parent: &Node, item: &Item) -> Result<Node> {
        block_on(self.index.child(parent, item)).map_err(blame(None))
    }
}

/// An item whose name no publication can have is left out; `verify` reports it.
pub(super) fn names_of<'a>(items: impl IntoIterator<Item = &'a Item>) -> Vec<PublicationName> {
    let name = |item: &Item| PublicationName::new(item.key.name.clone(), item.key.number).ok();
    items.into_iter().filter_map(name).collect()
}

/// The key under which the index files `certificate`.
pub(super) fn certificate_key(certificate: &Certificate) -> Key {
    let hash: Hash = blake3::hash(certificate.packet().wire()).into();
    let number = u64::from_be_bytes(hash.as_chunks().0[0]);
    Key { kind: Kind::Certificate, name: certificate.name().detached(), number }
}

/// Says that a bad file belongs to the version `name`, or else to the index, and so how to mend it.
fn blame(name: Option<Name>) -> impl FnOnce(ReadError) -> RepositoryError {
    move |error| match error {
        ReadError::Damaged(path) | ReadError::Store(StoreError::Missing(path)) => match name {
            Some(name) => RepositoryError::DamagedVersion { name, path: path.into() },
            None => RepositoryError::DamagedIndex { path: path.into() },
        },
        ReadError::Store(error) => error.into(),
        ReadError::NotARepository(path) => RepositoryError::NotARepository { path: path.into() },
        ReadError::LaterFormat(path, format) => {
            RepositoryError::LaterFormat { path: path.into(), format }
        }
    }
}
