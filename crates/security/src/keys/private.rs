//! Private keys of every algorithm, behind one type.

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::fmt;

use ml_kem::{Decapsulate, KeyExport};
use ndnseal_pq::Randomness;
use ndnseal_pq::ml_dsa::{self as lattice, Blake3, ParameterSet, Shake, Xof};
use ndnseal_pq::ml_kem as ml_kem_b;
use ndnseal_pq::slh_dsa::{
    self,
    ParameterSet::{Fast128, Small128},
};
use zeroize::Zeroizing;

use super::{composite, external};
use crate::{Algorithm, ArgumentError, Error, ExternalKey, PublicKey};

/// A private key. It is stored as its seed, never printed, and wiped when the last clone is dropped.
///
/// ```
/// use ndnseal_security::{Algorithm, PrivateKey};
///
/// let key = PrivateKey::generate(Algorithm::MlDsa44)?;
/// let file = key.to_pem(None)?;
///
/// let restored = PrivateKey::from_pem(file.as_bytes(), None)?;
/// assert!(key.public_key().verify(b"message", &restored.sign(b"message")?));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct PrivateKey(Arc<Inner>);

struct Inner {
    public: PublicKey,
    secret: PrivateSecret,
}

enum PrivateSecret {
    Held { seed: Zeroizing<Vec<u8>>, key: Box<dyn Private> },
    External(Box<dyn ExternalKey>),
}

/// What an expanded key can do. Each algorithm supplies `sign` or `decapsulate`.
trait Private: Send + Sync {
    fn public(&self) -> Vec<u8>;

    fn sign(&self, _message: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        Ok(None)
    }

    fn decapsulate(&self, _ciphertext: &[u8]) -> Option<Zeroizing<[u8; 32]>> {
        None
    }
}

impl PrivateKey {
    /// A new key from the operating system's randomness.
    pub fn generate(algorithm: Algorithm) -> Result<Self, Error> {
        loop {
            match Self::from_seed(algorithm, &random::<64>()?[..algorithm.seed_len()]) {
                // One P-256 seed in 2^32 is not below the group order.
                Err(Error::Argument(ArgumentError::SeedOutOfRange { .. })) => {}
                outcome => return outcome,
            }
        }
    }

    /// The key that `seed`, of [`Algorithm::seed_len`] bytes, stands for.
    pub fn from_seed(algorithm: Algorithm, seed: &[u8]) -> Result<Self, Error> {
        if algorithm.is_verify_only() {
            return Err(algorithm.cannot_be_private());
        }
        if seed.len() != algorithm.seed_len() {
            return Err(ArgumentError::SeedLength { algorithm, given: seed.len() }.into());
        }
        let key = expand(algorithm, seed).ok_or(ArgumentError::SeedOutOfRange { algorithm })?;
        let public = PublicKey::from_bytes(algorithm, &key.public())?;
        let secret = PrivateSecret::Held { seed: Zeroizing::new(seed.into()), key };
        Ok(Self(Arc::new(Inner { public, secret })))
    }

    /// A key that a token or a service holds. It signs, but neither decrypts nor has a key file.
    pub fn external(key: impl ExternalKey + 'static) -> Self {
        let public = key.public_key();
        Self(Arc::new(Inner { public, secret: PrivateSecret::External(Box::new(key)) }))
    }

    /// The algorithm.
    pub fn algorithm(&self) -> Algorithm {
        self.0.public.algorithm()
    }

    /// The public half.
    pub fn public_key(&self) -> &PublicKey {
        &self.0.public
    }

    /// Signs `message`: hedged for the post-quantum algorithms, and low-s for ECDSA.
    pub fn sign(&self, message: &[u8]) -> Result<Vec<u8>, Error> {
        match &self.0.secret {
            PrivateSecret::Held { key, .. } => key.sign(message)?.ok_or_else(|| self.cannot_sign()),
            PrivateSecret::External(_) if self.algorithm().is_verify_only() => {
                Err(self.algorithm().cannot_be_private())
            }
            PrivateSecret::External(key) => {
                external::checked_signature(&**key, self.public_key(), message)
            }
        }
    }

    pub(super) fn cannot_sign(&self) -> Error {
        Error::WrongUse(
            self.algorithm(),
            "sign, not even its own certificate; use a signing key, as its issuer or in its place",
        )
    }

    pub(crate) fn decapsulate(&self, ciphertext: &[u8]) -> Option<Zeroizing<[u8; 32]>> {
        match &self.0.secret {
            PrivateSecret::Held { key, .. } => key.decapsulate(ciphertext),
            PrivateSecret::External(_) => None,
        }
    }

    pub(super) fn seed(&self) -> Option<&[u8]> {
        match &self.0.secret {
            PrivateSecret::Held { seed, .. } => Some(seed),
            PrivateSecret::External(_) => None,
        }
    }
}

impl fmt::Debug for PrivateKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PrivateKey").field(&self.algorithm()).finish_non_exhaustive()
    }
}

pub(crate) fn random<const N: usize>() -> Result<Zeroizing<[u8; N]>, Error> {
    let mut bytes = Zeroizing::new([0; N]);
    getrandom::fill(&mut *bytes).map_err(|_| Error::Randomness)?;
    Ok(bytes)
}

fn expand(algorithm: Algorithm, seed: &[u8]) -> Option<Box<dyn Private>> {
    fn lattice_key<X: Xof>(set: ParameterSet, seed: &[u8]) -> Option<lattice::SigningKey<X>> {
        Some(lattice::SigningKey::from_seed(set, seed.try_into().ok()?))
    }
    let variant = |set| lattice_key::<Blake3>(set, seed).map(Box::new);
    let standard = |set| lattice_key::<Shake>(set, seed).map(Box::new);
    let paired = |pair: composite::Pair| {
        let (lattice, curve) = seed.split_last_chunk()?;
        Some(Box::new(CompositeKey {
            lattice: lattice_key(pair.set, lattice)?,
            curve: ed25519_dalek::SigningKey::from_bytes(curve),
            label: pair.label,
        }))
    };
    Some(match algorithm {
        Algorithm::Ed25519 => {
            Box::new(ed25519_dalek::SigningKey::from_bytes(seed.try_into().ok()?))
        }
        Algorithm::EcdsaP256 => Box::new(p256::ecdsa::SigningKey::from_slice(seed).ok()?),
        Algorithm::MlDsaB44 => variant(ParameterSet::MlDsa44)?,
        Algorithm::MlDsaB65 => variant(ParameterSet::MlDsa65)?,
        Algorithm::MlDsaB87 => variant(ParameterSet::MlDsa87)?,
        Algorithm::MlDsa44 => standard(ParameterSet::MlDsa44)?,
        Algorithm::MlDsa65 => standard(ParameterSet::MlDsa65)?,
        Algorithm::MlDsa87 => standard(ParameterSet::MlDsa87)?,
        Algorithm::MlKem768 => {
            Box::new(ml_kem::DecapsulationKey768::from_seed(seed.try_into().ok()?))
        }
        Algorithm::SlhDsaB128s => Box::new(slh_dsa::SigningKey::from_seed(Small128, seed).ok()?),
        Algorithm::SlhDsaB128f => Box::new(slh_dsa::SigningKey::from_seed(Fast128, seed).ok()?),
        Algorithm::MlKemB768 => Box::new(ml_kem_b::DecapsulationKey::from_seed(
            ml_kem_b::ParameterSet::MlKem768,
            seed.try_into().ok()?,
        )),
        Algorithm::MlDsa44Ed25519 => paired(composite::WITH_44)?,
        Algorithm::MlDsa65Ed25519 => paired(composite::WITH_65)?,
        Algorithm::XWing => {
            Box::new(<x_wing::DecapsulationKey as x_wing::KeyInit>::new_from_slice(seed).ok()?)
        }
        Algorithm::EcdsaP384 | Algorithm::EcdsaP521 | Algorithm::Rsa => return None,
    })
}

impl Private for ed25519_dalek::SigningKey {
    fn public(&self) -> Vec<u8> {
        self.verifying_key().to_bytes().into()
    }

    fn sign(&self, message: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        Ok(Some(ed25519_dalek::Signer::sign(self, message).to_bytes().into()))
    }
}

impl Private for p256::ecdsa::SigningKey {
    fn public(&self) -> Vec<u8> {
        self.verifying_key().to_sec1_point(false).as_bytes().into()
    }

    fn sign(&self, message: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        let signature: p256::ecdsa::Signature = p256::ecdsa::signature::Signer::sign(self, message);
        Ok(Some(signature.normalize_s().to_der().as_bytes().into()))
    }
}

impl<X: Xof + 'static> Private for lattice::SigningKey<X> {
    fn public(&self) -> Vec<u8> {
        self.verifying_key().as_bytes().into()
    }

    fn sign(&self, message: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        Ok(self.sign(message, &[], Randomness::Hedged(&*random()?)).ok())
    }
}

struct CompositeKey {
    lattice: lattice::SigningKey<Shake>,
    curve: ed25519_dalek::SigningKey,
    label: &'static [u8],
}

impl Private for CompositeKey {
    fn public(&self) -> Vec<u8> {
        [self.lattice.public(), self.curve.public()].concat()
    }

    fn sign(&self, message: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        let signed = composite::representative(self.label, message, &[]);
        let first = self.lattice.sign(&signed, self.label, Randomness::Hedged(&*random()?));
        let second = ed25519_dalek::Signer::sign(&self.curve, &signed).to_bytes();
        Ok(first.ok().map(|first| [&first[..], &second].concat()))
    }
}

impl Private for x_wing::DecapsulationKey {
    fn public(&self) -> Vec<u8> {
        x_wing::Decapsulator::encapsulation_key(self).to_bytes().to_vec()
    }

    fn decapsulate(&self, ciphertext: &[u8]) -> Option<Zeroizing<[u8; 32]>> {
        Some(Zeroizing::new(Decapsulate::decapsulate(self, ciphertext.try_into().ok()?).into()))
    }
}

impl Private for ml_kem::DecapsulationKey768 {
    fn public(&self) -> Vec<u8> {
        self.encapsulation_key().to_bytes().to_vec()
    }

    fn decapsulate(&self, ciphertext: &[u8]) -> Option<Zeroizing<[u8; 32]>> {
        Some(Zeroizing::new(Decapsulate::decapsulate(self, ciphertext.try_into().ok()?).into()))
    }
}

impl Private for ml_kem_b::DecapsulationKey {
    fn public(&self) -> Vec<u8> {
        self.encapsulation_key().as_bytes().into()
    }

    fn decapsulate(&self, ciphertext: &[u8]) -> Option<Zeroizing<[u8; 32]>> {
        self.decapsulate(ciphertext).ok()
    }
}

impl Private for slh_dsa::SigningKey {
    fn public(&self) -> Vec<u8> {
        self.verifying_key().as_bytes().into()
    }

    fn sign(&self, message: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        Ok(self.sign(message, &[], Randomness::Hedged(&*random()?)).ok())
    }
}
