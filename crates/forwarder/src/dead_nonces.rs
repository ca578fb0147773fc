//! The Dead Nonce List, which finds loops that outlast a PIT entry.

use std::mem;
use std::time::{Duration, Instant};

use foldhash::HashSet;

/// NFD's default: longer than any loop takes.
const LIFETIME: Duration = Duration::from_secs(6);

/// Per generation; seven eighths of a power of two fills a hash table without growing it.
const CAPACITY: usize = 57_344;

/// Nonces that were forwarded and have left the PIT, kept to catch loops that outlast an entry.
#[derive(Debug, Default)]
pub(crate) struct DeadNonces {
    young: HashSet<u64>,
    old: HashSet<u64>,
    next_turn: Option<Instant>,
}

impl DeadNonces {
    #[inline]
    pub(crate) fn contains(&self, name_hash: u64, nonce: u32) -> bool {
        let key = name_hash ^ u64::from(nonce);
        self.young.contains(&key) || self.old.contains(&key)
    }

    pub(crate) fn insert(&mut self, name_hash: u64, nonce: u32) {
        if self.young.len() == CAPACITY {
            self.old = mem::take(&mut self.young);
        }
        self.young.insert(name_hash ^ u64::from(nonce));
    }

    pub(crate) fn expire(&mut self, now: Instant) {
        if self.next_turn.is_none_or(|turn| turn <= now) {
            self.old = mem::take(&mut self.young);
            self.next_turn = Some(now + LIFETIME);
        }
    }
}
