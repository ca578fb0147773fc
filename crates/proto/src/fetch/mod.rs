//! Fetching over NDN: from a name to a verified manifest, and from that to verified segments.
//!
//! The [`Engine`] runs any number of fetches over the same sources. Each fetch is a
//! [`FetchRequest`]. Those for one publication share a `Transfer`, which asks for each segment
//! once. A transfer has a `Flow` through each `Peer`: the flow finds losses, and the peer sets the
//! pace for all its flows. Where it pays, a transfer fetches compressed runs in place of segments.
//! A [`ManifestResolver`] gets the manifest that a fetch starts from.
//!
//! Where a client has sources other than NDN, the [`RangeScheduler`] shares the work among them.

mod arrivals;
mod congestion;
mod delivery;
mod discovery;
mod early;
mod engine;
mod fetcher;
mod flow;
mod manifest_resolver;
mod order;
mod pacer;
mod peer;
mod ranges;
mod request;
mod rtt;
mod runs;
mod schedule;
mod scheduler;
mod source_resolver;
mod stats;
mod trace;
mod transfer;
mod unsigned_request;

use std::time::Duration;

pub use congestion::{Congestion, UnknownCongestion};
pub use engine::{Engine, FetchOptions};
pub use fetcher::Fetcher;
pub use manifest_resolver::{Connection, ManifestResolver};
pub(crate) use manifest_resolver::{TIME_TO_NAME, TIME_TO_PROVE};
use ndnseal_packet::InterestBuilder;
pub use order::Order;
pub use ranges::RangeScheduler;
pub use request::{FetchRequest, Segments};
pub use scheduler::{FetchId, Scheduler};
pub use source_resolver::{ResolverEvent, SourceResolver};
pub use stats::{FetchStats, Limit};
pub use trace::{Sample, Trace};
pub use unsigned_request::{Fanout, UnsignedRequest};

/// Gives `interest` a lifetime well above `rtt`, since a forwarder drops an answer that comes later.
fn outliving(interest: InterestBuilder, rtt: Duration) -> InterestBuilder {
    /// Covers the queue that a crowd builds on a slow link before anyone has measured it.
    const MIN_LIFETIME: Duration = Duration::from_secs(15);
    interest.lifetime(MIN_LIFETIME.max(rtt * 4))
}
