//! The draft of a directory.

use std::collections::HashSet;
use std::io::{ErrorKind, IoSlice};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use ndnseal_content::directory::DirectoryContent;
use ndnseal_content::reader::ContentReader;
use ndnseal_files::access::{Privacy, inherit_defaults, is_ours_alone};
use ndnseal_files::sparse::write_sparse;
use ndnseal_files::sync::sync_tree;
use ndnseal_files::write::{create_file, create_folder, open_to_update, symlink};
use ndnseal_files::{Context, Scratch, hash_of};
use rayon::prelude::*;

use super::draft::{Draft, Leftover, adopt};
use super::file_slice::cut;
use crate::download::selection::PathSelection;
use crate::{DownloadError, Entry, EntryKind, Error};

/// Writing so many small files takes several times as long as waking a thread.
const ENTRIES_PER_TASK: usize = 8;

/// The chosen entries of a listing, under a folder of our own.
pub(super) struct FolderDraft {
    root: PathBuf,
    shown: PathBuf,
    choice: PathSelection,
    privacy: Privacy,
    /// For each entry, whether it has had its listed hash since it was last written to.
    is_checked: Vec<AtomicBool>,
}

impl FolderDraft {
    /// Creates each chosen path, with empty files.
    ///
    /// Paths are created exclusively, so two that this file system takes for one are an error.
    /// Links come last, so nothing is created through one.
    pub(super) fn create(
        scratch: &Scratch,
        choice: &PathSelection,
        privacy: Privacy,
        output: Option<&Path>,
    ) -> Result<Self, Error> {
        let draft = Self {
            root: scratch.path().into(),
            shown: scratch.shown().into(),
            choice: choice.clone(),
            privacy,
            is_checked: (0..choice.listing().len()).map(|_| false.into()).collect(),
        };
        let folders = choice.entries().filter(|(_, entry)| entry.kind == EntryKind::Folder);
        for path in [PathBuf::new()].into_iter().chain(folders.map(|(_, entry)| entry.path)) {
            draft.create_path(&path, &EntryKind::Folder)?;
            if let Some(output) = output.filter(|_| privacy == Privacy::Usual) {
                inherit_defaults(&output.join(&path), &draft.root.join(&path));
            }
        }
        let create = |(_, entry): (usize, Entry)| draft.create_path(&entry.path, &entry.kind);
        choice.par_entries().filter(|(_, entry)| entry.hash().is_some()).try_for_each(create)?;
        choice
            .entries()
            .filter(|(_, it)| matches!(it.kind, EntryKind::Link(_)))
            .try_for_each(create)?;
        Ok(draft)
    }

    /// Takes over the chosen files that the folder `old` has. It follows no link in it.
    pub(super) fn adopt_from(&self, old: &Path) -> Result<Leftover, Error> {
        let made = self.root.metadata().doing("write", &self.shown)?;
        let is_ours =
            |path: &Path| path.symlink_metadata().is_ok_and(|it| is_ours_alone(&it, &made));
        let mut leftover = Leftover::default();
        if !is_ours(old) {
            return Ok(leftover);
        }
        let mut folders = HashSet::from([PathBuf::new()]);
        let mut bytes = Vec::new();
        for (_, entry) in self.choice.entries() {
            let found = old.join(&entry.path);
            if !entry.path.parent().is_some_and(|parent| folders.contains(parent)) {
                continue;
            } else if entry.kind == EntryKind::Folder && is_ours(&found) {
                folders.insert(entry.path);
            } else if entry.size() > 0 && found.symlink_metadata().is_ok_and(|it| it.len() > 0) {
                let (len, allocated) = adopt(&found, &self.root.join(&entry.path), entry.size())
                    .doing("write", &self.shown.join(&entry.path))?;
                bytes.push(entry.bytes.start..entry.bytes.start + len);
                leftover.allocated += allocated;
            }
        }
        leftover.bytes = bytes.into_iter().collect();
        Ok(leftover)
    }

    fn create_path(&self, within: &Path, kind: &EntryKind) -> Result<(), Error> {
        let path = self.root.join(within);
        let created = match kind {
            EntryKind::Folder => create_folder(&path, self.privacy.executable_mode()),
            EntryKind::Link(target) => symlink(target, &path),
            EntryKind::Executable(_) => {
                create_file(&path, self.privacy.executable_mode()).map(drop)
            }
            EntryKind::File(_) => create_file(&path, self.privacy.file_mode()).map(drop),
        };
        match created {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                Err(DownloadError::Collision { path: within.into() }.into())
            }
            other => Ok(other.doing("create", &self.shown.join(within))?),
        }
    }

    /// Writes an entry's share of `slices`, which hold `bytes` of the content.
    fn write_entry(
        &self,
        position: usize,
        bytes: Range<u64>,
        slices: &[IoSlice<'_>],
    ) -> Result<(), Error> {
        let entry = self.choice.listing().entry(position);
        if entry.size() == 0 || !self.choice.contains(position) {
            return Ok(());
        }
        let (at, within) = cut(&entry.bytes, bytes.start, slices);
        let is_all_written = open_to_update(&self.root.join(&entry.path))
            .and_then(|file| write_sparse(&file, at, &within))
            .doing("write", &self.shown.join(&entry.path))?;
        // A file that is written at once is hashed now, which saves opening it again.
        let is_whole = bytes.start <= entry.bytes.start && entry.bytes.end <= bytes.end;
        let has_its_hash = || {
            let mut hasher = blake3::Hasher::new();
            for slice in &within {
                hasher.update(slice);
            }
            entry.hash() == Some(hasher.finalize().as_bytes())
        };
        self.is_checked[position].store(is_whole && is_all_written && has_its_hash(), Relaxed);
        Ok(())
    }

    /// Gives a file its whole length, and returns it if it lacks the listing's hash.
    fn complete_entry(&self, position: usize, entry: Entry) -> Result<Option<Entry>, Error> {
        let hash = || {
            if entry.size() == 0 {
                return Ok(blake3::hash(&[]).into());
            }
            let file = open_to_update(&self.root.join(&entry.path))?;
            if file.metadata()?.len() != entry.size() {
                file.set_len(entry.size())?;
            }
            hash_of(&file)
        };
        let is_right = entry.hash() == Some(&hash().doing("read", &self.shown.join(&entry.path))?);
        self.is_checked[position].store(is_right, Relaxed);
        Ok((!is_right).then_some(entry))
    }
}

impl Draft for FolderDraft {
    fn write(&self, offset: u64, slices: &[IoSlice<'_>]) -> Result<(), Error> {
        let end = offset + slices.iter().map(|slice| slice.len() as u64).sum::<u64>();
        let positions = self.choice.listing().positions_under(offset..end).into_par_iter();
        let write = |position| self.write_entry(position, offset..end, slices);
        positions.with_min_len(ENTRIES_PER_TASK).try_for_each(write)
    }

    fn source(&self) -> Arc<dyn ContentReader> {
        Arc::new(DirectoryContent::new(&self.root, self.choice.listing().clone()))
    }

    fn complete(&self) -> Result<Vec<Entry>, Error> {
        let unchecked = (self.choice.par_entries())
            .filter(|(at, entry)| entry.hash().is_some() && !self.is_checked[*at].load(Relaxed));
        unchecked.filter_map(|(at, entry)| self.complete_entry(at, entry).transpose()).collect()
    }

    fn sync(&self) -> Result<(), Error> {
        Ok(sync_tree(&self.root).doing("write", &self.shown)?)
    }
}
