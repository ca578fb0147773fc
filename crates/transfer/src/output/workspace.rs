//! The side files of a download, and the lock on them.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use crate::Error;
use crate::error::Context;
use crate::storage::{Lock, lock, lock_file, side_file};
use crate::unix::access::{has_other_names, is_owned_by_us, unprotect};
use crate::unix::write::open_to_update;

/// The name of every side file has this before its last word.
pub(super) const MARK: &str = ".ndnseal-";

/// Whether `name` is that of a part, or of another file that lasts only as long as a download.
pub(crate) fn is_work_in_progress(name: &OsStr) -> bool {
    let is_called = |word| name.as_encoded_bytes().ends_with(format!("{MARK}{word}").as_bytes());
    ["part", "resume", "trial"].into_iter().any(is_called)
}

/// Where side files go.
#[derive(Debug)]
pub(super) enum Site {
    /// Next to this path, and named after it.
    Beside(PathBuf),
    /// In this folder.
    Inside(PathBuf),
}

impl Site {
    pub(super) fn side_file(&self, word: &str) -> Result<PathBuf, Error> {
        let suffix = format!("{MARK}{word}");
        match self {
            Self::Beside(path) => side_file(path, &suffix),
            Self::Inside(folder) => Ok(folder.join(suffix)),
        }
    }
}

/// The part and the resume file. They are removed on drop, unless they are worth keeping.
#[derive(Debug)]
pub(super) struct Workspace {
    part: PathBuf,
    resume: PathBuf,
    /// Where to try what the file system does with a new file.
    trial: PathBuf,
    shown: PathBuf,
    lock: Lock,
    is_worth_keeping: bool,
}

impl Workspace {
    /// Errors name `shown`.
    pub(super) fn claim(site: &Site, shown: &Path) -> Result<Self, Error> {
        let part = site.side_file("part")?;
        let resume = site.side_file("resume")?;
        let trial = site.side_file("trial")?;
        remove_if_planted(&resume, shown)?;
        let lock = lock(&resume, shown)?;
        let metadata = lock.file().metadata().doing("write", shown)?;
        if !metadata.is_file() || has_other_names(&metadata) {
            return Err(in_the_way(&resume, shown, &ErrorKind::AlreadyExists.into()));
        }
        let is_worth_keeping = part.symlink_metadata().is_ok();
        let workspace = Self { part, resume, trial, shown: shown.into(), lock, is_worth_keeping };
        workspace.remove(&workspace.trial)?;
        Ok(workspace)
    }

    pub(super) fn part(&self) -> &Path {
        &self.part
    }

    pub(super) fn trial(&self) -> &Path {
        &self.trial
    }

    pub(super) fn shown(&self) -> &Path {
        &self.shown
    }

    pub(super) fn resume_file(&self) -> &fs::File {
        self.lock.file()
    }

    pub(super) fn set_worth_keeping(&mut self, is_worth_keeping: bool) {
        self.is_worth_keeping = is_worth_keeping;
    }

    /// Removes a side file, or something in the part.
    pub(super) fn remove(&self, path: &Path) -> Result<(), Error> {
        remove(path).map_err(|error| in_the_way(path, &self.shown, &error))
    }
}

impl Drop for Workspace {
    /// The resume file goes last, while it is still locked.
    fn drop(&mut self) {
        let _ = remove(&self.trial);
        if !self.is_worth_keeping {
            let _ = remove(&self.part).and_then(|()| remove(&self.resume));
        }
    }
}

/// Writing to a resume file that is a link would overwrite some other file.
fn remove_if_planted(resume: &Path, shown: &Path) -> Result<(), Error> {
    let Ok(found) = resume.symlink_metadata() else { return Ok(()) };
    if found.is_file() && !has_other_names(&found) && is_owned_by_us(&found) {
        return Ok(());
    }
    // Another user's may be in use.
    let opened =
        Some(resume).filter(|_| found.is_file()).and_then(|path| open_to_update(path).ok());
    let _lock = opened.map(|file| lock_file(file, resume, shown)).transpose()?;
    remove(resume).map_err(|error| in_the_way(resume, shown, &error))
}

fn in_the_way(path: &Path, shown: &Path, error: &io::Error) -> Error {
    let cause = format!("{path:?} is in the way ({error}); remove it, or choose another path");
    Error::Io("write", shown.into(), io::Error::new(error.kind(), cause))
}

/// Removes whatever is at `path`, read-only folders included, and follows no link.
pub(super) fn remove(path: &Path) -> io::Result<()> {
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
