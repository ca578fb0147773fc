//! Adding to a folder that is there: what it has already, what is in the way, and what an update retires.

use std::collections::BTreeSet;
use std::fs::{self, Metadata};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::Policy;
use super::hash::hash_of;
use super::target::{FolderTarget, look, names_in};
use crate::content::Choice;
use crate::error::Context;
use crate::storage::{Route, folder_of};
use crate::unix::read::{Links, open_regular};
use crate::unix::write::check_writable;
use crate::{DownloadError, Entry, EntryKind, Error, Listing};

/// An addition that has been checked against the folder.
#[derive(Debug)]
pub(super) struct Addition {
    root: PathBuf,
    shown: PathBuf,
    policy: Policy,
    is_update: bool,
    /// What the last update put there, is still as it was then, and is no longer listed.
    retired: BTreeSet<PathBuf>,
    lacks_something: bool,
}

impl Addition {
    /// Takes from `choice` the files that are there already. `earlier` is the last update's choice.
    pub(super) fn new(
        target: &FolderTarget,
        choice: &mut Choice,
        earlier: Option<&Choice>,
    ) -> Result<Self, Error> {
        let mut addition = Self {
            root: target.path.clone(),
            shown: target.shown.clone(),
            policy: target.policy,
            is_update: earlier.is_some(),
            retired: BTreeSet::new(),
            lacks_something: false,
        };
        if let Some(earlier) = earlier {
            addition.retire(earlier, choice.listing());
        }
        // Folders come first, so that no file is looked for through a link.
        for (_, folder) in choice.entries().filter(|(_, entry)| is_folder(entry)) {
            addition.lacks_something |= !addition.has_already(&folder, earlier)?;
        }
        let judge = |(position, entry)| Ok((position, addition.has_already(&entry, earlier)?));
        let others = choice.par_entries().filter(|(_, entry)| !is_folder(entry));
        for (position, is_there) in others.map(judge).collect::<Result<Vec<_>, Error>>()? {
            if is_there {
                choice.remove(position);
            } else {
                addition.lacks_something = true;
            }
        }
        Ok(addition)
    }

    pub(super) fn is_empty(&self) -> bool {
        !self.lacks_something && self.retired.is_empty()
    }

    pub(super) fn may_replace(&self) -> bool {
        self.policy.replace || self.is_update
    }

    pub(super) fn remove_retired(&self) -> Result<(), Error> {
        for within in self.retired.iter().rev() {
            let path = self.root.join(within);
            let removed = match look(&path) {
                Ok(Some(found)) if found.is_dir() => fs::remove_dir(&path),
                _ => fs::remove_file(&path),
            };
            match removed.as_ref().map_err(std::io::Error::kind) {
                // The user has been at work meanwhile.
                Err(ErrorKind::NotFound | ErrorKind::DirectoryNotEmpty) => {}
                _ => removed.doing("remove", &self.shown.join(within))?,
            }
        }
        Ok(())
    }

    fn retire(&mut self, earlier: &Choice, listing: &Listing) {
        for (_, entry) in earlier.entries().rev() {
            if listing.find(&entry.path).is_some_and(|now| is_folder(&now) == is_folder(&entry)) {
                continue;
            }
            let path = self.root.join(&entry.path);
            let mut above =
                entry.path.ancestors().skip(1).filter(|folder| folder != &Path::new(""));
            let is_behind_link = above.any(|folder| self.root.join(folder).is_symlink());
            let Some(found) = path.symlink_metadata().ok().filter(|_| !is_behind_link) else {
                continue;
            };
            let is_retired = |name| self.retired.contains(&entry.path.join(name));
            if is_folder(&entry) {
                if found.is_dir()
                    && names_in(&path).is_ok_and(|names| names.into_iter().all(is_retired))
                {
                    self.retired.insert(entry.path);
                }
            } else if is_same(&path, &found, &entry) {
                self.retired.insert(entry.path);
            } else {
                let shown = self.shown.join(&entry.path);
                tracing::warn!(
                    "{shown:?} is no longer published, and is kept because it was changed here"
                );
            }
        }
    }

    /// Whether `entry` is there as it is listed, or why it cannot be added.
    fn has_already(&self, entry: &Entry, earlier: Option<&Choice>) -> Result<bool, Error> {
        if entry.path.ancestors().any(|path| self.retired.contains(path)) {
            return Ok(false);
        }
        let path = self.root.join(&entry.path);
        let shown = self.shown.join(&entry.path);
        let Some(found) = look(&path).doing("read", &shown)? else {
            return match check_writable(folder_of(&path)) {
                Err(error) if error.kind() != ErrorKind::NotFound => {
                    Err(error).doing("write", &shown)
                }
                _ => Ok(false),
            };
        };
        if is_folder(entry) != found.is_dir() {
            let kind = if is_folder(entry) { "directory" } else { "file" };
            return Err(DownloadError::OtherKind { path: shown, kind }.into());
        }
        // The executable bit is compared with the record, since some file systems set it on all.
        let was = earlier.and_then(|earlier| earlier.find(&entry.path));
        let has_new_mode =
            was.as_ref().is_some_and(|was| was.hash() == entry.hash() && was.kind != entry.kind);
        if is_folder(entry) || !has_new_mode && is_same(&path, &found, entry) {
            return Ok(true);
        }
        if !self.policy.replace && was.is_none() {
            return Err(Error::Exists(shown));
        }
        Route::to(&path, &shown, self.policy.privacy).map(|_| false)
    }
}

fn is_folder(entry: &Entry) -> bool {
    entry.kind == EntryKind::Folder
}

fn is_same(path: &Path, found: &Metadata, entry: &Entry) -> bool {
    if let EntryKind::Link(target) = &entry.kind {
        return fs::read_link(path).is_ok_and(|found| found == *target);
    }
    let hash = || open_regular(path, Links::Keep).and_then(|(file, _)| hash_of(file)).ok();
    found.is_file() && found.len() == entry.size() && hash().as_ref() == entry.hash()
}
