//! Learning of a stream's checkpoints as they are signed.

use std::collections::BTreeMap;
use std::time::Duration;

use ndnseal_security::{Error::Fork, Fault, Hash, PublicationName, VerifiedManifest};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Instant, sleep_until};

use crate::{Client, Error};

/// Checkpoints asked for before they exist: enough for one each 100 ms over a round trip of 1.6 s.
const AHEAD: u64 = 16;
/// How long the next checkpoint is awaited before the producer is asked whether it is still there.
const IDLE_CHECK: Duration = Duration::from_secs(2);
/// Digests of past checkpoints kept, to recognise a producer that has gone back: about 3 MiB.
const REMEMBERED: usize = 1 << 16;

type Opening = JoinSet<Result<VerifiedManifest, Error>>;

/// Gives ever later checkpoints of one stream, and skips those that a later one has overtaken.
pub(super) struct Checkpoints {
    client: Client,
    newest: VerifiedManifest,
    newest_at: Instant,
    max_idle: Option<Duration>,
    digests: BTreeMap<u64, Hash>,
    /// Requests for the checkpoints after the newest, which the producer holds until it has them.
    upcoming: Opening,
    asked: BTreeMap<u64, AbortHandle>,
    /// The request for whichever is latest, and the newest checkpoint when that was last made.
    probe: Opening,
    probed_at: u64,
    next_probe: Instant,
}

impl Checkpoints {
    /// Those after `start`. Unless that `is_latest`, the first step is to catch up.
    pub(super) fn after(
        client: &Client,
        start: &VerifiedManifest,
        is_latest: bool,
        max_idle: Option<Duration>,
    ) -> Self {
        let now = Instant::now();
        Self {
            client: client.clone(),
            newest: start.clone(),
            newest_at: now,
            max_idle,
            digests: BTreeMap::from([(sequence(start), start.packet().implicit_digest())]),
            upcoming: JoinSet::new(),
            asked: BTreeMap::new(),
            probe: JoinSet::new(),
            probed_at: sequence(start),
            next_probe: if is_latest { now + IDLE_CHECK } else { now },
        }
    }

    pub(super) fn has_ended(&self) -> bool {
        self.newest.checkpoint().is_some_and(|checkpoint| checkpoint.end)
    }

    /// A checkpoint later than any so far. Cancel-safe.
    pub(super) async fn next(&mut self) -> Result<VerifiedManifest, Error> {
        let before = sequence(&self.newest);
        while sequence(&self.newest) == before {
            self.ask_ahead();
            let give_up = self.max_idle.and_then(|idle| self.newest_at.checked_add(idle));
            tokio::select! {
                biased;
                Some(opened) = self.upcoming.join_next() => {
                    // A refusal is left to the probe, which finds the same checkpoint or a later one.
                    if let Ok(Ok(checkpoint)) = opened {
                        self.accept(checkpoint)?;
                    }
                }
                Some(Ok(latest)) = self.probe.join_next() => self.handle_probe(latest)?,
                () = sleep_until(give_up.unwrap_or(self.next_probe)), if give_up.is_some() => {
                    return Err(self.truncated());
                }
                () = sleep_until(self.next_probe), if self.probe.is_empty() => self.start_probe(),
            }
        }
        Ok(self.newest.clone())
    }

    fn ask_ahead(&mut self) {
        let first = sequence(&self.newest).saturating_add(1);
        while let Some(overtaken) = self.asked.first_entry().filter(|entry| *entry.key() < first) {
            overtaken.remove().abort();
        }
        for sequence in first..first.saturating_add(AHEAD) {
            self.asked.entry(sequence).or_insert_with(|| {
                let client = self.client.clone();
                let name = self.newest.name().at_checkpoint(sequence);
                let open = async move { client.open_within(name.as_name(), Duration::MAX).await };
                self.upcoming.spawn(open)
            });
        }
    }

    fn start_probe(&mut self) {
        self.probed_at = sequence(&self.newest);
        self.probe.spawn(latest(self.client.clone(), self.newest.name().clone()));
    }

    fn handle_probe(&mut self, latest: Result<VerifiedManifest, Error>) -> Result<(), Error> {
        self.next_probe = Instant::now() + IDLE_CHECK;
        self.asked.retain(|_, request| !request.is_finished());
        let has_advanced = sequence(&self.newest) > self.probed_at;
        match latest {
            Ok(latest) => self.accept(latest),
            Err(_) if has_advanced => Ok(()),
            Err(error) if error.fault() == Fault::Network => Err(self.truncated()),
            Err(error) => Err(error),
        }
    }

    fn accept(&mut self, checkpoint: VerifiedManifest) -> Result<(), Error> {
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
            self.newest_at = Instant::now();
            self.next_probe = self.newest_at + if is_behind { Duration::ZERO } else { IDLE_CHECK };
        }
        Ok(())
    }

    fn truncated(&self) -> Error {
        Error::Truncated(self.newest.name().as_name().clone())
    }
}

/// The latest checkpoint on offer of the stream whose newest known one is `known`.
async fn latest(client: Client, known: PublicationName) -> Result<VerifiedManifest, Error> {
    let timeout = client.options().timeout;
    let newest = client.open_within(known.prefix(), timeout).await?;
    if newest.name().version() == known.version() {
        return Ok(newest);
    }
    let stream = PublicationName::new(known.prefix().clone(), known.version())?;
    if newest.name().version() < known.version() {
        return client.open_within(stream.as_name(), timeout).await;
    }
    // A later version is no fork for as long as this one is served beside it.
    let own = client.open_within(stream.as_name(), IDLE_CHECK.min(timeout)).await;
    let own = own.ok().filter(|own| own.name().checkpoint() >= known.checkpoint());
    own.ok_or_else(|| Fork(newest.name().as_name().clone()).into())
}

fn sequence(checkpoint: &VerifiedManifest) -> u64 {
    checkpoint.name().checkpoint().expect("only checkpoints are followed")
}
