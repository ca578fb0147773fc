//! The content store.

mod editions;
mod eviction;

use std::ops::Range;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use hashbrown::HashTable;
use ndnseal_packet::{Bytes, Data, Interest, Name};

use self::editions::{Editions, Latest, is_metadata};
use self::eviction::{Eviction, QUEUES, Queue};
use crate::TableStatus;
use crate::key::{Key, Keys, name_range};

/// An entry's slot, its places in both indexes at their emptiest, and the allocator's headers.
const ENTRY_COST: usize = 320;

/// Allocations are rounded up to this, so that an evicted segment's fits the next one.
const SIZE_STEP: usize = 64;

/// How many components longer than a CanBePrefix Interest a cached answer may be. Two reach
/// `/v=…/seg=…` and a certificate's `/<issuer>/v=…`; anything deeper is a miss.
const PREFIX_REACH: usize = 2;

/// Keeps `Instant` arithmetic in range whatever FreshnessPeriod a packet claims.
const MAX_FRESHNESS: Duration = Duration::from_secs(365 * 24 * 3600);

/// Cached Data.
///
/// Packets are copied in. A slice would keep its whole receive buffer alive, and the bound would
/// then say nothing about memory.
#[derive(Debug)]
pub(crate) struct ContentStore {
    capacity: usize,
    /// Whether new Data is kept, and whether Interests are answered.
    pub(crate) admits: bool,
    pub(crate) serves: bool,
    eviction: Eviction,
    editions: Editions,
    slots: Vec<CacheEntry>,
    free: Vec<usize>,
    by_name: HashTable<usize>,
    /// The latest entry under each prefix hash.
    by_prefix: HashMap<u64, usize>,
}

#[derive(Debug, Default)]
struct CacheEntry {
    /// The packet, which is `len` bytes long, and padding.
    buffer: Bytes,
    len: usize,
    name: Range<usize>,
    hash: u64,
    prefixes: [u64; PREFIX_REACH],
    stale_at: Option<Instant>,
    is_metadata: bool,
}

impl ContentStore {
    pub(crate) fn new(capacity: usize) -> Self {
        Self {
            capacity,
            admits: true,
            serves: true,
            eviction: Eviction::new(capacity),
            editions: Editions::default(),
            slots: (0..QUEUES).map(|_| CacheEntry::default()).collect(),
            free: Vec::new(),
            by_name: HashTable::new(),
            by_prefix: HashMap::default(),
        }
    }

    /// Evicts what no longer fits.
    pub(crate) fn set_capacity(&mut self, capacity: usize) {
        self.capacity = capacity;
        self.eviction.capacity = capacity;
        while self.eviction.size() > capacity {
            let victim = self.eviction.victim(0);
            self.remove(victim);
        }
    }

    /// Removes the packets whose names `is_unwanted` picks.
    pub(crate) fn evict(&mut self, is_unwanted: impl Fn(&Name) -> bool) {
        for slot in self.by_name.iter().copied().collect::<Vec<_>>() {
            let entry = &self.slots[slot];
            let name = Name::from_value(entry.buffer.slice(entry.name.clone()));
            if is_unwanted(&name.expect("copied from a packet")) {
                self.remove(slot);
            }
        }
    }

    pub(crate) fn status(&self) -> TableStatus {
        TableStatus::new(self.by_name.len(), self.eviction.size(), self.capacity)
    }

    #[inline]
    pub(crate) fn find(&mut self, now: Instant, interest: &Interest, keys: Keys) -> Option<Data> {
        if !self.serves {
            return None;
        }
        let key = keys.without_digest().unwrap_or(keys.full());
        if let Some(data) = self.slot_of(key).and_then(|slot| self.answer(now, interest, slot)) {
            return Some(data);
        }
        if !interest.can_be_prefix() {
            return None;
        }
        if keys.has_keyword() && !interest.must_be_fresh() {
            match self.editions.latest(interest.name(), keys) {
                Some(Latest::Made(answer)) if interest.matches(&answer) => return Some(answer),
                Some(Latest::Cached(slot)) => {
                    // It may be the answer to another question, such as one about a version.
                    if let Some(answer) = self.answer(now, interest, slot) {
                        return Some(answer);
                    }
                }
                _ => {}
            }
        }
        self.answer(now, interest, *self.by_prefix.get(&keys.full().hash)?)
    }

    pub(crate) fn insert(&mut self, now: Instant, data: &Data, keys: Keys) {
        let len = data.wire().len();
        let padded = len.next_multiple_of(SIZE_STEP);
        let cost = padded + ENTRY_COST;
        if cost > self.capacity || !self.admits {
            return;
        }
        let key = keys.full();
        let mut evicted = self.slot_of(key).map(|slot| self.remove(slot));
        while self.eviction.size() + cost > self.capacity {
            let victim = self.eviction.victim(cost);
            evicted = Some(self.remove(victim));
        }
        // Freeing and allocating would cost as much as the copy: both touch cold memory.
        let reused =
            evicted.filter(|old| old.len() == padded).and_then(|old| old.try_into_mut().ok());
        let mut buffer = reused.map_or_else(|| Vec::with_capacity(padded), Vec::from);
        buffer.clear();
        buffer.extend_from_slice(data.wire());
        buffer.resize(padded, 0);

        let slot = self.free.pop().unwrap_or_else(|| {
            self.slots.push(CacheEntry::default());
            self.slots.len() - 1
        });
        let is_metadata = is_metadata(data, keys);
        let prefixes: [u64; PREFIX_REACH] =
            std::array::from_fn(|i| keys.prefix(keys.depth().saturating_sub(i + 1)).hash);
        self.slots[slot] = CacheEntry {
            buffer: buffer.into(),
            len,
            name: name_range(data.wire(), data.name()),
            hash: key.hash,
            prefixes,
            stale_at: Some(now + data.freshness().min(MAX_FRESHNESS)),
            is_metadata,
        };
        let queue = if is_metadata { Queue::Metadata } else { Queue::Recent };
        self.eviction.insert(slot, queue, prefixes[0], cost);
        if is_metadata {
            self.editions.insert(slot, data, keys);
        }
        self.by_name.insert_unique(key.hash, slot, |&slot| self.slots[slot].hash);
        for prefix in prefixes {
            self.by_prefix.insert(prefix, slot);
        }
    }

    #[inline]
    fn slot_of(&self, key: Key) -> Option<usize> {
        let is_match = |&slot: &usize| {
            let entry = &self.slots[slot];
            entry.hash == key.hash && entry.buffer[entry.name.clone()] == *key.bytes
        };
        self.by_name.find(key.hash, is_match).copied()
    }

    fn answer(&mut self, now: Instant, interest: &Interest, slot: usize) -> Option<Data> {
        let entry = &self.slots[slot];
        if interest.must_be_fresh() && entry.stale_at <= Some(now) {
            return None;
        }
        let data = Data::decode(entry.buffer.slice(..entry.len))
            .ok()
            .filter(|data| interest.matches(data))?;
        self.eviction.handle_use(slot);
        Some(data)
    }

    fn remove(&mut self, slot: usize) -> Bytes {
        self.eviction.remove(slot);
        let entry = std::mem::take(&mut self.slots[slot]);
        if let Ok(found) = self.by_name.find_entry(entry.hash, |&other| other == slot) {
            found.remove();
        }
        for prefix in entry.prefixes {
            if self.by_prefix.get(&prefix) == Some(&slot) {
                self.by_prefix.remove(&prefix);
            }
        }
        if entry.is_metadata {
            self.editions.remove(slot);
        }
        self.free.push(slot);
        entry.buffer
    }
}
