//! What a version's file says of its content: a layer of the tree, and the checksums.

use std::ops::Range;

use ndnseal_files::Progress;
use ndnseal_format::delta::{COARSE, Kind, SUM_LEN};
use ndnseal_format::group;
use ndnseal_format::seal::FileSeal;
use ndnseal_security::{Hash, Segmentation};
use rayon::prelude::*;

use super::{Content, Result};
use crate::extent::len;

/// Hashed at once: enough to hide the system calls, and still in the L2 cache.
const BLOCK_LEN: u64 = 256 << 10;
/// Read at once by one thread, so that a remote store gets few requests.
const BLOCKS_PER_READ: usize = 8;
/// Handed to the threads at once: 128 MiB, so that a disk sees mostly sequential reads.
const READS_PER_ROUND: usize = 64;

/// The nodes and the checksums of some content, or of one block of it.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Digest {
    /// One for each [`group`] of segments.
    pub nodes: Vec<Hash>,
    /// One for each coarse or wide block, end to end.
    pub sums: Vec<u8>,
}

/// Makes a [`Digest`] block by block, from bytes that pass by, from another version, or by reading.
#[derive(Debug)]
pub struct Digester {
    segmentation: Segmentation,
    height: u32,
    has_nodes: bool,
    blocks: Vec<Option<Digest>>,
}

/// A run of groups, and the checksums of the blocks that start in it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct DigestBlock {
    number: usize,
    pub(super) segments: Range<u64>,
    /// The bytes of both.
    pub(super) bytes: Range<u64>,
    groups: Range<u64>,
    sums: Range<u64>,
}

impl Digester {
    /// No block is longer. One that is not wholly within a call of [`absorb`](Self::absorb) is read later.
    pub const MAX_BLOCK_LEN: usize = (BLOCK_LEN + (COARSE << group::MAX_HEIGHT)) as usize;

    /// One that makes nodes and checksums for groups of this `height`.
    pub fn new(segmentation: &Segmentation, height: u32) -> Self {
        Self { segmentation: *segmentation, height, has_nodes: true, blocks: Vec::new() }
    }

    /// One that makes no nodes, for a caller that has them.
    pub fn without_nodes(segmentation: &Segmentation, height: u32) -> Self {
        Self { has_nodes: false, ..Self::new(segmentation, height) }
    }

    /// Changes the height of its groups. If that is another, it forgets what it has.
    pub fn set_height(&mut self, height: u32) {
        if std::mem::replace(&mut self.height, height) != height {
            self.blocks.clear();
        }
    }

    /// Digests the blocks that lie wholly within `bytes`, which are the content's from `start` on.
    pub fn absorb(&mut self, start: u64, bytes: &[u8]) {
        let end = start + bytes.len() as u64;
        let first = start.div_ceil(
            step(&self.segmentation, self.height) * self.segmentation.segment_size() as u64,
        );
        let within = self.blocks_from(first).take_while(|block| block.bytes.end <= end);
        let within: Vec<_> = within.filter(|block| !self.has(block)).collect();
        let digest = |block: &DigestBlock| {
            self.digest(block, &bytes[(block.bytes.start - start) as usize..])
        };
        let digests: Vec<_> = within.par_iter().map(digest).collect();
        within.iter().zip(digests).for_each(|(block, digest)| self.set(block, digest));
    }

    /// Takes from the `digest` of `older` the blocks for which `content` has the very same extents.
    pub fn inherit(&mut self, content: &Content, older: (&FileSeal, &Content), digest: &Digest) {
        let (seal, older) = older;
        let segmentation = seal.manifest.segmentation();
        let kind = |it: &Segmentation| (it.scheme(), it.segment_size(), it.segments() == 1);
        if kind(segmentation) != kind(&self.segmentation) || seal.tree.base() != self.height {
            return;
        }
        for (block, same) in self.blocks_from(0).zip(blocks(*segmentation, self.height, 0)) {
            let bytes = block.bytes.clone();
            if block == same && content.extents(bytes.clone()) == older.extents(bytes) {
                self.copy(&block, digest);
            }
        }
    }

    /// Reads from `content` the blocks that it lacks. `None` if some of those cannot be read.
    pub fn finish(mut self, content: &Content, progress: &Progress) -> Result<Option<Digest>> {
        let lacking: Vec<_> = self.blocks_from(0).filter(|it| !self.has(it)).collect();
        let digest = |block: &DigestBlock, bytes: &[u8]| Ok(self.digest(block, bytes));
        let Some(digests) = map_blocks(content, &lacking, progress, digest)? else {
            return Ok(None);
        };
        lacking.iter().zip(digests).for_each(|(block, digest)| self.set(block, digest));
        let mut all = Digest::default();
        for block in self.blocks.into_iter().flatten() {
            all.nodes.extend(block.nodes);
            all.sums.extend(block.sums);
        }
        Ok(Some(all))
    }

    /// Takes `block` from the digest of a `whole` content that has it.
    pub(super) fn copy(&mut self, block: &DigestBlock, whole: &Digest) {
        let (nodes, sums) = block.part_of(whole);
        self.set(block, Digest { nodes: nodes.into(), sums: sums.into() });
    }

    fn blocks_from(&self, first: u64) -> impl Iterator<Item = DigestBlock> + use<> {
        blocks(self.segmentation, self.height, first)
    }

    fn has(&self, block: &DigestBlock) -> bool {
        self.blocks.get(block.number).is_some_and(Option::is_some)
    }

    fn set(&mut self, block: &DigestBlock, digest: Digest) {
        if self.blocks.len() <= block.number {
            self.blocks.resize_with(block.number + 1, || None);
        }
        self.blocks[block.number] = Some(digest);
    }

    /// `bytes` start with those of `block`.
    fn digest(&self, block: &DigestBlock, bytes: &[u8]) -> Digest {
        let within = |offset: u64| (offset.min(block.bytes.end) - block.bytes.start) as usize;
        let mut digest = Digest::default();
        if self.has_nodes {
            let end = within(self.segmentation.bytes_of(block.segments.clone()).end);
            let mut leaves = Vec::new();
            self.segmentation.leaves(block.segments.start, &bytes[..end], &mut leaves);
            digest.nodes = self.segmentation.scheme().tree_hash().nodes_above(leaves, self.height);
        }
        let kind = Kind::stored(self.height);
        let [start, end] =
            [block.sums.start, block.sums.end].map(|it| within(it * kind.block_len()));
        kind.put_answer(&bytes[start..end], &mut digest.sums);
        digest
    }
}

impl DigestBlock {
    /// Its nodes and checksums in the digest of a `whole` content that has it.
    pub(super) fn part_of<'a>(&self, whole: &'a Digest) -> (&'a [Hash], &'a [u8]) {
        let nodes = &whole.nodes[self.groups.start as usize..self.groups.end as usize];
        let [start, end] = [self.sums.start, self.sums.end].map(|it| it as usize * SUM_LEN);
        (nodes, &whole.sums[start..end])
    }
}

/// The blocks of some content with groups of this `height`, from number `first` on.
pub(super) fn blocks(
    segmentation: Segmentation,
    height: u32,
    first: u64,
) -> impl Iterator<Item = DigestBlock> {
    let (step, summed) = (step(&segmentation, height), Kind::stored(height).block_len());
    (first..segmentation.segments().div_ceil(step)).map(move |number| {
        let segments = number * step..segmentation.segments().min((number + 1) * step);
        let own = segmentation.bytes_of(segments.clone());
        let sums = own.start.div_ceil(summed)..own.end.div_ceil(summed);
        let bytes = own.start..segmentation.length().min(sums.end * summed);
        let groups = group::under(&segments, height);
        DigestBlock { number: number as usize, segments, bytes, groups, sums }
    })
}

/// Reads the ascending `blocks` on every core, and maps each with the bytes that start with its own.
/// `None` if some cannot be read.
pub(super) fn map_blocks<T: Send>(
    content: &Content,
    blocks: &[DigestBlock],
    progress: &Progress,
    map: impl Fn(&DigestBlock, &[u8]) -> Result<T> + Sync,
) -> Result<Option<Vec<T>>> {
    let read = |buffer: &mut Vec<u8>, run: &&[DigestBlock]| {
        let bytes = run[0].bytes.start..run[run.len() - 1].bytes.end;
        buffer.resize(len(&bytes) as usize, 0);
        if !content.read_at(bytes.start, buffer)? {
            return Ok(None);
        }
        progress.advance(buffer.len());
        progress.check()?;
        let map =
            |block: &DigestBlock| map(block, &buffer[(block.bytes.start - bytes.start) as usize..]);
        run.iter().map(map).collect::<Result<Vec<T>>>().map(Some)
    };
    progress.start(blocks.iter().map(|block| len(&block.bytes)).sum());
    let runs = blocks.chunk_by(|a, b| a.number + 1 == b.number);
    let runs: Vec<_> = runs.flat_map(|run| run.chunks(BLOCKS_PER_READ)).collect();
    let mut all = Vec::new();
    for round in runs.chunks(READS_PER_ROUND) {
        let mapped: Result<Option<Vec<_>>> = round.par_iter().map_init(Vec::new, read).collect();
        let Some(mapped) = mapped? else { return Ok(None) };
        all.extend(mapped.into_iter().flatten());
    }
    Ok(Some(all))
}

/// The segments of a block.
fn step(segmentation: &Segmentation, height: u32) -> u64 {
    ((BLOCK_LEN >> height) / segmentation.segment_size() as u64).max(1) << height
}
