//! Repositories on a real S3 server, which `.ci/with-s3` starts.

use std::process::Stdio;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{env, thread};

use super::real::{fill_repository, use_repository};
use super::*;

/// A lab, and a prefix of its own in the server's bucket.
fn lab_and_bucket() -> (Lab, String) {
    let endpoint = env::var("AWS_ENDPOINT_URL").unwrap_or_default();
    let has_keys = env::var("AWS_ACCESS_KEY_ID").is_ok();
    assert!(endpoint.starts_with("http://127.0.0.1:") && has_keys, "run this in .ci/with-s3");
    let lab = Lab::with_key();
    let bucket = format!("s3://lab-data/{}", lab.path("").file_name().unwrap().display());
    (lab, bucket)
}

/// What the server answers to a signed request for `url`, with these options of curl's.
fn curl(lab: &Lab, options: &str, url: &str) -> String {
    let [endpoint, key, secret] = ["ENDPOINT_URL", "ACCESS_KEY_ID", "SECRET_ACCESS_KEY"]
        .map(|name| env::var(format!("AWS_{name}")).unwrap());
    let answer = lab.run(&format!(
        "curl --silent --fail --aws-sigv4 aws:amz:us-east-1:s3 --user {key}:{secret}
         --header x-amz-content-sha256:UNSIGNED-PAYLOAD {options} {}",
        url.replace("s3:/", &endpoint)
    ));
    String::from_utf8(answer).unwrap()
}

#[test]
#[ignore = "needs an S3 server"]
fn a_folder_is_pushed_to_a_bucket_which_is_then_a_source_and_served() {
    let (lab, bucket) = lab_and_bucket();
    let added = fill_repository(&lab);
    let push = format!("ndnseal mirror /lab --connect r --repo {bucket} --trust lab.cert");
    assert_eq!(lab.json(&push)["added"].as_array().unwrap().len(), 13);
    assert_eq!(lab.json(&push)["added"], serde_json::json!([]));
    use_repository(&lab, &added, &bucket);

    let _server = lab.serve(&format!("ndnseal serve {bucket} --listen @s"));
    assert!(lab.run(&format!("ndnseal get /lab/large {FROM} -o -")) == lab.read("large"));
}

#[test]
#[ignore = "needs an S3 server"]
fn every_repo_command_works_on_a_bucket() {
    let (lab, bucket) = lab_and_bucket();
    let repo = |line: &str| lab.json(&format!("ndnseal repo {line} --repo {bucket}"));
    let add = |version: u64| repo(&format!("add file --key lab.key --name /lab/file/v={version}"));
    let content = noise(6 << 20);
    lab.write("file", &content);
    assert!(add(1)["bytes_stored"].as_u64().unwrap() >= 6 << 20);
    for version in [2, 3] {
        lab.write("file", [&content[..version], &content[..]].concat());
        assert!(add(version as u64)["bytes_stored"].as_u64().unwrap() < 1 << 20);
    }
    repo("tag /lab/file/v=3 stable --key lab.key");
    repo("attest --key lab.key");
    repo("remove /lab/file/v=2");
    assert_eq!(repo("prune --keep 1 --grace 0")["removed"], serde_json::json!(["/lab/file/v=1"]));
    assert!(curl(&lab, "--head", &format!("{bucket}/index")).contains("Control: max-age=10\r"));
    let (bucket_only, prefix) = bucket.rsplit_once('/').unwrap();
    let listed = curl(&lab, "", &format!("{bucket_only}?prefix={prefix}%2Fpacks"));
    let pack = listed.split("<Key>").nth(1).unwrap().split('<').next().unwrap();
    assert!(curl(&lab, "--head", &format!("{bucket_only}/{pack}")).contains("immutable"));

    curl(&lab, "--request DELETE", &format!("{bucket}/index"));
    lab.refuses(&format!("ndnseal repo list --repo {bucket}"), 3, "repo reindex");
    repo("reindex");
    assert_eq!(repo("verify /lab/file --trust lab.cert")["failed"], serde_json::json!([]));
    lab.copies(&format!("{} --tag stable", get_from(&bucket)));
}

#[test]
#[ignore = "needs an S3 server"]
fn wrong_keys_and_wrong_places_are_named() {
    let (lab, bucket) = lab_and_bucket();
    lab.write("file", "content");
    let add = "ndnseal repo add file --key lab.key --name /lab/file --repo";
    let wrong = lab.fails(lab.command(add).arg(&bucket).env("AWS_SECRET_ACCESS_KEY", "other"), 4);
    assert!(wrong.contains("status 403 (SignatureDoesNotMatch)"), "{wrong}");
    lab.refuses(&format!("{add} s3://absent-bucket/r"), 4, "does not exist");
    lab.refuses(&format!("ndnseal repo list --repo {bucket}"), 1, "is not a repository");
    curl(&lab, "--upload-file file", &format!("{bucket}/theirs"));
    lab.refuses(&format!("{add} {bucket}"), 1, "holds other files");
    lab.run(&format!("{add} {bucket}/their"));
}

const PUBLISHERS: usize = 8;
const ROUNDS: usize = 6;

/// What publishers store. Chunks come and go in turn, so that one is reused while it is pruned.
fn content_of(publisher: usize, round: usize) -> Vec<u8> {
    const PART: usize = 600_000;
    let shared = noise(PART * (round % 3 + 1)).split_off(PART * (round % 3));
    [shared, format!("{publisher} {round}").into()].concat()
}

/// Runs `line`, and kills it if it lasts longer than `lifetime`. Gives its output if it succeeded.
fn run_for(lab: &Lab, line: &str, lifetime: Option<Duration>) -> Option<String> {
    let mut command = lab.command(line);
    command.stdout(Stdio::piped()).stderr(Stdio::piped()).env("TMPDIR", lab.path(""));
    let mut child = command.spawn().unwrap();
    if let Some(lifetime) = lifetime {
        thread::sleep(lifetime);
        child.kill().unwrap();
    }
    let output = child.wait_with_output().unwrap();
    let was_killed = output.status.code().is_none();
    assert!(output.status.success() || was_killed, "{line}: {}", output.stderr.escape_ascii());
    (!was_killed).then(|| String::from_utf8(output.stdout).unwrap())
}

#[test]
#[ignore = "needs an S3 server"]
fn eight_publishers_and_a_pruner_lose_nothing_though_they_are_killed() {
    let (lab, bucket) = lab_and_bucket();
    let (acknowledged, is_done) = (Mutex::new(Vec::new()), AtomicBool::new(false));
    let publish = |publisher: usize| {
        let mut random = fastrand::Rng::with_seed(publisher as u64);
        // Each has a state folder and a work folder of its own, as on another machine.
        let own = Lab::new();
        own.write("lab.key", lab.read("lab.key"));
        own.write("lab.cert", lab.read("lab.cert"));
        own.run("chmod 600 lab.key");
        let mut usual = Duration::ZERO;
        for round in 1..=ROUNDS {
            own.write("file", content_of(publisher, round));
            // One name keeps every version that it gets, and the other's are pruned.
            let kept = format!("/lab/kept/{publisher}/{round}/v=1");
            for name in [format!("/lab/pruned/{publisher}/v={round}"), kept] {
                let add =
                    format!("ndnseal repo add file --key lab.key --name {name} --repo {bucket}");
                let is_doomed = round > 1 && random.u8(..3) == 0;
                let began = Instant::now();
                if run_for(&own, &add, is_doomed.then(|| usual.mul_f64(random.f64()))).is_some() {
                    usual = began.elapsed();
                    acknowledged.lock().unwrap().push((name, publisher, round));
                }
            }
        }
    };
    let prune = format!("ndnseal repo prune --keep 1 --grace 0 --repo {bucket}");
    let keep_pruning = || {
        let mut random = fastrand::Rng::with_seed(99);
        eventually("a version is there", || acknowledged.lock().unwrap().first().map(drop));
        while !is_done.load(Relaxed) {
            let began = Instant::now();
            run_for(&lab, &prune, None);
            run_for(&lab, &prune, Some(began.elapsed().mul_f64(random.f64())));
            // With no grace period, a pruner that never rests can starve an upload.
            thread::sleep(2 * began.elapsed());
        }
    };
    thread::scope(|scope| {
        scope.spawn(keep_pruning);
        let all: Vec<_> = (0..PUBLISHERS).map(|it| scope.spawn(move || publish(it))).collect();
        let failures = all.into_iter().filter_map(|it| it.join().err()).count();
        is_done.store(true, Relaxed);
        assert_eq!(failures, 0);
    });

    let acknowledged = acknowledged.into_inner().unwrap();
    assert!(acknowledged.len() < 2 * PUBLISHERS * ROUNDS, "no publisher was killed");
    lab.run(&prune);
    lab.run(&format!("ndnseal repo verify --repo {bucket} --trust lab.cert"));
    let stored = lab.stored(&bucket);
    for (name, publisher, round) in acknowledged {
        let later = |later| format!("/lab/pruned/{publisher}/v={later}");
        let is_superseded = (round + 1..=ROUNDS).any(|it| stored.contains(&later(it)));
        if name.starts_with("/lab/kept") || !is_superseded {
            let get = format!("ndnseal get {name} --trust lab.cert --connect {bucket} -o -");
            assert!(lab.run(&get) == content_of(publisher, round), "{name}");
        }
    }
}
