//! The client: a handle on one driver task, which runs all opens and fetches.

mod ask;
mod channel;
mod clock;
mod connect;
mod driver;
mod fetch;
mod options;
mod tracer;
mod traffic;
mod trouble;
mod uri;

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use ndnseal_net::{Face, FaceUri};
use ndnseal_packet::Name;
use ndnseal_proto::trust_policy::{ResolveRequest, TrustPolicy};
use ndnseal_security::{Trust, VerifiedManifest};
use tokio::sync::{mpsc, oneshot};

pub(crate) use self::channel::Channel;
use self::driver::{Command, Driver};
pub(crate) use self::fetch::Fetch;
use self::fetch::Mailbox;
pub use self::options::ConsumerOptions;
pub use self::traffic::Traffic;
use self::traffic::TrafficCounter;
pub(crate) use self::trouble::Troubles;
pub use self::trouble::WebError;
pub use self::uri::SourceUri;
use crate::{Error, FetchStats};

/// Fetches publications from forwarders and web servers. It cannot be made without trust anchors.
///
/// Clones are cheap. They share the faces, what is known of each path, and one bound on memory, and
/// can fetch any number of things at once. The work is done by a task of the tokio runtime in which
/// the client is first used. That task ends with the last clone and the last fetch.
///
/// ```
/// # use std::time::{Duration, SystemTime};
/// # use ndnseal_net::{Node, NodeConfig};
/// # use ndnseal_security::{Algorithm, PrivateKey, Signer, Trust};
/// use ndnseal_transfer::{Client, ConsumerOptions, Producer, Publication};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let name = "/example/greeting".parse()?;
/// # let key = PrivateKey::generate(Algorithm::Ed25519)?;
/// # let signer = Signer::self_signed(key, &"/example".parse()?, SystemTime::now().into(), Duration::from_secs(60))?;
/// # let publication = Publication::sign_bytes("hello".into(), &name, &signer, &Default::default())?;
/// # let node = Node::spawn(NodeConfig::default());
/// # let mut face = node.face();
/// # let mut producer = Producer::new([publication])?;
/// # producer.register(&mut face).await?;
/// # tokio::spawn(async move { producer.serve(&mut face, drop).await });
/// let trust = Trust::new([signer.certificate().clone()]);
/// let client = Client::new([node.face()], trust, ConsumerOptions::default())?;
/// let manifest = client.open(&name).await?;
/// assert_eq!(manifest.segmentation().length(), 5);
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Client(Arc<Shared>);

struct Shared {
    commands: mpsc::UnboundedSender<Command>,
    /// The driver, while no task runs it.
    parked: Mutex<Option<Driver>>,
    options: ConsumerOptions,
    source_count: usize,
    policy: TrustPolicy,
    /// What the latest fetch of each list and freshness statement has cost.
    statement_costs: Mutex<HashMap<Name, FetchStats>>,
    troubles: Troubles,
    traffic: TrafficCounter,
}

impl Client {
    /// A client whose sources are `faces`.
    pub fn new(
        faces: impl IntoIterator<Item = Face>,
        trust: Trust,
        options: ConsumerOptions,
    ) -> Result<Self, Error> {
        let faces = faces.into_iter().map(|face| Box::new(face) as Box<dyn Channel>);
        Self::over(faces.collect(), Troubles::default(), trust, options)
    }

    fn over(
        faces: Vec<Box<dyn Channel>>,
        troubles: Troubles,
        trust: Trust,
        options: ConsumerOptions,
    ) -> Result<Self, Error> {
        if faces.is_empty() {
            return Err(Error::NoSource);
        }
        let seed = getrandom::u64().map_err(|_| ndnseal_security::Error::Randomness)?;
        let (commands, inbox) = mpsc::unbounded_channel();
        let source_count = faces.len();
        let driver = Driver::new(inbox, faces, options.clone(), seed);
        let traffic = driver.traffic();
        let policy = TrustPolicy::new(trust, options.memory.records(), options.for_policy());
        Ok(Self(Arc::new(Shared {
            commands,
            parked: Mutex::new(Some(driver)),
            options,
            source_count,
            policy,
            statement_costs: Mutex::default(),
            troubles,
            traffic,
        })))
    }

    /// A client of the one forwarder at `uri`, with default options.
    pub async fn connect(uri: &FaceUri, trust: Trust) -> Result<Self, Error> {
        Self::new([Face::connect(uri).await?], trust, ConsumerOptions::default())
    }

    /// The best manifest that any source has, before the trust policy has judged it.
    pub(crate) async fn resolve_manifest(
        &self,
        request: ResolveRequest,
    ) -> Result<VerifiedManifest, Error> {
        let (reply, outcome) = oneshot::channel();
        self.send(Command::Open { request, reply });
        outcome.await.unwrap_or(Err(Error::Stopped)).map_err(|error| self.0.troubles.explain(error))
    }

    /// What this client and its clones have sent and received so far.
    pub fn traffic(&self) -> Traffic {
        self.0.traffic.read()
    }

    pub(crate) fn policy(&self) -> &TrustPolicy {
        &self.0.policy
    }

    pub(crate) fn source_count(&self) -> usize {
        self.0.source_count
    }

    pub(crate) fn statement_costs(&self) -> MutexGuard<'_, HashMap<Name, FetchStats>> {
        self.0.statement_costs.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn options(&self) -> &ConsumerOptions {
        &self.0.options
    }

    /// Begins a fetch of segments of `manifest`, which wants none yet.
    pub(crate) fn segments(&self, manifest: &VerifiedManifest) -> Fetch {
        let mailbox = Mailbox::default();
        self.send(Command::Fetch { manifest: manifest.clone(), mailbox: mailbox.clone() });
        Fetch::new(mailbox, self.clone())
    }

    /// Hands the driver a command, and starts it if it is not running.
    fn send(&self, command: Command) {
        self.0.commands.send(command).expect("the driver is running or parked");
        let Some(driver) = self.0.parked().take() else { return };
        let mut task = Task { driver: Some(driver), shared: Arc::downgrade(&self.0) };
        tokio::spawn(async move { task.run().await });
    }
}

impl Shared {
    fn parked(&self) -> MutexGuard<'_, Option<Driver>> {
        self.parked.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// If its runtime shuts down, this fails what is under way and parks the driver for the next one.
struct Task {
    driver: Option<Driver>,
    shared: Weak<Shared>,
}

impl Task {
    async fn run(&mut self) {
        if let Some(driver) = &mut self.driver {
            driver.run().await;
        }
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        let Some(shared) = self.shared.upgrade() else { return };
        // Under the lock, each command is either failed here or finds the driver parked.
        let mut parked = shared.parked();
        *parked = self.driver.take();
        if let Some(driver) = &mut *parked {
            driver.stop_all();
        }
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("options", self.options()).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests;
