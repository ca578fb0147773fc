//! Why a statement refuses something, or is itself refused.

use ndnseal_packet::Name;

use crate::{Fault, Statement, Tag, Timestamp};

/// What went wrong with revocation, freshness, a tag or a withdrawal.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum StatementError {
    /// A key of the chain is on the list of one above it.
    #[error(
        "key {key} is revoked by the list {list}, so it is trusted for nothing; its owner needs a new key"
    )]
    Revoked {
        /// The name of the key.
        key: Name,
        /// The list, with its version.
        list: Name,
    },
    /// An issuer's certificate declares a list, and none is at hand.
    #[error(
        "the revocation list {list} is missing, and its issuer's certificate declares it; use a source that serves it, or supply its file"
    )]
    MissingList {
        /// The list, without a version.
        list: Name,
    },
    /// An issuer's certificate declares a list, and the newest at hand has run out.
    #[error(
        "the revocation list {list} expired at {expired}; try another source, or have its issuer renew it"
    )]
    ExpiredList {
        /// The list, without a version.
        list: Name,
        /// When it ran out.
        expired: Timestamp,
    },
    /// A list is signed by another key than the one that it is named after.
    #[error(
        "{list} is signed by {signer}, whose list it is not; only that list's own key may sign it"
    )]
    OthersList {
        /// The list, without a version.
        list: Name,
        /// The name of the key that signed.
        signer: Name,
    },
    /// A key was asked to revoke one that it does not stand above.
    #[error("{issuer} cannot revoke {key}; use the key that certified it, or one above that")]
    NotAbove {
        /// The name of the key that was to revoke.
        issuer: Name,
        /// The name of the key that was to be revoked.
        key: Name,
    },
    /// A key was asked to revoke itself.
    #[error(
        "{key} cannot revoke itself, since its thief could sign the next list; have its issuer revoke it, or, if it is an anchor, have consumers trust a new one"
    )]
    OwnKey {
        /// The name of the key.
        key: Name,
    },
    /// No attestation names any version of the publication.
    #[error(
        "no freshness statement names {name}; have its publisher attest it, or use a source that carries the statement"
    )]
    NotAttested {
        /// The publication.
        name: Name,
    },
    /// The newest attestation is older than the caller allows.
    #[error(
        "the newest freshness statement, {statement}, dates from {issued}, which is too long ago; the source may be frozen, so try another"
    )]
    Stale {
        /// The attestation, with its version.
        statement: Name,
        /// When it was signed.
        issued: Timestamp,
    },
    /// The attestation names another version.
    #[error(
        "{name} is not current: the freshness statement names version {current}; try another source"
    )]
    NotCurrent {
        /// The version on offer.
        name: Name,
        /// The current one.
        current: u64,
    },
    /// An attestation or a tag names this version with other content.
    #[error(
        "{name} has other content than its tag or freshness statement gives for it; its key may be stolen, so tell its publisher"
    )]
    OtherRoot {
        /// The version on offer.
        name: Name,
    },
    /// A release statement withdraws the version.
    #[error("{name} has been withdrawn by its publisher; use another version")]
    Withdrawn {
        /// The version.
        name: Name,
    },
    /// No release statement has the tag.
    #[error("{name} has no tag {tag}; check the spelling, or use a source that is up to date")]
    NoSuchTag {
        /// The publication.
        name: Name,
        /// The tag that was asked for.
        tag: Tag,
    },
    /// The tag was set to a version that is withdrawn, and named no lower one before.
    #[error(
        "the tag {tag} names {name}, which has been withdrawn; have its publisher tag another version"
    )]
    TagWithdrawn {
        /// The version.
        name: Name,
        /// The tag that was asked for.
        tag: Tag,
    },
    /// A file does not start as a list or an attestation does.
    #[error(
        "it is not a revocation list or a freshness statement; give the file that ndnseal wrote"
    )]
    NotAStatement,
    /// An attestation was given for a list, or a list for an attestation.
    #[error("{name} is not a {expected}; check that it is the right file")]
    WrongKind {
        /// What was given.
        name: Name,
        /// What was wanted.
        expected: &'static str,
    },
    /// A list or an attestation is of a later format than this release reads.
    #[error("the list or statement is of a later format; upgrade ndnseal")]
    LaterFormat,
    /// A list or an attestation is longer than [`Statement::MAX_LEN`].
    #[error(
        "{name} is longer than {} MiB, the limit for a list or statement; divide it among longer identities",
        Statement::MAX_LEN >> 20
    )]
    TooLong {
        /// The list or attestation.
        name: Name,
    },
    /// The version before the one to be signed is the highest there is.
    #[error(
        "{name} has the highest version there is, so none can follow; revoke the key that signed it"
    )]
    LastVersion {
        /// The list or attestation, with its version.
        name: Name,
    },
}

impl StatementError {
    pub(super) fn fault(&self) -> Fault {
        match self {
            Self::NotAbove { .. }
            | Self::OwnKey { .. }
            | Self::NotAStatement
            | Self::WrongKind { .. } => Fault::Usage,
            Self::NoSuchTag { .. } => Fault::Network,
            _ => Fault::Verification,
        }
    }
}
