//! Keeping a second process from writing the same path.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Once};
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

use crate::place::side_file;
use crate::sync::is_unsupported;
use crate::write::open_to_update;
use crate::{Context, FileError};

/// A marker is created and then written. One still unfinished after this long has lost its process.
const MARKING_TAKES: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(5);
/// A write takes milliseconds, so a wait of this length is worth explaining.
const LONG_WAIT: Duration = Duration::from_secs(10);

/// A file that no other ndnseal writes for as long as this lives.
#[derive(Debug)]
pub struct FileLock {
    file: File,
    /// Stands for the lock where the file system has none.
    marker: Option<PathBuf>,
}

impl FileLock {
    /// Opens or creates `path` for this process alone, or fails with [`FileError::Busy`].
    ///
    /// Where the file system has no locks, `path.lock` is created instead. Messages name `guarded`,
    /// the user's path.
    pub fn open(path: &Path, guarded: &Path) -> Result<Self, FileError> {
        loop {
            let file = match open_to_update(path) {
                Err(error) if error.kind() == ErrorKind::NotFound => File::create_new(path),
                other => other,
            };
            if file.as_ref().is_err_and(|error| error.kind() == ErrorKind::AlreadyExists) {
                continue;
            }
            let lock = Self::on(file.doing("write", guarded)?, path, guarded)?;
            // Its last holder may have removed the file between our opening and locking it.
            if lock.file.metadata().doing("lock", guarded)?.nlink() > 0 {
                return Ok(lock);
            }
        }
    }

    /// As [`open`](Self::open), but waits for another holder, for as long as `timeout`.
    pub fn wait(path: &Path, guarded: &Path, timeout: Duration) -> Result<Self, FileError> {
        let (started, mut has_warned) = (Instant::now(), false);
        loop {
            match Self::open(path, guarded) {
                Err(FileError::Busy(_)) if started.elapsed() < timeout => std::thread::sleep(POLL),
                outcome => return outcome,
            }
            if started.elapsed() > LONG_WAIT && !std::mem::replace(&mut has_warned, true) {
                tracing::warn!("waiting for another process that is changing {guarded:?}");
            }
        }
    }

    /// As [`open`](Self::open), for the file at `path` once it is open.
    pub fn on(file: File, path: &Path, guarded: &Path) -> Result<Self, FileError> {
        let (marker, busy) = (side_file(path, ".lock")?, || FileError::Busy(guarded.into()));
        let marked = match file.try_lock() {
            Ok(()) => Ok(false),
            Err(TryLockError::WouldBlock) => return Err(busy()),
            Err(TryLockError::Error(error)) if is_unsupported(&error) => mark(&marker, guarded),
            Err(TryLockError::Error(error)) => Err(error),
        };
        match marked {
            Ok(is_marked) => Ok(Self { file, marker: is_marked.then_some(marker) }),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Err(busy()),
            Err(error) => Err(error).doing("lock", guarded),
        }
    }

    /// The locked file.
    pub fn file(&self) -> &File {
        &self.file
    }
}

impl Drop for FileLock {
    fn drop(&mut self) {
        if let Some(marker) = &self.marker {
            let _ = fs::remove_file(marker);
        }
    }
}

/// Creates a file that names this process, in place of one that names a process that has ended.
///
/// Returns false if the folder cannot be written, and fails with `AlreadyExists` if it is held.
fn mark(marker: &Path, guarded: &Path) -> io::Result<bool> {
    // In a container each run can have the same process number, so that alone does not say who we are.
    static RUN: LazyLock<u64> = LazyLock::new(|| fastrand::u64(..));
    // A mirror takes a lock for each version.
    static STANDS_IN: Once = Once::new();
    static UNLOCKED: Once = Once::new();
    let us = format!("{} {} {}\n", host_name(), std::process::id(), *RUN);

    if let Ok(holder) = fs::read_to_string(marker) {
        if holder == us || is_held(marker, &holder)? {
            return Err(ErrorKind::AlreadyExists.into());
        }
        fs::remove_file(marker)?;
    }
    match File::create_new(marker) {
        Ok(mut file) => {
            file.write_all(us.as_bytes()).inspect_err(|_| drop(fs::remove_file(marker)))?;
            STANDS_IN.call_once(|| {
                tracing::warn!(
                    "the file system of {guarded:?} has no flock, so a file stands in for the lock"
                );
            });
            Ok(true)
        }
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            UNLOCKED.call_once(|| {
                tracing::warn!("{guarded:?} cannot be locked here; run no second writer to it");
            });
            Ok(false)
        }
        Err(error) => Err(error),
    }
}

/// Whether another process still has `marker`, whose text is `holder`.
fn is_held(marker: &Path, holder: &str) -> io::Result<bool> {
    if !holder.ends_with('\n') {
        let made = marker.metadata().and_then(|metadata| metadata.modified());
        let age = made.ok().and_then(|made| made.elapsed().ok());
        return Ok(age.is_none_or(|age| age < MARKING_TAKES));
    }
    let mut words = holder.split(' ');
    let is_here = words.next() == Some(&host_name());
    let process = words.next().and_then(|process| process.parse().ok()).filter(|_| is_here);
    let Some(process) = process else {
        return Err(io::Error::other(format!(
            "this file system has no locks, and {marker:?} says that another machine is writing it; if none is, delete that file"
        )));
    };
    let is_running = |process| test_kill_process(process) != Err(Errno::SRCH);
    Ok(process != std::process::id() as i32 && Pid::from_raw(process).is_some_and(is_running))
}

fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn an_unfinished_marker_means_busy_until_it_is_too_old() {
        let folder = tempfile::tempdir().unwrap();
        let marker = folder.path().join("file.lock");
        for unfinished in ["", "elsewh"] {
            fs::write(&marker, unfinished).unwrap();
            assert_eq!(mark(&marker, &marker).unwrap_err().kind(), ErrorKind::AlreadyExists);

            let file = File::options().write(true).open(&marker).unwrap();
            file.set_modified(SystemTime::now() - 2 * MARKING_TAKES).unwrap();
            assert!(mark(&marker, &marker).unwrap());
        }

        fs::write(&marker, "another.invalid 1 1\n").unwrap();
        assert_eq!(mark(&marker, &marker).unwrap_err().kind(), ErrorKind::Other);
    }
}
