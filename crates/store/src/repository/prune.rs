//! Taking versions out of a repository, and deleting what no version needs.

use std::collections::{HashMap, HashSet};

use ndnseal_format::index::{Item, Kind};
use ndnseal_packet::Name;
use ndnseal_security::{Attestation, Certificate, Hash, PublicationName};
use pollster::block_on;
use rayon::prelude::*;

use super::record::{PRUNED, SET_ASIDE};
use super::rewrite::IndexChanges;
use super::view::{certificate_item, names_of};
use super::{Repository, RepositoryError, Result, Retention, View};
use crate::layout::Area;

/// What has been taken out of a repository.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Removed {
    /// The versions.
    pub versions: Vec<PublicationName>,
    /// The size of the files that were deleted.
    pub bytes_freed: u64,
    /// Versions that did not count among those to keep, and why. Lower ones stay in their place.
    pub unsound: Vec<(PublicationName, RepositoryError)>,
}

impl Repository {
    /// Removes the version that `name` ends in, or else every version of `name`.
    pub fn remove(&self, name: &Name) -> Result<Removed> {
        let _lock = block_on(self.store.lock())?;
        let view = View::read(self)?;
        let items = match PublicationName::parse(name) {
            Some(_) => Vec::from_iter(view.find(name)?),
            None => view.versions_of(name)?,
        };
        if items.is_empty() {
            return Err(RepositoryError::NotStored { name: name.clone() });
        }
        self.take_out(&view, &items)
    }

    /// Removes the versions under `prefix` that `retention` does not keep, and deletes all files
    /// that no version needs.
    pub fn prune(&self, prefix: &Name, mut retention: Retention) -> Result<Removed> {
        self.read(|view| retention.plan(view, prefix))?;
        self.plan_again_and_prune(prefix, retention)
    }

    /// As [`prune`](Self::prune), but if no version is to go it takes no lock, and does not read the
    /// rest of the repository.
    pub fn prune_if_needed(&self, prefix: &Name, mut retention: Retention) -> Result<Removed> {
        let plan = self.read(|view| retention.plan(view, prefix))?;
        if plan.surplus.is_empty() {
            return Ok(Removed { unsound: plan.unsound, ..Removed::default() });
        }
        self.plan_again_and_prune(prefix, retention)
    }

    /// The first plan has done the hashing while writers could go on, so this one is quick.
    fn plan_again_and_prune(&self, prefix: &Name, mut retention: Retention) -> Result<Removed> {
        let _lock = block_on(self.store.lock())?;
        let view = View::read(self)?;
        let plan = retention.plan(&view, prefix)?;
        // A mirror takes only the newest statement, so it needs no record of the others.
        let recorded = plan.surplus.iter().filter(|item| !Attestation::is_name(&item.key.name));
        self.extend_record(PRUNED, recorded.map(|it| it.key.versioned().to_string()).collect())?;
        Ok(Removed { unsound: plan.unsound, ..self.take_out(&view, &plan.surplus)? })
    }

    fn take_out(&self, view: &View, items: &[Item]) -> Result<Removed> {
        if !items.is_empty() {
            view.rewrite(items.iter().map(|item| (item.key.clone(), None)).collect())?;
        }
        Ok(Removed { versions: names_of(items), bytes_freed: self.sweep()?, unsound: Vec::new() })
    }

    /// Deletes the files that the index does not lead to, and returns their size.
    fn sweep(&self) -> Result<u64> {
        let view = View::read(self)?;
        let items = view.under(Kind::Version, &Name::root())?;
        let mut freed = self.keep_only(Area::Versions, &items.iter().map(|it| it.id).collect())?;
        match view.objects_of(&items) {
            Ok(mut needed) => {
                needed.extend(renewals(&view.all_certificates()?, &needed));
                let certificates = view.under(Kind::Certificate, &Name::root())?;
                let unused = certificates.into_iter().filter(|item| !needed.contains(&item.id));
                let changes: IndexChanges = unused.map(|item| (item.key, None)).collect();
                if !changes.is_empty() {
                    view.rewrite(changes)?;
                }
                freed += self.keep_only(Area::Objects, &needed)?;
            }
            Err(error) => {
                tracing::warn!("no content is deleted while a version cannot be read: {error}");
            }
        }
        let nodes = View::read(self)?.nodes()?;
        Ok(freed + self.keep_only(Area::Nodes, &HashSet::from_iter(nodes))?)
    }

    fn keep_only(&self, area: Area, needed: &HashSet<Hash>) -> Result<u64> {
        let set_aside = self.record(SET_ASIDE)?;
        let mut freed = 0;
        for (id, len) in self.files(area)? {
            let key = area.key(&id);
            if !needed.contains(&id) && !set_aside.contains(&key) {
                block_on(self.store.delete(&key))?;
                freed += len;
            }
        }
        Ok(freed)
    }
}

impl View<'_> {
    /// The content and the certificates of the versions `items`.
    pub(super) fn objects_of(&self, items: &[Item]) -> Result<HashSet<Hash>> {
        let add = |mut needed: HashSet<Hash>, item: &Item| {
            let version = self.version(item)?;
            version.check_intact(Area::Versions, &item.id)?;
            needed.extend(version.objects()?);
            needed.extend(version.head().chain.iter().map(|it| certificate_item(it).id));
            Ok(needed)
        };
        items.par_iter().try_fold(HashSet::new, add).try_reduce(HashSet::new, |mut all, more| {
            all.extend(more);
            Ok(all)
        })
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
