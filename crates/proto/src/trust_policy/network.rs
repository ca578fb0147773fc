//! What the policy needs from the world.

use std::time::Duration;

use ndnseal_packet::Name;
use ndnseal_security::{PublicationName, Timestamp, VerifiedManifest};

use crate::source::ResolveRequest;
use crate::{Error, Instant};

/// All of a consumer's sources together, and its clocks. No answer gets any trust.
pub trait Network {
    /// The highest version that any source has and that verifies under the request's trust.
    fn resolve(
        &self,
        request: ResolveRequest,
    ) -> impl Future<Output = Result<VerifiedManifest, Error>>;

    /// Asks every source at once, and succeeds as soon as one has some version of `prefix`.
    fn check_offered(
        &self,
        prefix: &Name,
        timeout: Duration,
    ) -> impl Future<Output = Result<(), Error>>;

    /// The versions that the sources say they have under `prefix`, by name and then from the lowest.
    fn catalog(&self, prefix: &Name) -> impl Future<Output = Result<Vec<PublicationName>, Error>>;

    /// As [`catalog`](Self::catalog), for the versions of `name` alone.
    fn versions(&self, name: &Name) -> impl Future<Output = Result<Vec<PublicationName>, Error>>;

    /// The whole content of a small publication.
    fn read(&self, manifest: &VerifiedManifest) -> impl Future<Output = Result<Vec<u8>, Error>>;

    /// How many sources there are.
    fn source_count(&self) -> usize;

    /// How long the user is willing to wait with no progress.
    fn timeout(&self) -> Duration;

    /// Ends after `duration`.
    fn sleep(&self, duration: Duration) -> impl Future<Output = ()>;

    /// A clock that never goes back.
    fn now(&self) -> Instant;

    /// The date and time.
    fn time(&self) -> Timestamp;
}
