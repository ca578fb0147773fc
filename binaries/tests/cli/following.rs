//! Streams, from the side that fetches them.

use std::io::Write;

use super::*;

const PUT: &str = "ndnseal put log --follow --name /lab/log/v=1 --key lab.key --listen @s --checkpoint-interval 50ms";

/// Signs all of `log` as the stream's end, and serves it.
fn end(lab: &Lab, rest: &str) -> Process {
    let (put, _) = lab.serve(&format!("{PUT} --end {rest}"));
    lab.run(&format!("ndnseal get /lab/log {FROM} --follow --from latest"));
    put
}

fn grow(lab: &Lab, len: usize) {
    let had = fs::read(lab.path("log")).map_or(0, |log| log.len());
    let log = File::options().append(true).create(true).open(lab.path("log"));
    log.unwrap().write_all(&noise(len)[had..]).unwrap();
}

#[test]
fn get_refuses_an_unfinished_stream_unless_it_is_allowed() {
    let lab = Lab::with_key();
    grow(&lab, 100);
    let get = format!("ndnseal get /lab/log/v=1 {FROM} -o out --force");
    let put = lab.serve(PUT);
    let so_far = format!("{get} --allow-unfinished");
    assert_eq!(lab.json(&so_far)["ended"], false);
    assert!(String::from_utf8(lab.run(&so_far)).unwrap().contains("end not signed"));
    for rest in ["-o new", "-o -", "-o new --range 0-9", "-o new --update", "--require-end"] {
        lab.refuses(&format!("ndnseal get /lab/log {FROM} {rest}"), 3, "--allow-unfinished");
    }
    drop(put);

    grow(&lab, 200);
    let _put = end(&lab, "");
    assert_eq!(lab.json(&format!("{get} --require-end"))["ended"], true);
    assert!(lab.read("out") == noise(200));
}

#[test]
fn max_idle_bounds_how_long_a_replayed_checkpoint_holds_a_follower() {
    let lab = Lab::with_key();
    grow(&lab, 100);
    drop(lab.serve(PUT));
    let _replayer = lab.serve("ndnseal put log --listen @s");
    let follow = format!("ndnseal get /lab/log {FROM} --follow --max-idle 1 -o seen");
    assert!(lab.fails(&mut lab.command(&follow), 4).contains("without a signed end"));
    assert!(lab.read("seen") == noise(100));
}

#[test]
fn joining_an_ended_stream_at_its_end_leaves_an_empty_file() {
    let lab = Lab::with_key();
    grow(&lab, 100);
    let _put = end(&lab, "");
    lab.write("stale", "stale");
    for file in ["stale", "new"] {
        lab.run(&format!("ndnseal get /lab/log {FROM} --follow --from latest -o {file} --force"));
        assert_eq!(lab.read(file), b"");
    }
}

#[test]
fn a_followed_file_is_continued_if_it_is_the_streams_beginning_and_only_then() {
    let lab = Lab::with_key();
    let log = noise(1_000_000);
    lab.write("log", &log);
    let _put = end(&lab, "--checkpoint-bytes 100000");
    for (from, start) in [("start", 0), ("1", 200_000)] {
        let follow = format!("ndnseal get /lab/log {FROM} --follow --from {from} -o seen");
        lab.write("seen", &log[start..900_001]);
        let report = lab.json(&follow);
        assert!(lab.read("seen") == log[start..]);
        assert!(report["segments_fetched"].as_u64() < Some(45), "{report}");
        assert_eq!(report["bytes_written"], log.len() - start);

        for wrong in [0, 300_000, 600_000] {
            let mut other = log[start..][..600_001].to_vec();
            other[wrong] ^= 1;
            lab.write("seen", &other);
            lab.refuses(&follow, 1, "already exists");
            assert!(lab.read("seen") == other);
        }
        lab.run(&format!("{follow} --force"));
        assert!(lab.read("seen") == log[start..]);
    }
}

#[test]
fn a_download_of_a_stream_that_has_grown_since_is_continued() {
    let lab = Lab::with_key();
    grow(&lab, 300 * 4096);
    drop(lab.serve(PUT));
    let get = format!("ndnseal get /lab/log {FROM} -o out --allow-unfinished");
    lab.interrupt("ndnseal put log --listen @s", "log", 201 * 4096, &get);
    grow(&lab, 700 * 4096);
    let _put = end(&lab, "");
    let report = lab.json(&get);
    assert!(report["segments_resumed"].as_u64() > Some(190), "{report}");
    assert!(lab.read("out") == lab.read("log"));
}

#[test]
fn a_follower_that_is_far_behind_catches_up_in_one_step() {
    let lab = Lab::with_key();
    grow(&lab, 200 * 50);
    let _put = end(&lab, "--checkpoint-bytes 50");
    let report = lab.json(&format!("ndnseal get /lab/log {FROM} --follow --from 0 -o seen"));
    assert!(lab.read("seen") == lab.read("log")[50..]);
    assert!(report["segments_fetched"].as_u64() < Some(60), "{report}");
}
