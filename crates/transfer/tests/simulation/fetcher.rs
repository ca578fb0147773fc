//! The fetcher against simulated links, on a virtual clock and with seeded randomness.

use std::collections::BTreeMap;
use std::time::{Duration, Instant, SystemTime};

use ndnseal_packet::{Bytes, Data, Frame, NackReason, Name, Packet};
use ndnseal_proto::Error;
use ndnseal_proto::fetch::{Congestion, FetchOptions, FetchStats, Fetcher};
use ndnseal_security::{Algorithm, PrivateKey, Role, Signer, Trust, VerifiedManifest};
use ndnseal_transfer::{Producer, Publication};

const MS: Duration = Duration::from_millis(1);

/// A path to a producer, with a drop-tail bottleneck on the way back.
#[derive(Clone)]
struct Link {
    bits_per_second: f64,
    rtt: Duration,
    /// The longest that a packet may wait at the bottleneck.
    queue: Duration,
    /// Waiting longer than this earns a congestion mark.
    mark_after: Duration,
    /// In each direction.
    loss: f64,
    duplication: f64,
    jitter: Duration,
    /// What becomes of each answer, given the time since the start.
    tamper: fn(Duration, Frame) -> Option<Frame>,
}

impl Default for Link {
    fn default() -> Self {
        Self {
            bits_per_second: 100e6,
            rtt: 50 * MS,
            queue: 50 * MS,
            mark_after: Duration::MAX,
            loss: 0.0,
            duplication: 0.0,
            jitter: Duration::ZERO,
            tamper: |_, frame| Some(frame),
        }
    }
}

struct World {
    content: Bytes,
    manifest: VerifiedManifest,
    producer: Producer,
    /// The time that the consumer takes to write one segment.
    disk: Duration,
    congestion: Congestion,
}

#[derive(Debug)]
struct Outcome {
    elapsed: Duration,
    stats: FetchStats,
    asked_of: Vec<u64>,
}

impl World {
    fn new(len: usize) -> Self {
        let mut content = vec![0; len];
        blake3::Hasher::new().finalize_xof().fill(&mut content);
        let (content, name, now) =
            (Bytes::from(content), "/sim".parse::<Name>().unwrap(), SystemTime::now().into());
        let key = PrivateKey::from_seed(Algorithm::Ed25519, &[1; 32]).unwrap();
        let signer = Signer::self_signed(key, &name, now, Duration::from_secs(3600)).unwrap();
        let publication = Publication::sign_bytes(
            content.clone(),
            &name.with_version(1),
            &signer,
            &Default::default(),
        )
        .unwrap();
        let manifest = Trust::new([signer.certificate().clone()])
            .verify(&publication.seal().manifest(), &[], &[], now)
            .unwrap();
        Self {
            content,
            manifest,
            producer: Producer::new([publication]).unwrap(),
            disk: Duration::ZERO,
            congestion: Congestion::default(),
        }
    }

    /// Fetches everything, and checks that each segment comes out once and right.
    fn fetch(&mut self, links: &[Link], seed: u64) -> Result<Outcome, Error> {
        let (start, mut rng) = (Instant::now(), fastrand::Rng::with_seed(seed));
        let segmentation = *self.manifest.segmentation();
        let options =
            FetchOptions { window: 1024, congestion: self.congestion, ..Default::default() };
        let mut fetcher = Fetcher::new(&self.manifest, links.len(), &options, seed);
        fetcher.want(0..segmentation.segments());
        // By time, then by order of creation. `None` is the disk finishing a segment.
        let mut events: BTreeMap<(Instant, u64), Option<(usize, Frame)>> = BTreeMap::new();
        let (mut now, mut disk_free, mut serial) = (start, start, 0..);
        let (mut link_free, mut asked_of) = (vec![start; links.len()], vec![0; links.len()]);
        let mut missing: std::collections::BTreeSet<u64> = (0..segmentation.segments()).collect();

        while !missing.is_empty() {
            fetcher.poll_transmit(now, |source, interest| {
                let (link, free) = (&links[source], &mut link_free[source]);
                asked_of[source] += 1;
                self.producer.answer(&[interest.into()], |answer| {
                    let at_bottleneck = now + link.rtt / 2;
                    let wait = free.saturating_duration_since(at_bottleneck);
                    let Some(mut answer) = (link.tamper)(now - start, answer)
                        .filter(|_| rng.f64() >= link.loss && wait <= link.queue)
                    else {
                        return;
                    };
                    answer.congestion_mark = wait > link.mark_after;
                    *free = at_bottleneck
                        + wait
                        + Duration::from_secs_f64(
                            answer.payload().len() as f64 * 8.0 / link.bits_per_second,
                        );
                    for _ in 0..usize::from(rng.f64() >= link.loss)
                        + usize::from(rng.f64() < link.duplication)
                    {
                        let arrival = *free + link.rtt / 2 + link.jitter.mul_f64(rng.f64());
                        events.insert(
                            (arrival, serial.next().unwrap()),
                            Some((source, answer.clone())),
                        );
                    }
                });
            });
            let (next_event, deadline) =
                (events.first_key_value().map(|((at, _), _)| *at), fetcher.poll_timeout(now));
            now = now
                .max(next_event.into_iter().chain(deadline).min().expect("the fetcher is stuck"));
            match events
                .first_entry()
                .filter(|event| event.key().0 <= now)
                .map(|event| event.remove())
            {
                Some(Some((source, frame))) => fetcher.handle_frames(now, source, [frame])?,
                Some(None) => fetcher.release(1),
                None => fetcher.handle_timeout(now)?,
            }
            for segment in fetcher.poll_verified() {
                let bytes = segmentation.bytes_of(segment.index()..segment.index() + 1);
                assert!(missing.remove(&segment.index()));
                assert!(
                    segment.content() == &self.content[bytes.start as usize..bytes.end as usize]
                );
                disk_free = disk_free.max(now) + self.disk;
                events.insert((disk_free, serial.next().unwrap()), None);
            }
        }
        Ok(Outcome { elapsed: now - start, stats: fetcher.stats(), asked_of })
    }

    /// The share of `bits_per_second` that content, headers not counted, took up.
    fn goodput(&self, outcome: &Outcome, bits_per_second: f64) -> f64 {
        self.content.len() as f64 * 8.0 / outcome.elapsed.as_secs_f64() / bits_per_second
    }
}

fn forged(frame: Frame) -> Frame {
    let mut wire = frame.payload().to_vec();
    let middle = wire.len() / 2;
    wire[middle] ^= 1;
    Data::decode(wire.into()).unwrap().into()
}

fn segment_number(frame: &Frame) -> Option<u64> {
    let Packet::Data(data) = &frame.packet else { return None };
    if let Role::Segment(_, index) = Role::of(data.name()) { Some(index) } else { None }
}

#[test]
fn the_file_is_right_through_loss_reordering_and_duplication() {
    let mut world = World::new(2 << 20);
    for loss in [0.0, 0.01, 0.05, 0.2] {
        for (jitter, duplication) in [(0, 0.0), (60, 0.0), (0, 0.2), (60, 0.2)] {
            for seed in 0..3 {
                let link = Link {
                    rtt: 100 * MS,
                    loss,
                    duplication,
                    jitter: jitter * MS,
                    ..Link::default()
                };
                let stats = world.fetch(&[link], seed).unwrap().stats;
                assert_eq!((stats.segments_fetched, stats.segments_rejected), (256, 0));
                assert!(loss < 0.05 || stats.retransmissions > 0);
            }
        }
    }
}

#[test]
fn with_no_loss_the_fetcher_fills_a_100_mbit_50_ms_link() {
    let mut world = World::new(256 << 20);
    for queue in [25, 50, 500] {
        let outcome = world.fetch(&[Link { queue: queue * MS, ..Link::default() }], 1).unwrap();
        let goodput = world.goodput(&outcome, 100e6);
        println!(
            "queue of {queue} ms: {:.1}% of the link is content, {} retransmissions",
            goodput * 100.0,
            outcome.stats.retransmissions
        );
        assert!(goodput >= 0.85, "{outcome:?}");
    }
}

#[test]
fn a_lone_loss_is_repaired_before_any_timeout() {
    let mut world = World::new(1 << 20);
    let near = Link { rtt: 10 * MS, ..Link::default() };
    let clean = world.fetch(std::slice::from_ref(&near), 1).unwrap();
    let tamper = |at, frame| {
        Some(frame).filter(|frame| at > Duration::ZERO || segment_number(frame) != Some(3))
    };
    let lossy = world.fetch(&[Link { tamper, ..near }], 1).unwrap();
    assert_eq!(lossy.stats.retransmissions, 1);
    assert!(lossy.elapsed < clean.elapsed + 50 * MS, "{lossy:?}");
}

#[test]
fn congestion_marks_take_the_place_of_losses() {
    let mut world = World::new(32 << 20);
    world.congestion = Congestion::Cubic;
    let [unmarked, marked] = [Duration::MAX, 5 * MS].map(|mark_after| {
        world
            .fetch(&[Link { queue: 40 * MS, mark_after, ..Link::default() }], 1)
            .unwrap()
            .stats
            .retransmissions
    });
    assert!(unmarked > 0 && marked == 0, "{unmarked}, {marked}");
}

#[test]
fn a_slow_disk_slows_the_requests_and_causes_no_retransmission() {
    let mut world = World::new(16 << 20);
    world.disk = 500 * MS;
    let outcome = world.fetch(&[Link { queue: 500 * MS, ..Link::default() }], 1).unwrap();
    assert_eq!(outcome.stats.retransmissions, 0);
    assert!(outcome.elapsed > world.disk * 1024);
}

#[test]
fn load_follows_speed() {
    let mut world = World::new(64 << 20);
    let outcome = world
        .fetch(&[Link { bits_per_second: 25e6, ..Link::default() }, Link::default()], 1)
        .unwrap();
    let ratio = outcome.asked_of[1] as f64 / outcome.asked_of[0] as f64;
    assert!((3.0..5.0).contains(&ratio) && world.goodput(&outcome, 125e6) > 0.8, "{outcome:?}");
}

#[test]
fn a_source_that_forges_or_stalls_is_dropped() {
    let mut world = World::new(32 << 20);
    let alone = world.fetch(&[Link::default()], 1).unwrap();
    for tamper in
        [|_, frame| Some(forged(frame)), |_, _| None] as [fn(Duration, Frame) -> Option<Frame>; 2]
    {
        let outcome =
            world.fetch(&[Link { tamper, ..Link::default() }, Link::default()], 1).unwrap();
        assert!(
            outcome.asked_of[0] < 40 && outcome.elapsed < alone.elapsed + 500 * MS,
            "{outcome:?}"
        );
    }
}

#[test]
fn forgeries_lodged_in_a_cache_are_counted_and_passed_by() {
    let mut world = World::new(1 << 20);
    let tamper = |_, frame| {
        Some(if segment_number(&frame).is_some_and(|index| index % 4 == 0) {
            forged(frame)
        } else {
            frame
        })
    };
    assert_eq!(
        world.fetch(&[Link { tamper, ..Link::default() }], 1).unwrap().stats.segments_rejected,
        32
    );
    assert!(world.fetch(&[Link { tamper, loss: 0.05, ..Link::default() }], 1).is_ok());
}

#[test]
fn a_fetch_outlasts_an_outage_and_ends_with_the_right_error() {
    let mut world = World::new(4 << 20);
    let outage = |at: Duration, frame| Some(frame).filter(|_| !(100 * MS..8000 * MS).contains(&at));
    assert!(
        world.fetch(&[Link { tamper: outage, ..Link::default() }], 1).unwrap().elapsed
            < 12_000 * MS
    );
    assert!(matches!(
        world.fetch(&[Link { tamper: |_, _| None, ..Link::default() }], 1),
        Err(Error::Timeout(..))
    ));
    let all_forged = Link { tamper: |_, frame| Some(forged(frame)), ..Link::default() };
    assert!(matches!(world.fetch(&[all_forged], 1), Err(Error::NoGenuineCopy(..))));
}

#[test]
fn a_nack_brings_a_retransmission_after_a_pause() {
    let world = World::new(1);
    for reason in [NackReason::CONGESTION, NackReason::DUPLICATE, NackReason::NO_ROUTE] {
        let (mut fetcher, now, mut sent) = (
            Fetcher::new(&world.manifest, 1, &FetchOptions::default(), 1),
            Instant::now(),
            Vec::new(),
        );
        fetcher.want(0..1);
        fetcher.poll_transmit(now, |_, interest| sent.push(interest));
        fetcher.handle_frames(now, 0, [Packet::Nack(sent[0].clone(), reason).into()]).unwrap();
        fetcher.poll_transmit(now, |_, _| panic!("sent again at once"));
        let later = fetcher.poll_timeout(now).unwrap();
        fetcher.handle_timeout(later).unwrap();
        fetcher.poll_transmit(later, |_, interest| sent.push(interest));
        assert!(later <= now + 100 * MS && sent[0].nonce() != sent[1].nonce());
        assert_eq!(
            matches!(Role::of(sent[1].name()), Role::Retry(..)),
            reason == NackReason::NO_ROUTE
        );
    }
}
