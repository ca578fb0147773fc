//! The send queue of a stream.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::task::{Poll, ready};

use bytes::{Buf, Bytes};
use ndnseal_packet::{Frame, LpPacket};

/// Below this, copying a packet costs less than giving the kernel another slice.
const COPY_BELOW: usize = 1024;

/// Copied bytes are sealed into a chunk at this size, so that written ones are freed.
const MAX_TAIL_LEN: usize = 32 << 10;

/// Slices in one write: 1 MiB of full segments. POSIX systems today allow 1,024.
const MAX_SLICES: usize = 128;

/// The send queue of a stream: large packets by reference, and the rest copied together.
#[derive(Debug, Default)]
pub(crate) struct Outbox {
    chunks: VecDeque<Bytes>,
    /// Follows the chunks.
    tail: Vec<u8>,
    len: usize,
    /// How many chunks at the front were there at the last sweep, and how many were copied by it.
    seen: usize,
    copied: usize,
}

impl Outbox {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(super) fn push(&mut self, frame: Frame) {
        let before = self.tail.len();
        if frame.has_headers() {
            LpPacket::from(&frame).put_headers(&mut self.tail);
        }
        let payload = frame.payload();
        self.len += self.tail.len() - before + payload.len();
        if payload.len() >= COPY_BELOW {
            self.seal();
            self.chunks.push_back(payload.clone());
        } else {
            self.tail.extend_from_slice(payload);
            if self.tail.len() >= MAX_TAIL_LEN {
                self.seal();
            }
        }
    }

    /// Offers the front of the queue to `write`, and drops as much as it took.
    pub(super) fn write_with(
        &mut self,
        write: impl FnOnce(&[IoSlice]) -> Poll<io::Result<usize>>,
    ) -> Poll<io::Result<()>> {
        let mut slices = [IoSlice::new(&[]); MAX_SLICES];
        let parts = self.chunks.iter().map(|chunk| &chunk[..]).chain([&self.tail[..]]);
        let mut count = 0;
        for part in parts.take(MAX_SLICES) {
            slices[count] = IoSlice::new(part);
            count += 1;
        }
        let mut written = ready!(write(&slices[..count]))?;
        if written == 0 {
            return Poll::Ready(Err(io::ErrorKind::WriteZero.into()));
        }
        self.len -= written;
        while let Some(chunk) = self.chunks.front_mut() {
            if written < chunk.len() {
                chunk.advance(written);
                return Poll::Ready(Ok(()));
            }
            written -= chunk.len();
            self.chunks.pop_front();
            self.seen = self.seen.saturating_sub(1);
            self.copied = self.copied.saturating_sub(1);
        }
        self.tail.drain(..written);
        Poll::Ready(Ok(()))
    }

    /// Copies what has waited since the last sweep out of the buffers that it keeps alive.
    pub(super) fn sweep(&mut self) {
        if self.len == 0 {
            *self = Self::default();
            return;
        }
        for chunk in self.chunks.range_mut(self.copied..self.seen) {
            *chunk = Bytes::copy_from_slice(chunk);
        }
        self.copied = self.seen;
        self.seen = self.chunks.len();
    }

    #[inline]
    fn seal(&mut self) {
        if !self.tail.is_empty() {
            self.chunks.push_back(Bytes::copy_from_slice(&self.tail));
            self.tail.clear();
        }
    }
}

#[cfg(test)]
mod tests {
    use ndnseal_packet::Data;

    use super::*;

    fn data(len: usize) -> Data {
        Data::builder("/a".parse().unwrap()).content(&vec![len as u8; len]).digest()
    }

    #[test]
    fn bytes_come_out_in_order_however_writes_are_cut() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut outbox = Outbox::default();
        let mut expected = Vec::<u8>::new();
        let mut written = Vec::<u8>::new();
        for step in 0.. {
            if step < 2000 {
                let mut frame = Frame::from(data(random.usize(..2 * COPY_BELOW)));
                frame.congestion_mark = random.bool();
                frame.encode(&mut expected);
                outbox.push(frame);
            } else if outbox.len() == 0 {
                break;
            }
            if random.u8(..8) == 0 {
                outbox.sweep();
                let write = |slices: &[IoSlice]| {
                    let bytes = slices.iter().flat_map(|slice| slice.iter());
                    let before = written.len();
                    written.extend(bytes.take(random.usize(1..16_000)));
                    Poll::Ready(Ok(written.len() - before))
                };
                assert!(matches!(outbox.write_with(write), Poll::Ready(Ok(()))));
            }
            assert_eq!(outbox.len(), expected.len() - written.len());
        }
        assert!(written == expected);
    }

    #[test]
    fn a_stalled_queue_lets_go_of_receive_buffers() {
        let wire = data(8000).wire().clone();
        let mut outbox = Outbox::default();
        outbox.push(Data::decode(wire.clone()).unwrap().into());
        outbox.sweep();
        assert!(!wire.is_unique());
        outbox.sweep();
        assert!(wire.is_unique());
    }
}
