//! The geometry of proofs, and the memo that makes checking many of them cheap.

use alloc::vec::Vec;

use super::{Hash, Position, TreeHash};

/// The number of nodes in layer `level` of a tree of `leaves` leaves.
pub(crate) fn width(leaves: u64, level: u32) -> u64 {
    leaves.div_ceil(1 << level)
}

/// The level of the root.
pub(crate) fn height(leaves: u64) -> u32 {
    leaves.next_power_of_two().ilog2()
}

/// The levels below `top` at which leaf `index` has a sibling: one hash of its proof for each.
pub(crate) fn sibling_levels(leaves: u64, index: u64, top: u32) -> impl Iterator<Item = u32> {
    (0..top).filter(move |&level| (index >> level) ^ 1 < width(leaves, level))
}

/// The number and level of the peak above leaf `index`. A checkpoint's peaks are the largest perfect
/// subtrees before its last leaf, and then that leaf, which may still grow.
pub(crate) fn peak_of(leaves: u64, index: u64) -> (usize, u32) {
    let last = leaves - 1;
    match (index ^ last).checked_ilog2() {
        Some(level) => ((last >> (level + 1)).count_ones() as usize, level),
        None => (last.count_ones() as usize, 0),
    }
}

/// Remembers parent hashes by their two children.
///
/// It is a cache of a pure function and holds no verdict: every proof is still walked to its end,
/// so a warm verifier refuses exactly what a cold one does.
#[derive(Clone, Debug, Default)]
pub(crate) struct ParentMemo {
    levels: Vec<Vec<Option<Parent>>>,
    slots_per_level: u64,
}

#[derive(Clone, Copy, Debug)]
struct Parent {
    children: [Hash; 2],
    hash: Hash,
}

impl ParentMemo {
    /// A memo of at most `slots_per_level` parents on each level; none if that is zero.
    pub(crate) fn new(slots_per_level: usize) -> Self {
        Self { levels: Vec::new(), slots_per_level: slots_per_level as u64 }
    }

    /// The node at level `top` that `proof`, of the right length, leads to from leaf `index`.
    pub(crate) fn climb(
        &mut self,
        hash: TreeHash,
        leaves: u64,
        index: u64,
        top: u32,
        leaf: Hash,
        proof: &[Hash],
    ) -> Hash {
        let mut node = leaf;
        for (level, &sibling) in sibling_levels(leaves, index, top).zip(proof) {
            let children = if index >> level & 1 == 0 { [node, sibling] } else { [sibling, node] };
            let parents = width(leaves, level + 1);
            let compute = || hash.parent(&children[0], &children[1], Position::in_layer(parents));
            node = match self.slot(level as usize, parents, index >> (level + 1)) {
                Some(Some(known)) if known.children == children => known.hash,
                Some(slot) => slot.insert(Parent { children, hash: compute() }).hash,
                None => compute(),
            };
        }
        node
    }

    fn slot(&mut self, level: usize, parents: u64, position: u64) -> Option<&mut Option<Parent>> {
        // A power of two, so that a mask finds the slot. With no room there is none.
        let room = parents.next_power_of_two().min(self.slots_per_level);
        let count = 1 << room.checked_ilog2()?;
        if self.levels.len() <= level {
            self.levels.resize_with(level + 1, Vec::new);
        }
        let slots = &mut self.levels[level];
        // Grown as far as it is used, so that a short read of a large file stays small.
        let at = (position & (count - 1)) as usize;
        if slots.len() <= at {
            slots.resize((at + 1).next_power_of_two(), None);
        }
        Some(&mut slots[at])
    }
}
