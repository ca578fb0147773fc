//! Interests that one publication is to answer, in a form that can wait for another thread.

use bytes::Bytes;
use ndnseal_packet::{Data, Frame, Interest, NackReason, Packet};
use ndnseal_security::Manifest;

use super::catalog::Part;
use crate::publish::publication::Scratch;
use crate::storage::Wait;
use crate::{Error, Publication};

/// Interests whose answers may have to be read from a disk.
#[derive(Debug)]
pub(super) enum Request {
    /// Plain Interests for segments, which are read and hashed together.
    Segments { manifest: Manifest, indices: Vec<u64>, senders: Vec<Sender> },
    /// Any other Interest.
    Single { interest: Interest, part: Part, sender: Sender },
}

impl Request {
    /// The number of Interests.
    pub(super) fn len(&self) -> usize {
        match self {
            Self::Segments { indices, .. } => indices.len(),
            Self::Single { .. } => 1,
        }
    }

    /// About the memory that it takes once it is [detached](Self::detach).
    pub(super) fn size(&self) -> usize {
        let owned = match self {
            Self::Segments { indices, .. } => indices.len() * (size_of::<u64>() + Sender::SIZE),
            // The part holds the name twice more.
            Self::Single { interest, .. } => 3 * interest.wire().len() + Sender::SIZE,
        };
        size_of::<Self>() + owned
    }

    /// Copies what it shares with the buffer that it was received in, so that the buffer can go.
    pub(super) fn detach(&mut self) {
        match self {
            Self::Segments { senders, .. } => {
                for sender in senders {
                    sender.detach();
                }
            }
            Self::Single { interest, sender, .. } => {
                let wire = Bytes::copy_from_slice(interest.wire());
                *interest = Interest::decode(wire).expect("it was decoded before");
                sender.detach();
            }
        }
    }

    /// Hands `send` an answer for each Interest, or fails and sends nothing.
    pub(super) fn answer(
        &self,
        publication: &Publication,
        wait: Wait,
        scratch: &mut Scratch,
        mut send: impl FnMut(Frame),
    ) -> Result<(), Error> {
        match self {
            Self::Segments { manifest, indices, senders } => {
                let packets = publication.encode(manifest, indices, wait, scratch)?;
                for (sender, data) in senders.iter().zip(packets) {
                    send(sender.reply(Packet::Data(data)));
                }
            }
            Self::Single { interest, part, sender } => {
                let find = |_: &_| packet(publication, part, wait, scratch);
                send(sender.reply_or_refuse(interest, ndnseal_security::answer(interest, find)?));
            }
        }
        Ok(())
    }
}

fn packet(
    publication: &Publication,
    part: &Part,
    wait: Wait,
    scratch: &mut Scratch,
) -> Result<Option<Data>, Error> {
    let (Part::Manifest(name) | Part::Segment(name, _) | Part::Hint(name, _)) = part;
    let Some(manifest) = publication.seal().find(name, wait)? else { return Ok(None) };
    match *part {
        Part::Manifest(_) => Ok(Some(manifest.packet().clone())),
        Part::Segment(_, index) if index < manifest.segmentation().segments() => {
            Ok(publication.encode(&manifest, &[index], wait, scratch)?.pop())
        }
        Part::Segment(..) => Ok(None),
        Part::Hint(_, ref asked) => {
            let (request, name) = &**asked;
            let answer = publication.hint(&manifest, request, wait, scratch)?;
            Ok(answer.map(|answer| Data::builder(name.clone()).content(&answer).digest()))
        }
    }
}

/// The link headers of an Interest that go back with its answer.
#[derive(Debug)]
pub(super) struct Sender {
    pit_token: Option<Bytes>,
    /// A mark on the Interest's way here is for the consumer, too.
    congestion_mark: bool,
}

impl Sender {
    /// With the longest token that NDNLPv2 allows.
    const SIZE: usize = size_of::<Self>() + 32;

    pub(super) fn of(frame: &Frame) -> Self {
        Self { pit_token: frame.pit_token.clone(), congestion_mark: frame.congestion_mark }
    }

    pub(super) fn detach(&mut self) {
        self.pit_token = self.pit_token.as_deref().map(Bytes::copy_from_slice);
    }

    pub(super) fn reply(&self, packet: Packet) -> Frame {
        let mut frame = Frame::from(packet);
        frame.pit_token.clone_from(&self.pit_token);
        frame.congestion_mark = self.congestion_mark;
        frame
    }

    /// The Data if there is one, and else a Nack.
    pub(super) fn reply_or_refuse(&self, interest: &Interest, data: Option<Data>) -> Frame {
        self.reply(match data {
            Some(data) => Packet::Data(data),
            None => Packet::Nack(interest.clone(), NackReason::NO_ROUTE),
        })
    }
}
