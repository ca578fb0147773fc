//! Steering a node by NFD's commands, and registering with one from afar.

use std::path::Path;
use std::time::{Duration, SystemTime};

use ndnseal_forwarder::management::Response;
use ndnseal_net::{Error, Face, FaceUri, Node, NodeConfig, RegistrationKey, Status};
use ndnseal_packet::{Component, Interest, Name, tlv};
use ndnseal_security::{Algorithm, PrivateKey, Signer, Trust};
use tokio::time::{sleep, timeout};

/// Only turns a hang into a failure.
const PATIENCE: Duration = Duration::from_secs(30);

const FACE: u32 = 105;
const PERSISTENCY: u32 = 133;
const PERMANENT: u64 = 2;

fn name(uri: &str) -> Name {
    uri.parse().unwrap()
}

fn unix(folder: &Path) -> FaceUri {
    format!("unix://{}/s", folder.display()).parse().unwrap()
}

async fn listening(config: NodeConfig, uri: &str) -> (Node, FaceUri) {
    let node = Node::spawn(config);
    let bound = node.listen(&uri.parse().unwrap()).await.unwrap();
    (node, bound)
}

async fn until(node: &Node, holds: impl Fn(Status) -> bool) {
    let check = async {
        while !holds(node.status().await.unwrap()) {
            sleep(Duration::from_millis(5)).await;
        }
    };
    timeout(PATIENCE, check).await.unwrap();
}

async fn command(face: &mut Face, path: &str, fill: impl FnOnce(&mut Vec<u8>)) -> u64 {
    let mut parameters = Vec::new();
    tlv::put_nested(&mut parameters, 104, fill);
    let command = name(&format!("/localhost/nfd/{path}")).with(Component::generic(&parameters));
    let answer = face.express(Interest::builder(command).lifetime(PATIENCE).build()).await;
    Response::decode(answer.unwrap().content()).unwrap().code
}

async fn create(face: &mut Face, uri: &FaceUri, persistency: u64) -> u64 {
    let fill = |out: &mut Vec<u8>| {
        tlv::put(out, 114, uri.to_string().as_bytes());
        tlv::put_integer(out, PERSISTENCY, persistency);
    };
    command(face, "faces/create", fill).await
}

/// A hub's settings, and a key that its anchor has certified for `/hub/alice`.
fn hub_and_key() -> (NodeConfig, RegistrationKey) {
    let now = SystemTime::now().into();
    let day = Duration::from_secs(86_400);
    let [anchor, key] = [(); 2].map(|()| PrivateKey::generate(Algorithm::Ed25519).unwrap());
    let anchor = Signer::self_signed(anchor, &name("/hub"), now, day).unwrap();
    let chain = anchor.certify(&name("/hub/alice"), key.public_key(), now, day).unwrap();
    let mut config = NodeConfig::default();
    config.forwarder.registration_trust = Trust::new([anchor.certificate().clone()]);
    (config, RegistrationKey::new(Signer::new(key, chain).unwrap()).unwrap())
}

#[tokio::test]
async fn loopback_tcp_may_register_but_creates_no_face_unless_that_is_allowed() {
    let (_far, far) = listening(NodeConfig::default(), "tcp://127.0.0.1:0").await;
    for (all_local, expected) in [(false, 403), (true, 200)] {
        let mut config = NodeConfig::default();
        config.operators.all_local = all_local;
        let (_node, uri) = listening(config, "tcp://127.0.0.1:0").await;
        let mut face = Face::connect(&uri).await.unwrap();
        face.register(&name("/p")).await.unwrap();
        assert_eq!(create(&mut face, &far, 0).await, expected);
    }
}

#[tokio::test]
async fn a_permanent_face_keeps_its_number_and_routes_until_it_is_destroyed() {
    let folder = tempfile::tempdir().unwrap();
    let (node, uri) = listening(NodeConfig::default(), &unix(folder.path()).to_string()).await;
    let (far, far_uri) = listening(NodeConfig::default(), "tcp://127.0.0.1:0").await;
    let mut operator = Face::connect(&uri).await.unwrap();
    assert_eq!(create(&mut operator, &uri, PERMANENT).await, 406);
    assert_eq!(create(&mut operator, &far_uri, PERMANENT).await, 200);
    assert_eq!(create(&mut operator, &far_uri, 0).await, 409);
    let id = node.status().await.unwrap().faces[1].id;
    let route = |out: &mut Vec<u8>| {
        tlv::put(out, 7, name("/p").value());
        tlv::put_integer(out, FACE, id);
    };
    assert_eq!(command(&mut operator, "rib/register", route).await, 200);

    far.shutdown().await;
    until(&node, |status| status.routes.is_empty()).await;
    let (far, _) = listening(NodeConfig::default(), &far_uri.to_string()).await;
    until(&node, |status| status.routes.iter().any(|route| route.face == id)).await;

    let destroy = |out: &mut Vec<u8>| tlv::put_integer(out, FACE, id);
    assert_eq!(command(&mut operator, "faces/destroy", destroy).await, 200);
    assert!(node.status().await.unwrap().routes.is_empty());
    far.shutdown().await;
    assert_eq!(create(&mut operator, &far_uri, 0).await, 504);
    assert_eq!(node.status().await.unwrap().faces.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_remote_route_lasts_while_its_face_is_polled_and_then_lapses() {
    let (config, key) = hub_and_key();
    let hub = Node::spawn(config);
    let mut face = hub.face();
    hub.status().await.unwrap();
    face.set_registration_key(key);
    face.register(&name("/hub/alice")).await.unwrap();
    assert!(matches!(face.register(&name("/hub")).await, Err(Error::Refused { code: 403, .. })));

    let serve = async {
        loop {
            face.event(&mut Vec::new()).await;
        }
    };
    let _elapsed = timeout(Duration::from_secs(200), serve).await;
    assert_eq!(hub.status().await.unwrap().routes.len(), 1);
    sleep(Duration::from_secs(61)).await;
    assert_eq!(hub.status().await.unwrap().routes.len(), 0);
}

#[tokio::test]
async fn a_node_registers_with_its_hub_and_again_after_that_restarts() {
    for uri in ["tcp://127.0.0.1:0", "udp://127.0.0.1:0"] {
        let (config, key) = hub_and_key();
        let (hub, uri) = listening(config.clone(), uri).await;
        let node = Node::spawn(NodeConfig::default());
        node.announce(&name("/hub/alice"), &uri, &key).await.unwrap();
        until(&hub, |status| status.routes.len() == 1).await;

        hub.shutdown().await;
        // Over UDP, only sending shows that the hub is gone.
        node.announce(&name("/hub/alice/more"), &uri, &key).await.unwrap();
        until(&node, |status| status.faces.is_empty()).await;
        let (hub, _) = listening(config, &uri.to_string()).await;
        until(&hub, |status| status.routes.len() == 2).await;
    }
}
