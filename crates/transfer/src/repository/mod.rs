//! Signing into a repository, mirroring to one, and serving one. `ndnseal-store` has the format.

mod add;
mod attest;
mod held_files;
mod intake;
mod journal;
mod known_chunks;
mod mirror;
mod pack_writer;
mod publication;
mod releases;
mod repack;
mod resign;
mod sink;
mod staging;
mod writer;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use ndnseal_files::Context;
use ndnseal_packet::Name;
use ndnseal_security::{Manifest, PublicationName, Timestamp, Trust};
use ndnseal_store::{Location, RemoteOptions, Retention, StoredVersion};

use self::known_chunks::PackCache;
use self::staging::WorkFolder;
use crate::{Error, Memory, Progress, Publication};

pub use attest::Attested;
pub use mirror::{MirrorOptions, Mirrored};
pub use ndnseal_store::{Allowances, MemoryStore, Reindexed, Removed, RepositoryError, Store};
pub use resign::{ResignOptions, ResignedVersions};
pub use staging::Added;

/// Versions of a list or a statement that may gather, since pruning reads the whole repository.
const MAX_GATHERED: usize = 16;
/// Those that then stay: the newest, and the one that consumers may still be fetching.
const KEPT: NonZeroUsize = NonZeroUsize::new(2).unwrap();

/// Versions in a folder, a bucket or another [`Store`], complete without any process: `rsync` or a web server
/// can carry them.
///
/// A version appears in one step and never changes, and a chunk that versions share is stored once.
/// Any number of threads and processes may use one repository, and any of them may be killed. It
/// holds no key and gets no trust. Its calls block, but for the `async` ones.
///
/// ```
/// # use ndnseal_security::{Algorithm, PrivateKey, Signer};
/// # use ndnseal_transfer::{Progress, Publication, Repository};
/// # let now = std::time::SystemTime::now().into();
/// # let key = PrivateKey::generate(Algorithm::Ed25519)?;
/// # let signer = Signer::self_signed(key, &"/lab".parse()?, now, std::time::Duration::from_secs(600))?;
/// # let folder = tempfile::tempdir()?;
/// let repository = Repository::create(&folder.path().join("repository"))?;
/// let name = "/lab/news".parse()?;
/// let news = Publication::sign_bytes("rain".into(), &name, &signer, &Default::default())?;
/// repository.add(&[news], &Progress::default())?;
///
/// assert_eq!(repository.versions(&"/lab".parse()?)?.len(), 1);
/// assert_eq!(repository.manifest(&name)?.segmentation().length(), 4);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Repository {
    pub(crate) stored: ndnseal_store::Repository,
    /// For messages.
    location: PathBuf,
    work: WorkFolder,
    packs: Arc<PackCache>,
    allowances: Allowances,
}

impl Repository {
    /// Opens the repository at `path`, which is a folder or a bucket's URL such as
    /// `s3://BUCKET/PREFIX`. That writes nothing, and takes the same time at any size.
    pub fn open(path: &Path) -> Result<Self, Error> {
        Self::over(store_at(path)?).checked()
    }

    /// As [`open`](Self::open), and takes an empty place for a repository that holds nothing yet.
    ///
    /// It is for a server, which may not write, and may start before whatever fills the place.
    pub fn open_early(path: &Path) -> Result<Self, Error> {
        let store = store_at(path)?;
        let exists = store.local_path("").is_none_or(|folder| folder.is_dir());
        let repository = Self::over(store.clone());
        match repository.clone().checked() {
            Err(error) if is_absent(&error) && exists && is_vacant(&*store)? => {
                Ok(Self { stored: repository.stored.possibly_vacant(), ..repository })
            }
            Err(error) if is_absent(&error) => repository.checked(),
            outcome => outcome,
        }
    }

    /// Opens the repository at `path`, or makes one if nothing is there.
    pub fn create(path: &Path) -> Result<Self, Error> {
        let store = store_at(path)?;
        if let Some(folder) = store.local_path("") {
            std::fs::create_dir_all(folder).doing("create", path)?;
        }
        let repository = Self::over(store.clone());
        match repository.clone().checked() {
            Err(error) if is_absent(&error) && is_vacant(&*store)? => Self::in_store(store),
            // Another process may have made it meanwhile.
            Err(error) if is_absent(&error) => repository.checked().map_err(|error| match error {
                Error::Repository(RepositoryError::NotARepository { path }) => {
                    RepositoryError::Occupied { path }.into()
                }
                other => other,
            }),
            outcome => outcome,
        }
    }

    /// Opens the repository in `store`, or makes one if it holds none.
    ///
    /// ```
    /// use ndnseal_transfer::{MemoryStore, Repository};
    ///
    /// let repository = Repository::in_store(std::sync::Arc::new(MemoryStore::default()))?;
    /// assert_eq!(repository.versions(&"/".parse()?)?, []);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn in_store(store: Arc<dyn Store>) -> Result<Self, Error> {
        let repository = Self::over(store);
        repository.stored.initialize()?;
        Ok(repository)
    }

    /// This repository, which also takes what `allowances` name.
    #[must_use]
    pub fn allowing(self, allowances: Allowances) -> Self {
        Self { allowances, ..self }
    }

    /// This repository, whose prunes keep unused files for `grace` in place of an hour, so that
    /// fetches and uploads that are under way can finish. Zero is safe for what is stored, and
    /// also rewrites every pack that holds a chunk which no version needs.
    #[must_use]
    pub fn with_grace(self, grace: Duration) -> Self {
        Self { stored: self.stored.with_grace(grace), ..self }
    }

    /// The folder, or the bucket's URL. For another store, a label.
    pub fn path(&self) -> &Path {
        &self.location
    }

    /// The versions under `prefix`, by name and then from the lowest. Under `/` are all of them.
    pub fn versions(&self, prefix: &Name) -> Result<Vec<PublicationName>, Error> {
        Ok(self.stored.versions(prefix)?)
    }

    /// The manifest of the version that `name` ends in, or else of its highest. It is not verified.
    pub fn manifest(&self, name: &Name) -> Result<Manifest, Error> {
        let version = self.stored.version(name)?;
        Ok(version.ok_or_else(|| not_stored(name))?.file.head.manifest)
    }

    /// That version, for a [`Producer`](crate::Producer) or for another repository.
    pub fn publication(&self, name: &Name) -> Result<Publication, Error> {
        self.with_version(name, |version| self.open_version(version))?
            .ok_or_else(|| not_stored(name))
    }

    /// Removes the version that `name` ends in, or else every version of `name`, with no grace period.
    ///
    /// ```
    #[doc = include_str!("doc_setup.txt")]
    /// repository.remove(&"/lab/news/v=2".parse()?)?;
    /// assert_eq!(repository.manifest(&"/lab/news".parse()?)?.name().version(), 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn remove(&self, name: &Name) -> Result<Removed, Error> {
        self.clear_abandoned();
        self.repack_without(name);
        Ok(self.stored.remove(name)?)
    }

    /// Removes the versions under `prefix` that `keep` sound versions of their name supersede, and
    /// deletes the files that no version has needed for the [grace period](Self::with_grace).
    ///
    /// A version is sound if all its files are intact and `trust` accepts it. With no `trust`, the
    /// versions under each anchor are counted apart. What a current freshness statement names stays.
    ///
    /// ```
    #[doc = include_str!("doc_setup.txt")]
    /// let removed = repository.prune(&"/".parse()?, std::num::NonZeroUsize::MIN, None)?;
    /// assert_eq!(removed.versions[0].to_string(), "/lab/news/v=1");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn prune(
        &self,
        prefix: &Name,
        keep: NonZeroUsize,
        trust: Option<&Trust>,
    ) -> Result<Removed, Error> {
        let trust = trust.map_or_else(|| Trust::new([]), Trust::deferring_lists);
        let trust = Memory::of_user().recall(&trust)?;
        self.clear_abandoned();
        let mut removed = self.stored.prune(prefix, Retention::new(keep, &trust))?;
        self.repack_if_it_pays(&mut removed);
        Ok(removed)
    }

    /// Checks every byte of every version under `prefix`, and tells `report` of each.
    ///
    /// With `trust` it also checks their signatures, as of that time and against the stored and
    /// remembered revocation lists. Without, it finds damage but not forgery. It fails only if
    /// the index cannot be read, or has nothing under a `prefix` other than `/`.
    ///
    /// ```
    #[doc = include_str!("doc_setup.txt")]
    /// let trust = ndnseal_security::Trust::new([signer.certificate().clone()]);
    /// let mut sound = 0;
    /// repository.verify(&"/".parse()?, Some((&trust, now)), &Default::default(), |_, outcome| {
    ///     sound += u32::from(outcome.is_ok());
    /// })?;
    /// assert_eq!(sound, 2);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn verify(
        &self,
        prefix: &Name,
        trust: Option<(&Trust, Timestamp)>,
        progress: &Progress,
        mut report: impl FnMut(&PublicationName, Result<(), Error>),
    ) -> Result<(), Error> {
        let remembered = trust.map(|(trust, _)| Memory::of_user().recall(trust)).transpose()?;
        let trust = remembered.as_ref().zip(trust.map(|(_, at)| at));
        let report = |name: &_, outcome: Result<_, _>| report(name, outcome.map_err(Error::from));
        Ok(self.stored.verify(prefix, trust, progress, report)?)
    }

    /// Builds a new index from the files of the versions.
    ///
    /// It mends a repository whose index is lost or damaged. What it cannot account for is listed in
    /// the file `set-aside`, and is not pruned while that file exists.
    ///
    /// ```
    #[doc = include_str!("doc_setup.txt")]
    /// std::fs::remove_file(repository.path().join("index"))?;
    /// assert_eq!(Repository::reindex(repository.path())?.versions.len(), 2);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn reindex(path: &Path) -> Result<Reindexed, Error> {
        Ok(Self::over(store_at(path)?).stored.reindex()?)
    }

    fn over(store: Arc<dyn Store>) -> Self {
        Self {
            location: store.local_path("").unwrap_or_else(|| store.describe("").into()),
            work: WorkFolder::of(&*store),
            stored: ndnseal_store::Repository::new(store),
            packs: Arc::default(),
            allowances: Allowances::default(),
        }
    }

    /// This repository, if its index can be read.
    fn checked(self) -> Result<Self, Error> {
        self.stored.read(|_| Ok::<_, Error>(()))?;
        Ok(self)
    }

    /// Runs `read` on the version that `name` ends in, or else on its highest, if there is one.
    pub(crate) fn with_version<T>(
        &self,
        name: &Name,
        read: impl Fn(&StoredVersion) -> Result<T, Error>,
    ) -> Result<Option<T>, Error> {
        self.stored
            .read(|view| view.find(name)?.map(|item| read(&view.version(&item)?)).transpose())
    }

    /// Prunes the list or statement `name`, if it has many versions.
    fn trim(&self, name: &Name) -> Result<(), Error> {
        if self.stored.read(|view| view.versions_of(name))?.len() > MAX_GATHERED {
            self.prune(name, KEPT, None)?;
        }
        Ok(())
    }
}

/// The store of a repository that may be changed, which rules out a web server.
fn store_at(path: &Path) -> Result<Arc<dyn Store>, Error> {
    match Location::parse(path)? {
        #[cfg(feature = "web")]
        Location::Web(url) => Err(ndnseal_store::StoreError::ReadOnly(url.to_string()).into()),
        location => Ok(location.open(&RemoteOptions::default())?),
    }
}

fn is_vacant(store: &dyn Store) -> Result<bool, Error> {
    Ok(pollster::block_on(store.is_vacant())?)
}

fn is_absent(error: &Error) -> bool {
    matches!(error, Error::Repository(RepositoryError::NotARepository { .. }))
}

fn not_stored(name: &Name) -> Error {
    RepositoryError::NotStored { name: name.clone() }.into()
}
