//! Versions of so many segments that a repository stores one hash for each group of them.

use ndnseal_security::{Certificate, PrivateKey, Signer, Trust};
use ndnseal_transfer::{Progress, Publication, Repository, Seal};

use super::*;
use crate::packs::{other_noise, text};
use crate::repositories::flip;

/// With these, 5 MB have groups of 2 segments, and of 8.
const SMALL_SEGMENTS: [&str; 2] =
    ["--segment-size 1K", "--scheme sha256-merkle --segment-size 300"];

/// Chunks that are compressed, and chunks that are not.
fn mixed() -> Vec<u8> {
    [text(1, 2_000_000), noise(3_000_003)].concat()
}

#[test]
fn a_directory_comes_whole_and_in_part_from_each_source_and_mirror() {
    for options in SMALL_SEGMENTS {
        let (lab, content) = (Lab::with_key(), mixed());
        lab.write("d/large", &content);
        lab.write("d/small", "text");
        lab.add("d", &format!("/lab/d/v=1 {options}"));
        lab.run("ndnseal key new /lab --issuer lab.key --out new");
        lab.run("ndnseal repo resign /lab --repo r --key new.key");
        let server = Server::start(&lab);
        let _origin = lab.serve("ndnseal serve r --listen @s");
        for (number, source) in ["@s", &server.url("r")].into_iter().enumerate() {
            let from = format!("--trust lab.cert --connect {source}");
            let part = format!("ndnseal get /lab/d {from} --only large -o - --range");
            assert!(lab.run(&format!("{part} 1990000-2020000")) == content[1_990_000..=2_020_000]);
            let report = lab.json(&format!("ndnseal get /lab/d {from} -o copy{number}"));
            assert_eq!(report["segments_rejected"], 0);
            lab.run(&format!("diff -r d copy{number}"));
            lab.run(&format!("ndnseal mirror /lab --repo m{number} {from}"));
            lab.run(&format!("ndnseal repo verify --repo m{number} --trust lab.cert"));
        }
    }
}

#[test]
fn a_shifted_change_takes_a_small_file_and_little_from_a_web_server() {
    let (lab, mut content) = (Lab::with_key(), noise(17_000_000));
    lab.write("file", &content);
    lab.add("file", "/lab/file/v=1 --segment-size 1K");
    let server = Server::start(&lab);
    let from = format!("--trust lab.cert --connect {}", server.url("r"));
    let lines = ["get /lab/file --update -o copy", "mirror /lab --repo m"];
    let lines = lines.map(|line| format!("ndnseal {line} {from}"));
    lines.iter().for_each(|line| drop(lab.run(line)));
    let before = ["r", "m"].map(|it| lab.size_of(it));

    content.splice(5_000_000..5_099_997, other_noise(1, 100_000));
    lab.write("file", &content);
    lab.add("file", "/lab/file/v=2 --segment-size 1K");
    server.take_log();
    for line in lines {
        lab.run(&line);
        let sent = traffic(&server.take_log());
        assert!(sent < 400_000, "{line}: {sent}");
    }
    assert!(lab.read("copy") == content);
    for (repository, before) in ["r", "m"].into_iter().zip(before) {
        // The leaves alone would take 531 kB.
        let grown = lab.size_of(repository) - before;
        assert!(grown < 530_000, "{repository}: {grown}");
        lab.run(&format!("ndnseal repo verify --repo {repository} --trust lab.cert"));
    }
}

#[test]
fn a_cap_below_the_usual_groups_is_stored() {
    let lab = Lab::with_key();
    lab.write("file", vec![1; 36_000_000]);
    // Such segments leave no room for a proof, so the pages hold the leaves.
    lab.add("file", "/lab/file/v=1 --scheme sha256-merkle --segment-size 8650");
    assert!(lab.size_of("r") > 2 * 32 * (36_000_000 / 8650));
    lab.run("ndnseal repo verify --repo r --trust lab.cert");
    let _origin = lab.serve("ndnseal serve r --listen @s");
    for source in ["@s", "./r"] {
        let get = format!("ndnseal get /lab/file --trust lab.cert --connect {source} -o -");
        assert_eq!(lab.run(&format!("{get} --range 9000-9002")), [1; 3]);
    }
}

#[test]
fn a_damaged_byte_denies_only_its_own_group() {
    let (lab, content) = (Lab::with_key(), noise(5_000_000));
    lab.write("file", &content);
    lab.add("file", "/lab/file/v=1 --segment-size 1K");
    flip(&lab.packs("r")[0], 12 + 3000);
    let _origin = lab.serve("ndnseal serve r --listen @s");
    for source in ["@s", "./r"] {
        let get = format!("ndnseal get /lab/file --trust lab.cert --connect {source} -o -");
        assert!(lab.run(&format!("{get} --range 4096-9999")) == content[4096..10_000]);
        let damaged =
            lab.command(&format!("{get} --range 2990-3010 --timeout 1")).output().unwrap();
        assert!(!damaged.status.success() && damaged.stdout.is_empty());
    }
    lab.fails(&mut lab.command("ndnseal repo verify --repo r"), 3);
}

#[test]
fn a_stored_seal_is_copied_checks_a_file_and_is_signed_again() {
    let lab = Lab::with_key();
    lab.write("file", mixed());
    lab.add("file", "/lab/file/v=1 --segment-size 1K");
    let name = "/lab/file".parse().unwrap();
    let stored = || Repository::open(&lab.path("r")).unwrap().publication(&name).unwrap();
    for (copy, publication) in
        [("a", stored()), ("b", Publication::from_version(stored()).unwrap())]
    {
        Repository::create(&lab.path(copy))
            .unwrap()
            .add(&[publication], &Progress::default())
            .unwrap();
        lab.run(&format!("ndnseal repo verify --repo {copy} --trust lab.cert"));
    }

    let chain = Certificate::read_chain(&lab.read("lab.cert")).unwrap();
    let (path, trust) = (lab.path("file"), Trust::new(chain.clone()));
    let signer =
        Signer::new(PrivateKey::from_pem(&lab.read("lab.key"), None).unwrap(), chain).unwrap();
    stored()
        .seal()
        .resign(&path, &"/lab/other".parse().unwrap(), &signer, &Default::default())
        .unwrap();
    Seal::open(&lab.path("file.seal")).unwrap().verify(&path, &trust, &Default::default()).unwrap();
    stored().seal().verify(&path, &trust, &Default::default()).unwrap();
    flip(&path, 3_000_000);
    assert!(stored().seal().verify(&path, &trust, &Default::default()).is_err());
}
