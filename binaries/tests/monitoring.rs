//! What a running server shows of itself: the packet log, captures, metrics and `status --watch`.

mod lab;

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::Stdio;

use lab::{Lab, NAME, Process, address, eventually};
use ndnseal_packet::{Bytes, Frame, Interest, Packet};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

/// Starts a forwarder at `@local` that logs to the file `log`.
fn forward(lab: &Lab, options: &str) -> Process {
    let mut command = lab.command(&format!("ndnseal forward --listen @local {options}"));
    command.stdout(Stdio::piped()).stderr(File::create(lab.path("log")).unwrap());
    let mut forwarder = lab.spawn(&mut command);
    let ready = BufReader::new(forwarder.0.stdout.as_mut().unwrap()).lines().next();
    assert!(ready.is_some(), "{}", log(lab));
    forwarder
}

fn log(lab: &Lab) -> String {
    fs::read_to_string(lab.path("log")).unwrap()
}

fn stop(mut process: Process) {
    kill_process(Pid::from_child(&process.0), Signal::TERM).unwrap();
    assert!(process.succeeds());
}

fn interest(uri: &str) -> Interest {
    Interest::builder(uri.parse().unwrap()).nonce(0xabc).build()
}

/// The Ethernet header and the frame of each record.
fn records(lab: &Lab) -> Vec<(Bytes, Frame)> {
    let mut rest = Bytes::from(fs::read(lab.path("pcap")).unwrap()).split_off(24);
    let mut records = Vec::new();
    while !rest.is_empty() {
        let len = u32::from_le_bytes(rest.split_to(16)[8..12].try_into().unwrap());
        let mut record = rest.split_to(len as usize);
        records.push((record.split_to(14), Frame::decode(record).unwrap().unwrap()));
    }
    records
}

fn http(address: &str, request: &str) -> String {
    let mut stream = TcpStream::connect(address).unwrap();
    stream.write_all(request.as_bytes()).unwrap();
    io::read_to_string(stream).unwrap()
}

fn metrics_address(ready: &str) -> &str {
    address(ready, "http").strip_suffix("/metrics").unwrap()
}

fn scrape(ready: &str) -> HashMap<String, u64> {
    let answer = http(metrics_address(ready), "GET /metrics HTTP/1.1\r\nHost: test\r\n\r\n");
    let (head, page) = answer.split_once("\r\n\r\n").unwrap();
    assert!(head.starts_with("HTTP/1.1 200") && head.contains(&format!(": {}\r", page.len())));
    let mut samples = HashMap::new();
    for line in page.lines().filter(|line| !line.starts_with('#')) {
        let (series, value) = line.rsplit_once(' ').unwrap();
        assert_eq!(samples.insert(series.into(), value.parse().unwrap()), None, "{series}");
    }
    samples
}

#[test]
fn the_trace_level_logs_each_packet_on_a_line_and_debug_logs_none() {
    let lab = Lab::new();
    for (level, expected) in [("debug", 0), ("trace", 1)] {
        let forwarder = forward(&lab, &format!("--log-level {level}"));
        lab.ask("local", &interest("/a%0A%1B").with_forwarding_hint(&["/b".parse().unwrap()]));
        stop(forwarder);
        for line in [
            "in face=256 interest /a%0A%1B nonce=00000abc lifetime=4000ms hint=/b\n",
            "out face=256 nack /a%0A%1B nonce=00000abc reason=NoRoute\n",
        ] {
            assert_eq!(log(&lab).matches(line).count(), expected, "{}", log(&lab));
        }
    }
}

#[test]
fn a_capture_holds_each_packet_with_its_face_and_is_never_overwritten() {
    let lab = Lab::new();
    stop(forward(&lab, "--capture pcap"));
    let forwarder = forward(&lab, "--capture pcap");
    let nack = lab.ask("local", &interest("/a"));
    stop(forwarder);
    let header = |text: &str| Bytes::from(hex::decode(text.replace(' ', "")).unwrap());
    let expected = [
        (header("020000000000 020000000256 8624"), interest("/a").into()),
        (header("020000000256 020000000000 8624"), nack.into()),
    ];
    assert_eq!(records(&lab), expected);

    let again = lab.command("ndnseal forward --listen @local --capture pcap").output().unwrap();
    assert!(String::from_utf8(again.stderr).unwrap().contains("it exists"));
    assert_eq!(records(&lab), expected);
}

#[test]
fn a_full_capture_ends_on_a_whole_packet_and_forwarding_goes_on() {
    let lab = Lab::new();
    lab.publish(200_000);
    let forwarder = forward(&lab, "--capture pcap --capture-size 64K");
    let _producer = lab.serve("ndnseal put file");
    lab.fetch("@local");
    stop(forwarder);
    assert!((55_000..=65_536).contains(&fs::metadata(lab.path("pcap")).unwrap().len()));
    assert!(records(&lab).len() > 10);
    assert_eq!(log(&lab).matches("capture ended").count(), 1);
}

#[test]
fn the_forwarders_metrics_agree_with_its_status() {
    let lab = Lab::new();
    lab.publish(200_000);
    let (_forwarder, ready) = lab.serve("ndnseal forward --listen @local --metrics 127.0.0.1:0");
    let _producer = lab.serve("ndnseal put file");
    lab.fetch("@local");
    lab.fetch("@local");
    let status = lab.status("@local");
    let samples = scrape(&ready);
    assert!(samples["ndnseal_forwarder_cache_hits_total"] >= 25);
    assert_eq!(status["counters"]["cache_hits"], samples["ndnseal_forwarder_cache_hits_total"]);
    assert_eq!(status["cache"]["bytes"], samples[r#"ndnseal_table_bytes{table="cache"}"#]);
    assert!(samples[r#"ndnseal_face_bytes_total{face="256",direction="in"}"#] > 200_000);
    let sent = samples[r#"ndnseal_forwarder_bytes_total{direction="out"}"#];
    assert!(sent > 400_000, "the consumers' faces count, though they have closed");
}

#[test]
fn idle_connections_and_bad_requests_keep_no_scraper_out() {
    let lab = Lab::new();
    let (_forwarder, ready) = lab.serve("ndnseal forward --listen @local --metrics 127.0.0.1:0");
    let address = metrics_address(&ready);
    let _idle: Vec<_> = (0..80).map(|_| TcpStream::connect(address).unwrap()).collect();
    for (request, status) in [
        ("GET / HTTP/1.1\r\n\r\n", "404"),
        ("POST /metrics HTTP/1.1\r\n\r\n", "405"),
        ("\x16\x03\x01", "400"),
        (&format!("GET /{}", "a".repeat(9000)), "431"),
    ] {
        assert!(http(address, request).starts_with(&format!("HTTP/1.1 {status}")));
    }
    assert!(http(address, "HEAD /metrics?a=b HTTP/1.0\r\n\r\n").ends_with("close\r\n\r\n"));
    assert_eq!(scrape(&ready)["ndnseal_faces"], 0);
}

#[test]
fn a_servers_metrics_count_what_it_holds_and_sends() {
    let lab = Lab::new();
    lab.publish(200_000);
    lab.run("ndnseal repo add file --repo repo");
    let (_server, ready) = lab.serve("ndnseal serve repo --listen @local --metrics 127.0.0.1:0");
    lab.fetch("@local");
    lab.ask("local", &interest("/nowhere"));
    let opened = format!(r#"ndnseal_serve_openings_total{{name="{NAME}"}}"#);
    let samples =
        eventually("it counts", || Some(scrape(&ready)).filter(|it| it.contains_key(&opened)));
    assert_eq!(samples["ndnseal_serve_versions"], 1);
    assert!(samples["ndnseal_serve_interests_total"] > 25);
    assert!(samples["ndnseal_serve_refused_total"] > 0);
    assert!(samples["ndnseal_serve_sent_bytes_total"] > 200_000);
    assert!(samples["ndnseal_forwarder_satisfied_total"] > 25);
}

#[test]
fn status_is_watched_until_a_signal() {
    let lab = Lab::new();
    let _forwarder = forward(&lab, "");
    let mut watch = lab.command("ndnseal status --watch 100ms --json");
    let mut watcher = lab.spawn(watch.stdout(Stdio::piped()));
    let mut lines = BufReader::new(watcher.0.stdout.take().unwrap()).lines();
    let mut refusals = || {
        let report: Value = serde_json::from_str(&lines.next().unwrap().unwrap()).unwrap();
        report["counters"]["no_route"].as_u64().unwrap()
    };
    assert_eq!(refusals(), 0);
    lab.ask("local", &interest("/a"));
    eventually("the refusal shows", || (refusals() == 1).then_some(()));
    stop(watcher);
}

mod wireshark {
    use super::*;

    #[test]
    #[ignore = "needs tshark, and NDN_DISSECTOR set to the path of ndn-tools' ndn.lua"]
    fn wireshark_reads_every_name_in_a_capture() {
        let dissector = std::env::var("NDN_DISSECTOR").expect("NDN_DISSECTOR names ndn.lua");
        let lab = Lab::new();
        lab.publish(50_000);
        let forwarder = forward(&lab, "--capture pcap");
        let _producer = lab.serve("ndnseal put file");
        lab.fetch("@local");
        lab.ask("local", &interest("/nowhere"));
        stop(forwarder);

        let mut tshark = lab.command("tshark -r pcap -T fields -e ndn.type -e ndn.name -X");
        let table = lab.run_command(tshark.arg(format!("lua_script:{dissector}")));
        let table = String::from_utf8(table).unwrap();
        assert_eq!(table.lines().count(), records(&lab).len());
        for (line, (_, frame)) in table.lines().zip(records(&lab)) {
            let (kind, name) = match &frame.packet {
                Packet::Interest(interest) => ("Interest", interest.name()),
                Packet::Data(data) => ("Data", data.name()),
                Packet::Nack(interest, _) => ("Nack", interest.name()),
            };
            let (read_kind, read_names) = line.split_once('\t').unwrap();
            let read_name = read_names.split(',').next().unwrap().parse();
            assert_eq!((read_kind, read_name.as_ref()), (kind, Ok(name)), "{line}");
        }
    }
}
