//! A store in a local folder.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use ndnseal_files::read::{Links, is_absence, open};
use ndnseal_files::sync::{sync, sync_files, sync_folder};
use ndnseal_files::{FileError, FileLock};

use crate::layout::WORK;
use crate::store::{Condition, Store, StoreError};

/// Keeps each object in the file that its key names. Its calls block, though they are `async`.
#[derive(Clone, Debug)]
pub struct DiskStore {
    root: PathBuf,
}

impl DiskStore {
    /// The store in the folder `root`, which is made when something is first written.
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }

    fn path(&self, key: &str) -> PathBuf {
        if key.is_empty() { self.root.clone() } else { self.root.join(key) }
    }

    /// The regular file of `key`, and its length. It does not wait on a FIFO.
    fn open(&self, key: &str) -> Result<(File, u64), StoreError> {
        let path = self.path(key);
        let opened = open(&path, Links::Follow);
        match opened.and_then(|file| Ok((file.metadata()?, file))) {
            Ok((metadata, file)) if metadata.is_file() => Ok((file, metadata.len())),
            Err(error) if !is_absence(&error) => Err(StoreError::io("read", &path)(error)),
            _ => Err(StoreError::Missing(self.describe(key))),
        }
    }

    /// The names in `folder`. One that does not exist has none.
    fn names_in(&self, folder: &str) -> Result<Vec<String>, StoreError> {
        let path = self.path(folder);
        let name =
            |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().to_string_lossy().into());
        match fs::read_dir(&path).and_then(|entries| entries.map(name).collect()) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            names => names.map_err(StoreError::io("read", &path)),
        }
    }

    /// Waits until no other process is writing a file. That makes a conditional write one step.
    fn lock_draft(&self) -> Result<FileLock, StoreError> {
        let work = self.path(WORK);
        fs::create_dir_all(&work).map_err(StoreError::io("write in", &self.root))?;
        Ok(FileLock::wait(&work.join("draft-lock"), &self.root, Duration::MAX)?)
    }

    /// Puts what `content` yields under `key` in one step, if `when` is met.
    fn write(&self, key: &str, mut content: impl Read, when: &Condition) -> Result<(), StoreError> {
        let path = self.path(key);
        let draft = self.path(WORK).join("draft");
        let _lock = self.lock_draft()?;
        let outcome = self.check(key, when).and_then(|()| {
            // Created afresh, so that nothing is written through a link.
            let created = remove_file(&draft).and_then(|()| File::create_new(&draft));
            let written = created.and_then(|mut file| {
                io::copy(&mut content, &mut file)?;
                sync(&file)
            });
            written.and_then(|()| rename(&draft, &path)).map_err(StoreError::io("write", &path))
        });
        sync_folder(&path);
        // The lock file goes last, while it is still locked. Leftovers do no harm.
        let _ = remove_file(&draft).and_then(|()| remove_file(&draft.with_file_name("draft-lock")));
        outcome
    }

    fn check(&self, key: &str, when: &Condition) -> Result<(), StoreError> {
        let len = match when {
            Condition::Always => return Ok(()),
            Condition::Absent => 0,
            Condition::Holds(expected) => expected.len() as u64 + 1,
        };
        let current = match self.read_range(key, 0..len) {
            Err(StoreError::Missing(_)) => None,
            other => Some(other?),
        };
        if when.is_met_by(current.as_deref()) {
            Ok(())
        } else {
            Err(StoreError::Conflict(self.describe(key)))
        }
    }

    fn read_range(&self, key: &str, range: Range<u64>) -> Result<Bytes, StoreError> {
        let (mut file, len) = self.open(key)?;
        let start = range.start.min(len);
        let len = range.end.min(len).saturating_sub(start);
        let mut bytes = Vec::with_capacity(len as usize);
        let read =
            file.seek(SeekFrom::Start(start)).and_then(|_| file.take(len).read_to_end(&mut bytes));
        read.map_err(StoreError::io("read", &self.path(key)))?;
        Ok(bytes.into())
    }
}

#[async_trait]
impl Store for DiskStore {
    fn describe(&self, key: &str) -> String {
        self.path(key).to_string_lossy().into()
    }

    async fn read(&self, key: &str, range: Range<u64>) -> Result<Bytes, StoreError> {
        self.read_range(key, range)
    }

    async fn read_into(&self, key: &str, at: u64, buffer: &mut [u8]) -> Result<usize, StoreError> {
        let (file, len) = self.open(key)?;
        let len = len.saturating_sub(at).min(buffer.len() as u64) as usize;
        let read = file.read_exact_at(&mut buffer[..len], at);
        read.map(|()| len).map_err(|error| StoreError::io("read", &self.path(key))(error))
    }

    fn local_path(&self, key: &str) -> Option<PathBuf> {
        Some(self.path(key))
    }

    async fn put(&self, key: &str, bytes: Bytes, when: Condition) -> Result<(), StoreError> {
        self.write(key, &bytes[..], &when)
    }

    async fn put_files(&self, files: &[(String, PathBuf)]) -> Result<(), StoreError> {
        sync_files(files.iter().map(|(_, file)| file.as_path()))?;
        let mut folders = BTreeSet::new();
        let mut moved = Vec::new();
        for (key, file) in files {
            let path = self.path(key);
            match rename(file, &path) {
                Err(error) if error.kind() == ErrorKind::CrossesDevices => {
                    let content = File::open(file).map_err(StoreError::io("read", file))?;
                    self.write(key, content, &Condition::Always)?;
                }
                outcome => outcome.map_err(StoreError::io("write", &path))?,
            }
            if folders.insert(path.parent().map(Path::to_owned)) {
                moved.push(path);
            }
        }
        moved.iter().for_each(|path| sync_folder(path));
        Ok(())
    }

    async fn list(&self, prefix: &str) -> Result<Vec<(String, u64)>, StoreError> {
        let mut found = Vec::new();
        let mut folders = vec![prefix.to_owned()];
        while let Some(folder) = folders.pop() {
            for key in self.names_in(&folder)?.iter().map(|name| format!("{folder}/{name}")) {
                match self.path(&key).metadata() {
                    Ok(metadata) if metadata.is_dir() => folders.push(key),
                    Ok(metadata) => found.push((key, metadata.len())),
                    // It was deleted meanwhile, or is a broken link.
                    Err(_) => {}
                }
            }
        }
        Ok(found)
    }

    async fn is_vacant(&self) -> Result<bool, StoreError> {
        let is_lock = |name: &String| name.starts_with("lock") || name.starts_with("draft");
        let is_ours = |name: &String| {
            name == WORK && self.names_in(WORK).is_ok_and(|names| names.iter().all(is_lock))
        };
        Ok(self.names_in("")?.iter().all(|name| is_ours(name) || name == "lost+found"))
    }

    async fn delete(&self, key: &str) -> Result<(), StoreError> {
        let path = self.path(key);
        remove_file(&path).map_err(StoreError::io("remove", &path))
    }
}

impl From<FileError> for StoreError {
    fn from(error: FileError) -> Self {
        match error {
            FileError::Io(action, path, cause) => Self::Io(action, path, cause.into()),
            FileError::Exists(path) | FileError::Busy(path) | FileError::NotPrivate(path) => {
                Self::Conflict(path.to_string_lossy().into())
            }
        }
    }
}

/// Renames `from` to `to`, whose folders are made if need be.
fn rename(from: &Path, to: &Path) -> io::Result<()> {
    if let Some(folder) = to.parent().filter(|folder| !folder.is_dir()) {
        fs::create_dir_all(folder)?;
        folder.ancestors().take(2).for_each(sync_folder);
    }
    fs::rename(from, to)
}

fn remove_file(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        other => other,
    }
}
