//! What a download is asked for, and what it reports.

use std::ops::{Range, RangeFrom, RangeFull};
use std::path::{Path, PathBuf};

use ndnseal_security::{Manifest, PrivateKey, Scheme};

use super::{Conflict, DownloadError, Order};
use crate::{Error, FetchStats, Progress};

/// What to fetch of a publication, and how. The default is all of it.
///
/// Wherever these are taken, `..`, a range of bytes or a path within a directory will also do.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct DownloadOptions {
    /// Only these bytes of the file, which in a directory is the one that `only` names. A range that
    /// ends past the end is cut, and one that starts past it refused.
    pub range: Option<Range<u64>>,
    /// Of a directory, only these paths or globs, and what is under them.
    pub only: Vec<PathBuf>,
    /// Whether it is enough that one of `only` matches something. By default each must.
    pub allow_unmatched: bool,
    /// Of a directory, not these paths or globs, nor what is under them. As in `.gitignore`, a
    /// pattern with no slash matches a name at any depth.
    pub exclude: Vec<PathBuf>,
    /// Of a directory, exactly this file, which is then written as a file and not in a folder.
    pub file: Option<PathBuf>,
    /// Whether only to find out what a download to a path would change and fetch.
    pub dry_run: bool,
    /// The order in which segments are asked for.
    pub order: Order,
    /// Whether an existing file, or for a directory an existing directory, is replaced whole.
    pub replace: bool,
    /// Whether a directory's paths join those of an existing folder. Files that it has already are
    /// not fetched, and `replace` then applies to each file that differs.
    pub add: bool,
    /// Whether to write `PATH.seal` too, so that the copy can be served as a mirror.
    pub save_seal: bool,
    /// Whether to create the path or bring it up to date. What is right already is neither fetched
    /// nor rewritten, and the user's own files are left alone.
    ///
    /// It replaces or removes only what a download wrote and nobody has changed. Anything else in
    /// its way is a [`Conflict`](crate::Conflict), and stops it before the first change.
    pub update: bool,
    /// Older copies, each a file or a folder. What they have, at any offset of any file, is not fetched.
    pub reuse: Vec<PathBuf>,
    /// A recipient's key, for an encrypted publication.
    pub decrypt: Option<PrivateKey>,
    /// Whether to take what there is so far of a live stream whose end has not been signed.
    pub allow_unfinished: bool,
    /// Whether to leave out a directory's symbolic links where the file system has none.
    pub allow_missing_links: bool,
    /// Told of each segment that is in place.
    pub progress: Progress,
}

impl DownloadOptions {
    /// Whether downloading `manifest` like this makes a folder, and not a file.
    ///
    /// A range of a directory is one of a file in it, and a mirror's ciphertext is a file too.
    pub fn makes_folder(&self, manifest: &Manifest) -> bool {
        let is_readable = manifest.recipients().is_none() || self.decrypt.is_some();
        manifest.listing_len().is_some()
            && is_readable
            && self.range.is_none()
            && self.file.is_none()
    }

    /// Whether these options leave out part of the content.
    pub fn is_selective(&self) -> bool {
        self.range.is_some() || self.has_patterns() || self.file.is_some()
    }

    fn has_patterns(&self) -> bool {
        !self.only.is_empty() || !self.exclude.is_empty()
    }

    /// Refuses what these options cannot mean for `manifest`, and encrypted content with no key.
    pub(crate) fn check(&self, manifest: &Manifest) -> Result<(), Error> {
        self.check_choices(manifest)?;
        if manifest.recipients().is_some() && self.decrypt.is_none() && !self.save_seal {
            return Err(Error::Encrypted(manifest.name().as_name().clone()));
        }
        Ok(())
    }

    /// As [`check`](Self::check), for content whose key is at hand.
    pub(super) fn check_choices(&self, manifest: &Manifest) -> Result<(), DownloadError> {
        let name = manifest.name().as_name().clone();
        let is_part = self.is_selective() || self.add || self.update;
        let is_unfinished = manifest.checkpoint().is_some_and(|checkpoint| !checkpoint.end);
        let is_per_segment = manifest.segmentation().scheme() == Scheme::PerSegment;
        Err(if (self.has_patterns() || self.file.is_some()) && manifest.listing_len().is_none() {
            DownloadError::NotADirectory { name }
        } else if let Some(path) = self.file.clone().filter(|_| self.has_patterns()) {
            DownloadError::PatternsInFile { path }
        } else if self.save_seal && is_part {
            DownloadError::SealOfPart { name }
        } else if self.save_seal && self.decrypt.is_some() {
            DownloadError::SealOfPlaintext { name }
        } else if self.save_seal && manifest.checkpoint().is_some() {
            DownloadError::SealOfStream { name }
        } else if is_unfinished && !self.allow_unfinished {
            DownloadError::NotEnded { name }
        } else if self.update && self.range.is_some() {
            DownloadError::UpdateOfRange
        } else if !self.reuse.is_empty() && manifest.recipients().is_some() {
            DownloadError::ReuseOfSecret { name }
        } else if !self.reuse.is_empty() && is_per_segment {
            DownloadError::ReuseWithoutProofs { name }
        } else {
            return Ok(());
        })
    }
}

impl From<&DownloadOptions> for DownloadOptions {
    fn from(options: &DownloadOptions) -> Self {
        options.clone()
    }
}

impl From<RangeFull> for DownloadOptions {
    fn from(_: RangeFull) -> Self {
        Self::default()
    }
}

impl From<Range<u64>> for DownloadOptions {
    fn from(range: Range<u64>) -> Self {
        Self { range: Some(range), ..Self::default() }
    }
}

impl From<RangeFrom<u64>> for DownloadOptions {
    fn from(range: RangeFrom<u64>) -> Self {
        (range.start..u64::MAX).into()
    }
}

impl From<&Path> for DownloadOptions {
    fn from(path: &Path) -> Self {
        Self { only: vec![path.into()], ..Self::default() }
    }
}

impl From<&str> for DownloadOptions {
    fn from(path: &str) -> Self {
        Path::new(path).into()
    }
}

/// How a download went.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// The bytes that the output holds.
    pub bytes: u64,
    /// What the network was asked for.
    pub network: FetchStats,
    /// Segments that an interrupted download had left, and that verified.
    pub segments_resumed: u64,
    /// Segments taken from an older copy.
    pub segments_reused: u64,
}

impl Report {
    pub(super) fn absorb(&mut self, other: Self) {
        self.bytes += other.bytes;
        self.network += other.network;
        self.segments_resumed += other.segments_resumed;
        self.segments_reused += other.segments_reused;
    }
}

/// How a download to a path went.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Saved {
    /// What was fetched.
    pub report: Report,
    /// Whether an update found nothing to change.
    pub was_current: bool,
    /// The files and links that an update or an addition put in a folder, by their paths within it.
    pub added: Vec<PathBuf>,
    /// Those that it replaced.
    pub changed: Vec<PathBuf>,
    /// Those that it removed, or moved aside.
    pub removed: Vec<PathBuf>,
    /// The files and folders that an update left alone, because no record says that a download wrote them.
    pub others: Vec<PathBuf>,
    /// Where `replace` put what it pushed out and did not delete.
    pub moved_aside: Option<PathBuf>,
    /// The symbolic links that were left out, as `allow_missing_links` permits.
    pub links_omitted: Vec<PathBuf>,
    /// After a dry run, the most content that the download would fetch, before any compression.
    pub bytes_to_fetch: u64,
    /// After a dry run, what would stop the download.
    pub conflicts: Vec<Conflict>,
}

impl From<Report> for Saved {
    fn from(report: Report) -> Self {
        Self { report, ..Self::default() }
    }
}
