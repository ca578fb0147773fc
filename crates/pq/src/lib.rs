//! Post-quantum schemes on BLAKE3. The crate knows nothing of NDN, needs `alloc` but not `std`, and
//! takes all its randomness from the caller.
//!
//! Start at [`ml_dsa::SigningKey`] and [`ml_dsa::VerifyingKey`]. [`slh_dsa`] is the hash-based
//! signature, and [`ml_kem`] the key encapsulation. [`backend()`] names the kernels chosen for this CPU.
//!
//! The BLAKE3 variants are neither standards nor audited, and none claims more than 128-bit security.

#![no_std]
#![forbid(unsafe_code)]
// Without a vector back end, the kernels written for one go unused.
#![cfg_attr(not(any(target_feature = "sse2", target_feature = "neon")), allow(unused))]

extern crate alloc;
#[cfg(any(test, feature = "std"))]
extern crate std;

mod backend;
mod error;
mod message;
pub mod ml_dsa;
pub mod ml_kem;
#[cfg(feature = "valgrind")]
#[doc(hidden)]
pub mod probes;
mod secret;
pub mod slh_dsa;

pub use backend::{Backend, backend};
pub use error::Error;
pub use message::Randomness;

/// Controls for tests and benchmarks. Each scheme has a `hazmat` module of its own that takes them.
pub mod hazmat {
    pub use crate::backend::backends;
}
