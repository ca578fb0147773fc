//! The paths in which two versions differ, from their listings alone.

use std::path::{Path, PathBuf};

use ndnseal_security::Manifest;

use super::{DownloadError, Snapshot};
use crate::{Entry, EntryKind, Error, Listing};

/// A path that is not the same in two versions.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Difference {
    /// The path within the directories. It is empty if the versions are single files.
    pub path: PathBuf,
    /// What happened to it from the first version to the second.
    pub kind: DifferenceKind,
    /// Its size in the second version, or in the first if it was removed.
    pub size: u64,
    /// Whether it is a folder there.
    pub is_folder: bool,
}

/// What happened to a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DifferenceKind {
    /// Only the second version has it.
    Added,
    /// Its content, its kind, its executable bit or its link's target differs.
    Changed,
    /// Only the first has it.
    Removed,
}

impl Snapshot {
    /// The files, links and empty folders that differ in `other`, by path. No content is fetched.
    ///
    /// Two single files are compared by their roots, which must then have been computed alike.
    ///
    /// ```
    #[doc = include_str!("../doc_setup.txt")]
    /// let snapshot = client.snapshot(&site, ..).await?;
    /// assert_eq!(snapshot.diff(&snapshot)?, []);
    /// # Ok(()) }
    /// ```
    pub fn diff(&self, other: &Self) -> Result<Vec<Difference>, Error> {
        let (before, after) = (self.manifest(), other.manifest());
        let not_a_directory = |manifest: &Manifest| {
            Err(DownloadError::NotADirectory { name: manifest.name().as_name().clone() }.into())
        };
        match (self.listing(), other.listing()) {
            (Some(before), Some(after)) => Ok(diff_listings(before, after)),
            (Some(_), None) => not_a_directory(after),
            (None, Some(_)) => not_a_directory(before),
            (None, None) if before.root() == after.root() => Ok(Vec::new()),
            (None, None) if must_differ(before, after) => {
                let (kind, size) = (DifferenceKind::Changed, after.plaintext_len());
                Ok(vec![Difference { path: PathBuf::new(), kind, size, is_folder: false }])
            }
            (None, None) => not_a_directory(before),
        }
    }
}

/// Whether two files with different roots cannot have the same content.
fn must_differ(a: &Manifest, b: &Manifest) -> bool {
    let is_public = a.recipients().is_none() && b.recipients().is_none();
    a.plaintext_len() != b.plaintext_len() || is_public && a.segmentation() == b.segmentation()
}

fn diff_listings(before: &Listing, after: &Listing) -> Vec<Difference> {
    let mut differences = Vec::new();
    let mut note = |kind, entry: Entry| {
        let (size, is_folder) = (entry.size(), entry.kind == EntryKind::Folder);
        differences.push(Difference { path: entry.path, kind, size, is_folder });
    };
    for entry in before.iter() {
        match after.find(&entry.path) {
            Some(now) if now.kind != entry.kind => note(DifferenceKind::Changed, now),
            None if is_leaf(before, &entry.path) => note(DifferenceKind::Removed, entry),
            _ => {}
        }
    }
    for entry in after.iter() {
        if before.position(&entry.path).is_none() && is_leaf(after, &entry.path) {
            note(DifferenceKind::Added, entry);
        }
    }
    differences.sort_by(|a, b| a.path.cmp(&b.path));
    differences
}

/// A folder that holds something is implied by that.
fn is_leaf(listing: &Listing, path: &Path) -> bool {
    listing.children(path).next().is_none()
}
