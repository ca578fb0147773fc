//! `get --update`, and finding data that has moved.

mod model;

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;

use serde_json::json;

use super::*;

impl Lab {
    fn release(&self, path: &str, version: u64) -> Process {
        self.serve(&format!(
            "ndnseal put {path} --name /lab/x/v={version} --key lab.key --listen @s"
        ))
        .0
    }

    fn update(&self) -> Value {
        self.json(&update(""))
    }

    fn stamp(&self, name: &str) -> (u64, i64, i64) {
        let metadata = self.path(name).metadata().unwrap();
        (metadata.ino(), metadata.ctime(), metadata.ctime_nsec())
    }
}

fn update(rest: &str) -> String {
    format!("ndnseal get /lab/x {FROM} -o copy --update {rest}")
}

#[test]
fn a_file_is_created_left_alone_repaired_by_force_and_taken_back_only_by_name() {
    let lab = Lab::with_key();
    lab.write("file", noise(100_000));
    let put = lab.release("file", 2);
    assert_eq!(lab.update()["up_to_date"], false);
    let stamps = ["copy", "copy.ndnseal-state"].map(|name| lab.stamp(name));
    let report = lab.update();
    assert_eq!((&report["up_to_date"], &report["bytes_received"]), (&true.into(), &0.into()));
    assert_eq!(["copy", "copy.ndnseal-state"].map(|name| lab.stamp(name)), stamps);

    lab.write("copy", vec![0; 100_000]);
    lab.refuses(&update(""), 1, "\"copy\" was changed here");
    lab.run(&update("--force"));
    assert!(lab.read("copy") == noise(100_000));
    drop(put);

    lab.write("file", "other");
    for (version, cause) in [(1, "older than /lab/x/v=2"), (2, "under that very version")] {
        let _put = lab.release("file", version);
        // The record beside the copy is enough, where the user has no memory of the name.
        lab.run("rm -rf .local/state");
        lab.refuses(&update("--force"), 3, cause);
    }
    let _put = lab.release("file", 1);
    lab.run(&update("").replace("/lab/x", "/lab/x/v=1"));
    assert_eq!(lab.read("copy"), b"other");
}

#[test]
fn a_folder_follows_its_directory_and_keeps_the_users_files() {
    let lab = Lab::with_key();
    for path in ["same", "changed", "gone/deep", "mixed/gone", "becomes-folder", "run"] {
        lab.write(&format!("tree/{path}"), path);
    }
    let put = lab.release("tree", 1);
    lab.update();
    for mine in ["mine", "mixed/mine"] {
        lab.write(&format!("copy/{mine}"), "mine");
    }
    let same = lab.stamp("copy/same");
    drop(put);

    lab.run("rm -r tree/gone tree/mixed tree/becomes-folder");
    lab.write("tree/changed", "new");
    lab.write("tree/becomes-folder/inner", "new");
    lab.run("chmod +x tree/run");
    let _put = lab.release("tree", 2);
    let report = lab.update();
    assert_eq!(report["added"], json!(["becomes-folder/inner"]));
    assert_eq!(report["changed"], json!(["changed", "run"]));
    assert_eq!(report["removed"], json!(["becomes-folder", "gone/deep", "mixed/gone"]));
    assert_eq!(report["others"], json!(["mine", "mixed/mine"]));
    lab.run("diff -r -x mine -x mixed tree copy");
    lab.run("test -x copy/run");
    assert_eq!(lab.run("cat copy/mine copy/mixed/mine"), b"minemine");
    assert_eq!((lab.run("ls copy/mixed"), lab.stamp("copy/same")), (b"mine\n".into(), same));

    let report = lab.update();
    assert_eq!((&report["up_to_date"], &report["bytes_received"]), (&true.into(), &0.into()));
    lab.run("chmod -x copy/run");
    assert!(String::from_utf8(lab.run(&update(""))).unwrap().contains("1 file changed"));
    lab.run("test -x copy/run");
}

#[test]
fn all_conflicts_are_named_before_any_change_and_force_overrides_them() {
    let lab = Lab::with_key();
    for path in ["edited", "dropped", "changed", "tool/main"] {
        lab.write(&format!("tree/{path}"), path);
    }
    let put = lab.release("tree", 1);
    lab.update();
    for path in ["edited", "dropped", "taken", "tool/cache"] {
        lab.write(&format!("copy/{path}"), "mine");
    }
    drop(put);
    lab.run("cp -r copy before");
    lab.run("rm -r tree/dropped tree/tool");
    for path in ["changed", "taken", "tool"] {
        lab.write(&format!("tree/{path}"), "new");
    }
    let _put = lab.release("tree", 2);
    lab.refuses(&update("--json"), 1, "\"copy/edited\" was changed here, \"copy/taken\" already");
    let report: Value = serde_json::from_slice(&lab.read("stdout")).unwrap();
    assert_eq!(
        report["conflicts"],
        json!(["copy/dropped", "copy/edited", "copy/taken", "copy/tool"])
    );
    lab.run("diff -r before copy");

    assert_eq!(lab.json(&update("--force"))["moved_aside"], "copy.ndnseal-old");
    lab.run("diff -r tree copy");
    assert_eq!(lab.run("cat copy.ndnseal-old/dropped copy.ndnseal-old/tool/cache"), b"minemine");
}

#[test]
fn an_edit_during_the_fetch_is_a_conflict_too() {
    let lab = Lab::with_key();
    lab.write("tree/file", "old");
    let put = lab.release("tree", 1);
    lab.update();
    drop(put);
    lab.write("tree/file", noise(400_000));
    let _put = lab.release("tree", 2);
    let mut slow = lab.spawn(&mut lab.command(&update("--limit-rate 200000 -q")));
    eventually("it fetches", || lab.path("copy.ndnseal-part/file").exists().then_some(()));
    lab.write("copy/file", "new");
    assert_eq!((slow.status(), lab.read("copy/file")), (Some(1), b"new".into()));
}

#[test]
fn a_plain_download_can_be_updated_even_after_a_rename_and_leaves_nothing_beside_it() {
    let lab = Lab::with_key();
    lab.run("ndnseal key new /lab/ann --out ann --alg ml-kem-768 --issuer lab.key");
    let kinds = [("", ""), ("--scheme sha256-merkle", ""), ("--to ann.cert", "--decrypt ann.key")];
    let cases = kinds.into_iter().flat_map(|kind| [("tree", kind), ("tree/changed", kind)]);
    for (number, (source, (signing, reading))) in cases.enumerate() {
        lab.run("rm -rf tree tree.seal tree.enc copy copy.ndnseal-state");
        let get = format!("ndnseal get /lab/{number} {FROM} {reading}");
        for version in [1, 2] {
            lab.run("rm -rf tree");
            lab.write("tree/changed", noise(20_000 * version));
            lab.write(&format!("tree/only-{version}"), "");
            let name = format!("--name /lab/{number}/v={version} --key lab.key {signing}");
            let _put = lab.serve(&format!("ndnseal put {source} {name} --listen @s"));
            if version == 1 {
                lab.run(&format!("{get} -o first"));
                assert!(!lab.files().iter().any(|name| name.contains("ndnseal-")));
                lab.run("mv first copy");
            } else {
                lab.run(&format!("{get} -o copy --update"));
            }
            lab.run(&format!("diff -r {source} copy"));
        }
    }
}

#[test]
fn without_its_own_record_an_update_touches_nothing_that_differs() {
    let lab = Lab::with_key();
    lab.write("tree/same", "same");
    lab.write("tree/differs", "new");
    let _put = lab.release("tree", 1);
    for (path, content) in [("same", "same"), ("differs", "old"), ("stray", "whose?")] {
        lab.write(&format!("copy/{path}"), content);
    }
    lab.refuses(&update(""), 1, "\"copy/differs\" already exists");
    lab.refuses(&update("--force"), 1, "\"copy/stray\" may be left from another version");
    lab.run(&update("--force --add"));
    assert_eq!(lab.update()["up_to_date"], true);

    // The record beside the path is now that of another folder.
    lab.run("cp -r copy other");
    lab.run("rm -r copy");
    lab.run("mv other copy");
    lab.refuses(&update(""), 1, "\"copy/stray\" may be left from another version");
}

#[test]
fn an_update_of_a_part_leaves_the_rest_to_the_next() {
    let lab = Lab::with_key();
    for (version, flags, expected) in
        [(1, "", "a/1 a/f b/1 b/f"), (2, "--only a", "a/2 a/f b/1 b/f"), (3, "", "a/3 a/f b/3 b/f")]
    {
        lab.run("rm -rf tree");
        for path in ["a/f", "b/f", &format!("a/{version}"), &format!("b/{version}")] {
            lab.write(&format!("tree/{path}"), version.to_string());
        }
        let _put = lab.release("tree", version);
        lab.run(&update(flags));
        let found = String::from_utf8(lab.run("find copy -type f -printf %P\\n")).unwrap();
        assert_eq!(BTreeSet::from_iter(found.lines()), expected.split(' ').collect());
    }
    lab.run("diff -r tree copy");

    lab.run("rm -r tree/a tree/b/f");
    let _put = lab.release("tree", 4);
    assert_eq!(lab.json(&update("--only a"))["removed"], json!(["a/3", "a/f"]));
    lab.run("test ! -e copy/a -a -e copy/b/f");
}

/// Each hash takes a pass over the bytes, and so do copying them and a scan for moved data.
#[cfg(target_os = "linux")]
#[test]
fn an_update_hashes_an_unchanged_byte_at_most_twice() {
    const LEN: usize = 8_000_000;
    let old = noise(LEN);
    let edited = [&old[..LEN / 2], b"!", &old[LEN / 2 + 1..]].concat();
    let shifted = [b"!", &old[..]].concat();
    let (kept, copied, scanned) = (0, 1, 2);
    // On these file systems, a fingerprint takes the place of the old file's plain hash.
    let lab = Lab::new();
    let kind = String::from_utf8(lab.run("stat -f -c %T .")).unwrap();
    let is_known = ["ext2/ext3", "xfs", "btrfs", "f2fs"].contains(&kind.trim());
    let old_hash = usize::from(!is_known || lab.stamp(".").2 == 0);
    for (source, path, new, hashes, other_passes) in [
        ("tree", "data", &old, old_hash, kept),
        ("tree", "renamed", &old, old_hash + 1, copied),
        ("tree", "data", &edited, old_hash + 1, scanned),
        ("tree", "data", &shifted, old_hash + 1, scanned),
        ("tree/data", "data", &old, old_hash, kept),
        ("tree/data", "data", &edited, 2, copied),
        ("tree/data", "data", &shifted, 2, scanned),
    ] {
        let lab = Lab::with_key();
        lab.write("tree/data", &old);
        let put = lab.release(source, 1);
        lab.update();
        drop(put);
        lab.run("rm tree/data");
        lab.write(&format!("tree/{path}"), new);
        lab.write("tree/added", "new");
        let _put = lab.release(source, 2);
        // A shell's count includes the children that it has waited for.
        lab.write("count", "\"$@\" && sed -n 's/^rchar: //p' /proc/$$/io");
        let read = lab.run(&format!("sh count {}", update("-q")));
        let read: usize = String::from_utf8(read).unwrap().trim().parse().unwrap();
        assert_eq!(read / LEN, hashes + other_passes, "{source} {path}: {read} bytes");
        lab.run(&format!("diff -r {source} copy"));
    }
}

#[test]
fn an_edit_that_keeps_a_large_files_size_and_time_is_noticed() {
    for (source, path) in [("tree", "copy/data"), ("tree/data", "copy")] {
        let lab = Lab::with_key();
        lab.write("tree/data", noise(2_000_000));
        let _put = lab.release(source, 1);
        for _ in 0..2 {
            lab.update();
        }
        lab.run(&format!("touch -r {path} time"));
        lab.run(&format!("dd if=/dev/zero of={path} bs=16 count=1 conv=notrunc status=none"));
        lab.run(&format!("touch -r time {path}"));
        lab.refuses(&update(""), 1, path);
        lab.run(&update("--force"));
        lab.run(&format!("diff -r {source} copy"));
    }
}

#[test]
fn a_large_ciphertext_is_not_taken_for_the_decrypted_file() {
    let lab = Lab::with_key();
    lab.run("ndnseal key new /lab/reader --alg ml-kem-768 --issuer lab.key --out reader");
    lab.write("file", noise(2_000_000));
    let _put = lab.release("file --to reader.cert", 1);
    lab.run(&format!("ndnseal get /lab/x {FROM} -o copy --save-seal"));
    lab.run("cmp file.enc copy");
    let update = lab.command(&update("--decrypt reader.key")).output().unwrap();
    assert_eq!(update.status.success(), lab.read("copy") == lab.read("file"));
}

#[test]
fn a_file_is_not_taken_for_an_update_of_the_folder_that_it_would_go_inside() {
    let lab = Lab::with_key();
    lab.write("tree/old", "old");
    lab.write("file", "new");
    let put = lab.release("tree", 1);
    lab.update();
    drop(put);
    let _put = lab.release("file", 2);
    lab.refuses(&update(""), 2, "was a directory");
    lab.run("diff -r tree copy");
}

#[test]
fn a_record_that_is_damaged_later_or_of_another_name_is_named() {
    let lab = Lab::with_key();
    lab.write("x", "x");
    lab.write("y", "y");
    let _put = lab.serve("ndnseal put x y --name /lab --key lab.key --listen @s");
    lab.update();
    lab.refuses(&update("").replace("/lab/x", "/lab/y"), 2, "a copy of /lab/x");
    let record = lab.read("copy.ndnseal-state");
    for (at, cause) in [(11, "later format"), (100, "is damaged")] {
        let mut altered = record.clone();
        altered[at] += 1;
        lab.write("copy.ndnseal-state", altered);
        lab.refuses(&update(""), 1, cause);
    }
}

#[test]
fn a_record_of_version_1_still_holds_the_version_and_the_files() {
    let lab = Lab::with_key();
    lab.write("copy.ndnseal-state", include_bytes!("../fixtures/update-1/copy.ndnseal-state"));
    lab.write("copy/old", "old");
    lab.write("tree/new", "new");
    let put = lab.release("tree", 6);
    lab.refuses(&update(""), 3, "older than /lab/x/v=7");
    drop(put);
    let _put = lab.release("tree", 8);
    lab.update();
    lab.run("diff -r tree copy");
}

#[test]
fn a_record_of_version_2_still_holds_the_files_of_two_versions() {
    let lab = Lab::with_key();
    lab.write("copy.ndnseal-state", include_bytes!("../fixtures/update-2/copy.ndnseal-state"));
    lab.write("copy/a/file", "2");
    lab.write("copy/b/file", "1");
    std::os::unix::fs::symlink("file", lab.path("copy/b/link")).unwrap();
    lab.write("tree/new", "new");
    let _put = lab.release("tree", 3);
    assert_eq!(lab.update()["removed"], json!(["a/file", "b/file", "b/link"]));
    lab.run("diff -r tree copy");
}

#[test]
fn data_is_found_wherever_it_has_moved() {
    const LEN: usize = 8_000_000;
    let old = noise(LEN);
    let row = [b'r'; 100];
    let with_rows = |every: usize| old.chunks(every).collect::<Vec<_>>().join(&row[..]);
    // The new files, and the most that may be received beyond 0.3% of their size.
    let cases = [
        (vec![("data", [&old[..50], b"fourteen bytes", &old[50..]].concat())], 0),
        (vec![("renamed", old.clone())], 0),
        (vec![("a", old[5_000_001..].into()), ("b", old[..5_000_001].into())], 0),
        (vec![("data", with_rows(500_009))], 1100 * 15 / 10),
        (
            vec![(
                "data",
                [&old[..3_000_000], &[1], &noise(LEN + 1_000_000)[LEN..], &old[4_000_000..]]
                    .concat(),
            )],
            1_100_000,
        ),
        // A row in every segment leaves no coarse block whole.
        (vec![("data", with_rows(7001))], LEN / 8),
    ];
    for (number, (files, allowance)) in cases.into_iter().enumerate() {
        let lab = Lab::with_key();
        lab.write("copy/data", &old);
        for (name, content) in files {
            lab.write(&format!("tree/{name}"), content);
        }
        let _put = lab.release("tree", 1);
        let report = lab.json(&format!("ndnseal get /lab/x {FROM} -o new --reuse copy"));
        lab.run("diff -r tree new");
        let received = report["bytes_received"].as_u64().unwrap() as usize;
        assert!(received <= allowance + LEN * 3 / 1000, "case {number}: {report}");
    }
}

#[test]
fn a_single_file_is_pieced_together_from_several_older_copies() {
    let lab = Lab::with_key();
    let content = noise(1_000_000);
    lab.write("file", &content);
    lab.write("end", &content[600_001..]);
    lab.write("folder/deep/start", &content[..600_001]);
    let _put = lab.release("file", 1);
    let report = lab.json(&format!("ndnseal get /lab/x {FROM} -o out --reuse end --reuse folder"));
    assert!(
        lab.read("out") == content && report["bytes_received"].as_u64() < Some(3000),
        "{report}"
    );
}
