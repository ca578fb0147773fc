//! Live streams.

use std::io::Write;
use std::process::Stdio;

use super::*;

const PUT: &str =
    "ndnseal put log --follow --name /lab/log --key lab.key --listen @s --checkpoint-interval 50ms";

impl Lab {
    fn append(&self, bytes: impl AsRef<[u8]>) {
        File::options()
            .append(true)
            .create(true)
            .open(self.path("log"))
            .unwrap()
            .write_all(bytes.as_ref())
            .unwrap();
    }

    fn follower(&self, rest: &str) -> Process {
        self.spawn(
            self.command(&format!("ndnseal get /lab/log {FROM} --follow -q {rest}"))
                .stderr(File::create(self.path("said")).unwrap()),
        )
    }

    fn catches_up(&self, output: &str) {
        eventually("the follower has all of the log", || {
            fs::read(self.path(output)).ok().filter(|seen| *seen == self.read("log"))
        });
    }
}

#[test]
fn a_follower_sees_appends_across_a_restart_and_stops_at_the_signed_end() {
    let lab = Lab::with_key();
    lab.append("first\n");
    let put = lab.serve(PUT);
    let mut follower = lab.follower("-o seen --timeout 100");
    for more in [b"second\n".to_vec(), noise(4096 - 13), noise(100_000)] {
        lab.catches_up("seen");
        lab.append(more);
    }
    lab.catches_up("seen");
    lab.refuses(&PUT.replace("@s", "@t"), 1, "another process");
    drop(put);
    lab.append("while the producer was down\n");
    let _put = lab.serve(&format!("{PUT} --end"));
    assert_eq!(follower.status(), Some(0));
    lab.catches_up("seen");

    let log = lab.read("log");
    assert_eq!(
        lab.json("ndnseal verify log --name /lab/log --trust lab.cert")["root"],
        blake3::hash(&log).to_string()
    );
    for (how, skipped) in [
        ("--follow", 0),
        ("--follow --from 0", 6),
        ("--follow --from 1", 13),
        ("--follow --from latest", log.len()),
        ("-o -", 0),
    ] {
        assert!(lab.run(&format!("ndnseal get /lab/log {FROM} {how}")) == log[skipped..], "{how}");
    }
}

#[test]
fn a_rewritten_history_stops_a_follower_before_any_of_it_is_written() {
    // Under the same version with as many checkpoints, with more, and under a new version.
    for rewrite in ["--version 1", "--version 1 --checkpoint-bytes 4", "--version 2"] {
        let lab = Lab::with_key();
        lab.append("true\n");
        let put = lab.serve(&format!("{PUT} --version 1"));
        let mut follower = lab.follower("-o seen --timeout 100");
        lab.catches_up("seen");
        drop(put);
        lab.write("log", "fake\nand more\n");
        lab.refuses(PUT, 3, "does not match its seal");
        fs::remove_file(lab.path("log.seal")).unwrap();
        let _put = lab.serve(&format!("{PUT} {rewrite}"));
        assert_eq!((follower.status(), lab.read("seen")), (Some(3), b"true\n".into()));
        assert!(String::from_utf8(lab.read("said")).unwrap().contains("history was rewritten"));
    }
}

#[test]
fn a_closed_pipe_is_a_signed_end_and_a_dead_producer_is_not() {
    for (completes, status) in [(true, 0), (false, 4)] {
        let lab = Lab::with_key();
        let mut put = lab.command(&PUT.replace("put log", "put - --spool log"));
        let mut put =
            lab.spawn(put.stdin(Stdio::piped()).stdout(File::create(lab.path("ready")).unwrap()));
        put.0.stdin.as_mut().unwrap().write_all(b"line\n").unwrap();
        eventually("put is ready", || {
            (lab.read("ready").starts_with(b"ready") && lab.read("log") == b"line\n").then_some(())
        });
        let mut follower = lab.follower("-o seen --timeout 3");
        lab.catches_up("seen");
        if completes {
            drop(put.0.stdin.take())
        } else {
            put.signal(Signal::INT)
        }
        assert_eq!(follower.status(), Some(status));
    }
}

#[test]
fn a_log_that_is_truncated_stops_its_producer() {
    let lab = Lab::with_key();
    lab.append("first\n");
    let (mut put, _) = lab.serve(PUT);
    lab.write("log", "");
    assert_eq!(put.status(), Some(1));
}

#[test]
fn a_stream_is_continued_only_from_its_own_history() {
    let lab = Lab::with_key();
    lab.run("ndnseal key new /lab --out stranger");
    let mut content = noise(2 << 20);
    lab.append(&content);
    drop(lab.serve(&PUT.replace("lab.key", "stranger.key")));
    let planted = lab.read("log.seal");
    lab.refuses(PUT, 3, "do not lead to this key's anchor");
    assert!(lab.read("log.seal") == planted);

    // One segment of 512 differs, which no sample would find.
    let adopt = format!("{PUT} --trust stranger.cert");
    content[5000] ^= 1;
    lab.write("log", &content);
    lab.refuses(&adopt, 3, "damaged bytes 4096-8191");
    content[5000] ^= 1;
    lab.write("log", &content);
    lab.serve(&adopt);
}

#[test]
fn a_stream_is_continued_under_a_renewed_or_another_key_of_the_same_anchor() {
    let lab = Lab::with_key();
    for key in ["first", "second"] {
        lab.run(&format!("ndnseal key new /lab/log --out {key} --issuer lab.key"));
    }
    let continue_with = |key: &str| {
        lab.append(key);
        let _put = lab.serve(&PUT.replace("lab.key", key));
        eventually("the new bytes are served", || {
            let fetched = lab.run(&format!("ndnseal get /lab/log {FROM} --allow-unfinished -o -"));
            (fetched == lab.read("log")).then_some(())
        });
    };
    for key in ["first.key", "second.key", "lab.key", "first.key"] {
        continue_with(key);
    }
    lab.run("ndnseal cert issue first.cert --issuer lab.key --valid-for 900d --out renewed.cert");
    continue_with("first.key --cert renewed.cert");
    lab.run("ndnseal verify log --trust lab.cert --name /lab/log --allow-unfinished");
}

#[test]
fn a_stream_is_not_signed_past_its_expiry_or_its_certificate() {
    let lab = Lab::with_key();
    lab.append("first\n");
    let message = lab.fails(&mut lab.command(&format!("{PUT} --expires 2s")), 3);
    assert!(message.contains("the stream expired at"), "{message}");
    lab.run("ndnseal key new /lab/log --out brief --issuer lab.key --valid-for 2s");
    let message = lab.fails(&mut lab.command(&PUT.replace("lab.key", "brief.key")), 3);
    assert!(message.contains("/lab/log/KEY/") && message.contains("expired at"), "{message}");
    // What an expired key signed in its time is still the stream's history.
    lab.serve(PUT);
}

#[test]
fn verify_says_whether_the_end_was_signed_and_can_require_it() {
    let lab = Lab::with_key();
    lab.append("first\n");
    drop(lab.serve(&format!("{PUT} --version 1")));
    let verify = "ndnseal verify log --trust lab.cert --name /lab/log/v=1";
    assert_eq!(lab.json(&format!("{verify} --allow-unfinished"))["ended"], false);
    lab.refuses(verify, 3, "--allow-unfinished");
    lab.refuses(&format!("{verify} --require-end"), 3, "not a signed end");
    lab.refuses(&verify.replace("v=1", "v=2"), 3, "not /lab/log/v=2");

    let _put = lab.serve(&format!("{PUT} --end"));
    assert_eq!(lab.follower("-o seen").status(), Some(0));
    assert_eq!(lab.json(&format!("{verify} --require-end"))["ended"], true);
}
