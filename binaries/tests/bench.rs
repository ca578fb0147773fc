//! What `ndnseal bench` reports and refuses. No test here judges a time.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use serde_json::Value;

/// 64 segments under one scheme. Of three runs, the fastest has had no stall to make it ask twice.
const SMALL: &str = "--size 64K --segment-size 1K --alg ed25519 --scheme blake3-merkle --rounds 3";

fn bench_in(folder: &Path, arguments: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ndnseal"));
    command.arg("bench").args(arguments.split(' ')).current_dir(folder).output().unwrap()
}

fn bench(arguments: &str) -> Output {
    bench_in(tempfile::tempdir().unwrap().path(), arguments)
}

/// The standard output of a run that must succeed.
fn text(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn report(arguments: &str) -> Value {
    serde_json::from_str(&text(bench(&format!("{arguments} --json")))).unwrap()
}

fn rows<const N: usize>(arguments: &str) -> [Value; N] {
    report(arguments)["results"].as_array().unwrap().clone().try_into().unwrap()
}

fn count(row: &Value, field: &str) -> u64 {
    row[field].as_u64().unwrap_or_else(|| panic!("no {field} in {row}"))
}

fn refuses(output: Output, status: i32, cause: &str) {
    let message = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(status), "{message}");
    assert!(message.contains(cause), "{cause}: {message}");
}

#[test]
fn each_scheme_fetches_the_share_asked_for() {
    let report = report("--size 64K --segment-size 1K --fraction 25% --rounds 3");
    assert_eq!((&report["segments"], &report["segments_fetched"]), (&64.into(), &16.into()));
    assert_eq!(report["backend"], ndnseal_pq::backend().to_string());
    let results = report["results"].as_array().unwrap();
    assert_eq!(results.len(), 6);
    for row in results {
        assert_eq!(count(row, "content_bytes"), 16 << 10);
        assert_eq!(count(row, "segments_served"), 16);
        assert!(count(row, "bytes_received") > 16 << 10);
    }
}

#[test]
fn every_combination_has_one_row_and_the_report_keeps_what_they_share() {
    let report = report(&format!("{SMALL} --size 8K,64K --fraction 0.5,1 --proof cap,full"));
    let mut found = Vec::new();
    for row in report["results"].as_array().unwrap() {
        let proof = row["proof"].as_str().unwrap();
        found.push(format!("{}/{} {proof}", row["segments_fetched"], row["segments"]));
    }
    let expected = "32/64 cap,32/64 full,64/64 cap,64/64 full,4/8 cap,4/8 full,8/8 cap,8/8 full";
    assert_eq!(found.join(","), expected);
    assert_eq!((&report["size"], &report["segment_size"]), (&Value::Null, &1024.into()));
}

#[test]
fn full_paths_cost_their_hashes_on_the_wire() {
    let [cap, full] = rows(&format!("{SMALL} --fraction 1 --proof cap,full"));
    // The cap holds all 64 leaves, and a full path has 6 hashes.
    assert_eq!(count(&full, "bytes_received") - count(&cap, "bytes_received"), 64 * 6 * 32);
}

#[test]
fn counting_the_manifest_reverses_which_scheme_is_cheaper_for_a_small_fetch() {
    let options = "--size 256K --segment-size 1K --fraction 0.001,1 --alg ml-dsa-b-44 --rounds 3";
    let [each_of_one, tree_of_one, each_of_all, tree_of_all] =
        rows(&format!("{options} --scheme per-segment,blake3-merkle"));
    let segments = |row| count(row, "bytes_sent") + count(row, "bytes_received");
    let total = |row| count(row, "total_bytes_sent") + count(row, "total_bytes_received");
    assert!(segments(&tree_of_one) < segments(&each_of_one));
    assert!(total(&tree_of_one) > total(&each_of_one));
    assert!(total(&tree_of_all) < total(&each_of_all));
}

#[test]
fn each_certificate_costs_a_key_and_a_signature() {
    let options = "--size 1K --scheme blake3-merkle --alg ml-dsa-b-44 --rounds 3";
    let [none, most] = rows(&format!("{options} --certificates 0,7"));
    let opening = |row| count(row, "total_bytes_received") - count(row, "bytes_received");
    let extra = opening(&most) - opening(&none);
    assert!(extra > 7 * (1312 + 2420), "{extra}");
}

#[test]
fn each_kind_of_cache_does_what_it_is_named_for() {
    let [cold, warm, verifying] =
        rows(&format!("{SMALL} --fraction 0.5 --hops 3 --cache cold,warm,verifying"));
    let work =
        |row| ["segments_served", "cache_hits", "forwarder_verified"].map(|it| count(row, it));
    assert_eq!(work(&cold), [32, 0, 0]);
    assert_eq!(work(&warm), [0, 32, 0]);
    assert_eq!(work(&verifying), [32, 0, 3 * 32]);
}

#[test]
fn consumers_share_what_one_has_fetched_only_through_a_cache() {
    let [cold, warm, off] =
        rows(&format!("{SMALL} --fraction 1 --consumers 4 --cache cold,warm,off"));
    for row in [&cold, &warm, &off] {
        assert_eq!(count(row, "content_bytes"), 4 * (64 << 10));
        assert!(count(row, "latency_samples").is_multiple_of(4 * 64), "{row}");
    }
    assert_eq!(count(&cold, "segments_served"), 64);
    assert_eq!(count(&cold, "cache_hits") + count(&cold, "aggregated"), 3 * 64);
    assert_eq!(count(&warm, "cache_hits"), 4 * 64);
    assert_eq!(count(&off, "cache_hits"), 0);
    assert!(count(&off, "segments_served") > 64);
}

#[test]
fn the_figures_of_a_spread_agree_with_each_other() {
    let [row] = rows(&SMALL.replace("--rounds 3", "--rounds 6"));
    let time = |field: String| row[field + "_seconds"].as_f64().unwrap();
    for stage in ["produce", "consume", "open", "end_to_end"] {
        let times = ["", "_p10", "_median", "_p90", "_max"].map(|it| time(format!("{stage}{it}")));
        assert!(times.is_sorted() && times[0] < times[4], "{stage}: {times:?}");
        assert!(count(&row, &format!("{stage}_runs")) >= 6);
    }
    let latencies = ["p50", "p90", "p99", "max"].map(|it| time(format!("latency_{it}")));
    assert!(latencies.is_sorted() && latencies[0] > 0.0, "{latencies:?}");
    let bytes =
        row["throughput_bytes_per_second"].as_f64().unwrap() * time("end_to_end_median".into());
    assert_eq!(bytes.round() as u64, count(&row, "content_bytes"));
}

#[test]
fn the_csv_has_the_rows_of_the_json() {
    let output = bench(&format!("{SMALL} --hops 1,2 --csv - --json --quiet"));
    let report: Value = serde_json::from_slice(&output.stderr).unwrap();
    let csv = text(output);
    let lines: Vec<Vec<_>> = csv.lines().map(|line| line.split(',').collect()).collect();
    assert_eq!(lines.len(), 3, "{csv}");
    assert!(lines[0].ends_with(&["cpu", "threads", "backend"]), "{csv}");
    for (line, row) in lines[1..].iter().zip(report["results"].as_array().unwrap()) {
        for (column, (field, value)) in row.as_object().unwrap().iter().enumerate() {
            assert_eq!(lines[0][column], field);
            match value {
                Value::Null => assert_eq!(line[column], ""),
                Value::String(word) => assert_eq!(line[column], word),
                number => assert_eq!(line[column].parse::<Value>().unwrap(), *number),
            }
        }
    }
}

#[test]
fn a_chart_has_lines_over_a_number_that_varies_and_else_bars() {
    let lines = text(bench(&format!("{SMALL} --hops 1,2,3 --cache cold,warm --svg -")));
    let strokes =
        lines.lines().filter(|it| it.starts_with("<polyline") && it.contains("width=\"2\""));
    // Each line has three points, and one more in the legend.
    assert_eq!((strokes.count(), lines.matches("<circle").count()), (2, 8));
    assert!(lines.contains("\ncache warm\n") && lines.contains("\nhops\n"), "{lines}");

    for measure in ["produce", "consume", "open", "end-to-end", "throughput", "latency", "wire"] {
        let bars = text(bench(&format!("{SMALL} --cache cold,warm --svg - --plot {measure}")));
        // The first is the background.
        assert_eq!(bars.matches("<rect x=").count(), 1 + 2, "{bars}");
        assert!(bars.starts_with("<svg ") && bars.ends_with("</svg>\n"), "{bars}");
    }
}

#[test]
fn an_empty_file_gives_a_chart_of_finite_numbers() {
    for arguments in ["--size 0", "--size 0 --hops 1,2", "--size 0,1K"] {
        let svg =
            text(bench(&format!("{arguments} --alg ed25519 --rounds 3 --svg - --plot throughput")));
        assert!(!svg.contains("NaN") && !svg.contains("inf"), "{svg}");
    }
}

#[test]
fn files_are_replaced_only_by_force_and_a_refusal_leaves_none() {
    let folder = tempfile::tempdir().unwrap();
    let run = |more: &str| bench_in(folder.path(), &format!("{SMALL} {more}"));
    let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
    fs::write(folder.path().join("old"), "mine").unwrap();

    refuses(run("--csv new --svg old"), 1, "--force");
    refuses(run("--csv new --svg ./new"), 2, "both name");
    refuses(run("--csv - --svg -"), 2, "both name");
    refuses(run("--csv . --force"), 2, "not a regular file");
    refuses(run("--csv absent/new"), 1, "absent/new");
    assert_eq!((read("old"), fs::read_dir(&folder).unwrap().count()), ("mine".into(), 1));

    text(run("--csv new --svg old --force"));
    assert!(read("new").starts_with("size,") && read("old").starts_with("<svg "));
}

#[test]
fn what_cannot_fit_a_packet_is_left_out_with_a_warning() {
    let output = bench("--size 0 --segment-size 8K --alg ml-dsa-b-44 --time 1ms");
    let [tables, warnings] = [output.stdout, output.stderr].map(|o| String::from_utf8(o).unwrap());
    assert!(tables.contains("ml-dsa-b-44, blake3-merkle"), "{tables}");
    assert!(!tables.contains("ml-dsa-b-44, per-segment"), "{tables}");
    assert!(warnings.contains("cannot measure per-segment with ml-dsa-b-44"), "{warnings}");
}

#[test]
fn signatures_have_a_row_for_each_algorithm_and_size() {
    let report = report("signatures --alg ml-dsa-b-44 --size 0,32");
    let row = |i: usize| ["size", "signature_size"].map(|key| report["results"][i][key].as_u64());
    assert_eq!([row(0), row(1)], [[Some(0), Some(2420)], [Some(32), Some(2420)]]);
}

#[test]
fn signatures_name_the_code_behind_each_row() {
    let report = report("signatures --alg ml-dsa-b-44,ml-dsa-44 --size 32");
    let names = [0, 1].map(|i| report["results"][i]["implementation"].as_str().unwrap());
    assert_eq!(names, ["ndnseal-pq lattice core, BLAKE3", "ndnseal-pq lattice core, SHAKE"]);
}

#[test]
fn primitives_give_a_line_of_csv_for_each_figure() {
    let csv = String::from_utf8(bench("primitives kems --rounds 1 --csv -").stdout).unwrap();
    assert!(csv.starts_with("table,row,column,value,unit,cpu\n"), "{csv}");
    assert_eq!(csv.matches("\nkems,\"ML-KEM-B-768, ndnseal portable\",").count(), 5, "{csv}");
}

#[test]
fn impossible_settings_are_usage_errors() {
    for (arguments, cause) in [
        ("--fraction 0", "above 0"),
        ("--fraction 0.5,1.5", "at most 1"),
        ("--fraction NaN", "above 0"),
        ("--size 1G", "256MiB"),
        ("--size 1K,", "number of bytes"),
        ("--size 1K --segment-size 0", "segment"),
        ("--size 1K --segment-size 9000", "segment"),
        ("--alg ml-kem-768", "does not sign"),
        ("--hops 0", "1..=16"),
        ("--consumers 257", "1..=256"),
        ("--certificates 8", "0..8"),
        ("--cache hot", "warm"),
        ("--rounds 0", "--rounds"),
        ("--rounds 1 --time 1", "cannot be used with"),
        ("--plot wire", "--svg"),
        ("signatures --threads 0", "--threads"),
    ] {
        refuses(bench(arguments), 2, cause);
    }
}

#[test]
fn lists_that_are_too_long_or_too_large_are_refused_before_any_work() {
    let list = |numbers: std::ops::Range<u32>| {
        numbers.map(|number| number.to_string()).collect::<Vec<_>>().join(",")
    };
    refuses(bench(&format!("--consumers {}", list(1..168))), 2, "more than 1000 combinations");
    // Each of the 1,000 would hold gigabytes of signatures.
    let options = "--size 256M --fraction 1 --scheme per-segment --alg ml-dsa-b-87";
    refuses(bench(&format!("{options} --segment-size {}", list(256..1256))), 2, "of memory");
}
