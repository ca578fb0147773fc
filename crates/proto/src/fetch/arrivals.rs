//! What a [`Transfer`] does with Data and Nacks.

use ndnseal_packet::{Data, Frame, Interest, NackReason, Name, Packet};
use ndnseal_security::VerifiedSegment;
use web_time::Instant;

use super::peer::Peer;
use super::runs::is_piece;
use super::transfer::{SegmentRequest, Transfer};
use crate::Error;

/// Forged copies of one segment from each source, asked for in every way there is, after which no
/// genuine one is expected.
pub(super) const MAX_FORGED_COPIES: u32 = 12;

/// When frames came, and the number of their source.
#[derive(Clone, Copy, Debug)]
pub(super) struct Arrival {
    pub(super) now: Instant,
    pub(super) source: usize,
}

/// The name of a Data packet, or of the Interest that a Nack sends back.
pub(super) fn name_of(frame: &Frame) -> &Name {
    match &frame.packet {
        Packet::Data(data) => data.name(),
        Packet::Interest(interest) | Packet::Nack(interest, _) => interest.name(),
    }
}

impl Transfer {
    /// Takes in frames, each with the segment that it is about. Returns whether any was of use.
    pub(super) fn handle_frames(
        &mut self,
        from: Arrival,
        frames: Vec<(u64, Frame)>,
        sources: &mut [Peer],
    ) -> bool {
        let mut packets = Vec::with_capacity(frames.len());
        let mut expected = Vec::with_capacity(frames.len());
        let mut is_progress = false;
        for (index, frame) in frames {
            let bytes = frame.payload().len() as u64;
            self.count(index, |stats| stats.bytes_received += bytes);
            match frame.packet {
                Packet::Data(data) if is_piece(index) => {
                    let is_marked = frame.congestion_mark;
                    is_progress |= self.handle_piece(from, index, &data, is_marked, sources);
                }
                Packet::Data(data) => {
                    if let Some(packet) = self.unwrap(from, index, data, sources) {
                        packets.push(packet);
                        expected.push((index, frame.congestion_mark));
                    }
                }
                Packet::Nack(interest, reason) => {
                    self.handle_nack(from, index, &interest, reason, sources);
                }
                Packet::Interest(_) => {}
            }
        }
        let verdicts = self.verifier.verify_all(packets);
        for (verdict, (index, is_marked)) in verdicts.into_iter().zip(expected) {
            match verdict {
                Ok(segment) if segment.index() == index => {
                    self.accept(from, segment, is_marked, sources);
                    is_progress = true;
                }
                _ => self.reject(from, index, sources),
            }
        }
        is_progress
    }

    /// The copy of a wanted segment that `data` is, or completes.
    fn unwrap(
        &mut self,
        from: Arrival,
        index: u64,
        data: Data,
        sources: &mut [Peer],
    ) -> Option<Data> {
        self.flows[from.source].hear(from.now, &mut sources[from.source]);
        let request = self.requests.get_mut(&index)?;
        if self.verifier.manifest().name().segment_index(data.name()).is_some() {
            return Some(data);
        }
        let retry = request.retry.as_mut().filter(|retry| retry.wants(data.name()))?;
        let is_first = !retry.has_started();
        // A malformed piece goes on to be refused like any other forgery.
        let packet = retry.handle(&data).unwrap_or(Some(data));
        if is_first && packet.is_none() {
            for piece in retry.interests() {
                self.pieces.push((from.source, index, piece.nonce(request.nonce).build()));
            }
            self.restart_timer(from, index, sources);
        }
        packet
    }

    /// The other pieces of a retry take a round trip of their own, which must not look like a loss.
    fn restart_timer(&mut self, from: Arrival, index: u64, sources: &mut [Peer]) {
        let bytes = self.size_of(index);
        let Some(request) = self.requests.get_mut(&index) else { return };
        let Some(ticket) = request.ticket_at(from.source) else { return };
        let flow = &mut self.flows[from.source];
        let source = &mut sources[from.source];
        flow.forget(source, ticket);
        request.ticket = Some(flow.send(from.now, source, index, bytes, request.times_asked));
    }

    fn accept(
        &mut self,
        from: Arrival,
        segment: VerifiedSegment,
        is_marked: bool,
        sources: &mut [Peer],
    ) {
        let Some(request) = self.requests.remove(&segment.index()) else { return };
        self.settle(from, segment.index(), &request, is_marked, sources);
        self.deliver(request, segment);
    }

    /// Stops waiting for a `request` that has been answered and removed, and learns from the answer.
    pub(super) fn settle(
        &mut self,
        from: Arrival,
        index: u64,
        request: &SegmentRequest,
        is_marked: bool,
        sources: &mut [Peer],
    ) {
        self.runs.on_answer(request, from.now);
        let flow = &mut self.flows[from.source];
        if let Some(ticket) = request.ticket_at(from.source) {
            flow.answer(from.now, &mut sources[from.source], ticket, is_marked);
        } else {
            if request.times_asked == 1
                && request.last_source == from.source
                && let Some(sent) = request.last_sent
            {
                // It was given up too early.
                flow.rtt.sample(from.now, from.now.saturating_duration_since(sent));
            }
            self.withdraw(index, request, sources);
        }
    }

    pub(super) fn deliver(&mut self, request: SegmentRequest, segment: VerifiedSegment) {
        let copies = std::iter::repeat_n(segment, request.fetches.len());
        for (serial, segment) in request.fetches.into_iter().zip(copies) {
            let fetch = self.fetches.get_mut(&serial).expect("a fetch outlives its requests");
            fetch.deliver(segment);
        }
    }

    fn reject(&mut self, from: Arrival, index: u64, sources: &mut [Peer]) {
        self.count(index, |stats| stats.segments_rejected += 1);
        sources[from.source].on_forgery();
        let Some(request) = self.requests.get_mut(&index) else { return };
        // Only an answer to our own Interest counts against the segment, or a flood could end the fetch.
        let Some(ticket) = request.ticket_at(from.source) else { return };
        request.forgeries += 1;
        request.suspect(from.source);
        let copies = request.forgeries;
        self.fetches.values_mut().for_each(|fetch| fetch.note_refused(index));
        if copies >= MAX_FORGED_COPIES * sources.len() as u32 {
            for serial in request.fetches.clone() {
                self.fail(serial, Error::NoGenuineCopy(self.name_of(index), copies), sources);
            }
        } else {
            self.flows[from.source].answer(from.now, &mut sources[from.source], ticket, false);
            self.requeue(index);
        }
    }

    fn handle_nack(
        &mut self,
        from: Arrival,
        index: u64,
        interest: &Interest,
        reason: NackReason,
        sources: &mut [Peer],
    ) {
        let Some(request) = self.requests.get_mut(&index) else { return };
        let Some(ticket) = request.ticket_at(from.source) else { return };
        if interest.nonce() != Some(request.nonce) {
            return;
        }
        if reason == NackReason::NO_ROUTE && is_piece(index) {
            return self.decline_run(index, sources);
        }
        let source = &mut sources[from.source];
        if reason == NackReason::NO_ROUTE {
            self.flows[from.source].turn_away(from.now, source, ticket);
            // A verifying forwarder says "no route" when all that it can get is a forgery.
            request.suspect(from.source);
        } else {
            self.flows[from.source].refuse(from.now, source, ticket);
        }
        self.requeue(index);
    }
}
