//! ML-KEM-B: the key encapsulation of FIPS 203 with BLAKE3 in place of SHA-3 and SHAKE.
//!
//! **Experimental.** One unkeyed hash stands in for all five functions of FIPS 203, so the domain
//! separation between them is lost, and we know of no analysis of that.
//!
//! ```
//! use ndnseal_pq::ml_kem::{DecapsulationKey, EncapsulationKey, ParameterSet};
//!
//! # let (seed, fresh) = ([1; 64], [2; 32]);
//! // `seed` (64 bytes) and `fresh` (32) come from the system's random number generator.
//! let key = DecapsulationKey::from_seed(ParameterSet::MlKem768, &seed);
//!
//! let public = EncapsulationKey::decode(ParameterSet::MlKem768, key.encapsulation_key().as_bytes())?;
//! let (ciphertext, shared) = public.encapsulate(&fresh);
//! assert_eq!(key.decapsulate(&ciphertext)?, shared);
//! # Ok::<(), ndnseal_pq::Error>(())
//! ```

mod decapsulation_key;
mod encapsulation_key;
pub mod hazmat;
mod kernels;
mod params;
mod poly;
mod sample;

pub use decapsulation_key::DecapsulationKey;
pub use encapsulation_key::EncapsulationKey;
#[cfg(feature = "valgrind")]
pub(crate) use kernels::probe;
pub use params::ParameterSet;
