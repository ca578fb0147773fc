//! One name opened through all sources at once, and the choice among their answers.

use std::time::{Duration, Instant};

use ndnseal_packet::{Frame, Interest, Name};
use ndnseal_security::{Certificate, Fault, VerifiedManifest};

use super::opener::{Opener, Query};
use crate::Error;

/// Once one source has a manifest, the others get this long to offer a newer version.
const NEWER_VERSION_GRACE: Duration = Duration::from_millis(250);

#[derive(Debug)]
pub(crate) struct Opening {
    requested: Name,
    /// One for each source, until it has an outcome.
    openers: Vec<Option<Opener>>,
    best: Option<Result<VerifiedManifest, Error>>,
    settle_by: Option<Instant>,
}

impl Opening {
    pub(crate) fn new(
        now: Instant,
        query: &Query,
        sources: usize,
        rng: &mut fastrand::Rng,
    ) -> Result<Self, Error> {
        let mut openers = Vec::new();
        for _ in 0..sources {
            openers.push(Some(Opener::new(now, query.clone(), rng.u64(..))?));
        }
        Ok(Self { requested: query.name.clone(), openers, best: None, settle_by: None })
    }

    pub(crate) fn poll_transmit(&mut self, send: &mut impl FnMut(usize, Interest)) {
        for (source, opener) in self.openers.iter_mut().enumerate() {
            let Some(opener) = opener else { continue };
            for interest in opener.poll_transmit() {
                send(source, interest);
            }
        }
    }

    pub(crate) fn poll_timeout(&self) -> Option<Instant> {
        self.openers.iter().flatten().map(Opener::poll_timeout).chain(self.settle_by).min()
    }

    /// The newest manifest, or else the most telling error, once there is no more to wait for.
    pub(crate) fn poll_outcome(&mut self, now: Instant) -> Option<Result<VerifiedManifest, Error>> {
        let is_settled = self.settle_by.is_some_and(|at| at <= now);
        let is_over = is_settled || self.openers.iter().all(Option::is_none);
        self.best.take_if(|_| is_over)
    }

    pub(crate) fn handle_frame(&mut self, now: Instant, source: usize, frame: &Frame) {
        if let Some(opener) = &mut self.openers[source]
            && let Some(outcome) = opener.handle_frame(now, frame).transpose()
        {
            self.conclude(now, source, outcome);
        }
    }

    /// Supplies certificates that need not be fetched.
    pub(crate) fn offer(&mut self, certificates: &[Certificate]) {
        for opener in self.openers.iter_mut().flatten() {
            opener.offer(certificates);
        }
    }

    pub(crate) fn handle_timeout(&mut self, now: Instant) {
        for source in 0..self.openers.len() {
            if let Some(opener) = &mut self.openers[source]
                && let Err(error) = opener.handle_timeout(now)
            {
                self.conclude(now, source, Err(error));
            }
        }
    }

    fn conclude(&mut self, now: Instant, source: usize, outcome: Result<VerifiedManifest, Error>) {
        self.openers[source] = None;
        if let Ok(manifest) = &outcome {
            let is_exact = *manifest.name().as_name() == self.requested;
            let grace = if is_exact { Duration::ZERO } else { NEWER_VERSION_GRACE };
            self.settle_by.get_or_insert(now + grace);
        }
        if self.best.as_ref().is_none_or(|best| Merit::of(best) <= Merit::of(&outcome)) {
            self.best = Some(outcome);
        }
    }
}

/// Outcomes, from the worst to the best.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Merit {
    Silence,
    Refusal,
    Manifest { version: u64, checkpoint: Option<u64> },
}

impl Merit {
    fn of(outcome: &Result<VerifiedManifest, Error>) -> Self {
        match outcome {
            Ok(manifest) => {
                let name = manifest.name();
                Self::Manifest { version: name.version(), checkpoint: name.checkpoint() }
            }
            Err(error) if error.fault() == Fault::Network => Self::Silence,
            Err(_) => Self::Refusal,
        }
    }
}
