//! What bounds the work and the memory that strangers can cause.

use std::collections::VecDeque;

use ndnseal_security::Timestamp;

/// A token bucket, which starts full.
pub(super) struct Budget {
    /// Credit is counted in milliseconds of waiting.
    cost: u64,
    most: u64,
    credit: u64,
    updated: Timestamp,
}

impl Budget {
    /// Allows `burst` at once, and then one every `interval_ms`.
    pub(super) fn new(burst: u64, interval_ms: u64, now: Timestamp) -> Self {
        let most = burst * interval_ms;
        Self { cost: interval_ms, most, credit: most, updated: now }
    }

    pub(super) fn has_one(&mut self, now: Timestamp) -> bool {
        let elapsed_ms = now.unix().saturating_sub(self.updated.unix()) * 1000;
        self.credit = self.most.min(self.credit + elapsed_ms);
        self.updated = now;
        self.credit >= self.cost
    }

    pub(super) fn take(&mut self, now: Timestamp) -> bool {
        let has_one = self.has_one(now);
        if has_one {
            self.credit -= self.cost;
        }
        has_one
    }
}

/// The newest few of something, each until its time is up.
pub(super) struct Recent<T> {
    capacity: usize,
    entries: VecDeque<(Timestamp, T)>,
}

impl<T> Recent<T> {
    pub(super) fn new(capacity: usize) -> Self {
        Self { capacity, entries: VecDeque::new() }
    }

    pub(super) fn push(&mut self, entry: T, until: Timestamp) {
        if self.entries.len() == self.capacity {
            self.entries.pop_front();
        }
        self.entries.push_back((until, entry));
    }

    pub(super) fn expire(&mut self, now: Timestamp) {
        while self.entries.front().is_some_and(|(until, _)| *until < now) {
            self.entries.pop_front();
        }
    }

    pub(super) fn find(&self, is_wanted: impl Fn(&T) -> bool) -> Option<&T> {
        self.entries.iter().rev().map(|(_, entry)| entry).find(|entry| is_wanted(entry))
    }
}
