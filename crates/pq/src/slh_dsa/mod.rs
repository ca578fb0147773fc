//! SLH-DSA-B: the hash-based signature of FIPS 205 with BLAKE3 in place of SHAKE256, as PQC Suite B
//! defines it.
//!
//! ```
//! use ndnseal_pq::Randomness;
//! use ndnseal_pq::slh_dsa::{ParameterSet, SigningKey, VerifyingKey};
//!
//! # let (seed, fresh) = ([1; 48], [2; 32]);
//! // `seed` (48 bytes for this set) and `fresh` (32) come from the system's random number generator.
//! let key = SigningKey::from_seed(ParameterSet::Fast128, &seed)?;
//! let signature = key.sign(b"message", b"context", Randomness::Hedged(&fresh))?;
//!
//! let public = VerifyingKey::decode(ParameterSet::Fast128, key.verifying_key().as_bytes())?;
//! public.verify(b"message", b"context", &signature)?;
//! # Ok::<(), ndnseal_pq::Error>(())
//! ```

mod address;
mod hash;
pub mod hazmat;
mod params;
mod signing_key;
mod trees;
mod verifying_key;

pub use params::ParameterSet;
pub use signing_key::SigningKey;
pub use verifying_key::VerifyingKey;
