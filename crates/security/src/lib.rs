//! One signature over a Merkle tree, and everything needed to trust it. No I/O and no clock.
//!
//! **To verify**, put anchors in a [`Trust`]. It turns a signed manifest into a
//! [`VerifiedManifest`], whose [`Verifier`] turns Data packets, or a [`Run`] of stored segments, into
//! [`VerifiedSegment`]s, in any order. Nothing else makes either type. A [`Resolver`] says which
//! Interests fetch a manifest.
//!
//! **To sign**, pair a [`PrivateKey`] with its [`Certificate`] in a [`Signer`], make a [`Plan`],
//! hash the segments into a [`Tree`], and sign it to get the [`Manifest`], which encodes segments.
//!
//! **A single packet** is signed by [`Signer::sign_data`], and [`Trust::verify_data`] turns it into
//! [`VerifiedData`]. A key in a token or a service signs through [`ExternalKey`], and
//! one from `ndnsec`, ndnd or OpenSSL is read as an [`ImportedKey`].
//!
//! **Over a key's life**, a [`RevocationList`] in the [`Trust`] ends what a stolen key can do, and an
//! [`Attestation`] shows that a version is still the current one. [`Releases`] tags versions and
//! withdraws them.
//!
//! Without the default `std` feature only the verifying half is built, on `alloc` alone. The
//! `rsa-p384-p521` feature, which `std` turns on, lets chains hold keys of those algorithms.
//! `ndnseal-transfer` does all of this for files and networks, and is where most programs start.
//!
//! ```
//! use std::time::{Duration, SystemTime};
//!
//! use ndnseal_security::{Algorithm, Plan, PrivateKey, PublicationName, SignOptions, Signer, Tree, Trust};
//!
//! let now = SystemTime::now().into();
//! let key = PrivateKey::generate(Algorithm::default())?;
//! let signer = Signer::self_signed(key, &"/lab".parse()?, now, Duration::from_secs(3600))?;
//!
//! // The publisher hashes the content, and signs once.
//! let content = vec![7; 20_000];
//! let options = SignOptions::default();
//! let name = PublicationName::new("/lab/data".parse()?, 1)?;
//! let plan = Plan::new(name, content.len() as u64, &signer, &options, now)?;
//! let mut leaves = Vec::new();
//! plan.segmentation().leaves(0, &content, &mut leaves);
//! let tree = Tree::new(options.scheme.tree_hash(), leaves);
//! let manifest = plan.sign(&tree)?;
//!
//! // Whoever has the tree can make a segment's packet, with no key.
//! let mut proof = Vec::new();
//! manifest.put_proof(&tree, 1, &mut proof);
//! let packet = manifest.segment(1, &content[8192..16_384], &proof);
//!
//! // The consumer checks the manifest, and then each segment by itself.
//! let trust = Trust::new([signer.certificate().clone()]);
//! let verified = trust.verify(&manifest, &[], &[], now)?;
//! assert_eq!(verified.verifier().verify(packet)?.index(), 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;
#[cfg(any(test, feature = "std"))]
extern crate std;

#[macro_use]
mod examples;

#[cfg(feature = "std")]
mod encryption;
mod error;
mod keys;
mod manifest;
mod matcher;
mod merkle;
mod names;
mod retrieval;
mod run;
mod statement;
mod time;
mod trust;
mod verifier;

#[cfg(feature = "std")]
pub use encryption::ContentKey;
pub use error::{ArgumentError, Error, Fault, FileError, StatementError};
pub use keys::{Algorithm, Certificate, Digest, PublicKey, SharedKey};
#[cfg(feature = "std")]
pub use keys::{ExternalKey, ImportedKey, PrivateKey, RequestOrigin, Signer};
pub use manifest::{Checkpoint, MAX_SEGMENTS, Manifest, Scheme, Segmentation, belongs_to_manifest};
#[cfg(feature = "std")]
pub use manifest::{Plan, Proof, SignOptions, StreamSigner};
pub use matcher::Matcher;
pub use merkle::{GrowingTree, Hash, Tree, TreeHash};
pub use names::{PublicationName, Role};
pub use retrieval::{Lookup, MAX_PIECED_LEN, Resolver, answer};
pub use run::{EncodedChunk, Proofs, Run};
#[cfg(feature = "std")]
pub use statement::ReleaseChange;
pub use statement::{
    Attestation, Current, ReleaseState, Releases, RevocationList, RevokedKey, Statement, Tag,
};
pub use time::Timestamp;
pub use trust::{MAX_CHAIN_LEN, Trust, VerifiedData, VerifiedManifest};
pub use verifier::{VerifiedSegment, Verifier};
