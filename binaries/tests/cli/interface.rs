//! A snapshot of the command line: every flag, and the exit code and JSON fields of a tour.
//!
//! After a deliberate change, rewrite `interface.txt` and review its diff:
//!
//!     NDNSEAL_UPDATE_SNAPSHOT=1 cargo test --workspace --test cli interface

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::symlink;

use ndnseal_packet::Interest;

use super::*;

const SNAPSHOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/interface.txt");

/// Each line is a label and the arguments to run. A last `&` starts a server, which runs to the end.
const TOUR: &str = "
key new: key new /lab -o lab --alg ed25519
key new, over a key: key new /lab --out lab
key new, of no algorithm: key new /lab --out x --alg rsa
key new, another: key new /lab --out stranger --alg ed25519 --valid-for 30d
key new, issued: key new /lab/ann --out ann --alg ml-kem-768 --issuer lab.key
key new, protected: key new /lab/bob --out bob --alg ed25519 --encrypt --passphrase-file pass
cert issue: cert issue bob.cert --identity /lab/bob --issuer lab.key -o issued.cert
cert issue, wrong passphrase: cert issue bob.cert --issuer bob.key -o x --passphrase-file secret
cert revoke: cert revoke issued.cert --issuer lab.key --list lab.list
sign: sign file --name /lab/file --key lab.key --version 7 --expires 30d
sign, directory: sign tree --name /lab/tree --key lab.key --exclude *.tmp
sign, encrypted: sign secret --name /lab/secret --key lab.key --to ann.cert
sign, no file: sign absent --name /lab/file --key lab.key
sign, another's name: sign file --name /other --key lab.key --seal x
sign, no key: sign file
verify: verify file --trust lab.cert --name /lab/file
verify, several: verify tree secret.enc --trust lab.cert
verify, untrusted: verify file --trust stranger.cert
verify, another name: verify file --trust lab.cert --name /lab/other
verify, damaged: verify secret --seal file.seal --trust lab.cert
verify, changed directory: verify tree/data --seal tree.seal --trust lab.cert
forward: forward --listen @s &
put: put file tree secret.enc --connect @s &
get: get /lab/file FROM -o copy --save-seal
get, over a file: get /lab/file FROM -o secret
get, range: get /lab/file FROM -o range --range 10-20
get, directory: get /lab/tree FROM -o part --only data
get, update: get /lab/tree FROM -o whole --update
get, encrypted: get /lab/secret FROM -o plain --decrypt ann.key
get, too old: get /lab/file FROM -o x --min-version 8
get, untrusted: get /lab/file --trust stranger.cert --connect @s -o x
get, unconnected: get /lab/file --trust lab.cert --connect @no -o x --timeout 1
get, no anchor: get /lab/file --connect @s
ls: ls /lab/tree FROM
status: status --connect @s
status, unconnected: status --connect @no
put, stream: put log --name /lab/log --key lab.key --listen @live --follow --end &
get, stream: get /lab/log --trust lab.cert --connect @live --follow -o followed
verify, stream: verify log --trust lab.cert
repo add: repo add file --repo origin --name /lab/stored --key lab.key
repo attest: repo attest --repo origin --key lab.key
repo list: repo list --repo origin
repo verify: repo verify --repo origin --trust lab.cert
repo prune: repo prune --repo origin --keep 1
repo reindex: repo reindex --repo origin
serve: serve origin --listen @served &
mirror: mirror /lab --repo mirror --trust lab.cert --connect @served
inspect, key: inspect lab.key
inspect, protected key: inspect bob.key
inspect, certificate: inspect issued.cert
inspect, seal: inspect file.seal
inspect, directory seal: inspect tree.seal
inspect, stream seal: inspect log.seal
inspect, list: inspect lab.list
inspect, Interest: inspect interest
inspect, no file: inspect absent
demo: demo file
bench: bench --size 8K --segment-size 1K --scheme blake3-merkle --alg ed25519 --rounds 2
bench signatures: bench signatures --alg ml-dsa-b-44 --size 32
man: man pages
no command: frobnicate";

/// Fields that scripts compare with a constant, so that the snapshot holds their values.
const KEYWORDS: [&str; 4] = [".type", ".kind", ".scheme", ".algorithm"];

/// For each label, a set of words.
type Facts = BTreeMap<String, BTreeSet<String>>;

#[test]
fn flags_exit_codes_and_json_fields_match_the_snapshot() {
    let lab = Lab::new();
    let mut facts = Facts::new();
    note_flags(&lab, "ndnseal", &mut facts);
    tour(&lab, &mut facts);

    if std::env::var_os("NDNSEAL_UPDATE_SNAPSHOT").is_some() {
        let line = |(label, words): (&String, &BTreeSet<String>)| {
            format!("{label}: {}\n", Vec::from_iter(words.clone()).join(" "))
        };
        fs::write(SNAPSHOT, facts.iter().map(line).collect::<String>()).unwrap();
    }
    let snapshot = fs::read_to_string(SNAPSHOT).unwrap();
    let lines = snapshot.lines().map(|line| line.split_once(": ").unwrap());
    let stored: BTreeSet<_> =
        lines.flat_map(|(label, words)| words.split(' ').map(move |word| (label, word))).collect();
    let found: BTreeSet<_> = facts
        .iter()
        .flat_map(|(label, words)| words.iter().map(move |word| (&**label, &**word)))
        .collect();
    let [lost, new] = [&stored - &found, &found - &stored];
    assert!(stored == found, "lost: {lost:?}\nnew: {new:?}\nif so meant, see {}", file!());
}

/// Notes the options in the help of `command`, with `=` if they take a value, and of its subcommands.
fn note_flags(lab: &Lab, command: &str, facts: &mut Facts) {
    let help = String::from_utf8(lab.run(&format!("{command} -h"))).unwrap();
    let mut heading = "";
    for line in help.lines() {
        let usage = line.trim_start().split("  ").next().unwrap();
        // Descriptions that wrap are indented further than any option or command.
        match line.len() - line.trim_start().len() {
            0 => heading = line,
            2 | 6 if usage.starts_with('-') => {
                let names = usage.split(['<', '[']).next().unwrap().trim_end();
                let value = if names == usage { "" } else { "=" };
                let flags = names.split(", ").map(|name| format!("{name}{value}"));
                facts.entry(command.into()).or_default().extend(flags);
            }
            2 if heading == "Commands:" && usage != "help" => {
                note_flags(lab, &format!("{command} {usage}"), facts);
            }
            _ => {}
        }
    }
}

fn tour(lab: &Lab, facts: &mut Facts) {
    for name in ["pass", "secret", "log", "tree/run", "tree/data/nothing"] {
        lab.write(name, name);
    }
    lab.write("file", noise(50_000));
    lab.write("interest", Interest::builder("/lab/packet".parse().unwrap()).build().wire());
    lab.run("chmod +x tree/run");
    symlink("run", lab.path("tree/link")).unwrap();

    let mut servers = Vec::new();
    for (number, step) in TOUR.trim().lines().enumerate() {
        let (label, arguments) = step.split_once(": ").unwrap();
        let line = format!("ndnseal {} --json", arguments.replace("FROM", FROM).replace('&', ""));
        let report = format!("report-{number}");
        let stdout = File::create(lab.path(&report)).unwrap();
        let mut process = lab.spawn(lab.command(&line).stdout(stdout));
        let words = facts.entry(label.into()).or_default();
        if arguments.ends_with('&') {
            eventually("a server is ready", || lab.read(&report).ends_with(b"\n").then_some(()));
            servers.push((label, process));
        } else {
            words.insert(format!("exit={}", process.status().unwrap()));
        }
        for line in String::from_utf8(lab.read(&report)).unwrap().lines() {
            note_fields("", &serde_json::from_str(line).unwrap(), words);
        }
    }
    for (label, mut server) in servers.into_iter().rev() {
        server.signal(Signal::TERM);
        facts.entry(label.into()).or_default().insert(format!("exit={}", server.status().unwrap()));
    }
}

/// Notes the path and the type of each value within `value`.
fn note_fields(path: &str, value: &Value, words: &mut BTreeSet<String>) {
    let kind = match value {
        Value::Object(fields) => {
            for (key, field) in fields {
                note_fields(&format!("{path}.{key}"), field, words);
            }
            return;
        }
        Value::Array(items) => {
            for item in items {
                note_fields(&format!("{path}[]"), item, words);
            }
            "array"
        }
        Value::String(word) if KEYWORDS.iter().any(|keyword| path.ends_with(keyword)) => word,
        Value::String(_) => "string",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::Bool(_) => "boolean",
        Value::Null => "null",
    };
    words.insert(format!("{path}={}", kind.replace(' ', "_")));
}
