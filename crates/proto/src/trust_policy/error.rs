//! Why the policy refuses a version whose signature is good.

use ndnseal_packet::Name;
use ndnseal_security::{Fault, StatementError, Tag};

/// Why a version is not accepted, although a trusted key signed it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum TrustError {
    #[error(
        "{offered} is older than version {seen}, which was seen here before; use a source that has the newer one, or give the name with its version to go back"
    )]
    Superseded { offered: Name, seen: u64 },
    #[error(
        "{offered} was replaced by a lower version in a freshness statement; use a source that is up to date, or give the name with its version"
    )]
    Replaced { offered: Name },
    #[error(
        "no producer answers, and {cached}, which a cache has, may not be the newest; try later, give the name with its version, or allow a stale answer"
    )]
    OnlyCached { cached: Name },
    #[error(
        "a higher version than {lower} is announced and not served, as when a forwarder stops a revoked key's; try later, give the name with its version, or allow a stale answer"
    )]
    HigherNotServed { lower: Name },
    #[error(
        "a source offers a revoked or withdrawn version, and may also have a higher one than {lower}; give the name with its version"
    )]
    MayBeOutranked { lower: Name },
    #[error(
        "the tag {tag} names {name}, which no source has; if that was pruned or removed, its publisher must tag another version"
    )]
    TaggedNotServed { name: Name, tag: Tag },
    #[error(
        "newer tags are announced and not served, as when a forwarder stops a revoked key's; have the publisher set a tag again, or allow a stale answer"
    )]
    NewerTagsNotServed,
    #[error(
        "the sources list too many revocation lists under {prefix}; trust a certificate file that has its issuers in it, which says which list counts"
    )]
    TooManyLists { prefix: Name },
    #[error("the seal is for {found}, not {expected}; check that it is the right file")]
    UnexpectedName { found: Name, expected: Name },
    #[error(
        "the seal is for {found} and signed by {signer}, but any key below the trusted one could have signed some name; give the name that you expect"
    )]
    NameNeeded { found: Name, signer: Name },
    #[error(
        "the copy is the stream up to {name}, which is not a signed end, so it may be cut short; get a copy with its end, or allow an unfinished stream"
    )]
    Unfinished { name: Name },
    #[error(
        "cannot read {record}, which remembers a revocation or a version: {cause}; mend that, or delete it to forget what it held"
    )]
    UnreadableRecord { record: String, cause: String },
    #[error("{cause}; set XDG_STATE_HOME to a folder that you can write to")]
    UnwritableRecord { cause: String },
}

impl TrustError {
    /// Who is at fault.
    pub fn fault(&self) -> Fault {
        match self {
            Self::Superseded { .. }
            | Self::Replaced { .. }
            | Self::UnexpectedName { .. }
            | Self::Unfinished { .. } => Fault::Verification,
            Self::OnlyCached { .. }
            | Self::MayBeOutranked { .. }
            | Self::HigherNotServed { .. }
            | Self::NewerTagsNotServed
            | Self::TaggedNotServed { .. }
            | Self::TooManyLists { .. } => Fault::Network,
            Self::NameNeeded { .. } => Fault::Usage,
            Self::UnreadableRecord { .. } | Self::UnwritableRecord { .. } => Fault::Local,
        }
    }
}

/// True if the version was refused because its publisher has withdrawn it.
pub fn is_withdrawn(refusal: &ndnseal_security::Error) -> bool {
    matches!(refusal, ndnseal_security::Error::Statement(StatementError::Withdrawn { .. }))
}

/// True if the version was refused because it is withdrawn, or its signer is revoked or signed
/// another key's list. Only then may a lower version be used in its place.
pub fn is_revoked(refusal: &ndnseal_security::Error) -> bool {
    matches!(
        refusal,
        ndnseal_security::Error::Statement(
            StatementError::Revoked { .. }
                | StatementError::OthersList { .. }
                | StatementError::Withdrawn { .. }
        )
    )
}
