//! Why enrolment failed, and who is at fault.

use std::path::PathBuf;

use ndnseal_packet::{DecodeError, Name};
use ndnseal_security::{Algorithm, Fault};

use crate::wire::code;
use crate::{Challenge, Suite};

/// Why a certificate was not got, or an authority could not run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what the fields are")]
pub enum Error {
    /// The authority said no, with one of NDNCERT's error codes.
    #[error("the authority refused (NDNCERT error {code}): {}", reason.escape_debug())]
    Refused { code: u64, reason: String },
    /// A reply does not carry the signature of the authority's key.
    #[error(
        "the answer {name} is not signed by the authority's key; check that you have that authority's certificate"
    )]
    NotTheAuthority { name: Name },
    /// A reply cannot be read.
    #[error(
        "the authority's answer is malformed: {source}; check that it speaks NDNCERT version 0.3"
    )]
    Malformed {
        #[from]
        source: DecodeError,
    },
    /// A challenge has come to a state from which this client cannot go on.
    #[error(
        "the authority did not pass the {challenge} challenge, and says {status:?}; ask its operator"
    )]
    ChallengeFailed { challenge: Challenge, status: String },
    /// The profile lacks the post-quantum suite, and the authority's fresh reply has it.
    #[error(
        "the profile of {authority} is an old one that lacks its post-quantum suite; try again in a few seconds, and suspect the network if it lasts"
    )]
    Downgraded { authority: Name },
    #[error("{authority} does not offer the {suite} suite; choose another, or ask its operator")]
    NoSuchSuite { authority: Name, suite: Suite },
    #[error("{authority} does not offer the {challenge} challenge; use the other one")]
    NoSuchChallenge { authority: Name, challenge: Challenge },
    /// Only the post-quantum suite can enrol a key that does not sign.
    #[error(
        "a key of algorithm {algorithm} cannot sign, so it needs the post-quantum suite; use an ndnseal authority that offers it"
    )]
    RecipientNeedsPostQuantum { algorithm: Algorithm },
    #[error("{authority} certifies for at most {seconds} seconds; ask for less")]
    ValidityTooLong { authority: Name, seconds: u64 },
    /// A proof of possession goes only to the certificate's issuer, so that nobody can relay it.
    #[error("{certificate} was not issued by this authority, so it proves nothing; use a PIN")]
    ForeignCredential { certificate: Name },
    #[error("{certificate} is a recipient's, so it can renew only its own key; use a PIN")]
    RecipientCredential { certificate: Name },
    /// The authority issued something else than was asked for.
    #[error(
        "the authority issued {certificate}, which is not for the key and identity that were asked for; tell its operator"
    )]
    WrongCertificate { certificate: Name },
    /// An argument is empty that must not be, such as a [`Policy`](crate::Policy)'s suites.
    #[error("no {what} was given; give at least one")]
    NothingGiven { what: &'static str },
    /// A [`Requester`](crate::Requester) was given a PIN or a packet that it had not asked for.
    #[error("the request is not waiting for {what}; follow the last step that it gave")]
    OutOfTurn { what: &'static str },
    #[error("another authority is using the record {path:?}; stop it, or use another folder")]
    RecordInUse { path: PathBuf },
    #[error("the record's entry {path:?} is damaged; restore it from a backup, or move it away")]
    RecordDamaged { path: PathBuf },
    #[error(
        "the record's entry {path:?} has format version {version}, which this release does not read; upgrade ndnseal"
    )]
    RecordVersion { path: PathBuf, version: u64 },
    #[error(
        "the revocation list {list} is neither the authority's nor its issuers'; give one that is"
    )]
    ForeignList { list: Name },
    #[error(transparent)]
    Security(#[from] ndnseal_security::Error),
    #[error(transparent)]
    Net(#[from] ndnseal_net::Error),
    #[error(transparent)]
    File(#[from] ndnseal_files::FileError),
    #[error(transparent)]
    Memory(#[from] ndnseal_transfer::ContentError),
}

impl Error {
    /// Who is at fault.
    pub fn fault(&self) -> Fault {
        match self {
            Self::Refused { code: code::UNAVAILABLE, .. } | Self::Net(_) => Fault::Network,
            Self::Refused { .. }
            | Self::NotTheAuthority { .. }
            | Self::Malformed { .. }
            | Self::ChallengeFailed { .. }
            | Self::Downgraded { .. }
            | Self::NoSuchSuite { .. }
            | Self::ForeignCredential { .. }
            | Self::WrongCertificate { .. } => Fault::Verification,
            Self::NoSuchChallenge { .. }
            | Self::RecipientNeedsPostQuantum { .. }
            | Self::ValidityTooLong { .. }
            | Self::RecipientCredential { .. }
            | Self::ForeignList { .. }
            | Self::NothingGiven { .. }
            | Self::OutOfTurn { .. } => Fault::Usage,
            Self::RecordInUse { .. } | Self::RecordDamaged { .. } | Self::RecordVersion { .. } => {
                Fault::Local
            }
            Self::Security(error) => error.fault(),
            Self::File(_) => Fault::Local,
            Self::Memory(error) => error.fault(),
        }
    }
}
