//! Keys, passphrases, chains and renewal.

use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;
use std::time::SystemTime;

use ndnseal_security::Timestamp;

use super::*;

#[test]
fn a_key_is_private_restorable_and_never_overwritten() {
    let lab = Lab::new();
    // Test 1 of RFC 8032, section 7.1.
    let seed =
        "--alg Ed25519 --seed 9d61b19deffd5a60ba844af492ec2cc44449c5697b326919703bac031cae7f60";
    let key = lab.json(&format!("ndnseal key new /lab --out lab {seed}"));
    assert_eq!(
        key["public_key"],
        "d75a980182b10ab7d54bfed3c964073a0ee172f3daa62325af021a68f707511a"
    );
    assert_eq!(lab.path("lab.key").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    lab.refuses("ndnseal key new /lab --out lab", 1, "never overwritten");
    lab.refuses("ndnseal key new /lab --out x --seed 00", 2, "32 bytes");
    assert!(!String::from_utf8(lab.run("ndnseal inspect lab.key")).unwrap().contains("9d61b19d"));

    lab.write("file", "x");
    lab.run(&format!("ndnseal key new /lab --out restored {seed}"));
    fs::set_permissions(lab.path("restored.key"), fs::Permissions::from_mode(0o644)).unwrap();
    assert!(
        lab.fails(&mut lab.command("ndnseal sign file --name /lab/f --key restored.key"), 0)
            .contains("others can read")
    );
    lab.run("ndnseal verify file --trust lab.cert");
}

#[test]
fn a_passphrase_comes_from_a_file_or_the_environment() {
    let lab = Lab::new();
    lab.write("file", "x");
    lab.write("pass", "open sesame\r\n");
    lab.run("ndnseal key new /lab --out lab --passphrase-file pass");
    assert_eq!(lab.json("ndnseal inspect lab.key")["encrypted"], true);
    let sign = "ndnseal sign file --name /lab/f --key lab.key";
    lab.run_command(lab.command(sign).env("NDNSEAL_PASSPHRASE", "open sesame"));
    lab.refuses(&format!("{sign} --passphrase-file file"), 2, "passphrase is wrong");
}

#[test]
fn a_chain_from_a_hash_based_anchor_verifies_across_a_forwarder() {
    let lab = Lab::new();
    lab.write("file", noise(50_000));
    lab.run("ndnseal key new /org --out root --alg slh-dsa-b-128f");
    lab.run("ndnseal key new /org/lab --out lab --alg ecdsa-p256 --issuer root.key");
    lab.run("ndnseal key new /org/lab/alice --out alice --issuer lab.key --valid-for 30d");
    lab.run("ndnseal key new /org/lab/bob --out bob --issuer lab.key");
    lab.refuses(
        "ndnseal key new /org/other --out x --issuer lab.key",
        3,
        "not under that identity",
    );
    lab.refuses(
        "ndnseal sign file --name /org/f --key root.key --scheme per-segment",
        2,
        "cannot sign each segment",
    );

    let _forwarder = lab.serve("ndnseal forward --listen @local");
    let _alice = lab.serve("ndnseal put file --name /org/lab/alice/f --key alice.key");
    let _root = lab.serve("ndnseal put file --name /org/f --key root.key --seal root.seal");
    for (name, trust) in [
        ("/org/lab/alice/f", "root.cert"),
        ("/org/lab/alice/f", "bob.cert --trust lab.cert"),
        ("/org/f", "root.cert"),
    ] {
        assert!(lab.run(&format!("ndnseal get {name} --trust {trust} -o -")) == noise(50_000));
    }
    // Bob's file carries his issuers, and trusting it trusts only him.
    lab.refuses(
        "ndnseal get /org/lab/alice/f --trust bob.cert -o out",
        3,
        "no trusted certificate covers",
    );
}

#[test]
fn an_expired_certificate_is_refused_until_it_is_renewed_or_the_time_is_given() {
    let lab = Lab::with_key();
    lab.write("file", "x");
    let key = lab.json("ndnseal key new /lab/a --out a --issuer lab.key --valid-for 1h");
    lab.run("ndnseal sign file --name /lab/a/f --key a.key");
    let end: Timestamp = key["not_after"].as_str().unwrap().parse().unwrap();
    let at = |seconds| {
        format!("ndnseal verify file --trust lab.cert --at {}", Timestamp::from_unix(seconds))
    };
    lab.run(&at(end.unix()));
    lab.refuses(&at(end.unix() + 1), 3, "expired");

    lab.refuses(
        "ndnseal cert issue a.cert --issuer lab.key --out lab.cert",
        1,
        "not a certificate of the same key",
    );
    lab.run("ndnseal cert issue a.cert --issuer lab.key --out a.cert --valid-for 90d");
    lab.run("ndnseal sign file --name /lab/a/f --key a.key");
    lab.run(&at(end.unix() + 1));
}

#[test]
fn an_expired_seal_is_served_with_a_warning_and_fetched_only_as_an_archive() {
    let (lab, now) = (Lab::with_key(), || Timestamp::from(SystemTime::now()));
    lab.write("file", "x");
    let end = eventually("signing beats the expiry", || {
        let end = Timestamp::from_unix(now().unix() + 1);
        let sign = format!("ndnseal sign file --name /lab/f --key lab.key --expires {end} --quiet");
        lab.spawn(&mut lab.command(&sign)).succeeds().then_some(end)
    });
    eventually("the seal expires", || (now() > end).then_some(()));

    let mut put = lab.command("ndnseal put file --listen @s");
    let _put = lab.spawn(put.stdout(Stdio::null()).stderr(File::create(lab.path("said")).unwrap()));
    eventually("put listens", || lab.path("s").exists().then_some(()));
    assert!(String::from_utf8(lab.read("said")).unwrap().contains(&format!("expired at {end}")));
    lab.refuses(&format!("ndnseal get /lab/f {FROM} -o -"), 3, "expired");
    assert_eq!(lab.run(&format!("ndnseal get /lab/f {FROM} -o - --at {end}")), b"x");
}

#[test]
fn completions_man_pages_and_the_version_come_from_the_program() {
    let lab = Lab::new();
    assert!(
        String::from_utf8(lab.run("ndnseal completions bash")).unwrap().contains("--save-seal")
    );
    lab.run("ndnseal man pages");
    assert!(String::from_utf8(lab.read("pages/ndnseal-get.1")).unwrap().contains("older copy"));
    assert!(
        String::from_utf8(lab.run("ndnseal --version"))
            .unwrap()
            .contains(&ndnseal_pq::backend().to_string())
    );
}
