//! The consumer's protocol logic. Nothing here owns a socket or reads a clock.
//!
//! The [`Engine`] runs any number of fetches over the same sources. Each fetch is a `Demand`. The
//! demands for one publication share a `Transfer`, which asks for each segment once. A transfer has
//! a `Flow` through each `Source`: the flow finds losses, and the source sets the pace for all its
//! flows. An [`Opening`] gets the manifest that a fetch starts from.

mod arrivals;
mod congestion;
mod delivery;
mod demand;
mod discovery;
mod early;
mod engine;
mod fetcher;
mod flow;
mod inquiry;
mod opener;
mod opening;
mod pacer;
mod rtt;
mod schedule;
mod source;
mod stats;
mod trace;
mod transfer;

use std::time::Duration;

pub use congestion::{Congestion, UnknownCongestion};
pub(crate) use demand::{Failure, Segments};
pub(crate) use engine::{Engine, FetchId};
pub use fetcher::Fetcher;
pub(crate) use inquiry::{Audience, Inquiry};
use ndnseal_packet::InterestBuilder;
pub(crate) use opener::{Patience, Query};
pub(crate) use opening::{Connection, Opening};
#[cfg(feature = "web")]
pub(crate) use source::BURST;
pub use stats::{FetchStats, Limit};
pub use trace::{Sample, Trace};

/// Gives `interest` a lifetime well above `rtt`, since a forwarder drops an answer that comes later.
fn outliving(interest: InterestBuilder, rtt: Duration) -> InterestBuilder {
    /// Covers the queue that a crowd builds on a slow link before anyone has measured it.
    const MIN_LIFETIME: Duration = Duration::from_secs(15);
    interest.lifetime(MIN_LIFETIME.max(rtt * 4))
}
