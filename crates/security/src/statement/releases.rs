//! The signed statement of one name's tags and withdrawals.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::Deref;

use ndnseal_packet::{Component, Name};

use super::release_entries::{Chain, Entries};
use super::{ReleaseState, Statement, Withdrawal};
use crate::{Certificate, Error, Manifest, Timestamp};

const RELEASES: Component = Component::keyword(b"releases");
/// Bounds what the thief of a key can make a consumer hold. An honest key needs one for each
/// repository in which it signs.
const MAX_OF_ONE_KEY: usize = 16;

/// A release statement, published as `/name/32=releases`: the tags of one name, and its versions
/// that are withdrawn. Cloning it is cheap.
///
/// Any key that may sign that name may sign it. One that is certified for just that name can tag
/// and withdraw, and can sign no content. What it repeats from other keys stays on their word.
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
    entries: Arc<Entries>,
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
    /// Takes back for good a version whose manifest is not at hand.
    Withdraw(u64),
    /// Takes this version back for good. Even if it has no date, that outlasts the signer's revocation.
    WithdrawManifest(&'a Manifest),
    /// Passes on that a revoked key withdrew this version. Consumers refuse it, and do not go back.
    Refuse(u64),
    /// Makes the signer's own what this statement's key has said itself, as when keys are changed.
    Adopt(&'a Releases),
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

    /// What its own key says, without what it repeats from others.
    pub fn own_state(&self) -> ReleaseState {
        self.entries.only_from(|_| false).state()
    }

    /// The chains of the other keys whose entries it repeats.
    pub fn repeated_signers(&self) -> impl Iterator<Item = &[Certificate]> {
        self.entries.signers().iter().map(Deref::deref)
    }

    /// The versions that it refuses because a revoked key withdrew them. Its state leaves them out.
    pub fn refused(&self) -> impl Iterator<Item = u64> {
        let refusals = self.entries.unusable().filter(|(_, kind)| *kind == Withdrawal::Refusal);
        refusals.map(|(version, _)| version)
    }

    /// Whether it withdraws the version of `manifest`.
    ///
    /// A withdrawal outlasts its signer's certificate. So that an expired key cannot take back what
    /// came after it, a version that is dated later than that certificate's end is not affected.
    pub fn withdraws(&self, manifest: &Manifest) -> bool {
        self.withdrawals(manifest).any(|(kind, _)| kind != Withdrawal::Refusal)
    }

    /// Each entry that takes `manifest` back, with the chains of all keys on whose word it does.
    pub(crate) fn withdrawals(
        &self,
        manifest: &Manifest,
    ) -> impl Iterator<Item = (Withdrawal, Vec<&[Certificate]>)> {
        self.entries.withdrawals(manifest.name().version()).filter_map(|(kind, others)| {
            let chains: Vec<_> =
                others.into_iter().map(Deref::deref).chain([self.chain()]).collect();
            let mut ends = chains.iter().copied().flatten().map(Certificate::not_after);
            let applies = *manifest.name().prefix() == self.subject()
                && manifest.signed_at().is_none_or(|date| ends.all(|end| date <= end));
            applies.then_some((kind, chains))
        })
    }

    /// This statement, without what it repeats from keys for which `counts` does not hold.
    pub(crate) fn only_from(&self, counts: impl Fn(&Chain) -> bool) -> Self {
        if self.entries.signers().is_empty() {
            return self.clone();
        }
        Self::new(self.statement.clone(), self.entries.only_from(counts))
    }

    fn new(statement: Statement, entries: Entries) -> Self {
        Self { statement, state: entries.state().into(), entries: entries.into() }
    }

    /// Whether this is `other`, or a later statement of the same key that says all that it does.
    ///
    /// Another key's never is, since `other` must still stand if that key is revoked.
    pub fn supersedes(&self, other: &Self) -> bool {
        self.name().prefix() == other.name().prefix()
            && self.chain()[0].public_key() == other.chain()[0].public_key()
            && self.name().version() >= other.name().version()
            && self.state.includes(&other.state)
            && other.refused().all(|version| self.entries.withdrawals(version).next().is_some())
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

    /// Signs the statement about `name` that says all that `previous` do, and makes `changes`.
    ///
    /// Give `now` to the millisecond. It numbers the statement, and so keeps it apart from one that
    /// is signed in another repository in the same second.
    #[cfg(feature = "std")]
    pub fn sign<'a>(
        signer: &crate::Signer,
        name: &Name,
        previous: &[Self],
        changes: impl IntoIterator<Item = ReleaseChange<'a>>,
        now: impl Into<std::time::SystemTime>,
    ) -> Result<Self, Error> {
        use super::release_entries::Change;
        use super::release_state::Move;

        let now = now.into();
        crate::PublicationName::check_prefix(name)?;
        if Statement::is_name(name) {
            let problem = "is that of a statement, which cannot be tagged or withdrawn";
            return Err(Error::UnusableName(name.clone(), problem));
        }
        let last = previous.iter().map(Deref::deref).max_by_key(|it| it.name().version());
        let serial = Statement::version_after(last, now)?;
        let mut entries = Entries::default();
        for statement in previous {
            let is_own = statement.chain()[0].public_key() == signer.certificate().public_key();
            entries.repeat(&statement.entries, (!is_own).then(|| statement.chain()));
        }
        for change in changes {
            let moved =
                |tag: &crate::Tag, target| Change::Move(tag.clone(), Move { serial, target });
            let change = match change {
                ReleaseChange::Tag(tag, it) => moved(tag, Some((it.name().version(), *it.root()))),
                ReleaseChange::Untag(tag) => moved(tag, None),
                ReleaseChange::Withdraw(version) => Change::Withdraw(version, Withdrawal::ByNumber),
                ReleaseChange::WithdrawManifest(it) => {
                    let kind = Withdrawal::ByManifest(it.packet().implicit_digest());
                    Change::Withdraw(it.name().version(), kind)
                }
                ReleaseChange::Refuse(version) => Change::Withdraw(version, Withdrawal::Refusal),
                ReleaseChange::Adopt(statement) => {
                    entries.repeat(&statement.entries.only_from(|_| false), None);
                    continue;
                }
            };
            entries.make(change);
        }
        let (prefix, for_ever) = (Self::name_for(name), core::time::Duration::MAX);
        Statement::sign(signer, prefix, last, &entries.encode(), now, for_ever)?.try_into()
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
        let entries = Entries::decode(statement.entries(), statement.name().version());
        let invalid = super::malformed(ndnseal_packet::DecodeError::Invalid(super::ENTRY));
        Ok(Self::new(statement, entries.ok_or(invalid)?))
    }
}

impl Deref for Releases {
    type Target = Statement;

    fn deref(&self) -> &Statement {
        &self.statement
    }
}
