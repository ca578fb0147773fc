//! The signed statement of one name's tags and withdrawals.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::Deref;

use ndnseal_packet::{Component, Name};

use super::{ReleaseState, Statement};
use crate::{Certificate, Error, Manifest, Timestamp};

const RELEASES: Component = Component::keyword(b"releases");
/// Bounds what the thief of a key can make a consumer hold. An honest key needs one for each
/// repository in which it signs.
const MAX_OF_ONE_KEY: usize = 16;

/// A release statement, published as `/name/32=releases`: the tags of one name, and its versions
/// that are withdrawn. Cloning it is cheap.
///
/// Any key that may sign that name may sign it. One that is certified for just that name can tag
/// and withdraw, and can sign no content.
///
/// ```
/// use ndnseal_security::{ReleaseChange, Releases};
#[doc = example_manifest!()]
///
/// let name = manifest.name().prefix();
/// let withdrawal = ReleaseChange::Withdraw(manifest.name().version());
/// let releases = Releases::sign(&signer, name, &[], Some(withdrawal), now)?;
///
/// trust.check_releases(&releases)?;
/// assert!(trust.with_releases(&[releases]).verify(&manifest, &[], &[], now).is_err());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Releases {
    statement: Statement,
    state: Arc<ReleaseState>,
}

/// What a new [`Releases`] adds to those before it.
#[cfg(feature = "std")]
#[derive(Clone, Copy, Debug)]
pub enum ReleaseChange<'a> {
    /// Points the tag at this version and its root.
    Tag(&'a crate::Tag, &'a Manifest),
    /// Removes the tag.
    Untag(&'a crate::Tag),
    /// Takes this version back for good.
    Withdraw(u64),
}

impl Releases {
    /// The name, without a version, of the statement about the publication `name`.
    pub fn name_for(name: &Name) -> Name {
        name.with(RELEASES)
    }

    /// Whether `prefix` is the name of some publication's release statement.
    pub fn is_name(prefix: &Name) -> bool {
        prefix.components().last() == Some(RELEASES)
    }

    /// Reads a statement's file, and checks its signature.
    pub fn read(file: &[u8]) -> Result<Self, Error> {
        Statement::read(file)?.try_into()
    }

    /// The publication that it is about.
    pub fn subject(&self) -> Name {
        let prefix = self.name().prefix();
        prefix.prefix(prefix.len() - 1)
    }

    /// What it says.
    pub fn state(&self) -> &ReleaseState {
        &self.state
    }

    /// Whether it withdraws the version of `manifest`.
    ///
    /// A withdrawal outlasts its signer's certificate. So that an expired key cannot take back what
    /// came after it, a version that is dated later than that certificate's end is not affected.
    pub fn withdraws(&self, manifest: &Manifest) -> bool {
        self.state.is_withdrawn(manifest.name().version())
            && *manifest.name().prefix() == self.subject()
            && manifest.signed_at().is_none_or(|date| date <= self.signer_valid_until())
    }

    /// Whether this is `other`, or a later statement of the same key that says all that it does.
    ///
    /// Another key's never is, since `other` must still stand if that key is revoked.
    pub fn supersedes(&self, other: &Self) -> bool {
        self.name().prefix() == other.name().prefix()
            && self.chain()[0].public_key() == other.chain()[0].public_key()
            && self.name().version() >= other.name().version()
            && self.state.includes(&other.state)
    }

    /// Those of `statements` that no other [supersedes](Self::supersedes), from the newest.
    pub fn standing(statements: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut all = Vec::from_iter(statements);
        all.sort_by_key(|it| core::cmp::Reverse(it.name().version()));
        let mut standing: Vec<Self> = Vec::new();
        for next in all {
            let key = next.chain()[0].public_key();
            let own = standing.iter().filter(|it| it.chain()[0].public_key() == key).count();
            if own < MAX_OF_ONE_KEY && !standing.iter().any(|it| it.supersedes(&next)) {
                standing.push(next);
            }
        }
        standing
    }

    /// Signs the statement about `name` that says all that `previous` do, and makes `change`.
    ///
    /// Give `now` to the millisecond. It numbers the statement, and so keeps it apart from one that
    /// is signed in another repository in the same second.
    #[cfg(feature = "std")]
    pub fn sign(
        signer: &crate::Signer,
        name: &Name,
        previous: &[Self],
        change: Option<ReleaseChange<'_>>,
        now: impl Into<std::time::SystemTime>,
    ) -> Result<Self, Error> {
        let now = now.into();
        crate::PublicationName::check_prefix(name)?;
        if Statement::is_name(name) {
            let problem = "is that of a statement, which cannot be tagged or withdrawn";
            return Err(Error::UnusableName(name.clone(), problem));
        }
        let last = previous.iter().map(Deref::deref).max_by_key(|it| it.name().version());
        let mut state = ReleaseState::from_iter(previous);
        if let Some(change) = change {
            state.apply(change, Statement::version_after(last, now)?);
        }
        let (prefix, for_ever) = (Self::name_for(name), core::time::Duration::MAX);
        Statement::sign(signer, prefix, last, &state.entries(), now, for_ever)?.try_into()
    }

    /// The last second at which the whole chain of its signer is valid.
    pub(crate) fn signer_valid_until(&self) -> Timestamp {
        self.chain().iter().map(Certificate::not_after).min().expect("a statement has a signer")
    }
}

impl TryFrom<Statement> for Releases {
    type Error = Error;

    fn try_from(statement: Statement) -> Result<Self, Error> {
        if !Self::is_name(statement.name().prefix()) {
            return Err(statement.wrong_kind("release statement"));
        }
        let state = ReleaseState::from_entries(statement.entries(), statement.name().version());
        let invalid = super::malformed(ndnseal_packet::DecodeError::Invalid(super::ENTRY));
        Ok(Self { state: state.ok_or(invalid)?.into(), statement })
    }
}

impl Deref for Releases {
    type Target = Statement;

    fn deref(&self) -> &Statement {
        &self.statement
    }
}
