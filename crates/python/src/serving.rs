//! Serving signed paths or a repository in the background.

use std::path::{Path, PathBuf};

use ndnseal_transfer::{
    Error, Face, FaceUri, FileError, Frontend, Location, NodeConfig, Producer, Publication,
    Repository, Seal,
};
use pyo3::prelude::*;
use tokio::sync::watch;

use crate::errors::{UsageError, exception, parse};
use crate::process::PerProcess;
use crate::runtime::{wait, work};

#[pyclass(frozen, module = "ndnseal._native")]
pub(crate) struct Server {
    #[pyo3(get)]
    uris: Vec<String>,
    task: PerProcess<Task>,
}

/// The ends of the task that serves. It stops when this is dropped.
struct Task {
    stop: watch::Sender<bool>,
    /// Gets the failure, if there is one, and is closed once the task has let go of its sockets.
    end: watch::Receiver<Option<PyErr>>,
}

enum Content {
    Paths(Box<Producer>),
    Repository(Repository),
}

#[pymethods]
impl Server {
    #[new]
    fn new(
        py: Python<'_>,
        paths: Vec<PathBuf>,
        repo: Option<PathBuf>,
        listen: Vec<String>,
        connect: Option<&str>,
    ) -> PyResult<Self> {
        let listen = listen.iter().map(|uri| parse(uri)).collect::<PyResult<Vec<FaceUri>>>()?;
        let connect = connect.map(parse).transpose()?;
        let content = work(py, move |_| Content::open(&paths, repo).map_err(exception))?;
        let (uris, task) =
            wait(py, async { start(content, &listen, connect).await.map_err(exception) })?;
        let server = Self { uris, task: PerProcess::new() };
        server.task.get_or_make(py, || Ok(task))?;
        Ok(server)
    }

    fn wait(&self, py: Python<'_>) -> PyResult<()> {
        let absent =
            || Err(UsageError::new_err("the server is closed, or runs in the parent process"));
        let end = self.task.get_or_make(py, absent)?.end.clone();
        wait(py, ended(end.clone()))?;
        end.borrow().as_ref().map_or(Ok(()), |failure| Err(failure.clone_ref(py)))
    }

    fn close(&self, py: Python<'_>) -> PyResult<()> {
        let Some(task) = self.task.take(py) else { return Ok(()) };
        task.stop.send_replace(true);
        wait(py, ended(task.end.clone()))
    }
}

async fn ended(mut end: watch::Receiver<Option<PyErr>>) -> PyResult<()> {
    while end.changed().await.is_ok() {}
    Ok(())
}

/// Serves behind a forwarder of our own at `listen`, or else through the one at `connect`.
async fn start(
    content: Content,
    listen: &[FaceUri],
    connect: Option<FaceUri>,
) -> Result<(Vec<String>, Task), Error> {
    let frontend = Frontend::new(listen.into(), connect, NodeConfig::embedded())?;
    let server = content.start(frontend.face().await?).await?;
    let uris = frontend.open().await?;

    let (stop, mut stopped) = watch::channel(false);
    let (failure, end) = watch::channel(None);
    tokio::spawn(async move {
        tokio::select! {
            _ = stopped.changed() => {}
            error = server.run_while_any(|error| tracing::warn!("{error}")) => {
                tracing::warn!("no longer serving: {error}");
                failure.send_replace(Some(exception(error)));
            }
        }
        frontend.shutdown().await;
        drop(failure);
    });
    Ok((uris, Task { stop, end }))
}

impl Content {
    fn open(paths: &[PathBuf], repo: Option<PathBuf>) -> Result<Self, Error> {
        // The caller may change the working directory while we serve.
        let absolute = |path: &Path| {
            std::path::absolute(path).map_err(|error| FileError::Io("find", path.into(), error))
        };
        if let Some(repo) = repo {
            let is_folder = matches!(Location::parse(&repo)?, Location::Folder(_));
            let repo = if is_folder { absolute(&repo)? } else { repo };
            return Ok(Self::Repository(Repository::open(&repo)?));
        }
        let mut publications = Vec::new();
        for path in paths {
            let path = absolute(path)?;
            publications.push(Publication::open(&path, Seal::open(&Seal::path_for(&path)?)?)?);
        }
        Ok(Self::Paths(Producer::new(publications)?.into()))
    }

    async fn start(self, face: Face) -> Result<ndnseal_transfer::Server, Error> {
        match self {
            Self::Paths(producer) => producer.start(face).await,
            Self::Repository(repository) => ndnseal_transfer::Server::start(repository, face).await,
        }
    }
}
