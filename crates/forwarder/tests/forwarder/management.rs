//! Commands as NFD's clients encode them, and the routes that they make.

use crate::common::{Bench, ask, interest, name};
use ndnseal_forwarder::management::{Response, register_command};
use ndnseal_forwarder::{Creation, FaceId, FaceRequest, Persistency};
use ndnseal_packet::tlv::{self, Reader};
use ndnseal_packet::{Component, Data, Interest, Name, Packet};

pub(crate) const FACE: u32 = 105;
pub(crate) const COST: u32 = 106;
pub(crate) const FLAGS: u32 = 108;
pub(crate) const EXPIRATION: u32 = 109;
pub(crate) const ORIGIN: u32 = 111;
pub(crate) const MASK: u32 = 112;

pub(crate) fn command(path: &str, parameters: &[u8]) -> Name {
    name(&format!("/localhost/nfd/{path}")).with(Component::generic(parameters))
}

pub(crate) fn parameters(prefix: &str, numbers: &[(u32, u64)]) -> Vec<u8> {
    let mut wire = Vec::new();
    tlv::put_nested(&mut wire, 104, |out| {
        tlv::put(out, 7, name(prefix).value());
        for &(typ, number) in numbers {
            tlv::put_integer(out, typ, number);
        }
    });
    wire
}

pub(crate) fn number(face: FaceId) -> u64 {
    face.to_string().parse().unwrap()
}

pub(crate) fn answer(bench: &mut Bench, face: FaceId, interest: Interest) -> Option<Data> {
    let (_, frame) = bench.send(face, interest).pop()?;
    let Packet::Data(data) = frame.packet else { panic!("not an answer: {frame:?}") };
    Some(data)
}

pub(crate) fn code(bench: &mut Bench, face: FaceId, command: Name) -> Option<u64> {
    let data = answer(bench, face, Interest::builder(command).nonce(1).build())?;
    Some(Response::decode(data.content()).unwrap().code)
}

pub(crate) fn rib(
    bench: &mut Bench,
    face: FaceId,
    verb: &str,
    prefix: &str,
    numbers: &[(u32, u64)],
) {
    let command = command(&format!("rib/{verb}"), &parameters(prefix, numbers));
    assert_eq!(code(bench, face, command), Some(200));
}

/// The number of entries in a dataset.
fn entries(bench: &mut Bench, face: FaceId, dataset: &str) -> usize {
    let question = ask(&format!("/localhost/nfd/{dataset}"), 1).can_be_prefix().build();
    let first = answer(bench, face, question).unwrap();
    let (version, _) = first.name().split_last().unwrap();
    let mut content = first.content().to_vec();
    for segment in 1..=first.final_segment().unwrap() {
        let next = Interest::builder(version.with_segment(segment)).build();
        content.extend(answer(bench, face, next).unwrap().content());
    }
    let mut reader = Reader::new(&content);
    std::iter::from_fn(|| (!reader.is_empty()).then(|| reader.element().unwrap())).count()
}

/// Every next hop of `uri`, in the order that retransmissions try them.
fn next_hops(bench: &mut Bench, from: FaceId, uri: &str) -> Vec<FaceId> {
    let mut hops = Vec::new();
    for nonce in 1.. {
        bench.wait(10);
        let hop = bench.reach(from, interest(uri, nonce))[0];
        if hop == from || hops.contains(&hop) {
            break;
        }
        hops.push(hop);
    }
    hops
}

#[test]
fn only_a_local_face_may_register() {
    let (mut bench, [a, b, remote, _]) = Bench::new(|_| {});
    assert_eq!(code(&mut bench, remote, register_command(&name("/q"))), None);
    assert_eq!(bench.reach(a, interest("/q/1", 1)), [a]);
    assert_eq!(code(&mut bench, b, register_command(&name("/q"))), Some(200));
    assert_eq!(bench.reach(a, interest("/q/2", 1)), [b]);
    rib(&mut bench, b, "unregister", "/q", &[]);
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
        ("rib/register", &parameters("/q", &[(ORIGIN, 1 << 16)]), 400),
        ("strategy-choice/set", b"\x68\x02\x07\x00", 404),
        ("faces/update", &parameters("/", &[(FACE, 9)]), 404),
        ("faces/update", &parameters("/", &[(FLAGS, 0), (MASK, 4)]), 409),
        ("faces/create", b"", 400),
    ] {
        assert_eq!(code(&mut bench, a, command(path, parameters)), Some(expected), "{path}");
    }
}

#[test]
fn a_face_that_is_no_operator_changes_only_its_own_routes() {
    let (mut bench, [guest, other, cheap, _]) = Bench::new(|_| {});
    bench.forwarder.profile_mut(guest).unwrap().is_operator = false;
    let before = bench.forwarder.status().routes;
    let foreign = parameters("/p", &[(FACE, number(cheap)), (ORIGIN, 255)]);
    for path in [
        "rib/register",
        "rib/unregister",
        "faces/create",
        "faces/update",
        "faces/destroy",
        "strategy-choice/set",
        "strategy-choice/unset",
        "cs/config",
        "cs/erase",
    ] {
        assert_eq!(code(&mut bench, guest, command(path, &foreign)), Some(403), "{path}");
    }
    assert_eq!(bench.forwarder.status().routes, before);
    assert!(bench.forwarder.poll_face_request().is_none());

    rib(&mut bench, guest, "register", "/q", &[(FACE, number(guest))]);
    assert_eq!(bench.reach(other, interest("/q/1", 1)), [guest]);
    assert_eq!(entries(&mut bench, guest, "rib/list"), 2);
}

#[test]
fn a_route_is_inherited_until_a_longer_one_captures() {
    let (mut bench, [a, b, cheap, dear]) = Bench::new(|_| {});
    rib(&mut bench, b, "register", "/q/r/s", &[(COST, 5)]);
    assert_eq!(next_hops(&mut bench, a, "/q/r/s/1"), [b]);

    rib(&mut bench, a, "register", "/q", &[(FACE, number(cheap)), (COST, 1)]);
    rib(&mut bench, a, "register", "/q", &[(FACE, number(dear)), (FLAGS, 0)]);
    assert_eq!(next_hops(&mut bench, a, "/q/r/s/2"), [cheap, b]);

    rib(&mut bench, a, "register", "/q/r", &[(FACE, number(dear)), (FLAGS, 2)]);
    assert_eq!(next_hops(&mut bench, a, "/q/r/s/3"), [b]);
    assert_eq!(next_hops(&mut bench, a, "/q/r/4"), [dear]);

    rib(&mut bench, a, "unregister", "/q/r", &[(FACE, number(dear))]);
    assert_eq!(next_hops(&mut bench, a, "/q/r/s/5"), [cheap, b]);
}

#[test]
fn each_origin_has_a_route_of_its_own_which_ends_at_its_own_time() {
    let (mut bench, [a, b, ..]) = Bench::new(|_| {});
    rib(&mut bench, b, "register", "/q", &[]);
    rib(&mut bench, b, "register", "/q", &[(ORIGIN, 128), (EXPIRATION, 1000)]);
    rib(&mut bench, b, "unregister", "/q", &[]);
    bench.wait(900);
    assert_eq!(bench.reach(a, interest("/q/1", 1)), [b]);

    rib(&mut bench, b, "register", "/q", &[(ORIGIN, 128), (EXPIRATION, 1000)]);
    bench.wait(900);
    assert_eq!(bench.reach(a, interest("/q/2", 1)), [b]);
    bench.wait(100);
    assert_eq!(bench.reach(a, interest("/q/3", 1)), [a]);
}

#[test]
fn the_routes_of_a_face_that_is_down_are_listed_and_changed_but_not_used() {
    let (mut bench, [a, _, cheap, dear]) = Bench::new(|_| {});
    bench.forwarder.suspend_face(bench.now, cheap, &mut Vec::new());
    rib(&mut bench, a, "register", "/q", &[(FACE, number(cheap))]);
    assert_eq!(bench.reach(a, interest("/p/1", 1)), [dear]);
    assert_eq!(entries(&mut bench, a, "rib/list"), 2);
    assert_eq!(entries(&mut bench, a, "fib/list"), 1);
    assert_eq!(entries(&mut bench, a, "faces/list"), 4);

    rib(&mut bench, a, "unregister", "/p", &[(FACE, number(cheap)), (ORIGIN, 255)]);
    bench.forwarder.resume_face(cheap);
    assert_eq!(bench.reach(a, interest("/p/2", 1)), [dear]);
    assert_eq!(bench.reach(a, interest("/q/1", 1)), [cheap]);
}

#[test]
fn a_dataset_may_be_empty_or_span_many_packets() {
    let (mut bench, [a, b, ..]) = Bench::new(|_| {});
    assert_eq!(entries(&mut bench, a, "faces/channels"), 0);
    for index in 0..1000 {
        rib(&mut bench, b, "register", &format!("/q/{index}"), &[]);
    }
    assert_eq!(entries(&mut bench, a, "rib/list"), 1001);
    // Of the four faces, two have the scope 1.
    assert_eq!(entries(&mut bench, a, "faces/query/%96%03%84%01%01"), 2);
}

#[test]
fn the_driver_creates_a_face_and_only_then_is_the_command_answered() {
    let (mut bench, [a, _, cheap, _]) = Bench::new(|_| {});
    assert_eq!(code(&mut bench, a, command("faces/create", b"\x68\x05\x72\x03x:y")), None);
    let Some(FaceRequest::Create(asked)) = bench.forwarder.poll_face_request() else { panic!() };
    assert_eq!((&*asked.uri, asked.persistency), ("x:y", Persistency::Persistent));

    let mut sent = Vec::new();
    bench.forwarder.answer_creation(asked, Creation::Exists(cheap), &mut sent);
    let Packet::Data(data) = &sent[0].1.packet else { panic!() };
    assert_eq!((sent[0].0, Response::decode(data.content()).unwrap().code), (a, 409));
}
