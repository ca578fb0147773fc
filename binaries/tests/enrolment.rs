//! `cert request` and `ca serve` as real processes.

mod lab;

use std::fs::{self, File};
use std::io::Write;
use std::process::Stdio;
use std::time::SystemTime;

use lab::{Lab, Process, eventually};
use ndnseal_security::{Certificate, PrivateKey, RevocationList, Signer};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

const SERVE: &str = "ndnseal ca serve --key lab.key --json";
const REQUEST: &str = "ndnseal cert request --ca lab.cert --json";

/// A running authority, whose output goes to the file `log`.
struct Authority<'a> {
    lab: &'a Lab,
    process: Process,
}

impl<'a> Authority<'a> {
    fn start(lab: &'a Lab, options: &str) -> Self {
        let log = File::create(lab.path("log")).unwrap();
        let mut authority = Self {
            lab,
            process: lab.spawn(lab.command(&format!("{SERVE} {options}")).stdout(log)),
        };
        eventually("the authority is ready", || {
            assert_eq!(authority.process.0.try_wait().unwrap(), None);
            authority.lines().into_iter().find(|line| line["ready"] == true)
        });
        authority
    }

    fn lines(&self) -> Vec<Value> {
        let log = fs::read_to_string(self.lab.path("log")).unwrap();
        log.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    fn pins(&self) -> Vec<String> {
        self.lines().iter().filter_map(|line| Some(line["pin"].as_str()?.into())).collect()
    }

    /// Starts the client `line`, and waits until the operator is shown its PIN.
    fn await_pin(&self, line: &str) -> (Process, String) {
        let earlier = self.pins().len();
        let mut command = self.lab.command(line);
        command.stdin(Stdio::piped()).stdout(File::create(self.lab.path("report")).unwrap());
        let mut client = self.lab.spawn(&mut command);
        let pin = eventually("a PIN is shown", || {
            assert_eq!(client.0.try_wait().unwrap(), None, "{line}");
            self.pins().into_iter().nth(earlier)
        });
        (client, pin)
    }

    /// Runs the client `line` to its end, typing its PIN, and gives its output.
    fn enrol(&self, line: &str) -> Vec<u8> {
        let (mut client, pin) = self.await_pin(line);
        writeln!(client.0.stdin.as_mut().unwrap(), "{pin}").unwrap();
        assert!(client.succeeds(), "{line}");
        fs::read(self.lab.path("report")).unwrap()
    }
}

fn lab_with_anchor() -> Lab {
    let lab = Lab::new();
    lab.run("ndnseal key new /lab --out lab");
    lab
}

fn json(output: Vec<u8>) -> Value {
    serde_json::from_slice(&output).unwrap()
}

fn exit_status(process: &mut Process) -> i32 {
    eventually("a process ends", || process.0.try_wait().unwrap()).code().unwrap()
}

#[track_caller]
fn assert_fails(lab: &Lab, line: &str, status: i32, phrase: &str) {
    let output = lab.command(line).output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(status) && message.contains(phrase), "{output:?}");
}

#[test]
fn keys_enrolled_through_a_forwarder_sign_and_receive_a_publication() {
    let lab = lab_with_anchor();
    let _forwarder = lab.serve("ndnseal forward --listen @local");
    let authority = Authority::start(&lab, "");
    let alice =
        json(authority.enrol(&format!("{REQUEST} /lab/alice --out alice --alg ml-dsa-b-87")));
    assert_eq!([&alice["suite"], &alice["challenge"]], ["post-quantum", "pin"]);
    authority.enrol(&format!("{REQUEST} /lab/ann --out ann --alg ml-kem-768"));
    let bob = json(authority.enrol(&format!("{REQUEST} /lab/bob --out bob --suite standard")));
    assert_eq!([&bob["suite"], &bob["algorithm"]], ["standard", "ml-dsa-b-44"]);

    fs::write(lab.path("note"), "for Ann").unwrap();
    let _producer =
        lab.serve("ndnseal put note --name /lab/alice/note --key alice.key --to ann.cert");
    lab.run("ndnseal get /lab/alice/note --trust lab.cert --decrypt ann.key -o copy");
    assert_eq!(fs::read(lab.path("copy")).unwrap(), b"for Ann");
}

#[test]
fn a_killed_authority_keeps_its_record_and_renews_with_no_pin() {
    let lab = lab_with_anchor();
    let alice = format!("{REQUEST} /lab/alice --out alice");
    let first = json(Authority::start(&lab, "--listen @local").enrol(&alice));
    let key = fs::read(lab.path("alice.key")).unwrap();

    let mut authority = Authority::start(&lab, "--listen @local");
    assert_fails(&lab, &format!("{SERVE} --listen @other"), 1, "another authority is using");
    let renewed = json(lab.run(&alice));
    assert_eq!(renewed["challenge"], "possession");
    assert_eq!(fs::read(lab.path("alice.key")).unwrap(), key);
    let rolled = json(lab.run(&format!("{REQUEST} /lab/alice --out next --proof alice.key")));
    assert_ne!(rolled["public_key"], first["public_key"]);
    assert_fails(
        &lab,
        &format!("{REQUEST} /lab/bob --out bob --proof alice.key"),
        3,
        "renews only",
    );
    assert!(!lab.path("bob.key").exists() && authority.pins().is_empty());

    let listed = json(lab.run("ndnseal ca list --key lab.key --json"));
    let names: Vec<_> =
        listed["certificates"].as_array().unwrap().iter().map(|it| &it["name"]).collect();
    assert_eq!(names, [&first["name"], &renewed["name"], &rolled["name"]]);
    assert_eq!(listed["certificates"][2]["credential"], renewed["name"]);

    kill_process(Pid::from_child(&authority.process.0), Signal::TERM).unwrap();
    assert!(authority.process.succeeds() && !lab.path("local").exists());
    fs::write(lab.path("lab.record/00000002.issued"), "torn").unwrap();
    assert_fails(&lab, &format!("{SERVE} --listen @local"), 1, "00000002.issued\" is damaged");
}

#[test]
fn a_key_that_is_revoked_while_the_authority_runs_no_longer_renews() {
    let lab = lab_with_anchor();
    let chain = |file| Certificate::read_chain(&fs::read(lab.path(file)).unwrap()).unwrap();
    let key = PrivateKey::from_pem(&fs::read(lab.path("lab.key")).unwrap(), None).unwrap();
    let signer = Signer::new(key, chain("lab.cert")).unwrap();
    let publish = |previous, revoked: &[&[Certificate]]| {
        let now = SystemTime::now().into();
        let list = RevocationList::sign(&signer, previous, revoked, now, lab::PATIENCE).unwrap();
        fs::write(lab.path("list"), list.to_file()).unwrap();
        list
    };
    assert_fails(&lab, &format!("{SERVE} --listen @local --revoked list"), 1, "cannot read");
    let empty = publish(None, &[]);
    let authority = Authority::start(&lab, "--listen @local --revoked list");
    let alice = format!("{REQUEST} /lab/alice --out alice");
    authority.enrol(&alice);
    lab.run(&alice);

    lab.run("ndnseal ca list --key lab.key --export issued");
    assert_eq!(chain("issued/2.cert")[0], chain("alice.cert")[0]);
    publish(Some(&empty), &[&chain("issued/1.cert")]);
    assert_fails(&lab, &alice, 3, "is revoked");
    let rollover = format!("{REQUEST} /lab/alice --out next --proof alice.key");
    for list in [empty.to_file(), b"torn".into()] {
        fs::write(lab.path("list"), list).unwrap();
        assert_fails(&lab, &rollover, 3, "is revoked");
    }
}

#[test]
fn a_renewal_keeps_the_authoritys_algorithm_and_the_credentials_term() {
    let lab = Lab::new();
    lab.run("ndnseal key new /lab --out lab --alg ml-dsa-44-ed25519");
    lab.run("ndnseal key new /lab/guest --out guest --issuer lab.key --valid-for 1h");
    let _authority = Authority::start(&lab, "--listen @local");
    let next = json(lab.run(&format!("{REQUEST} /lab/guest --out next --proof guest.key")));
    assert_eq!(next["algorithm"], "ml-dsa-44-ed25519");
    let next = Certificate::read_all(&fs::read(lab.path("next.cert")).unwrap()).unwrap().remove(0);
    assert_eq!(next.not_after().unix() - next.issued_at().unix(), 3600);
    assert_fails(&lab, &format!("{REQUEST} /lab/guest --out next --encrypt"), 2, "no passphrase");
}

#[test]
fn a_thief_cannot_outrun_a_revocation_by_moving_to_new_keys() {
    let lab = lab_with_anchor();
    lab.run("ndnseal key new /lab/bob --out bob --issuer lab.key");
    let _authority = Authority::start(&lab, "--listen @local");
    let rollover =
        |old: &str, new: &str| format!("{REQUEST} /lab/bob --out {new} --proof {old}.key");
    lab.run(&rollover("bob", "second"));
    lab.run(&rollover("second", "third"));

    let revoke = "ndnseal cert revoke bob.cert --issuer lab.key --list list --json";
    assert_fails(&lab, revoke, 2, "used to get 2 other keys");
    assert_eq!(json(lab.run(&format!("{revoke} --allow-successors")))["added"], 1);
    assert_fails(&lab, &rollover("third", "fourth"), 3, "was got through");

    fs::write(lab.path("note"), "x").unwrap();
    lab.run("ndnseal sign note --name /lab/bob/note --key third.key");
    assert_eq!(json(lab.run(&format!("{revoke} --with-successors")))["added"], 2);
    assert_fails(&lab, "ndnseal verify note --name /lab/bob --trust lab.cert", 3, "revoked");
    assert_eq!(json(lab.run(revoke))["added"], 0);
}

#[test]
fn an_authority_finds_its_own_list_on_the_network() {
    let lab = lab_with_anchor();
    lab.run("ndnseal key new /lab/bob --out bob --issuer lab.key");
    // Another user's commands, so that nothing reaches the authority through the memory.
    let elsewhere = format!("env XDG_STATE_HOME={} ndnseal", lab.path("elsewhere").display());
    lab.run(&format!("{elsewhere} cert revoke bob.cert --issuer lab.key --list list"));
    let _forwarder = lab.serve("ndnseal forward --listen @local");
    let _list = lab.serve(&format!("{elsewhere} put list"));
    let _authority = Authority::start(&lab, "");
    assert_fails(&lab, &format!("{REQUEST} /lab/bob --out next --proof bob.key"), 3, "is revoked");
}

#[test]
fn nothing_is_certified_by_or_for_a_key_that_is_known_to_be_revoked() {
    let lab = lab_with_anchor();
    let seed = format!("--seed {}", "07".repeat(32));
    lab.run(&format!("ndnseal key new /lab/site --out site --issuer lab.key {seed}"));
    lab.run("ndnseal key new /lab/site/a --out a");
    lab.run("ndnseal key new /lab --out successor");
    lab.run("ndnseal cert revoke site.cert --issuer lab.key --list list");
    let _forwarder = lab.serve("ndnseal forward --listen @local");
    for line in [
        "key new /lab/site/b --issuer site.key",
        &format!("key new /lab/other --issuer lab.key {seed}"),
        "key import site.key --issuer lab.key",
        "cert issue a.cert --issuer site.key",
        "cert issue site.cert --issuer lab.key",
        "cert issue site.cert --issuer site.key",
        "cert issue site.cert --issuer successor.key --identity /lab/site",
        "cert request /lab/site/b --ca site.cert",
    ] {
        assert_fails(&lab, &format!("ndnseal {line} --out new"), 3, "revoked");
        assert!(["new", "new.key", "new.cert"].iter().all(|file| !lab.path(file).exists()));
    }
}

#[test]
fn a_script_gives_the_pin_in_a_file_and_a_wrong_one_leaves_no_key() {
    let lab = lab_with_anchor();
    let authority = Authority::start(&lab, "--listen @local");
    let line = format!("{REQUEST} /lab/alice --out alice --pin-file pin");
    let (mut client, pin) = authority.await_pin(&line);
    fs::write(lab.path("pin"), format!("\u{feff}\r\n{} {}\r\n", &pin[..6], &pin[6..])).unwrap();
    assert!(client.succeeds());

    assert_fails(
        &lab,
        &format!("{REQUEST} /lab/bob --out bob --pin-file pin"),
        3,
        "is not that of",
    );
    assert_fails(&lab, &format!("{REQUEST} /lab/bob --out bob"), 2, "ended before it gave a PIN");
    assert!(!lab.path("bob.key").exists() && !lab.path("bob.cert").exists());
}

#[test]
fn a_certificate_that_cannot_be_recorded_is_not_sent() {
    let lab = lab_with_anchor();
    let mut authority = Authority::start(&lab, "--listen @local");
    let (mut client, pin) =
        authority.await_pin(&format!("{REQUEST} /lab/alice --out alice --timeout 3"));
    fs::remove_dir_all(lab.path("lab.record")).unwrap();
    writeln!(client.0.stdin.as_mut().unwrap(), "{pin}").unwrap();
    assert_eq!(exit_status(&mut authority.process), 1);
    assert_eq!(exit_status(&mut client), 4);
    assert!(!lab.path("alice.cert").exists());
}

#[test]
fn what_cannot_succeed_is_refused_and_no_file_is_replaced() {
    let lab = lab_with_anchor();
    let _authority = Authority::start(&lab, "--listen @local --suite post-quantum");
    lab.run("ndnseal key new /lab --out impostor");
    lab.run("ndnseal key new /lab/bob --out bob");
    let bobs = fs::read(lab.path("bob.cert")).unwrap();
    fs::write(lab.path("lone.cert"), &bobs).unwrap();

    let refuses = |options, status, phrase| {
        assert_fails(&lab, &format!("{REQUEST} {options}"), status, phrase)
    };
    refuses("/other --out new", 3, "only identities under /lab");
    refuses("/lab/a --out new --suite standard", 3, "does not offer the standard suite");
    refuses("/lab/a --out new --valid-for 1y", 2, "at most 7776000 seconds");
    refuses("/lab/a --out new --challenge possession", 2, "give --proof");
    refuses("/lab/a --out missing/new", 1, "missing");
    refuses("/lab/a --out bob", 1, "certifies the key for /lab/bob");
    refuses("/lab/bob --out lone", 1, "choose another --out");
    refuses("/lab/bob --out bob --alg ed25519", 2, "never overwritten");
    refuses("/lab/bob --out new --proof bob.key", 3, "not issued by this authority");
    let line = "ndnseal cert request /lab/a --ca impostor.cert --out new";
    assert_fails(&lab, line, 3, "not signed by the authority's key");
    assert_eq!(fs::read(lab.path("bob.cert")).unwrap(), bobs);
    assert!(!lab.path("new.key").exists());
}

mod ndnd {
    use super::*;

    #[test]
    #[ignore = "needs ndnd"]
    fn ndnd_gets_a_certificate_by_pin() {
        let lab = Lab::new();
        lab.run("ndnseal key new /lab --out lab --alg ecdsa-p256");
        let authority = Authority::start(&lab, "--listen @local");
        for (algorithm, probe) in [("ecc secp256r1", "--no-probe"), ("ed25519", "")] {
            let key = lab.run(&format!("ndnd sec keygen /lab/go {algorithm}"));
            fs::write(lab.path("go.key"), key).unwrap();
            authority.enrol(&format!("ndnd certcli lab.cert -c pin -k go.key -o go {probe}"));
            let got = json(lab.run("ndnseal inspect go.cert --json")).to_string();
            let listed = json(lab.run("ndnseal ca list --key lab.key --json"));
            let issued = listed["certificates"].as_array().unwrap().last().unwrap();
            assert!(got.contains(issued["name"].as_str().unwrap()), "{got}");
            assert_eq!([&issued["identity"], &issued["suite"]], ["/lab/go", "standard"]);
        }
    }
}
