//! Single files: the main job, ranges, pipes and mirrors.

use std::fs::File;
use std::process::Command;

use super::*;

#[test]
fn the_demo_needs_nothing_and_refuses_a_forgery() {
    let lab = Lab::new();
    for len in [0, 100_000] {
        lab.write("file", noise(len));
        let report = lab.json("ndnseal demo file");
        assert_eq!(
            (&report["segments_rejected"], &report["root"]),
            (&1.into(), &blake3::hash(&noise(len)).to_string().into())
        );
    }
    assert_eq!(lab.files(), ["file"]);
}

#[test]
fn every_scheme_carries_a_file_in_every_order_and_can_be_mirrored() {
    let lab = Lab::new();
    let content = noise(300_001);
    lab.write("file", &content);
    for algorithm in ["ed25519", "ml-dsa-b-44"] {
        lab.run(&format!("ndnseal key new /lab --out {algorithm} --alg {algorithm}"));
        for (scheme, order) in [
            ("blake3-merkle", "random"),
            ("sha256-merkle", "reverse"),
            ("per-segment", "sequential"),
        ] {
            let signed = lab.json(&format!(
                "ndnseal sign file --name /lab/f --key {algorithm}.key --scheme {scheme}"
            ));
            assert_eq!(
                (&signed["scheme"], &signed["algorithm"], &signed["size"]),
                (&scheme.into(), &algorithm.into(), &300_001.into())
            );
            let get = format!("ndnseal get /lab/f --trust {algorithm}.cert --order {order}");
            let _put = lab.serve("ndnseal put file --listen @s");
            let fetched = lab.json(&format!("{get} --connect @s -o copy --force --save-seal"));
            let verified = lab.json(&format!("ndnseal verify copy --trust {algorithm}.cert"));
            for field in ["name", "size", "segments", "scheme", "algorithm", "root"] {
                assert!(
                    !signed[field].is_null()
                        && signed[field] == fetched[field]
                        && signed[field] == verified[field]
                );
            }
            assert_eq!(
                (&fetched["segments_fetched"], &fetched["segments_rejected"]),
                (&signed["segments"], &0.into())
            );
            assert!(lab.read("copy") == content && lab.read("copy.seal") == lab.read("file.seal"));

            let (_mirror, ready) = lab.serve("ndnseal put copy --listen tcp://127.0.0.1:0");
            assert!(
                lab.run(&format!("{get} --connect tcp://{} -o -", lab::address(&ready, "tcp")))
                    == content
            );
        }
    }
}

#[test]
fn one_put_serves_many_and_get_takes_the_newest_under_its_own_name() {
    let lab = Lab::with_key();
    for (file, name) in [
        ("one", "/lab/a/v=1"),
        ("two", "/lab/a/v=2"),
        ("", "/lab/my%20file"),
        ("dots", "/lab/..%2Fx"),
    ] {
        lab.write(&format!("in/{file}.bin"), file);
        lab.run(&format!("ndnseal sign in/{file}.bin --name {name} --key lab.key"));
    }
    let _put = lab.serve("ndnseal put in/two.bin in/one.bin in/.bin in/dots.bin --listen @s");
    lab.run(&format!("ndnseal get /lab/a {FROM}"));
    lab.run_command(lab.command(&format!("ndnseal get {FROM} -o in")).arg("ndn:/lab/my file/"));
    assert_eq!((lab.read("a"), lab.read("in/my file")), (b"two".into(), Vec::new()));
    assert_eq!(lab.run(&format!("ndnseal get /lab/a/v=1 {FROM} -o -")), b"one");
    lab.refuses(&format!("ndnseal get /lab/a {FROM}"), 1, "--force");
    lab.refuses(&format!("ndnseal get /lab/..%2Fx {FROM}"), 2, "not a safe name");
    lab.refuses(&format!("ndnseal get /lab/a {FROM} -o b --min-version 3"), 3, "rollback");
    lab.refuses(&format!("ndnseal get /lab/a/v=1 {FROM} -o b --min-version 2"), 3, "rollback");
}

#[test]
fn a_range_fetches_only_its_segments_and_is_cut_as_in_http() {
    let lab = Lab::new();
    let content = lab.publish(100_000);
    let _put = lab.serve("ndnseal put file --listen @s");
    for (range, bytes, segments) in [
        ("0-0", 0..1, 1),
        ("8191-8192", 8191..8193, 2),
        ("8K-16383", 8192..16384, 1),
        ("99000-", 99_000..100_000, 1),
        ("99999-1G", 99_999..100_000, 1),
    ] {
        let report =
            lab.json(&format!("ndnseal get /lab/file {FROM} --range {range} -o part --force"));
        assert!(
            lab.read("part") == content[bytes.clone()] && report["segments_fetched"] == segments,
            "{range}"
        );
        assert!(
            lab.run(&format!("ndnseal get /lab/file {FROM} --range {range} -o -"))
                == content[bytes]
        );
    }
    lab.refuses(
        &format!("ndnseal get /lab/file {FROM} --range 100000- -o none"),
        2,
        "past the end",
    );
}

#[test]
fn standard_input_is_published_and_the_thin_programs_work() {
    let lab = Lab::with_key();
    lab.write("file", noise(50_000));
    let thin = |program, line| {
        let mut command = Command::new(program);
        command
            .args(lab.command(line).get_args())
            .current_dir(lab.path(""))
            .env("TMPDIR", lab.path(""));
        command
    };
    let mut put =
        thin(env!("CARGO_BIN_EXE_ndnseal-put"), "put - --name /lab/in --key lab.key --listen @s");
    let mut put = lab.spawn(
        put.stdin(File::open(lab.path("file")).unwrap())
            .stdout(File::create(lab.path("ready")).unwrap()),
    );
    eventually("put is ready", || lab.read("ready").starts_with(b"ready").then_some(()));
    assert!(
        lab.run_command(&mut thin(
            env!("CARGO_BIN_EXE_ndnseal-get"),
            &format!("get /lab/in {FROM} -o -")
        )) == noise(50_000)
    );
    put.signal(Signal::TERM);
    assert_eq!(put.status(), Some(0));
    assert_eq!(lab.files(), ["file", "lab.cert", "lab.key", "ready"]);
}

#[test]
fn several_sources_need_only_one_that_works() {
    let lab = Lab::new();
    let content = lab.publish(1 << 20);
    let servers =
        ["a", "b"].map(|socket| lab.serve(&format!("ndnseal put file --listen @{socket}")).0);
    servers[0].signal(Signal::STOP);
    assert!(
        lab.run(
            "ndnseal get /lab/file --trust lab.cert --connect @a --connect @none --connect @b -o -"
        ) == content
    );
}

#[test]
fn a_source_that_changes_is_withdrawn_and_the_others_are_served_on() {
    let lab = Lab::with_key();
    let edits: [fn(&Lab); 3] = [
        |lab| lab.write("a", vec![0; 100_000]),
        |lab| lab.write("a", "short"),
        |lab| drop((lab.write("new", noise(100_001)), fs::rename(lab.path("new"), lab.path("a")))),
    ];
    for edit in edits {
        lab.write("a", noise(100_000));
        lab.write("b", "b");
        let mut put = lab.command("ndnseal put a b --name /lab --key lab.key --listen @s");
        let mut put = lab.spawn(
            put.stdout(File::create(lab.path("ready")).unwrap())
                .stderr(File::create(lab.path("said")).unwrap()),
        );
        eventually("put is ready", || lab.read("ready").starts_with(b"ready").then_some(()));
        edit(&lab);
        eventually("put notices", || {
            String::from_utf8(lab.read("said"))
                .unwrap()
                .contains("no longer serving: \"a\" was edited")
                .then_some(())
        });
        lab.refuses(&format!("ndnseal get /lab/a {FROM} -o copy --timeout 0.5"), 4, "/lab/a");
        assert_eq!(lab.run(&format!("ndnseal get /lab/b {FROM} -o -")), b"b");
        lab.write("b", "changed");
        assert_eq!(put.status(), Some(1));
    }
}

#[test]
fn an_edit_that_leaves_no_other_trace_never_reaches_the_network() {
    let lab = Lab::new();
    let mut content = lab.publish(2 << 20);
    content[8192] ^= 1;
    lab.write("file", content);
    let (mut put, _) = lab.serve("ndnseal put file --listen @s");
    // Status 4, not 3: the consumer saw no bad segment.
    lab.fails(&mut lab.command(&format!("ndnseal get /lab/file {FROM} -o copy --timeout 2")), 4);
    assert_eq!(put.status(), Some(1));
}
