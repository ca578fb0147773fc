//! Serving publications on a face.

mod catalog;
mod handle;
mod held;
mod meter;
mod reads;
mod request;
mod responder;
mod routes;
pub(super) mod shelf;
mod watch;

use std::future::poll_fn;
use std::task::{Context, Poll};

pub use handle::ProducerHandle;
pub use meter::Meter;
use ndnseal_net::Face;
use ndnseal_packet::{Frame, Name, Packet};
use ndnseal_security::{Certificate, PublicationName};
pub use shelf::Activity;
pub(crate) use shelf::{Library, Shelf};
use tokio::sync::mpsc;

use self::handle::Command;
use self::responder::Responder;
use self::routes::{Routes, catalog_routes};
use self::watch::Watcher;
use super::publication::BATCH;
use crate::catalog::Query;
use crate::storage::Wait;
use crate::{Error, Publication, PublishError};

/// Answers Interests for any number of publications, from their content and seals.
///
/// What is in memory, the kernel's cache included, is served on the caller's task. Other reads go to
/// at most 64 of the runtime's blocking threads, 8 for one disk, so a slow disk stalls only what is
/// on it.
#[derive(Debug)]
pub struct Producer {
    responder: Responder,
    routes: Routes,
    watcher: Watcher,
    meter: Meter,
    handle: ProducerHandle,
    commands: mpsc::UnboundedReceiver<Command>,
    /// The names of new checkpoints, from streams that Interests are held for.
    checkpoints: mpsc::UnboundedReceiver<PublicationName>,
}

impl Default for Producer {
    fn default() -> Self {
        let (handle, commands) = mpsc::unbounded_channel();
        let (listener, checkpoints) = mpsc::unbounded_channel();
        Self {
            responder: Responder::new(listener),
            routes: Routes::default(),
            watcher: Watcher::default(),
            meter: Meter::default(),
            handle: ProducerHandle(handle),
            commands,
            checkpoints,
        }
    }
}

impl Producer {
    /// Serves `publications`, of which no two may have one name and version.
    pub fn new(publications: impl IntoIterator<Item = Publication>) -> Result<Self, Error> {
        let mut producer = Self::default();
        for publication in publications {
            producer.add(publication)?;
        }
        Ok(producer)
    }

    /// A handle that adds and removes publications while this producer serves.
    pub fn handle(&self) -> ProducerHandle {
        self.handle.clone()
    }

    /// Registers the publications' prefixes, and the names of the certificates that a consumer may lack.
    ///
    /// Past 2,048 of them, it registers what they have in common instead.
    pub async fn register(&self, face: &mut Face) -> Result<(), Error> {
        for prefix in self.routes.all() {
            register(face, prefix).await?;
        }
        Ok(())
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
    pub async fn run(mut self, mut face: Face, mut report: impl FnMut(Error)) -> Error {
        if let Err(error) = self.register(&mut face).await {
            return error;
        }
        let mut frames = Vec::new();
        loop {
            self.step(&mut face, &mut frames).await;
            for error in self.take_withdrawn(&mut face) {
                report(error);
            }
        }
    }

    /// Serves on `face` for as long as there is anything to serve.
    ///
    /// A publication whose source changes or fails is withdrawn, and `report` is told why; the last
    /// one's reason is returned instead. [`run`](Self::run) waits for more.
    pub async fn serve(&mut self, face: &mut Face, mut report: impl FnMut(Error)) -> Error {
        let mut frames = Vec::new();
        loop {
            let mut errors = self.take_withdrawn(face);
            let is_over = self.responder.catalog.is_empty();
            let last = errors.pop_if(|_| is_over);
            for error in errors {
                report(error);
            }
            if is_over {
                return last.unwrap_or_else(|| PublishError::NothingToServe.into());
            }
            self.step(face, &mut frames).await;
        }
    }

    /// Hands `send` the Data, or else a Nack, for each Interest in `frames`. This is
    /// [`serve`](Self::serve) without a face, a runtime or other threads, so its reads block.
    ///
    /// An Interest for a stream's future checkpoint is answered by the first call after it is signed.
    ///
    /// ```
    /// # use ndnseal_packet::{Interest, Packet};
    /// # use ndnseal_security::{Algorithm, PrivateKey, Signer};
    /// # use ndnseal_transfer::{Producer, Publication};
    /// # let now = std::time::SystemTime::now().into();
    /// # let key = PrivateKey::generate(Algorithm::Ed25519)?;
    /// # let signer = Signer::self_signed(key, &"/lab".parse()?, now, std::time::Duration::from_secs(600))?;
    /// let name = "/lab/news/v=1".parse()?;
    /// let news = Publication::sign_bytes("rain".into(), &name, &signer, &Default::default())?;
    /// let interest = Interest::builder(name.with_segment(0)).build();
    ///
    /// let mut answers = Vec::new();
    /// Producer::new([news])?.answer(&[interest.into()], |frame| answers.push(frame.packet));
    /// assert!(matches!(&answers[..], [Packet::Data(data)] if data.content() == &b"rain"[..]));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn answer(&mut self, frames: &[Frame], mut send: impl FnMut(Frame)) {
        while let Ok(stream) = self.checkpoints.try_recv() {
            let released = self.responder.release(&stream);
            self.responder.answer(&released, Wait::Allowed, &mut send);
        }
        self.responder.answer(frames, Wait::Allowed, send);
    }

    /// Waits until there is something to do, and does it.
    async fn step(&mut self, face: &mut Face, frames: &mut Vec<Frame>) {
        poll_fn(|cx| self.poll_work(cx, face, frames)).await;
        self.respond(face, frames).await;
    }

    /// Answers `frames`, and empties it.
    async fn respond(&mut self, face: &mut Face, frames: &mut Vec<Frame>) {
        for batch in frames.chunks(BATCH) {
            self.responder.answer(batch, Wait::Never, |frame| send(face, &self.meter, frame));
            face.flush().await;
        }
        frames.clear();
        // Nothing more is read, from the face or from a disk, until the face has taken all this.
        face.flush().await;
    }

    /// Takes what every source of work has ready, so that none can starve another.
    fn poll_work(
        &mut self,
        cx: &mut Context,
        face: &mut Face,
        frames: &mut Vec<Frame>,
    ) -> Poll<()> {
        let mut progress = Poll::Pending;
        if let Poll::Ready(Some(command)) = self.commands.poll_recv(cx) {
            self.obey(command, face);
            progress = Poll::Ready(());
        }
        if let Poll::Ready(Some(stream)) = self.checkpoints.poll_recv(cx) {
            frames.extend(self.responder.release(&stream));
            progress = Poll::Ready(());
        }
        if let Poll::Ready(changed) = self.watcher.poll_round(cx, &self.responder.catalog) {
            for (publication, error) in changed {
                self.responder.withdraw(publication, error);
            }
            progress = Poll::Ready(());
        }
        let catalog = &self.responder.catalog;
        if let Poll::Ready(turn) = self.responder.reads.poll_turn(cx, |it| catalog.contains(it)) {
            if catalog.contains(&turn.publication) {
                for frame in turn.answers {
                    send(face, &self.meter, frame);
                }
            }
            if let Err(error) = turn.outcome {
                self.responder.withdraw(turn.publication, error);
            }
            progress = Poll::Ready(());
        }
        if face.poll_event(cx, frames).is_ready() {
            progress = Poll::Ready(());
        }
        progress
    }

    fn obey(&mut self, command: Command, face: &mut Face) {
        // A caller that has stopped waiting needs no reply.
        match command {
            Command::Add(publication, reply) => {
                let added = self.add(publication);
                for route in added.iter().flatten() {
                    announce(face, route);
                }
                let _ = reply.send(added.map(drop));
            }
            Command::Remove(name, reply) => {
                let removed = self.responder.remove(&name);
                if let Some(publication) = &removed {
                    self.unregister(publication, face);
                }
                let _ = reply.send(removed);
            }
        }
    }

    /// Returns the routes that `publication` is the first to need.
    fn add(&mut self, publication: Publication) -> Result<Vec<Name>, PublishError> {
        let names = routed_names(&publication);
        self.responder.catalog.insert(publication)?;
        let mut routes = Vec::new();
        for name in &names {
            routes.extend(self.routes.add(name));
        }
        Ok(routes)
    }

    fn unregister(&mut self, publication: &Publication, face: &mut Face) {
        for name in routed_names(publication) {
            if let Some(route) = self.routes.remove(&name) {
                withdraw(face, &route);
            }
        }
    }

    /// Unregisters the publications that have failed, and returns why they did.
    fn take_withdrawn(&mut self, face: &mut Face) -> Vec<Error> {
        let mut errors = Vec::new();
        for (publication, error) in std::mem::take(&mut self.responder.withdrawn) {
            self.unregister(&publication, face);
            errors.push(error);
        }
        errors
    }
}

/// The prefix of `publication`, the catalogues above it, and the keys of the certificates that a consumer may lack.
fn routed_names(publication: &Publication) -> Vec<Name> {
    let certificates = publication.seal().certificates();
    let issued = certificates.iter().filter(|certificate| !certificate.is_self_signed());
    let prefix = publication.seal().manifest().name().prefix().clone();
    let keys = issued.map(|certificate| certificate.key_name().clone());
    keys.chain(catalog_routes(&prefix)).chain([prefix.clone()]).collect()
}

/// A forwarder may let a producer have its own names and none above them. That costs only a hint.
async fn register(face: &mut Face, route: &Name) -> Result<(), Error> {
    if !is_worth_asking(face, route) {
        return Ok(());
    }
    match face.register(route).await {
        Err(error) if !Query::is_route(route) => Err(error.into()),
        _ => Ok(()),
    }
}

fn announce(face: &mut Face, route: &Name) {
    if is_worth_asking(face, route) {
        face.announce(route);
    }
}

fn withdraw(face: &mut Face, route: &Name) {
    if is_worth_asking(face, route) {
        face.withdraw(route);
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
