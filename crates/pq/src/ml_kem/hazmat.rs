//! Expanded private keys, and keys on a chosen back end. These serve test vectors and benchmarks.

use alloc::vec::Vec;

use zeroize::Zeroizing;

use super::{DecapsulationKey, EncapsulationKey, ParameterSet};
use crate::{Backend, Error};

/// [`DecapsulationKey::from_seed`] on one of [`backends`](crate::hazmat::backends). The key stays on it.
pub fn decapsulation_key_from_seed(
    backend: Backend,
    set: ParameterSet,
    seed: &[u8; 64],
) -> DecapsulationKey {
    DecapsulationKey::from_seed_on(backend, set, seed)
}

/// [`EncapsulationKey::decode`] on one of [`backends`](crate::hazmat::backends). The key stays on it.
pub fn decode_encapsulation_key(
    backend: Backend,
    set: ParameterSet,
    bytes: &[u8],
) -> Result<EncapsulationKey, Error> {
    EncapsulationKey::decode_on(backend, set, bytes)
}

/// The expanded private key (dk of FIPS 203).
pub fn encode_expanded_key(key: &DecapsulationKey) -> Zeroizing<Vec<u8>> {
    key.encode()
}

/// Imports an expanded private key, with the checks of FIPS 203, section 7.3.
///
/// # Errors
/// [`Error::KeyLength`], or [`Error::MalformedKey`] if the public key within is malformed or does
/// not have the hash stored with it.
pub fn decode_expanded_key(
    backend: Backend,
    set: ParameterSet,
    bytes: &[u8],
) -> Result<DecapsulationKey, Error> {
    DecapsulationKey::decode_on(backend, set, bytes)
}
