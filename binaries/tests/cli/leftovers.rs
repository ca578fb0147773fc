//! What an interrupted download leaves is used, and never believed.

use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

use super::*;

impl Lab {
    /// Runs `get` until the segment that holds byte `at` of `source` stops the producer of `put`.
    pub(super) fn interrupt(&self, put: &str, source: &str, at: usize, get: &str) {
        let intact = self.read(source);
        let _put = self.serve(put);
        let mut damaged = intact.clone();
        damaged[at] ^= 1;
        // With its time kept, the edit is found only when the segment is asked for.
        let modified = self.path(source).metadata().unwrap().modified().unwrap();
        let mut file = File::options().write(true).open(self.path(source)).unwrap();
        std::io::Write::write_all(&mut file, &damaged).unwrap();
        file.set_modified(modified).unwrap();
        self.fails(&mut self.command(&format!("{get} --timeout 1 --window 4")), 4);
        self.write(source, intact);
    }

    pub(super) fn mode(&self, name: &str) -> u32 {
        self.path(name).metadata().unwrap().mode() & 0o7777
    }

    pub(super) fn set_mode(&self, name: &str, mode: u32) {
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(mode)).unwrap();
    }
}

const PUT_TREE: &str = "ndnseal put tree --listen @s";

/// A signed directory of three files of 40 segments, and `out.ndnseal-part` with the first.
fn interrupted_tree() -> (Lab, String) {
    let lab = Lab::with_key();
    for (name, fill) in [("a", 1), ("b", 2), ("c", 3)] {
        lab.write(&format!("tree/{name}"), vec![fill; 40 * 8192]);
    }
    lab.run("ndnseal sign tree --name /lab/t --key lab.key");
    let get = format!("ndnseal get /lab/t {FROM} -o out");
    lab.interrupt(PUT_TREE, "tree/b", 10 * 8192, &get);
    (lab, get)
}

#[test]
fn files_of_a_part_that_are_linked_together_or_to_the_outside_are_not_written_through() {
    let (lab, get) = interrupted_tree();
    lab.write("outside", "mine");
    lab.run("ln -f out.ndnseal-part/a out.ndnseal-part/b");
    lab.run("ln -f outside out.ndnseal-part/c");
    let _put = lab.serve(PUT_TREE);
    lab.run(&get);
    lab.run("diff -r tree out");
    assert_eq!(lab.read("outside"), b"mine");
}

#[test]
fn a_planted_mode_does_not_reach_a_folder() {
    let (lab, get) = interrupted_tree();
    lab.set_mode("out.ndnseal-part/a", 0o2666);
    lab.set_mode("out.ndnseal-part", 0o1777);
    let _put = lab.serve(PUT_TREE);
    lab.run(&get);
    assert_eq!((lab.mode("out"), lab.mode("out/a")), (lab.mode("tree"), lab.mode("tree/a")));
}

#[test]
fn work_is_kept_where_every_file_looks_world_writable() {
    let (lab, get) = interrupted_tree();
    lab.run("chmod -R 777 out.ndnseal-part");
    let _put = lab.serve(PUT_TREE);
    assert!(lab.json(&get)["segments_resumed"].as_u64() >= Some(40));
    lab.run("diff -r tree out");
}

#[test]
fn a_part_or_resume_file_that_is_a_link_overwrites_nothing() {
    let lab = Lab::new();
    let content = lab.publish(100 * 8192);
    let get = format!("ndnseal get /lab/file {FROM} -o out --force");
    for side_file in ["out.ndnseal-part", "out.ndnseal-resume"] {
        for link in [fs::hard_link, symlink] {
            lab.interrupt("ndnseal put file --listen @s", "file", 51 * 8192, &get);
            lab.write("outside", "mine");
            fs::remove_file(lab.path(side_file)).unwrap();
            link(lab.path("outside"), lab.path(side_file)).unwrap();
            let _put = lab.serve("ndnseal put file --listen @s");
            lab.run(&get);
            assert!(lab.read("out") == content && lab.read("outside") == b"mine", "{side_file}");
        }
    }
}

#[test]
fn decrypted_output_is_private_whatever_was_there() {
    let lab = Lab::with_key();
    lab.write("file", noise(100 * 8176));
    lab.run("ndnseal key new /lab/ann --out ann --alg ml-kem-768 --issuer lab.key");
    lab.run("ndnseal sign file --name /lab/f --key lab.key --to ann.cert");
    let get = format!("ndnseal get /lab/f {FROM} --decrypt ann.key -o out --force");
    lab.interrupt("ndnseal put file.enc --listen @s", "file.enc", 51 * 8192, &get);
    assert_eq!(lab.mode("out.ndnseal-part"), 0o600);

    lab.set_mode("out.ndnseal-part", 0o4777);
    let watched = File::open(lab.path("out.ndnseal-part")).unwrap();
    let _put = lab.serve("ndnseal put file.enc --listen @s");
    assert!(lab.json(&get)["segments_resumed"].as_u64() > Some(40));
    assert!(lab.read("out") == lab.read("file") && lab.mode("out") == 0o600);
    assert!(watched.metadata().unwrap().len() < 60 * 8176);

    lab.set_mode("out", 0o664);
    lab.run(&get);
    assert_eq!(lab.mode("out"), 0o600);
}

#[test]
fn the_same_bytes_signed_again_are_not_fetched_again() {
    let lab = Lab::with_key();
    lab.write("file", noise(300 * 8192));
    lab.run("ndnseal key new /lab/ann --out ann --alg ml-kem-768 --issuer lab.key");
    for (signing, source, fetching) in [
        ("", "file", ""),
        ("--proof full --scheme sha256-merkle", "file", ""),
        ("--to ann.cert", "file.enc", "--decrypt ann.key"),
    ] {
        let sign = format!("ndnseal sign file --name /lab/f --key lab.key {signing}");
        let put = format!("ndnseal put {source} --listen @s");
        let get = format!("ndnseal get /lab/f {FROM} -o out --force {fetching}");
        lab.run(&sign);
        lab.interrupt(&put, source, 201 * 8192, &get);
        let left = lab.read("out.ndnseal-part").len() as u64 / 8192;
        lab.run(&sign);
        let _put = lab.serve(&put);
        let report = lab.json(&get);
        assert!(left > 190 && report["segments_resumed"].as_u64() >= Some(left - 4), "{report}");
        assert!(report["segments_fetched"].as_u64() <= Some(305 - left), "{report}");
        assert!(lab.read("out") == lab.read("file"));
    }
}

#[test]
fn a_new_version_of_a_directory_keeps_what_is_still_right() {
    let (lab, get) = interrupted_tree();
    lab.write("tree/b", vec![9; 5000]);
    lab.write("tree/0", "moves all that follows");
    let _put = lab.serve("ndnseal put tree --name /lab/t --key lab.key --listen @s");
    assert_eq!(lab.json(&get)["segments_resumed"], 39);
    lab.run("diff -r tree out");
}
