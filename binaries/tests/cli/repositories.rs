//! `repo` and `serve`.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use super::*;

impl Lab {
    /// Signs `path` into the repository `r`, under `name` and whatever options follow it.
    pub(super) fn add(&self, path: &str, name: &str) -> Value {
        self.json(&format!("ndnseal repo add {path} --repo r --key lab.key --name {name}"))
    }

    /// The rows that a command lists under `--json`.
    pub(super) fn listed(&self, line: &str) -> Vec<Value> {
        self.json(line)["publications"].as_array().unwrap().clone()
    }

    pub(super) fn stored(&self, repository: &str) -> Vec<String> {
        names(&self.listed(&format!("ndnseal repo list --repo {repository}")))
    }

    /// The pack that holds `bytes`, which must not compress, or else where format 1 keeps them.
    pub(super) fn object(&self, repository: &str, bytes: &[u8]) -> PathBuf {
        let start = &bytes[..bytes.len().min(64)];
        let holds =
            |path: &PathBuf| fs::read(path).unwrap().windows(start.len()).any(|it| it == start);
        let id = blake3::hash(bytes).to_string();
        let pack = self.packs(repository).into_iter().find(holds);
        pack.unwrap_or_else(|| self.path(&format!("{repository}/objects/{}/{id}", &id[..2])))
    }

    pub(super) fn packs(&self, repository: &str) -> Vec<PathBuf> {
        let folders = fs::read_dir(self.path(&format!("{repository}/packs"))).into_iter().flatten();
        let files = folders.flat_map(|folder| fs::read_dir(folder.unwrap().path()).unwrap());
        files.map(|file| file.unwrap().path()).collect()
    }

    /// The files under `folder`, at any depth.
    pub(super) fn walk(&self, folder: &str) -> Vec<PathBuf> {
        let found = String::from_utf8(self.run(&format!("find {folder} -type f"))).unwrap();
        found.lines().map(|path| self.path(path)).collect()
    }

    pub(super) fn stderr(&self) -> String {
        String::from_utf8(self.read("stderr")).unwrap()
    }
}

pub(super) fn names(rows: &[Value]) -> Vec<String> {
    rows.iter().map(|row| row["name"].as_str().unwrap().to_owned()).collect()
}

pub(super) fn flip(path: &Path, at: usize) {
    let mut bytes = fs::read(path).unwrap();
    bytes[at] ^= 1;
    fs::write(path, bytes).unwrap();
}

/// Adds a file and a directory under each scheme, and encrypted, and returns their names.
pub(super) fn add_every_kind(lab: &Lab) -> Vec<String> {
    lab.run("ndnseal key new /lab/reader --alg ml-kem-768 --issuer lab.key --out reader");
    lab.write("file", noise(300_000));
    lab.write("nothing", "");
    lab.write("dir/a", noise(20_000));
    lab.write("dir/same/as-a", noise(20_000));
    lab.write("dir/[odd]*", "not a glob");
    lab.write("dir/empty", "");
    symlink("a", lab.path("dir/link")).unwrap();
    let mut added = Vec::new();
    for (kind, options) in [
        ("blake3", "--segment-size 1K"),
        ("sha256", "--scheme sha256-merkle"),
        ("signed", "--scheme per-segment"),
        ("secret", "--to reader.cert"),
    ] {
        for path in ["file", "nothing", "dir"] {
            lab.add(path, &format!("/lab/{kind}/{path}/v=1 {options}"));
            added.push(format!("/lab/{kind}/{path}"));
        }
    }
    added
}

/// Fetches all that [`add_every_kind`] added from `uri`, and compares it with its source.
pub(super) fn fetch_every_kind(lab: &Lab, names: &[String], uri: &str) {
    for (number, name) in names.iter().enumerate() {
        let key = if name.contains("secret") { "--decrypt reader.key" } else { "" };
        lab.run(&format!(
            "ndnseal get {name} --trust lab.cert --connect {uri} -o got{number} {key}"
        ));
        lab.run(&format!("diff -r got{number} {}", name.rsplit('/').next().unwrap()));
    }
}

#[test]
fn every_kind_of_publication_is_stored_verified_and_served() {
    let lab = Lab::with_key();
    let names = add_every_kind(&lab);
    assert!(!lab.files().iter().any(|file| file.ends_with(".seal") || file.ends_with(".enc")));
    assert_eq!(lab.json("ndnseal repo verify --repo r --trust lab.cert")["sound"], 12);
    let (mut server, ready) = lab.serve("ndnseal serve r --listen @s");
    assert!(ready.ends_with("serving 12 versions of 12 names\n"), "{ready}");
    fetch_every_kind(&lab, &names, "@s");
    server.signal(Signal::TERM);
    assert_eq!(server.status(), Some(0));
}

#[test]
fn versions_share_files_and_outlive_edits_of_their_source() {
    let lab = Lab::with_key();
    lab.write("d/weights", noise(100_000));
    lab.write("d/notes", "the first note");
    assert_eq!(lab.add("d", "/lab/d/v=1")["bytes_stored"], 100_014);
    lab.write("d/notes", "two!");
    fs::rename(lab.path("d/weights"), lab.path("d/renamed")).unwrap();
    assert_eq!(lab.add("d", "/lab/d/v=2")["bytes_stored"], 4);
    assert_eq!(lab.add("d/renamed", "/lab/w --scheme sha256-merkle")["bytes_stored"], 0);
    flip(&lab.path("d/renamed"), 5);
    lab.run("ndnseal repo verify --repo r");

    let removed = lab.json("ndnseal repo prune --keep 1 --grace 0 --repo r");
    assert_eq!(removed["removed"], serde_json::json!(["/lab/d/v=1"]));
    lab.run("ndnseal repo remove /lab/d --repo r");
    assert!(!lab.object("r", b"two!").exists());
    assert!(lab.object("r", &noise(100_000)).exists());
    lab.refuses("ndnseal repo remove /lab/d --repo r", 1, "has no /lab/d");
    lab.run("ndnseal repo remove /lab/w --repo r");
    assert_eq!(lab.walk("r/objects r/packs r/versions"), Vec::<PathBuf>::new());
}

#[test]
fn a_sealed_path_is_added_only_as_it_was_signed_and_a_version_never_changes() {
    let lab = Lab::with_key();
    lab.write("f", noise(2_000_000));
    lab.run("ndnseal sign f --name /lab/f/v=5 --key lab.key");
    assert_eq!(lab.json("ndnseal repo add f --repo r")["added"], true);
    flip(&lab.object("r", &noise(2_000_000)), 99);
    assert_eq!(lab.json("ndnseal repo add f --repo r")["added"], false);
    lab.run("ndnseal repo verify --repo r");

    // No sample of 64 segments takes in the second.
    flip(&lab.path("f"), 9000);
    lab.refuses("ndnseal repo add f --repo r", 3, "damaged bytes 8192-16383");
    lab.refuses("ndnseal repo add f --repo r --key lab.key --name /lab/f/v=5", 1, "never changes");
    lab.add("f", "/lab/f/v=4 --allow-older");
    lab.run("ndnseal sign f --name /lab/f/v=3 --key lab.key");
    assert!(lab.stderr().contains("lower than version 5"));
    assert_eq!(lab.stored("r"), ["/lab/f/v=4", "/lab/f/v=5"]);
}

#[test]
fn a_repository_takes_no_key_no_stream_and_nobodys_folder() {
    let lab = Lab::with_key();
    lab.write("d/a", "text");
    lab.add("d", "/lab/d/v=1");
    let add = |path: &str, repository: &str, key: &str| {
        format!("ndnseal repo add {path} --repo {repository} --name /lab/x --key {key}")
    };
    lab.refuses(&add("d/a", "d", "lab.key"), 1, "holds other files");
    lab.refuses(&add("d", "d/r", "lab.key"), 2, "is inside the directory");
    fs::remove_dir_all(lab.path("d/r")).unwrap();
    lab.write("d/copy", lab.read("lab.key"));
    lab.refuses(&add("d", "r", "lab.key"), 2, "holds the signing key");
    lab.run("cp lab.key lab.cert r");
    lab.refuses(&add("d/a", "r", "r/lab.key"), 2, "is inside the repository");
    lab.refuses("ndnseal serve d --listen @s", 1, "is not a repository");

    lab.write("log", "line\n");
    drop(lab.serve("ndnseal put log --follow --name /lab/log --key lab.key --listen @s"));
    lab.refuses("ndnseal repo add log --repo r", 2, "is a live stream");
    assert_eq!(lab.stored("r"), ["/lab/d/v=1"]);
    assert_eq!(lab.walk("r/work").len(), 1);
}

#[test]
fn verify_notices_any_damaged_or_missing_file_and_with_trust_a_stranger() {
    let lab = Lab::with_key();
    lab.write("d/a", noise(300_000));
    lab.write("f", noise(3000));
    lab.add("d", "/lab/d --segment-size 1K");
    lab.add("f", "/lab/f --scheme per-segment");
    for path in lab.walk("r/index r/objects r/packs r/versions") {
        let intact = fs::read(&path).unwrap();
        for at in [20, intact.len() / 2, intact.len() - 1] {
            flip(&path, at);
            lab.fails(&mut lab.command("ndnseal repo verify --repo r"), 3);
            flip(&path, at);
        }
        fs::write(&path, [&intact[..], b"x"].concat()).unwrap();
        lab.fails(&mut lab.command("ndnseal repo verify --repo r"), 3);
        fs::remove_file(&path).unwrap();
        lab.fails(&mut lab.command("ndnseal repo verify --repo r"), 3);
        fs::write(&path, intact).unwrap();
    }
    lab.run("ndnseal key new /lab --out other");
    lab.run("ndnseal repo verify --repo r");
    lab.fails(&mut lab.command("ndnseal repo verify --repo r --trust other.cert"), 3);
}

#[test]
fn a_lost_index_is_rebuilt_and_a_later_format_is_left_alone() {
    let lab = Lab::with_key();
    lab.write("f", "text");
    lab.add("f", "/lab/f/v=1");
    fs::remove_file(lab.path("r/index")).unwrap();
    lab.refuses("ndnseal repo add f --repo r --key lab.key --name /lab/g", 3, "repo reindex");
    lab.refuses("ndnseal repo prune --keep 1 --repo r", 3, "repo reindex");
    lab.run("ndnseal repo reindex --repo r");
    assert_eq!(lab.stored("r"), ["/lab/f/v=1"]);

    lab.write("r/index", b"NDNSEALI\0\0\0\x09");
    for command in ["repo list --repo r", "repo reindex --repo r", "serve r --listen @s"] {
        lab.refuses(&format!("ndnseal {command}"), 3, "upgrade ndnseal");
    }
}

#[test]
fn a_server_follows_its_repository_through_a_forwarder_and_goes_on_past_damage() {
    let lab = Lab::with_key();
    lab.run("ndnseal key new /lab/alice --out alice");
    lab.run("ndnseal cert issue alice.cert --issuer lab.key --out issued.cert");
    let add = |path: &str, name: &str| {
        lab.run(&format!("ndnseal repo add {path} --repo r --name /lab/alice/{name} --key alice.key --cert issued.cert"))
    };
    let get = |name: &str| format!("ndnseal get /lab/alice/{name} {FROM} -o - --timeout 2");
    let fetches = |name: &str| lab.command(&get(name)).output().unwrap().stdout;
    fs::create_dir(lab.path("r")).unwrap();
    let _forwarder = lab.serve("ndnseal forward --listen @s");
    let mut command = lab.command("ndnseal serve r --connect @s");
    command.stdout(File::create(lab.path("out")).unwrap());
    let mut server = lab.spawn(command.stderr(File::create(lab.path("log")).unwrap()));
    eventually("it is ready", || lab.read("out").starts_with(b"ready").then_some(()));

    for text in ["one", "two"] {
        lab.write("f", text);
        add("f", "f");
        eventually("the new version is served", || (fetches("f") == text.as_bytes()).then_some(()));
    }
    lab.write("bad", noise(50_000));
    add("bad", "bad/v=1");
    flip(&lab.object("r", &noise(50_000)), 40_000);
    eventually("the damage is logged", || {
        assert!(fetches("bad").len() < 50_000);
        String::from_utf8(lab.read("log")).unwrap().contains("is damaged or missing").then_some(())
    });
    assert_eq!(fetches("f"), b"two");
    let newest = lab.stored("r").into_iter().rfind(|name| name.contains("/f/"));
    lab.run(&format!("ndnseal repo remove {} --repo r", newest.as_ref().unwrap()));
    lab.forget();
    eventually("the older version is served", || (fetches("f") == b"one").then_some(()));

    server.signal(Signal::INT);
    assert_eq!(server.status(), Some(0));
    let log = String::from_utf8(lab.read("log")).unwrap();
    assert!(log.contains(&format!("for {}", newest.unwrap())), "{log}");
    assert_eq!(lab.read("out").iter().filter(|&&byte| byte == b'\n').count(), 1);
}
