//! tokio's clock, as the state machines use it.

use std::pin::Pin;
use std::time::{Duration, Instant};

use ndnseal_proto::source::Timer;

/// A deadline that is missed by more than this was slept through.
const MAX_LATENESS: Duration = Duration::from_millis(500);

/// Follows tokio's clock, less the time for which the driver was not run. Nobody was listening
/// then, so that time counts towards no timeout and no round trip.
#[derive(Debug)]
pub(super) struct Clock {
    last: Instant,
    skipped: Duration,
    /// The latest time at which the clock will be read again.
    expected: Option<Instant>,
}

impl Default for Clock {
    fn default() -> Self {
        Self { last: Instant::now(), skipped: Duration::ZERO, expected: None }
    }
}

impl Clock {
    pub(super) fn now(&mut self) -> Instant {
        let mut now = tokio::time::Instant::now().into_std() - self.skipped;
        if let Some(expected) = self.expected
            && now > expected + MAX_LATENESS
        {
            self.skipped += now - expected;
            now = expected;
        }
        self.expected = self.expected.map(|expected| expected.max(now));
        self.last = now;
        now
    }

    /// What [`now`](Self::now) last returned.
    pub(super) fn last(&self) -> Instant {
        self.last
    }

    /// Notes the next deadline, and returns it by tokio's clock.
    pub(super) fn expect(&mut self, deadline: Option<Instant>) -> Option<tokio::time::Instant> {
        self.expected = deadline.map(|deadline| deadline.max(self.last));
        Some((self.expected? + self.skipped).into())
    }
}

#[derive(Debug)]
pub(super) struct TokioTimer;

impl Timer for TokioTimer {
    fn now(&self) -> Instant {
        tokio::time::Instant::now().into_std()
    }

    fn sleep(&self, duration: Duration) -> Pin<Box<dyn Future<Output = ()> + Send>> {
        Box::pin(tokio::time::sleep(duration))
    }
}
