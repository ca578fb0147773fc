//! What a routing daemon and NFD's other tools need of a forwarder.

use std::num::NonZeroU64;
use std::time::{Duration, SystemTime};

use crate::common::{Bench, Sent, ask, data, interest, nack, name};
use crate::management::{
    COST, EXPIRATION, FACE, FLAGS, MASK, ORIGIN, answer, code, command, number, parameters, rib,
};
use ndnseal_forwarder::management::Response;
use ndnseal_forwarder::{FaceId, Scope};
use ndnseal_packet::tlv::{self, Reader};
use ndnseal_packet::{
    ContentType, Data, Frame, Interest, NackReason, Packet, SignatureInfo, types,
};

const CAPACITY: u32 = 131;

fn run(bench: &mut Bench, face: FaceId, path: &str, numbers: &[(u32, u64)]) -> Option<u64> {
    code(bench, face, command(path, &parameters("/", numbers)))
}

/// The value of the first element of this type inside the one element in `wire`.
fn field(wire: &[u8], typ: u32) -> Option<&[u8]> {
    let mut reader = Reader::new(Reader::new(wire).element().unwrap().value);
    std::iter::from_fn(|| reader.element().ok()).find(|it| it.typ == typ).map(|it| it.value)
}

fn towards(face: FaceId, mut frame: Frame) -> Frame {
    frame.next_hop_face = NonZeroU64::new(face.into());
    frame
}

#[test]
fn local_fields_tell_where_a_packet_came_in_and_say_where_it_goes_out() {
    let (mut bench, [router, app, cheap, dear]) = Bench::new(|_| {});
    assert_eq!(bench.send(router, towards(dear, interest("/p/1", 1))), []);
    let enable = [(FLAGS, 1), (MASK, 1)];
    let remote = [(FACE, number(cheap)), (FLAGS, 1), (MASK, 1)];
    assert_eq!(run(&mut bench, router, "faces/update", &remote), Some(409));
    assert_eq!(run(&mut bench, router, "faces/update", &enable), Some(200));
    rib(&mut bench, router, "register", "/hello", &[]);

    let origin = |sent: Sent| sent[0].1.incoming_face.map(NonZeroU64::get);
    assert_eq!(origin(bench.send(cheap, interest("/hello/1", 1))), Some(cheap.into()));
    let sent = bench.send(router, towards(dear, interest("/unrouted", 1)));
    assert_eq!(sent, [(dear, interest("/unrouted", 1))]);
    assert_eq!(origin(bench.send(dear, data("/unrouted"))), Some(dear.into()));
    assert_eq!(origin(bench.send(router, interest("/unrouted", 2))), Some(254));
    assert_eq!(origin(bench.send(app, interest("/unrouted", 3))), None);

    // No other next hop stands in for the chosen one, and no scope is widened.
    bench.send(router, towards(dear, interest("/p/2", 1)));
    assert_eq!(bench.reach(dear, nack("/p/2", 1, NackReason::NO_ROUTE)), [router]);
    assert_eq!(bench.reach(router, towards(dear, interest("/localhost/x", 1))), [router]);
}

/// Answers the commands in `sent` with `status`, and gives each as its verb, prefix and cost.
fn obey(bench: &mut Bench, mut sent: Sent, status: u64) -> Vec<String> {
    let mut heard = Vec::new();
    while let Some((router, frame)) = sent.pop() {
        let Packet::Interest(command) = frame.packet else { panic!("{frame:?}") };
        let parts: Vec<_> = command.name().components().map(|part| part.value()).collect();
        let [b"localhost", b"nlsr", b"rib", verb, arguments, _] = parts[..] else { panic!() };
        let prefix = &field(arguments, types::NAME).unwrap()[2..];
        let [verb, prefix] = [verb, prefix].map(String::from_utf8_lossy);
        heard.push(format!("{verb} {prefix} {:?}", field(arguments, COST).and_then(tlv::integer)));
        let mut content = Vec::new();
        tlv::put_nested(&mut content, 101, |out| tlv::put_integer(out, 102, status));
        let answer = Data::builder(command.name().clone()).content(&content).digest();
        sent.extend(bench.send(router, answer));
    }
    heard.sort();
    heard
}

fn heard_after(bench: &mut Bench, ms: u64, status: u64) -> Vec<String> {
    let sent = bench.wait(ms);
    obey(bench, sent, status)
}

#[test]
fn a_routing_daemon_hears_of_exposed_routes_whenever_it_starts_and_however_they_end() {
    let (mut bench, [router, app, ..]) = Bench::new(|_| {});
    rib(&mut bench, app, "register", "/private", &[]);
    rib(&mut bench, app, "register", "/a", &[(ORIGIN, 65), (COST, 7)]);
    rib(&mut bench, app, "register", "/b", &[(ORIGIN, 65), (EXPIRATION, 10_000)]);
    assert_eq!(bench.wait(100), []);
    rib(&mut bench, router, "register", "/localhost/nlsr", &[]);

    // Lost, refused, and then accepted.
    let both = ["register a Some(7)", "register b Some(0)"];
    assert_eq!(bench.wait(100).len(), 2);
    assert_eq!(heard_after(&mut bench, 2000, 500), both);
    assert_eq!(heard_after(&mut bench, 2000, 200), both);
    assert_eq!(bench.wait(2000), []);
    assert_eq!(heard_after(&mut bench, 4000, 200), ["unregister b None"]);
    assert_eq!(heard_after(&mut bench, 3_600_000, 200), both[..1]);

    bench.close(router);
    let restarted = bench.forwarder.add_face("router", Scope::Local);
    rib(&mut bench, restarted, "register", "/localhost/nlsr", &[]);
    assert_eq!(heard_after(&mut bench, 100, 200), both[..1]);
    bench.close(app);
    assert_eq!(heard_after(&mut bench, 100, 200), ["unregister a None"]);
}

#[test]
fn a_flood_of_exposed_prefixes_reaches_the_daemon_only_as_fast_as_it_answers() {
    let (mut bench, [router, app, ..]) = Bench::new(|_| {});
    rib(&mut bench, router, "register", "/localhost/nlsr", &[]);
    for index in 0..500 {
        rib(&mut bench, app, "register", &format!("/{index}"), &[(ORIGIN, 65)]);
    }
    let sent = bench.wait(100);
    assert_eq!((sent.len(), bench.wait(100).len()), (32, 0));
    assert_eq!(obey(&mut bench, sent, 200).len(), 500);
}

#[test]
fn face_events_are_held_for_and_kept_in_order() {
    let (mut bench, [router, _, remote, _]) = Bench::new(|_| {});
    let next = || ask("/localhost/nfd/faces/events", 1).can_be_prefix().must_be_fresh().build();
    assert_eq!(bench.send(remote, next()), []);
    assert_eq!(bench.send(router, next()), []);
    assert_eq!(bench.wait(100), []);

    let face = bench.forwarder.add_face("new", Scope::NonLocal);
    bench.forwarder.profile_mut(face).unwrap().remote_uri = "udp4://192.0.2.1:6363".into();
    bench.forwarder.suspend_face(bench.now, face, &mut Vec::new());
    bench.forwarder.resume_face(face);
    bench.close(face);
    let sent = bench.wait(100);
    let [(to, Frame { packet: Packet::Data(first), .. })] = &sent[..] else { panic!("{sent:?}") };
    assert!(*to == router && next().matches(first));
    assert_eq!(field(first.content(), 114), Some(&b"udp4://192.0.2.1:6363"[..]));

    let (prefix, last) = first.name().split_last().unwrap();
    let start = last.number(types::SEQUENCE_NUM).unwrap();
    let kind = |bench: &mut Bench, sequence| {
        let event =
            answer(bench, router, Interest::builder(prefix.with_sequence(sequence)).build())?;
        tlv::integer(field(event.content(), 193)?)
    };
    let kinds = [0, 1, 2, 3, 4].map(|step| kind(&mut bench, start + step));
    assert_eq!(kinds, [Some(1), Some(4), Some(3), Some(2), None]);

    for _ in 0..1000 {
        let face = bench.forwarder.add_face("flood", Scope::NonLocal);
        bench.close(face);
    }
    assert_eq!([start, start + 2000].map(|it| kind(&mut bench, it)), [None, Some(1)]);
}

fn announce(bench: &mut Bench, face: FaceId, uri: &str, validity: Option<[&str; 2]>) -> u64 {
    let mut content = Vec::new();
    tlv::put_integer(&mut content, EXPIRATION, 60_000);
    if let Some([start, end]) = validity {
        tlv::put_nested(&mut content, types::VALIDITY_PERIOD, |out| {
            tlv::put(out, types::NOT_BEFORE, start.as_bytes());
            tlv::put(out, types::NOT_AFTER, end.as_bytes());
        });
    }
    let announcement = Data::builder(name(uri)).content_type(ContentType(5)).content(&content);
    let command = ask("/localhost/nfd/rib/announce", 1);
    let command = command.build_with_parameters(announcement.digest().wire());
    Response::decode(answer(bench, face, command).unwrap().content()).unwrap().code
}

#[test]
fn an_announced_route_lasts_for_the_shorter_of_its_two_periods() {
    let (mut bench, [_, app, ..]) = Bench::new(|_| {});
    bench.forwarder.set_time(SystemTime::UNIX_EPOCH + Duration::from_secs(100));
    let announced = |bench: &Bench| {
        let routes = bench.forwarder.status().routes.into_iter().filter(|it| it.origin == 129);
        routes.map(|route| route.prefix).collect::<Vec<_>>()
    };
    let (now, later) = (["19700101T000000", "19700101T000150"], ["19710101T000000"; 2]);
    assert_eq!(announce(&mut bench, app, "/a/32=PA/v=1/seg=0", None), 200);
    assert_eq!(announce(&mut bench, app, "/b/32=PA/v=1/seg=0", Some(now)), 200);
    assert_eq!(announce(&mut bench, app, "/c/32=PA/v=1/seg=0", Some(later)), 403);
    assert_eq!(announce(&mut bench, app, "/d/v=1/seg=0", None), 400);
    assert_eq!(announced(&bench), ["/a", "/b"]);
    bench.wait(10_000);
    assert_eq!(announced(&bench), ["/a"]);
    bench.wait(50_000);
    assert!(announced(&bench).is_empty());
}

#[test]
fn the_content_store_can_be_shrunk_and_switched_off() {
    let (mut bench, [a, _, up, _]) = Bench::new(|_| {});
    let is_cached = |bench: &mut Bench, uri: &str| {
        let reached = bench.reach(a, interest(uri, 1));
        bench.send(up, data(uri));
        reached == [a]
    };
    for index in 0..20 {
        is_cached(&mut bench, &format!("/p/{index}"));
    }
    assert_eq!(run(&mut bench, a, "cs/config", &[(CAPACITY, u64::MAX)]), Some(400));
    assert_eq!(run(&mut bench, a, "cs/config", &[(CAPACITY, 1), (FLAGS, 0), (MASK, 1)]), Some(200));
    assert!(bench.forwarder.status().cache.bytes <= 8800);
    assert_eq!(
        ["/p/19", "/p/x", "/p/x"].map(|uri| is_cached(&mut bench, uri)),
        [true, false, false]
    );
    assert_eq!(run(&mut bench, a, "cs/config", &[(FLAGS, 1), (MASK, 3)]), Some(200));
    assert!(!is_cached(&mut bench, "/p/19"));
}

#[test]
fn a_signed_request_for_a_dataset_is_answered() {
    let (mut bench, [a, ..]) = Bench::new(|_| {});
    let info = SignatureInfo::new(SignatureInfo::DIGEST_SHA256, None);
    for dataset in ["status/general", "faces/list", "faces/query/%96%03%84%01%01"] {
        let request = ask(&format!("/localhost/nfd/{dataset}"), 1).can_be_prefix();
        let request = request.sign(&[], &info, |_| Ok::<_, ()>(vec![0; 32])).unwrap();
        let first = answer(&mut bench, a, request.clone()).unwrap();
        assert!(request.matches(&first) && !first.content().is_empty());
    }
}
