//! One signature over a Merkle tree, and everything needed to trust it. No I/O and no clock.
//!
//! **To verify**, put anchors in a [`Trust`]. It turns a signed manifest into a
//! [`VerifiedManifest`], whose [`Verifier`] turns Data packets into [`VerifiedSegment`]s, in any
//! order. Nothing else makes either type. A [`Resolver`] says which Interests fetch a manifest.
//!
//! **To sign**, pair a [`PrivateKey`] with its [`Certificate`] in a [`Signer`], make a [`Plan`],
//! hash the segments into a [`Tree`], and sign it to get the [`Manifest`], which encodes segments.
//!
//! Without the default `std` feature only the verifying half is built, on `alloc` alone.
//! `ndnseal-transfer` does all of this for files and networks, and is where most programs start.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;
#[cfg(any(test, feature = "std"))]
extern crate std;

#[cfg(feature = "std")]
mod encryption;
mod error;
mod keys;
mod manifest;
mod merkle;
mod names;
mod retrieval;
mod time;
mod trust;
mod verifier;

#[cfg(feature = "std")]
pub use encryption::ContentKey;
pub use error::{Error, Fault};
pub use keys::{Algorithm, Certificate, Digest, PublicKey, SharedKey};
#[cfg(feature = "std")]
pub use keys::{PrivateKey, Signer};
pub use manifest::{Checkpoint, MAX_SEGMENTS, Manifest, Scheme, Segmentation};
#[cfg(feature = "std")]
pub use manifest::{Plan, Proof, SignOptions, StreamSigner};
pub use merkle::{GrowingTree, Hash, Tree, TreeHash};
pub use names::{PublicationName, Role};
pub use retrieval::{Lookup, MAX_PIECED_LEN, Resolver, answer};
pub use time::Timestamp;
pub use trust::{MAX_CHAIN_LEN, Trust, VerifiedManifest};
pub use verifier::{VerifiedSegment, Verifier};
