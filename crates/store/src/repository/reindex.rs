//! Rebuilding a lost or damaged index.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::PathBuf;

use ndnseal_format::index::{Item, Key};
use ndnseal_format::version::{MAX_HEAD_LEN, VersionFile};
use ndnseal_packet::Data;
use ndnseal_security::{Certificate, Hash, PublicationName};
use pollster::block_on;

use super::record::SET_ASIDE;
use super::view::{certificate_item, names_of};
use super::{Repository, RepositoryError, Result, View};
use crate::layout::{Area, INDEX, MAX_SMALL_LEN};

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

/// An intact file that claims to be a version.
struct Claim {
    item: Item,
    /// The hash of its manifest, which may come with different chains.
    manifest: blake3::Hash,
    chain: Vec<Item>,
}

impl Repository {
    /// Builds a new index from the files of the versions.
    ///
    /// What it cannot account for is listed in the file `set-aside`, and is not pruned while that
    /// file exists.
    pub fn reindex(&self) -> Result<Reindexed> {
        let read_old = || match View::read(self) {
            Err(RepositoryError::DamagedIndex { .. }) => Ok(None),
            other => other.map(Some),
        };
        // Taking the lock would write in a folder that is no repository.
        read_old()?;
        let _lock = block_on(self.store.lock())?;
        let old = read_old()?;
        let known = self.record(SET_ASIDE)?;
        let mut claims: BTreeMap<Key, Vec<Claim>> = BTreeMap::new();
        let mut damaged = Vec::new();
        for (id, _) in self.files(Area::Versions)? {
            let Some(file) = self.intact_version(&id)? else {
                damaged.push(Area::Versions.key(&id));
                continue;
            };
            let item = file.item(id);
            let manifest = blake3::hash(file.head.manifest.packet().wire());
            let chain = file.head.chain.iter().map(certificate_item).collect();
            claims.entry(item.key.clone()).or_default().push(Claim { item, manifest, chain });
        }
        damaged.retain(|key| !known.contains(key));

        let (mut items, mut certificates, mut losers) = (Vec::new(), BTreeMap::new(), Vec::new());
        for mut rivals in claims.into_values() {
            let chosen = rivals.swap_remove(self.choose(&rivals, old.as_ref(), &known)?);
            let others = rivals.into_iter().filter(|it| it.manifest != chosen.manifest);
            losers.extend(others.map(|it| it.item));
            certificates.extend(chosen.chain.into_iter().map(|it| (it.key.clone(), it)));
            items.push(chosen.item);
        }
        let mut view = View::empty(self);
        let mut needed = view.objects_of(&items)?;
        let objects = self.files(Area::Objects)?;
        for renewal in self.renewals(&objects, &needed, &certificates) {
            needed.insert(renewal.id);
            certificates.insert(renewal.key.clone(), renewal);
        }

        // A damaged version may need any object, and a lost one any that the others do not.
        let disputed = view.objects_of(&losers)?;
        let is_unclear =
            |id: &Hash| !damaged.is_empty() || !needed.contains(id) || disputed.contains(id);
        let unclear = objects.iter().filter(|(id, _)| is_unclear(id));
        let mut keys: Vec<_> = unclear.map(|(id, _)| Area::Objects.key(id)).collect();
        keys.extend(losers.iter().map(|item| Area::Versions.key(&item.id)).chain(damaged.clone()));
        keys.retain(|key| !known.contains(key));
        let set_aside = keys.len();
        self.extend_record(SET_ASIDE, keys)?;

        let versions = names_of(&items);
        let all = items.into_iter().chain(certificates.into_values());
        view.index.wire = block_on(self.store.read(INDEX, 0..u64::MAX)).ok();
        view.rewrite(all.map(|item| (item.key.clone(), Some(item))).collect())?;
        let damaged = damaged.iter().map(|key| self.store.describe(key).into()).collect();
        Ok(Reindexed { versions, damaged, set_aside })
    }

    /// The position of the file that stands for a version. There are several if an add was killed
    /// before it wrote the index, and something else was then added under the same version.
    fn choose(
        &self,
        rivals: &[Claim],
        old: Option<&View>,
        set_aside: &BTreeSet<String>,
    ) -> Result<usize> {
        let key = &rivals[0].item.key;
        let listed = old.filter(|_| rivals.len() > 1).and_then(|old| old.get(key).ok().flatten());
        if let Some(position) = rivals.iter().position(|it| Some(&it.item) == listed.as_ref()) {
            return Ok(position);
        }
        let file = |position: usize| Area::Versions.key(&rivals[position].item.id);
        let mut open = (0..rivals.len()).filter(|&position| !set_aside.contains(&file(position)));
        let first = open.next().unwrap_or(0);
        let Some(second) = open.find(|&it| rivals[it].manifest != rivals[first].manifest) else {
            return Ok(first);
        };
        let [first, second] = [first, second].map(|it| self.store.describe(&file(it)).into());
        Err(RepositoryError::Ambiguous { name: key.versioned(), first, second })
    }

    /// Those of `objects` that no version names, and that are certificates of a key in `used`.
    /// Pruning keeps a key's latest certificate after the version that brought it has gone.
    fn renewals(
        &self,
        objects: &[(Hash, u64)],
        needed: &HashSet<Hash>,
        used: &BTreeMap<Key, Item>,
    ) -> Vec<Item> {
        // A certificate's name is its key's, its issuer and its version.
        let key_name = |key: &Key| key.name.prefix(key.name.len().saturating_sub(2));
        let keys: HashSet<_> = used.keys().map(key_name).collect();
        let renewal = |(id, len): &(Hash, u64)| {
            let wire = block_on(self.store.read(&Area::Objects.key(id), 0..*len)).ok()?;
            let certificate = Certificate::from_packet(&Data::decode(wire).ok()?).ok()?;
            let item = certificate_item(&certificate);
            (item.id == *id && keys.contains(certificate.key_name())).then_some(item)
        };
        let spare =
            objects.iter().filter(|(id, len)| !needed.contains(id) && *len <= MAX_SMALL_LEN);
        spare.filter_map(renewal).collect()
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
