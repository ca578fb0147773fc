//! What was stored by a release opens in every later one.

use std::os::unix::fs::symlink;

use ndnseal_packet::Bytes;
use ndnseal_security::Algorithm;
use ndnseal_transfer::{Producer, Publication, Seal};

use super::*;

/// The anchor, and a day on which all the certificates were valid.
const THEN: &str = "--trust anchor.cert --at 2026-12-26";

fn version_1() -> Lab {
    let lab = Lab::new();
    lab.run_command(
        lab.command("cp -R")
            .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/1/."))
            .arg("."),
    );
    lab.write("file", noise(20_000));
    lab
}

#[test]
fn keys_of_version_1_still_match_their_certificates() {
    let lab = version_1();
    for algorithm in [
        "ecdsa-p256",
        "ml-dsa-b-44",
        "ml-dsa-b-65",
        "ml-dsa-b-87",
        "ml-dsa-44",
        "ml-dsa-65",
        "ml-dsa-87",
        "slh-dsa-b-128s",
        "slh-dsa-b-128f",
        "ml-kem-768",
        "ml-kem-b-768",
    ] {
        let [key, certificate] = ["key", "cert"]
            .map(|extension| lab.json(&format!("ndnseal inspect {algorithm}.{extension}")));
        assert_eq!(
            (&key["algorithm"], &key["public_key"]),
            (&algorithm.into(), &certificate["public_key"])
        );
        assert_eq!(certificate["issuers"][0]["algorithm"], Algorithm::Ed25519.to_string());
    }
    lab.write("pass", "fixture");
    lab.run("ndnseal cert issue protected.cert --issuer protected.key --passphrase-file pass --out renewed.cert");
}

#[test]
fn seals_of_version_1_still_verify() {
    let lab = version_1();
    for seal in
        ["blake3-merkle", "sha256-merkle", "per-segment", "ml-dsa-b-44", "slh-dsa-b-128s", "stream"]
    {
        assert_eq!(
            lab.json(&format!("ndnseal verify file --seal {seal}.seal --name /fixture {THEN}"))["size"],
            20_000
        );
    }
    lab.write("paged", noise(2_200_000));
    lab.write("tree/run", noise(20_000));
    lab.write("tree/nothing", "");
    lab.write("tree/excluded.tmp", "x");
    lab.run("mkdir tree/empty");
    lab.run("chmod +x tree/run");
    symlink("run", lab.path("tree/link")).unwrap();
    lab.run(&format!(
        "ndnseal verify paged tree secret.enc --name /fixture --allow-excluded {THEN}"
    ));
}

#[test]
fn version_1_is_still_served_decrypted_followed_and_resumed() {
    let lab = version_1();
    let _servers = [
        "secret.enc --listen @secret",
        "file --seal stream.seal --listen @log",
        "file --seal ml-dsa-b-44.seal --listen @s",
    ]
    .map(|rest| lab.serve(&format!("ndnseal put {rest}")));
    for key in ["ml-kem-768", "ml-kem-b-768"] {
        assert_eq!(
            lab.run(&format!(
                "ndnseal get /fixture/secret {THEN} --connect @secret --decrypt {key}.key -o -"
            )),
            noise(100)
        );
    }
    assert!(
        lab.run(&format!("ndnseal get /fixture/log {THEN} --connect @log --follow --from 0"))
            == noise(20_000)[9000..]
    );
    lab.write("copy.ndnseal-part", noise(16_384));
    assert_eq!(
        lab.json(&format!("ndnseal get /fixture/k/f {THEN} --connect @s -o copy"))["segments_resumed"],
        2
    );
    assert!(lab.read("copy") == noise(20_000));
}

#[test]
fn remembered_lists_of_version_1_still_revoke() {
    let lab = Lab::new();
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/memory-1/.");
    lab.run_command(lab.command("cp -R").args([fixture, "."]));
    lab.write("file", "text");
    let verify = |key: &str| {
        let then = "--trust anchor.cert --at 2027-01-02";
        format!("ndnseal verify file --seal {key}.seal --name /old/{key}/file {then}")
    };
    lab.run(&verify("seen"));

    lab.run("mkdir -p .local/state");
    lab.run("cp -R ./ndnseal .local/state");
    lab.rejects(&verify("seen"), "is revoked");
    lab.rejects(&verify("given"), "is revoked");
    lab.run(&verify("honest"));
}

fn memory_2() -> Lab {
    let lab = Lab::new();
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/memory-2/.");
    lab.run_command(lab.command("cp -R").args([fixture, "."]));
    lab.write("file", "text");
    lab
}

#[test]
fn a_state_folder_of_version_2_is_still_heeded() {
    let lab = memory_2();
    lab.write("d/private", "text");
    let verify = "ndnseal verify file --name /old --trust anchor.cert --seal";
    lab.run(&format!("{verify} v1.seal"));
    lab.run(&format!("{verify} stolen.seal"));
    lab.rejects(&format!("{verify} v2.seal --max-age 150y"), "no freshness statement");

    lab.run("mkdir -p .local/state");
    lab.run("cp -R ./ndnseal .local/state");
    lab.rejects(&format!("{verify} v1.seal"), "older than version 2");
    lab.rejects(&format!("{verify} stolen.seal"), "is revoked");
    lab.run(&format!("{verify} v2.seal --max-age 150y"));
    let sign = "ndnseal sign d --name /old/d --key anchor.key --to reader.cert";
    assert!(lab.fails(&mut lab.command(sign), 2).contains("was excluded"));
}

#[test]
fn a_repository_still_knows_what_it_pruned_and_set_aside() {
    let lab = memory_2();
    let _origin = lab.serve("ndnseal put file --seal v1.seal --listen @s");
    let mirror = "ndnseal mirror /old/file --repo mirror --trust anchor.cert --connect @s";
    let holds_version_1 = || {
        lab.run(mirror);
        String::from_utf8(lab.run("ndnseal repo list /old/file --repo mirror"))
            .unwrap()
            .contains("v=1 ")
    };
    assert!(!holds_version_1());
    lab.run("ndnseal repo prune --keep 1 --repo mirror");
    assert!(lab.object("mirror", b"lost\n").exists());

    lab.run("rm mirror/pruned");
    assert!(holds_version_1());
}

#[test]
fn the_worked_example_in_the_format_document_is_what_we_write() {
    let lab = Lab::new();
    lab.write("f", [b'x'; 2051]);
    lab.run(&format!("ndnseal key new /a --out a --alg ed25519 --seed {}", "01".repeat(32)));
    lab.run("ndnseal sign f --name /a/f --version 1 --key a.key --segment-size 1K --proof full");
    let seal = Seal::open(&lab.path("f.seal")).unwrap();
    let (manifest, mut segment) = (seal.manifest(), Bytes::new());
    let interest = ndnseal_packet::Interest::builder(manifest.name().segment(2)).build();
    let mut producer = Producer::new([Publication::open(&lab.path("f"), seal).unwrap()]).unwrap();
    producer.answer(&[interest.into()], |frame| segment = frame.payload().clone());

    let document =
        fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/format.md")).unwrap();
    let digits = |block: &str| {
        block
            .split("```")
            .next()
            .unwrap()
            .lines()
            .map(|line| line.split('#').next().unwrap().replace(' ', ""))
            .collect::<String>()
    };
    let blocks: Vec<_> = document.split("```hex").skip(1).map(digits).collect();
    assert_eq!(blocks, [hex::encode(manifest.packet().wire()), hex::encode(segment)]);
}
