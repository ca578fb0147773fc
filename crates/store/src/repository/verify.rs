//! Checking all that a repository holds.

use std::collections::HashSet;

use bytes::Bytes;
use ndnseal_files::Progress;
use ndnseal_format::index::{Item, Kind};
use ndnseal_format::version::{Storage, encode_paths};
use ndnseal_packet::Name;
use ndnseal_security::{Hash, PublicationName, Run, Timestamp, Trust, VerifiedManifest};
use rayon::prelude::*;

use super::digest::{DigestBlock, blocks, map_blocks};
use super::{
    CheckedFiles, Content, Digester, File, Judge, Repository, RepositoryError, Result, Standing,
    StoredVersion, View,
};
use crate::extent::len;
use crate::layout::{Area, INDEX};

/// Blocks that are remembered as checked: those of 256 GiB, in some 64 MiB.
const MAX_CHECKED_BLOCKS: usize = 1 << 20;

/// What one run has found right, so that it reads once what versions share.
#[derive(Default)]
struct Checked {
    files: HashSet<File>,
    /// For each block, a hash of its place, its extents, and the digest that they were found to give.
    blocks: HashSet<Hash>,
    listed: CheckedFiles,
}

impl Repository {
    /// Checks every byte of every version under `prefix`, and tells `report` of each.
    ///
    /// With `trust` it also checks their signatures, as of that time and against the stored
    /// revocation lists. Without, it finds damage but not forgery. It fails only if the index
    /// cannot be read, or has nothing under a `prefix` other than `/`.
    pub fn verify(
        &self,
        prefix: &Name,
        trust: Option<(&Trust, Timestamp)>,
        progress: &Progress,
        mut report: impl FnMut(&PublicationName, Result<()>),
    ) -> Result<()> {
        let items = self.read(|view| view.under(Kind::Version, prefix))?;
        if items.is_empty() && !prefix.is_empty() {
            return Err(RepositoryError::NotStored { name: prefix.clone() });
        }
        let mut checked = Checked::default();
        for item in items {
            let name = PublicationName::new(item.key.name.clone(), item.key.number);
            let name = name.map_err(|_| self.damaged_index())?;
            let outcome = self.check_version(&item, trust, &mut checked, progress);
            // One that was removed meanwhile is no concern of ours.
            if outcome.is_ok() || self.read(|view| view.get(&item.key))?.as_ref() == Some(&item) {
                report(&name, outcome);
            }
        }
        Ok(())
    }

    fn check_version(
        &self,
        item: &Item,
        trust: Option<(&Trust, Timestamp)>,
        checked: &mut Checked,
        progress: &Progress,
    ) -> Result<()> {
        let version = self.read(|view| self.check_listed(view, item))?;
        let content = version.check_content(checked, progress)?;
        let Some((trust, at)) = trust else { return Ok(()) };
        let judge = |view: &View| {
            let judge = Judge::new(view, trust, at).ignoring_withdrawals();
            match judge.standing(version.head()) {
                // Moving to a new key leaves these behind, and no consumer asks for them.
                Standing::Revoked(_) | Standing::OutOfDate(_) if judge.is_restated(&version) => {
                    Ok(None)
                }
                standing => standing.into_result().map(Some),
            }
        };
        let Some(manifest) = self.read(judge)? else { return Ok(()) };
        version.check_signatures(&manifest, &content, progress)
    }

    /// The version of `item`, once its file and its certificates are intact and rightly listed.
    fn check_listed(&self, view: &View, item: &Item) -> Result<StoredVersion> {
        let version = view.version(item)?;
        version.check_intact(Area::Versions, &item.id)?;
        for certificate in &version.head().chain {
            view.check_certificate(&version, certificate)?;
        }
        if version.item() == *item { Ok(version) } else { Err(self.damaged_index()) }
    }

    fn damaged_index(&self) -> RepositoryError {
        RepositoryError::DamagedIndex { path: self.store.describe(INDEX).into() }
    }
}

impl StoredVersion {
    /// The content, once each of its files has its hash, and the version's file is the one that they give.
    fn check_content(&self, checked: &mut Checked, progress: &Progress) -> Result<Content> {
        let mut files = self.objects()?;
        files.retain(|file| !checked.files.contains(file));
        files.par_iter().try_for_each(|(area, id)| self.check_intact(*area, id))?;
        checked.files.extend(files);

        let content = self.content()?;
        let seal = self.seal_reader(&content).read()?;
        let stored = self.digest(&seal)?;
        let segmentation = *self.head().manifest.segmentation();
        let height = self.file.layout().height();
        let claim = |block: &DigestBlock| -> Hash {
            let (nodes, sums) = block.part_of(&stored);
            let mut hasher = blake3::Hasher::new();
            hasher.update(&[
                segmentation.scheme() as u8,
                height as u8,
                u8::from(segmentation.segments() == 1),
            ]);
            let extents = content.extents(block.bytes.clone());
            let counts = segmentation.segment_size() as u64..extents.len() as u64;
            let ranges = extents.iter().flat_map(|it| [&it.content, &it.stored]);
            for range in [&counts, &block.bytes].into_iter().chain(ranges) {
                hasher.update(&range.start.to_be_bytes()).update(&range.end.to_be_bytes());
            }
            for extent in extents {
                hasher.update(&[extent.file.0 as u8]).update(&extent.file.1);
            }
            hasher.update(nodes.as_flattened()).update(sums).finalize().into()
        };
        let mut digester = Digester::new(&segmentation, height);
        let mut unchecked = Vec::new();
        for block in blocks(segmentation, height, 0) {
            match claim(&block) {
                claim if checked.blocks.contains(&claim) => digester.copy(&block, &stored),
                claim => unchecked.push(claim),
            }
        }
        let paths = self.file.seal_range().end..self.file.checksums().start;
        let is_derived = digester.finish(&content, progress)?.is_some_and(|found| found == stored)
            && self.head().pages == seal.head().pages
            && self.read(Area::Versions, &self.id, paths)? == encode_paths(&seal.tree)
            && self.has_its_files();
        if !is_derived {
            return Err(self.damaged_file());
        }
        if checked.blocks.len() > MAX_CHECKED_BLOCKS {
            checked.blocks.clear();
        }
        checked.blocks.extend(unchecked);

        // In format 1 each file is the object that its hash names, which has been checked.
        if self.file.storage != Storage::Files
            && let Some(listing) = seal.listing().map_err(|_| self.damaged_file())?
            && let Some(path) = checked.listed.find_false(&content, &listing, progress)?
        {
            let name = self.head().manifest.name().as_name().clone();
            return Err(RepositoryError::FalseHash { name, path });
        }
        Ok(content)
    }

    /// Under `per-segment`, a version that passes must also be fit to serve.
    fn check_signatures(
        &self,
        manifest: &VerifiedManifest,
        content: &Content,
        progress: &Progress,
    ) -> Result<()> {
        let Some(table) = self.file.layout().signatures() else { return Ok(()) };
        let damaged = || self.damaged_file();
        let segmentation = *manifest.segmentation();
        let verify = |block: &DigestBlock, bytes: &[u8]| {
            let segments = block.segments.clone();
            let bytes = &bytes[..len(&segmentation.bytes_of(segments.clone())) as usize];
            let slots = self.read(Area::Versions, &self.id, table.bytes_of(segments.clone()))?;
            let proofs =
                self.file.proofs(segments.clone(), [&slots, &[]]).map_err(|_| damaged())?;
            let content = Bytes::copy_from_slice(bytes);
            let run = Run { first: segments.start, content, proofs: proofs.into_iter().collect() };
            let verdicts = manifest.verifier().verify_run(run);
            if verdicts.iter().all(Result::is_ok) { Ok(()) } else { Err(damaged()) }
        };
        let all: Vec<_> = blocks(segmentation, 0, 0).collect();
        map_blocks(content, &all, progress, verify)?.map(drop).ok_or_else(damaged)
    }
}
