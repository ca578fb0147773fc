//! What an answer takes over from the frame that asked for it.

use bytes::Bytes;
use ndnseal_packet::{Data, Frame, Interest, NackReason, Packet};

/// The link headers of an Interest that go back with its answer.
#[derive(Debug)]
pub struct ReplyPath {
    pit_token: Option<Bytes>,
    /// A mark on the Interest's way here is for the consumer, too.
    congestion_mark: bool,
}

impl ReplyPath {
    /// The most memory that one takes, with the longest token that NDNLPv2 allows.
    pub const SIZE: usize = size_of::<Self>() + 32;

    /// The way back to the sender of `frame`.
    #[inline]
    pub fn of(frame: &Frame) -> Self {
        Self { pit_token: frame.pit_token.clone(), congestion_mark: frame.congestion_mark }
    }

    /// Copies what it shares with the buffer that it was received in, so that the buffer can go.
    pub fn detach(&mut self) {
        self.pit_token = self.pit_token.as_deref().map(Bytes::copy_from_slice);
    }

    /// The frame that carries `packet` back.
    #[inline]
    pub fn reply(&self, packet: Packet) -> Frame {
        let mut frame = Frame::from(packet);
        frame.pit_token.clone_from(&self.pit_token);
        frame.congestion_mark = self.congestion_mark;
        frame
    }

    /// The Data if there is one, and else a Nack.
    pub fn reply_or_refuse(&self, interest: &Interest, data: Option<Data>) -> Frame {
        self.reply(match data {
            Some(data) => Packet::Data(data),
            None => Packet::Nack(interest.clone(), NackReason::NO_ROUTE),
        })
    }
}
