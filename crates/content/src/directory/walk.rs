//! Examining each path under a directory, in memory that does not grow with their number.

use std::fs;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};

use ndnseal_files::Context;
use ndnseal_files::read::{Links, Stamp, is_executable};
use ndnseal_security::Hash;
use rayon::prelude::*;

use super::scan::visit;
use super::{Entry, EntryKind, Listing};
use crate::ContentError;

/// Paths examined together, on every core.
const BATCH: usize = 8192;

/// What is at one path.
pub(super) struct PathKind {
    pub(super) path: PathBuf,
    /// `None` for a socket, pipe or device. A file's hash is zero.
    pub(super) kind: Option<EntryKind>,
    /// `Follow` if the path is a link, and this describes what it leads to.
    pub(super) links: Links,
    pub(super) stamp: Stamp,
}

/// Hands `take` what is under `root`, in the order of a listing.
///
/// `choose` is told each path and whether it is a link. It says whether to follow it, or `None`
/// to leave it out with all that it holds.
pub(super) fn walk(
    root: &Path,
    mut choose: impl FnMut(&Path, bool) -> Result<Option<Links>, ContentError>,
    mut take: impl FnMut(PathKind) -> Result<(), ContentError>,
) -> Result<(), ContentError> {
    let mut examine = |found: &mut Vec<(PathBuf, Links)>| {
        let items = found.par_drain(..).map(|(path, links)| PathKind::examine(root, path, links));
        items.collect::<Result<Vec<_>, _>>()?.into_iter().try_for_each(&mut take)
    };
    let mut found = Vec::new();
    visit(root, |path, kind| {
        let Some(links) = choose(path, kind.is_symlink())? else { return Ok(false) };
        found.push((PathBuf::from(path), links));
        if found.len() == BATCH {
            examine(&mut found)?;
        }
        Ok(kind.is_dir() || links == Links::Follow && root.join(path).is_dir())
    })?;
    examine(&mut found)
}

impl PathKind {
    fn examine(root: &Path, path: PathBuf, links: Links) -> Result<Self, ContentError> {
        let full = root.join(&path);
        let metadata = match links {
            Links::Follow => full.metadata(),
            Links::Keep => full.symlink_metadata(),
        };
        let metadata = metadata.doing("read", &full)?;
        let kind = if metadata.is_symlink() {
            Some(EntryKind::Link(fs::read_link(&full).doing("read", &full)?))
        } else if metadata.is_dir() {
            Some(EntryKind::Folder)
        } else if !metadata.is_file() {
            None
        } else if is_executable(&metadata) {
            Some(EntryKind::Executable(Hash::default()))
        } else {
            Some(EntryKind::File(Hash::default()))
        };
        Ok(Self { path, kind, links, stamp: Stamp::of(&metadata) })
    }

    /// Stands for the stamp of a file that has content, in a fifth of the memory.
    pub(super) fn fingerprint(&self) -> StampHash {
        if self.size() == 0 { StampHash::NONE } else { StampHash::of(self.stamp) }
    }

    /// Zero for all but a file.
    pub(super) fn size(&self) -> u64 {
        match self.kind {
            Some(EntryKind::File(_) | EntryKind::Executable(_)) => self.stamp.len,
            _ => 0,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct StampHash(u64);

impl StampHash {
    pub(super) const NONE: Self = Self(0);

    fn of(stamp: Stamp) -> Self {
        Self(BuildHasherDefault::<DefaultHasher>::default().hash_one(stamp) | 1)
    }
}

/// Refuses a directory in which a file was written or replaced since its fingerprint was taken,
/// unless that `is_harmless`.
pub(super) fn check_unchanged(
    root: &Path,
    listing: &Listing,
    fingerprints: &[StampHash],
    is_harmless: impl Fn(&Entry, Stamp) -> bool + Sync,
) -> Result<(), ContentError> {
    let taken = fingerprints.par_iter().enumerate().filter(|(_, it)| **it != StampHash::NONE);
    taken.try_for_each(|(position, &then)| {
        let entry = listing.entry(position);
        let path = root.join(&entry.path);
        if Stamp::at(&path)
            .is_some_and(|now| StampHash::of(now) == then || is_harmless(&entry, now))
        {
            Ok(())
        } else {
            Err(ContentError::Changed(path))
        }
    })
}
