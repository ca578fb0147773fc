//! Local files, as all of ndnseal reads and writes them.
//!
//! An [`AtomicFile`] appears whole or not at all. A [`Scratch`] is a path at which something larger
//! is built, and a [`FileLock`] keeps a second process from writing the same path. [`Progress`] shows
//! how far a pass over content has come. The modules have the calls that only Unix has, with what
//! NFS, exFAT, overlays and bind mounts need.

#![forbid(unsafe_code)]

pub mod access;
mod aligned;
mod atomic;
mod error;
mod hash;
mod lock;
pub mod place;
mod progress;
pub mod read;
pub mod scratch;
pub mod sparse;
pub mod sync;
pub mod write;
pub mod xdg;

pub use aligned::AlignedBuffer;
pub use atomic::AtomicFile;
pub use error::{Context, FileError};
pub use hash::hash_of;
pub use lock::FileLock;
pub use progress::{Cancelled, Progress};
pub use scratch::Scratch;
