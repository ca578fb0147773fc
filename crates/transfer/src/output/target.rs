//! What is at the output's path, and whether we can and may put a download there.

use std::ffi::{OsStr, OsString};
use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::addition::Addition;
use super::workspace::{MARK, Site};
use super::{Policy, check_space};
use crate::content::Choice;
use crate::error::Context;
use crate::storage::{Route, folder_of, is_movable, through_links};
use crate::unix::access::Privacy;
use crate::unix::write::{check_writable, is_mount_point};
use crate::{DownloadError, EntryKind, Error, Listing};

/// Where a file is to go.
#[derive(Debug)]
pub(super) struct FileTarget {
    pub(super) path: PathBuf,
    pub(super) shown: PathBuf,
    pub(super) policy: Policy,
    route: Route,
}

impl FileTarget {
    pub(super) fn new(shown: &Path, len: u64, policy: Policy) -> Result<Self, Error> {
        let path = through_links(shown).doing("write", shown)?;
        let existing = look(&path).doing("write", shown)?;
        if let Some(existing) = &existing {
            if !policy.replace {
                return Err(Error::Exists(shown.into()));
            }
            if !existing.is_file() && !existing.is_symlink() {
                return Err(DownloadError::OtherKind { path: shown.into(), kind: "file" }.into());
            }
        }
        let route = Route::to(&path, shown, policy.privacy)?;
        if let Some(existing) = existing.filter(|_| route != Route::Rename) {
            check_space(&path, len.saturating_sub(existing.len()), shown)?;
        }
        Ok(Self { path, shown: shown.into(), policy, route })
    }

    pub(super) fn site(&self) -> Result<Site, Error> {
        self.route.site(&self.path).map(Site::Beside).doing("write", &self.shown)
    }
}

/// Where a folder is to go.
#[derive(Debug)]
pub(super) struct FolderTarget {
    pub(super) path: PathBuf,
    pub(super) shown: PathBuf,
    pub(super) policy: Policy,
    /// Set for a folder that has to stay where it is, such as a mount point. We then work inside it.
    pub(super) is_fixed: bool,
    /// Set if the folder is there, and is added to.
    pub(super) addition: Option<Addition>,
}

impl FolderTarget {
    /// When adding, takes from `choice` the files that are there already.
    pub(super) fn new(
        shown: &Path,
        choice: &mut Choice,
        policy: Policy,
        earlier: Option<&Choice>,
    ) -> Result<Self, Error> {
        let path = through_links(shown).doing("write", shown)?;
        let mut target =
            Self { path, shown: shown.into(), policy, is_fixed: false, addition: None };
        let Some(existing) = look(&target.path).doing("write", shown)? else {
            check_writable(folder_of(&target.path)).doing("write", shown)?;
            return Ok(target);
        };
        if !existing.is_dir() && (policy.replace || policy.add) {
            return Err(DownloadError::OtherKind { path: shown.into(), kind: "directory" }.into());
        } else if !existing.is_dir() {
            return Err(Error::Exists(shown.into()));
        }
        target.is_fixed = is_fixed(&target.path, &existing);
        if target.is_fixed {
            check_writable(&target.path).doing("write", shown)?;
            target.check_names(choice)?;
        }
        if policy.add {
            target.addition = Some(Addition::new(&target, choice, earlier)?);
        } else {
            target.names_to_replace()?;
        }
        Ok(target)
    }

    pub(super) fn site(&self) -> Site {
        if self.is_fixed {
            Site::Inside(self.path.clone())
        } else {
            Site::Beside(self.path.clone())
        }
    }

    /// The names in the folder that make way for the download, or why they may not.
    pub(super) fn names_to_replace(&self) -> Result<Vec<OsString>, Error> {
        let mut names = match names_in(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            other => other.doing("read", &self.shown)?,
        };
        // A new ext4 volume is empty but for `lost+found`.
        names.retain(|name| !(self.is_fixed && (is_side_file(name) || name == "lost+found")));
        let path = self.shown.clone();
        if names.is_empty() {
            Ok(names)
        } else if holds_working_directory(&self.path) {
            Err(DownloadError::WorkingDirectory { path }.into())
        } else if !self.policy.replace {
            Err(Error::Exists(path))
        } else if let Some(mount) = self.find(|path, _| self.is_mount_point(path)) {
            Err(DownloadError::HoldsMount { path, mount: self.shown.join(mount) }.into())
        } else {
            Ok(names)
        }
    }

    /// Whether the folder has any file of `listing`. If not, it is somebody's own, and is never deleted.
    pub(super) fn is_older_copy(&self, listing: &Listing) -> bool {
        let is_listed = |path: &Path, kind: fs::FileType| {
            !kind.is_dir()
                && listing.find(path).is_some_and(|entry| entry.kind != EntryKind::Folder)
        };
        self.find(is_listed).is_some()
    }

    fn is_mount_point(&self, within: &Path) -> bool {
        let path = self.path.join(within);
        is_mount_point(&path, folder_of(&path))
    }

    /// Any path within the folder that `matches`, apart from our side files.
    fn find(&self, matches: impl Fn(&Path, fs::FileType) -> bool) -> Option<PathBuf> {
        let mut folders = vec![PathBuf::new()];
        while let Some(folder) = folders.pop() {
            // What cannot be read cannot be deleted either.
            for entry in fs::read_dir(self.path.join(&folder)).into_iter().flatten().flatten() {
                let path = folder.join(entry.file_name());
                let Ok(kind) = entry.file_type() else { continue };
                if self.is_fixed && is_side_file(path.as_os_str()) {
                    continue;
                } else if matches(&path, kind) {
                    return Some(path);
                } else if kind.is_dir() {
                    folders.push(path);
                }
            }
        }
        None
    }

    fn check_names(&self, choice: &Choice) -> Result<(), DownloadError> {
        match choice.entries().find(|(_, entry)| is_side_file(entry.path.as_os_str())) {
            Some((_, entry)) => {
                Err(DownloadError::ReservedName { path: self.shown.clone(), listed: entry.path })
            }
            None => Ok(()),
        }
    }
}

/// Where the record of an update of `output` may be, with the place for a new one first.
pub(crate) fn state_paths(output: &Path) -> Result<Vec<PathBuf>, Error> {
    let path = through_links(output).doing("write", output)?;
    let beside = Site::Beside(path.clone());
    let inside = Site::Inside(path.clone());
    let sites = match look(&path).doing("write", output)? {
        Some(found) if found.is_dir() && is_fixed(&path, &found) => vec![inside, beside],
        Some(found) if found.is_dir() => vec![beside, inside],
        _ => {
            let site = Route::to(&path, output, Privacy::Usual)?.site(&path);
            vec![Site::Beside(site.doing("write", output)?), beside]
        }
    };
    sites.iter().map(|site| site.side_file("state")).collect()
}

fn is_fixed(folder: &Path, metadata: &Metadata) -> bool {
    !is_movable(folder, metadata) || holds_working_directory(folder)
}

fn holds_working_directory(folder: &Path) -> bool {
    match (folder.canonicalize(), std::env::current_dir()) {
        (Ok(folder), Ok(working)) => working.starts_with(folder),
        _ => false,
    }
}

fn is_side_file(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(MARK.as_bytes())
}

/// What is at `path` itself, if anything.
pub(super) fn look(path: &Path) -> io::Result<Option<Metadata>> {
    match path.symlink_metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

pub(super) fn names_in(folder: &Path) -> io::Result<Vec<OsString>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name())).collect()
}
