//! Certificates over the network, by NDNCERT 0.3: the client and the authority.
//!
//! **To get a certificate**, call [`fetch_profile`] and then [`request`]. **To give them**, put an
//! [`Authority`] and its [`Record`] in a [`Server`]. Both speak the standard [`Suite`] to other
//! software, and a post-quantum one to each other.
//!
//! The protocol itself is in [`Discovery`], [`Requester`] and [`Authority`], which own no socket
//! and read no clock.
//!
//! ```
//! use std::time::{Duration, SystemTime};
//!
//! use ndnseal_enrolment::{Authority, Event, Policy, Record, Request, Server};
//! use ndnseal_net::{Node, NodeConfig};
//! use ndnseal_security::{Algorithm, PrivateKey, Signer};
//! use ndnseal_transfer::{ListWatcher, Memory};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! let now = SystemTime::now().into();
//! let key = PrivateKey::generate(Algorithm::default())?;
//! let lab = Signer::self_signed(key, &"/lab".parse()?, now, Duration::from_secs(86_400))?;
//! let node = Node::spawn(NodeConfig::default());
//!
//! // The authority's operator is shown each PIN, and hands it over.
//! let authority = Authority::new(lab.clone(), Policy::default(), now)?;
//! let every = Duration::from_secs(10);
//! let lists = ListWatcher::new(authority.trust(), &[], Memory::of_user(), node.face(), every)?;
//! let record = Record::open(folder.path())?;
//! let mut server = Server::start(authority, record, lists, node.face()).await?;
//! let (hand_over, mut pins) = tokio::sync::mpsc::unbounded_channel();
//! tokio::spawn(async move {
//!     while let Ok(event) = server.next().await {
//!         if let Event::Pin(notice) = event {
//!             hand_over.send(notice.pin).unwrap();
//!         }
//!     }
//! });
//!
//! let mut face = node.face();
//! let patience = Duration::from_secs(15);
//! let profile = ndnseal_enrolment::fetch_profile(&mut face, lab.chain(), patience).await?;
//! let wanted = Request::new("/lab/alice".parse()?, PrivateKey::generate(Algorithm::default())?);
//! let ask = async |_| Ok::<_, ndnseal_enrolment::Error>(pins.recv().await.unwrap());
//! let chain = ndnseal_enrolment::request(&mut face, &profile, wanted, patience, ask).await?;
//! assert_eq!(chain[0].identity().to_string(), "/lab/alice");
//! # Ok(())
//! # }
//! ```

#![forbid(unsafe_code)]

mod authority;
mod challenge;
mod client;
mod error;
mod lineage;
mod profile;
mod recipient;
mod record;
mod requester;
mod server;
mod session;
mod suite;
#[cfg(test)]
mod tests;
mod wire;

pub use authority::{Authority, Event, PinNotice, Policy};
pub use challenge::{Challenge, Pin, RequestId};
pub use client::{fetch_profile, request};
pub use error::Error;
pub use profile::{Discovery, Profile};
pub use record::{Issue, Record};
pub use requester::{Credential, PinPrompt, Request, Requester, Step};
pub use server::Server;
pub use suite::Suite;

/// Fills an array with the operating system's randomness.
fn random<const N: usize>() -> Result<[u8; N], ndnseal_security::Error> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|_| ndnseal_security::Error::Randomness)?;
    Ok(bytes)
}
