//! Following a stream whose checkpoints come faster than a round trip.

use std::time::Duration;

use ndnseal_net::{Face, Node, NodeConfig};
use ndnseal_packet::{Data, Frame, Interest, Packet, tlv, types};
use ndnseal_security::{PublicationName, Role};
use ndnseal_transfer::{Control, Join, LiveStream, Producer, Publication, PublishOptions};
use tokio::io::AsyncReadExt;
use tokio::time::{Instant, sleep_until};

use crate::lab::{ROOT, client, name, noise};
use crate::wire::{MS, Shape, Wire};

const INTERVAL: Duration = Duration::from_millis(100);
const ROUND_TRIP_MS: u32 = 150;

/// An ended stream of `count` checkpoints that each add `step` bytes.
fn stream(folder: &std::path::Path, count: u64, step: u64) -> Publication {
    let log = folder.join("log");
    std::fs::write(&log, noise((count * step) as usize)).unwrap();
    let mut options = PublishOptions::default();
    options.checkpoint_bytes = step;
    let stream = LiveStream::open(&log, &name("/lab/log/v=1"), ROOT.clone(), &options).unwrap();
    let publication = stream.publication().unwrap();
    stream.run(|| Control::End).unwrap();
    publication
}

/// Serves `stream` as if checkpoint 0 were signed now and one more each `interval`, over a long path.
async fn replay(stream: Publication, interval: Duration) -> (Node, Face) {
    fastrand::seed(1);
    let last = stream.seal().manifest().name().clone();
    let mut producer = Producer::new([stream]).unwrap();
    let node = Node::spawn(NodeConfig::embedded());
    let mut face = node.face();
    face.register(&name("/lab")).await.unwrap();
    let start = Instant::now();
    tokio::spawn(async move {
        let mut held: Vec<Frame> = Vec::new();
        loop {
            let signed = (start.elapsed().as_nanos() / interval.as_nanos()) as u32;
            let latest = last.at_checkpoint(last.checkpoint().unwrap().min(signed.into()));
            for frame in std::mem::take(&mut held) {
                let Packet::Interest(interest) = &frame.packet else { continue };
                let role = match Role::of(interest.name()) {
                    Role::Retry(_, target) => Role::of(&target),
                    role => role,
                };
                match role {
                    Role::Manifest(name) if name.checkpoint() > latest.checkpoint() => {
                        held.push(frame)
                    }
                    Role::Discovery(prefix) if prefix == *last.prefix() => {
                        face.send(discovery_answer(interest, &latest))
                    }
                    _ => producer.answer(&[frame], |answer| face.send(answer)),
                }
            }
            tokio::select! {
                _ = face.event(&mut held) => {}
                () = sleep_until(start + interval * (signed + 1)) => {}
            }
        }
    });
    let (near, far) = Wire::new(Shape::new(20.0, ROUND_TRIP_MS)).connect();
    node.attach(far).await.unwrap();
    (node, Face::over(near))
}

fn discovery_answer(interest: &Interest, latest: &PublicationName) -> Data {
    let mut content = Vec::new();
    tlv::put(&mut content, types::NAME, latest.as_name().value());
    let answer = |asked: &ndnseal_packet::Name| {
        let packet = Data::builder(asked.with_version(1).with_segment(0)).freshness(MS);
        Ok::<_, ()>(Some(packet.content(&content).digest()))
    };
    ndnseal_security::answer(interest, answer).unwrap().unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_follower_is_never_more_than_three_round_trips_behind_a_checkpoint() {
    let folder = tempfile::tempdir().unwrap();
    let (_node, face) = replay(stream(folder.path(), 100, 5000), INTERVAL).await;
    let start = Instant::now();
    let (writer, mut reader) = tokio::io::duplex(1 << 20);
    let client = client([face]);
    let follower =
        tokio::spawn(async move { client.follow(&name("/lab/log"), writer, Join::Start).await });
    for checkpoint in 0..100 {
        reader.read_exact(&mut [0; 5000]).await.unwrap();
        let behind = start.elapsed() - INTERVAL * checkpoint;
        // The first second is for joining.
        assert!(checkpoint < 10 || behind <= 3 * ROUND_TRIP_MS * MS, "{checkpoint}: {behind:?}");
    }
    assert_eq!(follower.await.unwrap().unwrap().1.bytes, 500_000);
}

#[tokio::test(start_paused = true)]
async fn catching_up_takes_a_few_round_trips_longer_than_fetching_the_same_bytes() {
    let folder = tempfile::tempdir().unwrap();
    let stream = stream(folder.path(), 100, 100_000);
    let mut times = Vec::new();
    for join in [Join::Start, Join::Checkpoint(0)] {
        let (_node, face) = replay(stream.clone(), MS).await;
        tokio::time::sleep(100 * MS).await;
        let start = Instant::now();
        client([face]).follow(&name("/lab/log"), tokio::io::sink(), join).await.unwrap();
        times.push(start.elapsed());
    }
    // The link needs 4.6 s for 10 MB in segments of 4 KiB.
    assert!(times[0] < 6000 * MS && times[1] < times[0] + 4 * ROUND_TRIP_MS * MS, "{times:?}");
}
