//! The interface that every back end implements.

use std::fmt::Debug;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use ndnseal_security::Fault;

/// Objects of bytes under keys such as `index` and `objects/ab/ab12…`. A store gets no trust.
///
/// A store that is only read needs [`describe`](Self::describe) and [`read`](Self::read). An object
/// appears whole or not at all. `tests/conformance.rs` has the tests that each back end passes.
///
/// A repository polls these calls on threads of its own, which have no runtime. So they may block,
/// but a store that needs tokio must spawn its work on a runtime that it owns.
///
/// ```
/// use std::ops::Range;
/// use ndnseal_store::{Bytes, Store, StoreError, async_trait};
///
/// /// Files that are compiled into the program.
/// #[derive(Debug)]
/// struct Embedded(&'static [(&'static str, &'static [u8])]);
///
/// #[async_trait]
/// impl Store for Embedded {
///     fn describe(&self, key: &str) -> String {
///         format!("embedded:/{key}")
///     }
///
///     async fn read(&self, key: &str, range: Range<u64>) -> Result<Bytes, StoreError> {
///         let file = self.0.iter().find(|(name, _)| *name == key);
///         let (_, bytes) = file.ok_or_else(|| StoreError::Missing(self.describe(key)))?;
///         let within = |offset: u64| offset.min(bytes.len() as u64) as usize;
///         Ok(Bytes::from_static(&bytes[within(range.start)..within(range.end)]))
///     }
/// }
///
/// # pollster::block_on(async {
/// let store = Embedded(&[("notes", b"hello")]);
/// assert_eq!(store.read("notes", 1..100).await?, "ello");
/// assert!(matches!(store.delete("notes").await, Err(StoreError::ReadOnly(_))));
/// # Ok::<(), StoreError>(()) }).unwrap();
/// ```
#[async_trait]
pub trait Store: Debug + Send + Sync {
    /// The path or URL of `key` for messages, without credentials. The empty key is the store.
    fn describe(&self, key: &str) -> String;

    /// The bytes of `range` that the object has: fewer, or none, if it ends sooner.
    async fn read(&self, key: &str, range: Range<u64>) -> Result<Bytes, StoreError>;

    /// As [`read`](Self::read), from offset `at` into `buffer`. Returns the number of bytes.
    async fn read_into(&self, key: &str, at: u64, buffer: &mut [u8]) -> Result<usize, StoreError> {
        let bytes = self.read(key, at..at + buffer.len() as u64).await?;
        let len = bytes.len().min(buffer.len());
        buffer[..len].copy_from_slice(&bytes[..len]);
        Ok(len)
    }

    /// As [`read`](Self::read), where the next `_ahead` bytes will be wanted soon. A store that
    /// caches fetches them in the same request.
    async fn read_ahead(
        &self,
        key: &str,
        range: Range<u64>,
        _ahead: u64,
    ) -> Result<Bytes, StoreError> {
        self.read(key, range).await
    }

    /// Reads `range` piece by piece. A remote store should make one request for all of it.
    fn reader(&self, key: &str, range: Range<u64>, _caches: Caches) -> Box<dyn ObjectReader + '_> {
        Box::new(PieceReader { store: self, key: key.into(), range })
    }

    /// How many readers at once are of use for now. It falls while a server is busy.
    fn parallelism(&self) -> usize {
        usize::MAX
    }

    /// The bytes that have crossed a network so far, counted as they come. `None` if it has none.
    fn bytes_received(&self) -> Option<u64> {
        None
    }

    /// The file that holds `key`, if the store is a local folder. It need not exist.
    fn local_path(&self, _key: &str) -> Option<PathBuf> {
        None
    }

    /// What tells a remote store from all others, also in a later process, which can then take up
    /// unfinished work for it.
    fn address(&self) -> Option<String> {
        None
    }

    /// Stores `bytes` durably, or fails with [`StoreError::Conflict`] if the condition is not met.
    async fn put(&self, key: &str, _bytes: Bytes, _when: Condition) -> Result<(), StoreError> {
        Err(StoreError::ReadOnly(self.describe(key)))
    }

    /// Stores local files of any size durably, each under its key, in any order. A store streams
    /// or moves them, so the caller must not use them again.
    async fn put_files(&self, _files: &[(String, PathBuf)]) -> Result<(), StoreError> {
        Err(StoreError::ReadOnly(self.describe("")))
    }

    /// The key and length of each object under the folder `prefix`, such as `objects`, in no order.
    async fn list(&self, prefix: &str) -> Result<Vec<(String, u64)>, StoreError> {
        Err(StoreError::ReadOnly(self.describe(prefix)))
    }

    /// Whether the store holds nothing but what a new volume, or an interrupted start, leaves.
    async fn is_vacant(&self) -> Result<bool, StoreError> {
        Err(StoreError::ReadOnly(self.describe("")))
    }

    /// Removes the object, if there is one.
    async fn delete(&self, key: &str) -> Result<(), StoreError> {
        Err(StoreError::ReadOnly(self.describe(key)))
    }
}

/// One range of an object, read in order. It makes no request until it is read.
#[async_trait]
pub trait ObjectReader: Send {
    /// The next `len` bytes: fewer only where the range or the object ends.
    async fn read(&mut self, len: usize) -> Result<Bytes, StoreError>;

    /// How long a cache on the way says that it has held what was read.
    fn age(&self) -> Duration {
        Duration::ZERO
    }
}

/// Whether an answer may come from a cache on the way, such as a CDN.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caches {
    /// It may.
    Allowed,
    /// Caches are told to check their copy, which a CDN may ignore.
    Revalidated,
    /// The request is also made under a URL that no cache has seen.
    Bypassed,
}

/// What must be under a key for [`Store::put`] to replace it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Condition {
    /// Anything, or nothing.
    Always,
    /// Nothing.
    Absent,
    /// Exactly these bytes.
    Holds(Bytes),
}

impl Condition {
    /// Whether a key that holds `current` may be written.
    pub fn is_met_by(&self, current: Option<&[u8]>) -> bool {
        match self {
            Self::Always => true,
            Self::Absent => current.is_none(),
            Self::Holds(expected) => current == Some(expected),
        }
    }
}

/// Why a store cannot be read or changed. Each text is from [`Store::describe`].
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// There is no such object.
    #[error("{0} is missing; this copy of the repository is incomplete, so try later")]
    Missing(String),
    /// The [`Condition`] of a write was not met.
    #[error("{0} was changed by another writer; try again")]
    Conflict(String),
    /// The store can be neither changed nor listed.
    #[error("{0} can only be read; give a folder or a bucket")]
    ReadOnly(String),
    /// A location is a URL with this scheme, which no store has.
    #[error("{:?} is a URL of no known kind; give a folder, or s3://BUCKET/PREFIX", format!("{}://…", .0))]
    Scheme(String),
    /// A location starts with this scheme and a colon, and then has no `//`.
    #[error(
        "a location that starts with {0}: needs // next; for a folder of that name, start with ./"
    )]
    Slashes(String),
    /// An action, such as "read", failed on this local path.
    #[error("cannot {0} {1:?}: {2}")]
    Io(&'static str, PathBuf, Arc<io::Error>),
    /// A remote store failed. The cause names the store, and says what to do.
    #[error("{cause}")]
    Remote {
        /// What went wrong.
        cause: Arc<dyn std::error::Error + Send + Sync>,
        /// Who is at fault.
        fault: Fault,
        /// Whether it may soon pass, as a busy server's refusal does.
        is_transient: bool,
    },
}

impl StoreError {
    /// For `map_err`: names the action and the path in an I/O error.
    pub fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |error| Self::Io(action, path.into(), error.into())
    }

    /// Who is at fault.
    pub fn fault(&self) -> Fault {
        match self {
            Self::Missing(_) => Fault::Network,
            Self::Conflict(_) | Self::Io(..) => Fault::Local,
            Self::ReadOnly(_) | Self::Scheme(_) | Self::Slashes(_) => Fault::Usage,
            Self::Remote { fault, .. } => *fault,
        }
    }
}

/// Makes one [`Store::read`] for each piece.
struct PieceReader<'a, S: ?Sized> {
    store: &'a S,
    key: String,
    range: Range<u64>,
}

#[async_trait]
impl<S: Store + ?Sized> ObjectReader for PieceReader<'_, S> {
    async fn read(&mut self, len: usize) -> Result<Bytes, StoreError> {
        let end = self.range.end.min(self.range.start.saturating_add(len as u64));
        let piece = self.store.read(&self.key, self.range.start..end).await?;
        self.range.start += piece.len() as u64;
        Ok(piece)
    }
}
