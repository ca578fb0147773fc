//! A real forwarder, pushed past each of its limits under a memory cap. Linux only.
//!
//!     cargo test --release -p ndnseal --test limits -- --ignored --nocapture --test-threads 1
//!
//! Each test requires that the excess is refused and that another client is still served, and
//! prints the forwarder's peak memory. The cap is set with `prlimit`.

mod lab;

use std::io::{self, BufReader, BufWriter, Read, Write};
use std::net::UdpSocket;
use std::os::unix::net::UnixStream;
use std::time::Duration;
use std::{fs, thread};

use lab::{Lab, NAME, PATIENCE, Process, address, eventually, read_frame};
use ndnseal_forwarder::management::register_command;
use ndnseal_packet::{Data, Interest, LpPacket, NackReason, Name, Packet};

/// Above the sum of the default content store, PIT and send queues. Allocation past it aborts.
const MEMORY_CAP: usize = 256 << 20;

struct Trial {
    forwarder: Process,
    udp: String,
    _producer: Process,
    lab: Lab,
}

impl Trial {
    fn new(descriptors: usize) -> Self {
        let lab = Lab::new();
        lab.publish(16 << 20);
        let limits = format!("prlimit --data={MEMORY_CAP} --nofile={descriptors}");
        let forward =
            "ndnseal forward --listen @local --listen udp://127.0.0.1:0 --log-level error";
        let (forwarder, ready) = lab.serve(&format!("{limits} {forward}"));
        let (udp, (_producer, _)) = (address(&ready, "udp").into(), lab.serve("ndnseal put file"));
        Self { forwarder, udp, _producer, lab }
    }

    fn connect(&self) -> UnixStream {
        let socket = UnixStream::connect(self.lab.path("local")).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket
    }

    fn register(&self, prefix: &Name) -> UnixStream {
        let mut socket = self.connect();
        socket.write_all(interest(register_command(prefix)).wire()).unwrap();
        read_frame(&mut socket).unwrap();
        socket
    }

    /// Starts a producer of endless full packets, and gives its prefix.
    fn serve_bulk(&self) -> Name {
        let prefix: Name = "/bulk".parse().unwrap();
        let mut producer = self.register(&prefix);
        let mut interests = BufReader::new(producer.try_clone().unwrap());
        thread::spawn(move || {
            while let Ok(Packet::Interest(interest)) =
                read_frame(&mut interests).map(|frame| frame.packet)
            {
                let data = Data::builder(interest.name().clone()).content(&[0; 8600]).digest();
                let _ = producer.write_all(data.wire());
            }
        });
        prefix
    }

    fn counter(&self, name: &str) -> u64 {
        self.lab.status("@local")["counters"][name].as_u64().unwrap()
    }

    fn finish(self, what: &str) {
        self.lab.fetch("@local");
        let status = fs::read_to_string(format!("/proc/{}/status", self.forwarder.0.id())).unwrap();
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        let kib: u64 = peak.trim_end_matches("kB").trim().parse().unwrap();
        println!("{what}: peak {} MiB", kib >> 10);
    }
}

fn interest(name: Name) -> Interest {
    Interest::builder(name).nonce(fastrand::u32(..)).lifetime(Duration::from_secs(600)).build()
}

fn discard(mut socket: UnixStream) {
    thread::spawn(move || io::copy(&mut socket, &mut io::sink()));
}

fn send_all(socket: &UnixStream, names: impl Iterator<Item = Name>) -> io::Result<()> {
    let mut writer = BufWriter::new(socket);
    names.into_iter().try_for_each(|name| writer.write_all(interest(name).wire()))?;
    writer.flush()
}

fn allow_many_descriptors() {
    let raise = format!("prlimit --pid {} --nofile=8192", std::process::id());
    Lab::new().run(&raise);
}

#[test]
#[ignore = "floods a real process"]
fn an_interest_flood_is_nacked() {
    for (padding, count) in [(1, 500_000), (8000, 20_000)] {
        let trial = Trial::new(1024);
        let prefix: Name = format!("/void/{}", "x".repeat(padding)).parse().unwrap();
        discard(trial.register(&prefix.prefix(1)));
        let flooders = [0, 1, 2, 3].map(|version| {
            let (socket, prefix) = (trial.connect(), prefix.with_version(version));
            let mut replies = socket.try_clone().unwrap();
            send_all(&socket, (0..count).map(|segment| prefix.with_segment(segment))).unwrap();
            let first = read_frame(&mut replies).unwrap().packet;
            assert!(matches!(first, Packet::Nack(_, NackReason::CONGESTION)));
            discard(replies);
            socket
        });
        trial.finish(&format!(
            "{} Interests with {padding}-byte padding",
            flooders.len() as u64 * count
        ));
    }
}

#[test]
#[ignore = "floods a real process"]
fn endless_fragments_from_endless_peers_are_forgotten() {
    allow_many_descriptors();
    let trial = Trial::new(1024);
    let peers: Vec<_> = (0..2500).map(|_| UdpSocket::bind("127.0.0.1:0").unwrap()).collect();
    let mut fragment = LpPacket::default();
    (fragment.fragment_of, fragment.fragment) = (Some((0, 128)), vec![6; 8700].into());
    for sequence in 0..80 {
        let mut wire = Vec::new();
        fragment.sequence = Some(sequence << 8);
        // A peer that asks for Acks is waited for the longest.
        fragment.tx_sequence = Some(sequence);
        fragment.put_headers(&mut wire);
        wire.extend_from_slice(&fragment.fragment);
        for peer in &peers {
            peer.send_to(&wire, &trial.udp).unwrap();
        }
    }
    assert!(trial.counter("faces_refused") > 0);
    trial.finish("200,000 first fragments from 2,500 UDP peers");
}

#[test]
#[ignore = "floods a real process"]
fn idle_connections_past_the_limit_are_closed() {
    allow_many_descriptors();
    let trial = Trial::new(8192);
    let mut idle: Vec<_> = (0..5000).map(|_| trial.connect()).collect();
    assert_eq!(idle[4999].read(&mut [0]).unwrap(), 0);
    idle.truncate(4000);
    eventually("there is room", || {
        trial.lab.command("ndnseal status").output().unwrap().status.success().then_some(())
    });
    // Each leaves most of a packet unfinished, the most that an idle connection can cost.
    let data = Data::builder(NAME.parse().unwrap()).content(&[0; 8700]).digest();
    idle.iter_mut().for_each(|socket| socket.write_all(&data.wire()[..8700]).unwrap());
    trial.finish("5,000 connections, of which 4,000 stay with a packet unfinished");
}

#[test]
#[ignore = "floods a real process"]
fn with_no_descriptor_left_new_clients_are_closed_and_old_ones_served() {
    let trial = Trial::new(64);
    let mut clients: Vec<_> = (0..200).map(|_| trial.connect()).collect();
    assert_eq!(clients[199].read(&mut [0]).unwrap(), 0);
    let segment = NAME.parse::<Name>().unwrap().with_version(1).with_segment(0);
    clients[0].write_all(interest(segment).wire()).unwrap();
    assert!(matches!(read_frame(&mut clients[0]).unwrap().packet, Packet::Data(_)));
    clients.clear();
    eventually("there is room", || {
        trial.lab.command("ndnseal status").output().unwrap().status.success().then_some(())
    });
    trial.finish("200 connections with 64 descriptors");
}

#[test]
#[ignore = "floods a real process"]
fn peers_that_never_read_are_closed_when_they_fill_the_queues() {
    let trial = Trial::new(1024);
    let prefix = trial.serve_bulk();
    let stalled: Vec<_> = (0..20).map(|_| trial.connect()).collect();
    for (version, socket) in (0..).zip(&stalled) {
        send_all(
            socket,
            (0..3000).map(|segment| prefix.with_version(version).with_segment(segment)),
        )
        .unwrap();
        eventually("all is answered", || {
            (trial.lab.status("@local")["pit"]["entries"] == 0).then_some(())
        });
    }
    assert!(trial.counter("congested") > 0);
    eventually("one is closed", || {
        (trial.lab.status("@local")["faces"].as_array().unwrap().len() < stalled.len() + 3)
            .then_some(())
    });
    trial.finish("20 peers that ask for 26 MB each and never read");
}

#[test]
#[ignore = "floods a real process"]
fn data_that_udp_peers_never_acknowledge_is_given_up() {
    let trial = Trial::new(1024);
    let prefix = trial.serve_bulk();
    let peers: Vec<_> = (0..200).map(|_| UdpSocket::bind("127.0.0.1:0").unwrap()).collect();
    for (version, peer) in (0..).zip(&peers) {
        for segment in 0..200 {
            let mut packet = LpPacket::default();
            packet.tx_sequence = Some(segment);
            packet.fragment =
                interest(prefix.with_version(version).with_segment(segment)).wire().clone();
            let mut wire = Vec::new();
            packet.encode(&mut wire);
            peer.send_to(&wire, &trial.udp).unwrap();
        }
        eventually("all is answered", || {
            (trial.lab.status("@local")["pit"]["entries"] == 0).then_some(())
        });
    }
    assert!(trial.counter("satisfied") * 8600 > MEMORY_CAP as u64);
    assert_eq!(trial.counter("resent"), 0);
    trial.finish("200 UDP peers that ask for 1.7 MB each and never acknowledge");
}
