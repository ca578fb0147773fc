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
    (0..top).filter(move |&level| has_sibling(leaves, index, level))
}

fn has_sibling(leaves: u64, index: u64, level: u32) -> bool {
    (index >> level) ^ 1 < width(leaves, level)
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

/// A leaf on its way up its proof.
pub(crate) struct Climb<'a> {
    pub(crate) index: u64,
    /// The level at which the proof ends.
    pub(crate) top: u32,
    /// The leaf, and then the node that has been reached.
    pub(crate) node: Hash,
    /// The siblings that are left, which must be as many as the way needs.
    pub(crate) proof: &'a [Hash],
}

impl Climb<'_> {
    /// The node and its sibling in their order, if it has one at `level`.
    fn take_children(&mut self, leaves: u64, level: u32) -> Option<[Hash; 2]> {
        if level >= self.top || !has_sibling(leaves, self.index, level) {
            return None;
        }
        let &sibling = self.proof.split_off_first()?;
        let is_left = self.index >> level & 1 == 0;
        Some(if is_left { [self.node, sibling] } else { [sibling, self.node] })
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

    /// Takes each of `climbs` to its top, in a tree of `leaves` leaves.
    ///
    /// They go up a level at a time, so that the parents which are not known share SIMD lanes.
    pub(crate) fn climb(&mut self, hash: TreeHash, leaves: u64, climbs: &mut [Climb<'_>]) {
        let mut pairs = Vec::with_capacity(climbs.len());
        let mut hashes = Vec::with_capacity(climbs.len());
        // The number of each climb that awaits a parent, and that of the parent's pair.
        let mut waiting = Vec::with_capacity(climbs.len());
        for level in 0..climbs.iter().map(|climb| climb.top).max().unwrap_or(0) {
            let parents = width(leaves, level + 1);
            for (number, climb) in climbs.iter_mut().enumerate() {
                let Some(children) = climb.take_children(leaves, level) else { continue };
                if let Some(Some(known)) = self.slot(level, parents, climb.index)
                    && known.children == children
                {
                    climb.node = known.hash;
                    continue;
                }
                // Neighbours share their parents.
                if pairs.last() != Some(&children) {
                    pairs.push(children);
                }
                waiting.push((number, pairs.len() - 1));
            }
            hash.parents(&pairs, Position::in_layer(parents), &mut hashes);
            for (number, pair) in waiting.drain(..) {
                let climb = &mut climbs[number];
                climb.node = hashes[pair];
                if let Some(slot) = self.slot(level, parents, climb.index) {
                    *slot = Some(Parent { children: pairs[pair], hash: climb.node });
                }
            }
            pairs.clear();
            hashes.clear();
        }
    }

    /// The place of the parent, one of so many `parents`, that is above `level` and leaf `index`.
    fn slot(&mut self, level: u32, parents: u64, index: u64) -> Option<&mut Option<Parent>> {
        let position = index >> (level + 1);
        let level = level as usize;
        // A power of two, so that a mask finds the slot. A capacity of zero gives no table.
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
