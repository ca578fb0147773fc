//! Where output goes, and what becomes of what was there.

use std::os::unix::fs::symlink;

use super::*;

/// Serves the file `/lab/file` and the directory `/lab/tree`.
pub(super) fn serving() -> (Lab, Process) {
    let lab = Lab::with_key();
    lab.write("file", noise(100_000));
    lab.write("tree/a", noise(50_000));
    lab.write("tree/sub/b", "b");
    let (put, _) = lab.serve("ndnseal put file tree --name /lab --key lab.key --listen @s");
    (lab, put)
}

pub(super) fn get(what: &str, rest: &str) -> String {
    format!("ndnseal get /lab/{what} {FROM} {rest}")
}

#[test]
fn a_replaced_file_or_folder_keeps_its_permissions() {
    let (lab, _put) = serving();
    for (before, after) in [(0o755, 0o755), (0o600, 0o600), (0o444, 0o444), (0o4750, 0o750)] {
        lab.run("rm -f out");
        lab.write("out", "old");
        lab.set_mode("out", before);
        lab.run(&get("file", "-o out --force"));
        assert!(lab.mode("out") == after && lab.read("out") == lab.read("file"));
    }
    lab.write("old/a", "old");
    lab.write("old/sub/b", "old");
    let modes = [("old/a", 0o600), ("old/sub/b", 0o750), ("old/sub", 0o710), ("old", 0o2750)];
    for (path, mode) in modes {
        lab.set_mode(path, mode);
    }
    lab.run(&get("tree", "-o old --force"));
    lab.run("diff -r tree old");
    // The executable bit is signed, so it is the one thing that is not kept.
    assert_eq!(modes.map(|(path, _)| lab.mode(path)), [0o600, 0o640, 0o710, 0o2750]);

    fs::create_dir(lab.path("empty")).unwrap();
    lab.set_mode("empty", 0o700);
    lab.run(&get("tree", "-o empty"));
    assert_eq!(lab.mode("empty"), 0o700);
}

#[test]
fn a_folder_that_is_no_older_copy_is_moved_aside() {
    let (lab, _put) = serving();
    for aside in ["downloads.ndnseal-old", "downloads.ndnseal-old-2"] {
        lab.run("rm -rf downloads");
        lab.write("downloads/sub/mine", aside);
        assert_eq!(lab.json(&get("tree", "-o downloads/ --force"))["moved_aside"], aside);
        assert!(String::from_utf8(lab.read("stderr")).unwrap().contains(aside));
        assert_eq!(lab.read(&format!("{aside}/sub/mine")), aside.as_bytes());
        lab.run("diff -r tree downloads");
    }
    let before = lab.files();
    assert!(lab.json(&get("tree", "-o downloads/ --force --only a"))["moved_aside"].is_null());
    assert_eq!((lab.run("ls downloads"), lab.files()), (b"a\n".into(), before));

    // Of a copy, only the user's own files are kept.
    lab.write("downloads/thesis", "mine");
    lab.run(&get("tree", "-o downloads/ --force"));
    lab.run("diff -r tree downloads");
    assert_eq!(lab.run("ls downloads.ndnseal-old-3"), b"thesis\n");
}

#[test]
fn force_keeps_an_edited_file_that_it_does_not_fetch_again() {
    let lab = Lab::with_key();
    ["tree/kept", "tree/edited", "tree/unedited"].iter().for_each(|path| lab.write(path, "old"));
    lab.write("tree/folder/file", "old");
    let _put = lab.serve("ndnseal put tree --name /lab/tree --key lab.key --listen @s");
    lab.run(&get("tree", "-o copy"));
    lab.write("copy/edited", "new");
    lab.run("rm -r copy/folder");
    lab.write("copy/folder", "mine");
    lab.run(&get("tree", "-o copy --force --exclude *edited"));
    assert_eq!(lab.run("ls copy"), b"folder\nkept\n");
    assert_eq!(lab.run("ls copy.ndnseal-old"), b"edited\nfolder\n");
    assert_eq!(lab.run("cat copy.ndnseal-old/edited copy.ndnseal-old/folder"), b"newmine");
}

#[test]
fn a_seal_or_a_trace_does_not_overwrite_another_file() {
    let (lab, _put) = serving();
    lab.write("out.seal", "mine");
    lab.refuses(&get("file", "-o out --save-seal"), 2, "\"out.seal\"");
    lab.refuses(&get("file", "-o out --trace out.seal"), 2, "is not a trace");
    assert_eq!(lab.read("out.seal"), b"mine");
    for _new_and_then_again in 0..2 {
        lab.run("rm -f new");
        lab.run(&get("file", "-o new --save-seal --trace trace --limit-rate 200000"));
    }
}

#[test]
fn into_puts_any_kind_inside_a_folder_that_it_may_have_to_make() {
    let (lab, _put) = serving();
    lab.run(&get("file", "--into new/deep"));
    lab.run(&get("tree", "--into new/deep --force"));
    lab.run(&get("file", "-o other/"));
    lab.run("cmp file new/deep/file");
    lab.run("cmp file other/file");
    lab.run("diff -r tree new/deep/tree");
    lab.refuses(&get("file", "--into never/made --range 1G-"), 2, "past the end");
}

#[test]
fn errors_name_the_users_path() {
    let (lab, _put) = serving();
    lab.refuses(&get("file", "-o no/folder"), 1, "\"no/folder\": No such file");
    lab.refuses(&get("tree", "-o no/folder"), 1, "\"no/folder\": No such file");
    lab.refuses(&get("file", "-o file/under"), 1, "\"file/under\": Not a directory");
    lab.refuses(&get("file", &format!("-o {}", "x".repeat(256))), 1, "xx\": File name too long");
}

#[test]
fn the_longest_name_leaves_no_room_for_a_suffix_and_needs_none() {
    let (lab, _put) = serving();
    let before = lab.files().len();
    for (what, letter) in [("file", "f"), ("tree", "t")] {
        let name = letter.repeat(255);
        lab.run(&get(what, &format!("-o {name}")));
        lab.run(&format!("diff -r {what} {name}"));
    }
    assert_eq!(lab.files().len(), before + 2);
}

#[test]
fn output_goes_through_a_link_and_leaves_it_one() {
    let (lab, _put) = serving();
    lab.write("far/file", "old");
    fs::create_dir(lab.path("far/tree")).unwrap();
    for what in ["file", "tree"] {
        symlink(format!("far/{what}"), lab.path("link")).unwrap();
        lab.run(&get(what, "-o link --force"));
        lab.run(&format!("diff -r {what} far/{what}"));
        assert!(lab.path("link").is_symlink());
        fs::remove_file(lab.path("link")).unwrap();
    }
}

#[test]
fn an_empty_working_directory_is_filled_where_it_stands() {
    let (lab, _put) = serving();
    fs::create_dir(lab.path("here")).unwrap();
    let here = File::open(lab.path("here")).unwrap();
    let mut get = lab.command("ndnseal get /lab/tree --trust ../lab.cert --connect @s -o .");
    lab.run_command(get.current_dir(lab.path("here")));
    lab.run("diff -r tree here");
    assert!(std::os::unix::fs::MetadataExt::nlink(&here.metadata().unwrap()) > 0);
}

#[test]
fn a_descriptor_is_written_as_it_is() {
    let (lab, _put) = serving();
    lab.write("script", "exec 3>out; \"$@\" -o /dev/fd/3");
    lab.run(&format!("sh script {}", get("file", "")));
    lab.run("cmp file out");
}

#[test]
fn a_file_over_the_size_limit_is_refused_before_it_is_fetched() {
    let (lab, _put) = serving();
    lab.write("script", "ulimit -f 20; exec \"$@\"");
    for what in ["file", "tree"] {
        lab.refuses(&format!("sh script {}", get(what, "-o out")), 1, "more than is allowed");
    }
}
