//! What the PIT, the FIB, the content store and the strategies promise.

use std::time::Duration;

use crate::common::{Bench, ask, data, interest, nack, name};
use ndnseal_forwarder::strategy::Multicast;
use ndnseal_forwarder::{RouteError, Scope};
use ndnseal_packet::{Component, Data, Frame, Interest, NackReason, Packet, types};

#[test]
fn interests_are_aggregated_and_later_ones_hit_the_cache() {
    let (mut bench, [a, b, up, _]) = Bench::new(|_| {});
    assert_eq!(bench.send(a, interest("/p/x", 1)), [(up, interest("/p/x", 1))]);
    bench.wait(50);
    assert_eq!(bench.send(b, interest("/p/x", 2)), []);
    assert_eq!(bench.send(up, data("/p/x")), [(a, data("/p/x")), (b, data("/p/x"))]);
    assert_eq!(bench.send(b, interest("/p/x", 3)), [(b, data("/p/x"))]);
    let status = bench.forwarder.status();
    assert_eq!(
        (status.counters.aggregated, status.counters.cache_hits, status.pit.bytes),
        (1, 1, 0)
    );
}

#[test]
fn the_longest_prefix_wins_unless_it_only_leads_back() {
    let (mut bench, [a, b, up, _]) = Bench::new(|_| {});
    bench.forwarder.add_route(&name("/p/long"), b, 99).unwrap();
    assert_eq!(bench.reach(a, interest("/p/long/x", 1)), [b]);
    assert_eq!(bench.reach(a, interest("/p/longer", 2)), [up]);
    assert_eq!(bench.reach(b, interest("/p/long/y", 3)), [up]);
    bench.forwarder.remove_route(&name("/p/long"), b);
    assert_eq!(bench.reach(a, interest("/p/long/z", 4)), [up]);
    assert_eq!(bench.send(a, interest("/q", 5)), [(a, nack("/q", 5, NackReason::NO_ROUTE))]);
}

#[test]
fn data_from_a_face_that_was_not_asked_is_neither_passed_nor_cached() {
    let (mut bench, [a, _, up, other]) = Bench::new(|_| {});
    assert_eq!(bench.send(up, data("/p/x")), []);
    assert_eq!(bench.reach(a, interest("/p/x", 1)), [up]);
    assert_eq!(bench.send(other, data("/p/x")), []);
    let status = bench.forwarder.status();
    assert_eq!((status.counters.unsolicited, status.cache.entries), (2, 0));
}

#[test]
fn a_looping_nonce_is_nacked_even_after_its_entry_expired() {
    let (mut bench, [a, _, up, other]) = Bench::new(|_| {});
    let duplicate = [(other, nack("/p/x", 1, NackReason::DUPLICATE))];
    bench.send(a, interest("/p/x", 1));
    assert_eq!(bench.send(a, interest("/p/x", 1)), []);
    assert_eq!(bench.send(other, interest("/p/x", 1)), duplicate);
    bench.wait(4000);
    assert_eq!(bench.send(up, data("/p/x")), []);
    assert_eq!(bench.send(other, interest("/p/x", 1)), duplicate);
    bench.wait(6000);
    bench.wait(6000);
    assert_eq!(bench.reach(other, interest("/p/x", 1)), [up]);
}

#[test]
fn each_downstream_expires_at_its_own_time() {
    let (mut bench, [a, b, up, _]) = Bench::new(|_| {});
    bench.send(a, ask("/p/x", 1).lifetime(Duration::MAX).build());
    bench.send(b, ask("/p/x", 2).lifetime(Duration::from_millis(10)).build());
    bench.now += Duration::from_millis(10);
    assert_eq!(bench.reach(up, data("/p/x")), [a]);
}

#[test]
fn an_interest_that_outlives_the_pending_one_is_forwarded_too() {
    let (mut bench, [a, b, up, other]) = Bench::new(|_| {});
    bench.close(other);
    bench.send(a, interest("/p/x", 1));
    bench.wait(3000);
    assert_eq!(bench.reach(b, interest("/p/x", 2)), [up]);
    bench.wait(3000);
    assert_eq!(bench.reach(up, data("/p/x")), [b]);
}

#[test]
fn retransmissions_take_turns_over_the_next_hops_once_for_all_consumers() {
    let (mut bench, [a, b, cheap, dear]) = Bench::new(|_| {});
    assert_eq!(bench.reach(a, interest("/p/x", 1)), [cheap]);
    assert_eq!(bench.reach(b, interest("/p/x", 2)), []);
    assert_eq!(bench.reach(a, interest("/p/x", 3)), []);
    bench.wait(10);
    assert_eq!(bench.reach(a, interest("/p/x", 4)), [dear]);
    bench.wait(10);
    assert_eq!(bench.reach(b, interest("/p/x", 5)), []);
    assert_eq!(bench.reach(a, interest("/p/x", 6)), [cheap]);
}

#[test]
fn a_nack_tries_the_next_hop_and_then_returns_the_mildest_reason() {
    let (mut bench, [a, b, cheap, dear]) = Bench::new(|_| {});
    let congested = |nonce| nack("/p/x", nonce, NackReason::CONGESTION);
    bench.send(a, interest("/p/x", 1));
    bench.send(b, interest("/p/x", 2));
    assert_eq!(bench.send(cheap, congested(9)), []);
    assert_eq!(bench.send(cheap, congested(1)), [(dear, interest("/p/x", 2))]);
    let sent = bench.send(dear, nack("/p/x", 2, NackReason::NO_ROUTE));
    assert_eq!(sent, [(a, congested(1)), (b, congested(2))]);
}

#[test]
fn closing_a_face_reroutes_what_waited_on_it() {
    let (mut bench, [a, _, cheap, dear]) = Bench::new(|_| {});
    bench.send(a, interest("/p/x", 1));
    assert_eq!(bench.close(cheap), [(dear, interest("/p/x", 1))]);
    assert_eq!(bench.close(dear), [(a, nack("/p/x", 1, NackReason::NO_ROUTE))]);
    let status = bench.forwarder.status();
    assert_eq!((status.pit.bytes, status.fib.bytes), (0, 0));
}

#[test]
fn multicast_applies_under_its_prefix_only() {
    let (mut bench, [a, _, cheap, dear]) = Bench::new(|_| {});
    bench.forwarder.set_strategy(&name("/p/all"), Box::new(Multicast)).unwrap();
    assert_eq!(bench.reach(a, interest("/p/one", 1)), [cheap]);
    assert_eq!(bench.reach(a, interest("/p/all/x", 2)), [cheap, dear]);
    assert_eq!(bench.send(cheap, nack("/p/all/x", 2, NackReason::NO_ROUTE)), []);
    assert_eq!(bench.reach(dear, data("/p/all/x")), [a]);
}

#[test]
fn can_be_prefix_and_must_be_fresh_hold_in_the_pit_and_the_cache() {
    let (mut bench, [a, b, up, other]) = Bench::new(|_| {});
    bench.close(other);
    let answer = || data("/p/x/v=1/seg=0");
    bench.send(a, ask("/p/x", 1).can_be_prefix().build());
    bench.send(b, interest("/p/x", 2));
    assert_eq!(bench.reach(up, answer()), [a]);
    let fresh = |nonce| ask("/p/x", nonce).can_be_prefix().must_be_fresh().build();
    assert_eq!(bench.send(a, fresh(3)), [(a, answer())]);
    assert_eq!(bench.reach(a, interest("/p/x/v=1", 4)), [up]);
    bench.wait(1000);
    assert_eq!(bench.reach(a, fresh(5)), [up]);
    assert_eq!(bench.send(a, ask("/p/x/v=1", 6).can_be_prefix().build()), [(a, answer())]);
}

#[test]
fn an_implicit_digest_matches_that_packet_only() {
    let (mut bench, [a, b, up, _]) = Bench::new(|_| {});
    let wanted = Data::builder(name("/p/x")).digest();
    let asking = |digest: [u8; 32], nonce| {
        let digest = Component::new(types::IMPLICIT_DIGEST, &digest).unwrap();
        Interest::builder(name("/p/x").with(digest)).nonce(nonce).build()
    };
    bench.send(a, asking(wanted.implicit_digest(), 1));
    bench.send(b, asking([0; 32], 2));
    assert_eq!(bench.reach(up, wanted.clone()), [a]);
    assert_eq!(bench.reach(a, asking(wanted.implicit_digest(), 3)), [a]);
    assert_eq!(bench.reach(a, asking([1; 32], 4)), [up]);
}

#[test]
fn the_cache_evicts_the_least_recently_used_and_keeps_no_receive_buffer() {
    let (mut bench, [a, _, up, _]) = Bench::new(|config| config.cache_size = 3000);
    for uri in ["/p/1", "/p/2", "/p/1", "/p/3"] {
        let (asked, answer) = (interest(uri, 1), data(uri));
        let buffers = [asked.payload().clone(), answer.payload().clone()];
        bench.send(a, asked);
        assert!(buffers[0].is_unique());
        bench.send(up, answer);
        assert!(buffers[1].is_unique());
    }
    let reached = ["/p/1", "/p/2", "/p/3"].map(|uri| bench.reach(a, interest(uri, 2)));
    assert_eq!(reached, [[a], [up], [a]]);
}

#[test]
fn the_hop_limit_falls_and_zero_stays_on_this_host() {
    let (mut bench, [a, b, up, _]) = Bench::new(|_| {});
    let limited = |uri, hops| Frame::from(ask(uri, 1).hop_limit(hops).build());
    bench.forwarder.add_route(&name("/app"), b, 0).unwrap();
    assert_eq!(bench.send(a, limited("/p/x", 2)), [(up, limited("/p/x", 1))]);
    assert_eq!(bench.reach(a, limited("/p/y", 1)), [a]);
    assert_eq!(bench.send(a, limited("/app/x", 1)), [(b, limited("/app/x", 0))]);
    assert_eq!(bench.send(a, limited("/app/y", 0)), []);
}

#[test]
fn a_missing_nonce_is_supplied() {
    let (mut bench, [a, ..]) = Bench::new(|_| {});
    let sent = bench.send(a, Interest::builder(name("/p/x")).build());
    assert!(matches!(&sent[0].1.packet, Packet::Interest(interest) if interest.nonce().is_some()));
}

#[test]
fn pit_tokens_go_back_and_never_onward_while_marks_travel_with_data() {
    let (mut bench, [a, _, up, _]) = Bench::new(|_| {});
    let (mut asked, mut answer) = (interest("/p/x", 1), data("/p/x"));
    asked.pit_token = Some(vec![1; 6].into());
    answer.congestion_mark = true;
    assert_eq!(bench.send(a, asked.clone()), [(up, interest("/p/x", 1))]);
    let sent = bench.send(up, answer.clone());
    answer.pit_token = asked.pit_token.clone();
    assert_eq!(sent, [(a, answer.clone())]);
    answer.congestion_mark = false;
    assert_eq!(bench.send(a, asked), [(a, answer)]);
}

#[test]
fn localhost_names_never_cross_a_face_that_is_not_local() {
    let (mut bench, [a, b, remote, other]) = Bench::new(|_| {});
    bench.forwarder.add_route(&name("/"), remote, 0).unwrap();
    assert_eq!(bench.reach(a, interest("/localhost/x", 1)), [a]);
    assert_eq!(bench.reach(a, interest("/localhop/x", 1)), [remote]);
    assert_eq!(bench.reach(other, interest("/localhop/y", 1)), [other]);
    bench.forwarder.add_route(&name("/localhost"), b, 0).unwrap();
    assert_eq!(bench.reach(a, interest("/localhost/x", 2)), [b]);
    assert_eq!(bench.reach(remote, data("/localhost/x")), []);
    assert_eq!(bench.reach(b, data("/localhost/x")), [a]);
    assert_eq!(bench.reach(remote, interest("/localhost/x", 3)), []);
}

#[test]
fn a_full_queue_means_another_next_hop_or_a_congestion_nack() {
    let (mut bench, [a, _, cheap, dear]) = Bench::new(|_| {});
    let congested = |uri| [(a, nack(uri, 1, NackReason::CONGESTION))];
    bench.full = vec![cheap];
    assert_eq!(bench.reach(a, interest("/p/x", 1)), [dear]);
    bench.full = vec![cheap, dear];
    assert_eq!(bench.send(a, interest("/p/y", 1)), congested("/p/y"));
    bench.full = vec![a];
    assert_eq!(bench.send(a, interest("/p/z", 1)), congested("/p/z"));
    assert_eq!(bench.send(dear, data("/p/x")), congested("/p/x"));
}

#[test]
fn a_flood_is_nacked_and_leaves_room_for_other_faces() {
    let (mut bench, [a, b, up, _]) = Bench::new(|config| config.pit_size = 100_000);
    for i in 0..1000 {
        bench.send(a, interest(&format!("/p/{i}"), 1));
    }
    assert_eq!(bench.send(a, interest("/p/x", 1)), [(a, nack("/p/x", 1, NackReason::CONGESTION))]);
    assert_eq!(bench.reach(b, interest("/p/x", 2)), [up]);
    assert!(bench.forwarder.status().pit.bytes < 52_000);
    bench.wait(4000);
    assert_eq!(bench.forwarder.status().pit.bytes, 0);
}

#[test]
fn the_fib_refuses_routes_past_its_bounds() {
    let (mut bench, [a, ..]) = Bench::new(|config| config.fib_size = 10_000);
    let forwarder = &mut bench.forwarder;
    let full = (0..100).find_map(|i| forwarder.add_route(&name(&format!("/{i}")), a, 0).err());
    assert_eq!(full, Some(RouteError::TableFull));
    let crowded = (0..100).find_map(|_| {
        let face = forwarder.add_face("test", Scope::Local);
        forwarder.add_route(&name("/p"), face, 0).err()
    });
    assert_eq!(crowded, Some(RouteError::TableFull));

    let (mut bench, _) = Bench::new(|_| {});
    let crowded = (0..10_000).find_map(|_| {
        let face = bench.forwarder.add_face("test", Scope::Local);
        bench.forwarder.add_route(&name("/p"), face, 0).err()
    });
    assert_eq!(crowded, Some(RouteError::TooManyNextHops));
}

#[test]
fn random_traffic_keeps_every_bound_and_leaves_nothing_behind() {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut bench, mut faces) =
        Bench::new(|config| (config.pit_size, config.cache_size) = (9000, 5000));
    for _ in 0..20_000 {
        let uri: String = (0..random.u8(1..4)).map(|_| ["/p", "/q"][random.usize(..2)]).collect();
        let (at, nonce) = (random.usize(..4), random.u32(..40));
        let sent = match random.u8(..20) {
            0 => bench.wait(random.u64(..3000)),
            1 => {
                let closed = faces[at];
                faces[at] = bench.forwarder.add_face("test", Scope::NonLocal);
                bench.forwarder.add_route(&name(&uri[..2]), faces[at], nonce.into()).unwrap();
                bench.close(closed)
            }
            2..5 => bench.send(faces[at], data(&uri)),
            5..10 => bench.send(faces[at], nack(&uri, nonce, NackReason::CONGESTION)),
            10..14 => bench.send(faces[at], ask(&uri, nonce).can_be_prefix().build()),
            _ => bench.send(faces[at], ask(&uri, nonce).must_be_fresh().build()),
        };
        assert!(sent.iter().all(|(face, _)| faces.contains(face)));
        let status = bench.forwarder.status();
        assert!(status.pit.bytes <= 9000 && status.cache.bytes <= 5000);
    }
    bench.wait(4000);
    let status = bench.forwarder.status();
    assert_eq!((status.pit.entries, status.pit.bytes), (0, 0));
    assert!(status.counters.satisfied > 100 && status.counters.congested > 0);
}

fn hinted(uri: &str, nonce: u32, hint: &[&str]) -> Frame {
    let hint: Vec<_> = hint.iter().map(|uri| name(uri)).collect();
    ask(uri, nonce).build().with_forwarding_hint(&hint).into()
}

#[test]
fn the_first_hint_with_a_route_is_followed_and_never_the_name() {
    let (mut bench, [a, b, cheap, dear]) = Bench::new(|_| {});
    bench.forwarder.add_route(&name("/isp"), b, 0).unwrap();
    let lost = hinted("/p/1", 1, &["/nowhere"]);
    assert!(matches!(bench.send(a, lost)[0].1.packet, Packet::Nack(_, NackReason::NO_ROUTE)));

    let asked = hinted("/q/1", 2, &["/nowhere", "/p/east", "/isp"]);
    assert_eq!(bench.send(a, asked.clone()), [(cheap, asked.clone())]);
    assert_eq!(bench.send(cheap, nack("/q/1", 2, NackReason::NO_ROUTE)), [(dear, asked)]);
    assert_eq!(bench.reach(dear, data("/q/1")), [a]);
    assert_eq!(bench.reach(a, hinted("/q/1", 3, &["/isp"])), [a], "no hint passes the cache");
    assert_eq!(bench.reach(a, hinted("/localhost/q", 4, &["/p"])), [a], "nor widens a scope");
}

#[test]
fn a_hint_ends_in_its_producer_region() {
    let (mut bench, [a, b, cheap, _]) = Bench::new(|it| it.regions = vec![name("/isp/east")]);
    bench.forwarder.add_route(&name("/isp"), b, 0).unwrap();
    let sent = bench.send(a, hinted("/p/1", 1, &["/nowhere", "/isp"]));
    assert_eq!(sent, [(cheap, interest("/p/1", 1))]);
    assert_eq!(bench.reach(a, hinted("/p/2", 2, &["/isp/east/further"])), [b]);

    let (mut bench, [a, _, cheap, _]) = Bench::new(|config| config.follows_hints = false);
    assert_eq!(bench.send(a, hinted("/p/1", 1, &["/any"])), [(cheap, interest("/p/1", 1))]);
}

#[test]
fn data_marked_no_cache_is_passed_on_and_not_kept() {
    let (mut bench, [a, _, cheap, _]) = Bench::new(|_| {});
    let mut answer = data("/p/1");
    answer.no_cache = true;
    bench.send(a, interest("/p/1", 1));
    assert_eq!(bench.send(cheap, answer), [(a, data("/p/1"))]);
    assert_eq!(bench.reach(a, interest("/p/1", 2)), [cheap]);
}
