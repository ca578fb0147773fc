//! Why a repository cannot be read or changed.

use std::io::ErrorKind;
use std::path::PathBuf;

use ndnseal_packet::Name;
use ndnseal_security::{Fault, PublicationName, Releases, Tag};

use crate::store::StoreError;

/// A folder that is no sound repository, or a change that a repository does not take.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum RepositoryError {
    #[error(
        "{path:?} is not a repository; check the path, or make one with `repo add` or `mirror`"
    )]
    NotARepository { path: PathBuf },
    #[error(
        "{path:?} holds other files and is not a repository; give a new or empty folder or prefix"
    )]
    Occupied { path: PathBuf },
    #[error(
        "{path:?} is of repository format {format}, later than this program reads; upgrade ndnseal"
    )]
    LaterFormat { path: PathBuf, format: u32 },
    #[error("the index file {path:?} is damaged or missing; rebuild the index with `repo reindex`")]
    DamagedIndex { path: PathBuf },
    #[error("{path:?}, which {name} needs, is damaged or missing{}", remedy(.name))]
    DamagedVersion { name: Name, path: PathBuf },
    #[error(
        "the newest tags and withdrawals of {name} cannot be read, so none of its versions is fetched; run `repo verify` at the source, or add another source"
    )]
    HeldBack { name: Name },
    #[error(
        "{path:?} is damaged or missing, so what {name} excluded is not known; mend that version by adding the same content with the same options, or run `repo remove {name}` and give each --exclude again"
    )]
    ExclusionsLost { name: Name, path: PathBuf },
    #[error(
        "{first:?} and {second:?} both claim to be {name}, and no index says which was published; move the other one away, which is the older if an add was killed, and reindex again"
    )]
    Ambiguous { name: Name, first: PathBuf, second: PathBuf },
    #[error("the repository has no {name}; `repo list` shows what it has")]
    NotStored { name: Name },
    #[error(
        "the repository has another {name}, and a version never changes; sign under a new version"
    )]
    VersionTaken { name: Name },
    #[error(
        "{name} is a live stream, and a stored version never changes; serve it with `put`, or add its file under a key"
    )]
    Stream { name: Name },
    #[error(
        "{name} is lower than version {highest}, which consumers would still get; give a higher --version, remove that one, or store this anyway with --allow-older"
    )]
    Older { name: Name, highest: u64 },
    #[error("consumers would refuse {name}, so it is stored only with --allow-expired: {cause}")]
    OutOfDate { name: Name, cause: ndnseal_security::Error },
    #[error(
        "{name} is not signed under {anchor}, as the version before it is, so consumers who trust that key would refuse it; check the key, or give --allow-new-anchor"
    )]
    NewAnchor { name: Name, anchor: Name },
    #[error(
        "{list} omits {key}, which the repository's list revokes; run `cert revoke` again with that key's certificate, or on the earlier list's file"
    )]
    ListOmits { list: Name, key: Name },
    #[error(
        "{name} omits a tag or a withdrawal that the repository has; use `repo tag` or `repo withdraw` on this repository"
    )]
    ReleasesOmit { name: Name },
    #[error(
        "the repository has no {name}, and a withdrawal cannot be undone; check the version, or if it was removed here and lives on in mirrors, give --allow-missing"
    )]
    UnknownVersion { name: Name },
    #[error("{name} has no tag {tag} in this repository; `repo list` shows its tags")]
    UnknownTag { name: Name, tag: Tag },
    #[error(
        "{name} is dated after the end of this key's certificate, so the key cannot withdraw it; use a key that lasts longer"
    )]
    DatedAfterKey { name: Name },
    #[error(
        "the signing key {path:?} is inside the repository, all of which is public; move it out"
    )]
    KeyInside { path: PathBuf },
    #[error(
        "{path:?} was pruned again and again while a version that needs it was added; prune with a longer --grace"
    )]
    Pruned { path: PathBuf },
    #[error("{name} was removed or replaced by another writer meanwhile; try again")]
    Replaced { name: Name },
    #[error(
        "no stored version was signed with {key}, so its certificate renews nothing; to publish the file, give --name and --key"
    )]
    UnknownKey { key: Name },
    #[error(
        "{name} is not signed under the new key's own anchor; give the certificate that its consumers trust with --trust"
    )]
    UnknownSigner { name: Name },
    #[error(
        "{name} was signed with a revoked key, whose thief may have made it; check its root, and then give --allow-revoked"
    )]
    RevokedSigner { name: Name },
    #[error(
        "the signed bytes of {path:?} in {name} do not have the hash in the signed listing, so the publisher contradicts itself; remove that version"
    )]
    FalseHash { name: Name, path: PathBuf },
    #[error(transparent)]
    Cancelled(#[from] ndnseal_files::Cancelled),
    #[error(transparent)]
    Security(#[from] ndnseal_security::Error),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl RepositoryError {
    /// Whether a write failed for lack of room.
    pub fn is_full_disk(&self) -> bool {
        let kinds = [ErrorKind::StorageFull, ErrorKind::QuotaExceeded];
        matches!(self, Self::Store(StoreError::Io(_, _, cause)) if kinds.contains(&cause.kind()))
    }

    /// Who is at fault.
    pub fn fault(&self) -> Fault {
        match self {
            Self::LaterFormat { .. }
            | Self::DamagedIndex { .. }
            | Self::DamagedVersion { .. }
            | Self::HeldBack { .. }
            | Self::ExclusionsLost { .. }
            | Self::FalseHash { .. }
            | Self::Ambiguous { .. }
            | Self::Older { .. }
            | Self::OutOfDate { .. }
            | Self::NewAnchor { .. }
            | Self::UnknownSigner { .. }
            | Self::RevokedSigner { .. }
            | Self::ReleasesOmit { .. }
            | Self::DatedAfterKey { .. }
            | Self::ListOmits { .. } => Fault::Verification,
            Self::Stream { .. } | Self::KeyInside { .. } => Fault::Usage,
            Self::Security(error) => error.fault(),
            Self::Store(error) => error.fault(),
            _ => Fault::Local,
        }
    }
}

/// What to do about the damaged version `name`.
fn remedy(name: &Name) -> String {
    let mend =
        format!("mend it from another copy with `mirror --verify`, or run `repo remove {name}`");
    if PublicationName::parse(name).is_some_and(|it| Releases::is_name(it.prefix())) {
        return format!(
            ", so withdrawals may be unknown; {mend} and repeat the tags and withdrawals"
        );
    }
    format!("; {mend} and then add it again")
}
