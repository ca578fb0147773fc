//! A download's place on disk, from claiming it to giving it its final name.

use std::env;
use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use ndnseal_security::Manifest;
use rustix::fs::OFlags;

use super::DownloadOptions;
use super::journal::Journal;
use crate::error::Context;
use crate::storage::{FileContent, beside, exchange, folder_of, lock, rename_new, sync_folder};
use crate::{Error, Seal};

/// The lock on an output path, with its journal. Dropped with no work done, it leaves nothing behind.
#[derive(Debug)]
pub(super) struct Partial {
    pub(super) journal: Journal,
    pub(super) output: PathBuf,
    pub(super) part: PathBuf,
    resume: PathBuf,
    is_directory: bool,
    replace: bool,
    is_published: bool,
}

impl Partial {
    pub(super) fn claim(
        output: &Path,
        manifest: &Manifest,
        options: &DownloadOptions,
    ) -> Result<Self, Error> {
        let (output, part, resume) = (
            beside(output, "")?,
            beside(output, ".ndnseal-part")?,
            beside(output, ".ndnseal-resume")?,
        );
        let journal =
            Journal::new(lock(&resume, &output)?, &resume, manifest, options.decrypt.is_some());
        let is_directory = manifest.listing_len().is_some();
        let partial = Self {
            journal,
            output,
            part,
            resume,
            is_directory,
            replace: options.replace,
            is_published: false,
        };
        partial.check_output()?;
        if options.save_seal {
            Seal::check_replaceable(&Seal::path_for(&partial.output)?)?;
        }
        let fits = |metadata: fs::Metadata| {
            if is_directory { metadata.is_dir() } else { metadata.is_file() }
        };
        if !partial.journal.is_ours()? || !partial.part.symlink_metadata().is_ok_and(fits) {
            // Left by another version, perhaps: start again, so that two are never mixed.
            remove(&partial.part)?;
            partial.journal.start_afresh()?;
        }
        Ok(partial)
    }

    /// Refuses at once what the disk cannot hold.
    pub(super) fn check_space(&self, needed: u64) -> Result<(), Error> {
        let Ok(space) = rustix::fs::statvfs(folder_of(&self.part)) else { return Ok(()) };
        let free = space.f_bavail.saturating_mul(space.f_frsize);
        if space.f_blocks == 0 || needed <= free {
            return Ok(());
        }
        let shortage = format!(
            "it needs {needed} more bytes and the disk has {free}; free some space and run again"
        );
        Err(io::Error::new(ErrorKind::StorageFull, shortage)).doing("write", &self.output)
    }

    /// The part file, which is to hold `bytes` of the content.
    pub(super) fn open_file(&self, bytes: Range<u64>) -> Result<FileContent, Error> {
        let mut options = OpenOptions::new();
        options.read(true).write(true).create(true).custom_flags(OFlags::NOFOLLOW.bits() as i32);
        let file = options.open(&self.part).doing("write", &self.part)?;
        let len = bytes.end - bytes.start;
        if file.metadata().doing("read", &self.part)?.size() > len {
            file.set_len(len).doing("write", &self.part)?;
        }
        Ok(FileContent::own(file, &self.output).holding(bytes))
    }

    /// Gives the finished content its name.
    pub(super) fn publish(mut self) -> Result<(), Error> {
        self.check_output()?;
        match (self.is_directory, self.replace) {
            (false, false) => rename_new(&self.part, &self.output)?,
            // The old directory is then removed as the part.
            (true, true) if self.output.exists() => {
                exchange(&self.part, &self.output, &beside(&self.output, ".ndnseal-old")?)?
            }
            // A directory can take the place only of an empty one.
            _ => fs::rename(&self.part, &self.output).doing("write", &self.output)?,
        }
        self.is_published = true;
        sync_folder(&self.output);
        Ok(())
    }

    fn check_output(&self) -> Result<(), Error> {
        let Ok(existing) = self.output.symlink_metadata() else { return Ok(()) };
        let is_same_kind = if self.is_directory {
            existing.is_dir()
        } else {
            existing.is_file() || existing.is_symlink()
        };
        let holds_us = |output: PathBuf| env::current_dir().is_ok_and(|us| us.starts_with(output));
        if self.is_directory && is_same_kind && self.output.canonicalize().is_ok_and(holds_us) {
            return Err(Error::Usage(format!(
                "{:?} is or holds the working directory, and would be replaced whole; name a new folder",
                self.output
            )));
        }
        let is_empty_folder = self.is_directory
            && fs::read_dir(&self.output).is_ok_and(|mut entries| entries.next().is_none());
        match (is_same_kind, self.replace) {
            (false, true) => {
                let kind = if self.is_directory { "directory" } else { "file" };
                Err(Error::Usage(format!(
                    "{:?} is not a {kind}, so a {kind} does not replace it; choose another path",
                    self.output
                )))
            }
            (true, replace) if replace || is_empty_folder => Ok(()),
            _ => Err(Error::Exists(self.output.clone())),
        }
    }
}

impl Drop for Partial {
    /// The resume file goes last, while it is still locked.
    fn drop(&mut self) {
        if self.is_published || self.journal.is_blank() {
            let _ = remove(&self.part).and_then(|()| remove(&self.resume));
        }
    }
}

fn remove(path: &Path) -> Result<(), Error> {
    match path.symlink_metadata() {
        Ok(metadata) if metadata.is_dir() => fs::remove_dir_all(path).doing("remove", path),
        Ok(_) => fs::remove_file(path).doing("remove", path),
        Err(_) => Ok(()),
    }
}
