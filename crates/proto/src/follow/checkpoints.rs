//! Learning of a stream's checkpoints as they are signed.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use futures_channel::mpsc::Sender;
use futures_util::FutureExt;
use futures_util::future::{Fuse, FusedFuture};
use ndnseal_security::{Error::Fork, Fault, Hash, PublicationName, VerifiedManifest};

use super::source::StreamSource;
use super::step::CheckpointFetch;
use crate::{Error, Instant};

/// Checkpoints asked for before they exist: enough for one each 100 ms over a round trip of 1.6 s.
const AHEAD: u64 = 16;
/// How long the next checkpoint is awaited before the producer is asked whether it is still there.
const IDLE_CHECK: Duration = Duration::from_secs(2);
/// Digests of past checkpoints kept, to recognise a producer that has gone back: about 3 MiB.
const REMEMBERED: usize = 1 << 16;

enum Event {
    /// The writer can take another step.
    Room,
    /// The answer to a request for a checkpoint after the newest, which the producer holds until it has it.
    Upcoming(Result<VerifiedManifest, Error>),
    /// The answer to a probe: a request for whichever is latest.
    Latest(Result<VerifiedManifest, Error>),
    Deadline,
}

/// Sends a step for ever later checkpoints after `start`, up to the signed end. While `steps` is
/// full it goes on watching, and one step then takes in several. Unless `start` `is_latest`, the
/// first thing that it asks for is the latest.
pub(super) async fn watch<S: StreamSource>(
    source: &S,
    start: &VerifiedManifest,
    is_latest: bool,
    max_idle: Option<Duration>,
    steps: &mut Sender<Result<CheckpointFetch<S>, Error>>,
) -> Result<(), Error> {
    let mut history = History::new(start, is_latest, source.now());
    let mut sent = start.clone();
    let mut upcoming = BTreeMap::new();
    let mut probe = pin!(Fuse::terminated());
    let mut outcome = Ok(());
    loop {
        let newest = history.newest.name().clone();
        let has_step = sequence(&history.newest) > sequence(&sent);
        let has_ended = history.newest.checkpoint().is_some_and(|checkpoint| checkpoint.end);
        let is_over = has_ended || outcome.is_err();
        if is_over && !has_step {
            return outcome;
        }
        let first = sequence(&history.newest).saturating_add(1);
        upcoming = upcoming.split_off(&first);
        for sequence in first..first.saturating_add(AHEAD) {
            upcoming.entry(sequence).or_insert_with(|| {
                let name = newest.at_checkpoint(sequence).as_name().clone();
                Box::pin(source.open(name, Some(Duration::MAX))).fuse()
            });
        }

        let give_up = max_idle.and_then(|idle| history.newest_at.checked_add(idle));
        let next_probe = probe.is_terminated().then_some(history.next_probe);
        let deadline = give_up.into_iter().chain(next_probe).min();
        let wait = deadline.map(|deadline| deadline.saturating_duration_since(source.now()));
        let mut sleep = pin!(wait.map_or(Fuse::terminated(), |wait| source.sleep(wait).fuse()));
        let event = poll_fn(|cx| {
            if has_step && steps.poll_ready(cx).is_ready() {
                return Poll::Ready(Event::Room);
            } else if is_over {
                return Poll::Pending;
            } else if let Poll::Ready(latest) = probe.poll_unpin(cx) {
                return Poll::Ready(Event::Latest(latest));
            }
            for request in upcoming.values_mut() {
                if let Poll::Ready(opened) = request.poll_unpin(cx) {
                    return Poll::Ready(Event::Upcoming(opened));
                }
            }
            sleep.poll_unpin(cx).map(|()| Event::Deadline)
        });
        match event.await {
            Event::Room => {
                let step = CheckpointFetch::between(source, &sent, &history.newest)?;
                steps.start_send(Ok(step)).map_err(|_| Error::Stopped)?;
                sent = history.newest.clone();
            }
            Event::Upcoming(Ok(checkpoint)) => outcome = history.accept(checkpoint, source.now()),
            // A refusal is left to the probe, which finds the same checkpoint or a later one.
            Event::Upcoming(Err(_)) => {}
            Event::Latest(latest) => {
                upcoming.retain(|_, request| !request.is_terminated());
                outcome = history.handle_probe(latest, source.now());
            }
            Event::Deadline if deadline == give_up => outcome = Err(history.truncated()),
            Event::Deadline => {
                history.probed_at = sequence(&history.newest);
                probe.set(latest(source, newest).fuse());
            }
        }
    }
}

/// The checkpoints that have been seen, and when to ask for the latest.
struct History {
    newest: VerifiedManifest,
    newest_at: Instant,
    digests: BTreeMap<u64, Hash>,
    /// The newest checkpoint when the last probe was made.
    probed_at: u64,
    next_probe: Instant,
}

impl History {
    fn new(start: &VerifiedManifest, is_latest: bool, now: Instant) -> Self {
        Self {
            newest: start.clone(),
            newest_at: now,
            digests: BTreeMap::from([(sequence(start), start.packet().implicit_digest())]),
            probed_at: sequence(start),
            next_probe: if is_latest { now + IDLE_CHECK } else { now },
        }
    }

    fn handle_probe(
        &mut self,
        latest: Result<VerifiedManifest, Error>,
        now: Instant,
    ) -> Result<(), Error> {
        self.next_probe = now + IDLE_CHECK;
        let has_advanced = sequence(&self.newest) > self.probed_at;
        match latest {
            Ok(latest) => self.accept(latest, now),
            Err(_) if has_advanced => Ok(()),
            Err(error) if error.fault() == Fault::Network => Err(self.truncated()),
            Err(error) => Err(error),
        }
    }

    fn accept(&mut self, checkpoint: VerifiedManifest, now: Instant) -> Result<(), Error> {
        let digest = checkpoint.packet().implicit_digest();
        let fork = || Fork(checkpoint.name().as_name().clone());
        let number = checkpoint.name().checkpoint().ok_or_else(fork)?;
        if *self.digests.entry(number).or_insert(digest) != digest {
            return Err(fork().into());
        }
        if self.digests.len() > REMEMBERED {
            self.digests.pop_first();
        }
        if number > sequence(&self.newest) {
            // Checkpoints that come this fast were signed long ago, and one jump passes them all.
            let is_behind = number - self.probed_at >= AHEAD;
            self.newest = checkpoint;
            self.newest_at = now;
            self.next_probe = if is_behind { now } else { now + IDLE_CHECK };
        }
        Ok(())
    }

    fn truncated(&self) -> Error {
        Error::Truncated(self.newest.name().as_name().clone())
    }
}

/// The latest checkpoint on offer of the stream whose newest known one is `known`.
async fn latest(
    source: &impl StreamSource,
    known: PublicationName,
) -> Result<VerifiedManifest, Error> {
    let timeout = source.timeout();
    let newest = source.open(known.prefix().clone(), Some(timeout)).await?;
    if newest.name().version() == known.version() {
        return Ok(newest);
    }
    let stream = PublicationName::new(known.prefix().clone(), known.version())?.as_name().clone();
    if newest.name().version() < known.version() {
        return source.open(stream, Some(timeout)).await;
    }
    // A later version is no fork for as long as this one is served beside it.
    let own = source.open(stream, Some(IDLE_CHECK.min(timeout))).await;
    let own = own.ok().filter(|own| own.name().checkpoint() >= known.checkpoint());
    own.ok_or_else(|| Fork(newest.name().as_name().clone()).into())
}

fn sequence(checkpoint: &VerifiedManifest) -> u64 {
    checkpoint.name().checkpoint().expect("only checkpoints are followed")
}
