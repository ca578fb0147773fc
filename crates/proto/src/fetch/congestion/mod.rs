//! Congestion control: how many bytes of answers may be outstanding, and how fast to ask.

mod cubic;
mod estimates;
mod model;

use std::fmt::{self, Debug};
use std::str::FromStr;
use std::time::Duration;

use web_time::Instant;

use self::cubic::Cubic;
use self::model::Model;
use super::stats::Limit;

/// A segment of the default size, with its name and proof.
pub(super) const SEGMENT: usize = 8500;
/// RFC 6928's ten packets.
const INITIAL_WINDOW: usize = 10 * SEGMENT;

/// The congestion controllers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Congestion {
    /// Measures the path's rate and round trip, and paces Interests to fit. Random loss does not
    /// slow it.
    #[default]
    Model,
    /// CUBIC (RFC 9438), which slows down at every loss and congestion mark.
    Cubic,
}

impl Congestion {
    pub(super) fn controller(self) -> Box<dyn Controller> {
        match self {
            Self::Model => Box::<Model>::default(),
            Self::Cubic => Box::<Cubic>::default(),
        }
    }
}

impl fmt::Display for Congestion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Model => "model",
            Self::Cubic => "cubic",
        })
    }
}

impl FromStr for Congestion {
    type Err = UnknownCongestion;

    fn from_str(text: &str) -> Result<Self, UnknownCongestion> {
        let is_named = |known: &Self| known.to_string().eq_ignore_ascii_case(text);
        [Self::Model, Self::Cubic].into_iter().find(is_named).ok_or(UnknownCongestion)
    }
}

/// The text names no [`Congestion`] controller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the congestion controller must be model or cubic")]
#[non_exhaustive]
pub struct UnknownCongestion;

/// Sets the pace for one source. It knows nothing of names or retransmission.
pub(super) trait Controller: Debug + Send {
    fn on_answer(&mut self, now: Instant, answer: &Answer);

    /// An Interest for so many `bytes`, sent at `sent`, was lost or refused for congestion.
    fn on_loss(&mut self, now: Instant, sent: Instant, bytes: usize);

    /// All that was in flight has been lost, in a silence of a whole timeout.
    fn on_blackout(&mut self, now: Instant);

    /// In bytes, and at least one segment.
    fn window(&self) -> usize;

    /// In bytes of answers a second, or `None` to send as the window opens. `rtt` is the best guess
    /// there is before any answer, and may be zero.
    fn pacing_rate(&self, rtt: Duration) -> Option<f64>;

    /// What holds the controller back.
    fn limit(&self) -> Limit;

    /// One word for traces.
    fn phase(&self) -> &'static str;
}

/// What a controller learns from one answer.
#[derive(Clone, Copy, Debug)]
pub(super) struct Answer {
    pub(super) sent: Instant,
    pub(super) bytes: usize,
    /// `None` if the segment was asked for more than once (Karn's rule).
    pub(super) rtt: Option<Duration>,
    /// The bytes a second that were delivered while this answer was awaited.
    pub(super) rate: Option<f64>,
    /// Whether the path had room that nobody wanted, so that `rate` may understate it.
    pub(super) is_underused: bool,
    /// The bytes that were outstanding, these included.
    pub(super) in_flight: usize,
    pub(super) is_marked: bool,
}
