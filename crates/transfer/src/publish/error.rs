//! Why publishing was refused.

use std::io;
use std::path::PathBuf;

use ndnseal_packet::Name;
use ndnseal_security::{Fault, Scheme, Timestamp};

/// Why content cannot be signed, served or verified. Paths are shown quoted and escaped.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PublishError {
    /// The content holds the private key that was to sign it.
    #[error(
        "{path:?} holds the signing key, which must never be published; move the key away, or exclude it"
    )]
    SigningKey {
        /// The file that holds it.
        path: PathBuf,
    },
    /// A file ends before the size that it states, as those under `/sys` do.
    #[error(
        "{path:?} states a size of {stated} bytes and holds fewer; copy it to a file, or pipe it in"
    )]
    FalseSize {
        /// The file.
        path: PathBuf,
        /// The size that it states.
        stated: u64,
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
    /// A directory holds a socket, pipe or device.
    #[error("{path:?} is a socket, pipe or device, which cannot be published; move or exclude it")]
    SpecialFile {
        /// Where it is.
        path: PathBuf,
    },
    /// A link that was to be followed leads to nothing.
    #[error("the link {path:?} cannot be followed: {source}; repair or exclude it")]
    BrokenLink {
        /// The link.
        path: PathBuf,
        /// Why it cannot be followed.
        source: io::Error,
    },
    /// A link that was to be followed leads to a folder that holds it.
    #[error(
        "{path:?} leads back to a folder that holds it, so following links would never end; exclude it"
    )]
    LinkLoop {
        /// The path at which the folder is met again.
        path: PathBuf,
    },
    /// A directory holds something that a listing may not.
    #[error("the directory cannot be published: {problem}; move or exclude it")]
    Unlistable {
        /// The path, and what is wrong with it.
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
    #[error("{seal:?} is not a seal, and would be overwritten; choose another path for the seal")]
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
    /// Two publications have one name and version.
    #[error("{first:?} and {second:?} are both {name}; serve one of them")]
    SameName {
        /// The name.
        name: Name,
        /// The content that is served under it.
        first: PathBuf,
        /// The content that was refused.
        second: PathBuf,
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
    /// A ciphertext is bound to its name and signer.
    #[error(
        "{name} cannot be signed again as encrypted content, which is bound to its name and signer; sign the plaintext"
    )]
    ResignOfSecret {
        /// The publication.
        name: Name,
    },
    /// A producer that does not wait for publications has none.
    #[error("there is nothing to serve")]
    NothingToServe,
    /// A handle's producer has been dropped.
    #[error("the producer has stopped; start another")]
    ProducerStopped,
}

impl PublishError {
    /// Who is at fault.
    pub fn fault(&self) -> Fault {
        match self {
            Self::FalseSize { .. }
            | Self::BrokenLink { .. }
            | Self::NoPlaceForSeal { .. }
            | Self::ProducerStopped => Fault::Local,
            Self::ListingContradictsTree { .. }
            | Self::ForeignHistory { .. }
            | Self::SignerExpired { .. }
            | Self::StreamExpired { .. } => Fault::Verification,
            _ => Fault::Usage,
        }
    }
}
