//! Compressed runs in a cache.
//!
//! A piece cannot be verified alone. So a verifying cache passes pieces on, puts copies together,
//! and stores a run only once all its segments have been verified.

use std::collections::VecDeque;
use std::time::Instant;

use ndnseal_format::run::{self, Assembly, PieceId};
use ndnseal_packet::{Data, Interest};
use ndnseal_security::PublicationName;

use super::{Arrival, Forwarder};
use crate::FaceId;
use crate::key::Scratch;

/// Unfinished runs: at most so many, of so many bytes. The oldest make room.
const MAX_RUNS: usize = 256;
const MAX_BYTES: usize = 32 << 20;

/// The runs of which some pieces have passed, oldest first.
#[derive(Debug, Default)]
pub(super) struct PassingRuns(VecDeque<PassingRun>);

#[derive(Debug)]
struct PassingRun {
    name: PublicationName,
    assembly: Assembly,
    /// The face that sent all of its pieces. If several did, nothing shows which sent a forgery.
    sender: Option<FaceId>,
}

impl Forwarder {
    /// Takes a copy of `data` if it is a piece of a known publication, and stores the run that it ends.
    pub(super) fn collect_piece(&mut self, from: Arrival, data: &Data) {
        let Some((name, id)) = PieceId::parse(data.name()) else { return };
        let verification = &mut self.verification;
        let hash = self.hasher.hash(name.as_name());
        let Some(verifier) = verification.publications.get(hash, verification.time) else { return };
        let runs = &mut verification.runs.0;
        let is_of =
            |run: &PassingRun, id: &PieceId| run.assembly.id(id.index) == *id && run.name == name;
        if id.index == 0 {
            let segmentation = verifier.manifest().segmentation();
            let Ok(new) = Assembly::new(segmentation, id.segments.clone(), data.content()) else {
                return;
            };
            if !runs.iter().any(|run| is_of(run, &new.id(1))) {
                runs.push_back(PassingRun {
                    name: name.clone(),
                    assembly: new,
                    sender: Some(from.face),
                });
            }
        }
        let Some(position) = runs.iter().rposition(|run| is_of(run, &id)) else { return };
        let PassingRun { assembly, sender, .. } = &mut runs[position];
        sender.take_if(|face| *face != from.face);
        let size = assembly.size();
        if id.index > 0 && assembly.insert(&id, data.content()).is_err() {
            return;
        }
        if !assembly.missing().is_empty() {
            if id.index == 0 || assembly.size() > size {
                verification.runs.trim();
            }
            return;
        }
        let PassingRun { assembly, sender, .. } = runs.remove(position).expect("it was just found");
        let body = assembly.finish().ok().filter(|body| body.verify(verifier).is_ok());
        let Some(body) = body else {
            self.faces.avoid(sender, from.now);
            return self.count_forgery(from, data);
        };
        // The packets are made anew, since nothing has checked the rest of those that came.
        let (prefix, mut scratch) = (run::prefix(&name), Scratch::new());
        for packet in body.pieces().filter_map(|id| body.packet(&prefix, &id)) {
            self.counters.verified += 1;
            let keys = self.hasher.keys(packet.name(), &mut scratch);
            self.content_store.insert(from.now, &packet, keys);
        }
    }

    /// Declines the run that `interest` asks for the head of, if its segments seem to be cached.
    pub(super) fn decline_cached_run(&mut self, now: Instant, interest: &Interest) -> Option<Data> {
        let (name, id) = PieceId::parse(interest.name()).filter(|(_, id)| id.index == 0)?;
        let mut scratch = Scratch::new();
        for index in [id.segments.start, id.segments.end - 1] {
            let segment = Interest::builder(name.segment(index)).build();
            self.content_store.find(
                now,
                &segment,
                self.hasher.keys(segment.name(), &mut scratch),
            )?;
        }
        Some(id.decline(&run::prefix(&name))).filter(|answer| interest.matches(answer))
    }
}

impl PassingRuns {
    fn trim(&mut self) {
        let mut bytes: usize = self.0.iter().map(|run| run.assembly.size()).sum();
        while (bytes > MAX_BYTES || self.0.len() > MAX_RUNS)
            && let Some(oldest) = self.0.pop_front()
        {
            bytes -= oldest.assembly.size();
        }
    }
}
