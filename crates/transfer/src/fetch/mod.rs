//! The consumer's protocol logic. Nothing here owns a socket or reads a clock.
//!
//! The [`Engine`] runs any number of fetches over the same sources. Each fetch is a `Demand`. The
//! demands for one publication share a `Transfer`, which asks for each segment once. A transfer has
//! a `Flow` through each `Source`: the flow finds losses, and the source sets the pace for all its
//! flows. An [`Opening`] gets the manifest that a fetch starts from.

mod arrivals;
mod congestion;
mod demand;
mod engine;
mod fetcher;
mod flow;
mod opener;
mod opening;
mod pacer;
mod rtt;
mod schedule;
mod source;
mod stats;
mod transfer;

pub(crate) use demand::{Failure, Segments};
pub(crate) use engine::{Engine, FetchId};
pub use fetcher::Fetcher;
pub(crate) use opener::{Patience, Query};
pub(crate) use opening::Opening;
pub use stats::{FetchStats, Limit};
