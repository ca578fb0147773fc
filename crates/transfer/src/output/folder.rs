//! The part of a download that is a folder.

use std::fs::{self, Metadata};
use std::io::{self, ErrorKind, IoSlice};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;

use super::hash::hash_of;
use super::window::cut;
use super::workspace::Workspace;
use super::{Leftover, Part, Policy};
use crate::content::Choice;
use crate::directory::DirectoryContent;
use crate::error::Context;
use crate::storage::Source;
use crate::unix::access::Privacy;
use crate::unix::access::{is_as_made, is_ours_alone};
use crate::unix::write::{
    allocated, create_file, create_folder, open_to_update, symlink, sync_tree, write_slices_at,
};
use crate::{DownloadError, Entry, EntryKind, Error};

/// Writing so many small files takes several times as long as waking a thread.
const ENTRIES_PER_TASK: usize = 8;

/// The chosen entries of a listing, under a folder of our own.
pub(super) struct PartFolder {
    root: PathBuf,
    shown: PathBuf,
    choice: Choice,
    privacy: Privacy,
    source: Arc<DirectoryContent>,
    /// For each entry, whether it was written at once and had the listed hash.
    is_checked: Vec<bool>,
    links_omitted: Vec<PathBuf>,
}

/// What this file system makes of each kind of entry.
struct Samples {
    folder: Metadata,
    file: Metadata,
    executable: Metadata,
    link: io::Result<()>,
}

impl PartFolder {
    /// Makes the folder hold the chosen entries and nothing else, keeping the files that fit.
    ///
    /// Links that this file system cannot have are taken from `choice`.
    pub(super) fn open(
        workspace: &Workspace,
        choice: &mut Choice,
        policy: Policy,
    ) -> Result<(Self, Leftover), Error> {
        let (root, shown) = (workspace.part(), workspace.shown());
        let samples = Samples::take(workspace.trial(), policy.privacy).doing("write", shown)?;
        workspace.remove(workspace.trial())?;
        let links_omitted = match &samples.link {
            Ok(()) => Vec::new(),
            Err(cause) => omit_links(choice, shown, cause),
        };
        let listing = choice.listing();
        let folder = Self {
            root: root.into(),
            shown: shown.into(),
            choice: choice.clone(),
            privacy: policy.privacy,
            source: Arc::new(DirectoryContent::new(root, listing.clone())),
            is_checked: vec![false; listing.len()],
            links_omitted,
        };
        let (is_kept, leftover) = folder.prune(workspace, &samples)?;
        folder.create_all_but(&is_kept)?;
        Ok((folder, leftover))
    }

    pub(super) fn choice(&self) -> &Choice {
        &self.choice
    }

    pub(super) fn into_links_omitted(self) -> Vec<PathBuf> {
        self.links_omitted
    }

    /// Removes all that is not chosen, or is not just what we would create: anyone may have put it
    /// there. Returns whether each entry is left, and what the files hold.
    fn prune(
        &self,
        workspace: &Workspace,
        samples: &Samples,
    ) -> Result<(Vec<bool>, Leftover), Error> {
        let listing = self.choice.listing();
        let mut is_kept = vec![false; listing.len()];
        let mut leftover = Leftover::default();
        let root = self.root.symlink_metadata();
        if !root.is_ok_and(|root| is_ours_alone(&root, &samples.folder)) {
            workspace.remove(&self.root)?;
            create_folder(&self.root, self.privacy.executable_mode())
                .doing("write", &self.shown)?;
            return Ok((is_kept, leftover));
        }
        // Where a mode cannot be set, all folders have the same.
        let _ = fs::set_permissions(&self.root, samples.folder.permissions());
        let mut bytes = Vec::new();
        let mut folders = vec![PathBuf::new()];
        while let Some(folder) = folders.pop() {
            let names = fs::read_dir(self.root.join(&folder)).and_then(Iterator::collect);
            let names: Vec<fs::DirEntry> = names.doing("read", &self.shown.join(&folder))?;
            for name in names {
                let path = folder.join(name.file_name());
                let found = name.metadata().doing("read", &self.shown.join(&path))?;
                let fits = |&at: &usize| {
                    self.choice.contains(at) && samples.fits(&found, &listing.entry(at))
                };
                let Some(position) = listing.position(&path).filter(fits) else {
                    workspace.remove(&name.path())?;
                    continue;
                };
                is_kept[position] = true;
                if found.is_dir() {
                    folders.push(path);
                } else if found.len() > 0 {
                    let start = listing.bytes_of(position).start;
                    bytes.push(start..start + found.len());
                    leftover.allocated += allocated(&found);
                }
            }
        }
        bytes.sort_unstable_by_key(|bytes| bytes.start);
        leftover.bytes = bytes.into_iter().collect();
        Ok((is_kept, leftover))
    }

    /// Each path is created exclusively, so two that this file system takes for one are an error.
    /// Links come last, so nothing is created through one.
    fn create_all_but(&self, is_kept: &[bool]) -> Result<(), Error> {
        let mut links = Vec::new();
        for (_, entry) in self.choice.entries().filter(|&(position, _)| !is_kept[position]) {
            match entry.kind {
                EntryKind::Folder => self.create(&entry)?,
                EntryKind::Link(_) => links.push(entry),
                EntryKind::File(_) | EntryKind::Executable(_) => {}
            }
        }
        let files =
            self.choice.par_entries().filter(|(at, it)| !is_kept[*at] && it.hash().is_some());
        files.try_for_each(|(_, entry)| self.create(&entry))?;
        links.iter().try_for_each(|entry| self.create(entry))
    }

    fn create(&self, entry: &Entry) -> Result<(), Error> {
        let path = self.root.join(&entry.path);
        let created = match &entry.kind {
            EntryKind::Folder => create_folder(&path, self.privacy.executable_mode()),
            EntryKind::File(_) => create_file(&path, self.privacy.file_mode()).map(drop),
            EntryKind::Executable(_) => {
                create_file(&path, self.privacy.executable_mode()).map(drop)
            }
            EntryKind::Link(target) => symlink(target, &path),
        };
        match created {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Err(Error::BadListing(
                format!("{:?} collides with another path on this file system", entry.path),
            )),
            other => other.doing("create", &self.shown.join(&entry.path)),
        }
    }

    /// Writes an entry's share of `slices`, which hold `bytes` of the content. Returns whether that
    /// was all of it, with the listed hash.
    fn write_entry(
        &self,
        position: usize,
        bytes: Range<u64>,
        slices: &[IoSlice<'_>],
    ) -> Result<bool, Error> {
        let entry = self.choice.listing().entry(position);
        if entry.size() == 0 || !self.choice.contains(position) {
            return Ok(false);
        }
        let (at, within) = cut(&entry.bytes, bytes.start, slices);
        open_to_update(&self.root.join(&entry.path))
            .and_then(|file| write_slices_at(&file, at, &within))
            .doing("write", &self.shown.join(&entry.path))?;
        if entry.bytes.start < bytes.start || bytes.end < entry.bytes.end {
            return Ok(false);
        }
        // A small file is hashed now, which saves opening it again.
        let mut hasher = blake3::Hasher::new();
        for slice in &within {
            hasher.update(slice);
        }
        Ok(entry.hash() == Some(hasher.finalize().as_bytes()))
    }

    /// Gives a file its whole length, and compares it with the listing's hash.
    fn check(&self, entry: &Entry) -> Result<(), Error> {
        let Some(listed) = entry.hash() else { return Ok(()) };
        let hash = || {
            if entry.size() == 0 {
                return Ok(blake3::hash(&[]).into());
            }
            let file = open_to_update(&self.root.join(&entry.path))?;
            if file.metadata()?.len() != entry.size() {
                file.set_len(entry.size())?;
            }
            hash_of(file)
        };
        if hash().doing("read", &self.shown.join(&entry.path))? == *listed {
            Ok(())
        } else {
            Err(DownloadError::FalseHash { path: entry.path.clone() }.into())
        }
    }
}

impl Part for PartFolder {
    fn write(&mut self, offset: u64, slices: &[IoSlice<'_>]) -> Result<(), Error> {
        let end = offset + slices.iter().map(|slice| slice.len() as u64).sum::<u64>();
        let positions = self.choice.listing().positions_under(offset..end);
        let write = |position| self.write_entry(position, offset..end, slices);
        let checked: Result<Vec<bool>, Error> =
            positions.clone().into_par_iter().with_min_len(ENTRIES_PER_TASK).map(write).collect();
        self.is_checked[positions].copy_from_slice(&checked?);
        Ok(())
    }

    fn source(&self) -> Arc<dyn Source> {
        self.source.clone()
    }

    fn finish(&self) -> Result<(), Error> {
        let unchecked =
            self.choice.par_entries().filter(|&(position, _)| !self.is_checked[position]);
        unchecked.try_for_each(|(_, entry)| self.check(&entry))?;
        sync_tree(&self.root).doing("write", &self.shown)
    }
}

impl Samples {
    fn take(trial: &Path, privacy: Privacy) -> io::Result<Self> {
        create_folder(trial, privacy.executable_mode())?;
        let file = |name, mode| create_file(&trial.join(name), mode)?.metadata();
        Ok(Self {
            folder: trial.metadata()?,
            file: file("file", privacy.file_mode())?,
            executable: file("executable", privacy.executable_mode())?,
            link: match symlink("file", trial.join("link")) {
                Err(error) if error.kind() == ErrorKind::StorageFull => return Err(error),
                outcome => outcome,
            },
        })
    }

    fn fits(&self, found: &Metadata, entry: &Entry) -> bool {
        let file_fits = |made| is_as_made(found, made) && found.len() <= entry.size();
        match entry.kind {
            EntryKind::Folder => is_as_made(found, &self.folder),
            EntryKind::File(_) => file_fits(&self.file),
            EntryKind::Executable(_) => file_fits(&self.executable),
            EntryKind::Link(_) => false,
        }
    }
}

fn omit_links(choice: &mut Choice, shown: &Path, cause: &io::Error) -> Vec<PathBuf> {
    let links = choice.entries().filter(|(_, entry)| matches!(entry.kind, EntryKind::Link(_)));
    let (positions, paths): (Vec<_>, Vec<_>) =
        links.map(|(position, entry)| (position, entry.path)).unzip();
    for position in positions {
        choice.remove(position);
    }
    if let Some(first) = paths.first() {
        tracing::warn!(
            "the file system of {shown:?} takes no symbolic links ({cause}), so they are left out: {} in all, from {first:?} on",
            paths.len()
        );
    }
    paths
}
