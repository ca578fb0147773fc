//! What a reader's driver needs of whatever fetches the segments.

use ndnseal_security::VerifiedManifest;

use super::request::FetchRequest;
use super::stats::FetchStats;
use super::trace::Sample;

/// Runs any number of fetches under one bound on memory: the [`Engine`](super::Engine) by
/// Interests, and the [`RangeScheduler`](super::RangeScheduler) by ranges.
pub trait Scheduler {
    /// Begins a fetch that wants nothing yet.
    fn start(&mut self, manifest: &VerifiedManifest) -> FetchId;

    /// What one fetch wants and has. It must not have finished.
    fn request_mut(&mut self, id: FetchId) -> &mut FetchRequest;

    /// What one fetch has cost so far.
    fn stats(&self, id: FetchId) -> FetchStats;

    /// Stops fetching all that one fetch wants.
    fn cancel(&mut self, id: FetchId);

    /// Ends a fetch, and frees its share of the window.
    fn finish(&mut self, id: FetchId);

    /// Whether some fetch would ask for more if segments were released.
    fn is_short_of_memory(&self) -> bool;

    /// Whether any fetch is waiting for a source.
    fn is_active(&self) -> bool;

    /// The state of each source, and its counts since the last call.
    fn take_samples(&mut self) -> Vec<Sample>;
}

/// Names a fetch from [`Scheduler::start`] until [`Scheduler::finish`].
#[derive(Clone, Copy, Debug)]
pub struct FetchId {
    pub(super) transfer: u64,
    pub(super) serial: u64,
}
