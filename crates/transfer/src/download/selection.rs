//! The layer above the plaintext: which of its bytes, or of its paths, are wanted.

use std::ops::Range;
use std::path::{Component, Path, PathBuf};

use globset::GlobSet;
use ndnseal_content::directory::scan::compile as globs;
use ndnseal_format::RangeSet;
use ndnseal_format::record::Written;
use rayon::prelude::*;

use crate::download::plaintext::Plaintext;
use crate::{DownloadError, DownloadOptions, Entry, EntryKind, Listing};

const WILDCARDS: [char; 4] = ['*', '?', '[', '{'];

/// What a download is to deliver.
#[derive(Clone, Debug)]
pub(crate) enum Selection {
    /// Bytes, for one file, a pipe or memory.
    Span(Span),
    /// Paths, for a folder.
    Paths(PathSelection),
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
pub(crate) struct PathSelection {
    listing: Listing,
    chosen: Vec<bool>,
    /// The positions of the entries that were asked for by path or glob.
    named: Vec<usize>,
    patterns: Vec<Pattern>,
    exclusions: Vec<Pattern>,
}

impl Selection {
    pub(crate) fn bytes(&self) -> RangeSet {
        match self {
            Self::Span(span) => span.bytes.clone().into(),
            Self::Paths(choice) => {
                choice.positions().map(|at| choice.listing.bytes_of(at)).collect()
            }
        }
    }

    pub(crate) fn longest_file(&self) -> u64 {
        match self {
            Self::Span(span) => span.len(),
            Self::Paths(choice) => choice.entries().map(|(_, it)| it.size()).max().unwrap_or(0),
        }
    }

    /// Whether it is all that the root covers: a whole file, or all files of a directory.
    pub(crate) fn is_everything(&self, plaintext: &Plaintext) -> bool {
        !matches!(self, Self::Span(Span { entry: Some(_), .. }))
            && self.bytes() == plaintext.file_bytes().into()
    }

    /// Whether the publisher has signed a hash for each of its files, which no range has.
    pub(crate) fn has_whole_files(&self, plaintext: &Plaintext) -> bool {
        match self {
            Self::Span(span) => span.whole_entry().is_some() || self.is_everything(plaintext),
            Self::Paths(_) => true,
        }
    }
}

impl Span {
    pub(crate) fn len(&self) -> u64 {
        self.bytes.end - self.bytes.start
    }

    /// The listed file, if this is all of one.
    pub(crate) fn whole_entry(&self) -> Option<&Entry> {
        self.entry.as_ref().filter(|entry| entry.bytes == self.bytes)
    }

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

impl PathSelection {
    /// The entries that `only` names, by path or else by glob, with all under them and all that
    /// their links need, less what `exclude` matches. An empty `only` means all.
    pub(crate) fn new(listing: Listing, options: &DownloadOptions) -> Result<Self, DownloadError> {
        Self::of_update(listing, options, &Written::default())
    }

    /// As [`new`](Self::new), where `only` may also name what was `written` and is no longer listed.
    pub(crate) fn of_update(
        listing: Listing,
        options: &DownloadOptions,
        written: &Written,
    ) -> Result<Self, DownloadError> {
        let only = &options.only;
        let (mut named, mut patterns, mut unmatched) = (Vec::new(), Vec::new(), Vec::new());
        for given in only {
            let pattern = Pattern::new(&listing, given)?;
            let found = pattern.positions(&listing);
            if found.is_empty() && !written.iter().any(|(path, _)| pattern.matches(&path)) {
                unmatched.push(given);
            }
            named.extend(found);
            patterns.push(pattern);
        }
        if let Some(&given) = unmatched.first()
            && (!options.allow_unmatched || unmatched.len() == only.len())
        {
            return Err(DownloadError::NotListed { path: given.into() });
        }
        named.sort_unstable();
        named.dedup();

        let exclusions = options.exclude.iter().map(|given| Pattern::exclusion(&listing, given));
        let exclusions: Vec<_> = exclusions.collect::<Result<_, _>>()?;
        let is_kept = |&position: &usize| {
            exclusions.is_empty() || !any_covers(&exclusions, &listing.entry(position).path)
        };
        named.retain(is_kept);
        let chosen = if only.is_empty() {
            (0..listing.len()).map(|position| is_kept(&position)).collect()
        } else {
            let positions = reachable(&listing, &named).into_iter().filter(is_kept);
            Self::of_positions(listing.clone(), positions).chosen
        };
        Ok(Self { listing, chosen, named, patterns, exclusions })
    }

    /// The entries at `positions`, with the folders above them and nothing under them.
    pub(crate) fn of_positions(
        listing: Listing,
        positions: impl IntoIterator<Item = usize>,
    ) -> Self {
        let mut chosen = vec![false; listing.len()];
        for position in positions {
            let path = listing.entry(position).path;
            for at in path.ancestors().filter_map(|path| listing.position(path)) {
                if std::mem::replace(&mut chosen[at], true) {
                    break;
                }
            }
        }
        Self { listing, chosen, named: Vec::new(), patterns: Vec::new(), exclusions: Vec::new() }
    }

    /// Whether `path`, which need not be listed, is in the part of the directory that was asked for.
    pub(crate) fn covers(&self, path: &Path) -> bool {
        (self.patterns.is_empty() || any_covers(&self.patterns, path))
            && !any_covers(&self.exclusions, path)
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

/// The entries at `named`, all under them, and all that the links among those lead to or through.
fn reachable(listing: &Listing, named: &[usize]) -> Vec<usize> {
    let (mut pending, mut passed) = (named.to_vec(), Vec::new());
    let mut is_reached = vec![false; listing.len()];
    while let Some(position) = pending.pop() {
        if std::mem::replace(&mut is_reached[position], true) {
            continue;
        }
        let entry = listing.entry(position);
        if entry.kind == EntryKind::Folder {
            pending
                .extend(listing.children(&entry.path).filter_map(|it| listing.position(&it.path)));
        } else if let EntryKind::Link(_) = entry.kind {
            pending.extend(listing.resolve(&entry.path).and_then(|it| listing.position(&it.path)));
            passed.push(position);
        }
    }
    // A link that is only passed through brings no more than the links that it passes through.
    let mut is_passed = vec![false; listing.len()];
    while let Some(position) = passed.pop() {
        let Entry { path, kind: EntryKind::Link(target), .. } = listing.entry(position) else {
            continue;
        };
        if std::mem::replace(&mut is_passed[position], true) {
            continue;
        }
        is_reached[position] = true;
        let mut folder = path.parent().and_then(|parent| listing.resolve(parent));
        for step in &target {
            let Some(next) = folder.map(|folder| folder.path.join(step)) else { break };
            passed.extend(listing.position(&next));
            folder = listing.resolve(&next);
        }
    }
    (0..listing.len()).filter(|&position| is_reached[position]).collect()
}

/// Whether one of `patterns` matches `path` or a folder above it.
fn any_covers(patterns: &[Pattern], path: &Path) -> bool {
    let mut paths = path.ancestors().filter(|it| it.parent().is_some());
    paths.any(|path| patterns.iter().any(|pattern| pattern.matches(path)))
}

/// One value of `only` or `exclude`.
#[derive(Clone, Debug)]
enum Pattern {
    Path(PathBuf),
    Glob(GlobSet),
}

impl Pattern {
    /// A path that is listed is never taken for a glob.
    fn new(listing: &Listing, given: &Path) -> Result<Self, DownloadError> {
        let is_step = |step: &Component| !matches!(step, Component::CurDir | Component::RootDir);
        let path: PathBuf = given.components().filter(is_step).collect();
        match given.to_str().filter(|text| text.contains(WILDCARDS)) {
            Some(glob) if listing.position(&path).is_none() => Self::glob(glob),
            _ => Ok(Self::Path(path)),
        }
    }

    /// As when signing, a plain name matches at any depth.
    fn exclusion(listing: &Listing, given: &Path) -> Result<Self, DownloadError> {
        match given.to_str().filter(|text| !text.contains(WILDCARDS) && !text.contains('\\')) {
            Some(plain) => Self::glob(plain),
            None => Self::new(listing, given),
        }
    }

    fn glob(text: &str) -> Result<Self, DownloadError> {
        let compiled = globs(&[text.into()]);
        compiled.map(Self::Glob).map_err(|_| DownloadError::BadGlob { glob: text.into() })
    }

    fn matches(&self, path: &Path) -> bool {
        match self {
            Self::Path(own) => own == path,
            Self::Glob(glob) => glob.is_match(path),
        }
    }

    fn positions(&self, listing: &Listing) -> Vec<usize> {
        match self {
            Self::Path(path) => listing.position(path).into_iter().collect(),
            Self::Glob(_) => {
                (0..listing.len()).filter(|&at| self.matches(&listing.entry(at).path)).collect()
            }
        }
    }
}
