//! Which packet leaves a full content store.
//!
//! A new packet waits in a short queue, and then joins the main one, where each use buys it
//! another round (CLOCK). A packet that nobody has asked for again cannot push out one with the
//! same parent name. So a file larger than the store keeps a part of itself there, instead of
//! evicting its own start just before the next consumer wants it.

/// The share of the store that the queue of new packets takes. It serves consumers that follow
/// each other closely.
const RECENT_SHARE: usize = 16;

/// Metadata is evicted only once it takes more than this share.
const METADATA_SHARE: usize = 4;

/// The most passes of the clock that earlier hits let a packet survive.
const MAX_USES: u8 = 3;

/// Each queue is a ring, closed by the slot with its number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Queue {
    #[default]
    Recent,
    Main,
    /// Discovery answers, manifests, cap pages and certificates, without which cached segments
    /// are of no use.
    Metadata,
}

/// The slots below this hold no packet.
pub(super) const QUEUES: usize = 3;

#[derive(Debug)]
pub(super) struct Eviction {
    pub(super) capacity: usize,
    links: Vec<QueueLink>,
    sizes: [usize; QUEUES],
}

#[derive(Clone, Copy, Debug, Default)]
struct QueueLink {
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
        let ring = |slot| QueueLink { newer: slot, older: slot, ..QueueLink::default() };
        Self { capacity, links: (0..QUEUES).map(ring).collect(), sizes: [0; QUEUES] }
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
        if slot == self.links.len() {
            self.links.push(QueueLink::default());
        }
        self.links[slot] = QueueLink { parent, cost, ..QueueLink::default() };
        self.append(slot, queue);
    }

    #[inline]
    pub(super) fn handle_use(&mut self, slot: usize) {
        let link = &mut self.links[slot];
        link.uses = MAX_USES.min(link.uses + 1);
    }

    /// The packet to evict to make room for a new packet of `cost` bytes. The store must not be empty.
    #[inline]
    pub(super) fn victim(&mut self, cost: usize) -> usize {
        if self.sizes[Queue::Metadata as usize] > self.capacity / METADATA_SHARE {
            return self.next_unused(Queue::Metadata).expect("the queue has a size");
        }
        let Some(unused) = self.next_unused(Queue::Main) else {
            let oldest = self.oldest(Queue::Recent).or(self.oldest(Queue::Metadata));
            return oldest.expect("the store is not empty");
        };
        if let Some(newcomer) = self.leaving_recent(cost)
            && self.links[newcomer].uses == 0
            && self.links[newcomer].parent == self.links[unused].parent
        {
            self.requeue(unused, Queue::Main);
            return newcomer;
        }
        unused
    }

    #[inline]
    pub(super) fn remove(&mut self, slot: usize) {
        let QueueLink { newer, older, cost, queue, .. } = self.links[slot];
        self.links[newer].older = older;
        self.links[older].newer = newer;
        self.sizes[queue as usize] -= cost;
    }

    /// The oldest packet in the queue of new packets, if that queue has no room for `cost` bytes.
    #[inline]
    fn leaving_recent(&self, cost: usize) -> Option<usize> {
        let is_full = self.sizes[Queue::Recent as usize] + cost > self.capacity / RECENT_SHARE;
        self.oldest(Queue::Recent).filter(|_| is_full)
    }

    #[inline]
    fn next_unused(&mut self, queue: Queue) -> Option<usize> {
        loop {
            let oldest = self.oldest(queue)?;
            if self.links[oldest].uses == 0 {
                return Some(oldest);
            }
            self.links[oldest].uses -= 1;
            self.requeue(oldest, queue);
        }
    }

    #[inline]
    fn oldest(&self, queue: Queue) -> Option<usize> {
        Some(self.links[queue as usize].newer).filter(|&slot| slot >= QUEUES)
    }

    #[inline]
    fn requeue(&mut self, slot: usize, queue: Queue) {
        self.remove(slot);
        self.append(slot, queue);
    }

    #[inline]
    fn append(&mut self, slot: usize, queue: Queue) {
        let ring = queue as usize;
        let newest = std::mem::replace(&mut self.links[ring].older, slot);
        self.links[newest].newer = slot;
        let link = &mut self.links[slot];
        link.older = newest;
        link.newer = ring;
        link.queue = queue;
        self.sizes[ring] += link.cost;
    }
}
