//! ndnd: its forwarder, its tools and its keys.

use std::fs::{self, File};

use crate::certificates::*;
use crate::forwarding::*;
use crate::lab::{Lab, isolated};
use crate::management::*;
use crate::peers::Peer;

#[test]
#[ignore = "needs ndnd"]
fn our_publication_crosses_it_to_our_consumer_and_to_stock_ones() {
    our_publication_crosses(Peer::Ndnd, &["ndnd cat"]);
}

#[test]
#[ignore = "needs ndnd"]
fn compressed_runs_cross_it_and_its_cache_serves_them() {
    compressed_runs_cross_and_are_cached_by(Peer::Ndnd, &["ndnd cat"]);
}

#[test]
#[ignore = "needs ndnd"]
fn stock_producers_and_consumers_meet_through_our_forwarder() {
    our_forwarder_joins("ndnd put", &["ndnd cat"]);
}

#[test]
#[ignore = "needs ndnd"]
fn our_producer_registers_again_when_it_restarts() {
    our_producer_registers_again_after_a_restart_of(Peer::Ndnd);
}

#[test]
#[ignore = "needs ndnd"]
fn our_forwarder_fetches_from_it_over_tcp_and_udp() {
    our_forwarder_fetches_from(Peer::Ndnd);
}

#[test]
#[ignore = "needs ndnd"]
fn it_fetches_from_our_forwarder_over_tcp_and_udp_and_lives_with_its_nacks() {
    our_forwarder_serves_and_nacks(Peer::Ndnd);
}

#[test]
#[ignore = "needs ndnd and tc"]
fn it_never_acknowledges_and_so_gets_no_second_copy() {
    nothing_is_resent_to(Peer::Ndnd);
}

#[test]
#[ignore = "needs ndnd"]
fn ndnd_manages_our_forwarder() {
    let (lab, _namespace) = isolated();
    let _running = unconnected(&lab);
    let tcp = "tcp4://127.0.0.1:7000";
    let udp = "udp://127.0.0.1:7000";
    shows(&lab, "ndnd fw status", &["ndnseal-"]);
    shows(&lab, &format!("ndnd fw face-create remote={tcp}"), &["Status=200"]);
    shows(&lab, &format!("ndnd fw route-add prefix=/lab face={tcp} cost=7"), &["409", "Cost=7"]);
    shows(&lab, &format!("ndnd fw route-add prefix=/other face={udp}"), &["udp4://127.0.0.1:7000"]);
    shows(&lab, "ndnd fw face-list", &[tcp]);
    shows(&lab, "ndnd fw route-list", &["/lab", "/other"]);
    shows(&lab, "ndnd fw fib-list", &["/lab", "cost=7"]);
    lab.fetch("@local");
    shows(&lab, "ndnd fw cs-info", &["nEntries"]);

    lab.run("ndnd fw strategy-set prefix=/lab strategy=/localhost/nfd/strategy/multicast");
    shows(&lab, "ndnd fw strategy-list", &["multicast"]);
    lab.run("ndnd fw strategy-unset prefix=/lab");
    fails_with(&mut lab.command("ndnd fw face-create remote=ws://127.0.0.1:7000"), "Status=406");

    lab.run(&format!("ndnd fw route-remove prefix=/other face={udp}"));
    lab.run(&format!("ndnd fw face-destroy face={tcp}"));
    assert_eq!(lab.status("@local")["routes"], serde_json::json!([]));
}

#[test]
#[ignore = "needs ndnd"]
fn put_publishes_through_an_ndnd_that_allows_localhop() {
    let (lab, _namespace) = isolated();
    lab.publish(LEN);
    make_registration_keys(&lab);
    let _ndnd = Peer::Ndnd.start(&lab);
    let _producer = lab.serve("ndnseal put file --connect udp://127.0.0.1 --register-key door.key");
    lab.fetch("@local");
}

#[test]
#[ignore = "needs ndnd"]
fn ndnd_certifies_our_key_and_we_follow_the_chain() {
    for (theirs, ours) in
        [("ed25519", "ed25519"), ("ecc secp256r1", "ecdsa-p256"), ("ed25519", "ml-dsa-b-44")]
    {
        let (lab, _namespace) = isolated();
        request(&lab, ours);
        fs::write(lab.path("ndnd.key"), lab.run(&format!("ndnd sec keygen /lab {theirs}")))
            .unwrap();
        let sign = |subject| {
            let mut command = lab.command("ndnd sec sign-cert ndnd.key");
            command.stdin(File::open(lab.path(subject)).unwrap());
            command
        };
        follow_chain(&lab, &lab.run_command(&mut sign("ndnd.key")), &mut sign("ours.cert"));
    }
}

#[test]
#[ignore = "needs ndnd"]
fn a_key_of_ndnd_is_imported_under_each_kind_of_issuer() {
    for (issuer, subject) in
        [("rsa 3072", "ed25519"), ("ecc secp384r1", "ecc secp256r1"), ("ecc secp521r1", "ed25519")]
    {
        let lab = Lab::new();
        fs::write(lab.path("root"), lab.run(&format!("ndnd sec keygen /lab {issuer}"))).unwrap();
        fs::write(lab.path("key"), lab.run(&format!("ndnd sec keygen /lab/a {subject}"))).unwrap();
        pipe(&lab, "root", "ndnd sec sign-cert root", "root.cert");
        pipe(&lab, "key", "ndnd sec sign-cert root", "issued");
        lab.run("ndnseal key import key --cert issued --out a");
        sign_and_verify(&lab, "", "root.cert");
    }
}
