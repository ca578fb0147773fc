//! Content as layers, each knowing only the one below.
//!
//! Verified segments make the [`Plaintext`], by decryption if need be. The plaintext is laid out as
//! one file, or as files and a listing, of which a [`Selection`] names the part that is wanted.

mod plaintext;
mod segment_set;
mod selection;

pub(crate) use plaintext::Plaintext;
pub(crate) use segment_set::SegmentSet;
pub(crate) use selection::{Choice, Selection, Span};
