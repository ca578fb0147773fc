//! From a name to a manifest and a first byte: the round trips, and the errors.

use std::time::{Duration, SystemTime};

use ndnseal_net::{Node, NodeConfig};
use ndnseal_packet::{Data, Interest, Packet, tlv, types};
use ndnseal_security::{Algorithm, PrivateKey, Role, Signer};
use ndnseal_transfer::{
    ConsumerOptions, Control, Error, LiveStream, Producer, Publication, PublishOptions,
};
use tokio::time::Instant;

use crate::lab::{ROOT, Server, client, client_with, fetch, name, publish};
use crate::wire::{MS, Shape, Wire};

fn issue(issuer: &Signer, identity: &str, seed: u8) -> Signer {
    let key = PrivateKey::from_seed(Algorithm::Ed25519, &[seed; 32]).unwrap();
    let now = SystemTime::now().into();
    let chain = issuer.certify(&name(identity), key.public_key(), now, Duration::from_secs(3600));
    Signer::new(key, chain.unwrap()).unwrap()
}

/// A forwarder behind which `answer` serves `/lab`.
async fn serve(mut answer: impl FnMut(&Interest) -> Option<Data> + Send + 'static) -> Node {
    let node = Node::spawn(NodeConfig::embedded());
    let mut face = node.face();
    face.register(&name("/lab")).await.unwrap();
    tokio::spawn(async move {
        loop {
            let mut frames = Vec::new();
            face.event(&mut frames).await;
            for frame in frames {
                if let Packet::Interest(interest) = &frame.packet
                    && let Some(data) = answer(interest)
                {
                    face.send(data);
                }
            }
        }
    });
    node
}

#[tokio::test(start_paused = true)]
async fn a_small_file_under_issued_certificates_takes_two_round_trips_and_one_to_ask_for_a_list() {
    let signer = issue(&issue(&ROOT, "/lab/a", 2), "/lab/a/b", 3);
    let server = Server::of([publish("/lab/a/b/f", 3000, &signer)]).await;
    for uri in ["/lab/a/b/f", "/lab/a/b/f/v=1"] {
        let client = client([server.face(&Wire::new(Shape::new(100.0, 200))).await]);
        let outcome = fetch(client.clone(), uri).await.unwrap();
        assert!(outcome.elapsed() < 620 * MS, "{outcome}");
        assert!((3000..3500).contains(&outcome.stats.bytes_received), "{outcome:?}");

        // The certificates are known by now.
        let start = Instant::now();
        client.open(&name("/lab/a/b/f/v=1")).await.unwrap();
        assert!(start.elapsed() < 210 * MS);
    }
}

#[tokio::test(start_paused = true)]
async fn another_tools_unsigned_segments_are_named_as_the_cause() {
    let node = serve(|interest| {
        let mut latest = Vec::new();
        tlv::put(&mut latest, types::NAME, name("/lab/f/v=1").value());
        let discovery = Data::builder(name("/lab/f/32=metadata/v=9/seg=0")).freshness(10 * MS);
        let segment = Data::builder(name("/lab/f/v=1/seg=0")).final_segment(0);
        let packets = [discovery.content(&latest).digest(), segment.content(b"hello").digest()];
        packets.into_iter().find(|packet| interest.matches(packet))
    });
    let node = node.await;
    for uri in ["/lab/f", "/lab/f/v=1"] {
        let start = Instant::now();
        let outcome = client([node.face()]).open(&name(uri)).await;
        assert!(matches!(outcome, Err(Error::Unsigned(_))), "{outcome:?}");
        assert!(start.elapsed() < Duration::from_secs(4));
    }
}

#[tokio::test(start_paused = true)]
async fn a_streams_version_opens_its_latest_checkpoint_with_what_the_producer_answers() {
    let folder = tempfile::tempdir().unwrap();
    let log = folder.path().join("log");
    std::fs::write(&log, [7; 25_000]).unwrap();
    let mut options = PublishOptions::default();
    options.checkpoint_bytes = 10_000;
    let stream = LiveStream::open(&log, &name("/lab/log/v=1"), ROOT.clone(), &options).unwrap();
    let publication = stream.publication().unwrap();
    stream.run(|| Control::End).unwrap();

    // A cache may answer no discovery.
    for (ignored, checkpoint) in [(&[][..], 2), (&["/lab/log/v=1", "/lab/log"], 0)] {
        let mut producer = Producer::new([publication.clone()]).unwrap();
        let node = serve(move |interest| {
            let role = match Role::of(interest.name()) {
                Role::Retry(_, target) => Role::of(&target),
                role => role,
            };
            if ignored.iter().any(|uri| role == Role::Discovery(name(uri))) {
                return None;
            }
            let mut answer = None;
            producer.answer(&[interest.clone().into()], |frame| answer = Some(frame.packet));
            if let Some(Packet::Data(data)) = answer { Some(data) } else { None }
        });
        let node = node.await;
        let manifest = client([node.face()]).open(&name("/lab/log/v=1")).await.unwrap();
        assert_eq!(manifest.name().checkpoint(), Some(checkpoint));
    }
}

fn version(number: u64, signer: &Signer) -> Publication {
    let name = name("/lab/a/f").with_version(number);
    Publication::sign_bytes(vec![7; 3000].into(), &name, signer, &Default::default()).unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_far_origin_with_a_newer_version_wins_over_a_near_mirror() {
    let signer = issue(&ROOT, "/lab/a", 2);
    let mirror = Server::of([version(1, &signer)]).await;
    for (newest, rtt, most) in [(2, 150, 310), (2, 800, 1650), (1, 150, 160)] {
        let origin = Server::of([version(newest, &signer)]).await;
        let near = mirror.face(&Wire::new(Shape::new(100.0, 2))).await;
        let client = client([near, origin.face(&Wire::new(Shape::new(100.0, rtt))).await]);
        let start = Instant::now();
        assert_eq!(client.open(&name("/lab/a/f")).await.unwrap().name().version(), newest);
        assert!(start.elapsed() < most * MS, "{:?}", start.elapsed());
    }
}

#[tokio::test(start_paused = true)]
async fn the_minimum_version_is_asked_for_when_discovery_names_an_older_one() {
    let mut stale = Producer::new([version(1, &ROOT)]).unwrap();
    let mut fresh = Producer::new([version(2, &ROOT)]).unwrap();
    let node = serve(move |interest| {
        let mut answers = Vec::new();
        for producer in [&mut stale, &mut fresh] {
            producer.answer(&[interest.clone().into()], |frame| answers.push(frame.packet));
        }
        answers
            .into_iter()
            .find_map(|it| if let Packet::Data(data) = it { Some(data) } else { None })
    });
    let node = node.await;
    let open = async |min_version| {
        let mut options = ConsumerOptions::default();
        options.min_version = min_version;
        let client = client_with([node.face()], options);
        client.open(&name("/lab/a/f")).await
    };
    assert_eq!(open(2).await.unwrap().name().version(), 2);
    assert!(matches!(open(3).await, Err(Error::Rollback(_, 3))));
}

#[tokio::test(start_paused = true)]
async fn a_warm_cache_answers_for_a_producer_that_is_down_if_that_is_allowed() {
    let cache = Node::spawn(NodeConfig::default());
    let producer = Producer::new([version(5, &issue(&ROOT, "/lab/a", 2))]).unwrap();
    let serving = tokio::spawn(producer.start(cache.face()).await.unwrap().run(drop));
    fetch(client([cache.face()]), "/lab/a/f").await.unwrap();

    serving.abort();
    tokio::time::sleep(Duration::from_secs(86_400)).await;
    let refusal = client([cache.face()]).open(&name("/lab/a/f")).await;
    assert!(matches!(refusal, Err(Error::Trust(_))), "{refusal:?}");
    let mut options = ConsumerOptions::default();
    options.allow_stale = true;
    let outcome = fetch(client_with([cache.face()], options), "/lab/a/f").await.unwrap();
    assert!(outcome.elapsed() < Duration::from_secs(2), "{outcome}");
}
