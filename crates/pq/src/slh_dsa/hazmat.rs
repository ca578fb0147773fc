//! The internal interface of FIPS 205, and keys on a chosen back end.
//!
//! These serve test vectors and benchmarks. The internal interface skips the prefix that keeps
//! contexts apart, so a key that signs through it can be made to sign under any context.

use alloc::vec::Vec;

use super::{ParameterSet, SigningKey, VerifyingKey};
use crate::message::Message;
use crate::{Backend, Error, Randomness};

/// [`SigningKey::from_seed`] on one of [`backends`](crate::hazmat::backends). The key stays on it.
pub fn signing_key_from_seed(
    backend: Backend,
    set: ParameterSet,
    seed: &[u8],
) -> Result<SigningKey, Error> {
    SigningKey::from_seed_on(backend, set, seed)
}

/// [`VerifyingKey::decode`] on one of [`backends`](crate::hazmat::backends). The key stays on it.
pub fn decode_verifying_key(
    backend: Backend,
    set: ParameterSet,
    bytes: &[u8],
) -> Result<VerifyingKey, Error> {
    VerifyingKey::decode_on(backend, set, bytes)
}

/// slh_sign_internal: signs `m_prime` as it is, with no context prefix.
pub fn sign_internal(key: &SigningKey, m_prime: &[u8], randomness: Randomness<'_>) -> Vec<u8> {
    key.sign_internal(Message::internal(m_prime), randomness)
}

/// slh_verify_internal: checks a signature on `m_prime` as it is, with no context prefix.
pub fn verify_internal(key: &VerifyingKey, m_prime: &[u8], signature: &[u8]) -> Result<(), Error> {
    key.verify_internal(Message::internal(m_prime), signature)
}
