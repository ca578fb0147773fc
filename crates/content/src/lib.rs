//! Content on this machine: signing it, and checking copies of it. Nothing here uses the network.
//!
//! [`Publication::sign`] hashes a file or a directory, and writes its [`Seal`]. A [`LiveStream`]
//! signs a file as it grows. [`Seal::verify`] checks a copy, under the revocations and versions
//! that the user's [`Memory`] holds. [`Issuance`] and [`KeyFiles`] make and keep keys. The keys and
//! anchors themselves are types of `ndnseal-security`.
//!
//! `ndnseal-transfer` exports all of those, and adds serving and fetching. It also uses the modules
//! [`reader`] and [`directory`], which read and hash content by offset, and some methods that are
//! hidden here because programs have no need of them.

#![forbid(unsafe_code)]

mod damage;
pub mod directory;
mod error;
mod issuance;
mod key_files;
mod memory;
mod objection;
mod publish;
pub mod reader;
mod seal;
mod verify;

pub use damage::Damage;
pub use directory::{Entry, EntryKind, Listing};
pub use error::ContentError;
pub use issuance::Issuance;
pub use key_files::KeyFiles;
pub use memory::Memory;
pub use ndnseal_files::{FileError, Progress};
pub use objection::{Objection, Objections};
pub use publish::{
    BATCH, Control, EncodeBuffers, LiveStream, Publication, PublicationId, PublishOptions,
    Resigned, Tap, Version,
};
pub use reader::ReadAt;
pub use seal::{Head, Seal, StoredSeal, StreamSeal};
pub use verify::VerifyOptions;

/// The time at which certificates are judged, unless the caller gives another.
fn now() -> ndnseal_security::Timestamp {
    std::time::SystemTime::now().into()
}
