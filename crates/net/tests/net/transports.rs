//! Faces over supplied transports, UDP peers, and ports that IPv4 and IPv6 share.

use std::io;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use crate::common::{answer, name, produce};
use ndnseal_net::{DatagramTransport, Error, Face, FaceUri, Node, NodeConfig, Scope, Transport};
use ndnseal_packet::{Bytes, Frame, Interest, LpPacket};
use tokio::io::{BufWriter, duplex};
use tokio::net::UdpSocket;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::{sleep, timeout};

/// Only turns a hang into a failure.
const PATIENCE: Duration = Duration::from_secs(30);

/// One end of a channel that loses a tenth of the datagrams, and all of over 600 bytes.
struct Lossy {
    outgoing: UnboundedSender<Vec<u8>>,
    incoming: UnboundedReceiver<Vec<u8>>,
}

impl DatagramTransport for Lossy {
    fn poll_send(&mut self, _: &mut Context, datagram: &[u8]) -> Poll<io::Result<()>> {
        if datagram.len() <= 600 && fastrand::u8(..10) > 0 {
            let _ = self.outgoing.send(datagram.to_vec());
        }
        Poll::Ready(Ok(()))
    }

    fn poll_receive(
        &mut self,
        cx: &mut Context,
        deliver: &mut dyn FnMut(Bytes),
    ) -> Poll<io::Result<()>> {
        deliver(ready!(self.incoming.poll_recv(cx)).ok_or(io::ErrorKind::BrokenPipe)?.into());
        Poll::Ready(Ok(()))
    }
}

fn lossy_pair() -> [Transport; 2] {
    let there = unbounded_channel();
    let back = unbounded_channel();
    [Lossy { outgoing: there.0, incoming: back.1 }, Lossy { outgoing: back.0, incoming: there.1 }]
        .map(|end| Transport::datagram(end, Scope::NonLocal))
}

fn uri(text: &str) -> FaceUri {
    text.parse().unwrap()
}

fn interest(segment: u64) -> Interest {
    Interest::builder(name("/p").with_segment(segment)).lifetime(PATIENCE).build()
}

/// A node with a producer of `/p`.
async fn producing(config: NodeConfig) -> Node {
    let node = Node::spawn(config);
    produce(node.face()).await;
    node
}

async fn fetch(face: &mut Face, segment: u64) {
    assert!(face.express(interest(segment)).await.unwrap() == answer(interest(segment).name()));
}

async fn until_faces(node: &Node, count: usize) {
    let check = async {
        while node.status().await.unwrap().faces.len() != count {
            sleep(Duration::from_millis(10)).await;
        }
    };
    timeout(PATIENCE, check).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_remote_transport_fetches_but_cannot_manage() {
    let node = producing(NodeConfig::default()).await;
    let (near, far) = duplex(1000);
    node.attach(Transport::stream(BufWriter::new(near), Scope::NonLocal)).await.unwrap();
    // The stranger's own idea of its scope counts for nothing.
    let mut stranger = Face::over(Transport::stream(far, Scope::Local));
    fetch(&mut stranger, 0).await;
    assert!(matches!(stranger.register(&name("/q")).await, Err(Error::Unanswered { .. })));
    assert!(matches!(stranger.status().await, Err(Error::NoStatus { .. })));
    assert_eq!(node.status().await.unwrap().routes.len(), 1);

    node.shutdown().await;
    assert!(matches!(stranger.express(interest(1)).await, Err(Error::NotConnected { .. })));
}

#[tokio::test(start_paused = true)]
async fn two_nodes_repair_a_lossy_narrow_transport_with_no_retransmission() {
    fastrand::seed(1);
    let far = producing(NodeConfig::default()).await;
    let near = Node::spawn(NodeConfig::default());
    let [ours, theirs] = lossy_pair();
    far.attach(theirs).await.unwrap();
    let link = near.attach(ours).await.unwrap();
    near.add_face_route(&name("/p"), link, 0).await.unwrap();
    sleep(Duration::from_secs(2)).await;

    let mut consumer = near.face();
    for segment in 0..100 {
        fetch(&mut consumer, segment).await;
    }
    assert!(far.status().await.unwrap().counters.resent > 100);
}

#[tokio::test(start_paused = true)]
async fn an_interest_ends_in_a_timeout_and_a_large_packet_in_an_error() {
    let node = Node::spawn(NodeConfig::default());
    let mut silent = node.face();
    silent.register(&name("/p")).await.unwrap();
    let mut face = node.face();
    assert!(matches!(face.express(interest(0)).await, Err(Error::TimedOut { .. })));

    let large = Interest::builder(name("/p")).build_with_parameters(&[0; 8800]);
    assert!(matches!(face.try_send(large.clone()), Err(Error::TooLarge { .. })));
    assert!(matches!(face.express(large).await, Err(Error::TooLarge { .. })));
}

#[tokio::test]
async fn a_client_that_ends_frees_its_udp_place() {
    let node = producing(NodeConfig::embedded()).await;
    let uri = node.listen(&uri("udp://127.0.0.1:0")).await.unwrap();
    let mut faces = Vec::new();
    for segment in 0..200 {
        let mut face = Face::connect(&uri).await.unwrap();
        fetch(&mut face, segment).await;
        faces.push(face);
    }
    assert!(faces[0].link_status().unwrap().is_reliable);
    drop(faces);
    until_faces(&node, 1).await;
}

#[tokio::test]
async fn peers_that_vanish_give_way_when_udp_places_run_short() {
    let mut config = NodeConfig::default();
    config.max_faces = 8;
    let node = Node::spawn(config);
    let uri = node.listen(&uri("udp://127.0.0.1:0")).await.unwrap().to_string();
    let mut peers = Vec::new();
    for _ in 0..4 {
        let peer = UdpSocket::bind("127.0.0.1:0").await.unwrap();
        peer.send_to(interest(0).wire(), &uri["udp://".len()..]).await.unwrap();
        peers.push(peer);
    }
    until_faces(&node, 4).await;
    tokio::time::pause();
    sleep(Duration::from_secs(6)).await;
    assert!(node.status().await.unwrap().faces.len() <= 2);
}

#[tokio::test]
async fn a_plain_udp_peer_gets_only_fragments_that_a_tunnel_passes() {
    let node = producing(NodeConfig::default()).await;
    let uri = node.listen(&uri("udp://127.0.0.1:0")).await.unwrap().to_string();
    let peer = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    peer.send_to(interest(0).wire(), &uri["udp://".len()..]).await.unwrap();
    let mut whole = Vec::new();
    for index in 0..7 {
        let mut datagram = vec![0; 9000];
        let len = timeout(PATIENCE, peer.recv(&mut datagram)).await.unwrap().unwrap();
        assert!(len + 48 <= 1420);
        let packet = LpPacket::decode(datagram[..len].to_vec().into()).unwrap();
        assert_eq!((packet.fragment_of, packet.tx_sequence), (Some((index, 7)), None));
        whole.extend(packet.fragment);
    }
    assert!(Frame::decode(whole.into()) == Ok(Some(answer(interest(0).name()).into())));
}

#[tokio::test]
async fn nodes_and_faces_may_be_used_from_spawned_tasks() {
    let task = tokio::spawn(async {
        let node = producing(NodeConfig::default()).await;
        let uri = node.listen(&uri("tcp://127.0.0.1:0")).await.unwrap();
        node.add_route(&name("/q"), &uri, 0).await.unwrap();
        let mut face = Face::connect(&uri).await.unwrap();
        fetch(&mut face, 0).await;
        // Sharing the face needs it to be `Sync`.
        std::sync::Arc::new(face)
    });
    assert!(task.await.unwrap().is_connected());
}

async fn listen(node: &Node, text: &str) -> String {
    let bound = node.listen(&uri(text)).await.unwrap().to_string();
    bound.rsplit(':').next().unwrap().into()
}

#[tokio::test]
#[ignore = "needs IPv6, and listens on every interface"]
async fn ipv4_and_ipv6_share_a_port_in_either_order_and_ipv6_alone_takes_both() {
    let ipv4 = "4://0.0.0.0";
    let ipv6 = "6://[::]";
    for scheme in ["tcp", "udp"] {
        for hosts in [&[ipv4, ipv6][..], &[ipv6, ipv4], &[ipv6], &["://[::]", "://127.0.0.1"]] {
            let node = producing(NodeConfig::default()).await;
            let mut port = "0".to_owned();
            for host in hosts {
                port = listen(&node, &format!("{scheme}{host}:{port}")).await;
            }
            for host in ["127.0.0.1", "[::1]"] {
                let uri = uri(&format!("{scheme}://{host}:{port}"));
                fetch(&mut Face::connect(&uri).await.unwrap(), 0).await;
            }
            let again = uri(&format!("{scheme}{}:{port}", hosts[0]));
            assert!(matches!(node.listen(&again).await, Err(Error::Listen { .. })));
        }
    }
}
