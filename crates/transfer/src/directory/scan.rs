//! Finding out what a directory on disk holds.

use std::fs::{self, FileType};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use rayon::prelude::*;

use super::{EntryKind, Listing};
use crate::error::Context;
use crate::storage::read_fully;
use crate::unix::read::{Links, open_regular};
use crate::{Damage, Error, Progress};

/// A path under a directory, and its type. Links are never followed.
pub(crate) type Found = (PathBuf, FileType);

/// All that is under `root` and not excluded, in the order of a listing.
pub(crate) fn walk(root: &Path, excludes: &[String]) -> Result<Vec<Found>, Error> {
    let excludes = compile(excludes)?;
    let children = |folder: &Path| -> Result<Vec<Found>, Error> {
        let read = |entry: std::io::Result<fs::DirEntry>| {
            entry.and_then(|entry| Ok((entry.file_name(), entry.file_type()?)))
        };
        let path = root.join(folder);
        let mut names = fs::read_dir(&path)
            .and_then(|entries| entries.map(read).collect::<Result<Vec<_>, _>>())
            .doing("read", &path)?;
        names.sort_unstable_by(|a, b| b.0.cmp(&a.0));
        Ok(names
            .into_iter()
            .map(|(name, kind)| (folder.join(name), kind))
            .filter(|(path, _)| !excludes.is_match(path))
            .collect())
    };
    let (mut found, mut pending) = (Vec::new(), children(Path::new(""))?);
    while let Some((path, kind)) = pending.pop() {
        if kind.is_dir() {
            pending.extend(children(&path)?);
        }
        found.push((path, kind));
    }
    Ok(found)
}

/// The listing of `root`.
pub(crate) fn describe(
    root: &Path,
    excludes: &[String],
    progress: &Progress,
) -> Result<Listing, Error> {
    let special = |path: &Path| {
        Error::Usage(format!(
            "{:?} is a socket, pipe or device, which cannot be published; move or exclude it",
            root.join(path)
        ))
    };
    let entries = walk(root, excludes)?.into_par_iter().map_init(Vec::new, |buffer, found| {
        let (kind, size) =
            examine(root, &found, buffer, progress)?.ok_or_else(|| special(&found.0))?;
        Ok((found.0, kind, size))
    });
    Listing::encode(&entries.collect::<Result<Vec<_>, Error>>()?, excludes)
}

/// How `root` differs from `listing`.
pub(crate) fn compare(
    root: &Path,
    listing: &Listing,
    progress: &Progress,
) -> Result<Damage, Error> {
    progress.start(listing.files_len());
    let found = walk(root, listing.excludes())?;
    let verdicts = found.par_iter().map_init(Vec::new, |buffer, found| {
        let Some(position) = listing.position(&found.0) else { return Ok(None) };
        let entry = &listing.entries()[position];
        Ok(Some((
            position,
            examine(root, found, buffer, progress)? == Some((entry.kind.clone(), entry.size())),
        )))
    });
    let verdicts = verdicts.collect::<Result<Vec<_>, Error>>()?;

    let mut damage = Damage::default();
    let mut present = vec![false; listing.entries().len()];
    for ((path, _), verdict) in found.into_iter().zip(verdicts) {
        match verdict {
            Some((position, intact)) => {
                present[position] = true;
                damage.changed.extend((!intact).then_some(path));
            }
            None => damage.extra.push(path),
        }
    }
    damage.missing = listing
        .entries()
        .iter()
        .zip(present)
        .filter(|(_, present)| !present)
        .map(|(entry, _)| entry.path.clone())
        .collect();
    Ok(damage)
}

/// The kind and size of what was found, or `None` for a special file.
fn examine(
    root: &Path,
    (path, kind): &Found,
    buffer: &mut Vec<u8>,
    progress: &Progress,
) -> Result<Option<(EntryKind, u64)>, Error> {
    let path = root.join(path);
    if kind.is_symlink() {
        return Ok(Some((EntryKind::Link(fs::read_link(&path).doing("read", &path)?), 0)));
    } else if !kind.is_file() {
        return Ok(kind.is_dir().then_some((EntryKind::Folder, 0)));
    }
    let (file, metadata) = open_regular(&path, Links::Keep).doing("read", &path)?;
    let mut hasher = blake3::Hasher::new();
    while hasher.count() < metadata.len() {
        buffer.resize((metadata.len() - hasher.count()).min(256 << 10) as usize, 0);
        if read_fully(&file, hasher.count(), buffer).doing("read", &path)? < buffer.len() {
            return Err(Error::Changed(path));
        }
        hasher.update(buffer);
        progress.advance(buffer.len());
    }
    let kind = if metadata.permissions().mode() & 0o100 == 0 {
        EntryKind::File
    } else {
        EntryKind::Executable
    };
    Ok(Some((kind(hasher.finalize().into()), metadata.len())))
}

/// As in `.gitignore`, a pattern with no `/` but at its end matches a name at any depth.
pub(crate) fn compile(patterns: &[String]) -> Result<GlobSet, Error> {
    let invalid = |error: globset::Error| {
        Error::Usage(format!(
            "the exclusion {:?} is not a glob: {}",
            error.glob().unwrap_or_default(),
            error.kind()
        ))
    };
    let mut set = GlobSetBuilder::new();
    for pattern in patterns.iter().map(|pattern| pattern.trim_end_matches('/')) {
        let anchored = pattern.trim_start_matches("./").trim_start_matches('/');
        let glob = if pattern.contains('/') { anchored.into() } else { format!("**/{pattern}") };
        set.add(GlobBuilder::new(&glob).literal_separator(true).build().map_err(invalid)?);
    }
    set.build().map_err(invalid)
}
