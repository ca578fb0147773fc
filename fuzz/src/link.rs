//! The link service, answers to management commands, status reports and face URIs.

use std::time::{Duration, Instant};

use ndnseal_forwarder::management::Response;
use ndnseal_forwarder::{Config, Forwarder, Scope, Status};
use ndnseal_net::FaceUri;
use ndnseal_net::internals::{
    Budgets, LinkService, Received, Registrations, Report, Role, Screened, Verb,
};
use ndnseal_packet::{Bytes, Data, Frame, LpPacket, MAX_FRAME_LEN};

use crate::fixture::{name, pattern};
use crate::script::{Script, chunk};

pub(crate) fn check(input: &[u8]) {
    let mut script = Script::new(input);
    match script.below(4) {
        0 => datagrams(script),
        1 => answers(script),
        2 => status(script.rest()),
        _ => face_uri(script.rest()),
    }
}

/// Whatever a peer sends, the link keeps to its MTU and asks for no wake-up in the past. A second
/// peer's frame then gets through with its fragments in any order.
fn datagrams(mut script: Script) {
    let mut frame = frame(script.number() % 8600);
    frame.congestion_mark = script.flag();
    frame.pit_token = Some(pattern(script.below(33)).into()).filter(|it: &Bytes| !it.is_empty());
    let mtu = 256 + script.number() % 1300;
    fastrand::seed(script.byte().into());

    let mut now = Instant::now();
    let mut link = LinkService::new(Role::Listener, Some(mtu), &Budgets::default());
    let mut sent = Vec::new();
    while !script.is_empty() {
        let datagram = Bytes::copy_from_slice(script.chunk());
        if let Ok(Received::Frame(frame)) = link.handle_datagram(now, datagram.clone()) {
            assert!(frame.payload().len() <= MAX_FRAME_LEN);
        }
        match LpPacket::decode(datagram.clone()) {
            Ok(packet) => reencode(&packet),
            Err(_) => now += Duration::from_millis(10 * datagram.len() as u64),
        }
        // No input could guess a TxSequence, so its bytes choose among the true ones.
        let mut acks = LpPacket::default();
        acks.acks.extend(datagram.iter().take(8).filter_map(|&at| sent.iter().nth_back(at.into())));
        link.handle_datagram(now, encode(&acks).into()).unwrap();
        link.push(now, &frame);
        for datagram in transmit(&mut link, now) {
            assert!(datagram.len() <= mtu);
            sent.extend(LpPacket::decode(datagram.into()).unwrap().tx_sequence);
        }
        assert!(link.deadline(now).is_none_or(|deadline| deadline > now));
    }

    now += Duration::from_secs(60);
    link.sweep(now);
    let mut pieces = cut(&frame, mtu);
    fastrand::shuffle(&mut pieces);
    let received = pieces.into_iter().map(|piece| link.handle_datagram(now, piece.into()).unwrap());
    let whole: Vec<_> = received.filter(|received| *received != Received::Nothing).collect();
    assert_eq!(whole, [Received::Frame(frame)]);
}

/// What decodes encodes to the same. A Fragment with no fields around it is taken for a packet.
fn reencode(packet: &LpPacket) {
    if packet.fields_len() > 0 {
        assert_eq!(LpPacket::decode(encode(packet).into()).as_ref(), Ok(packet));
    }
}

/// A prefix counts as registered exactly when its command was answered with 200.
fn answers(mut script: Script) {
    let (mut now, prefix) = (tokio::time::Instant::now(), name("/a"));
    let mut registrations = Registrations::default();
    while !script.is_empty() {
        registrations.request(now, &prefix, Verb::Register, Report::ToCaller);
        let command = registrations.poll_command(now).expect("a command is due");
        let content = script.chunk();
        let answer = Data::builder(command.name().clone()).content(content).digest();
        assert!(matches!(registrations.screen(now, &answer.into()), Screened::Taken));
        let accepted = Response::decode(content).is_ok_and(|response| response.code == 200);
        assert_eq!(matches!(registrations.take_outcome(&prefix), Some(Ok(()))), accepted);
        if accepted {
            registrations.restart(now);
        }
        now += Duration::from_secs(60);
    }
}

fn status(json: &[u8]) {
    let Ok(status) = serde_json::from_slice::<Status>(json) else { return };
    let encoded = serde_json::to_vec(&status).unwrap();
    assert_eq!(serde_json::from_slice::<Status>(&encoded).unwrap(), status);
}

/// Only parsed: nothing is looked up or connected to.
fn face_uri(text: &[u8]) {
    let Ok(uri) = String::from_utf8_lossy(text).parse::<FaceUri>() else { return };
    assert_eq!(uri.to_string().parse::<FaceUri>().unwrap(), uri);
}

fn frame(len: usize) -> Frame {
    Data::builder(name("/a")).content(&pattern(len)).digest().into()
}

fn encode(packet: &LpPacket) -> Vec<u8> {
    let mut wire = Vec::new();
    packet.encode(&mut wire);
    wire
}

fn transmit(link: &mut LinkService, now: Instant) -> Vec<Vec<u8>> {
    link.handle_time(now);
    let next = || {
        let mut datagram = Vec::new();
        link.poll_transmit(now, &mut datagram).then_some(datagram)
    };
    std::iter::from_fn(next).collect()
}

/// A caller's probe, and then the fragments of `frame`.
fn cut(frame: &Frame, mtu: usize) -> Vec<Vec<u8>> {
    let now = Instant::now();
    let mut link = LinkService::new(Role::Caller, Some(mtu), &Budgets::default());
    link.push(now, frame);
    transmit(&mut link, now)
}

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    fastrand::seed(1);
    let fragments = |len, mtu| {
        let mut pieces = cut(&frame(len), mtu);
        pieces.extend([vec![0; 8], vec![100; 90], vec![1, 3, 5]]);
        [0, 9, 0, 1, 4, 0, 0, 1].into_iter().chain(pieces.iter().flat_map(|it| chunk(it))).collect()
    };
    let answer = |[high, low]: [u8; 2]| chunk(&[101, 8, 102, 2, high, low, 103, 2, b'n', b'o']);
    let mut forwarder = Forwarder::new(Config::default());
    let face = forwarder.add_face("face", Scope::Local);
    forwarder.add_route(&name("/a"), face, 1).unwrap();
    vec![
        fragments(400, 256),
        fragments(8700, 3000),
        [vec![1], answer(403u16.to_be_bytes()), answer(200u16.to_be_bytes())].concat(),
        [vec![2], serde_json::to_vec(&forwarder.status()).unwrap()].concat(),
        b"\x03udp6://[::1%lo]:6363/".into(),
        b"\x03tcp://localhost".into(),
        b"\x03unix:///a".into(),
    ]
}
