//! The catalogue: an unsigned list of what producers offer under a prefix, in pages.

mod ask;
mod wire;

pub(crate) use wire::{Page, Query};
