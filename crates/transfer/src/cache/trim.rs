//! What the cache holds, and removing what is no longer used.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use ndnseal_files::Context;
use ndnseal_files::access::Privacy;
use ndnseal_files::read::{Identity, paths_within};
use ndnseal_files::scratch::remove;
use ndnseal_packet::Name;
use ndnseal_security::Manifest;

use super::entry::CacheEntry;
use super::link::links_to;
use super::pool::Pool;
use super::{Cache, WORK, is_tagged};
use crate::Error;

/// What [`Cache::list`] finds.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CacheListing {
    /// The snapshots, by name and then from the lowest version.
    pub versions: Vec<CachedVersion>,
    /// The size of all of their files, where a shared file counts once.
    pub bytes: u64,
}

/// A snapshot, as the cache describes it. None of this has been verified.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CachedVersion {
    /// Its manifest, unless its record is damaged.
    pub manifest: Option<Manifest>,
    /// Its file or folder.
    pub path: PathBuf,
    /// The size of its files, with its record.
    pub bytes: u64,
    /// The part of that which no other snapshot shares.
    pub own_bytes: u64,
    /// When it was last handed out, or a link left it.
    pub used: SystemTime,
    /// The links that point to it.
    pub links: Vec<PathBuf>,
}

/// What [`Cache::trim`] removes. A snapshot that a link points to always stays.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct TrimOptions {
    /// Only snapshots whose name, with its version, starts with this.
    pub prefix: Name,
    /// Remove what has not been used for this long.
    pub older_than: Option<Duration>,
    /// Remove more, the least recently used first, until the files take at most this many bytes.
    pub max_size: Option<u64>,
    /// Only find out what would be removed.
    pub dry_run: bool,
}

/// What a trim did.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Trimmed {
    /// The snapshots that were removed.
    pub removed: Vec<CachedVersion>,
    /// The size of the files that only those had, and of interrupted fetches.
    pub bytes_freed: u64,
    /// The size of the files of the snapshots that remain.
    pub bytes_left: u64,
}

/// The size of each distinct file of a snapshot.
type Files = HashMap<Identity, u64>;

/// All snapshots, and how many of them have each file.
struct CacheUsage {
    entries: Vec<(CacheEntry, CachedVersion, Files)>,
    holders: HashMap<Identity, usize>,
    bytes: u64,
}

impl Cache {
    /// The snapshots that it holds.
    pub fn list(&self) -> CacheListing {
        let CacheUsage { entries, bytes, .. } = self.survey();
        let mut versions: Vec<_> = entries.into_iter().map(|(_, version, _)| version).collect();
        versions.sort_by_cached_key(|it| {
            let name = it.manifest.as_ref().map(Manifest::name);
            (name.map(|name| (name.prefix().to_string(), name.version())), it.path.clone())
        });
        CacheListing { versions, bytes }
    }

    /// Removes snapshots and interrupted fetches. It is safe while other processes fetch.
    pub fn trim(&self, options: &TrimOptions) -> Result<Trimmed, Error> {
        let CacheUsage { mut entries, mut holders, bytes } = self.survey();
        let is_old = |used: SystemTime| {
            options.older_than.is_some_and(|age| used.elapsed().unwrap_or_default() >= age)
        };
        let mut trimmed = Trimmed { bytes_left: bytes, ..Trimmed::default() };
        entries.sort_by_key(|(_, version, _)| version.used);
        for (entry, version, files) in entries {
            let name = version.manifest.as_ref().map(|manifest| manifest.name().as_name());
            let is_named = name.unwrap_or(&Name::root()).starts_with(&options.prefix);
            let is_over = options.max_size.is_some_and(|most| trimmed.bytes_left > most);
            let is_due = is_named && version.links.is_empty() && (is_over || is_old(version.used));
            if !is_due || !options.dry_run && !self.remove_unused(&entry, version.used)? {
                continue;
            }
            for (file, len) in files {
                if *holders.entry(file).and_modify(|count| *count -= 1).or_default() == 0 {
                    trimmed.bytes_left -= len;
                    trimmed.bytes_freed += len;
                }
            }
            trimmed.removed.push(version);
        }
        if !options.dry_run && is_tagged(&self.root) {
            if options.prefix.is_empty() {
                trimmed.bytes_freed +=
                    self.remove_work(|used| options.max_size.is_some() || is_old(used))?;
            }
            for privacy in [Privacy::Usual, Privacy::Private] {
                Pool::of(self, privacy).sweep();
            }
        }
        Ok(trimmed)
    }

    /// Removes `entry`, unless a process is making it, or has linked or used it after `used`.
    fn remove_unused(&self, entry: &CacheEntry, used: SystemTime) -> Result<bool, Error> {
        let Some(scratch) = self.try_lock(entry.id())? else { return Ok(false) };
        if entry.used() != used || !links_to(entry).is_empty() {
            return Ok(false);
        }
        // It loses its name first, so that nobody finds half of it.
        let doomed = scratch.path();
        let removed = remove(doomed).and_then(|()| fs::rename(&entry.folder, doomed));
        removed.and_then(|()| remove(doomed)).doing("remove", &entry.folder)?;
        scratch.keep(false);
        Ok(true)
    }

    /// Removes what interrupted fetches left, if the time of their last write `is_due`. Gives its size.
    fn remove_work(&self, is_due: impl Fn(SystemTime) -> bool) -> Result<u64, Error> {
        let mut freed = 0;
        for found in fs::read_dir(self.root.join(WORK)).into_iter().flatten().flatten() {
            let name = found.file_name();
            let Some(id) = name.to_str().and_then(|name| name.strip_suffix(".resume")) else {
                continue;
            };
            if found.metadata().and_then(|it| it.modified()).is_ok_and(&is_due)
                && let Some(scratch) = self.try_lock(id)?
            {
                freed += files_under(scratch.path()).values().sum::<u64>();
                for path in [scratch.path(), &self.work_path(id, "shared")] {
                    remove(path).doing("remove", path)?;
                }
                scratch.keep(false);
            }
        }
        Ok(freed)
    }

    fn survey(&self) -> CacheUsage {
        let mut survey = CacheUsage { entries: Vec::new(), holders: HashMap::new(), bytes: 0 };
        for entry in CacheEntry::all(self) {
            let (files, manifest) =
                (files_under(&entry.folder), entry.record().map(|it| it.manifest));
            for (&file, len) in &files {
                if *survey.holders.entry(file).and_modify(|count| *count += 1).or_insert(1) == 1 {
                    survey.bytes += len;
                }
            }
            let version = CachedVersion {
                path: manifest
                    .as_ref()
                    .map_or(entry.folder.clone(), |it| entry.content(it.name().prefix())),
                manifest,
                bytes: files.values().sum(),
                own_bytes: 0,
                used: entry.used(),
                links: links_to(&entry),
            };
            survey.entries.push((entry, version, files));
        }
        for (_, version, files) in &mut survey.entries {
            let own = files.iter().filter(|(file, _)| survey.holders[*file] == 1);
            version.own_bytes = own.map(|(_, len)| len).sum();
        }
        survey
    }
}

/// The files at or under `root`. No link is followed.
fn files_under(root: &Path) -> Files {
    let within = if root.is_symlink() { Vec::new() } else { paths_within(root, |_| true) };
    let paths = within.into_iter().map(|(path, _)| root.join(path)).chain([root.into()]);
    let files = paths.filter_map(|path| path.symlink_metadata().ok()).filter(|it| it.is_file());
    files.map(|found| (Identity::of(&found), found.len())).collect()
}
