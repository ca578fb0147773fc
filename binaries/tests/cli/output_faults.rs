//! Output on mounts, without rights, and on file systems that lack things. These need root and strace.

use std::os::unix::fs::{MetadataExt, chown, symlink};

use super::outputs::{get, serving};
use super::*;

const NOBODY: u32 = 65534;

pub(super) struct Mount<'a>(&'a Lab, &'a str);

impl Lab {
    pub(super) fn mount<'a>(&'a self, how: &str, at: &'a str) -> Mount<'a> {
        self.run(&format!("mount {how} {at}"));
        Mount(self, at)
    }

    /// A prefix that runs a copy of the program as a user who can write only in `scratch` and `home`.
    fn as_nobody(&self) -> String {
        fs::copy(env!("CARGO_BIN_EXE_ndnseal"), self.path("program")).unwrap();
        self.run("mkdir -m 1777 scratch home");
        self.run("chmod 755 .");
        self.run("chmod 666 s");
        let home = self.path("home").display().to_string();
        format!(
            "env TMPDIR=scratch HOME={home} setpriv --reuid {NOBODY} --regid {NOBODY} --clear-groups ./program"
        )
    }
}

impl Drop for Mount<'_> {
    fn drop(&mut self) {
        self.0.run(&format!("umount -l {}", self.1));
    }
}

/// `line`, with `calls` failing as they do where they are not implemented.
fn without(calls: &str, errno: &str, line: &str) -> String {
    format!("strace -f -qq -o /dev/null -e trace={calls} -e inject={calls}:error={errno} {line}")
}

#[test]
#[ignore = "mounts file systems, so needs root"]
fn a_mount_point_is_filled_replaced_and_added_to() {
    let (lab, _put) = serving();
    lab.run("mkdir volume");
    let _volume = lab.mount("-t tmpfs none", "volume");
    lab.run("mkdir volume/lost+found");
    lab.run(&get("tree", "-o volume --only a"));
    lab.run(&get("tree", "-o volume --add"));
    lab.run(&get("tree", "-o volume --force"));
    assert_eq!(lab.run("ls -A volume"), b"a\nlost+found\nsub\n");

    lab.run("rm -r volume/a volume/sub");
    lab.write("volume/mine", "mine");
    assert_eq!(lab.json(&get("tree", "-o volume --force"))["moved_aside"], "volume/.ndnseal-old");
    lab.run(&get("tree", "-o volume --force"));
    assert_eq!(lab.read("volume/.ndnseal-old/mine"), b"mine");
    lab.run("diff -r -x .ndnseal-old -x lost+found tree volume");
}

#[test]
#[ignore = "mounts file systems, so needs root"]
fn what_is_mounted_within_a_folder_is_never_deleted_with_it() {
    let (lab, _put) = serving();
    lab.run("cp -r tree old");
    lab.write("precious/data", "mine");
    let _inner = lab.mount("--bind precious", "old/sub");
    lab.refuses(&get("tree", "-o old --force"), 1, "mounted at \"old/sub\"");
    assert_eq!(lab.read("precious/data"), b"mine");
}

#[test]
#[ignore = "mounts file systems, so needs root"]
fn a_bind_mounted_file_is_overwritten_and_a_read_only_one_refused() {
    let (lab, _put) = serving();
    lab.write("host", vec![0; 200_000]);
    lab.write("out", "");
    let _file = lab.mount("--bind host", "out");
    lab.run(&get("file", "-o out --force"));
    lab.run("cmp file host");
    lab.run("mount -o remount,ro,bind out");
    lab.refuses(&get("file", "-o out --force"), 1, "\"out\": Read-only file system");
}

#[test]
#[ignore = "mounts file systems, so needs root"]
fn a_folder_from_a_container_image_is_replaced() {
    let (lab, _put) = serving();
    lab.run("mkdir layers");
    let _layers = lab.mount("-t tmpfs none", "layers");
    lab.write("layers/image/out/sub/b", "old");
    lab.run("mkdir layers/upper layers/work root");
    let layers = "lowerdir=layers/image,upperdir=layers/upper,workdir=layers/work";
    let _root = lab.mount(&format!("-t overlay overlay -o {layers}"), "root");
    lab.run(&get("tree", "-o root/out --force"));
    lab.run("diff -r tree root/out");
    assert_eq!(lab.run("ls -A root"), b"out\n");
}

#[test]
#[ignore = "changes user, so needs root"]
fn a_user_writes_whatever_cp_could_and_is_refused_the_rest_at_once() {
    let (lab, _put) = serving();
    let nobody = lab.as_nobody();
    let get = |what, rest| get(what, rest).replace("ndnseal", &nobody);
    lab.write("closed/file", "old");
    lab.write("closed/other", "not theirs");
    lab.run("mkdir closed/tree");
    lab.write("scratch/shared", "root's, in a sticky folder");
    lab.run("chmod 666 scratch/shared");
    lab.run(&format!("chown {NOBODY} closed/file closed/tree"));

    for (what, path) in
        [("file", "closed/file"), ("tree", "closed/tree"), ("file", "scratch/shared")]
    {
        lab.run(&get(what, format!("-o {path} --force").leak()));
        lab.run(&format!("diff -r {what} {path}"));
    }
    lab.refuses(&get("file", "-o closed/other --force"), 1, "\"closed/other\": Permission denied");
    lab.refuses(&get("file", "-o closed/new"), 1, "\"closed/new\": Permission denied");
    lab.refuses(&get("file", "-o closed/file --force --save-seal"), 1, "closed/file.seal");
    assert_eq!(lab.run("find scratch -type f"), b"scratch/shared\n");
}

#[test]
#[ignore = "changes owners, so needs root"]
fn a_replaced_file_keeps_its_owner_and_a_planted_part_does_not() {
    let (lab, _put) = serving();
    for planted in ["out.ndnseal-part", "out.ndnseal-resume", "theirs"] {
        lab.write(planted, "x");
        chown(lab.path(planted), Some(NOBODY), Some(NOBODY)).unwrap();
    }
    lab.run(&get("file", "-o out"));
    lab.run(&get("file", "-o theirs --force"));
    let owner = |name| lab.path(name).metadata().map(|it| (it.uid(), it.gid())).unwrap();
    assert_eq!((owner("out"), owner("theirs")), ((0, 0), (NOBODY, NOBODY)));
}

#[test]
#[ignore = "changes groups, so needs root"]
fn new_files_get_the_group_of_the_folder_that_they_go_to() {
    let (lab, _put) = serving();
    for (folder, flags) in [("empty", ""), ("team", "--update"), ("team/sub", "--update")] {
        lab.run("rm -rf empty team");
        fs::create_dir_all(lab.path(folder)).unwrap();
        chown(lab.path(folder), None, Some(NOBODY)).unwrap();
        lab.set_mode(folder, 0o2770);
        lab.run(&get("tree", &format!("-o {} {flags}", folder.trim_end_matches("/sub"))));
        assert_eq!(lab.run(&format!("find {folder} ! -group {NOBODY}")), b"");
    }
}

#[test]
#[ignore = "needs setfacl"]
fn new_files_get_the_default_acl_of_their_folder_and_replaced_ones_keep_theirs() {
    let (lab, _put) = serving();
    lab.run("mkdir team");
    lab.run(&format!("setfacl -d -m user:{NOBODY}:rw team"));
    lab.run(&get("tree", "-o team --update"));
    let list = String::from_utf8(lab.run("getfacl -n team/sub/b")).unwrap();
    assert!(list.contains(&format!("user:{NOBODY}:rw-\n")), "{list}");

    lab.write("out", "old");
    lab.run(&format!("setfacl -m user:{NOBODY}:rw,group::- out"));
    let list = lab.run("getfacl -n out");
    lab.run(&get("file", "-o out --force"));
    assert_eq!(lab.run("getfacl -n out"), list);
}

#[test]
#[ignore = "mounts exFAT, so needs root"]
fn where_case_is_ignored_an_update_follows_a_rename_and_spares_the_users_file() {
    let lab = Lab::with_key();
    lab.run("truncate -s 16M image");
    lab.run("mkfs.exfat image");
    lab.run("mkdir disk");
    let _disk = lab.mount("-t exfat-fuse -o loop image", "disk");
    let update = get("tree", "-o disk/copy --update");
    let release = |paths: &[&str]| {
        lab.run("rm -rf tree");
        paths.iter().for_each(|path| lab.write(&format!("tree/{path}"), path.to_lowercase()));
        lab.serve("ndnseal put tree --name /lab/tree --key lab.key --listen @s")
    };
    for paths in [["Notes", "Tables/rows"], ["notes", "tables/rows"]] {
        let _put = release(&paths);
        lab.run(&update);
        lab.run("diff -r tree disk/copy");
        assert_eq!(lab.json(&update)["up_to_date"], true);
    }
    lab.write("disk/copy/MINE", "my only copy");
    let put = release(&["notes", "mine"]);
    lab.refuses(&update, 1, "\"disk/copy/mine\" already exists");
    drop(put);
    let _put = release(&["notes", "NOTES"]);
    lab.refuses(&format!("{update} --force"), 3, "collides");
}

#[test]
#[ignore = "changes user, so needs root"]
fn an_update_passes_through_read_only_folders_and_leaves_them_so() {
    let (lab, put) = serving();
    let update = get("tree", "-o scratch/copy --update").replace("ndnseal", &lab.as_nobody());
    lab.run(&update);
    lab.run("chmod -R a-w scratch/copy");
    drop(put);
    lab.write("tree/sub/b", "new");
    lab.run("mv tree/a tree/sub/a");
    let _put = lab.serve("ndnseal put tree --name /lab/tree --key lab.key --listen @s");
    lab.run("chmod 666 s");
    lab.run(&update);
    lab.run("diff -r tree scratch/copy");
    assert_eq!(lab.run("find scratch/copy -perm -u+w"), b"scratch/copy/sub/a\n");
}

#[test]
#[ignore = "needs strace"]
fn an_update_that_is_killed_at_any_rename_is_finished_by_one_to_a_later_version() {
    let lab = Lab::with_key();
    for version in 1..=3 {
        lab.run("rm -rf tree");
        for path in ["shared", &format!("only-{version}"), &format!("in-{version}/file")] {
            lab.write(&format!("tree/{path}"), version.to_string());
        }
        lab.run(&format!("ndnseal repo add tree --repo r --name /lab/t/v={version} --key lab.key"));
    }
    let _server = lab.serve("ndnseal serve r --listen @s");
    let update = |version: u64| get(&format!("t/v={version}"), "-o copy --update");
    for (calls, most) in [("?rename,?renameat", 5), ("renameat2", 2), ("?unlink,?unlinkat", 6)] {
        for number in 1..=most {
            lab.run("rm -rf copy copy.ndnseal-state");
            lab.run(&update(1));
            let kill = format!("-e trace={calls} -e inject={calls}:signal=KILL:when={number}");
            let killed = format!("strace -f -qq -o /dev/null {kill} {}", update(2));
            lab.spawn(&mut lab.command(&killed)).status();
            lab.run(&update(3));
            lab.run("diff -r tree copy");
        }
    }
}

#[test]
#[ignore = "needs strace"]
fn without_flock_a_file_keeps_two_writers_apart() {
    let (lab, _put) = serving();
    let line = without("flock", "ENOSYS", &get("file", "-o out --force"));
    let before = lab.files().len();
    lab.run(&line);
    assert!(String::from_utf8(lab.read("stderr")).unwrap().contains("has no flock"));
    assert_eq!(lab.files().len(), before + 1);

    let host = String::from_utf8(lab.run("uname -n")).unwrap();
    let holder = |process| format!("{} {process} 1\n", host.trim());
    lab.write("out.ndnseal-resume.lock", holder(std::process::id()));
    assert!(lab.fails(&mut lab.command(&line), 1).contains("another process is writing \"out\""));
    lab.write("out.ndnseal-resume.lock", holder(i32::MAX as u32));
    lab.run(&line);
    lab.run("cmp file out");
}

#[test]
#[ignore = "needs strace"]
fn links_that_cannot_be_made_fail_unless_they_may_be_missing() {
    let lab = Lab::with_key();
    lab.write("tree/a", "a");
    symlink("a", lab.path("tree/link")).unwrap();
    let _put = lab.serve("ndnseal put tree --name /lab/tree --key lab.key --listen @s");
    let calls = "?symlink,symlinkat,?link,linkat";
    let line = without(calls, "EPERM", &get("tree", "-o out --save-seal"));
    lab.refuses(&line, 1, "the link \"link\" cannot be made");
    let report = lab.json(&format!("{line} --allow-missing-links"));
    assert_eq!(report["links_omitted"], serde_json::json!(["link"]));
    assert!(lab.read("out/a") == b"a" && lab.read("out.seal") == lab.read("tree.seal"));
}

#[test]
#[ignore = "needs strace"]
fn output_arrives_without_rename_modes_or_fsync() {
    let (lab, _put) = serving();
    for (calls, errno) in [
        ("renameat2", "EINVAL"),
        ("?rename,?renameat,renameat2", "ENOSYS"),
        ("?chmod,fchmod,fchmodat", "EPERM"),
        ("fsync,syncfs", "EINVAL"),
    ] {
        for what in ["file", "tree"] {
            lab.run("rm -rf out out.seal");
            let before = lab.files().len();
            for _new_and_then_replaced in 0..2 {
                lab.run(&without(calls, errno, &get(what, "-o out --force --save-seal")));
                lab.run("ndnseal verify out --trust lab.cert");
            }
            assert_eq!(lab.files().len(), before + 2, "{calls}");
        }
    }
}
