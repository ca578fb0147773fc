//! `cert revoke`, and its lists in each command that judges a key.

use std::fs;
use std::process::Stdio;

use crate::attacks::{GET, later};
use crate::lab::{Lab, eventually};

#[test]
fn a_list_counts_from_a_file_and_from_a_source_that_has_it_undeclared() {
    let lab = Lab::with_publishers("");
    lab.add_signed("plain", "old", 1, "text");
    lab.revoke("");
    fs::copy(lab.path("list"), lab.path("earlier")).unwrap();
    lab.revoke("old.cert");
    let _plain = lab.serve_folder("plain");

    let get = format!("{GET} --connect @plain.s");
    let verify = "ndnseal verify text --name /lab --trust lab.cert";
    for line in [&get, verify, "ndnseal repo verify --repo plain --trust lab.cert"] {
        lab.run(line);
        lab.rejects(&format!("{line} --revoked list"), "is revoked");
        lab.rejects(&format!("{line} --revoked earlier"), "is revoked");
        lab.rejects(&format!("{line} {}", later(40 * 24)), "is revoked");
        lab.forget();
    }
    lab.rejects("ndnseal verify text --trust old.cert --revoked list", "is revoked");
    lab.forget();

    let _listed = lab.put_elsewhere("text list", "listed");
    lab.rejects(&format!("{GET} --connect @listed"), "is revoked");
    lab.rejects(&get, "is revoked");
}

#[test]
fn an_undeclared_list_of_an_issuer_below_the_anchor_counts_from_the_network() {
    let lab = Lab::with_publishers("");
    lab.new_key_below("/lab/data/file", "stolen", "old");
    lab.add_signed("origin", "stolen", 1, "text");
    lab.run_elsewhere("ndnseal cert revoke stolen.cert --issuer old.key --list list");
    let _origin = lab.put_elsewhere("text list", "origin.s");

    // Sources get only a moment to offer such a list, which a busy machine may let pass.
    for line in [GET, "ndnseal mirror /lab/data/file --trust lab.cert --repo mirror"] {
        eventually("the key is refused", || {
            lab.forget();
            lab.run("rm -rf mirror");
            let mut command = lab.command(&format!("{line} --connect @origin.s --quiet"));
            (lab.spawn(&mut command).status() == Some(3)).then_some(())
        });
        lab.rejects("ndnseal verify text --name /lab --trust lab.cert", "is revoked");
    }

    lab.forget();
    let _forwarder = lab.serve("ndnseal forward --listen @f --route /=@origin.s --trust lab.cert");
    lab.await_cache("f", 1, false);
}

#[test]
fn a_list_grows_renews_and_is_its_issuers_alone() {
    let lab = Lab::with_publishers("");
    lab.new_key_below("/lab/data/x", "below", "old");
    let revoke = "ndnseal cert revoke --issuer lab.key --list list";
    let first = lab.json(&format!("{revoke} old.cert"));
    lab.write("both.cert", [lab.read("old.cert"), lab.read("new.cert")].concat());
    let second = lab.json(&format!("{revoke} both.cert"));
    let third = lab.json(revoke);
    assert_eq!([&first["added"], &second["added"], &third["added"]], [1, 1, 0]);
    assert!(second["version"].as_u64() < third["version"].as_u64());
    assert_eq!(lab.json("ndnseal inspect list")["revoked"], second["revoked"]);

    fs::remove_file(lab.path("list")).unwrap();
    assert_eq!(lab.json(revoke)["revoked"], second["revoked"], "a list made anew keeps them");

    lab.forget();
    for (arguments, status, cause) in [
        ("lab.cert --issuer lab.key --list list", 2, "cannot revoke itself"),
        ("lab.cert --issuer old.key --list other", 2, "use the key that certified it"),
        ("new.cert --issuer old.key --list other", 2, "use the key that certified it"),
        ("below.cert --issuer old.key --list list", 2, "each key keeps its own"),
        ("old.cert --issuer lab.key --list lab.key", 1, "is not a list"),
    ] {
        lab.refuses(&format!("ndnseal cert revoke {arguments}"), status, cause);
    }
}

#[test]
fn revocations_that_run_at_once_all_count() {
    let lab = Lab::with_publishers("");
    let revoke = |subject| {
        let line = format!("ndnseal cert revoke {subject} --issuer lab.key --list list");
        lab.spawn(lab.command(&line).stdout(Stdio::null()))
    };
    for mut process in ["old.cert", "", "new.cert", ""].map(revoke) {
        assert!(process.succeeds());
    }
    assert_eq!(lab.json("ndnseal inspect list")["revoked"].as_array().unwrap().len(), 2);
}

#[test]
fn a_file_that_is_no_genuine_list_of_these_anchors_is_refused() {
    let lab = Lab::with_publishers("");
    lab.add_signed("repo", "old", 1, "text");
    lab.run("ndnseal repo attest --repo repo --key lab.key --out statement");
    lab.run("ndnseal key new /lab --out impostor --alg ed25519");
    lab.run("ndnseal cert revoke --issuer impostor.key --list foreign");
    lab.revoke("old.cert");
    let mut list = lab.read("list");
    lab.write("short", &list[..list.len() - 1]);
    *list.last_mut().unwrap() ^= 1;
    lab.write("edited", list);

    for (file, status, cause) in [
        ("edited", 3, "forged or damaged"),
        ("short", 3, "malformed"),
        ("foreign", 3, "not trusted"),
        ("statement", 2, "is not a revocation list"),
        ("old.cert", 2, "is not a revocation list"),
        ("absent", 1, "absent"),
    ] {
        lab.refuses(
            &format!("ndnseal verify text --name /lab --trust lab.cert --revoked {file}"),
            status,
            cause,
        );
    }
}

#[test]
fn nothing_is_encrypted_to_a_revoked_recipient() {
    let lab = Lab::with_publishers("--publishes-revocations");
    lab.run("ndnseal key new /lab/reader --out reader --alg ml-kem-768 --issuer lab.key");
    lab.write("secret", "text");
    let sign = "ndnseal sign secret --name /lab/secret --key lab.key --to reader.cert";
    lab.refuses(sign, 3, "is missing");
    lab.revoke("old.cert");
    lab.run(&format!("{sign} --revoked list"));
    lab.revoke("reader.cert");
    lab.refuses(&format!("{sign} --revoked list"), 3, "is revoked");
}

#[test]
fn a_renewal_keeps_the_declaration_and_the_lists_signed_before_it() {
    let lab = Lab::with_publishers("");
    lab.add_signed("repo", "new", 1, "text");
    lab.revoke("old.cert");
    let renew = "ndnseal cert issue lab.cert --issuer lab.key --out lab.cert";
    assert_eq!(lab.json(renew)["publishes_revocations"], false);
    lab.run(&format!("{renew} --publishes-revocations"));
    assert_eq!(lab.json(renew)["publishes_revocations"], true);
    lab.refuses("ndnseal verify text --name /lab --trust lab.cert", 3, "is missing");
    lab.run("ndnseal verify text --name /lab --trust lab.cert --revoked list");
}

#[test]
fn a_running_forwarder_takes_up_a_changed_file() {
    let lab = Lab::with_publishers("");
    lab.add_signed("origin", "old", 1, "text");
    lab.revoke("");
    let _origin = lab.serve_folder("origin");
    let forward = "ndnseal forward --listen @f --route /=@origin.s --trust lab.cert --revoked list";
    let _forwarder = lab.serve(forward).0;

    lab.await_cache("f", 1, true);
    lab.revoke("old.cert");
    lab.await_cache("f", 1, false);
}

#[test]
fn a_running_forwarder_fetches_the_list_that_an_issuer_below_its_anchor_declares() {
    let lab = Lab::new();
    lab.run("ndnseal key new /lab --out lab --alg ed25519");
    lab.run("ndnseal key new /lab/data --out team --issuer lab.key --publishes-revocations");
    lab.new_key_below("/lab/data/file", "old", "team");
    lab.add_signed("origin", "old", 1, "text");
    let _origin = lab.serve_folder("origin");
    // Unlike `serve`, a keyless `put` goes on serving what is revoked.
    let _publisher = lab.put_elsewhere("text", "p");
    let forward = "ndnseal forward --listen @f --route /=@origin.s --route /lab/data/file=@p";
    let _forwarder = lab.serve(&format!("{forward} --trust lab.cert --refresh-lists 200ms")).0;
    lab.await_cache("f", 1, false);

    for (subject, passes) in [("", true), ("old.cert", false)] {
        lab.run_elsewhere(&format!("ndnseal cert revoke {subject} --issuer team.key --list list"));
        lab.add_sealed("origin", "list");
        lab.await_cache("f", 1, passes);
    }
}

#[test]
fn a_server_stops_serving_an_open_version_once_its_repository_revokes_it() {
    let lab = Lab::with_publishers("");
    lab.add_signed("origin", "old", 1, "text");
    let _origin = lab.serve_folder("origin");
    let is_served = || lab.serves("origin.s", "/lab/data/file/v=1/seg=0");
    assert!(is_served());
    lab.run_elsewhere("ndnseal cert revoke old.cert --issuer lab.key --list list");
    lab.add_sealed("origin", "list");
    eventually("the version is withheld", || (!is_served()).then_some(()));
}

#[test]
fn a_damaged_record_of_a_revocation_is_an_error() {
    let lab = Lab::with_publishers("");
    lab.add_signed("origin", "old", 1, "text");
    lab.run("ndnseal cert revoke old.cert --issuer lab.key --list list");
    let verify = "ndnseal verify text --name /lab --trust lab.cert";
    lab.rejects(verify, "is revoked");
    let record = fs::read_dir(lab.path(".local/state/ndnseal/lists")).unwrap().next();
    let record = record.unwrap().unwrap().path();
    fs::write(&record, "").unwrap();
    lab.refuses(verify, 1, record.to_str().unwrap());
}

#[test]
fn a_stored_list_and_statement_of_format_1_still_count() {
    let lab = Lab::new();
    let fixtures = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/statements-1");
    for entry in fs::read_dir(fixtures).unwrap().map(Result::unwrap) {
        fs::copy(entry.path(), lab.path("").join(entry.file_name())).unwrap();
    }
    lab.write("file", "text");
    let verify = "ndnseal verify file --name / --trust anchor.cert --at 2100-01-01";
    lab.rejects(&format!("{verify} --seal honest.seal"), "is missing");
    lab.rejects(&format!("{verify} --seal stolen.seal --revoked list"), "is revoked");
    let verify = format!("{verify} --seal honest.seal --revoked list --statement statement");
    lab.rejects(&format!("{verify} --max-age 1y"), "too long ago");
    lab.run(&format!("{verify} --max-age 100y"));
}
