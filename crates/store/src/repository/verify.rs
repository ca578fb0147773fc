//! Checking all that a repository holds.

use std::collections::HashSet;
use std::ops::Range;

use bytes::Bytes;
use ndnseal_format::index::{Item, Kind};
use ndnseal_format::version::encode_paths;
use ndnseal_packet::Name;
use ndnseal_security::{PublicationName, Run, Scheme, Timestamp, Trust, VerifiedManifest};
use rayon::prelude::*;

use super::{Content, Judge, Monitor, Repository, RepositoryError, Result, StoredVersion, View};
use crate::layout::{Area, INDEX};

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
        monitor: &dyn Monitor,
        mut report: impl FnMut(&PublicationName, Result<()>),
    ) -> Result<()> {
        let items = self.read(|view| view.under(Kind::Version, prefix))?;
        if items.is_empty() && !prefix.is_empty() {
            return Err(RepositoryError::NotStored { name: prefix.clone() });
        }
        for item in items {
            let name = PublicationName::new(item.key.name.clone(), item.key.number);
            let name = name.map_err(|_| self.damaged_index())?;
            let outcome = self.check_version(&item, trust, monitor);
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
        monitor: &dyn Monitor,
    ) -> Result<()> {
        let version = self.read(|view| self.check_listed(view, item))?;
        let content = version.check_content(monitor)?;
        let Some((trust, at)) = trust else { return Ok(()) };
        let judge =
            |view: &View| Judge::new(view, trust, at).standing(version.head()).into_result();
        version.check_signatures(&self.read(judge)?, &content, monitor)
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
    /// The content, once each object has its hash, and the version's file is the one that they give.
    fn check_content(&self, monitor: &dyn Monitor) -> Result<Content> {
        let seal = self.seal()?;
        let content = self.content(&seal)?;
        let manifest = &self.head().manifest;
        // The leaves alone vouch for an object that is named by the root of their BLAKE3 tree.
        let is_blake3 = manifest.segmentation().scheme() != Scheme::Sha256Merkle;
        let root = self.file.object.filter(|id| is_blake3 && id == manifest.root());
        let objects = HashSet::<_>::from_iter(content.objects());
        let others = objects.par_iter().filter(|&&id| Some(id) != root);
        others.try_for_each(|id| self.check_intact(Area::Objects, id))?;

        let (leaves, sums) = content.leaves_and_checksums(monitor)?;
        let has_leaves = leaves == seal.tree.layer(0);
        let len = manifest.segmentation().length();
        if let Some(id) = self.file.object
            && (!has_leaves || !self.read(Area::Objects, &id, len..len + 1)?.is_empty())
        {
            return Err(self.damaged(Area::Objects, &id));
        }
        let after_seal = self.file.seal_range().end..self.file.file_len() + 1;
        let is_derived = has_leaves
            && self.head().pages == seal.head().pages
            && self.read(Area::Versions, &self.id, after_seal)?
                == [encode_paths(&seal.tree), sums].concat();
        if is_derived { Ok(content) } else { Err(self.damaged(Area::Versions, &self.id)) }
    }

    /// Under `per-segment`, a version that passes must also be fit to serve.
    fn check_signatures(
        &self,
        manifest: &VerifiedManifest,
        content: &Content,
        monitor: &dyn Monitor,
    ) -> Result<()> {
        let Some(table) = self.file.layout().signatures() else { return Ok(()) };
        let damaged = || self.damaged(Area::Versions, &self.id);
        let verify = |segments: Range<u64>, bytes: &[u8]| {
            let slots = self.read(Area::Versions, &self.id, table.bytes_of(segments.clone()))?;
            let proofs =
                self.file.proofs(segments.clone(), [&slots, &[]]).map_err(|_| damaged())?;
            let content = Bytes::copy_from_slice(bytes);
            let run = Run { first: segments.start, content, proofs: proofs.into_iter().collect() };
            let verdicts = manifest.verifier().verify_run(run);
            if verdicts.iter().all(Result::is_ok) { Ok(()) } else { Err(damaged()) }
        };
        content.for_each_block(0, monitor, verify, drop)
    }
}
