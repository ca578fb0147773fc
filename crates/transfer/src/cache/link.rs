//! A user's symbolic link to a snapshot, and how a trim finds it again.
//!
//! An entry notes the folders in which links to it were made, and not the links. So a link still
//! counts after it has been renamed or copied within its folder.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use ndnseal_files::read::folder_of;
use ndnseal_files::scratch::MARK;
use ndnseal_files::sync::sync_folder;
use ndnseal_files::write::symlink;
use ndnseal_files::{Context, FileError};
use ndnseal_security::VerifiedManifest;

use super::entry::CacheEntry;
use super::{Cache, SNAPSHOTS};
use crate::download::check_version;
use crate::{Client, DownloadError, Error};

/// Within an entry: a symbolic link to each folder that has had a link to it.
const LINK_FOLDERS: &str = ".links";

pub(super) struct SnapshotLink {
    /// Absolute, and with no link before its last component.
    path: PathBuf,
    shown: PathBuf,
    replace: bool,
}

impl SnapshotLink {
    /// `replace` lets it take the place of a file, or of a link that leads elsewhere.
    pub(super) fn new(shown: &Path, replace: bool) -> Result<Self, Error> {
        let Some(name) = shown.file_name() else { return Err(in_the_way(shown)) };
        let folder = folder_of(shown).canonicalize().doing("write", shown)?;
        if Cache::encloses(&folder) {
            return Err(DownloadError::InCache { path: shown.into() }.into());
        }
        Ok(Self { path: folder.join(name), shown: shown.into(), replace })
    }

    /// The name of its lock.
    pub(super) fn id(&self) -> String {
        format!("link-{}", hash_of(&self.path))
    }

    pub(super) fn points_to(&self, target: &Path) -> bool {
        self.path.read_link().is_ok_and(|found| found == target)
    }

    /// The entry that it leads into now.
    pub(super) fn entry(&self) -> Option<CacheEntry> {
        CacheEntry::around(&self.path.read_link().ok()?)
    }

    /// Refuses to replace what is the user's, or to go back to `manifest` as an update would refuse.
    pub(super) async fn check(
        &self,
        cache: &Cache,
        client: &Client,
        manifest: &VerifiedManifest,
    ) -> Result<(), Error> {
        let Ok(found) = self.path.symlink_metadata() else { return Ok(()) };
        if !found.is_file() && !found.is_symlink() {
            return Err(in_the_way(&self.shown));
        }
        let target = self.path.read_link().unwrap_or_default();
        let entry = CacheEntry::around(&target);
        if self.replace {
            return Ok(());
        } else if entry.is_none() && !target.starts_with(cache.root.join(SNAPSHOTS)) {
            return Err(FileError::Exists(self.shown.clone()).into());
        }
        let record = entry.and_then(|entry| entry.record());
        match record.filter(|it| it.manifest.name().prefix() == manifest.name().prefix()) {
            Some(record) => check_version(client, &record, manifest).await,
            None => Ok(()),
        }
    }

    /// Makes it point to `target`, which is in `entry`, by one rename.
    pub(super) fn switch(&self, entry: &CacheEntry, target: &Path) -> Result<(), Error> {
        let folder = folder_of(&self.path);
        note_folder(entry, folder).doing("write", &entry.folder)?;
        if self.points_to(target) {
            return Ok(());
        }
        // Readers may go on using the snapshot that the link leaves.
        if let Some(left) = self.entry() {
            left.touch();
        }
        let made =
            tempfile::Builder::new().prefix(MARK).make_in(folder, |path| symlink(target, path));
        let renamed = made.and_then(|made| Ok(made.persist(&self.path)?));
        Ok(renamed.doing("write", &self.shown).map(|()| sync_folder(&self.path))?)
    }
}

fn note_folder(entry: &CacheEntry, folder: &Path) -> io::Result<()> {
    let note = entry.folder.join(LINK_FOLDERS).join(hash_of(folder));
    if note.is_symlink() {
        return Ok(());
    }
    fs::create_dir_all(folder_of(&note))?;
    symlink(folder, &note).map(|()| sync_folder(&note))
}

/// The links that lead into `entry`. A folder that cannot be read stands for those that it may hold.
pub(super) fn links_to(entry: &CacheEntry) -> Vec<PathBuf> {
    let Ok(own) = entry.folder.canonicalize() else { return Vec::new() };
    let notes = fs::read_dir(own.join(LINK_FOLDERS)).into_iter().flatten().flatten();
    let mut links = Vec::new();
    for folder in notes.filter_map(|note| note.path().read_link().ok()) {
        match fs::read_dir(&folder) {
            Ok(found) => {
                let found =
                    found.flatten().filter(|it| it.file_type().is_ok_and(|it| it.is_symlink()));
                let leads_here =
                    |link: &PathBuf| link.canonicalize().is_ok_and(|it| it.starts_with(&own));
                links.extend(found.map(|link| link.path()).filter(leads_here));
            }
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {}
            Err(_) => links.push(folder),
        }
    }
    links.sort();
    links
}

fn hash_of(path: &Path) -> String {
    blake3::hash(path.as_os_str().as_encoded_bytes()).to_hex()[..32].into()
}

fn in_the_way(path: &Path) -> Error {
    DownloadError::OtherKind { path: path.into(), kind: "link" }.into()
}
