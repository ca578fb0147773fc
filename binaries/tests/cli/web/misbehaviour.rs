//! Servers and caches that are busy, careless or wrong.

use std::collections::HashSet;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use flate2::Compression;
use flate2::write::GzEncoder;

use super::*;
use crate::repositories::flip;

#[test]
fn redirects_are_followed_but_not_for_ever() {
    let (lab, server) = served(300_000);
    let other = Server::start(&lab);
    let elsewhere = other.url("r");
    server.behave(move |request, reply| {
        let location = match request.path.strip_prefix("/old") {
            Some(file) => format!("/moved{file}"),
            None => request.path.replace("/moved", &elsewhere),
        };
        *reply = Reply::of([301, 302, 307, 308][request.number % 4]).with("Location", location);
    });
    lab.copies(&get_from(&server.url("old")));
    assert!(other.take_log().iter().all(|request| request.range().is_some()));

    server.behave(|_, reply| *reply = Reply::of(302).with("Location", "index"));
    lab.refuses(&get_from(&server.url("r")), 4, "is redirected more than 10 times");
}

#[test]
fn retry_after_is_obeyed_or_named() {
    let (lab, server) = served(100_000);
    let get = get_from(&server.url("r"));
    static ASKED: Mutex<Vec<Instant>> = Mutex::new(Vec::new());
    server.behave(|request, reply| {
        let mut asked = ASKED.lock().unwrap();
        if request.number == 0 {
            *reply = Reply::of(429).with("Retry-After", 1);
        } else if request.is_for_content() && asked.len() == 2 {
            let reply_at = Reply::of(503).with("Date", "Sun, 06 Nov 1994 08:49:37 GMT");
            *reply = reply_at.with("Retry-After", "Sun, 06 Nov 1994 08:49:38 GMT");
        }
        if request.is_for_content() || asked.len() < 2 {
            asked.push(Instant::now());
        }
    });
    lab.copies(&get);
    let asked = ASKED.lock().unwrap();
    for refused in [0, 2] {
        assert!(asked[refused + 1] - asked[refused] >= Duration::from_secs(1));
    }

    server.behave(|_, reply| *reply = Reply::of(429).with("Retry-After", 600));
    lab.refuses(&format!("{get} --timeout 2"), 4, "status 429, and asks for a wait of 600s");
    assert_eq!(server.take_log().len(), 1);
}

#[test]
fn a_spent_rate_limit_is_waited_for_or_named() {
    let (lab, server) = served(1000);
    let get = get_from(&server.url("r"));
    static ASKED: Mutex<Vec<Instant>> = Mutex::new(Vec::new());
    server.behave(|request, reply| {
        ASKED.lock().unwrap().push(Instant::now());
        if request.number == 0 {
            reply.headers.push(("RateLimit", r#""files";r=0;t=1"#.into()));
        }
    });
    lab.copies(&get);
    let asked = ASKED.lock().unwrap().clone();
    assert!(asked[1] - asked[0] >= Duration::from_secs(1));

    server.behave(|_, reply| *reply = Reply::of(429).with("RateLimit", r#""files";r=0;t=300"#));
    lab.refuses(&format!("{get} --timeout 2"), 4, "asks for a wait of 300s");
    assert_eq!(server.take_log().len(), 1);
}

#[test]
fn a_busy_server_sends_nothing_twice() {
    let (lab, server) = served(6 << 20);
    server.behave(|request, reply| {
        if request.number % 2 == 1 {
            *reply = Reply::of([429, 500, 522, 530][request.number / 2 % 4]);
        }
    });
    lab.copies(&get_from(&server.url("r")));
    let mut sent = server.take_log();
    sent.retain(|request| request.number % 2 == 0 && request.is_for_content());
    let ranges: HashSet<_> = sent.iter().map(|it| (&it.path, it.range())).collect();
    assert!(sent.len() > 1 && ranges.len() == sent.len(), "{sent:#?}");
}

#[test]
fn a_listing_that_takes_longer_than_the_timeout_is_waited_for_while_it_comes() {
    let lab = Lab::with_key();
    for name in noise(64 * 1500).chunks(64) {
        lab.write(&format!("d/{}", hex::encode(name)), "");
    }
    lab.write("d/README", "hello");
    lab.add("d", "/lab/d");
    let server = Server::start(&lab);
    server.behave(|_, reply| reply.pause = Duration::from_millis(250));
    let from = format!("--trust lab.cert --connect {} --timeout 4", server.url("r"));
    assert_eq!(lab.run(&format!("ndnseal get /lab/d {from} --only README -o -")), b"hello");
}

#[test]
fn a_cached_404_is_doubted() {
    let (lab, server) = served(100_000);
    server.behave(|request, reply| {
        if !request.path.ends_with("/index") && request.query.is_empty() {
            *reply = Reply::of(404).with("Age", 30);
        }
    });
    lab.copies(&get_from(&server.url("r")));
}

#[test]
fn a_body_that_is_cut_short_is_continued() {
    let (lab, server) = served(3 << 20);
    let get = get_from(&server.url("r"));
    server.behave(|_, reply| reply.cut_at = Some(100_001));
    lab.copies(&get);
    assert!(traffic(&server.take_log()) < 3_300_000);

    server.behave(|request, reply| {
        let asked = request.range().unwrap();
        *reply =
            request.reply(Some(asked.start / 4096 * 4096..asked.end.min(asked.start + 70_000)));
    });
    lab.copies(&get);

    server.behave(|_, reply| reply.cut_at = Some(0));
    lab.refuses(&format!("{get} --timeout 2"), 4, "keeps cutting its answers short");
}

#[test]
fn a_request_that_hangs_is_made_again_and_a_silent_server_is_named() {
    let (lab, server) = served(100_000);
    let get = get_from(&server.url("r"));
    server.behave(|request, reply| reply.hangs = request.is_for_content() && request.number < 3);
    lab.copies(&format!("{get} --timeout 6"));
    server.behave(|_, reply| reply.hangs = true);
    lab.refuses(&format!("{get} --timeout 2"), 4, "sent nothing for 1.0s");
}

#[test]
fn a_server_that_ignores_range_sends_a_file_about_once() {
    let (lab, server) = served(12 << 20);
    let get = get_from(&server.url("r"));
    server.behave(|request, reply| *reply = request.reply(None));
    lab.copies(&get);
    assert!(server.take_log().iter().filter(|request| request.is_for_content()).count() <= 2);

    lab.run(&format!("{get} --range 9000000-9000099"));
    assert_eq!(lab.read("copy"), lab.read("file")[9_000_000..9_000_100]);
    assert!(lab.stderr().contains("ignores Range"), "{}", lab.stderr());
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn gzip_is_undone_and_another_encoding_is_named() {
    let (lab, server) = served(200_000);
    let get = get_from(&server.url("r"));
    server.behave(|request, reply| {
        *reply = request.reply(None).with("Content-Encoding", "gzip");
        reply.body = gzip(&reply.body);
    });
    lab.copies(&get);

    // As an object store does with files that were uploaded compressed.
    for path in lab.walk("r") {
        fs::write(&path, gzip(&fs::read(&path).unwrap())).unwrap();
    }
    server.behave(|_, reply| reply.headers.push(("Content-Encoding", "gzip".into())));
    lab.copies(&get);

    server.behave(|_, reply| reply.headers.push(("Content-Encoding", "br".into())));
    lab.refuses(&get, 4, "comes compressed with br");
}

#[test]
fn a_cached_old_index_is_passed() {
    let (lab, server) = served(1000);
    let get = get_from(&server.url("r"));
    let old = lab.read("r/index");
    let cache = |age: u64| {
        let old = old.clone();
        server.behave(move |request, reply| {
            if request.path.ends_with("/index") && request.query.is_empty() {
                assert_eq!(request.header("cache-control"), Some("no-cache"));
                *reply = Reply { body: old.clone(), ..Reply::of(200) }.with("Age", age);
            }
        });
    };
    lab.write("file", "second");
    lab.add("file", "/lab/file/v=2");
    cache(5);
    assert_eq!(lab.json(&get)["version"], 1);
    lab.copies(&format!("{get} --min-version 2"));
    lab.copies(&get.replace("/lab/file", "/lab/file/v=2"));
    cache(3600);
    lab.copies(&get);
    cache(5);
    lab.run("ndnseal repo prune --keep 1 --repo r");
    lab.copies(&get);
}

#[test]
fn an_index_that_a_cache_admits_is_old_is_not_current() {
    let (lab, server) = served(1000);
    let get = get_from(&server.url("r"));
    let from = format!("--trust lab.cert --connect {}", server.url("r"));
    let old = lab.read("r/index");
    lab.write("second", "second");
    lab.add("second", "/lab/file/v=2");
    lab.add("second", "/lab/other/v=1");
    for refuses_queries in [false, true] {
        let old = old.clone();
        server.behave(move |request, reply| {
            if refuses_queries && !request.query.is_empty() {
                *reply = Reply::of(400);
            } else if request.path.ends_with("/index") {
                *reply = Reply { body: old.clone(), ..Reply::of(200) }.with("Age", 80_000);
            }
        });
        let cause = "/r/index comes from a cache that has held it for 80000 s";
        lab.refuses(&get, 4, cause);
        lab.refuses(&get.replace("/lab/file", "/lab/other"), 4, cause);
        lab.refuses(&format!("ndnseal ls /lab/file --versions {from}"), 4, cause);
        let mirror = format!("ndnseal mirror /lab --repo m {from}");
        assert!(lab.fails(&mut lab.command(&mirror), 4).contains(cause));

        lab.copies(&get.replace("/lab/file", "/lab/file/v=1"));
        lab.copies(&format!("{get} --allow-stale"));
    }
}

#[test]
fn damage_in_a_cache_is_passed() {
    let (lab, server) = served(300_000);
    server.behave(|request, reply| {
        if request.is_for_content() && request.query.is_empty() {
            reply.body[0] ^= 1;
        }
    });
    assert_eq!(lab.copies(&get_from(&server.url("r")))["segments_rejected"], 1);
}

#[test]
fn damaged_bytes_are_exit_3_wherever_they_are() {
    let (lab, server) = served(300_000);
    let get = format!("{} --timeout 3", get_from(&server.url("r")));
    let object = lab.object("r", &lab.read("file"));
    let version = lab.walk("r/versions").remove(0);
    let signature = 3000;
    let index = lab.path("r/index");
    for (path, at, cause) in [
        (&object, 200_000, "no genuine copy of /lab/file/v=1/seg=24"),
        (&version, 0, "is damaged"),
        (&version, signature, "forged or damaged"),
        (&index, 30, "/r/index is damaged"),
    ] {
        flip(path, at);
        lab.rejects(&get, cause);
        flip(path, at);
    }
    File::options().write(true).open(&object).unwrap().set_len(100_000).unwrap();
    lab.rejects(&get, "is damaged or cut short");

    fs::remove_file(&object).unwrap();
    assert!(lab.fails(&mut lab.command(&get), 4).contains("is missing"));
}

#[test]
fn what_is_no_repository_is_named() {
    let (lab, server) = served(10);
    let url = server.url("elsewhere");
    let from = format!("--trust lab.cert --connect {url}");
    for command in ["get /lab/file", "ls /", "ls /lab/file --versions"] {
        lab.refuses(&format!("ndnseal {command} {from}"), 4, &format!("{url} is not a repository"));
    }
    let mirror = format!("ndnseal mirror /lab --repo m {from}");
    assert!(lab.fails(&mut lab.command(&mirror), 4).contains("is not a repository"));

    let list = format!("ndnseal ls /lab --names {from}");
    server.behave(|_, reply| *reply = Reply { body: b"<html>Log in".into(), ..Reply::of(200) });
    lab.refuses(&list, 4, "is not a repository");
    server.behave(|_, reply| *reply = Reply::of(206).with("Content-Range", "bytes 7-8/9"));
    lab.refuses(&list, 4, "its Content-Range is malformed");
    drop(server);
    eventually("the port is closed", || {
        lab.fails(&mut lab.command(&list), 4).contains("cannot reach").then_some(())
    });
}
