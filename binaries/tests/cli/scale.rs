//! Gigabytes, 100,000 files and long runs. `.ci/run scale` runs these, in a release build.

use std::os::unix::fs::{FileExt, MetadataExt};
use std::time::{Duration, Instant};

use super::*;

const GIB: u64 = 1 << 30;

impl Process {
    /// Linux only; `None` once the process has ended.
    pub(super) fn anonymous_memory(&self) -> Option<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0.id())).ok()?;
        let kib = status.lines().find_map(|line| line.strip_prefix("RssAnon:"))?;
        kib.trim().trim_end_matches(" kB").parse::<u64>().ok().map(|kib| kib << 10)
    }
}

/// `file` is a tar of the Rust toolchain, repeated if need be to pass 1 GiB.
fn toolchain() -> Lab {
    let lab = Lab::with_key();
    let sysroot = Command::new("rustc").args(["--print", "sysroot"]).output().unwrap().stdout;
    while lab.path("file").metadata().map_or(0, |metadata| metadata.len()) < GIB {
        let file = File::options().append(true).create(true).open(lab.path("file")).unwrap();
        let mut tar = Command::new("tar");
        assert!(
            tar.args(["-cf", "-", "-C", str::from_utf8(&sysroot).unwrap().trim(), "bin", "lib"])
                .stdout(file)
                .status()
                .unwrap()
                .success()
        );
    }
    lab
}

#[test]
#[ignore = "moves gigabytes"]
fn a_gigabyte_crosses_in_random_order_within_100_mib() {
    let lab = toolchain();
    lab.run("ndnseal key new /lab --out ed --alg ed25519");
    for key in ["ed", "lab"] {
        for scheme in ["blake3-merkle", "sha256-merkle", "per-segment"] {
            let mut put = lab.command(&format!(
                "ndnseal put file --name /lab/f --key {key}.key --scheme {scheme} --listen @s"
            ));
            let put = lab.spawn(put.stdout(File::create(lab.path("ready")).unwrap()));
            let (mut peaks, mut get) = ([0; 2], None::<Process>);
            while get.as_mut().is_none_or(|get| get.0.try_wait().unwrap().is_none()) {
                peaks[0] = peaks[0].max(put.anonymous_memory().unwrap());
                peaks[1] =
                    peaks[1].max(get.as_ref().and_then(Process::anonymous_memory).unwrap_or(0));
                if get.is_none() && lab.read("ready").starts_with(b"ready") {
                    get = Some(lab.spawn(&mut lab.command(&format!("ndnseal get /lab/f --trust {key}.cert --connect @s --order random -o copy -q"))));
                }
                std::thread::sleep(std::time::Duration::from_millis(10));
            }
            lab.run("cmp file copy");
            lab.run("rm copy");
            println!("{key}, {scheme}: put {} MiB, get {} MiB", peaks[0] >> 20, peaks[1] >> 20);
            assert!(peaks.iter().all(|&peak| peak < 100 << 20));
        }
    }
}

#[test]
#[ignore = "moves gigabytes"]
fn a_fetch_killed_half_way_fetches_only_the_rest_and_survives_damage() {
    let lab = toolchain();
    let _put = lab.serve("ndnseal put file --name /lab/f --key lab.key --listen @s");
    let size = lab.path("file").metadata().unwrap().len();
    for (order, damage) in [("sequential", false), ("random", false), ("sequential", true)] {
        let get = format!("ndnseal get /lab/f {FROM} -o copy --order {order}");
        let on_disk = || {
            lab.path("copy.ndnseal-part").metadata().map_or(0, |metadata| metadata.blocks() * 512)
        };
        let first = lab.spawn(&mut lab.command(&get));
        eventually("half is fetched", || (on_disk() > size / 2).then_some(()));
        drop(first);
        let missing = size - on_disk();
        if damage {
            File::options()
                .write(true)
                .open(lab.path("copy.ndnseal-part"))
                .unwrap()
                .write_all_at(&noise(100_000), size / 4)
                .unwrap();
        }
        let fetched = lab.json(&get)["segments_fetched"].as_u64().unwrap() * 8192;
        println!("{order}, damaged {damage}: {missing} bytes were missing, {fetched} were fetched");
        assert!(fetched <= missing + missing / 20);
        lab.run("cmp file copy");
        lab.run("rm copy");
    }
}

#[test]
#[ignore = "moves gigabytes"]
fn changing_1_percent_costs_at_most_3_on_the_wire() {
    let lab = toolchain();
    let wire = |rest: &str| {
        let _put = lab.serve("ndnseal put file --name /lab/f --key lab.key --listen @s");
        let report = lab.json(&format!("ndnseal get /lab/f {FROM} -o copy {rest}"));
        lab.run("cmp file copy");
        report["bytes_sent"].as_f64().unwrap() + report["bytes_received"].as_f64().unwrap()
    };
    let (full, size) = (wire(""), lab.path("file").metadata().unwrap().len());
    File::options()
        .write(true)
        .open(lab.path("file"))
        .unwrap()
        .write_all_at(&noise(size as usize / 100), size / 3)
        .unwrap();
    let share = wire("--reuse copy --force") / full;
    println!("the update cost {:.2}% of a full fetch", share * 100.0);
    assert!(share <= 0.03);
}

#[test]
#[ignore = "hashes 10 GiB"]
fn a_kilobyte_of_10_gib_costs_two_segments() {
    let lab = Lab::with_key();
    let file = File::create(lab.path("file")).unwrap();
    file.set_len(10 * GIB).unwrap();
    file.write_all_at(&noise(1024), 5 * GIB - 500).unwrap();
    // A name this long leaves too little room for proofs, so the cap goes into pages.
    let name = "/lab/datasets/2026/a-name-of-everyday-length.tar";
    let _put = lab.serve(&format!("ndnseal put file --name {name} --key lab.key --listen @s"));
    let report = lab.json(&format!(
        "ndnseal get {name} {FROM} -o part --range {}-{}",
        5 * GIB - 500,
        5 * GIB + 523
    ));
    assert!(report["segments_fetched"] == 2 && lab.read("part") == noise(1024));
    assert_eq!(lab.json("ndnseal inspect file.seal")["cap_pages"], 2);
}

#[test]
#[ignore = "writes 200,000 files"]
fn this_source_tree_and_100_000_small_files_round_trip() {
    let lab = Lab::with_key();
    let bytes = noise(200_000);
    (0..100_000).for_each(|n| lab.write(&format!("tree/{}/{n}", n % 300), &bytes[n..][..n % 2000]));
    lab.run_command(
        lab.command("cp -R").arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../crates")).arg("tree"),
    );
    let _put = lab
        .serve("ndnseal put tree --name /lab/t --key lab.key --allow-private crates --listen @s");
    let get = format!("ndnseal get /lab/t {FROM} -o copy");
    let first = lab.spawn(&mut lab.command(&get));
    eventually("some files are fetched", || {
        lab.path("copy.ndnseal-resume").metadata().ok().filter(|resume| resume.len() > 100_000)
    });
    drop(first);
    lab.write("copy.ndnseal-part/planted/file", "x");
    assert!(lab.json(&get)["segments_resumed"].as_u64() > Some(0));
    lab.run("diff -r --no-dereference tree copy");
}

#[test]
#[ignore = "runs for 15 minutes"]
fn memory_stays_flat_while_clients_come_and_go() {
    let (lab, mut rng) = (Lab::new(), fastrand::Rng::with_seed(9));
    lab.publish(256 << 20);
    let servers = ["ndnseal forward --listen @s", "ndnseal put file --connect @s"]
        .map(|line| lab.serve(line).0);
    let (started, mut clients) = (Instant::now(), 0);
    let peaks: Vec<[u64; 2]> = (1..=15)
        .map(|minute| {
            let mut peak = [0; 2];
            while started.elapsed() < Duration::from_secs(60 * minute) {
                let start = rng.u64(..250) << 20;
                let get = format!(
                    "ndnseal get /lab/file {FROM} --range {start}-{} -o /dev/null -q",
                    start + (4 << 20)
                );
                let (mut whole, killed) =
                    (lab.spawn(&mut lab.command(&get)), lab.spawn(&mut lab.command(&get)));
                std::thread::sleep(Duration::from_millis(rng.u64(..20)));
                drop(killed);
                assert!(whole.succeeds());
                clients += 2;
                peak = [0, 1]
                    .map(|server| peak[server].max(servers[server].anonymous_memory().unwrap()));
                std::thread::sleep(Duration::from_millis(400));
            }
            peak
        })
        .collect();
    println!(
        "{clients} clients; peak KiB of forward and put in each minute: {:?}",
        peaks.iter().map(|peak| peak.map(|bytes| bytes >> 10)).collect::<Vec<_>>()
    );
    for server in [0, 1] {
        let highest = |minutes: &[[u64; 2]]| minutes.iter().map(|peak| peak[server]).max().unwrap();
        assert!(highest(&peaks[10..]) <= highest(&peaks[..5]) * 11 / 10 + (1 << 20));
    }
}
