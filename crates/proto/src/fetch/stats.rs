//! What a fetch has cost, and what held it back.

use std::fmt;
use std::ops::AddAssign;

use web_time::Instant;

/// What a fetch has cost so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct FetchStats {
    /// Segments that came from the network and were verified.
    pub segments_fetched: u64,
    /// Copies of segments that were refused.
    pub segments_rejected: u64,
    /// Times that a segment was asked for again.
    pub retransmissions: u64,
    /// Bytes of Interests.
    pub bytes_sent: u64,
    /// Bytes of Data and Nacks, and of content from repositories.
    pub bytes_received: u64,
    /// What the fetch spent most of its time waiting for.
    pub limit: Limit,
}

impl FetchStats {
    /// What has been spent since `earlier` was taken.
    #[must_use]
    pub fn since(self, earlier: Self) -> Self {
        Self {
            segments_fetched: self.segments_fetched - earlier.segments_fetched,
            segments_rejected: self.segments_rejected - earlier.segments_rejected,
            retransmissions: self.retransmissions - earlier.retransmissions,
            bytes_sent: self.bytes_sent.saturating_sub(earlier.bytes_sent),
            bytes_received: self.bytes_received.saturating_sub(earlier.bytes_received),
            limit: self.limit,
        }
    }
}

impl AddAssign for FetchStats {
    fn add_assign(&mut self, other: Self) {
        if other.segments_fetched > self.segments_fetched || self.limit == Limit::Nothing {
            self.limit = other.limit;
        }
        self.segments_fetched += other.segments_fetched;
        self.segments_rejected += other.segments_rejected;
        self.retransmissions += other.retransmissions;
        self.bytes_sent += other.bytes_sent;
        self.bytes_received += other.bytes_received;
    }
}

/// What keeps a fetch from going faster. It displays as the end of "limited by ...".
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Limit {
    /// Nothing was asked of the network.
    #[default]
    Nothing,
    /// The fetch was too short to reach the path's rate.
    RoundTrips,
    /// The rate at which the path and the source deliver.
    Bandwidth,
    /// Lost packets, which made the fetch slow down.
    Loss,
    /// No source was answering.
    Silence,
    /// The bound on memory, [`window`](super::FetchOptions::window).
    Window,
    /// The disk, pipe or program that takes the segments.
    Output,
    /// The rate that the caller allows.
    RateLimit,
}

impl Limit {
    const ALL: [Self; 8] = [
        Self::Nothing,
        Self::RoundTrips,
        Self::Bandwidth,
        Self::Loss,
        Self::Silence,
        Self::Window,
        Self::Output,
        Self::RateLimit,
    ];

    /// One word for scripts, such as `round-trips`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Nothing => "nothing",
            Self::RoundTrips => "round-trips",
            Self::Bandwidth => "bandwidth",
            Self::Loss => "loss",
            Self::Silence => "silence",
            Self::Window => "window",
            Self::Output => "output",
            Self::RateLimit => "rate-limit",
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Nothing => "nothing",
            Self::RoundTrips => "the round-trip time",
            Self::Bandwidth => "the speed of the path or the source",
            Self::Loss => "packet loss",
            Self::Silence => "a source that stopped answering",
            Self::Window => "the window",
            Self::Output => "the speed of the output",
            Self::RateLimit => "the rate limit",
        })
    }
}

/// Adds up the time that a fetch spends under each [`Limit`].
#[derive(Debug, Default)]
pub(super) struct LimitTimes {
    seconds: [f64; Limit::ALL.len()],
    current: Option<(Limit, Instant)>,
}

impl LimitTimes {
    pub(super) fn enter(&mut self, now: Instant, limit: Limit) {
        if let Some((previous, since)) = self.current.replace((limit, now))
            && previous != Limit::Nothing
        {
            self.seconds[previous as usize] += now.saturating_duration_since(since).as_secs_f64();
        }
    }

    pub(super) fn longest(&self) -> Limit {
        let mut longest = Limit::Nothing;
        for limit in Limit::ALL {
            if self.seconds[limit as usize] > self.seconds[longest as usize] {
                longest = limit;
            }
        }
        longest
    }
}
