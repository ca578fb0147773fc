//! The driver: it moves frames between faces and the state machines in `fetch`.

use std::future::poll_fn;
use std::pin::pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use ndnseal_net::{Event, Face, FaceUri};
use ndnseal_packet::{Frame, Name};
use ndnseal_security::{Timestamp, Trust, VerifiedManifest, VerifiedSegment};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::sleep_until;

use crate::fetch::{Opener, Patience};
use crate::{Error, FetchStats, Fetcher};

/// Once one source has a manifest, the others get this long to offer a newer version.
const NEWER_VERSION_GRACE: Duration = Duration::from_millis(250);

/// Fetches publications from one or more forwarders. It cannot be made without trust anchors.
#[derive(Debug)]
pub struct Consumer {
    faces: Vec<Face>,
    connected: Vec<bool>,
    trust: Trust,
    options: ConsumerOptions,
    /// Kept from one fetch to the next for what it knows of the sources.
    fetcher: Option<Fetcher>,
    rng: fastrand::Rng,
}

/// How a [`Consumer`] fetches.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ConsumerOptions {
    /// How long to go on with no progress: 15 s by default, which outlasts a daemon's restart.
    pub timeout: Duration,
    /// The most segments requested and not yet written: 1,024 by default, enough for 600 Mbit/s at
    /// 100 ms. It bounds the consumer's memory.
    pub window: usize,
    /// Versions below this are refused as a rollback.
    pub min_version: u64,
    /// The time at which certificates must be valid, if not the present.
    pub at: Option<Timestamp>,
}

impl Default for ConsumerOptions {
    fn default() -> Self {
        Self { timeout: Duration::from_secs(15), window: 1024, min_version: 0, at: None }
    }
}

impl Consumer {
    /// A consumer whose sources are `faces`.
    pub fn new(
        faces: impl IntoIterator<Item = Face>,
        trust: Trust,
        options: ConsumerOptions,
    ) -> Result<Self, Error> {
        let faces: Vec<_> = faces.into_iter().collect();
        if faces.is_empty() {
            return Err(Error::Usage("a consumer needs at least one source".into()));
        }
        let seed = getrandom::u64().map_err(|_| ndnseal_security::Error::Randomness)?;
        Ok(Self {
            connected: vec![true; faces.len()],
            faces,
            trust,
            options,
            fetcher: None,
            rng: fastrand::Rng::with_seed(seed),
        })
    }

    /// A consumer of the one forwarder at `uri`, with default options.
    pub async fn connect(uri: &FaceUri, trust: Trust) -> Result<Self, Error> {
        Self::new([Face::connect(uri).await?], trust, ConsumerOptions::default())
    }

    /// Fetches and verifies the manifest of `name`: that version if it ends in one, else the newest
    /// that a source offers. Nothing can prove that it is the newest there is.
    pub async fn open(&mut self, name: &Name) -> Result<VerifiedManifest, Error> {
        self.open_with(name, Patience { timeout: self.options.timeout, through_no_route: false })
            .await
    }

    /// Fetches `segments`, each named once, and hands them to `take` as they are verified.
    pub async fn fetch(
        &mut self,
        manifest: &VerifiedManifest,
        mut segments: Vec<u64>,
        mut take: impl FnMut(VerifiedSegment),
    ) -> Result<FetchStats, Error> {
        let mut seen = std::collections::BTreeSet::new();
        segments.retain(|&index| index < manifest.segmentation().segments() && seen.insert(index));
        let (mut handle, wires) = self.handle();
        let mut remaining = segments.len();
        handle.want(segments.into_iter());
        let collect = async move {
            while remaining > 0
                && let Some(batch) = handle.batches.recv().await
            {
                remaining -= batch.len();
                handle.release(batch.len());
                batch.into_iter().for_each(&mut take);
            }
        };
        tokio::join!(self.drive(manifest, wires), collect).0
    }

    pub(crate) fn options(&self) -> &ConsumerOptions {
        &self.options
    }

    pub(crate) fn handle(&self) -> (Handle, Wires) {
        let ((command_sender, commands), (batch_sender, batches)) =
            (unbounded_channel(), unbounded_channel());
        let handle =
            Handle { commands: command_sender, batches, released: 0, window: self.options.window };
        (handle, Wires { commands, batches: batch_sender })
    }

    pub(crate) fn seed(&mut self) -> u64 {
        self.rng.u64(..)
    }

    pub(crate) async fn open_with(
        &mut self,
        name: &Name,
        patience: Patience,
    ) -> Result<VerifiedManifest, Error> {
        let (now, at) = (Instant::now(), self.options.at.unwrap_or_else(crate::now));
        let mut start = |_| {
            Opener::new(
                now,
                name,
                self.options.min_version,
                self.trust.clone(),
                at,
                patience,
                self.rng.u64(..),
            )
            .map(Some)
        };
        let mut openers = (0..self.faces.len()).map(&mut start).collect::<Result<Vec<_>, _>>()?;
        let (mut outcomes, mut settle_by, mut frames) = (Vec::new(), None, Vec::new());
        while let Some(deadline) = openers.iter().flatten().map(Opener::poll_timeout).min()
            && settle_by.is_none_or(|at| Instant::now() < at)
        {
            for (opener, face) in openers.iter_mut().zip(&mut self.faces) {
                opener
                    .iter_mut()
                    .flat_map(Opener::poll_transmit)
                    .for_each(|interest| face.send(interest));
            }
            let mut timer = pin!(sleep_until(deadline.min(settle_by.unwrap_or(deadline)).into()));
            let from = poll_fn(|cx| match self.poll_faces(cx, &mut frames) {
                Poll::Ready((source, _)) => Poll::Ready(Some(source)),
                Poll::Pending => timer.as_mut().poll(cx).map(|()| None),
            })
            .await;
            let now = Instant::now();
            for (source, slot) in openers.iter_mut().enumerate() {
                let Some(opener) = slot else { continue };
                let mut arrived = frames.iter().filter(|_| from == Some(source));
                let outcome = arrived.find_map(|frame| opener.handle_frame(now, frame).transpose());
                if let Some(outcome) = outcome.or_else(|| opener.handle_timeout(now).err().map(Err))
                {
                    if let Ok(manifest) = &outcome {
                        let grace = if manifest.name().as_name() == name {
                            Duration::ZERO
                        } else {
                            NEWER_VERSION_GRACE
                        };
                        settle_by.get_or_insert(now + grace);
                    }
                    outcomes.push(outcome);
                    *slot = None;
                }
            }
            frames.clear();
        }
        // The newest manifest; failing that, a refusal says more than a silence.
        let merit = |outcome: &Result<VerifiedManifest, Error>| match outcome {
            Ok(manifest) => (2, manifest.name().version(), manifest.name().checkpoint()),
            Err(error) => (u8::from(error.fault() != ndnseal_security::Fault::Network), 0, None),
        };
        outcomes.into_iter().max_by_key(merit).expect("the loop ends only after an outcome")
    }

    /// Fetches what the [`Handle`] asks for, until it is dropped.
    pub(crate) async fn drive(
        &mut self,
        manifest: &VerifiedManifest,
        mut wires: Wires,
    ) -> Result<FetchStats, Error> {
        let mut fetcher = self.fetcher.take().unwrap_or_else(|| {
            Fetcher::new(manifest, self.faces.len(), &self.options, self.rng.u64(..))
        });
        fetcher.restart(manifest);
        let (mut frames, mut timer) = (Vec::new(), pin!(sleep_until(Instant::now().into())));
        let outcome = poll_fn(|cx| {
            for _ in 0..STEPS_BETWEEN_YIELDS {
                while let Poll::Ready(command) = wires.commands.poll_recv(cx) {
                    match command {
                        Some(Command::Want(segments)) => fetcher.want(segments),
                        Some(Command::Release(count)) => fetcher.release(count),
                        Some(Command::Cancel) => fetcher.cancel(),
                        None => return Poll::Ready(Ok(fetcher.stats())),
                    }
                }
                self.connected
                    .iter()
                    .enumerate()
                    .for_each(|(source, &connected)| fetcher.handle_connection(source, connected));
                fetcher.poll_transmit(Instant::now(), |source, interest| {
                    self.faces[source].send(interest)
                });

                // What has arrived is read before any timer is believed.
                let event = self.poll_faces(cx, &mut frames);
                let now = Instant::now();
                if let Poll::Ready((source, Event::Received)) = event {
                    fetcher.handle_frames(now, source, frames.drain(..))?;
                    let batch = fetcher.poll_verified();
                    if !batch.is_empty() {
                        let _ = wires.batches.send(batch);
                    }
                }
                let deadline = fetcher.poll_timeout(now);
                if deadline.is_some_and(|deadline| deadline <= now) {
                    fetcher.handle_timeout(now)?;
                } else if event.is_pending() {
                    let Some(deadline) = deadline else { return Poll::Pending };
                    timer.as_mut().reset(deadline.into());
                    std::task::ready!(timer.as_mut().poll(cx));
                }
            }
            cx.waker().wake_by_ref();
            Poll::Pending
        })
        .await;
        self.fetcher = Some(fetcher);
        outcome
    }

    /// The next event of any face, starting at a random one so that none is starved.
    fn poll_faces(
        &mut self,
        cx: &mut Context<'_>,
        frames: &mut Vec<Frame>,
    ) -> Poll<(usize, Event)> {
        let first = self.rng.usize(..self.faces.len());
        for source in (first..self.faces.len()).chain(0..first) {
            let Poll::Ready(event) = self.faces[source].poll_event(cx, frames) else { continue };
            if matches!(event, Event::Disconnected | Event::Reconnected) {
                self.connected[source] = event == Event::Reconnected;
            }
            return Poll::Ready((source, event));
        }
        Poll::Pending
    }
}

/// Lets the tasks that share the driver's thread run.
const STEPS_BETWEEN_YIELDS: usize = 16;

/// The end of a fetch that says what is wanted and takes what is verified, from any thread.
///
/// Its channels need no bound, because unreleased segments count against the fetcher's window.
#[derive(Debug)]
pub(crate) struct Handle {
    commands: UnboundedSender<Command>,
    /// Closed when the fetch has failed.
    pub(crate) batches: UnboundedReceiver<Vec<VerifiedSegment>>,
    released: usize,
    window: usize,
}

/// The driver's end of a [`Handle`].
pub(crate) struct Wires {
    commands: UnboundedReceiver<Command>,
    batches: UnboundedSender<Vec<VerifiedSegment>>,
}

enum Command {
    Want(Box<dyn Iterator<Item = u64> + Send>),
    Release(usize),
    Cancel,
}

impl Handle {
    pub(crate) fn want(&self, segments: impl Iterator<Item = u64> + Send + 'static) {
        self.send(Command::Want(Box::new(segments)));
    }

    /// Telling the driver wakes it, so that waits until an eighth of its window is free.
    pub(crate) fn release(&mut self, count: usize) {
        self.released += count;
        if self.released > self.window / 8 {
            let released = std::mem::take(&mut self.released);
            self.send(Command::Release(released));
        }
    }

    pub(crate) fn cancel(&self) {
        self.send(Command::Cancel);
    }

    /// If the driver has gone, the next receive says so.
    fn send(&self, command: Command) {
        let _ = self.commands.send(command);
    }
}
