//! Changing what a producer serves while it runs.

use ndnseal_security::PublicationName;
use tokio::sync::{mpsc, oneshot};

use crate::{Error, Publication};

/// Adds publications to a [`Producer`](crate::Producer) and removes them, from any task.
///
/// Cloning it is cheap. Its calls complete only while the producer is serving, as in the example of
/// [`Producer::run`](crate::Producer::run).
#[derive(Clone, Debug)]
pub struct ProducerHandle(pub(super) mpsc::UnboundedSender<ProducerCommand>);

pub(super) enum ProducerCommand {
    Add(Publication, oneshot::Sender<Result<(), Error>>),
    Remove(PublicationName, oneshot::Sender<Option<Publication>>),
}

impl ProducerHandle {
    /// Serves `publication` beside the others, and has its prefix registered.
    ///
    /// It fails if that name and version are served already. It does not wait for the forwarder:
    /// a refused registration is logged as a warning, and tried again.
    pub async fn add(&self, publication: Publication) -> Result<(), Error> {
        self.ask(|reply| ProducerCommand::Add(publication, reply)).await?
    }

    /// Stops serving the version that `name` names, and returns it if it was served.
    ///
    /// Its prefix is unregistered unless another publication needs it.
    pub async fn remove(&self, name: &PublicationName) -> Result<Option<Publication>, Error> {
        self.ask(|reply| ProducerCommand::Remove(name.clone(), reply)).await
    }

    async fn ask<T>(
        &self,
        command: impl FnOnce(oneshot::Sender<T>) -> ProducerCommand,
    ) -> Result<T, Error> {
        let (reply, answer) = oneshot::channel();
        self.0.send(command(reply)).map_err(|_| Error::ProducerStopped)?;
        answer.await.map_err(|_| Error::ProducerStopped)
    }
}
