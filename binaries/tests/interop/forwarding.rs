//! Transfers that must work with either stock forwarder.

use std::fs::File;
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::thread;
use std::time::Duration;

use ndnseal_packet::{Interest, Packet};

use crate::lab::{Lab, NAME, eventually, isolated, log_lines};
use crate::peers::Peer;

/// Not a whole number of segments, ours or theirs.
pub(crate) const FILE_LEN: usize = (8 << 20) + 1234;

fn stock_consumers_fetch(lab: &Lab, consumers: &[&str], name: &str, content: &[u8]) {
    for consumer in consumers {
        assert!(lab.run(&format!("{consumer} {name}")) == content, "{consumer} {name}");
    }
}

pub(crate) fn our_publication_crosses(peer: Peer, consumers: &[&str]) {
    let (lab, _namespace) = isolated();
    let content = lab.publish(FILE_LEN);
    let _peer = peer.start(&lab);
    let _producer = lab.serve("ndnseal put file");
    lab.fetch("@local");
    stock_consumers_fetch(&lab, consumers, NAME, &content);
    lab.fetch("tcp://127.0.0.1");
    lab.fetch("udp://127.0.0.1");
}

/// Compressed runs cross the peer, and its cache answers a second consumer.
pub(crate) fn compressed_runs_cross_and_are_cached_by(peer: Peer, consumers: &[&str]) {
    let (lab, _namespace) = isolated();
    let content = log_lines(3 << 20);
    std::fs::write(lab.path("file"), &content).unwrap();
    lab.run("ndnseal key new /lab --out lab");
    let uri = "tcp4://127.0.0.1:6364";
    let put = format!("ndnseal put file --name {NAME} --key lab.key --listen @ours --listen {uri}");
    let _ours = lab.serve(&put);
    let _peer = peer.start(&lab);
    peer.add_route(&lab, uri);
    let upstream = || {
        let faces = lab.status("@ours")["faces"].as_array().unwrap().clone();
        let to_peer = faces.iter().filter(|face| face["uri"].as_str().unwrap().starts_with("tcp"));
        to_peer.map(|face| face["sent"]["bytes"].as_u64().unwrap()).sum::<u64>()
    };
    let mut first = None;
    for uri in ["@local", "udp://127.0.0.1", "tcp://127.0.0.1"] {
        // At this rate a run is worth waiting for, however busy the machine is.
        let report = lab.fetch(&format!("{uri} --limit-rate 500K"));
        assert!(report["bytes_received"].as_u64().unwrap() < 700_000, "{uri}: {report}");
        let first = *first.get_or_insert_with(upstream);
        assert!(first > 200_000 && upstream() < first + 30_000, "{uri}: {first}, {}", upstream());
    }
    stock_consumers_fetch(&lab, consumers, NAME, &content);
}

pub(crate) fn our_producer_registers_again_after_a_restart_of(peer: Peer) {
    let (lab, _namespace) = isolated();
    lab.publish(100_000);
    let first = peer.start(&lab);
    let _producer = lab.serve("ndnseal put file");
    drop(first);
    let _second = peer.start(&lab);
    lab.fetch("@local");
}

pub(crate) fn our_forwarder_joins(producer: &str, consumers: &[&str]) {
    let (lab, _namespace) = isolated();
    let content = lab.publish(FILE_LEN);
    let _forwarder = lab.serve("ndnseal forward --listen @local");
    let mut command = lab.command(&format!("{producer} /stock/file"));
    let _producer = lab.spawn(command.stdin(File::open(lab.path("file")).unwrap()));
    eventually("the prefix is registered", || lab.status("@local")["routes"].get(0).map(drop));
    stock_consumers_fetch(&lab, consumers, "/stock/file", &content);
}

pub(crate) fn our_forwarder_fetches_from(peer: Peer) {
    let (lab, _namespace) = isolated();
    lab.publish(FILE_LEN);
    let _peer = peer.start(&lab);
    let _producer = lab.serve("ndnseal put file");
    for scheme in ["tcp", "udp"] {
        let route = format!("--route /lab={scheme}://127.0.0.1");
        let _ours = lab.serve(&format!("ndnseal forward --listen @ours --trust lab.cert {route}"));
        lab.fetch("@ours");
        assert_eq!(lab.status("@ours")["counters"]["malformed"], 0, "{scheme}");
    }
}

pub(crate) fn our_forwarder_serves_and_nacks(peer: Peer) {
    for scheme in ["tcp4", "udp4"] {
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
        let absent = Interest::builder("/lab/absent".parse().unwrap()).build().with_nonce(1);
        let mut consumer = UnixStream::connect(lab.path("local")).unwrap();
        consumer.write_all(absent.wire()).unwrap();
        eventually("we have sent a Nack", || (no_route() > before).then_some(()));
        thread::sleep(Duration::from_millis(500));
        assert_eq!(no_route() - before, 1, "{scheme}: the Nack must not come back");

        let metadata = Interest::builder(format!("{NAME}/32=metadata").parse().unwrap());
        let metadata = metadata.can_be_prefix().must_be_fresh().build().with_nonce(2);
        assert!(matches!(lab.ask("local", &metadata), Packet::Data(_)));
    }
}

/// A peer that never acknowledges gets no second copy, even when much is lost.
pub(crate) fn nothing_is_resent_to(peer: Peer) {
    let (lab, _namespace) = isolated();
    lab.publish(1 << 20);
    congest(&lab);
    let uri = "udp4://127.0.0.1:6364";
    let _ours = lab.serve(&format!("ndnseal put file --listen @ours --listen {uri}"));
    let _peer = peer.start(&lab);
    peer.add_route(&lab, uri);
    lab.fetch("@local");
    assert_eq!(lab.status("@ours")["counters"]["resent"], 0);
}

/// Has the namespace's loopback drop what overflows a queue of 20 Mbit/s, with Ethernet's MTU.
pub(crate) fn congest(lab: &Lab) {
    lab.run("ip link set lo mtu 1500");
    lab.run("tc qdisc add dev lo root tbf rate 20mbit burst 20kb limit 40kb");
}
