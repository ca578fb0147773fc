//! Against real NFD, ndn-tools and ndnd, found on PATH. Linux only.
//!
//!     cargo test -p ndnseal --test interop -- --ignored
//!
//! Both forwarders listen on every address, so each test runs in a network namespace of its own,
//! which has only a loopback interface. That takes `unshare`, `nsenter` and `ip`.

mod lab;
mod peers;

use std::fs::{self, File};
use std::process::Command;
use std::thread;
use std::time::Duration;

use lab::{Lab, NAME, eventually, isolated};
use peers::Peer;

/// Not a whole number of segments, ours or theirs.
const FILE_LEN: usize = (8 << 20) + 1234;

fn stock_consumers_fetch(lab: &Lab, name: &str, content: &[u8]) {
    // After a needless retransmission, ndnget may write the whole file and then never exit.
    for consumer in ["ndnget --quiet --min-rto 3000", "ndnd cat"] {
        assert!(lab.run(&format!("{consumer} {name}")) == content, "{consumer} {name}");
    }
}

#[test]
#[ignore = "needs NFD, ndn-tools and ndnd"]
fn our_publication_crosses_each_peer_to_our_consumer_and_to_stock_ones() {
    for peer in [Peer::Nfd, Peer::Ndnd] {
        let (lab, _namespace) = isolated();
        let content = lab.publish(FILE_LEN);
        let _peer = peer.start(&lab);
        let _producer = lab.serve("ndnseal put file");
        lab.fetch("@local");
        stock_consumers_fetch(&lab, NAME, &content);
        lab.fetch("tcp://127.0.0.1");
        lab.fetch("udp://127.0.0.1");
    }
}

#[test]
#[ignore = "needs NFD and ndnd"]
fn our_producer_registers_again_when_a_peer_restarts() {
    for peer in [Peer::Nfd, Peer::Ndnd] {
        let (lab, _namespace) = isolated();
        lab.publish(100_000);
        let first = peer.start(&lab);
        let _producer = lab.serve("ndnseal put file");
        drop(first);
        let _second = peer.start(&lab);
        lab.fetch("@local");
    }
}

#[test]
#[ignore = "needs ndn-tools and ndnd"]
fn stock_producers_and_consumers_meet_through_our_forwarder() {
    for producer in ["ndnserve --quiet", "ndnd put"] {
        let (lab, _namespace) = isolated();
        let content = lab.publish(FILE_LEN);
        let _forwarder = lab.serve("ndnseal forward --listen @local");
        let mut command = lab.command(&format!("{producer} /stock/file"));
        let _producer = lab.spawn(command.stdin(File::open(lab.path("file")).unwrap()));
        eventually("the prefix is registered", || lab.status("@local")["routes"].get(0).map(drop));
        stock_consumers_fetch(&lab, "/stock/file", &content);
    }
}

#[test]
#[ignore = "needs NFD and ndnd"]
fn our_forwarder_fetches_from_each_peer_over_tcp_and_udp() {
    for peer in [Peer::Nfd, Peer::Ndnd] {
        let (lab, _namespace) = isolated();
        lab.publish(FILE_LEN);
        let _peer = peer.start(&lab);
        let _producer = lab.serve("ndnseal put file");
        for scheme in ["tcp", "udp"] {
            let route = format!("--route /lab={scheme}://127.0.0.1");
            let _ours =
                lab.serve(&format!("ndnseal forward --listen @ours --trust lab.cert {route}"));
            lab.fetch("@ours");
            assert_eq!(lab.status("@ours")["counters"]["malformed"], 0, "{peer:?} {scheme}");
        }
    }
}

#[test]
#[ignore = "needs NFD, ndn-tools and ndnd"]
fn each_peer_fetches_from_our_forwarder_over_tcp_and_udp_and_lives_with_its_nacks() {
    for (peer, scheme) in
        [Peer::Nfd, Peer::Ndnd].into_iter().flat_map(|peer| [(peer, "tcp4"), (peer, "udp4")])
    {
        let (lab, _namespace) = isolated();
        lab.publish(FILE_LEN);
        let uri = format!("{scheme}://127.0.0.1:6364");
        let _ours = lab.serve(&format!("ndnseal forward --listen @ours --listen {uri}"));
        let _producer = lab.serve("ndnseal put file --connect @ours");
        let _peer = peer.start(&lab);
        peer.add_route(&lab, &uri);
        lab.fetch("@local");

        let no_route = || lab.status("@ours")["counters"]["no_route"].as_u64().unwrap();
        let before = no_route();
        assert!(
            !lab.command("ndnpeek --timeout 500 /lab/absent").output().unwrap().status.success()
        );
        assert_eq!(no_route() - before, 1, "{peer:?} {scheme}: the Nack must not come back");
        lab.run(&format!("ndnpeek --prefix --fresh {NAME}/32=metadata"));
    }
}

/// The bytes that NFD has sent to `uri`, link headers and resends included.
fn nfd_bytes_out(lab: &Lab, uri: &str) -> u64 {
    let face = String::from_utf8(lab.run(&format!("nfdc face list remote {uri}"))).unwrap();
    let (counters, _) = face.split_once("B}}").unwrap();
    counters.rsplit(' ').next().unwrap().parse().unwrap()
}

/// Has the namespace's loopback drop what overflows a queue of 20 Mbit/s, with Ethernet's MTU.
fn congest(lab: &Lab) {
    lab.run("ip link set lo mtu 1500");
    lab.run("tc qdisc add dev lo root tbf rate 20mbit burst 20kb limit 40kb");
}

#[test]
#[ignore = "needs NFD and tc"]
fn nfd_with_reliability_on_gets_our_repairs() {
    let (lab, _namespace) = isolated();
    lab.publish(FILE_LEN);
    congest(&lab);
    let uri = "udp4://127.0.0.1:6364";
    let _ours = lab.serve(&format!("ndnseal put file --listen @ours --listen {uri}"));
    let _peer = Peer::Nfd.start(&lab);
    lab.run(&format!("nfdc face create {uri} reliability on"));
    lab.run(&format!("nfdc route add /lab {uri}"));
    lab.fetch("@local");

    let status = lab.status("@ours");
    assert!(status["counters"]["resent"].as_u64() > Some(0));
    assert_eq!(status["counters"]["malformed"], 0);
}

#[test]
#[ignore = "needs NFD"]
fn nfd_with_reliability_on_takes_our_acks_and_sends_nothing_twice() {
    const LEN: usize = 400_000;
    let (lab, _namespace) = isolated();
    lab.publish(LEN);
    let _peer = Peer::Nfd.start(&lab);
    let _producer = lab.serve("ndnseal put file");
    let _ours = lab.serve("ndnseal forward --listen @ours --route /lab=udp://127.0.0.1");
    let (id, uri) = eventually("NFD has a face for us", || {
        let faces = String::from_utf8(lab.run("nfdc face list scheme udp4")).unwrap();
        let mut values = faces.split(' ').filter_map(|field| field.split_once('='));
        Some((values.next()?.1.to_owned(), values.next()?.1.to_owned()))
    });
    lab.run(&format!("nfdc face create {uri} reliability on mtu 1400"));
    lab.fetch("@ours");

    // Without Acks, NFD would by now have sent three more copies.
    thread::sleep(Duration::from_secs(4));
    let sent = nfd_bytes_out(&lab, &uri);
    assert!((LEN as u64..2 * LEN as u64).contains(&sent), "{sent}");
    let face = String::from_utf8(lab.run(&format!("nfdc face show {id}"))).unwrap();
    assert!(face.contains("lp-reliability"), "{face}");
}

#[test]
#[ignore = "needs NFD, ndnd and tc"]
fn peers_that_never_acknowledge_get_no_second_copy_even_when_much_is_lost() {
    for peer in [Peer::Nfd, Peer::Ndnd] {
        let (lab, _namespace) = isolated();
        lab.publish(1 << 20);
        congest(&lab);
        let uri = "udp4://127.0.0.1:6364";
        let _ours = lab.serve(&format!("ndnseal put file --listen @ours --listen {uri}"));
        let _peer = peer.start(&lab);
        peer.add_route(&lab, uri);
        lab.fetch("@local");
        assert_eq!(lab.status("@ours")["counters"]["resent"], 0, "{peer:?}");
    }
}

/// Makes the key `ours.key` of `/lab/ours`, and `request`: its certificate as bare base64, which is
/// the only form that ndnsec reads.
fn request(lab: &Lab, algorithm: &str) {
    lab.run(&format!("ndnseal key new /lab/ours --alg {algorithm} --out ours"));
    let strip = lab.run("sed -e 1,/^-----BEGIN/d -e /^-----END/,$d ours.cert");
    fs::write(lab.path("request"), strip).unwrap();
}

/// Has `issue` certify our key, then signs with that certificate and verifies up to `anchor`.
fn follow_chain(lab: &Lab, anchor: &[u8], issue: &mut Command) {
    fs::write(lab.path("anchor.cert"), anchor).unwrap();
    fs::write(lab.path("ours.cert"), lab.run_command(issue)).unwrap();
    fs::write(lab.path("file"), "content").unwrap();
    // ndnsec's certificates start to be valid a second after they are made.
    eventually("the certificate is valid", || {
        let sign = lab.command("ndnseal sign file --name /lab/ours/file --key ours.key").output();
        sign.unwrap().status.success().then_some(())
    });
    lab.run("ndnseal verify file --trust anchor.cert");
}

#[test]
#[ignore = "needs ndnsec"]
fn ndnsec_certifies_our_key_and_we_follow_the_chain() {
    for algorithm in ["ecdsa-p256", "ed25519"] {
        let (lab, _namespace) = isolated();
        request(&lab, algorithm);
        lab.run("ndnsec key-gen /lab");
        let anchor = lab.run("ndnsec cert-dump --identity /lab");
        follow_chain(&lab, &anchor, &mut lab.command("ndnsec cert-gen --sign-id /lab request"));
    }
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
#[ignore = "needs ndnsec"]
fn we_certify_a_key_of_ndnsec_and_it_installs_the_certificate() {
    let (lab, _namespace) = isolated();
    lab.run("ndnseal key new /lab --alg ecdsa-p256 --out lab");
    fs::write(lab.path("request"), lab.run("ndnsec key-gen /lab/theirs")).unwrap();
    lab.run("ndnseal cert issue request --issuer lab.key --out issued.cert");
    let issued = lab.run("sed -e 1,/^-----BEGIN/d -e /^-----END/,$d issued.cert");
    fs::write(lab.path("issued"), &issued).unwrap();
    lab.run("ndnsec cert-install issued");
    assert_eq!(lab.run("ndnsec cert-dump --identity /lab/theirs"), issued);
}
