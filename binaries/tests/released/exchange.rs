//! Every kind of publication, both ways between the release's program and today's.
//!
//! In each test `./ours` is one of the two and `./theirs` the other, and then they change places.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::symlink;
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::Stdio;
use std::thread;

use crate::lab::{Lab, Process, address, eventually};
use crate::{json, new_program, noise, old_program, read, write, write_tree};

const ALGORITHMS: [&str; 10] = [
    "ed25519",
    "ecdsa-p256",
    "ml-dsa-b-44",
    "ml-dsa-b-65",
    "ml-dsa-b-87",
    "ml-dsa-44",
    "ml-dsa-65",
    "ml-dsa-87",
    "slh-dsa-b-128s",
    "slh-dsa-b-128f",
];
const RECIPIENTS: [&str; 2] = ["ml-kem-768", "ml-kem-b-768"];

const LISTEN: &str = "--listen tcp://127.0.0.1:0 --listen udp://127.0.0.1:0 --listen";
const FROM: &str = "--trust lab.cert --connect @s";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Ours {
    Old,
    New,
}

/// Runs `test` twice, each time in a new folder with the key `lab.key`.
fn both_ways(test: impl Fn(&Lab, Ours)) {
    for ours in [Ours::Old, Ours::New] {
        println!("./ours is the {ours:?} program");
        let lab = Lab::new();
        let names = if ours == Ours::Old { ["ours", "theirs"] } else { ["theirs", "ours"] };
        symlink(old_program(), lab.path(names[0])).unwrap();
        symlink(new_program(), lab.path(names[1])).unwrap();
        lab.run("./ours key new /lab --out lab --alg ed25519");
        test(&lab, ours);
    }
}

/// Starts a server on the socket `@socket` and on TCP and UDP, and gives the three URIs.
fn listen(lab: &Lab, line: &str, socket: &str) -> (Process, [String; 3]) {
    let (server, ready) = lab.serve(&format!("{line} {LISTEN} @{socket}"));
    let uri = |scheme| format!("{scheme}://{}", address(&ready, scheme));
    (server, [format!("@{socket}"), uri("tcp"), uri("udp")])
}

/// Compares two files or folders: content, links and executable bits.
fn assert_same(lab: &Lab, original: &str, copy: &str) {
    lab.run(&format!("diff -r --no-dereference {original} {copy}"));
    let executables = |path| lab.run(&format!("find {path} -type f -perm -100 -printf %P\\n"));
    assert_eq!(executables(original), executables(copy));
}

/// One publication of each kind, signed by `./ours`.
struct Catalogue<'a> {
    lab: &'a Lab,
    /// The path and the name of each, apart from the encrypted one.
    publications: Vec<(String, String)>,
}

impl<'a> Catalogue<'a> {
    fn new(lab: &'a Lab) -> Self {
        let mut catalogue = Self { lab, publications: Vec::new() };
        catalogue.add_file("empty", 0, "--key lab.key");
        catalogue.add_file("expiring", 100, "--key lab.key --expires 30d");
        catalogue.add_file("per-segment", 100_000, "--key lab.key --scheme per-segment");
        for scheme in ["blake3-merkle", "sha256-merkle"] {
            let options = format!("--key lab.key --scheme {scheme}");
            catalogue.add_file(scheme, 2_000_001, &options);
            catalogue.add_file(
                &format!("{scheme}-full"),
                100_000,
                &format!("{options} --proof full"),
            );
        }
        // So long a name leaves no room in a segment for a proof, so the cap is all the leaves.
        write(lab, "paged", noise(0, 2_200_000));
        catalogue.add(
            "paged",
            &format!("/lab/{}", "x".repeat(240)),
            "--key lab.key --version 1 --segment-size 8K",
        );
        let pages = &json(lab, "./theirs inspect paged.seal")["cap_pages"];
        assert!(pages.as_u64() > Some(0), "{pages} pages");

        for algorithm in ALGORITHMS {
            let options = format!("--alg {algorithm} --issuer lab.key");
            lab.run(&format!("./ours key new /lab --out {algorithm} {options}"));
            catalogue.add_file(algorithm, 20_000, &format!("--key {algorithm}.key"));
        }
        lab.run("./ours key new /lab/a --out second --issuer ml-dsa-b-87.key");
        lab.run("./ours key new /lab/a/b --out third --issuer second.key");
        write(lab, "chained", noise(0, 20_000));
        catalogue.add("chained", "/lab/a/b/chained", "--key third.key");

        write_tree(lab, "tree");
        write(lab, "tree/data/left-out.tmp", "x");
        catalogue.add("tree", "/lab/tree", "--key lab.key --exclude *.tmp");
        lab.run("./theirs verify tree --trust lab.cert");
        fs::remove_file(lab.path("tree/data/left-out.tmp")).unwrap();

        write(lab, "secret", noise(0, 100_000));
        let mut sign = "./ours sign secret --name /lab/secret --key lab.key".to_owned();
        for algorithm in RECIPIENTS {
            lab.run(&format!(
                "./theirs key new /lab/r --out {algorithm} --alg {algorithm} --issuer lab.key"
            ));
            sign += &format!(" --to {algorithm}.cert");
        }
        lab.run(&sign);
        catalogue
    }

    fn add_file(&mut self, path: &str, len: usize, options: &str) {
        write(self.lab, path, noise(self.publications.len() as u64, len));
        self.add(path, &format!("/lab/{path}"), options);
    }

    fn add(&mut self, path: &str, name: &str, options: &str) {
        self.lab.run(&format!("./ours sign {path} --name {name} {options}"));
        self.publications.push((path.into(), name.into()));
    }

    /// All that there is to serve or verify, as arguments.
    fn arguments(&self) -> String {
        let paths: Vec<_> = self.publications.iter().map(|(path, _)| path.as_str()).collect();
        paths.join(" ") + " secret.enc"
    }

    fn fetch_all(&self, program: &str, uri: &str) {
        let fetch = |path: &str, name: &str, options: &str| {
            let from = format!("--trust lab.cert --connect {uri}");
            self.lab.run(&format!("{program} get {name} {from} -o copy {options}"));
            assert_same(self.lab, path, "copy");
            self.lab.run("rm -r copy");
        };
        for (path, name) in &self.publications {
            fetch(path, name, "");
        }
        for algorithm in RECIPIENTS {
            fetch("secret", "/lab/secret", &format!("--decrypt {algorithm}.key"));
        }
    }
}

#[test]
#[ignore = "needs the released program"]
fn every_kind_crosses_each_transport_and_each_seal_is_verified_and_served() {
    both_ways(|lab, _| {
        let catalogue = Catalogue::new(lab);
        let paths = catalogue.arguments();
        let (_put, uris) = listen(lab, &format!("./ours put {paths}"), "s");
        for uri in uris {
            catalogue.fetch_all("./theirs", &uri);
        }
        lab.run(&format!("./theirs verify {paths} --trust lab.cert"));
        let _put = lab.serve(&format!("./theirs put {paths} --listen @t"));
        catalogue.fetch_all("./ours", "@t");
    });
}

#[test]
#[ignore = "needs the released program"]
fn every_kind_crosses_the_other_forwarder_and_one_of_each_in_a_row() {
    both_ways(|lab, _| {
        let catalogue = Catalogue::new(lab);
        // With no cache, every fetch goes all the way.
        let (_far, uris) = listen(lab, "./theirs forward --cache-size 0", "far");
        let _put = lab.serve(&format!("./ours put {} --connect @far", catalogue.arguments()));
        for (number, uri) in uris.iter().enumerate() {
            catalogue.fetch_all("./ours", uri);
            let options = format!("--route /lab={uri} --trust lab.cert --listen @near{number}");
            let _near = lab.serve(&format!("./ours forward {options}"));
            catalogue.fetch_all("./theirs", &format!("@near{number}"));
        }
        let status = json(lab, "./ours status --connect @far");
        assert!(status["routes"].to_string().contains("/lab/tree"), "{status}");
    });
}

#[test]
#[ignore = "needs the released program"]
fn parts_are_fetched_and_older_copies_reused() {
    both_ways(|lab, _| {
        let mut content = noise(1, 1 << 20);
        write(lab, "older", &content);
        content[500_000] ^= 1;
        write(lab, "file", &content);
        write_tree(lab, "tree");
        let _put = lab.serve("./ours put file tree --name /lab --key lab.key --listen @s");

        let range = lab.run(&format!("./theirs get /lab/file {FROM} --range 9000-70000 -o -"));
        assert!(range == content[9000..=70_000]);
        let report = json(lab, &format!("./theirs get /lab/file {FROM} -o copy --reuse older"));
        assert_same(lab, "file", "copy");
        assert!(report["segments_reused"].as_u64() > Some(120), "{report}");

        lab.run(&format!("./theirs get /lab/tree {FROM} --only data -o part"));
        assert_same(lab, "tree/data", "part/data");
        assert!(!lab.path("part/run").exists());
        let report = json(lab, &format!("./theirs get /lab/tree {FROM} -o whole --reuse part"));
        assert_same(lab, "tree", "whole");
        assert!(report["segments_reused"].as_u64() > Some(30), "{report}");
        let listing = json(lab, &format!("./theirs ls /lab/tree {FROM}"));
        assert!(listing["entries"].to_string().contains("data/nothing"), "{listing}");
    });
}

#[test]
#[ignore = "needs the released program"]
fn a_seal_saved_by_one_is_served_by_the_other() {
    both_ways(|lab, _| {
        write(lab, "file", noise(1, 100_000));
        write_tree(lab, "tree");
        for scheme in ["blake3-merkle", "sha256-merkle", "per-segment"] {
            for path in ["file", "tree"] {
                let sign = format!("--name /lab/it --key lab.key --scheme {scheme}");
                let origin = lab.serve(&format!("./ours put {path} {sign} --listen @s"));
                lab.run(&format!("./theirs get /lab/it {FROM} -o mirror --save-seal"));
                drop(origin);
                let _mirror = lab.serve("./ours put mirror --listen @s");
                lab.run(&format!("./theirs get /lab/it {FROM} -o copy"));
                assert_same(lab, path, "copy");
                lab.run("rm -r mirror mirror.seal copy");
            }
        }
    });
}

#[test]
#[ignore = "needs the released program"]
fn a_stream_is_followed_by_both_and_continued_by_the_other() {
    both_ways(|lab, _| {
        let put = "put log --follow --name /lab/log --key lab.key --checkpoint-interval 50ms";
        write(lab, "log", "first\n");
        let producer = lab.serve(&format!("./ours {put} --listen @s"));
        let followers = ["ours", "theirs"].map(|program| {
            let get = format!("get /lab/log {FROM} --follow -q --timeout 100 -o {program}.seen");
            lab.spawn(&mut lab.command(&format!("./{program} {get}")))
        });
        let append = |len| {
            let mut log = File::options().append(true).open(lab.path("log")).unwrap();
            log.write_all(&noise(len as u64, len)).unwrap();
        };
        let catch_up = || {
            for seen in ["ours.seen", "theirs.seen"] {
                eventually("a follower has all of the log", || {
                    fs::read(lab.path(seen)).ok().filter(|seen| *seen == read(lab, "log"))
                });
            }
        };
        for len in [10, 8192, 100_000] {
            append(len);
            catch_up();
        }
        drop(producer);
        append(30_000);
        let producer = lab.serve(&format!("./theirs {put} --listen @s"));
        catch_up();
        drop(producer);
        append(5);
        let (_producer, uris) = listen(lab, &format!("./ours {put} --end"), "s");
        for mut follower in followers {
            assert!(follower.succeeds());
        }
        catch_up();
        for uri in uris {
            let get = format!("./theirs get /lab/log --trust lab.cert --connect {uri} --follow");
            assert!(lab.run(&get) == read(lab, "log"));
        }
        lab.run("./theirs verify log --trust lab.cert");
    });
}

#[test]
#[ignore = "needs the released program"]
fn a_download_that_one_began_is_finished_by_the_other() {
    both_ways(|lab, ours| {
        write(lab, "file", noise(1, 8 << 20));
        write_tree(lab, "tree");
        write(lab, "tree/more", noise(2, 8 << 20));
        let _put = lab.serve("./theirs put file tree --name /lab --key lab.key --listen @s");
        for path in ["file", "tree"] {
            relay_only(lab, "cut", 4 << 20);
            let get = format!("get /lab/{path} --trust lab.cert -o {path}.copy");
            let mut first = lab.command(&format!("./ours {get} --connect @cut --timeout 3"));
            first.stderr(Stdio::null());
            assert!(!lab.spawn(&mut first).succeeds());
            let report = json(lab, &format!("./theirs {get} --connect @s"));
            assert_same(lab, path, &format!("{path}.copy"));
            // The release need not understand what a later program leaves.
            if ours == Ours::Old {
                assert!(report["segments_resumed"].as_u64() > Some(100), "{report}");
            }
        }
    });
}

/// Joins one client of `@socket` to `@s`, and lets only `limit` bytes come back.
fn relay_only(lab: &Lab, socket: &str, limit: u64) {
    let _ = fs::remove_file(lab.path(socket));
    let listener = UnixListener::bind(lab.path(socket)).unwrap();
    let server = UnixStream::connect(lab.path("s")).unwrap();
    thread::spawn(move || {
        let (client, _) = listener.accept().unwrap();
        thread::scope(|scope| {
            scope.spawn(|| io::copy(&mut &client, &mut &server));
            let _ = io::copy(&mut (&server).take(limit), &mut &client);
        });
    });
}

#[test]
#[ignore = "needs the released program"]
fn keys_and_certificates_of_one_are_used_by_the_other() {
    both_ways(|lab, _| {
        write(lab, "file", noise(1, 100));
        write(lab, "pass", "correct horse\n");
        let sign_and_verify = |key: &str, options: &str| {
            lab.run(&format!("./theirs sign file --name /lab/ann/file --key {key}.key {options}"));
            lab.run("./ours verify file --trust lab.cert");
        };
        for algorithm in ALGORITHMS {
            lab.run(&format!("./ours key new /lab/ann --out {algorithm} --alg {algorithm}"));
            lab.run(&format!("./theirs cert issue {algorithm}.cert --issuer lab.key -o issued"));
            sign_and_verify(algorithm, "--cert issued");
            fs::remove_file(lab.path("issued")).unwrap();
        }
        lab.run("./ours key new /lab/ann --out locked --issuer lab.key --passphrase-file pass");
        sign_and_verify("locked", "--passphrase-file pass");

        for algorithm in RECIPIENTS {
            lab.run(&format!(
                "./ours key new /lab/r --out {algorithm} --alg {algorithm} --issuer lab.key"
            ));
            let sign = format!("--name /lab/file --key lab.key --to {algorithm}.cert");
            let _put = lab.serve(&format!("./theirs put file {sign} --listen @s"));
            let get = format!("./theirs get /lab/file {FROM} --decrypt {algorithm}.key -o -");
            assert_eq!(lab.run(&get), read(lab, "file"));
        }
    });
}
