//! The output's path: locking it, and finding out whether a download can and may go there.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Metadata, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use ndnseal_files::access::Privacy;
use ndnseal_files::place::{InstallMethod, is_movable, side_file, through_links};
use ndnseal_files::read::{folder_of, is_executable, paths_within};
use ndnseal_files::scratch::MARK;
use ndnseal_files::write::{allows_len, create_file, free_space, is_mount_point, symlink};
use ndnseal_files::{Context, FileError, Scratch};

use crate::download::selection::PathSelection;
use crate::{DownloadError, EntryKind, Error};

/// What may happen to what is at the output's path. `DownloadOptions` explains the flags.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TargetPolicy {
    pub(crate) replace: bool,
    pub(crate) add: bool,
    pub(crate) update: bool,
    pub(crate) privacy: Privacy,
}

/// An output path that no other download writes while this lives.
#[derive(Debug)]
pub(crate) struct Target {
    /// The path, past any link.
    pub(crate) path: PathBuf,
    pub(crate) policy: TargetPolicy,
    pub(crate) scratch: Scratch,
    /// What was at the path once the lock was taken.
    pub(crate) existing: Option<Metadata>,
    site: SideFolder,
    /// Runs in different working directories can choose different sites, so a folder is locked too.
    _folder: Option<File>,
}

/// Where side files go.
#[derive(Debug)]
enum SideFolder {
    /// Next to this path, and named after it.
    Beside(PathBuf),
    /// In this folder, which has to stay where it is, as a mount point does.
    Inside(PathBuf),
}

impl Target {
    /// Locks the place of a file.
    pub(crate) fn file(shown: &Path, policy: TargetPolicy) -> Result<Self, Error> {
        let path = through_links(shown).doing("write", shown)?;
        let site =
            InstallMethod::to(&path, shown, policy.privacy)?.site(&path).doing("write", shown)?;
        let target = Self::claim(path, SideFolder::Beside(site), shown, policy)?;
        match &target.existing {
            Some(_) if !policy.replace && !policy.update => {
                Err(FileError::Exists(shown.into()).into())
            }
            Some(found) if !found.is_file() && !found.is_symlink() => {
                Err(DownloadError::OtherKind { path: shown.into(), kind: "file" }.into())
            }
            _ => Ok(target),
        }
    }

    /// Locks the place of a folder.
    pub(crate) fn folder(shown: &Path, policy: TargetPolicy) -> Result<Self, Error> {
        let path = through_links(shown).doing("write", shown)?;
        let is_fixed = look(&path).doing("write", shown)?.is_some_and(|found| {
            found.is_dir() && (!is_movable(&path, &found) || holds_working_directory(&path))
        });
        let site = if is_fixed {
            SideFolder::Inside(path.clone())
        } else {
            SideFolder::Beside(path.clone())
        };
        let target = Self::claim(path, site, shown, policy)?;
        match &target.existing {
            Some(found) if found.is_dir() && !target.is_merge() => {
                target.names_to_replace().map(|_| target)
            }
            Some(found) if !found.is_dir() && (policy.replace || policy.add || policy.update) => {
                Err(DownloadError::OtherKind { path: shown.into(), kind: "directory" }.into())
            }
            Some(found) if !found.is_dir() => Err(FileError::Exists(shown.into()).into()),
            _ => Ok(target),
        }
    }

    fn claim(
        path: PathBuf,
        site: SideFolder,
        shown: &Path,
        policy: TargetPolicy,
    ) -> Result<Self, Error> {
        let scratch = Scratch::claim(site.side_file("part")?, site.side_file("resume")?, shown)?;
        let folder = path.is_dir().then(|| File::open(&path).ok()).flatten();
        if let Some(Err(TryLockError::WouldBlock)) = folder.as_ref().map(File::try_lock) {
            return Err(FileError::Busy(shown.into()).into());
        }
        let existing = look(&path).doing("write", shown)?;
        Ok(Self { path, policy, scratch, existing, site, _folder: folder })
    }

    /// The path as the user gave it.
    pub(crate) fn shown(&self) -> &Path {
        self.scratch.shown()
    }

    /// Whether the download joins a folder that is there, and does not take its place.
    pub(crate) fn is_merge(&self) -> bool {
        (self.policy.add || self.policy.update) && self.existing_folder().is_some()
    }

    pub(crate) fn existing_folder(&self) -> Option<&Path> {
        self.existing.as_ref().filter(|found| found.is_dir()).map(|_| &*self.path)
    }

    /// Where the record of an update may be, with the place for a new one first.
    pub(crate) fn record_paths(&self) -> Result<Vec<PathBuf>, Error> {
        let inside = self.existing_folder().map(|folder| SideFolder::Inside(folder.into()));
        let sites =
            [Some(&self.site), Some(&SideFolder::Beside(self.path.clone())), inside.as_ref()];
        sites.into_iter().flatten().map(|site| site.side_file("state")).collect()
    }

    /// Refuses the paths of `choice` that cannot be made here. If `may_omit_links`, it takes the
    /// links that cannot from `choice` instead, and returns them.
    pub(crate) fn check_paths(
        &self,
        choice: &mut PathSelection,
        may_omit_links: bool,
    ) -> Result<Vec<PathBuf>, Error> {
        let path = self.shown().to_owned();
        let mut links = Vec::new();
        for (position, entry) in choice.entries() {
            if self.is_side_file(&entry.path) {
                return Err(DownloadError::ReservedName { path, listed: entry.path }.into());
            } else if matches!(entry.kind, EntryKind::Link(_)) {
                links.push((position, entry.path));
            }
        }
        let Some((_, link)) = links.first().cloned() else { return Ok(Vec::new()) };
        match self.try_creating(|spare| symlink(".", spare)) {
            Ok(()) => return Ok(Vec::new()),
            Err(error) if error.kind() == ErrorKind::StorageFull => {
                Err(error).doing("write", &path)?
            }
            Err(cause) if !may_omit_links => Err(DownloadError::NoLinks { path, link, cause })?,
            Err(_) => links.iter().for_each(|&(position, _)| choice.remove(position)),
        }
        Ok(links.into_iter().map(|(_, path)| path).collect())
    }

    /// Refuses at once what the disk cannot hold: `needed` more bytes, and a file of `longest`.
    pub(crate) fn check_space(&self, needed: u64, longest: u64) -> Result<(), Error> {
        let shown = self.shown();
        check_free_space(self.scratch.path(), needed, shown)?;
        if let Some(found) = self.existing.as_ref().filter(|found| found.is_file())
            && !is_movable(&self.path, found)
        {
            check_free_space(&self.path, longest.saturating_sub(found.len()), shown)?;
        }
        if allows_len(self.scratch.lock_file(), longest) {
            return Ok(());
        }
        let cause = format!("a file of {longest} bytes is more than is allowed there");
        Err(FileError::Io("write", shown.into(), io::Error::new(ErrorKind::FileTooLarge, cause))
            .into())
    }

    /// Whether files here can differ in their executable bit. On exFAT, for one, all have it.
    pub(super) fn has_executable_bit(&self) -> bool {
        let is_kept = |mode, expected| {
            let made = self.try_creating(|spare| create_file(spare, mode)?.metadata());
            made.is_ok_and(|made| is_executable(&made) == expected)
        };
        is_kept(0o600, false) && is_kept(0o700, true)
    }

    fn try_creating<T>(&self, create: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
        let created = create(self.scratch.spare())?;
        fs::remove_file(self.scratch.spare()).map(|()| created)
    }

    pub(super) fn is_fixed(&self) -> bool {
        matches!(self.site, SideFolder::Inside(_))
    }

    /// Whether this path within the folder is one of ours, and no part of the content.
    fn is_side_file(&self, within: &Path) -> bool {
        self.is_fixed() && has_mark(within.as_os_str())
    }

    /// A free name under which to keep what a download pushes out.
    pub(super) fn aside_path(&self) -> Result<PathBuf, Error> {
        let mut name = self.site.side_file("old")?;
        let mut number = 1;
        while name.symlink_metadata().is_ok() {
            number += 1;
            name = self.site.side_file(&format!("old-{number}"))?;
        }
        Ok(name)
    }

    /// The names in the folder that make way for the download, or why they may not.
    pub(super) fn names_to_replace(&self) -> Result<Vec<OsString>, Error> {
        let names = fs::read_dir(&self.path)
            .and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect());
        let mut names: Vec<OsString> = names.doing("read", self.shown())?;
        names.retain(|name| !(self.is_fixed() && is_not_content(name)));
        let is_mounted = |(within, _): &(PathBuf, bool)| {
            let path = self.path.join(within);
            is_mount_point(&path, folder_of(&path))
        };
        let path = self.shown().to_owned();
        if names.is_empty() {
            Ok(names)
        } else if holds_working_directory(&self.path) {
            Err(DownloadError::WorkingDirectory { path }.into())
        } else if !self.policy.replace {
            Err(FileError::Exists(path).into())
        } else if let Some((mount, _)) = self.paths_within().into_iter().find(is_mounted) {
            Err(DownloadError::HoldsMount { mount: path.join(mount), path }.into())
        } else {
            Ok(names)
        }
    }

    /// Each path within the folder, apart from our side files, and whether it is a folder. A folder
    /// comes before what it holds.
    pub(crate) fn paths_within(&self) -> Vec<(PathBuf, bool)> {
        // What cannot be read cannot be deleted either.
        paths_within(&self.path, |path| !(self.is_fixed() && is_not_content(path.as_os_str())))
    }
}

impl SideFolder {
    fn side_file(&self, word: &str) -> Result<PathBuf, Error> {
        let suffix = format!("{MARK}{word}");
        match self {
            Self::Beside(path) => Ok(side_file(path, &suffix)?),
            Self::Inside(folder) => Ok(folder.join(suffix)),
        }
    }
}

pub(crate) fn check_free_space(place: &Path, needed: u64, shown: &Path) -> Result<(), Error> {
    let Some(free) = free_space(place).filter(|&free| free < needed) else { return Ok(()) };
    let shortage = format!(
        "it needs {needed} more bytes and the disk has {free}; free some space and run again"
    );
    Err(FileError::Io("write", shown.into(), io::Error::new(ErrorKind::StorageFull, shortage))
        .into())
}

fn holds_working_directory(folder: &Path) -> bool {
    match (folder.canonicalize(), std::env::current_dir()) {
        (Ok(folder), Ok(working)) => working.starts_with(folder),
        _ => false,
    }
}

/// Whether this name at the top of a folder is a side file, or the `lost+found` of a new ext4 volume.
pub(super) fn is_not_content(name: &OsStr) -> bool {
    has_mark(name) || name == "lost+found"
}

fn has_mark(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(MARK.as_bytes())
}

/// What is at `path` itself, if anything.
pub(super) fn look(path: &Path) -> io::Result<Option<Metadata>> {
    match path.symlink_metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
