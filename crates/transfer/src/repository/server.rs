//! Serving a repository.

use std::ops::ControlFlow;
use std::sync::Arc;

use ndnseal_net::Face;
use ndnseal_packet::{Data, Name};
use ndnseal_security::{Certificate, Hash, PublicationName};

use super::index::{Index, Item, Key, Kind};
use super::layout::Area;
use super::{Repository, RepositoryError};
use crate::publish::{Activity, Library, Meter, Shelf};
use crate::seal::Head;
use crate::{Error, Publication};

/// The certificates of one key that are read in order to choose among them: its latest.
const MAX_CERTIFICATES: usize = 16;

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
        self.offered_head(name)
    }

    fn open(&self, name: &PublicationName) -> Result<Option<Publication>, Error> {
        self.with_version(name.as_name(), |version| {
            self.check_not_revoked(&version.head)?;
            version.publication()
        })
    }

    fn certificates(&self, name: &Name) -> Result<Vec<Certificate>, Error> {
        let items = Index::consult(&self.layout, |index| {
            let mut items = Vec::new();
            index.scan(name, &Key::first(Kind::Certificate, name), &mut |item| {
                if !name.starts_with(&key_name(item)) {
                    return ControlFlow::Break(());
                }
                items.push(item.clone());
                ControlFlow::Continue(())
            })?;
            Ok(items)
        })?;
        items.iter().rev().take(MAX_CERTIFICATES).map(|item| self.certificate(item)).collect()
    }

    fn versions(
        &self,
        (name, number): (&Name, u64),
        take: &mut dyn FnMut(&Name, u64) -> ControlFlow<()>,
    ) -> Result<(), Error> {
        let start = Key { kind: Kind::Version, name: name.clone(), number };
        let mut last: Option<Key> = None;
        // If the index changes under us, we go on in the new one from where we were.
        Index::consult(&self.layout, |index| {
            index.scan(&Name::root(), &last.clone().unwrap_or(start.clone()), &mut |item| {
                if last.replace(item.key.clone()).as_ref() == Some(&item.key) {
                    return ControlFlow::Continue(());
                }
                take(&item.key.name, item.key.number)
            })
        })
    }

    fn keys(&self) -> Result<Vec<Name>, Error> {
        let items = Index::consult(&self.layout, |it| it.under(Kind::Certificate, &Name::root()))?;
        Ok(items.iter().map(key_name).collect())
    }

    fn state(&self) -> Result<Hash, Error> {
        Ok(Index::read(&self.layout)?.checksum())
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

impl Repository {
    /// The certificates of all stored versions. One that is damaged is left to `verify`.
    pub(super) fn certificates_in(&self, index: &Index) -> Result<Vec<Certificate>, Error> {
        let items = index.under(Kind::Certificate, &Name::root())?;
        Ok(items.iter().filter_map(|item| self.certificate(item).ok()).collect())
    }

    fn certificate(&self, item: &Item) -> Result<Certificate, Error> {
        let path = self.layout.path(Area::Objects, &item.id);
        let wire = self.layout.read_small(Area::Objects, &item.id)?;
        let packet = wire.and_then(|wire| Data::decode(wire).ok());
        let certificate = packet.and_then(|packet| Certificate::from_packet(&packet).ok());
        let name = item.key.name.clone();
        certificate.ok_or_else(|| RepositoryError::DamagedVersion { name, path }.into())
    }
}

/// A certificate's name is its key's, its issuer and its version.
fn key_name(item: &Item) -> Name {
    item.key.name.prefix(item.key.name.len().saturating_sub(2))
}
