//! The Pending Interest Table.

use std::ops::{Index, IndexMut, Range};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use hashbrown::HashTable;
use ndnseal_packet::{Bytes, Component, Data, Interest, NackReason, types};

use crate::key::{Key, Keys, NameHasher, Scratch, name_range};
use crate::{FaceId, TableStatus};

/// An entry's slot in a vector that has just doubled, its index place and one out-record.
const ENTRY_COST: usize = 416;

/// An in-record in a vector that has just doubled.
const RECORD_COST: usize = 2 * size_of::<InRecord>();

/// A free slot keeps its allocations up to this size, so that steady traffic allocates nothing.
const KEPT_WIRE_LEN: usize = 160;

/// Retransmissions closer together than this are dropped. It is half of the 10 ms after which
/// a consumer on a short path may notice a loss.
const MIN_RETRY_GAP: Duration = Duration::from_millis(5);

/// How long an aggregated Interest may outlive the one that is pending upstream. Past that it is
/// forwarded too, or Data that is produced late would find no Interest waiting.
const MAX_UNCOVERED: Duration = Duration::from_millis(250);

/// The Pending Interest Table. Expiry is checked on use and swept, so no packet sets a timer.
#[derive(Debug)]
pub(crate) struct Pit {
    budget: Budget,
    slots: Vec<PitEntry>,
    free: Vec<Slot>,
    by_name: HashTable<Slot>,
    /// How many entries have CanBePrefix. With none, Data needs one probe.
    prefix_entries: usize,
    /// Entries with an implicit digest, counted by the hash of the name before it. Only Data
    /// that is asked for this way has to be digested.
    digest_entries: HashMap<u64, usize>,
}

/// The place of an entry, valid until the entry is removed.
pub(crate) type Slot = usize;

#[derive(Debug)]
pub(crate) struct PitEntry {
    /// A copy of the first Interest; empty in a free slot.
    wire: Vec<u8>,
    name: Range<usize>,
    pub(crate) hash: u64,
    hash_without_digest: Option<u64>,
    pub(crate) can_be_prefix: bool,
    pub(crate) must_be_fresh: bool,
    payer: FaceId,
    /// How often the Interest has been sent upstream.
    pub(crate) round: u32,
    /// The hash of the prefix whose next hops are measured by this entry, if any are.
    pub(crate) measured: Option<u64>,
    /// Whether the forwarder has itself looked for another next hop since the last round.
    pub(crate) is_rerouted: bool,
    /// Whether a NextHopFaceId chose the next hop, so that no other is tried.
    pub(crate) is_pinned: bool,
    in_records: Vec<InRecord>,
    pub(crate) out_records: Vec<OutRecord>,
}

/// A downstream face that waits for the Data.
#[derive(Clone, Debug)]
pub(crate) struct InRecord {
    pub(crate) face: FaceId,
    pub(crate) nonce: u32,
    /// The entry's round once this face's last Interest had been dealt with.
    pub(crate) round: u32,
    pub(crate) expiry: Instant,
    pub(crate) pit_token: Option<Box<[u8]>>,
}

/// An upstream face that was asked.
#[derive(Clone, Copy, Debug)]
pub(crate) struct OutRecord {
    pub(crate) face: FaceId,
    pub(crate) nonce: u32,
    pub(crate) sent: Instant,
    pub(crate) expiry: Instant,
    pub(crate) nack: Option<NackReason>,
    /// Whether the face had been asked before.
    pub(crate) is_repeat: bool,
    /// Whether a retransmission waits for this try to be overdue.
    pub(crate) holds_retry: bool,
    /// Whether it is a copy that a strategy sent to measure the face.
    pub(crate) is_probe: bool,
    /// Whether the producer is meant to hold it. It is then no load, and says nothing of the path
    /// until it expires.
    pub(crate) is_long_poll: bool,
}

impl OutRecord {
    #[inline]
    pub(crate) fn new(face: FaceId, nonce: u32, sent: Instant, expiry: Instant) -> Self {
        Self {
            face,
            nonce,
            sent,
            expiry,
            nack: None,
            is_repeat: false,
            holds_retry: false,
            is_probe: false,
            is_long_poll: false,
        }
    }
}

impl Pit {
    pub(crate) fn new(capacity: usize) -> Self {
        let budget = Budget { capacity, used: 0, by_face: HashMap::default() };
        Self {
            budget,
            slots: Vec::new(),
            free: Vec::new(),
            by_name: HashTable::new(),
            prefix_entries: 0,
            digest_entries: HashMap::default(),
        }
    }

    pub(crate) fn status(&self) -> TableStatus {
        TableStatus::new(self.by_name.len(), self.budget.used, self.budget.capacity)
    }

    pub(crate) fn slots(&self) -> Vec<Slot> {
        self.by_name.iter().copied().collect()
    }

    /// The entry for Interests with this name and these selectors.
    #[inline]
    pub(crate) fn find(&self, interest: &Interest, key: Key) -> Option<Slot> {
        let selectors = (interest.can_be_prefix(), interest.must_be_fresh());
        self.named(key)
            .find(|&slot| (self[slot].can_be_prefix, self[slot].must_be_fresh) == selectors)
    }

    /// Appends the entries that `data` satisfies.
    #[inline]
    pub(crate) fn find_for(
        &self,
        data: &Data,
        keys: Keys,
        hasher: &NameHasher,
        out: &mut Vec<Slot>,
    ) {
        out.extend(self.named(keys.full()));
        if self.prefix_entries > 0 {
            let shorter = (1..keys.depth()).flat_map(|depth| self.named(keys.prefix(depth)));
            out.extend(shorter.filter(|&slot| self[slot].can_be_prefix));
        }
        if self.digest_entries.contains_key(&keys.full().hash) {
            let digest = data.implicit_digest();
            let digest = Component::new(types::IMPLICIT_DIGEST, &digest).expect("32 bytes");
            let name = data.name().with(digest);
            out.extend(self.named(hasher.keys(&name, &mut Scratch::new()).full()));
        }
    }

    /// Makes an entry with no records, unless `face` has used up its share of the table.
    #[inline]
    pub(crate) fn insert(&mut self, interest: &Interest, keys: Keys, face: FaceId) -> Option<Slot> {
        if !self.budget.take(face, interest.wire().len() + ENTRY_COST) {
            return None;
        }
        let slot = self.free.pop().unwrap_or_else(|| {
            self.slots.push(PitEntry::vacant());
            self.slots.len() - 1
        });
        let entry = &mut self.slots[slot];
        entry.wire.reserve_exact(interest.wire().len());
        entry.wire.extend_from_slice(interest.wire());
        entry.name = name_range(interest.wire(), interest.name());
        entry.hash = keys.full().hash;
        entry.hash_without_digest = keys.without_digest().map(|key| key.hash);
        entry.can_be_prefix = interest.can_be_prefix();
        entry.must_be_fresh = interest.must_be_fresh();
        entry.payer = face;
        entry.round = 0;
        entry.measured = None;
        self.prefix_entries += usize::from(entry.can_be_prefix);
        if let Some(hash) = entry.hash_without_digest {
            *self.digest_entries.entry(hash).or_default() += 1;
        }
        self.by_name.insert_unique(entry.hash, slot, |&slot| self.slots[slot].hash);
        Some(slot)
    }

    /// Adds or renews the record of a face. False if the face has used up its share.
    #[inline]
    pub(crate) fn set_in_record(&mut self, slot: Slot, record: InRecord) -> bool {
        let records = &mut self.slots[slot].in_records;
        match records.iter_mut().find(|old| old.face == record.face) {
            Some(old) => *old = record,
            None if self.budget.take(record.face, RECORD_COST) => records.push(record),
            None => return false,
        }
        true
    }

    #[inline]
    pub(crate) fn retain_in_records(&mut self, slot: Slot, keep: impl Fn(&InRecord) -> bool) {
        let records = &mut self.slots[slot].in_records;
        records.retain(|record| {
            let is_kept = keep(record);
            if !is_kept {
                self.budget.give_back(record.face, RECORD_COST);
            }
            is_kept
        });
        records.shrink_to(1.max(2 * records.len()));
    }

    #[inline]
    pub(crate) fn remove(&mut self, slot: Slot) {
        self.retain_in_records(slot, |_| false);
        let entry = &mut self.slots[slot];
        self.budget.give_back(entry.payer, entry.wire.len() + ENTRY_COST);
        self.prefix_entries -= usize::from(entry.can_be_prefix);
        if let Some(hash) = entry.hash_without_digest {
            decrease(&mut self.digest_entries, hash, 1);
        }
        if let Ok(found) = self.by_name.find_entry(entry.hash, |&other| other == slot) {
            found.remove();
        }
        if entry.wire.capacity() > KEPT_WIRE_LEN {
            entry.wire = Vec::new();
        }
        entry.wire.clear();
        entry.out_records.clear();
        entry.out_records.shrink_to(1);
        self.free.push(slot);
    }

    /// Returns the memory of a burst once the table is empty again.
    pub(crate) fn trim(&mut self) {
        if self.by_name.is_empty() && self.slots.len() > 4096 {
            *self = Self::new(self.budget.capacity);
        }
    }

    #[inline]
    fn named(&self, key: Key) -> impl Iterator<Item = Slot> {
        self.by_name.iter_hash(key.hash).copied().filter(move |&slot| {
            let entry = &self[slot];
            entry.hash == key.hash && entry.wire[entry.name.clone()] == *key.bytes
        })
    }
}

impl Index<Slot> for Pit {
    type Output = PitEntry;

    #[inline]
    fn index(&self, slot: Slot) -> &PitEntry {
        &self.slots[slot]
    }
}

impl IndexMut<Slot> for Pit {
    #[inline]
    fn index_mut(&mut self, slot: Slot) -> &mut PitEntry {
        &mut self.slots[slot]
    }
}

impl PitEntry {
    fn vacant() -> Self {
        Self {
            wire: Vec::new(),
            name: 0..0,
            hash: 0,
            hash_without_digest: None,
            can_be_prefix: false,
            must_be_fresh: false,
            payer: FaceId(0),
            round: 0,
            measured: None,
            is_rerouted: false,
            is_pinned: false,
            in_records: Vec::with_capacity(1),
            out_records: Vec::with_capacity(1),
        }
    }

    /// The Interest, as if it had come with `nonce`.
    pub(crate) fn interest(&self, nonce: u32) -> Interest {
        let first = Interest::decode(Bytes::copy_from_slice(&self.wire));
        first.expect("copied from an Interest").with_nonce(nonce)
    }

    #[inline]
    pub(crate) fn in_records(&self) -> &[InRecord] {
        &self.in_records
    }

    #[inline]
    pub(crate) fn in_record(&self, face: FaceId) -> Option<&InRecord> {
        self.in_records.iter().find(|record| record.face == face)
    }

    #[inline]
    pub(crate) fn out_record(&self, face: FaceId) -> Option<&OutRecord> {
        self.out_records.iter().find(|record| record.face == face)
    }

    /// Whether an Interest from `face` that ends at `expiry` needs nothing more sent upstream.
    #[inline]
    pub(crate) fn covers(&self, now: Instant, face: FaceId, expiry: Instant) -> bool {
        let Some(latest) = self.awaited(now).max_by_key(|record| record.sent) else {
            return false;
        };
        // Of many consumers that miss the same Data, only the first to ask again is passed on.
        let is_first_retry = self.in_record(face).is_some_and(|record| record.round == self.round);
        now < latest.sent + MIN_RETRY_GAP
            || !is_first_retry && expiry <= latest.expiry + MAX_UNCOVERED
    }

    /// The upstreams that may still answer.
    #[inline]
    pub(crate) fn awaited(&self, now: Instant) -> impl Iterator<Item = &OutRecord> {
        self.out_records.iter().filter(move |record| record.nack.is_none() && now < record.expiry)
    }
}

/// Shares the table among faces: none may hold more than is left free (Choudhury and Hahne's
/// dynamic threshold), so a flood leaves room for everyone else.
#[derive(Debug)]
struct Budget {
    capacity: usize,
    used: usize,
    by_face: HashMap<FaceId, usize>,
}

impl Budget {
    #[inline]
    fn take(&mut self, face: FaceId, cost: usize) -> bool {
        let free = self.capacity - self.used;
        match self.by_face.get_mut(&face) {
            Some(held) if *held + cost <= free => *held += cost,
            None if cost <= free => _ = self.by_face.insert(face, cost),
            _ => return false,
        }
        self.used += cost;
        true
    }

    #[inline]
    fn give_back(&mut self, face: FaceId, cost: usize) {
        self.used -= cost;
        decrease(&mut self.by_face, face, cost);
    }
}

#[inline]
fn decrease<K: std::hash::Hash + Eq>(counts: &mut HashMap<K, usize>, key: K, by: usize) {
    match counts.get_mut(&key) {
        Some(count) if *count > by => *count -= by,
        _ => {
            counts.remove(&key);
        }
    }
}
