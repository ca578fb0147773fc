//! Signing tags and withdrawals into a repository.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use ndnseal_packet::Name;
use ndnseal_security::{
    Manifest, PublicationName, ReleaseChange, ReleaseState, Releases, Signer, Tag, Trust,
};
use ndnseal_store::{Judge, RepositoryError};

use super::{Repository, not_stored};
use crate::{Error, Memory, Progress, Publication};

/// The most withdrawals of revoked keys that a new statement passes on.
const MAX_CARRIED: usize = 256;

impl Repository {
    /// The tags and withdrawals of `name`, on the word of all stored statements whose keys are not revoked.
    pub fn releases(&self, name: &Name) -> Result<ReleaseState, Error> {
        self.judge(|judge| Ok(judge.releases(name)?))
    }

    /// Points `tag` at `version`, which may be higher or lower than the one that it names now.
    ///
    /// Like [`untag`](Self::untag) and [`withdraw`](Self::withdraw), it touches no content, loses
    /// nothing that another publisher does at the same time, and returns all that then holds.
    ///
    /// ```
    #[doc = include_str!("doc_setup.txt")]
    /// let versions = repository.versions(&"/lab/news".parse()?)?;
    /// let stable = "stable".parse()?;
    /// repository.tag(&versions[0], &stable, &signer)?;
    /// repository.tag(&versions[1], &stable, &signer)?;
    /// let releases = repository.withdraw(&versions[1], &signer)?;
    /// assert_eq!(releases.version_of(&stable), Some(1));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn tag(
        &self,
        version: &PublicationName,
        tag: &Tag,
        signer: &Signer,
    ) -> Result<ReleaseState, Error> {
        let stored = self.stored.version(version.as_name())?;
        let stored = stored.ok_or_else(|| not_stored(version.as_name()))?;
        let manifest = self.judge(|judge| Ok(judge.standing(stored.head()).into_result()?))?;
        self.release(version.prefix(), ReleaseChange::Tag(tag, &manifest), signer)
    }

    /// Removes `tag` from the publication `name`.
    pub fn untag(&self, name: &Name, tag: &Tag, signer: &Signer) -> Result<ReleaseState, Error> {
        if self.releases(name)?.last_set(tag).is_none() {
            return Err(RepositoryError::UnknownTag { name: name.clone(), tag: tag.clone() }.into());
        }
        self.release(name, ReleaseChange::Untag(tag), signer)
    }

    /// Takes `version` back for good. Consumers then get the version before it, and a tag on it
    /// returns to the last lower version that it named.
    ///
    /// The version must be stored or have been pruned, unless the repository is
    /// [`allowing`](Self::allowing) missing ones.
    pub fn withdraw(
        &self,
        version: &PublicationName,
        signer: &Signer,
    ) -> Result<ReleaseState, Error> {
        let is_known = self.allowances.missing
            || self.stored.read(|view| view.find(version.as_name()))?.is_some()
            || self.releases(version.prefix())?.is_withdrawn(version.version())
            || self.stored.pruned()?(version);
        if !is_known {
            return Err(RepositoryError::UnknownVersion { name: version.as_name().clone() }.into());
        }
        let manifest = self.manifest(version.as_name()).ok();
        let by_number = ReleaseChange::Withdraw(version.version());
        let change = manifest.as_ref().map_or(by_number, ReleaseChange::WithdrawManifest);
        self.release(version.prefix(), change, signer)
    }

    /// Whether the stored statements withdraw the version of `manifest`, also on a revoked key's word.
    pub fn is_withdrawn(&self, manifest: &Manifest) -> Result<bool, Error> {
        let name = manifest.name().prefix();
        self.judge(|judge| {
            Ok(judge.release_statements(name)?.iter().any(|it| it.withdraws(manifest))
                || judge.still_withdraws(&judge.revoked_release_statements(name)?, manifest)?)
        })
    }

    /// The stored release statements that hold the word of a key which the stored lists revoke, by
    /// the name that they are about.
    pub fn revoked_releases(&self) -> Result<BTreeMap<Name, Vec<Releases>>, Error> {
        let versions = self.versions(&Name::root())?;
        let statements =
            versions.iter().map(PublicationName::prefix).filter(|it| Releases::is_name(it));
        let subjects = BTreeSet::from_iter(statements.map(|it| it.prefix(it.len() - 1)));
        let trust = Trust::new([]);
        self.stored.read(|view| {
            let judge = Judge::new(view, &trust, crate::now());
            let mut found = BTreeMap::new();
            for name in &subjects {
                found.insert(name.clone(), judge.revoked_release_statements(name)?);
            }
            found.retain(|_, revoked| !revoked.is_empty());
            Ok(found)
        })
    }

    /// What the next statement about `name` must say, so that what revoked keys withdrew stays refused.
    ///
    /// A number that may yet be used is left out, so that a thief cannot block later versions.
    pub(super) fn refusals(&self, name: &Name) -> Result<Vec<ReleaseChange<'static>>, Error> {
        let revoked = self.judge(|judge| Ok(judge.revoked_release_statements(name)?))?;
        if revoked.is_empty() {
            return Ok(Vec::new());
        }
        let counting = self.judge(|judge| Ok(judge.release_statements(name)?))?;
        let unsaid = &unusable(&revoked) - &unusable(&counting);
        let is_pruned = self.stored.pruned()?;
        let mut stored = self.versions(name)?;
        stored.retain(|it| it.prefix() == name);
        self.judge(|judge| {
            let highest = judge.highest(name)?.map(|it| it.head().manifest.name().version());
            let mut carried = Vec::new();
            for &number in &unsaid {
                let version = PublicationName::new(name.clone(), number)?;
                let is_stored = stored.contains(&version);
                let is_carried = match is_stored {
                    true => judge.still_withdraws(&revoked, &self.manifest(version.as_name())?)?,
                    false => Some(number) < highest || is_pruned(&version),
                };
                carried.extend(is_carried.then_some((is_stored, number)));
            }
            carried.sort_unstable();
            let carried = carried.iter().rev().take(MAX_CARRIED);
            Ok(carried.map(|&(_, number)| ReleaseChange::Refuse(number)).collect())
        })
    }

    /// Signs and stores the statement about `name` that makes `change`, unless the signer has one.
    fn release(
        &self,
        name: &Name,
        change: ReleaseChange<'_>,
        signer: &Signer,
    ) -> Result<ReleaseState, Error> {
        let newest = |statements: &[Releases]| statements.first().map(|it| it.name().version());
        let read = || self.judge(|judge| Ok(judge.release_statements(name)?));
        let mut previous = read()?;
        loop {
            let state = ReleaseState::from_iter(&previous);
            let says_it = |it: &Releases| {
                it.chain() == signer.chain()
                    && *it.state() == state
                    && has_change(&it.own_state(), change)
            };
            let mut changes = self.refusals(name)?;
            // A consumer that lacks a list would still heed what the newest repeats of a revoked key.
            let is_clean = |it: &Releases| {
                Releases::try_from((**it).clone()).is_ok_and(|whole| whole.state() == it.state())
            };
            if has_change(&state, change)
                && changes.is_empty()
                && previous.first().is_some_and(|newest| says_it(newest) && is_clean(newest))
            {
                return Ok(state);
            }
            changes.push(change);
            let statement = Releases::sign(signer, name, &previous, changes, SystemTime::now())?;
            self.check_takes_effect(&statement, change)?;
            match self.add(&[Publication::from_statement(&statement)?], &Progress::default()) {
                Ok(_) => {
                    self.trim(statement.name().prefix())?;
                    return Ok(statement.state().clone());
                }
                Err(error) => {
                    let before = std::mem::replace(&mut previous, read()?);
                    // It is signed again only if another publisher was first.
                    if newest(&previous) == newest(&before) {
                        return Err(error);
                    }
                }
            }
        }
    }

    /// Refuses a withdrawal that consumers would not heed.
    fn check_takes_effect(
        &self,
        statement: &Releases,
        change: ReleaseChange<'_>,
    ) -> Result<(), Error> {
        if let ReleaseChange::WithdrawManifest(manifest) = change
            && !statement.withdraws(manifest)
        {
            let name = manifest.name().as_name().clone();
            return Err(RepositoryError::DatedAfterKey { name }.into());
        }
        Ok(())
    }

    /// Asks a judge that has no anchors, and the revocation lists that the user remembers.
    fn judge<T>(&self, ask: impl Fn(&Judge) -> Result<T, Error>) -> Result<T, Error> {
        let trust = Memory::of_user().recall(&Trust::new([]))?;
        self.stored.read(|view| ask(&Judge::new(view, &trust, crate::now())))
    }
}

/// The versions that `statements` withdraw or refuse.
fn unusable(statements: &[Releases]) -> BTreeSet<u64> {
    statements.iter().flat_map(|it| it.state().withdrawn().chain(it.refused())).collect()
}

fn has_change(state: &ReleaseState, change: ReleaseChange<'_>) -> bool {
    match change {
        ReleaseChange::Tag(tag, manifest) => {
            let version = manifest.name().version();
            state.last_set(tag) == Some(version)
                && state.target_of(tag) == Some((version, *manifest.root()))
        }
        ReleaseChange::Untag(tag) => state.last_set(tag).is_none(),
        ReleaseChange::Withdraw(version) => state.is_withdrawn(version),
        ReleaseChange::WithdrawManifest(manifest) => state.is_withdrawn(manifest.name().version()),
        ReleaseChange::Refuse(_) | ReleaseChange::Adopt(_) => false,
    }
}
