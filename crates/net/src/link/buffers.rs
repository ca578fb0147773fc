//! The buffers that streams are read into.

use std::collections::VecDeque;
use std::mem;

use bytes::BytesMut;

/// One read. Large enough to make system calls rare, and small enough to stay in the L2 cache
/// until it has been written on.
const CHUNK_LEN: usize = 256 << 10;

/// Less room than this is not worth a read.
const MIN_ROOM: usize = 64 << 10;

/// 16 MiB: above the 9 MB that a consumer keeps in flight.
const MAX_CHUNKS: usize = 64;

/// Receive buffers, reused once the frames that were cut from them are gone.
///
/// A frame keeps its whole buffer alive. So that a few kept frames cannot hold many buffers, only
/// `MAX_CHUNKS` are ever lent out; past that, frames have to be copied.
#[derive(Debug, Default)]
pub(super) struct Buffers {
    current: BytesMut,
    lent: VecDeque<BytesMut>,
}

impl Buffers {
    /// An empty buffer to read into, and whether frames may keep parts of it.
    pub(super) fn next(&mut self) -> (&mut BytesMut, bool) {
        self.current.clear();
        if !self.current.try_reclaim(CHUNK_LEN) && self.current.capacity() < MIN_ROOM {
            let free = self.take_free().unwrap_or_else(|| BytesMut::with_capacity(CHUNK_LEN));
            let used = mem::replace(&mut self.current, free);
            self.lent.push_back(used);
        }
        // At the limit the current buffer is never cut, so it never runs out.
        if self.lent.len() >= MAX_CHUNKS {
            drop(self.take_free());
        }
        (&mut self.current, self.lent.len() < MAX_CHUNKS)
    }

    /// Newest first, as the likeliest to be in a cache still.
    fn take_free(&mut self) -> Option<BytesMut> {
        let free = self.lent.iter_mut().rposition(|chunk| chunk.try_reclaim(CHUNK_LEN))?;
        self.lent.remove(free)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_buffer_is_reused_once_its_frames_are_gone() {
        let mut buffers = Buffers::default();
        let mut read = || {
            let (buffer, _) = buffers.next();
            buffer.resize(CHUNK_LEN, 0);
            buffer.split().freeze()
        };
        let (first, second) = (read(), read());
        let address = first.as_ptr();
        assert_ne!(address, second.as_ptr());
        drop(first);
        assert_eq!(read().as_ptr(), address);
    }

    #[test]
    fn kept_frames_pin_a_bounded_number_of_buffers() {
        let mut buffers = Buffers::default();
        let mut kept = Vec::new();
        while let (buffer, true) = buffers.next() {
            buffer.resize(CHUNK_LEN, 0);
            kept.push(buffer.split().freeze().slice(..1));
            assert!(kept.len() <= MAX_CHUNKS);
        }
        kept.clear();
        assert!(buffers.next().1);
    }
}
