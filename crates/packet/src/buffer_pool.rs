//! Large buffers that packets are cut from.

use alloc::collections::VecDeque;
use core::mem;

use bytes::BytesMut;

/// Buffers that are used again once the packets cut from them are gone, because fresh memory costs
/// page faults. A packet keeps its whole buffer alive.
#[derive(Debug)]
pub struct BufferPool {
    current: BytesMut,
    /// The buffers that packets may still hold parts of, oldest first.
    lent: VecDeque<BytesMut>,
    buffer_len: usize,
    max_lent: usize,
}

impl BufferPool {
    /// A pool of buffers of `buffer_len` bytes. Past `max_lent` of them, the oldest is freed with
    /// its packets.
    pub fn new(buffer_len: usize, max_lent: usize) -> Self {
        Self { current: BytesMut::new(), lent: VecDeque::new(), buffer_len, max_lent }
    }

    /// A buffer with at least `room` bytes of capacity. The caller splits off what it writes.
    #[inline]
    pub fn with_room(&mut self, room: usize) -> &mut BytesMut {
        if self.current.capacity() < room && !self.current.try_reclaim(self.buffer_len) {
            self.replace_current();
        }
        &mut self.current
    }

    /// As [`with_room`](Self::with_room) for packets from a peer, and whether they may keep parts
    /// of the buffer. So that a few kept packets cannot hold many buffers, they must be copied
    /// while the most are lent.
    pub fn bounded_with_room(&mut self, room: usize) -> (&mut BytesMut, bool) {
        self.current.clear();
        // The start of the buffer is the likeliest to be in a cache still.
        if !self.current.try_reclaim(self.buffer_len) && self.current.capacity() < room {
            self.replace_current();
        }
        // At the limit the current buffer is never cut, so it never runs out.
        if self.lent.len() >= self.max_lent {
            drop(self.take_free());
        }
        (&mut self.current, self.lent.len() < self.max_lent)
    }

    fn replace_current(&mut self) {
        let next = self.take_free().unwrap_or_else(|| BytesMut::with_capacity(self.buffer_len));
        if self.lent.len() == self.max_lent {
            self.lent.pop_front();
        }
        self.lent.push_back(mem::replace(&mut self.current, next));
    }

    /// Newest first, as the likeliest to be in a cache still.
    fn take_free(&mut self) -> Option<BytesMut> {
        let free = self.lent.iter_mut().rposition(|buffer| buffer.try_reclaim(self.buffer_len))?;
        self.lent.remove(free)
    }
}

#[cfg(test)]
mod tests {
    use alloc::vec::Vec;

    use super::*;

    const LEN: usize = 1000;
    const MAX_LENT: usize = 16;

    #[test]
    fn a_buffer_is_used_again_only_once_its_packets_are_gone() {
        let mut pool = BufferPool::new(LEN, MAX_LENT);
        let mut fill = |byte| {
            let buffer = pool.with_room(10);
            buffer.resize(LEN, byte);
            buffer.split().freeze()
        };
        let mut kept: Vec<_> = (0..2 * MAX_LENT as u8).map(&mut fill).collect();
        let address = kept.remove(2 * MAX_LENT - 3).as_ptr();
        assert_eq!(fill(255).as_ptr(), address);
        assert!(kept.iter().all(|packets| !packets.contains(&255)));
        assert_eq!(pool.lent.len(), MAX_LENT);
    }

    #[test]
    fn kept_packets_pin_a_bounded_number_of_buffers() {
        let mut pool = BufferPool::new(LEN, MAX_LENT);
        let mut kept = Vec::new();
        while let (buffer, true) = pool.bounded_with_room(10) {
            buffer.resize(LEN, 0);
            kept.push(buffer.split().freeze().slice(..1));
            assert!(kept.len() <= MAX_LENT);
        }
        kept.clear();
        assert!(pool.bounded_with_room(10).1);
    }
}
