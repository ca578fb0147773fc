//! Withdrawals that outlast the revocation of their signer.
//!
//! Nothing shows whether such a withdrawal was the owner's or a thief's. So it still counts, but
//! only for versions from before the revocation, and a thief cannot block later ones.

use std::time::Duration;

use ndnseal_packet::Name;
use ndnseal_security::{
    Error as Refusal, Manifest, Releases, RevocationList, StatementError, Trust, VerifiedManifest,
};

use super::lists::read_statement;
use super::{Network, TrustPolicy, is_revoked};
use crate::Error;
use crate::source::ResolveRequest;

/// How far the clocks of a publisher, a key that withdraws and its issuer may differ.
const CLOCK_SKEW: Duration = Duration::from_secs(3600);

/// Whether `statement`, whose key `trust` revokes, still withdraws the version of `manifest`.
///
/// A list that is renewed gets a later date. So the statement's own date is a limit too, and a
/// statement that is dated after the list does not count.
pub fn still_withdraws(trust: &Trust, statement: &Releases, manifest: &Manifest) -> bool {
    if !statement.withdraws(manifest) {
        return false;
    }
    let revokes_it = |list: &&RevocationList| {
        statement.chain().iter().any(|it| list.contains(it.public_key()))
            && !trust.revokes(list.chain())
    };
    let dates = trust.lists().iter().filter(revokes_it).map(|list| list.issued());
    let Some(revoked_at) = dates.min() else { return false };
    let limit = revoked_at.min(statement.issued().plus(CLOCK_SKEW));
    statement.issued() <= revoked_at.plus(CLOCK_SKEW)
        && manifest.signed_at().is_none_or(|date| date <= limit)
}

impl TrustPolicy {
    /// Whether a statement that was accepted before its key was revoked withdraws `manifest`.
    pub(super) fn was_withdrawn(&self, manifest: &Manifest) -> bool {
        self.is_withdrawn_by(&self.held_releases(manifest.name().prefix()), manifest)
    }

    /// Refuses a version that a revoked key has withdrawn, by any statement at hand.
    pub(super) fn check_outlasting(&self, manifest: &Manifest) -> Result<(), Refusal> {
        let late = self.state().late_releases.get(manifest.name().prefix()).cloned();
        if self.was_withdrawn(manifest) || self.is_withdrawn_by(late.as_slice(), manifest) {
            let name = manifest.name().as_name().clone();
            return Err(StatementError::Withdrawn { name }.into());
        }
        Ok(())
    }

    /// Reads the newest release statement called `name`, although its key is revoked.
    ///
    /// A thief may have signed it since. So it is not remembered, and takes nobody below a version
    /// that they have seen: it can do no more than a source that withholds versions.
    pub(super) async fn read_late_releases(
        &self,
        network: &impl Network,
        name: &Name,
    ) -> Result<(), Error> {
        let request = ResolveRequest {
            name: name.clone(),
            trust: Trust::new(self.trust().anchors().iter().cloned()).deferring_lists(),
            at: self.time(network),
            min_version: 0,
            allow_stale: true,
            wait: None,
        };
        let manifest: VerifiedManifest = network.resolve(request).await?;
        let statement: Releases = read_statement(network, &manifest).await?.try_into()?;
        self.state().late_releases.insert(statement.subject(), statement);
        Ok(())
    }

    fn is_withdrawn_by(&self, statements: &[Releases], manifest: &Manifest) -> bool {
        let trust = self.trust();
        statements.iter().any(|statement| {
            still_withdraws(&trust, statement, manifest)
                && trust.check_releases(statement).is_err_and(|refusal| is_revoked(&refusal))
        })
    }
}
