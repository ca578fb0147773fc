//! The consumer's protocol logic. Nothing here owns a socket or reads a clock.

mod congestion;
mod fetcher;
mod opener;
mod rtt;
mod source;

pub use fetcher::{FetchStats, Fetcher};
pub(crate) use opener::{Opener, Patience};
