//! Content by offset, wherever it is kept.

mod custom;
mod file;
mod hashing;
mod watched;

use std::io::ErrorKind;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

use bytes::Bytes;
use ndnseal_files::FileError;
use ndnseal_security::EncodedChunk;

use crate::ContentError;

pub(crate) use custom::CustomContent;
pub use custom::ReadAt;
pub use file::FileContent;
pub use hashing::{blocks, for_each_block, leaves_of, par_blocks};
pub(crate) use hashing::{for_each_leaf, par_large_blocks};
pub use watched::WatchedFile;
pub(crate) use watched::{FileChange, await_length};

/// Content that is read with `pread`: a mapped file that shrinks would kill the process.
pub trait ContentReader: Send + Sync {
    /// The path to name in messages.
    fn path(&self) -> &Path;

    /// Fills `buffer` from `offset`, with zeros for what is missing. Returns whether all was there.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<bool, ContentError>;

    /// Refuses content that has visibly changed since it was opened.
    fn check_unchanged(&self) -> Result<(), ContentError> {
        Ok(())
    }

    /// Whether it has been appended to since it was opened, where that is allowed. Only reading it
    /// again then shows that its start has not changed too.
    fn has_grown(&self) -> bool {
        false
    }

    /// Whether it is a repository's, so that damage in one part says nothing about the rest.
    fn is_stored(&self) -> bool {
        false
    }

    /// Fills `buffer` from `offset`, where the content is known to reach that far.
    fn read_all_at(&self, offset: u64, buffer: &mut [u8]) -> Result<(), ContentError> {
        if self.read_at(offset, buffer)? {
            Ok(())
        } else {
            Err(ContentError::Changed(self.path().into()))
        }
    }

    /// As [`read_all_at`](Self::read_all_at), with `buffer` resized to `bytes`.
    fn read_exactly(&self, bytes: Range<u64>, buffer: &mut Vec<u8>) -> Result<(), ContentError> {
        buffer.resize(len(&bytes), 0);
        self.read_all_at(bytes.start, buffer)
    }

    /// As [`read_exactly`](Self::read_exactly), with no copy where they are in memory already.
    fn read_shared(&self, bytes: Range<u64>) -> Result<Bytes, ContentError> {
        let mut buffer = Vec::new();
        self.read_exactly(bytes, &mut buffer).map(|()| buffer.into())
    }

    /// `bytes` where they lie, if this is the very memory that was signed, and it cannot change.
    fn in_memory(&self, _bytes: Range<u64>) -> Option<&[u8]> {
        None
    }

    /// The chunks that lie wholly within `bytes`, in order, if the content is stored compressed.
    fn stored_chunks(&self, _bytes: Range<u64>) -> Result<Vec<EncodedChunk>, ContentError> {
        Ok(Vec::new())
    }

    /// How many of `bytes` are known not to compress, since that was tried when they were stored.
    fn incompressible(&self, _bytes: Range<u64>) -> u64 {
        0
    }

    /// Fills `buffer` from `offset` if that takes no waiting, and returns whether it did.
    fn read_cached(&self, _offset: u64, _buffer: &mut [u8]) -> bool {
        false
    }

    /// The disk that reads wait for, if it is known.
    fn device(&self) -> Option<u64> {
        None
    }

    /// The file to look at from time to time while the content is served.
    fn watched(&self) -> Option<&WatchedFile> {
        None
    }

    /// Prepares to read `bytes` once more, after they were found wrong. It may wait for a writer.
    fn refresh(&self, _bytes: Range<u64>) {}

    /// The file to blame for `bytes`, some of which are wrong.
    fn culprit(&self, _bytes: Range<u64>) -> PathBuf {
        self.path().into()
    }
}

/// Whether a read may wait for a disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// Reading blocks for as long as it takes.
    Allowed,
    /// Reading fails instead. Any failure then means only that it is to be tried with waiting.
    Never,
}

impl Wait {
    /// As [`ContentReader::read_at`].
    pub(crate) fn read(
        self,
        source: &dyn ContentReader,
        offset: u64,
        buffer: &mut [u8],
    ) -> Result<bool, ContentError> {
        match self {
            Self::Allowed => source.read_at(offset, buffer),
            Self::Never if source.read_cached(offset, buffer) => Ok(true),
            Self::Never => {
                Err(FileError::Io("read", source.path().into(), ErrorKind::WouldBlock.into())
                    .into())
            }
        }
    }

    /// Reads `bytes`, where `source` is known to reach that far.
    pub fn read_range(
        self,
        source: &dyn ContentReader,
        bytes: Range<u64>,
    ) -> Result<Vec<u8>, ContentError> {
        let mut buffer = vec![0; len(&bytes)];
        if self.read(source, bytes.start, &mut buffer)? {
            Ok(buffer)
        } else {
            Err(ContentError::Changed(source.path().into()))
        }
    }
}

impl ContentReader for Bytes {
    fn path(&self) -> &Path {
        Path::new("memory")
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<bool, ContentError> {
        let rest =
            usize::try_from(offset).ok().and_then(|offset| self.get(offset..)).unwrap_or_default();
        let (present, missing) = buffer.split_at_mut(rest.len().min(buffer.len()));
        present.copy_from_slice(&rest[..present.len()]);
        missing.fill(0);
        Ok(missing.is_empty())
    }

    fn in_memory(&self, bytes: Range<u64>) -> Option<&[u8]> {
        self.get(bytes.start.try_into().ok()?..bytes.end.try_into().ok()?)
    }

    fn read_cached(&self, offset: u64, buffer: &mut [u8]) -> bool {
        self.read_at(offset, buffer).unwrap_or(false)
    }
}

/// Locks a mutex under which nothing panics.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("nothing panics while it holds the lock")
}

/// The length of a range that is known to fit in memory.
pub fn len(range: &Range<u64>) -> usize {
    range.end.saturating_sub(range.start) as usize
}

/// Where `window` overlaps a buffer of `len` bytes at `offset`: the offset within the window, and
/// the part of the buffer.
pub fn overlap(window: &Range<u64>, offset: u64, len: usize) -> (u64, Range<usize>) {
    let within = |position: u64| position.saturating_sub(offset).min(len as u64) as usize;
    (offset.saturating_sub(window.start), within(window.start)..within(window.end))
}
