//! UDP neighbours: one face for each, and a new connection when the old one is dead.

use std::time::Duration;

use crate::common::{name, produce};
use ndnseal_net::{Event, Face, FaceUri, Node, NodeConfig, Status};
use ndnseal_packet::Interest;
use tokio::net::UdpSocket;
use tokio::time::{sleep, timeout};

fn interest(segment: u64) -> Interest {
    Interest::builder(name("/p").with_segment(segment)).nonce(fastrand::u32(..)).build()
}

async fn listening() -> (Node, FaceUri) {
    let node = Node::spawn(NodeConfig::default());
    let uri = node.listen(&"udp://127.0.0.1:0".parse().unwrap()).await.unwrap();
    (node, uri)
}

fn remote_faces(status: &Status) -> usize {
    status.faces.iter().filter(|face| !face.local).count()
}

#[tokio::test]
async fn neighbours_that_route_to_each_other_have_one_face_each_and_echo_nothing() {
    let (near, near_uri) = listening().await;
    let (far, far_uri) = listening().await;
    let (origin, origin_uri) = listening().await;
    produce(origin.face()).await;
    near.add_route(&name("/p"), &far_uri, 0).await.unwrap();
    far.add_route(&name("/p"), &origin_uri, 1).await.unwrap();
    let mut consumer = near.face();
    // This makes `near` a peer of the listener before it is a next hop.
    consumer.express(interest(0)).await.unwrap();
    far.add_route(&name("/p"), &near_uri, 0).await.unwrap();
    for segment in 1..20 {
        consumer.express(interest(segment)).await.unwrap();
    }
    let (near, far) = (near.status().await.unwrap(), far.status().await.unwrap());
    assert_eq!((remote_faces(&near), remote_faces(&far)), (1, 2));
    assert_eq!((near.received.interests, near.counters.looped), (20, 0));
}

#[tokio::test]
async fn a_face_dials_again_when_its_interests_meet_only_silence() {
    let silent = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    let uri = format!("udp://{}", silent.local_addr().unwrap()).parse().unwrap();
    let mut face = Face::connect(&uri).await.unwrap();
    tokio::time::pause();
    let mut frames = Vec::new();

    // One Interest may well be waiting for its Data to be made.
    face.send(interest(0));
    face.flush().await;
    assert!(timeout(Duration::from_secs(60), face.event(&mut frames)).await.is_err());

    face.send(interest(1));
    face.send(interest(2));
    face.flush().await;
    assert_eq!(face.event(&mut frames).await, Event::Disconnected);
    tokio::time::resume();
    assert_eq!(face.event(&mut frames).await, Event::Reconnected);
}

#[tokio::test]
async fn only_an_exposing_face_registers_with_the_origin_that_routers_hear_of() {
    let node = Node::spawn(NodeConfig::default());
    let (mut plain, mut exposing) = (node.face(), node.face());
    exposing.expose_prefixes();
    plain.register(&name("/private")).await.unwrap();
    for prefix in ["/", "/32=catalog", "/public", "/gone"] {
        exposing.register(&name(prefix)).await.unwrap();
    }
    exposing.unregister(&name("/gone")).await.unwrap();
    let routes = node.status().await.unwrap().routes;
    let routes: Vec<_> = routes.iter().map(|route| (&*route.prefix, route.origin)).collect();
    assert_eq!(routes, [("/", 0), ("/32=catalog", 0), ("/private", 0), ("/public", 65)]);
}

#[tokio::test]
async fn a_route_comes_back_when_the_neighbour_on_the_shared_port_restarts() {
    let (near, near_uri) = listening().await;
    let (mut far, far_uri) = listening().await;
    near.add_route(&name("/p"), &far_uri, 0).await.unwrap();
    for round in 0..2 {
        produce(far.face()).await;
        far.add_route(&name("/q"), &near_uri, 0).await.unwrap();
        let fetch = async {
            while near.face().express(interest(round)).await.is_err() {
                sleep(Duration::from_millis(20)).await;
            }
        };
        timeout(Duration::from_secs(30), fetch).await.unwrap();
        far.shutdown().await;
        far = Node::spawn(NodeConfig::default());
        far.listen(&far_uri).await.unwrap();
    }
}
