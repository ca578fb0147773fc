//! Serving a repository.

use std::ops::ControlFlow;
use std::sync::Arc;

use ndnseal_format::index::{Item, Key, Kind};
use ndnseal_net::Face;
use ndnseal_packet::Name;
use ndnseal_security::{Certificate, Hash, PublicationName};

use super::{Repository, RepositoryError};
use crate::publish::{Activity, Library, Meter, Shelf};
use crate::seal::Head;
use crate::{Error, Publication};

/// Answers Interests for all that a [`Repository`] holds, as it changes. It only reads.
///
/// It opens a version when its content is asked for, and closes it when it has been idle for 10 s.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
#[doc = include_str!("doc_setup.txt")]
/// use ndnseal_transfer::{Client, Server};
///
/// let node = ndnseal_net::Node::spawn(Default::default());
/// let mut server = Server::start(repository, node.face()).await?;
/// tokio::spawn(async move {
///     loop {
///         println!("{:?}", server.serve().await);
///     }
/// });
///
/// let trust = ndnseal_security::Trust::new([signer.certificate().clone()]);
/// let client = Client::new([node.face()], trust, Default::default())?;
/// assert_eq!(client.open(&"/lab/news".parse()?).await?.name().version(), 2);
/// # Ok(()) }
/// ```
pub struct Server {
    shelf: Shelf,
    face: Face,
}

impl Server {
    /// Registers on `face`: each name, or what they have in common if they are more than 256. With
    /// a forwarder in this process it registers `/`.
    pub async fn start(repository: Repository, mut face: Face) -> Result<Self, Error> {
        Ok(Self { shelf: Shelf::start(Arc::new(repository), &mut face).await?, face })
    }

    /// Serves until there is something to tell. Nothing is served between two calls.
    ///
    /// The first call returns at once, with what the repository holds. It may be cancelled.
    pub async fn serve(&mut self) -> Vec<Activity> {
        let mut frames = Vec::new();
        while self.shelf.activities.is_empty() {
            self.shelf.step(&mut self.face, &mut frames).await;
        }
        std::mem::take(&mut self.shelf.activities)
    }

    /// A handle on the totals of what it has been asked and has answered.
    pub fn meter(&self) -> Meter {
        self.shelf.meter().clone()
    }

    /// Stops, and tells what was served of the versions that were still open.
    pub fn stop(mut self) -> Vec<Activity> {
        self.shelf.close_all();
        self.shelf.activities
    }
}

impl std::fmt::Debug for Server {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Server").finish_non_exhaustive()
    }
}

impl Library for Repository {
    fn head(&self, name: &Name) -> Result<Option<Head>, Error> {
        Ok(self.stored.offered_head(name)?)
    }

    fn open(&self, name: &PublicationName) -> Result<Option<Publication>, Error> {
        self.with_version(name.as_name(), |version| {
            self.stored.check_not_revoked(version.head())?;
            self.open_version(version)
        })
    }

    fn certificates(&self, name: &Name) -> Result<Vec<Certificate>, Error> {
        Ok(self.stored.read(|view| view.certificates(name))?)
    }

    fn versions(
        &self,
        (name, number): (&Name, u64),
        take: &mut (dyn FnMut(&Name, u64) -> ControlFlow<()> + Send),
    ) -> Result<(), Error> {
        let start = Key { kind: Kind::Version, name: name.clone(), number };
        let mut last: Option<Key> = None;
        // If the index changes under us, we go on in the new one from where we were.
        Ok(self.stored.read(|view| {
            view.scan(&last.clone().unwrap_or(start.clone()), &mut |item| {
                if last.replace(item.key.clone()).as_ref() == Some(&item.key) {
                    return ControlFlow::Continue(());
                }
                take(&item.key.name, item.key.number)
            })
        })?)
    }

    fn keys(&self) -> Result<Vec<Name>, Error> {
        let items = self.stored.read(|view| view.under(Kind::Certificate, &Name::root()))?;
        Ok(items.iter().map(key_name).collect())
    }

    fn state(&self) -> Result<Hash, Error> {
        self.stored.read(|view| Ok(view.state()))
    }

    fn explain(&self, name: &PublicationName, error: Error) -> Error {
        match error {
            Error::Changed(path) | Error::BadSeal(path, _) => {
                RepositoryError::DamagedVersion { name: name.as_name().clone(), path }.into()
            }
            other => other,
        }
    }
}

/// A certificate's name is its key's, its issuer and its version.
fn key_name(item: &Item) -> Name {
    item.key.name.prefix(item.key.name.len().saturating_sub(2))
}
