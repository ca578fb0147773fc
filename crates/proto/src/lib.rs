//! ndnseal's fetching and trust decisions, with no I/O and no clock.
//!
//! The caller supplies packets and the time, and sends the packets that it is given. So the same
//! code runs under tokio, in a simulation, in a fuzzer and in a browser.

#![forbid(unsafe_code)]

pub mod catalog;
pub mod consumer;
mod error;
pub mod fetch;
pub mod follow;
pub mod object;
pub mod responder;
pub mod source;
pub mod sync;
pub mod trust_policy;

pub use error::{Error, SourceError, absence};
pub use web_time::Instant;
