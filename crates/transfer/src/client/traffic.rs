//! All that a client has sent and received.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// The packets of all a [`Client`](crate::Client)'s opens and fetches, without link headers.
///
/// [`FetchStats`](crate::FetchStats) counts segments. This also counts discovery, manifests, cap
/// pages, certificates and revocation lists, which can outweigh the segments of a small fetch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Traffic {
    /// Bytes of Interests.
    pub bytes_sent: u64,
    /// Bytes of Data and Nacks.
    pub bytes_received: u64,
}

/// The driver adds to it, and the client reads it.
#[derive(Clone, Debug, Default)]
pub(super) struct TrafficCounter(Arc<Counts>);

#[derive(Debug, Default)]
struct Counts {
    sent: AtomicU64,
    received: AtomicU64,
}

impl TrafficCounter {
    pub(super) fn add_sent(&self, bytes: usize) {
        self.0.sent.fetch_add(bytes as u64, Ordering::Relaxed);
    }

    pub(super) fn add_received(&self, bytes: usize) {
        self.0.received.fetch_add(bytes as u64, Ordering::Relaxed);
    }

    pub(super) fn read(&self) -> Traffic {
        Traffic {
            bytes_sent: self.0.sent.load(Ordering::Relaxed),
            bytes_received: self.0.received.load(Ordering::Relaxed),
        }
    }
}
