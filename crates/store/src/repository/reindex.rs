//! Rebuilding a lost or damaged index.

use std::path::PathBuf;

use ndnseal_format::index::Kind;
use ndnseal_format::version::{MAX_HEAD_LEN, VersionFile};
use ndnseal_security::{Hash, PublicationName};
use pollster::block_on;

use super::record::SET_ASIDE;
use super::rewrite::Changes;
use super::view::{certificate_item, names_of};
use super::{Repository, RepositoryError, Result, View};
use crate::layout::{Area, INDEX};

/// What [`Repository::reindex`] has found.
#[derive(Debug)]
#[non_exhaustive]
pub struct Reindexed {
    /// The versions that the new index lists.
    pub versions: Vec<PublicationName>,
    /// The files of versions that are damaged, and were not set aside before.
    pub damaged: Vec<PathBuf>,
    /// How many files have been set aside.
    pub set_aside: usize,
}

impl Repository {
    /// Builds a new index from the files of the versions.
    ///
    /// What it cannot account for is listed in the file `set-aside`, and is not pruned while that
    /// file exists.
    pub fn reindex(&self) -> Result<Reindexed> {
        match View::read(self) {
            Ok(_) | Err(RepositoryError::DamagedIndex { .. }) => {}
            Err(error) => return Err(error),
        }
        let _lock = block_on(self.store.lock())?;
        let mut changes = Changes::new();
        let mut damaged = Vec::new();
        for (id, _) in self.files(Area::Versions)? {
            let Some(file) = self.intact_version(&id)? else {
                damaged.push(Area::Versions.key(&id));
                continue;
            };
            for item in file.head.chain.iter().map(certificate_item).chain([file.item(id)]) {
                changes.insert(item.key.clone(), Some(item));
            }
        }
        let items = changes.values().flatten().filter(|item| item.key.kind == Kind::Version);
        let items: Vec<_> = items.cloned().collect();

        // A damaged version may need any object, and a lost one any that the others do not.
        let mut view = View::empty(self);
        let known = self.record(SET_ASIDE)?;
        damaged.retain(|key| !known.contains(key));
        let needed = if damaged.is_empty() { view.objects_of(&items)? } else { Default::default() };
        let objects = self.files(Area::Objects)?.into_iter().filter(|(id, _)| !needed.contains(id));
        let mut keys: Vec<_> = objects.map(|(id, _)| Area::Objects.key(&id)).collect();
        keys.retain(|key| !known.contains(key));
        keys.extend_from_slice(&damaged);
        let set_aside = keys.len();
        self.extend_record(SET_ASIDE, keys)?;

        view.index.wire = block_on(self.store.read(INDEX, 0..u64::MAX)).ok();
        view.rewrite(changes)?;
        let damaged = damaged.iter().map(|key| self.store.describe(key).into()).collect();
        Ok(Reindexed { versions: names_of(&items), damaged, set_aside })
    }

    fn intact_version(&self, id: &Hash) -> Result<Option<VersionFile>> {
        if !self.is_intact(Area::Versions, id) {
            return Ok(None);
        }
        let key = Area::Versions.key(id);
        match VersionFile::decode(&block_on(self.store.read(&key, 0..MAX_HEAD_LEN.into()))?) {
            Err(ndnseal_format::Error::LaterFormat(format)) => {
                Err(RepositoryError::LaterFormat { path: self.store.describe(&key).into(), format })
            }
            file => Ok(file.ok()),
        }
    }
}
