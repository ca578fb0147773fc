//! The engine with one fetch, for programs that bring their own sockets and clock.

use std::fmt;

use ndnseal_packet::{Frame, Interest};
use ndnseal_security::{VerifiedManifest, VerifiedSegment};
use web_time::Instant;

use super::engine::{Engine, FetchOptions};
use super::scheduler::{FetchId, Scheduler};
use super::stats::FetchStats;
use crate::Error;

/// Fetches a set of segments from any number of sources, and verifies each on arrival.
///
/// It is a state machine: the caller supplies frames and the time through `handle_*`, and takes
/// Interests and verified segments from `poll_*`. Sources are numbered from 0.
pub struct Fetcher {
    engine: Engine,
    id: FetchId,
    /// Bytes of frames that were about no segment.
    stray_bytes: u64,
}

impl Fetcher {
    /// A fetcher of the segments of `manifest` from `sources` sources. `seed` should be random.
    pub fn new(
        manifest: &VerifiedManifest,
        sources: usize,
        options: &FetchOptions,
        seed: u64,
    ) -> Self {
        let mut engine = Engine::new(sources, options, seed);
        let id = engine.start(manifest);
        // The caller may need a whole window of segments before it can release one.
        engine.request_mut(id).is_reader_waiting = true;
        Self { engine, id, stray_bytes: 0 }
    }

    /// Adds segments to fetch, in this order. Numbers past the end are skipped.
    pub fn want(&mut self, segments: impl Iterator<Item = u64> + Send + 'static) {
        self.engine.request_mut(self.id).want(Box::new(segments));
    }

    /// Stops fetching all that is wanted.
    pub fn cancel(&mut self) {
        self.engine.cancel(self.id);
    }

    /// Says that `count` verified segments have been dealt with.
    ///
    /// Until then they count against the window, so a slow disk slows the requests.
    pub fn release(&mut self, count: usize) {
        self.engine.request_mut(self.id).release(count);
    }

    /// The totals so far.
    pub fn stats(&self) -> FetchStats {
        let mut stats = self.engine.stats(self.id);
        stats.bytes_received += self.stray_bytes;
        stats
    }

    /// The segments verified since the last call, in order of arrival.
    pub fn poll_verified(&mut self) -> Vec<VerifiedSegment> {
        self.engine.request_mut(self.id).take_verified()
    }

    /// Hands `send` each Interest that may go now, with the number of its source.
    pub fn poll_transmit(&mut self, now: Instant, mut send: impl FnMut(usize, Interest)) {
        self.engine.poll_transmit(now, &mut send);
    }

    /// When [`handle_timeout`](Self::handle_timeout) and `poll_transmit` are next due.
    pub fn poll_timeout(&self, now: Instant) -> Option<Instant> {
        self.engine.poll_timeout(now)
    }

    /// Finds losses, and gives up if nothing has been verified for the whole timeout.
    pub fn handle_timeout(&mut self, now: Instant) -> Result<(), Error> {
        self.engine.handle_timeout(now);
        self.outcome()
    }

    /// Notes whether the connection to `source` is up. Each starts up.
    pub fn handle_connection(&mut self, source: usize, connected: bool) {
        self.engine.handle_connection(source, connected);
    }

    /// Takes in what came from `source`, and verifies the segments among it.
    pub fn handle_frames(
        &mut self,
        now: Instant,
        source: usize,
        frames: impl IntoIterator<Item = Frame>,
    ) -> Result<(), Error> {
        for frame in self.engine.handle_frames(now, source, frames) {
            self.stray_bytes += frame.payload().len() as u64;
        }
        self.outcome()
    }

    fn outcome(&mut self) -> Result<(), Error> {
        self.engine.request_mut(self.id).take_failure().map_or(Ok(()), Err)
    }
}

impl fmt::Debug for Fetcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fetcher").field("stats", &self.stats()).finish_non_exhaustive()
    }
}
