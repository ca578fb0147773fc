//! Why something was refused, and who is at fault.

mod argument;
mod file;
mod statement;

use alloc::string::String;

pub use argument::ArgumentError;
pub use file::FileError;
use ndnseal_packet::{DecodeError, Name};
pub use statement::StatementError;

use crate::{Algorithm, MAX_CHAIN_LEN, Timestamp};

/// Why something was not signed, read or accepted.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A manifest, certificate or piece is not well formed.
    #[error("the {0} is malformed: {1}")]
    Malformed(&'static str, DecodeError),
    /// A manifest is of a later format than this release reads.
    #[error(
        "the manifest has format version {0}, which this release does not read; upgrade ndnseal"
    )]
    FormatVersion(u64),
    /// The packet of this name is not the one that was signed.
    #[error("{0} does not match what was signed; it is forged or damaged")]
    Forged(Name),
    /// The chain ends at this key, which is no anchor.
    #[error(
        "key {0} is not trusted, nor certified by a trusted key; check that you trust the right certificate"
    )]
    UntrustedKey(Name),
    /// No anchor's identity is a prefix of this name.
    #[error("no trusted certificate covers {0}; trust one whose identity is a prefix of that name")]
    NoAnchor(Name),
    /// A key of the first identity has signed, or was asked to sign, the second name.
    #[error(
        "a key of {0} may not sign for {1}, which is not under that identity; use a key whose identity is a prefix of it"
    )]
    OutsideNamespace(Name, Name),
    /// The certificate or manifest of this name ran out at this time.
    #[error("{0} expired at {1}; it must be issued again")]
    Expired(Name, Timestamp),
    /// The certificate of this name starts at this time.
    #[error("{0} is not valid before {1}; check the clock")]
    NotYetValid(Name, Timestamp),
    /// The chain goes on with the certificate for this KeyLocator, which was not supplied.
    #[error(
        "the certificate of key {0} is neither trusted nor supplied; check that you trust the right certificate"
    )]
    MissingCertificate(Name),
    /// The manifest lists cap pages that were not supplied.
    #[error("the manifest's cap pages are missing")]
    MissingPages,
    /// No anchor was reached within [`MAX_CHAIN_LEN`] certificates.
    #[error(
        "the certificate chain is longer than {MAX_CHAIN_LEN}; trust a certificate nearer the publisher"
    )]
    ChainTooLong,
    /// The checkpoint of this name does not continue the one before it.
    #[error("checkpoint {0} does not extend the one before it; the stream's history was rewritten")]
    Fork(Name),
    /// The key opens none of the manifest's wrapped keys.
    #[error("{0} is not encrypted to this key; use the key of one of its recipients")]
    NotARecipient(Name),
    /// This name cannot be that of a publication or identity, for this reason.
    #[error("the name {0} {1}; choose another")]
    UnusableName(Name, &'static str),
    /// The key is of an algorithm that cannot do what was asked.
    #[error("a key of algorithm {0} cannot {1}")]
    WrongUse(Algorithm, &'static str),
    /// The key file is encrypted and no passphrase was given.
    #[error("it is protected by a passphrase, and none was given")]
    PassphraseNeeded,
    /// The passphrase does not open the key file.
    #[error("the passphrase is wrong")]
    WrongPassphrase,
    /// The operating system gave no random bytes.
    #[error("the operating system's random number generator failed")]
    Randomness,
    /// The content was encrypted for another name or signer than the manifest has.
    #[error(
        "{name} holds a ciphertext that was made for another name or signer, and copied; fetch it from its own publisher"
    )]
    CopiedCiphertext {
        /// The name under which the copy was signed.
        name: Name,
    },
    /// A packet carries a digest, a shared key's tag or a proof, which no certificate vouches for.
    #[error(
        "{name} is not signed by a named public key (its SignatureType is {signature_type}), so no certificate can vouch for it; have its producer sign it"
    )]
    NotSigned {
        /// The packet.
        name: Name,
        /// What it carries.
        signature_type: u64,
    },
    /// The signature of a certificate that was to be issued again does not verify.
    #[error(
        "the signature of the request {name} does not verify, so it is forged or damaged; ask for it again"
    )]
    ForgedRequest {
        /// The certificate.
        name: Name,
    },
    /// A certificate that was to be issued again is signed by a third party, and not by its own key.
    #[error(
        "the request {name} is signed by another issuer, so nothing shows that its key belongs to that identity; ask for a self-signed one, or state the identity that you expect"
    )]
    UncheckedRequest {
        /// The certificate.
        name: Name,
    },
    /// A request is for its issuer's own identity, and the issuer has not said that it expects that.
    #[error(
        "the request is for {identity}, the issuer's own identity, so its key could sign all that the issuer's can; if you mean that, state the identity that you expect"
    )]
    RequestForOwnIdentity {
        /// The identity of both keys.
        identity: Name,
    },
    /// A request is for another identity than its issuer expects.
    #[error("the request is for {found}, not {expected}; check who sent it")]
    UnexpectedIdentity {
        /// The identity that it asks for.
        found: Name,
        /// The one that the issuer stated.
        expected: Name,
    },
    /// A request gives its key the name of the issuer's key, or of one above it.
    #[error(
        "the request gives another key the name {key_name}, which is that of its issuer; check who sent it"
    )]
    KeyNameTaken {
        /// The name of both keys.
        key_name: Name,
    },
    /// An [`ExternalKey`](crate::ExternalKey) gave no signature.
    #[error("the token or service that holds the key did not sign: {reason}")]
    SigningFailed {
        /// The text of its error. The error itself could be neither cloned nor compared.
        reason: String,
    },
    /// An [`ExternalKey`](crate::ExternalKey) gave a signature that its public key refuses.
    #[error(
        "the token or service that holds the {algorithm} key gave a signature that does not verify; check that it uses the right key"
    )]
    FaultySignature {
        /// The algorithm of the key.
        algorithm: Algorithm,
    },
    /// A key is revoked, a version is not current, or a list or statement is missing or unusable.
    #[error(transparent)]
    Statement(#[from] StatementError),
    /// An argument or option cannot be met.
    #[error(transparent)]
    Argument(#[from] ArgumentError),
    /// A key or certificate file does not hold what it should.
    #[error(transparent)]
    File(#[from] FileError),
}

/// Who is at fault for an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// This machine: a file, a disk.
    Local,
    /// The caller, who asked for something that cannot be done.
    Usage,
    /// The data, which is forged, damaged or not trusted.
    Verification,
    /// The network, which did not deliver.
    Network,
}

impl Error {
    /// Who is at fault.
    pub fn fault(&self) -> Fault {
        match self {
            Self::Randomness | Self::SigningFailed { .. } | Self::FaultySignature { .. } => {
                Fault::Local
            }
            Self::Argument(_)
            | Self::File(_)
            | Self::UnusableName(..)
            | Self::WrongUse(..)
            | Self::PassphraseNeeded
            | Self::WrongPassphrase => Fault::Usage,
            Self::Statement(error) => error.fault(),
            _ => Fault::Verification,
        }
    }
}
