//! Transfers between real processes, over links that lose, break and lie.

mod lab;

use std::io::{self, BufReader, Read, Write};
use std::net::{SocketAddr, UdpSocket};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::{fs, thread};

use lab::{Lab, NAME, address, read_frame};
use ndnseal_packet::{Component, Data, Interest, Name, Packet, types};

#[derive(Default)]
struct Tally {
    dropped: AtomicUsize,
    largest: AtomicUsize,
}

/// Relays datagrams between one client and `server`, and loses one in a hundred each way.
fn lossy_relay(server: &str) -> (String, Arc<Tally>) {
    let [front, back] = [(); 2].map(|()| Arc::new(UdpSocket::bind("127.0.0.1:0").unwrap()));
    let address = front.local_addr().unwrap().to_string();
    let (client, server) = (
        Arc::new(OnceLock::new()),
        Arc::new(OnceLock::from(server.parse::<SocketAddr>().unwrap())),
    );
    let tally = Arc::new(Tally::default());
    for (seed, from, sender, to, receiver) in
        [(1, &front, &client, &back, &server), (2, &back, &server, &front, &client)]
    {
        let (from, sender, to, receiver) =
            (from.clone(), sender.clone(), to.clone(), receiver.clone());
        let (tally, mut random, mut buffer) =
            (tally.clone(), fastrand::Rng::with_seed(seed), [0; 9000]);
        thread::spawn(move || {
            while let Ok((len, origin)) = from.recv_from(&mut buffer) {
                sender.get_or_init(|| origin);
                tally.largest.fetch_max(len, Relaxed);
                if random.u8(..100) == 0 {
                    tally.dropped.fetch_add(1, Relaxed);
                } else {
                    to.send_to(&buffer[..len], receiver.wait()).unwrap();
                }
            }
        });
    }
    (address, tally)
}

/// Stands at `socket` for the producer at `honest`, and flips a bit in each packet that it picks.
fn forge(socket: PathBuf, honest: PathBuf, picks: fn(&Data) -> bool) {
    let listener = UnixListener::bind(socket).unwrap();
    thread::spawn(move || -> io::Result<()> {
        let (mut victim, producer) = (listener.accept()?.0, UnixStream::connect(honest)?);
        let (mut interests, mut onward) = (victim.try_clone()?, producer.try_clone()?);
        thread::spawn(move || io::copy(&mut interests, &mut onward));
        let mut producer = BufReader::new(producer);
        loop {
            let (frame, mut wire) = (read_frame(&mut producer)?, Vec::new());
            frame.encode(&mut wire);
            if matches!(&frame.packet, Packet::Data(data) if picks(data)) {
                let middle = wire.len() / 2;
                wire[middle] ^= 1;
            }
            victim.write_all(&wire)?;
        }
    });
}

#[test]
fn a_file_crosses_two_forwarders_and_a_lossy_udp_link() {
    let lab = Lab::new();
    lab.publish(4 << 20);
    let (_far, ready) =
        lab.serve("ndnseal forward --listen @far --listen udp://127.0.0.1:0 --mtu 1420");
    let _producer = lab.serve("ndnseal put file --connect @far");
    let (relay, tally) = lossy_relay(address(&ready, "udp"));
    let _near =
        lab.serve(&format!("ndnseal forward --listen @near --route /lab=udp://{relay} --mtu 1420"));

    lab.fetch("@near");
    assert!(lab.status("@far")["counters"]["resent"].as_u64() > Some(10));
    assert!(tally.dropped.load(Relaxed) > 10);
    assert_eq!(tally.largest.load(Relaxed), 1420);
}

#[test]
fn a_fetch_outlives_its_producer_and_then_its_forwarder() {
    // The consumer writes to a pipe, and so cannot run more than its buffer ahead of this test.
    const STAGE: usize = 24 << 20;
    let lab = Lab::new();
    let content = lab.publish(2 * STAGE + 1);
    let forward = || lab.serve("ndnseal forward --listen @local --cache-size 0");
    let put = || lab.serve("ndnseal put file");
    let (forwarder, producer) = (forward(), put());
    let mut get = lab.command(&format!("ndnseal get {NAME} --trust lab.cert -o -"));
    let mut consumer = lab.spawn(get.stdout(Stdio::piped()));
    let mut output = consumer.0.stdout.take().unwrap();
    let satisfied = || lab.status("@local")["counters"]["satisfied"].as_u64().unwrap();
    let mut copy = vec![0; 1 + STAGE];

    output.read_exact(&mut copy[..1]).unwrap();
    drop(producer);
    let before = satisfied();
    let _producer = put();
    output.read_exact(&mut copy[1..]).unwrap();
    assert!(satisfied() > before, "the second producer was needed");

    drop(forwarder);
    let _forwarder = forward();
    output.read_to_end(&mut copy).unwrap();
    assert!(satisfied() > 0, "the second forwarder was needed");
    assert!(consumer.succeeds() && copy == content);
}

#[test]
fn a_verifying_cache_passes_a_forging_upstream_by_and_stores_no_forgery() {
    let segments: fn(&Data) -> bool = |data| data.content().len() == 8192;
    let manifests_too: fn(&Data) -> bool = |data| data.content().len() > 100;
    for picks in [segments, manifests_too] {
        let lab = Lab::new();
        lab.publish(2 << 20);
        let producer = lab.serve("ndnseal put file --listen @honest");
        forge(lab.path("forger"), lab.path("honest"), picks);
        let routes = "--route /lab=@forger,cost=1 --route /lab=@honest,cost=2";
        let _cache =
            lab.serve(&format!("ndnseal forward --listen @cache --trust lab.cert {routes}"));
        assert_eq!(lab.fetch("@cache")["segments_rejected"], 0);
        assert!(lab.status("@cache")["counters"]["forged"].as_u64() > Some(0));

        // With both upstreams gone, every packet must come from the cache.
        drop(producer);
        let get =
            format!("ndnseal get {NAME}/v=1 --trust lab.cert --connect @cache -o cached --json");
        let report: serde_json::Value = serde_json::from_slice(&lab.run(&get)).unwrap();
        assert_eq!(report["segments_rejected"], 0);
    }
}

#[test]
fn a_hundred_consumers_cost_the_producer_about_one_copy() {
    const SEGMENTS: u64 = 256;
    let lab = Lab::new();
    let content = lab.publish(SEGMENTS as usize * 8192);
    let _forwarder = lab.serve("ndnseal forward --listen @local");
    let _producer = lab.serve("ndnseal put file");
    let get =
        |i| lab.command(&format!("ndnseal get {NAME} --trust lab.cert -o copy{i} --timeout 100"));
    let consumers: Vec<_> = (0..100).map(|i| lab.spawn(get(i).stdout(Stdio::null()))).collect();
    for (i, mut consumer) in consumers.into_iter().enumerate() {
        assert!(consumer.succeeds() && fs::read(lab.path(&format!("copy{i}"))).unwrap() == content);
    }

    let status = lab.status("@local");
    let faces = status["faces"].as_array().unwrap();
    let producer = faces.iter().find(|face| face["id"] == status["routes"][0]["face"]).unwrap();
    let copies = producer["received"]["bytes"].as_f64().unwrap() / content.len() as f64;
    println!("the producer sent {copies:.3} times the file's size");
    // On a busy machine a stall makes the leading consumer ask for a whole window again.
    assert!((1.0..2.0).contains(&copies), "{copies}");
}

#[test]
fn a_producer_with_no_descriptor_for_a_client_says_so_instead_of_ready() {
    let lab = Lab::new();
    lab.publish(1000);
    let program = env!("CARGO_BIN_EXE_ndnseal");
    // Whatever the limit, a producer that says `ready` serves.
    let mut refusals = 0;
    for limit in 8.. {
        let script = format!("ulimit -n {limit}; exec \"$0\" put file --listen unix://$PWD/s");
        let mut put = lab.command("sh -c");
        put.args([&script, program]).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut producer = lab.spawn(&mut put);
        if producer.0.stdout.as_mut().unwrap().read_exact(&mut [0; 5]).is_ok() {
            lab.fetch("@s");
            break;
        }
        let message = io::read_to_string(producer.0.stderr.take().unwrap()).unwrap();
        refusals += usize::from(message.contains("ulimit -n"));
        assert!(limit < 200, "{message}");
    }
    assert!(refusals > 0);
}

#[test]
fn the_newer_of_two_producers_is_found_and_its_cache_outlives_them() {
    for trust in ["", "--trust lab.cert"] {
        let lab = Lab::new();
        let mut content = lab.publish(2 << 20);
        let _forwarder = lab.serve(&format!("ndnseal forward --listen @local {trust}"));
        for file in ["file", "file.seal"] {
            fs::rename(lab.path(file), lab.path(&file.replace("file", "old"))).unwrap();
        }
        content.reverse();
        fs::write(lab.path("file"), content).unwrap();
        lab.run(&format!("ndnseal sign file --name {NAME} --key lab.key --version 2"));
        let producers = [lab.serve("ndnseal put old"), lab.serve("ndnseal put file")];

        lab.fetch("@local");
        let status = lab.status("@local");
        let asked = status["faces"][0]["sent"]["interests"].as_u64().unwrap();
        assert!(asked < 128, "the older producer was asked {asked} times");
        drop(producers);
        lab.fetch("@local --allow-stale");
    }
}

#[test]
fn forty_producers_with_one_issued_key_can_register() {
    let lab = Lab::new();
    lab.publish(1000);
    lab.run("ndnseal key new /lab/site --out site --issuer lab.key");
    let _forwarder = lab.serve("ndnseal forward --listen @local");
    let put = |i| lab.serve(&format!("ndnseal put file --name /lab/site/{i} --key site.key"));
    let _producers: Vec<_> = (0..40).map(put).collect();
    lab.run("ndnseal get /lab/site/39 --trust lab.cert -o copy");
}

#[test]
fn producers_answer_full_names_whatever_the_hint() {
    let lab = Lab::new();
    lab.publish(20_000);
    lab.run("ndnseal repo add file --repo repo");
    for server in ["put file", "serve repo"] {
        let _server = lab.serve(&format!("ndnseal {server} --listen @local"));
        let hint: [Name; 1] = ["/elsewhere".parse().unwrap()];
        let ask = |interest: Interest| lab.ask("local", &interest.with_forwarding_hint(&hint));
        for suffix in ["v=1/seg=1", "32=root/v=1/seg=0", "32=metadata"] {
            let prefix = format!("{NAME}/{suffix}").parse().unwrap();
            let answer = ask(Interest::builder(prefix).can_be_prefix().build());
            let Packet::Data(data) = &answer else { panic!("{answer:?}") };
            let by_digest = |digest: [u8; 32]| {
                let digest = Component::new(types::IMPLICIT_DIGEST, &digest).unwrap();
                ask(Interest::builder(data.name().with(digest)).build())
            };
            assert_eq!(by_digest(data.implicit_digest()), answer, "{server}: {suffix}");
            assert!(matches!(by_digest([0; 32]), Packet::Nack(..)));
        }
    }
}

#[test]
#[ignore = "needs a network namespace"]
fn udp_crosses_narrow_links_in_both_ip_versions() {
    for (mtu, host) in [(1420, "[::1]"), (1280, "[::1]"), (1420, "127.0.0.1"), (576, "127.0.0.1")] {
        let (lab, _namespace) = crate::lab::isolated();
        lab.run(&format!("ip link set lo mtu {mtu}"));
        lab.publish(300_000);
        let _producer = lab.serve(&format!("ndnseal put file --listen udp://{host}"));
        lab.fetch(&format!("udp://{host}"));
    }
}

#[test]
fn a_hub_routes_to_a_remote_producer_only_while_its_key_is_certified() {
    let lab = Lab::new();
    lab.publish(50_000);
    lab.run("ndnseal key new /lab --out hub");
    lab.run(&format!("ndnseal key new {NAME} --out door --issuer hub.key"));
    lab.run(&format!("ndnseal key new {NAME} --out spare --issuer hub.key"));
    lab.run(&format!("ndnseal key new {NAME} --out stranger"));
    lab.run("ndnseal cert revoke spare.cert --issuer hub.key --list revoked");
    let trust = "--register-trust hub.cert --revoked revoked";
    let (_hub, ready) =
        lab.serve(&format!("ndnseal forward --listen @hub --listen udp://127.0.0.1:0 {trust}"));
    let put = format!("ndnseal put file --connect udp://{} --register-key", address(&ready, "udp"));
    let is_refused = |key: &str| {
        let output = lab.command(&format!("{put} {key}")).output().unwrap();
        output.status.code() == Some(4) && String::from_utf8_lossy(&output.stderr).contains("403")
    };
    assert!(is_refused("stranger.key") && is_refused("spare.key"));
    // The publisher's own key is trusted by consumers, and not by the hub.
    assert!(is_refused("lab.key"));

    let _producer = lab.serve(&format!("{put} door.key"));
    lab.fetch("@hub");
    lab.run("ndnseal cert revoke door.cert --issuer hub.key --list revoked");
    lab::eventually("the route is gone", || {
        lab.status("@hub")["routes"].as_array().unwrap().is_empty().then_some(())
    });
}
