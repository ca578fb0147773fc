//! Faces and nodes over real sockets, all in one process.

use std::path::Path;
use std::time::Duration;

use crate::common::{answer, name, produce};
use ndnseal_net::{Error, Event, Face, FaceUri, Node, NodeConfig, Status};
use ndnseal_packet::{Data, Frame, Interest, NackReason, Packet};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::time::{sleep, timeout};

/// Only turns a hang into a failure.
const PATIENCE: Duration = Duration::from_secs(30);

fn unix(folder: &Path) -> FaceUri {
    format!("unix://{}/s", folder.display()).parse().unwrap()
}

fn interest(segment: u64) -> Interest {
    Interest::builder(name("/p").with_segment(segment)).nonce(fastrand::u32(..)).build()
}

async fn listening(config: NodeConfig, uri: &FaceUri) -> (Node, FaceUri) {
    let node = Node::spawn(config);
    let bound = node.listen(uri).await.unwrap();
    (node, bound)
}

async fn receive(face: &mut Face, count: usize) -> Vec<Frame> {
    let mut frames = Vec::new();
    while frames.len() < count {
        timeout(PATIENCE, face.event(&mut frames)).await.unwrap();
    }
    frames
}

async fn fetch(face: &mut Face, segments: std::ops::Range<u64>) {
    segments.clone().for_each(|segment| face.send(interest(segment)));
    face.flush().await;
    for (frame, segment) in receive(face, segments.clone().count()).await.iter().zip(segments) {
        assert!(
            frame.packet == Packet::Data(answer(interest(segment).name())),
            "segment {segment}"
        );
    }
}

async fn until(node: &Node, holds: impl Fn(Status) -> bool) {
    let check = async {
        while !holds(node.status().await.unwrap()) {
            sleep(Duration::from_millis(1)).await;
        }
    };
    timeout(PATIENCE, check).await.unwrap();
}

#[tokio::test]
async fn a_full_window_crosses_in_process_unix_and_tcp_faces() {
    let node = Node::spawn(NodeConfig::default());
    produce(node.face()).await;
    fetch(&mut node.face(), 0..1024).await;

    let folder = tempfile::tempdir().unwrap();
    for uri in [unix(folder.path()), "tcp://127.0.0.1:0".parse().unwrap()] {
        let (_node, uri) = listening(NodeConfig::default(), &uri).await;
        produce(Face::connect(&uri).await.unwrap()).await;
        fetch(&mut Face::connect(&uri).await.unwrap(), 0..1024).await;
    }
}

#[tokio::test]
async fn segments_cross_a_udp_route_in_fragments() {
    let (far, uri) = listening(NodeConfig::default(), &"udp://127.0.0.1:0".parse().unwrap()).await;
    produce(far.face()).await;
    let near = Node::spawn(NodeConfig::default());
    near.add_route(&name("/p"), &uri, 0).await.unwrap();
    fetch(&mut near.face(), 0..8).await;

    let mut direct = Face::connect(&uri).await.unwrap();
    fetch(&mut direct, 8..16).await;
    assert!(matches!(direct.register(&name("/q")).await, Err(Error::Unanswered { .. })));
}

#[tokio::test]
async fn faces_and_routes_come_back_after_the_forwarder_restarts() {
    let folder = tempfile::tempdir().unwrap();
    let uri = unix(folder.path());
    let near = Node::spawn(NodeConfig::embedded());
    near.add_route(&name("/p"), &uri, 0).await.unwrap();
    let (far, _) = listening(NodeConfig::default(), &uri).await;
    produce(Face::connect(&uri).await.unwrap()).await;
    let mut consumer = Face::connect(&uri).await.unwrap();
    until(&near, |status| status.routes.len() == 1).await;
    fetch(&mut near.face(), 0..1).await;

    far.shutdown().await;
    assert!(!folder.path().join("s").exists());
    assert_eq!(consumer.event(&mut Vec::new()).await, Event::Disconnected);
    until(&near, |status| status.routes.is_empty()).await;

    let (far, _) = listening(NodeConfig::default(), &uri).await;
    assert_eq!(consumer.event(&mut Vec::new()).await, Event::Reconnected);
    until(&far, |status| status.routes.len() == 1).await;
    until(&near, |status| status.routes.len() == 1).await;
    fetch(&mut consumer, 0..1).await;
    fetch(&mut near.face(), 1..2).await;
}

#[tokio::test]
async fn frames_that_arrive_during_a_registration_are_kept() {
    let node = Node::spawn(NodeConfig::default());
    let (mut producer, mut consumer, asked) = (node.face(), node.face(), interest(0));
    producer.register(&name("/p")).await.unwrap();
    consumer.send(asked.clone());
    assert_eq!(consumer.backlog(), asked.wire().len());
    assert_eq!(consumer.event(&mut Vec::new()).await, Event::Drained);
    producer.register(&name("/q")).await.unwrap();
    assert_eq!(receive(&mut producer, 1).await, [asked.into()]);
}

#[tokio::test]
async fn registration_outlasts_a_few_403s_but_reports_a_lasting_refusal() {
    let folder = tempfile::tempdir().unwrap();
    let listener = UnixListener::bind(folder.path().join("s")).unwrap();
    tokio::spawn(async move {
        let (mut socket, _) = listener.accept().await.unwrap();
        let mut wire = [0; 1000];
        for code in [403u16, 403, 200, 400] {
            let len = socket.read(&mut wire).await.unwrap();
            let command = Interest::decode(wire[..len].to_vec().into()).unwrap();
            let content = [&[101, 4, 102, 2], &code.to_be_bytes()[..]].concat();
            let reply = Data::builder(command.name().clone()).content(&content).digest();
            socket.write_all(reply.wire()).await.unwrap();
        }
    });
    let mut face = Face::connect(&unix(folder.path())).await.unwrap();
    face.register(&name("/p")).await.unwrap();
    assert!(matches!(face.register(&name("/q")).await, Err(Error::Refused { code: 400, .. })));
}

#[tokio::test(start_paused = true)]
async fn registration_gives_up_on_silence() {
    let folder = tempfile::tempdir().unwrap();
    let _listener = UnixListener::bind(folder.path().join("s")).unwrap();
    let mut face = Face::connect(&unix(folder.path())).await.unwrap();
    assert!(matches!(face.register(&name("/p")).await, Err(Error::Unanswered { .. })));
}

#[tokio::test]
async fn only_a_stale_socket_file_is_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let (uri, path) = (unix(folder.path()), folder.path().join("s"));
    assert!(matches!(Face::connect(&uri).await, Err(Error::Connect { .. })));
    let node = Node::spawn(NodeConfig::default());
    std::fs::write(&path, "mine").unwrap();
    assert!(node.listen(&uri).await.unwrap_err().to_string().contains("not a socket"));
    std::fs::remove_file(&path).unwrap();
    let live = UnixListener::bind(&path).unwrap();
    assert!(node.listen(&uri).await.unwrap_err().to_string().contains("another program"));
    drop(live);
    node.listen(&uri).await.unwrap();
    drop(node);
    assert!(!path.exists());
}

#[tokio::test]
async fn a_face_that_stops_reading_is_nacked_and_stalls_no_other() {
    let folder = tempfile::tempdir().unwrap();
    let mut config = NodeConfig::default();
    config.queue_size = 2 << 20;
    let (node, uri) = listening(config, &unix(folder.path())).await;
    produce(node.face()).await;
    let mut stalled = Face::connect(&uri).await.unwrap();
    (0..1000).for_each(|segment| stalled.send(interest(segment)));
    stalled.flush().await;
    until(&node, |status| status.counters.satisfied == 1000).await;
    fetch(&mut Face::connect(&uri).await.unwrap(), 1000..1020).await;

    let frames = receive(&mut stalled, 1000).await;
    assert!(matches!(frames[999].packet, Packet::Nack(_, NackReason::CONGESTION)));
}

#[tokio::test]
async fn stalled_faces_are_closed_once_they_fill_the_queues() {
    let folder = tempfile::tempdir().unwrap();
    let mut config = NodeConfig::default();
    config.queue_size = 2 << 20;
    let (node, uri) = listening(config, &unix(folder.path())).await;
    produce(node.face()).await;
    let mut stalled = Vec::new();
    for _ in 0..5 {
        let mut face = Face::connect(&uri).await.unwrap();
        // In waves, so that the socket fills before the queue does.
        for wave in 1..=60 {
            (0..16).for_each(|segment| face.send(interest(segment)));
            face.flush().await;
            until(&node, |status| status.faces.last().unwrap().received.interests == 16 * wave)
                .await;
        }
        stalled.push(face);
    }
    tokio::time::pause();
    until(&node, |status| status.faces.len() < 6).await;
    assert!(node.status().await.unwrap().faces.len() > 2, "only as many as needed");
}

#[tokio::test(start_paused = true)]
async fn data_that_joins_a_standing_queue_is_marked() {
    let node = Node::spawn(NodeConfig::default());
    produce(node.face()).await;
    let mut slow = node.face();
    for segment in 0..100 {
        slow.send(interest(segment));
        slow.flush().await;
        sleep(Duration::from_millis(10)).await;
    }
    let frames = receive(&mut slow, 100).await;
    assert!(frames.iter().position(|frame| frame.congestion_mark) > Some(40));
}

#[tokio::test]
async fn a_stream_that_is_not_ndn_is_closed_but_one_bad_packet_is_only_dropped() {
    let folder = tempfile::tempdir().unwrap();
    let (node, _) = listening(NodeConfig::default(), &unix(folder.path())).await;
    for garbage in [&b"GET / HTTP/1.1\r\n"[..], &[6, 253, 0x22, 0x5d]] {
        let mut socket = UnixStream::connect(folder.path().join("s")).await.unwrap();
        socket.write_all(&[&[5, 1, 0], &interest(0).wire()[..]].concat()).await.unwrap();
        assert!(socket.read(&mut [0; 100]).await.unwrap() > 0, "the Interest gets its Nack");
        socket.write_all(garbage).await.unwrap();
        assert_eq!(timeout(PATIENCE, socket.read(&mut [0; 100])).await.unwrap().unwrap(), 0);
    }
    assert_eq!(node.status().await.unwrap().counters.malformed, 4);
}

#[tokio::test]
async fn connections_past_the_limit_are_closed_at_once() {
    let folder = tempfile::tempdir().unwrap();
    let mut config = NodeConfig::default();
    config.max_faces = 1;
    let (_node, uri) = listening(config, &unix(folder.path())).await;
    let mut first = Face::connect(&uri).await.unwrap();
    let mut second = Face::connect(&uri).await.unwrap();
    assert_eq!(second.event(&mut Vec::new()).await, Event::Disconnected);
    assert_eq!(first.status().await.unwrap().counters.faces_refused, 1);
}

#[tokio::test]
async fn a_status_report_may_span_many_packets() {
    let node = Node::spawn(NodeConfig::default());
    let mut faces: Vec<_> = (0..300).map(|_| node.face()).collect();
    faces[1].register(&name("/p")).await.unwrap();
    let status = faces[0].status().await.unwrap();
    assert_eq!(status.faces.len(), 300);
    assert_eq!((&*status.routes[0].prefix, status.routes[0].face), ("/p", status.faces[1].id));
}

#[tokio::test]
async fn thousands_of_prefixes_are_announced_and_withdrawn_by_a_polled_face() {
    let node = Node::spawn(NodeConfig::default());
    let mut face = node.face();
    let prefixes: Vec<_> = (0..3000).map(|n| name("/p").with_version(n)).collect();
    for prefix in &prefixes {
        face.announce(prefix);
    }
    face.register(&name("/q")).await.unwrap();
    assert_eq!(node.status().await.unwrap().routes.len(), 3001);

    for prefix in &prefixes[1..] {
        face.withdraw(prefix);
    }
    face.unregister(&name("/q")).await.unwrap();
    let routes = node.status().await.unwrap().routes;
    assert_eq!(routes.iter().map(|route| &route.prefix).collect::<Vec<_>>(), ["/p/v=0"]);
}

#[tokio::test]
async fn a_face_may_be_made_before_its_forwarder_runs() {
    let folder = tempfile::tempdir().unwrap();
    let uri = unix(folder.path());
    let mut face = Face::connect_later(&uri);
    assert!(!face.is_connected() && face.connect_error().is_none());
    assert_eq!(face.event(&mut Vec::new()).await, Event::Disconnected);
    assert!(matches!(face.connect_error(), Some(Error::Connect { .. })));

    let (node, _) = listening(NodeConfig::default(), &uri).await;
    produce(node.face()).await;
    assert_eq!(face.event(&mut Vec::new()).await, Event::Reconnected);
    assert!(face.is_connected() && face.connect_error().is_none());
    fetch(&mut face, 0..1).await;
}
