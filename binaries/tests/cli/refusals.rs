//! Bad input: one clear sentence, the right exit status, and no file left behind.

use std::os::unix::net::UnixListener;
use std::process::Stdio;

use super::*;

#[test]
fn get_refuses_what_is_not_trusted_or_not_there() {
    let lab = Lab::new();
    lab.publish(20_000);
    lab.run("ndnseal key new /lab --out wrong");
    lab.run("ndnseal key new /elsewhere --out elsewhere");
    let _put = lab.serve("ndnseal put file --listen @s");
    for (rest, status, cause) in [
        ("/lab/file --trust wrong.cert --connect @s", 3, "is not trusted"),
        ("/lab/file --trust elsewhere.cert --connect @s", 3, "no trusted certificate covers"),
        ("/lab/file --trust lab.cert --connect @s --at 2999-01-01", 3, "expired"),
        ("/lab/file --trust lab.key --connect @s", 2, "a key where a certificate belongs"),
        ("/lab/file --trust none.cert --connect @s", 1, "none.cert"),
        ("/lab/file --trust lab.cert --connect @none", 4, "cannot connect"),
        ("/lab/file --trust lab.cert", 4, "/local"),
        ("/lab/other --trust lab.cert --connect @s", 4, "nobody serves /lab/other"),
        ("/lab/file --trust lab.cert --connect @s --only x", 2, "it is a file"),
        ("/lab/file --trust lab.cert --connect @s --range 0-1 --save-seal", 2, "covers the whole"),
        ("/lab/file --trust lab.cert --connect @s --follow", 2, "not a live stream"),
        ("/lab/file --trust lab.cert --connect @s --reuse none", 1, "none"),
    ] {
        lab.refuses(&format!("ndnseal get -o out {rest}"), status, cause);
    }
    lab.refuses(&format!("ndnseal get /lab/file {FROM} -o no/folder"), 1, "No such file");
}

#[test]
fn sign_refuses_what_nobody_would_accept() {
    let lab = Lab::new();
    lab.publish(100);
    lab.run("mkfifo fifo");
    for (rest, status, cause) in [
        ("file --name /other/f", 3, "not under that identity"),
        ("file --name /lab/KEY/x", 2, "KEY component"),
        ("file --name /lab/f --segment-size 16KiB", 2, "do not fit a packet"),
        ("file --name /lab/f --segment-size 8K --scheme PER-SEGMENT", 2, "choose 4096"),
        ("file --name /lab/f --seal file", 2, "would overwrite"),
        ("file --name /lab/f --seal lab.key", 2, "not a seal"),
        ("file --name /lab/f --expires 2001-01-01", 2, "in the past"),
        ("none --name /lab/f", 1, "No such file"),
        ("fifo --name /lab/f", 1, "not a regular file"),
    ] {
        lab.refuses(&format!("ndnseal sign --key lab.key {rest}"), status, cause);
    }
    lab.refuses(
        "ndnseal sign file --name /lab/f --key lab.cert",
        2,
        "a certificate where a private key belongs",
    );
}

#[test]
fn verify_and_put_refuse_the_wrong_seal_and_name_the_damage() {
    let lab = Lab::new();
    let mut content = lab.publish(100_000);
    lab.write("short.seal", &lab.read("file.seal")[..5000]);
    lab.write("other", vec![1; 100_000]);
    lab.run("ndnseal verify file --trust lab.cert --name /lab/file");
    lab.refuses(
        "ndnseal verify file --trust lab.cert --name /lab/file/v=2",
        3,
        "is for /lab/file/v=1",
    );
    for command in ["verify --trust lab.cert", "put --listen @s"] {
        lab.refuses(&format!("ndnseal {command} file --seal short.seal"), 3, "cut short");
        lab.refuses(&format!("ndnseal {command} file --seal lab.cert"), 3, "is not a seal");
        lab.refuses(
            &format!("ndnseal {command} other --seal file.seal"),
            3,
            "does not match its seal",
        );
        lab.refuses(&format!("ndnseal {command} other"), 1, "other.seal");
    }
    (content[0], content[20_000], content[30_000]) =
        (!content[0], !content[20_000], !content[30_000]);
    lab.write("file", &content[..99_000]);
    lab.refuses(
        "ndnseal verify file --trust lab.cert --json",
        3,
        "damaged bytes 0-8191, 16384-32767, 98304-99999",
    );
    let report: Value = serde_json::from_slice(&lab.read("stdout")).unwrap();
    assert_eq!(report["damaged"], serde_json::json!([[0, 8191], [16384, 32767], [98304, 99999]]));
}

#[test]
fn a_stale_socket_is_replaced_and_a_live_one_is_not() {
    let lab = Lab::new();
    lab.publish(100);
    drop(UnixListener::bind(lab.path("s")).unwrap());
    lab.refuses(&format!("ndnseal get /lab/file {FROM} -o out"), 4, "that a forwarder is running");
    let _put = lab.serve("ndnseal put file --listen @s");
    lab.refuses("ndnseal put file --listen @s", 1, "cannot listen");
    lab.fetch("@s");
}

#[test]
fn a_closed_pipe_and_a_full_device_are_named() {
    let lab = Lab::new();
    lab.publish(1 << 20);
    let _put = lab.serve("ndnseal put file --listen @s");
    for line in [format!("ndnseal get /lab/file {FROM} -o -"), "ndnseal inspect file.seal".into()] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = lab.command(&line).stdout(writer).stderr(Stdio::piped()).output().unwrap();
        assert!(
            output.status.code() == Some(1)
                && String::from_utf8_lossy(&output.stderr).contains("Broken pipe"),
            "{output:?}"
        );
    }
    #[cfg(target_os = "linux")]
    lab.refuses(&format!("ndnseal get /lab/file {FROM} -o /dev/full"), 1, "No space left");
}

#[test]
fn two_gets_to_one_path_do_not_meet() {
    let lab = Lab::new();
    lab.publish(100);
    let _put = lab.serve("ndnseal put file --listen @s");
    let first = File::create(lab.path("out.ndnseal-resume")).unwrap();
    first.lock().unwrap();
    lab.refuses(&format!("ndnseal get /lab/file {FROM} -o out"), 1, "another process is writing");
}

#[test]
fn listing_the_root_of_an_empty_forwarder_finds_nothing() {
    let lab = Lab::with_publishers("");
    let _forwarder = lab.serve("ndnseal forward --listen @f").0;
    let message = lab.fails(&mut lab.command("ndnseal ls / --trust lab.cert --connect @f"), 4);
    assert!(!message.contains("components"), "{message}");
}

#[test]
fn a_forwarder_refuses_a_mistyped_route() {
    let lab = Lab::new();
    for (route, cause) in [
        ("/a=unix://x.sock,/b=unix://y.sock", "several URIs"),
        ("/a=unix://x.sock,cots=10", "cannot follow"),
    ] {
        let mut forward = lab.command(&format!("ndnseal forward --listen @f --route {route}"));
        assert!(lab.fails(&mut forward, 2).contains(cause), "{route}");
    }
}
