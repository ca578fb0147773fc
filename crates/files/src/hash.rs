//! The BLAKE3 hash of one file, on every core.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use blake3::Hasher;
use blake3::hazmat::{
    HasherExt, Mode, left_subtree_len, merge_subtrees_non_root, merge_subtrees_root,
};

use crate::AlignedBuffer;

/// Read at once: enough to hide the system call, and still in the L2 cache when it is hashed.
const PIECE: u64 = 256 << 10;

/// The BLAKE3 hash of `file`, as `b3sum` prints it.
pub fn hash_of(file: &File) -> io::Result<[u8; 32]> {
    let len = file.metadata()?.len();
    if len <= PIECE {
        return Ok(hasher_of(file, 0..len)?.finalize().into());
    }
    let [left, right] = children(file, 0..len)?;
    Ok(merge_subtrees_root(&left, &right, Mode::Hash).into())
}

fn subtree(file: &File, bytes: Range<u64>) -> io::Result<[u8; 32]> {
    if bytes.end - bytes.start <= PIECE {
        return Ok(hasher_of(file, bytes)?.finalize_non_root());
    }
    let [left, right] = children(file, bytes)?;
    Ok(merge_subtrees_non_root(&left, &right, Mode::Hash))
}

fn children(file: &File, bytes: Range<u64>) -> io::Result<[[u8; 32]; 2]> {
    let middle = bytes.start + left_subtree_len(bytes.end - bytes.start);
    let left = || subtree(file, bytes.start..middle);
    let (left, right) = rayon::join(left, || subtree(file, middle..bytes.end));
    Ok([left?, right?])
}

fn hasher_of(file: &File, bytes: Range<u64>) -> io::Result<Hasher> {
    AlignedBuffer::with_scratch((bytes.end - bytes.start) as usize, |buffer| {
        file.read_exact_at(buffer, bytes.start)?;
        let mut hasher = Hasher::new();
        hasher.set_input_offset(bytes.start).update(buffer);
        Ok(hasher)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_the_plain_hash_on_either_side_of_each_seam() {
        let piece = PIECE as usize;
        for len in [0, 1, piece, piece + 1, 2 * piece, 5 * piece - 1] {
            let mut bytes = vec![0; len];
            fastrand::Rng::with_seed(1).fill(&mut bytes);
            let mut file = tempfile::tempfile().unwrap();
            io::Write::write_all(&mut file, &bytes).unwrap();
            assert_eq!(blake3::hash(&bytes), hash_of(&file).unwrap(), "{len}");
        }
    }
}
