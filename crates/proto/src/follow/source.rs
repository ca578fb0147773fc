//! What a follower needs from the world.

use std::ops::Range;
use std::time::Duration;

use ndnseal_packet::Name;
use ndnseal_security::{VerifiedManifest, VerifiedSegment};

use crate::fetch::FetchStats;
use crate::{Error, Instant};

/// A consumer's sources behind its trust policy, and its clock.
pub trait StreamSource {
    /// A fetch that is under way.
    type Segments: OrderedSegments;

    /// The manifest of `name`, if the policy accepts it. With a `wait`, it waits for that long even
    /// while there is no route, as when a producer is restarting.
    fn open(
        &self,
        name: Name,
        wait: Option<Duration>,
    ) -> impl Future<Output = Result<VerifiedManifest, Error>>;

    /// Starts to fetch `segments` at once.
    fn fetch_in_order(&self, manifest: &VerifiedManifest, segments: Range<u64>) -> Self::Segments;

    /// How long the user is willing to wait with no progress.
    fn timeout(&self) -> Duration;

    /// Ends after `duration`.
    fn sleep(&self, duration: Duration) -> impl Future<Output = ()>;

    /// A clock that never goes back.
    fn now(&self) -> Instant;
}

/// Consecutive segments, as they arrive.
pub trait OrderedSegments {
    /// The next ones, or `None` after the last.
    fn next_run(&mut self) -> impl Future<Output = Result<Option<Vec<VerifiedSegment>>, Error>>;

    /// What they have cost so far.
    fn stats(&self) -> FetchStats;
}

/// Where a stream's verified bytes go.
pub trait StreamOutput {
    /// Why writing or following failed.
    type Error: From<Error>;

    /// Writes `bytes`, and lets a reader see them.
    fn write(&mut self, bytes: &[u8]) -> impl Future<Output = Result<(), Self::Error>>;
}
