//! Segments that were asked for together with their manifest, which saves a small file a round trip.
//!
//! Nothing can be verified before the manifest is. So they wait here, and a transfer that comes to
//! want one treats it as the answer to an Interest of its own.

use std::collections::VecDeque;

use ndnseal_packet::{Data, Frame, Interest, Name, Packet};
use ndnseal_security::PublicationName;
use web_time::Instant;

use super::arrivals::name_of;
use super::stats::FetchStats;

/// Half a megabyte.
const CAPACITY: usize = 64;

#[derive(Debug, Default)]
pub(super) struct EarlySegments(VecDeque<Early>);

#[derive(Debug)]
pub(super) struct Early {
    pub(super) interest: Interest,
    pub(super) source: usize,
    pub(super) sent: Instant,
    pub(super) answer: Option<(Instant, Data)>,
}

impl EarlySegments {
    /// Notes an Interest. Returns false if the same was sent before.
    pub(super) fn ask(&mut self, now: Instant, source: usize, interest: &Interest) -> bool {
        if self.0.iter().any(|early| early.is_for(source, interest.name())) {
            return false;
        }
        self.0.truncate(CAPACITY - 1);
        self.0.push_front(Early { interest: interest.clone(), source, sent: now, answer: None });
        true
    }

    /// Returns whether `frame` answers an early Interest.
    pub(super) fn handle_frame(&mut self, now: Instant, source: usize, frame: &Frame) -> bool {
        let name = name_of(frame);
        let awaits = |early: &Early| early.answer.is_none() && early.is_for(source, name);
        let Some(position) = self.0.iter().position(awaits) else { return false };
        match &frame.packet {
            Packet::Data(data) => self.0[position].answer = Some((now, data.detached())),
            _ => drop(self.0.remove(position)),
        }
        true
    }

    /// Takes a copy of segment `index` that has come, or else the Interest for it at `source`.
    pub(super) fn take(
        &mut self,
        publication: &PublicationName,
        index: u64,
        source: usize,
    ) -> Option<Early> {
        let is_wanted = |early: &Early| early.index_in(publication) == Some(index);
        let answered = self.0.iter().position(|early| early.answer.is_some() && is_wanted(early));
        let awaited = || self.0.iter().position(|early| early.source == source && is_wanted(early));
        let early = self.0.remove(answered.or_else(awaited)?);
        self.0.retain(|other| other.answer.is_some() || !is_wanted(other));
        early
    }

    /// Adds the cost of the segments of `publication` that nobody has wanted.
    pub(super) fn add_cost(&self, publication: &PublicationName, stats: &mut FetchStats) {
        for early in self.0.iter().filter(|early| early.index_in(publication).is_some()) {
            stats.bytes_sent += early.interest.wire().len() as u64;
            if let Some((_, data)) = &early.answer {
                stats.bytes_received += data.wire().len() as u64;
            }
        }
    }

    pub(super) fn forget(&mut self, publication: &PublicationName) {
        self.0.retain(|early| early.index_in(publication).is_none());
    }

    /// Forgets the Interests that were sent before `time` and have had no answer.
    pub(super) fn expire(&mut self, time: Instant) {
        self.0.retain(|early| early.answer.is_some() || early.sent >= time);
    }
}

impl Early {
    fn is_for(&self, source: usize, name: &Name) -> bool {
        self.source == source && self.interest.name() == name
    }

    fn index_in(&self, publication: &PublicationName) -> Option<u64> {
        publication.segment_index(self.interest.name())
    }
}
