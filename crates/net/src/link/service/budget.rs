//! Memory that the links of one task share.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Lets one link keep 24 MiB: 400 Mbit/s over 300 ms is 15 MB, and repairs take a second trip.
const UNACKED_SIZE: usize = 48 << 20;

/// Lets one link keep 850 unfinished packets. On that path, 5% loss leaves about 600.
const REASSEMBLY_SIZE: usize = 16 << 20;

/// What all the links of a face or a node may hold together.
#[derive(Clone, Debug)]
pub struct Budgets {
    pub(super) unacked: Budget,
    pub(super) reassembly: Budget,
}

impl Default for Budgets {
    fn default() -> Self {
        Self { unacked: Budget::new(UNACKED_SIZE), reassembly: Budget::new(REASSEMBLY_SIZE) }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Budget {
    capacity: usize,
    used: Arc<AtomicUsize>,
}

impl Budget {
    fn new(capacity: usize) -> Self {
        Self { capacity, used: Arc::default() }
    }

    pub(super) fn share(&self) -> Share {
        Share { budget: self.clone(), held: 0 }
    }
}

/// One link's part of a budget, given back when dropped.
#[derive(Debug)]
pub(super) struct Share {
    budget: Budget,
    held: usize,
}

impl Share {
    pub(super) fn take(&mut self, len: usize) {
        self.held += len;
        self.budget.used.fetch_add(len, Ordering::Relaxed);
    }

    pub(super) fn give_back(&mut self, len: usize) {
        self.held -= len;
        self.budget.used.fetch_sub(len, Ordering::Relaxed);
    }

    /// No link may hold more than is left free, so a flood leaves room for the others.
    pub(super) fn is_exceeded(&self) -> bool {
        self.held + self.budget.used.load(Ordering::Relaxed) > self.budget.capacity
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.give_back(self.held);
    }
}
