//! Signing which stored versions are current.

use std::time::Duration;

use ndnseal_security::{Attestation, Manifest, PublicationName, Signer, Trust};
use rayon::prelude::*;

use super::index::{Index, Item, Kind};
use super::standing::{Judge, Standing, is_statement};
use super::version::Version;
use super::{Repository, names_of};
use crate::{Error, Progress, Publication};

/// A freshness statement that has been stored.
#[derive(Debug)]
#[non_exhaustive]
pub struct Attested {
    /// The statement.
    pub attestation: Attestation,
    /// Highest versions that are damaged, or that an untrusted key has signed above a trusted
    /// version. The statement says nothing about their names.
    pub omitted: Vec<(PublicationName, Error)>,
}

/// What a statement can say about one name.
enum Entry {
    Current(Manifest),
    Omitted(Item, Error),
    /// No trusted key has signed any version.
    None,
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
        let trust = self.with_remembered(&trust.deferring_lists(), signer.chain())?;
        let name = Attestation::name_for(signer.certificate().identity());
        let identity = name.prefix(name.len() - 1);
        let (previous, entries) = Index::consult(&self.layout, |index| {
            let judge = Judge::new(self, index, &trust, now);
            judge.with_lists(signer.chain())?.complete()?.check_revocations(signer.chain(), now)?;
            let mut items = index.under(Kind::Version, &identity)?;
            items.retain(|item| !is_statement(&item.key.name));
            let names = items.par_chunk_by(|a, b| a.key.name == b.key.name);
            let entries: Vec<_> = names.map(|versions| self.entry(&judge, versions)).collect();
            let previous = judge.highest(&name)?.map(|version| version.statement()).transpose()?;
            Ok((previous.map(Attestation::try_from).transpose()?, entries))
        })?;
        let mut manifests = Vec::new();
        let mut omitted = Vec::new();
        for entry in entries {
            match entry {
                Entry::Current(manifest) => manifests.push(manifest),
                Entry::Omitted(item, cause) => {
                    omitted.extend(names_of([&item]).pop().map(|name| (name, cause)));
                }
                Entry::None => {}
            }
        }
        let attestation = Attestation::sign(signer, previous.as_ref(), &manifests, now, valid_for)?;
        self.add(&[Publication::from_statement(&attestation)?], &Progress::default())?;
        self.trim(&name)?;
        Ok(Attested { attestation, omitted })
    }

    /// `versions` are those of one name, from the lowest.
    fn entry(&self, judge: &Judge, versions: &[Item]) -> Entry {
        let mut untrusted = None;
        for item in versions.iter().rev() {
            let head = match Version::of(&self.layout, item) {
                Ok(version) => version.head,
                Err(error) => return Entry::Omitted(item.clone(), error),
            };
            match judge.standing(&head) {
                // Consumers of one that has expired are then told so, and get no older one.
                Standing::Accepted(_) | Standing::OutOfDate(_) => {
                    let omit = |(item, cause)| Entry::Omitted(item, cause);
                    return untrusted.map_or(Entry::Current(head.manifest), omit);
                }
                Standing::Untrusted(cause) => drop(untrusted.get_or_insert((item.clone(), cause))),
                Standing::Revoked(_) => {}
                Standing::Unreadable(cause) => return Entry::Omitted(item.clone(), cause),
            }
        }
        if let Some((item, cause)) = untrusted {
            tracing::warn!("{} is not attested: {cause}", item.key.versioned());
        }
        Entry::None
    }
}
