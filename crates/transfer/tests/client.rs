//! The shared client: reading, and publishers that contradict themselves.

mod common;

use std::io::SeekFrom;
use std::time::SystemTime;

use ndnseal_packet::{Packet, tlv};
use ndnseal_security::{Plan, PublicationName, Scheme, SignOptions, Tree, TreeHash};
use ndnseal_transfer::*;
use tokio::io::{AsyncReadExt, AsyncSeekExt};

use crate::common::{PATIENT, client_of, name, noise, signer};

async fn serving(publication: Publication) -> (Node, Client) {
    let node = Node::spawn(NodeConfig::default());
    let server = Producer::new([publication]).unwrap().start(node.face()).await.unwrap();
    tokio::spawn(server.run(drop));
    let client = client_of(&node, PATIENT);
    (node, client)
}

async fn serving_packets(packets: Vec<Data>) -> (Node, Client) {
    let node = Node::spawn(NodeConfig::default());
    let mut face = node.face();
    face.register(&name("/a")).await.unwrap();
    tokio::spawn(async move {
        loop {
            let mut frames = Vec::new();
            face.event(&mut frames).await;
            for frame in frames {
                if let Packet::Interest(interest) = frame.packet
                    && let Some(data) = packets.iter().find(|data| interest.matches(data))
                {
                    face.send(data.clone());
                }
            }
        }
    });
    let client = client_of(&node, PATIENT);
    (node, client)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hundred_readers_share_one_face() {
    let folder = tempfile::tempdir().unwrap();
    let tree = folder.path().join("tree");
    std::fs::create_dir(&tree).unwrap();
    for number in 0..50 {
        std::fs::write(tree.join(number.to_string()), noise(number, 70_000)).unwrap();
    }
    let publication = Publication::sign(&tree, &name("/a/d"), &signer(), &Default::default());
    let (_node, client) = serving(publication.unwrap()).await;

    let all_are_open = std::sync::Arc::new(tokio::sync::Barrier::new(100));
    let mut readers = tokio::task::JoinSet::new();
    for number in 0..100 {
        let (client, all_are_open) = (client.clone(), all_are_open.clone());
        readers.spawn(async move {
            let file = (number % 50).to_string();
            let mut reader = client.reader(&name("/a/d"), &*file).await.unwrap();
            reader.seek(SeekFrom::Start(number * 100)).await.unwrap();
            let mut read = vec![reader.read_u8().await.unwrap()];
            all_are_open.wait().await;
            reader.read_to_end(&mut read).await.unwrap();
            assert!(read == noise(number % 50, 70_000)[number as usize * 100..]);
        });
    }
    assert_eq!(readers.join_all().await.len(), 100);
}

#[tokio::test]
async fn a_few_reads_in_a_row_fetch_only_their_own_segments() {
    let content = noise(1, 4 << 20);
    let mut options = PublishOptions::default();
    options.sign.segment_size = Some(4096);
    let signed =
        Publication::sign_bytes(content.clone().into(), &name("/a/f"), &signer(), &options);
    let (_node, client) = serving(signed.unwrap()).await;

    let mut reader = client.reader(&name("/a/f"), ..).await.unwrap();
    reader.seek(SeekFrom::Start(4096)).await.unwrap();
    let mut read = vec![0; 200 * 4096];
    for part in read.chunks_mut(100 * 4096) {
        reader.read_exact(part).await.unwrap();
    }
    assert!(read == content[4096..][..read.len()]);
    assert_eq!(reader.stats().segments_fetched, 200);
}

#[tokio::test]
async fn a_directory_reads_as_its_files_and_never_as_its_listing() {
    let folder = tempfile::tempdir().unwrap();
    let tree = folder.path().join("tree");
    std::fs::create_dir(&tree).unwrap();
    std::fs::write(tree.join("a"), "first ").unwrap();
    std::fs::write(tree.join("b"), "second").unwrap();
    let publication = Publication::sign(&tree, &name("/a/d"), &signer(), &Default::default());
    let (_node, client) = serving(publication.unwrap()).await;

    let mut reader = client.reader(&name("/a/d"), ..).await.unwrap();
    let mut all = String::new();
    reader.read_to_string(&mut all).await.unwrap();
    assert_eq!((&*all, reader.seek(SeekFrom::End(0)).await.unwrap()), ("first second", 12));

    let mut options = DownloadOptions::from(1..100);
    options.only.push("a".into());
    assert_eq!(client.read(&name("/a/d"), options).await.unwrap(), "irst ");
}

#[tokio::test]
async fn a_listing_whose_hash_is_not_that_of_the_signed_bytes_is_refused() {
    // A small file is checked as it is written, and a large one afterwards.
    for len in [10, 600_000] {
        let mut listing = Vec::new();
        let other = blake3::hash(b"other");
        let entry = [&(len as u64).to_be_bytes()[..], other.as_bytes(), b"f"];
        tlv::put(&mut listing, 163, &entry.concat());
        let content = [noise(1, len), listing.clone()].concat();
        let signer = signer();
        let plan =
            plan(content.len(), &signer, Scheme::default()).with_listing(listing.len() as u64);
        let plan = plan.unwrap();
        let mut leaves = Vec::new();
        plan.segmentation().leaves(0, &content, &mut leaves);
        let tree = Tree::new(TreeHash::Blake3, leaves);
        let manifest = plan.sign(&tree).unwrap();
        let mut packets = vec![manifest.packet().clone()];
        for (index, segment) in (0..).zip(content.chunks(manifest.segmentation().segment_size())) {
            let mut proof = Vec::new();
            manifest.put_proof(&tree, index, &mut proof);
            packets.push(manifest.segment(index, segment, &proof));
        }
        assert_refused(packets, "f", |error| matches!(error, DownloadError::FalseHash { .. }))
            .await;
    }
}

#[tokio::test]
async fn signed_segments_that_do_not_hash_to_the_root_are_refused() {
    let signer = signer();
    let tree = Tree::new(TreeHash::Blake3, vec![blake3::hash(b"true").into()]);
    let manifest = plan(4, &signer, Scheme::PerSegment).sign(&tree).unwrap();
    let signature = manifest.sign_segment(&signer, 0, b"fake").unwrap();
    let packets = vec![manifest.packet().clone(), manifest.segment(0, b"fake", &signature)];
    assert_refused(packets, .., |error| matches!(error, DownloadError::FalseRoot { .. })).await;
}

fn plan(len: usize, signer: &Signer, scheme: Scheme) -> Plan<'_> {
    let mut options = SignOptions::default();
    options.scheme = scheme;
    let name = PublicationName::new(name("/a/x"), 1).unwrap();
    Plan::new(name, len as u64, signer, &options, SystemTime::now().into()).unwrap()
}

/// Both to a path, where nothing may be left, and into memory.
async fn assert_refused(
    packets: Vec<Data>,
    file: impl Into<DownloadOptions>,
    is_expected: impl Fn(&DownloadError) -> bool,
) {
    let (_node, client) = serving_packets(packets).await;
    let folder = tempfile::tempdir().unwrap();
    let name = name("/a/x/v=1");
    let stored = client.download(&name, folder.path().join("out"), ..).await.unwrap_err();
    let read = client.read(&name, file).await.unwrap_err();
    for error in [stored, read] {
        assert!(matches!(&error, Error::Download(error) if is_expected(error)), "{error:?}");
        assert_eq!(error.fault(), Fault::Verification);
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn any_older_copy_gives_the_right_range_and_is_used_where_it_is_right() {
    let mut rng = fastrand::Rng::with_seed(7);
    let folder = tempfile::tempdir().unwrap();
    let (old_path, out) = (folder.path().join("old"), folder.path().join("out"));
    for round in 0..40 {
        let content = noise(round, rng.usize(1..600_000));
        let mut options = PublishOptions::default();
        options.sign.segment_size = Some(1024);
        options.sign.scheme = [Scheme::Blake3Merkle, Scheme::Sha256Merkle][rng.usize(..2)];
        options.sign.proof =
            [ndnseal_security::Proof::Cap, ndnseal_security::Proof::Full][rng.usize(..2)];
        let signed =
            Publication::sign_bytes(content.clone().into(), &name("/a/f"), &signer(), &options);
        let (_node, client) = serving(signed.unwrap()).await;

        let mut old = content.clone();
        let edits = rng.u64(..3);
        for _ in 0..edits {
            old[rng.usize(..content.len())] ^= 1;
        }
        std::fs::write(&old_path, old).unwrap();
        let start = if rng.bool() { 0 } else { rng.usize(..content.len()) };
        let end = if rng.bool() { content.len() } else { rng.usize(start..=content.len()) };
        let mut options = DownloadOptions::from(start as u64..end as u64);
        options.reuse = vec![old_path.clone()];
        options.replace = true;
        let report = client.download(&name("/a/f"), &out, options).await.unwrap().report;
        assert!(std::fs::read(&out).unwrap() == content[start..end], "round {round}");
        // Each edit and each end costs at most one segment for each of the tree's 10 levels.
        assert!(report.network.segments_fetched <= (edits + 2) * 11, "round {round}: {report:?}");
    }
}
