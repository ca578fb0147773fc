//! Giving a finished part its name. Nothing that was there is deleted before the new is in place.

use std::ffi::OsString;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::Policy;
use super::target::{FileTarget, FolderTarget, look, names_in};
use super::workspace::remove;
use crate::content::Choice;
use crate::error::Context;
use crate::storage::{blame, move_new, replace_file};
use crate::unix::access::Privacy;
use crate::unix::access::{Executable, inherit};
use crate::unix::write::{Rename, create_folder, rename_with};
use crate::{EntryKind, Error};

pub(super) fn file(part: &Path, target: &FileTarget) -> Result<(), Error> {
    let moved = if target.policy.replace {
        replace_file(part, &target.path, target.policy.privacy, Executable::AsReplaced)
    } else {
        move_new(part, &target.path)
    };
    blame(&target.shown, moved)
}

/// Returns where the folder's old content is, if that was kept.
pub(super) fn folder(
    part: &Path,
    choice: &Choice,
    target: &FolderTarget,
) -> Result<Option<PathBuf>, Error> {
    let shown = &target.shown;
    if let Some(addition) = &target.addition {
        addition.remove_retired()?;
        let policy = Policy { replace: addition.may_replace(), ..target.policy };
        return merge(part, &target.path, shown, policy).map(|()| None);
    }
    if look(&target.path).doing("write", shown)?.is_none() {
        return blame(shown, move_new(part, &target.path)).map(|()| None);
    }
    let old_names = target.names_to_replace()?;
    let is_older_copy = target.is_older_copy(choice.listing());
    pass_on_permissions(part, choice, target);

    let is_disposable = is_older_copy || old_names.is_empty();
    let aside = unused_name(target)?;
    // A swap leaves the old content as the part, which the next run would prune if this one is killed.
    let old = if is_disposable
        && !target.is_fixed
        && rename_with(Rename::Exchange, part, &target.path).is_ok()
    {
        part
    } else {
        vacate(target, &old_names, &aside).doing("replace", shown)?;
        merge(part, &target.path, shown, Policy { replace: false, ..target.policy })?;
        &aside
    };

    if !is_disposable {
        tracing::warn!(
            "{shown:?} had no file of this directory, so it was no older copy; what it held is now in {aside:?}"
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

fn pass_on_permissions(part: &Path, choice: &Choice, target: &FolderTarget) {
    let pass_on = |path: &Path| {
        let (old, new) = (target.path.join(path), part.join(path));
        inherit(&old, &new, target.policy.privacy, Executable::AsCreated);
    };
    let files = choice.par_entries().filter(|(_, entry)| entry.kind != EntryKind::Folder);
    files.for_each(|(_, entry)| pass_on(&entry.path));
    // From the inside out, since a folder may close itself to us.
    for (_, entry) in choice.entries().rev().filter(|(_, it)| it.kind == EntryKind::Folder) {
        pass_on(&entry.path);
    }
    if !target.is_fixed {
        inherit(&target.path, part, target.policy.privacy, Executable::AsCreated);
    }
}

/// Moves the folder to `aside` or, if it has to stay, the `names` in it.
fn vacate(target: &FolderTarget, names: &[OsString], aside: &Path) -> io::Result<()> {
    if !target.is_fixed {
        return move_new(&target.path, aside);
    }
    create_folder(aside, Privacy::Usual.executable_mode())?;
    for name in names {
        move_new(&target.path.join(name), &aside.join(name))?;
    }
    Ok(())
}

/// Moves `from` to `to`. Where both are folders, it moves what is in it, and follows no link.
fn merge(from: &Path, to: &Path, shown: &Path, policy: Policy) -> Result<(), Error> {
    let moved = from.symlink_metadata().doing("write", shown)?;
    let outcome = match look(to).doing("write", shown)? {
        Some(existing) if existing.is_dir() && moved.is_dir() => {
            for name in names_in(from).doing("write", shown)? {
                merge(&from.join(&name), &to.join(&name), &shown.join(&name), policy)?;
            }
            fs::remove_dir(from)
        }
        Some(_) if policy.replace && moved.is_symlink() => fs::rename(from, to),
        Some(existing) if policy.replace && moved.is_file() && !existing.is_dir() => {
            replace_file(from, to, policy.privacy, Executable::AsCreated)
        }
        _ => move_new(from, to),
    };
    blame(shown, outcome)
}

fn unused_name(target: &FolderTarget) -> Result<PathBuf, Error> {
    let site = target.site();
    let mut name = site.side_file("old")?;
    let mut number = 1;
    while name.symlink_metadata().is_ok() {
        number += 1;
        name = site.side_file(&format!("old-{number}"))?;
    }
    Ok(name)
}
