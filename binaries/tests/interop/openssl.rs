//! Keys and certificates going to and from real `ndnsec`, ndnd and OpenSSL, found on PATH.

mod lab;

use std::fs::{self, File};

use lab::Lab;

/// Runs a command with `input` as its standard input, and keeps what it prints as `output`.
fn pipe(lab: &Lab, input: &str, line: &str, output: &str) {
    let printed = lab.run_command(lab.command(line).stdin(File::open(lab.path(input)).unwrap()));
    fs::write(lab.path(output), printed).unwrap();
}

fn sign_and_verify(lab: &Lab, options: &str, anchor: &str) {
    fs::write(lab.path("file"), "content").unwrap();
    lab.run(&format!("ndnseal sign file --name /lab/a/f --key a.key {options}"));
    lab.run(&format!("ndnseal verify file --trust {anchor}"));
}

#[test]
#[ignore = "needs ndnsec"]
fn a_key_of_ndnsec_is_imported_and_our_certificate_for_it_installed() {
    let lab = Lab::new();
    fs::write(lab.path("pass"), "sesame").unwrap();
    fs::write(lab.path("root"), lab.run("ndnsec key-gen --type r /lab")).unwrap();
    fs::write(lab.path("request"), lab.run("ndnsec key-gen /lab/a")).unwrap();
    pipe(&lab, "request", "ndnsec cert-gen --sign-id /lab -", "issued");
    lab.run("ndnsec cert-install issued");
    lab.run("ndnsec export --identity /lab/a --password sesame --output bag");
    lab.run("ndnseal key import bag --out a --passphrase-file pass");
    sign_and_verify(&lab, "--passphrase-file pass", "root");

    lab.run("ndnseal key new /lab --alg ecdsa-p256 --out ours");
    lab.run("ndnseal cert issue request --issuer ours.key --out new.cert");
    lab.run("ndnseal cert export new.cert --out new");
    lab.run("ndnsec cert-install new");
    assert_eq!(lab.run("ndnsec cert-dump --identity /lab/a"), fs::read(lab.path("new")).unwrap());
}

#[test]
#[ignore = "needs ndnd"]
fn a_key_of_ndnd_is_imported_under_each_kind_of_issuer() {
    for (issuer, subject) in
        [("rsa 3072", "ed25519"), ("ecc secp384r1", "ecc secp256r1"), ("ecc secp521r1", "ed25519")]
    {
        let lab = Lab::new();
        fs::write(lab.path("root"), lab.run(&format!("ndnd sec keygen /lab {issuer}"))).unwrap();
        fs::write(lab.path("key"), lab.run(&format!("ndnd sec keygen /lab/a {subject}"))).unwrap();
        pipe(&lab, "root", "ndnd sec sign-cert root", "root.cert");
        pipe(&lab, "key", "ndnd sec sign-cert root", "issued");
        lab.run("ndnseal key import key --cert issued --out a");
        sign_and_verify(&lab, "", "root.cert");
    }
}

#[test]
#[ignore = "needs openssl"]
fn a_key_of_openssl_is_imported_plain_or_encrypted() {
    for algorithm in ["ed25519", "EC -pkeyopt ec_paramgen_curve:P-256"] {
        for form in ["", "-outform DER", "-aes256 -pass pass:sesame", "-des3 -pass pass:sesame"] {
            let lab = Lab::new();
            fs::write(lab.path("pass"), "sesame").unwrap();
            lab.run(&format!("openssl genpkey -algorithm {algorithm} {form} -out key"));
            lab.run("ndnseal key import key --out a --identity /lab/a --passphrase-file pass");
            sign_and_verify(&lab, "--passphrase-file pass", "a.cert");
            let public =
                |key| lab.run(&format!("openssl pkey -in {key} -passin file:pass -pubout"));
            assert_eq!(public("a.key"), public("key"));
        }
    }
}
