//! Which packet leaves a full content store.
//!
//! A new packet waits in a short queue, and then joins the main one, where each use buys it
//! another round (CLOCK). A packet that nobody has asked for again cannot push out one with the
//! same parent name. So a file larger than the store keeps a part of itself there, instead of
//! evicting its own start just before the next consumer wants it.

/// The share of the store that the queue of new packets takes. It serves consumers that follow
/// each other closely.
const RECENT_SHARE: usize = 16;

/// Signposts are evicted only once they take more than this share.
const SIGNPOST_SHARE: usize = 4;

/// The rounds that a packet can have in hand.
const MAX_USES: u8 = 3;

/// Each queue is a ring, closed by the slot with its number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Queue {
    #[default]
    Recent,
    Main,
    /// Discovery answers, manifests, cap pages and certificates, without which cached segments
    /// are of no use.
    Signposts,
}

/// The slots below this hold no packet.
pub(super) const QUEUES: usize = 3;

#[derive(Debug)]
pub(super) struct Eviction {
    capacity: usize,
    places: Vec<Place>,
    sizes: [usize; QUEUES],
}

#[derive(Clone, Copy, Debug, Default)]
struct Place {
    /// The hash of the name without its last component.
    parent: u64,
    newer: usize,
    older: usize,
    cost: usize,
    uses: u8,
    queue: Queue,
}

impl Eviction {
    pub(super) fn new(capacity: usize) -> Self {
        let ring = |slot| Place { newer: slot, older: slot, ..Place::default() };
        Self { capacity, places: (0..QUEUES).map(ring).collect(), sizes: [0; QUEUES] }
    }

    #[inline]
    pub(super) fn size(&self) -> usize {
        self.sizes.iter().sum()
    }

    /// `slot` must be free, and at most one past the highest so far.
    #[inline]
    pub(super) fn insert(&mut self, slot: usize, queue: Queue, parent: u64, cost: usize) {
        while let Some(oldest) = self.leaving_recent(cost) {
            self.requeue(oldest, Queue::Main);
        }
        if slot == self.places.len() {
            self.places.push(Place::default());
        }
        self.places[slot] = Place { parent, cost, ..Place::default() };
        self.append(slot, queue);
    }

    #[inline]
    pub(super) fn handle_use(&mut self, slot: usize) {
        let place = &mut self.places[slot];
        place.uses = MAX_USES.min(place.uses + 1);
    }

    /// The packet to evict for one that costs `cost`. The store must not be empty.
    #[inline]
    pub(super) fn victim(&mut self, cost: usize) -> usize {
        if self.sizes[Queue::Signposts as usize] > self.capacity / SIGNPOST_SHARE {
            return self.next_unused(Queue::Signposts).expect("the queue has a size");
        }
        let Some(unused) = self.next_unused(Queue::Main) else {
            let oldest = self.oldest(Queue::Recent).or(self.oldest(Queue::Signposts));
            return oldest.expect("the store is not empty");
        };
        if let Some(newcomer) = self.leaving_recent(cost)
            && self.places[newcomer].uses == 0
            && self.places[newcomer].parent == self.places[unused].parent
        {
            self.requeue(unused, Queue::Main);
            return newcomer;
        }
        unused
    }

    #[inline]
    pub(super) fn remove(&mut self, slot: usize) {
        let Place { newer, older, cost, queue, .. } = self.places[slot];
        self.places[newer].older = older;
        self.places[older].newer = newer;
        self.sizes[queue as usize] -= cost;
    }

    /// The new packet that has to move on before one of `cost` can join.
    #[inline]
    fn leaving_recent(&self, cost: usize) -> Option<usize> {
        let is_full = self.sizes[Queue::Recent as usize] + cost > self.capacity / RECENT_SHARE;
        self.oldest(Queue::Recent).filter(|_| is_full)
    }

    #[inline]
    fn next_unused(&mut self, queue: Queue) -> Option<usize> {
        loop {
            let oldest = self.oldest(queue)?;
            if self.places[oldest].uses == 0 {
                return Some(oldest);
            }
            self.places[oldest].uses -= 1;
            self.requeue(oldest, queue);
        }
    }

    #[inline]
    fn oldest(&self, queue: Queue) -> Option<usize> {
        Some(self.places[queue as usize].newer).filter(|&slot| slot >= QUEUES)
    }

    #[inline]
    fn requeue(&mut self, slot: usize, queue: Queue) {
        self.remove(slot);
        self.append(slot, queue);
    }

    #[inline]
    fn append(&mut self, slot: usize, queue: Queue) {
        let ring = queue as usize;
        let newest = std::mem::replace(&mut self.places[ring].older, slot);
        self.places[newest].newer = slot;
        let place = &mut self.places[slot];
        place.older = newest;
        place.newer = ring;
        place.queue = queue;
        self.sizes[ring] += place.cost;
    }
}
