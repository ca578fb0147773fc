//! Flags, exit codes and JSON fields. A tour of every command notes them as lines of text, and
//! `interface.txt` holds the lines of the release. Today's program may only add to them.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::Path;

use ndnseal_packet::{Data, Interest, Name};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::lab::{Lab, Process, eventually};
use crate::{json, new_program, noise, old_program, read, write, write_tree};

const RELEASED: &str = include_str!("interface.txt");

const COMMANDS: [&str; 18] = [
    "",
    "demo",
    "key",
    "key new",
    "cert",
    "cert issue",
    "sign",
    "verify",
    "put",
    "get",
    "ls",
    "forward",
    "status",
    "inspect",
    "bench",
    "bench signatures",
    "completions",
    "man",
];

/// Fields that scripts compare with a constant, so that their values are promised too. A leading
/// space limits one to the top of the report.
const KEYWORDS: [&str; 7] =
    [".type", ".kind", ".scheme", ".algorithm", " .verified", " .status", " .ready"];

const FROM: &str = "--trust lab.cert --connect @s";

#[test]
fn every_flag_exit_code_and_json_field_of_the_release_is_still_there() {
    let today = Tour::of(&new_program());
    let lost: Vec<_> = RELEASED.lines().filter(|&fact| !today.contains(fact)).collect();
    assert!(lost.is_empty(), "the release had:\n{}", lost.join("\n"));
}

#[test]
#[ignore = "needs the released program"]
fn the_record_is_what_the_release_does() {
    let found: String = Tour::of(&old_program()).into_iter().map(|fact| fact + "\n").collect();
    let path = concat!(env!("CARGO_TARGET_TMPDIR"), "/interface.txt");
    fs::write(path, &found).unwrap();
    assert!(found == RELEASED, "interface.txt differs from {path}");
}

struct Tour {
    lab: Lab,
    facts: BTreeSet<String>,
}

impl Tour {
    fn of(program: &Path) -> BTreeSet<String> {
        let mut tour = Self { lab: Lab::new(), facts: BTreeSet::new() };
        for suffix in ["", "-get", "-put"] {
            let target = program.with_file_name(format!("ndnseal{suffix}"));
            symlink(target, tour.lab.path(&format!("ndnseal{suffix}"))).unwrap();
        }
        for command in COMMANDS {
            tour.note_flags(&format!("ndnseal {command}"));
        }
        tour.note_flags("ndnseal-get");
        tour.note_flags("ndnseal-put");
        tour.keys();
        tour.seals();
        tour.transfers();
        tour.streams();
        tour.tools();
        tour.facts
    }

    fn keys(&mut self) {
        write(&self.lab, "pass", "secret\n");
        write(&self.lab, "wrong", "guess\n");
        self.run("key new", "key new /lab -o lab --alg ed25519");
        self.run("key new over a key", "key new /lab --out lab");
        self.run("key new of no algorithm", "key new /lab --out x --alg rsa");
        self.run("key new", "key new /lab --out stranger --alg ed25519 --valid-for 30d");
        self.run("key new issued", "key new /lab/ann --out ann --alg ml-kem-768 --issuer lab.key");
        let seed = "01".repeat(32);
        let options = format!("--alg ed25519 --seed {seed} --encrypt --passphrase-file pass");
        self.run("key new protected", &format!("key new /lab/bob --out bob {options}"));
        self.run("cert issue", "cert issue bob.cert --issuer lab.key -o issued.cert");
        self.run(
            "cert issue with a wrong passphrase",
            "cert issue bob.cert --issuer bob.key --out x.cert --passphrase-file wrong",
        );
        self.run("inspect key", "inspect lab.key");
        self.run("inspect protected key", "inspect bob.key");
        self.run("inspect certificate", "inspect issued.cert");
        self.run("inspect no file", "inspect absent");
    }

    fn seals(&mut self) {
        let key = "--key lab.key --version 7";
        write(&self.lab, "file", noise(1, 50_000));
        write(&self.lab, "secret", noise(2, 100));
        write_tree(&self.lab, "tree");
        self.run("sign", &format!("sign file --name /lab/file {key} --expires 30d"));
        self.run("sign directory", &format!("sign tree --name /lab/tree {key} --exclude *.tmp"));
        self.run("sign encrypted", &format!("sign secret --name /lab/secret {key} --to ann.cert"));
        for scheme in ["blake3-merkle", "sha256-merkle", "per-segment"] {
            let options = "--cert lab.cert --segment-size 4KiB --proof full --seal other";
            let sign = format!("sign file --name /lab/file {key} --scheme {scheme} {options}");
            self.run("sign with options", &sign);
        }
        self.run("sign no file", &format!("sign absent --name /lab/file {key}"));
        self.run("sign under another's name", &format!("sign file --name /other {key} --seal x"));
        self.run("sign with no key", "sign file");
        self.run("inspect seal", "inspect file.seal");
        self.run("inspect directory seal", "inspect tree.seal");

        self.run("verify", "verify file --trust lab.cert --name /lab/file");
        self.run("verify several", "verify tree secret.enc --trust lab.cert");
        self.run("verify untrusted", "verify file --trust stranger.cert");
        self.run("verify too early", "verify file --trust lab.cert --at 2001-01-01");
        self.run("verify another name", "verify file --trust lab.cert --name /lab/other");
        write(&self.lab, "damaged", noise(2, 50_000));
        self.run("verify damaged", "verify damaged --seal file.seal --trust lab.cert");
        write_tree(&self.lab, "changed");
        write(&self.lab, "changed/data/large", noise(2, 300_000));
        fs::rename(self.lab.path("changed/run"), self.lab.path("changed/walk")).unwrap();
        self.run("verify changed directory", "verify changed --seal tree.seal --trust lab.cert");
    }

    fn transfers(&mut self) {
        let limits = "--cache-size 1MiB --pit-size 1MiB --queue-size 8MiB --max-faces 64";
        let options = "--mtu 1200 --strategy /lab=multicast --trust lab.cert --log-level off";
        let forward = self.start("forward", &format!("forward --listen @s {limits} {options}"));
        let put = self.start("put", "put file tree secret.enc --connect @s");

        self.run("get", &format!("get /lab/file {FROM} -o copy --save-seal --window 8"));
        self.run("get over a file", &format!("get /lab/file {FROM} -o copy"));
        for order in ["sequential", "reverse", "random"] {
            self.run("get", &format!("get /lab/file/v=7 {FROM} -o copy -f --order {order}"));
        }
        self.run("get range", &format!("get /lab/file {FROM} --output range --range 10-20"));
        self.run("get reusing", &format!("get /lab/file {FROM} -o again --reuse copy"));
        self.run("get directory", &format!("get /lab/tree {FROM} -o part --only data"));
        self.run("get encrypted", &format!("get /lab/secret {FROM} -o plain --decrypt ann.key"));
        self.run("get too old", &format!("get /lab/file {FROM} -o x --min-version 8"));
        self.run("get untrusted", "get /lab/file --trust stranger.cert --connect @s -o x");
        self.run("get unpublished", &format!("get /lab/absent {FROM} -o x --timeout 1"));
        self.run(
            "get unconnected",
            "get /lab/file --trust lab.cert --connect @no -o x --timeout 1",
        );
        self.run("get with no anchor", "get /lab/file --connect @s");
        self.run("ls", &format!("ls /lab/tree {FROM}"));
        self.run("status", "status --connect @s");
        self.run("status unconnected", "status --connect @no");
        self.stop("put", put);

        let far = self.start("put", "put file --listen @far");
        let near = self.start("forward", "forward --listen @near --route /lab=@far,cost=3");
        json(&self.lab, "./ndnseal-get /lab/file --trust lab.cert --connect @near -o routed");
        self.stop("put", far);
        self.stop("forward", near);
        self.stop("forward", forward);
    }

    fn streams(&mut self) {
        write(&self.lab, "log", "line\n");
        let options = "--follow --end --checkpoint-interval 100ms --checkpoint-bytes 1MiB";
        let line = format!("put log --name /lab/log --key lab.key --listen @s {options}");
        let put = self.start("put stream", &line);
        for from in ["start", "latest"] {
            self.run(
                "get stream",
                &format!("get /lab/log {FROM} --follow --from {from} -o {from}"),
            );
        }
        self.stop("put stream", put);
        self.run("verify stream", "verify log --trust lab.cert");
        self.run("inspect stream seal", "inspect log.seal");
    }

    fn tools(&mut self) {
        let name: Name = "/lab/packet".parse().unwrap();
        write(&self.lab, "interest", Interest::builder(name).build().wire());
        let seal = ndnseal_transfer::Seal::open(&self.lab.path("file.seal")).unwrap();
        write(&self.lab, "data", Data::wire(seal.manifest().packet()));
        self.run("inspect Interest", "inspect interest");
        self.run("inspect Data", "inspect data");
        self.run("demo", "demo file");
        let workload = "--size 8K --segment-size 1K --fraction 50% --scheme blake3-merkle";
        self.run("bench", &format!("bench {workload} --algorithm ed25519 --proof full --time 1ms"));
        self.run("bench signatures", "bench signatures --alg ml-dsa-b-44 --size 32 --threads 1");
        self.run("man", "man pages");
        for shell in ["bash", "elvish", "fish", "powershell", "zsh"] {
            assert!(!self.lab.run(&format!("./ndnseal completions {shell}")).is_empty());
        }
        self.run("no command", "frobnicate");
    }

    /// Notes each option in the help: its names, and whether it takes a value.
    fn note_flags(&mut self, command: &str) {
        let help = String::from_utf8(self.lab.run(&format!("./{command} -h"))).unwrap();
        // Descriptions are indented further than any option.
        let options =
            help.lines().filter(|line| line.starts_with("  -") || line.starts_with("      --"));
        for line in options {
            let usage = line.trim_start().split("  ").next().unwrap();
            let (names, value) = match usage.split_once(" <") {
                Some((names, _)) => (names, " VALUE"),
                None => (usage, ""),
            };
            for name in names.split(", ") {
                self.facts.insert(format!("{}: flag {name}{value}", command.trim_end()));
            }
        }
    }

    fn run(&mut self, case: &str, arguments: &str) {
        let process = self.spawn("report", arguments);
        self.note_exit(case, process);
        self.note_report(case, "report");
    }

    /// Starts a server, and waits until it is ready.
    fn start(&mut self, case: &str, arguments: &str) -> Process {
        let mut process = self.spawn("ready", arguments);
        eventually("a server is ready", || {
            if process.0.try_wait().unwrap().is_some() {
                panic!("{arguments}: {}", String::from_utf8_lossy(&read(&self.lab, "messages")));
            }
            read(&self.lab, "ready").ends_with(b"\n").then_some(())
        });
        self.note_report(case, "ready");
        process
    }

    fn stop(&mut self, case: &str, server: Process) {
        kill_process(Pid::from_child(&server.0), Signal::TERM).unwrap();
        self.note_exit(&format!("{case} on SIGTERM"), server);
    }

    /// Runs the program with its JSON going to a new file called `report`.
    fn spawn(&self, report: &str, arguments: &str) -> Process {
        let _ = fs::remove_file(self.lab.path(report));
        let mut command = self.lab.command(&format!("./ndnseal {arguments} --json"));
        command.stdout(File::create(self.lab.path(report)).unwrap());
        command.stderr(File::create(self.lab.path("messages")).unwrap());
        self.lab.spawn(&mut command)
    }

    fn note_exit(&mut self, case: &str, mut process: Process) {
        let status = eventually("a process ends", || process.0.try_wait().unwrap());
        // A case is run in several ways, so one wrong exit must not hide behind a right one.
        let prefix = format!("{case}: exit ");
        let fact = format!("{prefix}{}", status.code().expect("no signal ends it"));
        let earlier = self.facts.iter().find(|known| known.starts_with(&prefix));
        assert!(earlier.is_none_or(|earlier| *earlier == fact), "{fact}, after {earlier:?}");
        self.facts.insert(fact);
    }

    fn note_report(&mut self, case: &str, report: &str) {
        for line in String::from_utf8(read(&self.lab, report)).unwrap().lines() {
            self.note_value(&format!("{case}: json "), &serde_json::from_str(line).unwrap());
        }
    }

    fn note_value(&mut self, path: &str, value: &Value) {
        let kind = match value {
            Value::Null => "null",
            Value::Bool(_) => "boolean",
            Value::Number(number) if number.is_f64() => "number",
            Value::Number(_) => "integer",
            Value::String(_) => "string",
            Value::Array(items) => {
                for item in items {
                    self.note_value(&format!("{path}[]"), item);
                }
                "array"
            }
            Value::Object(fields) => {
                for (key, field) in fields {
                    self.note_value(&format!("{path}.{key}"), field);
                }
                // Its fields say all that there is to say.
                return;
            }
        };
        let is_keyword = KEYWORDS.iter().any(|keyword| path.ends_with(keyword));
        let description = if is_keyword { value.to_string() } else { kind.into() };
        self.facts.insert(format!("{path} is {description}"));
    }
}
