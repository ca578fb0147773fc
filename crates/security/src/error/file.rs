//! What can be wrong with a key file or a certificate file.

use alloc::string::String;
use core::ops::RangeInclusive;

use ndnseal_packet::DecodeError;

use crate::Algorithm;

/// Why a key or certificate was not read. Each text calls the file "it", to follow the file's name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum FileError {
    /// Nothing in the file was recognised, and a certificate was wanted.
    #[error("it holds no NDN certificate; give a .cert file")]
    NoCertificate,
    /// Nothing in the file was recognised, and a private key was wanted.
    #[error("it holds no private key; give a .key file")]
    NoKey,
    /// The file holds a private key alone.
    #[error("it holds a key where a certificate belongs; give the .cert file")]
    KeyForCertificate,
    /// The file holds certificates alone.
    #[error("it holds a certificate where a private key belongs; give the .key file")]
    CertificateForKey,
    /// The certificate is not that of the key it was given with.
    #[error("it is the certificate of another key")]
    OtherKeysCertificate,
    /// The base64 does not decode, or a PEM block has no end.
    #[error("its base64 text is damaged or cut short; copy the file again")]
    DamagedText,
    /// The packet in the file is no certificate.
    #[error("what it holds is not a whole NDN certificate ({source}); copy the file again")]
    DamagedCertificate {
        /// What is wrong with the packet.
        source: DecodeError,
    },
    /// The private key's DER is not well formed.
    #[error("its key is not valid PKCS#8; restore it from a backup")]
    DamagedKey,
    /// The private key would do, if it were in PEM.
    #[error("its key is in DER or bare base64, not PEM; convert it with `ndnseal key import`")]
    NotPem,
    /// A certificate's content is not a public key.
    #[error("its public key is not a DER SubjectPublicKeyInfo")]
    NoPublicKey,
    /// The public key has the wrong size, or is weak, or is not on its curve.
    #[error("its public key is not a valid {algorithm} key")]
    InvalidPublicKey {
        /// The algorithm that it claims.
        algorithm: Algorithm,
    },
    /// The key is well formed, and of no [`Algorithm`].
    #[error(
        "its key's algorithm is {algorithm}, which ndnseal lacks; use Ed25519, P-256, ML-DSA or ML-KEM-768"
    )]
    UnsupportedAlgorithm {
        /// The algorithm's usual name, or else its OID.
        algorithm: String,
    },
    /// The private key is RSA, P-384 or P-521.
    #[error(
        "its key's algorithm is {algorithm}, which ndnseal only verifies; make a key with `ndnseal key new`, and have this one certify it with the tool that made it"
    )]
    VerifyOnly {
        /// The algorithm's usual name.
        algorithm: String,
    },
    /// An RSA public key is too weak to believe, or too slow to verify with.
    #[error(
        "its RSA key has {bits} bits; use one of {} to {} bits",
        .allowed.start(),
        .allowed.end()
    )]
    RsaSize {
        /// The size of the modulus.
        bits: usize,
        /// The sizes that are verified.
        allowed: RangeInclusive<usize>,
    },
    /// A post-quantum key is stored without the seed that it was made from.
    #[error(
        "its {algorithm} key is in expanded form only, and ndnseal needs the seed; export it with its seed, or make a new key"
    )]
    ExpandedKeyOnly {
        /// The algorithm of the key.
        algorithm: Algorithm,
    },
    /// The key is encrypted in a way that no passphrase would open here.
    #[error(
        "its key is protected with {protection}, which ndnseal lacks; encrypt it again with `openssl pkcs8 -topk8 -scrypt`"
    )]
    UnsupportedProtection {
        /// The key derivation or cipher that is missing.
        protection: String,
    },
    /// Trying a passphrase would take over 1 GiB of memory, or more than some seconds.
    #[error(
        "its key's protection is too costly to open; encrypt it again with `openssl pkcs8 -topk8 -scrypt`"
    )]
    CostlyProtection,
    /// A certificate or request for the web's PKI.
    #[error(
        "it holds an X.509 certificate or request, not an NDN one; give a file that `ndnseal key new` wrote"
    )]
    X509,
    /// A public key with no name and no issuer.
    #[error(
        "it holds a bare public key, which is neither a certificate nor a private key; give the .cert or .key file"
    )]
    BarePublicKey,
    /// A bundle of a key and X.509 certificates.
    #[error(
        "it holds a PKCS#12 bundle, which ndnseal does not read; give a file that `ndnseal key new` wrote"
    )]
    Pkcs12,
    /// A private or public key in the format of OpenSSH or PuTTY.
    #[error(
        "it holds an OpenSSH or PuTTY key, which ndnseal does not read; make a key with `ndnseal key new`"
    )]
    SshKey,
    /// An armoured OpenPGP key.
    #[error(
        "it holds an OpenPGP key, which ndnseal does not read; make a key with `ndnseal key new`"
    )]
    PgpKey,
    /// What `ndnsec export` writes.
    #[error(
        "it holds an ndnsec SafeBag; make a .key and a .cert file of it with `ndnseal key import`"
    )]
    SafeBag,
    /// What `ndnd sec keygen` writes.
    #[error(
        "it holds a private key in ndnd's own format; make a .key and a .cert file of it with `ndnseal key import`"
    )]
    NdndKey,
    /// A SafeBag or an ndnd key does not decode, or its parts do not belong together.
    #[error("its SafeBag or ndnd key is damaged or cut short; export or copy it again")]
    DamagedExport,
}
