//! What `sign`, `put` and `verify` refuse, warn of and put up with.

use std::os::unix::fs::symlink;
use std::process::Stdio;

use serde_json::json;

use super::*;

const SIGN: &str = "--name /lab/d --key lab.key";
const ANN: &str = "ndnseal key new /lab/ann --out ann --alg ml-kem-768 --issuer lab.key";
const REFUSED_KEY: &str = "holds the signing key";

/// Runs a command that must succeed, and gives its stderr.
fn warnings(lab: &Lab, line: &str) -> String {
    lab.fails(&mut lab.command(line), 0)
}

/// Starts a `put` whose stderr goes to the file `said`.
fn put(lab: &Lab, command: &mut Command) -> Process {
    command.stdout(File::create(lab.path("ready")).unwrap());
    let mut put = lab.spawn(command.stderr(File::create(lab.path("said")).unwrap()));
    eventually("put is ready", || {
        assert!(put.0.try_wait().unwrap().is_none(), "{}", said(lab));
        lab.read("ready").starts_with(b"ready").then_some(())
    });
    put
}

fn said(lab: &Lab) -> String {
    String::from_utf8(lab.read("said")).unwrap()
}

#[test]
fn the_signing_key_is_refused_in_every_guise() {
    let lab = Lab::with_key();
    lab.run(ANN);
    lab.write("d/public", "x");
    let key = String::from_utf8(lab.read("lab.key")).unwrap();
    let utf16 = key.encode_utf16().flat_map(u16::to_be_bytes).collect();
    let in_json = json!({"key": key}).to_string().into_bytes();
    let mut guises = vec![key.replace('\n', "\r\n").into_bytes(), utf16, in_json];
    let lines = |before: &str| key.lines().map(|it| format!("{before}{it}\n")).collect::<Vec<_>>();
    let notebook = serde_json::to_string_pretty(&json!({"source": lines("")})).unwrap();
    let twice = json!(json!(key.replace('\n', "\r\n")).to_string().replace('/', "\\/")).to_string();
    let logged = lines("2026-12-31T12:00:00Z INFO worker: ").concat();
    let texts = [notebook, twice, logged, lines("# ").concat(), key.replace('\n', " ")];
    guises.extend(texts.map(String::into_bytes));
    // Inside a larger file, on either side of a boundary between two reads.
    for before in [(256 << 10) - 20, (256 << 10) - 5, 256 << 10, 600_000] {
        guises.push([&noise(before), key.as_bytes(), &noise(100)].concat());
    }
    for guise in guises {
        lab.write("d/sub/copy", guise);
        lab.refuses(&format!("ndnseal sign d {SIGN}"), 2, "\"d/sub/copy\" holds the signing key");
        for how in ["", "--allow-private *", "--to ann.cert"] {
            lab.refuses(&format!("ndnseal sign d/sub/copy {SIGN} {how}"), 2, REFUSED_KEY);
        }
        let mut piped = lab.command(&format!("ndnseal put - {SIGN} --listen @s"));
        let message = lab.fails(piped.stdin(File::open(lab.path("d/sub/copy")).unwrap()), 2);
        assert!(message.contains(REFUSED_KEY), "{message}");
    }
    lab.run(&format!("ndnseal sign d {SIGN} --exclude copy"));

    lab.run("mkdir hard soft");
    lab.run("ln lab.key hard/innocent");
    symlink("../lab.key", lab.path("soft/innocent")).unwrap();
    for what in ["hard", "soft --dereference", "lab.key", "soft/innocent", "lab.key --follow"] {
        lab.refuses(&format!("ndnseal put {what} {SIGN} --listen @s"), 2, REFUSED_KEY);
    }
}

#[test]
fn the_signing_key_is_refused_under_its_passphrase_too() {
    let lab = Lab::new();
    lab.write("pass", "secret");
    lab.run("ndnseal key new /lab --out lab --passphrase-file pass");
    lab.write("d/backup", lab.read("lab.key"));
    let sign = "ndnseal sign d --name /lab/d --key lab --passphrase-file pass";
    lab.refuses(sign, 2, "\"d/backup\" holds the signing key");
}

#[test]
fn a_followed_file_stops_before_the_signing_key() {
    let lab = Lab::with_key();
    lab.write("log", "start\n");
    let line = format!("ndnseal put log --follow {SIGN} --listen @s --checkpoint-interval 10ms");
    let mut put = put(&lab, &mut lab.command(&line));
    let mut log = File::options().append(true).open(lab.path("log")).unwrap();
    std::io::Write::write_all(&mut log, &lab.read("lab.key")).unwrap();
    assert_eq!(put.status(), Some(2));
    assert!(said(&lab).contains(REFUSED_KEY));
    lab.write("log", "start\n");
    lab.run("ndnseal verify log --trust lab.cert --allow-unfinished");
}

/// The paths in the version of `/lab/d` that `d.seal` describes.
fn published(lab: &Lab) -> String {
    let _put = lab.serve("ndnseal put d --listen @s");
    lab.run(&format!("ndnseal get /lab/d {FROM} -o copy"));
    let found = String::from_utf8(lab.run("find copy -type f")).unwrap();
    fs::remove_dir_all(lab.path("copy")).unwrap();
    let mut paths = Vec::from_iter(found.lines().map(|line| &line["copy/".len()..]));
    paths.sort_unstable();
    paths.join(" ")
}

#[test]
fn one_refusal_names_every_private_or_unpublishable_path_with_its_remedy() {
    let lab = Lab::with_key();
    lab.write("d/manual", "A key starts with -----BEGIN PRIVATE KEY----- and is secret.\n");
    lab.write("d/lab.cert", lab.read("lab.cert"));
    lab.write("d/.env.example", "TOKEN=");
    let sign = format!("ndnseal sign d {SIGN}");
    assert_eq!(warnings(&lab, &sign), "");

    lab.run("ndnseal key new /other --out d/other");
    let digits = "QUJD".repeat(16);
    lab.write("d/id_rsa", format!("-----BEGIN OPENSSH PRIVATE KEY-----\n{digits}\n"));
    lab.write("d/.env", "TOKEN=made-up");
    lab.write("d/sub/.git/config", "made-up");
    for link in ["d/first", "d/second"] {
        symlink(lab.path("lab.cert"), lab.path(link)).unwrap();
    }
    for part in [
        r#""d/id_rsa", "d/other.key" hold private keys (give --exclude, or --allow-private"#,
        r#""d/.env", "d/sub/.git" usually hold secrets (give --exclude, or --allow-private"#,
        r#""d/first", "d/second" are links that may lead out of the directory (give --exclude or"#,
    ] {
        lab.refuses(&sign, 2, part);
        lab.refuses(&format!("ndnseal put d {SIGN} --listen @s"), 2, part);
    }
    lab.run(&format!(
        "{sign} --dereference --exclude .env --exclude other.* --allow-private d/id_rsa --allow-private .git"
    ));
    assert_eq!(published(&lab), ".env.example first id_rsa lab.cert manual second sub/.git/config");

    lab.refuses(&format!("ndnseal sign d/id_rsa {SIGN}"), 2, "holds a private key");
    lab.run(&format!("ndnseal sign d/id_rsa {SIGN} --allow-private id_rsa"));
}

#[test]
fn a_holder_of_secrets_is_refused_when_it_is_named_or_linked_to() {
    let lab = Lab::with_key();
    for file in ["p/.env", "p/.git/config", "p/.git/annex/objects/1", "d/page"] {
        lab.write(file, "made-up");
    }
    symlink("../p/.env", lab.path("d/settings")).unwrap();
    symlink("../p/.git/annex/objects/1", lab.path("d/annexed")).unwrap();
    for (what, refused) in [
        ("p/.env", "p/.env"),
        ("p/.git/config", "p/.git/config"),
        ("p/.git", "p/.git"),
        ("d --dereference", "d/settings"),
        ("d/settings", "d/settings"),
    ] {
        let sign = format!("ndnseal sign {what} {SIGN}");
        lab.refuses(&sign, 2, &format!(": \"{refused}\" usually holds secrets"));
        lab.run(&format!("{sign} --allow-private {refused}"));
    }
}

#[test]
fn a_file_with_the_name_of_a_seal_is_not_overwritten() {
    let lab = Lab::with_key();
    lab.write("wax", "x");
    lab.write("wax.seal", "a drawing of my own");
    lab.refuses(&format!("ndnseal sign wax {SIGN}"), 2, "is not a seal");
    assert_eq!(lab.read("wax.seal"), b"a drawing of my own");
}

#[test]
fn the_key_of_an_issuer_cannot_be_allowed() {
    let lab = Lab::with_key();
    lab.run("ndnseal key new /lab/d --out data --issuer lab.key");
    lab.write("d/archive", [noise(700_000), lab.read("lab.key")].concat());
    for path in ["d", "d/archive"] {
        let sign = format!("ndnseal sign {path} --name /lab/d --key data.key --allow-private *");
        lab.refuses(&sign, 2, "\"d/archive\" holds the signing key or an issuer's");
    }
}

#[test]
fn an_exclusion_is_read_as_the_shell_completes_it_or_refused() {
    let lab = Lab::with_key();
    for file in ["d/page", "d/drafts/plan", "d/old/drafts/note", "d/copy[1]", "elsewhere/f"] {
        lab.write(file, "x");
    }
    let absolute = lab.path("d/drafts").display().to_string();
    for pattern in ["d/drafts/", "./d/drafts", "elsewhere/../d/dra*", "/drafts", &absolute] {
        lab.run(&format!("ndnseal sign d {SIGN} --exclude {pattern} --exclude d/copy[1]"));
        assert_eq!(published(&lab), "old/drafts/note page", "{pattern}");
        assert!(!String::from_utf8_lossy(&lab.read("d.seal")).contains(&absolute));
        fs::remove_file(lab.path("d.seal")).unwrap();
    }
    for pattern in ["elsewhere/f", "../drafts", "draft/plan", "drafts//plan", "."] {
        lab.refuses(&format!("ndnseal sign d {SIGN} --exclude {pattern}"), 2, "cannot match");
    }
    lab.refuses(&format!("ndnseal sign d {SIGN} --exclude *"), 2, "leave no file");
}

#[test]
fn a_new_version_keeps_private_what_the_last_one_did() {
    let lab = Lab::with_key();
    lab.run(ANN);
    lab.write("d/page", "x");
    let sign = format!("ndnseal sign d {SIGN}");
    lab.run(&format!("{sign} --exclude private"));
    // The exclusion outlasts a version in which it has nothing to match.
    lab.run(&sign);
    lab.write("d/private/names", "x");
    lab.refuses(&sign, 2, "\"d/private\" was excluded from the last version");
    lab.run(&format!("{sign} --exclude d/private"));
    assert_eq!(published(&lab), "page");
    lab.run(&format!("{sign} --allow-private private"));
    lab.run(&sign);
    assert_eq!(published(&lab), "page private/names");

    for sign in [sign.clone(), format!("{sign} --seal other.seal")] {
        lab.run(&format!("{sign} --to ann.cert"));
        lab.refuses(&sign, 2, "was encrypted, and this one would be public");
        lab.run(&format!("{sign} --allow-unencrypted"));
        lab.run(&sign);
        fs::remove_file(lab.path("d.enc")).unwrap();
    }
}

#[test]
fn the_exclusions_of_an_encrypted_directory_are_remembered_by_its_publisher() {
    let lab = Lab::with_key();
    lab.run(ANN);
    lab.write("d/page", "x");
    lab.write("d/private/names", "x");
    let name: ndnseal_packet::Name = "/lab/d".parse().unwrap();
    let record =
        format!(".local/state/ndnseal/exclusions/{:.32}", blake3::hash(name.value()).to_hex());
    for command in ["sign d", "repo add d --repo r"] {
        let sign = format!("ndnseal {command} {SIGN} --to ann.cert");
        lab.run(&format!("{sign} --exclude private"));
        assert_eq!(lab.read(&record), b"\xa9\x07private");
        lab.refuses(&sign, 2, "\"d/private\" was excluded from the last version");
        lab.run(&format!("{sign} --allow-private private"));
        lab.run(&sign);
    }
}

#[test]
fn the_default_version_follows_the_last_seal_whatever_the_clock_says() {
    let lab = Lab::with_key();
    lab.write("f", "x");
    lab.run(&format!("ndnseal sign f {SIGN} --version 9000000000000"));
    assert_eq!(lab.json(&format!("ndnseal sign f {SIGN}"))["version"], 9_000_000_000_001_u64);
    assert_eq!(lab.json("ndnseal resign f --key lab.key")["version"], 9_000_000_000_002_u64);
}

#[test]
fn a_spool_that_holds_something_else_is_not_published() {
    let lab = Lab::with_key();
    lab.write("diary", "private");
    let put = format!("ndnseal put - --follow --spool diary {SIGN} --listen @s");
    lab.refuses(&put, 2, "choose another --spool");
}

#[test]
fn a_version_that_is_added_without_a_key_is_held_to_the_stored_one() {
    let lab = Lab::with_key();
    lab.run(ANN);
    lab.write("d/page", "x");
    lab.write("d/private/names", "x");
    for (stored, cause, allow) in [
        ("--exclude private", "\"d/private\" was excluded", "--allow-private private"),
        ("--to ann.cert", "would be public", "--allow-unencrypted"),
    ] {
        lab.run(&format!("ndnseal repo add d --repo r {SIGN} {stored}"));
        lab.run(&format!("ndnseal sign d {SIGN}"));
        lab.refuses("ndnseal repo add d --repo r", 2, cause);
        lab.run(&format!("ndnseal repo add d --repo r {allow}"));
    }

    // A stored version that cannot be read may have been encrypted.
    lab.run("find r/versions -type f -delete");
    lab.fails(&mut lab.command(&format!("ndnseal repo add d --repo r {SIGN}")), 3);
}

#[test]
fn resign_refuses_content_that_holds_the_new_key() {
    let lab = Lab::with_key();
    lab.run("ndnseal key new /lab --out new");
    lab.write("d/backup", [noise(600_000), lab.read("new.key")].concat());
    for path in ["d", "d/backup"] {
        lab.run(&format!("ndnseal sign {path} {SIGN} --allow-private backup"));
        lab.refuses(&format!("ndnseal resign {path} --key new.key"), 2, REFUSED_KEY);
    }
}

#[test]
fn a_repository_holds_a_new_version_to_the_last_one_too() {
    let lab = Lab::with_key();
    lab.run(ANN);
    lab.write("d/page", "x");
    lab.write("d/private/names", "x");
    let add = format!("ndnseal repo add d --repo r {SIGN}");
    lab.run(&format!("{add} --exclude private"));
    lab.refuses(&add, 2, "\"d/private\" was excluded from the last version");
    lab.run(&format!("{add} --exclude private --to ann.cert"));
    lab.refuses(&format!("{add} --exclude private"), 2, "this one would be public");
    lab.run(&format!("{add} --exclude private --allow-unencrypted"));

    // The seals beside the content count too, in a repository that has no version yet.
    let add = format!("ndnseal repo add d --repo other {SIGN}");
    for (option, cause) in [("--exclude private", "was excluded"), ("--to ann.cert", "be public")] {
        lab.run(&format!("ndnseal sign d {SIGN} --exclude d/private {option}"));
        assert!(lab.fails(&mut lab.command(&add), 2).contains(cause));
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_file_that_holds_more_than_it_states_is_refused() {
    let lab = Lab::with_key();
    lab.run("mkdir proc");
    symlink("/proc/version", lab.path("proc/version")).unwrap();
    for source in ["/proc/version", "proc --dereference"] {
        let sign = format!("ndnseal sign {source} {SIGN} --seal v.seal");
        lab.refuses(&sign, 2, "proc/version\" does not hold the size that it states");
    }
}

#[test]
fn a_recipient_needs_a_chain_to_the_signers_anchor_or_to_a_named_one() {
    let lab = Lab::with_key();
    lab.write("f", "x");
    lab.run("ndnseal key new /lab --out fake");
    lab.run("ndnseal key new /lab/ann --out impostor --alg ml-kem-768 --issuer fake.key");
    lab.run("ndnseal key new /lab/d --out data --issuer lab.key");
    lab.run("ndnseal key new /lab/staff --out staff --issuer lab.key");
    lab.run("ndnseal key new /lab/staff/ben --out ben --alg ml-kem-768 --issuer staff.key");
    let sign = "ndnseal sign f --name /lab/d --key data.key --to ben.cert";
    lab.refuses(&format!("{sign} --to impostor.cert"), 3, "give its anchor with --trust");
    lab.run(sign);
    for anchor in ["fake.cert", "impostor.cert"] {
        lab.run(&format!("{sign} --to impostor.cert --trust {anchor}"));
    }
}

#[test]
fn a_key_that_is_known_to_be_revoked_signs_and_serves_nothing() {
    let lab = Lab::with_key();
    lab.write("f", "x");
    lab.run("ndnseal key new /lab/d --out data --issuer lab.key");
    lab.run("ndnseal sign f --name /lab/d --key data.key");
    lab.run("ndnseal cert revoke data.cert --issuer lab.key --list list");
    let signing = "--name /lab/d --key data.key --revoked list";
    for command in ["sign f", "resign f", "put f --follow --seal log.seal --listen @s"] {
        let message = lab.fails(&mut lab.command(&format!("ndnseal {command} {signing}")), 3);
        assert!(message.contains("revoked"), "{message}");
    }
    lab.refuses("ndnseal put f --listen @s", 3, "revoked");
}

#[test]
fn signing_says_when_the_certificate_ends_soon_and_promises_nothing_beyond_it() {
    let lab = Lab::with_key();
    lab.write("f", "x");
    lab.write("g", "y");
    lab.run("ndnseal key new /lab/d --out data --issuer lab.key --valid-for 2d");
    let sign = "ndnseal sign f --name /lab/d --key data.key";
    lab.refuses(&format!("{sign} --expires 30d"), 2, "give an earlier --expires");
    assert!(warnings(&lab, sign).contains("consumers will refuse this publication after"));
    assert_eq!(warnings(&lab, &format!("{sign} --expires 1d")), "");
    let _put =
        put(&lab, &mut lab.command("ndnseal put f g --name /lab/d --key data.key --listen @s"));
    assert_eq!(said(&lab).lines().count(), 1);
}

#[test]
fn the_forwarder_inside_a_server_takes_no_registrations() {
    let lab = Lab::with_key();
    lab.write("f", "genuine");
    lab.write("g", "junk");
    lab.run("ndnseal key new /lab --out stranger");
    lab.run(&format!("ndnseal repo add f --repo r {SIGN}"));
    for server in ["serve r".into(), format!("put f {SIGN}")] {
        let (_server, ready) = lab.serve(&format!("ndnseal {server} --listen tcp://127.0.0.1:0"));
        let from = format!("--connect tcp://{}", lab::address(&ready, "tcp"));
        let intruder = format!("ndnseal put g --name /lab/d --key stranger.key {from}");
        assert!(lab.fails(&mut lab.command(&intruder), 4).contains("only its own program"));
        assert_eq!(
            lab.run(&format!("ndnseal get /lab/d --trust lab.cert {from} -o -")),
            b"genuine"
        );
    }
}

#[test]
fn a_seal_inside_its_folder_is_refused_the_first_time_unless_it_is_excluded() {
    let lab = Lab::with_key();
    lab.write("d/sub/f", "x");
    lab.write("outside/g", "y");
    symlink("d/sub", lab.path("alias")).unwrap();
    for seal in ["d/d.seal", "d/sub/../sub/s", "alias/s"] {
        lab.refuses(&format!("ndnseal sign d {SIGN} --seal {seal}"), 2, "inside the folder");
        assert!(!lab.path(seal).exists());
    }
    for _ in 0..2 {
        lab.run(&format!("ndnseal sign d {SIGN} --seal d/d.seal --exclude *.seal"));
        lab.run("ndnseal verify d --seal d/d.seal --trust lab.cert --allow-excluded");
    }
    symlink("../outside", lab.path("d/link")).unwrap();
    let through_link = format!("ndnseal sign d {SIGN} --dereference --seal outside/s");
    lab.refuses(&through_link, 2, "inside the folder");

    lab.write("log", "");
    let onto_itself = format!("ndnseal put log --follow {SIGN} --seal log --listen @s");
    lab.refuses(&onto_itself, 2, "would overwrite");
}

#[test]
fn two_paths_do_not_become_two_versions_of_one_name() {
    let lab = Lab::with_key();
    lab.write("a/x", "one");
    lab.write("b/x", "two");
    lab.refuses(&format!("ndnseal put a/x b/x {SIGN} --listen @s"), 2, "both be named /lab/d/x");
    assert!(!lab.path("a/x.seal").exists());
}

/// `/proc` takes no new file from anyone, root included.
#[test]
#[cfg(target_os = "linux")]
fn put_serves_from_where_no_seal_can_be_written_and_sign_points_to_the_option() {
    let lab = Lab::with_key();
    lab.write("f", "content");
    let reading = |line: &str| {
        let mut command = lab.command(&format!("ndnseal {line} /proc/self/fd/0 {SIGN}"));
        command.stdin(File::open(lab.path("f")).unwrap());
        command
    };
    let message = lab.fails(&mut reading("sign"), 1);
    assert!(message.contains("--seal"), "{message}");
    for scheme in ["blake3-merkle", "per-segment"] {
        let _put = put(&lab, &mut reading(&format!("put --scheme {scheme} --listen @{scheme}")));
        assert!(said(&lab).contains("the seal is kept in memory"));
        lab.run(&format!("ndnseal get /lab/d --trust lab.cert --connect @{scheme} -o -"));
    }
}

#[test]
fn dereference_publishes_what_links_point_to() {
    let lab = Lab::with_key();
    lab.write("blobs/1", noise(100_000));
    lab.write("blobs/more/2", "two");
    lab.run("mkdir snapshot");
    symlink("../blobs/1", lab.path("snapshot/model")).unwrap();
    symlink(lab.path("blobs/more"), lab.path("snapshot/folder")).unwrap();
    let sign = format!("ndnseal sign snapshot {SIGN} --dereference");
    lab.run(&sign);
    let _put = lab.serve("ndnseal put snapshot --listen @s");
    lab.run(&format!("ndnseal get /lab/d {FROM} -o copy --save-seal"));
    lab.run("diff -r snapshot copy");
    assert_eq!(lab.run("find copy -type l"), b"");
    lab.run("ndnseal verify snapshot copy --trust lab.cert");

    symlink("nowhere", lab.path("snapshot/dangling")).unwrap();
    lab.refuses(&sign, 2, "\"snapshot/dangling\" cannot be followed");
    symlink("../../snapshot", lab.path("blobs/more/back")).unwrap();
    lab.refuses(&format!("{sign} --exclude dangling"), 2, "\"snapshot/folder/back\" leads back");
    lab.write("blobs/1", vec![0; 100_000]);
    lab.refuses("ndnseal verify snapshot --trust lab.cert", 3, "does not match");
    assert_eq!(lab.read("stdout"), b"changed model\nextra dangling\nextra folder/back\n");
}

#[test]
fn a_link_stands_for_a_file_only_if_the_signer_followed_links() {
    let lab = Lab::with_key();
    lab.write("d/f", "same");
    lab.run(&format!("ndnseal sign d {SIGN}"));
    lab.run("mv d/f f");
    symlink("../f", lab.path("d/f")).unwrap();
    lab.refuses("ndnseal verify d --trust lab.cert", 3, "changed \"f\"");
}

#[test]
fn verify_tells_the_executable_bit_from_content_and_ignores_excluded_paths_only_if_asked() {
    let lab = Lab::with_key();
    lab.write("d/f", "x");
    lab.write("d/g", "y");
    lab.run(&format!("ndnseal sign d {SIGN} --exclude .git"));
    assert_eq!(lab.json("ndnseal verify d --trust lab.cert")["excluded"], json!([]));

    lab.write("d/.git/hooks/post-checkout", "added later");
    lab.refuses("ndnseal verify d --trust lab.cert", 3, "extra \".git\"");
    let verify = "ndnseal verify d --trust lab.cert --allow-excluded";
    assert_eq!(lab.json(verify)["excluded"], json!([".git/hooks/post-checkout"]));
    assert!(lab.run(verify).starts_with(b"excluded .git/hooks/post-checkout\n"));

    lab.run("chmod 777 d/f");
    lab.refuses(verify, 3, "(only the executable bit differs on \"f\")");
    assert_eq!(lab.read("stdout"), b"executable-bit f\n");
    lab.write("d/g", "z");
    lab.run("chmod 777 d/g");
    lab.refuses(&format!("{verify} --json"), 3, "changed \"g\"; only the executable bit");
    let report: Value = serde_json::from_slice(&lab.read("stdout")).unwrap();
    assert_eq!((&report["changed"], &report["executable"]), (&json!(["f", "g"]), &json!(["f"])));
}

#[test]
fn the_file_that_changed_in_a_served_directory_is_named() {
    let lab = Lab::with_key();
    for file in ["a", "b", "c"] {
        lab.write(&format!("d/{file}"), file.repeat(100));
    }
    let mut put = put(&lab, &mut lab.command(&format!("ndnseal put d {SIGN} --listen @s")));
    lab.write("d/b", "B".repeat(100));
    let mut get = lab.command(&format!("ndnseal get /lab/d {FROM} -o copy"));
    let get = lab.spawn(get.stderr(Stdio::null()));
    assert_eq!(put.status(), Some(1));
    drop(get);
    assert!(said(&lab).contains("\"d/b\" was edited"), "{}", said(&lab));
    lab.refuses("ndnseal put d --listen @t", 3, "changed \"b\"");
}

#[test]
fn put_serves_more_files_than_it_may_keep_open() {
    let lab = Lab::with_key();
    let files: Vec<_> = (0..300).map(|number| format!("d/{number}")).collect();
    for file in &files {
        lab.write(file, file);
    }
    let mut limited = lab.command("sh -c");
    limited.args([r#"ulimit -n 200 && exec "$@""#, "sh"]);
    let inner = lab.command(&format!("ndnseal put {} {SIGN} --listen @s", files.join(" ")));
    let _put = put(&lab, limited.arg(inner.get_program()).args(inner.get_args()));
    for file in ["d/0", "d/299"] {
        assert_eq!(lab.run(&format!("ndnseal get /lab/{file} {FROM} -o -")), file.as_bytes());
    }
}

#[test]
fn the_ciphertext_of_a_directory_is_a_file_to_those_without_a_key() {
    let lab = Lab::with_key();
    lab.run("ndnseal key new /lab/ann --out ann --alg ml-kem-768 --issuer lab.key");
    lab.write("d/a-telling-name", noise(20_000));
    let signed = lab.json(&format!("ndnseal sign d {SIGN} --to ann.cert"));
    assert_eq!((&signed["kind"], &signed["path"]), (&json!("directory"), &json!("d.enc")));
    for file in ["d.enc", "d.enc.seal"] {
        assert!(!lab.read(file).windows(7).any(|window| window == b"telling"));
    }
    lab.run("ndnseal verify d.enc --trust lab.cert");
    lab.serve("ndnseal put d.enc --listen @s");

    lab.write("mine", "x");
    lab.write("mine.enc", "my own file, which has a seal of its own");
    lab.run(&format!("ndnseal sign mine.enc {SIGN}"));
    lab.refuses(&format!("ndnseal sign mine {SIGN} --to ann.cert"), 2, "not ours to overwrite");
}
