//! Retransmissions towards a face whose link loses nothing.

use crate::common::{Bench, ask, data, interest, name};
use ndnseal_forwarder::FaceId;

/// A consumer, and the only next hop of `/p`, which has been answering in 200 ms.
fn bench() -> (Bench, FaceId, FaceId) {
    let (mut bench, [consumer, _, upstream, other]) = Bench::new(|_| {});
    bench.forwarder.remove_route(&name("/p"), other);
    bench.reliable.push(upstream);
    for number in 0..30 {
        bench.send(consumer, interest(&format!("/p/{number}"), 1));
        bench.wait(200);
        bench.send(upstream, data(&format!("/p/{number}")));
    }
    (bench, consumer, upstream)
}

#[test]
fn an_impatient_consumer_costs_the_upstream_nothing() {
    let (mut bench, consumer, upstream) = bench();
    assert_eq!(bench.reach(consumer, interest("/p/a", 1)), [upstream]);
    for nonce in 2..6 {
        assert_eq!(bench.wait(50), []);
        assert_eq!(bench.reach(consumer, interest("/p/a", nonce)), []);
    }
    assert_eq!(bench.reach(upstream, data("/p/a")), [consumer]);
    assert_eq!(bench.wait(1000), []);
    assert_eq!(bench.forwarder.status().counters.held_back, 4);
}

#[test]
fn a_held_retransmission_goes_out_once_when_the_first_try_is_overdue() {
    let (mut bench, consumer, upstream) = bench();
    bench.send(consumer, interest("/p/lost", 1));
    bench.wait(10);
    bench.send(consumer, interest("/p/later", 1));
    bench.wait(200);
    bench.send(upstream, data("/p/later"));
    assert_eq!(bench.send(consumer, interest("/p/lost", 2)), []);
    assert_eq!(bench.wait(100), [(upstream, interest("/p/lost", 2))]);
    assert_eq!(bench.wait(2000), []);
}

#[test]
fn nothing_is_repeated_while_earlier_interests_are_still_being_answered() {
    let (mut bench, consumer, upstream) = bench();
    for number in 0..10 {
        bench.send(consumer, interest(&format!("/p/queued/{number}"), 1));
    }
    for number in 0..9 {
        assert_eq!(bench.wait(300), []);
        bench.send(upstream, data(&format!("/p/queued/{number}")));
        assert_eq!(bench.send(consumer, interest("/p/queued/9", 2 + number)), []);
    }
}

#[test]
fn an_interest_that_is_about_to_expire_upstream_is_renewed() {
    let (mut bench, consumer, upstream) = bench();
    let brief = |nonce| ask("/p/a", nonce).lifetime(std::time::Duration::from_millis(300)).build();
    bench.send(consumer, brief(1));
    bench.wait(150);
    assert_eq!(bench.reach(consumer, brief(2)), [upstream]);
}

#[test]
fn another_next_hop_is_tried_at_once() {
    let (mut bench, [consumer, _, cheap, dear]) = Bench::new(|_| {});
    bench.reliable = vec![cheap, dear];
    assert_eq!(bench.reach(consumer, interest("/p/a", 1)), [cheap]);
    bench.wait(10);
    assert_eq!(bench.reach(consumer, interest("/p/a", 2)), [dear]);
}
