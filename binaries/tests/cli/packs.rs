//! Chunks and packs: what a repository stores, shares, mends and frees.

use std::collections::BTreeSet;
use std::os::unix::fs::FileExt;
use std::time::SystemTime;

use ndnseal_packet::tlv;
use ndnseal_security::{Certificate, Plan, PrivateKey, PublicationName, Signer, Tree, TreeHash};

use super::repositories::flip;
use super::*;

const MIRROR: &str = "ndnseal mirror /lab --repo m --trust lab.cert --connect @s";
const VERIFY: &str = "ndnseal repo verify --trust lab.cert --repo";

/// Noise that shares nothing with that of another `seed`.
pub(super) fn other_noise(seed: u8, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    blake3::Hasher::new().update(&[seed]).finalize_xof().fill(&mut bytes);
    bytes
}

/// Lines such as a log has.
pub(super) fn text(seed: u8, len: usize) -> Vec<u8> {
    let noise = other_noise(seed, len / 10);
    let line = |it: &[u8]| format!("GET /items/{}/part-{} status={}\n", it[0], it[1], it[2] % 4);
    noise.chunks_exact(3).flat_map(|it| line(it).into_bytes()).take(len).collect()
}

/// BF16 numbers with a bell-shaped distribution, as weights have.
pub(super) fn weights(len: usize) -> Vec<u8> {
    let number = |it: &[u8]| {
        let sum: f32 = it.chunks(2).map(|it| f32::from(i16::from_le_bytes([it[0], it[1]]))).sum();
        let [_, _, low, high] = (sum / 3e5).to_le_bytes();
        [low, high]
    };
    noise(len * 4).chunks_exact(8).flat_map(number).collect()
}

impl Lab {
    /// The bytes of a repository's packs and versions.
    pub(super) fn size_of(&self, repository: &str) -> u64 {
        let files = self.walk(&format!("{repository}/packs {repository}/versions"));
        files.iter().map(|file| file.metadata().unwrap().len()).sum()
    }

    /// The bytes that `line` reads from files.
    #[cfg(target_os = "linux")]
    fn bytes_read_by(&self, line: &str) -> u64 {
        let line = line.replace("ndnseal", env!("CARGO_BIN_EXE_ndnseal"));
        let line = line.replace('@', &format!("unix://{}", self.path("").display()));
        let script = format!("{line} > /dev/null && grep rchar /proc/$$/io");
        let said = String::from_utf8(self.run_command(self.command("sh -c").arg(script))).unwrap();
        said.split_whitespace().last().unwrap().parse().unwrap()
    }
}

#[test]
fn weights_and_text_shrink_and_noise_and_secrets_hardly_grow() {
    let lab = Lab::with_key();
    lab.run("ndnseal key new /lab/reader --alg ml-kem-768 --issuer lab.key --out reader");
    let len = 2_000_000;
    for (name, content, options, shares) in [
        ("weights", weights(len), "", 0.6..0.73),
        ("text", text(1, len), "", 0.05..0.25),
        ("zeros", vec![0; len], "", 0.0..0.02),
        ("noise", noise(len), "", 1.0..1.02),
        ("secret", vec![0; len], "--to reader.cert", 1.0..1.02),
    ] {
        lab.write("f", &content);
        lab.run(&format!("ndnseal repo add f --repo {name} --name /lab/f --key lab.key {options}"));
        let share = lab.size_of(name) as f64 / content.len() as f64;
        assert!(shares.contains(&share), "{name}: {share}");
        lab.run(&format!("{VERIFY} {name}"));
    }
}

#[test]
fn a_shifted_change_costs_the_origin_the_link_and_a_mirror_little_more_than_itself() {
    let lab = Lab::with_key();
    let mut content = noise(8_000_000);
    lab.write("f", &content);
    lab.add("f", "/lab/f/v=1");
    let _origin = lab.serve("ndnseal serve r --listen @s");
    let update = format!("ndnseal get /lab/f {FROM} --update -o copy");
    lab.run(&update);
    lab.run(MIRROR);
    let before = ["r", "m"].map(|it| lab.size_of(it));

    content.splice(3_000_000..3_900_000, other_noise(1, 1_000_000));
    lab.write("f", &content);
    lab.add("f", "/lab/f/v=2");
    let sent =
        lab.json(&update.replace("/f ", "/f/v=2 "))["total_bytes_received"].as_u64().unwrap();
    assert!(lab.read("copy") == content && sent < 1_200_000, "{sent}");
    let mirrored = eventually("the mirror has it", || {
        lab.json(MIRROR)["bytes_received"].as_u64().filter(|&bytes| bytes > 0)
    });
    assert!(mirrored < 1_200_000, "{mirrored}");
    for (repository, before) in ["r", "m"].into_iter().zip(before) {
        let grown = lab.size_of(repository) - before;
        assert!(grown < 1_800_000, "{repository}: {grown}");
        lab.run(&format!("{VERIFY} {repository}"));
    }
}

#[test]
fn other_names_and_identical_files_share_chunks_and_cross_the_link_once() {
    let lab = Lab::with_key();
    let model = noise(1_500_000);
    for path in ["d/a", "d/b/copy", "f"] {
        lab.write(path, &model);
    }
    lab.write("d/between", "shifts what follows");
    lab.write("tuned", [&other_noise(1, 1000), &model[..]].concat());
    assert_eq!(lab.add("d", "/lab/d")["bytes_stored"], 1_500_019);
    let _origin = lab.serve("ndnseal serve r --listen @s");
    assert!(lab.json(MIRROR)["bytes_received"].as_u64().unwrap() < 1_700_000);

    assert_eq!(lab.add("f", "/lab/f")["bytes_stored"], 0);
    let report = eventually("the mirror has it", || {
        Some(lab.json(MIRROR)).filter(|it| it["added"][0].is_object())
    });
    assert!(report["bytes_received"].as_u64().unwrap() < 30_000, "{report}");
    assert!(lab.add("tuned", "/lab/tuned")["bytes_stored"].as_u64().unwrap() < 530_000);
    assert!(lab.size_of("m") < 1_600_000);
    lab.run(&format!("{VERIFY} m"));
}

#[cfg(target_os = "linux")]
#[test]
fn adding_reads_its_source_once_and_verify_and_mirror_read_shared_chunks_once() {
    let lab = Lab::with_key();
    let len = 3_000_000;
    lab.write("d/large", noise(len as usize));
    let add = "ndnseal repo add d --repo r --key lab.key --name /lab/d";
    let read = lab.bytes_read_by(add);
    assert!(read < len * 12 / 10, "{read}");
    for version in 0..11 {
        lab.write("d/notes", version.to_string());
        lab.run(add);
    }
    assert!(lab.size_of("r") < len * 12 / 10);
    let read = lab.bytes_read_by(&format!("{VERIFY} r"));
    assert!(read < 4 * len, "{read}");
    let _origin = lab.serve("ndnseal serve r --listen @s");
    let read = lab.bytes_read_by(MIRROR);
    assert!(read < 4 * len && lab.size_of("m") < len * 12 / 10, "{read}");
    assert_eq!(lab.json(&format!("{VERIFY} m"))["sound"], 12);
}

#[test]
fn a_new_version_shares_nothing_with_a_damaged_pack() {
    let lab = Lab::with_key();
    lab.write("d/large", text(1, 900_000));
    lab.add("d", "/lab/d/v=1");
    let origin = lab.serve("ndnseal serve r --listen @s");
    lab.run(MIRROR);
    drop(origin);
    for repository in ["r", "m"] {
        flip(&lab.packs(repository)[0], 5000);
    }
    lab.write("d/notes", "new");
    lab.add("d", "/lab/d/v=2");
    let _origin = lab.serve("ndnseal serve r --listen @s");
    lab.command(&format!("{MIRROR} --keep 1")).output().unwrap();
    for repository in ["r", "m"] {
        lab.run(&format!("ndnseal repo prune --keep 1 --grace 0 --repo {repository}"));
        assert_eq!(lab.stored(repository), ["/lab/d/v=2"]);
        lab.run(&format!("{VERIFY} {repository}"));
    }
}

#[test]
fn prune_repacks_when_that_pays_under_a_running_server() {
    let lab = Lab::with_key();
    let prune = "ndnseal repo prune --keep 1 --repo r";
    lab.write("d/kept", text(1, 600_000));
    lab.write("d/large", noise(2_000_000));
    lab.write("d/small", other_noise(1, 100_000));
    lab.add("d", "/lab/d/v=1");
    let first = lab.packs("r").remove(0);
    fs::remove_file(lab.path("d/small")).unwrap();
    lab.add("d", "/lab/d/v=2");
    let packs = lab.packs("r").len();
    lab.run(prune);
    assert_eq!(lab.packs("r").len(), packs);

    fs::remove_file(lab.path("d/large")).unwrap();
    lab.add("d", "/lab/d/v=3");
    let _server = lab.serve("ndnseal serve r --listen @s");
    lab.run(&format!("ndnseal ls /lab/d {FROM}"));
    let packs = lab.packs("r").len();
    lab.run(prune);
    assert_eq!(lab.packs("r").len(), packs + 1);
    assert!(lab.json(&format!("{prune} --grace 0"))["bytes_freed"].as_u64().unwrap() > 2_000_000);
    assert!(!first.exists() && lab.size_of("r") < 200_000);
    lab.run(&format!("ndnseal get /lab/d {FROM} -o copy"));
    lab.run("diff -r d copy");
    lab.run(&format!("{VERIFY} r"));
}

fn with_a_secret_only_in_version_1() -> (Lab, Vec<u8>) {
    let lab = Lab::with_key();
    let secret = other_noise(1, 500);
    lab.write("d/large", noise(500_000));
    lab.write("d/secret", &secret);
    lab.add("d", "/lab/d/v=1");
    fs::remove_file(lab.path("d/secret")).unwrap();
    lab.add("d", "/lab/d/v=2");
    (lab, secret)
}

#[test]
fn remove_deletes_content_that_shares_a_pack_with_what_stays() {
    let (lab, secret) = with_a_secret_only_in_version_1();
    assert_eq!(lab.object("r", &secret), lab.object("r", &noise(500_000)));
    lab.run("ndnseal repo remove /lab/d/v=1 --repo r");
    assert!(!lab.object("r", &secret).exists());

    // The version's file from before the move is still there.
    fs::remove_file(lab.path("r/index")).unwrap();
    lab.run("ndnseal repo reindex --repo r");
    assert_eq!(lab.json(&format!("{VERIFY} r"))["sound"], 1);
}

#[test]
fn no_grace_and_removal_during_it_leave_no_pruned_byte_in_a_shared_pack() {
    let prune = "ndnseal repo prune --keep 1 --repo r";
    for last in [&format!("{prune} --grace 0"), "ndnseal repo remove /lab/d/v=1 --repo r"] {
        let (lab, secret) = with_a_secret_only_in_version_1();
        lab.run(prune);
        assert!(lab.object("r", &secret).exists());
        lab.run(last);
        assert!(!lab.object("r", &secret).exists(), "{last}");
        assert_eq!(lab.json(&format!("{VERIFY} r"))["sound"], 1);

        let packs = BTreeSet::from_iter(lab.packs("r"));
        lab.run(&format!("{prune} --grace 0"));
        assert_eq!(BTreeSet::from_iter(lab.packs("r")), packs);
    }
}

#[test]
fn the_same_content_mends_a_version_under_its_own_manifest() {
    for name in ["/lab/f --version 1", "/lab/f/v=1 --scheme per-segment", "/lab/f"] {
        let lab = Lab::with_key();
        // Its signatures differ each time.
        lab.run("ndnseal key new /lab --alg ml-dsa-b-44 --issuer lab.key --out signer");
        let add = format!("ndnseal repo add f --repo r --key signer.key --name {name}");
        lab.write("f", noise(100_000));
        let first = lab.json(&add);
        let files = lab.walk("r/versions");
        let stored = fs::read(&files[0]).unwrap();
        assert_eq!(lab.json(&add)["added"], false);
        assert_eq!(lab.walk("r/versions"), files);

        if !name.contains("per-segment") {
            // Past the head, in the tree.
            flip(&files[0], stored.len() - 300);
        }
        flip(&lab.packs("r")[0], 5000);
        let again = lab.json(&add);
        assert_eq!((&again["name"], &again["added"]), (&first["name"], &false.into()));
        lab.run("ndnseal repo prune --keep 1 --grace 0 --repo r");
        assert_eq!(lab.json(&format!("{VERIFY} r"))["sound"], 1);
        assert!(fs::read(&lab.walk("r/versions")[0]).unwrap()[..3000] == stored[..3000]);
    }
}

#[test]
fn a_lost_listing_is_mended_by_the_same_content_and_keeps_other_content_out() {
    let lab = Lab::with_key();
    let add = "ndnseal repo add d --repo r --key lab.key --name /lab/d";
    let lose_packs = || lab.packs("r").iter().for_each(|pack| fs::remove_file(pack).unwrap());
    lab.write("d/public", noise(50_000));
    lab.write("d/private", "private");
    lab.add("d", "/lab/d/v=1 --exclude private");
    lose_packs();
    lab.rejects(add, "`repo remove /lab/d/v=1`");
    assert_eq!(lab.add("d", "/lab/d --exclude private")["name"], "/lab/d/v=1");
    assert_eq!(lab.json(&format!("{VERIFY} r"))["sound"], 1);

    lose_packs();
    lab.write("d/new", "new");
    lab.rejects(&format!("{add} --exclude private"), "`repo remove /lab/d/v=1`");
    lab.run("ndnseal repo remove /lab/d/v=1 --repo r");
    assert_eq!(lab.add("d", "/lab/d --exclude private")["added"], true);
}

/// Has the key `old` sign and tag a version, and `new` sign it again.
fn rotate(lab: &Lab, old: &str, new: &str) {
    lab.run("ndnseal key new /lab --issuer lab.key --out k1");
    // Certificates are dated to the second.
    std::thread::sleep(std::time::Duration::from_secs(1));
    lab.run("ndnseal key new /lab --issuer lab.key --out k2");
    lab.write("f", noise(20_000));
    lab.run(&format!("ndnseal repo add f --repo r --name /lab/f/v=1 --key {old}.key"));
    lab.run(&format!("ndnseal repo tag /lab/f/v=1 stable --repo r --key {old}.key"));
    lab.run(&format!("ndnseal repo resign /lab --repo r --key {new}.key"));
}

fn revoke(lab: &Lab, key: &str) {
    lab.run(&format!("ndnseal cert revoke {key}.cert --issuer lab.key --list revoked"));
    lab.run("ndnseal repo add revoked --repo r");
}

#[test]
fn reindex_takes_the_accepted_signature_or_else_the_later() {
    for (old, new, is_revoked) in [("k1", "k2", false), ("k2", "k1", true)] {
        let lab = Lab::with_key();
        rotate(&lab, old, new);
        if is_revoked {
            revoke(&lab, old);
        }
        fs::remove_file(lab.path("r/index")).unwrap();
        assert_eq!(lab.json("ndnseal repo reindex --repo r")["set_aside"], 0);
        if !is_revoked {
            revoke(&lab, old);
        }
        lab.run(&format!("{VERIFY} r"));
    }
}

#[test]
fn verify_passes_a_revoked_release_statement_only_once_it_is_restated() {
    let lab = Lab::with_key();
    rotate(&lab, "k1", "k2");
    revoke(&lab, "k1");
    assert_eq!(lab.json(&format!("{VERIFY} r"))["sound"], 4);
    let mut statements = lab.stored("r");
    statements.retain(|name| name.contains("32=releases"));
    lab.run(&format!("ndnseal repo remove {} --repo r", statements[1]));
    lab.rejects(&format!("{VERIFY} r"), "is revoked");
}

#[test]
fn a_mirror_counts_what_it_mends_apart_from_what_it_adds() {
    let lab = Lab::with_key();
    lab.write("f", noise(20_000));
    lab.add("f", "/lab/f/v=1");
    let _origin = lab.serve("ndnseal serve r --listen @s");
    lab.run(MIRROR);
    flip(&lab.packs("m")[0], 5000);
    let output = lab.command(&format!("{MIRROR} --verify")).output().unwrap();
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(said.contains("0 versions added, 1 mended, 0 removed"), "{said}");
}

#[test]
fn mirrors_that_store_the_same_at_once_mend_nothing() {
    let lab = Lab::with_key();
    lab.write("f", noise(20_000));
    for name in (0..8).map(|it| format!("/lab/{it}/v=1")) {
        lab.add("f", &name);
        lab.run(&format!("ndnseal repo withdraw {name} --repo r --key lab.key"));
        lab.add("f", &name.replace("v=1", "v=2"));
    }
    let _origin = lab.serve("ndnseal serve r --listen @s");
    let start = |_| {
        let mut mirror = lab.command(&format!("{MIRROR} --json"));
        mirror.stdout(std::process::Stdio::piped()).spawn().unwrap()
    };
    let mut added = Vec::new();
    for mirror in [(); 3].map(start) {
        let said: Value =
            serde_json::from_slice(&mirror.wait_with_output().unwrap().stdout).unwrap();
        added.extend(said["added"].as_array().unwrap().iter().map(|it| it["mended"].clone()));
    }
    assert_eq!(added, [false; 16]);
}

#[test]
fn a_damaged_chunk_denies_only_its_own_bytes() {
    let lab = Lab::with_key();
    let content = text(1, 1_500_000);
    lab.write("f", &content);
    lab.add("f", "/lab/f/v=1");
    let pack = File::options().write(true).open(&lab.packs("r")[0]).unwrap();
    pack.write_all_at(&[0xff; 8], 12).unwrap();
    let _server = lab.serve("ndnseal serve r --listen @s");
    let get = format!("ndnseal get /lab/f {FROM} -o -");
    assert!(lab.run(&format!("{get} --range 1000000-1099999")) == content[1_000_000..1_100_000]);
    assert!(lab.command(&format!("{get} --timeout 2")).output().unwrap().stdout.is_empty());
    let said = lab.fails(&mut lab.command(&format!("{VERIFY} r")), 3);
    assert!(said.contains("damaged") || lab.read("stdout").windows(6).any(|it| it == b"packs/"));
}

/// Makes `r` hold a directory with one file, of these `bytes`, that is listed with the hash of `listed`.
fn store_directory(lab: &Lab, bytes: &[u8], listed: &[u8]) {
    let (size, mut listing) = ((bytes.len() as u64).to_be_bytes(), Vec::new());
    tlv::put(&mut listing, 163, &[&size[..], blake3::hash(listed).as_bytes(), b"f"].concat());
    let content = [bytes, &listing].concat();
    // A file of the same content gives the pack, and the checksum and the map that end a version's file.
    lab.write("content", &content);
    lab.add("content", "/lab/d/v=1");
    let plain = fs::read(lab.walk("r/versions").remove(0)).unwrap();
    lab.run("rm -r r/versions r/index");

    let key = PrivateKey::from_pem(&lab.read("lab.key"), None).unwrap();
    let signer = Signer::new(key, Certificate::read_chain(&lab.read("lab.cert")).unwrap()).unwrap();
    let name = PublicationName::new("/lab/d".parse().unwrap(), 1).unwrap();
    let now = SystemTime::now().into();
    let plan = Plan::new(name, content.len() as u64, &signer, &Default::default(), now).unwrap();
    let plan = plan.with_listing(listing.len() as u64).unwrap();
    let mut leaves = Vec::new();
    plan.segmentation().leaves(0, &content, &mut leaves);
    let manifest = plan.sign(&Tree::new(TreeHash::Blake3, leaves.clone())).unwrap();
    let packets = [&manifest.packet().wire()[..], signer.certificate().packet().wire()].concat();
    let packets_len = (packets.len() as u32).to_be_bytes();
    let mut seal = [&b"NDNSEALF\0\0\0\x01"[..], &packets_len, &packets, &leaves[0]].concat();
    seal.extend(blake3::hash(&[&seal[..], &content].concat()).as_bytes());

    let seal_len = (seal.len() as u64).to_be_bytes();
    let end = &plain[plain.len() - 6 - 48..];
    let file = [&plain[..16], &seal_len, &plain[24..40], &seal, end].concat();
    let id = blake3::hash(&file).to_string();
    lab.write(&format!("r/versions/{}/{id}", &id[..2]), file);
    lab.run("ndnseal repo reindex --repo r");
}

#[test]
fn verify_and_mirror_refuse_a_file_that_lacks_its_listed_hash() {
    for (bytes, listed) in [("good", "good"), ("evil", "good"), ("", "good")] {
        let lab = Lab::with_key();
        store_directory(&lab, bytes.as_bytes(), listed.as_bytes());
        let _origin = lab.serve("ndnseal serve r --listen @s");
        for line in [&format!("{VERIFY} r"), MIRROR] {
            let status = if bytes == listed { 0 } else { 3 };
            let said = lab.fails(&mut lab.command(line), status);
            let said = said + &String::from_utf8(lab.read("stdout")).unwrap();
            assert_eq!(said.contains("do not have the hash"), bytes != listed, "{line}: {said}");
        }
        assert_eq!(lab.packs("m").is_empty(), bytes != listed);
    }
}

#[cfg(target_os = "linux")]
mod scale {
    use std::io::Write;

    use super::*;

    /// Runs `line` to its end, and gives its peak of memory and that of `beside`, in MiB.
    fn peaks(lab: &Lab, line: &str, beside: Option<&Process>) -> [u64; 2] {
        let mut process = lab.spawn(lab.command(line).arg("--quiet"));
        let mut peaks = [0; 2];
        while process.0.try_wait().unwrap().is_none() {
            let now = [Some(&process), beside].map(|it| it?.anonymous_memory());
            peaks = [0, 1].map(|at| peaks[at].max(now[at].unwrap_or(0) >> 20));
            std::thread::sleep(std::time::Duration::from_millis(5));
        }
        assert!(process.succeeds(), "{line}");
        peaks
    }

    /// The peaks of `repo add`, `serve` and `get` for the path `source`, which is removed to make room.
    fn add_serve_and_get(lab: &Lab, what: &str) -> [u64; 3] {
        let [add, _] =
            peaks(lab, "ndnseal repo add source --repo r --key lab.key --name /lab/x", None);
        lab.run("rm -r source");
        let (server, _) = lab.serve("ndnseal serve r --listen @s");
        let [get, serve] = peaks(lab, &format!("ndnseal get /lab/x {FROM} -o copy"), Some(&server));
        println!("{what}: repo add {add} MiB, serve {serve} MiB, get {get} MiB");
        [add, serve, get]
    }

    /// Buffers grow with the number of threads.
    fn assert_bounded(usual: [u64; 3], tenfold: [u64; 3], growth: u64) {
        let most = 150 + 12 * std::thread::available_parallelism().unwrap().get() as u64;
        assert!(usual.iter().all(|&peak| peak < most), "{usual:?}");
        assert!((0..3).all(|at| tenfold[at] < usual[at] + growth), "{usual:?}, {tenfold:?}");
    }

    #[test]
    #[ignore = "moves gigabytes"]
    fn memory_for_10_gib_is_that_for_1_and_the_tree() {
        let measure = |gib: u64| {
            let lab = Lab::with_key();
            let mut file = File::create(lab.path("source")).unwrap();
            let mut noise = blake3::Hasher::new().finalize_xof();
            let mut block = text(1, 1 << 20);
            for _ in 0..gib << 10 {
                // No two chunks are equal, so none is shared.
                block.chunks_mut(16 << 10).for_each(|part| noise.fill(&mut part[..1024]));
                file.write_all(&block).unwrap();
            }
            add_serve_and_get(&lab, &format!("{gib} GiB"))
        };
        // `serve` holds 94 MiB of hashes for 10 GiB. While a long fetch waits for its disk, the
        // server also starts more threads, each with its buffers, and may keep 64 MiB of runs.
        assert_bounded(measure(1), measure(10), 200);
    }

    #[test]
    #[ignore = "writes 220,000 files"]
    fn memory_for_100_000_files_is_that_for_10_000_and_the_listing() {
        let measure = |count: usize| {
            let (lab, lines) = (Lab::with_key(), text(1, 200_000));
            for n in 0..count {
                lab.write(&format!("source/{}/{n}", n % 300), &lines[n..][..n % 4000]);
            }
            add_serve_and_get(&lab, &format!("{count} files"))
        };
        assert_bounded(measure(10_000), measure(100_000), 64);
    }
}
