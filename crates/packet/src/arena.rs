//! Many short encodings from one allocation.

use bytes::{Bytes, BytesMut};

/// Some thirty Interests with their names. Any one of them keeps it all alive.
const ARENA_LEN: usize = 4096;

/// The `len` bytes that `write` appends, cut from `arena`. What that held is dropped.
#[inline]
pub(crate) fn cut(arena: &mut BytesMut, len: usize, write: impl FnOnce(&mut BytesMut)) -> Bytes {
    arena.clear();
    if arena.capacity() < len {
        arena.reserve(len.max(ARENA_LEN));
    }
    write(arena);
    arena.split().freeze()
}
