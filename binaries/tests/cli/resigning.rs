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
fn resign_hashes_everything_again_unless_the_seal_is_trusted() {
    let lab = Lab::with_key();
    lab.run("ndnseal key new /lab --out new");
    lab.run("ndnseal key new /lab/guest --out guest --issuer lab.key");
    lab.write("f", noise(2_000_000));
    lab.run("ndnseal sign f --name /lab/f --key lab.key --seal own.seal");
    lab.run("ndnseal sign f --name /lab/guest/f --key guest.key --seal guest.seal");
    // No sample of 64 segments takes in the second.
    flip(&lab.path("f"), 9000);
    let refuses = |options: &str| {
        let message = lab.fails(&mut lab.command(&format!("ndnseal resign f {options}")), 3);
        assert!(message.contains("damaged bytes 8192-16383"), "{options}: {message}");
    };
    refuses("--seal own.seal --key lab.key");
    File::open(lab.path("f")).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    refuses("--seal own.seal --key new.key");
    refuses("--seal own.seal --key lab.key --rehash");
    refuses("--seal guest.seal --key lab.key --name /lab/firmware");
    lab.run("cp guest.seal f.seal");
    assert_eq!(lab.json("ndnseal resign f --key lab.key")["content_compared"], false);
    lab.run("ndnseal cert revoke guest.cert --issuer lab.key --list list");
    refuses("--seal guest.seal --key lab.key --revoked list");

    flip(&lab.path("f"), 9000);
    let report = lab.json("ndnseal resign f --key new.key");
    assert!(report["previous_trusted"] == false && report["content_compared"] == true);

    lab.write("f", "another size");
    lab.refuses("ndnseal resign f --key new.key", 3, "does not match its seal");
    lab.run("ndnseal key new /lab/reader --alg ml-kem-768 --issuer lab.key --out reader");
    lab.run("ndnseal sign f --name /lab/f --key lab.key --to reader.cert");
    lab.refuses("ndnseal resign f.enc --key lab.key", 2, "sign the plaintext");
}
