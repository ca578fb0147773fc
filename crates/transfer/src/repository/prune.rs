//! Taking versions out of a repository, and deleting what no version needs.

use std::collections::{HashMap, HashSet};
use std::num::NonZeroUsize;

use ndnseal_packet::Name;
use ndnseal_security::{Attestation, Certificate, Hash, PublicationName, Trust};
use rayon::prelude::*;

use super::index::{Changes, Index, Item, Kind};
use super::layout::{Area, WriteLock, remove};
use super::record::Record;
use super::retention::Retention;
use super::staging::{Staging, certificate_item};
use super::version::Version;
use super::{Repository, RepositoryError, names_of};
use crate::Error;

/// Versions of a list or a statement that may gather, since pruning reads the whole repository.
const MAX_GATHERED: usize = 16;
/// Those that then stay: the newest, and the one that consumers may still be fetching.
const KEPT: NonZeroUsize = NonZeroUsize::new(2).unwrap();

/// What has been taken out of a repository.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Removed {
    /// The versions.
    pub versions: Vec<PublicationName>,
    /// The size of the files that were deleted.
    pub bytes_freed: u64,
    /// Versions that did not count among those to keep, and why. Lower ones stay in their place.
    pub unsound: Vec<(PublicationName, Error)>,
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

    /// Removes the versions under `prefix` that `keep` sound versions of their name supersede, and
    /// deletes whatever an interrupted command has left.
    ///
    /// A version is sound if all its files are intact and `trust` accepts it. With no `trust`, the
    /// versions under each anchor are counted apart. What a current freshness statement names stays.
    ///
    /// ```
    #[doc = include_str!("doc_setup.txt")]
    /// let removed = repository.prune(&"/".parse()?, std::num::NonZeroUsize::MIN, None)?;
    /// assert_eq!(removed.versions[0].to_string(), "/lab/news/v=1");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn prune(
        &self,
        prefix: &Name,
        keep: NonZeroUsize,
        trust: Option<&Trust>,
    ) -> Result<Removed, Error> {
        let trust = trust.map_or_else(|| Trust::new([]), Trust::deferring_lists);
        let trust = self.with_remembered(&trust, &[])?;
        let spared = HashSet::new();
        let mut retention = Retention::new(self, keep.get(), &trust, &spared);
        Index::consult(&self.layout, |index| retention.plan(index, prefix))?;
        self.carry_out(&mut retention, prefix)
    }

    /// Prunes the list or statement `name`, if it has many versions.
    pub(super) fn trim(&self, name: &Name) -> Result<(), Error> {
        if Index::consult(&self.layout, |index| index.versions_of(name))?.len() > MAX_GATHERED {
            self.prune(name, KEPT, None)?;
        }
        Ok(())
    }

    /// Plans again under the lock. The first plan has done the hashing, while writers could go on.
    pub(super) fn carry_out(
        &self,
        retention: &mut Retention,
        prefix: &Name,
    ) -> Result<Removed, Error> {
        let lock = self.layout.lock()?;
        let index = Index::read(&self.layout)?;
        let plan = retention.plan(&index, prefix)?;
        // A mirror takes only the newest statement, so it needs no record of the others.
        let recorded = plan.surplus.iter().filter(|item| !Attestation::is_name(&item.key.name));
        let recorded = recorded.map(|item| item.key.versioned().to_string()).collect();
        Record::Pruned.extend(&self.layout, &lock, recorded)?;
        Ok(Removed { unsound: plan.unsound, ..self.take_out(&lock, index, &plan.surplus)? })
    }

    fn take_out(&self, lock: &WriteLock, index: Index, items: &[Item]) -> Result<Removed, Error> {
        let versions = names_of(items);
        if !items.is_empty() {
            index.change(lock, items.iter().map(|item| (item.key.clone(), None)).collect())?;
        }
        Staging::clear_abandoned(&self.layout)?;
        Ok(Removed { versions, bytes_freed: self.sweep(lock)?, unsound: Vec::new() })
    }

    /// Deletes the files that the index does not lead to, and returns their size.
    fn sweep(&self, lock: &WriteLock) -> Result<u64, Error> {
        let index = Index::read(&self.layout)?;
        let items = index.under(Kind::Version, &Name::root())?;
        let mut freed = self.keep_only(Area::Versions, &items.iter().map(|it| it.id).collect())?;
        match self.objects_of(&items) {
            Ok(mut needed) => {
                needed.extend(renewals(&self.certificates_in(&index)?, &needed));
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
    pub(super) fn objects_of(&self, items: &[Item]) -> Result<HashSet<Hash>, Error> {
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
        let set_aside = Record::SetAside.read(&self.layout)?;
        let is_kept = |id: &Hash| needed.contains(id) || set_aside.contains(&area.file(id));
        for id in self.layout.ids(area)?.iter().filter(|id| !is_kept(id)) {
            let path = self.layout.path(area, id);
            freed += path.metadata().map_or(0, |metadata| metadata.len());
            remove(&path)?;
        }
        Ok(freed)
    }
}

/// The latest certificate of each key that has one among `needed`. Older versions may depend on it.
fn renewals(certificates: &[Certificate], needed: &HashSet<Hash>) -> Vec<Hash> {
    let mut by_key: HashMap<&Name, Vec<&Certificate>> = HashMap::new();
    for certificate in certificates {
        by_key.entry(certificate.key_name()).or_default().push(certificate);
    }
    let id = |certificate: &Certificate| certificate_item(certificate).id;
    let used = by_key.into_values().filter(|own| own.iter().any(|it| needed.contains(&id(it))));
    used.filter_map(|own| own.into_iter().max_by_key(|it| it.not_after()).map(id)).collect()
}
