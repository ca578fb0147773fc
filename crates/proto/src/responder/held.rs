//! Interests for checkpoints that are yet to be signed.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use ndnseal_packet::{Frame, Interest, Packet};
use ndnseal_security::PublicationName;

use super::{ReplyPath, VersionKey, key_of};

/// 32 checkpoints of each of 2,048 streams, in about 20 MiB. Followers of one stream share theirs,
/// because the forwarder sends one Interest for a name however many ask.
const MAX_HELD: usize = 65_536;
/// Keeps the followers of one stream from taking the room of the others.
const MAX_AHEAD: u64 = 1024;

/// A stream, and the number of one of its checkpoints.
type Slot = (VersionKey, u64);

/// The latest Interest for each future checkpoint. When it is full, the oldest makes room.
#[derive(Debug, Default)]
pub struct Held {
    /// Each with the number of its arrival.
    interests: BTreeMap<Slot, (u64, ReplyPath)>,
    by_arrival: BTreeMap<u64, Slot>,
    arrivals: u64,
}

impl Held {
    /// Keeps an Interest for checkpoint `sequence` of the stream that has got as far as `latest`.
    pub fn hold(&mut self, latest: &PublicationName, sequence: u64, mut path: ReplyPath) {
        if sequence.saturating_sub(latest.checkpoint().unwrap_or(0)) > MAX_AHEAD {
            return;
        }
        path.detach();
        self.arrivals += 1;
        let slot = (key_of(latest), sequence);
        self.by_arrival.insert(self.arrivals, slot.clone());
        if let Some((replaced, _)) = self.interests.insert(slot, (self.arrivals, path)) {
            self.by_arrival.remove(&replaced);
        }
        if self.interests.len() > MAX_HELD
            && let Some((_, oldest)) = self.by_arrival.pop_first()
        {
            self.interests.remove(&oldest);
        }
    }

    /// Whether any Interest for `stream` is held.
    pub fn has_any(&self, stream: &VersionKey) -> bool {
        self.interests.range(slots(stream, u64::MAX)).next().is_some()
    }

    /// Gives back the Interests for the checkpoints of a stream up to `latest`, in order.
    pub fn release(&mut self, latest: &PublicationName) -> Vec<Frame> {
        let due = slots(&key_of(latest), latest.checkpoint().unwrap_or(0));
        let mut frames = Vec::new();
        while let Some((sequence, path)) = self.pop_first(due.clone()) {
            // The answer may be the first piece of the checkpoint.
            let interest = Interest::builder(latest.at_checkpoint(sequence).manifest());
            frames.push(path.reply(Packet::Interest(interest.can_be_prefix().build())));
        }
        frames
    }

    /// Drops all Interests for `stream`.
    pub fn forget(&mut self, stream: &VersionKey) {
        while self.pop_first(slots(stream, u64::MAX)).is_some() {}
    }

    fn pop_first(&mut self, slots: RangeInclusive<Slot>) -> Option<(u64, ReplyPath)> {
        let (_, (arrival, _)) = self.interests.range(slots).next()?;
        let slot = self.by_arrival.remove(arrival)?;
        self.interests.remove(&slot).map(|(_, path)| (slot.1, path))
    }
}

fn slots(stream: &VersionKey, last: u64) -> RangeInclusive<Slot> {
    (stream.clone(), 0)..=(stream.clone(), last)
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
                held.hold(&latest, sequence, ReplyPath::of(&frame));
            }
        }
        assert_eq!((held.interests.len(), held.by_arrival.len()), (MAX_HELD, MAX_HELD));
        assert!(!held.has_any(&key_of(&stream(0))));
        assert_eq!(held.release(&stream(1).at_checkpoint(3)).len(), 3);
        assert_eq!(held.release(&stream(1).at_checkpoint(u64::MAX)).len() as u64, MAX_AHEAD - 3);
        held.forget(&key_of(&stream(2)));
        assert!(!held.has_any(&key_of(&stream(2))) && held.has_any(&key_of(&stream(3))));
    }
}
