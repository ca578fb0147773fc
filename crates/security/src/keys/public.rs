//! Public keys of every algorithm, behind one type.

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::fmt;

use der::Tag;
use ndnseal_packet::Data;
#[cfg(feature = "std")]
use ndnseal_packet::{Component, Name};
use ndnseal_pq::ml_dsa::{self as lattice, ParameterSet, Shake, Xof};
use ndnseal_pq::slh_dsa::ParameterSet::{Fast128, Small128};
use ndnseal_pq::{ml_kem as ml_kem_b, slh_dsa};
use sha2::{Digest, Sha256};

use super::{asn1, composite};
use crate::{Algorithm, Error, FileError};

#[cfg(feature = "rsa-p384-p521")]
use super::verify_only::decode as decode_verify_only;

/// A public key, decoded once and kept expanded. Cloning it is cheap.
///
/// ```
/// use ndnseal_security::{Algorithm, PrivateKey, PublicKey};
///
/// let private = PrivateKey::generate(Algorithm::Ed25519)?;
/// let signature = private.sign(b"message")?;
///
/// let public = PublicKey::from_bytes(Algorithm::Ed25519, private.public_key().as_bytes())?;
/// assert!(public.verify(b"message", &signature));
/// assert!(!public.verify(b"another", &signature));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct PublicKey(Arc<Inner>);

struct Inner {
    algorithm: Algorithm,
    bytes: Vec<u8>,
    key: Box<dyn Public>,
}

/// What a decoded key can do. Each algorithm supplies one of the two.
pub(super) trait Public: Send + Sync {
    fn verify(&self, _message: &[u8], _signature: &[u8]) -> bool {
        false
    }

    #[cfg(feature = "std")]
    fn encapsulate(&self) -> Result<Option<Encapsulation>, Error> {
        Ok(None)
    }
}

/// A KEM ciphertext and the secret it carries.
#[cfg(feature = "std")]
type Encapsulation = (Vec<u8>, zeroize::Zeroizing<[u8; 32]>);

impl PublicKey {
    /// Decodes the raw form of a key.
    pub fn from_bytes(algorithm: Algorithm, bytes: &[u8]) -> Result<Self, Error> {
        let key = if algorithm.is_verify_only() {
            decode_verify_only(algorithm, bytes)?
        } else {
            decode(algorithm, bytes).ok_or(FileError::InvalidPublicKey { algorithm })?
        };
        Ok(Self(Arc::new(Inner { algorithm, bytes: bytes.into(), key })))
    }

    /// The algorithm.
    pub fn algorithm(&self) -> Algorithm {
        self.0.algorithm
    }

    /// The raw form of the key.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0.bytes
    }

    /// Whether `signature` is this key's over `message`. Of ECDSA's two forms, either passes.
    #[must_use]
    pub fn verify(&self, message: &[u8], signature: &[u8]) -> bool {
        self.0.key.verify(message, signature)
    }

    /// Checks that this key signed all of `packet`. Whether to trust the key is a separate question.
    pub fn verify_packet(&self, packet: &Data) -> Result<(), Error> {
        let claimed = packet.signature_info().ok().map(|info| info.signature_type);
        let signed = claimed == self.algorithm().signature_type()
            && packet.is_wholly_signed()
            && self.verify(packet.signed_portion(), packet.signature_value());
        if signed { Ok(()) } else { Err(Error::Forged(packet.name().clone())) }
    }

    /// Whether this key made `signature`. Whether to trust the key is a separate question.
    pub fn verify_interest(&self, signature: &ndnseal_packet::InterestSignature) -> bool {
        self.algorithm().signature_type() == Some(signature.info.signature_type)
            && self.verify(&signature.signed_portion, &signature.value)
    }

    /// Whether `signature` is in the one form that segments and manifests may carry. Anyone can
    /// turn an ECDSA signature into a second one, so only its low-s form counts. The algorithms
    /// that are only verified sign no publication.
    pub(crate) fn is_canonical(&self, signature: &[u8]) -> bool {
        match self.algorithm() {
            Algorithm::EcdsaP256 => p256::ecdsa::Signature::from_der(signature)
                .is_ok_and(|signature| signature.normalize_s() == signature),
            other => !other.is_verify_only(),
        }
    }

    /// `signature` in the form that [`is_canonical`](Self::is_canonical) asks for.
    #[cfg(feature = "std")]
    pub(super) fn canonical(&self, signature: Vec<u8>) -> Vec<u8> {
        if self.algorithm() == Algorithm::EcdsaP256
            && let Ok(decoded) = p256::ecdsa::Signature::from_der(&signature)
        {
            return decoded.normalize_s().to_der().as_bytes().into();
        }
        signature
    }

    #[cfg(feature = "std")]
    pub(crate) fn encapsulate(&self) -> Result<Encapsulation, Error> {
        let refusal = Error::WrongUse(
            self.algorithm(),
            "receive an encrypted publication; a recipient needs an ml-kem-768 or x-wing key",
        );
        self.0.key.encapsulate()?.ok_or(refusal)
    }

    pub(super) fn from_spki(der: &[u8]) -> Result<Self, Error> {
        match asn1::sequence(der, [Tag::Sequence, Tag::BitString]) {
            Some([identifier, [0, key @ ..]]) => {
                Self::from_bytes(Algorithm::from_identifier(identifier)?, key)
            }
            _ => Err(FileError::NoPublicKey.into()),
        }
    }

    /// The SHA-256 of the key, by which a revocation list names it.
    pub fn digest(&self) -> [u8; 32] {
        Sha256::digest(self.as_bytes()).into()
    }

    /// The key's name under `identity`. It comes from the key, so a key restored from its seed gets
    /// its old name back.
    #[cfg(feature = "std")]
    pub fn name_under(&self, identity: &Name) -> Result<Name, Error> {
        if !identity.is_empty() {
            crate::PublicationName::check_prefix(identity)?;
        }
        let id = Sha256::digest(self.to_spki());
        Ok(identity.with(crate::names::KEY).with(Component::generic(&id[..8])))
    }

    /// The key as a DER SubjectPublicKeyInfo, which is a certificate's content.
    #[cfg(feature = "std")]
    pub fn to_spki(&self) -> Vec<u8> {
        let identifier = asn1::encode(Tag::Sequence, &[&self.algorithm().identifier()]);
        let key = asn1::encode(Tag::BitString, &[&[0], self.as_bytes()]);
        asn1::encode(Tag::Sequence, &[&identifier, &key])
    }
}

impl PartialEq for PublicKey {
    fn eq(&self, other: &Self) -> bool {
        self.algorithm() == other.algorithm() && self.as_bytes() == other.as_bytes()
    }
}

impl Eq for PublicKey {}

impl fmt::Debug for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PublicKey").field(&self.algorithm()).finish_non_exhaustive()
    }
}

fn decode(algorithm: Algorithm, bytes: &[u8]) -> Option<Box<dyn Public>> {
    // These are not inlined, so that other algorithms do not pay for their stack frames.
    #[inline(never)]
    fn standard_kem(bytes: &[u8]) -> Option<Box<dyn Public>> {
        boxed(ml_kem::EncapsulationKey768::new(bytes.try_into().ok()?))
    }
    #[inline(never)]
    fn paired(pair: composite::Pair, bytes: &[u8]) -> Option<Box<dyn Public>> {
        Some(Box::new(composite::VerifyingKey::decode(pair, bytes)?))
    }
    #[inline(never)]
    fn hybrid_kem(bytes: &[u8]) -> Option<Box<dyn Public>> {
        boxed(x_wing::EncapsulationKey::try_from(bytes))
    }
    fn boxed<E>(key: Result<impl Public + 'static, E>) -> Option<Box<dyn Public>> {
        Some(Box::new(key.ok()?))
    }
    let variant = |set| boxed(<lattice::VerifyingKey>::decode(set, bytes));
    let standard = |set| boxed(lattice::VerifyingKey::<Shake>::decode(set, bytes));
    match algorithm {
        Algorithm::Ed25519 => {
            // A small-order key would accept one signature for nearly every message.
            let key =
                ed25519_dalek::VerifyingKey::try_from(bytes).ok().filter(|key| !key.is_weak());
            boxed(key.ok_or(()))
        }
        Algorithm::EcdsaP256 => boxed(p256::ecdsa::VerifyingKey::from_sec1_bytes(bytes)),
        Algorithm::MlDsaB44 => variant(ParameterSet::MlDsa44),
        Algorithm::MlDsaB65 => variant(ParameterSet::MlDsa65),
        Algorithm::MlDsaB87 => variant(ParameterSet::MlDsa87),
        Algorithm::MlDsa44 => standard(ParameterSet::MlDsa44),
        Algorithm::MlDsa65 => standard(ParameterSet::MlDsa65),
        Algorithm::MlDsa87 => standard(ParameterSet::MlDsa87),
        Algorithm::MlKem768 => standard_kem(bytes),
        Algorithm::SlhDsaB128s => boxed(slh_dsa::VerifyingKey::decode(Small128, bytes)),
        Algorithm::SlhDsaB128f => boxed(slh_dsa::VerifyingKey::decode(Fast128, bytes)),
        Algorithm::MlKemB768 => {
            boxed(ml_kem_b::EncapsulationKey::decode(ml_kem_b::ParameterSet::MlKem768, bytes))
        }
        Algorithm::MlDsa44Ed25519 => paired(composite::WITH_44, bytes),
        Algorithm::MlDsa65Ed25519 => paired(composite::WITH_65, bytes),
        Algorithm::XWing => hybrid_kem(bytes),
        Algorithm::EcdsaP384 | Algorithm::EcdsaP521 | Algorithm::Rsa => None,
    }
}

#[cfg(not(feature = "rsa-p384-p521"))]
fn decode_verify_only(algorithm: Algorithm, _: &[u8]) -> Result<Box<dyn Public>, FileError> {
    Err(FileError::UnsupportedAlgorithm {
        algorithm: super::foreign::name_of(&algorithm.identifier()),
    })
}

impl Public for ed25519_dalek::VerifyingKey {
    fn verify(&self, message: &[u8], signature: &[u8]) -> bool {
        let signature = ed25519_dalek::Signature::from_slice(signature);
        signature.is_ok_and(|signature| {
            ed25519_dalek::Verifier::verify(self, message, &signature).is_ok()
        })
    }
}

impl Public for p256::ecdsa::VerifyingKey {
    fn verify(&self, message: &[u8], signature: &[u8]) -> bool {
        let signature = p256::ecdsa::Signature::from_der(signature);
        signature.is_ok_and(|signature| {
            p256::ecdsa::signature::Verifier::verify(self, message, &signature).is_ok()
        })
    }
}

impl<X: Xof> Public for lattice::VerifyingKey<X> {
    fn verify(&self, message: &[u8], signature: &[u8]) -> bool {
        self.verify(message, &[], signature).is_ok()
    }
}

impl Public for composite::VerifyingKey {
    fn verify(&self, message: &[u8], signature: &[u8]) -> bool {
        self.verify(message, &[], signature)
    }
}

impl Public for ml_kem::EncapsulationKey768 {
    #[cfg(feature = "std")]
    fn encapsulate(&self) -> Result<Option<Encapsulation>, Error> {
        Ok(Some(encapsulate_to(self)))
    }
}

impl Public for x_wing::EncapsulationKey {
    #[cfg(feature = "std")]
    fn encapsulate(&self) -> Result<Option<Encapsulation>, Error> {
        Ok(Some(encapsulate_to(self)))
    }
}

#[cfg(feature = "std")]
fn encapsulate_to<K: ml_kem::Encapsulate>(key: &K) -> Encapsulation
where
    ml_kem::kem::SharedKey<K::Kem>: Into<[u8; 32]>,
{
    // The crates take only a generator that cannot fail. This one has just made the content key.
    let mut generator = getrandom::rand_core::UnwrapErr(getrandom::SysRng);
    let (ciphertext, secret) = key.encapsulate_with_rng(&mut generator);
    (ciphertext.to_vec(), zeroize::Zeroizing::new(secret.into()))
}

impl Public for ml_kem_b::EncapsulationKey {
    #[cfg(feature = "std")]
    fn encapsulate(&self) -> Result<Option<Encapsulation>, Error> {
        Ok(Some(self.encapsulate(&*super::random()?)))
    }
}

impl Public for slh_dsa::VerifyingKey {
    fn verify(&self, message: &[u8], signature: &[u8]) -> bool {
        self.verify(message, &[], signature).is_ok()
    }
}
