//! The versions that were current under one identity at one time.

use core::ops::Deref;

use ndnseal_packet::{Component, Name};

use super::Statement;
use crate::{Error, Hash, Manifest, PublicationName, StatementError};

const CURRENT: Component = Component::keyword(b"current");

/// A freshness statement, published as `/identity/32=current`: the version and the root that each
/// name under the identity had when it was signed.
///
/// Any key that may sign that name may attest. One that is certified for just that name can be kept
/// on a server, since it can sign no content under another.
///
/// ```
/// use ndnseal_security::Attestation;
#[doc = example_manifest!()]
///
/// let attestation = Attestation::sign(&signer, None, &[manifest.clone()], now, DAY)?;
/// let current = trust.current(&attestation, manifest.name().prefix(), now, DAY)?;
/// current.check(&manifest)?;
/// assert!(trust.current(&attestation, manifest.name().prefix(), now.plus(DAY), DAY / 2).is_err());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Attestation(Statement);

/// One entry of an [`Attestation`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Current {
    /// The name and its version.
    pub name: PublicationName,
    /// The root of that version's tree.
    pub root: Hash,
}

impl Attestation {
    /// The name, without a version, of the attestation for the names under `identity`.
    ///
    /// A key that is certified for that very name attests the same names.
    pub fn name_for(identity: &Name) -> Name {
        if Self::is_name(identity) { identity.clone() } else { identity.with(CURRENT) }
    }

    /// Whether `prefix` is the name of some identity's attestation.
    pub fn is_name(prefix: &Name) -> bool {
        prefix.components().last() == Some(CURRENT)
    }

    /// Reads an attestation's file, and checks its signature.
    pub fn read(file: &[u8]) -> Result<Self, Error> {
        Statement::read(file)?.try_into()
    }

    /// The identity under which it speaks.
    pub fn identity(&self) -> Name {
        let prefix = self.name().prefix();
        prefix.prefix(prefix.len() - 1)
    }

    /// What it names. An entry that is no version under its identity is left out.
    pub fn versions(&self) -> impl Iterator<Item = Current> {
        self.versions_under(self.identity())
    }

    /// What it says of the publication `prefix`. Only [`Trust::current`](crate::Trust::current) says
    /// whether to believe that.
    pub fn version_of(&self, prefix: &Name) -> Option<Current> {
        if !prefix.starts_with(&self.identity()) {
            return None;
        }
        self.versions_under(prefix.clone()).find(|current| current.name.prefix() == prefix)
    }

    /// Signs the attestation that follows `previous`, which names `manifests`: one for each name.
    #[cfg(feature = "std")]
    pub fn sign(
        signer: &crate::Signer,
        previous: Option<&Self>,
        manifests: &[Manifest],
        now: crate::Timestamp,
        valid_for: core::time::Duration,
    ) -> Result<Self, Error> {
        let prefix = Self::name_for(signer.certificate().identity());
        let identity = prefix.prefix(prefix.len() - 1);
        let mut entries = alloc::vec::Vec::new();
        for manifest in manifests {
            let name = manifest.name().as_name().clone();
            if !name.starts_with(&identity) {
                return Err(Error::OutsideNamespace(identity, name));
            }
            entries.push((name, *manifest.root()));
        }
        let previous = previous.map(Deref::deref);
        Statement::sign(signer, prefix, previous, &entries, now.into(), valid_for).map(Self)
    }

    fn versions_under(&self, prefix: Name) -> impl Iterator<Item = Current> {
        let entries = self.entries().iter().filter(move |(name, _)| name.starts_with(&prefix));
        entries.filter_map(|(name, root)| {
            Some(Current { name: PublicationName::parse(name)?, root: *root })
        })
    }
}

impl Current {
    /// Refuses any other version, and this one with other content.
    pub fn check(&self, manifest: &Manifest) -> Result<(), Error> {
        let name = manifest.name().as_name().clone();
        if *manifest.name() != self.name {
            let current = self.name.version();
            return Err(StatementError::NotCurrent { name, current }.into());
        }
        if *manifest.root() != self.root {
            return Err(StatementError::OtherRoot { name }.into());
        }
        Ok(())
    }
}

impl TryFrom<Statement> for Attestation {
    type Error = Error;

    fn try_from(statement: Statement) -> Result<Self, Error> {
        if !Self::is_name(statement.name().prefix()) {
            return Err(statement.wrong_kind("freshness statement"));
        }
        Ok(Self(statement))
    }
}

impl Deref for Attestation {
    type Target = Statement;

    fn deref(&self) -> &Statement {
        &self.0
    }
}
