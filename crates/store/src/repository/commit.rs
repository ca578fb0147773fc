//! Making new versions appear, all at once or not at all.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use ndnseal_format::index::Item;
use ndnseal_format::version::VersionFile;
use ndnseal_security::Hash;
use pollster::block_on;

use super::rewrite::IndexChanges;
use super::view::certificate_item;
use super::{Admission, Repository, RepositoryError, Result, StoredVersion, View};
use crate::layout::Area;
use crate::store::StoreError;

/// New versions, and every file that they need. Each file is known to have its hash.
#[derive(Debug, Default)]
pub struct Commit {
    /// The head of each version, and the hash of its file.
    pub versions: Vec<(VersionFile, Hash)>,
    /// Local files that the store is to take.
    pub staged: BTreeMap<(Area, Hash), PathBuf>,
    /// Objects that the store has already.
    pub shared: BTreeSet<Hash>,
}

impl Repository {
    /// Stores `commit`, unless `admission` refuses it. Says of each version whether it is new.
    ///
    /// If a prune has taken a shared object, it fails with [`RepositoryError::Pruned`].
    pub fn commit(&self, commit: &Commit, admission: Option<&Admission>) -> Result<Vec<bool>> {
        let _lock = block_on(self.store.lock())?;
        self.check_shared(commit)?;
        let staged = commit.staged.iter().map(|((area, id), path)| (area.key(id), path.clone()));
        let mut files: Vec<_> = staged.collect();
        loop {
            let view = View::read(self)?;
            admission.map_or(Ok(()), |admission| admission.check(&view))?;
            let (changes, are_new) = changes_for(&view, commit)?;
            block_on(self.store.put_files(&std::mem::take(&mut files)))?;
            match if changes.is_empty() { Ok(()) } else { view.rewrite(changes) } {
                Err(RepositoryError::Store(StoreError::Conflict(_))) => {}
                outcome => return outcome.map(|()| are_new),
            }
        }
    }

    /// Fails with [`RepositoryError::Pruned`] if a shared object of `commit` is gone.
    pub fn check_shared(&self, commit: &Commit) -> Result<()> {
        commit.shared.iter().try_for_each(|id| {
            match block_on(self.store.read(&Area::Objects.key(id), 0..0)) {
                Err(StoreError::Missing(path)) => {
                    Err(RepositoryError::Pruned { path: path.into() })
                }
                other => Ok(other.map(drop)?),
            }
        })
    }
}

fn changes_for(view: &View, commit: &Commit) -> Result<(IndexChanges, Vec<bool>)> {
    let mut changes = IndexChanges::new();
    let chains = commit.versions.iter().flat_map(|(file, _)| &file.head.chain);
    let certificates = chains.map(certificate_item).map(|item| (item.key.clone(), item));
    for (key, item) in BTreeMap::from_iter(certificates) {
        if view.get(&key)?.as_ref() != Some(&item) {
            changes.insert(key, Some(item));
        }
    }
    let mut are_new = Vec::new();
    for (file, id) in &commit.versions {
        let item = file.item(*id);
        let held = match changes.get(&item.key) {
            Some(staged) => staged.clone(),
            None => view.get(&item.key)?,
        };
        // One manifest may come with different chains.
        let has_manifest =
            |it: StoredVersion| it.head().manifest.packet() == file.head.manifest.packet();
        let is_same = |held: &Item| held.id == *id || view.version(held).is_ok_and(has_manifest);
        if !held.as_ref().is_none_or(is_same) {
            return Err(RepositoryError::VersionTaken { name: item.key.versioned() });
        }
        are_new.push(held.is_none());
        if held.as_ref() != Some(&item) {
            changes.insert(item.key.clone(), Some(item));
        }
    }
    Ok((changes, are_new))
}
