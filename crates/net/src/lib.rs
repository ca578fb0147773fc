//! NDN faces on tokio, and a forwarder that runs on them. For Unix-like systems.
//!
//! A [`Face`] is an application's connection to a forwarder, found by its [`FaceUri`]: NFD, ndnd
//! or ours. A [`Node`] is ours, running as a task of the current runtime. Both also run over a
//! [`Transport`] of your own.
//!
//! ```
//! use ndnseal_net::{Event, Node, NodeConfig};
//! use ndnseal_packet::Interest;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let node = Node::spawn(NodeConfig::default());
//! let (mut producer, mut consumer) = (node.face(), node.face());
//! producer.register(&"/example".parse()?).await?;
//!
//! let interest = Interest::builder("/example/notes".parse()?).nonce(7).build();
//! consumer.send(interest.clone());
//! consumer.flush().await;
//!
//! let mut frames = Vec::new();
//! while producer.event(&mut frames).await != Event::Received {}
//! assert_eq!(frames, [interest.into()]);
//! # Ok(())
//! # }
//! ```

#![forbid(unsafe_code)]

mod client_conf;
mod dialer;
mod error;
mod face;
mod frontend;
mod link;
mod node;
mod registration_key;
mod timer;
mod transport;
mod unix;
mod uri;

pub use error::Error;
pub use face::{Event, Face};
pub use frontend::Frontend;
pub use link::LinkStatus;
pub use ndnseal_forwarder::{FaceId, Scope, Status, Strategy, strategy};
pub use node::{Direction, Node, NodeConfig, Operators};
pub use registration_key::RegistrationKey;
pub use transport::{DatagramTransport, StreamTransport, TlsFiles, Transport};
pub use uri::FaceUri;

/// The state machines inside a face, for the fuzzers. They may change in any release.
#[doc(hidden)]
pub mod internals {
    pub use crate::face::{Registrations, Report, Screened, Verb};
    pub use crate::link::{Budgets, LinkService, Received, Role};
}
