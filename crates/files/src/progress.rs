//! Watching a long operation from outside, and cancelling it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

/// The failure of an operation whose [`Progress`] was cancelled.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("the operation was cancelled")]
pub struct Cancelled;

/// How far a long operation has come. Pass a clone in its options, and read this one from anywhere.
#[derive(Clone, Debug, Default)]
pub struct Progress(Arc<Counters>);

#[derive(Debug, Default)]
struct Counters {
    done: AtomicU64,
    total: AtomicU64,
    is_cancelled: AtomicBool,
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

    /// Makes signing, verifying and adding to a repository fail at their next block of content.
    /// A fetch is cancelled by dropping it.
    pub fn cancel(&self) {
        self.0.is_cancelled.store(true, Relaxed);
    }

    /// Whether a clone still exists, as it does until a cancelled operation has let go of its files.
    pub fn is_in_use(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    /// Fails once the operation is cancelled.
    pub fn check(&self) -> Result<(), Cancelled> {
        if self.0.is_cancelled.load(Relaxed) { Err(Cancelled) } else { Ok(()) }
    }

    /// Begins a pass over `total` bytes.
    pub fn start(&self, total: u64) {
        self.0.done.store(0, Relaxed);
        self.0.total.store(total, Relaxed);
    }

    /// Counts so many more `bytes` as done.
    pub fn advance(&self, bytes: usize) {
        self.0.done.fetch_add(bytes as u64, Relaxed);
    }
}
