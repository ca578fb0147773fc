//! Many fetches over one face, through a real forwarder, on the paused clock.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::{Duration, SystemTime};

use ndnseal_net::{Node, NodeConfig};
use ndnseal_packet::{Bytes, Interest, Packet};
use ndnseal_proto::catalog::Ask;
use ndnseal_proto::fetch::Fanout;
use ndnseal_security::{Algorithm, PrivateKey, Role, Signer};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::*;
use crate::{Producer, Publication};

const SEGMENTS: u64 = 300;

fn content() -> Bytes {
    (0..SEGMENTS).flat_map(|index| [index as u8; 8192]).collect()
}

/// A client of `/a/f`, `/a/g` and `/a/dead`, whose segments never come.
async fn network(window: usize) -> (Node, Client) {
    let key = PrivateKey::from_seed(Algorithm::Ed25519, &[1; 32]).unwrap();
    let prefix: Name = "/a".parse().unwrap();
    let lifetime = Duration::from_secs(3600);
    let signer = Signer::self_signed(key, &prefix, SystemTime::now().into(), lifetime).unwrap();
    let publications = ["/a/f/v=1", "/a/g/v=1", "/a/dead/v=2"].map(|name| {
        let name = name.parse().unwrap();
        Publication::sign_bytes(content(), &name, &signer, &Default::default()).unwrap()
    });
    let mut producer = Producer::new(publications).unwrap();
    let node = Node::spawn(NodeConfig::embedded());
    let mut face = node.face();
    face.register(&prefix).await.unwrap();
    tokio::spawn(async move {
        loop {
            let mut frames = Vec::new();
            face.event(&mut frames).await;
            sleep(Duration::from_millis(10)).await;
            frames.retain(|frame| {
                let Packet::Interest(interest) = &frame.packet else { return false };
                !matches!(Role::of(interest.name()), Role::Segment(name, _) if name.version() == 2)
            });
            producer.answer(&frames, |frame| face.send(frame));
        }
    });
    let options = ConsumerOptions {
        window,
        memory: crate::Memory::temporary(),
        ..ConsumerOptions::default()
    };
    let trust = Trust::new([signer.certificate().clone()]);
    let client = Client::new([node.face()], trust, options).unwrap();
    (node, client)
}

async fn start(client: &Client, name: &str) -> Fetch {
    client.segments(&client.open(&name.parse().unwrap()).await.unwrap())
}

/// Fetches `range`, and checks that each segment comes once and is right.
async fn read(client: Client, name: &str, range: Range<u64>) -> Result<(), Error> {
    let mut fetch = start(&client, name).await;
    fetch.want(range.clone());
    let mut missing: BTreeSet<u64> = range.clone().collect();
    while !missing.is_empty() {
        for segment in fetch.batch().await? {
            assert!(missing.remove(&segment.index()));
            assert_eq!(segment.content()[0], segment.index() as u8);
            fetch.release(1);
        }
    }
    assert_eq!(fetch.stats().segments_fetched, range.end - range.start);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_hundred_fetches_share_one_face() {
    let (_node, client) = network(256).await;
    let mut readers = JoinSet::new();
    for first in 0..100 {
        let name = if first % 2 == 0 { "/a/f" } else { "/a/g" };
        readers.spawn(read(client.clone(), name, first..first + 50));
    }
    assert!(readers.join_all().await.iter().all(Result::is_ok));
}

#[tokio::test(start_paused = true)]
async fn a_fetch_that_gets_no_answers_harms_no_other() {
    let (_node, client) = network(1024).await;
    let dead = tokio::spawn(read(client.clone(), "/a/dead", 0..SEGMENTS));
    for _ in 0..10 {
        let began = Instant::now();
        read(client.clone(), "/a/f", 0..SEGMENTS).await.unwrap();
        assert!(began.elapsed() < Duration::from_millis(600), "{:?}", began.elapsed());
        sleep(Duration::from_millis(700)).await;
    }
    assert!(matches!(dead.await.unwrap(), Err(Error::Timeout(..))));
}

#[tokio::test(start_paused = true)]
async fn an_idle_reader_stays_within_the_window_and_starves_nobody() {
    let (_node, client) = network(100).await;
    let mut idle = start(&client, "/a/f").await;
    idle.want(0..SEGMENTS);
    sleep(Duration::from_secs(60)).await;
    assert_eq!(idle.stats().segments_fetched, 100);
    read(client.clone(), "/a/f", 0..SEGMENTS).await.unwrap();

    // This one must hold more than its reserve before it can release anything.
    let mut backwards = start(&client, "/a/g").await;
    backwards.want((0..90).rev());
    while backwards.batch().await.unwrap().iter().all(|segment| segment.index() > 0) {}
    assert_eq!(idle.batch().await.unwrap().len(), 100);
}

fn runtime_of_its_own() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
}

#[test]
fn a_waiting_thread_returns_when_the_runtime_ends() {
    let runtime = runtime_of_its_own();
    let (_node, client) = runtime.block_on(network(100));
    let mut fetch = runtime.block_on(start(&client, "/a/dead"));
    fetch.want(0..1);
    let reader = std::thread::spawn(move || runtime_of_its_own().block_on(fetch.batch()));
    drop(runtime);
    assert!(matches!(reader.join().unwrap(), Err(ndnseal_proto::Error::Stopped)));
}

#[tokio::test(start_paused = true)]
async fn an_unsigned_packet_comes_from_whichever_sources_have_it() {
    let (first, _) = network(100).await;
    let (second, _) = network(100).await;
    let empty = Node::spawn(NodeConfig::embedded());
    let faces = [empty.face(), first.face(), second.face()];
    let source = NdnSource::new(faces.map(ClientFace::from).into(), &Default::default(), Tokio, 1);
    let ask = |uri: &str, fanout| {
        source.ask(Interest::builder(uri.parse().unwrap()), fanout, Duration::from_secs(5))
    };

    let began = Instant::now();
    let answer = ask("/a/f/v=1/seg=3", Fanout::Any).await.unwrap().remove(0);
    assert_eq!(answer.content()[0], 3);
    assert_eq!(ask("/a/f/v=1/seg=4", Fanout::Each).await.unwrap().len(), 2);
    assert!(matches!(ask("/b", Fanout::Any).await, Err(ndnseal_proto::Error::NotServed(_))));
    assert!(began.elapsed() < Duration::from_millis(100));
    let silence = ask("/a/dead/v=2/seg=0", Fanout::Any).await;
    assert!(matches!(silence, Err(ndnseal_proto::Error::Timeout(..))));
}
