//! What `sign`, `put` and `verify` refuse, warn of and put up with.

use std::os::unix::fs::symlink;
use std::process::Stdio;

use serde_json::json;

use super::*;

const SIGN: &str = "--name /lab/d --key lab.key";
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
    let key = String::from_utf8(lab.read("lab.key")).unwrap();
    let utf16 = key.encode_utf16().flat_map(u16::to_be_bytes).collect();
    let in_json = json!({"key": key}).to_string().into_bytes();
    let mut guises = vec![key.replace('\n', "\r\n").into_bytes(), utf16, in_json];
    // Inside a larger file, on either side of a boundary between two reads.
    for before in [(256 << 10) - 5, 256 << 10, 600_000] {
        guises.push([&noise(before), key.as_bytes(), &noise(100)].concat());
    }
    for guise in guises {
        lab.write("d/sub/copy", guise);
        lab.refuses(&format!("ndnseal sign d {SIGN}"), 2, "\"d/sub/copy\" holds the signing key");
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
    lab.run("ndnseal verify log --trust lab.cert");
}

#[test]
fn other_keys_an_emptied_folder_and_a_false_size_get_warnings() {
    let lab = Lab::with_key();
    lab.write("d/manual", "A key starts with -----BEGIN PRIVATE KEY----- and is secret.\n");
    lab.write("d/lab.cert", lab.read("lab.cert"));
    assert_eq!(warnings(&lab, &format!("ndnseal sign d {SIGN}")), "");

    lab.run("ndnseal key new /other --out d/other");
    let digits = "QUJD".repeat(16);
    lab.write("d/id_rsa", format!("-----BEGIN OPENSSH PRIVATE KEY-----\n{digits}\n"));
    let warned = warnings(&lab, &format!("ndnseal sign d {SIGN}"));
    assert!(warned.contains("d/other.key\" holds a private key"), "{warned}");
    assert!(warned.contains("d/id_rsa\" holds a private key"), "{warned}");
    assert_eq!(warned.lines().count(), 2);

    assert!(
        warnings(&lab, &format!("ndnseal sign d {SIGN} --exclude *")).contains("leave no file")
    );
    if cfg!(target_os = "linux") {
        lab.run("mkdir proc");
        symlink("/proc/version", lab.path("proc/version")).unwrap();
        for source in ["/proc/version", "proc --dereference"] {
            let warned = warnings(&lab, &format!("ndnseal sign {source} {SIGN} --seal v.seal"));
            assert!(warned.contains("states a size of 0 bytes and holds more"), "{warned}");
        }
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
        lab.run("ndnseal verify d --seal d/d.seal --trust lab.cert");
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
    let message = lab.fails(&mut lab.command(&format!("ndnseal sign /proc/version {SIGN}")), 1);
    assert!(message.contains("--seal"), "{message}");
    for scheme in ["blake3-merkle", "per-segment"] {
        let line = format!("ndnseal put /proc/version {SIGN} --scheme {scheme} --listen @{scheme}");
        let _put = put(&lab, &mut lab.command(&line));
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
    lab.refuses(&sign, 1, "\"snapshot/dangling\" cannot be followed");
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
fn verify_tells_the_executable_bit_from_content_and_names_what_exclusions_hide() {
    let lab = Lab::with_key();
    lab.write("d/f", "x");
    lab.write("d/g", "y");
    lab.run(&format!("ndnseal sign d {SIGN} --exclude .git"));
    assert_eq!(lab.json("ndnseal verify d --trust lab.cert")["excluded"], json!([]));

    lab.write("d/.git/hooks/post-checkout", "added later");
    let verify = "ndnseal verify d --trust lab.cert";
    assert_eq!(lab.json(verify)["excluded"], json!([".git/hooks/post-checkout"]));
    assert!(lab.run(verify).starts_with(b"excluded .git/hooks/post-checkout\n"));
    assert!(warnings(&lab, &format!("{verify} --quiet")).contains("exclusions hide 1 path"));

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
    let _get = lab.spawn(get.stderr(Stdio::null()));
    assert_eq!(put.status(), Some(1));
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
