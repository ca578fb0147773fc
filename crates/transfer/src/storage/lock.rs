//! Keeping a second process from writing the same path.

use std::fs::{File, OpenOptions, TryLockError};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use rustix::fs::OFlags;

use crate::Error;
use crate::error::Context;

/// Opens or creates `path` for this process alone. `guarded` is what a second process is told is busy.
pub(crate) fn lock(path: &Path, guarded: &Path) -> Result<File, Error> {
    loop {
        let mut options = OpenOptions::new();
        options.read(true).write(true).create(true).custom_flags(OFlags::NOFOLLOW.bits() as i32);
        let file = options.open(path).doing("write", path)?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Err(Error::Busy(guarded.into())),
            Err(TryLockError::Error(error)) => return Err(error).doing("lock", path),
        }
        // Its last holder may have removed the file between our opening and locking it.
        if file.metadata().doing("lock", path)?.nlink() > 0 {
            return Ok(file);
        }
    }
}
