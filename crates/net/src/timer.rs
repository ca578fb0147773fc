//! A timer for a deadline that keeps moving.

use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::task::coop;
use tokio::time::{Instant, Sleep, sleep_until};

/// The timer is reset only for an earlier deadline, so it may fire early and costs little to poll.
#[derive(Debug, Default)]
pub(crate) struct Timer(Option<Pin<Box<Sleep>>>);

impl Timer {
    /// Has `cx` woken no later than `deadline`. Ready if the caller should look at the time again.
    pub(crate) fn poll_by(&mut self, cx: &mut Context, deadline: Instant) -> Poll<()> {
        let sleep = self.0.get_or_insert_with(|| Box::pin(sleep_until(deadline)));
        if sleep.is_elapsed() || deadline < sleep.deadline() {
            sleep.as_mut().reset(deadline);
        }
        // A timer that counted against the task's budget would starve the reads that follow it.
        Pin::new(&mut coop::unconstrained(sleep.as_mut())).poll(cx)
    }
}
