//! How many requests one server gets at once, and the pauses that it asks for or needs.

use std::sync::Mutex;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until, timeout};

use super::error::WebError;
use super::locked;

/// Requests that await an answer at once: as many as a directory of small files keeps busy.
const MAX_LIMIT: usize = 64;
/// The limit after a server first says that it is busy. It halves while that goes on.
const FIRST_LOWERED_LIMIT: usize = 4;
/// After a failure nothing is asked for this long, doubling while failures go on.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const MAX_PAUSE: Duration = Duration::from_millis(1600);
/// A longer wait is taken for a mistake, so that a mirror that runs for ever recovers.
const MAX_ASKED_PAUSE: Duration = Duration::from_secs(3600);
/// A request that has had no turn for this long goes anyway, since nobody may be polling the others.
const MAX_QUEUED: Duration = Duration::from_secs(5);

/// The limit halves when the server is busy, and grows by one for each round of answers.
pub(super) struct Throttle {
    state: Mutex<ThrottleState>,
    freed: Notify,
    retry_for: Duration,
}

struct ThrottleState {
    limit: usize,
    pending: usize,
    /// Answers since the limit last changed.
    answers: usize,
    last_answer: Option<Instant>,
    pause: Option<Pause>,
}

/// Until it ends, nothing is sent.
struct Pause {
    until: Instant,
    backoff: Duration,
    cause: WebError,
}

/// The right to have one request await its answer.
pub(super) struct Permit<'a>(&'a Throttle);

impl Throttle {
    /// Requests sit out pauses until the server has answered none for `retry_for`.
    pub(super) fn new(retry_for: Duration) -> Self {
        let state = ThrottleState {
            limit: MAX_LIMIT,
            pending: 0,
            answers: 0,
            last_answer: None,
            pause: None,
        };
        Self { state: Mutex::new(state), freed: Notify::new(), retry_for }
    }

    pub(super) fn limit(&self) -> usize {
        locked(&self.state).limit
    }

    pub(super) fn pending(&self) -> usize {
        locked(&self.state).pending
    }

    pub(super) fn has_had_answer(&self) -> bool {
        locked(&self.state).last_answer.is_some()
    }

    /// Waits for the turn of a request that was first made at `began`. If a pause lasts too long,
    /// it fails at once with the cause.
    pub(super) async fn admit(&self, began: Instant) -> Result<Permit<'_>, WebError> {
        let mut is_overdue = false;
        loop {
            let freed = self.freed.notified();
            let paused_until = {
                let mut state = locked(&self.state);
                let deadline = began.max(state.last_answer.unwrap_or(began)) + self.retry_for;
                match state.pause.as_ref().filter(|pause| Instant::now() < pause.until) {
                    Some(pause) if pause.until > deadline => return Err(pause.cause.clone()),
                    Some(pause) => Some(pause.until),
                    None if is_overdue || state.pending < state.limit => {
                        state.pending += 1;
                        return Ok(Permit(self));
                    }
                    None => None,
                }
            };
            match paused_until {
                Some(until) => sleep_until(until).await,
                None => is_overdue = timeout(MAX_QUEUED, freed).await.is_err(),
            }
        }
    }

    pub(super) fn on_answer(&self) {
        let now = Instant::now();
        let mut state = locked(&self.state);
        state.last_answer = Some(now);
        state.pause.take_if(|pause| pause.until <= now);
        state.answers += 1;
        if state.answers >= state.limit {
            (state.limit, state.answers) = (MAX_LIMIT.min(state.limit + 1), 0);
        }
    }

    /// Sends nothing for `at_least`, or for longer if failures go on.
    pub(super) fn pause(&self, cause: WebError, at_least: Duration) {
        let now = Instant::now();
        let mut state = locked(&self.state);
        // Requests that fail together count once.
        let is_new = state.pause.as_ref().is_none_or(|last| last.until <= now);
        if is_new && matches!(cause, WebError::Busy { .. }) {
            (state.limit, state.answers) = ((state.limit / 2).clamp(1, FIRST_LOWERED_LIMIT), 0);
        }
        let backoff = match &state.pause {
            None => FIRST_PAUSE,
            Some(last) if is_new => MAX_PAUSE.min(last.backoff * 2),
            Some(last) => last.backoff,
        };
        let until = now + backoff.max(at_least.min(MAX_ASKED_PAUSE));
        if state.pause.as_ref().is_none_or(|last| last.until < until) {
            state.pause = Some(Pause { until, backoff, cause });
        }
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        locked(&self.0.state).pending -= 1;
        self.0.freed.notify_waiters();
    }
}
