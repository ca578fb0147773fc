//! Whose word a list or an attestation is, and whether it is recent enough.

use alloc::vec::Vec;
use core::time::Duration;

use ndnseal_packet::Name;

use super::Link;
use crate::{
    Attestation, Certificate, Current, Error, MAX_CHAIN_LEN, Manifest, RevocationList,
    StatementError, Timestamp, Trust,
};

/// How far a signer's clock may be ahead. Any more, and a statement would stay recent for too long.
const CLOCK_SKEW: Duration = Duration::from_secs(300);

impl Trust {
    /// Refuses a list that has nothing to do with this trust, as a wrong or forged file has not.
    ///
    /// Its key must lead to an anchor, or stand above one. Dates are not judged.
    pub fn check_list(&self, list: &RevocationList) -> Result<(), Error> {
        self.chain_of_list(list.manifest(), list.chain()).map(drop)
    }

    /// The chain of the key that signed the manifest of a list, from among `certificates`.
    ///
    /// Dates are not judged: an expired list is no longer fresh, but what it revoked stays revoked.
    pub(super) fn chain_of_list(
        &self,
        manifest: &Manifest,
        certificates: &[Certificate],
    ) -> Result<Vec<Certificate>, Error> {
        let prefix = manifest.name().prefix();
        let link = Link::of(manifest);
        let is_own = |it: &&Certificate| RevocationList::name_for(it) == *prefix;
        let own = self.issuers.iter().chain(certificates).find(is_own);
        let chain = match own {
            Some(issuer) if self.is_above_anchor(issuer) => {
                link.check(issuer, None)?;
                let mut chain = Vec::from([issuer.clone()]);
                chain.extend(self.issuers_of(&chain.clone()).into_iter().rev().cloned());
                chain.truncate(MAX_CHAIN_LEN);
                chain
            }
            _ if certificates.is_empty() && self.may_verify(prefix) => {
                // Only its certificate can show whether the key stands above an anchor.
                let missing = Error::MissingCertificate(link.locator.clone());
                self.path(link, certificates, None).map_err(|_| missing)?
            }
            _ => self.path(link, certificates, None)?,
        };
        RevocationList::check_signer(prefix, &chain[0])?;
        Ok(chain)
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
