//! Fetching a forwarder's status report.

use std::time::Duration;

use ndnseal_forwarder::management::status_name;
use ndnseal_packet::Interest;

use crate::{Error, Face, Status};

/// A local forwarder answers in milliseconds.
const ANSWER_WITHIN: Duration = Duration::from_secs(3);

/// 128 MB, above the report of a forwarder whose every table is full.
const MAX_SEGMENTS: u64 = 16_000;

impl Face {
    /// Asks an ndnseal forwarder on this host for its faces, routes and counters.
    pub async fn status(&mut self) -> Result<Status, Error> {
        self.fetch_status().await.ok_or_else(|| Error::NoStatus { face: self.to_string() })
    }

    async fn fetch_status(&mut self) -> Option<Status> {
        let interest = |name| Interest::builder(name).lifetime(ANSWER_WITHIN);
        let latest = interest(status_name()).can_be_prefix().must_be_fresh().build();
        let first = self.express(latest).await.ok()?;
        let (version, _) = first.name().split_last()?;
        let mut json = first.content().to_vec();
        for segment in 1..=first.final_segment().filter(|&last| last < MAX_SEGMENTS)? {
            let next = interest(version.with_segment(segment)).build();
            json.extend(self.express(next).await.ok()?.content());
        }
        serde_json::from_slice(&json).ok()
    }
}
