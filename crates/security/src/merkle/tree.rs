//! Whole trees in memory: of a finished publication, and of a stream that still grows.

use alloc::vec::Vec;

use super::{Hash, Position, TreeHash};

/// Every node of the tree over a publication's segments: 64 bytes a segment.
///
/// ```
/// use ndnseal_security::{Tree, TreeHash};
///
/// let tree = Tree::new(TreeHash::Blake3, vec![[1; 32], [2; 32], [3; 32]]);
/// // The odd leaf moves up unchanged.
/// assert_eq!(tree.layer(1)[1], [3; 32]);
/// assert_eq!(tree.layer(2), [*tree.root()]);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tree {
    layers: Vec<Vec<Hash>>,
}

impl Tree {
    /// Builds the layers above `leaves`.
    ///
    /// # Panics
    ///
    /// If there are none. An empty file is one empty segment.
    pub fn new(hash: TreeHash, leaves: Vec<Hash>) -> Self {
        Self::from_layer(hash, 0, leaves)
    }

    /// As [`new`](Self::new), from the `nodes` of layer `base`. The layers below it are empty.
    pub fn from_layer(hash: TreeHash, base: u32, nodes: Vec<Hash>) -> Self {
        Self::build(hash, base, nodes, Position::Root)
    }

    /// As [`new`](Self::new), for the `leaves` under one node of a larger tree. That node is its root.
    pub fn subtree(hash: TreeHash, leaves: Vec<Hash>) -> Self {
        Self::build(hash, 0, leaves, Position::Inner)
    }

    /// The lowest layer that it has.
    pub fn base(&self) -> u32 {
        self.layers.iter().take_while(|layer| layer.is_empty()).count() as u32
    }

    /// Appends the siblings of leaf `index` and of the nodes above it.
    pub fn put_path(&self, index: u64, out: &mut Vec<u8>) {
        for (level, layer) in self.layers.iter().enumerate() {
            if let Some(sibling) = layer.get((index >> level) as usize ^ 1) {
                out.extend_from_slice(sibling);
            }
        }
    }

    /// The root.
    pub fn root(&self) -> &Hash {
        &self.layer(u32::MAX)[0]
    }

    /// The nodes `level` layers above the leaves. From the root up, that is the root alone.
    pub fn layer(&self, level: u32) -> &[Hash] {
        &self.layers[(level as usize).min(self.layers.len() - 1)]
    }

    pub(crate) fn layers(&self) -> &[Vec<Hash>] {
        &self.layers
    }

    fn build(hash: TreeHash, base: u32, nodes: Vec<Hash>, root: Position) -> Self {
        assert!(!nodes.is_empty(), "a tree has at least one leaf");
        let mut layers: Vec<_> = (0..base).map(|_| Vec::new()).chain([nodes]).collect();
        while let Some(top) = layers.last().filter(|top| top.len() > 1) {
            layers.push(hash.layer_above(top, root));
        }
        Self { layers }
    }
}

/// The nodes of a live stream that no later byte can change: its perfect subtrees of full segments.
///
/// ```
/// use ndnseal_security::{GrowingTree, TreeHash};
///
/// let mut tree = GrowingTree::new(TreeHash::Blake3);
/// for byte in 0..7 {
///     tree.push([byte; 32]);
/// }
/// // Subtrees of four, two and one.
/// assert_eq!(tree.peaks(7).unwrap().len(), 3);
/// assert_eq!(tree.peaks(8), None);
/// ```
#[derive(Clone, Debug)]
pub struct GrowingTree {
    hash: TreeHash,
    layers: Vec<Vec<Hash>>,
}

impl GrowingTree {
    /// A tree with no leaves.
    pub fn new(hash: TreeHash) -> Self {
        Self { hash, layers: Vec::from([Vec::new()]) }
    }

    /// The leaves so far.
    pub fn leaves(&self) -> &[Hash] {
        &self.layers[0]
    }

    /// Adds a leaf, and the parents that it completes.
    pub fn push(&mut self, leaf: Hash) {
        let mut node = leaf;
        for layer in &mut self.layers {
            layer.push(node);
            if layer.len() % 2 == 1 {
                return;
            }
            let left = &layer[layer.len() - 2];
            node = self.hash.parent(left, &node, Position::Inner);
        }
        self.layers.push(Vec::from([node]));
    }

    /// The largest perfect subtrees that cover the first `count` leaves, from the left.
    pub fn peaks(&self, count: u64) -> Option<Vec<Hash>> {
        let levels = (0..u64::BITS as usize).rev().filter(|level| count >> level & 1 == 1);
        levels
            .map(|level| self.layers.get(level)?.get((count >> level) as usize - 1).copied())
            .collect()
    }

    pub(crate) fn layers(&self) -> &[Vec<Hash>] {
        &self.layers
    }
}
