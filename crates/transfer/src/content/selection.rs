//! The layer above the plaintext: which of its bytes, or of its paths, are wanted.

use std::ops::Range;
use std::path::{Component, Path, PathBuf};

use rayon::prelude::*;

use super::Runs;
use crate::directory::scan::compile as globs;
use crate::{DownloadError, Entry, Listing};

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
            Self::Paths(choice) => {
                choice.positions().map(|at| choice.listing.bytes_of(at)).collect()
            }
        }
    }

    pub(crate) fn choice(&self) -> Option<&Choice> {
        match self {
            Self::Span(_) => None,
            Self::Paths(choice) => Some(choice),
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

        let mut chosen = vec![only.is_empty(); listing.len()];
        for &position in &named {
            if chosen[position] {
                continue;
            }
            let path = listing.entry(position).path;
            let is_under = |&at: &usize| listing.entry(at).path.starts_with(&path);
            let under = (position..listing.len()).take_while(is_under);
            chosen[position..position + under.count()].fill(true);
            for folder in path.ancestors().filter_map(|folder| listing.position(folder)) {
                chosen[folder] = true;
            }
        }
        Ok(Self { listing, chosen, named })
    }

    /// `None` unless there is a flag for each entry.
    pub(crate) fn from_flags(listing: Listing, chosen: Vec<bool>) -> Option<Self> {
        (chosen.len() == listing.len()).then_some(Self { listing, chosen, named: Vec::new() })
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

    pub(crate) fn positions(&self) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.chosen.len()).filter(|&position| self.chosen[position])
    }

    /// The chosen entries with their positions, each folder before what it holds.
    pub(crate) fn entries(&self) -> impl DoubleEndedIterator<Item = (usize, Entry)> {
        self.positions().map(|position| (position, self.listing.entry(position)))
    }

    pub(crate) fn par_entries(&self) -> impl ParallelIterator<Item = (usize, Entry)> {
        let positions = (0..self.chosen.len()).into_par_iter().filter(|&at| self.chosen[at]);
        positions.map(|position| (position, self.listing.entry(position)))
    }

    /// The chosen entry at `path`.
    pub(crate) fn find(&self, path: &Path) -> Option<Entry> {
        let position = self.listing.position(path).filter(|&position| self.chosen[position])?;
        Some(self.listing.entry(position))
    }

    /// The file that was named, or that the named link leads to, if nothing else was named.
    pub(crate) fn single_file(&self) -> Option<Entry> {
        let [position] = self.named[..] else { return None };
        let entry = self.listing.resolve(&self.listing.entry(position).path)?;
        entry.hash().is_some().then_some(entry)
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
    let matches = |&position: &usize| glob.is_match(listing.entry(position).path);
    let found: Vec<_> = (0..listing.len()).filter(matches).collect();
    if found.is_empty() { Err(absent()) } else { Ok(found) }
}
