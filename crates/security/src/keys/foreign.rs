//! Telling what a file holds, and what an OID stands for, so that a refusal can name it.

use alloc::format;
use alloc::string::String;

use der::Tag::{BitString, Integer, OctetString, Sequence};
use der::asn1::ObjectIdentifier;
use ndnseal_packet::tlv::Reader;
use ndnseal_packet::{Bytes, ContentType, Data, types};
use zeroize::Zeroizing;

use super::armor::Text;
use super::asn1;
use crate::FileError;

/// The TLV type of what `ndnsec export` writes.
pub(super) const SAFE_BAG: u32 = 128;
/// The PEM label and the ContentType of the Data packet in which ndnd keeps a private key.
pub(super) const NDND_KEY: &str = "NDN KEY";
const NDND_KEY_TYPE: ContentType = ContentType(9);

/// Something other than an NDN certificate that people keep in key and certificate files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Format {
    Pkcs8,
    EncryptedPkcs8,
    /// An elliptic-curve private key of RFC 5915, outside PKCS#8.
    Sec1,
    RsaKey,
    DsaKey,
    NdndKey,
    SafeBag,
    Pkcs12,
    Ssh,
    Pgp,
    PublicKey,
    X509,
}

impl Format {
    /// The formats in `file`, of which `text` is the text.
    pub(super) fn all_in<'a>(file: &[u8], text: &'a Text) -> impl Iterator<Item = Self> + 'a {
        let unlabelled = Self::of_binary(file)
            .or_else(|| Self::of_binary(&text.bare_bytes()?))
            .or_else(|| Self::of_first_word(text.first_word()?));
        text.labels().filter_map(Self::of_label).chain(unlabelled)
    }

    /// The format of `bytes`, by the types of their first elements.
    pub(super) fn of_binary(bytes: &[u8]) -> Option<Self> {
        let format = if asn1::sequence(bytes, [Integer, Sequence, OctetString]).is_some() {
            Self::Pkcs8
        } else if asn1::sequence(bytes, [Sequence, OctetString]).is_some() {
            Self::EncryptedPkcs8
        } else if asn1::sequence(bytes, [Integer, OctetString]).is_some() {
            Self::Sec1
        } else if asn1::sequence(bytes, [Integer; 9]).is_some() {
            Self::RsaKey
        } else if asn1::sequence(bytes, [Integer; 6]).is_some() {
            Self::DsaKey
        } else if matches!(asn1::sequence(bytes, [Integer, Sequence]), Some([[3], _])) {
            Self::Pkcs12
        } else if asn1::sequence(bytes, [Sequence, BitString]).is_some() {
            Self::PublicKey
        } else if asn1::sequence(bytes, [Sequence, Sequence, BitString]).is_some() {
            Self::X509
        } else if is_ndnd_key(bytes) {
            Self::NdndKey
        } else {
            let bag = Reader::new(bytes).expect(SAFE_BAG).ok()?;
            Reader::new(bag.value).expect(types::DATA).ok()?;
            Self::SafeBag
        };
        Some(format)
    }

    fn of_label(label: &str) -> Option<Self> {
        match label {
            "PRIVATE KEY" => Some(Self::Pkcs8),
            "ENCRYPTED PRIVATE KEY" => Some(Self::EncryptedPkcs8),
            "EC PRIVATE KEY" => Some(Self::Sec1),
            "RSA PRIVATE KEY" => Some(Self::RsaKey),
            "DSA PRIVATE KEY" => Some(Self::DsaKey),
            NDND_KEY => Some(Self::NdndKey),
            "OPENSSH PRIVATE KEY" => Some(Self::Ssh),
            _ if label.starts_with("PGP ") => Some(Self::Pgp),
            _ if label.ends_with("PUBLIC KEY") => Some(Self::PublicKey),
            _ if label.contains("CERTIFICATE") || label == "PKCS7" => Some(Self::X509),
            _ => None,
        }
    }

    fn of_first_word(word: &str) -> Option<Self> {
        let starts = ["ssh-", "ecdsa-sha2-", "sk-ssh-", "sk-ecdsa-", "PuTTY-User-Key-File"];
        starts.iter().any(|start| word.starts_with(start)).then_some(Self::Ssh)
    }

    /// Why this is no certificate.
    pub(super) fn instead_of_certificate(self) -> FileError {
        match self {
            Self::Pkcs8
            | Self::EncryptedPkcs8
            | Self::Sec1
            | Self::RsaKey
            | Self::DsaKey
            | Self::NdndKey => FileError::KeyForCertificate,
            _ => self.instead_of_key(),
        }
    }

    /// Why this is no private key, once it has failed to read as one.
    pub(super) fn instead_of_key(self) -> FileError {
        match self {
            Self::Pkcs8 | Self::EncryptedPkcs8 | Self::Sec1 => FileError::DamagedKey,
            Self::RsaKey => FileError::VerifyOnly { algorithm: "RSA".into() },
            Self::DsaKey => FileError::UnsupportedAlgorithm { algorithm: "DSA".into() },
            Self::NdndKey => FileError::NdndKey,
            Self::SafeBag => FileError::SafeBag,
            Self::Pkcs12 => FileError::Pkcs12,
            Self::Ssh => FileError::SshKey,
            Self::Pgp => FileError::PgpKey,
            Self::PublicKey => FileError::BarePublicKey,
            Self::X509 => FileError::X509,
        }
    }
}

fn is_ndnd_key(bytes: &[u8]) -> bool {
    let wiped = Bytes::from_owner(Zeroizing::new(bytes.to_vec()));
    Data::decode(wiped).is_ok_and(|packet| packet.content_type() == NDND_KEY_TYPE)
}

/// OIDs, and arcs above them, that other tools write and ndnseal has no private keys of.
const NAMES: &[(&str, &str)] = &[
    ("1.2.840.113549.1.1.1", "RSA"),
    ("1.2.840.113549.1.1.10", "RSA-PSS"),
    ("1.2.840.113549.1.3.1", "Diffie-Hellman"),
    ("1.2.840.10040.4.1", "DSA"),
    ("1.3.101.110", "X25519"),
    ("1.3.101.111", "X448"),
    ("1.3.101.113", "Ed448"),
    ("1.3.132.0.10", "secp256k1"),
    ("1.3.132.0.33", "P-224"),
    ("1.3.132.0.34", "P-384"),
    ("1.3.132.0.35", "P-521"),
    ("1.3.36.3.3.2.8.1.1", "a Brainpool curve"),
    ("2.16.840.1.101.3.4.3.20", "SLH-DSA-SHA2-128s"),
    ("2.16.840.1.101.3.4.3.21", "SLH-DSA-SHA2-128f"),
    ("2.16.840.1.101.3.4.3.26", "SLH-DSA-SHAKE-128s"),
    ("2.16.840.1.101.3.4.3.27", "SLH-DSA-SHAKE-128f"),
    ("2.16.840.1.101.3.4.4.1", "ML-KEM-512"),
    ("2.16.840.1.101.3.4.4.3", "ML-KEM-1024"),
    ("1.2.840.113549.1.5", "PBES1"),
    ("1.2.840.113549.1.12.1", "a PKCS#12 cipher"),
    ("1.2.840.113549.3.2", "RC2"),
    ("1.3.14.3.2.7", "DES"),
    ("1.2.392.200011.61.1.1.1", "Camellia"),
    ("1.2.410.200046.1.1", "ARIA"),
    ("2.16.840.1.101.3.4.1", "AES in another mode than CBC"),
];

/// The usual name of what the contents of a DER AlgorithmIdentifier stand for.
pub(super) fn name_of(identifier: &[u8]) -> String {
    // An elliptic-curve key is named by its curve, which is its parameter.
    if let Some(curve) = identifier.strip_prefix(asn1::EC_PUBLIC_KEY) {
        return match dotted_oid(curve) {
            Some(oid) => format!("ECDSA on {}", name_of_oid(&oid)),
            None => "ECDSA with explicit curve parameters".into(),
        };
    }
    dotted_oid(identifier).map_or("an unknown one".into(), |oid| name_of_oid(&oid))
}

fn dotted_oid(elements: &[u8]) -> Option<String> {
    let [oid] = asn1::elements(elements, [der::Tag::ObjectIdentifier])?;
    ObjectIdentifier::from_bytes(oid).ok().map(|oid| format!("{oid}"))
}

fn name_of_oid(oid: &str) -> String {
    let is_under =
        |arc| oid.strip_prefix(arc).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
    match NAMES.iter().find(|(arc, _)| is_under(*arc)) {
        Some((_, name)) => (*name).into(),
        None => format!("OID {oid}"),
    }
}
