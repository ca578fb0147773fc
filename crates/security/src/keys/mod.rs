//! Keys of every algorithm, their files, and certificates.

mod algorithm;
mod armor;
mod asn1;
mod certificate;
mod composite;
#[cfg(feature = "std")]
mod external;
mod foreign;
#[cfg(feature = "std")]
mod import;
#[cfg(feature = "std")]
mod key_file;
#[cfg(feature = "std")]
mod private;
#[cfg(feature = "std")]
mod protection;
mod public;
#[cfg(feature = "std")]
mod request;
#[cfg(feature = "std")]
mod signer;
mod symmetric;
#[cfg(feature = "rsa-p384-p521")]
mod verify_only;

pub use algorithm::Algorithm;
pub(crate) use algorithm::choose;
pub use certificate::Certificate;
pub(crate) use certificate::key_name_of;
#[cfg(feature = "std")]
pub use external::ExternalKey;
#[cfg(feature = "std")]
pub use import::ImportedKey;
#[cfg(feature = "std")]
pub use private::PrivateKey;
#[cfg(feature = "std")]
pub(crate) use private::random;
pub use public::PublicKey;
#[cfg(feature = "std")]
pub use request::RequestOrigin;
#[cfg(feature = "std")]
pub use signer::Signer;
pub use symmetric::{Digest, SharedKey};
