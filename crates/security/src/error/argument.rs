//! What a caller can ask for that cannot be done.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt::Display;

use ndnseal_packet::{MAX_PACKET_LEN, Name};

use crate::{Algorithm, MAX_SEGMENTS, Scheme, Timestamp};

/// Why an argument or option was refused. Each text ends in what would work.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ArgumentError {
    /// The text names no [`Algorithm`].
    #[error("there is no algorithm {text:?}; choose from {}", list(Algorithm::ALL))]
    UnknownAlgorithm {
        /// What was given.
        text: String,
    },
    /// The text names no [`Scheme`].
    #[error("there is no scheme {text:?}; choose from {}", list(Scheme::ALL))]
    UnknownScheme {
        /// What was given.
        text: String,
    },
    /// The text is no [`Timestamp`].
    #[error("{text:?} is not a time; write 2026-12-25, 2026-12-25T09:30:00Z or @SECONDS")]
    NotATime {
        /// What was given.
        text: String,
    },
    /// The text is no [`Tag`](crate::Tag).
    #[error(
        "{text:?} is not a tag; use up to 64 letters, digits, dots, dashes and underscores, starting with a letter or a digit, and not digits alone"
    )]
    NotATag {
        /// What was given.
        text: String,
    },
    /// A message is longer than [`Manifest::MAX_MESSAGE_LEN`](crate::Manifest::MAX_MESSAGE_LEN).
    #[error("the message has {len} bytes; shorten it to {}", crate::Manifest::MAX_MESSAGE_LEN)]
    MessageTooLong {
        /// Its length in bytes.
        len: usize,
    },
    /// A seed has the wrong size.
    #[error("{algorithm} takes a seed of {} bytes, not {given}", .algorithm.seed_len())]
    SeedLength {
        /// The algorithm of the key.
        algorithm: Algorithm,
        /// The size of the seed.
        given: usize,
    },
    /// A seed of the right size stands for no key.
    #[error("the seed is out of range for {algorithm}")]
    SeedOutOfRange {
        /// The algorithm of the key.
        algorithm: Algorithm,
    },
    /// A key that is kept elsewhere was to be written to a file.
    #[error("the key is kept in a token or a service, so it cannot be written to a file")]
    ExternalKey,
    /// A publication would have expired before it was signed.
    #[error("the expiry, {expires}, is in the past; choose a later one")]
    ExpiryInPast {
        /// The time that was asked for.
        expires: Timestamp,
    },
    /// The scheme's tree cannot have segments of this size.
    #[error("{scheme} has no segments of {size} bytes; choose {}", segment_sizes(*.scheme))]
    SegmentSize {
        /// The scheme.
        scheme: Scheme,
        /// The size that was asked for.
        size: usize,
    },
    /// A segment's packet would be too large.
    #[error(
        "segments of {size} bytes do not fit a packet of {MAX_PACKET_LEN} bytes with their name and proof or signature; choose {}",
        something_smaller(*.would_fit)
    )]
    SegmentsDoNotFit {
        /// The size that was tried.
        size: usize,
        /// A size that fits, if there is one.
        would_fit: Option<usize>,
    },
    /// A manifest has no room for so many wrapped keys.
    #[error("a publication has at most {limit} recipients; publish it in groups")]
    TooManyRecipients {
        /// The most that it may have.
        limit: usize,
    },
    /// A public publication was to be decrypted.
    #[error("{name} is not encrypted; fetch it without a key")]
    NotEncrypted {
        /// The publication.
        name: Name,
    },
    /// A stream was to be signed segment by segment.
    #[error(
        "a live stream cannot use the per-segment scheme, which has no proofs to show that history is unchanged; leave that option out"
    )]
    StreamPerSegment,
    /// A stream was given recipients. Its last segment grows, and would reuse its key and nonce.
    #[error("a live stream cannot be encrypted; leave that option out")]
    StreamEncrypted,
    /// A stream was to have proofs that reach the root.
    #[error(
        "a live stream cannot have full proofs, since its proofs end at the peaks; leave that option out"
    )]
    StreamFullProofs,
    /// A stream has reached [`MAX_SEGMENTS`].
    #[error("the stream has outgrown {MAX_SEGMENTS} segments; start a new one")]
    StreamTooLong,
    /// A checkpoint was to cover more than has been hashed.
    #[error("the tree lacks leaves for {length} bytes")]
    MissingLeaves {
        /// The length of the checkpoint.
        length: u64,
    },
}

fn list(choices: &[impl Display]) -> String {
    choices.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}

fn segment_sizes(scheme: Scheme) -> &'static str {
    if scheme == Scheme::Sha256Merkle { "at least 256" } else { "1024, 2048, 4096 or 8192" }
}

fn something_smaller(would_fit: Option<usize>) -> String {
    match would_fit {
        Some(size) => format!("{size}"),
        None => "a shorter name, a smaller file or a smaller signature".into(),
    }
}
