//! Kills and full disks. These are slow or need root, so they run in `.ci/run system`.

use std::time::Duration;

use super::*;

#[test]
#[ignore = "kills 600 processes"]
fn a_kill_at_any_moment_leaves_the_old_file_or_the_whole_new_one() {
    let (lab, mut rng) = (Lab::new(), fastrand::Rng::with_seed(8));
    let content = lab.publish(8 << 20);
    let _put = lab.serve("ndnseal put file --listen @s");
    let old_seal = lab.read("file.seal");
    // Each command, what puts the old state back, and what tells the old state from a whole new one.
    type Case<'a> = (&'a str, &'a dyn Fn(), &'a dyn Fn() -> bool);
    let cases: [Case; 3] = [
        ("ndnseal key new /lab --out k -q", &|| drop(lab.run("rm -f k.key k.cert")), &|| {
            let written = ["k.key", "k.cert"].into_iter().filter(|file| lab.path(file).exists());
            written.map(|file| lab.run(&format!("ndnseal inspect {file}"))).count() > 0
        }),
        (
            "ndnseal sign file --name /lab/f --key lab.key --seal s.seal -q",
            &|| lab.write("s.seal", &old_seal),
            &|| {
                lab.run("ndnseal verify file --seal s.seal --trust lab.cert");
                lab.read("s.seal") != old_seal
            },
        ),
        (
            "ndnseal get /lab/file --trust lab.cert --connect @s -o out --force -q",
            &|| lab.write("out", "old"),
            &|| {
                assert!(lab.read("out") == b"old" || lab.read("out") == content);
                lab.read("out") != b"old"
            },
        ),
    ];
    for (line, reset, is_new) in cases {
        let (mut longest, mut new) = (Duration::from_millis(5), 0);
        for _ in 0..200 {
            reset();
            let process = lab.spawn(&mut lab.command(line));
            std::thread::sleep(longest.mul_f64(rng.f64()));
            drop(process);
            // Steers the kills towards the moment at which the file changes.
            let finished = is_new();
            longest = longest.mul_f64(if finished { 0.9 } else { 1.1 });
            new += u32::from(finished);
        }
        println!("{line}: {} old, {new} new", 200 - new);
        assert!((20..180).contains(&new), "the kills missed the write");
    }
}

/// A small tmpfs at `disk`, for as long as this lives.
struct Disk<'a>(&'a Lab);

impl Drop for Disk<'_> {
    fn drop(&mut self) {
        self.0.run("umount -l disk");
    }
}

#[test]
#[ignore = "mounts a file system, so needs root"]
fn a_full_disk_and_a_read_only_folder_are_named_and_a_fetch_continues_after() {
    let lab = Lab::new();
    let content = lab.publish(4 << 20);
    lab.run("ndnseal key new /lab/ann --out ann --alg ml-kem-768 --issuer lab.key");
    let _put = lab.serve("ndnseal put file --listen @s");
    let _encrypted =
        lab.serve("ndnseal put file --name /lab/secret --key lab.key --to ann.cert --listen @e");
    lab.run("mkdir disk");
    lab.run("mount -t tmpfs -o size=1m,ro tmpfs disk");
    let _disk = Disk(&lab);
    let get = format!("ndnseal get /lab/file {FROM} -o disk/out");
    let writers = [
        "ndnseal key new /lab --out disk/k",
        "ndnseal sign file --name /lab/f --key lab.key --seal disk/s",
        &get,
    ];
    writers.iter().for_each(|line| lab.refuses(line, 1, "Read-only file system"));
    lab.run("mount -o remount,rw disk");
    lab.refuses(&get, 1, "free some space");
    lab.write("disk/filler", vec![1; 1 << 20]);
    writers.iter().for_each(|line| lab.refuses(line, 1, "No space left"));
    assert_eq!(lab.run("ls -A disk"), b"filler\n");

    // Room for the content, and not for the resume file beside it.
    for get in [
        &get,
        "ndnseal get /lab/secret --trust lab.cert --connect @e --decrypt ann.key -o disk/out",
    ] {
        lab.run("mount -o remount,size=5124k disk");
        lab.refuses(get, 1, "No space left");
        lab.run("mount -o remount,size=8m disk");
        assert!(
            lab.json(get)["segments_resumed"].as_u64() > Some(400)
                && lab.read("disk/out") == content
        );
        lab.run("rm disk/out");
    }
}
