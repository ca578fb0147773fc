//! The public-key algorithms: their names, numbers and sizes.

use alloc::string::ToString;
use alloc::vec::Vec;
use core::fmt;
use core::str::FromStr;

use der::Tag;
use ndnseal_pq::ml_dsa::ParameterSet::{self, MlDsa44, MlDsa65, MlDsa87};

use super::{asn1, foreign};
use crate::{ArgumentError, Error, FileError};

/// A public-key algorithm: one that signs, or one that receives encrypted publications.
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
    P256,
    /// Under NIST's 2.16.840.1.101.3.4.
    Nist(u8, u8),
    /// Under the arc that X.667 derives from [`PROJECT_UUID`].
    Ours(u8),
}

const PROJECT_UUID: u128 = 0x81fc2b75_6977_47aa_9f24_690cf7929fc0;

impl Algorithm {
    /// Every algorithm.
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
    ];

    const fn facts(self) -> Facts {
        const fn signs(name: &'static str, typ: u64, max_signature_len: usize, oid: Oid) -> Facts {
            Facts { name, signature_type: Some(typ), max_signature_len, seed_len: 32, oid }
        }
        const fn lattice(name: &'static str, typ: u64, set: ParameterSet, oid: Oid) -> Facts {
            signs(name, typ, set.signature_len(), oid)
        }
        const fn receives(name: &'static str, oid: Oid) -> Facts {
            Facts { name, signature_type: None, max_signature_len: 0, seed_len: 64, oid }
        }
        match self {
            Self::Ed25519 => signs("ed25519", 5, 64, Oid::Ed25519),
            Self::EcdsaP256 => signs("ecdsa-p256", 3, 72, Oid::P256),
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
        }
    }

    /// The NDN SignatureType, or `None` if the algorithm does not sign.
    pub fn signature_type(self) -> Option<u64> {
        self.facts().signature_type
    }

    /// The size of the seed that a private key is made from and stored as.
    pub fn seed_len(self) -> usize {
        self.facts().seed_len
    }

    pub(crate) fn max_signature_len(self) -> usize {
        self.facts().max_signature_len
    }

    pub(crate) fn from_signature_type(typ: u64) -> Option<Self> {
        Self::ALL.iter().copied().find(|algorithm| algorithm.signature_type() == Some(typ))
    }

    /// The contents of the DER AlgorithmIdentifier.
    pub(crate) fn identifier(self) -> Vec<u8> {
        let oid = |arcs: &[u8]| asn1::encode(Tag::ObjectIdentifier, &[arcs]);
        match self.facts().oid {
            Oid::Ed25519 => oid(&[0x2b, 0x65, 0x70]),
            Oid::P256 => [asn1::EC_PUBLIC_KEY, &oid(b"\x2a\x86\x48\xce\x3d\x03\x01\x07")].concat(),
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
        let known =
            Self::ALL.iter().copied().find(|algorithm| algorithm.identifier() == identifier);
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
