//! Copying publications into a repository.

use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};

use ndnseal_packet::Name;
use ndnseal_security::{Hash, Manifest, PublicationName, Scheme, Signer};
use rayon::prelude::*;

use super::admission::Admission;
use super::index::Index;
use super::layout::{Area, remove};
use super::staging::{Admit, Staging};
use super::{Repository, RepositoryError};
use crate::error::Context;
use crate::storage::{FileContent, Source, len};
use crate::{Damage, Error, Listing, Progress, Publication, PublishError, PublishOptions, Seal};

/// Copied at once: still in the L2 cache when it is hashed and written.
const BLOCK_LEN: u64 = 256 << 10;

/// A version that has been stored.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Added {
    /// Its manifest.
    pub manifest: Manifest,
    /// False if the repository had it already. Any of its files that were damaged are then mended.
    pub is_new: bool,
    /// The bytes of content that no stored version had.
    pub bytes_stored: u64,
}

impl Repository {
    /// Copies `publications` in, checking every byte against its seal. All appear at once, or none.
    ///
    /// It refuses a live stream, a revoked signer, a list that omits a stored revocation, and unless
    /// it is [`allowing`](Self::allowing) them, other versions that consumers would not get.
    /// The [type's example](Self) shows its use.
    pub fn add(
        &self,
        publications: &[Publication],
        progress: &Progress,
    ) -> Result<Vec<Added>, Error> {
        let mut admission = Admission::default();
        for publication in publications {
            admission.push(publication)?;
        }
        let admit = |index: &Index| self.admit(index, &admission);
        Index::consult(&self.layout, admit)?;
        Staging::clear_abandoned(&self.layout)?;
        store(&mut Staging::for_adding(&self.layout)?, publications, progress, &admit)
    }

    /// Signs each file or directory under its name, as [`Publication::sign`] does, and adds them.
    ///
    /// Nothing is written beside them, so the options' `seal` is not used.
    ///
    /// ```
    #[doc = include_str!("doc_setup.txt")]
    /// let notes = folder.path().join("notes");
    /// std::fs::write(&notes, "hello")?;
    /// let added = repository.sign(&[(notes, "/lab/notes".parse()?)], &signer, &Default::default())?;
    /// assert_eq!(added[0].bytes_stored, 5);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn sign(
        &self,
        sources: &[(PathBuf, Name)],
        signer: &Signer,
        options: &PublishOptions,
    ) -> Result<Vec<Added>, Error> {
        if let Some(key) = options.key_file.as_ref().filter(|key| self.holds_path(key)) {
            return Err(RepositoryError::KeyInside { path: key.clone() }.into());
        }
        let chains =
            [signer.chain(), &options.sign.recipients, &options.recipient_issuers].concat();
        let identities = chains.iter().map(|it| it.identity());
        let identities = identities.flat_map(|it| (0..=it.len()).map(|depth| it.prefix(depth)));
        let trust = Index::consult(&self.layout, |index| {
            self.with_lists(index, &options.trust, identities.clone())?.complete()
        })?;
        let mut options = PublishOptions { trust, ..options.clone() };
        Staging::clear_abandoned(&self.layout)?;
        let mut staging = Staging::for_adding(&self.layout)?;
        loop {
            let mut admission = Admission::default();
            let outcome = sources.iter().try_for_each(|(path, name)| {
                options.previous = self.current_seal(name);
                let publication =
                    Publication::sign_aside(path, name, signer, &options, self.path())?;
                admission.push(&publication)?;
                stage(&mut staging, &publication, &options.progress).map_err(|error| match error {
                    Error::Damaged(..) => Error::Changed(path.clone()),
                    other => other,
                })
            });
            let outcome = outcome.and_then(|()| staging.commit(&|it| self.admit(it, &admission)));
            if outcome.is_ok() || !staging.should_retry() {
                return outcome;
            }
        }
    }

    /// Adds what a client has verified, whatever its place among the stored versions.
    pub(super) fn add_verified(&self, publications: &[Publication]) -> Result<Vec<Added>, Error> {
        let mut staging = Staging::for_adding(&self.layout)?;
        store(&mut staging, publications, &Progress::default(), &|_| Ok(()))
    }

    /// The seal that consumers of `name` get now. A damaged one counts as none, so that a new
    /// version can take its place.
    fn current_seal(&self, name: &Name) -> Option<Seal> {
        let prefix = PublicationName::parse(name).map_or(name.clone(), |it| it.prefix().clone());
        let head = self.offered_head(&prefix).ok()??;
        self.with_version(head.manifest.name().as_name(), |version| version.seal()).ok()?
    }

    fn holds_path(&self, path: &Path) -> bool {
        let real = path.canonicalize().ok().zip(self.path().canonicalize().ok());
        real.is_some_and(|(path, root)| path.starts_with(root))
    }
}

/// Stages `publications`, and commits them.
pub(super) fn store(
    staging: &mut Staging,
    publications: &[Publication],
    progress: &Progress,
    admit: Admit,
) -> Result<Vec<Added>, Error> {
    loop {
        let outcome = publications.iter().try_for_each(|it| stage(staging, it, progress));
        let outcome = outcome.and_then(|()| staging.commit(admit));
        if outcome.is_ok() || !staging.should_retry() {
            return outcome;
        }
    }
}

fn stage(
    staging: &mut Staging,
    publication: &Publication,
    progress: &Progress,
) -> Result<(), Error> {
    let seal = publication.seal();
    progress.start(seal.manifest().segmentation().length());
    let copier = Copier { staging, source: publication.content(), progress };
    let object = match seal.listing()? {
        Some(listing) => copier.directory(seal, listing).map(|()| None)?,
        None => Some(copier.file(seal)?),
    };
    staging.add_version(seal, object)
}

/// The id of the object that holds all that `manifest` covers, where its root says.
pub(super) fn object_of(manifest: &Manifest) -> Option<Hash> {
    (manifest.segmentation().scheme() != Scheme::Sha256Merkle).then(|| *manifest.root())
}

/// Copies content to objects. It is the copy that is checked, so a changing source cannot spoil it.
struct Copier<'a> {
    staging: &'a Staging,
    source: &'a dyn Source,
    progress: &'a Progress,
}

impl Copier<'_> {
    fn file(&self, seal: &Seal) -> Result<Hash, Error> {
        let manifest = seal.manifest();
        let length = manifest.segmentation().length();
        let expected = object_of(&manifest);
        let id = self.copy(0..length, expected.as_ref())?;
        if expected == Some(id) {
            return Ok(id);
        }
        let compare = |content| seal.compare_segments(&manifest, content, length, self.progress);
        let path = self.source.path();
        if expected.is_some() {
            compare(self.source)?.into_result(path)?;
            return Err(Error::Changed(path.into()));
        }
        compare(&FileContent::open(&self.staging.locator()(&id))?)?.into_result(path)?;
        Ok(id)
    }

    fn directory(&self, seal: &Seal, listing: Listing) -> Result<(), Error> {
        let path = self.source.path();
        let changed = (0..listing.len()).into_par_iter().map(|position| {
            let entry = listing.entry(position);
            let Some(listed) = entry.hash() else { return Ok(None) };
            let found = match entry.size() {
                0 => blake3::hash(&[]).into(),
                _ => self.copy(entry.bytes.clone(), Some(listed))?,
            };
            Ok((found != *listed).then(|| entry.path.clone()))
        });
        let changed = changed.filter_map(Result::transpose).collect::<Result<_, Error>>()?;
        Damage { changed, ..Damage::default() }.into_result(path)?;

        let content = self.staging.directory(listing);
        let damage =
            seal.compare_segments(&seal.manifest(), &content, content.len(), self.progress)?;
        if !damage.ranges.is_empty() {
            return Err(PublishError::ListingContradictsTree { path: path.into() }.into());
        }
        Ok(())
    }

    /// Returns the hash of `bytes` of the source, and stages them unless they are at hand.
    ///
    /// They are read even then: who has edited a file and not signed it again must be told.
    fn copy(&self, bytes: Range<u64>, expected: Option<&Hash>) -> Result<Hash, Error> {
        let is_at_hand = expected.is_some_and(|id| self.staging.has_object(id));
        let mut draft = if is_at_hand { None } else { Some(self.staging.draft()?) };
        let mut hasher = blake3::Hasher::new();
        let mut buffer = Vec::new();
        for start in bytes.clone().step_by(BLOCK_LEN as usize) {
            self.progress.check()?;
            buffer.resize(len(&(start..bytes.end.min(start + BLOCK_LEN))), 0);
            self.source.read_at(start, &mut buffer)?;
            hasher.update(&buffer);
            if let Some((file, _)) = &mut draft {
                file.write_all(&buffer).doing("write in", self.staging.folder())?;
            }
            self.progress.advance(buffer.len());
        }
        let id = hasher.finalize().into();
        match draft.map(|(_, path)| path) {
            Some(path) if expected.is_none() && self.staging.has_object(&id) => remove(&path)?,
            Some(path) => self.staging.adopt(&path, Area::Objects, &id)?,
            None => {}
        }
        Ok(id)
    }
}
