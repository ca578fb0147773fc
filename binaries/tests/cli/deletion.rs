//! What a repository takes, what it deletes, and what a mirror makes of both.

use serde_json::json;

use super::attacks::GET;
use super::repositories::flip;
use super::*;

const PRUNE: &str = "ndnseal repo prune --keep 1 --grace 0 --repo r";
const MIRROR: &str = "ndnseal mirror /lab --repo m --trust lab.cert --connect @r.s";
const NOTHING: [&str; 0] = [];

impl Lab {
    /// The stored versions of `/lab/data/file`.
    fn numbers(&self, repository: &str) -> Vec<u64> {
        let rows = self.listed(&format!("ndnseal repo list /lab/data/file --repo {repository}"));
        rows.iter().map(|row| row["version"].as_u64().unwrap()).collect()
    }

    /// The command that signs `text` into `r` as a version of `/lab/data/file`.
    fn adding(&self, key: &str, version: u64, text: &str) -> String {
        self.write(text, text);
        format!(
            "ndnseal repo add {text} --repo r --key {key}.key --name /lab/data/file/v={version}"
        )
    }

    /// Waits until `line` ends with exit status 3, as it does once something has expired.
    fn await_refusal(&self, line: &str) {
        let status = || self.command(line).output().unwrap().status.code();
        eventually("it has expired", || (status() == Some(3)).then_some(()));
    }
}

#[test]
fn a_version_that_consumers_would_not_get_is_added_only_if_that_is_allowed() {
    let lab = Lab::with_publishers("");
    lab.run("ndnseal key new /lab --out stranger --alg ed25519");
    lab.run(&lab.adding("old", 5, "five"));
    lab.run(&lab.adding("new", 6, "six"));
    lab.write("brief", "brief");
    lab.run("ndnseal sign brief --name /lab/data/file/v=7 --key new.key --expires 1s");
    lab.await_refusal("ndnseal verify brief --trust new.cert");
    for (line, flag) in [
        (lab.adding("new", 4, "four"), "--allow-older"),
        ("ndnseal repo add brief --repo r".into(), "--allow-expired"),
        (lab.adding("stranger", 8, "eight"), "--allow-new-anchor"),
    ] {
        let before = lab.numbers("r");
        lab.rejects(&line, flag);
        assert_eq!(lab.numbers("r"), before);
        lab.run(&format!("{line} {flag}"));
    }
    assert_eq!(lab.numbers("r"), [4, 5, 6, 7, 8]);
    lab.refuses(&lab.adding("new", 9, "four").replace("repo r", "repo no://r"), 2, "is a URL");
    lab.refuses("ndnseal repo verify /lab/typo --repo r", 1, "has no /lab/typo");
}

#[test]
fn the_lists_of_a_repository_count_for_all_that_is_added_to_it() {
    let lab = Lab::with_publishers("");
    lab.run("ndnseal key new /lab/reader --out reader --alg ml-kem-768 --issuer lab.key");
    lab.add_signed("elsewhere", "old", 1, "sealed");
    lab.revoke("old.cert reader.cert");
    lab.add_sealed("r", "list");
    lab.forget();
    lab.rejects("ndnseal repo add sealed --repo r", "is revoked");
    lab.rejects(&lab.adding("old", 2, "text"), "is revoked");
    lab.rejects(&format!("{} --to reader.cert", lab.adding("new", 2, "text")), "is revoked");

    let stored = lab.listed("ndnseal repo list --repo r")[0]["version"].as_u64();
    eventually("a list that is made anew has a higher version", || {
        lab.forget();
        lab.run("rm -f anew");
        let anew = lab.json("ndnseal cert revoke old.cert --issuer lab.key --list anew");
        (anew["version"].as_u64() > stored).then_some(())
    });
    lab.rejects("ndnseal repo add anew --repo r", "omits /lab/reader/KEY");
    lab.run("ndnseal cert revoke reader.cert --issuer lab.key --list anew");
    lab.add_sealed("r", "anew");
}

#[test]
fn a_damaged_an_expired_or_a_strangers_version_supersedes_none() {
    let lab = Lab::with_publishers("");
    lab.run("ndnseal key new /lab --out stranger --alg ed25519");
    for (version, text) in [(1, "one"), (2, "two"), (3, "three")] {
        lab.run(&lab.adding("new", version, text));
    }
    lab.run(&format!("{} --expires 1s --allow-expired", lab.adding("new", 4, "four")));
    lab.await_refusal("ndnseal repo verify --repo r --trust lab.cert");
    lab.run(&format!("{} --allow-new-anchor", lab.adding("stranger", 5, "five")));
    flip(&lab.object("r", b"three"), 12);

    assert_eq!(lab.json(PRUNE)["removed"], json!(["/lab/data/file/v=1"]));
    assert!(lab.stderr().contains("v=3 does not count") && lab.stderr().contains("v=4 does not"));
    lab.run(&format!("{} --allow-new-anchor", lab.adding("new", 6, "six")));
    lab.run(PRUNE);
    assert_eq!(lab.numbers("r"), [5, 6]);
    lab.run(&format!("{PRUNE} --trust lab.cert"));
    assert_eq!(lab.numbers("r"), [6]);
}

#[test]
fn what_the_current_statement_names_is_kept_and_mirrored() {
    let lab = Lab::with_publishers("");
    lab.add_signed("r", "new", 1, "one");
    lab.run("ndnseal repo attest --repo r --key lab.key");
    lab.add_signed("r", "new", 2, "two");
    assert_eq!(lab.json(PRUNE)["removed"], json!(NOTHING));
    let _origin = lab.serve_folder("r");
    lab.run(&format!("{MIRROR} --keep 1"));
    assert_eq!(lab.numbers("m"), [1, 2]);

    lab.run("ndnseal repo attest --repo r --key lab.key");
    lab.run(PRUNE);
    lab.run(&format!("{MIRROR} --keep 1"));
    assert_eq!([lab.numbers("r"), lab.numbers("m")], [[2], [2]]);
}

#[test]
fn a_superseded_version_is_never_declared_current() {
    let lab = Lab::with_publishers("");
    let attest = "ndnseal repo attest --repo r --key lab.key";
    lab.run(&lab.adding("new", 1, "flawed"));
    lab.run(&format!("{} --expires 1s --allow-expired", lab.adding("new", 2, "mended")));
    lab.await_refusal("ndnseal repo verify --repo r --trust lab.cert");
    assert_eq!(lab.json(attest)["current"][0]["name"], "/lab/data/file/v=2");

    lab.run("ndnseal key new /lab --out other --alg ed25519");
    lab.run(&format!("{} --allow-new-anchor", lab.adding("other", 3, "moved")));
    lab.rejects(&format!("{attest} --out statement"), "the first being /lab/data/file/v=3");
    assert_eq!(lab.json("ndnseal inspect statement")["current"], json!(NOTHING));
    let attested = lab.json(&format!("{attest} --trust other.cert"));
    assert_eq!(attested["current"][0]["name"], "/lab/data/file/v=3");

    let by_other = "ndnseal repo attest --repo r --key other.key";
    lab.rejects(by_other, "--allow-new-anchor");
    lab.run(&format!("{by_other} --allow-new-anchor"));
}

#[test]
fn a_renewal_counts_for_older_versions_and_outlives_the_version_that_brought_it() {
    let lab = Lab::with_publishers("");
    lab.run(&lab.adding("new", 1, "one"));
    let verify = format!("ndnseal repo verify --repo r --trust lab.cert {}", attacks::later(48));
    lab.run("ndnseal key new /lab/data --out ci --alg ed25519 --issuer lab.key --valid-for 1d");
    lab.run(&lab.adding("ci", 2, "two"));
    lab.rejects(&verify, "expired");

    lab.run("ndnseal cert issue ci.cert --issuer lab.key --out ci.cert --valid-for 30d");
    lab.run(&lab.adding("ci", 3, "three"));
    lab.run("ndnseal repo remove /lab/data/file/v=3 --repo r");
    lab.run(&verify);
    fs::remove_file(lab.path("r/index")).unwrap();
    assert_eq!(lab.json("ndnseal repo reindex --repo r")["set_aside"], 0);
    lab.run(&verify);
    let _origin = lab.serve_folder("r");
    lab.gets(&format!("--connect @r.s {}", attacks::later(48)), "two");
}

#[test]
fn what_reindex_cannot_account_for_is_not_pruned() {
    let lab = Lab::with_publishers("");
    lab.add_signed("r", "new", 1, "lost");
    fs::remove_file(&lab.walk("r/versions")[0]).unwrap();
    assert_eq!(lab.json("ndnseal repo reindex --repo r")["versions"], 0);
    lab.add_signed("r", "new", 2, "rotten");
    let file = &lab.walk("r/versions")[0];
    flip(file, fs::read(file).unwrap().len() - 1);
    lab.rejects("ndnseal repo reindex --repo r", "left out 1 damaged version");
    lab.run("ndnseal repo reindex --repo r");

    lab.add_signed("r", "new", 3, "three");
    lab.add_signed("r", "new", 4, "four");
    lab.run(PRUNE);
    let are_stored =
        || ["lost", "rotten", "three"].map(|it| lab.object("r", it.as_bytes()).exists());
    assert!(are_stored() == [true, true, false] && file.exists());
    fs::remove_file(lab.path("r/set-aside")).unwrap();
    lab.run(PRUNE);
    assert!(are_stored() == [false; 3] && !file.exists());
}

#[test]
fn reindex_never_guesses_between_two_files_of_one_version() {
    let lab = Lab::with_publishers("");
    let reindex = "ndnseal repo reindex --repo r";
    lab.add_signed("killed", "new", 1, "abandoned");
    lab.add_signed("r", "new", 1, "published");
    let stored = || lab.listed("ndnseal repo list --repo r");
    let published = stored();
    // What an add leaves that is killed before it writes the index.
    lab.run("cp -R killed/objects killed/packs killed/versions r");
    lab.run("mv r/index index");
    lab.rejects(reindex, "both claim to be /lab/data/file/v=1");

    lab.run("mv index r/index");
    lab.run(reindex);
    lab.run(PRUNE);
    assert_eq!(stored(), published);
    assert!(lab.object("r", b"abandoned").exists() && lab.walk("r/versions").len() == 2);
    lab.run("rm r/index");
    lab.run(reindex);
    assert_eq!(stored(), published);
}

#[test]
fn a_mirror_fetches_later_what_once_failed_and_never_what_was_pruned() {
    let lab = Lab::with_publishers("");
    lab.add_signed("r", "new", 1, "one");
    lab.add_signed("r", "new", 2, "two");
    flip(&lab.object("r", b"one"), 12);
    let origin = lab.serve_folder("r");
    eventually("only the damaged version is missing", || {
        lab.fails(&mut lab.command(&format!("{MIRROR} --timeout 2")), 4);
        (lab.numbers("m") == [2]).then_some(())
    });

    drop(origin);
    lab.add_sealed("r", "one");
    let _origin = lab.serve_folder("r");
    lab.run(MIRROR);
    assert_eq!(lab.numbers("m"), [1, 2]);
    lab.run("ndnseal repo prune --keep 1 --repo m");
    assert_eq!(lab.json(MIRROR)["added"], json!(NOTHING));
}

#[test]
fn a_mirror_mends_a_damaged_version_before_it_prunes_the_last_sound_one() {
    let lab = Lab::with_publishers("");
    let mirror = format!("{MIRROR} --keep 1");
    lab.add_signed("r", "new", 1, "one");
    lab.add_signed("r", "new", 2, "two");
    let _origin = lab.serve_folder("r");
    lab.run(MIRROR);
    flip(&lab.object("m", b"two"), 12);
    lab.run(&mirror);
    assert_eq!(lab.numbers("m"), [2]);
    lab.run("ndnseal repo verify --repo m --trust lab.cert");
}

#[test]
fn a_mirror_keeps_an_older_list_that_revokes_what_the_newest_omits() {
    let lab = Lab::with_publishers("");
    lab.add_signed("r", "old", 1, "stolen");
    let first = lab.json("ndnseal cert revoke old.cert --issuer lab.key --list list");
    eventually("a list that is made anew has a higher version", || {
        lab.forget();
        lab.run("rm -f anew");
        let anew = lab.json("ndnseal cert revoke --issuer lab.key --list anew");
        (anew["version"].as_u64() > first["version"].as_u64()).then_some(())
    });
    let _origin = lab.serve_folder("r");
    lab.run(MIRROR);
    let _lists = lab.serve("ndnseal put stolen list anew --listen @lists").0;
    lab.run("ndnseal mirror /lab --repo m --trust lab.cert --connect @lists");
    lab.forget();
    assert_eq!(lab.json("ndnseal repo prune --keep 1 --repo m")["removed"], json!(NOTHING));

    let _mirror = lab.serve_folder("m");
    lab.rejects("ndnseal mirror /lab --repo far --trust lab.cert --connect @m.s", "is revoked");
    assert_eq!(lab.stored("far"), lab.stored("m")[1..]);
}

#[test]
fn repository_commands_heed_the_lists_that_the_user_remembers() {
    let lab = Lab::with_publishers("");
    lab.add_signed("r", "new", 1, "honest");
    lab.add_signed("r", "old", 2, "stolen");
    lab.run("ndnseal cert revoke old.cert --issuer lab.key --list list");
    lab.rejects("ndnseal repo add stolen --repo other", "is revoked");
    lab.rejects("ndnseal repo verify --repo r --trust lab.cert", "is revoked");
    let attested = lab.json("ndnseal repo attest --repo r --key lab.key");
    assert_eq!(attested["current"][0]["name"], "/lab/data/file/v=1");
    let _origin = lab.serve_folder("r");
    lab.run(MIRROR);
    lab.run(PRUNE);
    assert_eq!([lab.numbers("r"), lab.numbers("m")], [[1], [1]]);
}

#[test]
fn a_mirror_fetches_again_a_file_that_is_missing_or_of_the_wrong_size() {
    let lab = Lab::with_publishers("");
    lab.add_signed("r", "new", 1, "one");
    lab.write("d/a", "first");
    lab.write("d/b", "second");
    lab.add("d", "/lab/d");
    let _origin = lab.serve_folder("r");
    lab.run(MIRROR);
    for flags in ["", "--keep 1"] {
        let mirror = format!("{MIRROR} {flags}");
        fs::remove_file(lab.object("m", b"one")).unwrap();
        fs::write(lab.object("m", b"second"), "sec").unwrap();
        assert_eq!(lab.json(&mirror)["added"].as_array().unwrap().len(), 2);
        lab.run("ndnseal repo prune --keep 9 --grace 0 --repo m");
        fs::remove_file(&lab.walk("m/versions")[0]).unwrap();
        assert_eq!(lab.json(&mirror)["added"].as_array().unwrap().len(), 1);
        lab.run("ndnseal repo verify --repo m --trust lab.cert");
        assert_eq!(lab.json(&mirror)["added"], json!(NOTHING));
    }
}

#[test]
fn a_withdrawn_version_from_the_future_does_not_stop_a_mirror() {
    let lab = Lab::with_publishers("");
    let mirror = format!("{MIRROR} --keep 1");
    lab.add_signed("r", "new", 1000, "early");
    let _origin = lab.serve_folder("r");
    lab.run(&mirror);
    lab.run("ndnseal repo remove /lab/data/file --repo r");
    for (version, text) in [(1, "one"), (2, "two")] {
        lab.add_signed("r", "new", version, text);
        lab.run(&mirror);
        assert!(lab.stderr().contains("v=1000, which is above all"), "{}", lab.stderr());
        assert_eq!(lab.numbers("m"), [version, 1000]);
    }
}

#[test]
fn a_mirror_withholds_what_a_revoked_key_signed_and_keeps_its_bytes() {
    let lab = Lab::with_publishers("");
    lab.add_signed("r", "new", 1, "honest");
    lab.add_signed("r", "old", 2, "stolen");
    let _origin = lab.serve_folder("r");
    lab.run(MIRROR);
    lab.revoke("old.cert");
    lab.add_sealed("r", "list");
    assert_eq!(lab.json(MIRROR)["withheld"], json!(["/lab/data/file/v=2"]));
    assert!(lab.object("m", b"stolen").exists());

    let _mirror = lab.serve_folder("m");
    lab.forget();
    lab.gets("--connect @m.s", "honest");
    lab.rejects(&format!("{} --connect @m.s", GET.replace("/file", "/file/v=2")), "is revoked");
    for (version, is_served) in [(1, true), (2, false)] {
        let name = format!("/lab/data/file/v={version}/seg=0").parse().unwrap();
        let answer = lab.ask("m.s", &ndnseal_packet::Interest::builder(name).build());
        assert_eq!(matches!(answer, ndnseal_packet::Packet::Data(_)), is_served);
    }
}
