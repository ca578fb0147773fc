//! A download's place on disk.
//!
//! A [`Target`] is the locked output path. Content is built beside it in a [`Draft`], and then
//! takes its place whole, or joins the folder there by a list of [`Changes`].

mod changes;
mod conflict;
mod draft;
mod file_slice;
mod fingerprint;
mod folder;
mod hash;
mod install;
mod open;
mod scratch;
mod sparse;
mod target;

pub(crate) use changes::{Action, Changes};
pub use conflict::{Conflict, ConflictKind, Conflicts};
pub(crate) use draft::Draft;
pub(crate) use file_slice::FileSlice;
pub(crate) use fingerprint::{Fingerprints, MIN_FINGERPRINTED};
pub(crate) use hash::hash_of;
pub(crate) use open::open_draft;
pub(crate) use scratch::{MARK, Scratch, is_work_in_progress, remove};
pub(crate) use sparse::is_zeros;
pub(crate) use target::{Policy, Target, check_free_space};
