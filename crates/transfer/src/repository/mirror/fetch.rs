//! Fetching one version into a repository.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{fs, io};

use ndnseal_packet::Name;
use ndnseal_security::{Hash, Scheme, VerifiedManifest};
use rayon::prelude::*;

use crate::repository::add::{object_of, store};
use crate::repository::layout::{Area, hash_of, remove};
use crate::repository::staging::Staging;
use crate::repository::version::Version;
use crate::repository::{Added, Repository};
use crate::seal::FileSeal;
use crate::storage::{FileContent, Source, folder_of, locked, tree_of};
use crate::unix::write::symlink;
use crate::{
    Client, DownloadError, DownloadOptions, Error, Listing, Progress, Publication, Report, Seal,
    blocking,
};

/// Fetches and stores `manifest`'s version, with the stored version `older` as an older copy.
pub(super) async fn version(
    repository: &Repository,
    client: &Client,
    manifest: &VerifiedManifest,
    older: Option<Name>,
) -> Result<(Added, Report), Error> {
    let has_proofs = manifest.segmentation().scheme() != Scheme::PerSegment;
    let shape = match manifest.listing_len() {
        _ if !has_proofs || manifest.recipients().is_some() => Shape::Whole,
        Some(_) => Shape::Directory(client.listing(manifest, ..).await?),
        None => Shape::File,
    };
    let repository = repository.clone();
    let owned = manifest.clone();
    let intake = blocking(move || Intake::new(repository, owned, shape, older)).await?;
    let content = intake.content.clone();
    let intake = Arc::new(Mutex::new(intake));

    let mut report = Report::default();
    loop {
        let planner = intake.clone();
        if let Some(options) = blocking(move || locked(&planner).prepare()).await? {
            report = client.download(manifest, &content, options).await?.report;
        }
        let storer = intake.clone();
        if let Some(added) = blocking(move || locked(&storer).finish()).await? {
            blocking(move || drop(intake)).await;
            return Ok((added, report));
        }
    }
}

/// The work on the disk, before and after the download. It blocks.
struct Intake {
    repository: Repository,
    manifest: VerifiedManifest,
    shape: Shape,
    older: Option<Name>,
    staging: Staging,
    /// Where the download goes.
    content: PathBuf,
    /// The files that the download is to bring, each with its hash if that is known.
    awaited: Vec<(PathBuf, Option<Hash>)>,
}

enum Shape {
    File,
    Directory(Listing),
    /// No older copy can supply the signature of a segment, or ciphertext under a new key.
    Whole,
}

impl Intake {
    fn new(
        repository: Repository,
        manifest: VerifiedManifest,
        shape: Shape,
        older: Option<Name>,
    ) -> Result<Self, Error> {
        let mut staging = Staging::for_fetching(&repository.layout, manifest.name().prefix())?;
        staging.is_worth_keeping = true;
        let content = staging.folder().join("content");
        Ok(Self { repository, manifest, shape, older, staging, content, awaited: Vec::new() })
    }

    /// What is to be downloaded, if anything.
    fn prepare(&mut self) -> Result<Option<DownloadOptions>, Error> {
        let mut options = DownloadOptions::default();
        self.awaited.clear();
        match &self.shape {
            Shape::Whole if self.downloaded().is_ok() => return Ok(None),
            Shape::Whole => options.save_seal = true,
            Shape::File => {
                let id = object_of(&self.manifest);
                if id.is_some_and(|id| self.is_at_hand(&id, &self.content)) {
                    return Ok(None);
                }
                self.awaited.push((self.content.clone(), id));
                self.offer_older(&mut options)?;
            }
            Shape::Directory(listing) => {
                let mut listed = HashSet::new();
                let files = listing.iter().filter(|entry| entry.size() > 0);
                let files = files.filter_map(|entry| Some((*entry.hash()?, entry.path)));
                let files: Vec<_> = files.filter(|(id, _)| listed.insert(*id)).collect();
                let files = files.into_par_iter();
                let missing = files.filter(|(id, it)| !self.is_at_hand(id, &self.content.join(it)));
                for (id, path) in missing.collect::<Vec<_>>() {
                    self.awaited.push((self.content.join(&path), Some(id)));
                    options.only.push(path);
                }
                if options.only.is_empty() {
                    return Ok(None);
                }
                self.offer_older(&mut options)?;
            }
        }
        remove(&self.content)?;
        Ok(Some(options))
    }

    /// Stores the version. `None` if a prune has taken files that were not downloaded.
    fn finish(&mut self) -> Result<Option<Added>, Error> {
        let outcome = match self.shape {
            Shape::Whole => (self.downloaded())
                .and_then(|it| store(&mut self.staging, &[it], &Progress::default(), &|_| Ok(()))),
            _ => self.stage().and_then(|()| self.staging.commit(&|_| Ok(()))),
        };
        if outcome.is_err() && self.staging.should_retry() {
            return Ok(None);
        }
        // A full disk can be put right. What has failed a check would only fail it again.
        self.staging.is_worth_keeping = matches!(outcome, Err(Error::Io(..)));
        Ok(outcome?.pop())
    }

    fn stage(&mut self) -> Result<(), Error> {
        let mut object = object_of(&self.manifest);
        for (path, id) in std::mem::take(&mut self.awaited) {
            let id = id.or_else(|| hash_of(&path)).ok_or_else(|| Error::Changed(path.clone()))?;
            if !self.staging.has_object(&id) {
                self.staging.adopt(&path, Area::Objects, &id)?;
            }
            object = Some(id);
        }
        if let Shape::Directory(listing) = &self.shape {
            let seal = self.seal(&self.staging.directory(listing.clone()))?;
            return self.staging.add_version(&seal, None);
        }
        let id = object.expect("a file is downloaded unless its root names it");
        let seal = self.seal(&FileContent::open(&self.staging.locator()(&id))?)?;
        self.staging.add_version(&seal, object)
    }

    /// A whole download with its seal, which an interrupted run may have left too.
    fn downloaded(&self) -> Result<Publication, Error> {
        let path = Seal::path_for(&self.content)?;
        let seal = Seal::open(&path)?;
        if seal.manifest().packet() != self.manifest.packet() {
            return Err(Error::Changed(path));
        }
        Publication::open(&self.content, seal)
    }

    /// Whether the object `id` is stored or staged, or is what an interrupted run left at `left`.
    fn is_at_hand(&self, id: &Hash, left: &Path) -> bool {
        let is_left = || !left.is_symlink() && hash_of(left) == Some(*id);
        self.staging.has_object(id)
            || is_left() && self.staging.adopt(left, Area::Objects, id).is_ok()
    }

    /// Has the download look in the files of the older version, as far as that can be read.
    fn offer_older(&self, options: &mut DownloadOptions) -> Result<(), Error> {
        let read = |version: Version| match version.object() {
            Some(object) => Ok((vec![object], None)),
            None => Ok((version.objects()?, version.seal()?.listing()?)),
        };
        let older = self.older.as_ref().and_then(|it| self.repository.with_version(it, read).ok());
        let Some((objects, listing)) = older.flatten() else { return Ok(()) };
        let path_of = |id: &Hash| self.repository.layout.path(Area::Objects, id);
        let mut objects = HashSet::<Hash>::from_iter(objects);
        objects.retain(|id| path_of(id).is_file());

        // What has kept its place is found without hints, if the download knows where to look.
        if let Some(listing) = listing {
            let folder = self.staging.folder().join("older");
            remove(&folder)?;
            for entry in options.only.iter().filter_map(|path| listing.find(path)) {
                let Some(id) = entry.hash().filter(|id| objects.contains(*id)) else { continue };
                if link(&path_of(id), &folder.join(&entry.path)).is_ok() {
                    objects.remove(id);
                    options.reuse = vec![folder.clone()];
                }
            }
        } else if options.only.is_empty() {
            options.reuse = objects.drain().map(|id| path_of(&id)).collect();
        }
        options.reuse.extend(objects.iter().map(path_of));
        Ok(())
    }

    /// The seal of `content`, which was put together from objects and must give the signed root.
    fn seal(&self, content: &dyn Source) -> Result<Seal, Error> {
        let tree = tree_of(self.manifest.segmentation(), content, &Progress::default())?;
        if tree.root() != self.manifest.root() {
            let name = self.manifest.name().as_name().clone();
            return Err(DownloadError::FalseRoot { name }.into());
        }
        Ok(FileSeal::new((*self.manifest).clone(), self.manifest.chain(), tree, content)?.into())
    }
}

fn link(target: &Path, path: &Path) -> io::Result<()> {
    fs::create_dir_all(folder_of(path))?;
    symlink(target.canonicalize()?, path)
}
