//! Keeping a second process from writing the same path.

use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Once};
use std::time::Duration;

use super::side_file;
use crate::Error;
use crate::error::Context;
use crate::unix::access::has_no_name;
use crate::unix::write::{create_file, host_name, is_running, is_unsupported, open_to_update};

/// A marker is created and then written. One still unfinished after this long has lost its process.
const MARKING_TAKES: Duration = Duration::from_secs(60);

/// A file that no other ndnseal writes for as long as this lives.
#[derive(Debug)]
pub(crate) struct Lock {
    file: File,
    /// Stands for the lock where the file system has none.
    marker: Option<PathBuf>,
}

impl Lock {
    pub(crate) fn file(&self) -> &File {
        &self.file
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        if let Some(marker) = &self.marker {
            let _ = fs::remove_file(marker);
        }
    }
}

/// Opens or creates `path` for this process alone. Errors name `guarded`, the user's path.
pub(crate) fn lock(path: &Path, guarded: &Path) -> Result<Lock, Error> {
    loop {
        let opened = match open_to_update(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => create_file(path, 0o666),
            other => other,
        };
        if opened.as_ref().is_err_and(|error| error.kind() == ErrorKind::AlreadyExists) {
            continue;
        }
        let lock = lock_file(opened.doing("write", guarded)?, path, guarded)?;
        // Its last holder may have removed the file between our opening and locking it.
        if !has_no_name(&lock.file.metadata().doing("lock", guarded)?) {
            return Ok(lock);
        }
    }
}

/// As [`lock`], for the file at `path` once it is open.
pub(crate) fn lock_file(file: File, path: &Path, guarded: &Path) -> Result<Lock, Error> {
    let marker = match file.try_lock() {
        Ok(()) => None,
        Err(TryLockError::WouldBlock) => return Err(Error::Busy(guarded.into())),
        Err(TryLockError::Error(error)) if is_unsupported(&error) => mark(path, guarded)?,
        Err(TryLockError::Error(error)) => return Err(error).doing("lock", guarded),
    };
    Ok(Lock { file, marker })
}

/// Creates a file that names this process, in place of one that names a process that has ended.
fn mark(path: &Path, guarded: &Path) -> Result<Option<PathBuf>, Error> {
    // In a container each run can have the same process number, so that alone does not say who we are.
    static RUN: LazyLock<u64> = LazyLock::new(|| fastrand::u64(..));
    // A mirror takes a lock for each version.
    static STANDS_IN: Once = Once::new();
    static UNLOCKED: Once = Once::new();
    let marker = side_file(path, ".lock")?;
    let us = format!("{} {} {}\n", host_name(), std::process::id(), *RUN);

    if let Ok(holder) = fs::read_to_string(&marker) {
        if holder == us || is_held(&marker, &holder).doing("lock", guarded)? {
            return Err(Error::Busy(guarded.into()));
        }
        fs::remove_file(&marker).doing("lock", guarded)?;
    }
    match create_file(&marker, 0o666) {
        Ok(mut file) => {
            if let Err(error) = file.write_all(us.as_bytes()) {
                let _ = fs::remove_file(&marker);
                return Err(error).doing("lock", guarded);
            }
            STANDS_IN.call_once(|| {
                tracing::warn!(
                    "the file system of {guarded:?} has no flock, so a file stands in for the lock"
                );
            });
            Ok(Some(marker))
        }
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Err(Error::Busy(guarded.into())),
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            UNLOCKED.call_once(|| {
                tracing::warn!("{guarded:?} cannot be locked here; run no second writer to it");
            });
            Ok(None)
        }
        Err(error) => Err(error).doing("lock", guarded),
    }
}

/// Whether another process still has `marker`, whose text is `holder`.
fn is_held(marker: &Path, holder: &str) -> std::io::Result<bool> {
    if !holder.ends_with('\n') {
        let made = marker.metadata().and_then(|metadata| metadata.modified());
        let age = made.ok().and_then(|made| made.elapsed().ok());
        return Ok(age.is_none_or(|age| age < MARKING_TAKES));
    }
    let mut words = holder.split(' ');
    let is_here = words.next() == Some(&host_name());
    let process = words.next().and_then(|process| process.parse().ok()).filter(|_| is_here);
    let Some(process) = process else {
        return Err(std::io::Error::other(format!(
            "this file system has no locks, and {marker:?} says that another machine is writing it; if none is, delete that file"
        )));
    };
    Ok(process != std::process::id() as i32 && is_running(process))
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn an_unfinished_marker_means_busy_until_it_is_too_old() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        let marker = side_file(&path, ".lock").unwrap();
        for unfinished in ["", "elsewh"] {
            fs::write(&marker, unfinished).unwrap();
            assert!(matches!(mark(&path, &path), Err(Error::Busy(_))));

            let file = File::options().write(true).open(&marker).unwrap();
            file.set_modified(SystemTime::now() - 2 * MARKING_TAKES).unwrap();
            assert_eq!(mark(&path, &path).unwrap().as_ref(), Some(&marker));
        }

        fs::write(&marker, "another.invalid 1 1\n").unwrap();
        assert!(matches!(mark(&path, &path), Err(Error::Io("lock", ..))));
    }
}
