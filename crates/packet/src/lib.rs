//! NDN v0.3 packets and NDNLPv2, decoded without copying.
//!
//! [`Interest`] and [`Data`] keep the [`Bytes`] they were decoded from, so forwarding one is a
//! reference count. A [`Frame`] is either of them, or a Nack, with its link headers. [`Name`]
//! converts to and from the URI form, and [`tlv`] holds the reader behind every decoder.
//!
//! ```
//! use ndnseal_packet::{Data, Interest, Name};
//!
//! let name: Name = "/example/notes/v=1/seg=0".parse()?;
//! let interest = Interest::builder(name.clone()).nonce(7).build();
//! let data = Data::builder(name).content(b"hello").digest();
//! assert!(interest.matches(&Data::decode(data.wire().clone())?));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod arena;
mod buffer_pool;
mod data;
mod error;
mod hint;
mod interest;
mod link;
mod name;
mod signature;
mod signed_interest;
pub mod tlv;
pub mod types;
mod uri;

pub use buffer_pool::BufferPool;
pub use bytes::Bytes;
pub use data::{ContentType, Data, DataBuilder};
pub use error::{DecodeError, UriError};
pub use interest::{Interest, InterestBuilder};
pub use link::{Frame, LpPacket, NackReason, Packet};
pub use name::{Component, Components, Name};
pub use signature::SignatureInfo;
pub use signed_interest::InterestSignature;

/// The largest frame that stock forwarders accept, link headers included.
pub const MAX_FRAME_LEN: usize = 8800;

/// The largest packet that leaves room in a frame for any forwarder's link headers.
pub const MAX_PACKET_LEN: usize = 8750;
