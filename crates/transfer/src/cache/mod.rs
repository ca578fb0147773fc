//! The shared cache: read-only snapshots of versions, which share their files by hard links.
//!
//! Nothing in it is believed. Each use verifies the manifest under the caller's own trust, and
//! hashes every file of the snapshot. `docs/format.md` has the layout.

mod build;
mod entry;
mod link;
mod pool;
mod trim;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ndnseal_files::read::{folder_of, lasting_identity};
use ndnseal_files::{Context, FileError, Scratch};
use ndnseal_format::record::Record;
use ndnseal_packet::types;
use ndnseal_proto::trust_policy::is_withdrawn;
use ndnseal_security::{Fault, VerifiedManifest};

use self::build::Builder;
use self::entry::CacheEntry;
use self::link::SnapshotLink;
pub use self::trim::{CacheListing, CachedVersion, TrimOptions, Trimmed};
use crate::download::{on_own_thread, path_after};
use crate::{Client, DownloadError, DownloadOptions, Error, Request, Resolved, Saved, Subject};

const SNAPSHOTS: &str = "snapshots";
const WORK: &str = "work";
/// The Cache Directory Tagging Specification's file, by which backup programs know to skip the folder.
const TAG_FILE: &str = "CACHEDIR.TAG";
const TAG: &str =
    "Signature: 8a477f597d28d172789f06886806bc55\n# This folder is ndnseal's cache.\n";
/// Between two tries for a lock. A wait in the kernel could not be cancelled.
const LOCK_RETRY: Duration = Duration::from_millis(25);
/// A wait that the user is told of. It is a multiple of [`LOCK_RETRY`].
const LONG_WAIT: Duration = Duration::from_secs(10);

/// A folder of read-only snapshots, which any number of processes may use at once.
///
/// ```
#[doc = include_str!("../doc_setup.txt")]
/// let cache = Cache::in_folder(path("cache"));
/// let cached = cache.fetch(&client, &site, Some(&path("current")), ..).await?;
/// assert_eq!(std::fs::read(path("current/docs/index"))?, b"welcome");
/// assert_eq!(path("current").read_link()?, cached.path);
/// assert!(cache.fetch(&client, &site, None, ..).await?.saved.was_current);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Cache {
    root: PathBuf,
}

/// A snapshot that has just been verified.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Cached {
    /// The absolute path of its file or folder.
    pub path: PathBuf,
    /// What it took. `was_current` says that neither the snapshot nor the link had to be made.
    pub saved: Saved,
}

impl Cache {
    /// The cache that all of this user's programs share, where the XDG Base Directory Specification puts it.
    pub fn of_user() -> Result<Self, Error> {
        let folder = ndnseal_files::xdg::folder("XDG_CACHE_HOME", ".cache");
        folder.map(Self::in_folder).ok_or(Error::NoHome("XDG_CACHE_HOME"))
    }

    /// A cache in `folder`, which is made when there is first something to keep.
    pub fn in_folder(folder: impl Into<PathBuf>) -> Self {
        let folder = folder.into();
        Self { root: std::path::absolute(&folder).unwrap_or(folder) }
    }

    /// Its folder.
    pub fn path(&self) -> &Path {
        &self.root
    }

    /// Whether `request` pins a version or a root of which there is a snapshot. If so, it will
    /// probably need no source, and its client can be made with [`Client::connect_later`].
    pub fn has_pinned(&self, request: &Request) -> bool {
        !self.pinned(request).is_empty()
    }

    /// As [`Client::resolve`], but no source is asked if a pinned version is cached and the
    /// client's anchors and remembered statements accept it.
    pub async fn resolve(&self, client: &Client, request: &Request) -> Result<Resolved, Error> {
        let mut refusal = None;
        for (record, file) in self.pinned(request) {
            let clocks = (std::time::Instant::now(), crate::now());
            match client.policy().open_offline(&record.head(), clocks) {
                Ok(manifest) => return Ok(Resolved { manifest, file }),
                Err(error) => refusal = Some(Error::from(error)),
            }
        }
        let is_final = |refusal: &Error| matches!(refusal, Error::Security(it) if is_withdrawn(it));
        if let Some(withdrawal) = refusal.take_if(|it| request.root.is_none() && is_final(it)) {
            return Err(withdrawal);
        }
        // The sources may have that version under a renewed certificate or another key.
        match (client.resolve(request).await, refusal) {
            (Err(error), Some(refusal))
                if error.fault() == Fault::Network && refusal.fault() == Fault::Verification =>
            {
                Err(refusal)
            }
            (outcome, _) => outcome,
        }
    }

    /// Gives the snapshot of what `options` select, and first makes or mends it if need be.
    ///
    /// If another process is making it, this waits. A `link` is made to point to the snapshot in
    /// one step. It replaces only a link into a cache, unless `options.replace` is set.
    pub async fn fetch<'a>(
        &self,
        client: &Client,
        subject: impl Into<Subject<'a>>,
        link: Option<&Path>,
        options: impl Into<DownloadOptions>,
    ) -> Result<Cached, Error> {
        let options = options.into();
        if options.range.is_some() || options.save_seal || options.add {
            return Err(DownloadError::NotCacheable.into());
        }
        let (cache, client) = (self.clone(), client.for_download(&options));
        let manifest = client.manifest_of(subject.into()).await?;
        options.check(&manifest)?;
        let link = link.map(|path| SnapshotLink::new(path, options.replace)).transpose()?;
        on_own_thread(async move { cache.provide(&client, &manifest, link, &options).await }).await
    }

    /// It blocks between its awaits.
    async fn provide(
        &self,
        client: &Client,
        manifest: &VerifiedManifest,
        link: Option<SnapshotLink>,
        options: &DownloadOptions,
    ) -> Result<Cached, Error> {
        if let Some(link) = &link {
            link.check(self, client, manifest).await?;
        }
        let entry = CacheEntry::of(self, manifest, options);
        let builder = Builder { cache: self, entry: &entry, client, manifest, options };
        if options.dry_run {
            return builder.preview(link.as_ref()).await;
        }
        loop {
            let examined = lasting_identity(&builder.content());
            let mut cached = match builder.existing()? {
                Some(contents) => {
                    builder.cached(&contents, Saved { was_current: true, ..Saved::default() })
                }
                None => {
                    let scratch = self.lock(entry.id()).await?;
                    // The process that we waited for has made it. All waiters verify it at once.
                    if lasting_identity(&builder.content()) != examined {
                        continue;
                    }
                    builder.build(&scratch).await?
                }
            };
            let Some(link) = &link else { return Ok(cached) };
            cached.saved.was_current &= link.points_to(&cached.path);
            // A trim takes this lock before it looks for links.
            let _entry = self.lock(entry.id()).await?;
            if builder.content().exists() {
                let _link = self.lock(&link.id()).await?;
                link.check(self, client, manifest).await?;
                return link.switch(&entry, &cached.path).map(|()| cached);
            }
        }
    }

    /// The unverified records of the snapshots that `request` pins, with the file that it names in each.
    fn pinned(&self, request: &Request) -> Vec<(Record, Option<PathBuf>)> {
        let name = &request.name;
        let mut found = Vec::new();
        for depth in (1..=name.len()).rev() {
            let version = name.components().nth(depth).and_then(|it| it.number(types::VERSION));
            if request.tag.is_some() || version.is_none() && request.root.is_none() {
                continue;
            }
            let (prefix, file) =
                (name.prefix(depth), path_after(name, depth + usize::from(version.is_some())));
            let is_meant = |Record { manifest, .. }: &Record| {
                *manifest.name().prefix() == prefix
                    && version.is_none_or(|version| version == manifest.name().version())
                    && request.root.is_none_or(|root| root == *manifest.root())
                    && (file.is_none() || manifest.listing_len().is_some())
                    // An unfinished stream may have grown.
                    && manifest.checkpoint().is_none_or(|checkpoint| checkpoint.end)
            };
            let entries = CacheEntry::versions_of(self, &prefix).into_iter();
            let entries = entries.filter(|entry| version.is_none_or(|it| it == entry.version()));
            let records = entries.filter_map(|entry| entry.record()).filter(is_meant);
            found.extend(records.map(|record| (record, file.clone())));
        }
        found
    }

    /// Waits until no other process holds the lock called `id`, and takes it.
    async fn lock(&self, id: &str) -> Result<Scratch, Error> {
        self.create()?;
        let mut waited = Duration::ZERO;
        loop {
            if let Some(scratch) = self.try_lock(id)? {
                return Ok(scratch);
            }
            if waited == LONG_WAIT {
                tracing::warn!(
                    "waiting for another process that is fetching this into {:?}",
                    self.root
                );
            }
            tokio::time::sleep(LOCK_RETRY).await;
            waited += LOCK_RETRY;
        }
    }

    fn try_lock(&self, id: &str) -> Result<Option<Scratch>, Error> {
        let shown = self.root.join(SNAPSHOTS).join(id);
        match Scratch::claim(self.work_path(id, "part"), self.work_path(id, "resume"), &shown) {
            Err(FileError::Busy(_)) => Ok(None),
            outcome => Ok(outcome.map(Some)?),
        }
    }

    fn work_path(&self, id: &str, extension: &str) -> PathBuf {
        self.root.join(WORK).join(format!("{id}.{extension}"))
    }

    fn create(&self) -> Result<(), Error> {
        for folder in [SNAPSHOTS, WORK].map(|name| self.root.join(name)) {
            fs::create_dir_all(&folder).doing("create", &folder)?;
        }
        if is_tagged(&self.root) {
            return Ok(());
        }
        let path = self.root.join(TAG_FILE);
        Ok(crate::AtomicFile::holding(&path, 0o666, TAG.as_bytes())?.replace()?)
    }

    /// The record of the snapshot, in any cache, that holds `path`, which has no links.
    pub(crate) fn record_around(path: &Path) -> Option<Record> {
        CacheEntry::around(path)?.record()
    }

    /// Whether `path`, past its links, is among the snapshots of any cache.
    pub(crate) fn encloses(path: &Path) -> bool {
        let resolved = path.canonicalize().or_else(|_| folder_of(path).canonicalize());
        resolved.is_ok_and(|resolved| CacheEntry::around(&resolved).is_some())
    }
}

fn is_tagged(folder: &Path) -> bool {
    fs::read(folder.join(TAG_FILE)).is_ok_and(|found| found == TAG.as_bytes())
}
