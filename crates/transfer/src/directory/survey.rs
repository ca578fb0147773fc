//! What a directory on disk holds, as far as that is known without reading its files.

use std::fs;
use std::path::{Path, PathBuf};

use globset::GlobSet;
use ndnseal_security::Hash;
use rayon::prelude::*;

use super::scan::{compile, visit};
use super::{DirectoryContent, EntryKind, Listing};
use crate::error::Context;
use crate::storage::{Source, folder_of};
use crate::unix::read::{Identity, Links, Stamp, is_executable};
use crate::{Error, PublishError};

/// An empty element that starts a listing for which links were followed. Its type is even, so a
/// reader that does not know it skips it.
const FOLLOWED_LINKS: [u8; 2] = [170, 0];
/// The limit on a listing, and what a file's entry takes beside its path. Links to folders can make
/// a small directory hold more paths than memory does.
const MAX_LISTING_LEN: usize = 256 << 20;
const ENTRY_LEN: usize = 42;

/// The paths under a directory that are not excluded, in the order of a listing.
pub(crate) struct Survey {
    root: PathBuf,
    patterns: Vec<String>,
    excludes: GlobSet,
    pub(super) items: Vec<Item>,
    has_excluded: bool,
}

pub(super) struct Item {
    pub(super) path: PathBuf,
    /// `None` for a socket, pipe or device. A file's hash is zero.
    pub(super) kind: Option<EntryKind>,
    /// `Follow` if the path is a link, and this describes what it leads to.
    links: Links,
    stamp: Stamp,
}

impl Survey {
    /// Surveys `root` in order to sign it.
    pub(crate) fn new(root: &Path, excludes: &[String], links: Links) -> Result<Self, Error> {
        Self::take(root, excludes, |path| {
            if links == Links::Follow {
                check_link(root, path)?;
            }
            Ok(links)
        })
    }

    /// Surveys a copy. If the signer followed links, one that stands for a listed path is followed.
    pub(super) fn against(root: &Path, listing: &Listing) -> Result<Self, Error> {
        Self::take(root, listing.excludes(), |path| {
            let listed = listing.find(path).map(|entry| entry.kind);
            let Some(listed) = listed.filter(|_| links_of(listing) == Links::Follow) else {
                return Ok(Links::Keep);
            };
            let is_folder = listed == EntryKind::Folder;
            let fits = root.join(path).metadata().is_ok_and(|target| target.is_dir() == is_folder);
            Ok(if fits { Links::Follow } else { Links::Keep })
        })
    }

    /// `treat` says what to do with the link at a path.
    fn take(
        root: &Path,
        patterns: &[String],
        treat: impl Fn(&Path) -> Result<Links, Error>,
    ) -> Result<Self, Error> {
        let excludes = compile(patterns)?;
        let mut found = Vec::new();
        let mut listing_len = 0;
        let mut has_excluded = false;
        visit(root, |path, kind| {
            if excludes.is_match(path) {
                has_excluded = true;
                return Ok(false);
            }
            listing_len += ENTRY_LEN + path.as_os_str().len();
            if listing_len > MAX_LISTING_LEN {
                return Err(PublishError::TooManyPaths { path: root.into() }.into());
            }
            let links = if kind.is_symlink() { treat(path)? } else { Links::Keep };
            found.push((PathBuf::from(path), links));
            Ok(kind.is_dir() || links == Links::Follow && root.join(path).is_dir())
        })?;
        let items = found.into_par_iter().map(|(path, links)| Item::examine(root, path, links));
        let items = items.collect::<Result<_, _>>()?;
        Ok(Self { root: root.into(), patterns: patterns.into(), excludes, items, has_excluded })
    }

    /// Whether exclusions have left nothing but folders.
    pub(crate) fn is_emptied(&self) -> bool {
        self.has_excluded && self.items.iter().all(|item| item.kind == Some(EntryKind::Folder))
    }

    /// Whether a file written at `path` would be part of the directory, or change a part.
    pub(crate) fn would_hold(&self, path: &Path) -> bool {
        let identity = |path: &Path| Stamp::at(path).map(|stamp| stamp.identity);
        let folder = identity(folder_of(path));
        let name = path.file_name().unwrap_or_default();
        let is_listed_in = |place: &Path, found: Option<Identity>| {
            found == folder && !self.excludes.is_match(place.join(name))
        };
        let existing = identity(path);
        is_listed_in(Path::new(""), identity(&self.root))
            || self.items.iter().any(|item| {
                let found = Some(item.stamp.identity);
                is_listed_in(&item.path, found) || item.links == Links::Follow && found == existing
            })
    }

    /// The content, whose files have `hashes` in its listing. With none, they have zeros.
    pub(crate) fn content(&self, hashes: &[Hash]) -> Result<DirectoryContent, Error> {
        let mut entries = Vec::with_capacity(self.items.len());
        for (position, item) in self.items.iter().enumerate() {
            let hash = hashes.get(position).copied().unwrap_or_default();
            let kind = item.kind_with(hash);
            let special = || PublishError::SpecialFile { path: self.root.join(&item.path) };
            entries.push((item.path.clone(), kind.ok_or_else(special)?, item.size()));
        }
        let mut listing = Listing::encode(&entries, &self.patterns)?;
        if self.items.iter().any(|item| item.links == Links::Follow) {
            listing = Listing::decode([&FOLLOWED_LINKS[..], listing.wire()].concat().into())?;
        }
        Ok(DirectoryContent::as_signed(&self.root, listing))
    }

    /// `content` as a source that counts as changed once any file is not as it was surveyed.
    pub(crate) fn watching<'a>(&'a self, content: &'a DirectoryContent) -> impl Source + 'a {
        Surveyed { survey: self, content }
    }

    /// Refuses a directory in which a file was written or replaced since it was surveyed.
    pub(super) fn check_unchanged(&self) -> Result<(), Error> {
        self.items.par_iter().filter(|item| item.size() > 0).try_for_each(|item| {
            let path = self.root.join(&item.path);
            if Stamp::at(&path) == Some(item.stamp) { Ok(()) } else { Err(Error::Changed(path)) }
        })
    }
}

impl Item {
    fn examine(root: &Path, path: PathBuf, links: Links) -> Result<Self, Error> {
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

    /// Zero for all but a file.
    pub(super) fn size(&self) -> u64 {
        match self.kind {
            Some(EntryKind::File(_) | EntryKind::Executable(_)) => self.stamp.len,
            _ => 0,
        }
    }

    /// Its kind if, as a file, it has `hash`.
    pub(super) fn kind_with(&self, hash: Hash) -> Option<EntryKind> {
        match self.kind {
            Some(EntryKind::File(_)) => Some(EntryKind::File(hash)),
            Some(EntryKind::Executable(_)) => Some(EntryKind::Executable(hash)),
            _ => self.kind.clone(),
        }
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
        self.survey.check_unchanged()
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
