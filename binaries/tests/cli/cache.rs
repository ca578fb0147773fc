//! `get --cache`, and the commands that list and trim the cache.

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use super::*;

const WEIGHTS: usize = 600_000;
const OFFLINE: &str = "--trust lab.cert --connect @nowhere --timeout 0.2";

/// A lab that serves `/lab/m`, whose versions 1 and 2 differ in `config` alone.
pub(super) struct Model {
    pub(super) lab: Lab,
    server: Option<Process>,
}

impl Model {
    pub(super) fn new() -> Self {
        let lab = Lab::with_key();
        lab.write("m/deep/weights", noise(WEIGHTS));
        lab.write("m/run", "#!/bin/sh");
        lab.write("m/empty", "");
        lab.run("chmod +x m/run");
        lab.run("ln -s deep/weights m/latest");
        for version in [1, 2] {
            lab.write("m/config", format!("version {version}"));
            lab.add("m", &format!("/lab/m/v={version}"));
        }
        let server = Some(lab.serve("ndnseal serve r --listen @s").0);
        Self { lab, server }
    }

    /// Runs `get --cache` with `arguments`, and gives the path that it printed.
    fn cached(&self, arguments: &str) -> PathBuf {
        let printed = self.lab.run(&format!("ndnseal get --cache {arguments}"));
        String::from_utf8(printed).unwrap().strip_suffix('\n').unwrap().into()
    }

    fn listed(&self) -> Vec<Value> {
        self.lab.json("ndnseal cache list")["snapshots"].as_array().unwrap().clone()
    }

    fn refuses(&self, line: &str, status: i32, cause: &str) {
        let message = self.lab.fails(&mut self.lab.command(line), status);
        assert!(message.contains(cause), "{line}: {message}");
    }
}

impl Drop for Model {
    /// Read-only folders would outlive the lab.
    fn drop(&mut self) {
        let _ = self.lab.command("chmod -R u+w .").status();
    }
}

fn inode(path: &Path) -> u64 {
    path.metadata().unwrap().ino()
}

/// Changes a byte of a read-only file, and leaves its size, mode and time as they were.
fn corrupt(path: &Path) {
    let was = path.metadata().unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o600)).unwrap();
    super::repositories::flip(path, 3);
    File::open(path).unwrap().set_modified(was.modified().unwrap()).unwrap();
    fs::set_permissions(path, was.permissions()).unwrap();
}

#[test]
fn a_second_version_takes_only_the_space_and_traffic_of_the_files_that_changed() {
    let model = Model::new();
    let lab = &model.lab;
    let first = model.cached(&format!("/lab/m/v=1 {FROM}"));
    let before = lab.json("ndnseal cache list")["bytes"].as_u64().unwrap();
    let plan = lab.json(&format!("ndnseal get /lab/m --cache --dry-run {FROM}"));
    assert!(plan["bytes_to_fetch"].as_u64().unwrap() <= 8192 && model.listed().len() == 1);
    let report = lab.json(&format!("ndnseal get /lab/m --cache {FROM}"));
    let second = PathBuf::from(report["path"].as_str().unwrap());

    lab.run(&format!("diff -r --no-dereference m {}", second.display()));
    assert_eq!(fs::read(first.join("config")).unwrap(), b"version 1");
    assert!(report["bytes_received"].as_u64().unwrap() < 30_000, "{report}");
    assert_eq!(inode(&first.join("deep/weights")), inode(&second.join("deep/weights")));
    assert!(lab.json("ndnseal cache list")["bytes"].as_u64().unwrap() < before + 30_000);
    for (path, mode) in [("", 0o500), ("deep", 0o500), ("config", 0o400), ("run", 0o500)] {
        assert_eq!(second.join(path).metadata().unwrap().mode() & 0o722, mode, "{path}");
    }
    lab.run(&format!("ndnseal verify {} --trust lab.cert", second.display()));
}

#[test]
fn of_many_processes_one_fetches_and_all_get_the_snapshot() {
    let model = Model::new();
    let lab = &model.lab;
    let line = format!("ndnseal get /lab/m --cache -o current --json --limit-rate 1M {FROM}");
    let start = |_| lab.command(&line).stdout(Stdio::piped()).spawn().unwrap();
    let mut received = Vec::new();
    for worker in (0..6).map(start).collect::<Vec<_>>() {
        let ended = worker.wait_with_output().unwrap();
        let report: Value = serde_json::from_slice(&ended.stdout).unwrap();
        assert!(ended.status.success(), "{report}");
        received.push(report["bytes_received"].as_u64().unwrap());
    }
    assert_eq!(received.iter().filter(|&&bytes| bytes > 0).count(), 1, "{received:?}");
    lab.run("diff -r m current/");
    assert!(lab.walk(".cache/ndnseal/work").is_empty());
}

#[test]
fn a_link_switches_and_replaces_nothing_of_the_users() {
    let model = Model::new();
    let lab = &model.lab;
    for (version, is_current) in [(1, false), (1, true), (2, false), (1, false)] {
        let report = lab.json(&format!("ndnseal get /lab/m/v={version} --cache -o current {FROM}"));
        assert_eq!(report["up_to_date"], is_current);
        assert_eq!(lab.read("current/config"), format!("version {version}").as_bytes());
    }
    lab.write("mine", "mine");
    lab.run("ln -s m own-link");
    for (path, cause) in [("mine", "already exists"), ("own-link", "already exists")] {
        model.refuses(&format!("ndnseal get /lab/m --cache -o {path} {FROM}"), 1, cause);
    }
    model.refuses(&format!("ndnseal get /lab/m --cache -o m --force {FROM}"), 2, "not a link");
    model.refuses(&format!("ndnseal get /lab/m --update -o current {FROM}"), 2, "read-only");
    lab.run(&format!("ndnseal get /lab/m --cache -o own-link --force {FROM}"));
    assert_eq!((lab.read("mine"), lab.read("m/config")), (b"mine".into(), b"version 2".into()));

    // A worker with no lasting state is not taken back by a stale source.
    lab.run("ndnseal repo remove /lab/m/v=2 --repo r");
    let _stale = lab.serve("ndnseal serve r --listen @stale");
    lab.run("rm -r .local");
    let get = "ndnseal get /lab/m --cache -o own-link --trust lab.cert --connect @stale";
    model.refuses(get, 3, "older than /lab/m/v=2");
}

#[test]
fn a_pinned_version_needs_no_source_and_still_needs_its_anchor() {
    let mut model = Model::new();
    let report = model.lab.json(&format!("ndnseal get /lab/m/v=1 --cache {FROM}"));
    let (path, root) =
        (Path::new(report["path"].as_str().unwrap()), report["root"].as_str().unwrap());
    model.server = None;

    assert_eq!(model.cached(&format!("/lab/m/v=1 {OFFLINE}")), path);
    assert_eq!(model.cached(&format!("/lab/m --root {root} {OFFLINE}")), path);
    let weights = model.cached(&format!("/lab/m/v=1/deep/weights {OFFLINE}"));
    assert_eq!(inode(&weights), inode(&path.join("deep/weights")));
    let part = model.cached(&format!("/lab/m/v=1 --exclude deep {OFFLINE}"));
    assert!(part.join("config").exists() && !part.join("deep").exists());

    model.refuses(&format!("ndnseal get /lab/m --cache {OFFLINE}"), 4, "nowhere");
    model.lab.run("ndnseal key new /lab --out other");
    let other = OFFLINE.replace("lab.cert", "other.cert");
    model.refuses(&format!("ndnseal get /lab/m/v=1 --cache {other}"), 3, "");
}

#[test]
fn remembered_revocations_and_withdrawals_apply_offline() {
    let mut model = Model::new();
    let lab = &model.lab;
    lab.run("ndnseal key new /lab/f --out ann --issuer lab.key");
    lab.run("ndnseal repo add m/config --repo r --name /lab/f/v=1 --key ann.key");
    let fresh = lab.serve("ndnseal serve r --listen @fresh");
    for name in ["/lab/f/v=1", "/lab/m/v=2"] {
        model.cached(&format!("{name} --trust lab.cert --connect @fresh"));
    }
    drop(fresh);
    lab.run("ndnseal cert revoke ann.cert --issuer lab.key --list list");
    model.server = None;

    let get = format!("ndnseal get /lab/f/v=1 --cache {OFFLINE}");
    model.refuses(&format!("{get} --revoked list"), 3, "revoked");
    model.refuses(&get, 3, "revoked");
}

#[test]
fn damage_is_mended_and_never_handed_out() {
    let mut model = Model::new();
    let lab = &model.lab;
    let [first, second] = [1, 2].map(|version| model.cached(&format!("/lab/m/v={version} {FROM}")));
    let record = PathBuf::from(format!("{}.ndnseal-state", second.display()));
    let writable =
        |path: &Path| fs::set_permissions(path, fs::Permissions::from_mode(0o700)).unwrap();
    let harms: [&dyn Fn(); 5] = [
        &|| corrupt(&second.join("deep/weights")),
        &|| corrupt(&record),
        &|| fs::remove_file(second.join("config")).unwrap(),
        &|| fs::write(second.join("added"), "mine").unwrap(),
        &|| writable(&second.join("config")),
    ];
    for (number, harm) in harms.into_iter().enumerate() {
        writable(&second);
        harm();
        let report = lab.json(&format!("ndnseal get /lab/m/v=2 --cache {FROM}"));
        assert_eq!(report["up_to_date"], false, "{number}");
        assert!(report["bytes_received"].as_u64().unwrap() < 200_000, "{report}");
        lab.run(&format!("diff -r --no-dereference m {}", second.display()));
    }
    assert!(lab.walk(".cache").iter().any(|path| path.ends_with("content/added")));

    // The first version shared the damaged file, and can now take the sound one.
    model.server = None;
    assert_eq!(model.cached(&format!("/lab/m/v=1 {OFFLINE}")), first);
    assert!(fs::read(first.join("deep/weights")).unwrap() == noise(WEIGHTS));
    corrupt(&first.join("deep/weights"));
    model.refuses(&format!("ndnseal get /lab/m/v=1 --cache {OFFLINE}"), 4, "");
}

#[test]
fn a_killed_fetch_leaves_no_snapshot_and_is_continued() {
    let model = Model::new();
    let lab = &model.lab;
    let get = format!("ndnseal get /lab/m --cache {FROM}");
    let slow = lab.spawn(&mut lab.command(&format!("{get} --limit-rate 50k")));
    let has_begun = |path: &PathBuf| {
        path.ends_with("weights") && path.metadata().is_ok_and(|it| it.len() > 30_000)
    };
    eventually("some has come", || {
        (lab.path(".cache").exists() && lab.walk(".cache").iter().any(has_begun)).then_some(())
    });
    assert_eq!(lab.json("ndnseal cache trim --all")["bytes_freed"], 0);
    drop(slow);
    assert!(model.listed().is_empty());
    let report = lab.json(&get);
    assert!(report["segments_resumed"].as_u64().unwrap() > 0, "{report}");
    lab.run(&format!("diff -r m {}", report["path"].as_str().unwrap()));
}

#[test]
fn a_trim_spares_what_links_point_to() {
    let model = Model::new();
    let lab = &model.lab;
    lab.run(&format!("ndnseal get /lab/m/v=1 --cache -o current {FROM}"));
    model.cached(&format!("/lab/m/v=2 {FROM}"));
    model.cached(&format!("/lab/m/v=2 --only config {FROM}"));
    lab.run("mv current renamed");
    let removed = |flags: &str| {
        lab.json(&format!("ndnseal cache trim {flags}"))["removed"].as_array().unwrap().len()
    };
    assert_eq!([removed(""), removed("--max-size 10M"), removed("/lab/other --all")], [0; 3]);
    assert_eq!((removed("--all --dry-run"), model.listed().len()), (2, 3));

    let total = lab.json("ndnseal cache list")["bytes"].as_u64().unwrap();
    assert_eq!((removed(&format!("--max-size {}", total - 1)), removed("--all")), (1, 1));
    assert!(model.listed()[0]["links"][0].as_str().unwrap().ends_with("/renamed"));
    lab.run("ndnseal verify renamed --trust lab.cert --name /lab/m/v=1");
    lab.run("rm renamed");
    assert_eq!(removed("--all"), 1);
    assert_eq!(lab.walk(".cache").len(), 1, "only the tag is left");
}

#[test]
fn a_decrypted_snapshot_is_private_and_needs_the_key_each_time() {
    let model = Model::new();
    let lab = &model.lab;
    lab.run("ndnseal key new /lab/ann --out ann --alg ml-kem-768 --issuer lab.key");
    for version in [1, 2] {
        lab.write("m/config", format!("secret {version}"));
        lab.run(&format!(
            "ndnseal repo add m --repo r --name /lab/s/v={version} --key lab.key --to ann.cert"
        ));
    }
    let _server = lab.serve("ndnseal serve r --listen @fresh");
    let get = |version| {
        model.cached(&format!(
            "/lab/s/v={version} --decrypt ann.key --trust lab.cert --connect @fresh"
        ))
    };
    let [first, second] = [1, 2].map(get);
    assert_eq!(inode(&first.join("deep/weights")), inode(&second.join("deep/weights")));
    let is_private = |path: &PathBuf| path.metadata().unwrap().mode() & 0o077 == 0;
    assert!(lab.walk(".cache/ndnseal/snapshots").iter().all(is_private) && is_private(&second));
    model.refuses(&format!("ndnseal get /lab/s/v=2 --cache {OFFLINE}"), 3, "is encrypted");
    let public = model.cached(&format!("/lab/m {FROM}"));
    assert_ne!(inode(&public.join("deep/weights")), inode(&second.join("deep/weights")));
}

#[test]
fn a_single_file_keeps_its_name_and_is_shared_and_mended_too() {
    let model = Model::new();
    let lab = &model.lab;
    lab.add("m/deep/weights", "/lab/w.bin/v=1");
    let _server = lab.serve("ndnseal serve r --listen @fresh");
    let folder = model.cached(&format!("/lab/m {FROM}"));
    let get = "/lab/w.bin --trust lab.cert --connect @fresh";
    let file = model.cached(get);
    assert!(file.ends_with("w.bin") && inode(&file) == inode(&folder.join("deep/weights")));
    corrupt(&file);
    assert!(fs::read(model.cached(get)).unwrap() == noise(WEIGHTS));
}

#[test]
fn a_cache_and_remotes_of_format_1_still_work() {
    let lab = Lab::new();
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/cache-1");
    for (from, to) in [("cache", ".cache"), ("config", ".config")] {
        lab.run_command(lab.command("cp -R").arg(fixture.join(from)).arg(to));
    }
    let report = lab.json("ndnseal get /fixture/d/v=1 --cache -o current --at 2027-01-01");
    assert_eq!(
        (lab.read("current/sub/file"), &report["total_bytes_sent"]),
        (b"text".into(), &0.into())
    );
    assert_eq!(lab.json("ndnseal cache list")["snapshots"].as_array().unwrap().len(), 1);
}
