//! Signing tags and withdrawals into a repository.

use std::time::SystemTime;

use ndnseal_packet::Name;
use ndnseal_security::{
    PublicationName, ReleaseChange, ReleaseState, Releases, Signer, StatementError, Tag, Trust,
};
use ndnseal_store::{Judge, RepositoryError};

use super::{Repository, not_stored};
use crate::{Error, Memory, Progress, Publication};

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
            let refusal = StatementError::NoSuchTag { name: name.clone(), tag: tag.clone() };
            return Err(Error::Security(refusal.into()));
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
        self.release(version.prefix(), ReleaseChange::Withdraw(version.version()), signer)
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
            let is_own = |it: &Releases| it.chain() == signer.chain() && *it.state() == state;
            if has_change(&state, change) && previous.first().is_some_and(is_own) {
                return Ok(state);
            }
            let statement =
                Releases::sign(signer, name, &previous, Some(change), SystemTime::now())?;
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
        let ReleaseChange::Withdraw(version) = change else { return Ok(()) };
        let name = statement.subject().with_version(version);
        if self.manifest(&name).is_ok_and(|manifest| !statement.withdraws(&manifest)) {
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

fn has_change(state: &ReleaseState, change: ReleaseChange<'_>) -> bool {
    match change {
        ReleaseChange::Tag(tag, manifest) => {
            let version = manifest.name().version();
            state.last_set(tag) == Some(version)
                && state.target_of(tag) == Some((version, *manifest.root()))
        }
        ReleaseChange::Untag(tag) => state.last_set(tag).is_none(),
        ReleaseChange::Withdraw(version) => state.is_withdrawn(version),
    }
}
