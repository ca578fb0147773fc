//! Steps that the tests of other programs' keys and certificates share.

use std::fs::{self, File};
use std::process::Command;

use crate::lab::{Lab, eventually};

/// Makes the key `ours.key` of `/lab/ours`, and `request`: its certificate as bare base64, which is
/// the only form that ndnsec reads.
pub(crate) fn request(lab: &Lab, algorithm: &str) {
    lab.run(&format!("ndnseal key new /lab/ours --alg {algorithm} --out ours"));
    let strip = lab.run("sed -e 1,/^-----BEGIN/d -e /^-----END/,$d ours.cert");
    fs::write(lab.path("request"), strip).unwrap();
}

/// Has `issue` certify our key, then signs with that certificate and verifies up to `anchor`.
pub(crate) fn follow_chain(lab: &Lab, anchor: &[u8], issue: &mut Command) {
    fs::write(lab.path("anchor.cert"), anchor).unwrap();
    fs::write(lab.path("ours.cert"), lab.run_command(issue)).unwrap();
    fs::write(lab.path("file"), "content").unwrap();
    // ndnsec's certificates start to be valid a second after they are made.
    eventually("the certificate is valid", || {
        let sign = lab.command("ndnseal sign file --name /lab/ours/file --key ours.key").output();
        sign.unwrap().status.success().then_some(())
    });
    lab.run("ndnseal verify file --name /lab --trust anchor.cert");
}

/// Runs a command with `input` as its standard input, and keeps what it prints as `output`.
pub(crate) fn pipe(lab: &Lab, input: &str, line: &str, output: &str) {
    let printed = lab.run_command(lab.command(line).stdin(File::open(lab.path(input)).unwrap()));
    fs::write(lab.path(output), printed).unwrap();
}

pub(crate) fn sign_and_verify(lab: &Lab, options: &str, anchor: &str) {
    fs::write(lab.path("file"), "content").unwrap();
    lab.run(&format!("ndnseal sign file --name /lab/a/f --key a.key {options}"));
    lab.run(&format!("ndnseal verify file --name /lab --trust {anchor}"));
}
