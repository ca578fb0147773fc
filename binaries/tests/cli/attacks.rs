//! TUF's four attacks, played by a dishonest mirror or with a stolen key.

use std::fs;
use std::time::{SystemTime, UNIX_EPOCH};

use crate::lab::{Lab, Process};

pub(crate) const LAST: u64 = u64::MAX;
pub(crate) const GET: &str = "ndnseal get /lab/data/file --trust lab.cert -o copy --force";

impl Lab {
    /// The anchor `lab`, with these further flags, and the keys `old` and `new` of `/lab/data`.
    pub(crate) fn with_publishers(flags: &str) -> Self {
        let lab = Self::new();
        lab.run(&format!("ndnseal key new /lab --out lab --alg ed25519 {flags}"));
        lab.new_key_below("/lab/data", "old", "lab");
        lab.new_key_below("/lab/data", "new", "lab");
        lab
    }

    pub(crate) fn new_key_below(&self, identity: &str, stem: &str, issuer: &str) {
        self.run(&format!(
            "ndnseal key new {identity} --out {stem} --alg ed25519 --issuer {issuer}.key"
        ));
    }

    /// Signs `text`, in the file of that name, as a version of `/lab/data/file`, and stores it.
    pub(crate) fn add_signed(&self, repo: &str, key: &str, version: u64, text: &str) {
        self.write(text, text);
        self.run_elsewhere(&format!(
            "ndnseal sign {text} --name /lab/data/file --key {key}.key --version {version}"
        ));
        self.add_sealed(repo, text);
    }

    /// Runs a command as on a machine of its own, so that it neither knows nor teaches anything.
    pub(crate) fn run_elsewhere(&self, line: &str) -> Vec<u8> {
        let state = tempfile::tempdir().unwrap();
        self.run_command(self.command(line).env("XDG_STATE_HOME", state.path()))
    }

    /// Makes or renews the anchor's list in the file `list`.
    pub(crate) fn revoke(&self, subjects: &str) {
        self.run_elsewhere(&format!("ndnseal cert revoke {subjects} --issuer lab.key --list list"));
    }

    pub(crate) fn add_sealed(&self, repo: &str, paths: &str) {
        self.run_elsewhere(&format!("ndnseal repo add {paths} --repo {repo}"));
    }

    /// Serves sealed `files` at `@socket`, from a machine that knows of no revocation.
    pub(crate) fn put_elsewhere(&self, files: &str, socket: &str) -> Process {
        let state = self.path(&format!("{socket}.state"));
        let put = format!("ndnseal put {files} --listen @{socket}");
        self.serve(&format!("env XDG_STATE_HOME={} {put}", state.display())).0
    }

    /// Serves `repo` at `@repo.s`.
    pub(crate) fn serve_folder(&self, repo: &str) -> Process {
        self.serve(&format!("ndnseal serve {repo} --listen @{repo}.s")).0
    }

    pub(crate) fn gets(&self, flags: &str, text: &str) {
        self.run(&format!("{GET} {flags}"));
        assert_eq!(String::from_utf8(self.read("copy")).unwrap(), text, "{flags}");
    }

    /// The command must end with exit status 3, name `cause`, and leave `copy` as it was.
    pub(crate) fn rejects(&self, line: &str, cause: &str) {
        let before = fs::read(self.path("copy")).ok();
        let message = self.fails(&mut self.command(line), 3);
        assert!(message.lines().last().unwrap().contains(cause), "{line}: {message}");
        assert_eq!(fs::read(self.path("copy")).ok(), before, "{line}");
    }

    /// Makes the next command that of a consumer who has seen nothing.
    pub(crate) fn forget(&self) {
        let state = self.path(".local");
        if state.exists() {
            fs::remove_dir_all(state).unwrap();
        }
    }

    fn attest(&self, repo: &str, key: &str) {
        self.run_elsewhere(&format!(
            "ndnseal repo attest --repo {repo} --key {key}.key --out statement"
        ));
    }
}

/// The flag that puts a consumer so many hours into the future.
pub(crate) fn later(hours: u64) -> String {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap();
    // The lab takes an `@` for the start of a socket's name.
    format!("--at {}", ndnseal_security::Timestamp::from_unix(now.as_secs() + hours * 3600))
}

#[test]
fn a_rollback_of_the_content_or_the_statement_is_refused() {
    let lab = Lab::with_publishers("");
    lab.add_signed("origin", "old", 1, "flawed");
    lab.attest("origin", "old");
    lab.add_sealed("behind", "flawed statement");
    lab.add_signed("origin", "old", 2, "mended");
    lab.attest("origin", "old");
    lab.add_sealed("mixed", "flawed statement");
    lab.add_sealed("silent", "flawed");
    let _servers = ["origin", "behind", "mixed", "silent"].map(|repo| lab.serve_folder(repo));

    lab.gets("--connect @silent.s", "flawed");
    lab.rejects(&format!("{GET} --connect @silent.s --max-age 1h"), "no freshness statement");
    lab.rejects(&format!("{GET} --connect @mixed.s --max-age 1h"), "names version 2");
    lab.forget();
    lab.gets("--connect @origin.s --max-age 1h", "mended");
    lab.rejects(&format!("{GET} --connect @behind.s --max-age 1h"), "names version 2");
    let by_number = GET.replace("/file", "/file/v=1");
    lab.rejects(&format!("{by_number} --connect @origin.s --max-age 1h"), "names version 2");

    lab.run("ndnseal verify mended --name /lab/data --trust lab.cert --max-age 1h");
    lab.forget();
    let verify = "ndnseal verify flawed --name /lab/data --trust lab.cert --max-age 1h";
    lab.rejects(verify, "no freshness statement");
    lab.rejects(&format!("{verify} --statement statement"), "names version 2");
}

#[test]
fn a_rollback_of_the_list_is_refused_by_consumers_and_mirrors() {
    let lab = Lab::with_publishers("--publishes-revocations");
    lab.revoke("");
    lab.add_signed("behind", "old", 9, "poison");
    lab.add_sealed("behind", "list");
    lab.revoke("old.cert");
    lab.add_signed("origin", "new", 2, "mended");
    lab.add_sealed("origin", "list");
    let _servers = ["origin", "behind"].map(|repo| lab.serve_folder(repo));

    lab.gets("--connect @origin.s", "mended");
    lab.rejects(&format!("{GET} --connect @behind.s"), "is revoked");

    let mirror = "ndnseal mirror /lab --repo mirror --trust lab.cert";
    lab.run(&format!("{mirror} --connect @origin.s"));
    let held = lab.run("ndnseal repo list --repo mirror");
    lab.forget();
    lab.run(&format!("{mirror} --connect @behind.s"));
    assert_eq!(lab.run("ndnseal repo list --repo mirror"), held);
}

#[test]
fn a_frozen_mirror_is_refused_once_its_statement_or_its_list_is_too_old() {
    let lab = Lab::with_publishers("--publishes-revocations");
    lab.revoke("");
    lab.add_signed("origin", "old", 1, "first");
    lab.add_sealed("origin", "list");
    lab.new_key_below("/lab/32=current", "clock", "lab");
    lab.attest("origin", "clock");
    let origin = lab.serve_folder("origin");
    // The list and the statement lie above this prefix.
    lab.run("ndnseal mirror /lab/data --repo frozen --trust lab.cert --connect @origin.s");
    drop(origin);
    lab.forget();
    let _frozen = lab.serve_folder("frozen");

    let get = format!("{GET} --connect @frozen.s");
    lab.gets(&format!("--connect @frozen.s --max-age 3h {}", later(2)), "first");
    lab.rejects(&format!("{get} --max-age 1h {}", later(2)), "may be frozen");
    lab.rejects(&format!("{get} --max-age 1y {}", later(8 * 24)), "expired");
    lab.gets(&format!("--connect @frozen.s {}", later(29 * 24)), "first");
    lab.rejects(&format!("{get} {}", later(31 * 24)), "have its issuer renew it");
    lab.forget();
    lab.rejects(&format!("{get} {}", later(31 * 24)), "revocation list");
}

#[test]
fn a_fast_forward_stops_counting_once_its_key_is_revoked() {
    let lab = Lab::with_publishers("--publishes-revocations");
    lab.revoke("");
    lab.add_signed("thief", "old", LAST, "poison");
    lab.add_sealed("thief", "list");
    let _thief = lab.serve_folder("thief");
    let update = "ndnseal get /lab/data/file --trust lab.cert -o copy --update";
    let mirror = "ndnseal mirror /lab/data --repo mirror --trust lab.cert --keep 1";
    lab.run(&format!("{update} --connect @thief.s"));
    lab.run(&format!("{mirror} --connect @thief.s"));

    lab.add_signed("origin", "new", 2, "mended");
    lab.add_sealed("origin", "list");
    let _origin = lab.serve_folder("origin");
    lab.rejects(&format!("{update} --connect @origin.s"), &LAST.to_string());

    lab.add_sealed("origin", "poison");
    lab.revoke("old.cert");
    lab.add_sealed("origin", "list");
    lab.run(&format!("{update} --connect @origin.s"));
    assert_eq!(lab.read("copy"), b"mended");
    lab.gets("--connect @thief.s --connect @origin.s", "mended");
    let _both = lab.put_elsewhere("poison mended list", "both");
    lab.forget();
    lab.gets("--connect @both", "mended");

    lab.forget();
    lab.run(&format!("{mirror} --connect @origin.s"));
    let held = String::from_utf8(lab.run("ndnseal repo list /lab/data --repo mirror")).unwrap();
    assert!(held.contains("v=2") && !held.contains(&LAST.to_string()), "{held}");
    let _mirror = lab.serve_folder("mirror");
    lab.forget();
    lab.gets("--connect @mirror.s", "mended");

    // One who trusts the stolen key itself is offered the honest version too, and cannot verify it.
    let trusting = "ndnseal get /lab/data/file --trust old.cert -o other --connect @origin.s";
    lab.rejects(trusting, "trust");
    lab.add_signed("origin", "new", 3, "latest");
    assert_eq!(lab.read("stderr"), b"", "a revoked version hides nothing, so needs no warning");
    let pruned = lab.json("ndnseal repo prune /lab/data --keep 2 --repo origin");
    assert_eq!(pruned["removed"], serde_json::json!([format!("/lab/data/file/v={LAST}")]));
}

#[test]
fn a_fast_forward_hides_nothing_behind_a_forwarder_that_stops_it() {
    let lab = Lab::with_publishers("");
    lab.add_signed("thief", "old", LAST, "poison");
    lab.add_signed("origin", "new", 2, "mended");
    lab.revoke("old.cert");
    lab.add_sealed("origin", "list");
    let _servers = ["thief", "origin"].map(|repo| lab.serve_folder(repo));
    let routes = "--route /=@thief.s --route /=@origin.s,cost=10";
    let forward = format!("ndnseal forward --listen @f {routes} --trust lab.cert --revoked list");
    let _forwarder = lab.serve(&forward).0;

    let message = lab.fails(&mut lab.command(&format!("{GET} --connect @f")), 4);
    assert!(message.contains("a higher version than /lab/data/file/v=2"), "{message}");
    lab.gets("--connect @f --allow-stale", "mended");
    lab.attest("origin", "lab");
    lab.gets("--connect @f --max-age 1h", "mended");
}

#[test]
fn a_list_made_anew_at_one_source_does_not_hide_an_older_one_at_another() {
    let lab = Lab::with_publishers("");
    lab.add_signed("thief", "old", 1, "poison");
    lab.revoke("old.cert");
    // A list's version is its time in whole seconds.
    std::thread::sleep(std::time::Duration::from_millis(1100));
    lab.run_elsewhere("ndnseal cert revoke --issuer lab.key --list anew");
    let _first = lab.put_elsewhere("list", "first");
    let _second = lab.put_elsewhere("poison anew", "second");
    lab.forget();

    lab.rejects(&format!("{GET} --connect @first --connect @second"), "is revoked");
}

#[test]
fn a_stolen_key_cannot_fast_forward_a_list_or_a_statement() {
    let lab = Lab::with_publishers("--publishes-revocations");
    lab.new_key_below("/lab", "stolen", "lab");
    lab.revoke("");
    lab.add_signed("thief", "stolen", 7, "poison");
    lab.add_sealed("thief", "list");
    lab.attest("thief", "stolen");
    for file in ["list", "statement"] {
        let statement = ndnseal_security::Statement::read(&lab.read(file)).unwrap();
        lab.write(&format!("inflated-{file}"), statement.content());
        lab.run(&format!(
            "ndnseal sign inflated-{file} --name {} --key stolen.key --version {LAST} --expires 30d",
            statement.name().prefix()
        ));
    }
    lab.add_sealed("thief", "inflated-statement");
    let _thief = lab.serve_folder("thief");
    lab.gets("--connect @thief.s --max-age 1h", "poison");

    lab.add_signed("origin", "new", 2, "mended");
    lab.add_sealed("origin", "poison inflated-statement");
    lab.rejects("ndnseal repo add inflated-list --repo origin", "whose list it is not");
    lab.revoke("stolen.cert");
    lab.add_sealed("origin", "list");
    lab.attest("origin", "lab");
    let attest = "ndnseal repo attest --repo origin --key stolen.key";
    lab.rejects(attest, "is revoked");
    let _origin = lab.serve_folder("origin");
    lab.gets("--connect @origin.s --max-age 1h", "mended");

    let all = "mended poison list statement inflated-list inflated-statement";
    let _all = lab.put_elsewhere(all, "all");
    lab.forget();
    lab.gets("--connect @all --max-age 1h", "mended");
}

#[test]
fn a_stolen_key_is_refused_whether_its_thief_shows_the_list_or_withholds_it() {
    let lab = Lab::with_publishers("--publishes-revocations");
    lab.new_key_below("/lab/data/file", "minted", "old");
    lab.add_signed("thief", "minted", 9, "poison");
    lab.revoke("old.cert");
    let _thief = lab.serve_folder("thief");
    let _shown = lab.put_elsewhere("poison list", "shown");

    let mirror = "ndnseal mirror /lab/data --repo mirror --trust lab.cert";
    let verify = "ndnseal verify poison --trust lab.cert";
    for line in [GET, mirror] {
        lab.forget();
        lab.rejects(&format!("{line} --connect @thief.s"), "is missing");
        lab.rejects(verify, "is missing");
        lab.rejects(&format!("{line} --connect @shown"), "is revoked");
        lab.rejects(verify, "is revoked");
    }
    let held = lab.json("ndnseal repo list /lab/data --repo mirror");
    assert_eq!(held["publications"], serde_json::json!([]));
}

#[test]
fn a_stolen_key_cannot_overrule_the_statement_of_its_issuer() {
    let lab = Lab::with_publishers("");
    lab.add_signed("origin", "old", 2, "genuine");
    lab.run("ndnseal repo attest --repo origin --key lab.key --out above");
    lab.add_signed("thief", "old", 2, "poison");
    lab.attest("thief", "old");
    lab.add_sealed("thief", "above");
    lab.add_signed("origin", "old", LAST, "inflated");
    let _servers = ["origin", "thief"].map(|repo| lab.serve_folder(repo));

    lab.gets("--connect @origin.s --max-age 1h", "genuine");
    lab.rejects(&format!("{GET} --connect @thief.s --max-age 1h"), "other content");
}

#[test]
fn a_consumer_goes_below_what_it_has_seen_only_by_number_or_by_a_later_statement() {
    let lab = Lab::with_publishers("");
    lab.add_signed("origin", "old", 1, "good");
    lab.attest("origin", "lab");
    lab.add_sealed("replay", "good statement");
    lab.add_signed("aside", "old", 2, "between");
    lab.add_signed("origin", "old", 3, "bad");
    let _servers = ["origin", "replay"].map(|repo| lab.serve_folder(repo));
    let update = "ndnseal get /lab/data/file --trust lab.cert --update --connect @origin.s -o";
    for worker in ["first", "second"] {
        lab.run(&format!("{update} {worker}"));
    }

    for flags in ["", "--max-age 1h", "--allow-stale"] {
        lab.rejects(&format!("{GET} --connect @replay.s {flags}"), "older than version 3");
    }
    lab.run(&format!("{} --connect @replay.s", GET.replace("/file", "/file/v=1")));
    lab.rejects(&format!("{GET} --connect @replay.s"), "older than version 3");

    // A statement of the same second as the fetch might have been signed before it.
    std::thread::sleep(std::time::Duration::from_millis(1100));
    lab.run_elsewhere("ndnseal repo remove /lab/data/file/v=3 --repo origin");
    lab.attest("origin", "lab");
    for worker in ["first", "second"] {
        lab.run(&format!("{update} {worker}"));
        assert_eq!(lab.read(worker), b"good");
    }

    // A mirror that still has the version does not bring it back.
    let _mirror = lab.put_elsewhere("good bad", "mirror");
    lab.gets("--connect @mirror", "good");
    lab.run(&format!("{} --connect @mirror", GET.replace("/file", "/file/v=3")));
    lab.gets("--connect @origin.s", "good");
    let _lagging = lab.serve_folder("aside");
    lab.rejects(&format!("{GET} --connect @aside.s"), "was replaced");
    lab.rejects("ndnseal verify bad --name /lab --trust lab.cert", "was replaced");
}

#[test]
fn a_revocation_leaves_the_last_honest_version_as_the_lowest() {
    let lab = Lab::with_publishers("");
    lab.add_signed("stale", "new", 1, "flawed");
    lab.add_signed("origin", "new", 5, "mended");
    lab.add_signed("thief", "old", 9, "poison");
    lab.revoke("old.cert");
    lab.add_sealed("stale", "list");
    let _servers = ["stale", "origin", "thief"].map(|repo| lab.serve_folder(repo));

    lab.gets("--connect @origin.s", "mended");
    lab.gets("--connect @thief.s", "poison");
    lab.rejects(&format!("{GET} --connect @stale.s"), "older than version 5");
    lab.gets("--connect @origin.s", "mended");
}

#[test]
fn a_cache_alone_cannot_say_which_version_is_the_newest() {
    let lab = Lab::with_publishers("");
    lab.add_signed("origin", "old", 1, "text");
    let _forwarder = lab.serve("ndnseal forward --listen @f").0;
    let producer = lab.serve("ndnseal put text --connect @f").0;
    lab.gets("--connect @f", "text");
    drop(producer);
    // The cache's copy of the producer's answer is fresh for a second.
    std::thread::sleep(std::time::Duration::from_millis(1100));

    let message = lab.fails(&mut lab.command(&format!("{GET} --connect @f")), 4);
    assert!(message.contains("/lab/data/file/v=1, which a cache has"), "{message}");
    lab.gets("--connect @f --allow-stale", "text");
    lab.run(&format!("{} --connect @f", GET.replace("/file", "/file/v=1")));
}

#[test]
fn a_source_that_says_nothing_of_a_list_does_not_hide_another_sources() {
    let lab = Lab::with_publishers("");
    lab.add_signed("thief", "old", 9, "poison");
    lab.revoke("old.cert");
    let _servers =
        [("poison", "near"), ("list", "far")].map(|(file, socket)| lab.put_elsewhere(file, socket));
    // What is not content goes to a socket that nobody reads.
    let _hole = std::os::unix::net::UnixListener::bind(lab.path("hole")).unwrap();
    let _mirror =
        lab.serve("ndnseal forward --listen @f --route /lab/data=@near --route /=@hole").0;

    lab.gets("--connect @f", "poison");
    lab.forget();
    lab.rejects(&format!("{GET} --connect @f --connect @far"), "is revoked");
}

#[test]
fn verify_needs_the_name_unless_the_trusted_key_itself_signed() {
    let lab = Lab::with_publishers("");
    lab.add_signed("origin", "old", 1, "text");
    lab.refuses("ndnseal verify text --trust lab.cert", 2, "--name");
    lab.run("ndnseal verify text --trust old.cert");
    for name in ["/lab/data", "/lab/data/file", "/lab/data/file/v=1"] {
        lab.run(&format!("ndnseal verify text --trust lab.cert --name {name}"));
    }
    for name in ["/lab/firmware", "/lab/dat", "/lab/data/file/v=2"] {
        lab.refuses(&format!("ndnseal verify text --trust lab.cert --name {name}"), 3, name);
    }
}
