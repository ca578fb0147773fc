//! The tags and withdrawals that a repository holds.

use ndnseal_packet::Name;
use ndnseal_security::{ReleaseState, Releases, Statement, Trust};

use super::{Judge, Result, StoredVersion};

impl Judge<'_> {
    /// The tags and withdrawals of `name`.
    pub fn releases(&self, name: &Name) -> Result<ReleaseState> {
        Ok(self.release_statements(name)?.iter().collect())
    }

    /// The stored statements about `name` that count and that no other supersedes, from the newest.
    ///
    /// It fails if the newest cannot be read, since withdrawals would then be missing.
    pub fn release_statements(&self, name: &Name) -> Result<Vec<Releases>> {
        if Statement::is_name(name) {
            return Ok(Vec::new());
        }
        let versions = self.view.versions_of(&Releases::name_for(name))?;
        let (mut counting, mut damage) = (Vec::new(), None);
        for statement in self.view.read_statements(&versions, Releases::standing, &mut damage) {
            counting.extend(self.trust_for(&statement)?.counting_part(&statement));
        }
        damage.map_or(Ok(counting), Err)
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
}
