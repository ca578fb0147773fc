//! The forwarder's state machine on one core, beside BLAKE3 of one 4 KiB segment.
//!
//! Each figure is for one Interest and its Data, from their encodings to the send queue.

use std::hint::black_box;
use std::time::Instant;

use ndnseal_bench::{Trial, timed};
use ndnseal_forwarder::{Config, FaceId, Forwarder, Links, Scope};
use ndnseal_packet::{Bytes, Data, Frame, Interest, Name, Packet};

use crate::{Bench, Error, Result};

/// One read from a socket holds about this many segments, and so the PIT at least as many.
const BATCH: usize = 32;

/// Names in rotation. Their Data is twice the default content store, so a miss stays a miss.
const NAMES: usize = 32_768;

/// Cached names that hits rotate through: half of the content store.
const CACHED: usize = 8192;

pub(super) fn exchanges(bench: &mut Bench) -> Result {
    let mut trial = Trial::<Error>::default();
    let hashes = || (0..NAMES).for_each(|_| _ = black_box(blake3::hash(black_box(&[7; 4096]))));
    trial.add("BLAKE3 of 4 KiB", "ns", move |_| Ok(timed(hashes)));
    let mut add = |name: &str, mut case: Case| {
        trial.add(name, "ns", move |_| Ok(timed(|| (0..NAMES / BATCH).for_each(|_| case.run()))));
    };
    add("hit", Case::new(Config::default(), 10, CACHED));
    for routes in [10, 1000, 100_000, 1_000_000] {
        add(
            &format!("miss, {routes} routes"),
            Case::new(Config::default(), bench.amount(routes).max(10), NAMES),
        );
    }
    add("miss, full PIT", Case::new(Config::default(), 10, NAMES).with_full_pit());
    let mut uncached = Config::default();
    uncached.cache_size = 0;
    add("miss, no content store", Case::new(uncached, 10, NAMES));
    *bench.results.table("forwarder") =
        trial.table(bench.rounds(20), |it| it.least * 1e9 / NAMES as f64)?;
    Ok(())
}

struct Case {
    forwarder: Forwarder,
    consumer: FaceId,
    producer: FaceId,
    now: Instant,
    /// Each Interest, and the first bytes of its Data, up to the end of the name.
    exchanges: Vec<(Bytes, Vec<u8>)>,
    next: usize,
    /// Stands for the receive buffer, which the kernel has just written and so is in the CPU's cache.
    received: Vec<Bytes>,
    sent: Tally,
}

/// Counts frames and drops them, as a write does.
#[derive(Default)]
struct Tally {
    interests: usize,
    data: usize,
    nacks: usize,
}

impl Links for Tally {
    fn send(&mut self, _: FaceId, frame: Frame) {
        match black_box(frame).packet {
            Packet::Interest(_) => self.interests += 1,
            Packet::Data(_) => self.data += 1,
            Packet::Nack(..) => self.nacks += 1,
        }
    }

    fn has_room(&self, _: FaceId) -> bool {
        true
    }
}

impl Case {
    /// Spreads `names` names evenly over `routes` routes.
    fn new(mut config: Config, routes: usize, names: usize) -> Self {
        config.fib_size = usize::MAX;
        let mut forwarder = Forwarder::new(config);
        let [consumer, producer] = [(); 2].map(|()| forwarder.add_face("bench", Scope::Local));
        for route in 0..routes {
            forwarder.add_route(&prefix(route), producer, 0).unwrap();
        }
        let segment = |name| Data::builder(name).content(&[7; 4096]).digest().wire().clone();
        let name =
            |i: usize| prefix(i * 7919 % routes).with_version(1).with_segment(256 + i as u64);
        // Interests share one buffer, as they do after a read.
        let interest = |i| Interest::builder(name(i)).nonce(i as u32).build().wire().to_vec();
        let mut interests = Bytes::from((0..names).flat_map(interest).collect::<Vec<_>>());
        let exchanges = (0..names).map(|i| {
            let head = segment(name(i))[..6 + name(i).value().len()].to_vec();
            (interests.split_to(interest(i).len()), head)
        });
        let (exchanges, received) =
            (exchanges.collect(), (0..BATCH).map(|i| segment(name(i))).collect());
        let (now, sent) = (Instant::now(), Tally::default());
        let mut case =
            Self { forwarder, consumer, producer, now, exchanges, next: 0, received, sent };
        (0..names / BATCH).for_each(|_| case.run());
        case.sent = Tally::default();
        (0..names / BATCH).for_each(|_| case.run());
        let misses = if names == CACHED { 0 } else { names };
        assert_eq!((case.sent.interests, case.sent.data, case.sent.nacks), (misses, names, 0));
        case
    }

    /// Six faces flood in turn until each is refused, which leaves a sixty-fourth of the table.
    fn with_full_pit(mut self) -> Self {
        let mut names = (0..).map(|i| prefix(0).with_segment(i));
        for _ in 0..6 {
            let (face, mut sent) =
                (self.forwarder.add_face("flood", Scope::Local), Tally::default());
            while sent.nacks == 0 {
                let interest = Interest::builder(names.next().unwrap()).nonce(1).build();
                self.forwarder.handle_frame(self.now, face, interest.into(), &mut sent);
            }
        }
        self.run();
        assert_eq!(self.sent.nacks, 0);
        self
    }

    fn run(&mut self) {
        let batch = &self.exchanges[self.next..][..BATCH];
        self.next = (self.next + BATCH) % self.exchanges.len();
        let forwarded = self.sent.interests;
        for (interest, _) in batch {
            let frame = Frame::decode(interest.clone()).unwrap().unwrap();
            self.forwarder.handle_frame(self.now, self.consumer, frame, &mut self.sent);
        }
        if self.sent.interests == forwarded {
            return;
        }
        for ((_, head), slot) in batch.iter().zip(&mut self.received) {
            let mut wire =
                std::mem::take(slot).try_into_mut().expect("the forwarder keeps no reference");
            wire[..head.len()].copy_from_slice(head);
            *slot = wire.freeze();
            let frame = Frame::decode(slot.clone()).unwrap().unwrap();
            self.forwarder.handle_frame(self.now, self.producer, frame, &mut self.sent);
        }
    }
}

fn prefix(route: usize) -> Name {
    format!("/example/site-{route:07}/files").parse().unwrap()
}
