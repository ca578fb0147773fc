//! One Interest for a packet that nothing vouches for, such as a page of a catalogue.

use std::time::Duration;

use ndnseal_packet::{Data, Frame, Interest, NackReason, Packet};
use web_time::Instant;

use super::engine::Engine;
use super::manifest_resolver::Connection;
use crate::Error;

/// Once one source has answered, the others get this long, since not all forwarders send Nacks.
const OTHERS_GRACE: Duration = Duration::from_secs(1);

/// Whose answers an [`UnsignedRequest`] wants.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fanout {
    /// The best source's, or after a Nack or a silence the next one's.
    Any,
    /// The first to come, with every source asked at once, even one that is still connecting.
    First,
    /// One from each source that has one.
    Each,
    /// That of this source, which may hold the Interest until it has something to say. It is asked
    /// once, and any Nack or the loss of its connection ends the request.
    Held(usize),
}

/// Sends one Interest until it is answered, refused or out of time.
#[derive(Debug)]
pub struct UnsignedRequest {
    interest: Interest,
    fanout: Fanout,
    sources: Vec<UnsignedStatus>,
    answers: Vec<Data>,
    /// When to ask again. `None` is at once.
    next_try: Option<Instant>,
    timeout: Duration,
    deadline: Option<Instant>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum UnsignedStatus {
    Open { times_asked: u32 },
    Done,
}

impl UnsignedRequest {
    /// A request to some of so many `sources`, which gives up after `timeout`.
    pub fn new(
        now: Instant,
        interest: Interest,
        fanout: Fanout,
        sources: usize,
        timeout: Duration,
    ) -> Self {
        Self {
            interest,
            fanout,
            sources: vec![UnsignedStatus::Open { times_asked: 0 }; sources],
            answers: Vec::new(),
            next_try: None,
            timeout,
            deadline: now.checked_add(timeout),
        }
    }

    /// Hands `send` the Interest for each source that is to be asked now.
    pub fn poll_transmit(
        &mut self,
        now: Instant,
        engine: &Engine,
        rng: &mut fastrand::Rng,
        send: &mut dyn FnMut(usize, Interest),
    ) {
        if self.next_try.is_some_and(|at| now < at) {
            return;
        }
        let mut open: Vec<(usize, u32)> = Vec::new();
        for source in engine.sources_by_merit() {
            let is_wanted = !matches!(self.fanout, Fanout::Held(holder) if holder != source);
            if let UnsignedStatus::Open { times_asked } = self.sources[source]
                && is_wanted
            {
                open.push((source, times_asked));
            }
        }
        if self.fanout == Fanout::Any {
            open.sort_by_key(|&(_, times_asked)| times_asked);
            open.truncate(1);
        }
        let mut wait = None;
        for (source, times_asked) in open {
            self.sources[source] = UnsignedStatus::Open { times_asked: times_asked + 1 };
            send(source, self.interest.with_nonce(rng.u32(..)));
            wait = wait.max(Some(engine.timeout_of(now, source, times_asked)));
        }
        if let Fanout::Held(_) = self.fanout {
            wait = wait.and(Some(self.timeout));
        }
        self.next_try = wait.map(|wait| now + wait);
    }

    /// When `poll_transmit` and `poll_outcome` are next due.
    pub fn poll_timeout(&self) -> Option<Instant> {
        self.next_try.into_iter().chain(self.deadline).min()
    }

    /// At least one answer, or else the reason, once there is no more to wait for.
    pub fn poll_outcome(
        &mut self,
        now: Instant,
        connections: &[Connection],
    ) -> Option<Result<Vec<Data>, Error>> {
        let mut sources = self.sources.iter().zip(connections);
        let is_awaited = sources.any(|(&status, &link)| {
            let is_coming = link == Connection::Pending && self.fanout == Fanout::First;
            status != UnsignedStatus::Done && (link == Connection::Up || is_coming)
        });
        let all_have_spoken = match self.fanout {
            Fanout::Held(holder) => {
                self.sources[holder] == UnsignedStatus::Done
                    || connections[holder] == Connection::Down
            }
            _ => !is_awaited && self.sources.contains(&UnsignedStatus::Done),
        };
        let is_enough = self.fanout != Fanout::Each && !self.answers.is_empty();
        if !is_enough && !all_have_spoken && self.deadline.is_none_or(|at| now < at) {
            return None;
        }
        let name = self.interest.name().clone();
        Some(if !self.answers.is_empty() {
            Ok(std::mem::take(&mut self.answers))
        } else if all_have_spoken {
            Err(Error::NotServed(name))
        } else {
            Err(Error::Timeout(name, self.timeout))
        })
    }

    /// Takes in a frame that came from `source`.
    pub fn handle_frame(&mut self, now: Instant, source: usize, frame: &Frame) {
        let is_held = self.fanout == Fanout::Held(source);
        let is_foreign = matches!(self.fanout, Fanout::Held(_)) && !is_held;
        if self.sources[source] == UnsignedStatus::Done || is_foreign {
            return;
        }
        match &frame.packet {
            Packet::Data(data) if self.interest.matches(data) => {
                self.sources[source] = UnsignedStatus::Done;
                self.answers.push(data.detached());
                self.deadline = self.deadline.into_iter().chain([now + OTHERS_GRACE]).min();
            }
            Packet::Nack(nacked, reason)
                if nacked.name() == self.interest.name()
                    && (is_held || *reason == NackReason::NO_ROUTE) =>
            {
                self.sources[source] = UnsignedStatus::Done;
                self.next_try.take_if(|_| self.fanout == Fanout::Any);
            }
            _ => {}
        }
    }
}
