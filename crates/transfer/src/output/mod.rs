//! A download's place on disk.
//!
//! A [`Target`] is the locked output path. Content is built beside it in a [`Draft`], and then
//! takes its place whole, or joins the folder there by a list of [`FolderChanges`].

mod changes;
mod conflict;
mod draft;
mod file_slice;
mod fingerprint;
mod folder;
mod install;
mod open;
mod target;

pub(crate) use changes::{Action, FolderChanges};
pub use conflict::{Conflict, ConflictKind, Conflicts};
pub(crate) use draft::Draft;
pub(crate) use file_slice::FileSlice;
pub(crate) use fingerprint::{Fingerprints, MIN_FINGERPRINTED};
pub(crate) use open::open_draft;
pub(crate) use target::{Target, TargetPolicy, check_free_space};
