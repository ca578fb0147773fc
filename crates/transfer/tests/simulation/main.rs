//! Fetching over emulated networks, on a virtual clock and with seeded randomness.
//!
//! `fetcher` drives the state machine alone. The others run the real client, forwarder, link
//! service and producer on tokio's paused clock, with only the wire emulated. The whole of each
//! file is verified, as always. Run with `--nocapture` to see the figures.

mod apps;
mod caches;
mod crowds;
mod diamond;
mod fetcher;
mod following;
mod lab;
mod objects;
mod opening;
mod paths;
mod runs;
mod sources;
mod tcp;
mod wire;
