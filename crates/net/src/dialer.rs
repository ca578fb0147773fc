//! Connecting to a forwarder, again and again until it works.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::time::sleep;

use crate::{FaceUri, Transport};

/// Reconnection starts quickly, for a forwarder that restarts, and slows to one try a second.
const FIRST_BACKOFF: Duration = Duration::from_millis(20);
const FLAPPING_BACKOFF: Duration = Duration::from_millis(250);
const MAX_BACKOFF: Duration = Duration::from_secs(1);

/// Attempts to connect, with growing pauses between them.
pub(crate) struct Dialer {
    uri: FaceUri,
    pause: Duration,
    breaks: usize,
    attempt: Option<Pin<Box<dyn Future<Output = io::Result<Transport>> + Send + Sync>>>,
}

impl Dialer {
    /// Makes its first attempt at once.
    pub(crate) fn new(uri: FaceUri) -> Self {
        Self { uri, pause: Duration::ZERO, breaks: 0, attempt: None }
    }

    /// For when a connection that `lasted` so long has broken, as `breaks` have by now.
    pub(crate) fn after_break(uri: FaceUri, lasted: Duration, breaks: usize) -> Self {
        // A peer that accepts and closes at once, as a full one does, must not be hammered.
        let pause = if lasted < FLAPPING_BACKOFF { FLAPPING_BACKOFF } else { FIRST_BACKOFF };
        Self { uri, pause, breaks, attempt: None }
    }

    /// The outcome of one attempt. Polling again starts the next.
    pub(crate) fn poll_attempt(&mut self, cx: &mut Context) -> Poll<io::Result<Transport>> {
        let attempt = self
            .attempt
            .get_or_insert_with(|| Box::pin(attempt(self.uri.clone(), self.pause, self.breaks)));
        let outcome = ready!(attempt.as_mut().poll(cx));
        self.attempt = None;
        self.pause = (self.pause * 2).clamp(FIRST_BACKOFF, MAX_BACKOFF);
        Poll::Ready(outcome)
    }
}

async fn attempt(uri: FaceUri, pause: Duration, breaks: usize) -> io::Result<Transport> {
    if !pause.is_zero() {
        sleep(pause).await;
    }
    Transport::connect(&uri, breaks).await
}
