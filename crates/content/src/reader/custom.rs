//! Content that the library's user supplies.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use ndnseal_files::Context;

use super::{ContentReader, overlap};
use crate::ContentError;

/// Content that can be read at any offset, from any thread: an object store, a database, an archive.
///
/// It gets no trust. Each segment is compared with the seal before it is served.
///
/// ```
/// use ndnseal_content::ReadAt;
///
/// /// A gigabyte in which each byte tells its place.
/// struct Ramp;
///
/// impl ReadAt for Ramp {
///     fn size(&self) -> u64 {
///         1 << 30
///     }
///
///     fn read_exact_at(&self, offset: u64, buffer: &mut [u8]) -> std::io::Result<()> {
///         for (place, byte) in (offset..).zip(buffer) {
///             *byte = place as u8;
///         }
///         Ok(())
///     }
/// }
///
/// let mut bytes = [0; 3];
/// Ramp.read_exact_at(255, &mut bytes)?;
/// assert_eq!(bytes, [255, 0, 1]);
/// # Ok::<(), std::io::Error>(())
/// ```
pub trait ReadAt: Send + Sync + 'static {
    /// The number of bytes. It is asked for once.
    fn size(&self) -> u64;

    /// Fills `buffer` with the bytes from `offset`, all of which are within the size.
    ///
    /// It may block: a serving producer calls it on another thread. An error withdraws the
    /// publication, so retry here what is worth retrying.
    fn read_exact_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()>;

    /// Does the same if that takes no waiting, and returns whether it did.
    ///
    /// A producer tries this first, on its own task. Content that always succeeds needs no thread.
    fn try_read_exact_at(&self, _offset: u64, _buffer: &mut [u8]) -> bool {
        false
    }

    /// A number shared by all content that becomes slow together, such as that on one server.
    ///
    /// Such content shares a bounded number of threads. With `None`, the content stands alone.
    fn device(&self) -> Option<u64> {
        None
    }
}

impl ReadAt for Bytes {
    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn read_exact_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        if self.read_cached(offset, buffer) { Ok(()) } else { Err(ErrorKind::UnexpectedEof.into()) }
    }

    fn try_read_exact_at(&self, offset: u64, buffer: &mut [u8]) -> bool {
        self.read_cached(offset, buffer)
    }
}

impl<T: ReadAt + ?Sized> ReadAt for Arc<T> {
    fn size(&self) -> u64 {
        T::size(self)
    }

    fn read_exact_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        T::read_exact_at(self, offset, buffer)
    }

    fn try_read_exact_at(&self, offset: u64, buffer: &mut [u8]) -> bool {
        T::try_read_exact_at(self, offset, buffer)
    }

    fn device(&self) -> Option<u64> {
        T::device(self)
    }
}

/// A [`ReadAt`] as a [`ContentReader`].
pub(crate) struct CustomContent {
    content: Box<dyn ReadAt>,
    len: u64,
    /// Stands for a path in messages.
    label: PathBuf,
}

impl CustomContent {
    pub(crate) fn new(content: impl ReadAt, label: impl ToString) -> Self {
        Self { len: content.size(), content: Box::new(content), label: label.to_string().into() }
    }

    pub(crate) fn len(&self) -> u64 {
        self.len
    }
}

impl ContentReader for CustomContent {
    fn path(&self) -> &Path {
        &self.label
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<bool, ContentError> {
        let (_, part) = overlap(&(0..self.len), offset, buffer.len());
        let (present, missing) = buffer.split_at_mut(part.end);
        if !present.is_empty() {
            self.content.read_exact_at(offset, present).doing("read", &self.label)?;
        }
        missing.fill(0);
        Ok(missing.is_empty())
    }

    fn read_cached(&self, offset: u64, buffer: &mut [u8]) -> bool {
        self.content.try_read_exact_at(offset, buffer)
    }

    fn device(&self) -> Option<u64> {
        self.content.device()
    }
}
