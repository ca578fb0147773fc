//! One proof for consecutive segments, in place of one for each.
//!
//! The segments themselves give every node between them. So their proof is only the left siblings
//! of the first and the right siblings of the last, level by level from the leaves up.

use alloc::vec::Vec;
use core::ops::Range;

use bytes::Bytes;

use super::Manifest;
use crate::merkle::{self, Position};
use crate::{Hash, Proofs, Run};

impl Manifest {
    /// The one proof of `segments`, from the proofs of the `first` and the `last` of them.
    ///
    /// Returns `None` if there are no such segments, or a proof is too short.
    pub fn range_proof(&self, segments: Range<u64>, first: &[u8], last: &[u8]) -> Option<Vec<u8>> {
        let mut proof = Vec::new();
        for (level, edge) in self.outer_siblings(&segments)? {
            let (index, own) = match edge {
                Edge::Left => (segments.start, first),
                Edge::Right => (segments.end - 1, last),
            };
            let position = self.sibling_levels(index).position(|other| other == level)?;
            proof.extend(own.as_chunks::<{ size_of::<Hash>() }>().0.get(position)?);
        }
        Some(proof)
    }

    /// `segments` with a proof for each, and their leaves. Nothing is checked but the sizes.
    pub(crate) fn expand(
        &self,
        segments: Range<u64>,
        content: Bytes,
        proof: &[u8],
    ) -> Option<(Run, Vec<Hash>)> {
        let (segmentation, outer) = (self.segmentation(), self.outer_siblings(&segments)?);
        let bytes = segmentation.bytes_of(segments.clone());
        if content.len() as u64 != bytes.end - bytes.start
            || proof.len() != outer.len() * size_of::<Hash>()
        {
            return None;
        }
        let mut leaves = Vec::new();
        segmentation.leaves(segments.start, &content, &mut leaves);

        // Each layer holds whole pairs, from the one that is above the first segment.
        let mut layers = Vec::new();
        let mut nodes = leaves.clone();
        let mut siblings = outer.into_iter().zip(proof.as_chunks().0).peekable();
        for level in 0..self.cap_above(segments.start).1 {
            for edge in [Edge::Left, Edge::Right] {
                if let Some((_, &node)) = siblings.next_if(|(place, _)| *place == (level, edge)) {
                    nodes.insert(if edge == Edge::Left { 0 } else { nodes.len() }, node);
                }
            }
            let above = segmentation.scheme().tree_hash().layer_above(&nodes, Position::Inner);
            layers.push(core::mem::replace(&mut nodes, above));
        }
        let mut proofs = Proofs::default();
        for index in segments.clone() {
            proofs.push_with(|out| {
                for level in self.sibling_levels(index) {
                    let position = ((index >> level) ^ 1) - ((segments.start >> level) & !1);
                    out.extend(layers[level as usize][position as usize]);
                }
            });
        }
        Some((Run { first: segments.start, content, proofs }, leaves))
    }

    /// The places of the hashes in the proof of `segments`, unless they are none or not all there.
    fn outer_siblings(&self, segments: &Range<u64>) -> Option<Vec<(u32, Edge)>> {
        let count = self.segmentation().segments();
        if segments.is_empty() || segments.end > count {
            return None;
        }
        let of = |index: u64, edge: Edge| {
            let levels = merkle::sibling_levels(count, index, self.cap_above(index).1);
            let outer =
                levels.filter(move |level| (index >> level & 1 == 1) == (edge == Edge::Left));
            outer.map(move |level| (level, edge))
        };
        let mut places: Vec<_> =
            of(segments.start, Edge::Left).chain(of(segments.end - 1, Edge::Right)).collect();
        places.sort_unstable();
        Some(places)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Edge {
    Left,
    Right,
}
