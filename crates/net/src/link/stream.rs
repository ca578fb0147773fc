//! Frames over a byte stream.

use std::io::{self, ErrorKind};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::Instant;

use bytes::{Buf, Bytes};
use ndnseal_packet::{DecodeError, Frame, LpPacket, MAX_FRAME_LEN, tlv, types};
use tokio::io::AsyncReadExt;

use super::outbox::Outbox;
use super::service::{Budgets, Reassembler};
use super::{Input, now};
use crate::StreamTransport;

/// The link to one peer that is reached by a stream.
pub(crate) struct Stream {
    transport: Box<dyn StreamTransport>,
    pub(super) outbox: Outbox,
    needs_flush: bool,
    /// The start of a frame whose end has not arrived.
    partial: Vec<u8>,
    reassembler: Reassembler,
}

impl Stream {
    pub(super) fn new(transport: Box<dyn StreamTransport>, budgets: &Budgets) -> Self {
        Self {
            transport,
            outbox: Outbox::default(),
            needs_flush: false,
            partial: Vec::new(),
            reassembler: Reassembler::new(budgets),
        }
    }

    pub(super) fn poll_write(&mut self, cx: &mut Context) -> Poll<io::Result<()>> {
        let mut transport = Pin::new(&mut *self.transport);
        while self.outbox.len() > 0 {
            self.needs_flush = true;
            ready!(
                self.outbox
                    .write_with(|slices| { transport.as_mut().poll_write_vectored(cx, slices) })
            )?;
        }
        if self.needs_flush {
            ready!(transport.poll_flush(cx))?;
            self.needs_flush = false;
        }
        Poll::Ready(Ok(()))
    }

    pub(super) fn poll_read(
        &mut self,
        cx: &mut Context,
        input: &mut Input,
        frames: &mut Vec<Frame>,
    ) -> Poll<io::Result<()>> {
        let (buffer, may_lend) = input.buffers.bounded_with_room(Input::MIN_ROOM);
        buffer.extend_from_slice(&self.partial);
        if ready!(pin!(self.transport.read_buf(buffer)).poll(cx))? == 0 {
            return Poll::Ready(Err(ErrorKind::UnexpectedEof.into()));
        }
        while let Some(len) = frame_len(buffer).inspect_err(|_| input.malformed.0 += 1)? {
            let wire = if may_lend {
                buffer.split_to(len).freeze()
            } else {
                let copy = Bytes::copy_from_slice(&buffer[..len]);
                buffer.advance(len);
                copy
            };
            match self.decode(wire) {
                Ok(frame) => frames.extend(frame),
                Err(error) => input.malformed.count(&error),
            }
        }
        self.partial.clear();
        self.partial.reserve_exact(buffer.len());
        self.partial.extend_from_slice(buffer);
        Poll::Ready(Ok(()))
    }

    pub(super) fn sweep(&mut self, now: Instant) {
        self.outbox.sweep();
        self.partial.shrink_to_fit();
        self.reassembler.expire(now, Reassembler::PATIENCE);
    }

    /// Decodes a link packet, and returns its frame or the frame that its fragment completes.
    #[inline]
    fn decode(&mut self, wire: Bytes) -> Result<Option<Frame>, DecodeError> {
        let packet = LpPacket::decode(wire)?;
        if packet.fragment_of.is_none() {
            return packet.into_frame();
        }
        self.reassembler.add(now(), packet)?.map_or(Ok(None), LpPacket::into_frame)
    }
}

/// The size of the first frame, once all of it is there. A stream cannot recover from an error.
#[inline]
fn frame_len(bytes: &[u8]) -> io::Result<Option<usize>> {
    let is_packet =
        |&typ: &u8| matches!(typ.into(), types::INTEREST | types::DATA | types::LP_PACKET);
    match tlv::peek_len(bytes) {
        Ok(len) if bytes.first().is_none_or(is_packet) && len <= Some(MAX_FRAME_LEN) => {
            Ok(len.filter(|&len| len <= bytes.len()))
        }
        _ => {
            Err(io::Error::new(ErrorKind::InvalidData, "not an NDN packet of at most 8,800 bytes"))
        }
    }
}
