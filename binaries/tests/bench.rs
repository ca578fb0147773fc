//! What `ndnseal bench` reports and refuses. No test here judges a time.

use std::process::{Command, Output};

use serde_json::Value;

fn bench(arguments: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ndnseal"));
    command.arg("bench").args(arguments.split(' ')).output().unwrap()
}

fn report(arguments: &str) -> Value {
    let output = bench(&format!("{arguments} --json"));
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn each_scheme_fetches_the_share_asked_for() {
    let report = report("--size 64K --segment-size 1K --fraction 25% --time 1ms");
    assert_eq!((&report["segments"], &report["segments_fetched"]), (&64.into(), &16.into()));
    assert_eq!(report["backend"], ndnseal_pq::backend().to_string());
    let results = report["results"].as_array().unwrap();
    assert_eq!(results.len(), 6);
    assert!(results.iter().all(|row| row["bytes_received"].as_u64() > Some(16 << 10)));
}

#[test]
fn full_paths_cost_their_hashes_on_the_wire() {
    let received = |proof| {
        let options = "--size 64K --fraction 1 --alg ed25519 --scheme blake3-merkle --time 1ms";
        report(&format!("{options} --proof {proof}"))["results"][0]["bytes_received"].as_u64()
    };
    // The cap holds all 16 leaves, and a full path has 4 hashes.
    assert_eq!(received("full").unwrap() - received("cap").unwrap(), 16 * 4 * 32);
}

#[test]
fn what_cannot_fit_a_packet_is_left_out_with_a_warning() {
    let output = bench("--size 0 --segment-size 8K --alg ml-dsa-b-44 --time 1ms");
    let [table, warnings] = [output.stdout, output.stderr].map(|o| String::from_utf8(o).unwrap());
    assert_eq!(table.lines().filter(|line| line.starts_with("ml-dsa-b-44")).count(), 2, "{table}");
    assert!(warnings.contains("cannot measure per-segment with ml-dsa-b-44"), "{warnings}");
}

#[test]
fn signatures_have_a_row_for_each_algorithm_and_size() {
    let report = report("signatures --alg ml-dsa-b-44 --size 0,32");
    let row = |i: usize| ["size", "signature_size"].map(|key| report["results"][i][key].as_u64());
    assert_eq!([row(0), row(1)], [[Some(0), Some(2420)], [Some(32), Some(2420)]]);
}

#[test]
fn impossible_settings_are_usage_errors() {
    for arguments in [
        "--fraction 0",
        "--fraction 1.5",
        "--fraction NaN",
        "--size 1G",
        "--size 1K --segment-size 0",
        "--size 1K --segment-size 9000",
        "--alg ml-kem-768",
        "signatures --threads 0",
    ] {
        assert_eq!(bench(arguments).status.code(), Some(2), "{arguments}");
    }
}
