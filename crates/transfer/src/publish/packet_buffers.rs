//! The memory that a producer makes packets in.

use std::collections::VecDeque;
use std::mem;

use bytes::BytesMut;
use ndnseal_packet::MAX_PACKET_LEN;

use super::publication::BATCH;

const BUFFER_LEN: usize = BATCH * MAX_PACKET_LEN;

/// 4.5 MB: what a consumer on this host has in flight. Older buffers are freed with their packets.
const MAX_LENT: usize = 16;

/// Buffers that are used again once their packets are gone, since fresh memory costs page faults.
#[derive(Debug, Default)]
pub(super) struct PacketBuffers {
    current: BytesMut,
    lent: VecDeque<BytesMut>,
}

impl PacketBuffers {
    /// An empty buffer with room for a packet, which the caller splits off.
    #[inline]
    pub(super) fn next(&mut self) -> &mut BytesMut {
        if self.current.capacity() < MAX_PACKET_LEN && !self.current.try_reclaim(BUFFER_LEN) {
            self.replace_current();
        }
        &mut self.current
    }

    fn replace_current(&mut self) {
        // Newest first, as the likeliest to be in a cache still.
        let free = self.lent.iter_mut().rposition(|buffer| buffer.try_reclaim(BUFFER_LEN));
        let free = free.and_then(|position| self.lent.remove(position));
        let next = free.unwrap_or_else(|| BytesMut::with_capacity(BUFFER_LEN));
        if self.lent.len() == MAX_LENT {
            self.lent.pop_front();
        }
        self.lent.push_back(mem::replace(&mut self.current, next));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_buffer_is_used_again_only_once_its_packets_are_gone() {
        let mut buffers = PacketBuffers::default();
        let mut fill = |byte| {
            let buffer = buffers.next();
            buffer.resize(BUFFER_LEN, byte);
            buffer.split().freeze()
        };
        let mut kept: Vec<_> = (0..2 * MAX_LENT as u8).map(&mut fill).collect();
        let address = kept.remove(2 * MAX_LENT - 3).as_ptr();
        assert_eq!(fill(255).as_ptr(), address);
        assert!(kept.iter().all(|packets| !packets.contains(&255)));
        assert_eq!(buffers.lent.len(), MAX_LENT);
    }
}
