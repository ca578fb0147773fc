//! Serving on a face. A [`Producer`] answers Interests, and a [`Server`] gives it a face.
//!
//! The producer serves the versions that are open. Publications that it was given stay open. The
//! versions of a repository are opened when their content is asked for, and closed when idle.

mod activity;
mod handle;
mod meter;
mod open_versions;
mod producer;
mod request;
mod runs;
mod stored;
mod survey;
mod watch;
mod workers;

use std::convert::Infallible;
use std::future::poll_fn;
use std::task::Poll;

use ndnseal_content::BATCH;
use ndnseal_content::reader::Wait;
use ndnseal_format::catalog::Query;
use ndnseal_net::Face;
use ndnseal_packet::{Frame, Name, Packet};
use ndnseal_security::Certificate;

pub use self::activity::Activity;
pub use self::handle::ProducerHandle;
pub use self::meter::Meter;
pub use self::producer::Producer;
use self::producer::RouteChange;
use crate::{Error, Repository};

/// Answers Interests on a face, for a [`Repository`] as it changes or for a
/// [`Producer`](Producer::start)'s publications. It only reads.
///
/// It opens a stored version when its content is asked for, and closes it when it has been idle
/// for 10 s.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
#[doc = include_str!("../repository/doc_setup.txt")]
/// use ndnseal_transfer::{Client, Server};
///
/// let node = ndnseal_net::Node::spawn(Default::default());
/// let server = Server::start(repository, node.face()).await?;
/// tokio::spawn(server.run(|error| eprintln!("{error}")));
///
/// let trust = ndnseal_security::Trust::new([signer.certificate().clone()]);
/// let client = Client::new([node.face()], trust, Default::default())?;
/// assert_eq!(client.open(&"/lab/news".parse()?).await?.name().version(), 2);
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Server {
    producer: Producer,
    face: Face,
    meter: Meter,
}

impl Server {
    /// Registers on `face`: each name, or what they have in common if they are more than 256. With
    /// a forwarder in this process it registers `/`.
    pub async fn start(repository: Repository, face: Face) -> Result<Self, Error> {
        // Our own forwarder takes a Nack for an answer, so a new name need not wait for a route.
        let takes_all_names = face.is_in_process();
        Producer::of_repository(repository, takes_all_names).await?.start(face).await
    }

    /// Serves until there is something to tell. Nothing is served between two calls.
    ///
    /// For a repository, the first call returns at once, with what it holds. It may be cancelled.
    pub async fn serve(&mut self) -> Vec<Activity> {
        let mut frames = Vec::new();
        while self.producer.activities.is_empty() {
            self.step(&mut frames).await;
        }
        std::mem::take(&mut self.producer.activities)
    }

    /// Serves until it is dropped, and tells `report` of whatever cannot be served.
    pub async fn run(mut self, mut report: impl FnMut(Error)) -> Infallible {
        loop {
            for activity in self.serve().await {
                if let Activity::Failed(error) = activity {
                    report(error);
                }
            }
        }
    }

    /// As [`run`](Self::run), until the last of a producer's publications fails. Returns why it did.
    pub async fn run_while_any(mut self, mut report: impl FnMut(Error)) -> Error {
        loop {
            let mut activities = self.serve().await.into_iter().peekable();
            while let Some(activity) = activities.next() {
                let Activity::Failed(error) = activity else { continue };
                if activities.peek().is_none() && self.producer.is_empty() {
                    return error;
                }
                report(error);
            }
        }
    }

    /// A handle on the totals of what it has been asked and has answered.
    pub fn meter(&self) -> Meter {
        self.meter.clone()
    }

    /// Stops, and tells what was served of the stored versions that were still open.
    pub fn stop(mut self) -> Vec<Activity> {
        self.producer.close_all();
        self.producer.activities
    }

    /// Waits until there is something to do, and does it.
    async fn step(&mut self, frames: &mut Vec<Frame>) {
        let Self { producer, face, meter } = self;
        poll_fn(|cx| {
            // Both are polled each time, so that neither can starve the other.
            let progress = producer.poll_work(cx, &mut |frame| send(face, meter, frame));
            if face.poll_event(cx, frames).is_ready() { Poll::Ready(()) } else { progress }
        })
        .await;
        for change in producer.route_changes.drain(..) {
            match change {
                RouteChange::Add(route) if is_worth_asking(face, &route) => face.announce(&route),
                RouteChange::Remove(route) if is_worth_asking(face, &route) => {
                    face.withdraw(&route)
                }
                _ => {}
            }
        }
        meter.count_interests(frames);
        for batch in frames.chunks(BATCH) {
            producer.answer_frames(batch, Wait::Never, &mut |frame| send(face, meter, frame));
            face.flush().await;
        }
        frames.clear();
        // Nothing more is read, from the face or from a disk, until the face has taken all this.
        face.flush().await;
    }
}

impl Producer {
    /// Registers the publications' prefixes on `face`, and the names of the certificates that a
    /// consumer may lack. Past 2,048 of them, it registers what they have in common instead.
    pub async fn start(mut self, mut face: Face) -> Result<Server, Error> {
        for change in std::mem::take(&mut self.route_changes) {
            match change {
                RouteChange::Add(route) if is_worth_asking(&face, &route) => {
                    // A forwarder may refuse the routes above our names. That costs only listings.
                    let outcome = face.register(&route).await;
                    outcome.or_else(
                        |error| if Query::is_route(&route) { Ok(()) } else { Err(error) },
                    )?;
                }
                RouteChange::Remove(route) => face.withdraw(&route),
                RouteChange::Add(_) => {}
            }
        }
        Ok(Server { producer: self, face, meter: Meter::default() })
    }

    /// Registers, and then serves on `face` until it is dropped. With no publication, it waits.
    ///
    /// A publication whose source changes or fails is withdrawn, and `report` is told why. It returns
    /// only if the prefixes that it starts with cannot be registered.
    ///
    /// ```
    /// # use ndnseal_net::{Node, NodeConfig};
    /// # use ndnseal_security::{Algorithm, PrivateKey, Signer};
    /// # use ndnseal_transfer::{Producer, Publication};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let now = std::time::SystemTime::now().into();
    /// # let key = PrivateKey::generate(Algorithm::Ed25519)?;
    /// # let signer = Signer::self_signed(key, &"/lab".parse()?, now, std::time::Duration::from_secs(600))?;
    /// let node = Node::spawn(NodeConfig::default());
    /// let producer = Producer::default();
    /// let handle = producer.handle();
    /// tokio::spawn(producer.run(node.face(), |error| eprintln!("{error}")));
    ///
    /// let name = "/lab/news".parse()?;
    /// let news = Publication::sign_bytes("rain".into(), &name, &signer, &Default::default())?;
    /// let manifest = news.seal().manifest();
    /// handle.add(news).await?;
    /// assert!(handle.remove(manifest.name()).await?.is_some());
    /// # Ok(())
    /// # }
    /// ```
    pub async fn run(self, face: Face, report: impl FnMut(Error)) -> Error {
        match self.start(face).await {
            Ok(server) => match server.run(report).await {},
            Err(error) => error,
        }
    }
}

/// A remote forwarder is not asked for others' names where consumers can do without: they also
/// ask for certificates under the publication's name.
fn is_worth_asking(face: &Face, route: &Name) -> bool {
    let is_key = || Certificate::key_name_in(route).as_ref() == Some(route);
    face.is_entitled_to(route) || !(Query::is_route(route) || is_key())
}

fn send(face: &mut Face, meter: &Meter, frame: Frame) {
    meter.count_answer(&frame);
    // ndnd takes a Nack for an Interest, so only our own forwarder gets any.
    if face.is_in_process() || !matches!(frame.packet, Packet::Nack(..)) {
        face.send(frame);
    }
}
