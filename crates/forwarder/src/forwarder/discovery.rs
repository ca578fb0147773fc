//! Finding the newest version among several next hops, and then the next hop that has it.
//!
//! A discovery Interest is put to all of them as a poll, and the best answer is passed on.

use std::time::{Duration, Instant};

use foldhash::HashMap;
use ndnseal_packet::{Data, Interest, NackReason, Name};
use ndnseal_security::PublicationName;

use super::{Arrival, Forwarder};
use crate::holders::Holders;
use crate::key::{Keys, Scratch};
use crate::topic::{Edition, Part, Topic, edition};
use crate::{FaceId, Links};

/// How long an answer waits for a better one: a round trip between continents. A next hop that
/// is known to be slower gets longer, up to the maximum.
const WAIT: Duration = Duration::from_millis(300);
const MAX_WAIT: Duration = Duration::from_millis(1500);

/// How long a poll is kept, so that a late answer can still update its next hop's delay.
const POLL_LIFETIME: Duration = Duration::from_secs(4);

/// Each poll holds at most one packet. With more polls than this, the first answer wins.
const MAX_POLLS: usize = 1024;

#[derive(Debug, Default)]
pub(super) struct Discovery {
    /// By the hash of the question.
    polls: HashMap<u64, Poll>,
    holders: Holders,
}

#[derive(Debug)]
struct Poll {
    prefix: u64,
    downstream: FaceId,
    started: Instant,
    deadline: Instant,
    /// The next hops that have not answered.
    missing: Vec<FaceId>,
    /// The next hops that sent a Duplicate Nack, and so lead to the same place as another.
    duplicates: Vec<FaceId>,
    best: Option<Answer>,
    /// Whether two answers have differed.
    is_disputed: bool,
    is_settled: bool,
}

#[derive(Debug)]
struct Answer {
    /// True unless its sender is doubted, and then the edition that it names. The highest wins.
    rank: (bool, Option<Edition>),
    data: Data,
    from: Arrival<'static>,
}

impl Discovery {
    #[inline]
    pub(super) fn is_polling(&self) -> bool {
        !self.polls.is_empty()
    }

    #[inline]
    pub(super) fn knows_holders(&self) -> bool {
        !self.holders.is_empty()
    }

    /// Notes that a question has been put to `faces`.
    pub(super) fn start_poll(
        &mut self,
        from: InterestOrigin,
        prefix: u64,
        question: u64,
        faces: &[FaceId],
    ) {
        let InterestOrigin { now, downstream } = from;
        if self.polls.len() == MAX_POLLS {
            self.polls.retain(|_, poll| !poll.is_settled);
        }
        let is_running = self.polls.get(&question).is_some_and(|poll| poll.best.is_some());
        if is_running || self.polls.len() == MAX_POLLS {
            return;
        }
        let slowest = self.holders.of(prefix).iter().map(|holder| holder.delay).max();
        let wait = (slowest.unwrap_or_default() * 3 / 2).clamp(WAIT, MAX_WAIT);
        let poll = Poll {
            prefix,
            downstream,
            started: now,
            deadline: now + wait,
            missing: faces.to_vec(),
            duplicates: Vec::new(),
            best: None,
            is_disputed: false,
            is_settled: false,
        };
        self.polls.insert(question, poll);
    }

    /// The next hops that should be asked first for `topic`, if any are known.
    pub(super) fn preferred(&mut self, from: InterestOrigin, topic: Topic) -> Preferred {
        let InterestOrigin { now, downstream } = from;
        let holders = self.holders.of(topic.prefix);
        let version = match topic.part {
            Part::Manifest((version, _)) | Part::Content(version) => version,
            Part::Discovery { .. } => return Preferred::new(),
        };
        let is_manifest_retry = topic.is_retry
            && matches!(topic.part, Part::Manifest(_))
            && holders.iter().any(|holder| holder.disputes(version));
        if is_manifest_retry {
            for holder in holders.iter_mut() {
                holder.handle_manifest_retry(now, version, downstream);
            }
            // Avoid the next hop whose manifest failed: a second forgery would end the fetch early.
            if holders.iter().any(|holder| holder.is_rejected_by(now, downstream)) {
                let others = holders.iter().filter(|it| !it.is_rejected_by(now, downstream));
                return others.map(|holder| holder.face).collect();
            }
        }
        holders.iter().filter(|holder| holder.has(version)).map(|holder| holder.face).collect()
    }

    pub(super) fn handle_request(&mut self, now: Instant, topic: Topic, faces: &[FaceId]) {
        let Part::Manifest(edition) = topic.part else { return };
        for holder in self.holders.of(topic.prefix) {
            if faces.contains(&holder.face) {
                holder.handle_manifest_request(now, edition);
            }
        }
    }

    /// Notes that `face` served a packet. `had_rivals` is whether others had been asked for it.
    pub(super) fn handle_served(
        &mut self,
        face: FaceId,
        name: &Name,
        keys: Keys,
        had_rivals: bool,
    ) {
        let Some(Topic { prefix, part, .. }) = Topic::of(name, keys) else { return };
        let holders = self.holders.of(prefix);
        match part {
            Part::Manifest((version, _)) if had_rivals || !holders.is_empty() => {
                self.holders.holder(prefix, face).handle_manifest(version);
            }
            // With no holder known, one lost segment would turn the rest away from the best route.
            Part::Content(version) if holders.iter().any(|holder| holder.has(version)) => {
                self.holders.holder(prefix, face).add_version(version);
            }
            _ => {}
        }
    }

    /// The best answer to `question`, once no better one is worth waiting for.
    fn settle(&mut self, now: Instant, question: u64) -> Option<Answer> {
        let poll = self.polls.get_mut(&question)?;
        let holders = self.holders.of(poll.prefix);
        let is_silent =
            |&face: &FaceId| holders.iter().any(|it| it.face == face && it.is_silent(now));
        if now < poll.deadline && !poll.missing.iter().all(is_silent) {
            return None;
        }
        let best = poll.best.take()?;
        poll.is_settled = true;
        for &face in &poll.missing {
            self.holders.holder(poll.prefix, face).handle_silence(now);
        }
        // Both paths to one producer count as having the version, so that cost picks between them.
        if let (false, (_, Some((version, _)))) = (poll.is_disputed, best.rank) {
            for &face in &poll.duplicates {
                self.holders.holder(poll.prefix, face).add_version(version);
            }
        }
        if poll.missing.is_empty() {
            self.polls.remove(&question);
        }
        Some(best)
    }
}

/// When an Interest is forwarded, and for which face.
#[derive(Clone, Copy, Debug)]
pub(super) struct InterestOrigin {
    pub(super) now: Instant,
    pub(super) downstream: FaceId,
}

pub(super) type Preferred = smallvec::SmallVec<[FaceId; 4]>;

impl Forwarder {
    /// Takes `data` if it answers a poll that is still open.
    #[cold]
    pub(super) fn count_answer(
        &mut self,
        from: Arrival,
        data: &Data,
        keys: Keys,
        links: &mut impl Links,
    ) -> bool {
        let Some(topic) = Topic::of(data.name(), keys) else { return false };
        let Part::Discovery { question } = topic.part else { return false };
        let Some(poll) = self.discovery.polls.get_mut(&question) else { return false };
        let Some(index) = poll.missing.iter().position(|&face| face == from.face) else {
            // A second answer must not overtake the poll.
            return poll.best.is_some();
        };
        poll.missing.swap_remove(index);

        let latest = topic.named_version(data);
        let named = latest.as_ref().map(edition);
        let holder = self.discovery.holders.holder(poll.prefix, from.face);
        holder.handle_discovery_answer(named, from.now - poll.started);
        let rank = (named.is_some() && !holder.is_doubted(from.now, poll.downstream), named);
        poll.is_disputed |= poll.best.as_ref().is_some_and(|best| best.rank.1 != named);
        // A late answer may be all that a newer Interest gets, if the other next hops have gone.
        let is_late = poll.is_settled;
        if !is_late && poll.best.as_ref().is_none_or(|best| best.rank < rank) {
            let from = Arrival { pit_token: None, ..from };
            poll.best = Some(Answer { rank, data: data.detached(), from });
        }
        if let Some(latest) = latest {
            self.redirect(from, &latest, links);
        }
        self.settle_poll(from.now, question, links);
        !is_late
    }

    /// Stops waiting for a next hop that has Nacked the question.
    pub(super) fn count_refusal(
        &mut self,
        from: Arrival,
        topic: Topic,
        reason: NackReason,
        links: &mut impl Links,
    ) {
        if let Part::Discovery { question } = topic.part
            && let Some(poll) = self.discovery.polls.get_mut(&question)
            && let Some(index) = poll.missing.iter().position(|&face| face == from.face)
        {
            poll.missing.swap_remove(index);
            if reason == NackReason::DUPLICATE {
                poll.duplicates.push(from.face);
            }
            self.settle_poll(from.now, question, links);
        }
    }

    pub(super) fn time_polls(&mut self, now: Instant, links: &mut impl Links) {
        for question in self.discovery.polls.keys().copied().collect::<Vec<_>>() {
            self.settle_poll(now, question, links);
        }
        self.discovery.polls.retain(|_, poll| now < poll.started + POLL_LIFETIME);
    }

    fn settle_poll(&mut self, now: Instant, question: u64, links: &mut impl Links) {
        if let Some(Answer { data, from, .. }) = self.discovery.settle(now, question) {
            let mut scratch = Scratch::new();
            let keys = self.hasher.keys(data.name(), &mut scratch);
            self.deliver(Arrival { now, ..from }, &data, keys, links);
        }
    }

    /// A consumer that knows the version asks for its manifest and first segment together with
    /// discovery. If those Interests went to other next hops, they now go to one that has it.
    fn redirect(&mut self, from: Arrival, latest: &PublicationName, links: &mut impl Links) {
        let manifest = Interest::builder(latest.manifest()).can_be_prefix();
        for interest in [manifest.build(), Interest::builder(latest.segment(0)).build()] {
            let mut scratch = Scratch::new();
            let key = self.hasher.keys(interest.name(), &mut scratch).full();
            let Some(slot) = self.pit.find(&interest, key) else { continue };
            let holders = self.discovery.holders.of(self.hasher.hash(latest.prefix()));
            let mut holders = holders.iter().filter(|holder| holder.has(latest.version()));
            let is_astray = holders.all(|it| self.pit[slot].out_record(it.face).is_none());
            if is_astray && !self.expire(from.now, slot) {
                self.ask_untried(from.now, slot, links);
            }
        }
    }
}
