//! Walking a directory on disk, and the globs that leave parts of it out.

use std::fs::{self, FileType};
use std::io;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use ndnseal_files::Context;

use crate::ContentError;

/// Past this many hidden paths, a hidden folder is named in place of what it holds.
const MAX_HIDDEN: usize = 100_000;

/// A path under a directory, and its type. A link has the type of a link.
pub(crate) type Found = (PathBuf, FileType);

/// Shows `enters` the paths under `root` in the order of a listing, and goes into those it accepts.
pub(super) fn visit(
    root: &Path,
    mut enters: impl FnMut(&Path, FileType) -> Result<bool, ContentError>,
) -> Result<(), ContentError> {
    let mut pending = children(root, Path::new(""))?;
    while let Some((path, kind)) = pending.pop() {
        if enters(&path, kind)? {
            pending.extend(children(root, &path)?);
        }
    }
    Ok(())
}

/// What `excludes` hide under `root`: files, links, and folders that are empty or cannot be read.
pub(crate) fn hidden(
    root: &Path,
    excludes: &[String],
    is_listed_folder: impl Fn(&Path) -> bool,
) -> Result<Vec<PathBuf>, ContentError> {
    let excludes = compile(excludes)?;
    let mut hidden = Vec::new();
    visit(root, |path, kind| {
        if !excludes.is_match(path) {
            return Ok(is_listed_folder(path));
        }
        let mut pending = vec![(PathBuf::from(path), kind)];
        while let Some((path, kind)) = pending.pop() {
            let is_entered = kind.is_dir() && hidden.len() < MAX_HIDDEN;
            match is_entered.then(|| children(root, &path)) {
                Some(Ok(inside)) if !inside.is_empty() => pending.extend(inside),
                _ => hidden.push(path),
            }
        }
        Ok(false)
    })?;
    Ok(hidden)
}

/// What `folder`, under `root`, holds. The last comes first.
fn children(root: &Path, folder: &Path) -> Result<Vec<Found>, ContentError> {
    let path = root.join(folder);
    let read = |entry: io::Result<fs::DirEntry>| {
        let entry = entry?;
        Ok((entry.file_name(), entry.file_type()?))
    };
    let entries = fs::read_dir(&path).doing("read", &path)?;
    let mut names = entries.map(read).collect::<io::Result<Vec<_>>>().doing("read", &path)?;
    names.sort_unstable_by(|a, b| b.0.cmp(&a.0));
    Ok(names.into_iter().map(|(name, kind)| (folder.join(name), kind)).collect())
}

/// As in `.gitignore`, a pattern with no `/` but at its end matches a name at any depth.
pub fn compile(patterns: &[String]) -> Result<GlobSet, ContentError> {
    let invalid = |pattern: &str, error: globset::Error| ContentError::BadGlob {
        pattern: pattern.into(),
        problem: error.kind().to_string(),
    };
    let mut set = GlobSetBuilder::new();
    for given in patterns {
        let pattern = given.trim_end_matches('/');
        let anchored = pattern.trim_start_matches("./").trim_start_matches('/');
        let glob = if pattern.contains('/') { anchored.into() } else { format!("**/{pattern}") };
        let glob = GlobBuilder::new(&glob).literal_separator(true).build();
        set.add(glob.map_err(|error| invalid(given, error))?);
    }
    set.build().map_err(|error| invalid(&patterns.join(" "), error))
}
