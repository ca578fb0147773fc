//! A locked path to build something in, which outlives an interrupted run.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::access::{has_other_names, is_owned_by_us, unprotect};
use crate::place::side_file;
use crate::write::open_to_update;
use crate::{Context, FileError, FileLock};

/// The name of every side file has this before its last word.
pub const MARK: &str = ".ndnseal-";

/// Whether `name` is that of a file or folder that lasts only as long as a download.
pub fn is_work_in_progress(name: &OsStr) -> bool {
    let is_called = |word| name.as_encoded_bytes().ends_with(format!("{MARK}{word}").as_bytes());
    ["part", "part-spare", "resume"].into_iter().any(is_called)
}

/// The right to build a file or folder at a path, guarded by a lock file.
///
/// Both are removed on drop, unless they are to be [kept](Self::keep) for the next run.
#[derive(Debug)]
pub struct Scratch {
    path: PathBuf,
    lock_path: PathBuf,
    spare: PathBuf,
    shown: PathBuf,
    lock: FileLock,
    is_kept: AtomicBool,
}

impl Scratch {
    /// Takes the lock, and creates nothing at `path`. What is there already is kept by default.
    /// Errors name `shown`.
    pub fn claim(path: PathBuf, lock_path: PathBuf, shown: &Path) -> Result<Self, FileError> {
        let spare = side_file(&path, "-spare")?;
        remove_if_planted(&lock_path, shown)?;
        let lock = FileLock::open(&lock_path, shown)?;
        let metadata = lock.file().metadata().doing("write", shown)?;
        if !metadata.is_file() || has_other_names(&metadata) {
            return Err(in_the_way(&lock_path, shown, &ErrorKind::AlreadyExists.into()));
        }
        let is_kept = path.symlink_metadata().is_ok().into();
        let scratch = Self { path, lock_path, spare, shown: shown.into(), lock, is_kept };
        scratch.remove(&scratch.spare)?;
        Ok(scratch)
    }

    /// Where to build.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Says whether the work is worth keeping if this is dropped now.
    pub fn keep(&self, is_kept: bool) {
        self.is_kept.store(is_kept, Relaxed);
    }

    /// The lock file, in which the holder may keep notes on the work.
    pub fn lock_file(&self) -> &File {
        self.lock.file()
    }

    /// The user's path, which errors name.
    pub fn shown(&self) -> &Path {
        &self.shown
    }

    /// A second path beside the first, which is never kept.
    pub fn spare(&self) -> &Path {
        &self.spare
    }

    /// Removes whatever is at one of its paths.
    pub fn remove(&self, path: &Path) -> Result<(), FileError> {
        remove(path).map_err(|error| in_the_way(path, &self.shown, &error))
    }
}

impl Drop for Scratch {
    /// The lock file goes last, while it is still locked.
    fn drop(&mut self) {
        let _ = remove(&self.spare);
        if !*self.is_kept.get_mut() {
            let _ = remove(&self.path).and_then(|()| remove(&self.lock_path));
        }
    }
}

/// Writing to a lock file that is a link would overwrite some other file.
fn remove_if_planted(path: &Path, shown: &Path) -> Result<(), FileError> {
    let Ok(found) = path.symlink_metadata() else { return Ok(()) };
    if found.is_file() && !has_other_names(&found) && is_owned_by_us(&found) {
        return Ok(());
    }
    // Another user's may be in use.
    let opened = found.is_file().then(|| open_to_update(path).ok()).flatten();
    let _lock = opened.map(|file| FileLock::on(file, path, shown)).transpose()?;
    remove(path).map_err(|error| in_the_way(path, shown, &error))
}

fn in_the_way(path: &Path, shown: &Path, error: &io::Error) -> FileError {
    let cause = format!("{path:?} is in the way ({error}); remove it, or choose another path");
    FileError::Io("write", shown.into(), io::Error::new(error.kind(), cause))
}

/// Removes whatever is at `path`, read-only folders included, and follows no link.
pub fn remove(path: &Path) -> io::Result<()> {
    let Ok(metadata) = path.symlink_metadata() else { return Ok(()) };
    if !metadata.is_dir() {
        return fs::remove_file(path);
    }
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            unprotect(path)?;
            for entry in fs::read_dir(path)? {
                remove(&entry?.path())?;
            }
            fs::remove_dir(path)
        }
        outcome => outcome,
    }
}
