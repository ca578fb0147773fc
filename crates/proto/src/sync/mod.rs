//! State Vector Sync v3: the members of a group tell each other how much each has announced.
//!
//! A vector is only a hint that something exists. What it leads to is verified when it is fetched.

#[cfg(test)]
mod tests;
mod vector;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use ndnseal_security::Timestamp;

pub use self::vector::{Member, StateVector};
use crate::Instant;

// These three are the specification's defaults.
const PERIOD: Duration = Duration::from_secs(30);
const SUPPRESSION_PERIOD: Duration = Duration::from_millis(200);
const MAX_CLOCK_LEAD: Duration = Duration::from_secs(24 * 3600);

/// Announcements of one member that were not known before.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Update {
    /// Who announced them.
    pub member: Member,
    /// Their sequence numbers.
    pub numbers: RangeInclusive<u64>,
}

/// One member's view of a group. The caller multicasts its vectors, and hands in those of others.
#[derive(Debug)]
pub struct SyncState {
    own: Member,
    vector: StateVector,
    /// The bytes that further members may add to the vector.
    room: usize,
    is_full: bool,
    /// When the number of each member last rose.
    raised: BTreeMap<Member, Instant>,
    /// The first number of each member that [`poll_update`](Self::poll_update) has yet to give.
    unreported: BTreeMap<Member, u64>,
    /// All vectors heard since an outdated one, while this member waits for another to answer it.
    heard: Option<StateVector>,
    deadline: Instant,
    rng: fastrand::Rng,
}

impl SyncState {
    /// The state of `own` as it joins. Its vectors take at most `max_len` bytes of entries, and
    /// members past that are left out. `seed` should be random.
    pub fn new(now: Instant, own: Member, max_len: usize, seed: u64) -> Self {
        Self {
            room: max_len.saturating_sub(own.max_len()),
            own,
            vector: StateVector::default(),
            is_full: false,
            raised: BTreeMap::new(),
            unreported: BTreeMap::new(),
            heard: None,
            // The others answer an empty vector with theirs.
            deadline: now,
            rng: fastrand::Rng::with_seed(seed),
        }
    }

    /// All that is known of the group.
    pub fn vector(&self) -> &StateVector {
        &self.vector
    }

    /// Announces one more thing, and gives its sequence number.
    pub fn announce(&mut self, now: Instant) -> u64 {
        let number = self.vector.get(&self.own).saturating_add(1);
        self.vector.raise(&self.own, number);
        self.raised.insert(self.own.clone(), now);
        (self.heard, self.deadline) = (None, now);
        number
    }

    /// Takes in another member's vector. `time` is the date on this machine.
    pub fn handle_vector(&mut self, now: Instant, time: Timestamp, theirs: &StateVector) {
        let latest = time.plus(MAX_CLOCK_LEAD).unix();
        if theirs.iter().any(|(member, _)| member.bootstrap_time > latest) {
            return;
        }
        let mut known = StateVector::default();
        for (member, number) in theirs.iter() {
            if self.learn(now, member, number) {
                known.raise(member, number);
            }
        }
        if let Some(heard) = &mut self.heard {
            return known.iter().for_each(|(member, number)| heard.raise(member, number));
        }
        // A vector that is due goes out in any case.
        if self.deadline <= now {
            return;
        }
        let oldest_lack = self.lacking_from(&known).map(|member| self.raised[member]).min();
        match oldest_lack {
            None => self.deadline = now + self.period(),
            // The news is probably still on its way to them.
            Some(raised) if now < raised + SUPPRESSION_PERIOD => {}
            Some(_) => (self.heard, self.deadline) = (Some(known), now + self.suppression_delay()),
        }
    }

    /// When [`poll_transmit`](Self::poll_transmit) is next due.
    pub fn poll_timeout(&self) -> Instant {
        self.deadline
    }

    /// The vector to multicast now, if any.
    pub fn poll_transmit(&mut self, now: Instant) -> Option<&StateVector> {
        if now < self.deadline {
            return None;
        }
        self.deadline = now + self.period();
        let heard = self.heard.take();
        let is_needed = heard.is_none_or(|heard| self.lacking_from(&heard).next().is_some());
        is_needed.then_some(&self.vector)
    }

    /// Announcements of others that no earlier call has given.
    pub fn poll_update(&mut self) -> Option<Update> {
        let (member, first) = self.unreported.pop_first()?;
        Some(Update { numbers: first..=self.vector.get(&member), member })
    }

    /// Merges one entry. False if the vector has no room for that member.
    fn learn(&mut self, now: Instant, member: &Member, number: u64) -> bool {
        let before = self.vector.get(member);
        if number <= before {
            return true;
        }
        if *member != self.own {
            let cost = if before == 0 { member.max_len() } else { 0 };
            let Some(room) = self.room.checked_sub(cost) else {
                if !std::mem::replace(&mut self.is_full, true) {
                    tracing::warn!("the sync group is full, so {} is left out", member.name);
                }
                return false;
            };
            self.room = room;
            self.unreported.entry(member.clone()).or_insert(before + 1);
        }
        self.vector.raise(member, number);
        self.raised.insert(member.clone(), now);
        true
    }

    fn lacking_from(&self, other: &StateVector) -> impl Iterator<Item = &Member> {
        let lacking = self.vector.iter().filter(|&(member, number)| other.get(member) < number);
        lacking.map(|(member, _)| member)
    }

    fn period(&mut self) -> Duration {
        PERIOD.mul_f64(0.9 + 0.2 * self.rng.f64())
    }

    /// Most members wait nearly the whole period, so that few answer before they hear the first.
    fn suppression_delay(&mut self) -> Duration {
        SUPPRESSION_PERIOD.mul_f64(1.0 - (-10.0 * self.rng.f64()).exp())
    }
}
