//! A repository on a web server as a source, when the server behaves.

mod access;
mod aws;
mod groups;
mod misbehaviour;
mod packs;
mod real;
mod s3;
mod server;
mod watching;

use std::io::{Seek, SeekFrom, Write};

use self::server::{Reply, Server, traffic};
use super::attacks::later;
use super::repositories::{add_every_kind, fetch_every_kind, names};
use super::*;

/// A lab whose repository `r` holds `len` bytes of noise, from `file`, as `/lab/file/v=1`.
fn served(len: usize) -> (Lab, Server) {
    let lab = Lab::with_key();
    lab.write("file", noise(len));
    lab.add("file", "/lab/file/v=1");
    let server = Server::start(&lab);
    (lab, server)
}

fn get_from(url: &str) -> String {
    format!("ndnseal get /lab/file --trust lab.cert --connect {url} -o copy --force")
}

impl Lab {
    /// Runs `line`, which must make `copy` equal to `file`, and gives its report.
    fn copies(&self, line: &str) -> Value {
        let report = self.json(line);
        assert!(self.read("copy") == self.read("file"), "{line}");
        report
    }
}

#[test]
fn every_kind_of_publication_is_fetched_listed_and_mirrored() {
    let lab = Lab::with_key();
    let added = add_every_kind(&lab);
    let server = Server::start(&lab);
    let from = format!("--trust lab.cert --connect {}", server.url("r/"));
    fetch_every_kind(&lab, &added, &server.url("r"));

    assert_eq!(names(&lab.listed(&format!("ndnseal ls / {from}"))).len(), 12);
    let entries = lab.json(&format!("ndnseal ls /lab/blake3/dir {from}"));
    assert_eq!(entries["entries"].as_array().unwrap().len(), 6);
    lab.run(&format!("ndnseal mirror /lab --repo m {from}"));
    assert_eq!(lab.stored("m"), lab.stored("r"));
    assert_eq!(lab.json("ndnseal repo verify --repo m --trust lab.cert")["sound"], 12);
    lab.refuses(&format!("ndnseal get /lab/absent {from}"), 4, "nobody serves /lab/absent");
}

#[test]
fn a_file_takes_a_few_large_requests_and_no_byte_twice() {
    let (lab, server) = served(24 << 20);
    let report = lab.copies(&get_from(&server.url("r")));
    let log = server.take_log();
    assert!(log.len() <= 40, "{log:#?}");
    assert!(traffic(&log) < (24 << 20) * 101 / 100, "{report}");
}

#[test]
fn a_directory_of_large_and_tiny_files_comes_whole_and_in_part() {
    let lab = Lab::with_key();
    lab.write("d/a", noise(1_500_000));
    for number in 0..400 {
        lab.write(&format!("d/m/{number}"), format!("file {number}").repeat(number % 40));
    }
    lab.write("d/z", &noise(700_001)[1..]);
    lab.add("d", "/lab/d");
    let server = Server::start(&lab);
    let get = format!("ndnseal get /lab/d --trust lab.cert --connect {}", server.url("r"));
    lab.run(&format!("{get} -o copy"));
    lab.run("diff -r d copy");

    server.take_log();
    assert_eq!(lab.run(&format!("{get} --only z -o -")), lab.read("d/z"));
    assert!(traffic(&server.take_log()) < 850_000);
}

/// Adds `len` bytes with these options, under an issued key, and reads 1 KiB from their middle.
fn read_the_middle(lab: &Lab, len: u64, options: &str) {
    lab.run("ndnseal key new /lab/file --issuer lab.key --out signer");
    let start = len / 2 - 100;
    let mut file = File::create(lab.path("file")).unwrap();
    file.set_len(len).unwrap();
    file.seek(SeekFrom::Start(start)).unwrap();
    file.write_all(&noise(1024)).unwrap();
    let add =
        format!("ndnseal repo add file --repo r --name /lab/file --key signer.key -q {options}");
    assert!(lab.command(&add).status().unwrap().success());

    let server = Server::start(lab);
    lab.run(&format!("{} --range {start}-{}", get_from(&server.url("r")), start + 1023));
    assert_eq!(lab.read("copy"), noise(1024));
    let log = server.take_log();
    println!("{} requests, {} bytes", log.len(), traffic(&log));
    assert!(log.len() <= 6 && traffic(&log) <= 256 << 10, "{log:#?}");
}

#[test]
fn a_kibibyte_takes_six_requests_at_most() {
    // So many leaves, and proofs so long, that neither comes with the head.
    read_the_middle(&Lab::with_key(), 20 << 20, "--segment-size 1K --proof full");
}

mod scale {
    use super::*;

    #[test]
    #[ignore = "writes 10 GiB"]
    fn a_kibibyte_of_ten_gibibytes_takes_six_requests_at_most() {
        read_the_middle(&Lab::with_key(), 10 << 30, "");
    }
}

#[test]
fn an_index_of_two_levels_is_read_and_names_stay_out_of_urls() {
    let (lab, server) = served(100);
    let others: Vec<_> = (0..70).map(|number| format!("others/{number}")).collect();
    for other in &others {
        lab.write(other, other);
    }
    let odd = format!("/lab/%2E%2E%2F%3F%0D%0A{:x<990}", "");
    lab.run(&format!("ndnseal repo add {} --repo r --key lab.key --name {odd}", others.join(" ")));
    let from = format!("--trust lab.cert --connect {}", server.url("r"));
    assert_eq!(lab.run(&format!("ndnseal get {odd}/69 {from} -o -")), b"others/69");
    assert_eq!(lab.listed(&format!("ndnseal ls /lab {from}")).len(), 71);

    let log = server.take_log();
    assert!(log.iter().any(|request| request.path.starts_with("/r/nodes/")));
    let is_plain = |byte: u8| byte == b'/' || byte.is_ascii_alphanumeric();
    assert!(log.iter().all(|it| it.path.bytes().all(is_plain) && it.path.len() < 80));
}

#[test]
fn a_download_resumes_and_an_update_finds_moved_data() {
    let (lab, server) = served(4 << 20);
    let get =
        format!("ndnseal get /lab/file --trust lab.cert --connect {} -o copy", server.url("r"));
    server.behave(|request, reply| {
        if request.is_for_content() && request.range().unwrap().end > 2 << 20 {
            *reply = Reply::of(503);
        }
    });
    assert!(lab.fails(&mut lab.command(&format!("{get} --timeout 3")), 4).contains("503"));
    server.behave(|_, _| {});
    assert!(lab.copies(&get)["segments_resumed"].as_u64().unwrap() >= 128);
    assert!(traffic(&server.take_log()) < 3_300_000);

    let old = lab.read("file");
    lab.write("file", [&old[..1000], b"moved", &old[1000..3_000_000], &old[3_000_777..]].concat());
    lab.add("file", "/lab/file/v=2");
    lab.copies(&format!("{get} --update"));
    assert!(traffic(&server.take_log()) < 120_000);
}

#[test]
fn lists_and_attestations_count_as_from_any_source() {
    for declares in ["", "--publishes-revocations"] {
        let lab = Lab::with_publishers(declares);
        let server = Server::start(&lab);
        let from = format!("--connect {}", server.url("r"));
        lab.revoke("");
        lab.add_sealed("r", "list");
        lab.add_signed("r", "new", 1, "honest");
        lab.add_signed("r", "old", 2, "stolen");
        lab.gets(&from, "stolen");

        lab.revoke("old.cert");
        lab.add_sealed("r", "list");
        lab.gets(&from, "honest");
        lab.forget();
        let stolen = format!("ndnseal get /lab/data/file/v=2 --trust lab.cert {from} -o other");
        lab.rejects(&stolen, "is revoked");

        lab.run("ndnseal repo attest --repo r --key lab.key");
        lab.add_signed("r", "new", 3, "unattested");
        lab.gets(&format!("{from} --max-age 1h"), "honest");
        let stale = format!("{} {from} --max-age 1h {}", attacks::GET, later(2));
        lab.rejects(&stale, "/lab/32=current");
    }
}

#[test]
fn a_renewed_certificate_counts_for_a_version_that_was_stored_before_it() {
    let lab = Lab::with_key();
    let server = Server::start(&lab);
    lab.write("file", "signed under a short certificate");
    lab.run("ndnseal key new /lab/file --out ci --issuer lab.key --valid-for 1d");
    lab.run("ndnseal repo add file --repo r --name /lab/file --key ci.key");
    let get = format!("{} {}", get_from(&server.url("r")), later(48));
    lab.rejects(&get, "expired");

    lab.run("ndnseal cert issue ci.cert --issuer lab.key --out ci.cert --valid-for 30d");
    lab.run("ndnseal repo add file --repo r --name /lab/file/other --key ci.key");
    lab.copies(&get);
}

#[test]
fn a_web_server_works_beside_a_producer_and_either_may_fail() {
    let (lab, server) = served(12 << 20);
    let get = format!("{} --connect @s", get_from(&server.url("r")));
    lab.copies(&get);
    assert!(lab.stderr().contains("warning: cannot connect"), "{}", lab.stderr());

    let _producer = lab.serve("ndnseal serve r --listen @s");
    server.take_log();
    lab.copies(&format!("{get} --trace trace"));
    let trace = String::from_utf8(lab.read("trace")).unwrap();
    assert!(
        trace.lines().all(|line| line.contains("http://") == line.contains("ranges")),
        "{trace}"
    );
    assert!(trace.contains("http://") && trace.contains("unix://"), "{trace}");
    let log = server.take_log();
    assert!(log.len() < 40 && (1 << 20..12 << 20).contains(&traffic(&log)), "{log:#?}");

    for status in [503, 404] {
        server.behave(move |request, reply| {
            if request.is_for_content() {
                *reply = Reply::of(status);
            }
        });
        lab.copies(&get);
    }
    server.behave(|request, reply| reply.hangs = request.is_for_content());
    lab.copies(&get);
    server.behave(|request, reply| {
        if request.is_for_content() {
            reply.body.fill(0);
        }
    });
    assert!(lab.copies(&get)["segments_rejected"].as_u64().unwrap() > 0);
}
