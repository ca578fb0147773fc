//! Interests for checkpoints that are yet to be signed.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use ndnseal_packet::{Frame, Interest, Packet};
use ndnseal_security::PublicationName;

use super::catalog::{Key, key};
use super::request::Sender;

/// 32 checkpoints of each of 2,048 streams, in about 20 MiB. Followers of one stream share theirs,
/// because the forwarder sends one Interest for a name however many ask.
const MAX_HELD: usize = 65_536;
/// Keeps the followers of one stream from taking the room of the others.
const MAX_AHEAD: u64 = 1024;

/// A stream, and the number of one of its checkpoints.
type Slot = (Key, u64);

/// The latest Interest for each future checkpoint. When it is full, the oldest makes room.
#[derive(Debug, Default)]
pub(super) struct Held {
    /// Each with the number of its arrival.
    interests: BTreeMap<Slot, (u64, Sender)>,
    by_arrival: BTreeMap<u64, Slot>,
    arrivals: u64,
}

impl Held {
    /// Keeps an Interest for checkpoint `sequence` of the stream that has got as far as `latest`.
    pub(super) fn hold(&mut self, latest: &PublicationName, sequence: u64, mut sender: Sender) {
        if sequence.saturating_sub(latest.checkpoint().unwrap_or(0)) > MAX_AHEAD {
            return;
        }
        sender.detach();
        self.arrivals += 1;
        let slot = (key(latest), sequence);
        self.by_arrival.insert(self.arrivals, slot.clone());
        if let Some((replaced, _)) = self.interests.insert(slot, (self.arrivals, sender)) {
            self.by_arrival.remove(&replaced);
        }
        if self.interests.len() > MAX_HELD
            && let Some((_, oldest)) = self.by_arrival.pop_first()
        {
            self.interests.remove(&oldest);
        }
    }

    pub(super) fn has_any(&self, stream: &PublicationName) -> bool {
        self.interests.range(slots(stream, u64::MAX)).next().is_some()
    }

    /// Gives back the Interests for the checkpoints of `stream` up to number `last`, in order.
    pub(super) fn release(&mut self, stream: &PublicationName, last: u64) -> Vec<Frame> {
        let mut frames = Vec::new();
        while let Some((_, (arrival, sender))) = self.interests.range(slots(stream, last)).next() {
            let slot = self.by_arrival.remove(arrival).expect("each Interest is in both maps");
            // The answer may be the first piece of the checkpoint.
            let interest = Interest::builder(stream.at_checkpoint(slot.1).manifest());
            frames.push(sender.reply(Packet::Interest(interest.can_be_prefix().build())));
            self.interests.remove(&slot);
        }
        frames
    }
}

fn slots(stream: &PublicationName, last: u64) -> RangeInclusive<Slot> {
    (key(stream), 0)..=(key(stream), last)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_interests_make_room_and_no_stream_takes_it_all() {
        let stream = |version| {
            PublicationName::new("/log".parse().unwrap(), version).unwrap().at_checkpoint(0)
        };
        let frame = Interest::builder("/log".parse().unwrap()).build().into();
        let mut held = Held::default();
        let streams = MAX_HELD as u64 / MAX_AHEAD;
        for version in 0..=streams {
            let latest = stream(version);
            for sequence in (1..MAX_AHEAD + 10).chain([1]) {
                held.hold(&latest, sequence, Sender::of(&frame));
            }
        }
        assert_eq!((held.interests.len(), held.by_arrival.len()), (MAX_HELD, MAX_HELD));
        assert!(!held.has_any(&stream(0)));
        assert_eq!(held.release(&stream(1), 3).len(), 3);
        assert_eq!(held.release(&stream(1), u64::MAX).len() as u64, MAX_AHEAD - 3);
    }
}
