//! What chunks and packs cost over HTTP, in requests and in bytes.

use super::*;
use crate::packs::{other_noise, text, weights};

fn get(server: &Server, name: &str) -> String {
    format!("ndnseal get {name} --trust lab.cert --connect {}", server.url("r"))
}

#[test]
fn thousands_of_small_files_take_a_few_requests_and_one_change_a_few_bytes() {
    let lab = Lab::with_key();
    for (number, part) in text(1, 3_000_000).chunks(1500).enumerate() {
        lab.write(&format!("d/{}/sample-{number}", number % 10), part);
    }
    lab.add("d", "/lab/d/v=1");
    let server = Server::start(&lab);
    let update = format!("{} --update -o copy", get(&server, "/lab/d"));
    lab.run(&update);
    let log = server.take_log();
    assert!(log.len() <= 12 && traffic(&log) < 850_000, "{log:#?}");

    let before = lab.size_of("r");
    lab.write("d/4/sample-1004", "changed");
    lab.add("d", "/lab/d/v=2");
    assert!(lab.size_of("r") - before < 200_000);
    lab.run(&update);
    lab.run("diff -r d copy");
    let log = server.take_log();
    assert!(traffic(&log) < 200_000, "{log:#?}");
}

#[test]
fn many_edits_in_one_chunk_fetch_it_about_once() {
    let lab = Lab::with_key();
    let mut content = text(1, 3_000_000);
    lab.write("file", &content);
    lab.add("file", "/lab/file/v=1");
    let server = Server::start(&lab);
    let update = format!("{} --update -o copy", get(&server, "/lab/file"));
    lab.run(&update);
    let whole = traffic(&server.take_log());

    content.iter_mut().step_by(25_000).for_each(|byte| *byte ^= 1);
    lab.write("file", &content);
    lab.add("file", "/lab/file/v=2");
    lab.copies(&update);
    let log = server.take_log();
    assert!(traffic(&log) < 2 * whole, "{whole}: {log:#?}");
}

#[test]
fn weights_come_compressed_and_zeros_cost_almost_nothing() {
    let lab = Lab::with_key();
    let sparse = [other_noise(1, 500_000), vec![0; 6_000_000]].concat();
    let server = Server::start(&lab);
    for (name, content, most) in [("w", weights(3_000_000), 2_250_000), ("z", sparse, 800_000)] {
        lab.write("file", content);
        lab.add("file", &format!("/lab/{name}"));
        lab.copies(&format!("{} -o copy --force", get(&server, &format!("/lab/{name}"))));
        let log = server.take_log();
        assert!(traffic(&log) < most && log.len() <= 16, "{name}: {log:#?}");
    }
}

#[test]
fn a_chunk_that_a_cache_has_damaged_is_asked_for_past_it() {
    let lab = Lab::with_key();
    lab.write("file", text(1, 600_000));
    lab.add("file", "/lab/file");
    let server = Server::start(&lab);
    server.behave(|request, reply| {
        if request.is_for_content() && request.query.is_empty() {
            reply.body[0] ^= 0x40;
        }
    });
    assert!(lab.copies(&get_from(&server.url("r")))["segments_rejected"].as_u64().unwrap() > 0);
}

#[test]
fn a_repository_of_both_formats_is_read_and_mirrored() {
    let lab = Lab::with_key();
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/repository-1/.");
    lab.run_command(lab.command("cp -R").args([fixture, "."]));
    lab.write("new", text(1, 100_000));
    lab.add("new", "/lab/new");
    let server = Server::start(&lab);
    assert!(lab.run(&format!("{} -o -", get(&server, "/lab/new"))) == lab.read("new"));

    let then = "--trust anchor.cert --at 2026-12-26";
    let old = format!("{then} --connect {}", server.url("r"));
    assert_eq!(lab.run(&format!("ndnseal get /old/file {old} -o -")), [b'x'; 66_000]);
    assert_eq!(lab.run(&format!("ndnseal get /old/signed {old} -o -")), b"first\n");
    lab.run(&format!("ndnseal get /old/dir {old} -o dir"));
    assert_eq!(lab.read("dir/inner/b"), b"second\n");
    lab.run(&format!("ndnseal mirror /old --repo m {old}"));
    assert_eq!(lab.json(&format!("ndnseal repo verify --repo m {then}"))["sound"], 4);
}

mod scale {
    use super::*;

    /// A lab whose folder `d` has so many files of text, and is `/lab/d/v=1`.
    fn with_files(count: usize) -> (Lab, Server) {
        let (lab, lines) = (Lab::with_key(), text(1, count * 1000));
        for (number, part) in lines.chunks(1000).enumerate() {
            lab.write(&format!("d/{}/sample-{number}", number % 100), part);
        }
        lab.add("d", "/lab/d/v=1");
        let server = Server::start(&lab);
        (lab, server)
    }

    #[test]
    #[ignore = "writes 40,000 files"]
    fn twenty_thousand_files_take_100_requests_at_most() {
        let (lab, server) = with_files(20_000);
        lab.run(&format!("{} -o copy", get(&server, "/lab/d")));
        lab.run("diff -r d copy");
        let log = server.take_log();
        println!("{} requests, {} bytes", log.len(), traffic(&log));
        assert!(log.len() <= 100);
    }

    #[test]
    #[ignore = "writes 300,000 files"]
    fn one_file_among_100_000_costs_200_kb_at_most() {
        let (lab, server) = with_files(100_000);
        let from_web = format!("{} --update -o web", get(&server, "/lab/d"));
        let from_serve = format!("ndnseal get /lab/d {FROM} --update -o ndn");
        let origin = lab.serve("ndnseal serve r --listen @s");
        lab.run(&from_web);
        lab.run(&from_serve);
        drop(origin);

        lab.write("d/50/sample-50050", "changed");
        lab.add("d", "/lab/d/v=2");
        let _origin = lab.serve("ndnseal serve r --listen @s");
        server.take_log();
        lab.run(&from_web);
        let over_http = traffic(&server.take_log()) as u64;
        let over_ndn = lab.json(&from_serve)["total_bytes_received"].as_u64().unwrap();
        println!("{over_ndn} bytes over NDN, {over_http} over HTTP");
        assert_eq!(
            [lab.read("web/50/sample-50050"), lab.read("ndn/50/sample-50050")],
            [b"changed"; 2]
        );
        assert!(over_ndn <= 200_000 && over_http <= 200_000);
    }
}

#[test]
fn what_a_file_repeats_from_far_back_is_sent_once_to_get_and_to_mirror() {
    let (lab, part) = (Lab::with_key(), noise(20_000_000));
    let content = [&part[..], &vec![0; 2_000_000], b"shifted", &part].concat();
    lab.write("file", &content);
    lab.write("d/file", &content);
    lab.write("d/same", &content[..3_000_000]);
    lab.add("file", "/lab/file/v=1");
    lab.add("d", "/lab/d/v=1");
    let server = Server::start(&lab);
    let from = format!("--trust lab.cert --connect {}", server.url("r"));
    for line in ["get /lab/file -o copy", "get /lab/d -o tree", "mirror /lab/file --repo m"] {
        lab.run(&format!("ndnseal {line} {from}"));
        let sent = traffic(&server.take_log());
        assert!(sent < 22_500_000, "{line}: {sent}");
    }
    assert!(lab.read("copy") == content);
    lab.run("diff -r d tree");
    lab.run("ndnseal repo verify --repo m --trust lab.cert");
}

#[test]
fn a_map_that_calls_different_chunks_the_same_gives_no_file() {
    let lab = Lab::with_key();
    lab.write("file", [vec![1; 4 << 20], vec![2; 4 << 20]].concat());
    lab.add("file", "/lab/file/v=1");
    let path = lab.walk("r/versions").remove(0);
    let mut version = fs::read(&path).unwrap();
    let [ones, twos] = [14, 3].map(|from_end| version.len() - from_end * 48);
    assert_eq!(version[ones + 44..][..4], version[twos + 44..][..4], "their lengths");
    version.copy_within(ones..ones + 48, twos);
    fs::remove_file(&path).unwrap();
    fs::write(&path, version).unwrap();

    let server = Server::start(&lab);
    lab.fails(&mut lab.command(&format!("{} --timeout 2", get_from(&server.url("r")))), 3);
    assert!(!lab.path("copy").exists());
}

#[test]
fn an_update_finds_each_copy_of_repeated_data_that_has_moved() {
    let (lab, repeated) = (Lab::with_key(), noise(1_200_000));
    let parts = (1..=4).flat_map(|seed| [other_noise(seed, 300_001), repeated.clone()]);
    let old = parts.collect::<Vec<_>>().concat();
    lab.write("old", &old);
    lab.write("file", [b"new", &old[..]].concat());
    lab.add("file", "/lab/file");
    let server = Server::start(&lab);
    let report = lab.copies(&format!("{} --reuse old", get_from(&server.url("r"))));
    // The first block is new, and the last is not whole.
    assert_eq!(report["segments_fetched"], 2);
}

#[test]
fn an_update_tells_apart_moved_blocks_that_have_equal_checksums() {
    // An attention mask: the sums of such blocks have nine bits that vary.
    let row = |ones| (0..1024).flat_map(move |at| f32::from(at <= ones).to_le_bytes());
    let mask: Vec<u8> = (0..1024).flat_map(row).collect();
    let (lab, old) = (Lab::with_key(), [noise(100_000), mask, other_noise(1, 100_000)].concat());
    lab.write("old", &old);
    lab.write("file", [b"new word", &old[..]].concat());
    lab.add("file", "/lab/file");
    let server = Server::start(&lab);
    let report = lab.copies(&format!("{} --reuse old", get_from(&server.url("r"))));
    assert_eq!(report["segments_fetched"], 2);
}
