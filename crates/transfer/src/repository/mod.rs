//! A plain folder that holds many versions of many publications.

mod add;
mod error;
mod index;
mod layout;
mod mirror;
mod prune;
#[cfg(feature = "web")]
mod remote;
mod server;
mod staging;
mod statements;
mod verify;
mod version;

use std::fs;
use std::path::Path;

pub use add::Added;
pub use error::RepositoryError;
pub use mirror::{MirrorOptions, Mirrored};
use ndnseal_packet::Name;
use ndnseal_security::{Manifest, PublicationName};
pub use prune::Removed;
#[cfg(feature = "web")]
pub(crate) use remote::WebChannel;
pub use server::Server;

use self::index::{Changes, Index, Item, Kind};
use self::layout::Layout;
use self::statements::ListCache;
use self::version::Version;
use crate::error::Context;
use crate::{Error, Publication};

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
}

impl Repository {
    /// Opens the repository at `path`. That writes nothing, and takes the same time at any size.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let layout = Layout::new(path);
        Index::read(&layout)?;
        Ok(Self { layout, lists: ListCache::default() })
    }

    /// As [`open`](Self::open), and takes an empty folder for a repository that holds nothing yet.
    ///
    /// It is for a server, which may not write, and may start before whatever fills the folder.
    pub fn open_early(path: &Path) -> Result<Self, Error> {
        let layout = Layout::early(path);
        Index::read(&layout)?;
        Ok(Self { layout, lists: ListCache::default() })
    }

    /// Opens the repository at `path`, or makes one if there is no folder or an empty one.
    pub fn create(path: &Path) -> Result<Self, Error> {
        let is_absent = |outcome: &Result<Self, Error>| {
            matches!(outcome, Err(Error::Repository(RepositoryError::NotARepository { .. })))
        };
        fs::create_dir_all(path).doing("create", path)?;
        let layout = Layout::new(path);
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
