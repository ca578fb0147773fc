//! Whose word a list or an attestation is, and whether it is recent enough.

use core::time::Duration;

use ndnseal_packet::Name;

use super::Link;
use crate::{
    Attestation, Certificate, Current, Error, RevocationList, StatementError, Timestamp, Trust,
};

/// How far a signer's clock may be ahead. Any more, and a statement would stay recent for too long.
const CLOCK_SKEW: Duration = Duration::from_secs(300);

impl Trust {
    /// Refuses a list that has nothing to do with this trust, as a wrong or forged file has not.
    ///
    /// Its key must lead to an anchor, or have certified one. Dates are not judged.
    pub fn check_list(&self, list: &RevocationList) -> Result<(), Error> {
        let key = list.issuer().public_key();
        let is_certified = |anchor: &Certificate| key.verify_packet(anchor.packet()).is_ok();
        if self.anchors.iter().any(is_certified) {
            return Ok(());
        }
        self.path(Link::of(list.manifest()), list.chain(), None).map(drop)
    }

    /// Refuses an attestation whose key is not trusted for it at time `at`, or is revoked, or that
    /// is dated later. One that passes may be old, and still ranks above those of lower versions.
    pub fn check_attestation(&self, attestation: &Attestation, at: Timestamp) -> Result<(), Error> {
        let link = Link::of(attestation.manifest());
        self.check_not_revoked(&self.path(link, attestation.chain(), Some(at))?)?;
        if attestation.issued() > at.plus(CLOCK_SKEW) {
            let name = attestation.name().as_name().clone();
            return Err(Error::NotYetValid(name, attestation.issued()));
        }
        Ok(())
    }

    /// The current version of `prefix`, if `attestation` is trusted, names one, and at time `at` has
    /// not expired and is at most `max_age` old. [`Attestation`] has an example.
    pub fn current(
        &self,
        attestation: &Attestation,
        prefix: &Name,
        at: Timestamp,
        max_age: Duration,
    ) -> Result<Current, Error> {
        self.check_attestation(attestation, at)?;
        let unnamed = || StatementError::NotAttested { name: prefix.clone() };
        let current = attestation.version_of(prefix).ok_or_else(unnamed)?;
        self.verify_signature(attestation.manifest(), attestation.chain(), at)?;
        let issued = attestation.issued();
        if at > issued.plus(max_age) {
            let statement = attestation.name().as_name().clone();
            return Err(StatementError::Stale { statement, issued }.into());
        }
        Ok(current)
    }
}
