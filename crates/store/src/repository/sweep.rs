//! Deleting the files that no version needs, beside any number of writers and with no lock.
//!
//! A sweep first *condemns* files in the index, by a conditional write, and only then deletes them.
//! A commit writes the same index, and refuses a file that is condemned or gone. So whichever of
//! the two writes second sees the other. No file name is used twice, so a deletion that comes
//! however late hits nothing that is in use. Clocks only decide how long a file waits.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, SystemTime};

use ndnseal_format::index::{Item, Key, Kind};
use ndnseal_packet::{Component, Name};
use ndnseal_security::{Certificate, Hash};
use pollster::block_on;
use rayon::prelude::*;

use super::prune::as_version;
use super::record::SET_ASIDE;
use super::rewrite::IndexChanges;
use super::view::certificate_key;
use super::{File, Removed, Repository, RepositoryError, Result, View, now};
use crate::layout::Area;

/// The end of a grace period, in seconds since 1970. An item has it in place of a head length.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Deadline(u32);

/// What is kept from one attempt to the next, so that a sweep can keep up with busy writers.
#[derive(Default)]
pub(super) struct Sweep {
    /// What each version needs, by the id of its file.
    needs: HashMap<Hash, Needs>,
}

/// The files and the certificates of some versions.
#[derive(Default)]
pub(super) struct Needs {
    pub(super) files: HashSet<File>,
    certificates: HashSet<Key>,
}

/// What one attempt is to do.
#[derive(Default)]
struct SweepPlan {
    changes: IndexChanges,
    /// With those that a killed sweep has left, and the nodes that no index leads to.
    condemned: Vec<File>,
    bytes_waiting: u64,
    /// Whether the limit has left some for the next step.
    is_partial: bool,
    /// Why it is not known what content is needed.
    unreadable: Option<RepositoryError>,
}

impl Deadline {
    /// No grace period, on any clock.
    pub(super) const NOW: Self = Self(0);

    pub(super) fn after(grace: Duration) -> Self {
        if grace.is_zero() {
            return Self::NOW;
        }
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self(now.saturating_add(grace).as_secs().try_into().unwrap_or(u32::MAX))
    }

    pub(super) fn of(item: &Item) -> Self {
        Self(item.head_len)
    }

    pub(super) fn item(self, key: Key, id: Hash) -> Item {
        Item { key, id, head_len: self.0 }
    }

    pub(super) fn has_passed(self) -> bool {
        SystemTime::UNIX_EPOCH + Duration::from_secs(u64::from(self.0) + 1) <= SystemTime::now()
    }
}

impl Sweep {
    /// Condemns and deletes up to `limit` files. Returns whether that was all that are due.
    pub(super) fn run(
        &mut self,
        repository: &Repository,
        limit: usize,
        removed: &mut Removed,
    ) -> Result<bool> {
        let mut sizes = HashMap::new();
        for area in Area::ALL {
            sizes.extend(repository.files(area)?.into_iter().map(|(id, len)| ((area, id), len)));
        }
        let plan = repository.update(|view| {
            let plan = self.plan(view, &sizes, limit)?;
            // Write the index even if only files are condemned, so that a writer that is about to
            // link a condemned node loses its conditional write.
            if !plan.changes.is_empty() || !plan.condemned.is_empty() {
                view.rewrite_as_sweep(plan.changes.clone())?;
            }
            Ok(plan)
        })?;
        if let Some(error) = &plan.unreadable {
            tracing::warn!("no content is deleted while a version cannot be read: {error}");
        }

        // The files of versions go first, so that `reindex` finds none without its content.
        let (versions, rest): (Vec<&File>, _) =
            plan.condemned.iter().partition(|(area, _)| *area == Area::Versions);
        for files in [versions, rest] {
            let delete = |(area, id): &&File| block_on(repository.store.delete(&area.key(id)));
            files.par_iter().try_for_each(delete)?;
            removed.bytes_freed += files.iter().filter_map(|file| sizes.get(file)).sum::<u64>();
        }
        removed.bytes_waiting = plan.bytes_waiting;

        let listed = plan.condemned.iter().filter(|(area, _)| *area != Area::Nodes);
        let done: IndexChanges = listed.map(|file| (key_of(Kind::Condemned, file), None)).collect();
        if !done.is_empty() {
            repository.update(|view| view.rewrite(done.clone()))?;
        }
        Ok(!plan.is_partial)
    }

    /// `sizes` has all files, as they were listed before `view` was read.
    fn plan(&mut self, view: &View, sizes: &HashMap<File, u64>, limit: usize) -> Result<SweepPlan> {
        let repository = view.repository;
        let mut plan = SweepPlan::default();
        let latest = repository.grace.map(Deadline::after);
        let deadline_of =
            |item: &Item| latest.map_or(Deadline::of(item), |it| it.min(Deadline::of(item)));

        let listed = view.under(Kind::Version, &Name::root())?;
        let (mut ended, mut waiting) = (Vec::new(), Vec::new());
        for item in view.under(Kind::Pruned, &Name::root())? {
            let deadline = deadline_of(&item);
            if deadline.has_passed() {
                plan.changes.insert(item.key.clone(), None);
                ended.push(as_version(&item));
            } else {
                plan.set_deadline(&item, deadline);
                waiting.push(as_version(&item));
            }
        }
        let (mut needed, unreadable) = self.needs_of(view, &listed);
        // Content that is missed here has a grace period of its own.
        let (waiting, _) = self.needs_of(view, &waiting);
        let (mut released, _) = self.needs_of(view, &ended);
        needed.certificates.extend(waiting.certificates);

        let in_use = view.certificates_in_use(&needed.certificates)?;
        for item in view.under(Kind::Certificate, &Name::root())? {
            if unreadable.is_some() || in_use.contains(&item.key) {
                needed.files.insert((Area::Objects, item.id));
            } else {
                released.files.insert((Area::Objects, item.id));
                plan.changes.insert(item.key, None);
            }
        }
        needed.files.extend(view.nodes()?.into_iter().map(|id| (Area::Nodes, id)));

        let set_aside = repository.record(SET_ASIDE)?;
        let condemned = view.condemned()?;
        let mut marks: HashMap<File, Item> = view.marked(Kind::Unused)?.collect();
        let (mut due, mut unmarked) = (Vec::new(), Vec::new());
        for (file @ (area, id), len) in sizes {
            let may_be_content = !matches!(area, Area::Versions | Area::Nodes);
            if needed.files.contains(file)
                || condemned.contains(file)
                || unreadable.is_some() && may_be_content
                || set_aside.contains(&area.key(id))
            {
                continue;
            }
            if waiting.files.contains(file) {
                plan.bytes_waiting += len;
            } else if *area == Area::Nodes {
                plan.condemned.push(*file);
            } else if released.files.contains(file)
                || marks.get(file).map_or(repository.deadline(), deadline_of).has_passed()
            {
                due.push(*file);
            } else {
                plan.bytes_waiting += len;
                match marks.remove(file) {
                    Some(mark) => plan.set_deadline(&mark, deadline_of(&mark)),
                    None => unmarked.push(*file),
                }
            }
        }
        plan.changes.extend(marks.into_values().map(|mark| (mark.key, None)));
        plan.mark(Kind::Unused, &unmarked, repository.deadline());

        due.sort_unstable_by_key(|file| (file.0 != Area::Versions, u64::MAX - sizes[file]));
        plan.is_partial = due.len() > limit;
        due.truncate(limit);
        plan.mark(Kind::Condemned, &due, Deadline::NOW);
        plan.condemned.extend(due);
        plan.condemned.extend(condemned.difference(&needed.files));
        Ok(SweepPlan { unreadable, ..plan })
    }

    /// What the versions `items` need. If one cannot be read, that lacks its content.
    pub(super) fn needs_of(
        &mut self,
        view: &View,
        items: &[Item],
    ) -> (Needs, Option<RepositoryError>) {
        let unknown = items.par_iter().filter(|item| !self.needs.contains_key(&item.id));
        let read: Vec<_> = unknown.map(|item| (item.id, Needs::of(view, item))).collect();
        let mut unreadable = None;
        for (id, needs) in read {
            match needs {
                Ok(needs) => drop(self.needs.insert(id, needs)),
                Err(error) => unreadable = unreadable.or(Some(error)),
            }
        }
        let mut all = Needs::default();
        all.files.extend(items.iter().map(|item| (Area::Versions, item.id)));
        for needs in items.iter().filter_map(|item| self.needs.get(&item.id)) {
            all.files.extend(&needs.files);
            all.certificates.extend(needs.certificates.iter().cloned());
        }
        (all, unreadable)
    }
}

impl Needs {
    fn of(view: &View, item: &Item) -> Result<Self> {
        let version = view.version(item)?;
        version.check_intact(Area::Versions, &item.id)?;
        Ok(Self {
            files: version.objects()?.into_iter().collect(),
            certificates: version.head().chain.iter().map(certificate_key).collect(),
        })
    }
}

impl SweepPlan {
    fn set_deadline(&mut self, item: &Item, deadline: Deadline) {
        if deadline != Deadline::of(item) {
            self.changes.insert(item.key.clone(), Some(deadline.item(item.key.clone(), item.id)));
        }
    }

    fn mark(&mut self, kind: Kind, files: &[File], deadline: Deadline) {
        for file in files {
            let key = key_of(kind, file);
            self.changes.insert(key.clone(), Some(deadline.item(key, file.1)));
        }
    }
}

impl Repository {
    /// The change to an index that begins the grace period of `file`.
    pub(super) fn mark_unused(&self, file: &File) -> (Key, Option<Item>) {
        let key = key_of(Kind::Unused, file);
        (key.clone(), Some(self.deadline().item(key, file.1)))
    }
}

impl View<'_> {
    /// The files that a sweep is deleting. No new version can share them.
    pub fn condemned(&self) -> Result<HashSet<(Area, Hash)>> {
        Ok(self.marked(Kind::Condemned)?.map(|(file, _)| file).collect())
    }

    /// The files that have an item of `kind`, each with it.
    pub(super) fn marked(&self, kind: Kind) -> Result<impl Iterator<Item = (File, Item)> + use<>> {
        Ok(self.under(kind, &Name::root())?.into_iter().filter_map(move |item| {
            let mut files = Area::ALL.into_iter().map(|area| (area, item.id));
            Some((files.find(|file| key_of(kind, file) == item.key)?, item))
        }))
    }

    /// The certificates of `chains`, the renewals of their keys, and so on for the issuers of those.
    fn certificates_in_use(&self, chains: &HashSet<Key>) -> Result<HashSet<Key>> {
        let mut in_use = chains.clone();
        let mut by_key: HashMap<Name, Vec<Certificate>> = HashMap::new();
        for item in self.under(Kind::Certificate, &Name::root())? {
            match block_on(self.index.certificate(&item)) {
                Ok(it) => by_key.entry(it.key_name().clone()).or_default().push(it),
                // It may be a renewal, and readable the next time.
                Err(_) => drop(in_use.insert(item.key)),
            }
        }
        let mut keys: Vec<_> =
            chains.iter().filter_map(|key| Certificate::key_name_in(&key.name)).collect();
        while let Some(key) = keys.pop() {
            let certificates = by_key.remove(&key).unwrap_or_default();
            let last = certificates.iter().map(Certificate::not_after).max();
            let is_useful =
                |it: &&Certificate| it.not_after() >= now() || Some(it.not_after()) == last;
            for renewal in certificates.iter().filter(is_useful) {
                in_use.insert(certificate_key(renewal));
                keys.extend(renewal.issuer().and_then(Certificate::key_name_in));
            }
        }
        Ok(in_use)
    }
}

/// The key under which the index marks `file` as unused or condemned.
fn key_of(kind: Kind, (area, id): &File) -> Key {
    let name = Name::root().with(Component::generic(area.name().as_bytes()));
    Key { kind, name, number: u64::from_be_bytes(id.as_chunks().0[3]) }
}
