//! A plain folder that holds many versions of many publications.

mod add;
mod admission;
mod attest;
mod error;
mod index;
mod layout;
mod lists;
mod mirror;
mod prune;
mod record;
mod retention;
mod server;
mod staging;
mod standing;
mod verify;
mod version;

use std::fs;
use std::path::Path;

pub use add::Added;
pub use admission::Allowances;
pub use attest::Attested;
pub use error::RepositoryError;
pub use mirror::{MirrorOptions, Mirrored};
use ndnseal_packet::Name;
use ndnseal_security::{Certificate, Manifest, PublicationName, Trust};
pub use prune::Removed;
pub use server::Server;
pub use verify::Reindexed;

use self::index::{Changes, Index, Item, Kind};
use self::layout::Layout;
use self::lists::ListCache;
use self::version::Version;
use crate::error::Context;
use crate::{Error, Memory, Publication};

/// A folder of versions, complete without any process: `rsync` or a web server can carry it.
///
/// A version appears in one step and never changes, and a file that versions share is stored once.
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
    layout: Layout,
    lists: ListCache,
    allowances: Allowances,
}

impl Repository {
    /// Opens the repository at `path`. That writes nothing, and takes the same time at any size.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let repository = Self::at(Layout::new(path))?;
        Index::read(&repository.layout)?;
        Ok(repository)
    }

    /// As [`open`](Self::open), and takes an empty folder for a repository that holds nothing yet.
    ///
    /// It is for a server, which may not write, and may start before whatever fills the folder.
    pub fn open_early(path: &Path) -> Result<Self, Error> {
        let repository = Self::at(Layout::early(path))?;
        Index::read(&repository.layout)?;
        Ok(repository)
    }

    /// Opens the repository at `path`, or makes one if there is no folder or an empty one.
    pub fn create(path: &Path) -> Result<Self, Error> {
        let is_absent = |outcome: &Result<Self, Error>| {
            matches!(outcome, Err(Error::Repository(RepositoryError::NotARepository { .. })))
        };
        let layout = Self::at(Layout::new(path))?.layout;
        fs::create_dir_all(path).doing("create", path)?;
        // In this order, since another process may be making it now.
        if !layout.is_vacant()? {
            let found = Self::open(path);
            if is_absent(&found) {
                return Err(RepositoryError::Occupied { path: path.into() }.into());
            }
            return found;
        }
        let lock = layout.lock()?;
        if is_absent(&Self::open(path)) {
            Index::empty(&layout).change(&lock, Changes::new())?;
        }
        Self::open(path)
    }

    /// This repository, which also takes what `allowances` name.
    #[must_use]
    pub fn allowing(self, allowances: Allowances) -> Self {
        Self { allowances, ..self }
    }

    /// The folder.
    pub fn path(&self) -> &Path {
        self.layout.root()
    }

    /// The versions under `prefix`, by name and then from the lowest. Under `/` are all of them.
    pub fn versions(&self, prefix: &Name) -> Result<Vec<PublicationName>, Error> {
        Ok(names_of(&Index::consult(&self.layout, |index| index.under(Kind::Version, prefix))?))
    }

    /// The manifest of the version that `name` ends in, or else of its highest. It is not verified.
    pub fn manifest(&self, name: &Name) -> Result<Manifest, Error> {
        let manifest = self.with_version(name, |version| Ok(version.head.manifest))?;
        manifest.ok_or_else(|| RepositoryError::NotStored { name: name.clone() }.into())
    }

    /// That version, for a [`Producer`](crate::Producer) or for another repository.
    pub fn publication(&self, name: &Name) -> Result<Publication, Error> {
        let publication = self.with_version(name, |version| version.publication())?;
        publication.ok_or_else(|| RepositoryError::NotStored { name: name.clone() }.into())
    }

    /// Refuses a URL, which would otherwise become a local folder called `s3:` or `https:`.
    fn at(layout: Layout) -> Result<Self, Error> {
        let location = layout.root().to_string_lossy();
        if location.split_once("://").is_some_and(|(scheme, _)| !scheme.contains('/')) {
            return Err(RepositoryError::Url { url: location.into() }.into());
        }
        Ok(Self { layout, lists: ListCache::default(), allowances: Allowances::default() })
    }

    /// `trust` with the lists that the user remembers, of `chain` and of all stored certificates.
    fn with_remembered(&self, trust: &Trust, chain: &[Certificate]) -> Result<Trust, Error> {
        let stored = Index::consult(&self.layout, |index| self.certificates_in(index))?;
        Ok(Memory::of_user().with_lists(trust, &[chain, &stored].concat()))
    }

    /// Runs `read` on the version that `name` ends in, or else on its highest, if there is one.
    fn with_version<T>(
        &self,
        name: &Name,
        read: impl Fn(Version) -> Result<T, Error>,
    ) -> Result<Option<T>, Error> {
        Index::consult(&self.layout, |index| {
            let Some(item) = index.find(name)? else { return Ok(None) };
            read(Version::of(&self.layout, &item)?).map(Some)
        })
    }
}

/// An item whose name no publication can have is left out; `verify` reports it.
fn names_of<'a>(items: impl IntoIterator<Item = &'a Item>) -> Vec<PublicationName> {
    let name = |item: &Item| PublicationName::new(item.key.name.clone(), item.key.number).ok();
    items.into_iter().filter_map(name).collect()
}
