//! Runs: what they save, and that no fault of theirs costs more than time.

use std::num::NonZeroU64;
use std::sync::LazyLock;
use std::time::Duration;

use ndnseal_format::chunk;
use ndnseal_format::run::PieceId;
use ndnseal_net::{Node, NodeConfig};
use ndnseal_packet::{Data, Frame, Interest, Packet};
use ndnseal_security::{Algorithm, PrivateKey, Proof, Trust};
use ndnseal_transfer::{ConsumerOptions, Producer, Publication, PublishOptions, Repository};
use tokio::time::Instant;

use crate::lab::{ROOT, SEGMENT, Server, client, client_with, fetch, name, publish_bytes};
use crate::wire::{MS, Peer, Shape, Wire};

const LEN: usize = (12 << 20) + 777;

/// Lines of a log, which compress to about a fifth. No chunk is long enough to see them repeat.
static LOG: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut rng = fastrand::Rng::with_seed(1);
    let line = |_| format!("level=info msg=\"request served\" id={:08x}\n", rng.u32(..));
    (0..15_000).map(line).collect::<String>().into_bytes().repeat(20)[..LEN].into()
});

fn log() -> Publication {
    publish_bytes("/lab/f", LOG.clone(), &ROOT)
}

/// The packet of `frame` and the piece that it is, if it is one.
fn piece_in(frame: &Frame) -> Option<(&Data, PieceId)> {
    let Packet::Data(data) = &frame.packet else { return None };
    Some((data, PieceId::parse(data.name())?.1))
}

fn with_content(data: &Data, content: &[u8]) -> Frame {
    Data::builder(data.name().clone()).content(content).digest().into()
}

/// Serves the log, with each piece of a run changed or dropped by `tamper`.
async fn tampering(tamper: fn(&Data, PieceId) -> Option<Frame>) -> Server {
    Server::tampering(log(), move |frame| {
        let changed = piece_in(&frame).map(|(data, id)| tamper(data, id));
        Some((changed.unwrap_or(Some(frame))?, Duration::ZERO))
    })
    .await
}

fn flip_in_piece_2(data: &Data, id: PieceId) -> Option<Frame> {
    let mut content = data.content().to_vec();
    content[5] ^= u8::from(id.index == 2);
    Some(with_content(data, &content))
}

/// The time of a fetch of `/lab/f`, and the share of the log's size that crossed the wire.
async fn cost(server: &Server, shape: Shape) -> (Duration, f64) {
    let wire = Wire::new(shape);
    let outcome = fetch(client([server.face(&wire).await]), "/lab/f").await.unwrap();
    let share = wire.carried() as f64 / LEN as f64;
    println!("{shape:?}: {outcome}; {share:.3} of the content");
    (outcome.elapsed(), share)
}

#[tokio::test(start_paused = true)]
async fn text_crosses_a_link_compressed_and_keeps_it_full() {
    let server = Server::of([log()]).await;
    for (mbit, rtt) in [(100.0, 2), (20.0, 50), (0.2, 100)] {
        let (time, share) = cost(&server, Shape::new(mbit, rtt)).await;
        assert!(share < 0.16, "{share}");
        let on_the_wire = Duration::from_secs_f64(share * LEN as f64 * 8.0 / mbit / 1e6);
        assert!(time < on_the_wire.mul_f64(1.15) + MS * (10 * rtt + 20), "{time:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn lost_pieces_are_asked_for_again() {
    let server = Server::of([log()]).await;
    for peer in [Peer::Ndnseal, Peer::Nfd, Peer::Ndnd] {
        let (_, share) = cost(&server, Shape { loss: 0.02, peer, ..Shape::new(20.0, 30) }).await;
        assert!(share < 0.22, "{peer:?}: {share}");
    }
}

#[tokio::test(start_paused = true)]
async fn absent_forged_and_oversized_runs_cost_only_time() {
    type Tamper = fn(&Data, PieceId) -> Option<Frame>;
    let faults: [(&str, Tamper, u64); 6] = [
        ("no answer", |_, _| None, 600),
        ("heads alone", |data, id| (id.index == 0).then(|| data.clone().into()), 6000),
        (
            "declined late",
            |data, id| Some(with_content(data, if id.index == 3 { &[] } else { data.content() })),
            600,
        ),
        ("a flipped bit", flip_in_piece_2, 600),
        ("a body of 4 GiB", |data, _| Some(with_content(data, &[0xff; 12])), 600),
        (
            "long pieces",
            |data, id| {
                Some(with_content(
                    data,
                    &[data.content(), &[0][..usize::from(id.index > 0)]].concat(),
                ))
            },
            600,
        ),
    ];
    let shape = Shape::new(100.0, 20);
    let (plain, _) = cost(&Server::of_file(LEN).await, shape).await;
    for (fault, tamper, delay) in faults {
        let (time, share) = cost(&tampering(tamper).await, shape).await;
        assert!((1.0..1.25).contains(&share), "{fault}: {share}");
        assert!(time < plain + Duration::from_millis(delay), "{fault}: {time:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_fetch_goes_on_when_only_unanswered_heads_are_left_to_probe_with() {
    // At these rates the wait for a head outlasts several timeouts.
    for rate in [125_000, 500_000] {
        let file = publish_bytes("/lab/f", LOG[..1200 << 10].into(), &ROOT);
        let server = Server::tampering(file, |frame| {
            piece_in(&frame).is_none().then_some((frame, Duration::ZERO))
        });
        let mut options = ConsumerOptions::default();
        options.rate_limit = NonZeroU64::new(rate);
        let server = server.await;
        let face = server.face(&Wire::new(Shape::new(100.0, 10))).await;
        let outcome = fetch(client_with([face], options), "/lab/f").await.unwrap();
        assert_eq!(outcome.stats.segments_fetched, 150);
    }
}

#[tokio::test(start_paused = true)]
async fn a_fetch_waits_for_the_compressor_only_if_the_link_is_slower() {
    for (mbit, is_compressed) in [(20.0, true), (2000.0, false)] {
        // One core, at 20 ms for each run.
        let mut idle_at = Instant::now();
        let server = Server::tampering(log(), move |frame| {
            if piece_in(&frame).is_none_or(|(_, id)| id.index > 0) {
                return Some((frame, Duration::ZERO));
            }
            idle_at = idle_at.max(Instant::now()) + 20 * MS;
            Some((frame, idle_at - Instant::now()))
        });
        let (time, share) = cost(&server.await, Shape::new(mbit, 2)).await;
        assert_eq!(share < 0.16, is_compressed, "{share}");
        assert!(is_compressed || time < 12 * 20 * MS * 3 / 4, "{time:?}");
    }
}

async fn cache_of(server: &Server, wire: &Wire, verifies: bool) -> Node {
    let cache = server.cache(wire).await;
    if verifies {
        cache.set_trust(Trust::new([ROOT.certificate().clone()])).await.unwrap();
    }
    cache
}

#[tokio::test(start_paused = true)]
async fn two_consumers_behind_a_cache_cost_the_upstream_link_once() {
    // The middle does not compress, so some runs are declined.
    let mut content = LOG.clone();
    blake3::Hasher::new().finalize_xof().fill(&mut content[4 << 20..6 << 20]);
    let server = Server::of([publish_bytes("/lab/f", content, &ROOT)]).await;
    let (_, once) = cost(&server, Shape::new(50.0, 20)).await;
    assert!(once < 0.33, "{once}");
    for verifies in [false, true] {
        let wire = Wire::new(Shape::new(50.0, 20));
        let cache = cache_of(&server, &wire, verifies).await;
        let get = || async { fetch(client([cache.face()]), "/lab/f").await.unwrap() };
        tokio::join!(get(), get());
        get().await;
        let share = wire.carried() as f64 / LEN as f64;
        assert!(share < once * 1.05, "verifying: {verifies}; {share} against {once}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_verifying_cache_keeps_only_genuine_runs() {
    let honest: fn(&Data, PieceId) -> Option<Frame> = |data, _| Some(data.clone().into());
    for (tamper, is_honest) in [(honest, true), (flip_in_piece_2, false)] {
        let wire = Wire::new(Shape::new(100.0, 10));
        let server = tampering(tamper).await;
        let cache = cache_of(&server, &wire, true).await;
        let first = fetch(client([cache.face()]), "/lab/f").await.unwrap();
        assert_eq!(first.stats.segments_rejected == 0, is_honest);
        assert_eq!(cache.status().await.unwrap().counters.forged == 0, is_honest);

        let before = wire.carried();
        let second = fetch(client([cache.face()]), "/lab/f").await.unwrap();
        assert_eq!(second.stats.segments_rejected, 0);
        assert_eq!(second.stats.bytes_received < LEN as u64 / 5, is_honest);
        assert!(wire.carried() - before < 20_000);
    }
}

#[tokio::test(start_paused = true)]
async fn parts_come_compressed_within_any_window_and_other_orders_come_plain() {
    let server = Server::of([log()]).await;
    let scattered: Vec<u64> = (0..1500).filter(|index| index % 100 < 60).collect();
    let reversed = (0..400).rev().collect();
    for (segments, window, is_compressed) in [
        (scattered.clone(), 8192, true),
        (scattered.clone(), 200, true),
        (scattered, 16, false),
        (reversed, 8192, false),
    ] {
        let mut options = ConsumerOptions::default();
        options.window = window;
        let client = client_with([server.face(&Wire::new(Shape::new(50.0, 10))).await], options);
        let manifest = client.open(&name("/lab/f")).await.unwrap();
        let mut count = 0;
        let stats = client.fetch(&manifest, segments.clone(), |segment| {
            assert!(LOG[segment.index() as usize * SEGMENT..].starts_with(segment.content()));
            count += 1;
        });
        let received = stats.await.unwrap().bytes_received as usize;
        assert_eq!(count, segments.len());
        assert_eq!(received < count * SEGMENT / 5, is_compressed, "{window}: {received}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_repository_sends_its_stored_chunks_and_the_consumer_gets_them_as_they_are() {
    let folder = tempfile::tempdir().unwrap();
    let repository = Repository::create(&folder.path().join("r")).unwrap();
    let content = &LOG[..1 << 20];
    repository.add(&[publish_bytes("/lab/f", content.into(), &ROOT)], &Default::default()).unwrap();
    let node = Node::spawn(NodeConfig::embedded());
    let server = ndnseal_transfer::Server::start(repository, node.face()).await.unwrap();
    tokio::spawn(server.run(drop));

    let client = client([node.face()]);
    let manifest = client.open(&name("/lab/f")).await.unwrap();
    let mut received = Vec::new();
    client.fetch(&manifest, 0..128, |it| received.extend_from_slice(it.chunks())).await.unwrap();
    // A chunk that the producer compressed itself would not end where the content says.
    let start = chunk::cut(content);
    let start = start + chunk::cut(&content[start..]);
    let third = start as u64..(start + chunk::cut(&content[start..])) as u64;
    assert!(received.iter().any(|chunk| chunk.range == third));
}

/// The content of what `producer` answers to the first head of `/lab/f`.
fn first_head(producer: &mut Producer) -> Vec<u8> {
    let prefix = name("/lab/f/32=root/v=1/32=run");
    let interest = Interest::builder(PieceId::head(0..16).name(&prefix)).build();
    let mut content = None;
    producer
        .answer(&[interest.into()], |it| content = piece_in(&it).map(|it| it.0.content().into()));
    content.unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_producer_declines_while_segments_outrun_a_compressor() {
    let mut producer = Producer::new([log()]).unwrap();
    let segment = |index| Interest::builder(name("/lab/f/v=1").with_segment(index)).build().into();
    producer.answer(&Vec::from_iter((0..400).map(segment)), drop);
    assert!(first_head(&mut producer).is_empty());
    tokio::time::sleep(50 * MS).await;
    assert!(!first_head(&mut producer).is_empty());
}

/// Noise whose segments have proofs as long as those of a file of gigabytes.
fn noise_with_long_proofs() -> Publication {
    let mut content = vec![0; LEN];
    blake3::Hasher::new().finalize_xof().fill(&mut content);
    let mut options = PublishOptions::default();
    options.sign.proof = Proof::Full;
    Publication::sign_bytes(content.into(), &name("/lab/f/v=1"), &ROOT, &options).unwrap()
}

#[tokio::test(start_paused = true)]
async fn noise_with_long_proofs_comes_in_plain_runs_unless_the_link_is_fast() {
    let server = Server::of([noise_with_long_proofs()]).await;
    for (mbit, overhead) in [(100.0, 0.015..0.03), (10_000.0, 0.035..0.07)] {
        let wire = Wire::new(Shape::new(mbit, 1));
        let stats = fetch(client([server.face(&wire).await]), "/lab/f").await.unwrap().stats;
        let share = (stats.bytes_sent + stats.bytes_received) as f64 / LEN as f64 - 1.0;
        assert!(overhead.contains(&share), "{mbit}: {share}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_plain_run_with_a_forged_proof_or_piece_is_neither_taken_nor_cached() {
    for forged in [0, 2] {
        let server = Server::tampering(noise_with_long_proofs(), move |frame| {
            let changed = piece_in(&frame).filter(|(_, id)| id.index == forged).map(|(data, _)| {
                let mut content = data.content().to_vec();
                content[20] ^= 1;
                with_content(data, &content)
            });
            Some((changed.unwrap_or(frame), Duration::ZERO))
        });
        let (server, wire) = (server.await, Wire::new(Shape::new(100.0, 10)));
        let cache = cache_of(&server, &wire, true).await;
        for is_first in [true, false] {
            let stats = fetch(client([cache.face()]), "/lab/f").await.unwrap().stats;
            assert_eq!(stats.segments_rejected > 0, is_first, "{forged}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_encrypted_publication_has_no_runs() {
    let key = PrivateKey::generate(Algorithm::MlKem768).unwrap();
    let (now, life) = (std::time::SystemTime::now().into(), Duration::from_secs(600));
    let mut options = PublishOptions::default();
    options.encrypt_to(ROOT.certify(&name("/lab/bob"), key.public_key(), now, life).unwrap());
    let content = LOG[..1 << 20].to_vec().into();
    let secret = Publication::sign_bytes(content, &name("/lab/f/v=1"), &ROOT, &options).unwrap();
    assert!(first_head(&mut Producer::new([secret.clone()]).unwrap()).is_empty());

    let server = Server::tampering(secret, |frame| {
        assert!(piece_in(&frame).is_none());
        Some((frame, Duration::ZERO))
    });
    cost(&server.await, Shape::new(100.0, 10)).await;
}
