//! Making new versions appear, all at once or not at all.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use ndnseal_format::index::Item;
use ndnseal_format::version::VersionFile;
use ndnseal_security::{Certificate, Hash};
use pollster::block_on;
use rayon::prelude::*;

use super::rewrite::IndexChanges;
use super::view::certificate_key;
use super::{Admission, File, Repository, RepositoryError, Result, View};
use crate::layout::{Area, is_id_of, new_id};
use crate::store::StoreError;

/// New versions, and every file that they need. Each file is known to have its hash.
#[derive(Debug, Default)]
pub struct Commit {
    /// The head of each version, and the hash of its file. Its chain is stored with it.
    pub versions: Vec<(VersionFile, Hash)>,
    /// Local files that the store is to take: those of `versions` by their hash, and the others
    /// by a [`new_id`].
    pub staged: BTreeMap<(Area, Hash), PathBuf>,
    /// Files that the store has already.
    pub shared: BTreeSet<(Area, Hash)>,
    /// Certificates to store beside the chains, such as renewals.
    pub certificates: Vec<Certificate>,
    /// If there are any, each of `versions` takes the place of a listed version whose file has one
    /// of these ids. So a version that was removed or replaced meanwhile does not come back.
    pub replaces: BTreeSet<Hash>,
}

/// A commit, and what its attempts so far have stored.
struct Upload<'a> {
    commit: &'a Commit,
    admission: Option<&'a Admission>,
    /// The id that the file of each version gets.
    version_ids: Vec<Hash>,
    stored: BTreeSet<File>,
    /// The sweep after which all files were known to be there.
    checked: Option<u64>,
    /// Whether each version was new, when that was last asked.
    are_new: Vec<bool>,
}

impl Repository {
    /// Stores `commit`, unless `admission` refuses it. Says of each version whether it is new.
    ///
    /// If a prune has taken one of its files, it fails with [`RepositoryError::Pruned`].
    pub fn commit(&self, commit: &Commit, admission: Option<&Admission>) -> Result<Vec<bool>> {
        let mut upload = Upload {
            commit,
            admission,
            version_ids: commit.versions.iter().map(|(_, hash)| new_id(hash)).collect(),
            stored: BTreeSet::new(),
            checked: None,
            are_new: vec![false; commit.versions.len()],
        };
        self.update(|view| {
            let changes = upload.prepare(view)?;
            if changes.is_empty() { Ok(()) } else { view.rewrite(changes) }?;
            self.keep_reserve(view);
            Ok(())
        })?;
        Ok(upload.are_new)
    }

    /// Stores `certificates` with no version. Each stays while a version may need it.
    pub fn add_certificates(&self, certificates: Vec<Certificate>) -> Result<()> {
        self.commit(&Commit { certificates, ..Commit::default() }, None).map(drop)
    }
}

impl Upload<'_> {
    /// Stores what is not stored yet, and returns the changes to `view` that list the versions.
    fn prepare(&mut self, view: &View) -> Result<IndexChanges> {
        self.admission.map_or(Ok(()), |admission| admission.check(view))?;
        let sweep = Some(view.index.root.sweep);
        if self.checked != sweep {
            let files = self.commit.shared.union(&self.stored).copied();
            view.check_kept(&files.collect::<Vec<_>>())?;
            self.checked = sweep;
        }

        let staged = &self.commit.staged;
        let mut changes = IndexChanges::new();
        let mut version_files = Vec::new();
        for (position, (file, hash)) in self.commit.versions.iter().enumerate() {
            let item = file.item(self.version_ids[position]);
            if let Some(Some(earlier)) = changes.get(&item.key) {
                if !is_id_of(&earlier.id, hash) {
                    return Err(RepositoryError::VersionTaken { name: item.key.versioned() });
                }
                continue;
            }
            let held = view.get(&item.key)?;
            // The last attempt has succeeded, though its answer was lost.
            if held.as_ref() == Some(&item) {
                continue;
            }
            self.check_place(view, file, hash, held.as_ref())?;
            self.are_new[position] = held.is_none();
            let is_intact =
                |id| is_id_of(id, hash) && view.repository.is_intact(Area::Versions, id);
            if !held.as_ref().is_some_and(|held| is_intact(&held.id)) {
                version_files.push(((Area::Versions, item.id), &staged[&(Area::Versions, *hash)]));
                changes.insert(item.key.clone(), Some(item));
                // The file that it replaces may be in use, and a sweep is to follow.
                let replaced = held.map(|held| (Area::Versions, held.id));
                changes.extend(replaced.map(|file| view.repository.mark_unused(&file)));
            }
        }

        // In this order, so that `reindex` finds no version without its content.
        let content = staged.iter().filter(|((area, _), _)| *area != Area::Versions);
        self.store(view, content.map(|(file, path)| (*file, path)).collect())?;
        self.store_certificates(view, &mut changes)?;
        self.store(view, version_files)?;
        Ok(changes)
    }

    /// Refuses to put the version `file` where the index has `held`, unless that changes no version.
    fn check_place(
        &self,
        view: &View,
        file: &VersionFile,
        hash: &Hash,
        held: Option<&Item>,
    ) -> Result<()> {
        let name = file.head.manifest.name().as_name().clone();
        if !self.commit.replaces.is_empty() {
            let is_expected = held.is_some_and(|held| self.commit.replaces.contains(&held.id));
            return if is_expected { Ok(()) } else { Err(RepositoryError::Replaced { name }) };
        }
        let Some(held) = held.filter(|held| !is_id_of(&held.id, hash)) else { return Ok(()) };
        // One manifest may come with different chains. A mirror, which has no admission, has
        // verified its version: that may mend one, or be the same content under another key.
        let (new, is_mirror) = (&file.head.manifest, self.admission.is_none());
        let is_same = match view.version(held) {
            Ok(held) if is_mirror => held.head().manifest.root() == new.root(),
            Ok(held) => held.head().manifest.packet() == new.packet(),
            Err(RepositoryError::DamagedVersion { .. }) => is_mirror,
            Err(error) => return Err(error),
        };
        if is_same { Ok(()) } else { Err(RepositoryError::VersionTaken { name }) }
    }

    fn store(&mut self, view: &View, mut files: Vec<(File, &PathBuf)>) -> Result<()> {
        files.retain(|(file, _)| !self.stored.contains(file));
        let keyed = files.iter().map(|((area, id), path)| (area.key(id), path.to_path_buf()));
        block_on(view.repository.store.put_files(&keyed.collect::<Vec<_>>()))?;
        self.stored.extend(files.iter().map(|(file, _)| file));
        Ok(())
    }

    /// Each attempt stores those that it lacks anew, so no sweep can come between.
    fn store_certificates(&self, view: &View, changes: &mut IndexChanges) -> Result<()> {
        let chains = self.commit.versions.iter().flat_map(|(file, _)| &file.head.chain);
        let all = chains.chain(&self.commit.certificates).map(|it| (certificate_key(it), it));
        for (key, certificate) in BTreeMap::from_iter(all) {
            if view.has_certificate(certificate)? {
                continue;
            }
            let wire = certificate.packet().wire().clone();
            let id = view.repository.store_small(Area::Objects, wire)?;
            changes.insert(key.clone(), Some(Item { key, id, head_len: 0 }));
        }
        Ok(())
    }
}

impl View<'_> {
    /// Refuses `files` if a sweep up to this index's has condemned one of them.
    ///
    /// A condemned file stays in the index until it is deleted, so it is either listed or gone.
    fn check_kept(&self, files: &[File]) -> Result<()> {
        if files.is_empty() {
            return Ok(());
        }
        let store = &self.repository.store;
        let condemned = self.condemned()?;
        files.par_iter().try_for_each(|file @ (area, id)| {
            let key = area.key(id);
            let pruned = || RepositoryError::Pruned { path: store.describe(&key).into() };
            match block_on(store.read(&key, 0..0)) {
                Err(StoreError::Missing(_)) => Err(pruned()),
                Ok(_) if condemned.contains(file) => Err(pruned()),
                other => Ok(other.map(drop)?),
            }
        })
    }
}
