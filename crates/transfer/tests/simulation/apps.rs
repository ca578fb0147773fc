//! Applications: their own Interests and handlers, and sync groups.

use std::future::ready;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use ndnseal_security::RevocationList;
use ndnseal_transfer::strategy::Multicast;
use ndnseal_transfer::{
    Algorithm, App, ConsumerOptions, Data, Error, Fault, Interest, Memory, Node, NodeConfig,
    PrivateKey, Registration, Signer, SyncGroup, Trust,
};
use tokio::time::{Instant, sleep, timeout};

use crate::lab::{ROOT, name};
use crate::wire::MS;

const HOUR: Duration = Duration::from_secs(3600);

pub(crate) fn app(node: &Node) -> App {
    let mut options = ConsumerOptions::default();
    options.memory = Memory::temporary();
    App::new(node.face(), Trust::new([ROOT.certificate().clone()]), options).unwrap()
}

pub(crate) fn issue(issuer: &Signer, identity: &str, algorithm: Algorithm) -> Signer {
    let key = PrivateKey::generate(algorithm).unwrap();
    let chain = issuer.certify(&name(identity), key.public_key(), SystemTime::now().into(), HOUR);
    Signer::new(key, chain.unwrap()).unwrap()
}

/// A key that has a trusted identity, and that no anchor has certified.
pub(crate) fn impostor(identity: &str) -> Signer {
    let key = PrivateKey::generate(Algorithm::Ed25519).unwrap();
    Signer::self_signed(key, &name(identity), SystemTime::now().into(), HOUR).unwrap()
}

fn ask(uri: &str) -> Interest {
    Interest::builder(name(uri)).build()
}

async fn serve_text(app: &App, prefix: &str, text: &'static str, signer: &Signer) -> Registration {
    let signer = signer.clone();
    let answer = move |interest: Interest| {
        let answer = Data::builder(interest.name().clone()).content(text.as_bytes());
        ready(signer.sign_packet(answer).ok())
    };
    app.serve(&name(prefix), answer).await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn interests_and_handlers_run_side_by_side_and_a_lost_one_is_sent_again() {
    let node = Node::spawn(NodeConfig::embedded());
    let calls = Arc::new(AtomicU32::new(0));
    let counter = calls.clone();
    let slow = move |interest: Interest| {
        let is_first = counter.fetch_add(1, Relaxed) == 0;
        async move {
            sleep(100 * MS).await;
            (!is_first).then(|| Data::builder(interest.name().clone()).digest())
        }
    };
    let _registration = app(&node).serve(&name("/lab"), slow).await.unwrap();

    let (consumer, start) = (app(&node), Instant::now());
    let tasks = Vec::from_iter((0..100).map(|n| {
        let consumer = consumer.clone();
        tokio::spawn(async move { consumer.express(ask(&format!("/lab/{n}"))).await })
    }));
    for (n, task) in tasks.into_iter().enumerate() {
        assert_eq!(task.await.unwrap().unwrap().name(), &name(&format!("/lab/{n}")));
    }
    assert_eq!(calls.load(Relaxed), 101);
    assert!(start.elapsed() < 2000 * MS, "{:?}", start.elapsed());
}

#[tokio::test(start_paused = true)]
async fn the_longest_prefix_answers_until_its_registration_is_dropped() {
    let node = Node::spawn(NodeConfig::embedded());
    let (producer, consumer) = (app(&node), app(&node));
    let long = serve_text(&producer, "/lab/a", "long", &ROOT).await;
    let short = serve_text(&producer, "/lab", "short", &ROOT).await;
    assert_eq!(consumer.fetch(ask("/lab/a/1")).await.unwrap().content(), b"long");
    assert_eq!(consumer.fetch(ask("/lab/b/1")).await.unwrap().content(), b"short");
    drop(long);
    sleep(10 * MS).await;
    assert_eq!(consumer.fetch(ask("/lab/a/2")).await.unwrap().content(), b"short");
    drop(short);
    sleep(10 * MS).await;
    assert!(matches!(consumer.fetch(ask("/lab/a/3")).await, Err(Error::NotServed(_))));

    let huge = Interest::builder(name("/lab")).build_with_parameters(&[0; 9000]);
    assert_eq!(consumer.express(huge).await.unwrap_err().fault(), Fault::Usage);
}

#[tokio::test(start_paused = true)]
async fn certificates_are_served_and_fetched_and_a_stranger_or_a_revoked_key_is_refused() {
    let node = Node::spawn(NodeConfig::embedded());
    let (producer, consumer) = (app(&node), app(&node));
    // The certificate of the sensor is too large for one packet.
    let site = issue(&ROOT, "/lab/site", Algorithm::SlhDsaB128s);
    let sensor = issue(&site, "/lab/site/sensor", Algorithm::MlDsaB44);
    let _readings = serve_text(&producer, "/lab/site/sensor/reading", "21.5", &sensor).await;
    let lacking = consumer.fetch(ask("/lab/site/sensor/reading/0")).await.unwrap_err();
    assert!(lacking.to_string().contains("/lab/site/sensor/KEY"), "{lacking}");

    let _certificates = producer.serve_certificates(&sensor).await.unwrap();
    let reading = consumer.fetch(ask("/lab/site/sensor/reading/1")).await.unwrap();
    assert_eq!((reading.content(), reading.chain().len()), (&b"21.5"[..], 3));

    let _forged = serve_text(&producer, "/lab/forged", "no", &impostor("/lab")).await;
    let _outside = serve_text(&producer, "/lab/outside", "no", &sensor).await;
    for uri in ["/lab/forged", "/lab/outside"] {
        assert!(consumer.express(ask(uri)).await.is_ok());
        assert!(consumer.fetch(ask(uri)).await.is_err(), "{uri}");
    }

    let revoked = [site.chain()];
    let list = RevocationList::sign(&ROOT, None, &revoked, SystemTime::now().into(), HOUR);
    consumer.client().add_list(list.unwrap());
    let refusal = consumer.fetch(ask("/lab/site/sensor/reading/2")).await.unwrap_err();
    assert!(refusal.to_string().contains("revoked"), "{refusal}");
}

#[tokio::test(start_paused = true)]
async fn members_converge_and_ignore_vectors_that_no_trusted_key_signed() {
    let node = Node::spawn(NodeConfig::embedded());
    let group = name("/lab/chat");
    node.set_strategy(&group, Box::new(Multicast)).await.unwrap();
    let join = async |signer: Signer| SyncGroup::join(&app(&node), &group, &signer).await.unwrap();
    let ann = join(issue(&ROOT, "/lab/ann", Algorithm::MlDsaB44)).await;
    assert_eq!([ann.announce(), ann.announce()], [1, 2]);
    sleep(1000 * MS).await;

    let bob = join(issue(&ROOT, "/lab/bob", Algorithm::Ed25519)).await;
    let update = timeout(2000 * MS, bob.next_update()).await.unwrap();
    assert_eq!((&update.member, update.numbers), (ann.member(), 1..=2));
    bob.announce();
    assert_eq!(timeout(2000 * MS, ann.next_update()).await.unwrap().member, *bob.member());

    let stranger = join(impostor("/lab/eve")).await;
    let keyless =
        SyncGroup::join_unsigned(&app(&node), &group, &name("/lab/nobody")).await.unwrap();
    stranger.announce();
    keyless.announce();
    assert!(timeout(100_000 * MS, ann.next_update()).await.is_err());
    assert_eq!(ann.vector(), bob.vector());
    assert_eq!(keyless.vector().get(ann.member()), 2);
}
