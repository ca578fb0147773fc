//! Reassembly, answers to management commands, status reports and face URIs.

#[path = "../../crates/net/src/link/fragments.rs"]
mod fragments;
#[path = "../../crates/net/src/registration.rs"]
#[allow(dead_code, reason = "only what reads answers is fuzzed")]
mod registration;

use std::time::Duration;

use fragments::{Reassembler, fragment};
use ndnseal_forwarder::management::Response;
use ndnseal_forwarder::{Config, Forwarder, Scope, Status};
use ndnseal_net::FaceUri;
use ndnseal_packet::{Bytes, Data, Frame, LpPacket, MAX_FRAME_LEN};
use registration::{Registrations, Report, Verb};

use crate::fixture::{name, pattern};
use crate::script::{Script, chunk};

pub(crate) fn check(input: &[u8]) {
    let mut script = Script::new(input);
    match script.below(4) {
        0 => reassembly(script),
        1 => answers(script),
        2 => status(script.rest()),
        _ => face_uri(script.rest()),
    }
}

/// Whatever came before, a frame's fragments give the frame back in any order.
fn reassembly(mut script: Script) {
    let mut frame = frame(script.number() % 8600);
    frame.congestion_mark = script.flag();
    frame.pit_token = Some(pattern(script.below(33)).into()).filter(|it: &Bytes| !it.is_empty());
    let (mtu, seed) = (256 + script.number() % 1300, script.byte());

    let mut reassembler = Reassembler::default();
    while !script.is_empty() {
        match LpPacket::decode(Bytes::copy_from_slice(script.chunk())) {
            Ok(packet) if packet.fragment_of.is_some() => {
                let Ok(Some(whole)) = reassembler.add(packet) else { continue };
                assert!(whole.fragment.len() <= MAX_FRAME_LEN && whole.fragment_of.is_none());
            }
            _ => reassembler.sweep(),
        }
    }
    (0..10).for_each(|_| reassembler.sweep());

    let mut pieces = cut(&frame, mtu, u64::MAX - u64::from(seed));
    fastrand::Rng::with_seed(seed.into()).shuffle(&mut pieces);
    let arrive = |wire: Vec<u8>| {
        assert!(wire.len() <= mtu);
        let packet = LpPacket::decode(wire.into()).unwrap();
        if packet.fragment_of.is_some() { reassembler.add(packet).unwrap() } else { Some(packet) }
    };
    let whole: Vec<_> = pieces.into_iter().filter_map(arrive).map(LpPacket::into_frame).collect();
    assert_eq!(whole, [Ok(Some(frame))]);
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
        assert!(registrations.handle_frame(now, &answer.into()));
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

fn cut(frame: &Frame, mtu: usize, mut sequence: u64) -> Vec<Vec<u8>> {
    let mut pieces = Vec::new();
    fragment(frame, mtu, &mut sequence, |headers, rest| pieces.push([headers, rest].concat()));
    pieces
}

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    let fragments = |len, mtu| {
        let pieces = cut(&frame(len), mtu, 1);
        [0, 9, 0, 1, 4, 0, 0, 1].into_iter().chain(pieces.iter().flat_map(|it| chunk(it))).collect()
    };
    let answer = |[high, low]: [u8; 2]| chunk(&[101, 8, 102, 2, high, low, 103, 2, b'n', b'o']);
    let mut forwarder = Forwarder::new(Config::default());
    let face = forwarder.add_face("face", Scope::Local);
    forwarder.add_route(&name("/a"), face, 1).unwrap();
    vec![
        fragments(100, 64),
        fragments(8700, 3000),
        [vec![1], answer(403u16.to_be_bytes()), answer(200u16.to_be_bytes())].concat(),
        [vec![2], serde_json::to_vec(&forwarder.status()).unwrap()].concat(),
        b"\x03udp6://[::1%lo]:6363/".into(),
        b"\x03tcp://localhost".into(),
        b"\x03unix:///a".into(),
    ]
}
