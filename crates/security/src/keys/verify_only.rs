//! RSA, P-384 and P-521, which other software's certificates use and ndnseal only verifies.
//!
//! NDN's signature types name SHA-256, so ndn-cxx and ndnd hash with it on every curve. RSA's
//! padding is PKCS#1 v1.5.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::ops::RangeInclusive;

use der::Decode;
use der::asn1::UintRef;
use p256::ecdsa::signature::hazmat::PrehashVerifier;
use rsa::BoxedUint;
use sha2::{Digest, Sha256};

use super::public::Public;
use crate::{Algorithm, FileError};

/// ndn-cxx makes none smaller. Larger ones would let a stranger's certificate waste our time.
const RSA_BITS: RangeInclusive<usize> = 2048..=8192;

/// `bytes` are a SEC 1 point, or the DER of PKCS#1's RSAPublicKey.
pub(super) fn decode(algorithm: Algorithm, bytes: &[u8]) -> Result<Box<dyn Public>, FileError> {
    let invalid = |_| FileError::InvalidPublicKey { algorithm };
    Ok(match algorithm {
        Algorithm::EcdsaP384 => {
            Box::new(p384::ecdsa::VerifyingKey::from_sec1_bytes(bytes).map_err(invalid)?)
        }
        Algorithm::EcdsaP521 => {
            Box::new(p521::ecdsa::VerifyingKey::from_sec1_bytes(bytes).map_err(invalid)?)
        }
        _ => Box::new(decode_rsa(bytes)?),
    })
}

fn decode_rsa(der: &[u8]) -> Result<rsa::PublicKey, FileError> {
    let invalid = || FileError::InvalidPublicKey { algorithm: Algorithm::Rsa };
    let integers = Vec::<UintRef<'_>>::from_der(der).map_err(|_| invalid())?;
    let [modulus, exponent] = &integers[..] else { return Err(invalid()) };

    let modulus = BoxedUint::from_be_slice_vartime(modulus.as_bytes());
    let bits = modulus.bit_width_vartime() as usize;
    if !RSA_BITS.contains(&bits) {
        return Err(FileError::RsaSize { bits, allowed: RSA_BITS });
    }
    // The crate takes only odd exponents from 3 to 2^33, which bounds the work of verifying.
    let exponent = BoxedUint::from_be_slice_vartime(exponent.as_bytes());
    rsa::PublicKey::new(modulus, exponent).map_err(|_| invalid())
}

impl Public for rsa::PublicKey {
    fn verify(&self, message: &[u8], signature: &[u8]) -> bool {
        self.pkcs1v15_verify::<Sha256>(message, signature).is_ok()
    }
}

impl Public for p384::ecdsa::VerifyingKey {
    fn verify(&self, message: &[u8], signature: &[u8]) -> bool {
        p384::ecdsa::Signature::from_der(signature)
            .is_ok_and(|signature| verify_with_sha256(self, message, &signature))
    }
}

impl Public for p521::ecdsa::VerifyingKey {
    fn verify(&self, message: &[u8], signature: &[u8]) -> bool {
        p521::ecdsa::Signature::from_der(signature)
            .is_ok_and(|signature| verify_with_sha256(self, message, &signature))
    }
}

fn verify_with_sha256<S>(key: &impl PrehashVerifier<S>, message: &[u8], signature: &S) -> bool {
    key.verify_prehash(&Sha256::digest(message), signature).is_ok()
}
