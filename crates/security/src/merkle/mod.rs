//! Left-balanced Merkle trees, the shape that BLAKE3 and RFC 9162 share.
//!
//! Layer 0 holds the leaves. Each layer pairs its nodes from the left, and an odd last node moves
//! up unchanged. So node `i` of layer `h` covers segments `i·2^h` up to `(i+1)·2^h`, clipped.

mod blake3_lanes;
mod hash;
mod proof;
mod sha256_lanes;
mod tree;

pub(crate) use hash::Position;
pub use hash::{Hash, TreeHash};
pub(crate) use proof::{Climb, ParentMemo, height, peak_of, sibling_levels, width};
pub use tree::{GrowingTree, Tree};
