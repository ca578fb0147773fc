//! Tags, withdrawals, messages and watching.

use std::fs::{self, File};
use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::lab::{Lab, Process, eventually};

pub(crate) const NAME: &str = "/lab/data/m";
pub(crate) const GET: &str = "ndnseal get /lab/data/m --trust lab.cert --update -o copy";

impl Lab {
    /// The repository `r`, where version N holds the text N.
    pub(crate) fn with_versions(versions: &[u64]) -> Self {
        let lab = Self::with_publishers("");
        versions.iter().for_each(|&version| lab.add_number(version, ""));
        lab
    }

    pub(crate) fn add_number(&self, version: u64, flags: &str) {
        self.write("m", version.to_string());
        self.run_elsewhere(&format!(
            "ndnseal repo add m --repo r --name {NAME} --key old.key --version {version} {flags}"
        ));
    }

    /// As [`add_number`](Self::add_number), by way of `sign`, which gives it no date.
    pub(crate) fn add_undated(&self, version: u64) {
        self.write("m", version.to_string());
        self.run_elsewhere(&format!(
            "ndnseal sign m --name {NAME} --key old.key --version {version}"
        ));
        self.add_sealed("r", "m");
    }

    /// Runs a `repo` command on `r`, in which `v=` stands for a version of [`NAME`].
    pub(crate) fn in_repo(&self, words: &str) -> Value {
        let words = words.replace("v=", &format!("{NAME}/v="));
        let key = if words.contains("--key") { "" } else { "--key old.key" };
        let line = format!("ndnseal repo {words} --repo r {key} --json");
        serde_json::from_slice(&self.run_elsewhere(&line)).unwrap()
    }

    /// Serves `r` as it is now at `@NAME.s`, for ever.
    pub(crate) fn freeze(&self, name: &str) -> Process {
        self.run(&format!("cp -r r {name}"));
        self.serve_folder(name)
    }

    pub(crate) fn updates_to(&self, flags: &str, version: u64) {
        self.run(&format!("{GET} {flags}"));
        assert_eq!(self.read("copy"), version.to_string().as_bytes(), "{flags}");
    }

    /// Starts a command that watches, with its messages in the file `log`, and waits for `ready`.
    pub(crate) fn watcher(&self, command: &mut std::process::Command, log: &str) -> Process {
        let file = File::create(self.path(log)).unwrap();
        let mut process = self.spawn(command.stdout(file.try_clone().unwrap()).stderr(file));
        eventually("it is ready", || {
            let text = String::from_utf8(self.read(log)).unwrap();
            assert!(process.0.try_wait().unwrap().is_none(), "{text}");
            text.lines().any(|line| line.starts_with("ready")).then_some(())
        });
        process
    }

    /// What a command that succeeds writes to standard error.
    pub(crate) fn warnings(&self, line: &str) -> String {
        let output = self.command(line).output().unwrap();
        let text = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success(), "{text}");
        text
    }

    fn await_mention(&self, log: &str, text: &str) {
        let has_text = || fs::read_to_string(self.path(log)).is_ok_and(|it| it.contains(text));
        eventually(&format!("{log} mentions {text:?}"), || has_text().then_some(()));
    }

    pub(crate) fn await_text(&self, name: &str, text: &str) {
        let has_text = || fs::read_to_string(self.path(name)).is_ok_and(|it| it == text);
        eventually(&format!("{name} holds {text:?}"), || has_text().then_some(()));
    }
}

#[test]
fn a_tag_moves_both_ways_and_a_stale_mirror_takes_nobody_back() {
    let lab = Lab::with_versions(&[1, 2, 3]);
    let _origin = lab.serve_folder("r");
    lab.in_repo("tag v=2 stable");
    let _stale = lab.freeze("stale");
    lab.updates_to("--connect @r.s", 3);
    lab.updates_to("--connect @r.s --tag stable", 2);

    assert_eq!(lab.in_repo("tag v=1 stable")["previous"], 2);
    lab.updates_to("--connect @r.s --tag stable", 1);
    lab.updates_to("--connect @stale.s --tag stable", 1);
    lab.forget();
    lab.updates_to("--connect @stale.s --connect @r.s --tag stable", 1);

    assert_eq!(lab.in_repo(&format!("untag {NAME} stable"))["tags"], json!({}));
    for source in ["r", "stale"] {
        let line = format!("{GET} --connect @{source}.s --tag stable");
        assert!(lab.fails(&mut lab.command(&line), 4).contains("has no tag stable"));
    }
}

#[test]
fn a_worker_returns_from_a_withdrawn_version_and_no_further() {
    let lab = Lab::with_versions(&[1]);
    let _ancient = lab.freeze("ancient");
    [2, 3].into_iter().for_each(|version| lab.add_number(version, ""));
    let (_origin, _stale) = (lab.serve_folder("r"), lab.freeze("stale"));
    lab.updates_to("--connect @r.s", 3);

    assert_eq!(lab.in_repo("withdraw v=3")["newest"], 2);
    lab.updates_to("--connect @r.s", 2);
    lab.updates_to("--connect @stale.s", 2);
    lab.rejects(&format!("{GET} --connect @ancient.s"), "older than version 2");
    lab.rejects(
        &format!("{} --connect @stale.s", GET.replace(" --trust", "/v=3 --trust")),
        "withdrawn",
    );
    lab.run("ndnseal repo verify --repo r --trust lab.cert");

    lab.add_number(4, "");
    lab.updates_to("--connect @r.s", 4);
    // It knows of this withdrawal, and has yet to go back.
    lab.in_repo("withdraw v=4");
    lab.run(&format!("ndnseal ls {NAME} --versions --trust lab.cert --connect @r.s"));
    lab.rejects(&format!("{GET} --connect @ancient.s"), "older than version 2");
}

#[test]
fn a_removed_version_that_lives_on_in_a_mirror_is_withdrawn_on_request() {
    let lab = Lab::with_versions(&[1, 2]);
    let (_origin, _stale) = (lab.serve_folder("r"), lab.freeze("stale"));
    lab.run(&format!("ndnseal repo remove {NAME}/v=2 --repo r"));
    lab.updates_to("--connect @stale.s", 2);
    lab.rejects(&format!("{GET} --connect @r.s"), "older than version 2");

    let mistake = format!("ndnseal repo withdraw {NAME}/v=22 --repo r --key old.key");
    assert!(lab.fails(&mut lab.command(&mistake), 1).contains("--allow-missing"));
    lab.in_repo("withdraw v=2 --allow-missing");
    lab.updates_to("--connect @r.s", 1);
    lab.forget();
    lab.updates_to("--connect @stale.s --connect @r.s", 1);
}

#[test]
fn a_folder_whose_highest_version_is_withdrawn_outranks_a_source_that_lags() {
    let lab = Lab::with_versions(&[1]);
    let _ancient = lab.freeze("ancient");
    [2, 3].into_iter().for_each(|version| lab.add_number(version, ""));
    lab.in_repo("withdraw v=3");
    lab.updates_to("--connect ./r --connect @ancient.s", 2);
    lab.forget();
    lab.updates_to("--connect ./r", 2);
}

#[test]
fn publishers_that_tag_and_withdraw_at_once_lose_nothing() {
    let lab = Lab::with_versions(&[1, 2, 3, 4]);
    let changes =
        ["tag v=1 a", "tag v=1 b", "tag v=2 c", "withdraw v=3", "withdraw v=4", "tag v=2 d"];
    let keys = ["old", "new"].into_iter().cycle();
    let start = |(change, key): (&str, &str)| {
        let change = change.replace("v=", &format!("{NAME}/v="));
        lab.spawn(&mut lab.command(&format!("ndnseal -q repo {change} --repo r --key {key}.key")))
    };
    let publishers: Vec<_> = changes.into_iter().zip(keys).map(start).collect();
    publishers.into_iter().for_each(|mut publisher| assert!(publisher.succeeds()));

    // With one source, a consumer reads only the newest statement.
    let _origin = lab.serve_folder("r");
    let listed = lab.json(&format!("ndnseal ls {NAME} --versions --trust lab.cert --connect @r.s"));
    let rows = listed["publications"].as_array().unwrap().iter();
    let rows: Value = rows.map(|row| json!([row["tags"], row["withdrawn"]])).collect();
    assert_eq!(rows, json!([[["a", "b"], false], [["c", "d"], false], [[], true], [[], true]]));
}

#[test]
fn withdrawals_in_two_repositories_add_up_for_a_consumer_of_both() {
    let lab = Lab::with_versions(&[1, 2, 3]);
    let (_left, _right) = (lab.serve_folder("r"), lab.freeze("other"));
    lab.in_repo("withdraw v=3");
    lab.run_elsewhere(&format!("ndnseal repo withdraw {NAME}/v=2 --repo other --key new.key"));
    lab.updates_to("--connect @r.s --connect @other.s", 1);
}

#[test]
fn a_fresh_statement_takes_a_worker_back_and_shows_that_a_tag_is_current() {
    let lab = Lab::with_versions(&[1, 2]);
    let attest = || lab.run_elsewhere("ndnseal repo attest --repo r --key lab.key");
    let _origin = lab.serve_folder("r");
    let fresh = "--connect @r.s --max-age 1h";
    attest();
    lab.updates_to(fresh, 2);
    std::thread::sleep(Duration::from_millis(1100));
    lab.run(&format!("ndnseal repo remove {NAME}/v=2 --repo r"));
    attest();
    // Only the record beside the copy tells of version 2, as in a new container.
    lab.forget();
    lab.updates_to(fresh, 1);

    lab.in_repo("tag v=1 stable");
    lab.rejects(&format!("{GET} {fresh} --tag stable"), "no freshness statement");
    attest();
    lab.updates_to(&format!("{fresh} --tag stable"), 1);
}

#[test]
fn versions_are_listed_with_their_dates_tags_and_messages() {
    let lab = Lab::with_versions(&[1]);
    lab.add_number(2, "--message better\x1b[2J");
    lab.in_repo("tag v=2 stable");
    lab.in_repo("withdraw v=1");
    let _origin = lab.serve_folder("r");
    let ls = format!("ndnseal ls {NAME} --versions --trust lab.cert --connect @r.s");
    let row = &lab.json(&ls)["publications"][1];
    assert_eq!(row["message"], "better\x1b[2J");
    for line in [ls, format!("ndnseal repo list {NAME} --repo r")] {
        let text = String::from_utf8(lab.run(&line)).unwrap();
        let cells = |at| text.lines().nth(at).unwrap().split_whitespace().collect::<Vec<_>>();
        assert_eq!(cells(1)[5..], ["(withdrawn)", "-"]);
        let date = row["date"].as_str().unwrap();
        assert_eq!(cells(2)[2..], ["/lab/data", "1", date, "stable", "better\\u{1b}[2J"]);
    }
}

#[test]
fn identical_content_makes_no_new_version_unless_that_is_asked_for() {
    let lab = Lab::with_versions(&[]);
    lab.write("d/file", "same");
    let add = |flags: &str| {
        let key = if flags.contains("--key") { "" } else { "--key old.key" };
        let added = lab.json(&format!("ndnseal repo add d --repo r --name {NAME} {key} {flags}"));
        (added["added"] == true, added["version"].as_u64().unwrap())
    };
    let (_, first) = add("");
    assert_eq!(add(""), (false, first));
    for flags in ["--allow-identical", "--message note", "--key new.key", "--expires 1h", ""] {
        assert!(add(flags).0, "{flags}");
    }
    let (is_new, newest) = add("");
    assert!(!is_new);
    lab.in_repo(&format!("withdraw v={newest}"));
    assert!(add("").0);
    assert!(add(&format!("--version {}", u64::MAX)).0);
}

#[test]
fn a_watcher_follows_its_tag_through_a_forwarder_and_runs_its_command_after_each_switch() {
    let lab = Lab::with_versions(&[1, 2]);
    lab.in_repo("tag v=1 stable");
    let _forwarder = lab.serve("ndnseal forward --listen @f").0;
    let mut get = lab.command(&format!("{GET}$(x) --tag stable --connect @f --watch --exec"));
    get.arg(r#"echo "$NDNSEAL_NAME $NDNSEAL_VERSION $(cat "$NDNSEAL_PATH")" >> switches; false"#);
    let mut worker = lab.watcher(&mut get, "log");
    let mut switches = String::new();
    let mut switches_to = |version: u64| {
        switches += &format!("{NAME} {version} {version}\n");
        lab.await_text("switches", &switches);
    };
    let origin = lab.serve("ndnseal serve r --connect @f").0;
    switches_to(1);
    lab.add_number(3, "");
    lab.in_repo("tag v=2 stable");
    switches_to(2);

    drop(origin);
    lab.in_repo("withdraw v=2");
    let _origin = lab.serve("ndnseal serve r --connect @f").0;
    switches_to(1);
    worker.signal(Signal::TERM);
    assert_eq!(worker.status(), Some(0));
    assert!(String::from_utf8(lab.read("log")).unwrap().contains("exit status: 1"));
}

#[test]
fn the_statements_and_messages_of_format_1_still_count() {
    let lab = Lab::new();
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/releases-1/.");
    lab.run_command(lab.command("cp -R").args([fixture, "."]));
    let from = |folder| format!("--trust anchor.cert --at 2027-01-02 --connect ./{folder}");
    let get = |flags: &str| lab.run(&format!("ndnseal get /old/m -o - {flags}"));
    let listed = lab.json(&format!("ndnseal ls /old/m --versions {}", from("stale")));
    let row = &listed["publications"][2];
    assert_eq!((&row["message"], &row["tags"]), (&json!("note 3"), &json!(["stable"])));
    assert!(row["date"].as_str().unwrap().starts_with("2026-12-31T"));
    assert_eq!(get(&format!("{} --tag stable", from("r"))), b"1\n");

    lab.run("rm -r .local/state/ndnseal");
    lab.run("mv state .local/state/ndnseal");
    assert_eq!(get(&from("stale")), b"2\n");
}

#[test]
fn a_tag_that_leads_nowhere_is_explained() {
    let lab = Lab::with_versions(&[1]);
    lab.run("cp -r r untagged");
    [2, 3].into_iter().for_each(|version| lab.add_number(version, ""));
    lab.in_repo("tag v=1 stable");
    lab.in_repo("tag v=3 stable");
    lab.run(&format!("ndnseal repo remove {NAME}/v=1 --repo r"));
    lab.in_repo("withdraw v=3");
    for (line, status, message) in [
        (format!("{GET} --connect ./r --tag stable"), 4, "the tag stable names /lab/data/m/v=1"),
        (
            format!("{GET} --connect ./untagged --tag stable"),
            4,
            "no source has tags for /lab/data/m yet",
        ),
        (
            format!("ndnseal get {NAME}/v=2 --tag stable --trust lab.cert --connect ./r"),
            2,
            "not both",
        ),
        (format!("ndnseal repo untag {NAME} nope --repo r --key old.key"), 1, "has no tag nope"),
    ] {
        let said = lab.fails(&mut lab.command(&line), status);
        assert!(said.contains(message), "{said}");
    }
}

#[test]
fn a_watcher_outlives_a_version_that_does_not_fit_its_flags() {
    let lab = Lab::with_versions(&[]);
    let add = |version: u64, file: &str| {
        lab.write(&format!("d{version}/{file}"), version.to_string());
        lab.run_elsewhere(&format!(
            "ndnseal repo add d{version} --repo r --name {NAME} --key old.key --version {version}"
        ));
    };
    add(1, "x");
    let watch = |words: &str, log| {
        let line = format!("ndnseal get {words} --trust lab.cert --connect ./r --cache --watch");
        lab.watcher(lab.command(&line).env("XDG_CACHE_HOME", lab.path("cache")), log)
    };
    let _part = watch(&format!("{NAME} --only x -o part"), "part.log");
    let _file = watch(&format!("{NAME}/x -o file"), "file.log");
    let all_hold = |text| ["part/x", "file"].map(|path| lab.await_text(path, text));
    all_hold("1");
    add(2, "y");
    for log in ["part.log", "file.log"] {
        lab.await_mention(log, "list it to see what it has; still watching");
    }
    all_hold("1");
    add(3, "x");
    all_hold("3");
    lab.fails(&mut lab.command(&format!("{GET} --connect ./r --watch --range 0-1")), 2);
}
