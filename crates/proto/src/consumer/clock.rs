//! The runtime's clock, as the state machines use it.

use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::Runtime;
use crate::Instant;

/// A deadline that is missed by more than this was slept through.
const MAX_LATENESS: Duration = Duration::from_millis(500);

/// Follows the runtime's clock, less the time for which the driver was not run. Nobody was listening
/// then, so that time counts towards no timeout and no round trip.
pub(super) struct Clock {
    runtime: Arc<dyn Runtime>,
    last: Instant,
    skipped: Duration,
    /// The latest time at which the clock will be read again.
    expected: Option<Instant>,
    /// The running timer, and when it ends by the runtime's clock.
    alarm: Option<(Instant, BoxFuture<'static, ()>)>,
}

impl Clock {
    pub(super) fn new(runtime: Arc<dyn Runtime>) -> Self {
        Self { last: runtime.now(), runtime, skipped: Duration::ZERO, expected: None, alarm: None }
    }

    pub(super) fn now(&mut self) -> Instant {
        let mut now = self.runtime.now() - self.skipped;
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

    /// Notes the next deadline.
    pub(super) fn expect(&mut self, deadline: Option<Instant>) {
        self.expected = deadline.map(|deadline| deadline.max(self.last));
    }

    /// Ready at that deadline, or sooner: a timer that runs is kept unless it would be late.
    pub(super) fn poll_alarm(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let Some(due) = self.expected.map(|it| it + self.skipped) else {
            self.stop_alarm();
            return Poll::Pending;
        };
        self.alarm.take_if(|(ends, _)| *ends > due);
        let (_, timer) = self.alarm.get_or_insert_with(|| {
            (due, self.runtime.sleep(due.saturating_duration_since(self.runtime.now())))
        });
        ready!(timer.poll_unpin(cx));
        self.stop_alarm();
        Poll::Ready(())
    }

    /// A timer cannot outlive the runtime in which it was started.
    pub(super) fn stop_alarm(&mut self) {
        self.alarm = None;
    }
}
