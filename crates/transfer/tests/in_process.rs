//! Producer and consumer through a real forwarder, with its content store, in one process.

mod common;

use std::io::{SeekFrom, Write};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use ndnseal_net::{Node, NodeConfig};
use ndnseal_packet::{Bytes, Data, Frame, Packet, tlv, types};
use ndnseal_security::{Plan, PublicationName, Role, Scheme, Tree, TreeHash, Trust};
use ndnseal_transfer::{ContentError, *};
use tokio::io::{AsyncReadExt, AsyncSeekExt};

use crate::common::{PATIENT, client_of, name, noise, signer};

fn publish(uri: &str, content: &Bytes, scheme: Scheme) -> Publication {
    let mut options = PublishOptions::default();
    options.sign.scheme = scheme;
    Publication::sign_bytes(content.clone(), &name(uri), &signer(), &options).unwrap()
}

/// A forwarder with a producer behind it, whose every answer `tamper` may change or drop.
async fn network(
    publications: Vec<Publication>,
    mut tamper: impl FnMut(Frame) -> Option<Frame> + Send + 'static,
) -> Node {
    let (node, mut producer) =
        (Node::spawn(NodeConfig::default()), Producer::new(publications).unwrap());
    let mut face = node.face();
    face.register(&name("/a")).await.unwrap();
    tokio::spawn(async move {
        loop {
            let mut frames = Vec::new();
            face.event(&mut frames).await;
            producer.answer(&frames, |frame| {
                tamper(frame).into_iter().for_each(|frame| face.send(frame))
            });
        }
    });
    node
}

fn role(frame: &Frame) -> Role {
    if let Packet::Data(data) = &frame.packet { Role::of(data.name()) } else { Role::Other }
}

async fn download(
    node: &Node,
    uri: &str,
    path: &Path,
    options: &DownloadOptions,
    timeout: Duration,
) -> Result<Report, Error> {
    let manifest = client_of(node, PATIENT).open(&name(uri)).await?;
    Ok(client_of(node, timeout).download(&manifest, path, options).await?.report)
}

#[tokio::test]
async fn a_forged_segment_manifest_or_discovery_answer_in_the_cache_is_passed_by() {
    let (old, new) = (Bytes::from_static(b"old"), Bytes::from(noise(1, 100_000)));
    for hinted in ["/a/f/v=1", "/a/f/v=3", "/a/other/v=2"] {
        let poison = move |frame: Frame| {
            let Packet::Data(data) = &frame.packet else { return Some(frame) };
            let mut content = Vec::new();
            match role(&frame) {
                Role::Discovery(_) => tlv::put(&mut content, types::NAME, name(hinted).value()),
                Role::Manifest(publication) if publication.version() == 2 => {}
                Role::Segment(_, 5) => {}
                _ => return Some(frame),
            }
            Some(
                Data::builder(data.name().clone())
                    .freshness(Duration::from_secs(3600))
                    .content(&content)
                    .digest()
                    .into(),
            )
        };
        let node = network(
            vec![
                publish("/a/f/v=1", &old, Scheme::default()),
                publish("/a/f/v=2", &new, Scheme::default()),
            ],
            poison,
        )
        .await;
        // The second consumer finds all three in the content store.
        for _ in 0..2 {
            let folder = tempfile::tempdir().unwrap();
            let report = download(
                &node,
                "/a/f",
                &folder.path().join("f"),
                &DownloadOptions::default(),
                PATIENT,
            )
            .await
            .unwrap();
            assert_eq!(report.network.segments_rejected, 1);
            assert!(std::fs::read(folder.path().join("f")).unwrap() == new);
        }
    }
}

#[tokio::test]
async fn an_interrupted_download_continues_and_believes_nothing_on_disk() {
    let content = Bytes::from(noise(1, 100 * 8192));
    for &scheme in Scheme::ALL {
        let folder = tempfile::tempdir().unwrap();
        let [out, part, resume] =
            ["f", "f.ndnseal-part", "f.ndnseal-resume"].map(|file| folder.path().join(file));
        let publication = publish("/a/f/v=1", &content, scheme);
        let mut options = DownloadOptions::default();
        options.save_seal = true;
        let stalls =
            |frame| Some(frame).filter(|frame| !matches!(role(frame), Role::Segment(_, 60..)));
        let interrupted = download(
            &network(vec![publication.clone()], stalls).await,
            "/a/f",
            &out,
            &options,
            Duration::from_secs(1),
        )
        .await;
        assert!(matches!(interrupted, Err(Error::Timeout(..))) && !out.exists());

        // Two segments are damaged, and the last one's proof is torn.
        let (mut data, journal) = (std::fs::read(&part).unwrap(), std::fs::read(&resume).unwrap());
        (data[5], data[7 * 8192]) = (!data[5], !data[7 * 8192]);
        std::fs::write(&part, [&data[..], &[9; 1 << 20]].concat()).unwrap();
        std::fs::write(&resume, &journal[..journal.len() - 1]).unwrap();
        let report =
            download(&network(vec![publication], Some).await, "/a/f", &out, &options, PATIENT)
                .await
                .unwrap();
        // So few segments all have their leaves in the cap, and need no proof.
        let resumed = if scheme == Scheme::PerSegment { 57 } else { 58 };
        assert_eq!(
            (report.segments_resumed, report.network.segments_fetched),
            (resumed, 100 - resumed),
            "{scheme}"
        );
        assert!(std::fs::read(&out).unwrap() == content && !part.exists() && !resume.exists());
        let trust = Trust::new([signer().certificate().clone()]);
        let mut options = VerifyOptions::default();
        options.memory = Memory::temporary();
        Seal::open(&folder.path().join("f.seal")).unwrap().verify(&out, &trust, &options).unwrap();
    }
}

/// Lets `alter` change each answer to a consumer that looks for moved data.
fn with_hints(alter: fn(&mut Vec<u8>)) -> impl FnMut(Frame) -> Option<Frame> {
    move |frame| match &frame.packet {
        Packet::Data(data) if role(&frame) == Role::Other => {
            let mut content = data.content().to_vec();
            alter(&mut content);
            Some(Data::builder(data.name().clone()).content(&content).digest().into())
        }
        _ => Some(frame),
    }
}

#[tokio::test]
async fn false_hints_cost_segments_and_never_a_wrong_byte() {
    let new = Bytes::from(noise(1, 500 * 8192));
    let old = [&new[7..100_000], &new[100_050..]].concat();
    let lies: [fn(&mut Vec<u8>); 2] = [|hint| hint.rotate_left(6), |hint| hint[0] ^= 1];
    for lie in lies {
        let node =
            network(vec![publish("/a/f/v=2", &new, Scheme::default())], with_hints(lie)).await;
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, &old).unwrap();
        let mut options = DownloadOptions::default();
        options.reuse = vec![file.path().into()];
        options.replace = true;
        let report = download(&node, "/a/f", file.path(), &options, PATIENT).await.unwrap();
        assert!(std::fs::read(&file).unwrap() == new && report.network.segments_fetched > 0);
    }
}

#[tokio::test]
async fn without_hints_reuse_fetches_what_differs_in_place_and_little_else() {
    let new = Bytes::from(noise(1, 2000 * 8192 + 100));
    let edited = |at: &[usize]| {
        at.iter().fold(new.to_vec(), |mut old, &segment| {
            old[segment * 8192] ^= 1;
            old
        })
    };
    // The cap's height is 4, so finding a difference costs at most 4 segments that had none.
    let cases = [
        (new.to_vec(), 0..=0),
        (edited(&[16]), 1..=1),
        (edited(&[31]), 5..=5),
        (edited(&[7, 900, 2000]), 3..=15),
        (new[..1000 * 8192].into(), 1001..=1005),
        ([&new[..], b"more"].concat(), 0..=0),
        (Vec::new(), 2001..=2001),
    ];
    for scheme in [Scheme::Blake3Merkle, Scheme::Sha256Merkle] {
        let node = network(vec![publish("/a/f/v=2", &new, scheme)], with_hints(Vec::clear)).await;
        for (old, expected) in &cases {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, old).unwrap();
            let mut options = DownloadOptions::default();
            (options.reuse, options.replace) = (vec![file.path().into()], true);
            let report = download(&node, "/a/f", file.path(), &options, PATIENT).await.unwrap();
            assert!(expected.contains(&report.network.segments_fetched), "{report:?}");
            assert!(std::fs::read(&file).unwrap() == new);
        }
    }
}

#[tokio::test]
async fn a_reader_seeks_like_a_file_and_fetches_only_what_it_needs() {
    let content = Bytes::from(noise(1, 3 << 20));
    let node = network(vec![publish("/a/f/v=1", &content, Scheme::default())], Some).await;
    let manifest = client_of(&node, PATIENT).open(&name("/a/f")).await.unwrap();
    let mut reader = client_of(&node, PATIENT).reader(&manifest, ..).await.unwrap();
    reader.seek(SeekFrom::Start((1 << 20) - 500)).await.unwrap();
    reader.read_exact(&mut [0; 1024]).await.unwrap();
    assert_eq!(reader.stats().segments_fetched, 2);

    let (mut reader, mut rng) = (
        client_of(&node, PATIENT).reader(&manifest, ..).await.unwrap(),
        fastrand::Rng::with_seed(4),
    );
    let mut position = 0;
    for _ in 0..200 {
        position = if rng.bool() {
            rng.usize(..content.len())
        } else {
            (position + rng.usize(..40_000)).saturating_sub(20_000).min(content.len())
        };
        let mut read = vec![0; rng.usize(..100_000).min(content.len() - position)];
        reader.seek(SeekFrom::Start(position as u64)).await.unwrap();
        reader.read_exact(&mut read).await.unwrap();
        assert!(content[position..].starts_with(&read));
        position += read.len();
    }
    let mut all = Vec::new();
    reader.rewind().await.unwrap();
    reader.read_to_end(&mut all).await.unwrap();
    assert!(all == content && reader.seek(SeekFrom::End(-(4 << 20))).await.is_err());
}

/// Keeps what it is given, after a pause the first time.
#[derive(Clone, Default)]
struct SlowPipe(Arc<Mutex<Vec<u8>>>);

impl Write for SlowPipe {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        let mut kept = self.0.lock().unwrap();
        if kept.is_empty() {
            std::thread::sleep(Duration::from_millis(1500));
        }
        kept.write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

#[tokio::test]
async fn a_pipe_that_blocks_for_longer_than_the_timeout_is_no_network_failure() {
    let content = Bytes::from(noise(1, 12 << 20));
    let node = network(vec![publish("/a/f/v=1", &content, Scheme::default())], Some).await;
    let (manifest, pipe) =
        (client_of(&node, PATIENT).open(&name("/a/f")).await.unwrap(), SlowPipe::default());
    let mut options = DownloadOptions::default();
    options.order = Order::Reverse;
    client_of(&node, Duration::from_secs(1))
        .write_to(&manifest, pipe.clone(), &options)
        .await
        .unwrap();
    assert!(*pipe.0.lock().unwrap() == content);
}

#[tokio::test]
async fn a_validly_signed_listing_writes_nothing_outside_its_folder() {
    let mut listing = Vec::new();
    tlv::put(
        &mut listing,
        163,
        &[&4u64.to_be_bytes()[..], blake3::hash(b"evil").as_bytes(), b"../evil"].concat(),
    );
    let (content, signer) = ([b"evil", &listing[..]].concat(), signer());
    let plan = Plan::new(
        PublicationName::new(name("/a/d"), 1).unwrap(),
        content.len() as u64,
        &signer,
        &Default::default(),
        SystemTime::now().into(),
    );
    let tree = Tree::new(TreeHash::Blake3, vec![blake3::hash(&content).into()]);
    let manifest = plan.unwrap().with_listing(listing.len() as u64).unwrap().sign(&tree).unwrap();
    let packets = [manifest.packet().clone(), manifest.segment(0, &content, &[])];
    let serve = move |frame: Frame| {
        let Packet::Nack(interest, _) = frame.packet else { return None };
        packets.iter().find(|packet| interest.matches(packet)).map(|packet| packet.clone().into())
    };
    let folder = tempfile::tempdir().unwrap();
    let outcome = download(
        &network(Vec::new(), serve).await,
        "/a/d/v=1",
        &folder.path().join("out"),
        &DownloadOptions::default(),
        PATIENT,
    )
    .await;
    assert!(matches!(outcome, Err(Error::Content(ContentError::BadListing(_)))), "{outcome:?}");
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn no_damaged_or_truncated_seal_opens() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("f");
    std::fs::write(&file, noise(1, 20_000)).unwrap();
    let mut options = PublishOptions::default();
    options.sign.scheme = Scheme::PerSegment;
    Publication::sign(&file, &name("/a/f"), &signer(), &options).unwrap();
    let seal = Bytes::from(std::fs::read(folder.path().join("f.seal")).unwrap());
    assert!(
        Seal::from_bytes(seal.clone()).is_ok()
            && Seal::from_bytes([&seal[..], &[0]].concat().into()).is_err()
    );
    for at in 0..seal.len() {
        let mut damaged = seal.to_vec();
        damaged[at] ^= 0x10;
        assert!(
            Seal::from_bytes(damaged.into()).is_err()
                && Seal::from_bytes(seal.slice(..at)).is_err(),
            "{at}"
        );
    }
}

#[test]
fn a_stream_seal_drops_a_torn_record_and_refuses_damage_before_it() {
    let folder = tempfile::tempdir().unwrap();
    let (log, path) = (folder.path().join("log"), folder.path().join("log.seal"));
    std::fs::write(&log, noise(1, 25_000)).unwrap();
    let mut options = PublishOptions::default();
    options.checkpoint_bytes = 10_000;
    let open = || LiveStream::open(&log, &name("/a/log"), signer(), &options);
    open().unwrap().run(|| Control::End).unwrap();
    let whole = std::fs::read(&path).unwrap();
    let state = || {
        Seal::open(&path).map(|seal| {
            (seal.manifest().name().checkpoint().unwrap(), seal.manifest().segmentation().length())
        })
    };
    assert_eq!(state().unwrap(), (2, 25_000));

    std::fs::write(&path, &whole[..whole.len() - 10]).unwrap();
    assert_eq!(state().unwrap(), (1, 20_000));
    open().unwrap().run(|| Control::End).unwrap();
    assert_eq!(std::fs::read(&path).unwrap(), whole);
    for at in [13, 100] {
        let mut damaged = whole.clone();
        damaged[at] ^= 1;
        std::fs::write(&path, damaged).unwrap();
        assert!(matches!(open(), Err(ContentError::BadSeal(..))));
    }
}
