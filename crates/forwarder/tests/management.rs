//! Commands as NFD's clients encode them.

mod common;

use common::{Bench, interest, name};
use ndnseal_forwarder::FaceId;
use ndnseal_forwarder::management::{Response, register_command};
use ndnseal_packet::{Component, Interest, Name, Packet};

fn command(path: &str, parameters: &[u8]) -> Name {
    name(&format!("/localhost/nfd/{path}")).with(Component::generic(parameters))
}

fn code(bench: &mut Bench, face: FaceId, command: Name) -> Option<u64> {
    let (_, frame) = bench.send(face, Interest::builder(command).nonce(1).build()).pop()?;
    let Packet::Data(data) = frame.packet else { panic!("not an answer: {frame:?}") };
    Some(Response::decode(data.content()).unwrap().code)
}

#[test]
fn only_a_local_face_may_register() {
    let (mut bench, [a, b, remote, _]) = Bench::new(|_| {});
    assert_eq!(code(&mut bench, remote, register_command(&name("/q"))), None);
    assert_eq!(bench.reach(a, interest("/q/1", 1)), [a]);
    assert_eq!(code(&mut bench, b, register_command(&name("/q"))), Some(200));
    assert_eq!(bench.reach(a, interest("/q/2", 1)), [b]);
    assert_eq!(
        code(&mut bench, b, command("rib/unregister", b"\x68\x05\x07\x03\x08\x01q")),
        Some(200)
    );
    assert_eq!(bench.reach(a, interest("/q/3", 1)), [a]);
}

#[test]
fn a_strategy_can_be_set_and_unset() {
    let (mut bench, [a, _, cheap, dear]) = Bench::new(|_| {});
    let strategy = name("/localhost/nfd/strategy/multicast");
    let set = [b"\x68\x2e\x07\x03\x08\x01p\x6b\x27\x07\x25", strategy.value()].concat();
    assert_eq!(code(&mut bench, a, command("strategy-choice/set", &set)), Some(200));
    assert_eq!(bench.reach(a, interest("/p/1", 1)), [cheap, dear]);
    assert_eq!(code(&mut bench, a, command("strategy-choice/unset", &set)), Some(200));
    assert_eq!(bench.reach(a, interest("/p/2", 1)), [cheap]);
}

#[test]
fn bad_commands_get_nfds_codes() {
    let (mut bench, [a, ..]) = Bench::new(|_| {});
    for (path, parameters, expected) in [
        ("rib/register", &b"\x68\x00"[..], 400),
        ("rib/register", b"\x68\x09", 400),
        ("rib/register", b"\x68\x05\x07\x00\x69\x01\x09", 410),
        ("strategy-choice/set", b"\x68\x02\x07\x00", 404),
        ("faces/create", b"", 501),
    ] {
        assert_eq!(code(&mut bench, a, command(path, parameters)), Some(expected), "{path}");
    }
}
