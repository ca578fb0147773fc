//! What a mirror's fetches share: turns to run, and the room on the disk.

use std::sync::{Arc, Mutex};

use ndnseal_content::reader::locked;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};

/// Fetches that run at once in each lane: enough to hide the round trips of small publications.
const LANE_WIDTH: usize = 8;
/// The largest version of each lane but the last.
const LANE_LIMITS: [u64; 2] = [SMALL, 256 << 20];
/// A version up to this size does not wait for room on the disk either.
const SMALL: u64 = 1 << 20;

/// Fetches take turns only with those of about their size, so a short one waits for no long one.
pub(super) struct Lanes([Arc<Semaphore>; LANE_LIMITS.len() + 1]);

/// The right to run in a lane, until it is dropped.
pub(super) type LanePermit = OwnedSemaphorePermit;

/// Lets fetches run together only while all of them would fit. Otherwise they could fill the disk
/// with parts of which none can be finished.
#[derive(Default)]
pub(super) struct SpaceBudget(Arc<Reserved>);

#[derive(Default)]
struct Reserved {
    bytes: Mutex<u64>,
    released: Notify,
}

/// Part of the budget, until it is dropped.
pub(super) struct Reservation {
    budget: Arc<Reserved>,
    bytes: u64,
}

impl Default for Lanes {
    fn default() -> Self {
        Self(std::array::from_fn(|_| Arc::new(Semaphore::new(LANE_WIDTH))))
    }
}

impl Lanes {
    /// Waits for a turn to fetch `len` bytes.
    pub(super) async fn enter(&self, len: u64) -> LanePermit {
        let lane = &self.0[LANE_LIMITS.partition_point(|&limit| limit < len)];
        lane.clone().acquire_owned().await.expect("no lane is closed")
    }
}

impl SpaceBudget {
    /// As the length for [`reserve`](Self::reserve), it waits until no other fetch is running.
    pub(super) const ALL: u64 = 1 << 62;

    pub(super) fn is_small(len: u64) -> bool {
        len <= SMALL
    }

    /// Waits until `len` more bytes fit in the `free` space, or until nothing else is reserved:
    /// shared and compressed chunks may make a version fit that seems too large.
    pub(super) async fn reserve(&self, len: u64, free: impl Fn() -> Option<u64>) -> Reservation {
        let bytes = len.min(Self::ALL);
        loop {
            let released = self.0.released.notified();
            let Some(free) = free() else {
                return Reservation { budget: self.0.clone(), bytes: 0 };
            };
            {
                let mut reserved = locked(&self.0.bytes);
                if *reserved == 0 || *reserved + bytes <= free {
                    *reserved += bytes;
                    return Reservation { budget: self.0.clone(), bytes };
                }
            }
            released.await;
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        *locked(&self.budget.bytes) -= self.bytes;
        self.budget.released.notify_waiters();
    }
}
