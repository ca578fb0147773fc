//! Comparing a folder with a listing: what to add, replace and remove, and what is in conflict.
//!
//! A file is replaced or removed only if it has a hash that an earlier download recorded for its
//! path. Nothing here writes to the folder.

use std::collections::{HashMap, HashSet};
use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use ndnseal_files::read::{Links, is_executable, open_regular};
use ndnseal_files::{Context, hash_of};
use ndnseal_format::record::Written;
use ndnseal_security::Hash;
use rayon::prelude::*;

use super::conflict::{Conflict, ConflictKind};
use super::fingerprint::{Fingerprints, MIN_FINGERPRINTED};
use super::target::{Target, is_not_content, look};
use crate::download::selection::PathSelection;
use crate::{DownloadError, Entry, EntryKind, Error};

/// The steps that take a folder to a version. Removals come first, from the inside out.
#[derive(Debug, Default)]
pub(crate) struct FolderChanges {
    pub(crate) steps: Vec<Step>,
    /// The files and folders that an update leaves in the chosen part, and that the version lacks.
    pub(crate) others: Vec<PathBuf>,
    /// What stops the steps from being taken, by path.
    pub(crate) conflicts: Vec<Conflict>,
    /// For the path of each step, the hash of the file there, if that was read.
    hashes: HashMap<PathBuf, Option<Hash>>,
}

#[derive(Debug)]
pub(crate) struct Step {
    /// Within the folder.
    pub(crate) path: PathBuf,
    pub(crate) action: Action,
    pub(crate) is_folder: bool,
    /// What was there before it was hashed.
    pub(super) found: Option<Box<Metadata>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Add,
    Replace,
    Remove,
    /// Moves something of the user's out of the folder, because they forced the update.
    MoveAside,
}

impl FolderChanges {
    /// What it takes for the folder of `target` to hold `choice`, and every conflict.
    ///
    /// `is_complete` says that all files which are not `written` are known to be the user's.
    pub(crate) fn plan(
        target: &Target,
        choice: &PathSelection,
        written: &Written,
        fingerprints: &Fingerprints,
        is_complete: bool,
    ) -> Result<Self, Error> {
        let mut planner = ChangePlanner {
            target,
            choice,
            written,
            fingerprints,
            is_complete,
            has_executable_bit: target.has_executable_bit(),
            is_present: vec![false; choice.listing().len()],
            leaving: HashSet::new(),
            present_folded: OnceLock::new(),
            changes: Self::default(),
        };
        planner.walk(Path::new(""), false)?;

        // Folders come first, so that no file is looked for through a link.
        for (position, entry) in choice.entries().filter(|(_, entry)| is_folder(entry)) {
            let verdict = planner.judge(position, entry)?;
            planner.note(verdict);
        }
        let others = choice.par_entries().filter(|(_, entry)| !is_folder(entry));
        let verdicts = others.map(|(position, entry)| planner.judge(position, entry));
        let verdicts = verdicts.filter(|it| !it.as_ref().is_ok_and(|it| it.outcome == Ok(None)));
        for verdict in verdicts.collect::<Result<Vec<_>, _>>()? {
            planner.note(verdict);
        }
        planner.changes.conflicts.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(planner.changes)
    }

    /// The hash of the file at `path`, if planning for `choice` has read it. Those that stay are as listed.
    pub(crate) fn hash_at(&self, choice: &PathSelection, path: &Path) -> Option<Hash> {
        self.hashes.get(path).copied().unwrap_or_else(|| choice.find(path)?.hash().copied())
    }

    /// The entries of `choice` that have to be built.
    pub(crate) fn to_build(&self, choice: &PathSelection) -> PathSelection {
        let built =
            self.steps.iter().filter(|it| matches!(it.action, Action::Add | Action::Replace));
        let positions = built.filter_map(|step| choice.listing().position(&step.path));
        PathSelection::of_positions(choice.listing().clone(), positions)
    }
}

struct ChangePlanner<'a> {
    target: &'a Target,
    choice: &'a PathSelection,
    written: &'a Written,
    fingerprints: &'a Fingerprints,
    is_complete: bool,
    has_executable_bit: bool,
    /// For each listed entry, whether the folder has its kind under exactly its name.
    is_present: Vec<bool>,
    /// In lower case, the paths that will be free, and the folders that are not there yet.
    leaving: HashSet<String>,
    present_folded: OnceLock<HashSet<String>>,
    changes: FolderChanges,
}

/// What is to happen at one path.
struct Verdict {
    path: PathBuf,
    is_folder: bool,
    found: Option<Metadata>,
    /// The file or link that is there, if it was read.
    content: Option<EntryKind>,
    /// `Ok(None)` leaves it as it is.
    outcome: Result<Option<Action>, ConflictKind>,
}

impl ChangePlanner<'_> {
    /// Marks the listed paths under `folder`, and decides on all others. Returns whether the folder
    /// will be empty. It goes by the names that the folder gives, which matters where case is ignored.
    fn walk(&mut self, folder: &Path, must_go: bool) -> Result<bool, Error> {
        let (listing, policy) = (self.choice.listing(), self.target.policy);
        let shown = self.target.shown().join(folder);
        let entries = fs::read_dir(self.target.path.join(folder)).and_then(Iterator::collect);
        let entries: Vec<fs::DirEntry> = entries.doing("read", &shown)?;
        let mut is_emptied = true;
        for entry in entries {
            let path = folder.join(entry.file_name());
            let is_dir = entry.file_type().doing("read", &shown)?.is_dir();
            let listed = listing.position(&path);
            if let Some(position) = listed.filter(|&at| is_folder(&listing.entry(at)) == is_dir) {
                self.is_present[position] = true;
                let is_chosen = self.choice.contains(position);
                if !is_chosen && self.is_unrecorded(&path) {
                    let path = self.target.shown().join(path);
                    self.changes.conflicts.push(Conflict { path, kind: ConflictKind::Unrecorded });
                } else if is_dir && (policy.update || is_chosen) {
                    self.walk(&path, false)?;
                }
                is_emptied = false;
            } else if listed.is_some() || !is_not_content(path.as_os_str()) {
                let is_in_the_way = listed.is_some_and(|position| self.choice.contains(position));
                let found = entry.metadata().doing("read", &shown)?;
                let verdict = self.judge_unlisted(path, found, is_in_the_way, must_go)?;
                is_emptied &= matches!(verdict.outcome, Ok(Some(_)));
                if is_in_the_way || verdict.outcome != Ok(None) {
                    self.leaving.insert(folded(&verdict.path));
                } else if policy.update
                    && self.choice.covers(&verdict.path)
                    && self.written.at(&verdict.path).is_empty()
                {
                    self.changes.others.push(verdict.path.clone());
                }
                self.note(verdict);
            }
        }
        Ok(is_emptied)
    }

    /// Decides on something that the listing lacks, or has as another kind.
    fn judge_unlisted(
        &mut self,
        path: PathBuf,
        found: Metadata,
        is_in_the_way: bool,
        must_go: bool,
    ) -> Result<Verdict, Error> {
        let policy = self.target.policy;
        let must_go = must_go || is_in_the_way;
        let may_go = policy.update && (must_go || self.choice.covers(&path));
        let mut written = self.written.at(&path);
        written.retain(|kind| (*kind == EntryKind::Folder) == found.is_dir());
        let was_written = policy.update && !written.is_empty();

        let content = (was_written && may_go).then(|| self.read(&path, &found)).flatten();
        let is_removable = if found.is_dir() {
            was_written && self.walk(&path, must_go)? && may_go
        } else {
            written.iter().any(|kind| has_content(&content, kind))
        };
        let forced = |kind| if policy.replace { Ok(Some(Action::MoveAside)) } else { Err(kind) };
        let outcome = if is_removable {
            Ok(Some(Action::Remove))
        } else if !policy.update {
            if is_in_the_way { Err(ConflictKind::OtherKind) } else { Ok(None) }
        } else if is_in_the_way {
            forced(ConflictKind::OtherKind)
        } else if was_written && may_go && !found.is_dir() {
            forced(ConflictKind::Edited)
        } else if self.is_unrecorded(&path) {
            Err(ConflictKind::Unrecorded)
        } else {
            Ok(None)
        };
        Ok(Verdict { path, is_folder: found.is_dir(), found: Some(found), content, outcome })
    }

    /// Whether an update that left `path` alone might leave part of another version.
    fn is_unrecorded(&self, path: &Path) -> bool {
        let policy = self.target.policy;
        policy.update && !policy.add && !self.is_complete && self.written.at(path).is_empty()
    }

    /// Decides on a chosen entry.
    fn judge(&self, position: usize, entry: Entry) -> Result<Verdict, Error> {
        let (is_folder, policy) = (is_folder(&entry), self.target.policy);
        let found = self.find(position, &entry.path)?;
        let mut content = None;
        let outcome = match &found {
            None => Ok(Some(Action::Add)),
            Some(found) if found.is_dir() != is_folder => Err(ConflictKind::OtherKind),
            Some(_) if is_folder => Ok(None),
            Some(found) => {
                let written = if policy.update { self.written.at(&entry.path) } else { Vec::new() };
                let may_be_ours = !written.is_empty() && !policy.replace;
                if may_be_ours || found.is_symlink() || found.len() == entry.size() {
                    content = self.read(&entry.path, found);
                }
                if has_content(&content, &entry.kind) {
                    let has_wrong_bit = self.has_executable_bit && content != Some(entry.kind);
                    // A name that is spelt otherwise on disk may be one that is about to be removed.
                    let is_at_risk = !self.is_present[position] && !self.leaving.is_empty();
                    Ok((policy.update && (has_wrong_bit || is_at_risk)).then_some(Action::Replace))
                } else if policy.replace || written.iter().any(|it| has_content(&content, it)) {
                    Ok(Some(Action::Replace))
                } else if written.is_empty() {
                    Err(ConflictKind::Exists)
                } else {
                    Err(ConflictKind::Edited)
                }
            }
        };
        Ok(Verdict { path: entry.path, is_folder, found, content, outcome })
    }

    /// What will be at a listed path once the removals are done.
    fn find(&self, position: usize, path: &Path) -> Result<Option<Metadata>, Error> {
        let is_present = self.is_present[position];
        let listing = self.choice.listing();
        // Where case is ignored, a name that the folder did not give may still lead to something.
        let is_free = |path: &Path| {
            let is_present = listing.position(path).is_some_and(|at| self.is_present[at]);
            !is_present && self.leaving.contains(&folded(path))
        };
        if !is_present && path.ancestors().any(is_free) {
            return Ok(None);
        }
        let found = look(&self.target.path.join(path));
        let found = found.doing("read", &self.target.shown().join(path))?;
        let present_folded = || {
            let present =
                listing.iter().zip(&self.is_present).filter(|(_, is_present)| **is_present);
            present.map(|(entry, _)| folded(&entry.path)).collect()
        };
        if found.is_some()
            && !is_present
            && self.present_folded.get_or_init(present_folded).contains(&folded(path))
        {
            return Err(DownloadError::Collision { path: path.into() }.into());
        }
        Ok(found)
    }

    /// The file or link at `path`, as a listing would have it, if it is readable.
    fn read(&self, path: &Path, found: &Metadata) -> Option<EntryKind> {
        let written = (found.len() >= MIN_FINGERPRINTED).then(|| self.written.at(path));
        let mut hashes = written.iter().flatten().filter_map(hash_in);
        match hashes.find(|hash| self.fingerprints.vouch_for(hash, found)) {
            Some(hash) => Some(file_kind(found, hash)),
            None => read(&self.target.path.join(path), found),
        }
    }

    fn note(&mut self, Verdict { path, is_folder, found, content, outcome }: Verdict) {
        match outcome {
            Ok(None) => {}
            Ok(Some(action)) => {
                self.changes.hashes.insert(path.clone(), content.as_ref().and_then(hash_in));
                self.changes.steps.push(Step {
                    path,
                    action,
                    is_folder,
                    found: found.map(Box::new),
                });
            }
            Err(kind) => {
                self.leaving.insert(folded(&path));
                let path = self.target.shown().join(path);
                self.changes.conflicts.push(Conflict { path, kind });
            }
        }
    }
}

/// The file or link at `path` before it was hashed, if it is what was `written` there.
pub(super) fn find_as_written(path: &Path, written: &EntryKind) -> Option<Metadata> {
    path.symlink_metadata().ok().filter(|found| has_content(&read(path, found), written))
}

fn read(path: &Path, found: &Metadata) -> Option<EntryKind> {
    if found.is_symlink() {
        return fs::read_link(path).ok().map(EntryKind::Link);
    }
    let file = found.is_file().then(|| open_regular(path, Links::Keep).ok())??.0;
    Some(file_kind(found, hash_of(&file).ok()?))
}

fn file_kind(found: &Metadata, hash: Hash) -> EntryKind {
    if is_executable(found) { EntryKind::Executable(hash) } else { EntryKind::File(hash) }
}

fn hash_in(kind: &EntryKind) -> Option<Hash> {
    match kind {
        EntryKind::File(hash) | EntryKind::Executable(hash) => Some(*hash),
        _ => None,
    }
}

fn is_folder(entry: &Entry) -> bool {
    entry.kind == EntryKind::Folder
}

/// Whether `found` has the bytes or the link of `kind`, whatever its executable bit.
fn has_content(found: &Option<EntryKind>, kind: &EntryKind) -> bool {
    use EntryKind::{Executable, File};
    match (found, kind) {
        (Some(File(a) | Executable(a)), File(b) | Executable(b)) => a == b,
        _ => found.as_ref() == Some(kind),
    }
}

fn folded(path: &Path) -> String {
    path.to_string_lossy().to_lowercase()
}
