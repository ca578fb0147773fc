//! What a directory that is to be signed holds, as far as that is known without reading its files.

use std::collections::HashSet;
use std::ops::Range;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use globset::GlobSet;
use ndnseal_format::ListingError;
use ndnseal_format::listing::{MAX_LISTING_LEN, put_entry, put_exclusions};

use super::scan::compile;
use super::walk::{Fingerprint, check_unchanged, walk};
use super::{DirectoryContent, EntryKind, Listing};
use crate::error::Context;
use crate::storage::{Source, folder_of};
use crate::unix::read::{Identity, Links, Stamp};
use crate::{Error, PublishError};

/// An empty element that starts a listing for which links were followed. Its type is even, so a
/// reader that does not know it skips it.
const FOLLOWED_LINKS: [u8; 2] = [170, 0];

/// What signing needs to know of a directory beside its listing.
pub(crate) struct Survey {
    excludes: GlobSet,
    /// Each folder, the directory itself included.
    folders: Vec<(PathBuf, Identity)>,
    /// What the links that were followed lead to.
    targets: HashSet<Identity>,
    fingerprints: Vec<Fingerprint>,
    is_emptied: bool,
}

impl Survey {
    /// Surveys `root`, and gives its listing with zeros for the hashes.
    pub(crate) fn new(
        root: &Path,
        patterns: &[String],
        links: Links,
    ) -> Result<(Self, Listing), Error> {
        let excludes = compile(patterns)?;
        let mut wire = FOLLOWED_LINKS.to_vec();
        put_exclusions(&mut wire, patterns);
        let mut folders = Vec::from_iter(Stamp::at(root).map(|it| (PathBuf::new(), it.identity)));
        let mut targets = HashSet::new();
        let mut fingerprints = Vec::new();
        let mut has_files = false;
        let treat = |path: &Path| match links {
            Links::Follow => check_link(root, path).map(|()| links),
            Links::Keep => Ok(links),
        };
        let has_excluded = walk(root, &excludes, treat, |item| {
            let special = || PublishError::SpecialFile { path: root.join(&item.path) };
            let kind = item.kind.as_ref().ok_or_else(special)?;
            put_entry(&mut wire, &item.path, kind, item.size());
            // Links to folders can make a small directory hold more paths than memory does.
            if (wire.len() - FOLLOWED_LINKS.len()) as u64 > MAX_LISTING_LEN {
                return Err(PublishError::TooManyPaths { path: root.into() }.into());
            }
            fingerprints.push(item.fingerprint());
            if item.links == Links::Follow {
                targets.insert(item.stamp.identity);
            }
            match kind {
                EntryKind::Folder => folders.push((item.path, item.stamp.identity)),
                _ => has_files = true,
            }
            Ok(())
        })?;
        let start = if targets.is_empty() { FOLLOWED_LINKS.len() } else { 0 };
        let listing = Listing::decode(Bytes::from(wire).slice(start..))
            .map_err(|ListingError(problem)| PublishError::Unlistable { problem })?;
        let is_emptied = has_excluded && !has_files;
        Ok((Self { excludes, folders, targets, fingerprints, is_emptied }, listing))
    }

    /// Whether exclusions have left nothing but folders.
    pub(crate) fn is_emptied(&self) -> bool {
        self.is_emptied
    }

    /// Whether a file written at `path` would be part of the directory, or change a part.
    pub(crate) fn would_hold(&self, path: &Path) -> bool {
        let identity = |path: &Path| Stamp::at(path).map(|stamp| stamp.identity);
        let folder = identity(folder_of(path));
        let name = path.file_name().unwrap_or_default();
        let would_list = |(place, found): &(PathBuf, Identity)| {
            Some(*found) == folder && !self.excludes.is_match(place.join(name))
        };
        self.folders.iter().any(would_list)
            || identity(path).is_some_and(|existing| self.targets.contains(&existing))
    }

    /// `content` as a source that counts as changed once any file is not as it was surveyed.
    pub(crate) fn watching<'a>(&'a self, content: &'a DirectoryContent) -> impl Source + 'a {
        Surveyed { survey: self, content }
    }
}

struct Surveyed<'a> {
    survey: &'a Survey,
    content: &'a DirectoryContent,
}

impl Source for Surveyed<'_> {
    fn path(&self) -> &Path {
        self.content.path()
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<bool, Error> {
        self.content.read_at(offset, buffer)
    }

    fn check_unchanged(&self) -> Result<(), Error> {
        check_unchanged(self.path(), self.content.listing(), &self.survey.fingerprints)
    }

    fn read_shared(&self, bytes: Range<u64>) -> Result<Bytes, Error> {
        self.content.read_shared(bytes)
    }
}

/// What the signer of `listing` did with links.
pub(super) fn links_of(listing: &Listing) -> Links {
    if listing.wire().starts_with(&FOLLOWED_LINKS) { Links::Follow } else { Links::Keep }
}

/// Refuses the link at `path` if it leads nowhere, or to a folder above one on the way to it.
fn check_link(root: &Path, path: &Path) -> Result<(), Error> {
    let link = root.join(path);
    let broken = |source| PublishError::BrokenLink { path: link.clone(), source };
    if !link.metadata().map_err(broken)?.is_dir() {
        return Ok(());
    }
    let target = link.canonicalize().map_err(broken)?;
    for folder in path.ancestors().skip(1) {
        let folder = root.join(folder);
        if folder.canonicalize().doing("read", &folder)?.starts_with(&target) {
            return Err(PublishError::LinkLoop { path: link }.into());
        }
    }
    Ok(())
}
