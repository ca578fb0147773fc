//! Reading and hashing content on every core.

use std::ops::Range;

use ndnseal_files::AlignedBuffer;
use ndnseal_security::{Hash, Scheme, Segmentation};
use rayon::prelude::*;

use super::len;
use crate::{ContentError, Progress};

/// Read at once: enough to hide the system call, and still in the L2 cache when it is hashed.
const BLOCK_BYTES: u64 = 256 << 10;
/// Handed to the threads at once: 128 MiB, so that a disk sees mostly sequential reads.
const BLOCKS_PER_ROUND: usize = 512;
/// Where results are as large as their blocks, each thread is handed only so many at once.
const LARGE_RESULTS_PER_THREAD: usize = 16;

/// `segments` in blocks of the size that is best read at once.
pub fn blocks(
    segmentation: &Segmentation,
    segments: Range<u64>,
) -> impl Iterator<Item = Range<u64>> + use<> {
    let step = BLOCK_BYTES / segmentation.segment_size() as u64;
    let end = segments.end;
    segments.step_by(step as usize).map(move |first| first..end.min(first + step))
}

/// Maps all blocks in parallel, and hands the results to `take` in order.
pub fn par_blocks<T: Send>(
    segmentation: &Segmentation,
    progress: &Progress,
    map: impl Fn(Range<u64>) -> Result<T, ContentError> + Sync,
    take: impl FnMut(T) -> Result<(), ContentError>,
) -> Result<(), ContentError> {
    // Signatures can be as large as their segments, so fewer of them wait to be written.
    if segmentation.scheme() == Scheme::PerSegment {
        return par_large_blocks(segmentation, progress, map, take);
    }
    par_rounds(BLOCKS_PER_ROUND, segmentation, progress, map, take)
}

/// As [`par_blocks`], for results that are as large as their blocks.
pub(crate) fn par_large_blocks<T: Send>(
    segmentation: &Segmentation,
    progress: &Progress,
    map: impl Fn(Range<u64>) -> Result<T, ContentError> + Sync,
    take: impl FnMut(T) -> Result<(), ContentError>,
) -> Result<(), ContentError> {
    let round = BLOCKS_PER_ROUND.min(LARGE_RESULTS_PER_THREAD * rayon::current_num_threads());
    par_rounds(round, segmentation, progress, map, take)
}

/// Hands `take`, in order, the leaves and the bytes of each block, which `fill` reads from an offset.
pub fn for_each_block(
    segmentation: &Segmentation,
    progress: &Progress,
    fill: impl Fn(u64, &mut [u8]) -> Result<(), ContentError> + Sync,
    mut take: impl FnMut(&[Hash], &[u8]) -> Result<(), ContentError>,
) -> Result<(), ContentError> {
    let read = |block: Range<u64>| {
        let bytes = segmentation.bytes_of(block.clone());
        let (mut leaves, mut buffer) = (Vec::new(), vec![0; len(&bytes)]);
        fill(bytes.start, &mut buffer)?;
        segmentation.leaves(block.start, &buffer, &mut leaves);
        Ok((leaves, buffer))
    };
    par_large_blocks(segmentation, progress, read, |(leaves, bytes)| take(&leaves, &bytes))
}

fn par_rounds<T: Send>(
    round: usize,
    segmentation: &Segmentation,
    progress: &Progress,
    map: impl Fn(Range<u64>) -> Result<T, ContentError> + Sync,
    mut take: impl FnMut(T) -> Result<(), ContentError>,
) -> Result<(), ContentError> {
    let map = |block: &Range<u64>| {
        progress.check()?;
        let result = map(block.clone());
        progress.advance(len(&segmentation.bytes_of(block.clone())));
        result
    };
    progress.start(segmentation.length());
    let mut blocks = blocks(segmentation, 0..segmentation.segments()).peekable();
    while blocks.peek().is_some() {
        let round: Vec<_> = blocks.by_ref().take(round).collect();
        for result in round.par_iter().map(map).collect::<Result<Vec<_>, _>>()? {
            take(result)?;
        }
    }
    Ok(())
}

/// Hands `take`, in order, the leaves of what `fill` puts in the buffer for each block of segments.
pub(crate) fn for_each_leaf(
    segmentation: &Segmentation,
    progress: &Progress,
    fill: impl Fn(Range<u64>, &mut [u8]) -> Result<(), ContentError> + Sync,
    mut take: impl FnMut(Hash),
) -> Result<(), ContentError> {
    let hash = |block: Range<u64>| {
        AlignedBuffer::with_scratch(len(&segmentation.bytes_of(block.clone())), |buffer| {
            fill(block.clone(), buffer)?;
            let mut leaves = Vec::with_capacity(len(&block));
            segmentation.leaves(block.start, buffer, &mut leaves);
            Ok(leaves)
        })
    };
    par_blocks(segmentation, progress, hash, |leaves| {
        for leaf in leaves {
            take(leaf);
        }
        Ok(())
    })
}

/// The leaves of what `fill` puts in the buffer for each block of segments.
pub fn leaves_of(
    segmentation: &Segmentation,
    progress: &Progress,
    fill: impl Fn(Range<u64>, &mut [u8]) -> Result<(), ContentError> + Sync,
) -> Result<Vec<Hash>, ContentError> {
    let mut leaves = Vec::new();
    for_each_leaf(segmentation, progress, fill, |leaf| leaves.push(leaf))?;
    Ok(leaves)
}
