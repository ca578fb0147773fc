//! Copying publications into a repository.

use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};

use ndnseal_packet::Name;
use ndnseal_security::{Hash, PublicationName, Releases, RevocationList, Signer, Statement, Trust};
use ndnseal_store::{Admission, Area, Content, View};
use rayon::prelude::*;

use super::staging::{Staging, object_of};
use super::{Added, Repository, RepositoryError};
use crate::error::Context;
use crate::seal::StoredSeal;
use crate::storage::{ContentReader, len};
use crate::{
    Damage, Error, Listing, Memory, Progress, Publication, PublishError, PublishOptions, Seal,
};

/// Copied at once: still in the L2 cache when it is hashed and written.
const BLOCK_LEN: u64 = 256 << 10;

impl Repository {
    /// Copies `publications` in, checking every byte against its seal. All appear at once, or none.
    ///
    /// It refuses a live stream, a revoked signer, a list that omits a stored revocation, and unless
    /// it is [`allowing`](Self::allowing) them, other versions that consumers would not get. It also
    /// refuses a version that publishes what the stored one encrypted or excluded.
    /// The [type's example](Self) shows its use.
    pub fn add(
        &self,
        publications: &[Publication],
        progress: &Progress,
    ) -> Result<Vec<Added>, Error> {
        self.add_with(
            publications,
            &PublishOptions { progress: progress.clone(), ..Default::default() },
        )
    }

    /// As [`add`](Self::add). Of `options` it heeds `progress`, `allow_unencrypted` and `allow_private`.
    pub fn add_with(
        &self,
        publications: &[Publication],
        options: &PublishOptions,
    ) -> Result<Vec<Added>, Error> {
        let mut admission = self.admission(&Trust::new([]))?;
        publications.iter().try_for_each(|publication| propose(&mut admission, publication))?;
        self.stored.read(|view| admission.check(view))?;
        for publication in publications {
            let previous = self.seal_before(publication.seal().manifest().name().as_name())?;
            publication.check_follows(&PublishOptions { previous, ..options.clone() })?;
        }
        self.store(publications, &options.progress, Some(&admission))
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
        let with_lists =
            |view: &View| view.with_lists(&options.trust, identities.clone())?.complete();
        let trust = self.stored.read(with_lists)?;
        let mut options = PublishOptions { trust, ..options.clone() };
        let mut staging = Staging::for_adding(self)?;
        // Signing refuses a directory that holds this folder.
        let spool = self.stored.store().local_path("").unwrap_or_else(|| staging.folder().into());
        loop {
            let mut admission = self.admission(&options.trust)?;
            let outcome = sources.iter().try_for_each(|(path, name)| {
                options.previous = self.seal_before(name)?;
                let publication = Publication::sign_aside(path, name, signer, &options, &spool)?;
                propose(&mut admission, &publication)?;
                stage(&mut staging, &publication, &options.progress).map_err(|error| match error {
                    Error::Damaged(..) => Error::Changed(path.clone()),
                    other => other,
                })
            });
            let outcome = outcome.and_then(|()| staging.commit(Some(&admission)));
            if outcome.is_ok() || !staging.should_retry() {
                return outcome;
            }
        }
    }

    /// Copies `publications` in. With no `admission`, their place among the stored versions is not judged.
    pub(super) fn store(
        &self,
        publications: &[Publication],
        progress: &Progress,
        admission: Option<&Admission>,
    ) -> Result<Vec<Added>, Error> {
        let mut staging = Staging::for_adding(self)?;
        loop {
            let outcome = publications.iter().try_for_each(|it| stage(&mut staging, it, progress));
            let outcome = outcome.and_then(|()| staging.commit(admission));
            if outcome.is_ok() || !staging.should_retry() {
                return outcome;
            }
        }
    }

    /// No versions yet, under the lists of `trust` and those that the user remembers.
    fn admission(&self, trust: &Trust) -> Result<Admission, Error> {
        let known = Memory::of_user().recall(&Trust::new([]).with_all_lists(trust.lists()))?;
        Ok(Admission {
            heads: Vec::new(),
            statements: Vec::new(),
            known,
            allowances: self.allowances,
        })
    }

    /// The seal that consumers get now, unless `name` ends in a version that would not replace it.
    fn seal_before(&self, name: &Name) -> Result<Option<Seal>, Error> {
        let versioned = PublicationName::parse(name);
        let prefix = versioned.as_ref().map_or(name, PublicationName::prefix);
        // Adding a stored version again mends it, so its damage must not stand in the way.
        if versioned.is_some() && self.stored.read(|view| view.find(name))?.is_some() {
            return Ok(None);
        }
        let Some(head) = self.stored.offered_head(prefix)? else { return Ok(None) };
        let current = head.manifest.name();
        if versioned.as_ref().is_some_and(|it| it.version() < current.version()) {
            return Ok(None);
        }
        self.with_version(current.as_name(), |version| self.seal_of(version))
    }

    fn holds_path(&self, path: &Path) -> bool {
        let real = path.canonicalize().ok().zip(self.path().canonicalize().ok());
        real.is_some_and(|(path, root)| path.starts_with(root))
    }
}

/// Makes `publication` one of the versions that `admission` judges.
fn propose(admission: &mut Admission, publication: &Publication) -> Result<(), Error> {
    let head = file_seal(publication.seal())?.head();
    let manifest = &head.manifest;
    if RevocationList::is_name(manifest.name().prefix())
        || Releases::is_name(manifest.name().prefix())
    {
        Statement::check_manifest(manifest)?;
        let content = publication.content().read_shared(0..manifest.segmentation().length())?;
        let statement = Statement::new(manifest.clone(), head.chain.clone(), content)?;
        admission.statements.push(statement);
    }
    admission.heads.push(head);
    Ok(())
}

fn stage(
    staging: &mut Staging,
    publication: &Publication,
    progress: &Progress,
) -> Result<(), Error> {
    let seal = file_seal(publication.seal())?;
    progress.start(seal.manifest.segmentation().length());
    let copier = Copier { staging, seal, source: publication.content(), progress };
    let (object, checksums) = match seal.listing()? {
        Some(listing) => (None, copier.directory(listing)?),
        None => copier.file(publication.seal()).map(|(id, checksums)| (Some(id), checksums))?,
    };
    staging.add_version(seal, object, &checksums)
}

fn file_seal(seal: &Seal) -> Result<&StoredSeal, RepositoryError> {
    let stream = || RepositoryError::Stream { name: seal.manifest().name().as_name().clone() };
    seal.as_file().ok_or_else(stream)
}

/// Copies content to objects. It is the copy that is checked, so a changing source cannot spoil it.
struct Copier<'a> {
    staging: &'a Staging,
    seal: &'a StoredSeal,
    source: &'a dyn ContentReader,
    progress: &'a Progress,
}

impl Copier<'_> {
    /// Returns the id of the object, and the checksums of the content.
    fn file(&self, seal: &Seal) -> Result<(Hash, Vec<u8>), Error> {
        let manifest = &self.seal.manifest;
        let length = manifest.segmentation().length();
        let expected = object_of(manifest);
        let id = self.copy(0..length, expected.as_ref())?;
        let content = self.staging.file(manifest, id);
        let checksums = match expected {
            Some(expected) if expected == id => Some(content.checksums(self.progress)?),
            Some(_) => None,
            None => self.checksums_if_sealed(&content)?,
        };
        if let Some(checksums) = checksums {
            return Ok((id, checksums));
        }
        let path = self.source.path();
        seal.compare_segments(manifest, self.source, length, self.progress)?.into_result(path)?;
        Err(Error::Changed(path.into()))
    }

    /// Returns the checksums of the content.
    fn directory(&self, listing: Listing) -> Result<Vec<u8>, Error> {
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

        let content = self.staging.directory(&self.seal.manifest, listing);
        let contradiction = || PublishError::ListingContradictsTree { path: path.into() }.into();
        self.checksums_if_sealed(&content)?.ok_or_else(contradiction)
    }

    /// `None` unless `content` gives the leaves of the seal.
    fn checksums_if_sealed(&self, content: &Content) -> Result<Option<Vec<u8>>, Error> {
        let (leaves, checksums) = content.leaves_and_checksums(self.progress)?;
        Ok((leaves == self.seal.tree.layer(0)).then_some(checksums))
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
            Some(path) if expected.is_none() && self.staging.has_object(&id) => {
                std::fs::remove_file(&path).doing("remove", &path)?
            }
            Some(path) => self.staging.adopt(&path, Area::Objects, &id)?,
            None => {}
        }
        Ok(id)
    }
}
