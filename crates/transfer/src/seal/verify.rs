//! Checking a copy on disk against its seal.

use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};

use ndnseal_security::{Manifest, Timestamp, Trust, VerifiedManifest};

use super::{DAMAGED, Seal, bad};
use crate::directory::{self, DirectoryContent};
use crate::storage::{FileContent, Source, Wait, for_each_leaf, par_blocks};
use crate::{Error, Progress};

/// How a copy differs from what was signed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Damage {
    /// A file's size and the signed size, if they differ.
    pub size: Option<(u64, u64)>,
    /// The bytes of a file that are wrong, missing or extra, rounded out to segments.
    pub ranges: Vec<Range<u64>>,
    /// Paths of a directory whose content, kind or executable bit differs.
    pub changed: Vec<PathBuf>,
    /// Paths that are listed and not there.
    pub missing: Vec<PathBuf>,
    /// Paths that are there and neither listed nor excluded.
    pub extra: Vec<PathBuf>,
}

impl Damage {
    pub(crate) fn add_range(&mut self, bytes: Range<u64>) {
        match self.ranges.last_mut() {
            Some(last) if last.end >= bytes.start => last.end = last.end.max(bytes.end),
            _ => self.ranges.push(bytes),
        }
    }

    pub(crate) fn into_result(self, path: &Path) -> Result<(), Error> {
        if self == Self::default() {
            Ok(())
        } else {
            Err(Error::Damaged(path.into(), Box::new(self)))
        }
    }
}

impl fmt::Display for Damage {
    /// One line, with the first few of each kind.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn some<T>(label: &str, items: &[T], show: impl Fn(&T) -> String) -> Option<String> {
            const SHOWN: usize = 5;
            let more = if items.len() > SHOWN {
                format!(" and {} more", items.len() - SHOWN)
            } else {
                String::new()
            };
            let shown: Vec<_> = items.iter().take(SHOWN).map(show).collect();
            (!items.is_empty()).then(|| format!("{label} {}{more}", shown.join(", ")))
        }
        let path = |path: &PathBuf| format!("{path:?}");
        let parts = [
            self.size.map(|(found, signed)| format!("it has {found} bytes, not {signed}")),
            some("damaged bytes", &self.ranges, |range| {
                format!("{}-{}", range.start, range.end.saturating_sub(1))
            }),
            some("changed", &self.changed, path),
            some("missing", &self.missing, path),
            some("extra", &self.extra, path),
        ];
        f.write_str(&parts.into_iter().flatten().collect::<Vec<_>>().join("; "))
    }
}

impl Seal {
    /// Checks that the seal is trusted as of time `at`, and that `path` is exactly what it covers.
    ///
    /// If it is not, [`Error::Damaged`] says where it differs.
    pub fn verify(
        &self,
        path: &Path,
        trust: &Trust,
        at: Timestamp,
        progress: &Progress,
    ) -> Result<VerifiedManifest, Error> {
        let manifest = self.manifest();
        let pages: Vec<_> =
            (0..manifest.page_count()).filter_map(|index| self.page(index)).collect();
        let manifest = trust.verify(&manifest, &self.chain(), &pages, at)?;
        let content: Box<dyn Source> = if let Some(listing) = self.listing()? {
            directory::compare(path, &listing, progress)?.into_result(path)?;
            Box::new(DirectoryContent::new(path, listing))
        } else {
            let file = FileContent::open(path)?;
            self.compare(&manifest, &file, progress)?.into_result(path)?;
            Box::new(file)
        };
        self.verify_signatures(&manifest, &*content, progress)?;
        content.check_unchanged()?;
        Ok(manifest)
    }

    /// How `file` differs from what `manifest` covers.
    fn compare(
        &self,
        manifest: &Manifest,
        file: &FileContent,
        progress: &Progress,
    ) -> Result<Damage, Error> {
        let found = file.len()?;
        let signed = manifest.segmentation().length();
        let mut damage = self.compare_segments(manifest, file, found, progress)?;
        if found != signed {
            damage.size = Some((found, signed));
        }
        if found > signed {
            damage.add_range(signed..found);
        }
        Ok(damage)
    }

    /// The segments of `manifest` that are wrong or missing in `content`, which has `len` bytes.
    pub(crate) fn compare_segments(
        &self,
        manifest: &Manifest,
        content: &dyn Source,
        len: u64,
        progress: &Progress,
    ) -> Result<Damage, Error> {
        let segmentation = manifest.segmentation();
        let read = |block, buffer: &mut [u8]| {
            content.read_at(segmentation.bytes_of(block).start, buffer).map(drop)
        };
        let mut damage = Damage::default();
        let mut index = 0;
        for_each_leaf(segmentation, progress, read, |leaf| {
            let bytes = segmentation.bytes_of(index..index + 1);
            if bytes.end > len || leaf != self.leaf(manifest, index) {
                damage.add_range(bytes);
            }
            index += 1;
        })?;
        Ok(damage)
    }

    /// Under `per-segment`, a seal that passes must also be fit to serve.
    fn verify_signatures(
        &self,
        manifest: &VerifiedManifest,
        content: &dyn Source,
        progress: &Progress,
    ) -> Result<(), Error> {
        let Some(signatures) = self.as_file().and_then(|seal| seal.signature_source()) else {
            return Ok(());
        };
        let segmentation = manifest.segmentation();
        let verify = |block: Range<u64>, buffer: &mut Vec<u8>| {
            let (mut verifier, mut value) = (manifest.verifier(), Vec::new());
            block.into_iter().try_for_each(|index| {
                content.read_exactly(segmentation.bytes_of(index..index + 1), buffer)?;
                self.signature_value(manifest, index, Wait::Allowed, &mut value)?;
                verifier
                    .verify(manifest.segment(index, buffer, &value))
                    .map(drop)
                    .map_err(|_| bad(signatures, DAMAGED))
            })
        };
        par_blocks(segmentation, progress, verify, Ok)
    }
}
