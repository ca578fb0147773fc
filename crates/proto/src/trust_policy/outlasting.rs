//! Withdrawals that outlast the revocation of their signer.
//!
//! [`Trust::still_withdraws`] says which versions they cover.

use ndnseal_packet::Name;
use ndnseal_security::{
    Error as Refusal, Manifest, Releases, StatementError, Trust, VerifiedManifest,
};

use super::lists::read_statement;
use super::{Network, TrustPolicy, is_revoked};
use crate::Error;
use crate::source::ResolveRequest;

impl TrustPolicy {
    /// Whether the statements at hand withdraw `manifest`, also on the word of a revoked key.
    pub fn is_withdrawn(&self, manifest: &Manifest) -> Result<bool, Error> {
        let name = manifest.name().prefix();
        self.recall_releases(name)?;
        Ok(self.trust_for(name).check_not_withdrawn(manifest).is_err()
            || self.check_outlasting(manifest).is_err())
    }

    /// Whether a statement that was accepted before its own key was revoked withdraws `manifest`.
    /// Only such a statement lets a consumer go to a lower version. One that another key repeats
    /// may have been signed after the revocation.
    pub(super) fn was_withdrawn(&self, manifest: &Manifest) -> bool {
        let trust = self.trust();
        self.held_releases(manifest.name().prefix()).iter().any(|statement| {
            statement.withdraws(manifest)
                && trust.still_withdraws(statement, manifest)
                && trust.check_releases(statement).is_err_and(|refusal| is_revoked(&refusal))
        })
    }

    /// Refuses a version that a revoked key has withdrawn, by any statement at hand.
    pub(super) fn check_outlasting(&self, manifest: &Manifest) -> Result<(), Refusal> {
        let (trust, prefix) = (self.trust(), manifest.name().prefix());
        let late = self.state().late_releases.get(prefix).cloned();
        let withdraws = |statement: &Releases| {
            trust.still_withdraws(statement, manifest)
                && trust.check_releases(statement).err().is_none_or(|refusal| is_revoked(&refusal))
        };
        if self.held_releases(prefix).iter().chain(&late).any(withdraws) {
            let name = manifest.name().as_name().clone();
            return Err(StatementError::Withdrawn { name }.into());
        }
        Ok(())
    }

    /// Reads the release statement called `name`, or its newest version, although its key is revoked.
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
}
