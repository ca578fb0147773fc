//! The routing table, with the strategy choices.

use hashbrown::HashTable;
use ndnseal_packet::{Bytes, Name};
use smallvec::SmallVec;

use crate::key::{Key, Keys};
use crate::{FaceId, Strategy, TableStatus};

/// An entry's place in the table at its emptiest.
const ENTRY_COST: usize = 240;

/// Bounds the work of forwarding one Interest, and the size of its PIT entry.
const MAX_NEXT_HOPS: usize = 32;

/// Why a route or a strategy choice was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RouteError {
    /// The face is closed, or never was.
    #[error("there is no such face")]
    NoSuchFace,
    /// The table has reached [`Config::fib_size`](crate::Config::fib_size).
    #[error("the routing table is full")]
    TableFull,
    /// The prefix has as many next hops as it may.
    #[error("the prefix already has {MAX_NEXT_HOPS} next hops")]
    TooManyNextHops,
}

/// Next hops and strategy choices by prefix.
#[derive(Debug)]
pub(crate) struct Fib {
    capacity: usize,
    size: usize,
    entries: HashTable<Entry>,
    /// The depths at which there have been entries; a look-up probes no others.
    depths: Vec<usize>,
    has_strategies: bool,
}

/// The usual prefix and next hop are held inline, because in a large table each pointer followed
/// is a cache miss.
#[derive(Debug)]
pub(crate) struct Entry {
    prefix: SmallVec<[u8; 48]>,
    hash: u64,
    /// Cheapest first.
    pub(crate) next_hops: SmallVec<[NextHop; 1]>,
    pub(crate) strategy: Option<Strategy>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct NextHop {
    pub(crate) face: FaceId,
    pub(crate) cost: u64,
}

impl Fib {
    pub(crate) fn new(capacity: usize) -> Self {
        Self {
            capacity,
            size: 0,
            entries: HashTable::new(),
            depths: Vec::new(),
            has_strategies: false,
        }
    }

    pub(crate) fn status(&self) -> TableStatus {
        TableStatus::new(self.entries.len(), self.size, self.capacity)
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter()
    }

    /// The entries whose prefix the name has, longest first.
    #[inline]
    pub(crate) fn matches(&self, keys: Keys) -> impl Iterator<Item = &Entry> {
        let depths = self.depths.iter().rev().filter(move |&&depth| depth <= keys.depth());
        depths
            .map(move |&depth| keys.prefix(depth))
            .filter_map(|key| self.entries.find(key.hash, |entry| entry.is(key)))
    }

    #[inline]
    pub(crate) fn strategy(&self, keys: Keys) -> Strategy {
        if !self.has_strategies {
            return Strategy::default();
        }
        self.matches(keys).find_map(|entry| entry.strategy).unwrap_or_default()
    }

    pub(crate) fn add_next_hop(&mut self, keys: Keys, hop: NextHop) -> Result<(), RouteError> {
        let hops = &mut self.entry(keys)?.next_hops;
        hops.retain(|other| other.face != hop.face);
        if hops.len() == MAX_NEXT_HOPS {
            return Err(RouteError::TooManyNextHops);
        }
        hops.reserve_exact(1);
        hops.insert(hops.partition_point(|other| other.cost <= hop.cost), hop);
        Ok(())
    }

    pub(crate) fn set_strategy(&mut self, keys: Keys, choice: Strategy) -> Result<(), RouteError> {
        self.entry(keys)?.strategy = Some(choice);
        self.has_strategies = true;
        Ok(())
    }

    /// Lets `change` take things out of an entry, and drops the entry if nothing is left.
    pub(crate) fn reduce(&mut self, key: Key, change: impl FnOnce(&mut Entry)) {
        if let Ok(mut found) = self.entries.find_entry(key.hash, |entry| entry.is(key)) {
            change(found.get_mut());
            if found.get().is_empty() {
                self.size -= found.remove().0.prefix.len() + ENTRY_COST;
            }
        }
    }

    pub(crate) fn remove_face(&mut self, face: FaceId) {
        self.entries.retain(|entry| {
            entry.next_hops.retain(|hop| hop.face != face);
            if entry.is_empty() {
                self.size -= entry.prefix.len() + ENTRY_COST;
            }
            !entry.is_empty()
        });
    }

    fn entry(&mut self, keys: Keys) -> Result<&mut Entry, RouteError> {
        use hashbrown::hash_table::Entry::{Occupied, Vacant};
        let key = keys.full();
        let cost = key.bytes.len() + ENTRY_COST;
        match self.entries.entry(key.hash, |entry| entry.is(key), |entry| entry.hash) {
            Occupied(found) => Ok(found.into_mut()),
            Vacant(_) if self.size + cost > self.capacity => Err(RouteError::TableFull),
            Vacant(place) => {
                self.size += cost;
                if let Err(at) = self.depths.binary_search(&keys.depth()) {
                    self.depths.insert(at, keys.depth());
                }
                let entry = Entry {
                    prefix: key.bytes.into(),
                    hash: key.hash,
                    next_hops: SmallVec::new(),
                    strategy: None,
                };
                Ok(place.insert(entry).into_mut())
            }
        }
    }
}

impl Entry {
    pub(crate) fn prefix(&self) -> Name {
        Name::from_value(Bytes::copy_from_slice(&self.prefix)).expect("copied from a name")
    }

    #[inline]
    fn is(&self, key: Key) -> bool {
        self.hash == key.hash && *self.prefix == *key.bytes
    }

    fn is_empty(&self) -> bool {
        self.next_hops.is_empty() && self.strategy.is_none()
    }
}
