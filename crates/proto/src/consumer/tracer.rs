//! Decides when the sources are sampled for a [`Trace`].

use std::time::Duration;

use crate::Instant;
use crate::fetch::{Sample, Trace};

const INTERVAL: Duration = Duration::from_millis(100);

#[derive(Debug)]
pub(super) struct Tracer {
    trace: Trace,
    origin: Option<Instant>,
    /// When the present interval began. There is none while nothing is being fetched.
    since: Option<Instant>,
}

impl Tracer {
    pub(super) fn new(trace: Trace) -> Self {
        Self { trace, origin: None, since: None }
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        Some(self.since? + INTERVAL)
    }

    /// Takes samples if an interval is over, or the fetching is.
    pub(super) fn update(
        &mut self,
        now: Instant,
        is_active: bool,
        take: impl FnOnce() -> Vec<Sample>,
    ) {
        if let Some(since) = self.since.take_if(|since| now >= *since + INTERVAL || !is_active) {
            let origin = *self.origin.get_or_insert(since);
            for mut sample in take() {
                sample.time = now - origin;
                sample.interval = now - since;
                self.trace.record(&sample);
            }
        }
        if is_active {
            self.since.get_or_insert(now);
        }
    }
}
