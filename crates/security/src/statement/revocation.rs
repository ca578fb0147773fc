//! The keys that one issuer has revoked.

use alloc::collections::BTreeSet;
use core::ops::Deref;

use ndnseal_packet::{Component, Name, types};

use super::Statement;
use crate::{Certificate, Error, Hash, PublicKey, StatementError};

const REVOKED: Component = Component::keyword(b"revoked");
const FINGERPRINT_LEN: usize = 8;

/// One key's list of revoked keys, published as `/identity/32=revoked/fingerprint`.
///
/// Only that key can sign it, and it counts only in chains in which that key stands above the
/// revoked one. So a server can apply a list without trusting anyone.
///
/// ```
/// use ndnseal_security::{Algorithm, PrivateKey, RevocationList};
#[doc = example_signer!()]
///
/// let stolen = PrivateKey::generate(Algorithm::Ed25519)?;
/// let chain = signer.certify(&"/lab/alice".parse()?, stolen.public_key(), now, DAY)?;
/// let file = RevocationList::sign(&signer, None, &[&chain], now, DAY)?.to_file();
///
/// let trust = trust.with_list(RevocationList::read(&file)?);
/// assert!(trust.check_revocations(&chain, now).is_err());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct RevocationList(Statement);

/// One entry of a [`RevocationList`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RevokedKey<'a> {
    /// The name that it had. It is revoked under any other too.
    pub name: &'a Name,
    /// The SHA-256 of the [raw key](PublicKey::as_bytes).
    pub digest: &'a Hash,
}

impl RevocationList {
    /// The name, without a version, of the list of the key in `issuer`.
    pub fn name_for(issuer: &Certificate) -> Name {
        let digest = issuer.public_key().digest();
        Self::prefix_for(issuer.identity()).with(Component::generic(&digest[..FINGERPRINT_LEN]))
    }

    /// What the names of the lists of all keys of `identity` start with.
    pub fn prefix_for(identity: &Name) -> Name {
        identity.with(REVOKED)
    }

    /// Whether `prefix` is the name of some key's list.
    pub fn is_name(prefix: &Name) -> bool {
        let Some((rest, id)) = prefix.split_last() else { return false };
        id.typ() == types::GENERIC
            && id.value().len() == FINGERPRINT_LEN
            && rest.components().last() == Some(REVOKED)
    }

    /// Reads a list's file, and checks its signature.
    pub fn read(file: &[u8]) -> Result<Self, Error> {
        Statement::read(file)?.try_into()
    }

    /// The certificate of the key whose list it is.
    pub fn issuer(&self) -> &Certificate {
        &self.chain()[0]
    }

    /// The revoked keys, in the order of their revocation.
    pub fn keys(&self) -> impl ExactSizeIterator<Item = RevokedKey<'_>> {
        self.entries().iter().map(|(name, digest)| RevokedKey { name, digest })
    }

    /// Whether `key` is on the list.
    pub fn contains(&self, key: &PublicKey) -> bool {
        let digest = key.digest();
        self.keys().any(|revoked| *revoked.digest == digest)
    }

    /// Whether this is `other`, or a later list of the same key that revokes all that `other` does.
    pub fn supersedes(&self, other: &Self) -> bool {
        if self.name().prefix() != other.name().prefix()
            || self.issuer().public_key() != other.issuer().public_key()
            || self.name().version() < other.name().version()
        {
            return false;
        }
        // A list usually grows at its end, which needs no table.
        self.entries().starts_with(other.entries()) || {
            let own: BTreeSet<_> = self.keys().map(|key| key.digest).collect();
            other.keys().all(|key| own.contains(key.digest))
        }
    }

    /// Signs the list that follows all of `previous`, with the first key of each of `chains` added.
    ///
    /// A chain is a certificate and as many of its issuers as are at hand. With no chains, this
    /// renews the list, or makes an empty one.
    #[cfg(feature = "std")]
    pub fn sign<'a>(
        issuer: &crate::Signer,
        previous: impl IntoIterator<Item = &'a Self>,
        chains: &[&[Certificate]],
        now: crate::Timestamp,
        valid_for: core::time::Duration,
    ) -> Result<Self, Error> {
        let own = issuer.certificate();
        let previous: alloc::vec::Vec<_> = previous.into_iter().collect();
        let mut entries = alloc::vec::Vec::new();
        for list in &previous {
            Self::check_signer(list.name().prefix(), own)?;
            entries.extend_from_slice(list.entries());
        }
        for chain in chains {
            let Some(subject) = chain.first() else { continue };
            check_above(own, subject, chain)?;
            entries.push((subject.key_name().clone(), subject.public_key().digest()));
        }
        let mut listed = BTreeSet::new();
        entries.retain(|(_, digest)| listed.insert(*digest));
        let previous = previous.into_iter().map(Deref::deref).max_by_key(|it| it.name().version());
        Statement::sign(issuer, Self::name_for(own), previous, &entries, now.into(), valid_for)
            .map(Self)
    }

    pub(crate) fn check_signer(prefix: &Name, signer: &Certificate) -> Result<(), Error> {
        if *prefix == Self::name_for(signer) {
            return Ok(());
        }
        let signer = signer.key_name().clone();
        Err(StatementError::OthersList { list: prefix.clone(), signer }.into())
    }
}

impl TryFrom<Statement> for RevocationList {
    type Error = Error;

    fn try_from(statement: Statement) -> Result<Self, Error> {
        let prefix = statement.name().prefix();
        if !Self::is_name(prefix) {
            return Err(statement.wrong_kind("revocation list"));
        }
        Self::check_signer(prefix, &statement.chain()[0])?;
        Ok(Self(statement))
    }
}

impl Deref for RevocationList {
    type Target = Statement;

    fn deref(&self) -> &Statement {
        &self.0
    }
}

/// Refuses an entry that could never count, so that nobody takes a key for revoked that is not.
#[cfg(feature = "std")]
fn check_above(
    issuer: &Certificate,
    subject: &Certificate,
    chain: &[Certificate],
) -> Result<(), StatementError> {
    let key = subject.key_name().clone();
    if subject.public_key() == issuer.public_key() {
        return Err(StatementError::OwnKey { key });
    }
    let is_certified =
        chain.iter().any(|it| issuer.public_key().verify_packet(it.packet()).is_ok());
    // A request, or a certificate that came without its issuers, shows only where it may belong.
    let top = chain.last().and_then(Certificate::issuer).and_then(crate::keys::key_name_of);
    let may_be_below = top.is_some_and(|top| {
        let is_request = chain.len() == 1 && subject.is_self_signed();
        let is_open = is_request || chain.last().is_some_and(|last| !last.is_self_signed());
        is_open && top.starts_with(issuer.identity()) && top.len() > issuer.key_name().len()
    });
    if is_certified || may_be_below {
        return Ok(());
    }
    Err(StatementError::NotAbove { issuer: issuer.key_name().clone(), key })
}
