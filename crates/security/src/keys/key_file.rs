//! Key files: PKCS#8 in PEM, plain or under a passphrase.

use alloc::string::String;
use alloc::vec::Vec;

use der::{Tag, TagNumber};
use zeroize::Zeroizing;

use super::armor::{self, Block, Text};
use super::foreign::{self, Format};
use super::{asn1, protection};
use crate::{Algorithm, ArgumentError, Certificate, Error, FileError, PrivateKey};

const PLAIN: &str = "PRIVATE KEY";
const ENCRYPTED: &str = "ENCRYPTED PRIVATE KEY";
const SEC1: &str = "EC PRIVATE KEY";

/// The `seed` choice that RFC 9881 defines for ML-DSA, used for every purely post-quantum key.
const SEED: Tag = Tag::ContextSpecific { constructed: false, number: TagNumber(0) };
/// The `parameters` of RFC 5915.
const CURVE: Tag = Tag::ContextSpecific { constructed: true, number: TagNumber(0) };

/// The size of ML-KEM-768's expanded key, which is the smallest.
const MIN_EXPANDED_LEN: usize = 2400;

impl PrivateKey {
    /// Reads a key file. An encrypted one needs its passphrase.
    ///
    /// The key is PKCS#8, or SEC 1 for P-256. It may have certificates and other text around it.
    pub fn from_pem(file: &[u8], passphrase: Option<&[u8]>) -> Result<Self, Error> {
        let text = Text::new(file);
        match pem_key(&text)? {
            Some(der) => from_der(&der, passphrase),
            None => Err(why_no_key(file, &text)),
        }
    }

    /// The contents of a key file, encrypted with scrypt and AES-256-CBC if there is a passphrase.
    pub fn to_pem(&self, passphrase: Option<&[u8]>) -> Result<Zeroizing<String>, Error> {
        let seed = self.seed().ok_or(ArgumentError::ExternalKey)?;
        let der = to_pkcs8(self.algorithm(), seed);
        Ok(match passphrase {
            None => armor::encode(PLAIN, &der),
            Some(passphrase) => armor::encode(ENCRYPTED, &protection::encrypt(&der, passphrase)?),
        })
    }
}

pub(super) fn pem_key(text: &Text) -> Result<Option<Block>, FileError> {
    for label in [PLAIN, ENCRYPTED, SEC1] {
        let Some(der) = text.blocks(label)?.into_iter().next() else { continue };
        if label == SEC1 && text.has_legacy_encryption() {
            let protection = "OpenSSL's legacy PEM encryption".into();
            return Err(FileError::UnsupportedProtection { protection });
        }
        return Ok(Some(der));
    }
    Ok(None)
}

/// A key outside PEM is read only to say whether converting it would help. It is never used, since
/// a publisher finds its signing key among its content by the PEM markers.
pub(super) fn why_no_key(file: &[u8], text: &Text) -> Error {
    let decoded = text.bare_bytes().unwrap_or_default();
    if let Some(der) = [file, &decoded].into_iter().find(|der| Format::of_binary(der).is_some()) {
        return match from_der(der, None) {
            Ok(_) | Err(Error::PassphraseNeeded) => FileError::NotPem.into(),
            Err(error) => error,
        };
    }
    // Of an X.509 certificate and its key, the key is what was meant.
    if let Some(format) = Format::all_in(file, text).min_by_key(|&format| format == Format::X509) {
        return format.instead_of_key().into();
    }
    match Certificate::read_all(file) {
        Ok(_)
        | Err(Error::File(FileError::UnsupportedAlgorithm { .. } | FileError::RsaSize { .. })) => {
            FileError::CertificateForKey.into()
        }
        Err(_) => FileError::NoKey.into(),
    }
}

pub(super) fn from_der(der: &[u8], passphrase: Option<&[u8]>) -> Result<PrivateKey, Error> {
    match Format::of_binary(der) {
        Some(Format::Pkcs8) => Ok(from_pkcs8(der)?),
        Some(Format::EncryptedPkcs8) => Ok(from_pkcs8(&protection::decrypt(der, passphrase)?)?),
        Some(Format::Sec1) => Ok(from_sec1(der)?),
        Some(other) => Err(other.instead_of_key().into()),
        None => Err(FileError::DamagedKey.into()),
    }
}

/// Refuses a private key of an algorithm that is only verified.
pub(super) fn check_usable(algorithm: Algorithm) -> Result<(), FileError> {
    if algorithm.is_verify_only() {
        return Err(FileError::VerifyOnly { algorithm: foreign::name_of(&algorithm.identifier()) });
    }
    Ok(())
}

fn from_pkcs8(der: &[u8]) -> Result<PrivateKey, FileError> {
    let [_version, identifier, key] =
        asn1::sequence(der, [Tag::Integer, Tag::Sequence, Tag::OctetString])
            .ok_or(FileError::DamagedKey)?;
    let algorithm = Algorithm::from_identifier(identifier)?;
    check_usable(algorithm)?;
    let seed = match algorithm {
        Algorithm::Ed25519 => asn1::contents(key, Tag::OctetString),
        Algorithm::EcdsaP256 => {
            asn1::sequence(key, [Tag::Integer, Tag::OctetString]).map(|[_, scalar]| scalar)
        }
        // The hybrids' drafts have the seed bare, as some wrote ML-DSA's before RFC 9881.
        _ if key.len() == algorithm.seed_len() => Some(key),
        // OpenSSL writes the seed and the expanded key side by side.
        _ => asn1::contents(key, SEED)
            .or_else(|| asn1::sequence(key, [Tag::OctetString]).map(|[seed]| seed)),
    };
    match seed {
        Some(seed) => PrivateKey::from_seed(algorithm, seed).map_err(|_| FileError::DamagedKey),
        None if key.len() >= MIN_EXPANDED_LEN => Err(FileError::ExpandedKeyOnly { algorithm }),
        None => Err(FileError::DamagedKey),
    }
}

fn from_sec1(der: &[u8]) -> Result<PrivateKey, FileError> {
    let [_version, scalar, curve] = asn1::sequence(der, [Tag::Integer, Tag::OctetString, CURVE])
        .ok_or(FileError::DamagedKey)?;
    let algorithm = Algorithm::from_identifier(&[asn1::EC_PUBLIC_KEY, curve].concat())?;
    check_usable(algorithm)?;
    PrivateKey::from_seed(algorithm, scalar).map_err(|_| FileError::DamagedKey)
}

fn to_pkcs8(algorithm: Algorithm, seed: &[u8]) -> Zeroizing<Vec<u8>> {
    let element = |tag, parts: &[&[u8]]| Zeroizing::new(asn1::encode(tag, parts));
    let octets = element(Tag::OctetString, &[seed]);
    let key = match algorithm {
        Algorithm::Ed25519 => octets,
        Algorithm::EcdsaP256 => element(Tag::Sequence, &[&element(Tag::Integer, &[&[1]]), &octets]),
        Algorithm::MlDsa44Ed25519 | Algorithm::MlDsa65Ed25519 | Algorithm::XWing => {
            Zeroizing::new(seed.into())
        }
        _ => element(SEED, &[seed]),
    };
    let version = element(Tag::Integer, &[&[0]]);
    let identifier = element(Tag::Sequence, &[&algorithm.identifier()]);
    element(Tag::Sequence, &[&version, &identifier, &element(Tag::OctetString, &[&key])])
}
