//! A repository and its mirrors, when nobody is there to help them.

use std::io::Write;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde_json::json;

use super::repositories::flip;
use super::*;

const MIRROR: &str = "ndnseal mirror /lab --repo m --trust lab.cert --connect @s";
const SERVE: &str = "ndnseal serve r --listen @s";

impl Lab {
    /// Adds `len` bytes that no other version shares, and that do not compress.
    fn add_noise(&self, repository: &str, name: &str, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        blake3::Hasher::new().update(name.as_bytes()).finalize_xof().fill(&mut bytes);
        self.write("noise", &bytes);
        self.run(&format!(
            "ndnseal repo add noise --repo {repository} --key lab.key --name {name}"
        ));
        bytes
    }

    /// The versions in a repository, without its statements.
    fn versions(&self, repository: &str) -> Vec<String> {
        self.stored(repository).into_iter().filter(|name| !name.contains("32=")).collect()
    }

    fn await_versions(&self, repository: &str, expected: &[&str]) {
        eventually(&format!("{expected:?} are held"), || {
            (self.versions(repository) == expected).then_some(())
        });
    }

    fn largest_pack(&self, repository: &str) -> std::path::PathBuf {
        let packs = self.walk(&format!("{repository}/packs"));
        packs.into_iter().max_by_key(|path| path.metadata().unwrap().len()).unwrap()
    }

    /// Starts a mirror that goes on, with its output in the file `mirror.log`.
    fn start_mirror(&self, flags: &str) -> Process {
        let mut command = self.command(&format!("{MIRROR} {flags}"));
        let mirror = self.spawn(command.stdout(File::create(self.path("mirror.log")).unwrap()));
        eventually("it is ready", || self.read("mirror.log").starts_with(b"ready").then_some(()));
        mirror
    }
}

#[test]
fn a_pruned_version_stays_for_its_grace_period_and_a_removed_one_does_not() {
    let lab = Lab::with_key();
    let old = lab.add_noise("r", "/lab/x/v=1", 3_000_000);
    let _origin = lab.serve(SERVE);
    let mut get = lab.command(&format!("ndnseal get /lab/x {FROM} -o - --window 8"));
    let mut get = lab.spawn(get.stdout(Stdio::piped()));
    let mut fetched = vec![0];
    std::io::Read::read_exact(get.0.stdout.as_mut().unwrap(), &mut fetched).unwrap();

    lab.add_noise("r", "/lab/x/v=2", 1000);
    let prune = |flags: &str| lab.json(&format!("ndnseal repo prune --keep 1 --repo r {flags}"));
    let pruned = prune("");
    assert_eq!((&pruned["removed"], &pruned["bytes_freed"]), (&json!(["/lab/x/v=1"]), &json!(0)));
    assert!(pruned["bytes_waiting"].as_u64().unwrap() > 3_000_000);
    lab.run("ndnseal repo reindex --repo r");
    assert_eq!(lab.stored("r"), ["/lab/x/v=2"]);
    assert_eq!(prune("")["bytes_freed"], 0);
    std::io::Read::read_to_end(get.0.stdout.as_mut().unwrap(), &mut fetched).unwrap();
    assert!(get.succeeds() && fetched == old);

    prune("--grace 1s");
    eventually("the period ends", || (prune("")["bytes_waiting"] == 0).then_some(()));
    assert_eq!(lab.walk("r/packs").len(), 1);
    lab.add_noise("r", "/lab/x/v=3", 1000);
    prune("");
    lab.run("ndnseal repo remove /lab/x --repo r");
    assert_eq!(lab.walk("r/packs r/versions").len(), 0);
}

#[test]
fn a_mirror_mends_a_damaged_version_by_the_piece() {
    let lab = Lab::with_key();
    lab.add_noise("r", "/lab/x/v=1", 4_000_000);
    lab.add_noise("r", "/lab/x/v=2", 1000);
    let _origin = lab.serve(SERVE);
    lab.run(MIRROR);
    flip(&lab.largest_pack("m"), 2_000_000);
    lab.fails(&mut lab.command("ndnseal repo verify --repo m"), 3);

    let mended = lab.json(&format!("{MIRROR} --verify"));
    assert_eq!(mended["added"][0]["mended"], true);
    assert!(mended["bytes_received"].as_u64().unwrap() < 700_000, "{mended}");
    assert_eq!(lab.json("ndnseal repo verify --repo m --trust lab.cert")["sound"], 2);

    lab.run("ndnseal repo prune --keep 2 --grace 0 --repo m");
    flip(&lab.largest_pack("m"), 100_000);
    lab.run("ndnseal repo remove /lab/x/v=1 --repo r");
    let errors = lab.fails(&mut lab.command(&format!("{MIRROR} --verify")), 3);
    assert!(errors.contains("which /lab/x/v=1 needs"), "{errors}");
    assert_eq!(lab.stored("m").len(), 2);
}

#[test]
fn a_mirror_mends_its_list_and_goes_on() {
    let lab = Lab::with_key();
    lab.run("ndnseal key new /lab/lost --out lost --alg ed25519 --issuer lab.key");
    lab.run("ndnseal cert revoke lost.cert --issuer lab.key --list list");
    lab.run("ndnseal repo add list --repo r");
    let _origin = lab.serve(SERVE);
    lab.run(MIRROR);
    for (round, folder) in ["m/packs", "m/versions"].into_iter().enumerate() {
        lab.walk(folder).iter().for_each(|file| flip(file, 20));
        lab.forget();
        lab.add_noise("r", &format!("/lab/x/v={round}"), 100);
        lab.run(&format!("{MIRROR} --verify"));
        assert_eq!(lab.json("ndnseal repo verify --repo m --trust lab.cert")["sound"], round + 2);
    }
}

#[test]
fn damage_denies_only_the_bytes_that_it_is_in() {
    let lab = Lab::with_key();
    let bytes = noise(4_000_000);
    lab.write("d/a", &bytes[..3_000_000]);
    lab.write("d/b", &bytes[3_000_000..]);
    lab.add("d", "/lab/d/v=1");
    flip(&lab.largest_pack("r"), 100 * 8192 + 4096);
    let _origin = lab.serve(SERVE);
    let is_served = |index: u64| {
        let name = format!("/lab/d/v=1/seg={index}").parse().unwrap();
        let answer = lab.ask("s", &ndnseal_packet::Interest::builder(name).build());
        matches!(answer, ndnseal_packet::Packet::Data(_))
    };
    assert!(!is_served(100) && is_served(99) && is_served(101));
    let _whole = lab.spawn(&mut lab.command(&format!("ndnseal get /lab/d {FROM} -o all -q")));
    assert!(lab.run(&format!("ndnseal get /lab/d {FROM} --only b -o -")) == bytes[3_000_000..]);
}

#[test]
fn a_long_fetch_holds_up_no_revocation_no_withdrawal_and_no_other_name() {
    let lab = Lab::with_key();
    lab.add_noise("r", "/lab/0/v=1", 10);
    let _origin = lab.serve(SERVE);
    lab.run(MIRROR);
    // More than run at once, and at this rate none can end.
    for name in 0..9 {
        lab.add_noise("r", &format!("/lab/{name}/v=2"), 3_000_000);
    }
    let _mirror = lab.start_mirror("--watch --limit-rate 100k --timeout 120");
    eventually("they are being fetched", || {
        (fs::read_dir(lab.path("m/work")).unwrap().count() > 16).then_some(())
    });
    lab.run("ndnseal key new /lab/lost --out lost --alg ed25519 --issuer lab.key");
    lab.run("ndnseal cert revoke lost.cert --issuer lab.key --list list");
    lab.run("ndnseal repo add list --repo r");
    lab.run("ndnseal repo withdraw /lab/0/v=1 --repo r --key lab.key");
    lab.add_noise("r", "/lab/small/v=1", 10);
    eventually("both statements are there", || (lab.stored("m").len() == 4).then_some(()));
    assert_eq!(lab.versions("m"), ["/lab/0/v=1", "/lab/small/v=1"]);
}

#[test]
fn a_silent_source_fails_only_the_fetches_that_were_under_way() {
    let lab = Lab::with_key();
    let bytes = noise(60 * 20_000);
    let files: Vec<_> = (0..60).map(|number| format!("d/{number}")).collect();
    files.iter().zip(bytes.chunks(20_000)).for_each(|(file, bytes)| lab.write(file, bytes));
    lab.run(&format!("ndnseal repo add {} --repo r --name /lab/n --key lab.key", files.join(" ")));
    let (origin, _) = lab.serve(SERVE);
    let mut command = lab.command(&format!("{MIRROR} --timeout 4 --limit-rate 50k"));
    command.stdout(File::create(lab.path("out")).unwrap());
    let mut mirror = lab.spawn(command.stderr(File::create(lab.path("errors")).unwrap()));
    eventually("one has arrived", || lab.read("out").starts_with(b"added").then_some(()));
    origin.signal(Signal::STOP);
    assert_eq!(mirror.status(), Some(4));
    let errors = String::from_utf8(lab.read("errors")).unwrap();
    assert!((1..=8).contains(&errors.matches("cannot mirror").count()), "{errors}");
}

#[test]
fn a_watching_mirror_follows_tags_and_withdrawals_and_outlives_its_source() {
    let lab = Lab::with_key();
    let release = |what: &str| lab.run(&format!("ndnseal repo {what} --repo r --key lab.key"));
    let mut mirror = lab.start_mirror("--watch --keep 1");
    lab.add_noise("r", "/lab/x/v=1", 100);
    let origin = lab.serve(SERVE);
    lab.await_versions("m", &["/lab/x/v=1"]);
    let second = lab.add_noise("r", "/lab/x/v=2", 100);
    lab.await_versions("m", &["/lab/x/v=2"]);
    lab.add_noise("r", "/lab/x/v=3", 100);
    lab.await_versions("m", &["/lab/x/v=3"]);

    release("tag /lab/x/v=1 stable");
    lab.await_versions("m", &["/lab/x/v=1", "/lab/x/v=3"]);
    drop(origin);
    release("withdraw /lab/x/v=3");
    let _origin = lab.serve(SERVE);
    lab.await_versions("m", &["/lab/x/v=1", "/lab/x/v=2"]);
    let _server = lab.serve("ndnseal serve m --listen @m.s");
    lab.forget();
    let get = "ndnseal get /lab/x --trust lab.cert --connect @m.s -o -";
    assert_eq!(lab.run(get), second);
    assert_eq!(lab.run(&format!("{get} --tag stable")).len(), 100);

    lab.run("ndnseal repo prune --keep 1 --repo r");
    assert_eq!(lab.versions("r"), ["/lab/x/v=1", "/lab/x/v=2"]);
    release("tag /lab/x/v=2 stable");
    lab.await_versions("m", &["/lab/x/v=2"]);
    mirror.signal(Signal::TERM);
    assert_eq!(mirror.status(), Some(0));
}

#[test]
fn a_mirror_holds_the_one_version_that_it_was_given_until_that_is_removed() {
    let lab = Lab::with_key();
    for version in 1..=3 {
        lab.add_noise("r", &format!("/lab/x/v={version}"), 100);
    }
    let _origin = lab.serve(SERVE);
    let hold = |version| format!("ndnseal mirror /lab/x/v={version} --repo m {FROM}");
    lab.run(&hold(1));
    assert_eq!(lab.stored("m"), ["/lab/x/v=1"]);
    lab.fails(&mut lab.command(&hold(9)), 4);
    lab.refuses(&format!("{} --keep 1", hold(1)), 2, "is one version");
    lab.run(&format!("{MIRROR} --keep 1"));
    lab.run("ndnseal repo prune --keep 1 --repo m");
    assert_eq!(lab.stored("m"), ["/lab/x/v=1", "/lab/x/v=3"]);

    lab.run("ndnseal repo remove /lab/x/v=1 --repo m");
    lab.run(MIRROR);
    lab.run("ndnseal repo prune --keep 1 --repo m");
    assert_eq!(lab.stored("m"), ["/lab/x/v=3"]);
}

#[test]
fn a_renewal_is_added_alone_and_carried_by_mirrors() {
    let lab = Lab::with_key();
    lab.run("ndnseal key new /lab/a --out a --alg ed25519 --issuer lab.key --valid-for 1d");
    lab.write("f", "text");
    lab.run("ndnseal repo add f --repo r --name /lab/a/f --key a.key");
    let _origin = lab.serve(SERVE);
    lab.run(MIRROR);
    let verify = |repository: &str| {
        format!("ndnseal repo verify --repo {repository} --trust lab.cert {}", attacks::later(48))
    };
    lab.rejects(&verify("m"), "expired");

    lab.run("ndnseal key new /lab --out other --alg ed25519");
    lab.run("ndnseal key new /lab/b --out b --alg ed25519 --issuer lab.key");
    lab.refuses("ndnseal repo add b.cert --repo r", 1, "renews nothing");
    lab.run("ndnseal cert issue a.cert --issuer lab.key --out renewed.cert --valid-for 30d");
    assert_eq!(lab.json("ndnseal repo add renewed.cert --repo r")["added"], true);
    assert_eq!(lab.json("ndnseal repo add renewed.cert --repo r")["added"], false);
    assert_eq!(lab.json(MIRROR)["renewed"].as_array().unwrap().len(), 1);
    assert_eq!(lab.json(MIRROR)["renewed"], json!([]));
    for repository in ["r", "m"] {
        lab.run(&format!("ndnseal repo prune --keep 1 --grace 0 --repo {repository}"));
        lab.run(&verify(repository));
    }
    lab.run("ndnseal repo remove /lab/a/f --repo m");
    assert_eq!(lab.walk("m/objects").len(), 0);
}

#[test]
fn stored_versions_move_to_a_new_key_without_their_content_being_read() {
    let lab = Lab::with_publishers("");
    lab.write("d/a", noise(300_000));
    let add = "ndnseal repo add --repo r --key old.key --name";
    lab.run(&format!("{add} /lab/data/d/v=1 d --message first"));
    lab.write("f", noise(2_000_000).into_iter().rev().collect::<Vec<_>>());
    lab.run(&format!("{add} /lab/data/f/v=1 f"));
    lab.run(&format!("{add} /lab/data/each/v=1 d/a --scheme per-segment"));
    lab.run("ndnseal repo tag /lab/data/d/v=1 stable --repo r --key old.key");
    let _origin = lab.serve(SERVE);
    lab.run(MIRROR);

    let pack = lab.largest_pack("r");
    let intact = fs::read(&pack).unwrap();
    fs::write(&pack, "").unwrap();
    let resign = "ndnseal repo resign /lab/data --repo r --key new.key";
    assert_eq!(lab.json(resign)["resigned"].as_array().unwrap().len(), 3);
    assert_eq!(lab.json(resign)["resigned"], json!([]));
    fs::write(&pack, intact).unwrap();
    lab.revoke("old.cert");
    lab.add_sealed("r", "list");
    lab.run("ndnseal repo prune --keep 1 --grace 0 --repo r");

    let mirrored = lab.json(MIRROR);
    assert!(mirrored["withheld"] == json!([]), "{mirrored}");
    assert!(mirrored["bytes_received"].as_u64().unwrap() < 1_000_000, "{mirrored}");
    let _mirror = lab.serve("ndnseal serve m --listen @m.s");
    for (source, out) in [("@s", "near"), ("@m.s", "far")] {
        let from = format!("--trust lab.cert --connect {source}");
        lab.run(&format!("ndnseal get /lab/data/d --tag stable {from} -o {out}"));
        lab.run(&format!("diff -r d {out}"));
        assert!(lab.run(&format!("ndnseal get /lab/data/f {from} -o -")) == lab.read("f"));
        assert!(lab.run(&format!("ndnseal get /lab/data/each {from} -o -")) == lab.read("d/a"));
    }
    let rows = lab.listed("ndnseal repo list /lab/data/d --repo m");
    assert_eq!(rows[0]["message"], "first");
}

#[test]
fn resigning_launders_nothing_that_a_stranger_or_a_revoked_key_signed() {
    let lab = Lab::with_publishers("");
    lab.run("ndnseal key new /lab --out stranger --alg ed25519");
    lab.write("f", "text");
    lab.run("ndnseal repo add f --repo r --name /lab/data/strange/v=1 --key stranger.key");
    lab.run("ndnseal repo add f --repo r --name /lab/data/stolen/v=1 --key old.key");
    lab.revoke("old.cert");
    lab.add_sealed("r", "list");
    lab.forget();
    let resign =
        |name: &str| format!("ndnseal repo resign /lab/data/{name} --repo r --key new.key");
    lab.rejects(&resign("strange"), "--trust");
    lab.rejects(&format!("{} --trust stranger.cert", resign("strange")), "--allow-new-anchor");
    lab.rejects(&resign("stolen"), "--allow-revoked");
    lab.rejects(&resign("stolen").replace("new.key", "old.key"), "is revoked");

    lab.run(&format!("{} --trust stranger.cert --allow-new-anchor", resign("strange")));
    lab.run(&format!("{} --allow-revoked", resign("stolen")));
    lab.run("ndnseal repo verify --repo r --trust lab.cert");
}

#[test]
fn a_log_is_added_as_of_its_length_at_the_start_unless_that_part_changes() {
    let lab = Lab::with_key();
    lab.run("ndnseal key new /lab/reader --alg ml-kem-768 --issuer lab.key --out reader");
    let add = |path: &str, flags: &str| {
        format!("ndnseal repo add {path} --repo r --key lab.key --name /lab/{path} {flags}")
    };
    let writing = |is_rewritten: bool, check: &dyn Fn()| {
        lab.write("d/log", noise(1 << 20));
        let is_done = AtomicBool::new(false);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let mut log = File::options().write(true).open(lab.path("d/log")).unwrap();
                std::io::Seek::seek(&mut log, std::io::SeekFrom::End(0)).unwrap();
                for row in (0u64..).take_while(|_| !is_done.load(Relaxed)) {
                    log.write_all(b"row\n").unwrap();
                    if is_rewritten {
                        std::os::unix::fs::FileExt::write_at(&log, &row.to_be_bytes(), 0).unwrap();
                    }
                    std::thread::sleep(std::time::Duration::from_micros(200));
                }
            });
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(check));
            is_done.store(true, Relaxed);
            outcome.unwrap();
        });
    };
    let kinds = [("d", ""), ("d/log", ""), ("d/log", "--to reader.cert")];
    writing(true, &|| {
        for (path, flags) in kinds {
            eventually("the edit is noticed", || {
                let output =
                    lab.command(&add(path, flags).replace("repo r", "repo edited")).output();
                String::from_utf8(output.unwrap().stderr)
                    .unwrap()
                    .contains("was edited")
                    .then_some(())
            });
        }
    });
    writing(false, &|| kinds.iter().for_each(|(path, flags)| drop(lab.run(&add(path, flags)))));
    let _origin = lab.serve(SERVE);
    for name in ["d --only log", "d/log --decrypt reader.key"] {
        let stored = lab.run(&format!("ndnseal get /lab/{name} {FROM} -o -"));
        assert!(stored.len() >= 1 << 20 && lab.read("d/log").starts_with(&stored));
    }
}

#[test]
#[ignore = "mounts a file system, so needs root"]
fn a_full_disk_is_pruned_with_or_without_its_reserve() {
    for has_reserve in [true, false] {
        let lab = Lab::with_key();
        lab.run("mkdir disk");
        let _disk = lab.mount("-t tmpfs -o size=16m none", "disk");
        // Enough long names for an index of two levels.
        let files: Vec<_> = (0..100).map(|number| format!("d/{number}")).collect();
        for version in 1..=2 {
            lab.add_noise("disk/r", &format!("/lab/x/v={version}"), 2_000_000);
            files.iter().for_each(|file| lab.write(file, format!("{file} {version}")));
            let (files, name) = (files.join(" "), "n".repeat(900));
            lab.run(&format!(
                "ndnseal repo add {files} --repo disk/r --key lab.key --name /lab/{name}"
            ));
        }
        if !has_reserve {
            fs::remove_file(lab.path("disk/r/work/reserve")).unwrap();
        }
        assert!(fs::write(lab.path("disk/filler"), vec![1; 16 << 20]).is_err());

        let pruned = lab.json("ndnseal repo prune --keep 1 --repo disk/r");
        assert!(pruned["bytes_freed"].as_u64().unwrap() > 2_000_000, "{pruned}");
        assert_eq!(lab.json("ndnseal repo verify --repo disk/r")["sound"], 101);
        assert!(lab.path("disk/r/work/reserve").exists());
    }
}

#[test]
#[ignore = "mounts a file system, so needs root"]
fn a_mirror_catches_up_in_one_run_if_one_version_fits() {
    let lab = Lab::with_key();
    lab.run("mkdir m");
    let _disk = lab.mount("-t tmpfs -o size=10m none", "m");
    lab.run("mkdir r");
    let _origin = lab.serve(SERVE);
    for version in 1..=3 {
        let names = ["a", "b"].map(|name| format!("/lab/{name}/v={version}"));
        names.iter().for_each(|name| drop(lab.add_noise("r", name, 3 << 20)));
        lab.run(&format!("{MIRROR} --keep 1"));
        assert_eq!(lab.stored("m"), names);
    }

    lab.add_noise("r", "/lab/a/v=4", 8 << 20);
    lab.add_noise("r", "/lab/b/v=4", 3 << 20);
    let errors = lab.fails(&mut lab.command(&format!("{MIRROR} --keep 1")), 1);
    assert!(errors.contains("No space left") || errors.contains("free some space"), "{errors}");
    assert_eq!(lab.stored("m"), ["/lab/a/v=3", "/lab/b/v=4"]);
    lab.run("ndnseal repo verify --repo m --trust lab.cert");
}
