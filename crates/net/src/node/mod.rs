mod codel;
mod driver;
mod listener;
mod queues;
mod ready;

use std::sync::{Mutex, PoisonError};

use ndnseal_forwarder::Config;
use ndnseal_packet::Name;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;

use self::driver::Driver;
use self::listener::{Listener, SocketFile};
use crate::link::{DEFAULT_MTU, Link, Pipe};
use crate::{Error, Face, FaceUri, Status, Strategy};

/// A running forwarder. Dropping it stops it and removes its socket files.
#[derive(Debug)]
pub struct Node {
    commands: mpsc::UnboundedSender<Command>,
    task: JoinHandle<()>,
    socket_files: Mutex<Vec<SocketFile>>,
    mtu: usize,
}

/// The settings of a [`Node`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NodeConfig {
    /// The bounds of the content store, the PIT and the FIB, and the verifying cache's anchors.
    pub forwarder: Config,
    /// Open faces, 4,096 by default. A sixteenth of them may be peers of UDP listeners.
    pub max_faces: usize,
    /// Bytes in all send queues together, 64 MiB by default. One face may take half of what the
    /// others leave free, up to 16 MiB.
    pub queue_size: usize,
    /// The largest UDP payload sent, 1,420 bytes by default. It is kept within 256 to 8,800.
    pub mtu: usize,
}

impl Default for NodeConfig {
    fn default() -> Self {
        Self {
            forwarder: Config::default(),
            max_faces: 4096,
            queue_size: 64 << 20,
            mtu: DEFAULT_MTU,
        }
    }
}

impl NodeConfig {
    /// Smaller tables and no content store, for a node that stands in front of one producer.
    pub fn embedded() -> Self {
        let mut forwarder = Config::default();
        (forwarder.cache_size, forwarder.pit_size, forwarder.fib_size) = (0, 16 << 20, 1 << 20);
        Self { forwarder, max_faces: 1024, queue_size: 32 << 20, ..Self::default() }
    }
}

/// Work for the driver, from a [`Node`]'s methods.
enum Command {
    Pipe(Pipe),
    Listen(Listener, FaceUri),
    /// With the outcome of a first attempt to connect.
    Route(Route, FaceUri, Option<Link>, Reply<Result<(), Error>>),
    Strategy(Name, Strategy, Reply<Result<(), Error>>),
    Status(Reply<Status>),
}

type Reply<T> = oneshot::Sender<T>;

/// A static route, less its destination.
#[derive(Debug)]
struct Route {
    prefix: Name,
    cost: u64,
}

impl Node {
    /// Starts a forwarder that listens nowhere yet.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime, or in one without timers.
    pub fn spawn(config: NodeConfig) -> Self {
        let (commands, inbox) = mpsc::unbounded_channel();
        let mtu = config.mtu;
        let task = tokio::spawn(Driver::new(config).run(inbox));
        Self { commands, task, socket_files: Mutex::default(), mtu }
    }

    /// Accepts faces at `uri`, and gives the address that was bound, with port 0 resolved.
    ///
    /// A socket file that nobody listens on is replaced; any other file is left alone.
    pub async fn listen(&self, uri: &FaceUri) -> Result<FaceUri, Error> {
        let bound = Listener::bind(uri).await;
        let (listener, bound, file) =
            bound.map_err(|cause| Error::Listen { uri: uri.clone(), cause })?;
        self.commands.send(Command::Listen(listener, bound.clone())).map_err(|_| Error::Stopped)?;
        self.socket_files.lock().unwrap_or_else(PoisonError::into_inner).extend(file);
        Ok(bound)
    }

    /// A new in-process face.
    pub fn face(&self) -> Face {
        let (ours, theirs) = Pipe::pair();
        // If the task is gone, so is this end of the pipe, and the face reports that.
        let _ = self.commands.send(Command::Pipe(ours));
        Face::in_process(theirs)
    }

    /// Routes `prefix` to the forwarder at `uri`; the lowest `cost` is tried first.
    ///
    /// The route is in effect whenever that forwarder can be reached, and the node keeps trying
    /// to reach it. This waits for the first attempt, for a second at most.
    pub async fn add_route(&self, prefix: &Name, uri: &FaceUri, cost: u64) -> Result<(), Error> {
        let attempt =
            tokio::time::timeout(std::time::Duration::from_secs(1), Link::connect(uri, self.mtu));
        let link = attempt.await.unwrap_or_else(|elapsed| Err(elapsed.into()));
        let link = link.inspect_err(|error| tracing::warn!(%uri, %error, "next hop is down")).ok();
        let route = Route { prefix: prefix.detached(), cost };
        self.ask(|reply| Command::Route(route, uri.clone(), link, reply)).await?
    }

    /// Chooses the strategy for names under `prefix`.
    pub async fn set_strategy(&self, prefix: &Name, strategy: Strategy) -> Result<(), Error> {
        self.ask(|reply| Command::Strategy(prefix.clone(), strategy, reply)).await?
    }

    /// The faces, routes and counters.
    pub async fn status(&self) -> Result<Status, Error> {
        self.ask(Command::Status).await
    }

    /// Waits until the forwarder ends without being told to, which a daemon must not outlive.
    pub async fn stopped(&self) -> Error {
        self.commands.closed().await;
        Error::Stopped
    }

    /// Stops the forwarder, and waits until its faces are closed.
    pub async fn shutdown(mut self) {
        self.task.abort();
        if let Err(error) = (&mut self.task).await
            && error.is_panic()
        {
            std::panic::resume_unwind(error.into_panic());
        }
    }

    async fn ask<T>(&self, command: impl FnOnce(Reply<T>) -> Command) -> Result<T, Error> {
        let (reply, answer) = oneshot::channel();
        self.commands.send(command(reply)).map_err(|_| Error::Stopped)?;
        answer.await.map_err(|_| Error::Stopped)
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.task.abort();
    }
}
