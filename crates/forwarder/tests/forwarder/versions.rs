//! Next hops that hold different versions of one publication.

use crate::common::{Bench, Sent, ask, data, interest, name};
use ndnseal_forwarder::{FaceId, Scope};
use ndnseal_packet::{Data, Frame, Interest, NackReason, Packet, tlv, types};
use ndnseal_security::Lookup;

fn hint(version: u64) -> Data {
    let mut content = Vec::new();
    tlv::put(&mut content, types::NAME, name(&format!("/p/v={version}")).value());
    let name = name(&format!("/p/32=metadata/v={version}/seg=0"));
    Data::builder(name).content(&content).digest()
}

fn retry(target: &str, nonce: u32) -> Interest {
    let lookup = Lookup::retry(&name("/p"), name(target), nonce.into());
    lookup.interests().remove(0).nonce(nonce).build()
}

fn answer(question: &Interest, version: u64) -> Data {
    ndnseal_security::answer(question, |_| Ok::<_, ()>(Some(hint(version)))).unwrap().unwrap()
}

fn to(face: FaceId, data: Data) -> Sent {
    vec![(face, Frame::from(data))]
}

/// The version that `consumer` is told when each of `answers` names its own.
fn poll(bench: &mut Bench, consumer: FaceId, nonce: u32, answers: [(FaceId, u64); 2]) -> u64 {
    let question = retry("/p/32=metadata", nonce);
    bench.send(consumer, question.clone());
    let sent = answers.map(|(face, version)| bench.send(face, answer(&question, version))).concat();
    let mut versions = answers.into_iter().map(|(_, version)| version);
    versions.find(|&version| sent == to(consumer, answer(&question, version))).unwrap()
}

#[test]
fn the_highest_version_is_returned_and_then_fetched_from_its_holder() {
    let plain = ask("/p/32=metadata", 1).can_be_prefix().must_be_fresh().build();
    for question in [plain, retry("/p/32=metadata", 1)] {
        let (mut bench, [a, _, cheap, dear]) = Bench::new(|_| {});
        assert_eq!(bench.reach(a, question.clone()), [cheap, dear]);
        assert_eq!(bench.send(cheap, answer(&question, 1)), []);
        assert_eq!(bench.send(dear, answer(&question, 2)), to(a, answer(&question, 2)));
        assert_eq!(bench.reach(a, interest("/p/32=root/v=2/seg=0", 2)), [dear]);
        assert_eq!(bench.reach(a, interest("/p/v=2/seg=7", 3)), [dear]);
        assert_eq!(bench.reach(a, interest("/p/v=1/seg=7", 4)), [cheap]);
        bench.wait(50);
        assert_eq!(bench.reach(a, interest("/p/v=2/seg=7", 5)), [cheap, dear]);
    }
}

#[test]
fn a_silent_next_hop_delays_one_answer_and_is_awaited_again_once_it_speaks() {
    let (mut bench, [a, _, cheap, dear]) = Bench::new(|_| {});
    let [first, second] = [1, 2].map(|nonce| retry("/p/32=metadata", nonce));
    bench.send(a, first.clone());
    assert_eq!(bench.send(cheap, answer(&first, 1)), []);
    assert_eq!(bench.wait(300), to(a, answer(&first, 1)));
    bench.send(a, second.clone());
    assert_eq!(bench.reach(cheap, answer(&second, 1)), [a]);
    assert_eq!(bench.send(dear, answer(&second, 2)), []);
    assert_eq!(poll(&mut bench, a, 3, [(cheap, 1), (dear, 2)]), 2);
}

#[test]
fn nothing_waits_for_a_hop_that_has_nacked_or_is_not_there() {
    let (mut bench, [a, _, cheap, dear]) = Bench::new(|_| {});
    let [first, second] = [1, 2].map(|nonce| retry("/p/32=metadata", nonce));
    bench.send(a, first.clone());
    bench.send(cheap, answer(&first, 1));
    let nack = Packet::Nack(first.clone(), NackReason::NO_ROUTE);
    assert_eq!(bench.send(dear, nack), to(a, answer(&first, 1)));
    bench.close(dear);
    bench.send(a, second.clone());
    assert_eq!(bench.reach(cheap, answer(&second, 1)), [a]);
}

#[test]
fn hints_that_lead_to_no_manifest_give_way_to_the_honest_one() {
    let (mut bench, [a, _, honest, liar]) = Bench::new(|_| {});
    for (nonce, version) in [(1, 98), (2, 99)] {
        assert_eq!(poll(&mut bench, a, nonce, [(honest, 1), (liar, version)]), version);
        bench.send(a, interest(&format!("/p/32=root/v={version}/seg=0"), nonce));
        bench.wait(350);
    }
    assert_eq!(poll(&mut bench, a, 3, [(honest, 1), (liar, 100)]), 1);
}

#[test]
fn a_consumer_that_rejects_the_manifest_gets_the_other_version_and_nobody_else_does() {
    let (mut bench, [a, b, honest, liar]) = Bench::new(|_| {});
    let answers = [(honest, 1), (liar, 99)];
    poll(&mut bench, a, 1, answers);
    bench.send(a, interest("/p/32=root/v=99/seg=0", 2));
    bench.send(liar, data("/p/32=root/v=99/seg=0"));
    assert_eq!(bench.reach(a, retry("/p/32=root/v=99/seg=0", 3)), [honest]);
    assert_eq!(poll(&mut bench, a, 4, answers), 1);
    assert_eq!(poll(&mut bench, b, 5, answers), 99);
}

#[test]
fn a_cache_names_the_highest_version_that_it_has_even_after_a_flood_of_segments() {
    let (mut bench, [a, _, cheap, dear]) = Bench::new(|config| config.cache_size = 100_000);
    bench.close(dear);
    let question = |nonce| ask("/p/32=metadata", nonce).can_be_prefix();
    let named = |bench: &mut Bench, nonce| match &bench.send(a, question(nonce).build())[0].1.packet
    {
        Packet::Data(data) => data.content().to_vec(),
        other => panic!("{other:?}"),
    };
    for version in [9, 1] {
        bench.send(a, question(version).must_be_fresh().build());
        bench.send(cheap, hint(version.into()));
    }
    assert_eq!(named(&mut bench, 20), hint(9).content());

    let manifests = [2, 1].map(|version| format!("/p/32=root/v={version}/seg=0"));
    let segments = (0..500).map(|index| format!("/p/v={}/seg={index}", index / 100));
    for uri in manifests.into_iter().chain(segments) {
        bench.send(a, interest(&uri, 1));
        bench.send(cheap, data(&uri));
    }
    assert_eq!(named(&mut bench, 21), hint(2).content());
    assert_eq!(bench.reach(a, interest("/p/32=root/v=2/seg=0", 2)), [a]);
}

#[test]
fn a_thousand_producers_can_register_one_certificate() {
    let (mut bench, [a, ..]) = Bench::new(|_| {});
    let producers = [(); 1000].map(|()| bench.forwarder.add_face("test", Scope::Local));
    for producer in producers {
        bench.forwarder.add_route(&name("/lab/KEY/1"), producer, 0).unwrap();
    }
    for producer in &producers[..999] {
        bench.close(*producer);
    }
    assert_eq!(bench.reach(a, interest("/lab/KEY/1", 1)), [producers[999]]);
}

#[test]
fn a_hop_that_was_too_late_for_a_poll_can_answer_the_next_consumer_alone() {
    let (mut bench, [a, _, cheap, dear]) = Bench::new(|_| {});
    let question = |nonce| ask("/p/32=metadata", nonce).can_be_prefix().must_be_fresh().build();
    bench.send(a, question(1));
    bench.send(cheap, hint(1));
    assert_eq!(bench.wait(300), to(a, hint(1)));
    bench.close(cheap);
    assert_eq!(bench.reach(a, question(2)), [dear]);
    assert_eq!(bench.send(dear, hint(2)), to(a, hint(2)));
}

#[test]
fn an_answer_about_another_version_hides_no_cached_one() {
    let (mut bench, [a, _, cheap, dear]) = Bench::new(|_| {});
    bench.close(dear);
    let question =
        |version, nonce| ask(&format!("/p/32=metadata/v={version}"), nonce).can_be_prefix();
    for version in [1, 2] {
        bench.send(a, question(version, 1).build());
        bench.send(cheap, hint(version));
    }
    assert_eq!(bench.send(a, question(1, 2).build()), to(a, hint(1)));
}

#[test]
fn of_two_paths_to_one_producer_the_cheaper_is_used_though_it_lost_the_race() {
    for (reason, is_twin) in [(NackReason::DUPLICATE, true), (NackReason::NO_ROUTE, false)] {
        let (mut bench, [a, _, cheap, dear]) = Bench::new(|_| {});
        let question = retry("/p/32=metadata", 1);
        bench.send(a, question.clone());
        bench.send(dear, answer(&question, 1));
        assert_eq!(bench.reach(cheap, Packet::Nack(question, reason)), [a]);
        let expected = if is_twin { cheap } else { dear };
        assert_eq!(bench.reach(a, interest("/p/v=1/seg=0", 2)), [expected]);
    }
}

#[test]
fn a_retry_passes_by_a_holder_that_is_avoided() {
    let (mut bench, [a, _, cheap, dear]) = Bench::new(|_| {});
    poll(&mut bench, a, 1, [(cheap, 2), (dear, 1)]);
    for index in 0..5 {
        let uri = format!("/p/plain/{index}");
        bench.send(a, interest(&uri, 1));
        bench.wait(50);
        bench.send(a, interest(&uri, 2));
        bench.send(dear, data(&uri));
    }
    bench.wait(500);
    assert_eq!(bench.reach(a, retry("/p/v=2/seg=0", 3)), [dear]);
}
