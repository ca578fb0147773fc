//! Encrypted publications.

use std::path::{Path, PathBuf};

use ndnseal_packet::{ContentType, Data};
use ndnseal_security::{Certificate, ContentKey, PrivateKey, PublicationName, Signer, Trust};
use ndnseal_transfer::Seal;

use super::*;

#[test]
fn two_recipients_read_a_file_through_a_keyless_mirror_and_no_third_does() {
    let lab = Lab::with_key();
    let content = b"attack at dawn. ".repeat(5000);
    lab.write("file", &content);
    lab.refuses("ndnseal key new /lab/x --out x --alg ml-kem-768", 2, "--issuer");
    for (who, algorithm) in [("ann", "ml-kem-768"), ("ben", "ml-kem-b-768"), ("eve", "ml-kem-768")]
    {
        lab.run(&format!(
            "ndnseal key new /lab/{who} --out {who} --alg {algorithm} --issuer lab.key"
        ));
    }
    assert_eq!(
        lab.json("ndnseal sign file --name /lab/f --key lab.key --to ann.cert --to ben.cert")["recipients"],
        2
    );
    assert!(!lab.read("file.enc").windows(6).any(|window| window == b"attack"));

    let origin = lab.serve("ndnseal put file.enc --listen @origin");
    lab.run("ndnseal get /lab/f --trust lab.cert --connect @origin -o mirrored --save-seal");
    drop(origin);
    lab.run("ndnseal verify mirrored --trust lab.cert");
    let _mirror = lab.serve("ndnseal put mirrored --listen @s");
    for who in ["ann", "ben"] {
        lab.run(&format!(
            "ndnseal get /lab/f {FROM} --decrypt {who}.key --order random -o {who}.txt"
        ));
        assert!(lab.read(&format!("{who}.txt")) == content);
        assert!(
            lab.run(&format!(
                "ndnseal get /lab/f {FROM} --decrypt {who}.key --range 8170-20000 -o -"
            )) == content[8170..=20000]
        );
    }
    lab.refuses(
        &format!("ndnseal get /lab/f {FROM} -o out --decrypt eve.key"),
        3,
        "not encrypted to this key",
    );
    lab.refuses(&format!("ndnseal get /lab/f {FROM} -o out"), 3, "--decrypt");
    lab.refuses(
        &format!("ndnseal get /lab/f {FROM} -o out --decrypt ann.key --save-seal"),
        2,
        "covers the ciphertext",
    );
    lab.refuses(
        &format!("ndnseal get /lab/f {FROM} -o out --decrypt ann.key --reuse file"),
        2,
        "without --reuse",
    );

    lab.refuses(
        "ndnseal put file --follow --name /lab/t --key lab.key --to ann.cert --listen @t",
        2,
        "cannot be encrypted",
    );
    lab.refuses("ndnseal sign file --name /lab/f --key lab.key --to lab.cert", 2, "ml-kem-768");
}

#[test]
fn sizes_at_the_edges_of_an_encrypted_segment_round_trip() {
    let lab = Lab::with_key();
    lab.run("ndnseal key new /lab/ann --out ann --alg ml-kem-768 --issuer lab.key");
    for len in [0, 1, 8175, 8176, 8177] {
        lab.write("file", noise(len));
        let _put =
            lab.serve("ndnseal put file --name /lab/f --key lab.key --to ann.cert --listen @s");
        lab.run(&format!("ndnseal get /lab/f {FROM} --decrypt ann.key -o out --force"));
        assert!(lab.read("out") == noise(len));
    }
}

#[test]
fn a_ciphertext_that_a_copier_signed_again_is_not_decrypted() {
    let lab = Lab::with_key();
    lab.write("bid", "one million");
    lab.run("ndnseal key new /lab/ann --out ann --alg ml-kem-768 --issuer lab.key");
    lab.run("ndnseal key new /lab/eve --out eve --issuer lab.key");
    lab.run("ndnseal sign bid --name /lab/bid --key lab.key --to ann.cert");
    assert_eq!(lab.json("ndnseal inspect bid.enc.seal")["bound"], true);

    let key = PrivateKey::from_pem(&lab.read("eve.key"), None).unwrap();
    let eve = Signer::new(key, Certificate::read_chain(&lab.read("eve.cert")).unwrap()).unwrap();
    let original = Seal::open(&lab.path("bid.enc.seal")).unwrap().manifest();
    let name = PublicationName::new("/lab/eve/bid".parse().unwrap(), 1).unwrap();
    let copy = Data::builder(name.manifest()).content_type(ContentType::MANIFEST);
    let copy = eve.sign_packet(copy.content(original.packet().content())).unwrap();

    // With one segment, the only leaf is the root.
    let packets = [&copy.wire()[..], eve.certificate().packet().wire()].concat();
    let packets_len = (packets.len() as u32).to_be_bytes();
    let seal = [&b"NDNSEALF\0\0\0\x01"[..], &packets_len, &packets, original.root()].concat();
    lab.write("copy.seal", [&seal[..], blake3::hash(&seal).as_bytes()].concat());

    let _put = lab.serve("ndnseal put bid.enc --seal copy.seal --listen @s");
    let get = format!("ndnseal get /lab/eve/bid {FROM} --decrypt ann.key -o out");
    lab.refuses(&get, 3, "made for another name or signer");
}

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

/// The plaintext of a stored publication of one segment, and whether it is bound.
fn decrypt_fixture(name: &str) -> (Vec<u8>, bool) {
    let read = |name| fs::read(fixture(name)).unwrap();
    let trust = Trust::new(Certificate::read_all(&read("1/anchor.cert")).unwrap());
    let recipient = PrivateKey::from_pem(&read("1/ml-kem-768.key"), None).unwrap();
    let seal = Seal::open(&fixture(&format!("{name}.seal"))).unwrap();
    let then = "2026-12-26".parse().unwrap();
    let manifest = trust.verify(&seal.manifest(), &seal.chain(), &[], then).unwrap();

    let segment = manifest.verifier().verify(manifest.segment(0, &read(name), &[])).unwrap();
    let key = ContentKey::unwrap(&manifest, &recipient).unwrap();
    let mut plaintext = Vec::new();
    key.decrypt(&segment, &mut plaintext).unwrap();
    plaintext.truncate(plaintext.len() - manifest.listing_len().unwrap_or(0) as usize);
    (plaintext, key.is_bound())
}

#[test]
fn stored_ciphertexts_of_each_format_open_and_only_the_first_is_unbound() {
    assert_eq!(decrypt_fixture("1/secret.enc"), (noise(100), false));
    assert_eq!(decrypt_fixture("2/bound.enc"), (b"bound to its name\n".into(), true));
    assert_eq!(decrypt_fixture("2/tree.enc"), (b"first\nsecond\n".into(), true));
}
