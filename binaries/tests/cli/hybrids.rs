//! Composite and X-Wing keys, wherever a key works.

use super::*;

#[test]
fn hybrid_keys_anchor_issue_sign_and_receive() {
    let lab = Lab::new();
    lab.write("pass", "sesame");
    lab.write("file", noise(20_000));
    lab.run("ndnseal key new /lab --out lab --alg ml-dsa-65-ed25519");
    lab.run("ndnseal key new /lab/a --out a --alg ml-dsa-44-ed25519 --issuer lab.key --passphrase-file pass");
    lab.refuses("ndnseal key new /lab/x --out x --alg x-wing", 2, "--issuer");
    lab.run("ndnseal key new /lab/x --out x --alg x-wing --issuer lab.key");
    assert_eq!(lab.json("ndnseal inspect x.key")["algorithm"], "x-wing");

    for scheme in ["blake3-merkle", "sha256-merkle", "per-segment"] {
        let _server = lab.serve(&format!(
            "ndnseal put file --name /lab/a/{scheme} --key a.key --passphrase-file pass --scheme {scheme} --to x.cert --listen @{scheme}"
        ));
        let get = format!("ndnseal get /lab/a/{scheme} --trust lab.cert --connect @{scheme}");
        let report = lab.json(&format!("{get} --decrypt x.key -o {scheme}.out"));
        assert_eq!(report["algorithm"], "ml-dsa-44-ed25519");
        assert!(lab.read(&format!("{scheme}.out")) == noise(20_000));
    }
}

#[test]
fn a_composite_key_signs_a_stream() {
    let lab = Lab::new();
    lab.write("file", noise(20_000));
    lab.run("ndnseal key new /lab --out lab --alg ml-dsa-65-ed25519");
    let _server = lab.serve("ndnseal put file --follow --name /lab/log --key lab.key --listen @s");
    assert!(
        lab.run(&format!("ndnseal get /lab/log {FROM} --allow-unfinished -o -")) == noise(20_000)
    );
}

#[test]
fn a_composite_key_is_not_published_by_itself() {
    let lab = Lab::new();
    lab.run("ndnseal key new /lab --out lab --alg ml-dsa-44-ed25519");
    lab.write("folder/notes", lab.read("lab.key"));
    lab.refuses("ndnseal sign folder --name /lab/f --key lab.key", 2, "folder/notes");
}

#[test]
fn stored_hybrid_keys_and_seals_still_open() {
    let lab = Lab::new();
    let stored = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/hybrid/.");
    lab.run_command(lab.command("cp -R").arg(stored).arg("."));
    for algorithm in ["ml-dsa-44-ed25519", "ml-dsa-65-ed25519", "x-wing"] {
        let key = lab.json(&format!("ndnseal inspect {algorithm}.key"));
        let certificate = lab.json(&format!("ndnseal inspect {algorithm}.cert"));
        assert_eq!(key["algorithm"], algorithm);
        assert_eq!(key["public_key"], certificate["public_key"]);
    }
    let _server = lab.serve("ndnseal put secret.enc --listen @s");
    let get = "ndnseal get /fixture/k/secret --trust ml-dsa-65-ed25519.cert --at 2026-12-26";
    let plaintext = lab.run(&format!("{get} --connect @s --decrypt x-wing.key -o -"));
    assert_eq!(plaintext, b"two locks\n");
}
