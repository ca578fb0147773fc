//! Congestion control: how many bytes of answers may be outstanding, and how fast to ask.

mod cubic;

use std::fmt::Debug;
use std::time::{Duration, Instant};

pub(super) use cubic::Cubic;

/// A segment of the default size, with its name and proof.
pub(super) const SEGMENT: usize = 8500;
/// RFC 6928's ten packets.
const INITIAL_WINDOW: usize = 10 * SEGMENT;

/// Sets the pace for one source. It knows nothing of names or retransmission.
pub(super) trait Controller: Debug + Send {
    fn on_answer(&mut self, now: Instant, answer: &Answer);

    /// An Interest sent at `sent` was lost, or refused for congestion.
    fn on_loss(&mut self, now: Instant, sent: Instant);

    /// All that was in flight has been lost, in a silence of a whole timeout.
    fn on_blackout(&mut self, now: Instant);

    /// In bytes. One Interest may always be outstanding.
    fn window(&self) -> usize;
}

/// What a controller learns from one answer.
#[derive(Clone, Copy, Debug)]
pub(super) struct Answer {
    pub(super) sent: Instant,
    pub(super) bytes: usize,
    /// `None` if the segment was asked for more than once (Karn's rule).
    pub(super) rtt: Option<Duration>,
    /// The bytes that were outstanding, these included.
    pub(super) in_flight: usize,
    pub(super) is_marked: bool,
}
