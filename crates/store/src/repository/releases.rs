//! The tags and withdrawals that a repository holds.

use ndnseal_packet::Name;
use ndnseal_security::{ReleaseState, Releases, Statement, Trust};

use super::{Judge, RepositoryError, Result, StoredVersion};

impl Judge<'_> {
    /// The tags and withdrawals of `name`.
    pub fn releases(&self, name: &Name) -> Result<ReleaseState> {
        Ok(self.release_statements(name)?.iter().collect())
    }

    /// The stored statements about `name` that count and that no other supersedes, from the newest.
    ///
    /// It fails if the newest cannot be read, since withdrawals would then be missing.
    pub fn release_statements(&self, name: &Name) -> Result<Vec<Releases>> {
        let mut damage = None;
        let statements = self.readable_releases(name, &mut damage)?;
        damage.map_or(Ok(statements), Err)
    }

    /// Whether `version` is a release statement, and a later one that counts says all that it does.
    pub(super) fn is_restated(&self, version: &StoredVersion) -> bool {
        if !Releases::is_name(version.head().manifest.name().prefix()) {
            return false;
        }
        let Some(old) = version.statement().ok().and_then(|it| Releases::try_from(it).ok()) else {
            return false;
        };
        let said = ReleaseState::from_iter([&old]);
        let restates = |new: &Releases| {
            new.name().version() > old.name().version() && new.state().includes(&said)
        };
        self.release_statements(&old.subject()).is_ok_and(|all| all.iter().any(restates))
    }

    /// The trust, with the stored lists that bear on the key of `statement` or on one that it repeats.
    pub(super) fn trust_for(&self, statement: &Releases) -> Result<Trust> {
        let certificates = statement.repeated_signers().flatten().chain(statement.chain());
        Ok(self.with_lists(&Vec::from_iter(certificates.cloned()))?.trust)
    }

    /// Those of [`release_statements`](Self::release_statements) that are not damaged.
    pub(super) fn readable_releases(
        &self,
        name: &Name,
        damage: &mut Option<RepositoryError>,
    ) -> Result<Vec<Releases>> {
        if Statement::is_name(name) {
            return Ok(Vec::new());
        }
        let versions = self.view.versions_of(&Releases::name_for(name))?;
        let mut counting = Vec::new();
        for statement in self.view.read_statements(&versions, Releases::standing, damage) {
            counting.extend(self.trust_for(&statement)?.counting_part(&statement));
        }
        Ok(counting)
    }
}
