//! Mirroring the versions of one name: fetching, mending and pruning them.

use std::collections::{BTreeSet, HashSet};
use std::io::ErrorKind;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use ndnseal_content::reader::locked;
use ndnseal_files::FileError;
use ndnseal_packet::Name;
use ndnseal_proto::trust_policy::is_revoked;
use ndnseal_security::{
    Error as Refusal, Fault, PublicationName, ReleaseState, Releases, VerifiedManifest,
};
use ndnseal_store::{Judge, Retention, View};

use super::releases::KnownReleases;
use super::survey::Offer;
use super::turns::{LanePermit, Reservation, SpaceBudget};
use super::{Mirror, Mirrored, fetch};
use crate::download::on_own_thread;
use crate::repository::{Added, RepositoryError};
use crate::{Error, Report};

/// The work on one name.
pub(super) struct NameMirror {
    mirror: Arc<Mirror>,
    name: Name,
    offer: Offer,
    turn: Option<LanePermit>,
    /// It is held until the name has been pruned, which is when the next fetch can have the room.
    reservation: Option<Reservation>,
    releases: KnownReleases,
    held: BTreeSet<u64>,
    /// The versions that count among those to keep.
    counted: HashSet<PublicationName>,
    /// Whether a fetch has failed for a reason that may pass.
    is_incomplete: bool,
}

impl NameMirror {
    pub(super) fn new(mirror: Arc<Mirror>, name: Name, offer: Offer, turn: LanePermit) -> Self {
        locked(&mirror.overfull).remove(&name);
        Self {
            mirror,
            name,
            offer,
            turn: Some(turn),
            reservation: None,
            releases: KnownReleases::default(),
            held: BTreeSet::new(),
            counted: HashSet::new(),
            is_incomplete: false,
        }
    }

    pub(super) async fn run(mut self) {
        if let Err(error) = self.update().await {
            let version = self.offer.versions.last().or(self.held.last()).copied().unwrap_or(0);
            self.fail(version, error);
        }
    }

    async fn update(&mut self) -> Result<(), Error> {
        self.releases = self.mirror.update_releases(&self.name, &self.offer).await?;
        let state = ReleaseState::from_iter(&self.releases.all);
        self.offer.current.extend(state.tags().map(|(_, version)| version));
        self.offer.current.extend(self.mirror.only.iter().map(PublicationName::version));
        self.read_held().await?;
        for version in &self.offer.lapsed.clone() & &self.held {
            self.replace_if_resigned(version).await;
        }

        self.fetch_versions().await?;
        for statement in self.releases.waiting.iter().filter(|_| !self.is_incomplete) {
            self.mirror.store_statement(statement).await?;
        }
        let known = self.damaged();
        self.prune(self.mirror.keep).await?;
        for version in &(&self.damaged() - &known) & &self.offer.versions {
            let name = PublicationName::new(self.name.clone(), version)?;
            match self.fetch(&name).await {
                Ok(_) => self.prune(self.mirror.keep).await?,
                Err(error) => self.fail(version, error),
            }
        }

        self.read_held().await?;
        if self.mirror.keep.is_some_and(|keep| self.held.len() > keep.get()) {
            locked(&self.mirror.overfull).insert(self.name.clone(), self.counted.clone());
        }
        self.report_unmendable();
        Ok(())
    }

    /// Goes down the offered versions until enough are held.
    ///
    /// Only offered versions count, so a held one with a number from the future blocks no other.
    async fn fetch_versions(&mut self) -> Result<(), Error> {
        let keep = self.mirror.keep;
        let mut highest = self.highest_accepted(self.held.clone()).await;
        let mut record = None;
        let mut revoked = Vec::new();
        for version in self.offer.versions.clone().into_iter().rev() {
            let is_full = keep.is_some_and(|keep| self.counted.len() >= keep.get());
            let is_current = self.offer.current.contains(&version);
            if is_full && !is_current {
                continue;
            }
            let name = PublicationName::new(self.name.clone(), version)?;
            let is_superseded = Some(version) < highest;
            let is_held = self.held.contains(&version);
            if is_held && !self.damaged().contains(&version) {
                let counts = Some(version) == highest
                    || keep.is_some() && self.highest_accepted([version].into()).await.is_some();
                self.counted.extend(counts.then_some(name));
                continue;
            }
            if self.mirror.is_silent() {
                self.is_incomplete = true;
                break;
            }
            if is_superseded && !is_current && !is_held {
                if record.is_none() {
                    record =
                        Some(self.mirror.repository.on_thread(|it| Ok(it.stored.pruned()?)).await?);
                }
                if record.as_ref().is_some_and(|is_pruned| is_pruned(&name)) {
                    // A pruned version counts towards `keep` only if it still verifies.
                    let counts = keep.is_some() && matches!(self.inspect(&name).await, Ok(Some(_)));
                    self.counted.extend(counts.then_some(name));
                    continue;
                }
            }
            match self.fetch(&name).await {
                Ok(false) => {}
                Ok(true) => {
                    highest = highest.max(Some(version));
                    self.counted.insert(name);
                }
                Err(Error::Security(refusal)) if is_revoked(&refusal) => {
                    revoked.push((name, refusal))
                }
                Err(error) if self.mirror.only.is_none() && is_harmless(&error, is_superseded) => {
                    self.mirror.tell(Mirrored::Skipped(name, error));
                }
                Err(error) => {
                    self.mirror.probe_after(&error).await;
                    let fault = error.fault();
                    self.is_incomplete |= is_current && fault != Fault::Verification;
                    self.fail(version, error);
                    // A full disk would fail the lower versions too.
                    if fault == Fault::Local {
                        self.is_incomplete = true;
                        break;
                    }
                }
            }
        }
        // A revoked key's version is a failure only if it leaves the mirror with none.
        let step = if highest.is_none() { Mirrored::Failed } else { Mirrored::Skipped };
        for (name, refusal) in revoked {
            self.mirror.tell(step(name, refusal.into()));
        }
        if let Some((highest, last)) = highest.zip(self.offer.versions.last())
            && highest > *last
            && self.mirror.only.is_none()
        {
            self.mirror.tell(Mirrored::Ahead(PublicationName::new(self.name.clone(), highest)?));
        }
        Ok(())
    }

    /// `None` if the version is withdrawn.
    async fn inspect(&self, name: &PublicationName) -> Result<Option<VerifiedManifest>, Error> {
        let is_named = |it: &Releases| {
            it.state().withdrawn().chain(it.refused()).any(|version| version == name.version())
        };
        let manifest = match self.mirror.client.inspect(name.as_name()).await {
            // The source has pruned it since it was listed.
            Err(Error::NotServed(_)) if self.releases.all.iter().any(is_named) => return Ok(None),
            manifest => manifest?,
        };
        let trust = self.mirror.trust();
        let withdraws =
            |it: &Releases| it.withdraws(&manifest) || trust.still_withdraws(it, &manifest);
        let is_withdrawn = self.releases.all.iter().any(withdraws)
            || self.mirror.client.is_withdrawn(&manifest)?;
        Ok((!is_withdrawn).then_some(manifest))
    }

    /// Fetches or mends `name`. False if it is withdrawn.
    async fn fetch(&mut self, name: &PublicationName) -> Result<bool, Error> {
        let Some(manifest) = self.inspect(name).await? else { return Ok(false) };
        if manifest.checkpoint().is_some() {
            return Err(RepositoryError::Stream { name: name.as_name().clone() }.into());
        }
        self.store(manifest).await.map(|()| true)
    }

    /// Takes the signature that the sources have now for a stored version, if that is another.
    async fn replace_if_resigned(&mut self, version: u64) {
        let Ok(name) = PublicationName::new(self.name.clone(), version) else { return };
        if self.mirror.is_silent() {
            return;
        }
        let manifest = match self.inspect(&name).await {
            Ok(Some(manifest)) => manifest,
            Ok(None) => return,
            Err(error) => return self.mirror.probe_after(&error).await,
        };
        let stored = self.mirror.repository.on_thread(move |it| it.manifest(name.as_name())).await;
        if stored.is_ok_and(|stored| stored.packet() != manifest.packet())
            && let Err(error) = self.store(manifest).await
        {
            self.fail(version, error);
        }
    }

    async fn store(&mut self, manifest: VerifiedManifest) -> Result<(), Error> {
        let (version, len) = (manifest.name().version(), manifest.segmentation().length());
        if !SpaceBudget::is_small(len) {
            self.wait_for_room(len, len).await;
        }
        let mut outcome = self.import(&manifest).await;
        if outcome.as_ref().is_err_and(is_full_disk)
            && self.mirror.repository.stored.free_space().is_some()
        {
            self.wait_for_room(len, SpaceBudget::ALL).await;
            self.make_room(version).await?;
            outcome = self.import(&manifest).await;
        }
        if outcome.as_ref().is_err_and(is_full_disk) {
            // A part that cannot be finished must not keep out the versions that would fit.
            self.discard_parts(false).await?;
        }
        let (mut added, report) = outcome?;
        let (was_held, was_damaged) =
            (!self.held.insert(version), self.damaged().contains(&version));
        self.forget_damage(|damaged| damaged == version);
        // A sound version is fetched again only for a new signature.
        added.is_new |= was_held && !was_damaged;
        // Report nothing if another process stored it first.
        if added.is_new || was_damaged {
            self.mirror.tell(Mirrored::Added(added, report));
        }
        Ok(())
    }

    /// Gives up this task's turn and room, and waits for `room` and a turn to fetch `len` bytes.
    async fn wait_for_room(&mut self, len: u64, room: u64) {
        (self.turn, self.reservation) = (None, None);
        let free = || self.mirror.repository.stored.free_space();
        self.reservation = Some(self.mirror.space.reserve(room, free).await);
        self.turn = Some(self.mirror.lanes.enter(len).await);
    }

    async fn import(&self, manifest: &VerifiedManifest) -> Result<(Added, Report), Error> {
        let Mirror { repository, client, .. } = &*self.mirror;
        if self.mirror.is_silent() {
            return Err(Error::Timeout(self.name.clone(), client.options().timeout));
        }
        let nearest = self.held.range(manifest.name().version()..).next().or(self.held.last());
        let nearest = nearest.map(|&version| self.name.with_version(version));
        let (repository, client, manifest) = (repository.clone(), client.clone(), manifest.clone());
        on_own_thread(async move { fetch::version(&repository, &client, &manifest, nearest).await })
            .await
    }

    /// Frees all that may go for `version`: the one that it would displace if others remain, the
    /// parts of other names, and the files that are in their grace period.
    async fn make_room(&mut self, version: u64) -> Result<(), Error> {
        self.discard_parts(true).await?;
        let is_highest = self.held.last() < Some(&version);
        let fewer = self.mirror.keep.and_then(|keep| NonZeroUsize::new(keep.get() - 1));
        let sweep = || {
            let stored = self.mirror.repository.stored.clone().with_grace(Duration::ZERO);
            crate::blocking(move || stored.sweep())
        };
        // The first sweep makes the room that pruning needs for the index.
        self.mirror.tell(Mirrored::Pruned(sweep().await?));
        self.prune(fewer.filter(|_| is_highest).or(self.mirror.keep)).await?;
        self.mirror.tell(Mirrored::Pruned(sweep().await?));
        self.read_held().await
    }

    /// Deletes what interrupted fetches have left. That of this name may be spared.
    async fn discard_parts(&self, spares_own: bool) -> Result<(), Error> {
        let spared = spares_own.then(|| self.name.clone());
        let discard = self.mirror.repository.on_thread(move |repository| {
            repository.discard_fetches(spared.as_ref());
            Ok(())
        });
        discard.await
    }

    async fn prune(&self, keep: Option<NonZeroUsize>) -> Result<(), Error> {
        let Some(keep) = keep.filter(|keep| self.held.len() > keep.get()) else { return Ok(()) };
        let current = self.offer.current.iter();
        let current = current.filter_map(|&it| PublicationName::new(self.name.clone(), it).ok());
        let spared = self.counted.iter().cloned().chain(current).collect();
        self.mirror.prune(&self.name, keep, spared).await
    }

    async fn read_held(&mut self) -> Result<(), Error> {
        let name = self.name.clone();
        let read = self.mirror.repository.on_thread(move |repository| {
            Ok(repository.stored.read(|view| view.versions_of(&name))?)
        });
        self.held = read.await?.iter().map(|item| item.key.number).collect();
        self.forget_damage(|version| !self.held.contains(&version));
        Ok(())
    }

    fn damaged(&self) -> BTreeSet<u64> {
        let damaged = locked(&self.mirror.damaged);
        damaged.get(&self.name).into_iter().flat_map(|it| it.keys().copied()).collect()
    }

    fn forget_damage(&self, is_gone: impl Fn(u64) -> bool) {
        let mut damaged = locked(&self.mirror.damaged);
        if let Some(mut own) = damaged.remove(&self.name) {
            own.retain(|version, _| !is_gone(*version));
            damaged.extend((!own.is_empty()).then(|| (self.name.clone(), own)));
        }
    }

    /// Reports the damaged versions that no source offers.
    fn report_unmendable(&self) {
        let damaged = locked(&self.mirror.damaged).get(&self.name).cloned().unwrap_or_default();
        for (version, path) in damaged {
            if !self.offer.versions.contains(&version) {
                let name = self.name.with_version(version);
                self.fail(version, RepositoryError::DamagedVersion { name, path }.into());
            }
        }
    }

    /// The highest of these stored versions that the client's trust accepts.
    async fn highest_accepted(&self, versions: BTreeSet<u64>) -> Option<u64> {
        let (trust, name) = (self.mirror.trust(), self.name.clone());
        let at = self.mirror.client.options().at.unwrap_or_else(crate::now);
        let find = move |view: &View| {
            let judge = Judge::new(view, &trust, at);
            for &version in versions.iter().rev() {
                let item = view.find(&name.with_version(version))?;
                if item.is_some_and(|item| judge.standing_of(&item).is_accepted()) {
                    return Ok(Some(version));
                }
            }
            Ok(None)
        };
        // A damaged index fails the fetches, which report it.
        self.mirror.repository.on_thread(move |it| it.stored.read(find)).await.ok()?
    }

    fn fail(&self, version: u64, error: Error) {
        if let Ok(name) = PublicationName::new(self.name.clone(), version) {
            self.mirror.tell(Mirrored::Failed(name, error));
        }
    }
}

impl Mirror {
    /// Prunes `name`, and notes the versions that this finds damaged.
    pub(super) async fn prune(
        &self,
        name: &Name,
        keep: NonZeroUsize,
        spared: HashSet<PublicationName>,
    ) -> Result<(), Error> {
        let (trust, owned) = (self.trust(), name.clone());
        let prune = self.repository.on_thread(move |repository| {
            Ok(repository
                .stored
                .prune_name(&owned, Retention::new(keep, &trust).sparing(spared))?)
        });
        let mut removed = prune.await?;
        removed.unsound.retain(|(version, cause)| {
            let RepositoryError::DamagedVersion { name, path } = cause else { return true };
            if name == version.as_name() {
                self.note_damage(version.prefix(), version.version(), path.clone());
            }
            name != version.as_name()
        });
        self.tell(Mirrored::Pruned(removed));
        Ok(())
    }
}

/// Whether no consumer misses a version that failed with `error`.
fn is_harmless(error: &Error, is_superseded: bool) -> bool {
    match error {
        Error::Repository(RepositoryError::Stream { .. }) | Error::Rollback(..) => true,
        Error::Security(Refusal::Expired(..)) => is_superseded,
        _ => false,
    }
}

fn is_full_disk(error: &Error) -> bool {
    let kinds = [ErrorKind::StorageFull, ErrorKind::QuotaExceeded];
    matches!(error, Error::File(FileError::Io(_, _, cause)) if kinds.contains(&cause.kind()))
}
