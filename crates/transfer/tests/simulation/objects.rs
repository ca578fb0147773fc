//! Other programs' objects, in which each segment has a signature of its own.

use std::future::ready;
use std::time::{Duration, SystemTime};

use ndnseal_packet::{tlv, types};
use ndnseal_security::RevocationList;
use ndnseal_transfer::{
    Algorithm, App, Client, Data, Error, Fault, Interest, Node, NodeConfig, Registration, Signer,
};

use crate::apps::{app, impostor, issue};
use crate::lab::{ROOT, name};

const SEGMENTS: u64 = 300;

/// Segment `index` of `/lab/a/object` at `version`, which says that segment `last` ends it.
fn segment(signer: &Signer, version: u64, index: u64, last: Option<u64>) -> Data {
    let content = index.to_be_bytes();
    let name = name("/lab/a/object").with_version(version).with_segment(index);
    let segment = Data::builder(name).freshness(Duration::from_secs(4)).content(&content);
    signer.sign_packet(last.into_iter().fold(segment, |it, last| it.final_segment(last))).unwrap()
}

fn segments(signer: &Signer, version: u64, count: u64) -> Vec<Data> {
    (0..count).map(|index| segment(signer, version, index, Some(count - 1))).collect()
}

fn metadata(version: u64) -> Data {
    let mut content = Vec::new();
    tlv::put(&mut content, types::NAME, name("/lab/a/object").with_version(version).value());
    let name = name("/lab/a/object/32=metadata/v=1/seg=0");
    Data::builder(name).freshness(Duration::from_millis(1)).content(&content).digest()
}

async fn serve(producer: &App, packets: Vec<Data>) -> Registration {
    let find =
        move |interest: Interest| ready(packets.iter().find(|it| interest.matches(it)).cloned());
    producer.serve(&name("/lab/a/object"), find).await.unwrap()
}

/// Fetches as `get` does, and checks that a failure leaves no file.
async fn fetch(client: &Client, uri: &str) -> Result<Vec<u8>, Error> {
    let outcome = client.open(&name(uri)).await;
    assert!(matches!(outcome, Err(Error::Unsigned(_))), "{outcome:?}");
    let object = client.open_object(&name(uri)).await?;
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("copy");
    let outcome = client.download_object(&object, &path, false).await;
    assert_eq!(folder.path().read_dir().unwrap().count(), usize::from(outcome.is_ok()));
    outcome.map(|_| std::fs::read(path).unwrap())
}

// The clock runs, since a paused one stands still while a thread writes the file.
#[tokio::test]
async fn an_object_is_found_in_either_way_and_verified_along_its_chain() {
    let signer = issue(&ROOT, "/lab/a", Algorithm::Ed25519);
    let expected = Vec::from_iter((0..SEGMENTS).flat_map(u64::to_be_bytes));
    let final_block_id_last = (0..SEGMENTS)
        .map(|index| segment(&signer, 7, index, (index == SEGMENTS - 1).then_some(index)));
    let with_metadata = [vec![metadata(7)], segments(&signer, 7, SEGMENTS)].concat();
    let check = async |packets| {
        let node = Node::spawn(NodeConfig::embedded());
        let producer = app(&node);
        let _served = (serve(&producer, packets).await, producer.serve_certificates(&signer).await);
        assert!(fetch(app(&node).client(), "/lab/a/object").await.unwrap() == expected);
    };
    tokio::join!(check(with_metadata), check(final_block_id_last.collect()));
}

#[tokio::test]
async fn one_segment_that_is_forged_or_disagrees_on_the_end_refuses_the_object() {
    let unsigned = Data::builder(name("/lab/a/object/v=7/seg=2")).final_segment(4).digest();
    let check = async |bad: Data| {
        let (node, mut packets) = (Node::spawn(NodeConfig::embedded()), segments(&ROOT, 7, 5));
        packets[2] = bad;
        let _served = serve(&app(&node), packets).await;
        let refusal = fetch(app(&node).client(), "/lab/a/object/v=7").await.unwrap_err();
        assert_eq!(refusal.fault(), Fault::Verification, "{refusal}");
    };
    tokio::join!(
        check(unsigned),
        check(segment(&impostor("/lab"), 7, 2, Some(4))),
        check(segment(&ROOT, 7, 2, Some(2))),
    );
}

#[tokio::test(start_paused = true)]
async fn an_object_does_not_go_back_to_an_older_version_or_a_revoked_key() {
    let node = Node::spawn(NodeConfig::embedded());
    let (producer, consumer) = (app(&node), app(&node));
    let (client, object) = (consumer.client(), name("/lab/a/object"));
    let signer = issue(&ROOT, "/lab/a", Algorithm::Ed25519);
    let _certificates = producer.serve_certificates(&signer).await.unwrap();
    let _newer = serve(&producer, segments(&signer, 7, 1)).await;
    assert_eq!(client.open_object(&object).await.unwrap().name().version(), 7);

    let _older = serve(&producer, segments(&ROOT, 6, 1)).await;
    assert_eq!(client.open_object(&object).await.unwrap_err().fault(), Fault::Verification);
    assert!(client.open_object(&object.with_version(6)).await.is_ok());

    let (now, hour) = (SystemTime::now().into(), Duration::from_secs(3600));
    client.add_list(RevocationList::sign(&ROOT, None, &[signer.chain()], now, hour).unwrap());
    assert_eq!(client.open_object(&object).await.unwrap().name().version(), 6);
    let _revoked = serve(&producer, segments(&signer, 8, 1)).await;
    assert!(client.open_object(&object).await.unwrap_err().to_string().contains("revoked"));
}
