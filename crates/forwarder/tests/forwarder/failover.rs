//! Next hops that fall silent, recover, and share the load.

use std::time::Duration;

use crate::common::{Bench, Sent, ask, data, interest, nack, name};
use ndnseal_forwarder::strategy::{Candidate, Choice};
use ndnseal_forwarder::{FaceId, Scope, Strategy};
use ndnseal_packet::{Interest, NackReason, Packet};

fn interests(sent: Sent) -> Vec<(FaceId, Interest)> {
    let interests = sent.into_iter().filter_map(|(face, frame)| match frame.packet {
        Packet::Interest(interest) => Some((face, interest)),
        _ => None,
    });
    interests.collect()
}

/// Has the `live` faces answer, in that order, and counts the Data that the consumer gets.
fn answer(bench: &mut Bench, sent: Sent, live: &[FaceId]) -> usize {
    let asked = interests(sent);
    let mut delivered = 0;
    for &face in live {
        for (_, interest) in asked.iter().filter(|(to, _)| *to == face) {
            delivered += bench.send(face, data(&interest.name().to_string())).len();
        }
    }
    delivered
}

/// Asks for a new name every 10 ms, and gives the faces that each Interest went to.
fn fetch(bench: &mut Bench, from: FaceId, count: u32, live: &[FaceId]) -> Vec<Vec<FaceId>> {
    let mut reached = Vec::new();
    for _ in 0..count {
        let uri = format!("/p/{}", bench.forwarder.status().counters.cache_misses);
        let mut sent = bench.send(from, interest(&uri, 1));
        reached.push(sent.iter().map(|(face, _)| *face).collect());
        sent.extend(bench.wait(10));
        answer(bench, sent, live);
    }
    reached
}

#[test]
fn a_window_that_waits_on_a_dead_next_hop_moves_with_no_retransmission() {
    let (mut bench, [a, _, cheap, dear]) = Bench::new(|_| {});
    assert_eq!(fetch(&mut bench, a, 100, &[cheap, dear]), vec![[cheap]; 100]);
    for index in 0..200 {
        assert_eq!(bench.reach(a, interest(&format!("/p/window/{index}"), 1)), [cheap]);
    }
    let mut delivered = 0;
    for _ in 0..4 {
        let sent = bench.wait(100);
        for (_, copy) in interests(sent.clone()) {
            assert!(copy.nonce() != Some(1) && copy.lifetime() < Duration::from_secs(4));
        }
        delivered += answer(&mut bench, sent, &[dear]);
    }
    assert_eq!(delivered, 200);
    assert_eq!(bench.reach(a, interest("/p/next", 1)), [dear]);
}

#[test]
fn a_failed_next_hop_gets_only_copies_until_it_answers_one_however_late() {
    let (mut bench, [a, _, cheap, dear]) = Bench::new(|_| {});
    fetch(&mut bench, a, 100, &[dear]);
    let reached = fetch(&mut bench, a, 200, &[dear]);
    assert!(reached.iter().all(|faces| faces[0] == dear));
    assert_eq!(reached.iter().filter(|faces| faces.contains(&cheap)).count(), 4);

    let reached = fetch(&mut bench, a, 100, &[dear, cheap]);
    assert_eq!(reached[60..], vec![[cheap]; 40]);
    assert_eq!(bench.forwarder.status().counters.unsolicited, 0);
}

#[test]
fn interests_that_expire_count_against_their_next_hop() {
    let (mut bench, [a, _, cheap, dear]) = Bench::new(|_| {});
    let mut delivered = Vec::new();
    for index in 0..6 {
        let brief = ask(&format!("/p/{index}"), 1).lifetime(Duration::from_millis(100));
        let sent = bench.send(a, brief.build());
        assert_eq!(sent[0].0, if index < 4 { cheap } else { dear });
        delivered.push(answer(&mut bench, sent, &[dear]));
        bench.wait(600);
    }
    assert_eq!(delivered, [0, 1, 1, 1, 1, 1]);
}

#[test]
fn a_next_hop_that_keeps_saying_no_route_is_no_longer_asked_first() {
    let (mut bench, [a, _, cheap, dear]) = Bench::new(|_| {});
    for uri in ["/p/1", "/p/2", "/p/3"] {
        bench.send(a, interest(uri, 1));
        let sent = bench.send(cheap, nack(uri, 1, NackReason::NO_ROUTE));
        assert_eq!(answer(&mut bench, sent, &[dear]), 1);
    }
    bench.wait(500);
    assert_eq!(bench.reach(a, interest("/p/4", 1)), [dear]);
}

#[test]
fn interests_for_data_that_is_yet_to_be_made_fail_no_next_hop() {
    let (mut bench, [a, _, cheap, dear]) = Bench::new(|_| {});
    for index in 0..10 {
        bench.send(a, interest(&format!("/p/later/{index}"), 1));
    }
    let copies: usize = (0..100).map(|_| bench.wait(100).len()).sum();
    assert_eq!(copies, 10);
    assert_eq!(fetch(&mut bench, a, 20, &[cheap, dear])[1..], vec![[cheap]; 19]);
}

#[test]
fn a_long_poll_is_held_against_its_next_hop_only_when_it_expires() {
    let (mut bench, [a, _, cheap, dear]) = Bench::new(|_| {});
    let poll = |uri| ask(uri, 1).must_be_fresh().lifetime(Duration::from_secs(20)).build();
    assert_eq!(bench.reach(a, poll("/p/news/1")), [cheap]);
    assert!((0..190).all(|_| bench.wait(100).is_empty()));
    for _ in 0..10 {
        bench.wait(100);
    }
    assert_eq!(bench.reach(a, poll("/p/news/2")), [cheap, dear]);
}

#[test]
fn a_next_hop_fails_for_one_prefix_and_not_for_another() {
    let (mut bench, [a, _, cheap, dear]) = Bench::new(|_| {});
    bench.forwarder.add_route(&name("/q"), cheap, 1).unwrap();
    bench.forwarder.add_route(&name("/q"), dear, 2).unwrap();
    fetch(&mut bench, a, 100, &[dear]);
    assert_eq!(bench.reach(a, interest("/p/x", 1))[0], dear);
    assert_eq!(bench.reach(a, interest("/q/x", 1)), [cheap]);
}

#[test]
fn a_face_that_is_back_has_to_answer_before_it_is_relied_on() {
    let (mut bench, [a, _, cheap, dear]) = Bench::new(|_| {});
    fetch(&mut bench, a, 10, &[cheap]);
    bench.forwarder.suspend_face(bench.now, cheap, &mut Vec::new());
    bench.forwarder.resume_face(cheap);
    assert!(fetch(&mut bench, a, 100, &[dear]).iter().all(|faces| faces[0] == dear));
    assert_eq!(fetch(&mut bench, a, 100, &[cheap, dear])[99], [cheap]);
}

#[test]
fn a_command_is_never_copied() {
    let (mut bench, [a, _, cheap, dear]) = Bench::new(|_| {});
    bench.send(a, interest("/p/silence", 1));
    assert_eq!(bench.wait(500)[0].0, dear);
    assert_eq!(bench.reach(a, ask("/p/order", 1).build_with_parameters(b"one")), [cheap]);
    assert_eq!(bench.wait(1000), []);
}

#[test]
fn routes_of_equal_cost_are_each_kept_as_busy_as_they_can_be() {
    let (mut bench, [a, _, slow, dear]) = Bench::new(|config| config.cache_size = 0);
    let fast = bench.forwarder.add_face("fast", Scope::NonLocal);
    bench.forwarder.add_route(&name("/p"), fast, 10).unwrap();
    let mut queue = Sent::new();
    let (mut asked, mut delivered) = (0, 0);
    for _ in 0..200 {
        while asked < delivered + 30 {
            queue.extend(bench.send(a, interest(&format!("/p/{asked}"), 1)));
            asked += 1;
        }
        queue.extend(bench.wait(10));
        for face in [slow, fast, fast, fast, fast] {
            if let Some(index) = queue.iter().position(|(to, _)| *to == face) {
                delivered += answer(&mut bench, vec![queue.remove(index)], &[face]);
            }
        }
    }
    assert!(delivered > 980, "{delivered} of 1,000");
    assert!(queue.iter().all(|(face, _)| *face != dear));
}

#[derive(Debug)]
struct Dearest;

impl Strategy for Dearest {
    fn name(&self) -> &str {
        "dearest"
    }

    fn choose(&mut self, _: &Interest, candidates: &[Candidate], choice: &mut Choice) {
        choice.send(candidates.last().unwrap());
    }
}

#[test]
fn a_strategy_of_ones_own_chooses_and_is_asked_again_after_a_silence() {
    let (mut bench, [a, _, cheap, dear]) = Bench::new(|_| {});
    bench.forwarder.set_strategy(&name("/p"), Box::new(Dearest)).unwrap();
    assert_eq!(bench.forwarder.status().routes[0].strategy, "dearest");
    assert_eq!(bench.reach(a, interest("/p/x", 1)), [dear]);
    assert_eq!(bench.wait(500)[0].0, cheap);
}
