//! A repository: many versions of many publications, as immutable files and one index in any store.
//!
//! A writer stores files first, and then replaces the index with a conditional write. So a version
//! appears in one step, and neither readers nor writers need a lock.

mod admission;
mod commit;
mod content;
mod current;
mod digest;
mod error;
mod file_hashes;
mod lists;
mod packs;
mod prune;
mod record;
mod reindex;
mod releases;
mod retention;
mod rewrite;
mod space;
mod standing;
mod sweep;
mod verify;
mod version;
mod view;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use ndnseal_format::index::Kind;
use ndnseal_packet::Name;
use ndnseal_security::{Hash, PublicationName, Timestamp};
use pollster::block_on;

pub use self::admission::{Admission, Allowances};
pub use self::commit::Commit;
pub use self::content::{Content, has_hash};
pub use self::current::CurrentVersions;
pub use self::digest::{Digest, Digester};
pub use self::error::RepositoryError;
pub use self::file_hashes::CheckedFiles;
use self::lists::StatementCache;
pub use self::lists::{WithLists, issuers_of};
pub use self::prune::{DEFAULT_GRACE, Removed};
pub use self::reindex::Reindexed;
pub use self::retention::Retention;
use self::rewrite::IndexChanges;
pub use self::standing::{Judge, Standing};
pub use self::version::{SealReader, StoredVersion, has_same_content};
pub use self::view::View;
use self::view::names_of;
use crate::layout::{Area, new_id};
use crate::store::{Condition, Store, StoreError};

type Result<T, E = RepositoryError> = std::result::Result<T, E>;
/// A file of a repository, by its folder and its id.
type File = (Area, Hash);

/// The versions in a [`Store`]. It holds no key and gets no trust. Its calls block.
///
/// Any number of threads and processes may use one repository, and any of them may be killed.
/// `ndnseal-transfer` builds signing, adding, mirroring and serving on it.
///
/// ```
/// use ndnseal_store::{MemoryStore, Repository};
///
/// let repository = Repository::new(std::sync::Arc::new(MemoryStore::default()));
/// repository.initialize()?;
/// assert_eq!(repository.versions(&"/".parse()?)?, []);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Repository {
    store: Arc<dyn Store>,
    statements: StatementCache,
    /// Whether a store with no index and no versions counts as an empty repository.
    may_be_vacant: bool,
    /// The grace period, if one was given.
    grace: Option<Duration>,
}

impl Repository {
    /// The repository in `store`. This reads nothing.
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self { store, statements: StatementCache::default(), may_be_vacant: false, grace: None }
    }

    /// This repository, which counts as empty until something makes its index.
    #[must_use]
    pub fn possibly_vacant(self) -> Self {
        Self { may_be_vacant: true, ..self }
    }

    /// Writes an empty index, unless the store holds a repository already.
    pub fn initialize(&self) -> Result<()> {
        let is_absent =
            |view: &Result<_>| matches!(view, Err(RepositoryError::NotARepository { .. }));
        match View::read(self) {
            view if is_absent(&view) => match View::empty(self).rewrite(IndexChanges::new()) {
                // Another process was first.
                Err(RepositoryError::Store(StoreError::Conflict(_))) => View::read(self).map(drop),
                outcome => outcome,
            },
            view => view.map(drop),
        }
    }

    /// The store.
    pub fn store(&self) -> &Arc<dyn Store> {
        &self.store
    }

    /// Runs `read` on the index. If that fails while a writer changes things, it is run again.
    pub fn read<T, E: From<RepositoryError>>(
        &self,
        mut read: impl FnMut(&View) -> Result<T, E>,
    ) -> Result<T, E> {
        let mut view = View::read(self)?;
        loop {
            let error = match read(&view) {
                Ok(found) => return Ok(found),
                Err(error) => error,
            };
            let now = View::read(self)?;
            if now.wire() == view.wire() {
                return Err(error);
            }
            view = now;
        }
    }

    /// The versions under `prefix`, by name and then from the lowest. Under `/` are all of them.
    pub fn versions(&self, prefix: &Name) -> Result<Vec<PublicationName>> {
        Ok(names_of(&self.read(|view| view.under(Kind::Version, prefix))?))
    }

    /// The version that `name` ends in, or else the highest version of `name`.
    pub fn version(&self, name: &Name) -> Result<Option<StoredVersion>> {
        self.read(|view| view.find(name)?.map(|item| view.version(&item)).transpose())
    }

    /// Whether the file `id` is there, with that hash. It reads all of it.
    pub fn is_intact(&self, area: Area, id: &Hash) -> bool {
        has_hash(&*self.store, &area.key(id), id)
    }

    /// Stores `bytes` as a new file of `area`, and returns its id.
    fn store_small(&self, area: Area, bytes: Bytes) -> Result<Hash> {
        let id = new_id(blake3::hash(&bytes).as_bytes());
        block_on(self.store.put(&area.key(&id), bytes, Condition::Always))?;
        Ok(id)
    }

    /// The files of `area` with their sizes, in no order. Those not named as ours are left out.
    fn files(&self, area: Area) -> Result<Vec<(Hash, u64)>> {
        let parse = |(key, len): (String, u64)| {
            let id = blake3::Hash::from_hex(key.rsplit('/').next()?).ok()?.into();
            (area.key(&id) == key).then_some((id, len))
        };
        Ok(block_on(self.store.list(area.name()))?.into_iter().filter_map(parse).collect())
    }
}

fn now() -> Timestamp {
    std::time::SystemTime::now().into()
}
