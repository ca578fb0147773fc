//! The producer, as a forwarder sees it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use ndnseal_net::{Face, Node, NodeConfig};
use ndnseal_packet::{Data, Frame, Interest, Name, Packet, tlv, types};
use ndnseal_security::{Algorithm, Lookup, PrivateKey, PublicationName, Signer};
use ndnseal_transfer::{
    ContentError, Control, Error, LiveStream, Producer, ProducerHandle, Publication,
    PublishOptions, ReadAt,
};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout};

const DAY: Duration = Duration::from_secs(86_400);
/// Only turns a hang into a failure.
const PATIENCE: Duration = Duration::from_secs(60);

fn name(uri: &str) -> Name {
    uri.parse().unwrap()
}

fn key(seed: u8) -> PrivateKey {
    PrivateKey::from_seed(Algorithm::Ed25519, &[seed; 32]).unwrap()
}

fn anchor() -> Signer {
    Signer::self_signed(key(1), &name("/a"), SystemTime::now().into(), DAY).unwrap()
}

fn issued(issuer: &Signer, identity: &str, seed: u8) -> Signer {
    let now = SystemTime::now().into();
    let chain = issuer.certify(&name(identity), key(seed).public_key(), now, DAY).unwrap();
    Signer::new(key(seed), chain).unwrap()
}

fn signed(uri: &str, content: impl Into<Bytes>, signer: &Signer) -> Publication {
    Publication::sign_bytes(content.into(), &name(uri), signer, &Default::default()).unwrap()
}

fn interest(name: Name) -> Frame {
    Interest::builder(name)
        .can_be_prefix()
        .nonce(fastrand::u32(..))
        .lifetime(PATIENCE)
        .build()
        .into()
}

fn answer(producer: &mut Producer, request: Frame) -> Option<Data> {
    let mut found = None;
    producer.answer(&[request], |frame| {
        if let Packet::Data(data) = frame.packet {
            found = Some(data);
        }
    });
    found
}

/// A forwarder with a running producer behind it.
struct Network {
    node: Node,
    handle: ProducerHandle,
    consumer: Face,
    reports: mpsc::UnboundedReceiver<Error>,
}

impl Network {
    fn new() -> Self {
        let node = Node::spawn(NodeConfig::embedded());
        let producer = Producer::default();
        let handle = producer.handle();
        let (report, reports) = mpsc::unbounded_channel();
        tokio::spawn(producer.run(node.face(), move |error| report.send(error).unwrap()));
        Self { consumer: node.face(), node, handle, reports }
    }

    async fn receive(&mut self, count: usize) -> Vec<Packet> {
        let mut frames = Vec::new();
        while frames.len() < count {
            timeout(PATIENCE, self.consumer.event(&mut frames)).await.expect("an answer comes");
        }
        frames.into_iter().map(|frame| frame.packet).collect()
    }

    /// `None` for a Nack.
    async fn fetch(&mut self, uri: &str) -> Option<Vec<u8>> {
        self.consumer.send(interest(name(uri)));
        match self.receive(1).await.pop() {
            Some(Packet::Data(data)) => Some(data.content().to_vec()),
            _ => None,
        }
    }

    /// The routes of catalogues are not counted, but must go with the last of the others.
    async fn await_routes(&self, count: usize) {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let routes = self.node.status().await.unwrap().routes;
            let others = routes.iter().filter(|route| !route.prefix.ends_with("/32=catalog"));
            if others.count() == count && (count > 0 || routes.is_empty()) {
                return;
            }
            assert!(Instant::now() < deadline, "there are never {count} routes");
            sleep(Duration::from_millis(5)).await;
        }
    }
}

#[test]
fn versions_come_and_go_with_their_prefixes_on_a_paused_clock_and_one_thread() {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .start_paused(true)
        .on_thread_start(|| panic!("content in memory needs no thread"))
        .build();
    runtime.unwrap().block_on(async {
        let mut network = Network::new();
        let handle = network.handle.clone();
        let signer = issued(&anchor(), "/a/b", 2);
        let version = |number| PublicationName::new(name("/a/b/f"), number).unwrap();
        for _ in 0..2 {
            sleep(Duration::from_secs(30)).await;
            assert_eq!(network.fetch("/a/b/f").await, None);
            handle.add(signed("/a/b/f/v=1", "one", &signer)).await.unwrap();
            handle.add(signed("/a/b/f/v=2", "two", &signer)).await.unwrap();
            let again = handle.add(signed("/a/b/f/v=2", "other", &signer)).await;
            assert!(matches!(again, Err(Error::SameName { .. })));
            network.await_routes(2).await;
            assert_eq!(network.fetch("/a/b/f").await.unwrap(), b"two");
            assert_eq!(network.fetch("/a/b/f/v=2/seg=0").await.unwrap(), b"two");

            assert!(handle.remove(&version(2)).await.unwrap().is_some());
            assert_eq!(network.fetch("/a/b/f/v=2/seg=0").await, None);
            assert_eq!(network.fetch("/a/b/f").await.unwrap(), b"one");
            assert!(network.fetch(&signer.certificate().key_name().to_string()).await.is_some());
            assert!(handle.remove(&version(1)).await.unwrap().is_some());
            assert!(handle.remove(&version(1)).await.unwrap().is_none());
            network.await_routes(0).await;
        }
    });
}

#[tokio::test]
async fn a_handle_outlives_its_producer() {
    let producer = Producer::default();
    let handle = producer.handle();
    drop(producer);
    let late = handle.add(signed("/a/f", "x", &anchor())).await;
    assert!(matches!(late, Err(Error::ProducerStopped)));
}

#[test]
fn discovery_names_the_issued_certificates_and_answers_for_one_version() {
    let middle = issued(&anchor(), "/a/b", 2);
    let leaf = issued(&middle, "/a/b/c", 3);
    let old = signed("/a/b/c/v=1", "one", &anchor());
    let mut producer = Producer::new([old, signed("/a/b/c/v=2", "two", &leaf)]).unwrap();
    let content = |version: &str, signers: &[&Signer]| {
        let mut content = Vec::new();
        tlv::put(&mut content, types::NAME, name(version).value());
        for signer in signers {
            let mut locator = Vec::new();
            tlv::put(&mut locator, types::NAME, signer.certificate().key_name().value());
            tlv::put(&mut content, 400, &locator);
        }
        Some(content)
    };
    for (asked, expected) in [
        ("/a/b/c", content("/a/b/c/v=2", &[&leaf, &middle])),
        ("/a/b/c/v=1", content("/a/b/c/v=1", &[])),
        ("/a/b/c/v=3", None),
    ] {
        let discovery = PublicationName::discovery(&name(asked));
        for mut lookup in
            [Lookup::direct(discovery.clone()), Lookup::retry(&name(asked), discovery, 7)]
        {
            let reply = answer(&mut producer, lookup.interests().remove(0).build().into());
            let whole = reply.map(|reply| lookup.handle(&reply).unwrap().unwrap());
            assert_eq!(whole.map(|data| data.content().to_vec()), expected, "{asked}");
        }
    }
}

#[tokio::test]
async fn interests_for_32_future_checkpoints_of_several_streams_are_all_answered() {
    let folder = tempfile::tempdir().unwrap();
    let mut network = Network::new();
    let mut options = PublishOptions::default();
    options.checkpoint_bytes = 1;
    let mut streams = Vec::new();
    for version in 1..=3 {
        let path = folder.path().join(version.to_string());
        let log = File::create(&path).unwrap();
        let name = PublicationName::new(name("/a/log"), version).unwrap();
        let stream = LiveStream::open(&path, name.as_name(), anchor(), &options).unwrap();
        network.handle.add(stream.publication().unwrap()).await.unwrap();
        network.await_routes(1).await;
        for sequence in 1..=32 {
            network.consumer.send(interest(name.at_checkpoint(sequence).manifest()));
        }
        streams.push((stream, log));
    }
    // Its answer shows that the producer has had all the Interests before it.
    let hint = network.fetch("/a/log/v=2/32=metadata").await.unwrap();
    assert!(hint.ends_with(name("/a/log/v=2/seq=0").value()));

    for (stream, mut log) in streams {
        log.write_all(&[b'x'; 32]).unwrap();
        let signing = tokio::task::spawn_blocking(|| stream.run(|| Control::End));
        let answers = network.receive(32).await;
        assert!(answers.iter().all(|packet| matches!(packet, Packet::Data(_))));
        signing.await.unwrap().unwrap();
    }
}

/// A disk that can be made to hang.
#[derive(Default)]
struct Disk {
    is_stuck: Mutex<bool>,
    freed: Condvar,
    readers: AtomicUsize,
}

impl Disk {
    fn set_stuck(&self, is_stuck: bool) {
        *self.is_stuck.lock().unwrap() = is_stuck;
        self.freed.notify_all();
    }
}

struct OnDisk(Arc<Disk>, Bytes);

impl ReadAt for OnDisk {
    fn size(&self) -> u64 {
        self.1.size()
    }

    fn read_exact_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let disk = &self.0;
        disk.readers.fetch_add(1, SeqCst);
        drop(disk.freed.wait_timeout_while(disk.is_stuck.lock().unwrap(), PATIENCE, |is| *is));
        disk.readers.fetch_sub(1, SeqCst);
        self.1.read_exact_at(offset, buffer)
    }

    fn device(&self) -> Option<u64> {
        Some(Arc::as_ptr(&self.0).addr() as u64)
    }
}

#[tokio::test]
async fn a_disk_that_hangs_takes_8_threads_and_stalls_nothing_else() {
    let mut network = Network::new();
    let signer = anchor();
    let [slow, fast] = [(); 2].map(|()| Arc::new(Disk::default()));
    let content = Bytes::from(vec![7; 3 * 8192]);
    let on = |disk: &Arc<Disk>, uri: &str| {
        let seal = signed(uri, content.clone(), &signer).seal().clone();
        Publication::from_content(OnDisk(disk.clone(), content.clone()), seal).unwrap()
    };
    for version in 0..100 {
        network.handle.add(on(&slow, &format!("/a/slow/v={version}"))).await.unwrap();
    }
    network.handle.add(on(&fast, "/a/fast/v=1")).await.unwrap();
    network.await_routes(2).await;

    slow.set_stuck(true);
    for version in 0..100 {
        for segment in 0..3 {
            network.consumer.send(interest(name(&format!("/a/slow/v={version}/seg={segment}"))));
        }
    }
    assert_eq!(network.fetch("/a/fast/v=1/seg=2").await.unwrap(), [7; 8192]);
    assert!(network.fetch("/a/slow/32=root/v=5/seg=0").await.is_some());
    while slow.readers.load(SeqCst) < 8 {
        sleep(Duration::from_millis(5)).await;
    }
    assert_eq!(slow.readers.load(SeqCst), 8);

    slow.set_stuck(false);
    let answers = network.receive(300).await;
    assert!(answers.iter().all(|packet| matches!(packet, Packet::Data(_))));
}

#[tokio::test]
async fn many_disks_share_64_threads_and_each_gets_its_turn() {
    let mut network = Network::new();
    let signer = anchor();
    let disks: Vec<_> = (0..80).map(|_| Arc::new(Disk::default())).collect();
    for (version, disk) in disks.iter().enumerate() {
        let content = OnDisk(disk.clone(), "x".into());
        let uri = name(&format!("/a/f/v={version}"));
        let publication = Publication::sign_content(content, &uri, &signer, &Default::default());
        network.handle.add(publication.unwrap()).await.unwrap();
        network.await_routes(1).await;
        disk.set_stuck(true);
        network.consumer.send(interest(uri.with_segment(0)));
    }
    assert!(network.fetch("/a/f/32=metadata").await.is_some());
    let readers = || disks.iter().map(|disk| disk.readers.load(SeqCst)).sum::<usize>();
    while readers() < 64 {
        sleep(Duration::from_millis(5)).await;
    }
    assert_eq!(readers(), 64);

    for disk in &disks {
        disk.set_stuck(false);
    }
    assert!(network.receive(80).await.iter().all(|packet| matches!(packet, Packet::Data(_))));
}

#[test]
fn content_is_paired_only_with_its_own_seal() {
    let seal = signed("/a/f", "right", &anchor()).seal().clone();
    for wrong in ["wrong", "righ", "right!"] {
        let paired = Publication::from_content(Bytes::from(wrong), seal.clone());
        assert!(matches!(paired, Err(ContentError::Damaged(..))), "{wrong}");
    }
}

#[tokio::test]
async fn a_file_is_served_for_as_long_as_its_bytes_are_the_signed_ones() {
    let folder = tempfile::tempdir().unwrap();
    let mut network = Network::new();
    let path = |file: &str| folder.path().join(file);
    let mut options = PublishOptions::default();
    options.sign.scheme = "per-segment".parse().unwrap();
    for file in ["touched", "renamed", "rewritten", "edited"] {
        fs::write(path(file), "same").unwrap();
        let uri = name(&format!("/a/{file}/v=1"));
        let publication = Publication::sign(&path(file), &uri, &anchor(), &options).unwrap();
        network.handle.add(publication).await.unwrap();
    }
    for file in ["touched", "touched.seal"] {
        File::open(path(file)).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    }
    fs::write(path("new"), "same").unwrap();
    fs::rename(path("new"), path("renamed")).unwrap();
    fs::write(path("rewritten"), "same").unwrap();
    fs::write(path("new"), "sane").unwrap();
    fs::rename(path("new"), path("edited")).unwrap();

    // All four are looked at in each round, so the others have passed when this one fails.
    let report = timeout(PATIENCE, network.reports.recv()).await.unwrap();
    assert!(
        matches!(report, Some(Error::Content(ContentError::Changed(file))) if file == path("edited"))
    );
    for file in ["touched", "renamed", "rewritten"] {
        assert_eq!(network.fetch(&format!("/a/{file}/v=1/seg=0")).await.unwrap(), b"same");
    }
    network.await_routes(3).await;
}
