//! A download to a path, as a transaction: lock, plan, build, record the intent, install, record.
//!
//! It blocks between its awaits.

use std::path::{Path, PathBuf};

use ndnseal_content::reader::{ContentReader, leaves_of};
use ndnseal_files::access::Privacy;
use ndnseal_files::read::{Links, folder_of, open_regular};
use ndnseal_files::{AtomicFile, Context, FileError, hash_of};
use ndnseal_format::record::{Record, Written};
use ndnseal_security::{Fault, Hash, Manifest, Segmentation, Tree, VerifiedManifest};

use super::delta::OldFiles;
use super::part::PartialOutput;
use super::plan::DownloadPlan;
use super::record_files::{RecordFiles, is_copy_of};
use super::{DownloadError, DownloadOptions, Saved, Snapshot, preview};
use crate::download::selection::{PathSelection, Selection, Span};
use crate::output::{Action, FileSlice, FolderChanges, MIN_FINGERPRINTED, Target, TargetPolicy};
use crate::{Cache, Client, ConflictKind, Conflicts, EntryKind, Error, Seal};

/// Writes what `options` select to `path`.
pub(super) async fn run(
    client: &Client,
    manifest: &VerifiedManifest,
    path: &Path,
    options: &DownloadOptions,
) -> Result<Saved, Error> {
    options.check(manifest)?;
    if Cache::encloses(path) {
        return Err(DownloadError::InCache { path: path.into() }.into());
    }
    let (name, folder) = (manifest.name(), folder_of(path));
    // A file goes inside a folder that is given for it, where the old version would live on.
    if options.update
        && manifest.listing_len().is_none()
        && is_copy_of(client, name.prefix(), folder)
    {
        return Err(
            DownloadError::NowAFile { name: name.as_name().clone(), path: folder.into() }.into()
        );
    }
    let privacy = if options.decrypt.is_some() { Privacy::Private } else { Privacy::Usual };
    let DownloadOptions { replace, add, update, .. } = *options;
    let claim = if options.makes_folder(manifest) { Target::folder } else { Target::file };
    let target = claim(path, TargetPolicy { replace, add, update, privacy })?;

    let records = RecordFiles::open(client, manifest.name().prefix(), &target, options)?;
    let updated = records.found.as_ref().filter(|_| update);
    if let Some(record) = updated {
        check_version(client, record, manifest).await?;
    }
    let stored = updated.map(|record| &record.listing_segments);
    let snapshot = Snapshot::open_with(client, manifest, options.decrypt.as_ref(), stored).await?;
    let selection = match (&snapshot.listing, updated) {
        (Some(listing), Some(record)) if options.makes_folder(manifest) => {
            Selection::Paths(PathSelection::of_update(listing.clone(), options, &record.written)?)
        }
        _ => snapshot.select(options)?,
    };

    let old = OldFiles::list(&options.reuse)?;
    let large_files = large_files(&snapshot, &selection);
    let download =
        Download { client, options, snapshot, target, records, old, large_files, seal: None };
    match selection {
        Selection::Span(span) => download.file(span).await,
        Selection::Paths(choice) => download.folder(choice).await,
    }
}

/// Refuses to take a copy back, unless the trust policy chose a lower version knowingly, or the
/// recorded one is a revoked key's.
pub(crate) async fn check_version(
    client: &Client,
    Record { manifest, chain, .. }: &Record,
    offered: &VerifiedManifest,
) -> Result<(), Error> {
    let (had, new) = (manifest.name(), offered.name());
    let refusal = if (new.version(), new.checkpoint()) < (had.version(), had.checkpoint()) {
        DownloadError::WouldGoBack { had: had.as_name().clone(), offered: new.as_name().clone() }
    } else if new == had && offered.root() != manifest.root() {
        DownloadError::SignedTwice { name: had.as_name().clone() }
    } else {
        return Ok(());
    };
    let is_allowed = client.allows_going_back(manifest, chain, offered).await?;
    if is_allowed { Ok(()) } else { Err(refusal.into()) }
}

/// The path within the output, and the hash, of each file that can have a fingerprint.
fn large_files(snapshot: &Snapshot, selection: &Selection) -> Vec<(PathBuf, Hash)> {
    match selection {
        Selection::Span(span) => {
            let root = *snapshot.manifest().root();
            let hash = match span.entry.as_ref().and_then(|entry| entry.hash()) {
                Some(&hash) => hash,
                // The root stands for the ciphertext.
                None if snapshot.plaintext.is_decrypted() => blake3::hash(&root).into(),
                None => root,
            };
            vec![(PathBuf::new(), hash)]
        }
        Selection::Paths(choice) => {
            let large = choice.listing().iter().filter(|it| it.size() >= MIN_FINGERPRINTED);
            large.filter_map(|entry| Some((entry.path.clone(), *entry.hash()?))).collect()
        }
    }
}

/// `root` itself if `path` is empty, where `join` would add a slash.
fn within(root: &Path, path: &Path) -> PathBuf {
    root.iter().chain(path).collect()
}

struct Download<'a> {
    client: &'a Client,
    options: &'a DownloadOptions,
    snapshot: Snapshot,
    target: Target,
    records: RecordFiles,
    old: OldFiles,
    large_files: Vec<(PathBuf, Hash)>,
    /// The finished seal, which gets its name just after the output.
    seal: Option<AtomicFile>,
}

/// What an update finds in the place of a file.
enum ExistingFile {
    Current,
    /// What we wrote for this version, with its leaves.
    Version(Box<Manifest>, Vec<Hash>),
    /// What we wrote with this hash: a decrypted file, or one of a directory.
    Recorded(Hash),
    Other,
}

impl Download<'_> {
    async fn file(mut self, span: Span) -> Result<Saved, Error> {
        let DownloadOptions { update, replace, dry_run, .. } = *self.options;
        let mut record = self.snapshot.record(None);
        let mut intent = record.clone();
        if update && self.target.existing.is_some() {
            let mut known_leaves = None;
            match self.examine_file(&span)? {
                ExistingFile::Current => {
                    self.add_hash(&mut record, &span, &self.target.path)?;
                    return self.finish(record, Saved { was_current: true, ..Saved::default() });
                }
                ExistingFile::Version(manifest, leaves) => {
                    known_leaves = Some(leaves);
                    intent.earlier_manifest = Some(*manifest);
                }
                ExistingFile::Recorded(hash) => {
                    intent.written.add(PathBuf::new(), EntryKind::File(hash))
                }
                ExistingFile::Other if replace => {}
                ExistingFile::Other => {
                    let has_record = self.records.found.is_some();
                    let kind = if has_record { ConflictKind::Edited } else { ConflictKind::Exists };
                    return Err(Conflicts::of([self.target.shown().into()], kind).into());
                }
            }
            if self.snapshot.plaintext.allows_reuse() {
                self.old.prepend_file(&self.target.path, known_leaves);
            }
        }

        let saved = self.build(Selection::Span(span.clone())).await?;
        if dry_run {
            return Ok(saved);
        }
        let draft = self.target.scratch.path();
        if self.options.range.is_some() {
            self.target.install_file()?;
            self.target.scratch.keep(false);
            return Ok(saved);
        }
        self.add_hash(&mut record, &span, draft)?;
        if update {
            record.written.iter().for_each(|(path, kind)| intent.written.add(path, kind));
            self.records.write(&mut intent, draft)?;
        }
        self.target.install_file()?;
        self.finish(record, saved)
    }

    async fn folder(mut self, mut choice: PathSelection) -> Result<Saved, Error> {
        let links_omitted =
            self.target.check_paths(&mut choice, self.options.allow_missing_links)?;
        let mut record = self.snapshot.record(Some(&choice));
        let written = self.records.found.take().map(|record| record.written).unwrap_or_default();
        if self.target.is_merge() {
            let saved = self.merge(&choice, &written, &mut record).await?;
            return self.finish(record, Saved { links_omitted, ..saved });
        }
        let mut saved =
            Saved { links_omitted, ..self.build(Selection::Paths(choice.clone())).await? };
        if self.options.dry_run {
            preview::list_replacement(&self.target, &choice, &mut saved);
            return Ok(saved);
        }
        if self.options.update || self.options.add {
            self.records.write(&mut record, self.target.scratch.path())?;
            let files = choice.entries().filter(|(_, entry)| entry.kind != EntryKind::Folder);
            saved.added = files.map(|(_, entry)| entry.path).collect();
        }
        saved.moved_aside = self.target.install_folder(&choice, &written)?;
        self.finish(record, saved)
    }

    /// Brings `choice` into the folder that is there, and adds to `record` what stays of earlier downloads.
    async fn merge(
        &mut self,
        choice: &PathSelection,
        written: &Written,
        record: &mut Record,
    ) -> Result<Saved, Error> {
        let DownloadOptions { update, dry_run, .. } = *self.options;
        let RecordFiles { is_complete, ref fingerprints, .. } = self.records;
        let changes =
            FolderChanges::plan(&self.target, choice, written, fingerprints, is_complete)?;
        if !changes.conflicts.is_empty() && !dry_run {
            return Err(Conflicts(changes.conflicts).into());
        }
        let mut saved =
            Saved { was_current: update && changes.conflicts.is_empty(), ..Saved::default() };
        if !changes.steps.is_empty() {
            self.target.check_changes(&changes)?;
            if update && self.snapshot.plaintext.allows_reuse() {
                self.old.prepend_folder(&self.target.path, |path| changes.hash_at(choice, path));
            }
            saved = self.build(Selection::Paths(changes.to_build(choice))).await?;
        }
        if !changes.steps.is_empty() && !dry_run {
            // If this run is killed from here on, the next finds files of both versions on record.
            let mut intent = record.clone();
            written.iter().for_each(|(path, kind)| intent.written.add(path, kind));
            self.records.write(&mut intent, &self.target.path)?;
            saved.moved_aside = self.target.install_changes(&changes)?;
        }
        for (path, kind) in written.iter().filter(|(path, _)| choice.find(path).is_none()) {
            if self.target.path.join(&path).symlink_metadata().is_ok() {
                record.written.add(path, kind);
            }
        }
        for step in changes.steps.into_iter().filter(|step| !step.is_folder) {
            match step.action {
                Action::Add => saved.added.push(step.path),
                Action::Replace => saved.changed.push(step.path),
                Action::Remove | Action::MoveAside => saved.removed.push(step.path),
            }
        }
        saved.removed.sort();
        saved.others = changes.others;
        saved.others.sort();
        saved.conflicts = changes.conflicts;
        Ok(saved)
    }

    /// Builds `selection` in the scratch path, verified and durable. A dry run only plans that.
    async fn build(&mut self, selection: Selection) -> Result<Saved, Error> {
        let old = std::mem::take(&mut self.old);
        let Self { client, options, snapshot, target, .. } = self;
        if options.dry_run {
            return client.preview(snapshot, selection, old, options).await;
        }
        // The seal is started now, so that a refusal comes before the fetch.
        let mut seal = None;
        if options.save_seal {
            let path = Seal::path_for(target.shown())?;
            Seal::check_replaceable(&path)?;
            let prefix = snapshot.manifest().name().prefix();
            let is_older =
                || Seal::open(&path).is_ok_and(|it| it.manifest().name().prefix() == prefix);
            if !options.replace && path.exists() && !is_older() {
                return Err(FileError::Exists(path).into());
            }
            seal = Some((AtomicFile::create(&path, 0o666)?, path));
        }
        let (bytes, longest) = (selection.bytes().len(), selection.longest_file());
        let mut part =
            PartialOutput::open(&target.scratch, snapshot, selection, target.existing_folder())?;
        target.check_space(bytes.saturating_sub(part.allocated), longest)?;

        let plan = DownloadPlan::new(client, snapshot, &mut part, old, options).await?;
        let report = plan.execute(&mut part).await.inspect_err(|error| {
            // Content that contradicts its own publisher would only fail again.
            if matches!(error, Error::Download(error) if error.fault() == Fault::Verification) {
                target.scratch.keep(false);
            }
        })?;
        if let Some((file, path)) = seal {
            part.write_seal(&file, &path)?;
            self.seal = Some(file);
        }
        part.close()?;
        for (path, hash) in &self.large_files {
            self.records.fingerprints.add_draft(hash, &within(target.scratch.path(), path));
        }
        Ok(report.into())
    }

    /// The last step, once the output is in place.
    fn finish(self, mut record: Record, saved: Saved) -> Result<Saved, Error> {
        if self.options.dry_run {
            return Ok(saved);
        }
        for (path, hash) in &self.large_files {
            let path = within(&self.target.path, path);
            record.fingerprints.extend(self.records.fingerprints.of(hash, &path));
        }
        self.target.scratch.keep(false);
        self.seal.map_or(Ok(()), AtomicFile::replace)?;
        self.records.finish(&mut record, &self.target.path).map(|()| saved)
    }

    /// Compares the file at the output's path with the new version and those on record.
    fn examine_file(&self, span: &Span) -> Result<ExistingFile, Error> {
        let (plaintext, shown) = (&self.snapshot.plaintext, self.target.shown());
        let Ok((file, metadata)) = open_regular(&self.target.path, Links::Keep) else {
            return Ok(ExistingFile::Other);
        };
        let is_known = |(_, hash): &(_, Hash)| self.records.fingerprints.vouch_for(hash, &metadata);
        if self.large_files.iter().any(is_known) {
            return Ok(ExistingFile::Current);
        }
        let file = FileSlice::new(file, shown, 0..metadata.len());
        let own_hash = || hash_of(file.file()).doing("read", shown);
        if let Some(entry) = &span.entry
            && entry.size() == metadata.len()
            && entry.hash() == Some(&own_hash()?)
        {
            return Ok(ExistingFile::Current);
        }
        let has_root = |manifest: &Manifest, leaves: &[Hash]| {
            let hash = manifest.segmentation().scheme().tree_hash();
            Tree::new(hash, leaves.into()).root() == manifest.root()
        };
        // One pass serves all versions that are cut alike.
        let mut hashed: Option<(Segmentation, Vec<Hash>)> = None;
        if span.entry.is_none() && metadata.len() == plaintext.len() {
            let leaves = plaintext.leaves_of(&file, &self.options.progress)?;
            if has_root(plaintext.manifest(), &leaves) {
                return Ok(ExistingFile::Current);
            }
            hashed = Some((*plaintext.manifest().segmentation(), leaves))
                .filter(|_| !plaintext.is_decrypted());
        }

        let Some(record) = &self.records.found else { return Ok(ExistingFile::Other) };
        for manifest in [&record.manifest].into_iter().chain(&record.earlier_manifest) {
            let segmentation = *manifest.segmentation();
            if manifest.recipients().is_some() || segmentation.length() != metadata.len() {
                continue;
            }
            let read = |block, buffer: &mut [u8]| {
                file.read_at(segmentation.bytes_of(block).start, buffer).map(drop)
            };
            let leaves = match hashed.take() {
                Some((alike, leaves)) if alike == segmentation => leaves,
                _ => leaves_of(&segmentation, &self.options.progress, read)?,
            };
            if has_root(manifest, &leaves) {
                return Ok(ExistingFile::Version(manifest.clone().into(), leaves));
            }
            hashed = Some((segmentation, leaves));
        }
        let written = record.written.at(Path::new(""));
        let hash = (!written.is_empty()).then(own_hash).transpose()?;
        let hash = hash.filter(|it| written.contains(&EntryKind::File(*it)));
        Ok(hash.map_or(ExistingFile::Other, ExistingFile::Recorded))
    }

    /// Records the hash of `file` if its manifest lacks it, as for one of a directory or a decrypted one.
    fn add_hash(&self, record: &mut Record, span: &Span, file: &Path) -> Result<(), Error> {
        if let Some(&hash) = span.entry.as_ref().and_then(|entry| entry.hash()) {
            record.written.add(PathBuf::new(), EntryKind::File(hash));
        } else if self.snapshot.plaintext.is_decrypted() {
            let hash = open_regular(file, Links::Keep).and_then(|(file, _)| hash_of(&file));
            record
                .written
                .add(PathBuf::new(), EntryKind::File(hash.doing("read", self.target.shown())?));
        }
        Ok(())
    }
}
