//! The folder of one snapshot: its content, its record, and where its links are.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use ndnseal_files::scratch::MARK;
use ndnseal_format::record::Record;
use ndnseal_packet::Name;
use ndnseal_security::Manifest;

use super::{Cache, SNAPSHOTS, is_tagged};
use crate::DownloadOptions;
use crate::download::read_record;

/// Hex digits of each hash in an entry's name. Two entries that collide only replace each other.
const DIGITS: usize = 20;
/// Leaves room for the record's suffix within any file system's limit.
const MAX_CONTENT_NAME: usize = 128;

/// A folder called `NAME-VERSION-CHOICE`, where the first and the last are hashes. It need not exist.
#[derive(Clone, Debug)]
pub(super) struct CacheEntry {
    pub(super) folder: PathBuf,
    id: String,
    version: u64,
}

impl CacheEntry {
    /// The entry for what `options` select of `manifest`. Another signature makes another entry.
    pub(super) fn of(cache: &Cache, manifest: &Manifest, options: &DownloadOptions) -> Self {
        let mut choice = blake3::Hasher::new();
        choice.update(manifest.packet().wire());
        for patterns in [&options.only[..], &options.exclude, options.file.as_slice()] {
            let mut patterns: Vec<_> = patterns.iter().map(|it| it.as_os_str()).collect();
            patterns.sort();
            for pattern in patterns {
                choice.update(&[1]).update(pattern.as_encoded_bytes()).update(&[0]);
            }
            choice.update(&[0]);
        }
        let (name, choice) = (manifest.name(), choice.finalize().to_hex());
        let version = name.version();
        let id = format!("{}-{version}-{}", name_hash(name.prefix()), &choice[..DIGITS]);
        Self { folder: cache.root.join(SNAPSHOTS).join(&id), id, version }
    }

    /// The entry at `folder`, if that is called as one is.
    pub(super) fn at(folder: PathBuf) -> Option<Self> {
        let id = folder.file_name()?.to_str()?.to_owned();
        let [name, version, choice] = id.split('-').collect::<Vec<_>>()[..] else { return None };
        let is_hash =
            |text: &str| text.len() == DIGITS && text.bytes().all(|it| it.is_ascii_hexdigit());
        let version = version.parse().ok().filter(|_| is_hash(name) && is_hash(choice))?;
        Some(Self { folder, id, version })
    }

    /// The entry, of any cache, that `path` is spelt as being in.
    pub(super) fn around(path: &Path) -> Option<Self> {
        let is_in_cache = |folder: &&Path| {
            let snapshots = folder.parent().filter(|parent| parent.ends_with(SNAPSHOTS));
            snapshots.and_then(Path::parent).is_some_and(is_tagged)
        };
        Self::at(path.ancestors().find(is_in_cache)?.into())
    }

    pub(super) fn all(cache: &Cache) -> impl Iterator<Item = Self> {
        let found = fs::read_dir(cache.root.join(SNAPSHOTS)).into_iter().flatten().flatten();
        found.filter_map(|entry| Self::at(entry.path()))
    }

    /// The entries of the publication `prefix`, from the highest version.
    pub(super) fn versions_of(cache: &Cache, prefix: &Name) -> Vec<Self> {
        let hash = name_hash(prefix);
        let mut entries: Vec<_> = Self::all(cache).filter(|it| it.id.starts_with(&hash)).collect();
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.version));
        entries
    }

    pub(super) fn id(&self) -> &str {
        &self.id
    }

    pub(super) fn version(&self) -> u64 {
        self.version
    }

    /// The file or folder itself. It has the name's last component, since programs go by extensions.
    pub(super) fn content(&self, prefix: &Name) -> PathBuf {
        let last = prefix.components().last().map(|last| last.to_string()).unwrap_or_default();
        // The URI form is ASCII, and has no slash.
        let name = last[last.len().saturating_sub(MAX_CONTENT_NAME)..].trim_start_matches('.');
        self.folder.join(if name.is_empty() { "content" } else { name })
    }

    /// Beside the content, as after an update, so that `verify` finds it.
    pub(super) fn record_path(&self, prefix: &Name) -> PathBuf {
        let mut path = self.content(prefix).into_os_string();
        path.push(format!("{MARK}state"));
        path.into()
    }

    /// What it says that it holds.
    pub(super) fn record(&self) -> Option<Record> {
        let suffix = format!("{MARK}state");
        let files = fs::read_dir(&self.folder).ok()?.flatten();
        let files =
            files.filter(|file| file.file_name().as_encoded_bytes().ends_with(suffix.as_bytes()));
        // The content's own name may end so too, and is then the shorter.
        read_record(&files.max_by_key(|file| file.file_name().len())?.path()).ok()
    }

    /// When it was last handed out, or a link left it.
    pub(super) fn used(&self) -> SystemTime {
        self.folder.metadata().and_then(|it| it.modified()).unwrap_or(SystemTime::UNIX_EPOCH)
    }

    /// Notes a use, unless the cache is read-only.
    pub(super) fn touch(&self) {
        let _ = File::open(&self.folder).and_then(|folder| folder.set_modified(SystemTime::now()));
    }
}

fn name_hash(prefix: &Name) -> String {
    blake3::hash(prefix.value()).to_hex()[..DIGITS].into()
}
