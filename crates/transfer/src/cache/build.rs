//! Verifying a snapshot, and making one from the pool, an older snapshot and the sources.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use ndnseal_files::access::{protect, unprotect};
use ndnseal_files::read::{Links, folder_of, is_executable, open_regular};
use ndnseal_files::scratch::remove;
use ndnseal_files::sync::sync_folder;
use ndnseal_files::write::{Rename, create_folder, rename_with};
use ndnseal_files::{Context, Scratch, hash_of};
use ndnseal_format::record::Record;
use ndnseal_security::VerifiedManifest;
use rayon::prelude::*;

use super::entry::CacheEntry;
use super::link::SnapshotLink;
use super::pool::{FileKey, Pool};
use super::{Cache, Cached};
use crate::download::selection::{PathSelection, Selection};
use crate::download::{DownloadPlan, OldFiles, PartialOutput, read_record};
use crate::output::check_free_space;
use crate::{
    AtomicFile, Client, ContentError, Damage, DownloadOptions, EntryKind, Error, Saved, Snapshot,
};

/// One request for one entry.
pub(super) struct Builder<'a> {
    pub(super) cache: &'a Cache,
    pub(super) entry: &'a CacheEntry,
    pub(super) client: &'a Client,
    pub(super) manifest: &'a VerifiedManifest,
    pub(super) options: &'a DownloadOptions,
}

/// What an entry is to hold.
pub(super) struct SnapshotContents {
    snapshot: Snapshot,
    selection: Selection,
    /// The file within it that was asked for.
    file: Option<PathBuf>,
}

/// A file of [`SnapshotContents`] that is not empty.
struct SharedFile {
    /// Its position in the listing, or `None` if it is all of the publication.
    position: Option<usize>,
    key: FileKey,
}

impl Builder<'_> {
    pub(super) fn content(&self) -> PathBuf {
        self.entry.content(self.manifest.name().prefix())
    }

    /// The snapshot, if it is there and is exactly what was signed.
    pub(super) fn existing(&self) -> Result<Option<SnapshotContents>, Error> {
        let path = self.content();
        let is_there = path.symlink_metadata().is_ok_and(|found| !found.is_symlink());
        let record = is_there.then(|| read_record(&self.record_path()).ok()).flatten();
        let Some(record) = record else { return Ok(None) };
        let (key, stored) = (self.options.decrypt.as_ref(), &record.listing_segments);
        let Some(snapshot) = Snapshot::from_stored(self.manifest, key, stored)? else {
            return Ok(None);
        };
        // Before the hashing, which may take long, so that a trim does not take it for unused.
        if !self.options.dry_run {
            self.entry.touch();
        }
        let contents = SnapshotContents::new(snapshot, self.options)?;
        match contents.snapshot.compare(&contents.selection, &path, &self.options.progress) {
            Ok(damage) if damage == Damage::default() => {}
            Err(error @ Error::Content(ContentError::Cancelled(_))) => return Err(error),
            _ => return Ok(None),
        }
        // A renewed certificate keeps the version usable offline for longer.
        let chain = self.manifest.chain();
        let is_same =
            chain.iter().zip(&record.chain).all(|(a, b)| a.packet().wire() == b.packet().wire());
        if (!is_same || chain.len() > record.chain.len()) && !self.options.dry_run {
            let _ = self.write_record(&contents);
        }
        Ok(Some(contents))
    }

    /// What [`build`](Self::build) would fetch, and the files that differ from those which `link`
    /// leads to now. With no link, it compares with the nearest cached version.
    pub(super) async fn preview(&self, link: Option<&SnapshotLink>) -> Result<Cached, Error> {
        let (contents, saved) = match self.existing()? {
            Some(contents) => (contents, Saved { was_current: true, ..Saved::default() }),
            None => {
                let (contents, old) = self.prepare().await?;
                let pool = contents.pool(self.cache);
                let is_at_hand = |file: &SharedFile| contents.is_sound(file, &pool.path(file.key));
                let saved = match contents.divide(is_at_hand).1 {
                    Some(missing) => {
                        self.client.preview(&contents.snapshot, missing, old, self.options).await?
                    }
                    None => Saved::default(),
                };
                (contents, saved)
            }
        };
        let mut cached = self.cached(&contents, saved);
        cached.saved.was_current &= link.is_none_or(|link| link.points_to(&cached.path));
        if !cached.saved.was_current {
            let before = match link {
                Some(link) => link.entry().and_then(|entry| entry.record()),
                None => self.nearest().map(|(_, record)| record),
            };
            contents.list_changes(before.as_ref(), &mut cached.saved);
        }
        Ok(cached)
    }

    /// Makes the snapshot in `scratch`, and puts it in the place of any damaged one.
    pub(super) async fn build(&self, scratch: &Scratch) -> Result<Cached, Error> {
        let (contents, old) = self.prepare().await?;
        let (pool, draft) = (contents.pool(self.cache), scratch.path());
        let staging = LinkFolder::new(self.cache.work_path(self.entry.id(), "shared"), &contents)?;
        let take = |file: &SharedFile| {
            self.options.progress.check().is_ok()
                && pool.take(file.key, &staging.path(file), |path| contents.is_sound(file, path))
        };
        let (files, missing) = contents.divide(take);
        self.options.progress.check()?;

        let mut saved = Saved::default();
        if let Some(missing) = missing {
            let bytes = missing.bytes().len();
            let mut part = PartialOutput::open(scratch, &contents.snapshot, missing, None)?;
            check_free_space(draft, bytes.saturating_sub(part.allocated), &self.content())?;
            let plan =
                DownloadPlan::new(self.client, &contents.snapshot, &mut part, old, self.options)
                    .await?;
            saved.report = plan.execute(&mut part).await?;
            part.close()?;
        } else {
            remove(draft).doing("write", draft)?;
        }
        let place = |(file, is_taken): &(SharedFile, bool)| {
            let (path, staged) = (contents.path_of(file, draft), staging.path(file));
            if *is_taken {
                return fs::rename(staged, path);
            }
            pool.share(file.key, &path, &staged, |path| contents.is_sound(file, path))
        };
        files.par_iter().try_for_each(place).doing("write", draft)?;
        contents.protect(draft).doing("write", draft)?;

        fs::create_dir_all(&self.entry.folder).doing("create", &self.entry.folder)?;
        self.write_record(&contents)?;
        self.install(draft, &contents).doing("write", &self.content())?;
        scratch.keep(false);
        Ok(self.cached(&contents, saved))
    }

    /// Fetches the listing, and finds the older files that may have some of the content.
    async fn prepare(&self) -> Result<(SnapshotContents, OldFiles), Error> {
        let name = self.manifest.name();
        let nearest = self.nearest();

        let stored = nearest.as_ref().map(|(_, record)| &record.listing_segments);
        let key = self.options.decrypt.as_ref();
        let snapshot = Snapshot::open_with(self.client, self.manifest, key, stored).await?;

        let mut old = OldFiles::list(&self.options.reuse)?;
        if let Some((entry, Record { manifest, written, .. })) = &nearest
            && manifest.recipients().is_none()
            && snapshot.plaintext.allows_reuse()
        {
            let hash_at = |path: &Path| match written.at(path).pop()? {
                EntryKind::File(hash) | EntryKind::Executable(hash) => Some(hash),
                _ => None,
            };
            old.prepend_folder(&entry.content(name.prefix()), hash_at);
        }
        Ok((SnapshotContents::new(snapshot, self.options)?, old))
    }

    /// The entry of the same name whose version is closest, with its record.
    fn nearest(&self) -> Option<(CacheEntry, Record)> {
        let name = self.manifest.name();
        let mut entries = CacheEntry::versions_of(self.cache, name.prefix());
        entries.sort_by_key(|entry| entry.version().abs_diff(name.version()));
        entries.into_iter().find_map(|entry| entry.record().map(|record| (entry, record)))
    }

    /// Gives `draft` its name. What it replaces is left at `draft`, or is kept if it has files of the user's.
    fn install(&self, draft: &Path, contents: &SnapshotContents) -> io::Result<()> {
        let path = self.content();
        if let Ok(found) = path.symlink_metadata() {
            let damage = contents.snapshot.compare(&contents.selection, &path, &Default::default());
            // Moving a folder changes its `..`, which takes the right to write to it.
            if found.is_dir() {
                unprotect(&path)?;
            }
            let aside =
                tempfile::Builder::new().prefix(".damaged-").tempdir_in(&self.entry.folder)?;
            let old = aside.path().join("content");
            if rename_with(Rename::Exchange, draft, &path).is_ok() {
                fs::rename(draft, &old)?;
            } else {
                fs::rename(&path, &old).and_then(|()| fs::rename(draft, &path))?;
            }
            if damage.is_ok_and(|damage| !damage.extra.is_empty()) {
                let _ = aside.keep();
                tracing::warn!(
                    "files were added to {path:?}, so it was made anew; they are in {old:?}"
                );
            } else {
                tracing::warn!("{path:?} was damaged, and has been mended");
                let _ = remove(&old);
            }
        } else {
            fs::rename(draft, &path)?;
        }
        sync_folder(&path);
        protect(&path)
    }

    fn record_path(&self) -> PathBuf {
        self.entry.record_path(self.manifest.name().prefix())
    }

    fn write_record(&self, contents: &SnapshotContents) -> Result<(), Error> {
        let choice = match &contents.selection {
            Selection::Paths(choice) => Some(choice),
            Selection::Span(_) => None,
        };
        let mode = contents.snapshot.plaintext.privacy().file_mode();
        Ok(AtomicFile::holding(
            &self.record_path(),
            mode,
            &contents.snapshot.record(choice).encode(),
        )?
        .replace()?)
    }

    pub(super) fn cached(&self, contents: &SnapshotContents, saved: Saved) -> Cached {
        let mut path = self.content();
        path.extend(&contents.file);
        Cached { path, saved }
    }
}

impl SnapshotContents {
    fn new(snapshot: Snapshot, options: &DownloadOptions) -> Result<Self, Error> {
        let mut file = options.file.clone();
        let selection = match (&mut file, snapshot.listing()) {
            // One file stays in its folders. A link to it keeps its own name.
            (Some(path), Some(listing)) => {
                let target =
                    snapshot.span(options)?.entry.filter(|_| listing.position(path).is_none());
                *path = target.map_or(path.clone(), |entry| entry.path);
                Selection::Paths(PathSelection::new(listing.clone(), &path.as_path().into())?)
            }
            _ => snapshot.select(options)?,
        };
        Ok(Self { snapshot, selection, file })
    }

    /// Notes in `saved` the files that differ from those of the snapshot `before`.
    fn list_changes(&self, before: Option<&Record>, saved: &mut Saved) {
        let Selection::Paths(choice) = &self.selection else { return };
        let old = before.into_iter().flat_map(|record| record.written.iter());
        let mut old: BTreeMap<_, _> = old.filter(|(_, kind)| *kind != EntryKind::Folder).collect();
        for (_, entry) in choice.entries().filter(|(_, entry)| entry.kind != EntryKind::Folder) {
            match old.remove(&entry.path) {
                None => saved.added.push(entry.path),
                Some(kind) if kind != entry.kind => saved.changed.push(entry.path),
                Some(_) => {}
            }
        }
        saved.removed.extend(old.into_keys());
    }

    fn pool(&self, cache: &Cache) -> Pool {
        Pool::of(cache, self.snapshot.plaintext.privacy())
    }

    /// Each file with whether it `is_at_hand`, and what is left to build.
    fn divide(
        &self,
        is_at_hand: impl Fn(&SharedFile) -> bool + Sync,
    ) -> (Vec<(SharedFile, bool)>, Option<Selection>) {
        // Fetching only what changed in a secret would show what did.
        let is_public = self.snapshot.manifest().recipients().is_none();
        let judge = |position, hash, is_executable| {
            let file = SharedFile { position, key: FileKey { hash, is_executable } };
            let is_at_hand = is_public && is_at_hand(&file);
            (file, is_at_hand)
        };
        let Selection::Paths(choice) = &self.selection else {
            let (file, is_at_hand) = judge(None, *self.snapshot.manifest().root(), false);
            return (vec![(file, is_at_hand)], (!is_at_hand).then(|| self.selection.clone()));
        };
        let files = choice.par_entries().filter(|(_, entry)| entry.size() > 0);
        let files = files.filter_map(|(position, entry)| {
            let is_executable = matches!(entry.kind, EntryKind::Executable(_));
            Some(judge(Some(position), *entry.hash()?, is_executable))
        });
        let (files, mut missing): (Vec<_>, _) = (files.collect(), choice.clone());
        let at_hand = files.iter().filter(|(_, is_at_hand)| *is_at_hand);
        at_hand.filter_map(|(file, _)| file.position).for_each(|position| missing.remove(position));
        (files, Some(Selection::Paths(missing)))
    }

    /// Whether what is at `path` has the content and the executable bit of `file`.
    fn is_sound(&self, file: &SharedFile, path: &Path) -> bool {
        let Ok((opened, found)) = open_regular(path, Links::Keep) else { return false };
        let has_content = || match file.position {
            Some(_) => hash_of(&opened).is_ok_and(|hash| hash == file.key.hash),
            None => (self.snapshot.compare(&self.selection, path, &Default::default()))
                .is_ok_and(|damage| damage == Damage::default()),
        };
        is_executable(&found) == file.key.is_executable && has_content()
    }

    fn path_of(&self, file: &SharedFile, root: &Path) -> PathBuf {
        let listed = self.snapshot.listing().zip(file.position);
        listed.map_or(root.into(), |(listing, position)| root.join(listing.entry(position).path))
    }

    /// Makes all within `root` read-only.
    fn protect(&self, root: &Path) -> io::Result<()> {
        let Selection::Paths(choice) = &self.selection else { return protect(root) };
        let entries = choice.par_entries().filter(|(_, it)| !matches!(it.kind, EntryKind::Link(_)));
        entries.try_for_each(|(_, entry)| protect(&root.join(entry.path)))
    }
}

/// A folder for links to files of the pool until the draft can take them. It is removed on drop.
struct LinkFolder(PathBuf);

impl LinkFolder {
    fn new(folder: PathBuf, contents: &SnapshotContents) -> Result<Self, Error> {
        let mode = contents.snapshot.plaintext.privacy().executable_mode();
        let created = remove(&folder).and_then(|()| create_folder(&folder, mode));
        Ok(created.doing("write", folder_of(&folder)).map(|()| Self(folder.clone()))?)
    }

    fn path(&self, file: &SharedFile) -> PathBuf {
        self.0.join(file.position.unwrap_or(0).to_string())
    }
}

impl Drop for LinkFolder {
    fn drop(&mut self) {
        let _ = remove(&self.0);
    }
}
