//! Steps that the tests of management and remote registration share.

use std::fs;
use std::process::Command;

use crate::lab::{Lab, NAME, Process};

pub(crate) const LEN: usize = 300_000;

pub(crate) fn text(lab: &Lab, line: &str) -> String {
    String::from_utf8(lab.run(line)).unwrap()
}

#[track_caller]
pub(crate) fn shows(lab: &Lab, line: &str, parts: &[&str]) -> String {
    let output = text(lab, line);
    for part in parts {
        assert!(output.contains(part), "`{line}` does not show {part:?}:\n{output}");
    }
    output
}

#[track_caller]
pub(crate) fn fails_with(command: &mut Command, part: &str) {
    let output = command.output().unwrap();
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(!output.status.success() && said.contains(part), "{command:?}: {said}");
}

/// A producer on port 7000, and our forwarder at `@local` with no route to it.
pub(crate) fn unconnected(lab: &Lab) -> [Process; 2] {
    lab.publish(LEN);
    let listen = "--listen tcp://127.0.0.1:7000 --listen udp://127.0.0.1:7000";
    let producer = lab.serve(&format!("ndnseal put file {listen}")).0;
    [producer, lab.serve("ndnseal forward --listen @local --listen udp://127.0.0.1").0]
}

/// The anchor `hub` of `/lab`, which certifies `site` for `/lab`, which certifies `door` for the
/// publication's name. `stranger` has the same identity, and no issuer.
pub(crate) fn make_registration_keys(lab: &Lab) {
    let new = "ndnseal key new --alg ecdsa-p256";
    lab.run(&format!("{new} /lab --out hub"));
    lab.run(&format!("{new} /lab --out site --issuer hub.key"));
    lab.run(&format!("{new} {NAME} --out door --issuer site.key"));
    lab.run(&format!("{new} {NAME} --out stranger"));
    fs::write(lab.path("hub.base64"), lab.run("ndnseal cert export hub.cert")).unwrap();
}
