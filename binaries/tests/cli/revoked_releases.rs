//! Tags and withdrawals of keys that are revoked or not trusted.

use std::fs;
use std::time::Duration;

use serde_json::json;

use crate::lab::{Lab, eventually};
use crate::releases::{GET, NAME};

#[test]
fn only_a_trusted_key_tags_and_its_revocation_undoes_its_tags() {
    let lab = Lab::with_versions(&[1, 2]);
    lab.run("ndnseal key new /lab --out stranger --alg ed25519");
    lab.rejects(&format!("ndnseal repo tag {NAME}/v=1 x --repo r --key stranger.key"), "anchor");
    lab.new_key_below(&format!("{NAME}/32=releases"), "manager", "lab");
    lab.in_repo("tag v=2 stable");
    lab.in_repo("tag v=1 stable --key manager.key");
    lab.add_number(3, "");
    lab.in_repo("withdraw v=3 --key manager.key");
    lab.rejects(&format!("ndnseal repo tag {NAME}/v=3 x --repo r --key old.key"), "withdrawn");
    let _origin = lab.serve_folder("r");
    lab.updates_to("--connect @r.s --tag stable", 1);

    lab.revoke("manager.cert");
    lab.add_sealed("r", "list");
    lab.updates_to("--connect @r.s", 2);
    lab.updates_to("--connect @r.s --tag stable", 2);
}

#[test]
fn a_watcher_of_a_folder_leaves_a_revoked_version() {
    let lab = Lab::with_versions(&[1]);
    let _worker = lab.watcher(&mut lab.command(&format!("{GET} --connect ./r --watch")), "log");
    lab.await_text("copy", "1");
    lab.write("m", "stolen");
    lab.run_elsewhere(&format!("ndnseal repo add m --repo r --name {NAME} --key new.key"));
    lab.await_text("copy", "stolen");
    lab.revoke("new.cert");
    lab.add_sealed("r", "list");
    lab.await_text("copy", "1");
}

#[test]
fn a_revocation_cancels_the_fetch_of_a_watcher() {
    let lab = Lab::with_versions(&[1]);
    let mut get = lab.command(&format!("{GET} --connect ./r --watch --limit-rate 100k --exec"));
    let _worker = lab.watcher(get.arg("echo $NDNSEAL_VERSION >> switches"), "log");
    lab.await_text("switches", "1\n");
    // The whole fetch would take minutes.
    let mut content = vec![0; 16 << 20];
    blake3::Hasher::new().finalize_xof().fill(&mut content);
    lab.write("m", content);
    lab.run_elsewhere(&format!(
        "ndnseal repo add m --repo r --name {NAME} --key new.key --version 2"
    ));
    eventually("the fetch has begun", || {
        let mut names = fs::read_dir(lab.path(".")).unwrap().map(|it| it.unwrap().file_name());
        names.any(|name| name.to_string_lossy().ends_with("part")).then_some(())
    });
    lab.revoke("new.cert");
    lab.add_sealed("r", "list");
    lab.await_text("switches", "1\n1\n");
    assert_eq!(lab.read("copy"), b"1");
}

#[test]
fn a_withdrawal_outlasts_the_revocation_of_its_key_and_blocks_no_later_version() {
    let lab = Lab::with_versions(&[1, 2]);
    let (_origin, _stale) = (lab.serve_folder("r"), lab.freeze("stale"));
    lab.updates_to("--connect ./r", 2);
    lab.in_repo("withdraw v=2 --key new.key");
    lab.in_repo("withdraw v=3 --key new.key --allow-missing");
    lab.updates_to("--connect ./r", 1);
    lab.revoke("new.cert");
    assert!(lab.warnings("ndnseal repo add list --repo r").contains("only a revoked key"));
    for source in ["./r", "@stale.s"] {
        lab.updates_to(&format!("--connect {source}"), 1);
    }
    for source in ["./r", "@r.s"] {
        lab.forget();
        lab.updates_to(&format!("--connect {source}"), 1);
    }

    std::thread::sleep(Duration::from_millis(1100));
    lab.add_number(3, "");
    lab.updates_to("--connect ./r", 3);
    assert_eq!(lab.in_repo("tag v=3 stable")["withdrawn"], json!([]));
    lab.updates_to("--connect @r.s --tag stable", 3);
}

#[test]
fn a_server_and_a_verifying_cache_pass_on_the_withdrawals_of_a_revoked_key() {
    for has_older_statement in [false, true] {
        let lab = Lab::with_versions(&[1, 2]);
        if has_older_statement {
            lab.in_repo("tag v=1 stable");
        }
        lab.run("cp -r r stale");
        lab.in_repo("withdraw v=2 --key new.key");
        lab.revoke("new.cert");
        lab.add_sealed("r", "list");
        let _origin = lab.serve_folder("r");
        let _cache =
            lab.serve("ndnseal forward --listen @f --route /=@r.s --trust lab.cert --revoked list");
        for source in ["./r", "@r.s", "@f"] {
            let from = format!("--trust lab.cert --connect {source}");
            for other in ["", "--connect ./stale"] {
                lab.forget();
                let warnings =
                    lab.warnings(&format!("ndnseal get {NAME} {from} {other} --force -o copy"));
                assert_eq!(lab.read("copy"), b"1", "{source} {other}");
                assert!(!warnings.contains("32=releases"), "{warnings}");
            }
            lab.forget();
            lab.rejects(&format!("ndnseal get {NAME}/v=2 {from} -o -"), "withdrawn");
            lab.forget();
            let listed = lab.json(&format!("ndnseal ls {NAME} --versions {from}"));
            assert_eq!(listed["publications"][1]["withdrawn"], true, "{source}");
            if has_older_statement {
                assert_eq!(lab.run(&format!("ndnseal get {NAME} {from} --tag stable -o -")), b"1");
            }
        }
    }
}

#[test]
fn a_watcher_is_told_once_that_a_revoked_key_signed_the_tags() {
    let lab = Lab::with_versions(&[1]);
    lab.in_repo("tag v=1 stable --key new.key");
    lab.revoke("new.cert");
    lab.add_sealed("r", "list");
    let _origin = lab.serve_folder("r");
    let _worker = lab.watcher(&mut lab.command(&format!("{GET} --connect @r.s --watch")), "log");
    lab.await_text("copy", "1");
    lab.add_number(2, "");
    lab.await_text("copy", "2");
    let log = String::from_utf8(lab.read("log")).unwrap();
    assert_eq!(log.matches(&format!("tags of {NAME} are not used")).count(), 1, "{log}");
}

#[test]
fn what_a_revoked_key_withdraws_unseen_takes_nobody_back() {
    let lab = Lab::with_versions(&[1, 2]);
    lab.updates_to("--connect ./r", 2);
    lab.run("cp -r r thief");
    lab.run_elsewhere(&format!("ndnseal repo withdraw {NAME}/v=2 --repo thief --key new.key"));
    lab.revoke("new.cert");
    lab.add_sealed("thief", "list");
    lab.rejects(&format!("{GET} --connect ./thief"), "version 2");
    lab.updates_to("--connect ./r", 2);
}

#[test]
fn a_thiefs_tags_end_with_its_key_although_the_owner_has_repeated_them() {
    // The second thief is on the list of an issuer that is in no other chain.
    for (owner, thief, issuer) in [("old", "new", "lab"), ("lab", "minted", "new")] {
        let lab = Lab::with_versions(&[1, 2]);
        lab.new_key_below(NAME, "minted", "new");
        let _origin = lab.serve_folder("r");
        lab.in_repo(&format!("tag v=1 stable --key {owner}.key"));
        for version in [2, 1, 2, 1, 2, 1, 2, 1, 2] {
            lab.in_repo(&format!("tag v={version} stable --key {thief}.key"));
        }
        lab.in_repo(&format!("tag v=1 canary --key {owner}.key"));
        lab.updates_to("--connect @r.s --tag stable", 2);

        lab.run_elsewhere(&format!(
            "ndnseal cert revoke {thief}.cert --issuer {issuer}.key --list list"
        ));
        let add = || lab.warnings("ndnseal repo add list --repo r");
        assert!(add().contains("to version 2, and it names version 1 now"));
        assert!(!add().contains("stable"));
        for source in ["@r.s", "@r.s", "./r"] {
            lab.updates_to(&format!("--connect {source} --tag stable"), 1);
            lab.forget();
        }
        let tags = &lab.in_repo(&format!("tag v=2 canary --key {owner}.key"))["tags"];
        assert_eq!(*tags, json!({"canary": 2, "stable": 1}));
    }
}

#[test]
fn a_tag_outlasts_the_key_that_set_it_once_another_has_set_or_resigned_it() {
    for adoption in ["tag v=2 stable".into(), format!("resign {NAME} --from new.cert")] {
        let lab = Lab::with_versions(&[1, 2]);
        lab.in_repo("tag v=2 stable --key new.key");
        lab.in_repo("tag v=1 canary");
        let adoption = adoption.replace("v=", &format!("{NAME}/v="));
        lab.run_elsewhere(&format!("ndnseal repo {adoption} --repo r --key old.key"));
        lab.revoke("new.cert");
        lab.add_sealed("r", "list");
        lab.updates_to("--connect ./r --tag stable", 2);
    }
}

#[test]
fn a_strangers_word_does_not_count_although_the_owner_has_repeated_it() {
    let lab = Lab::with_versions(&[1, 2]);
    lab.run("ndnseal key new /lab --out stranger --alg ed25519");
    lab.in_repo("tag v=1 stable");
    lab.in_repo("tag v=2 stable --key stranger.key --allow-new-anchor");
    lab.in_repo("tag v=1 canary");
    lab.updates_to("--connect ./r --tag stable", 1);
}

#[test]
fn a_thiefs_withdrawal_that_the_owner_passes_on_takes_nobody_back_and_blocks_no_later_version() {
    for is_repeated_early in [true, false] {
        let lab = Lab::with_versions(&[1, 2]);
        let _stale = lab.freeze("stale");
        lab.updates_to("--connect ./r", 2);
        lab.in_repo("withdraw v=2 --key new.key");
        lab.in_repo("withdraw v=3 --key new.key --allow-missing");
        if is_repeated_early {
            lab.in_repo("tag v=1 canary");
        }
        lab.revoke("new.cert");
        lab.add_sealed("r", "list");
        for tag in ["a", "b"] {
            lab.rejects(&format!("{GET} --connect ./r"), "version 2");
            assert_eq!(lab.in_repo(&format!("tag v=1 {tag}"))["withdrawn"], json!([]));
        }
        // A new consumer reads only the owner's statement, and still does not take that version.
        let get = format!("ndnseal get {NAME} --trust lab.cert -o - --connect ./r");
        assert_eq!(lab.run_elsewhere(&format!("{get} --connect @stale.s")), b"1");
        lab.run_elsewhere(&format!(
            "ndnseal mirror {NAME} --repo mirror --trust lab.cert --connect ./r --connect @stale.s"
        ));
        assert!(!lab.stored("mirror").contains(&format!("{NAME}/v=2")));
        assert_eq!(
            lab.json(&format!("ndnseal repo list {NAME} --repo r"))["publications"][1]["withdrawn"],
            true
        );

        lab.in_repo("withdraw v=2");
        lab.updates_to("--connect ./r", 1);
        lab.add_undated(3);
        lab.updates_to("--connect ./r", 3);
    }
}

#[test]
fn a_revoked_key_withdraws_an_undated_version_only_if_that_came_first() {
    let lab = Lab::with_versions(&[]);
    [1, 2].into_iter().for_each(|version| lab.add_undated(version));
    lab.in_repo("withdraw v=2 --key new.key");
    lab.in_repo("withdraw v=3 --key new.key --allow-missing");
    lab.updates_to("--connect ./r", 1);
    lab.revoke("new.cert");
    lab.add_sealed("r", "list");
    lab.updates_to("--connect ./r", 1);
    lab.add_undated(3);
    lab.updates_to("--connect ./r", 3);
    lab.forget();
    lab.updates_to("--connect ./r", 3);
}
