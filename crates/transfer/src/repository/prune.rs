//! Taking versions out of a repository, and deleting what no version needs.

use std::collections::HashSet;
use std::num::NonZeroUsize;

use ndnseal_packet::Name;
use ndnseal_security::{Hash, PublicationName};
use rayon::prelude::*;

use super::index::{Changes, Index, Item, Kind};
use super::layout::{Area, WriteLock, remove};
use super::staging::{Staging, certificate_item};
use super::version::Version;
use super::{Repository, RepositoryError, names_of};
use crate::Error;

/// What has been taken out of a repository.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Removed {
    /// The versions.
    pub versions: Vec<PublicationName>,
    /// The size of the files that were deleted.
    pub bytes_freed: u64,
}

impl Repository {
    /// Removes the version that `name` ends in, or else every version of `name`.
    ///
    /// ```
    #[doc = include_str!("doc_setup.txt")]
    /// repository.remove(&"/lab/news/v=2".parse()?)?;
    /// assert_eq!(repository.manifest(&"/lab/news".parse()?)?.name().version(), 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn remove(&self, name: &Name) -> Result<Removed, Error> {
        let lock = self.layout.lock()?;
        let index = Index::read(&self.layout)?;
        let items = match PublicationName::parse(name) {
            Some(_) => Vec::from_iter(index.find(name)?),
            None => index.versions_of(name)?,
        };
        if items.is_empty() {
            return Err(RepositoryError::NotStored { name: name.clone() }.into());
        }
        self.take_out(&lock, index, &items)
    }

    /// Keeps the `keep` highest versions of each name under `prefix`, and removes the others.
    ///
    /// It also deletes whatever an interrupted command has left.
    ///
    /// ```
    #[doc = include_str!("doc_setup.txt")]
    /// let removed = repository.prune(&"/".parse()?, std::num::NonZeroUsize::MIN)?;
    /// assert_eq!(removed.versions[0].to_string(), "/lab/news/v=1");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn prune(&self, prefix: &Name, keep: NonZeroUsize) -> Result<Removed, Error> {
        let lock = self.layout.lock()?;
        let index = Index::read(&self.layout)?;
        let items = self.surplus(&index, prefix, keep)?;
        self.take_out(&lock, index, &items)
    }

    fn take_out(&self, lock: &WriteLock, index: Index, items: &[Item]) -> Result<Removed, Error> {
        let versions = names_of(items);
        if !items.is_empty() {
            index.change(lock, items.iter().map(|item| (item.key.clone(), None)).collect())?;
        }
        Staging::clear_abandoned(&self.layout)?;
        Ok(Removed { versions, bytes_freed: self.sweep(lock)? })
    }

    /// Deletes the files that the index does not lead to, and returns their size.
    fn sweep(&self, lock: &WriteLock) -> Result<u64, Error> {
        let index = Index::read(&self.layout)?;
        let items = index.under(Kind::Version, &Name::root())?;
        let mut freed = self.keep_only(Area::Versions, &items.iter().map(|it| it.id).collect())?;
        match self.objects_of(&items) {
            Ok(needed) => {
                let certificates = index.under(Kind::Certificate, &Name::root())?;
                let unused = certificates.into_iter().filter(|item| !needed.contains(&item.id));
                let changes: Changes = unused.map(|item| (item.key, None)).collect();
                if !changes.is_empty() {
                    index.change(lock, changes)?;
                }
                freed += self.keep_only(Area::Objects, &needed)?;
            }
            Err(error) => {
                tracing::warn!("no content is deleted while a version cannot be read: {error}");
            }
        }
        let nodes = Index::read(&self.layout)?.nodes()?;
        Ok(freed + self.keep_only(Area::Nodes, &HashSet::from_iter(nodes))?)
    }

    /// The content and the certificates of the versions `items`.
    fn objects_of(&self, items: &[Item]) -> Result<HashSet<Hash>, Error> {
        let add = |mut needed: HashSet<Hash>, item: &Item| {
            let version = Version::of(&self.layout, item)?;
            version.check_whole()?;
            needed.extend(version.objects()?);
            needed.extend(version.head.chain.iter().map(|it| certificate_item(it).id));
            Ok(needed)
        };
        items.par_iter().try_fold(HashSet::new, add).try_reduce(HashSet::new, |mut all, more| {
            all.extend(more);
            Ok(all)
        })
    }

    fn keep_only(&self, area: Area, needed: &HashSet<Hash>) -> Result<u64, Error> {
        let mut freed = 0;
        for id in self.layout.ids(area)?.iter().filter(|id| !needed.contains(*id)) {
            let path = self.layout.path(area, id);
            freed += path.metadata().map_or(0, |metadata| metadata.len());
            remove(&path)?;
        }
        Ok(freed)
    }

    /// All but the `keep` highest versions of each name under `prefix`. A revoked one ranks lowest.
    pub(super) fn surplus(
        &self,
        index: &Index,
        prefix: &Name,
        keep: NonZeroUsize,
    ) -> Result<Vec<Item>, Error> {
        let mut items = index.under(Kind::Version, prefix)?;
        let mut surplus = Vec::new();
        for all in items.chunk_by_mut(|a, b| a.key.name == b.key.name) {
            let count = all.len().saturating_sub(keep.get());
            if count > 0 {
                all.sort_by_cached_key(|item| self.item_stands(index, item));
                surplus.extend_from_slice(&all[..count]);
            }
        }
        Ok(surplus)
    }
}
