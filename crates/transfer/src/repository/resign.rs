//! Moving what is stored to a new key, or to a renewed certificate.

use std::collections::BTreeSet;
use std::time::SystemTime;

use ndnseal_format::version::Storage;
use ndnseal_packet::Name;
use ndnseal_security::{
    Certificate, Manifest, PublicationName, ReleaseChange, Releases, Signer, Statement, Trust,
};
use ndnseal_store::{Judge, RepositoryError, StoredVersion, issuers_of};

use super::intake::{Intake, file_seal};
use super::staging::Staging;
use super::{Repository, not_stored};
use crate::{Error, Memory, Progress, Publication, PublishOptions};

/// Which versions [`Repository::resign`] takes, and on whose word.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ResignOptions {
    /// The old signatures must verify under these anchors. With none, under the signer's own chain.
    pub trust: Trust,
    /// Only the versions that this certificate's key has signed.
    pub from: Option<Certificate>,
    /// Also the versions of a revoked key, though its thief may have signed them.
    pub allow_revoked: bool,
}

/// What [`Repository::resign`] has done.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct ResignedVersions {
    /// The new manifests.
    pub manifests: Vec<Manifest>,
    /// The versions that keep their old signature, and why.
    pub refused: Vec<(PublicationName, Error)>,
}

impl Default for ResignOptions {
    fn default() -> Self {
        Self { trust: Trust::new([]), from: None, allow_revoked: false }
    }
}

impl Repository {
    /// Signs the versions under `name`, or the one that it ends in, with `signer`. They keep their
    /// numbers, roots, dates and messages, and their tags and withdrawals are signed again too.
    ///
    /// The content is not read, but for that of format 1 and of the `per-segment` scheme. Versions
    /// that are withdrawn, past their own expiry, or the signer's already are left as they are.
    ///
    /// ```
    #[doc = include_str!("doc_setup.txt")]
    /// let key = ndnseal_security::PrivateKey::generate(ndnseal_security::Algorithm::Ed25519)?;
    /// let minute = std::time::Duration::from_secs(60);
    /// let chain = signer.certify(&"/lab/news".parse()?, key.public_key(), now, minute)?;
    /// let successor = ndnseal_security::Signer::new(key, chain)?;
    /// let resigned = repository.resign(&"/lab/news".parse()?, &successor, &Default::default())?;
    /// assert_eq!(resigned.manifests.len(), 2);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn resign(
        &self,
        name: &Name,
        signer: &Signer,
        options: &ResignOptions,
    ) -> Result<ResignedVersions, Error> {
        let mut names = match PublicationName::parse(name) {
            Some(version) => vec![version],
            None => self.versions(name)?,
        };
        names.retain(|name| !Statement::is_name(name.prefix()));
        if names.is_empty() {
            return Err(not_stored(name));
        }
        self.check_successor(name, signer, &options.trust)?;

        let mut staging = Staging::for_adding(self)?;
        let resigned = loop {
            let mut resigned = ResignedVersions::default();
            for name in &names {
                match self.stage_resigned(&mut staging, name, signer, options) {
                    Ok(manifest) => resigned.manifests.extend(manifest),
                    Err(error @ Error::File(_)) => return Err(error),
                    Err(error) => resigned.refused.push((name.clone(), error)),
                }
            }
            let outcome = staging.commit(None);
            if !staging.should_retry(&outcome)? {
                break outcome.map(|_| resigned)?;
            }
        };
        let is_refused = |name: &&Name| resigned.refused.iter().any(|it| it.0.prefix() == *name);
        let subjects = BTreeSet::from_iter(names.iter().map(PublicationName::prefix));
        for subject in subjects.into_iter().filter(|name| !is_refused(name)) {
            self.resign_releases(subject, signer, options)?;
        }
        Ok(resigned)
    }

    /// Stores a renewal of a stored certificate, so that the versions which its key has signed
    /// stay valid. `chain` is the renewal and its issuers. Returns whether it is new.
    pub fn renew(&self, chain: &[Certificate]) -> Result<bool, Error> {
        let Some(renewal) = chain.first() else { return Ok(false) };
        let is_new = self.stored.read(|view| {
            let stored = view.all_certificates()?;
            if stored.iter().all(|it| it.public_key() != renewal.public_key()) {
                let key = renewal.key_name().clone();
                return Err(Error::from(RepositoryError::UnknownKey { key }));
            }
            // Consumers of the stored versions trust the keys that have certified their signers.
            let all = [&stored[..], chain].concat();
            let has_issued = |issuer: &&Certificate| {
                let is_named = |it: &&Certificate| {
                    it.issuer().and_then(Certificate::key_name_in).as_ref()
                        == Some(issuer.key_name())
                };
                let mut named = stored.iter().filter(is_named);
                named.any(|it| issuer.public_key().verify_packet(it.packet()).is_ok())
            };
            let trust = Trust::new(all.iter().filter(has_issued).cloned()).deferring_lists();
            let trust = view.with_lists(&trust, issuers_of(chain))?.complete()?;
            Memory::of_user().recall(&trust)?.verify_certificate(renewal, &all, crate::now())?;
            Ok(!view.has_certificate(renewal)?)
        })?;
        self.stored.add_certificates(chain.into())?;
        Ok(is_new)
    }

    /// Refuses a signer that the stored lists revoke, or that consumers of `trust` would not accept.
    fn check_successor(&self, name: &Name, signer: &Signer, trust: &Trust) -> Result<(), Error> {
        let (chain, now) = (signer.chain(), crate::now());
        let lists =
            self.stored.read(|view| view.with_lists(trust, issuers_of(chain))?.complete())?;
        lists.check_not_revoked(chain).map_err(ndnseal_security::Error::from)?;
        let is_anchor = |it: &Certificate| it.public_key() == chain[0].public_key();
        if let Some(anchor) = trust.anchors().first()
            && !self.allowances.new_anchor
            && !trust.anchors().iter().any(is_anchor)
            && trust.deferring_lists().verify_certificate(&chain[0], chain, now).is_err()
        {
            let (name, anchor) = (name.clone(), anchor.key_name().clone());
            return Err(RepositoryError::NewAnchor { name, anchor }.into());
        }
        Ok(())
    }

    /// `None` if the version is to stay as it is.
    fn stage_resigned(
        &self,
        staging: &mut Staging,
        name: &PublicationName,
        signer: &Signer,
        options: &ResignOptions,
    ) -> Result<Option<Manifest>, Error> {
        let version = self.stored.version(name.as_name())?;
        let version = version.ok_or_else(|| not_stored(name.as_name()))?;
        let head = version.head();
        let is_signed_by = |key: &Certificate| {
            head.chain.first().is_some_and(|it| it.public_key() == key.public_key())
        };
        if head.chain == signer.chain()
            || options.from.as_ref().is_some_and(|key| !is_signed_by(key))
            || head.manifest.expires().is_some_and(|end| end < crate::now())
            || self.is_withdrawn(&head.manifest)?
        {
            return Ok(None);
        }
        if !options.allow_revoked {
            self.check_unrevoked(&version, &options.trust)?;
        }
        if !self.stored.is_intact(ndnseal_store::Area::Versions, &version.id) {
            return Err(version.damaged(ndnseal_store::Area::Versions, &version.id).into());
        }

        let content = version.content()?;
        let (old, source) = (self.seal_of(&version, &content)?, self.as_source(content.clone()));
        let mut signing = PublishOptions::default();
        signing.trust = options.trust.clone();
        let Some(seal) = old.succeed(&source, signer, &signing, staging.folder())? else {
            return Err(RepositoryError::UnknownSigner { name: name.as_name().clone() }.into());
        };
        let manifest = seal.manifest();
        if matches!(version.file.storage, Storage::Chunks(_)) {
            let sums = version.digest(file_seal(&old)?)?.sums;
            staging.add_version(file_seal(&seal)?, (&content, &sums), 0)?;
        } else {
            let publication = Publication::new(seal, source);
            Intake::new(self, staging, name.as_name())?
                .finish(&publication, &Progress::default())?;
        }
        staging.commit.replaces.insert(version.id);
        Ok(Some(manifest))
    }

    fn check_unrevoked(&self, version: &StoredVersion, trust: &Trust) -> Result<(), Error> {
        let chain = &version.head().chain;
        let trust =
            self.stored.read(|view| view.with_lists(trust, issuers_of(chain))?.complete())?;
        if Memory::of_user().recall(&trust)?.revokes(chain) {
            let name = version.head().manifest.name().as_name().clone();
            return Err(RepositoryError::RevokedSigner { name }.into());
        }
        Ok(())
    }

    /// Makes the tags and withdrawals that trusted keys have signed about `name` those of `signer`.
    fn resign_releases(
        &self,
        name: &Name,
        signer: &Signer,
        options: &ResignOptions,
    ) -> Result<(), Error> {
        let own = Trust::new(signer.chain().iter().cloned());
        let trust = Memory::of_user().recall(&options.trust.with_anchors_of(&own))?;
        let now = crate::now();
        let previous =
            self.stored.read(|view| Judge::new(view, &trust, now).release_statements(name))?;
        let own = previous.iter().find(|it| it.chain() == signer.chain());
        let own = own.map(Releases::own_state).unwrap_or_default();
        let is_to_move = |it: &&Releases| {
            options.from.as_ref().is_none_or(|key| it.chain()[0].public_key() == key.public_key())
                && !own.includes(&it.own_state())
        };
        let mut changes = self.refusals(name)?;
        changes.extend(previous.iter().filter(is_to_move).map(ReleaseChange::Adopt));
        if !changes.is_empty() {
            let statement = Releases::sign(signer, name, &previous, changes, SystemTime::now())?;
            self.add(&[Publication::from_statement(&statement)?], &Progress::default())?;
        }
        Ok(())
    }
}
