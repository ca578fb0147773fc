//! Ranges, paths, pipes, older copies and encryption, together.

use std::os::unix::fs::symlink;

use super::*;

const FILES: [(&str, usize); 6] = [
    ("[x].json", 10),
    ("config.json", 100),
    ("data/a.bin", 300_000),
    ("data/b.bin", 200_001),
    ("data/meta.json", 50),
    ("empty", 0),
];

/// Serves a directory, and gives the start of a `get` that can read it.
fn serving(is_encrypted: bool) -> (Lab, Process, String) {
    let lab = Lab::with_key();
    lab.run("ndnseal key new /lab/ann --out ann --alg ml-kem-768 --issuer lab.key");
    for (path, len) in FILES {
        lab.write(&format!("tree/{path}"), &noise(2 * len)[len..]);
    }
    symlink("data", lab.path("tree/latest")).unwrap();
    symlink("latest/b.bin", lab.path("tree/model")).unwrap();
    let (to, decrypt) =
        if is_encrypted { ("--to ann.cert", "--decrypt ann.key") } else { ("", "") };
    let (put, _) =
        lab.serve(&format!("ndnseal put tree --name /lab/t --key lab.key --listen @s {to}"));
    (lab, put, format!("ndnseal get /lab/t {FROM} {decrypt}"))
}

fn files_under(lab: &Lab, folder: &str) -> Vec<String> {
    let found = String::from_utf8(lab.run(&format!("find {folder} -type f"))).unwrap();
    let mut files: Vec<_> = found.lines().map(|line| line[folder.len() + 1..].to_owned()).collect();
    files.sort();
    files
}

#[test]
fn an_encrypted_directory_is_read_listed_and_mirrored() {
    let (lab, _put, get) = serving(true);
    assert!(!lab.read("tree.enc").windows(6).any(|window| window == b"config"));
    lab.refuses(&format!("ndnseal ls /lab/t {FROM}"), 3, "--decrypt");
    lab.run(&format!("ndnseal get /lab/t {FROM} -o mirrored --save-seal"));
    lab.run("ndnseal verify mirrored --trust lab.cert");
    let _mirror = lab.serve("ndnseal put mirrored --listen @mirror");

    lab.run(&format!("{} -o copy --order random", get.replace("@s", "@mirror")));
    lab.run("diff -r tree copy");
    assert_eq!(["copy", "copy/data", "copy/empty"].map(|it| lab.mode(it)), [0o700, 0o700, 0o600]);
    let listed = lab.json(&format!("ndnseal ls /lab/t {FROM} --decrypt ann.key"));
    assert_eq!(listed["entries"][1]["path"], "config.json");
}

#[test]
fn one_file_of_a_directory_goes_to_a_pipe_whole_or_in_part() {
    for is_encrypted in [false, true] {
        let (lab, _put, get) = serving(is_encrypted);
        let b = lab.read("tree/data/b.bin");
        for only in ["data/b.bin", "model", "b.*"] {
            assert!(lab.run(&format!("{get} --only {only} -o - --order reverse")) == b);
        }
        assert_eq!(lab.run(&format!("{get} --only empty -o -")), b"");
        assert!(lab.run(&format!("{get} --only data/b.bin --range 200000- -o -")) == b[200_000..]);

        let report = lab.json(&format!("{get} --only data/b.bin --range 9000-9999 -o part"));
        assert!(lab.read("part") == b[9000..10_000] && report["segments_fetched"] == 2, "{report}");
        lab.refuses(&format!("{get} --only config.json --range 100- -o none"), 2, "100 bytes");
        for rest in ["--only *.bin -o -", "--only data -o -", "--range 0-1 -o none"] {
            lab.refuses(&format!("{get} {rest}"), 2, "exactly one file");
        }
    }
}

#[test]
fn only_takes_globs_and_a_listed_path_is_never_one() {
    let (lab, _put, get) = serving(false);
    for (only, expected) in [
        ("*.json", &["[x].json", "config.json", "data/meta.json"][..]),
        ("data/*.bin", &["data/a.bin", "data/b.bin"]),
        ("{empty,d?ta}", &["data/a.bin", "data/b.bin", "data/meta.json", "empty"]),
        ("[x].json", &["[x].json"]),
    ] {
        lab.run(&format!("{get} --only {only} -o part"));
        assert_eq!(files_under(&lab, "part"), expected);
        lab.run("rm -r part");
    }
    lab.refuses(&format!("{get} --only *.txt -o part"), 2, "has no \"*.txt\"");
    lab.refuses(&format!("{get} --only [a -o part"), 2, "nor a valid glob");
}

#[test]
fn a_chosen_link_brings_what_it_leads_to_and_no_more() {
    let (lab, _put, get) = serving(false);
    lab.run(&format!("{get} --only model -o part"));
    assert!(lab.read("part/model") == lab.read("tree/data/b.bin"));
    assert_eq!(files_under(&lab, "part"), ["data/b.bin"]);
    lab.run(&format!("{get} --only latest -o folder"));
    lab.run("diff -r tree/data folder/latest");
}

#[test]
fn add_joins_paths_to_a_folder_and_replaces_nothing_unless_forced() {
    for is_encrypted in [false, true] {
        let (lab, _put, get) = serving(is_encrypted);
        lab.run(&format!("{get} --only data/a.bin -o part --add"));
        lab.write("part/data/mine", "mine");
        lab.refuses(&format!("{get} --only data -o part"), 1, "--add");
        let report = lab.json(&format!("{get} --only data -o part --add"));
        assert_eq!(report["bytes_written"], 200_051);

        lab.write("part/data/meta.json", "edited");
        lab.refuses(&format!("{get} -o part --add"), 1, "\"part/data/meta.json\" already exists");
        lab.run(&format!("{get} -o part --add --force"));
        lab.run("diff -r -x mine tree part");
        assert_eq!(lab.read("part/data/mine"), b"mine");
    }
}

#[test]
fn add_writes_nothing_through_a_link() {
    let (lab, _put, get) = serving(false);
    lab.run("mkdir part elsewhere");
    symlink("../elsewhere", lab.path("part/data")).unwrap();
    lab.refuses(&format!("{get} -o part --add --force"), 1, "\"part/data\" is in the way");
    assert_eq!(lab.run("ls elsewhere"), b"");
}

#[test]
fn an_older_copy_helps_a_part_a_range_and_a_pipe() {
    let (lab, _put, get) = serving(false);
    lab.run("cp -R tree old");
    let a = lab.read("tree/data/a.bin");
    let mut edited = a.clone();
    edited[150_000] ^= 1;
    lab.write("old/data/a.bin", edited);
    for (rest, output, bytes) in [
        ("--reuse old -o part", "part/data/a.bin", 0..300_000),
        ("--reuse old --range 20000- -o range", "range", 20_000..300_000),
        ("--reuse old/data/a.bin -o -", "stdout", 0..300_000),
    ] {
        let stdout = lab.run(&format!("{get} --only data/a.bin --json {rest}"));
        let report = if output == "stdout" { lab.read("stderr") } else { stdout };
        let report: Value = serde_json::from_slice(&report).unwrap();
        assert!(lab.read(output) == a[bytes], "{rest}");
        assert!(report["segments_fetched"].as_u64() <= Some(4), "{rest}: {report}");
    }
}

#[test]
fn an_encrypted_directory_is_resumed() {
    let (lab, put, get) = serving(true);
    drop(put);
    let put = "ndnseal put tree.enc --listen @s";
    let get = format!("{get} -o copy");
    lab.interrupt(put, "tree.enc", 45 * 8192, &get);
    let _put = lab.serve(put);
    assert!(lab.json(&get)["segments_resumed"].as_u64() > Some(35));
    lab.run("diff -r tree copy");
}
