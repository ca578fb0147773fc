//! The driver's clock, which stands still while the process is suspended.

use std::time::{Duration, Instant};

/// A deadline that is missed by more than this was slept through.
const MAX_LATENESS: Duration = Duration::from_millis(500);

/// Follows tokio's clock, less the time for which the driver was not run. Nobody was listening
/// then, so that time counts towards no timeout and no round trip.
#[derive(Debug, Default)]
pub(super) struct Clock {
    skipped: Duration,
    /// The latest time at which the clock will be read again.
    expected: Option<Instant>,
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
        now
    }

    /// Notes the next deadline, and returns it by tokio's clock.
    pub(super) fn expect(
        &mut self,
        now: Instant,
        deadline: Option<Instant>,
    ) -> Option<tokio::time::Instant> {
        self.expected = deadline.map(|deadline| deadline.max(now));
        Some((self.expected? + self.skipped).into())
    }
}
