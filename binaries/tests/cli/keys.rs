//! Keys, passphrases, chains and renewal.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;
use std::time::SystemTime;

use ndnseal_security::{Certificate, Timestamp};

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
    lab.write("pass", "open sesame \n");
    lab.refuses(&format!("{sign} --passphrase-file pass"), 2, "has spaces around it");
}

/// The command `line`, with the files `names` on a pipe to its standard input.
fn piping(lab: &Lab, names: &[&str], line: &str) -> Command {
    let (reader, mut writer) = std::io::pipe().unwrap();
    let bytes: Vec<u8> = names.iter().flat_map(|name| lab.read(name)).collect();
    std::thread::spawn(move || writer.write_all(&bytes));
    let mut command = lab.command(line);
    command.stdin(reader);
    command
}

#[test]
fn keys_certificates_and_passphrases_come_from_standard_input() {
    let lab = Lab::with_key();
    lab.write("file", "x");
    lab.write("pass", "open sesame\n");
    let sign = "ndnseal sign file --name /lab/a/f";
    for stdin in ["-", "/dev/stdin"] {
        let run = |names: &[&str], line: &str| {
            lab.run_command(&mut piping(&lab, names, &line.replace("IN", stdin)))
        };
        run(&["pass"], "ndnseal key new /lab/a --out a --passphrase-file IN");
        run(&["lab.cert", "lab.key"], "ndnseal cert issue a.cert --issuer IN --out a.cert");
        let renewed = run(&["a.cert"], "ndnseal cert issue IN --issuer lab.key --out -");
        assert!(renewed.starts_with(b"/lab/a/KEY/") && renewed.ends_with(b"CERT-----\n"));
        run(
            &["lab.key"],
            "ndnseal key new /lab/r --out r --alg ml-kem-768 --issuer IN --issuer-cert lab.cert",
        );

        run(&["pass"], &format!("{sign} --key a.key --passphrase-file IN"));
        run(&["a.key"], &format!("{sign} --key IN --cert a.cert --passphrase-file pass"));
        run(&["a.key", "a.cert"], &format!("{sign} --key IN --passphrase-file pass"));
        run(&["lab.cert"], &format!("{sign} --key lab.key --cert IN"));
        run(&["lab.cert"], "ndnseal verify file --trust IN");
        run(&["r.cert"], &format!("{sign} --key lab.key --to IN"));
        let _put = lab.serve("ndnseal put file.enc --listen @s");
        assert_eq!(
            run(&["r.key"], &format!("ndnseal get /lab/a/f {FROM} --decrypt IN -o -")),
            b"x"
        );

        for name in ["file.seal", "a.cert", "r.key"] {
            assert_eq!(
                run(&[name], "ndnseal inspect IN"),
                lab.run(&format!("ndnseal inspect {name}"))
            );
        }
        for name in ["a.key", "a.cert", "r.key", "r.cert", "file.enc", "file.enc.seal"] {
            fs::remove_file(lab.path(name)).unwrap();
        }
    }
}

#[test]
fn standard_input_serves_one_purpose() {
    let lab = Lab::with_key();
    lab.write("file", "x");
    for (line, purposes) in [
        ("sign file --key - --cert -", "for the key and for a certificate"),
        ("sign file --key /dev/stdin --cert -", "for the key and for a certificate"),
        ("put - --key - --listen @s", "for the content and for the key"),
        (
            "put - --follow --key lab.key --cert - --listen @s",
            "for the content and for a certificate",
        ),
    ] {
        let line = format!("ndnseal {line} --name /lab/f");
        let message = lab.fails(&mut piping(&lab, &["lab.key", "lab.cert"], &line), 2);
        assert!(
            message.contains(&format!("standard input is wanted twice, {purposes}")),
            "{message}"
        );
    }
    let alone = "ndnseal sign file --name /lab/f --key -";
    assert!(lab.fails(&mut piping(&lab, &["lab.key"], alone), 1).contains("give --cert"));
    lab.refuses(alone, 2, "standard input is empty");
}

#[test]
fn a_key_file_that_carries_its_certificate_signs_and_is_never_replaced_by_a_renewal() {
    let lab = Lab::with_key();
    lab.write("file", "x");
    let both = [lab.read("lab.cert"), lab.read("lab.key")].concat();
    lab.write("both.pem", &both);
    fs::set_permissions(lab.path("both.pem"), fs::Permissions::from_mode(0o600)).unwrap();
    lab.run("ndnseal sign file --name /lab/f --key both.pem");
    assert_eq!(lab.json("ndnseal inspect both.pem")["certificates"][0]["identity"], "/lab");
    lab.refuses("ndnseal cert issue both.pem --issuer both.pem --out both.pem", 1, "holds a key");
    assert_eq!(lab.read("both.pem"), both);
}

#[test]
fn a_request_is_certified_only_with_a_good_signature_and_the_expected_identity() {
    let lab = Lab::with_key();
    let issue = |rest: &str| format!("ndnseal cert issue {rest} --issuer lab.key --out new.cert");
    lab.run("ndnseal key new /lab/a --out a");
    lab.run("ndnseal key new /lab --out twin");
    for stem in ["a", "twin"] {
        let request = Certificate::read_all(&lab.read(&format!("{stem}.cert"))).unwrap().remove(0);
        let mut broken = request.packet().wire().to_vec();
        let middle = broken.len() - 1000;
        broken[middle] ^= 1;
        lab.write("broken", broken);
        lab.refuses(&issue("broken"), 3, "does not verify");
    }
    lab.refuses(&issue("twin.cert --identity /lab/a"), 3, "is for /lab, not /lab/a");

    lab.run("ndnseal key new /lab/b --out b --issuer twin.key");
    lab.refuses(&issue("twin.cert"), 3, "the issuer's own identity");
    lab.refuses(&issue("b.cert"), 3, "signed by another issuer");
    for rest in ["a.cert", "twin.cert --identity /lab", "b.cert --identity /lab/b"] {
        assert_eq!(lab.fails(&mut lab.command(&issue(rest)), 0), "");
        // What the issuer has confirmed once, it renews without being told again.
        lab.run(&issue("new.cert"));
        fs::remove_file(lab.path("new.cert")).unwrap();
    }
}

#[test]
fn a_new_key_has_its_issuers_algorithm_unless_another_is_asked_for() {
    let lab = Lab::new();
    lab.run("ndnseal key new /lab --out lab --alg ml-dsa-65-ed25519");
    let new = |rest: &str| format!("ndnseal key new /lab/a --issuer lab.key --out {rest}");
    assert_eq!(lab.json(&new("a"))["algorithm"], "ml-dsa-65-ed25519");
    assert_eq!(lab.json(&new("b --alg ed25519"))["algorithm"], "ed25519");
    lab.refuses(&new(&format!("c --seed {}", "07".repeat(32))), 2, "give --alg");
}

#[test]
fn inspect_names_what_it_cannot_read() {
    let lab = Lab::new();
    let pem = include_str!("../../../crates/security/tests/foreign/rsa-1024.cert");
    lab.write("rsa", pem.lines().filter(|line| !line.contains([':', '-'])).collect::<String>());
    lab.refuses("ndnseal inspect rsa", 2, "RSA key has 1024 bits");
    lab.write("notes", "nothing of ours");
    lab.refuses("ndnseal inspect notes", 2, "is not a seal, certificate, key");
}

#[test]
fn a_chain_from_a_hash_based_anchor_verifies_across_a_forwarder() {
    let lab = Lab::new();
    lab.write("file", noise(50_000));
    lab.run("ndnseal key new /org --out root --alg slh-dsa-b-128f");
    lab.run("ndnseal key new /org/lab --out lab --alg ecdsa-p256 --issuer root.key");
    lab.run("ndnseal key new /org/lab/alice --out alice --issuer lab.key --valid-for 30d --alg ml-dsa-b-44");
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
        format!(
            "ndnseal verify file --name /lab/a --trust lab.cert --at {}",
            Timestamp::from_unix(seconds)
        )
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
    assert!(String::from_utf8(lab.read("pages/ndnseal-get.1")).unwrap().contains("Reuse data"));
    assert!(
        String::from_utf8(lab.run("ndnseal --version"))
            .unwrap()
            .contains(&ndnseal_pq::backend().to_string())
    );
}
