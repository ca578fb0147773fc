//! Taking versions out of a repository. Their files stay for a grace period, until a sweep.

use std::time::Duration;

use ndnseal_format::index::{Item, Key, Kind};
use ndnseal_format::version::MAX_HEAD_LEN;
use ndnseal_packet::Name;
use ndnseal_security::{Attestation, PublicationName};
use pollster::block_on;

use super::record::{HELD, PRUNED};
use super::retention::PrunePlan;
use super::rewrite::IndexChanges;
use super::sweep::{Deadline, Sweep};
use super::view::names_of;
use super::{Repository, RepositoryError, Result, Retention, StoredVersion, View};
use crate::layout::Area;

/// How long the files of a pruned version stay, unless [`Repository::with_grace`] says otherwise.
/// In an hour, a link of 100 Mbit/s carries 45 GB.
pub const DEFAULT_GRACE: Duration = Duration::from_secs(3600);
/// A disk with less room than this is full, and has none for a grace period.
const FULL_BELOW: u64 = 1 << 20;
/// The changes to the index that are tried at once when a full disk has no room for all of them.
const SMALL_STEP: usize = 256;

/// What has been taken out of a repository.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Removed {
    /// The versions.
    pub versions: Vec<PublicationName>,
    /// The size of the files that were deleted.
    pub bytes_freed: u64,
    /// The size of the files that no version needs, and that stay until their grace period ends.
    pub bytes_waiting: u64,
    /// Versions that did not count among those to keep, and why. Lower ones stay in their place.
    pub unsound: Vec<(PublicationName, RepositoryError)>,
}

/// Says which versions are to go from an index.
type PrunePlanner<'a> = &'a mut dyn FnMut(&View) -> Result<PrunePlan>;

impl Repository {
    /// This repository, whose prunes keep unused files for `grace`, and shorten longer waits to it.
    ///
    /// The period lets fetches and uploads that are under way finish. No version is lost for lack
    /// of it, so zero is safe.
    #[must_use]
    pub fn with_grace(self, grace: Duration) -> Self {
        Self { grace: Some(grace), ..self }
    }

    /// Whether the grace period was set to zero.
    pub fn frees_at_once(&self) -> bool {
        self.grace == Some(Duration::ZERO)
    }

    /// Removes the version that `name` ends in, or else every version of `name`, with no grace
    /// period. It also ends the grace period of those that were pruned.
    pub fn remove(&self, name: &Name) -> Result<Removed> {
        let version = PublicationName::parse(name);
        let prefix = version.as_ref().map_or(name, PublicationName::prefix);
        let is_named = |item: &Item| {
            item.key.name == *prefix && (version.is_none() || item.key.versioned() == *name)
        };
        let named = |view: &View| {
            let mut items = view.under(Kind::Pruned, prefix)?;
            items.retain(|item| Deadline::of(item) != Deadline::NOW);
            items.extend(view.versions_of(prefix)?);
            items.retain(is_named);
            Ok(PrunePlan { surplus: items, unsound: Vec::new() })
        };
        if self.read(named)?.surplus.is_empty() {
            return Err(RepositoryError::NotStored { name: name.clone() });
        }
        let mut removed = Removed::default();
        self.take_out_and_sweep(&mut { named }, Some(Deadline::NOW), &mut removed)?;
        let names: Vec<_> = removed.versions.iter().map(ToString::to_string).collect();
        self.change_record(HELD, |held| held.retain(|name| !names.contains(name)))?;
        Ok(removed)
    }

    /// Removes the versions under `prefix` that `retention` does not keep, and deletes the files
    /// whose grace period has ended. On a full disk, it ends now.
    pub fn prune(&self, prefix: &Name, mut retention: Retention) -> Result<Removed> {
        let mut removed = Removed::default();
        let outcome =
            self.take_out_and_sweep(&mut |view| retention.plan(view, prefix), None, &mut removed);
        self.record_pruned(&removed.versions);
        outcome.map(|()| removed)
    }

    /// As [`prune`](Self::prune) for the versions of `name` itself. It deletes nothing, and so does
    /// not read the rest of the repository.
    pub fn prune_name(&self, name: &Name, mut retention: Retention) -> Result<Removed> {
        let mut removed = Removed::default();
        let plan = &mut |view: &View| retention.plan_among(view, &view.versions_of(name)?);
        self.take_out(plan, self.deadline(), usize::MAX, &mut removed)?;
        self.record_pruned(&removed.versions);
        Ok(removed)
    }

    /// Deletes the files whose grace period has ended, and removes no version.
    pub fn sweep(&self) -> Result<Removed> {
        let mut removed = Removed::default();
        self.take_out_and_sweep(&mut |_| Ok(PrunePlan::default()), None, &mut removed)?;
        Ok(removed)
    }

    /// Whether some file waits for a [sweep](Self::sweep) that would now delete it.
    pub fn is_sweep_due(&self) -> Result<bool> {
        let ends_now = self.is_full() || self.deadline() == Deadline::NOW;
        let is_due = |item: &Item| ends_now || Deadline::of(item).has_passed();
        self.read(|view| {
            for kind in [Kind::Pruned, Kind::Unused, Kind::Condemned] {
                if view.under(kind, &Name::root())?.iter().any(is_due) {
                    return Ok(true);
                }
            }
            Ok(false)
        })
    }

    /// The version `name`, if it is listed or within its grace period, so that a server can finish
    /// what it has begun.
    pub fn servable(&self, name: &PublicationName) -> Result<Option<StoredVersion>> {
        self.read(|view| view.servable(name))
    }

    /// When the grace period of a file that is unused from now on ends.
    pub(super) fn deadline(&self) -> Deadline {
        Deadline::after(self.grace.unwrap_or(DEFAULT_GRACE))
    }

    fn is_full(&self) -> bool {
        self.free_space().is_some_and(|free| free < FULL_BELOW)
    }

    /// Nothing is deleted before the index is written, so a full disk takes some care: this gives
    /// up the reserve, and then goes in steps that each make room for a larger one.
    fn take_out_and_sweep(
        &self,
        plan: PrunePlanner,
        deadline: Option<Deadline>,
        removed: &mut Removed,
    ) -> Result<()> {
        let mut is_full = self.is_full();
        let mut sweep = Sweep::default();
        let mut limit = usize::MAX;
        loop {
            let repository =
                if is_full { self.clone().with_grace(Duration::ZERO) } else { self.clone() };
            let deadline = deadline.unwrap_or_else(|| repository.deadline());
            let step = repository
                .take_out(plan, deadline, limit, removed)
                .and_then(|is_all| Ok(sweep.run(&repository, limit, removed)? && is_all));
            match step {
                Ok(true) => break,
                Ok(false) => limit = limit.saturating_mul(2),
                Err(error) if !error.is_full_disk() => return Err(error),
                Err(_) if self.release_reserve() => is_full = true,
                Err(_) if limit > 1 => (is_full, limit) = (true, (limit / 4).clamp(1, SMALL_STEP)),
                Err(_) if self.delete_surplus_files(plan)? => {}
                Err(error) => return Err(error),
            }
        }
        self.keep_reserve(&View::read(self)?);
        Ok(())
    }

    /// Moves up to `limit` of the versions that `plan` names into their grace period. Returns
    /// whether that was all of them.
    fn take_out(
        &self,
        plan: PrunePlanner,
        deadline: Deadline,
        limit: usize,
        removed: &mut Removed,
    ) -> Result<bool> {
        let (taken, is_all) = self.update(|view| {
            let PrunePlan { mut surplus, unsound } = plan(view)?;
            let is_all = surplus.len() <= limit;
            surplus.truncate(limit);
            let mut changes = IndexChanges::new();
            for item in &surplus {
                let key = Key { kind: Kind::Pruned, ..item.key.clone() };
                changes.insert(item.key.clone(), None);
                changes.insert(key.clone(), Some(deadline.item(key, item.id)));
            }
            if !changes.is_empty() {
                view.rewrite(changes)?;
            }
            Ok((PrunePlan { surplus, unsound }, is_all))
        })?;
        removed.versions.extend(names_of(&taken.surplus));
        let is_known = |name: &_| removed.unsound.iter().any(|(known, _)| known == name);
        let unsound: Vec<_> = taken.unsound.into_iter().filter(|it| !is_known(&it.0)).collect();
        removed.unsound.extend(unsound);
        Ok(is_all)
    }

    /// The last resort on a full disk with no reserve: deletes the files of the versions that are to
    /// go, but not their content, which a publisher may be sharing. Returns whether there were any.
    fn delete_surplus_files(&self, plan: PrunePlanner) -> Result<bool> {
        let mut items = self.read(|view| plan(view))?.surplus;
        items.extend(self.read(|view| view.under(Kind::Pruned, &Name::root()))?);
        let mut has_freed = false;
        for key in items.iter().map(|item| Area::Versions.key(&item.id)) {
            has_freed |= block_on(self.store.read(&key, 0..0)).is_ok();
            block_on(self.store.delete(&key))?;
        }
        Ok(has_freed)
    }

    /// Without the record a mirror may fetch these again, which is no reason to fail.
    fn record_pruned(&self, names: &[PublicationName]) {
        // A mirror takes only the newest freshness statement, so it needs no record of the others.
        let names = names.iter().filter(|name| !Attestation::is_name(name.prefix()));
        if let Err(error) = self.extend_record(PRUNED, names.map(ToString::to_string).collect()) {
            tracing::warn!("a mirror may fetch the pruned versions again: {error}");
        }
    }
}

impl View<'_> {
    /// As [`Repository::servable`].
    pub fn servable(&self, name: &PublicationName) -> Result<Option<StoredVersion>> {
        let key = Key::version(name);
        if let Some(item) = self.get(&key)? {
            return self.version(&item).map(Some);
        }
        let pruned = self.get(&Key { kind: Kind::Pruned, ..key })?;
        let pruned = pruned.filter(|item| Deadline::of(item) != Deadline::NOW);
        pruned.map(|item| self.version(&as_version(&item))).transpose()
    }
}

/// The item that a pruned version had, but that its head length is not known.
pub(super) fn as_version(pruned: &Item) -> Item {
    let key = Key { kind: Kind::Version, ..pruned.key.clone() };
    Item { key, id: pruned.id, head_len: MAX_HEAD_LEN }
}
