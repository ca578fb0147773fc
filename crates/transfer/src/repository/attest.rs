//! Signing which stored versions are current.

use std::time::Duration;

use ndnseal_security::{Attestation, PublicationName, Signer, Trust};
use ndnseal_store::{CurrentVersions, Judge, RepositoryError};

use super::Repository;
use crate::{Error, Memory, Progress, Publication};

/// A freshness statement that has been stored.
#[derive(Debug)]
#[non_exhaustive]
pub struct Attested {
    /// The statement.
    pub attestation: Attestation,
    /// Highest versions that are damaged, or that an untrusted key has signed above a trusted
    /// version. The statement says nothing about their names.
    pub omitted: Vec<(PublicationName, RepositoryError)>,
}

impl Repository {
    /// Signs and stores which version of each name under the signer's identity is current: the
    /// highest that is not revoked, if `trust` vouches for its signer. It never names a lower one.
    ///
    /// Old statements are pruned now and then.
    ///
    /// ```
    #[doc = include_str!("doc_setup.txt")]
    /// let trust = ndnseal_security::Trust::new([signer.certificate().clone()]);
    /// let attested = repository.attest(&signer, &trust, std::time::Duration::from_secs(60))?;
    /// let current = attested.attestation.version_of(&"/lab/news".parse()?).unwrap();
    /// assert_eq!(current.name.version(), 2);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn attest(
        &self,
        signer: &Signer,
        trust: &Trust,
        valid_for: Duration,
    ) -> Result<Attested, Error> {
        let now = crate::now();
        let trust = Memory::of_user().recall(&trust.deferring_lists())?;
        let name = Attestation::name_for(signer.certificate().identity());
        let identity = name.prefix(name.len() - 1);
        let (previous, CurrentVersions { manifests, omitted }) = self.stored.read(|view| {
            let judge = Judge::new(view, &trust, now);
            judge.with_lists(signer.chain())?.complete()?.check_revocations(signer.chain(), now)?;
            let previous = judge.highest(&name)?.map(|version| version.statement()).transpose()?;
            let previous = previous.map(Attestation::try_from).transpose()?;
            Ok::<_, RepositoryError>((previous, judge.current(&identity)?))
        })?;
        let attestation = Attestation::sign(signer, previous.as_ref(), &manifests, now, valid_for)?;
        self.add(&[Publication::from_statement(&attestation)?], &Progress::default())?;
        self.trim(&name)?;
        Ok(Attested { attestation, omitted })
    }
}
