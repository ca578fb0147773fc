//! Knowing before a fetch and after it: roots, `diff`, dry runs, parts, and verifying with no seal.

use serde_json::json;

use super::cache::Model;
use super::*;

#[test]
fn a_root_chooses_its_version_and_refuses_other_content() {
    let model = Model::new();
    let lab = &model.lab;
    let root =
        lab.json(&format!("ndnseal ls /lab/m/v=1 {FROM}"))["root"].as_str().unwrap().to_owned();
    lab.run(&format!("ndnseal get /lab/m {FROM} -o newest"));
    assert_eq!(lab.json(&format!("ndnseal get /lab/m --root {root} {FROM} -o old"))["version"], 1);
    lab.refuses(&format!("ndnseal get /lab/m/v=2 --root {root} {FROM} -o x"), 3, "has the root");
    lab.refuses(
        &format!("ndnseal get /lab/m --root {} {FROM} -o x", "0".repeat(64)),
        3,
        "no version",
    );
}

#[test]
fn diff_lists_what_changed_and_nothing_else() {
    let model = Model::new();
    let lab = &model.lab;
    lab.write("m/new/file", "new");
    lab.run("rm m/empty");
    lab.run("chmod -x m/run");
    lab.run("mkdir m/hollow");
    lab.add("m", "/lab/m/v=3");
    let _server = lab.serve("ndnseal serve r --listen @fresh");
    let from = "--trust lab.cert --connect @fresh";

    let report = lab.json(&format!("ndnseal diff /lab/m/v=1 /lab/m {from}"));
    let found =
        json!([report["added"], report["changed"], report["removed"], report["new"]["version"]]);
    assert_eq!(found, json!([["hollow", "new/file"], ["config", "run"], ["empty"], 3]));
    assert_eq!(
        lab.run(&format!("ndnseal diff /lab/m/v=2 /lab/m/v=1 {from}")),
        b"changed             9 config\n"
    );
    assert_eq!(lab.run(&format!("ndnseal diff /lab/m/v=2 /lab/m/v=2 {from}")), b"");

    lab.add("m/new/file", "/lab/f/v=1");
    lab.add("m/config", "/lab/f/v=2");
    let files = lab.run("ndnseal diff /lab/f/v=1 /lab/f --trust lab.cert --connect ./r");
    assert_eq!(files, b"changed             9 /lab/f\n");
}

#[test]
fn a_dry_run_prints_the_plan_and_changes_nothing() {
    let model = Model::new();
    let lab = &model.lab;
    let get = |version| format!("ndnseal get /lab/m/v={version} {FROM} -o copy --update");
    let before = lab.files();
    let plan = lab.json(&format!("{} --dry-run", get(1)));
    assert_eq!(plan["added"], json!(["config", "deep/weights", "empty", "latest", "run"]));
    assert!((590_000..=600_100).contains(&plan["bytes_to_fetch"].as_u64().unwrap()), "{plan}");
    assert_eq!(lab.files(), before);

    lab.run(&get(1));
    let record = lab.read("copy.ndnseal-state");
    let plan = lab.json(&format!("{} --dry-run", get(2)));
    assert_eq!((&plan["changed"], &plan["bytes_to_fetch"]), (&json!(["config"]), &json!(8192)));
    lab.write("copy/run", "edited");
    lab.refuses(&format!("{} --dry-run", get(2)), 1, "was changed here");
    assert!(lab.read("stdout").starts_with(b"change config\nconflict copy/run\nwould fetch"));
    assert_eq!(
        (lab.read("copy/config"), lab.read("copy.ndnseal-state")),
        (b"version 1".into(), record)
    );
}

#[test]
fn a_dry_run_remembers_nothing_and_leaves_the_cache_as_it_is() {
    let model = Model::new();
    let lab = &model.lab;
    lab.run(&format!("ndnseal get /lab/m/v=1 {FROM} --cache -o current"));
    lab.run("ndnseal key new /lab/x --issuer lab.key --out stolen --alg ed25519");
    lab.revoke("stolen.cert");
    lab.run_elsewhere("ndnseal repo tag /lab/m/v=2 stable --repo r --key lab.key");
    let stamps = || lab.run("find .local .cache -printf %p:%T@\\n");
    let before = stamps();
    for words in ["-o x", "--tag stable -o x --revoked list", "--cache", "--cache -o current"] {
        lab.run(&format!("ndnseal get /lab/m --trust lab.cert --connect ./r --dry-run {words}"));
    }
    lab.run(&format!("ndnseal get /lab/m/v=1 {FROM} --cache --dry-run"));
    assert_eq!(String::from_utf8(stamps()), String::from_utf8(before));
}

#[test]
fn a_dry_run_into_the_cache_lists_only_what_differs() {
    let model = Model::new();
    let lab = &model.lab;
    lab.write("m/new", "new");
    lab.run("rm m/empty");
    lab.add("m", "/lab/m/v=3");
    let get = |words| format!("ndnseal get {words} --trust lab.cert --connect ./r --cache");
    let plan = |words| {
        let plan = lab.json(&format!("{} --dry-run", get(words)));
        json!([plan["added"], plan["changed"], plan["removed"]])
    };
    lab.run(&get("/lab/m/v=1 -o current"));
    let differences = json!([["new"], ["config"], ["empty"]]);
    assert_eq!(plan("/lab/m"), differences);
    assert_eq!(plan("/lab/m -o current"), differences);
    lab.run(&get("/lab/m"));
    assert_eq!(plan("/lab/m"), json!([[], [], []]));
    assert_eq!(plan("/lab/m -o current"), differences);
    assert_eq!(plan("/lab/m -o other")[0].as_array().unwrap().len(), 5);
}

#[test]
fn a_link_to_one_file_in_the_cache_is_verified_as_that_file() {
    let model = Model::new();
    let lab = &model.lab;
    for path in ["config", "deep/weights", "latest"] {
        lab.run(&format!("ndnseal get /lab/m/{path} {FROM} --cache -o one"));
        lab.run(&format!("ndnseal verify one --trust lab.cert --only {path}"));
        lab.fails(&mut lab.command("ndnseal verify one --trust lab.cert --only run"), 3);
    }
}

#[test]
fn exclusions_leave_paths_out_and_an_update_leaves_them_alone() {
    let model = Model::new();
    let lab = &model.lab;
    let added = |flags: &str| {
        lab.json(&format!("ndnseal get /lab/m {FROM} -o x --dry-run {flags}"))["added"].clone()
    };
    assert_eq!(added("--exclude weights --exclude *t*"), json!(["config", "run"]));
    assert_eq!(added("--only deep --only run --exclude deep/"), json!(["run"]));

    lab.run(&format!("ndnseal get /lab/m/v=1 {FROM} -o copy --update"));
    let report = lab.json(&format!("ndnseal get /lab/m {FROM} -o copy --update --exclude config"));
    assert_eq!(
        (&report["up_to_date"], lab.read("copy/config")),
        (&json!(true), b"version 1".into())
    );
}

#[test]
fn a_name_may_go_on_to_one_file_of_a_directory() {
    let model = Model::new();
    let lab = &model.lab;
    lab.run(&format!("ndnseal get /lab/m/latest {FROM}"));
    assert!(lab.read("latest") == lab.read("m/deep/weights"));
    assert_eq!(lab.run(&format!("ndnseal get /lab/m/empty {FROM} -o -")), b"");
    for (name, is_current) in [("v=1/config", false), ("config", false), ("config", true)] {
        let report = lab.json(&format!("ndnseal get /lab/m/{name} {FROM} --update"));
        assert_eq!(report["up_to_date"], is_current);
    }
    assert_eq!(lab.read("config"), b"version 2");
    lab.run("ndnseal verify config --trust lab.cert --only config");
    lab.refuses(&format!("ndnseal get /lab/m/deep {FROM}"), 2, "is a folder");
}

#[test]
fn a_script_tells_an_absent_name_from_a_source_that_is_down() {
    let model = Model::new();
    let lab = &model.lab;
    let is_not_found = |arguments: &str, status| {
        lab.fails(&mut lab.command(&format!("ndnseal get {arguments} --json")), status);
        serde_json::from_slice::<Value>(&lab.read("stdout")).unwrap()["not_found"] == true
    };
    assert!(is_not_found(&format!("/lab/typo {FROM}"), 4));
    assert!(is_not_found(&format!("/lab/m/v=7 {FROM}"), 4));
    assert!(is_not_found(&format!("/lab/m/typo {FROM}"), 2));
    assert!(!is_not_found("/lab/m --trust lab.cert --connect @nowhere", 4));
    let _silent = std::os::unix::net::UnixListener::bind(lab.path("silent")).unwrap();
    assert!(!is_not_found("/lab/m --trust lab.cert --connect @silent --timeout 0.3", 4));
}

#[test]
fn a_fetched_copy_is_verified_later_with_no_seal_and_no_source() {
    let model = Model::new();
    let lab = &model.lab;
    lab.run(&format!("ndnseal get /lab/m {FROM} -o whole"));
    lab.run(&format!("ndnseal get /lab/m {FROM} -o part --exclude deep --update"));
    lab.run("mv whole moved");
    assert_eq!(lab.json("ndnseal verify moved --trust lab.cert")["version"], 2);
    lab.run("ndnseal verify part --trust lab.cert --exclude deep");
    lab.refuses("ndnseal verify part --trust lab.cert", 3, "missing");
    for flags in ["", "--exclude config"] {
        lab.run(&format!("ndnseal get /lab/m {FROM} -o kept --update {flags}"));
    }
    lab.run("ndnseal verify kept --trust lab.cert --exclude config");
    lab.write("kept/config", "version 9");
    lab.refuses("ndnseal verify kept --trust lab.cert --exclude config", 3, "config");

    lab.run("ndnseal key new /lab --out other");
    lab.refuses("ndnseal verify moved --trust other.cert", 3, "");
    lab.write("moved/config", "version 9");
    lab.refuses("ndnseal verify moved --trust lab.cert", 3, "config");
    lab.refuses("ndnseal verify m --trust lab.cert", 1, "has no seal");
}
