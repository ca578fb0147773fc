//! Giving a finished draft its name.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsString;
use std::fs::{self, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use ndnseal_files::Context;
use ndnseal_files::access::{Executable, Privacy, inherit, may_change_permissions, unprotect};
use ndnseal_files::place::{InstallMethod, blame, move_new, replace_file};
use ndnseal_files::read::{folder_of, is_unchanged};
use ndnseal_files::scratch::remove;
use ndnseal_files::sync::sync_folder;
use ndnseal_files::write::{
    Rename, check_writable, create_folder, is_for_permissions, rename_with,
};
use ndnseal_format::record::Written;
use rayon::prelude::*;

use super::changes::{Action, FolderChanges, Step, find_as_written};
use super::conflict::{ConflictKind, Conflicts};
use super::target::{Target, look};
use crate::download::selection::PathSelection;
use crate::{EntryKind, Error};

impl Target {
    /// Puts the draft of a file in place.
    pub(crate) fn install_file(&self) -> Result<(), Error> {
        let (draft, privacy) = (self.scratch.path(), self.policy.privacy);
        if self.has_changed(&self.path, self.existing.as_ref()) && self.policy.update {
            return Err(Conflicts::of([self.shown().into()], ConflictKind::Edited).into());
        }
        let moved = if self.policy.replace || self.existing.is_some() {
            replace_file(draft, &self.path, privacy, Executable::AsReplaced)
        } else {
            move_new(draft, &self.path)
        };
        Ok(blame(self.shown(), moved).map(|()| sync_folder(&self.path))?)
    }

    /// Puts the draft of `choice` in the place of the whole folder. It deletes old files only where
    /// it puts new ones, or if they are as they were `written`, and returns where it has put any others.
    pub(crate) fn install_folder(
        &self,
        choice: &PathSelection,
        written: &Written,
    ) -> Result<Option<PathBuf>, Error> {
        let (draft, shown) = (self.scratch.path(), self.shown());
        if self.existing.is_none() {
            blame(shown, move_new(draft, &self.path))?;
            sync_folder(&self.path);
            return Ok(None);
        }
        let is_fetched =
            |path: &Path| choice.find(path).is_some_and(|it| it.kind != EntryKind::Folder);
        let unedited = |(path, kind): (PathBuf, EntryKind)| {
            Some((find_as_written(&self.path.join(&path), &kind)?, path))
        };
        let dropped = written.iter().filter(|(path, _)| !is_fetched(path));
        let unedited: HashMap<_, _> = dropped.filter_map(unedited).map(|it| (it.1, it.0)).collect();

        // Hashing takes a while, so the folder is looked at only after it.
        let old_names = self.names_to_replace()?;
        let is_ours = |path: &Path| {
            let is_still = |then| {
                self.path.join(path).symlink_metadata().is_ok_and(|now| is_unchanged(then, &now))
            };
            is_fetched(path) || unedited.get(path).is_some_and(is_still)
        };
        let old_paths = self.paths_within();
        let others = old_paths.par_iter().filter(|(path, is_folder)| !is_folder && !is_ours(path));
        let others: HashSet<_> = others.map(|(path, _)| path).collect();
        let is_copy = others.is_empty();
        let was_written = |path: &Path| written.at(path).iter().any(|it| *it != EntryKind::Folder);
        self.pass_on_permissions(choice);

        let aside = self.aside_path()?;
        // A swap leaves the old content as the draft, which the next run would discard.
        let swap = || rename_with(Rename::Exchange, draft, &self.path).is_ok();
        let old = if is_copy && !self.is_fixed() && swap() {
            draft
        } else {
            blame(shown, self.swap_by_steps(&old_names, &aside))?;
            &aside
        };
        sync_folder(draft);

        if !is_copy {
            // What cannot be removed only takes up room.
            for (path, is_folder) in old_paths.iter().rev() {
                let _ = match is_folder {
                    true if !written.at(path).is_empty() => fs::remove_dir(aside.join(path)),
                    false if was_written(path) && !others.contains(path) => {
                        fs::remove_file(aside.join(path))
                    }
                    _ => Ok(()),
                };
            }
            tracing::warn!(
                "{shown:?} held files that you added or edited, which are now in {aside:?}"
            );
        } else if let Err(error) = remove(old) {
            if old != aside {
                move_new(old, &aside).doing("remove the old content of", shown)?;
            }
            tracing::warn!(
                "some of the old {shown:?} cannot be removed ({error}), and is in {aside:?}"
            );
        } else {
            return Ok(None);
        }
        Ok(Some(aside))
    }

    /// Refuses `changes` if a path has changed since they were planned, or we lack the rights.
    /// Returns the read-only folders that they pass through.
    pub(crate) fn check_changes(
        &self,
        changes: &FolderChanges,
    ) -> Result<BTreeSet<PathBuf>, Error> {
        let mut changed = Vec::new();
        let mut read_only = BTreeSet::new();
        for step in &changes.steps {
            let (path, shown) = (self.path.join(&step.path), self.shown().join(&step.path));
            let is_file = step.found.is_some() && !step.is_folder;
            if is_file && self.has_changed(&path, step.found.as_deref()) {
                changed.push(shown);
                continue;
            }
            let folder = folder_of(&path);
            let Some(metadata) = folder.symlink_metadata().ok().filter(Metadata::is_dir) else {
                continue;
            };
            match check_writable(folder) {
                Err(error) if is_for_permissions(&error) && may_change_permissions(&metadata) => {
                    read_only.insert(folder.to_owned());
                }
                _ if step.action == Action::Replace => {
                    InstallMethod::to(&path, &shown, self.policy.privacy)?;
                }
                outcome => outcome.doing("write", &shown)?,
            }
        }
        if changed.is_empty() {
            Ok(read_only)
        } else {
            Err(Conflicts::of(changed, ConflictKind::Edited).into())
        }
    }

    /// Carries out `changes` with the files of the draft, and returns where anything was moved aside.
    pub(crate) fn install_changes(
        &self,
        changes: &FolderChanges,
    ) -> Result<Option<PathBuf>, Error> {
        let mut unprotected = Unprotected(Vec::new());
        for folder in self.check_changes(changes)? {
            let permissions = folder.metadata().map(|metadata| metadata.permissions());
            unprotected.0.push((folder.clone(), permissions.doing("read", &folder)?));
            unprotect(&folder).doing("write", &folder)?;
        }
        let aside = self.aside_path()?;
        let mut new_folders = HashSet::new();
        let mut touched = BTreeSet::new();
        for step in &changes.steps {
            let parent = step.path.parent().unwrap_or(Path::new(""));
            // A new folder moves with all that it holds.
            if !new_folders.contains(parent) {
                blame(&self.shown().join(&step.path), self.take_step(step, &aside))?;
                touched.insert(parent);
            }
            if step.is_folder && step.action == Action::Add {
                new_folders.insert(&*step.path);
            }
        }
        for folder in touched {
            sync_folder(&self.path.join(folder).join("entry"));
        }
        if !aside.exists() {
            return Ok(None);
        }
        tracing::warn!("what was in the way in {:?} is now in {aside:?}", self.shown());
        Ok(Some(aside))
    }

    fn take_step(&self, step: &Step, aside: &Path) -> io::Result<()> {
        let (from, to) = (self.scratch.path().join(&step.path), self.path.join(&step.path));
        match step.action {
            Action::Add => move_new(&from, &to),
            Action::Replace if from.is_symlink() => fs::rename(from, to),
            Action::Replace => replace_file(&from, &to, self.policy.privacy, Executable::AsCreated),
            Action::Remove => {
                let removed = if step.is_folder { fs::remove_dir(to) } else { fs::remove_file(to) };
                match removed.as_ref().map_err(io::Error::kind) {
                    // The user has been at work meanwhile.
                    Err(ErrorKind::NotFound | ErrorKind::DirectoryNotEmpty) => Ok(()),
                    _ => removed,
                }
            }
            Action::MoveAside => {
                if !aside.exists() {
                    create_folder(aside, Privacy::Private.executable_mode())?;
                }
                move_into(&to, &aside.join(&step.path))
            }
        }
    }

    /// Whether `path` is no longer what was `found` there, and would be lost.
    fn has_changed(&self, path: &Path, found: Option<&Metadata>) -> bool {
        let now = look(path).ok().flatten();
        !self.policy.replace
            && now.is_some_and(|now| !found.is_some_and(|it| is_unchanged(it, &now)))
    }

    fn pass_on_permissions(&self, choice: &PathSelection) {
        let pass_on = |path: &Path| {
            let (old, new) = (self.path.join(path), self.scratch.path().join(path));
            inherit(&old, &new, self.policy.privacy, Executable::AsCreated);
        };
        let files = choice.par_entries().filter(|(_, entry)| entry.kind != EntryKind::Folder);
        files.for_each(|(_, entry)| pass_on(&entry.path));
        // From the inside out, since a folder may close itself to us.
        for (_, entry) in choice.entries().rev().filter(|(_, it)| it.kind == EntryKind::Folder) {
            pass_on(&entry.path);
        }
        if !self.is_fixed() {
            pass_on(Path::new(""));
        }
    }

    /// Moves the folder to `aside` and the draft to its place or, if it has to stay, what is in them.
    fn swap_by_steps(&self, old_names: &[OsString], aside: &Path) -> io::Result<()> {
        if self.is_fixed() {
            create_folder(aside, Privacy::Usual.executable_mode())?;
            for name in old_names {
                move_new(&self.path.join(name), &aside.join(name))?;
            }
        } else {
            move_new(&self.path, aside)?;
        }
        move_into(self.scratch.path(), &self.path)
    }
}

/// Folders that were made writable for an update, with the permissions that they get back on drop.
struct Unprotected(Vec<(PathBuf, Permissions)>);

impl Drop for Unprotected {
    fn drop(&mut self) {
        for (folder, permissions) in
            self.0.drain(..).filter(|(it, _)| it.is_dir() && !it.is_symlink())
        {
            let _ = fs::set_permissions(folder, permissions);
        }
    }
}

/// Moves `from` to `to`. Where both are folders, it moves what is in it, and follows no link.
fn move_into(from: &Path, to: &Path) -> io::Result<()> {
    if !(look(to)?.is_some_and(|found| found.is_dir()) && from.symlink_metadata()?.is_dir()) {
        fs::create_dir_all(folder_of(to))?;
        return move_new(from, to);
    }
    for entry in fs::read_dir(from)?.collect::<io::Result<Vec<_>>>()? {
        move_into(&entry.path(), &to.join(entry.file_name()))?;
    }
    fs::remove_dir(from)
}
