//! Which stored versions a consumer would accept, and which of them is the highest.
//!
//! Adding, pruning, attesting, verifying, mirroring and serving all ask a [`Judge`], so they agree
//! with each other and with `get`.

use std::sync::OnceLock;

use ndnseal_format::index::Item;
use ndnseal_format::seal::Head;
use ndnseal_packet::Name;
use ndnseal_proto::trust_policy::is_revoked;
use ndnseal_security::{
    Attestation, Certificate, Error as Refusal, Manifest, PublicationName, Releases,
    RevocationList, Statement, StatementError, Timestamp, Trust, VerifiedManifest,
};

use super::{Repository, RepositoryError, Result, StoredVersion, View, WithLists, issuers_of, now};

/// Judges the versions of one index as a consumer of the repository would.
#[derive(Debug)]
pub struct Judge<'a> {
    pub(super) view: &'a View<'a>,
    trust: &'a Trust,
    at: Timestamp,
    heeds_withdrawals: bool,
    /// All stored certificates. They are read only if a chain has expired, to look for renewals.
    certificates: OnceLock<Vec<Certificate>>,
}

/// What a consumer makes of a version.
#[derive(Debug)]
pub enum Standing {
    /// The consumer takes it.
    Accepted(VerifiedManifest),
    /// It or a certificate is outside its dates. It still supersedes the lower versions.
    OutOfDate(Refusal),
    /// No trusted key has signed it.
    Untrusted(Refusal),
    /// A revoked key has signed it or it is withdrawn, so it supersedes nothing.
    Revoked(Refusal),
    /// It cannot be judged, because its file, a list or its newest release statement is damaged.
    Unreadable(RepositoryError),
}

impl<'a> Judge<'a> {
    /// Judges as of time `at`. If `trust` has no anchors, each version is judged by the top
    /// certificate of its own chain.
    pub fn new(view: &'a View<'a>, trust: &'a Trust, at: Timestamp) -> Self {
        Self { view, trust, at, heeds_withdrawals: true, certificates: OnceLock::new() }
    }

    /// This judge, for one who asks whether versions are genuine, and not whether they are in use.
    #[must_use]
    pub fn ignoring_withdrawals(self) -> Self {
        Self { heeds_withdrawals: false, ..self }
    }

    /// The standing of the version with this head, which need not be stored yet.
    pub fn standing(&self, head: &Head) -> Standing {
        let trust = match self.with_lists(&head.chain) {
            Ok(lists) => match self.refusal_by(&lists.trust, head) {
                Err(error) => Err(error),
                Ok(Some(refusal)) => return Standing::Revoked(refusal),
                // A damaged list must not keep out the list that mends it.
                Ok(None) if RevocationList::is_name(head.manifest.name().prefix()) => {
                    Ok(lists.trust)
                }
                Ok(None) => lists.complete(),
            },
            Err(error) => Err(error),
        };
        match trust.map(|trust| self.verify(&trust, head)) {
            Ok(Ok(manifest)) => Standing::Accepted(manifest),
            Ok(Err(refusal @ (Refusal::Expired(..) | Refusal::NotYetValid(..)))) => {
                Standing::OutOfDate(refusal)
            }
            Ok(Err(refusal @ Refusal::Statement(StatementError::Revoked { .. }))) => {
                Standing::Revoked(refusal)
            }
            Ok(Err(refusal)) => Standing::Untrusted(refusal),
            Err(error) => Standing::Unreadable(error),
        }
    }

    /// The standing of the stored version `item`.
    pub fn standing_of(&self, item: &Item) -> Standing {
        match self.view.version(item) {
            Ok(version) => self.standing(version.head()),
            Err(error) => Standing::Unreadable(error),
        }
    }

    /// Why the version with this head is revoked or withdrawn, if it is. This part of
    /// [`standing`](Self::standing) checks no signature of a sound version, so a server can afford it.
    pub fn revocation(&self, head: &Head) -> Result<Option<Refusal>> {
        self.refusal_by(&self.with_lists(&head.chain)?.trust, head)
    }

    /// The version of `name` that consumers are offered: the highest that is not revoked or withdrawn.
    pub fn highest(&self, name: &Name) -> Result<Option<StoredVersion>> {
        let unrevoked = |item: &Item| {
            let version = self.view.version(item)?;
            Result::<_>::Ok(self.revocation(version.head())?.is_none().then_some(version))
        };
        let Some(last) = self.view.find(name)? else { return Ok(None) };
        if let Some(version) = unrevoked(&last)? {
            return Ok(Some(version));
        }
        let items = self.view.versions_of(name)?;
        items.iter().rev().skip(1).find_map(|item| unrevoked(item).transpose()).transpose()
    }

    /// The trust, with the stored lists that bear on `chain`.
    pub fn with_lists(&self, chain: &[Certificate]) -> Result<WithLists> {
        let issuers = issuers_of(chain).chain(issuers_of(self.trust.anchors()));
        self.view.with_lists(self.trust, issuers)
    }

    /// The stored release statements about `name` that are a revoked key's, or pass on what one said.
    pub fn revoked_release_statements(&self, name: &Name) -> Result<Vec<Releases>> {
        let versions = self.view.versions_of(&Releases::name_for(name))?;
        let mut revoked = Vec::new();
        for statement in self.view.read_statements(&versions, Releases::standing, &mut None) {
            let trust = self.trust_for(&statement)?;
            let is_of_revoked_key = match trust.anchors() {
                [] => trust.revokes(statement.chain()),
                _ => trust.check_releases(&statement).is_err_and(|refusal| is_revoked(&refusal)),
            };
            let passes_on = statement.refused().next().is_some()
                || statement.repeated_signers().any(|chain| trust.revokes(chain));
            revoked.extend((is_of_revoked_key || passes_on).then_some(statement));
        }
        Ok(revoked)
    }

    /// Whether one of the `revoked` statements still withdraws the version of `manifest`.
    pub fn still_withdraws(&self, revoked: &[Releases], manifest: &Manifest) -> Result<bool> {
        for statement in revoked {
            if self.trust_for(statement)?.still_withdraws(statement, manifest) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn refusal_by(&self, trust: &Trust, head: &Head) -> Result<Option<Refusal>> {
        let list = head.manifest.name().prefix();
        if let Some(signer) = head.chain.first()
            && RevocationList::is_name(list)
            && RevocationList::name_for(signer) != *list
        {
            let signer = signer.key_name().clone();
            return Ok(Some(StatementError::OthersList { list: list.clone(), signer }.into()));
        }
        let mut verdict = trust.check_not_revoked(&head.chain);
        if verdict.is_ok() && self.heeds_withdrawals {
            let releases = self.release_statements(head.manifest.name().prefix())?;
            verdict = trust.with_releases(&releases).check_not_withdrawn(&head.manifest);
            let name = head.manifest.name();
            if verdict.is_ok()
                && !Statement::is_name(name.prefix())
                && self.still_withdraws(
                    &self.revoked_release_statements(name.prefix())?,
                    &head.manifest,
                )?
            {
                verdict = Err(StatementError::Withdrawn { name: name.as_name().clone() });
            }
        }
        Ok(verdict.err().map(Refusal::from))
    }

    /// A server offers the latest certificate of a key, so a renewal counts for older versions too.
    fn verify(&self, trust: &Trust, head: &Head) -> Result<VerifiedManifest, Refusal> {
        let Head { manifest, chain, pages } = head;
        // Statements are meant to run out, and stay until they are pruned.
        let end = manifest.expires().filter(|_| Attestation::is_name(manifest.name().prefix()));
        let at = end.map_or(self.at, |end| end.min(self.at));
        let verify = |certificates: &[Certificate]| {
            anchored(trust, chain, certificates).verify(manifest, certificates, pages, at)
        };
        match verify(chain) {
            Err(refusal @ Refusal::Expired(..)) => {
                let read = || self.view.all_certificates().unwrap_or_default();
                let stored = self.certificates.get_or_init(read);
                verify(&[&chain[..], stored].concat()).or(Err(refusal))
            }
            outcome => outcome,
        }
    }
}

impl Standing {
    /// Whether the consumer takes it.
    pub fn is_accepted(&self) -> bool {
        matches!(self, Self::Accepted(_))
    }

    /// The manifest, or why the consumer refuses it.
    pub fn into_result(self) -> Result<VerifiedManifest> {
        match self {
            Self::Accepted(manifest) => Ok(manifest),
            Self::OutOfDate(refusal) | Self::Untrusted(refusal) | Self::Revoked(refusal) => {
                Err(refusal.into())
            }
            Self::Unreadable(error) => Err(error),
        }
    }
}

impl Repository {
    /// The head of the version that `name` ends in, or else of its highest that is not revoked
    /// or withdrawn.
    ///
    /// If all are revoked or withdrawn it is the highest, so that consumers learn why. For a release
    /// statement it is always the highest, because withdrawals outlast the revocation of their key.
    pub fn offered_head(&self, name: &Name) -> Result<Option<Head>> {
        let trust = Trust::new([]);
        self.read(|view| {
            if PublicationName::parse(name).is_none()
                && !Releases::is_name(name)
                && let Some(highest) = Judge::new(view, &trust, now()).highest(name)?
            {
                return Ok(Some(highest.file.head));
            }
            view.find(name)?.map(|item| Ok(view.version(&item)?.file.head)).transpose()
        })
    }

    /// Refuses a version that the stored statements revoke or withdraw, unless it is a release
    /// statement. Consumers read that for its withdrawals.
    pub fn check_servable(&self, head: &Head) -> Result<()> {
        if Releases::is_name(head.manifest.name().prefix()) {
            return Ok(());
        }
        let trust = Trust::new([]);
        let refusal = self.read(|view| {
            let judge = Judge::new(view, &trust, now());
            // A list that cannot be read may revoke any key of the chain.
            if !RevocationList::is_name(head.manifest.name().prefix()) {
                judge.with_lists(&head.chain)?.complete()?;
            }
            judge.revocation(head)
        })?;
        refusal.map_or(Ok(()), |refusal| Err(refusal.into()))
    }
}

/// The name of the key at which `chain` ends: its top certificate's issuer, or that key itself.
pub(super) fn anchor_of(chain: &[Certificate]) -> Option<Name> {
    let top = chain.last()?;
    top.issuer().and_then(Certificate::key_name_in).or_else(|| Some(top.key_name().clone()))
}

/// Whether trusting the key `anchor` is enough to accept what `chain` has signed.
pub(super) fn leads_to(chain: &[Certificate], anchor: &Name) -> bool {
    chain.iter().any(|it| it.key_name() == anchor) || anchor_of(chain).as_ref() == Some(anchor)
}

/// `trust`, or if it has no anchors, its lists with the `certificates` of the top key of `chain`.
fn anchored(trust: &Trust, chain: &[Certificate], certificates: &[Certificate]) -> Trust {
    let Some(top) = chain.last().filter(|_| trust.anchors().is_empty()) else {
        return trust.clone();
    };
    let own = certificates.iter().filter(|it| it.public_key() == top.public_key());
    Trust::new(own.cloned()).with_all_lists(trust.lists()).deferring_lists()
}
