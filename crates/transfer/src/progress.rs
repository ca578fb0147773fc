use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// How far a long operation has come. Pass a clone in its options, and read this one from anywhere.
#[derive(Clone, Debug, Default)]
pub struct Progress(Arc<Counters>);

#[derive(Debug, Default)]
struct Counters {
    done: AtomicU64,
    total: AtomicU64,
}

impl Progress {
    /// The bytes dealt with in the current pass.
    pub fn done(&self) -> u64 {
        self.0.done.load(Relaxed).min(self.total())
    }

    /// The bytes of the current pass; zero until that is known.
    pub fn total(&self) -> u64 {
        self.0.total.load(Relaxed)
    }

    pub(crate) fn start(&self, total: u64) {
        self.0.done.store(0, Relaxed);
        self.0.total.store(total, Relaxed);
    }

    pub(crate) fn advance(&self, bytes: usize) {
        self.0.done.fetch_add(bytes as u64, Relaxed);
    }
}
