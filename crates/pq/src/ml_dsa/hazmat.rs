//! The internal interface of FIPS 204, expanded private keys, and keys on a chosen back end.
//!
//! These serve test vectors and benchmarks. The internal interface skips the prefix that keeps
//! contexts apart, so a key that signs through it can be made to sign under any context.

use alloc::vec::Vec;

use zeroize::Zeroizing;

use super::{ParameterSet, SigningKey, VerifyingKey, Xof};
use crate::message::Message;
use crate::{Backend, Error, Randomness};

/// [`SigningKey::from_seed`] on one of [`backends`](crate::hazmat::backends). The key stays on it.
pub fn signing_key_from_seed<X: Xof>(
    backend: Backend,
    set: ParameterSet,
    seed: &[u8; 32],
) -> SigningKey<X> {
    SigningKey::from_seed_on(backend, set, seed)
}

/// [`VerifyingKey::decode`] on one of [`backends`](crate::hazmat::backends). The key stays on it.
pub fn decode_verifying_key<X: Xof>(
    backend: Backend,
    set: ParameterSet,
    bytes: &[u8],
) -> Result<VerifyingKey<X>, Error> {
    VerifyingKey::decode_on(backend, set, bytes)
}

/// The expanded private key (skEncode of FIPS 204).
pub fn encode_expanded_key<X: Xof>(key: &SigningKey<X>) -> Zeroizing<Vec<u8>> {
    key.encode()
}

/// Imports an expanded private key (skDecode of FIPS 204).
///
/// # Errors
/// [`Error::KeyLength`], or [`Error::MalformedKey`] if s1 or s2 is out of range or does not give t0 and tr.
pub fn decode_expanded_key<X: Xof>(
    backend: Backend,
    set: ParameterSet,
    bytes: &[u8],
) -> Result<SigningKey<X>, Error> {
    SigningKey::decode_on(backend, set, bytes)
}

/// ML-DSA.Sign_internal: signs `m_prime` as it is, with no context prefix.
pub fn sign_internal<X: Xof>(
    key: &SigningKey<X>,
    m_prime: &[u8],
    randomness: Randomness<'_>,
) -> Result<Vec<u8>, Error> {
    key.sign_internal(Message::internal(m_prime), randomness)
}

/// ML-DSA.Verify_internal: checks a signature on `m_prime` as it is, with no context prefix.
pub fn verify_internal<X: Xof>(
    key: &VerifyingKey<X>,
    m_prime: &[u8],
    signature: &[u8],
) -> Result<(), Error> {
    key.verify_internal(Message::internal(m_prime), signature)
}
