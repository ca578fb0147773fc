//! A file that is served for a long time: it may be touched or replaced, and need not stay open.

use std::collections::VecDeque;
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use ndnseal_files::Context;
use ndnseal_files::read::{Links, Stamp, is_absence, open_regular, read_cached, read_fully};

use super::{ContentReader, locked};
use crate::ContentError;

/// An eighth of the usual limit on descriptors.
const MAX_OPEN: usize = 128;
/// A file that is too short, and has not grown in this long, is not being copied back.
const COPY_PAUSE: Duration = Duration::from_millis(300);

/// The watched files that are open, oldest first. Descriptors are the process's, so the bound is too.
static OPEN: Mutex<VecDeque<Arc<File>>> = Mutex::new(VecDeque::new());

/// A file that is opened again by its path whenever that is needed.
#[derive(Debug)]
pub struct WatchedFile {
    path: PathBuf,
    device: u64,
    state: Mutex<WatchState>,
}

#[derive(Debug)]
struct WatchState {
    file: Weak<File>,
    /// What the file's owner was last told of.
    known: Option<Stamp>,
    /// What the last look found.
    seen: Option<Stamp>,
}

/// What became of a file since it was last reported on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FileChange {
    None,
    /// It differs from one look to the next, and has this length now.
    Ongoing(u64),
    /// It was written or replaced, and has come to rest at this length.
    Settled(u64),
    Removed,
}

impl WatchedFile {
    /// Watches `path`, which was opened as `file` when it had this `stamp`.
    pub(super) fn new(file: File, path: PathBuf, stamp: Stamp) -> Self {
        let file = Arc::downgrade(&keep_open(file));
        let state = WatchState { file, known: Some(stamp), seen: Some(stamp) };
        Self { path, device: stamp.identity.device, state: Mutex::new(state) }
    }

    /// Looks at the path. A change is reported as settled once, when two looks agree on it.
    ///
    /// Writing to a file that `grows` is no change, as long as it has `len` bytes.
    pub(crate) fn look(&self, len: u64, grows: bool) -> FileChange {
        let now = Stamp::at(&self.path);
        let mut state = locked(&self.state);
        let is_appended = |old: Option<Stamp>| {
            old.zip(now).is_some_and(|(old, now)| old.identity == now.identity && now.len >= len)
        };
        let is_same = |old: Option<Stamp>| old == now || grows && is_appended(old);
        let before = std::mem::replace(&mut state.seen, now);
        if is_same(state.known) {
            return FileChange::None;
        }
        if !is_same(before) {
            return FileChange::Ongoing(now.map_or(0, |now| now.len));
        }
        state.known = now;
        drop(state);
        self.close();
        now.map_or(FileChange::Removed, |now| FileChange::Settled(now.len))
    }

    fn opened(&self) -> Option<Arc<File>> {
        locked(&self.state).file.upgrade()
    }

    /// `None` if the file is gone.
    fn open(&self) -> Result<Option<Arc<File>>, ContentError> {
        if let Some(file) = self.opened() {
            return Ok(Some(file));
        }
        let file = match open_regular(&self.path, Links::Follow) {
            Err(error) if is_absence(&error) => return Ok(None),
            other => keep_open(other.doing("read", &self.path)?.0),
        };
        locked(&self.state).file = Arc::downgrade(&file);
        Ok(Some(file))
    }

    fn close(&self) {
        let file = std::mem::take(&mut locked(&self.state).file).upgrade();
        if let Some(file) = &file {
            locked(&OPEN).retain(|open| !Arc::ptr_eq(open, file));
        }
    }
}

impl ContentReader for WatchedFile {
    fn path(&self) -> &Path {
        &self.path
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<bool, ContentError> {
        let read = match self.open()? {
            Some(file) => read_fully(&file, offset, buffer).doing("read", &self.path)?,
            None => 0,
        };
        buffer[read..].fill(0);
        Ok(read == buffer.len())
    }

    fn read_cached(&self, offset: u64, buffer: &mut [u8]) -> bool {
        self.opened().is_some_and(|file| read_cached(&file, offset, buffer))
    }

    fn device(&self) -> Option<u64> {
        Some(self.device)
    }

    fn watched(&self) -> Option<&WatchedFile> {
        Some(self)
    }

    fn refresh(&self, bytes: Range<u64>) {
        await_length(&self.path, bytes.end);
        self.close();
    }
}

impl Drop for WatchedFile {
    fn drop(&mut self) {
        self.close();
    }
}

/// Waits until `path` has `len` bytes, for as long as it grows: `cp` empties a file before it
/// writes the same bytes to it.
pub(crate) fn await_length(path: &Path, len: u64) {
    let mut longest = None;
    loop {
        let found = Stamp::at(path).map_or(0, |stamp| stamp.len);
        if found >= len || Some(found) <= longest {
            return;
        }
        longest = Some(found);
        std::thread::sleep(COPY_PAUSE);
    }
}

fn keep_open(file: File) -> Arc<File> {
    let file = Arc::new(file);
    let mut open = locked(&OPEN);
    open.push_back(file.clone());
    let oldest = if open.len() > MAX_OPEN { open.pop_front() } else { None };
    // Closing can wait for a server, so it is done outside the lock.
    drop(open);
    drop(oldest);
    file
}
