//! An NDN forwarder as a state machine, with no socket and no clock.
//!
//! A [`Forwarder`] holds the PIT, the FIB and the content store. Its driver hands it each frame
//! with the time, and it answers through [`Links`]. [`Config`] bounds every table, [`Status`]
//! reports on them, and [`management`] has the commands that applications send. It answers NFD's
//! management tools too, and passes what they ask of sockets to the driver as a [`FaceRequest`].
//! With [`Config::trust`] it is a verifying cache, which passes on no forged segment. A [`Strategy`]
//! chooses among next hops.
//!
//! ```
//! use std::time::Instant;
//!
//! use ndnseal_forwarder::{Config, Forwarder, Scope};
//! use ndnseal_packet::Interest;
//!
//! let mut forwarder = Forwarder::new(Config::default());
//! let consumer = forwarder.add_face("consumer", Scope::Local);
//! let producer = forwarder.add_face("producer", Scope::Local);
//! forwarder.add_route(&"/example".parse()?, producer, 0)?;
//!
//! let interest = Interest::builder("/example/notes".parse()?).nonce(7).build();
//! let mut sent = Vec::new();
//! forwarder.handle_frame(Instant::now(), consumer, interest.clone().into(), &mut sent);
//! assert_eq!(sent, [(producer, interest.into())]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod answer_time;
mod config;
mod content_store;
mod dead_nonces;
mod face;
mod fib;
mod forwarder;
mod holders;
mod key;
pub mod management;
mod measurements;
mod pit;
mod profile;
mod publications;
mod status;
pub mod strategy;
mod topic;

pub use config::Config;
pub use face::{FaceId, Links, Scope};
pub use fib::RouteError;
pub use forwarder::Forwarder;
pub use profile::{Creation, FaceProfile, FaceRequest, NewFace, Persistency};
pub use status::{Counters, FaceStatus, RouteStatus, Status, TableStatus, Traffic};
pub use strategy::Strategy;
