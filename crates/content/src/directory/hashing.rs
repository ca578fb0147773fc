//! Hashing each file of a directory in the same pass that reads it for the tree.
//!
//! Threads take blocks of the content, and files lie across blocks. So a file is cut into pieces
//! that are subtrees of its own BLAKE3 tree, and a piece is hashed with the block that it starts in.

use std::ops::Range;

use blake3::hazmat::{HasherExt, Mode, merge_subtrees_non_root, merge_subtrees_root};
use ndnseal_files::AlignedBuffer;
use ndnseal_security::{Hash, Segmentation};

use super::Listing;
use crate::reader::{ContentReader, len, par_large_blocks};
use crate::{ContentError, Progress};

/// Wide enough for BLAKE3's vector code. On average, a block is read with half a piece after it.
const PIECE_LEN: u64 = 32 << 10;

/// A run of segments as it was read.
pub struct Block<'a> {
    /// Its segments.
    pub segments: Range<u64>,
    /// Where it is in the content.
    pub bytes: Range<u64>,
    /// Its bytes, and then some of those after it.
    pub buffer: &'a [u8],
    /// Whether all of the buffer was found on disk. What was not is zeros.
    pub(crate) is_complete: bool,
}

impl Block<'_> {
    /// The tree leaves of its segments.
    pub fn leaves(&self, segmentation: &Segmentation) -> Vec<Hash> {
        let mut leaves = Vec::with_capacity(len(&self.segments));
        segmentation.leaves(self.segments.start, &self.buffer[..len(&self.bytes)], &mut leaves);
        leaves
    }
}

/// Hands `take_hash` the position of each entry in turn, and the hash of what `content` has for it, cut or
/// padded to its listed size.
///
/// `inspect` sees each block on any thread, and `take` gets its results in order.
pub fn hash_files<T: Send>(
    (content, listing): (&dyn ContentReader, &Listing),
    segmentation: &Segmentation,
    progress: &Progress,
    inspect: impl Fn(&Block) -> Result<T, ContentError> + Sync,
    mut take: impl FnMut(T) -> Result<(), ContentError>,
    mut take_hash: impl FnMut(usize, Hash) -> Result<(), ContentError>,
) -> Result<(), ContentError> {
    let length = listing.files_len() + listing.wire().len() as u64;
    let read = |segments: Range<u64>| {
        // The segmentation may be that of the ciphertext, which is longer.
        let bytes = segmentation.bytes_of(segments.clone());
        let bytes = bytes.start.min(length)..bytes.end.min(length);
        let pieces = pieces_starting_in(listing, &bytes);
        let end = pieces.last().map_or(0, |piece| piece.bytes.end).max(bytes.end);
        AlignedBuffer::with_scratch(len(&(bytes.start..end)), |buffer| {
            let is_complete = content.read_at(bytes.start, buffer)?;

            let hashed = |piece: Piece| {
                let start = (piece.bytes.start - bytes.start) as usize;
                let hash = piece.hash(&buffer[start..][..len(&piece.bytes)]);
                (piece, hash)
            };
            let pieces: Vec<_> = pieces.into_iter().map(hashed).collect();
            Ok((pieces, inspect(&Block { segments, bytes, buffer, is_complete })?))
        })
    };

    let empty: Hash = blake3::hash(&[]).into();
    let mut next = 0;
    let mut subtrees = Vec::new();
    par_large_blocks(segmentation, progress, read, |(pieces, inspected)| {
        for (piece, hash) in pieces {
            if let Some(root) = piece.merge(hash, &mut subtrees) {
                (next..piece.entry).try_for_each(|position| take_hash(position, empty))?;
                take_hash(piece.entry, root)?;
                next = piece.entry + 1;
            }
        }
        take(inspected)
    })?;
    (next..listing.len()).try_for_each(|position| take_hash(position, empty))
}

/// Piece `index` of `count` of the file at position `entry` of the listing.
struct Piece {
    entry: usize,
    index: u64,
    count: u64,
    /// Where it is in the content.
    bytes: Range<u64>,
}

impl Piece {
    /// Its chaining value, or the file's hash if it is the whole file.
    fn hash(&self, bytes: &[u8]) -> Hash {
        if self.count == 1 {
            return blake3::hash(bytes).into();
        }
        let mut hasher = blake3::Hasher::new();
        hasher.set_input_offset(self.index * PIECE_LEN).update(bytes).finalize_non_root()
    }

    /// Adds `hash` to the `subtrees` of the pieces before. The last piece gives the file's hash.
    fn merge(&self, mut hash: Hash, subtrees: &mut Vec<Hash>) -> Option<Hash> {
        let is_last = self.index + 1 == self.count;
        // Any other piece completes a subtree for each 1 that its index ends in.
        let merges = if is_last { subtrees.len() } else { self.index.trailing_ones() as usize };
        for _ in 0..merges {
            let left = subtrees.pop().expect("the pieces come in order");
            hash = if is_last && subtrees.is_empty() {
                merge_subtrees_root(&left, &hash, Mode::Hash).into()
            } else {
                merge_subtrees_non_root(&left, &hash, Mode::Hash)
            };
        }
        if is_last {
            return Some(hash);
        }
        subtrees.push(hash);
        None
    }
}

fn pieces_starting_in(listing: &Listing, block: &Range<u64>) -> Vec<Piece> {
    let mut pieces = Vec::new();
    for entry in listing.positions_under(block.clone()) {
        let file = listing.bytes_of(entry);
        let pieces_before = |offset: u64| offset.saturating_sub(file.start).div_ceil(PIECE_LEN);
        let count = pieces_before(file.end);
        for index in pieces_before(block.start)..pieces_before(block.end).min(count) {
            let start = file.start + index * PIECE_LEN;
            let bytes = start..file.end.min(start + PIECE_LEN);
            pieces.push(Piece { entry, index, count, bytes });
        }
    }
    pieces
}
