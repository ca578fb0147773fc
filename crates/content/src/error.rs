//! Why content cannot be read, signed or verified.

use std::io;
use std::path::PathBuf;

use ndnseal_files::{Cancelled, FileError};
use ndnseal_packet::Name;
use ndnseal_proto::trust_policy::TrustError;
use ndnseal_security::{Fault, Scheme, Timestamp};

use crate::{Damage, Objections};

/// Why content cannot be read, signed or verified. Paths are shown quoted and escaped.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ContentError {
    /// A local file cannot be read or written.
    #[error(transparent)]
    File(#[from] FileError),
    /// Signing was refused, or verification or trust failed.
    #[error(transparent)]
    Security(#[from] ndnseal_security::Error),
    /// The trust policy refused a version, or cannot use its records.
    #[error(transparent)]
    Trust(#[from] TrustError),
    /// Whatever supplies or takes the content has failed, as a repository may.
    #[error("{1}")]
    Other(Fault, Box<dyn std::error::Error + Send + Sync>),
    /// A file that was given as a revocation list is not one of these anchors'.
    #[error("cannot use {path:?}: {cause}")]
    UnusableList {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: ndnseal_security::Error,
    },
    /// The seal at this path is unusable, for this reason.
    #[error("the seal {0:?} {1}")]
    BadSeal(PathBuf, &'static str),
    /// The content at this path is not what its seal describes.
    #[error("{0:?} does not match its seal ({1}); {advice}", advice = .1.advice())]
    Damaged(PathBuf, Box<Damage>),
    /// A signed listing is unsafe or malformed, as the text says.
    #[error("the directory listing is refused: {0}")]
    BadListing(String),
    /// The source at this path changed while it was being signed or served.
    #[error("{0:?} was edited, truncated or replaced while in use; sign it again")]
    Changed(PathBuf),
    /// The caller asked for it, with [`Progress::cancel`](crate::Progress::cancel).
    #[error(transparent)]
    Cancelled(#[from] Cancelled),
    /// The content holds secrets, or paths that cannot be published.
    #[error(transparent)]
    Objections(#[from] Objections),
    /// The previous version was encrypted, and this one has no recipients.
    #[error(
        "the last version, {last}, was encrypted, and this one would be public; give --to, or --allow-unencrypted"
    )]
    EncryptionDropped {
        /// The previous version.
        last: Name,
    },
    /// A recipient's certificate leads to no anchor of the signer's.
    #[error(
        "nothing is encrypted to {key}, whose certificate does not lead to the signer's anchor; if it is genuine, give its anchor with --trust"
    )]
    UntrustedRecipient {
        /// The recipient's key.
        key: Name,
        /// Why its chain is refused.
        source: ndnseal_security::Error,
    },
    /// The publication would claim to be valid for longer than its signer is.
    #[error(
        "the expiry {expires} is after {end}, when the certificate {certificate} ends; renew it, or give an earlier --expires"
    )]
    ExpiryPastCertificate {
        /// The expiry asked for.
        expires: Timestamp,
        /// The first certificate of the signer's chain to end.
        certificate: Name,
        /// Its last second.
        end: Timestamp,
    },
    /// The name ends in a version, and the options give another.
    #[error("{name} already ends in a version other than {version}; give only one")]
    TwoVersions {
        /// The name.
        name: Name,
        /// The version in the options.
        version: u64,
    },
    /// Exclusions were given for something that is not a directory.
    #[error("{path:?} is not a directory, so there is nothing to exclude")]
    NothingToExclude {
        /// What was to be signed.
        path: PathBuf,
    },
    /// A pattern for paths is malformed.
    #[error("the pattern {pattern:?} is not a glob: {problem}")]
    BadGlob {
        /// The pattern.
        pattern: String,
        /// What is wrong with it.
        problem: String,
    },
    /// An exclusion leads outside the directory, or through a folder that it does not have.
    #[error(
        "the exclusion {pattern:?} cannot match anything in {root:?}; give a path inside it, or start with **/ to match at any depth"
    )]
    ExclusionCannotMatch {
        /// The pattern.
        pattern: String,
        /// The directory.
        root: PathBuf,
    },
    /// The exclusions leave nothing of a directory but folders.
    #[error("the exclusions leave no file in {path:?}; check their patterns")]
    AllExcluded {
        /// The directory.
        path: PathBuf,
    },
    /// A directory's listing would be over a limit.
    #[error("the directory cannot be published: {problem}")]
    Unlistable {
        /// What is wrong with the listing.
        problem: String,
    },
    /// A directory has more paths than a listing has room for.
    #[error("{path:?} has more paths than fit a listing of 256 MiB; publish it in parts")]
    TooManyPaths {
        /// The directory.
        path: PathBuf,
    },
    /// A directory matches the hashes in its signed listing, and not the signed tree.
    #[error(
        "the seal of {path:?} contradicts itself: its listing and its tree describe different content; do not trust its publisher"
    )]
    ListingContradictsTree {
        /// The directory.
        path: PathBuf,
    },
    /// The seal's path is the content's.
    #[error("the seal {seal:?} would overwrite what it seals; choose another path for it")]
    SealOverContent {
        /// The seal's path.
        seal: PathBuf,
    },
    /// A file that signing writes would be in the directory that is signed.
    #[error(
        "{path:?} would be inside the folder that is signed, and so change it; choose a path outside, or exclude it"
    )]
    InsideContent {
        /// The path of the seal or ciphertext.
        path: PathBuf,
    },
    /// The seal's path holds the seal of a live stream.
    #[error(
        "{seal:?} is the seal of a live stream, and would be overwritten; choose another path for the seal"
    )]
    SealOverStream {
        /// The seal's path.
        seal: PathBuf,
    },
    /// The seal's path holds a file of another kind.
    #[error(
        "{seal:?} is not a seal, and would be overwritten; remove it, or choose another path for the seal"
    )]
    SealOverOtherFile {
        /// The seal's path.
        seal: PathBuf,
    },
    /// Nothing can be written beside the content.
    #[error("cannot write {path:?}: {source}; put the seal in another folder with --seal")]
    NoPlaceForSeal {
        /// What was to be written.
        path: PathBuf,
        /// Why it cannot be.
        source: io::Error,
    },
    /// The ciphertext's path holds a file that no encrypted publication's seal describes.
    #[error(
        "{path:?} has no seal that shows it to be a ciphertext, so it is not ours to overwrite; move it away"
    )]
    ForeignCiphertext {
        /// The ciphertext's path.
        path: PathBuf,
    },
    /// The bytes that a checkpoint may add are outside the limits.
    #[error("a checkpoint adds from 1 byte to 1 GiB, not {bytes}; choose an amount in that range")]
    CheckpointAmount {
        /// The amount asked for.
        bytes: u64,
    },
    /// A stream was to be continued from the seal of a file or directory.
    #[error(
        "{seal:?} is the seal of a finished file, not of a stream; remove it, or choose another path for the seal"
    )]
    NotAStream {
        /// The seal's path.
        seal: PathBuf,
    },
    /// The seal holds a stream of another name, scheme or segment size.
    #[error(
        "{seal:?} holds the stream {name} ({scheme}, segments of {segment_size}); continue it as it is, or choose another path for the seal"
    )]
    OtherStream {
        /// The seal's path.
        seal: PathBuf,
        /// Its latest checkpoint.
        name: Name,
        /// Its scheme.
        scheme: Scheme,
        /// Its segment size.
        segment_size: usize,
    },
    /// The checkpoints in a seal were not signed under the anchor of the key that is to sign on.
    #[error(
        "the stream in {seal:?} is not continued, because its signatures do not lead to this key's anchor"
    )]
    ForeignHistory {
        /// The seal's path.
        seal: PathBuf,
        /// Why its signatures are refused.
        source: ndnseal_security::Error,
    },
    /// A stream's file has grown after its end was signed.
    #[error(
        "the stream {name} has a signed end, and {path:?} has grown past it; start a new stream with another seal"
    )]
    GrownPastEnd {
        /// The last checkpoint.
        name: Name,
        /// The file.
        path: PathBuf,
    },
    /// The certificate of the key that signs a stream has run out.
    #[error(
        "{path:?} is no longer signed, because the certificate {certificate} expired at {at}; renew it, and run again to continue the stream"
    )]
    SignerExpired {
        /// The stream's file.
        path: PathBuf,
        /// The certificate's name.
        certificate: Name,
        /// Its last second.
        at: Timestamp,
    },
    /// The time after which consumers refuse a stream's checkpoints has passed.
    #[error(
        "{path:?} is no longer signed, because the stream expired at {at}; run again with a later expiry to continue it"
    )]
    StreamExpired {
        /// The stream's file.
        path: PathBuf,
        /// Its last second.
        at: Timestamp,
    },
    /// The repository that is being added to is part of the directory that is being signed.
    #[error("the repository {path:?} is inside the directory; move it out, or exclude it")]
    RepositoryInsideContent {
        /// The repository.
        path: PathBuf,
    },
    /// A stream's seal is a chain of signatures, which a new one cannot take the place of.
    #[error(
        "{name} is a live stream; continue it under the new key, or sign its file with another seal"
    )]
    ResignOfStream {
        /// Its latest checkpoint.
        name: Name,
    },
    /// One checkpoint of a stream cannot be served without the others.
    #[error("{name} is one checkpoint of a live stream; serve the stream's file with its seal")]
    CheckpointAlone {
        /// The checkpoint.
        name: Name,
    },
    /// A ciphertext is bound to its name and signer.
    #[error(
        "{name} cannot be signed again as encrypted content, which is bound to its name and signer; sign the plaintext"
    )]
    ResignOfSecret {
        /// The publication.
        name: Name,
    },
}

impl ContentError {
    /// Who is at fault.
    pub fn fault(&self) -> Fault {
        match self {
            Self::Security(error) | Self::UnusableList { cause: error, .. } => error.fault(),
            Self::Trust(error) => error.fault(),
            Self::Other(fault, _) => *fault,
            Self::File(_) | Self::Changed(_) | Self::Cancelled(_) | Self::NoPlaceForSeal { .. } => {
                Fault::Local
            }
            Self::BadSeal(..)
            | Self::Damaged(..)
            | Self::BadListing(_)
            | Self::ListingContradictsTree { .. }
            | Self::UntrustedRecipient { .. }
            | Self::ForeignHistory { .. }
            | Self::SignerExpired { .. }
            | Self::StreamExpired { .. } => Fault::Verification,
            _ => Fault::Usage,
        }
    }
}

impl From<ndnseal_proto::Error> for ContentError {
    fn from(error: ndnseal_proto::Error) -> Self {
        match error {
            ndnseal_proto::Error::Security(error) => Self::Security(error),
            ndnseal_proto::Error::Trust(error) => Self::Trust(error),
            other => Self::Other(other.fault(), other.into()),
        }
    }
}
