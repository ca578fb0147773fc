//! The layer above the plaintext: which of its bytes, or of its paths, are wanted.

use std::ops::Range;
use std::path::{Component, Path, PathBuf};

use super::Runs;
use crate::directory::scan::compile as globs;
use crate::{DownloadError, Entry, EntryKind, Listing};

/// What a download is to deliver.
#[derive(Clone, Debug)]
pub(crate) enum Selection {
    /// Bytes, for one file, a pipe or memory.
    Span(Span),
    /// Paths, for a folder.
    Paths(Choice),
}

/// Consecutive bytes of one file.
#[derive(Clone, Debug)]
pub(crate) struct Span {
    /// Where they are in the plaintext.
    pub(crate) bytes: Range<u64>,
    /// The file, if it is one of a directory.
    pub(crate) entry: Option<Entry>,
}

/// Some or all entries of a listing, with the folders above them.
#[derive(Clone, Debug)]
pub(crate) struct Choice {
    listing: Listing,
    chosen: Vec<bool>,
    /// The positions of the entries that were asked for by path or glob.
    named: Vec<usize>,
}

impl Selection {
    pub(crate) fn bytes(&self) -> Runs {
        match self {
            Self::Span(span) => span.bytes.clone().into(),
            Self::Paths(choice) => choice.entries().map(|(_, entry)| entry.bytes.clone()).collect(),
        }
    }
}

impl Span {
    /// `range` of the file at `file`, cut as in HTTP; all of it for `None`.
    pub(crate) fn of(
        file: Range<u64>,
        entry: Option<Entry>,
        range: Option<Range<u64>>,
    ) -> Result<Self, DownloadError> {
        let size = file.end - file.start;
        let within = match range {
            None => 0..size,
            Some(range) if range.start < size => range.start..range.end.clamp(range.start, size),
            Some(range) => return Err(DownloadError::RangePastEnd { start: range.start, size }),
        };
        Ok(Self { bytes: file.start + within.start..file.start + within.end, entry })
    }
}

impl Choice {
    /// The entries that `only` names, by path or else by glob, and all under them. None means all.
    pub(crate) fn new(listing: Listing, only: &[PathBuf]) -> Result<Self, DownloadError> {
        let mut named = Vec::new();
        for given in only {
            named.extend(find(&listing, given)?);
        }
        named.sort_unstable();
        named.dedup();

        let entries = listing.entries();
        let mut chosen = vec![only.is_empty(); entries.len()];
        for &position in &named {
            if chosen[position] {
                continue;
            }
            let path = &entries[position].path;
            let under = entries[position..].iter().take_while(|entry| entry.path.starts_with(path));
            chosen[position..position + under.count()].fill(true);
            for folder in path.ancestors().filter_map(|folder| listing.position(folder)) {
                chosen[folder] = true;
            }
        }
        Ok(Self { listing, chosen, named })
    }

    pub(crate) fn listing(&self) -> &Listing {
        &self.listing
    }

    pub(crate) fn contains(&self, position: usize) -> bool {
        self.chosen[position]
    }

    pub(crate) fn remove(&mut self, position: usize) {
        self.chosen[position] = false;
    }

    /// The chosen entries with their positions, each folder before what it holds.
    pub(crate) fn entries(&self) -> impl Iterator<Item = (usize, &Entry)> {
        let all = self.listing.entries().iter().enumerate();
        all.filter(|&(position, _)| self.chosen[position])
    }

    /// The file that was named, or that the named link leads to, if nothing else was named.
    pub(crate) fn single_file(&self) -> Option<&Entry> {
        let [position] = self.named[..] else { return None };
        let entry = resolve(&self.listing, &self.listing.entries()[position].path)?;
        entry.hash().map(|_| entry)
    }
}

/// The positions that `given` names. A path that is listed is never taken for a glob.
fn find(listing: &Listing, given: &Path) -> Result<Vec<usize>, DownloadError> {
    let is_step = |step: &Component| !matches!(step, Component::CurDir | Component::RootDir);
    let path: PathBuf = given.components().filter(is_step).collect();
    if let Some(position) = listing.position(&path) {
        return Ok(vec![position]);
    }
    let absent = || DownloadError::NotListed { path: given.into() };
    let pattern = given.to_str().filter(|text| text.contains(['*', '?', '[', '{']));
    let glob = globs(&[pattern.ok_or_else(absent)?.into()])
        .map_err(|_| DownloadError::BadGlob { glob: given.into() })?;
    let entries = listing.entries();
    let found: Vec<_> = (0..entries.len()).filter(|&at| glob.is_match(&entries[at].path)).collect();
    if found.is_empty() { Err(absent()) } else { Ok(found) }
}

/// The entry at `path`, following links as a file system would.
fn resolve<'a>(listing: &'a Listing, path: &'a Path) -> Option<&'a Entry> {
    /// Linux's limit.
    const MAX_LINKS: usize = 40;
    let entry_at = |path: &Path| listing.position(path).map(|at| &listing.entries()[at]);
    let mut steps: Vec<_> = path.components().rev().collect();
    let mut resolved = PathBuf::new();
    let mut links = 0;
    while let Some(step) = steps.pop() {
        match step {
            Component::Normal(name) => resolved.push(name),
            Component::ParentDir => {
                resolved.pop();
                continue;
            }
            _ => continue,
        }
        if let EntryKind::Link(target) = &entry_at(&resolved)?.kind {
            links += 1;
            if links > MAX_LINKS {
                return None;
            }
            resolved.pop();
            steps.extend(target.components().rev());
        }
    }
    entry_at(&resolved)
}
