//! Checking a copy on disk against its seal.

use std::ops::Range;
use std::path::{Path, PathBuf};

use ndnseal_security::{Manifest, Timestamp, Trust, VerifiedManifest};

use super::{DAMAGED, Seal, bad};
use crate::directory::{self, DirectoryContent};
use crate::reader::{ContentReader, FileContent, for_each_leaf, par_blocks};
use crate::{ContentError, Damage, EntryKind, Progress};

impl Seal {
    /// The content at `path`, unless it differs from what `manifest` covers. All of it is hashed.
    ///
    /// An added path is a difference, unless a signed exclusion matches it and `allow_excluded` is set.
    pub(crate) fn check_copy(
        &self,
        manifest: &Manifest,
        path: &Path,
        allow_excluded: bool,
        progress: &Progress,
    ) -> Result<Box<dyn ContentReader>, ContentError> {
        let Some(listing) = self.listing()? else {
            let file = FileContent::open(path)?;
            self.compare(manifest, &file, progress)?.into_result(path)?;
            return Ok(Box::new(file));
        };
        let content = DirectoryContent::as_signed(path, listing);
        self.check_directory(manifest, &content, allow_excluded, progress)?;
        Ok(Box::new(content))
    }

    /// Checks only that the seal is trusted as of time `at`, and reads no content.
    pub fn verify_manifest(
        &self,
        trust: &Trust,
        at: Timestamp,
    ) -> Result<VerifiedManifest, ContentError> {
        let head = self.head();
        Ok(trust.verify(&head.manifest, &head.chain, &head.pages, at)?)
    }

    /// What the signed exclusions hide in the directory at `path`, and `allow_excluded`
    /// therefore leaves unchecked: files, links and empty folders, in the order of a listing.
    ///
    /// Past 100,000 of them, a hidden folder is named in place of what it holds.
    pub fn excluded_paths(&self, path: &Path) -> Result<Vec<PathBuf>, ContentError> {
        let Some(listing) = self.listing()?.filter(|listing| !listing.excludes().is_empty()) else {
            return Ok(Vec::new());
        };
        let is_listed_folder =
            |path: &Path| listing.find(path).is_some_and(|entry| entry.kind == EntryKind::Folder);
        directory::scan::hidden(path, listing.excludes(), is_listed_folder)
    }

    /// A directory must match both the signed tree and the listing's file hashes.
    fn check_directory(
        &self,
        manifest: &Manifest,
        content: &DirectoryContent,
        allow_excluded: bool,
        progress: &Progress,
    ) -> Result<(), ContentError> {
        self.as_file().map_or(Ok(()), |seal| seal.learn_all(content, progress))?;
        let mut index = 0;
        let mut matches_tree = true;
        let ignored = if allow_excluded { content.listing().excludes() } else { &[] };
        let damage =
            directory::compare(content, ignored, manifest.segmentation(), progress, |leaf| {
                matches_tree &= Some(leaf) == self.leaf(manifest, index);
                index += 1;
            })?;
        // Differences that leave every byte of the content as it is cannot explain a wrong leaf.
        let has_listed_bytes = damage.missing.is_empty() && damage.changed == damage.executable;
        if has_listed_bytes && !matches_tree {
            return Err(ContentError::ListingContradictsTree { path: content.path().into() });
        }
        damage.into_result(content.path())
    }

    /// How `file` differs from what `manifest` covers.
    fn compare(
        &self,
        manifest: &Manifest,
        file: &FileContent,
        progress: &Progress,
    ) -> Result<Damage, ContentError> {
        let found = file.size()?;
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
        content: &dyn ContentReader,
        len: u64,
        progress: &Progress,
    ) -> Result<Damage, ContentError> {
        let segmentation = manifest.segmentation();
        let read = |block, buffer: &mut [u8]| {
            content.read_at(segmentation.bytes_of(block).start, buffer).map(drop)
        };
        self.as_file().map_or(Ok(()), |seal| seal.learn_all(content, progress))?;
        let mut damage = Damage::default();
        let mut index = 0;
        for_each_leaf(segmentation, progress, read, |leaf| {
            let bytes = segmentation.bytes_of(index..index + 1);
            if bytes.end > len || Some(leaf) != self.leaf(manifest, index) {
                damage.add_range(bytes);
            }
            index += 1;
        })?;
        Ok(damage)
    }

    /// Under `per-segment`, a seal that passes must also be fit to serve.
    pub(crate) fn verify_signatures(
        &self,
        manifest: &VerifiedManifest,
        content: &dyn ContentReader,
        progress: &Progress,
    ) -> Result<(), ContentError> {
        let Some(signatures) = self.as_file().and_then(|seal| seal.signature_source()) else {
            return Ok(());
        };
        let verify = |block: Range<u64>| {
            let verdicts = manifest.verifier().verify_run(self.read_run(manifest, content, block)?);
            if verdicts.iter().all(Result::is_ok) { Ok(()) } else { Err(bad(signatures, DAMAGED)) }
        };
        par_blocks(manifest.segmentation(), progress, verify, Ok)
    }
}

impl Damage {
    #[doc(hidden)]
    pub fn into_result(self, path: &Path) -> Result<(), ContentError> {
        if self == Self::default() {
            Ok(())
        } else {
            Err(ContentError::Damaged(path.into(), Box::new(self)))
        }
    }
}
