//! `key import` and `cert export`, on files that other programs wrote.

use super::*;

fn with_foreign_files() -> Lab {
    let lab = Lab::new();
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../crates/security/tests/foreign/.");
    lab.run_command(lab.command("cp -R").arg(folder).arg("."));
    lab.write("pass", "sesame");
    lab.write("file", noise(20_000));
    lab
}

#[test]
fn a_safe_bags_key_publishes_under_a_chain_of_rsa_p384_and_p521() {
    let lab = with_foreign_files();
    let import = "ndnseal key import ndnsec.safebag --passphrase-file pass";
    let report = lab.json(&format!("{import} --out carol --cert rsa.cert --cert p384.cert"));
    assert_eq!(report["name"], lab.json("ndnseal inspect p256.cert")["name"]);
    assert_eq!(lab.json("ndnseal inspect carol.key")["encrypted"], true);
    assert_eq!(lab.run("ndnseal cert export carol.cert"), lab.read("p256.cert"));

    let _server = lab.serve(
        "ndnseal put file --name /ndn/edu/site/carol/f --key carol.key --passphrase-file pass --listen @s",
    );
    for anchor in ["p521", "p384", "rsa"] {
        let get = format!("ndnseal get /ndn/edu/site/carol/f --trust {anchor}.cert --connect @s");
        assert!(lab.run(&format!("{get} -o -")) == noise(20_000));
    }

    lab.run(&format!("{import} --out open --no-encrypt"));
    assert_eq!(lab.json("ndnseal inspect open.key")["encrypted"], false);
}

#[test]
fn an_ndnd_key_keeps_its_certificate_or_at_least_its_name() {
    let lab = with_foreign_files();
    let theirs = lab.json("ndnseal inspect ndnd-ed25519.cert");
    let beside = lab.json("ndnseal key import ndnd-ed25519.key --out dave");
    assert_eq!(beside["name"], theirs["name"]);

    lab.write("alone", lab.read("ndnd-ed25519.key"));
    assert_eq!(lab.json("ndnseal key import alone --out own")["self_signed"], true);
    lab.run("ndnseal sign file --name /ndn/dave/f --key own.key");
    lab.run("ndnseal verify file --trust ndnd-ed25519.cert");

    lab.run("ndnseal key new /ndn --out root");
    let issued = lab.json("ndnseal key import alone --out issued --issuer root.key");
    assert_eq!(issued["self_signed"], false);
    lab.run("ndnseal verify file --trust issued.cert");

    let said = lab.fails(&mut lab.command("ndnseal key import alone --out b --identity /b"), 0);
    assert!(said.contains("was named under /ndn/dave"), "{said}");
    assert_eq!(lab.json("ndnseal inspect b.cert")["identity"], "/b");
}

#[test]
fn an_openssl_key_is_given_an_identity() {
    let lab = with_foreign_files();
    lab.refuses("ndnseal key import ed25519.der --out a", 2, "--identity");
    lab.run("ndnseal key import ed25519.der --out a --identity /a");
    lab.run("ndnseal key import pbkdf2-sha256.pem --out b --identity /a/b --passphrase-file pass --issuer a.key");
    lab.run("ndnseal sign file --name /a/b/f --key b.key --passphrase-file pass");
    lab.run("ndnseal verify file --name /a/b --trust a.cert");
}

#[test]
fn the_source_of_an_imported_signing_key_is_not_published_in_any_encoding() {
    let lab = with_foreign_files();
    lab.run("ndnseal key new /a --out other --alg ed25519");
    for source in ["ndnd-p256.key", "ndnd-ed25519.key", "p256-sec1.pem", "pkcs8"] {
        lab.write("pkcs8", lab.read("other.key"));
        let pem = String::from_utf8(lab.read(source)).unwrap();
        let body = pem.rsplit("-----BEGIN").next().unwrap().lines();
        let base64: Vec<_> = body.filter(|line| !line.contains([':', '-'])).collect();
        lab.write("base64", base64.join("\n").trim());
        let binary = lab.run("base64 -d base64");
        for encoded in [pem.into_bytes(), lab.read("base64"), binary] {
            lab.write("d/original", encoded);
            lab.run("ndnseal key import d/original --out k --identity /a");
            for path in ["d", "d/original"] {
                let sign = format!("ndnseal sign {path} --name /a/d --key");
                lab.refuses(&format!("{sign} k.key"), 2, "\"d/original\" holds the signing key");
            }
            lab.run("rm k.key k.cert");
        }
    }

    // A certificate is a packet too.
    lab.write("d/original", lab.run("base64 -d p256.cert"));
    lab.write("d/p256.cert", lab.read("p256.cert"));
    let sign = "ndnseal sign d --name /a/d --key other.key";
    assert_eq!(lab.fails(&mut lab.command(sign), 0), "");
}

#[test]
fn what_cannot_be_imported_is_named_and_leaves_nothing() {
    let lab = with_foreign_files();
    lab.write("wrong", "barley");
    for (rest, cause) in [
        ("ndnsec-rsa.safebag", "algorithm is RSA"),
        ("ndnd-rsa.key", "algorithm is RSA"),
        ("rsa.pem --identity /a", "algorithm is RSA"),
        ("ndnsec.safebag --passphrase-file wrong", "passphrase is wrong"),
        ("ndnsec.safebag --passphrase-file pass --valid-for 1d", "keeps its certificate"),
        ("ndnd-p256.key --cert p256.cert", "certificate of another key"),
        ("p256.cert", "a certificate where a private key belongs"),
        ("openssh", "OpenSSH"),
    ] {
        lab.refuses(&format!("ndnseal key import {rest} --out a"), 2, cause);
    }
    lab.refuses("ndnseal key import ndnd-p256.key --out ndnd-p256", 1, "never overwritten");
    lab.refuses("ndnseal cert export p521.cert --out ndnd-p256.key", 1, "ndnd-p256.key");
}

#[test]
fn other_commands_point_to_import() {
    let lab = with_foreign_files();
    for (key, status) in
        [("ndnsec.safebag", 2), ("ndnd-p256.key", 2), ("ed25519.der", 2), ("p256-sec1.pem", 1)]
    {
        lab.run(&format!("chmod 600 {key}"));
        let line = format!("ndnseal sign file --name /a/f --key {key}");
        lab.refuses(&line, status, "ndnseal key import");
    }
}
