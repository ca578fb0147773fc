//! ML-DSA-B: the lattice signature of FIPS 204 with BLAKE3 in place of SHAKE, as PQC Suite B defines it.
//!
//! ```
//! use ndnseal_pq::Randomness;
//! use ndnseal_pq::ml_dsa::{ParameterSet, SigningKey, VerifyingKey};
//!
//! # let (seed, fresh) = ([1; 32], [2; 32]);
//! // `seed` and `fresh` are 32 bytes each from the system's random number generator.
//! let key: SigningKey = SigningKey::from_seed(ParameterSet::MlDsa44, &seed);
//! let signature = key.sign(b"message", b"context", Randomness::Hedged(&fresh))?;
//!
//! let encoded = key.verifying_key().as_bytes();
//! let public: VerifyingKey = VerifyingKey::decode(ParameterSet::MlDsa44, encoded)?;
//! public.verify(b"message", b"context", &signature)?;
//! # Ok::<(), ndnseal_pq::Error>(())
//! ```
//!
//! The keys are generic over the [`Xof`]. With [`Shake`] they are standard ML-DSA.

pub mod hazmat;
mod hint;
mod kernels;
mod params;
mod poly;
mod sample;
mod signing_key;
mod verifying_key;
mod xof;

#[cfg(feature = "valgrind")]
pub(crate) use kernels::probe;
pub use params::ParameterSet;
pub use signing_key::SigningKey;
pub use verifying_key::VerifyingKey;
#[cfg(feature = "xof-variants")]
pub use xof::variants;
pub use xof::{Blake3, Shake, Xof};
