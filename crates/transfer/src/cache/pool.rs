//! A hard link to each file of any snapshot, under its hash, by which other snapshots find it.

use std::fs::{self, DirBuilder};
use std::io::{self, ErrorKind};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use ndnseal_files::access::{Privacy, has_other_names};
use ndnseal_files::read::folder_of;
use ndnseal_security::Hash;

use super::Cache;

/// Sharing is only ever tried: on a file system with no hard links, each snapshot has its own files.
pub(super) struct Pool {
    folder: PathBuf,
    privacy: Privacy,
}

/// What a file in the pool is called. Hard links have one mode, so that is part of it.
#[derive(Clone, Copy)]
pub(super) struct FileKey {
    pub(super) hash: Hash,
    pub(super) is_executable: bool,
}

impl Pool {
    /// Decrypted files have their own pool, so that no publisher can reach one by listing its hash.
    pub(super) fn of(cache: &Cache, privacy: Privacy) -> Self {
        let name = if privacy == Privacy::Private { "private" } else { "files" };
        Self { folder: cache.root.join(name), privacy }
    }

    pub(super) fn path(&self, key: FileKey) -> PathBuf {
        let hex = blake3::Hash::from(key.hash).to_hex();
        let suffix = if key.is_executable { "x" } else { "" };
        self.folder.join(&hex[..2]).join(format!("{}{suffix}", &hex[2..]))
    }

    /// Links the file called `key` at `to`, if it `is_sound`. It is checked there, where no trim takes it.
    pub(super) fn take(&self, key: FileKey, to: &Path, is_sound: impl Fn(&Path) -> bool) -> bool {
        if fs::hard_link(self.path(key), to).is_err() {
            return false;
        }
        let is_taken = is_sound(to);
        if !is_taken {
            let _ = fs::remove_file(to);
        }
        is_taken
    }

    /// Makes the verified `file` one with that called `key`. It may create a file at `spare`.
    pub(super) fn share(
        &self,
        key: FileKey,
        file: &Path,
        spare: &Path,
        is_sound: impl Fn(&Path) -> bool,
    ) -> io::Result<()> {
        let path = self.path(key);
        let mode = self.privacy.executable_mode();
        DirBuilder::new().recursive(true).mode(mode).create(folder_of(&path))?;
        if !fs::hard_link(file, &path).is_err_and(|it| it.kind() == ErrorKind::AlreadyExists) {
            return Ok(());
        }
        if self.take(key, spare, is_sound) {
            return fs::rename(spare, file);
        }
        // That one is damaged, or has as many links as the file system allows.
        let _ = fs::hard_link(file, spare).and_then(|()| fs::rename(spare, &path));
        Ok(())
    }

    /// Removes the files that no snapshot has.
    pub(super) fn sweep(&self) {
        let within = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten();
        for file in within(self.folder.clone()).flat_map(|group| within(group.path())) {
            let name = file.file_name();
            let digits = name.to_str().unwrap_or_default().trim_end_matches('x');
            let is_ours = digits.len() == 62 && digits.bytes().all(|it| it.is_ascii_hexdigit());
            if is_ours && file.metadata().is_ok_and(|found| !has_other_names(&found)) {
                let _ = fs::remove_file(file.path());
            }
        }
    }
}
