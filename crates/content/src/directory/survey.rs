//! What a directory that is to be signed holds, as far as that is known without reading its files.

use std::cell::RefCell;
use std::collections::HashSet;
use std::ops::Range;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use ndnseal_files::read::{Identity, Links, Stamp, folder_of};
use ndnseal_format::listing::{MAX_LISTING_LEN, check_entry, put_entry, put_exclusions};

use super::content::FOLLOWED_LINKS;
use super::walk::{PathKind, StampHash, check_unchanged, walk};
use super::{DirectoryContent, Entry, EntryKind, Filter, Listing};
use crate::reader::ContentReader;
use crate::{ContentError, Objection, Objections};

/// A survey ends at this many objections, since followed links can yield paths without end.
const MAX_OBJECTIONS: usize = 100_000;

/// What signing needs to know of a directory beside its listing.
pub(crate) struct DirectoryScan {
    pub(crate) filter: Filter,
    /// The paths that may not be published. The listing leaves them out.
    pub(crate) objections: Vec<(Objection, PathBuf)>,
    /// Whether files may grow meanwhile. They are signed as of their surveyed length.
    pub(crate) allows_appending: bool,
    /// Each folder, the directory itself included.
    folders: Vec<(PathBuf, Identity)>,
    /// What the links that were followed lead to.
    targets: HashSet<Identity>,
    fingerprints: Vec<StampHash>,
}

impl DirectoryScan {
    /// Surveys `root`, and gives its listing with zeros for the hashes.
    pub(crate) fn new(
        root: &Path,
        mut filter: Filter,
        links: Links,
    ) -> Result<(Self, Listing), ContentError> {
        let objections = RefCell::new(Vec::new());
        let object = |objection, path: &Path| {
            objections.borrow_mut().push((objection, root.join(path)));
            match objections.borrow().len() {
                ..MAX_OBJECTIONS => Ok(()),
                _ => Objections::check(objections.borrow().clone()).map_err(ContentError::from),
            }
        };
        let mut has_excluded = false;
        let choose = |path: &Path, is_link| {
            if filter.excludes(path) {
                has_excluded = true;
                return Ok(None);
            }
            let links = if is_link { links } else { Links::Keep };
            let mut objection = filter.judge(path);
            if objection.is_none() && links == Links::Follow {
                objection =
                    check_link(root, path).err().or_else(|| filter.judge_target(root, path));
            }
            match objection {
                Some(objection) => object(objection, path).map(|()| None),
                None => Ok(Some(links)),
            }
        };

        let mut wire = Vec::new();
        let mut folders = Vec::from_iter(Stamp::at(root).map(|it| (PathBuf::new(), it.identity)));
        let mut targets = HashSet::new();
        let mut fingerprints = Vec::new();
        let mut has_files = false;
        walk(root, choose, |item| {
            let kind = match listed_kind(&item) {
                Ok(kind) => kind,
                Err(objection) => return object(objection, &item.path),
            };
            put_entry(&mut wire, &item.path, kind, item.size());
            // Links to folders can make a small directory hold more paths than memory does.
            if wire.len() as u64 > MAX_LISTING_LEN {
                return Err(ContentError::TooManyPaths { path: root.into() });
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
        let objections = objections.into_inner();
        if has_excluded && !has_files && objections.is_empty() {
            return Err(ContentError::AllExcluded { path: root.into() });
        }

        let mut start = if targets.is_empty() { Vec::new() } else { FOLLOWED_LINKS.to_vec() };
        put_exclusions(&mut start, &filter.signed_exclusions());
        wire.splice(..0, start);
        let listing = Listing::decode(wire.into())
            .map_err(|it| ContentError::Unlistable { problem: it.0 })?;
        let survey =
            Self { filter, objections, allows_appending: false, folders, targets, fingerprints };
        Ok((survey, listing))
    }

    /// Whether a file written at `path` would be part of the directory, or change a part.
    pub(crate) fn would_hold(&self, path: &Path) -> bool {
        let identity = |path: &Path| Stamp::at(path).map(|stamp| stamp.identity);
        let folder = identity(folder_of(path));
        let name = path.file_name().unwrap_or_default();
        let would_list = |(place, found): &(PathBuf, Identity)| {
            Some(*found) == folder && !self.filter.excludes(&place.join(name))
        };
        self.folders.iter().any(would_list)
            || identity(path).is_some_and(|existing| self.targets.contains(&existing))
    }

    /// `content` as a source that counts as changed once any file is not as it was surveyed.
    pub(crate) fn watching<'a>(&'a self, content: &'a DirectoryContent) -> impl ContentReader + 'a {
        Surveyed { survey: self, content }
    }
}

struct Surveyed<'a> {
    survey: &'a DirectoryScan,
    content: &'a DirectoryContent,
}

impl ContentReader for Surveyed<'_> {
    fn path(&self) -> &Path {
        self.content.path()
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<bool, ContentError> {
        self.content.read_at(offset, buffer)
    }

    fn check_unchanged(&self) -> Result<(), ContentError> {
        let has_only_grown = |entry: &Entry, now: Stamp| {
            self.survey.allows_appending
                && now.len > entry.size()
                && self.content.has_its_hash(entry).unwrap_or(false)
        };
        let fingerprints = &self.survey.fingerprints;
        check_unchanged(self.path(), self.content.listing(), fingerprints, has_only_grown)
    }

    fn read_shared(&self, bytes: Range<u64>) -> Result<Bytes, ContentError> {
        self.content.read_shared(bytes)
    }
}

/// The kind under which `item` is listed, if a listing can hold it.
fn listed_kind(item: &PathKind) -> Result<&EntryKind, Objection> {
    let kind = item.kind.as_ref().ok_or(Objection::SpecialFile)?;
    check_entry(&item.path, &EntryKind::Folder).map_err(|_| Objection::Unlistable)?;
    if matches!(kind, EntryKind::Link(_)) {
        check_entry(&item.path, kind).map_err(|_| Objection::OutwardLink)?;
    }
    Ok(kind)
}

/// Refuses the link at `path` if it leads nowhere, or to a folder above one on the way to it.
fn check_link(root: &Path, path: &Path) -> Result<(), Objection> {
    let link = root.join(path);
    if !link.metadata().map_err(|_| Objection::BrokenLink)?.is_dir() {
        return Ok(());
    }
    let real = |path: &Path| path.canonicalize().map_err(|_| Objection::BrokenLink);
    let target = real(&link)?;
    for folder in path.ancestors().skip(1) {
        if real(&root.join(folder))?.starts_with(&target) {
            return Err(Objection::LinkLoop);
        }
    }
    Ok(())
}
