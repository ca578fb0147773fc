//! Rebuilding a lost or damaged index.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::PathBuf;

use ndnseal_format::index::{Item, Key, Kind};
use ndnseal_format::seal::Head;
use ndnseal_format::version::{MAX_HEAD_LEN, VersionFile};
use ndnseal_packet::{Data, Name};
use ndnseal_security::{Certificate, Hash, PublicationName, Releases, RevocationList, Trust};
use pollster::block_on;

use super::content::try_has_hash;
use super::prune::as_version;
use super::record::SET_ASIDE;
use super::rewrite::until_no_conflict;
use super::sweep::Sweep;
use super::view::{certificate_key, names_of};
use super::{File, Judge, Repository, RepositoryError, Result, View, has_same_content, now};
use crate::layout::{Area, INDEX, MAX_SMALL_LEN, is_id_of};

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
    head: Head,
}

impl Claim {
    /// Whether the two differ at most in who signed them, and in where their content is.
    fn agrees_with(&self, other: &Self) -> bool {
        has_same_content(&self.head.manifest, &other.head.manifest)
    }
}

impl Repository {
    /// Builds a new index from the files of the versions.
    ///
    /// What it cannot account for is listed in the file `set-aside`, and is not pruned while that
    /// file exists.
    pub fn reindex(&self) -> Result<Reindexed> {
        until_no_conflict(|| self.reindex_once())
    }

    fn reindex_once(&self) -> Result<Reindexed> {
        let mut view = View::empty(self);
        // Read first, so that the new index replaces none that is later than what was listed.
        view.index.wire = block_on(self.store.read(INDEX, 0..u64::MAX)).ok();
        let old = match View::read(self) {
            Err(RepositoryError::DamagedIndex { .. }) => None,
            other => Some(other?),
        };
        let (marks, leaving) = old.as_ref().map(leaving).unwrap_or_default();
        let staying = |area| {
            let mut files = self.files(area)?;
            files.retain(|(id, _)| !leaving.contains(&(area, *id)));
            Result::<_>::Ok(files)
        };
        let known = self.record(SET_ASIDE)?;
        let mut claims: BTreeMap<Key, Vec<Claim>> = BTreeMap::new();
        let mut damaged = Vec::new();
        for (id, _) in staying(Area::Versions)? {
            let Some(file) = self.intact_version(&id)? else {
                damaged.push(Area::Versions.key(&id));
                continue;
            };
            let item = file.item(id);
            let head = Head { pages: Vec::new(), ..file.head };
            claims.entry(item.key.clone()).or_default().push(Claim { item, head });
        }
        damaged.retain(|key| !known.contains(key));

        let (mut items, mut certificates, mut losers) = (Vec::new(), BTreeMap::new(), Vec::new());
        let lists = claims.values().flatten().map(|claim| &claim.item);
        let lists = lists.filter(|item| RevocationList::is_name(&item.key.name));
        let read = |item: &Item| view.version(item).ok()?.statement().ok()?.try_into().ok();
        let lists: Vec<RevocationList> = lists.filter_map(read).collect();
        let trust = Trust::new([]).with_all_lists(&lists);
        for mut rivals in claims.into_values() {
            if rivals.len() > 1 {
                self.rank(&mut rivals, &trust);
            }
            let chosen = rivals.swap_remove(self.choose(&rivals, old.as_ref(), &known)?);
            let others = rivals.into_iter().filter(|it| !it.agrees_with(&chosen));
            losers.extend(others.map(|it| it.item));
            certificates.extend(chosen.head.chain.into_iter().map(|it| (certificate_key(&it), it)));
            items.push(chosen.item);
        }
        let files_of = |items: &[Item]| match Sweep::default().needs_of(&view, items) {
            (needs, None) => Ok(needs.files),
            (_, Some(error)) => Err(error),
        };
        let mut needed = files_of(&items)?;
        let objects = staying(Area::Objects)?;
        let certificates = self.list_certificates(&objects, &needed, certificates)?;
        needed.extend(certificates.iter().map(|item| (Area::Objects, item.id)));
        let pruned = marks.iter().filter(|item| item.key.kind == Kind::Pruned).map(as_version);
        needed.extend(Sweep::default().needs_of(&view, &pruned.collect::<Vec<_>>()).0.files);

        // A damaged version may need any object, and a lost one any that the others do not.
        let disputed = files_of(&losers)?;
        let is_unclear =
            |file: &File| !damaged.is_empty() || !needed.contains(file) || disputed.contains(file);
        let packs = staying(Area::Packs)?.into_iter().map(|(id, _)| (Area::Packs, id));
        let content = objects.iter().map(|(id, _)| (Area::Objects, *id)).chain(packs);
        let unclear = content.filter(is_unclear);
        let mut keys: Vec<_> = unclear.map(|(area, id)| area.key(&id)).collect();
        keys.extend(losers.iter().map(|item| Area::Versions.key(&item.id)).chain(damaged.clone()));
        keys.retain(|key| !known.contains(key));
        let set_aside = keys.len();
        self.extend_record(SET_ASIDE, keys)?;

        items.extend(old.as_ref().map(|old| unread_releases(old, &items)).unwrap_or_default());
        items.sort_by(|a, b| a.key.cmp(&b.key));
        let versions = names_of(&items);
        let all = items.into_iter().chain(certificates).chain(marks);
        view.rewrite_as_sweep(all.map(|item| (item.key.clone(), Some(item))).collect())?;
        let damaged = damaged.iter().map(|key| self.store.describe(key).into()).collect();
        Ok(Reindexed { versions, damaged, set_aside })
    }

    /// Sorts the files of one version from the best. Mending, repacking and signing again leave an
    /// earlier file, whose packs may be bad or gone, and whose key may be revoked.
    fn rank(&self, rivals: &mut [Claim], trust: &Trust) {
        let view = View::empty(self);
        let judge = Judge::new(&view, trust, now());
        rivals.sort_by_cached_key(|Claim { item, head }| {
            let files = view.version(item).and_then(|version| version.objects());
            let is_whole =
                files.is_ok_and(|all| all.iter().all(|(area, id)| self.is_intact(*area, id)));
            // Signing again keeps the date, so the certificate tells which signature is the later.
            let certified = head.chain.first().map(Certificate::issued_at);
            let is_accepted = judge.standing_of(item).is_accepted();
            Reverse((is_accepted, is_whole, head.manifest.signed_at(), certified))
        });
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
        let Some(second) = open.find(|&it| !rivals[it].agrees_with(&rivals[first])) else {
            return Ok(first);
        };
        let [first, second] = [first, second].map(|it| self.store.describe(&file(it)).into());
        Err(RepositoryError::Ambiguous { name: key.versioned(), first, second })
    }

    /// The items of the certificates of `chains`, and of all others among `objects`, which may
    /// be renewals.
    /// A certificate of a chain whose file is lost is stored again.
    fn list_certificates(
        &self,
        objects: &[(Hash, u64)],
        content: &HashSet<File>,
        mut chains: BTreeMap<Key, Certificate>,
    ) -> Result<Vec<Item>> {
        let read = |(id, len): &(Hash, u64)| {
            let wire = block_on(self.store.read(&Area::Objects.key(id), 0..*len)).ok();
            let wire = wire.filter(|wire| is_id_of(id, blake3::hash(wire).as_bytes()))?;
            Some((Certificate::from_packet(&Data::decode(wire).ok()?).ok()?, *id))
        };
        let is_spare = |(id, len): &&(Hash, u64)| {
            *len <= MAX_SMALL_LEN && !content.contains(&(Area::Objects, *id))
        };
        let mut items = Vec::new();
        for (certificate, id) in objects.iter().filter(is_spare).filter_map(read) {
            let key = certificate_key(&certificate);
            chains.remove(&key);
            items.push(Item { key, id, head_len: 0 });
        }
        for (key, certificate) in chains {
            let id = self.store_small(Area::Objects, certificate.packet().wire().clone())?;
            items.push(Item { key, id, head_len: 0 });
        }
        Ok(items)
    }

    fn intact_version(&self, id: &Hash) -> Result<Option<VersionFile>> {
        if !try_has_hash(&*self.store, &Area::Versions.key(id), id)? {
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

/// The items of `old` that tell of what is on its way out, as far as they can be read, and the
/// files that they stand for. A version among those must not come back.
fn leaving(old: &View) -> (Vec<Item>, HashSet<File>) {
    let mut items = old.under(Kind::Pruned, &Name::root()).unwrap_or_default();
    let mut files: HashSet<_> = items.iter().map(|item| (Area::Versions, item.id)).collect();
    for (file, item) in old.marked(Kind::Condemned).into_iter().flatten() {
        files.insert(file);
        items.push(item);
    }
    (items, files)
}

/// The newest release statements in `old` that `found`, which is in order, lacks. They stay listed,
/// or the versions that they withdraw would be offered again.
fn unread_releases(old: &View, found: &[Item]) -> Vec<Item> {
    let mut listed = old.under(Kind::Version, &Name::root()).unwrap_or_default();
    listed.retain(|item| Releases::is_name(&item.key.name));
    let newest = listed.chunk_by(|a, b| a.key.name == b.key.name).filter_map(<[_]>::last);
    newest
        .filter(|item| found.binary_search_by(|it| it.key.cmp(&item.key)).is_err())
        .cloned()
        .collect()
}
