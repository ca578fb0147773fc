//! Counting what a producer is asked and answers.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use ndnseal_packet::{Frame, Packet};

/// The running totals of a [`Server`](crate::Server), for any thread to read while it serves.
#[derive(Clone, Debug, Default)]
pub struct Meter(Arc<Totals>);

#[derive(Debug, Default)]
struct Totals {
    interests: AtomicU64,
    answered: AtomicU64,
    refused: AtomicU64,
    bytes_sent: AtomicU64,
}

impl Meter {
    /// The Interests that have come.
    pub fn interests(&self) -> u64 {
        self.0.interests.load(Relaxed)
    }

    /// Those that got Data.
    pub fn answered(&self) -> u64 {
        self.0.answered.load(Relaxed)
    }

    /// Those for which there is none.
    pub fn refused(&self) -> u64 {
        self.0.refused.load(Relaxed)
    }

    /// The size of all that Data, without link headers.
    pub fn bytes_sent(&self) -> u64 {
        self.0.bytes_sent.load(Relaxed)
    }

    pub(super) fn count_interests(&self, frames: &[Frame]) {
        let interests = frames.iter().filter(|frame| matches!(frame.packet, Packet::Interest(_)));
        add(&self.0.interests, interests.count() as u64);
    }

    pub(super) fn count_answer(&self, frame: &Frame) {
        if let Packet::Data(data) = &frame.packet {
            add(&self.0.answered, 1);
            add(&self.0.bytes_sent, data.wire().len() as u64);
        } else {
            add(&self.0.refused, 1);
        }
    }
}

/// Only the producer's task writes, so no locked instruction is needed.
fn add(total: &AtomicU64, amount: u64) {
    total.store(total.load(Relaxed) + amount, Relaxed);
}
