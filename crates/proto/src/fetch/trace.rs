//! Samples of how each source is doing, for those who want to see why a fetch is slow.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

/// Is told ten times a second, while a client fetches, how each source is doing.
///
/// ```
/// use ndnseal_proto::fetch::Trace;
///
/// let trace = Trace::new(|sample| println!("{:?}: {} lost", sample.time, sample.losses));
/// ```
#[derive(Clone)]
pub struct Trace(Arc<Mutex<Observer>>);

type Observer = dyn FnMut(&Sample) + Send;

impl Trace {
    /// `observe` is called on the client's task, so it should not block.
    pub fn new(observe: impl FnMut(&Sample) + Send + 'static) -> Self {
        Self(Arc::new(Mutex::new(observe)))
    }

    /// Hands the observer one sample.
    pub fn record(&self, sample: &Sample) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)(sample);
    }
}

impl fmt::Debug for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Trace").finish_non_exhaustive()
    }
}

/// The state of one source at one time. The counts are for the `interval` that ends then.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sample {
    /// Since the client's first fetch began.
    pub time: Duration,
    /// Since the sample before.
    pub interval: Duration,
    /// The position of the source among the client's URIs, or among its faces and then its other sources.
    pub source: usize,
    /// What the congestion controller is doing, in one word.
    pub phase: &'static str,
    /// Bytes of segments that were answered.
    pub bytes: u64,
    /// Bytes a second that are being asked for, if Interests are paced.
    pub pacing_rate: Option<u64>,
    /// Bytes that may be outstanding.
    pub window: u64,
    /// Bytes that are outstanding.
    pub in_flight: u64,
    /// The typical round trip, which answers from a near cache hardly move.
    pub rtt: Duration,
    /// The slowest recent round trip, by which late answers are judged.
    pub slowest_rtt: Duration,
    /// Answers that came much sooner than is typical, as from a cache.
    pub near_answers: u64,
    /// Interests that were given up for lost, or refused for congestion.
    pub losses: u64,
    /// Silences that lasted a whole timeout.
    pub timeouts: u64,
    /// Answers with a congestion mark.
    pub marks: u64,
}
