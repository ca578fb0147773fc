//! Writing so that runs of zeros stay holes.

use std::fs::File;
use std::io::{self, IoSlice};

use crate::read::read_fully;
use crate::write::write_slices_at;

/// The smallest hole on most file systems.
const BLOCK: usize = 4096;
static ZEROS: [u8; BLOCK] = [0; BLOCK];

/// Stops at the first byte that is not zero.
pub fn is_zeros(bytes: &[u8]) -> bool {
    bytes.chunks(BLOCK).all(|block| block[0] == 0 && *block == ZEROS[..block.len()])
}

/// Writes `slices` end to end, but for runs of zeros where the file reads as zeros or has ended.
///
/// Returns whether it wrote everything. If not, the file may be left too short.
pub fn write_sparse(file: &File, offset: u64, slices: &[IoSlice<'_>]) -> io::Result<bool> {
    let blocks = || slices.iter().flat_map(|slice| slice.chunks(BLOCK));
    if !blocks().any(|block| block.len() == BLOCK && is_zeros(block)) {
        return write_slices_at(file, offset, slices).map(|()| true);
    }
    let blocks: Vec<_> = blocks().map(|block| (is_zeros(block), IoSlice::new(block))).collect();
    let (mut offset, mut is_all_written) = (offset, true);
    for run in blocks.chunk_by(|a, b| a.0 == b.0) {
        let len = run.iter().map(|(_, block)| block.len()).sum();
        // An interrupted download or a false guess may have left other bytes here.
        let has_zeros = || {
            let mut found = vec![0; len];
            read_fully(file, offset, &mut found).is_ok_and(|read| is_zeros(&found[..read]))
        };
        if run[0].0 && has_zeros() {
            is_all_written = false;
        } else {
            let slices: Vec<_> = run.iter().map(|&(_, block)| block).collect();
            write_slices_at(file, offset, &slices)?;
        }
        offset += len as u64;
    }
    Ok(is_all_written)
}
