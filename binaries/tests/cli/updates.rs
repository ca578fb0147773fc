//! `get --update`, and finding data that has moved.

use std::os::unix::fs::MetadataExt;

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
fn a_file_is_created_left_alone_repaired_and_never_taken_back() {
    let lab = Lab::with_key();
    lab.write("file", noise(100_000));
    let put = lab.release("file", 2);
    assert_eq!(lab.update()["up_to_date"], false);
    let stamps = ["copy", "copy.ndnseal-state"].map(|name| lab.stamp(name));
    let report = lab.update();
    assert_eq!((&report["up_to_date"], &report["bytes_received"]), (&true.into(), &0.into()));
    assert_eq!(["copy", "copy.ndnseal-state"].map(|name| lab.stamp(name)), stamps);

    lab.write("copy", vec![0; 100_000]);
    lab.update();
    assert!(lab.read("copy") == noise(100_000));
    drop(put);

    lab.write("file", "other");
    for (version, cause) in [(1, "older than /lab/x/v=2"), (2, "under that very version")] {
        let _put = lab.release("file", version);
        lab.refuses(&update("--force"), 3, cause);
    }
    let _put = lab.release("file", 3);
    lab.update();
    assert_eq!(lab.read("copy"), b"other");
}

#[test]
fn a_folder_follows_its_directory_and_keeps_the_users_files() {
    let lab = Lab::with_key();
    for path in ["same", "changed", "gone/deep", "mixed/gone", "edited", "becomes-folder", "run"] {
        lab.write(&format!("tree/{path}"), path);
    }
    let put = lab.release("tree", 1);
    lab.update();
    for mine in ["mine", "mixed/mine", "edited"] {
        lab.write(&format!("copy/{mine}"), "mine");
    }
    let same = lab.stamp("copy/same");
    drop(put);

    lab.run("rm -r tree/gone tree/mixed tree/edited tree/becomes-folder");
    lab.write("tree/changed", "new");
    lab.write("tree/becomes-folder/inner", "new");
    lab.run("chmod +x tree/run");
    let put = lab.release("tree", 2);
    assert_eq!(lab.update()["up_to_date"], false);
    lab.run("diff -r -x mine -x mixed -x edited tree copy");
    lab.run("test -x copy/run");
    assert_eq!(lab.run("cat copy/mine copy/mixed/mine copy/edited"), b"mineminemine");
    assert_eq!((lab.run("ls copy/mixed"), lab.stamp("copy/same")), (b"mine\n".into(), same));

    let report = lab.update();
    assert_eq!((&report["up_to_date"], &report["bytes_received"]), (&true.into(), &0.into()));
    drop(put);

    lab.write("tree/mine", "theirs now");
    let _put = lab.release("tree", 3);
    lab.refuses(&update(""), 1, "\"copy/mine\" already exists");
    lab.run(&update("--force"));
    assert_eq!(lab.read("copy/mine"), b"theirs now");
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
