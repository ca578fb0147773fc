//! The formats of ndnseal's listings, seals and repositories: bytes in, values out.
//!
//! Nothing here opens a file or a socket, reads a clock or starts a thread, so the crate builds
//! for WebAssembly. Decoding checks that bytes are well formed, and never that they are trusted:
//! that takes `ndnseal-security`. `docs/format.md` gives each layout.
//!
//! | Module | Holds |
//! |---|---|
//! | [`listing`] | The paths, sizes and hashes of a published directory |
//! | [`seal`] | A manifest with its certificates and tree, for a file or a live stream |
//! | [`version`] | A repository's file for one version, which can be read by ranges |
//! | [`group`] | How many segments share one stored hash and checksum |
//! | [`chunk`] | Content-defined chunks, and how each is compressed |
//! | [`pack`], [`chunk_map`] | The files that hold a repository's chunks, and where a version's are |
//! | [`run`] | The packets that carry consecutive segments compressed, under one proof |
//! | [`index`] | The nodes of a repository's index |
//! | [`catalog`] | The packets that list what producers offer |
//! | [`notice`] | The packets that tell a watcher of new versions |
//! | [`delta`] | The block checksums with which an update finds data in older files |
//! | [`record`] | What downloads have written at a path, which an update starts from |
//! | [`link`] | One line with a name, its anchor's digest and its sources |
//! | [`frame`] | The magic number, format number and checksum around a stored file |

#![forbid(unsafe_code)]

pub mod catalog;
pub mod chunk;
pub mod chunk_map;
pub mod delta;
mod error;
pub mod frame;
pub mod group;
pub mod index;
mod input;
pub mod link;
pub mod listing;
pub mod notice;
pub mod pack;
mod range_set;
pub mod record;
pub mod run;
pub mod seal;
pub mod version;

pub use error::{Error, ListingError};
pub use input::Input;
pub use range_set::RangeSet;
