//! The two hash functions of a tree: leaves, parents and whole layers.

use alloc::vec::Vec;

use blake3::hazmat::{self, HasherExt, Mode};

use super::{blake3_lanes, sha256_lanes};

/// RFC 9162's prefixes, which keep a leaf from passing for a parent.
const LEAF: u8 = 0;
const PARENT: u8 = 1;

/// A node of a tree.
pub type Hash = [u8; 32];

/// The hash function of a tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TreeHash {
    /// BLAKE3's own tree, of which each segment is a subtree.
    Blake3,
    /// The tree of RFC 9162, with a segment for each entry.
    Sha256,
}

/// BLAKE3 finalises the root differently, so a root is never a node of a larger tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Position {
    Root,
    Inner,
}

impl Position {
    /// The position of the nodes in a layer of this width.
    pub(crate) fn in_layer(width: u64) -> Self {
        if width == 1 { Self::Root } else { Self::Inner }
    }
}

impl TreeHash {
    /// The nodes `height` layers above `leaves`, which start and end with one of those nodes. None
    /// of the nodes may be the root, unless it is a leaf.
    pub fn nodes_above(self, leaves: Vec<Hash>, height: u32) -> Vec<Hash> {
        (0..height).fold(leaves, |nodes, _| self.layer_above(&nodes, Position::Inner))
    }

    /// Appends the leaves of `segments`, each given with its byte offset, in a tree whose leaves are
    /// at `position`. For BLAKE3 a segment must be a valid subtree at that offset.
    pub(crate) fn leaves(self, segments: &[(u64, &[u8])], position: Position, out: &mut Vec<Hash>) {
        match (self, position) {
            (Self::Blake3, Position::Inner) => blake3_lanes::subtrees(segments, out),
            (Self::Sha256, _) => sha256_lanes::hash_all(LEAF, segments, |s| s.1, out),
            _ => out.extend(
                segments.iter().map(|&(offset, content)| self.leaf(offset, content, position)),
            ),
        }
    }

    pub(crate) fn leaf(self, offset: u64, content: &[u8], position: Position) -> Hash {
        match (self, position) {
            (Self::Blake3, Position::Root) => blake3::hash(content).into(),
            (Self::Blake3, Position::Inner) => {
                blake3::Hasher::new().set_input_offset(offset).update(content).finalize_non_root()
            }
            (Self::Sha256, _) => sha256_lanes::hash_one(LEAF, content),
        }
    }

    pub(crate) fn parent(self, left: &Hash, right: &Hash, position: Position) -> Hash {
        match (self, position) {
            (Self::Blake3, Position::Root) => {
                hazmat::merge_subtrees_root(left, right, Mode::Hash).into()
            }
            (Self::Blake3, Position::Inner) => {
                hazmat::merge_subtrees_non_root(left, right, Mode::Hash)
            }
            (Self::Sha256, _) => sha256_lanes::hash_one(PARENT, [*left, *right].as_flattened()),
        }
    }

    /// Appends the parent of each of `pairs`.
    pub(crate) fn parents(self, pairs: &[[Hash; 2]], position: Position, out: &mut Vec<Hash>) {
        match (self, position, pairs) {
            (Self::Blake3, Position::Inner, [_, _, ..]) => blake3_lanes::parents(pairs, out),
            (Self::Sha256, _, [_, _, ..]) => {
                sha256_lanes::hash_all(PARENT, pairs, |pair| pair.as_flattened(), out)
            }
            _ => out.extend(pairs.iter().map(|[left, right]| self.parent(left, right, position))),
        }
    }

    /// The layer above `nodes`. If it has one node, that one is at `top`.
    pub(crate) fn layer_above(self, nodes: &[Hash], top: Position) -> Vec<Hash> {
        let (pairs, odd) = nodes.as_chunks::<2>();
        let position = if nodes.len() == 2 { top } else { Position::Inner };
        let mut above = Vec::with_capacity(nodes.len().div_ceil(2));
        self.parents(pairs, position, &mut above);
        above.extend(odd);
        above
    }

    /// The one node, at `top`, above a non-empty run of `nodes`.
    pub(crate) fn reduce(self, nodes: &[Hash], top: Position) -> Hash {
        match nodes {
            [only] => *only,
            _ => self.reduce(&self.layer_above(nodes, top), top),
        }
    }

    /// The root above the non-empty `peaks` of a checkpoint, which are joined from the right.
    pub(crate) fn fold_peaks(self, peaks: &[Hash]) -> Hash {
        let (last, rest) = peaks.split_last().expect("a checkpoint has a last leaf");
        let mut node = *last;
        for (index, left) in rest.iter().enumerate().rev() {
            let position = if index == 0 { Position::Root } else { Position::Inner };
            node = self.parent(left, &node, position);
        }
        node
    }
}
