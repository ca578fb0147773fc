//! Keeping a second process from writing the same path.

use std::fs::File;
use std::path::Path;

pub(crate) use ndnseal_store::disk::FileLock as Lock;

use super::side_file;
use crate::Error;

/// Opens or creates `path` for this process alone. Errors name `guarded`, the user's path.
pub(crate) fn lock(path: &Path, guarded: &Path) -> Result<Lock, Error> {
    Lock::open(path, &side_file(path, ".lock")?, guarded)?
        .ok_or_else(|| Error::Busy(guarded.into()))
}

/// As [`lock`], for the file at `path` once it is open.
pub(crate) fn lock_file(file: File, path: &Path, guarded: &Path) -> Result<Lock, Error> {
    Lock::on(file, &side_file(path, ".lock")?, guarded)?.ok_or_else(|| Error::Busy(guarded.into()))
}
