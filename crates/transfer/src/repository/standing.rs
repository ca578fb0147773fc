//! Which stored versions a consumer would accept, and which of them is the highest.
//!
//! Adding, pruning, attesting, verifying, mirroring and serving all ask a [`Judge`], so they agree
//! with each other and with `get`.

use std::sync::OnceLock;

use ndnseal_packet::Name;
use ndnseal_security::{
    Attestation, Certificate, Error as Refusal, PublicationName, RevocationList, StatementError,
    Timestamp, Trust, VerifiedManifest,
};

use super::Repository;
use super::index::{Index, Item};
use super::lists::{WithLists, issuers_of};
use super::version::Version;
use crate::Error;
use crate::seal::Head;

/// Judges the versions of one index as a consumer of the repository would.
pub(super) struct Judge<'a> {
    repository: &'a Repository,
    index: &'a Index,
    /// With no anchors, each version is judged by the top certificate of its own chain.
    trust: &'a Trust,
    at: Timestamp,
    /// All stored certificates. They are read only if a chain has expired, to look for renewals.
    certificates: OnceLock<Vec<Certificate>>,
}

/// What a consumer makes of a version.
#[derive(Debug)]
pub(super) enum Standing {
    Accepted(VerifiedManifest),
    /// It or a certificate is outside its dates. It still supersedes the lower versions.
    OutOfDate(Error),
    /// No trusted key has signed it.
    Untrusted(Error),
    /// A revoked key has signed it, so it supersedes nothing.
    Revoked(Error),
    /// It cannot be judged, because its file or a list is damaged.
    Unreadable(Error),
}

impl<'a> Judge<'a> {
    pub(super) fn new(
        repository: &'a Repository,
        index: &'a Index,
        trust: &'a Trust,
        at: Timestamp,
    ) -> Self {
        Self { repository, index, trust, at, certificates: OnceLock::new() }
    }

    /// The standing of the version with this head, which need not be stored yet.
    pub(super) fn standing(&self, head: &Head) -> Standing {
        let trust = match self.with_lists(&head.chain) {
            Ok(lists) => match self.refusal_by(&lists.trust, head) {
                Some(refusal) => return Standing::Revoked(refusal.into()),
                // A damaged list must not keep out the list that mends it.
                None if RevocationList::is_name(head.manifest.name().prefix()) => Ok(lists.trust),
                None => lists.complete(),
            },
            Err(error) => Err(error),
        };
        match trust.map(|trust| self.verify(&trust, head)) {
            Ok(Ok(manifest)) => Standing::Accepted(manifest),
            Ok(Err(refusal @ (Refusal::Expired(..) | Refusal::NotYetValid(..)))) => {
                Standing::OutOfDate(refusal.into())
            }
            Ok(Err(refusal @ Refusal::Statement(StatementError::Revoked { .. }))) => {
                Standing::Revoked(refusal.into())
            }
            Ok(Err(refusal)) => Standing::Untrusted(refusal.into()),
            Err(error) => Standing::Unreadable(error),
        }
    }

    /// The standing of the stored version `item`.
    pub(super) fn standing_of(&self, item: &Item) -> Standing {
        match Version::of(&self.repository.layout, item) {
            Ok(version) => self.standing(&version.head),
            Err(error) => Standing::Unreadable(error),
        }
    }

    /// Why the version with this head is revoked, if it is. This part of
    /// [`standing`](Self::standing) checks no signature of a sound version, so a server can afford it.
    pub(super) fn revocation(&self, head: &Head) -> Result<Option<Refusal>, Error> {
        Ok(self.refusal_by(&self.with_lists(&head.chain)?.trust, head))
    }

    /// The version of `name` that consumers are offered: the highest that is not revoked.
    pub(super) fn highest(&self, name: &Name) -> Result<Option<Version>, Error> {
        let unrevoked = |item: &Item| {
            let version = Version::of(&self.repository.layout, item)?;
            Ok::<_, Error>(self.revocation(&version.head)?.is_none().then_some(version))
        };
        let Some(last) = self.index.find(name)? else { return Ok(None) };
        if let Some(version) = unrevoked(&last)? {
            return Ok(Some(version));
        }
        let items = self.index.versions_of(name)?;
        items.iter().rev().skip(1).find_map(|item| unrevoked(item).transpose()).transpose()
    }

    /// The trust, with the stored lists that bear on `chain`.
    pub(super) fn with_lists(&self, chain: &[Certificate]) -> Result<WithLists, Error> {
        let issuers = issuers_of(chain).chain(issuers_of(self.trust.anchors()));
        self.repository.with_lists(self.index, self.trust, issuers)
    }

    fn refusal_by(&self, trust: &Trust, head: &Head) -> Option<Refusal> {
        let list = head.manifest.name().prefix();
        if let Some(signer) = head.chain.first()
            && RevocationList::is_name(list)
            && RevocationList::name_for(signer) != *list
        {
            let signer = signer.key_name().clone();
            return Some(StatementError::OthersList { list: list.clone(), signer }.into());
        }
        trust.check_not_revoked(&head.chain).err().map(Refusal::from)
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
                let read = || self.repository.certificates_in(self.index).unwrap_or_default();
                let stored = self.certificates.get_or_init(read);
                verify(&[&chain[..], stored].concat()).or(Err(refusal))
            }
            outcome => outcome,
        }
    }
}

impl Standing {
    pub(super) fn is_accepted(&self) -> bool {
        matches!(self, Self::Accepted(_))
    }

    pub(super) fn into_result(self) -> Result<VerifiedManifest, Error> {
        match self {
            Self::Accepted(manifest) => Ok(manifest),
            Self::OutOfDate(error)
            | Self::Untrusted(error)
            | Self::Revoked(error)
            | Self::Unreadable(error) => Err(error),
        }
    }
}

impl Repository {
    /// The head of the version that `name` ends in, or else of its highest that no list revokes.
    ///
    /// If all are revoked it is the highest, so that consumers learn why they cannot have it.
    pub(super) fn offered_head(&self, name: &Name) -> Result<Option<Head>, Error> {
        let trust = Trust::new([]);
        Index::consult(&self.layout, |index| {
            if PublicationName::parse(name).is_none()
                && self.layout.carrier.is_none()
                && let Some(highest) =
                    Judge::new(self, index, &trust, crate::now()).highest(name)?
            {
                return Ok(Some(highest.head));
            }
            let item = index.find(name)?;
            item.map(|item| Ok(Version::of(&self.layout, &item)?.head)).transpose()
        })
    }

    /// Refuses a version that the stored lists revoke.
    pub(super) fn check_not_revoked(&self, head: &Head) -> Result<(), Error> {
        let trust = Trust::new([]);
        let judge = |index: &Index| Judge::new(self, index, &trust, crate::now()).revocation(head);
        Index::consult(&self.layout, judge)?.map_or(Ok(()), |refusal| Err(refusal.into()))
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

/// Whether `prefix` is the name of a revocation list or of a freshness statement.
pub(super) fn is_statement(prefix: &Name) -> bool {
    RevocationList::is_name(prefix) || Attestation::is_name(prefix)
}

/// `trust`, or if it has no anchors, its lists with the `certificates` of the top key of `chain`.
fn anchored(trust: &Trust, chain: &[Certificate], certificates: &[Certificate]) -> Trust {
    let Some(top) = chain.last().filter(|_| trust.anchors().is_empty()) else {
        return trust.clone();
    };
    let own = certificates.iter().filter(|it| it.public_key() == top.public_key());
    Trust::new(own.cloned()).with_all_lists(trust.lists()).deferring_lists()
}
