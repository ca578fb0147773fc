//! Copying publications into a repository.

use std::path::{Path, PathBuf};

use ndnseal_packet::Name;
use ndnseal_security::{Hash, PublicationName, Releases, RevocationList, Signer, Statement, Trust};
use ndnseal_store::{Admission, Area, Judge, StoredVersion, View, has_same_content};

use super::intake::{Intake, file_seal};
use super::known_chunks::KnownChunks;
use super::staging::Staging;
use super::{Added, Repository, RepositoryError};
use crate::{ContentError, Error, Head, Memory, Progress, Publication, PublishOptions, Seal};

/// A version whose seal cannot be read, and the refusal of other content after it.
struct Lost {
    head: Head,
    error: Error,
}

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
        let mut options = PublishOptions::default();
        options.progress = progress.clone();
        self.add_with(publications, &options)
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
            let mut options = options.clone();
            options.previous = self.seal_before(publication.seal().manifest().name().as_name())?;
            publication.check_follows(&options)?;
        }
        self.store(publications, &options.progress, Some(&admission))
    }

    /// Signs each file or directory under its name, as [`Publication::sign`] does, and adds them.
    ///
    /// Nothing is written beside them, so the options' `seal` is not used. Each version is dated.
    /// Content that is identical to the newest version of its name makes no new one, unless a
    /// version is given or the repository is [`allowing`](Self::allowing) that. Nor does the content
    /// of a stored version that is given. That version keeps its manifest, and is mended if need be.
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
        let mut options = options.clone();
        options.trust = trust;
        options.sign.signed_at.get_or_insert_with(crate::now);
        let mut staging = Staging::for_adding(self)?;
        // Signing refuses a directory that holds this folder.
        let spool = self.stored.store().local_path("").unwrap_or_else(|| staging.folder().into());
        loop {
            let mut admission = self.admission(&options.trust)?;
            let mut unchanged = Vec::new();
            let outcome = sources.iter().enumerate().try_for_each(|(position, (path, name))| {
                let version = PublicationName::parse(name).map(|it| it.as_name().clone());
                let version = version.or(options.version.map(|it| name.with_version(it)));
                let held =
                    version.as_ref().and_then(|version| self.stored.version(version).ok()?);
                let held_name = held.as_ref().map(|it| it.head().manifest.name().as_name());
                let (previous, lost) = match held_name {
                    Some(name) => (self.seal_at_or_below(name)?, None),
                    None => self.seal_before_or_stand_in(name)?,
                };
                options.previous = previous;
                let mut intake = Intake::new(self, &mut staging, version.as_ref().unwrap_or(name))?;
                let publication =
                    Publication::sign_aside(path, name, signer, &options, &spool, &mut intake)?;
                let new = file_seal(publication.seal())?.head();
                // The root covers the exclusions, so the same content has the ones that were lost.
                if let Some(Lost { head, error }) = lost
                    && !has_same_content(&head.manifest, &new.manifest)
                {
                    return Err(error);
                }
                let twin = match version {
                    Some(_) => held.filter(|held| repeats(held.head(), &new)),
                    None => self.identical_to(&new, &admission)?,
                };
                let staged = match twin {
                    Some(twin) if self.is_whole(&twin, intake.known())? => {
                        let manifest = twin.file.head.manifest;
                        let added = Added { manifest, is_new: false, bytes_stored: 0 };
                        unchanged.push((position, added));
                        return Ok(());
                    }
                    Some(twin) => {
                        admission.heads.push(twin.head().clone());
                        intake.mend(&twin, &publication, &options.progress)
                    }
                    None => {
                        propose(&mut admission, &publication)?;
                        intake.finish(&publication, &options.progress)
                    }
                };
                staged.map_err(|error| match error {
                    Error::Content(ContentError::Damaged(..)) => {
                        ContentError::Changed(path.clone()).into()
                    }
                    other => other,
                })
            });
            let outcome = outcome.and_then(|()| staging.commit(Some(&admission)));
            if !staging.should_retry(&outcome)? {
                let mut all = outcome?;
                unchanged.into_iter().for_each(|(position, added)| all.insert(position, added));
                return Ok(all);
            }
        }
    }

    /// The version that consumers get now, if they accept it and `new` would give them nothing new.
    fn identical_to(
        &self,
        new: &Head,
        admission: &Admission,
    ) -> Result<Option<StoredVersion>, Error> {
        if self.allowances.identical {
            return Ok(None);
        }
        self.stored.read(|view| {
            let judge = Judge::new(view, &admission.known, crate::now());
            let highest = judge.highest(new.manifest.name().prefix()).ok().flatten();
            Ok(highest.filter(|old| {
                says_the_same(old.head(), new) && judge.standing(old.head()).is_accepted()
            }))
        })
    }

    /// Whether every file that `version` needs is intact.
    fn is_whole(&self, version: &StoredVersion, known: &KnownChunks) -> Result<bool, Error> {
        let is_intact = |(area, id): &(Area, Hash)| match area {
            Area::Packs => known.may_share(id),
            _ => self.stored.is_intact(*area, id),
        };
        self.stored.read(|view| {
            let mut chain = version.head().chain.iter();
            Ok(version.has_its_files()
                && is_intact(&(Area::Versions, version.id))
                && version.objects().is_ok_and(|files| files.iter().all(is_intact))
                && chain.all(|it| view.has_certificate(it).unwrap_or(false)))
        })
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
            let outcome = publications.iter().try_for_each(|publication| {
                let name = publication.seal().manifest().name().as_name().clone();
                Intake::new(self, &mut staging, &name)?.finish(publication, progress)
            });
            let outcome = outcome.and_then(|()| staging.commit(admission));
            if !staging.should_retry(&outcome)? {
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
        let has_exclusions =
            head.manifest.listing_len().is_some() && head.manifest.recipients().is_none();
        self.stored_seal(current.as_name()).map_err(|error| match error {
            Error::Repository(RepositoryError::DamagedVersion { name, path }) if has_exclusions => {
                RepositoryError::ExclusionsLost { name, path }.into()
            }
            other => other,
        })
    }

    /// As [`seal_before`](Self::seal_before). If that seal is damaged, a lower version's stands in.
    fn seal_before_or_stand_in(&self, name: &Name) -> Result<(Option<Seal>, Option<Lost>), Error> {
        let error = match self.seal_before(name) {
            Ok(seal) => return Ok((seal, None)),
            Err(error) => error,
        };
        let Error::Repository(
            RepositoryError::ExclusionsLost { name, .. }
            | RepositoryError::DamagedVersion { name, .. },
        ) = &error
        else {
            return Err(error);
        };
        let Ok(Some(version)) = self.stored.version(name) else { return Err(error) };
        Ok((self.seal_at_or_below(name)?, Some(Lost { head: version.file.head, error })))
    }

    /// The highest public seal that can be read, from the version `name` down. Signing that
    /// version's content after it carries over the same exclusions, and so gives the same root.
    fn seal_at_or_below(&self, name: &Name) -> Result<Option<Seal>, Error> {
        let Some(name) = PublicationName::parse(name) else { return Ok(None) };
        let items = self.stored.read(|view| view.versions_of(name.prefix()))?;
        let mut lower = items.iter().rev().filter(|item| item.key.number <= name.version());
        let seal = lower.find_map(|item| self.stored_seal(&item.key.versioned()).ok()?);
        Ok(seal.filter(|seal| seal.manifest().recipients().is_none()))
    }

    fn stored_seal(&self, name: &Name) -> Result<Option<Seal>, Error> {
        self.with_version(name, |version| self.seal_of(version, &version.content()?))
    }

    fn holds_path(&self, path: &Path) -> bool {
        let real = path.canonicalize().ok().zip(self.path().canonicalize().ok());
        real.is_some_and(|(path, root)| path.starts_with(root))
    }
}

/// Whether `new` has the content of `old`, and no other terms or message.
fn repeats(Head { manifest: old, .. }: &Head, Head { manifest: new, .. }: &Head) -> bool {
    has_same_content(old, new)
        && new.expires().is_none_or(|end| old.expires() == Some(end))
        && new.freshness_period().is_none_or(|period| old.freshness_period() == Some(period))
        && new.message().is_none_or(|message| old.message() == Some(message))
}

/// Whether `new` [`repeats`] `old` with the same signer, and drops none of its terms.
fn says_the_same(old: &Head, new: &Head) -> bool {
    let terms = |Head { manifest: it, .. }: &Head| (it.expires(), it.freshness_period());
    repeats(old, new) && terms(old) == terms(new) && old.chain == new.chain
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
