//! The routing table, with the strategy choices. It is NFD's RIB and FIB in one: inheritance is
//! worked out at each look-up.

use std::num::NonZeroU32;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Instant;

use hashbrown::HashTable;
use ndnseal_packet::{Bytes, Name};
use smallvec::SmallVec;

use crate::key::{Key, Keys};
use crate::strategy::StrategyId;
use crate::{FaceId, TableStatus};

/// An entry's place in the table at its emptiest, with its first route.
const ENTRY_COST: usize = 300;

/// Each further route, in a vector that has just doubled.
const ROUTE_COST: usize = 2 * size_of::<Route>();

/// Bounds the work of changing one prefix. It is twice the default limit on faces.
const MAX_ROUTES: usize = 8192;

/// The next hops that one Interest may go to, which bounds its work and its PIT entry.
const MAX_NEXT_HOPS: usize = 64;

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
    #[error("the prefix already has {MAX_ROUTES} next hops")]
    TooManyNextHops,
}

/// Routes and strategy choices by prefix.
#[derive(Debug)]
pub(crate) struct Fib {
    capacity: usize,
    size: usize,
    entries: HashTable<FibEntry>,
    /// The depths at which there have been entries; a look-up probes no others.
    depths: Vec<usize>,
    /// Counts the times that a prefix has gained a route that is inherited.
    generation: u32,
    has_strategies: bool,
    /// No route expires earlier.
    next_expiry: Option<Instant>,
    /// Counts the changes that may have added or removed an exposed route.
    pub(crate) exposure_changes: u64,
}

/// The usual prefix and route are held inline, because in a large table each pointer followed
/// is a cache miss.
#[derive(Debug)]
pub(crate) struct FibEntry {
    prefix: SmallVec<[u8; 48]>,
    hash: u64,
    /// Cheapest first.
    pub(crate) routes: SmallVec<[Route; 1]>,
    pub(crate) strategy: Option<StrategyId>,
    /// The generation in which a look-up last found nothing to inherit. While that lasts, the
    /// next ones stop here.
    self_contained_in: AtomicU32,
}

/// A prefix has one route for each face and origin.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Route {
    pub(crate) face: FaceId,
    pub(crate) cost: u64,
    pub(crate) origin: u16,
    /// Whether longer prefixes that have routes of their own use this one too.
    pub(crate) is_inherited: bool,
    /// Whether the routes of shorter prefixes are shut out.
    pub(crate) captures: bool,
    pub(crate) expiry: Option<Instant>,
    /// The key that registered it by `/localhop`.
    pub(crate) registrant: Option<NonZeroU32>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct NextHop {
    pub(crate) face: FaceId,
    pub(crate) cost: u64,
}

impl Route {
    /// NFD's origins for routes that a client exposed, that it announced, and that an operator gave.
    pub(crate) const CLIENT: u16 = 65;
    pub(crate) const ANNOUNCED: u16 = 129;
    pub(crate) const STATIC: u16 = 255;

    /// The bits of a route's Flags.
    pub(crate) const CHILD_INHERIT: u64 = 1;
    pub(crate) const CAPTURE: u64 = 2;

    pub(crate) fn fixed(face: FaceId, cost: u64) -> Self {
        let origin = Self::STATIC;
        Self {
            face,
            cost,
            origin,
            is_inherited: false,
            captures: false,
            expiry: None,
            registrant: None,
        }
    }

    pub(crate) fn flags(&self) -> u64 {
        let inherit = if self.is_inherited { Self::CHILD_INHERIT } else { 0 };
        if self.captures { inherit | Self::CAPTURE } else { inherit }
    }

    pub(crate) fn replaces(&self, old: &Self) -> bool {
        self.face == old.face && self.origin == old.origin
    }

    /// Whether a routing daemon is to hear of it.
    pub(crate) fn is_exposed(&self) -> bool {
        matches!(self.origin, Self::CLIENT | Self::ANNOUNCED)
    }

    pub(crate) fn is_live(&self, now: Instant) -> bool {
        self.expiry.is_none_or(|expiry| now < expiry)
    }
}

impl Fib {
    pub(crate) fn new(capacity: usize) -> Self {
        Self {
            capacity,
            size: 0,
            entries: HashTable::new(),
            depths: Vec::new(),
            generation: 0,
            has_strategies: false,
            next_expiry: None,
            exposure_changes: 0,
        }
    }

    pub(crate) fn status(&self) -> TableStatus {
        TableStatus::new(self.entries.len(), self.size, self.capacity)
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = &FibEntry> {
        self.entries.iter()
    }

    #[inline]
    pub(crate) fn get(&self, key: Key) -> Option<&FibEntry> {
        self.entries.find(key.hash, |entry| entry.is(key))
    }

    /// The prefix with this hash, for the log.
    pub(crate) fn prefix_of(&self, hash: u64) -> Option<Name> {
        self.entries.find(hash, |entry| entry.hash == hash).map(FibEntry::prefix)
    }

    /// Fills `hops`, cheapest first, with the usable next hops of the longest prefix that has
    /// one, and with those that it inherits. Gives the hash of that prefix.
    #[inline]
    pub(crate) fn next_hops(
        &self,
        keys: Keys,
        may_use: impl Fn(FaceId) -> bool,
        hops: &mut Vec<NextHop>,
    ) -> Option<u64> {
        hops.clear();
        let mut matches = self.matches(keys);
        while let Some(entry) = matches.next() {
            entry.put_next_hops(|route| may_use(route.face), hops);
            let is_self_contained =
                entry.self_contained_in.load(Ordering::Relaxed) == self.generation;
            if (is_self_contained && !hops.is_empty()) || entry.captures() {
                return Some(entry.hash);
            }
            if !hops.is_empty() {
                self.inherit(entry, matches, may_use, hops);
                return Some(entry.hash);
            }
        }
        None
    }

    /// Adds to the `hops` of `entry` those that it inherits from its `ancestors`.
    fn inherit<'a>(
        &self,
        entry: &FibEntry,
        ancestors: impl Iterator<Item = &'a FibEntry>,
        may_use: impl Fn(FaceId) -> bool,
        hops: &mut Vec<NextHop>,
    ) {
        // Removing a capture flag starts no new generation, so ancestors behind it are checked too.
        let mut is_captured = false;
        let mut is_self_contained = true;
        for ancestor in ancestors {
            is_self_contained &= !ancestor.routes.iter().any(|route| route.is_inherited);
            if !is_captured {
                ancestor.put_next_hops(|route| route.is_inherited && may_use(route.face), hops);
                is_captured = ancestor.captures();
            }
        }
        if is_self_contained {
            entry.self_contained_in.store(self.generation, Ordering::Relaxed);
        } else {
            hops.sort_by_key(|hop| hop.cost);
        }
    }

    #[inline]
    pub(crate) fn strategy(&self, keys: Keys) -> StrategyId {
        if !self.has_strategies {
            return StrategyId::default();
        }
        self.matches(keys).find_map(|entry| entry.strategy).unwrap_or_default()
    }

    /// Adds a route, or replaces the one of the same face and origin.
    pub(crate) fn add_route(&mut self, keys: Keys, route: Route) -> Result<(), RouteError> {
        let has_room = self.size + ROUTE_COST <= self.capacity;
        let entry = self.entry(keys)?;
        let before = entry.size();
        let was_inherited = entry.routes.iter().any(|old| old.is_inherited);
        match entry.routes.iter().position(|old| route.replaces(old)) {
            Some(index) => drop(entry.routes.remove(index)),
            None if entry.routes.len() == MAX_ROUTES => return Err(RouteError::TooManyNextHops),
            None if !entry.routes.is_empty() && !has_room => return Err(RouteError::TableFull),
            None => {}
        }
        let place = entry.routes.partition_point(|other| other.cost <= route.cost);
        entry.routes.insert(place, route);
        let growth = entry.size() - before;
        self.size += growth;
        self.exposure_changes += u64::from(route.is_exposed());
        if route.is_inherited && !was_inherited {
            self.generation = self.generation.wrapping_add(1);
        }
        self.next_expiry = self.next_expiry.into_iter().chain(route.expiry).min();
        Ok(())
    }

    pub(crate) fn set_strategy(
        &mut self,
        keys: Keys,
        choice: StrategyId,
    ) -> Result<(), RouteError> {
        self.entry(keys)?.strategy = Some(choice);
        self.has_strategies = true;
        Ok(())
    }

    /// Lets `change` take things out of an entry, and drops the entry if nothing is left.
    pub(crate) fn reduce(&mut self, key: Key, change: impl FnOnce(&mut FibEntry)) {
        self.exposure_changes += 1;
        if let Ok(mut found) = self.entries.find_entry(key.hash, |entry| entry.is(key))
            && !found.get_mut().reduce(&mut self.size, change)
        {
            found.remove();
        }
    }

    pub(crate) fn expire(&mut self, now: Instant) {
        if self.next_expiry.is_some_and(|expiry| expiry <= now) {
            self.retain_routes(|route| route.is_live(now));
            let routes = self.entries.iter().flat_map(|entry| &entry.routes);
            self.next_expiry = routes.filter_map(|route| route.expiry).min();
        }
    }

    pub(crate) fn retain_routes(&mut self, keep: impl Fn(&Route) -> bool) {
        self.exposure_changes += 1;
        self.entries.retain(|entry| {
            entry.reduce(&mut self.size, |entry| entry.routes.retain(|route| keep(route)))
        });
    }

    /// The entries whose prefix the name has, longest first.
    #[inline]
    fn matches(&self, keys: Keys) -> impl Iterator<Item = &FibEntry> {
        let depths = self.depths.iter().rev().filter(move |&&depth| depth <= keys.depth());
        depths.map(move |&depth| keys.prefix(depth)).filter_map(|key| self.get(key))
    }

    fn entry(&mut self, keys: Keys) -> Result<&mut FibEntry, RouteError> {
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
                let entry = FibEntry {
                    prefix: key.bytes.into(),
                    hash: key.hash,
                    routes: SmallVec::new(),
                    strategy: None,
                    self_contained_in: AtomicU32::new(0),
                };
                Ok(place.insert(entry).into_mut())
            }
        }
    }
}

impl FibEntry {
    /// Appends the next hops of the routes that `is_usable` picks, each face once.
    #[inline]
    fn put_next_hops(&self, is_usable: impl Fn(&Route) -> bool, hops: &mut Vec<NextHop>) {
        for route in &self.routes {
            if hops.len() == MAX_NEXT_HOPS {
                break;
            }
            if is_usable(route) && hops.iter().all(|hop| hop.face != route.face) {
                hops.push(NextHop { face: route.face, cost: route.cost });
            }
        }
    }

    #[inline]
    fn captures(&self) -> bool {
        self.routes.iter().any(|route| route.captures)
    }

    pub(crate) fn prefix(&self) -> Name {
        Name::from_value(Bytes::copy_from_slice(&self.prefix)).expect("copied from a name")
    }

    #[inline]
    fn is(&self, key: Key) -> bool {
        self.hash == key.hash && *self.prefix == *key.bytes
    }

    fn size(&self) -> usize {
        self.prefix.len() + ENTRY_COST + ROUTE_COST * self.routes.len().saturating_sub(1)
    }

    /// Applies `change`, and takes what it frees off `total`. False if nothing is left.
    fn reduce(&mut self, total: &mut usize, change: impl FnOnce(&mut Self)) -> bool {
        *total -= self.size();
        change(self);
        if self.routes.capacity() > 2 * self.routes.len() {
            self.routes.shrink_to_fit();
        }
        let is_needed = !self.routes.is_empty() || self.strategy.is_some();
        if is_needed {
            *total += self.size();
        }
        is_needed
    }
}
