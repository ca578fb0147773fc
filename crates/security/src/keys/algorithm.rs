//! The public-key algorithms: their names, numbers and sizes.

use alloc::string::ToString;
use alloc::vec::Vec;
use core::fmt;
use core::str::FromStr;

use der::Tag;
use ndnseal_pq::ml_dsa::ParameterSet::{self, MlDsa44, MlDsa65, MlDsa87};

use super::{asn1, foreign};
use crate::{ArgumentError, Error, FileError};

/// A public-key algorithm: one that signs, one that receives encrypted publications, or one that is
/// only verified, in the certificates and packets of other software.
///
/// ```
/// use ndnseal_security::Algorithm;
///
/// let algorithm: Algorithm = "ML-DSA-65".parse()?;
/// assert_eq!(algorithm, Algorithm::MlDsa65);
/// assert_eq!(algorithm.to_string(), "ml-dsa-65");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Algorithm {
    /// Ed25519 (RFC 8032).
    Ed25519,
    /// ECDSA on P-256 with SHA-256 (FIPS 186-5).
    EcdsaP256,
    /// ML-DSA-44 on BLAKE3. Not a standard.
    #[default]
    MlDsaB44,
    /// ML-DSA-65 on BLAKE3. Not a standard.
    MlDsaB65,
    /// ML-DSA-87 on BLAKE3. Not a standard.
    MlDsaB87,
    /// ML-DSA-44 (FIPS 204).
    MlDsa44,
    /// ML-DSA-65 (FIPS 204).
    MlDsa65,
    /// ML-DSA-87 (FIPS 204).
    MlDsa87,
    /// SLH-DSA-128s on BLAKE3: hash-based, small signatures, slow to sign. Not a standard.
    SlhDsaB128s,
    /// SLH-DSA-128f on BLAKE3: hash-based, large signatures, fast to sign. Not a standard.
    SlhDsaB128f,
    /// ML-KEM-768 (FIPS 203), for recipients.
    MlKem768,
    /// ML-KEM-768 on BLAKE3, for recipients. Experimental.
    MlKemB768,
    /// ML-DSA-44 and Ed25519, which must both verify (the IETF's composite ML-DSA, draft 19).
    MlDsa44Ed25519,
    /// ML-DSA-65 and Ed25519, which must both verify (the IETF's composite ML-DSA, draft 19).
    MlDsa65Ed25519,
    /// X-Wing, for recipients: secret while either ML-KEM-768 or X25519 holds.
    XWing,
    /// ECDSA on P-384 with SHA-256. Only verified, and only with the `rsa-p384-p521` feature.
    EcdsaP384,
    /// ECDSA on P-521 with SHA-256. Only verified, and only with the `rsa-p384-p521` feature.
    EcdsaP521,
    /// RSA of 2048 to 8192 bits, with PKCS#1 v1.5 and SHA-256. Only verified, and only with the
    /// `rsa-p384-p521` feature.
    Rsa,
}

/// One row of the table in `docs/format.md`.
struct Facts {
    name: &'static str,
    signature_type: Option<u64>,
    max_signature_len: usize,
    seed_len: usize,
    oid: Oid,
}

enum Oid {
    Ed25519,
    /// An elliptic-curve key, with the encoded arcs of its curve.
    Curve(&'static [u8]),
    Rsa,
    XWing,
    /// Under PKIX's 1.3.6.1.5.5.7.6.
    Pkix(u8),
    /// Under NIST's 2.16.840.1.101.3.4.
    Nist(u8, u8),
    /// Under the arc that X.667 derives from [`PROJECT_UUID`].
    Ours(u8),
}

const P256: &[u8] = b"\x2a\x86\x48\xce\x3d\x03\x01\x07";
const P384: &[u8] = b"\x2b\x81\x04\x00\x22";
const P521: &[u8] = b"\x2b\x81\x04\x00\x23";

const PROJECT_UUID: u128 = 0x81fc2b75_6977_47aa_9f24_690cf7929fc0;

impl Algorithm {
    /// Every algorithm that has private keys. Those that are only verified are left out.
    pub const ALL: &[Self] = &[
        Self::Ed25519,
        Self::EcdsaP256,
        Self::MlDsaB44,
        Self::MlDsaB65,
        Self::MlDsaB87,
        Self::MlDsa44,
        Self::MlDsa65,
        Self::MlDsa87,
        Self::SlhDsaB128s,
        Self::SlhDsaB128f,
        Self::MlKem768,
        Self::MlKemB768,
        Self::MlDsa44Ed25519,
        Self::MlDsa65Ed25519,
        Self::XWing,
    ];

    const VERIFY_ONLY: &[Self] = &[Self::EcdsaP384, Self::EcdsaP521, Self::Rsa];

    const fn facts(self) -> Facts {
        const fn signs(name: &'static str, typ: u64, max_signature_len: usize, oid: Oid) -> Facts {
            Facts { name, signature_type: Some(typ), max_signature_len, seed_len: 32, oid }
        }
        const fn lattice(name: &'static str, typ: u64, set: ParameterSet, oid: Oid) -> Facts {
            signs(name, typ, set.signature_len(), oid)
        }
        const fn composite(name: &'static str, typ: u64, set: ParameterSet, oid: Oid) -> Facts {
            Facts { seed_len: 32 + 32, ..signs(name, typ, set.signature_len() + 64, oid) }
        }
        const fn verifies(name: &'static str, typ: u64, oid: Oid) -> Facts {
            Facts { seed_len: 0, ..signs(name, typ, 0, oid) }
        }
        const fn receives(name: &'static str, oid: Oid) -> Facts {
            Facts { name, signature_type: None, max_signature_len: 0, seed_len: 64, oid }
        }
        match self {
            Self::Ed25519 => signs("ed25519", 5, 64, Oid::Ed25519),
            Self::EcdsaP256 => signs("ecdsa-p256", 3, 72, Oid::Curve(P256)),
            Self::MlDsaB44 => lattice("ml-dsa-b-44", 210, MlDsa44, Oid::Ours(1)),
            Self::MlDsaB65 => lattice("ml-dsa-b-65", 211, MlDsa65, Oid::Ours(2)),
            Self::MlDsaB87 => lattice("ml-dsa-b-87", 212, MlDsa87, Oid::Ours(3)),
            Self::MlDsa44 => lattice("ml-dsa-44", 213, MlDsa44, Oid::Nist(3, 17)),
            Self::MlDsa65 => lattice("ml-dsa-65", 214, MlDsa65, Oid::Nist(3, 18)),
            Self::MlDsa87 => lattice("ml-dsa-87", 215, MlDsa87, Oid::Nist(3, 19)),
            Self::SlhDsaB128s => {
                Facts { seed_len: 48, ..signs("slh-dsa-b-128s", 216, 7856, Oid::Ours(4)) }
            }
            Self::SlhDsaB128f => {
                Facts { seed_len: 48, ..signs("slh-dsa-b-128f", 217, 17088, Oid::Ours(5)) }
            }
            Self::MlKem768 => receives("ml-kem-768", Oid::Nist(4, 2)),
            Self::MlKemB768 => receives("ml-kem-b-768", Oid::Ours(6)),
            Self::MlDsa44Ed25519 => composite("ml-dsa-44-ed25519", 218, MlDsa44, Oid::Pkix(39)),
            Self::MlDsa65Ed25519 => composite("ml-dsa-65-ed25519", 219, MlDsa65, Oid::Pkix(48)),
            Self::XWing => Facts { seed_len: 32, ..receives("x-wing", Oid::XWing) },
            Self::EcdsaP384 => verifies("ecdsa-p384", 3, Oid::Curve(P384)),
            Self::EcdsaP521 => verifies("ecdsa-p521", 3, Oid::Curve(P521)),
            Self::Rsa => verifies("rsa", 1, Oid::Rsa),
        }
    }

    /// The NDN SignatureType, or `None` if the algorithm does not sign.
    pub fn signature_type(self) -> Option<u64> {
        self.facts().signature_type
    }

    /// The size of the seed that a private key is made from and stored as, or 0 if it has none.
    pub fn seed_len(self) -> usize {
        self.facts().seed_len
    }

    pub(crate) fn max_signature_len(self) -> usize {
        self.facts().max_signature_len
    }

    pub(super) fn is_verify_only(self) -> bool {
        Self::VERIFY_ONLY.contains(&self)
    }

    /// The refusal to make or use a private key of an algorithm that is only verified.
    pub(super) fn cannot_be_private(self) -> Error {
        Error::WrongUse(
            self,
            "be made or sign here, since ndnseal only verifies it; choose another, such as ecdsa-p256",
        )
    }

    /// The three curves share a type, which gives P-256.
    pub(crate) fn from_signature_type(typ: u64) -> Option<Self> {
        Self::known().find(|algorithm| algorithm.signature_type() == Some(typ))
    }

    fn known() -> impl Iterator<Item = Self> {
        Self::ALL.iter().chain(Self::VERIFY_ONLY).copied()
    }

    /// The contents of the DER AlgorithmIdentifier.
    pub(crate) fn identifier(self) -> Vec<u8> {
        let oid = |arcs: &[u8]| asn1::encode(Tag::ObjectIdentifier, &[arcs]);
        match self.facts().oid {
            Oid::Ed25519 => oid(&[0x2b, 0x65, 0x70]),
            Oid::Curve(curve) => [asn1::EC_PUBLIC_KEY, &oid(curve)].concat(),
            Oid::Rsa => {
                let no_parameters = asn1::encode(Tag::Null, &[]);
                [oid(b"\x2a\x86\x48\x86\xf7\x0d\x01\x01\x01"), no_parameters].concat()
            }
            // 1.3.6.1.4.1.62253.25722
            Oid::XWing => oid(b"\x2b\x06\x01\x04\x01\x83\xe6\x2d\x81\xc8\x7a"),
            Oid::Pkix(member) => oid(&[0x2b, 0x06, 0x01, 0x05, 0x05, 0x07, 0x06, member]),
            Oid::Nist(family, member) => {
                oid(&[0x60, 0x86, 0x48, 0x01, 0x65, 0x03, 0x04, family, member])
            }
            // Written out because `const-oid` holds no arc over 32 bits.
            Oid::Ours(member) => {
                let mut arcs = Vec::from([2 * 40 + 25]);
                for digit in (0..u128::BITS.div_ceil(7)).rev() {
                    let more_follow = if digit > 0 { 0x80 } else { 0 };
                    arcs.push(more_follow | (PROJECT_UUID >> (7 * digit)) as u8 & 0x7f);
                }
                arcs.push(member);
                oid(&arcs)
            }
        }
    }

    pub(crate) fn from_identifier(identifier: &[u8]) -> Result<Self, FileError> {
        let known = Self::known().find(|algorithm| algorithm.identifier() == identifier);
        known.ok_or_else(|| FileError::UnsupportedAlgorithm {
            algorithm: foreign::name_of(identifier),
        })
    }
}

impl fmt::Display for Algorithm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.facts().name)
    }
}

impl FromStr for Algorithm {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        if let Some(algorithm) = choose(Self::VERIFY_ONLY, text) {
            return Err(algorithm.cannot_be_private());
        }
        choose(Self::ALL, text)
            .ok_or_else(|| ArgumentError::UnknownAlgorithm { text: text.into() }.into())
    }
}

/// Finds the choice that `text` spells, in any case and with any punctuation.
pub(crate) fn choose<T: Copy + fmt::Display>(choices: &[T], text: &str) -> Option<T> {
    let bare = |text: &str| text.to_lowercase().replace(['-', '_', ' '], "");
    let wanted = bare(text.trim());
    choices.iter().copied().find(|choice| bare(&choice.to_string()) == wanted)
}
