//! Connecting to several sources, of which any one is enough.

use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use ndnseal_net::{Face, FaceUri};
use ndnseal_security::Trust;
use tokio::time::{Instant, timeout_at};

use super::{Client, ConsumerOptions};
use crate::Error;

/// Enough for a server that was started a moment ago, and still prompt when nothing is there.
const STARTUP_GRACE: Duration = Duration::from_secs(1);

impl Client {
    /// A client of the forwarders at `uris`, as soon as one of them is connected.
    ///
    /// The others delay nothing. They are tried again for as long as the client lives, and are used
    /// once they answer. It is an error if all have failed after a second.
    pub async fn connect_any(
        uris: &[FaceUri],
        trust: Trust,
        options: ConsumerOptions,
    ) -> Result<Self, Error> {
        let mut faces: Vec<_> = uris.iter().map(Face::connect_later).collect();
        let any_is_up = |faces: &[Face]| faces.is_empty() || faces.iter().any(Face::is_connected);
        let all_failed = |faces: &[Face]| faces.iter().all(|face| face.connect_error().is_some());
        let _ = timeout_at(Instant::now() + STARTUP_GRACE, run_until(&mut faces, any_is_up)).await;
        run_until(&mut faces, |faces| any_is_up(faces) || all_failed(faces)).await;

        let mut errors: Vec<_> = faces.iter().filter_map(Face::connect_error).collect();
        let fatal = errors.pop_if(|_| !any_is_up(&faces));
        for error in errors {
            tracing::warn!("{error}");
        }
        match fatal {
            Some(error) => Err(error.into()),
            None => Self::new(faces, trust, options),
        }
    }
}

/// Lets the faces connect until `is_done`. They have asked for nothing, so what comes is dropped.
async fn run_until(faces: &mut [Face], is_done: impl Fn(&[Face]) -> bool) {
    poll_fn(|cx| {
        for face in &mut *faces {
            while !face.is_connected() && face.poll_event(cx, &mut Vec::new()).is_ready() {}
        }
        if is_done(faces) { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
}
