//! Downloading one version into a repository. It blocks between its awaits.

use std::collections::HashSet;
use std::fs::File;
use std::path::{Path, PathBuf};

use ndnseal_packet::Name;
use ndnseal_security::{Fault, Hash, Scheme, Tree, VerifiedManifest};
use ndnseal_store::{Area, StoredVersion};
use rayon::prelude::*;

use crate::content::{Choice, Selection};
use crate::download::{OldFile, OldFiles, PartialOutput, Plan};
use crate::error::Context;
use crate::output::{Scratch, hash_of};
use crate::repository::staging::{Staging, object_of};
use crate::repository::{Added, Repository};
use crate::seal::StoredSeal;
use crate::storage::AtomicFile;
use crate::{Client, DownloadError, DownloadOptions, Error, Report, Seal, Snapshot};

/// A download whose files become objects.
struct Import<'a> {
    repository: &'a Repository,
    client: &'a Client,
    snapshot: Snapshot,
    /// The stored version whose objects are the older copy.
    nearest: Option<Name>,
    staging: Staging,
}

/// The path of a file that a download will bring, and its hash if that is known.
type Awaited = (PathBuf, Option<Hash>);

/// Fetches and stores `manifest`'s version, with the stored version `nearest` as an older copy.
pub(super) async fn version(
    repository: &Repository,
    client: &Client,
    manifest: &VerifiedManifest,
    nearest: Option<Name>,
) -> Result<(Added, Report), Error> {
    let snapshot = Snapshot::open(client, manifest, None).await?;
    let staging = Staging::for_fetching(repository, manifest.name().prefix())?;
    staging.scratch.keep(true);
    let mut import = Import { repository, client, snapshot, nearest, staging };
    loop {
        let outcome = import.run().await;
        if outcome.is_ok() || !import.staging.should_retry() {
            // A full disk or a silent source can be put right. What has failed a check would fail again.
            let may_continue = |error: &Error| error.fault() != Fault::Verification;
            import.staging.scratch.keep(outcome.as_ref().is_err_and(may_continue));
            return outcome;
        }
    }
}

impl Import<'_> {
    async fn run(&mut self) -> Result<(Added, Report), Error> {
        let folder = self.staging.folder();
        let part =
            Scratch::claim(folder.join("part"), folder.join("resume"), self.repository.path())?;
        let manifest = self.snapshot.manifest().clone();
        // No object holds the signature of a segment, so such a version is fetched whole.
        let is_signed = manifest.segmentation().scheme() == Scheme::PerSegment;
        let (selection, files) = self.select(part.path(), is_signed)?;

        let mut report = Report { network: self.snapshot.spent, ..Report::default() };
        let mut seal = None;
        if is_signed || !files.is_empty() {
            (report, seal) = self.download(&part, selection, is_signed).await?;
        }
        let mut object = object_of(&manifest);
        for (path, id) in files {
            let hash = || File::open(&path).and_then(|file| hash_of(&file)).doing("read", &path);
            let id = id.map_or_else(hash, Ok)?;
            if !self.staging.has_object(&id) {
                self.staging.adopt(&path, Area::Objects, &id)?;
            }
            object = Some(id);
        }
        self.stage(object, seal)?;
        Ok((self.staging.commit(None)?.remove(0), report))
    }

    /// What to download to `part`, and the files that will then be there.
    fn select(&self, part: &Path, is_all_wanted: bool) -> Result<(Selection, Vec<Awaited>), Error> {
        let is_missing = |path: &Path, id: &Hash| {
            is_all_wanted
                || !(self.staging.has_object(id) || self.staging.adopt_if_intact(path, id))
        };
        let Some(listing) = self.snapshot.listing() else {
            let id = object_of(self.snapshot.manifest());
            let file = id.is_none_or(|id| is_missing(part, &id)).then(|| (part.into(), id));
            return Ok((self.snapshot.select(&DownloadOptions::default())?, Vec::from_iter(file)));
        };
        let mut seen = HashSet::new();
        let files = listing.iter().enumerate().filter(|(_, entry)| entry.size() > 0);
        let files =
            files.filter_map(|(at, entry)| Some((at, part.join(&entry.path), *entry.hash()?)));
        let files: Vec<_> = files.filter(|(.., id)| seen.insert(*id) || is_all_wanted).collect();
        let missing = files.into_par_iter().filter(|(_, path, id)| is_missing(path, id));
        let (positions, files): (Vec<_>, _) =
            missing.map(|(at, it, id)| (at, (it, Some(id)))).unzip();
        Ok((Selection::Paths(Choice::of_positions(listing.clone(), positions)), files))
    }

    /// Also returns the seal, if it holds signatures of segments.
    async fn download(
        &self,
        scratch: &Scratch,
        selection: Selection,
        is_signed: bool,
    ) -> Result<(Report, Option<Seal>), Error> {
        let options = DownloadOptions { save_seal: is_signed, ..DownloadOptions::default() };
        let old = self.nearest.as_ref().filter(|_| self.snapshot.plaintext.allows_reuse());
        let old =
            old.and_then(|name| self.repository.with_version(name, |it| self.old_files(it)).ok());
        let mut part = PartialOutput::open(scratch, &self.snapshot, selection, None)?;
        let old = old.flatten().unwrap_or_default();
        let plan = Plan::new(self.client, &self.snapshot, &mut part, old, &options).await?;
        let report = plan.execute(&mut part).await?;
        let mut seal = None;
        if is_signed {
            let path = self.staging.folder().join("seal");
            let file = AtomicFile::create(&path, 0o666)?;
            part.write_seal(&file, &path)?;
            file.replace()?;
            seal = Some(Seal::open(&path)?);
        }
        part.close().map(|()| (report, seal))
    }

    /// The objects of `version` that are local files. Their names are their hashes.
    fn old_files(&self, version: &StoredVersion) -> Result<OldFiles, Error> {
        let file = |id: &Hash, listed_as| {
            let path = self.repository.stored.store().local_path(&Area::Objects.key(id))?;
            Some(OldFile { len: path.metadata().ok()?.len(), path, hash: Some(*id), listed_as })
        };
        if let Some(id) = &version.file.object {
            return Ok(file(id, PathBuf::new()).into_iter().collect());
        }
        let listing = version.seal()?.listing()?;
        let entries = listing.iter().flat_map(|listing| listing.iter());
        Ok(entries.filter_map(|entry| file(entry.hash()?, entry.path.clone())).collect())
    }

    /// Stages the version, whose objects are at hand and must together give the signed root.
    fn stage(&mut self, object: Option<Hash>, seal: Option<Seal>) -> Result<(), Error> {
        let manifest = self.snapshot.manifest();
        let (content, object) = match self.snapshot.listing() {
            Some(listing) => (self.staging.directory(manifest, listing.clone()), None),
            None => {
                let id = object.expect("a file is downloaded unless its root names it");
                (self.staging.file(manifest, id), object)
            }
        };
        if let Some(seal) = seal.as_ref().and_then(Seal::as_file) {
            return self.staging.add_version(seal, object, &content.checksums(&())?);
        }
        let (leaves, checksums) = content.leaves_and_checksums(&())?;
        let tree = Tree::new(manifest.segmentation().scheme().tree_hash(), leaves);
        if tree.root() != manifest.root() {
            return Err(DownloadError::FalseRoot { name: manifest.name().as_name().clone() }.into());
        }
        let content = self.repository.as_source(content);
        let seal = StoredSeal::new((**manifest).clone(), manifest.chain(), tree, &content)?;
        self.staging.add_version(&seal, object, &checksums)
    }
}
