//! A forwarder that runs as a task, and the handle that steers it.

mod addresses;
mod codel;
mod driver;
mod listener;
mod operators;
mod queues;
mod ready;
mod tap;

use std::sync::Mutex;
use std::time::Duration;

use ndnseal_forwarder::{Config, RouteError};
use ndnseal_packet::Name;
use ndnseal_security::Trust;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use self::addresses::Listened;
use self::driver::Driver;
pub use self::operators::Operators;
pub use self::tap::Direction;
use crate::link::{Pipe, Role};
use crate::{Error, Face, FaceId, FaceUri, RegistrationKey, Status, Strategy, Transport};

/// How long adding a route waits for its next hop.
const FIRST_ATTEMPT: Duration = Duration::from_secs(1);

/// A running forwarder. Dropping it stops it and removes its socket files.
///
/// ```
/// use ndnseal_net::{Node, NodeConfig};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let far = Node::spawn(NodeConfig::default());
/// let uri = far.listen(&"udp://127.0.0.1:0".parse()?).await?;
///
/// let near = Node::spawn(NodeConfig::default());
/// near.add_route(&"/example".parse()?, &uri, 0).await?;
/// assert_eq!(near.status().await?.routes[0].prefix, "/example");
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
pub struct Node {
    commands: mpsc::UnboundedSender<Command>,
    task: JoinHandle<()>,
    listened: Mutex<Vec<Listened>>,
}

/// The settings of a [`Node`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NodeConfig {
    /// The bounds of the content store, the PIT and the FIB, and the verifying cache's anchors.
    pub forwarder: Config,
    /// Open faces, 4,096 by default. Half of them may be peers of UDP listeners.
    pub max_faces: usize,
    /// Bytes in all send queues together, 64 MiB by default. One face may take half of what the
    /// others leave free, up to 16 MiB.
    pub queue_size: usize,
    /// The largest datagram sent, kept within 256 to 8,800 bytes. By default each link starts at
    /// 1,300 bytes and finds what its path carries.
    pub mtu: Option<usize>,
    /// Who else may manage the node with NFD's tools; nobody by default.
    pub operators: Operators,
    /// Whether programs on this host may register prefixes, as by default. Faces from
    /// [`Node::face`] always may.
    pub takes_registrations: bool,
}

impl Default for NodeConfig {
    fn default() -> Self {
        Self {
            forwarder: Config::default(),
            max_faces: 4096,
            queue_size: 64 << 20,
            mtu: None,
            operators: Operators::default(),
            takes_registrations: true,
        }
    }
}

impl NodeConfig {
    /// For a node in front of one producer in this process: smaller tables, no content store, and
    /// no registrations from other programs, which could otherwise take over the producer's names.
    pub fn embedded() -> Self {
        let mut forwarder = Config::default();
        forwarder.cache_size = 0;
        forwarder.follows_hints = false;
        forwarder.pit_size = 16 << 20;
        forwarder.fib_size = 1 << 20;
        let (max_faces, queue_size) = (1024, 32 << 20);
        Self { forwarder, max_faces, queue_size, takes_registrations: false, ..Self::default() }
    }
}

/// Work for the driver, from a [`Node`]'s methods.
type Command = Box<dyn FnOnce(&mut Driver) + Send>;

impl Node {
    /// Starts a forwarder that listens nowhere yet.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime, or in one without timers.
    pub fn spawn(config: NodeConfig) -> Self {
        let (commands, inbox) = mpsc::unbounded_channel();
        let task = tokio::spawn(Driver::new(config).run(inbox));
        Self { commands, task, listened: Mutex::default() }
    }

    /// A new in-process face.
    pub fn face(&self) -> Face {
        let (ours, theirs) = Pipe::pair();
        // If the task is gone, so is this end of the pipe, and the face reports that.
        let _ = self.send(|driver| driver.open_pipe(ours));
        Face::in_process(theirs)
    }

    /// Opens a face over a transport of the caller's own, for as long as that works.
    ///
    /// [`Transport`] has an example.
    pub async fn attach(&self, transport: Transport) -> Result<FaceId, Error> {
        self.ask(|driver| driver.open(transport, Role::Caller)).await
    }

    /// Routes `prefix` to a face that was [attached](Self::attach), until it closes.
    pub async fn add_face_route(
        &self,
        prefix: &Name,
        face: FaceId,
        cost: u64,
    ) -> Result<(), Error> {
        self.ask_about(prefix, move |driver, prefix| driver.forwarder.add_route(prefix, face, cost))
            .await
    }

    /// Routes `prefix` to the forwarder at `uri`; the lowest `cost` is tried first, and routes of
    /// equal cost share the load.
    ///
    /// The route is in effect whenever that forwarder can be reached, and the node keeps trying
    /// to reach it. This waits for the first attempt, for a second at most.
    ///
    /// A UDP route sends from the port that the node listens on, so call [`listen`](Self::listen)
    /// first.
    pub async fn add_route(&self, prefix: &Name, uri: &FaceUri, cost: u64) -> Result<(), Error> {
        let attempt = timeout(FIRST_ATTEMPT, Transport::connect(uri, 0)).await;
        let transport = match attempt.unwrap_or_else(|elapsed| Err(elapsed.into())) {
            Ok(transport) => Some(transport),
            Err(error) => {
                tracing::warn!(%uri, %error, "next hop is down");
                None
            }
        };
        let uri = uri.clone();
        self.ask_about(prefix, move |driver, prefix| driver.add_route(prefix, cost, uri, transport))
            .await
    }

    /// Has the forwarder at `uri` send Interests under `prefix` here, for as long as the node runs.
    ///
    /// This does not wait for the answer. A failure is logged as a warning, and the node keeps
    /// trying. All the prefixes of one forwarder are signed with the key that was given last.
    pub async fn announce(
        &self,
        prefix: &Name,
        uri: &FaceUri,
        key: &RegistrationKey,
    ) -> Result<(), Error> {
        let (prefix, uri, key) = (prefix.detached(), uri.clone(), key.clone());
        self.ask(move |driver| driver.announce(&prefix, uri, key)).await
    }

    /// Replaces the anchors for remote registrations, and ends the routes of keys that they bar.
    pub async fn set_registration_trust(&self, trust: Trust) -> Result<(), Error> {
        self.ask(|driver| driver.forwarder.set_registration_trust(trust)).await
    }

    /// Chooses the strategy for names under `prefix`: one from [`strategy`](crate::strategy), or
    /// your own.
    pub async fn set_strategy(
        &self,
        prefix: &Name,
        strategy: Box<dyn Strategy>,
    ) -> Result<(), Error> {
        self.ask_about(prefix, |driver, prefix| driver.forwarder.set_strategy(prefix, strategy))
            .await
    }

    /// Replaces the anchors of the verifying cache, and evicts what the new ones have not judged.
    pub async fn set_trust(&self, trust: Trust) -> Result<(), Error> {
        self.ask(|it| it.forwarder.set_trust(it.queues.now, trust, &mut it.queues)).await
    }

    /// The faces, routes and counters.
    pub async fn status(&self) -> Result<Status, Error> {
        self.ask(|driver| driver.forwarder.status()).await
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

    /// Has the driver's task run `work`, and does not wait for it.
    fn send(&self, work: impl FnOnce(&mut Driver) + Send + 'static) -> Result<(), Error> {
        self.commands.send(Box::new(work)).map_err(|_| Error::Stopped)
    }

    async fn ask<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Driver) -> T + Send + 'static,
    ) -> Result<T, Error> {
        let (reply, answer) = oneshot::channel();
        // A caller that has stopped waiting for its reply is no reason to fail.
        self.send(|driver| drop(reply.send(work(driver))))?;
        answer.await.map_err(|_| Error::Stopped)
    }

    /// As [`ask`](Self::ask), for a change to the FIB, whose failure names `prefix`.
    async fn ask_about(
        &self,
        prefix: &Name,
        work: impl FnOnce(&mut Driver, &Name) -> Result<(), RouteError> + Send + 'static,
    ) -> Result<(), Error> {
        let prefix = prefix.detached();
        self.ask(|driver| work(driver, &prefix).map_err(|cause| Error::Route { prefix, cause }))
            .await?
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.task.abort();
    }
}
