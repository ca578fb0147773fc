//! Finding which segments of an older copy are still right.
//!
//! The old copy is hashed in the new version's shape. Under each cap node that differs, the first
//! segment is fetched; each sibling in its proof that differs names a subtree to treat likewise.

use std::ops::Range;
use std::path::Path;

use ndnseal_packet::Data;
use ndnseal_security::{Hash, Tree, VerifiedManifest, VerifiedSegment};

use crate::directory::DirectoryContent;
use crate::error::Context;
use crate::storage::{FileContent, Source, len, tree_of};
use crate::{Error, Listing, Progress};

pub(super) struct Reuse {
    old: OldCopy,
    /// The old copy's leaves, with those of fetched segments put in.
    leaves: Vec<Hash>,
    /// The first segments of subtrees that are known to differ.
    differing: Vec<u64>,
}

/// The older copy as a source of packets.
pub(super) struct OldCopy {
    manifest: VerifiedManifest,
    content: Box<dyn Source>,
    tree: Tree,
    buffer: Vec<u8>,
}

impl Reuse {
    /// A directory is laid out by the new listing, so its files are matched by path.
    pub(super) fn new(
        manifest: &VerifiedManifest,
        old: &Path,
        listing: Option<&Listing>,
        progress: &Progress,
    ) -> Result<Self, Error> {
        let content: Box<dyn Source> = match listing {
            Some(listing) => old
                .read_dir()
                .doing("read", old)
                .map(|_| Box::new(DirectoryContent::new(old, listing.clone())))?,
            None => Box::new(FileContent::open(old)?),
        };
        let tree = tree_of(manifest.segmentation(), &*content, progress)?;
        let height = manifest.cap_height().expect("a checkpoint is refused earlier");
        let differing = (0u64..)
            .zip(manifest.cap().iter().zip(tree.layer(height)))
            .filter(|(_, (new, old))| new != old)
            .map(|(node, _)| node << height)
            .collect();
        let leaves = tree.layer(0).into();
        Ok(Self {
            old: OldCopy { manifest: manifest.clone(), content, tree, buffer: Vec::new() },
            leaves,
            differing,
        })
    }

    pub(super) fn learn(&mut self, segment: &VerifiedSegment) {
        let (manifest, index) = (&self.old.manifest, segment.index());
        let mut leaf = Vec::new();
        manifest.segmentation().leaves(index, segment.content(), &mut leaf);
        self.leaves[index as usize] = leaf[0];

        // The subtrees that this segment is the first of. Their siblings are on its right, and
        // come first in its proof; higher ones were judged from an earlier segment.
        let levels = 0..index.trailing_zeros().min(manifest.cap_height().unwrap_or(0));
        for (level, sibling) in levels.zip(segment.packet().signature_value().as_chunks().0) {
            let Some(old) = self.old.tree.layer(level).get((index >> level) as usize + 1) else {
                break;
            };
            self.differing.extend((old != sibling).then_some(index + (1 << level)));
        }
    }

    pub(super) fn take_differing(&mut self) -> Vec<u64> {
        std::mem::take(&mut self.differing)
    }

    /// Once all that differs has been learnt, the leaves are the new version's, and give its proofs.
    pub(super) fn into_source(self) -> OldCopy {
        OldCopy {
            tree: Tree::new(self.old.manifest.segmentation().scheme().tree_hash(), self.leaves),
            ..self.old
        }
    }
}

impl OldCopy {
    /// The packets for those of `block` that are `missing`.
    pub(super) fn packets(
        &mut self,
        block: Range<u64>,
        missing: impl Fn(u64) -> bool,
    ) -> Result<Vec<Data>, Error> {
        let segmentation = self.manifest.segmentation();
        let bytes = segmentation.bytes_of(block.clone());
        self.buffer.resize(len(&bytes), 0);
        self.content.read_at(bytes.start, &mut self.buffer)?;
        let mut proof = Vec::new();
        let packet = |index| {
            let within = segmentation.bytes_of(index..index + 1);
            proof.clear();
            self.manifest.put_proof(&self.tree, index, &mut proof);
            self.manifest.segment(
                index,
                &self.buffer[(within.start - bytes.start) as usize..][..len(&within)],
                &proof,
            )
        };
        Ok(block.filter(|&index| missing(index)).map(packet).collect())
    }

    pub(super) fn changed(&self) -> Error {
        Error::Io(
            "reuse",
            self.content.path().into(),
            std::io::Error::other("it changed while it was being read; run again"),
        )
    }
}
