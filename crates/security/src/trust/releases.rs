//! Whose word a release statement is, and holding a version against withdrawals.

use alloc::vec::Vec;

use ndnseal_packet::Name;

use super::Link;
use crate::{
    Certificate, Error, Manifest, ReleaseState, Releases, StatementError, Tag, Timestamp, Trust,
};

impl Trust {
    /// This trust, which refuses what `statements` withdraw, in place of any that it was given
    /// before. Give it only those that pass [`check_releases`](Self::check_releases).
    #[must_use]
    pub fn with_releases(&self, statements: &[Releases]) -> Self {
        Self { releases: statements.into(), ..self.clone() }
    }

    /// Refuses a statement whose key is not trusted for it, is revoked, or had expired by the time
    /// that its version gives. A key that has expired since still counts: withdrawals are for good.
    pub fn check_releases(&self, releases: &Releases) -> Result<(), Error> {
        let link = Link::of(releases.manifest());
        self.check_not_revoked(&self.path(link, releases.chain(), None)?)?;
        let end = releases.signer_valid_until();
        if releases.name().version() / 1000 > end.unix() {
            return Err(Error::Expired(releases.chain()[0].name().clone(), end));
        }
        Ok(())
    }

    /// Refuses a version that is withdrawn. Every verification does this.
    pub fn check_not_withdrawn(&self, manifest: &Manifest) -> Result<(), StatementError> {
        if self.releases.iter().any(|statement| statement.withdraws(manifest)) {
            return Err(StatementError::Withdrawn { name: manifest.name().as_name().clone() });
        }
        Ok(())
    }

    /// The version of `name` that `tag` names, with its version, by this trust's release statements.
    pub fn tagged(&self, name: &Name, tag: &Tag) -> Result<Name, StatementError> {
        let state = ReleaseState::from_iter(self.releases_of(name));
        let (name, tag) = (name.clone(), tag.clone());
        match (state.version_of(&tag), state.last_set(&tag)) {
            (Some(version), _) => Ok(name.with_version(version)),
            (None, Some(version)) => {
                Err(StatementError::TagWithdrawn { name: name.with_version(version), tag })
            }
            (None, None) => Err(StatementError::NoSuchTag { name, tag }),
        }
    }

    /// Refuses `manifest` unless `tag` names it and its root, on the word of keys that are valid at
    /// time `at`. `renewals` may hold later certificates of those keys.
    pub fn check_tagged(
        &self,
        manifest: &Manifest,
        tag: &Tag,
        renewals: &[Certificate],
        at: Timestamp,
    ) -> Result<(), Error> {
        let mut refusal = None;
        let is_valid = |statement: &&Releases| {
            let certificates: Vec<_> = [statement.chain(), renewals].concat();
            let chain = self.path(Link::of(statement.manifest()), &certificates, Some(at));
            chain.map_err(|error| refusal = Some(error)).is_ok()
        };
        let name = manifest.name();
        let state = ReleaseState::from_iter(self.releases_of(name.prefix()).filter(is_valid));
        if state.target_of(tag) == Some((name.version(), *manifest.root())) {
            return Ok(());
        }
        Err(refusal.unwrap_or(StatementError::OtherRoot { name: name.as_name().clone() }.into()))
    }

    fn releases_of(&self, name: &Name) -> impl Iterator<Item = &Releases> {
        self.releases.iter().filter(move |statement| statement.subject() == *name)
    }
}
