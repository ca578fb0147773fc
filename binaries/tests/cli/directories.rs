//! Directories under one signature.

use std::os::unix::fs::{PermissionsExt, symlink};

use super::*;

fn tree() -> Lab {
    let lab = Lab::with_key();
    for (path, len) in [
        ("a/b/deep", 10),
        ("a/empty", 0),
        ("a.txt", 5000),
        ("big", 300_000),
        ("run", 20),
        ("ünï code\u{1b}[2J", 1),
    ] {
        lab.write(&format!("tree/{path}"), noise(len));
    }
    fs::create_dir(lab.path("tree/hollow")).unwrap();
    fs::set_permissions(lab.path("tree/run"), fs::Permissions::from_mode(0o755)).unwrap();
    symlink("../big", lab.path("tree/a/link")).unwrap();
    lab
}

#[test]
fn a_tree_round_trips_exactly_and_can_be_mirrored() {
    for scheme in ["blake3-merkle", "sha256-merkle", "per-segment"] {
        let lab = tree();
        let _put = lab.serve(&format!(
            "ndnseal put tree/ --name /lab/t --key lab.key --scheme {scheme} --listen @s"
        ));
        lab.run(&format!("ndnseal get /lab/t {FROM} -o copy --order random --save-seal"));
        lab.run("diff -r tree copy");
        lab.run("test -x copy/run -a ! -x copy/big -a -L copy/a/link");
        lab.run("ndnseal verify tree copy --trust lab.cert");
        let _mirror = lab.serve("ndnseal put copy --listen @mirror");
        lab.write("t/stale", "x");
        lab.refuses("ndnseal get /lab/t --trust lab.cert --connect @mirror", 1, "already exists");
        lab.run("ndnseal get /lab/t --trust lab.cert --connect @mirror --force");
        lab.run("diff -r tree t");
    }
}

#[test]
fn force_never_replaces_the_working_directory_or_a_folder_above_it() {
    let lab = tree();
    let _put = lab.serve("ndnseal put tree --name /lab/t --key lab.key --listen @s");
    lab.write("home/work/notes", "mine");
    for output in [".", "..", "../work/"] {
        let get = format!("ndnseal get /lab/t --trust ../../lab.cert --connect @s -f -o {output}");
        let message = lab.fails(lab.command(&get).current_dir(lab.path("home/work")), 2);
        assert!(message.contains("working directory"), "{message}");
        assert_eq!(lab.run("find home"), b"home\nhome/work\nhome/work/notes\n");
    }
}

#[test]
fn ls_shows_the_tree_as_text_and_only_fetches_a_part() {
    let lab = tree();
    let _put = lab.serve("ndnseal put tree --name /lab/t --key lab.key --listen @s");
    let listing = String::from_utf8(lab.run(&format!("ndnseal ls /lab/t {FROM}"))).unwrap();
    assert!(
        listing.contains("300000 big\n")
            && listing.contains("a/link -> ../big")
            && listing.contains("ünï code\\u{1b}[2J"),
        "{listing}"
    );
    assert_eq!(
        lab.json(&format!("ndnseal ls /lab/t {FROM}"))["entries"][2]["blake3"],
        blake3::hash(&noise(10)).to_string()
    );

    let report = lab.json(&format!("ndnseal get /lab/t {FROM} -o part --only ./a/b/ --only run"));
    assert_eq!(
        (&report["segments_fetched"], lab.read("part/a/b/deep"), lab.read("part/run")),
        (&2.into(), noise(10), noise(20))
    );
    assert_eq!(lab.run("find part").split(|&byte| byte == b'\n').count() - 1, 5);
    lab.refuses(&format!("ndnseal get /lab/t {FROM} -o none --only a/c"), 2, "has no \"a/c\"");
    lab.refuses(&format!("ndnseal get /lab/t {FROM} -o -"), 2, "cannot go to a pipe");
}

#[test]
fn verify_lists_changed_missing_and_extra_but_not_excluded_paths() {
    let lab = tree();
    lab.write("tree/a/.git/config", "x");
    lab.run("ndnseal sign tree --name /lab/t --key lab.key --exclude .git --exclude *.tmp");
    lab.write("tree/a/b/new.tmp", "x");
    let verify = "ndnseal verify tree --trust lab.cert --allow-excluded";
    lab.run(verify);

    lab.write("tree/a/b/deep", [0; 10]);
    lab.write("tree/new", "x");
    lab.run("chmod -x tree/run");
    lab.run("rm -r tree/a/empty tree/hollow");
    lab.refuses(verify, 3, "does not match its seal");
    assert_eq!(
        lab.read("stdout"),
        b"changed a/b/deep\nchanged run\nmissing a/empty\nmissing hollow\nextra new\n"
    );
}

#[test]
fn links_that_leave_the_tree_and_special_files_are_refused_by_name() {
    let lab = tree();
    let sign = "ndnseal sign tree --name /lab/t --key lab.key";
    symlink("../../lab.key", lab.path("tree/a/out")).unwrap();
    lab.refuses(sign, 2, "\"tree/a/out\" is a link that may lead out");
    lab.run("mkfifo tree/fifo");
    lab.refuses(&format!("{sign} --exclude a/out"), 2, "tree/fifo");
    lab.run(&format!("{sign} --exclude a/out --exclude fifo"));
}

#[test]
fn an_older_tree_is_reused_by_path_even_when_offsets_shift() {
    let lab = tree();
    lab.run("cp -R tree old");
    lab.write("tree/a/added", noise(777));
    let _put = lab.serve("ndnseal put tree --name /lab/t --key lab.key --listen @s");
    let report = lab.json(&format!("ndnseal get /lab/t {FROM} -o old --reuse old --force"));
    assert_eq!((&report["segments_fetched"], &report["segments_reused"]), (&2.into(), &36.into()));
    lab.run("diff -r tree old");
}
