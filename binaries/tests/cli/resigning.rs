//! `resign`.

use super::repositories::flip;
use super::*;

#[test]
fn a_seal_is_signed_again_under_another_key_name_and_expiry() {
    let lab = Lab::with_key();
    lab.run("ndnseal key new /new --alg ml-dsa-44 --out new");
    lab.write("f", noise(100_000));
    lab.write("d/a", noise(30_000));
    for (path, scheme) in [("f", "sha256-merkle"), ("f", "per-segment"), ("d", "blake3-merkle")] {
        let sign = format!("ndnseal sign {path} --name /lab/x --key lab.key --scheme {scheme}");
        let old = lab.json(&format!("{sign} --segment-size 4K --expires 1d"));
        let same = lab.json(&format!("ndnseal resign {path} --key lab.key"));
        assert_eq!((&same["previous_trusted"], &same["expires"]), (&true.into(), &old["expires"]));

        let resign = format!("ndnseal resign {path} --key new.key --name /new/y/v=2 --no-expiry");
        lab.fails(&mut lab.command(&format!("{resign} --trust new.cert")), 3);
        let new = lab.json(&format!("{resign} --trust lab.cert"));
        assert!(new["root"] == old["root"] && new["expires"].is_null() && lab.stderr().is_empty());
        lab.run(&format!("ndnseal verify {path} --trust new.cert --name /new/y/v=2"));
    }
}

#[test]
fn resign_reads_little_and_says_what_it_took_on_trust() {
    let lab = Lab::with_key();
    lab.run("ndnseal key new /lab --out new");
    lab.write("f", noise(2_000_000));
    lab.run("ndnseal sign f --name /lab/f --key lab.key");
    // No sample of 64 segments takes in the second.
    flip(&lab.path("f"), 9000);
    lab.refuses("ndnseal resign f --key new.key --rehash", 3, "damaged bytes 8192-16383");
    let said = String::from_utf8(lab.run("ndnseal resign f --key new.key")).unwrap();
    assert!(said.contains("only as far as it was verified") && said.contains("only sampled"));
    assert!(lab.stderr().contains("taken on trust"));

    lab.write("f", "another size");
    lab.refuses("ndnseal resign f --key new.key", 3, "does not match its seal");
    lab.run("ndnseal key new /lab/reader --alg ml-kem-768 --issuer lab.key --out reader");
    lab.run("ndnseal sign f --name /lab/f --key lab.key --to reader.cert");
    lab.refuses("ndnseal resign f.enc --key lab.key", 2, "sign the plaintext");
}
