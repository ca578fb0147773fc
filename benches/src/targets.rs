//! Each target, beside the ratio that was measured for it.

use crate::contest::MEDIAN;
use crate::results::{Results, Row, figure};
use crate::transfer::{DEFAULT, ENCRYPTED, NDND, RELAY, TRUSTING};
use crate::{direct, python, update, web};

#[derive(Clone, Copy)]
enum Bound {
    AtLeast(f64),
    AtMost(f64),
}
use Bound::{AtLeast, AtMost};

/// What is compared, the ratio if all of it was measured, and what the ratio should be.
struct Target(String, Option<f64>, Bound);

const GROUPS: [fn(&Results) -> Vec<Target>; 7] =
    [transfers, files, scale, schemes, ml_dsa_b, ml_dsa, suite];

pub(crate) fn table(results: &Results) -> String {
    let mut out = String::from("| Ratio | Measured | Target | |\n|---|--:|---|---|");
    for Target(what, ratio, bound) in GROUPS.into_iter().flat_map(|group| group(results)) {
        let (words, limit, is_met) = match bound {
            AtLeast(least) => ("at least", least, ratio.map(|ratio| ratio >= least)),
            AtMost(most) => ("at most", most, ratio.map(|ratio| ratio <= most)),
        };
        let verdict = match is_met {
            Some(true) => "met",
            Some(false) => "**missed**",
            None => "not measured",
        };
        let ratio = ratio.map(|ratio| beside(ratio, limit)).unwrap_or_default();
        out += &format!("\n| {what} | {ratio} | {words} {limit} | {verdict} |");
    }
    out
}

/// `ratio` with enough digits to show on which side of `limit` it lies.
fn beside(ratio: f64, limit: f64) -> String {
    let shows_side = |text: &String| {
        text.parse().is_ok_and(|shown: f64| shown.total_cmp(&limit) == ratio.total_cmp(&limit))
    };
    let longer = (3..17).map(|decimals| format!("{ratio:.decimals$}"));
    let mut texts = [figure(ratio)].into_iter().chain(longer);
    texts.find(shows_side).unwrap_or_else(|| ratio.to_string())
}

/// The figure of row `over` divided by that of row `under`.
fn ratio(results: &Results, table: &str, column: &str, over: &str, under: &str) -> Option<f64> {
    Some(results.get(table, over, column)? / results.get(table, under, column)?)
}

/// The least median time of the rows whose names start with `program`.
fn best_time(results: &Results, table: &str, program: &str) -> Option<f64> {
    let rows = results.rows(table).iter().filter(|row| row.name.starts_with(program));
    rows.filter_map(|row| row.get(MEDIAN)).reduce(f64::min)
}

/// The best time of `over` divided by the best of `under`.
fn time_ratio(results: &Results, table: &str, over: &str, under: &str) -> Option<f64> {
    Some(best_time(results, table, over)? / best_time(results, table, under)?)
}

fn transfers(results: &Results) -> Vec<Target> {
    let transfer = |what, over, under, bound| {
        Target(format!("Transfer: {what}"), time_ratio(results, "transfer", over, under), bound)
    };
    let mut targets = vec![
        transfer("time against the bare relay's", DEFAULT, RELAY, AtMost(1.3)),
        transfer("speed against ndnd's, which verifies nothing", NDND, DEFAULT, AtLeast(3.5)),
        transfer("speed with `forward --trust` against without", DEFAULT, TRUSTING, AtLeast(0.75)),
        transfer("speed when encrypted against plain", DEFAULT, ENCRYPTED, AtLeast(0.6)),
    ];
    for (row, least) in [(direct::TCP, 1.5), (direct::UDP, 1.15)] {
        let what = format!("Loopback, {row}: speed against that of nginx and curl over TLS");
        let ratio = time_ratio(results, "direct", direct::HTTPS, row);
        targets.push(Target(what, ratio, AtLeast(least)));
    }
    for (row, least) in [(web::LOOPBACK, 0.8), (web::LINK, 0.9)] {
        let seconds = |column| results.get("web", row, column);
        let ratio = seconds(web::CURL).zip(seconds(web::OURS)).map(|(curl, ours)| curl / ours);
        let what = format!("From nginx, {row}: speed against curl's, which verifies nothing");
        targets.push(Target(what, ratio, AtLeast(least)));
    }
    let what = "Python, reading sequentially: speed against that of `get -o -`";
    let ratio = time_ratio(results, "python", python::PROGRAM, python::LARGE_READS);
    targets.push(Target(what.into(), ratio, AtLeast(0.7)));
    let spent = |row: &Row| Some(row.get(update::RECEIVED)? / row.get(update::ALLOWED)?);
    let worst = results.rows("update").iter().filter_map(spent).reduce(f64::max);
    let what = "Updates, at worst: bytes against 1.1 times the new ones plus 0.3% of all";
    targets.push(Target(what.into(), worst, AtMost(1.0)));
    targets
}

fn files(results: &Results) -> Vec<Target> {
    // What release 0.1.0 did: it beat `b3sum` on Zen 5, and trailed it on a Xeon.
    let machine = results.note("sign").unwrap_or_default();
    let is_zen = machine.contains("AMD") && machine.contains("AVX-512");
    let signing = if is_zen { 0.8 } else { 1.15 };

    let mut targets = Vec::new();
    for (verb, most) in [("sign", signing), ("verify", 1.15)] {
        let what = format!("`{verb}`, blake3-merkle: time against the fastest `b3sum`'s");
        let ratio = time_ratio(results, "sign", &format!("ndnseal {verb}, blake3-merkle"), "b3sum");
        targets.push(Target(what, ratio, AtMost(most)));

        let what = format!("`{verb}`, sha256-merkle: speed against `openssl dgst`'s");
        let ours = format!("ndnseal {verb}, sha256-merkle");
        targets.push(Target(what, time_ratio(results, "sign", "openssl", &ours), AtLeast(1.8)));
    }
    let step = |verb| time_ratio(results, "directory", &format!("`ndnseal {verb}"), "`cp");
    let what = "100,000 files: time to sign, put and get against `cp -r`'s";
    let ratio = ["sign", "put", "get"].into_iter().map(step).sum();
    targets.push(Target(what.into(), ratio, AtMost(5.0)));
    targets
}

fn scale(results: &Results) -> Vec<Target> {
    /// The tree has 64 bytes for each segment of 8 KiB.
    const TREE_MIB_PER_GIB: f64 = 8.0;

    let what = "Wire overhead at 1 GiB, % of the content";
    let overhead = results.get("wire", "1 GiB", "Overhead");
    let mut targets = vec![Target(what.into(), overhead, AtMost(7.0))];
    for step in ["sign", "verify", "get"] {
        let pace = |size| results.get("scale", step, &format!("{size} GiB, s per GiB"));
        let ratio = pace(10).zip(pace(1)).map(|(large, small)| large / small);
        let what = format!("`{step}`: time per byte at 10 GiB against 1 GiB");
        targets.push(Target(what, ratio, AtMost(1.2)));
    }
    let growth = results.rows("scale").iter().filter_map(|row| {
        let mib = row.get("10 GiB, peak MiB")? - row.get("1 GiB, peak MiB")?;
        Some(mib / (9.0 * TREE_MIB_PER_GIB))
    });
    let what = "Largest growth in memory from 1 to 10 GiB against the tree's";
    targets.push(Target(what.into(), growth.reduce(f64::max), AtMost(1.0)));
    targets
}

fn schemes(results: &Results) -> Vec<Target> {
    const BASELINE: &str = "per-segment, ed25519";

    let time =
        |work, over, under: &str| ratio(results, "schemes-4", &format!("{work}, ms"), over, under);
    let mut targets = Vec::new();
    for (work, bounds) in
        [("Produce", [13.0, 9.0]), ("Consume", [13.0, 9.0]), ("End to end", [16.0, 8.0])]
    {
        for (scheme, least) in ["blake3-merkle", "sha256-merkle"].into_iter().zip(bounds) {
            let what = format!("{work}, 4 MiB: {scheme}'s speed against per-segment Ed25519's");
            let ratio = time(work, BASELINE, &format!("{scheme}, ed25519"));
            targets.push(Target(what, ratio, AtLeast(least)));
        }
    }
    for work in ["Produce", "Consume"] {
        let what = format!("{work}, 4 MiB: per-segment's time against bare ed25519-dalek's");
        targets.push(Target(what, time(work, BASELINE, "bare ed25519-dalek"), AtMost(1.15)));
    }
    for (case, row) in
        [("hit", "hit"), ("miss", "miss, 10 routes"), ("miss, a million routes", "miss, 1000000")]
    {
        let what = format!("Forwarder, {case}: time against BLAKE3's for 4 KiB");
        targets.push(Target(what, ratio(results, "forwarder", "ns", row, "BLAKE3"), AtMost(1.0)));
    }
    targets
}

/// How many times as fast as `rival` our row is.
fn lead(results: &Results, set: u8, operation: &str, ours: &str, rival: &str) -> Option<f64> {
    ratio(results, &format!("ml-dsa-{set}"), operation, rival, &format!("ndnseal {ours}"))
}

fn ml_dsa_b(results: &Results) -> Vec<Target> {
    let mut targets = Vec::new();
    for set in [44, 65] {
        for operation in ["keygen", "decode+verify"] {
            // The bound for AVX2 is the least lead that release 0.1.0 had.
            for (backend, least) in [("avx512", 3.0), ("avx2", 1.8)] {
                let what =
                    format!("ML-DSA-B-{set}, {operation}, {backend}: speed against aws-lc-rs's");
                let ratio =
                    lead(results, set, operation, &format!("BLAKE3 {backend}"), "aws-lc-rs");
                targets.push(Target(what, ratio, AtLeast(least)));
            }
        }
        let what = format!("ML-DSA-B-{set}, sign with a kept key: avx512's speed against avx2's");
        let ratio = lead(results, set, "sign", "BLAKE3 avx512", "ndnseal BLAKE3 avx2");
        targets.push(Target(what, ratio, AtLeast(1.3)));

        let what = format!("ML-DSA-B-{set}, keygen+sign: speed against aws-lc-rs's");
        let ratio = lead(results, set, "keygen+sign", "BLAKE3", "aws-lc-rs");
        targets.push(Target(what, ratio, AtLeast(1.15)));
    }
    for (operation, least) in [("decode+verify", 2.0), ("verify", 3.0)] {
        let what = format!("ML-DSA-B-44, {operation}: speed against Ed25519's");
        let ratio = lead(results, 44, operation, "BLAKE3", "ed25519-dalek");
        targets.push(Target(what, ratio, AtLeast(least)));
    }
    let what = "ML-DSA-B-44, sign 100 MiB: time against that of `blake3` with rayon";
    let long = results.get("long-message", "sign", "against blake3");
    targets.push(Target(what.into(), long, AtMost(1.1)));
    targets
}

fn ml_dsa(results: &Results) -> Vec<Target> {
    const BACKENDS: [(&str, f64); 2] = [("avx512", 1.3), ("avx2", 1.0)];

    let verifying = |set, ours: &str| lead(results, set, "decode+verify", ours, "aws-lc-rs");
    let core = |set, backend| verifying(set, &format!("SHAKE {backend}"));
    // The product runs on the best back end that the machine has, and on no other.
    let best = BACKENDS.into_iter().find(|&(backend, _)| core(44, backend).is_some());
    let mut targets = Vec::new();
    for (backend, least) in BACKENDS {
        let against = format!("decode+verify, {backend}: speed against aws-lc-rs's");
        for set in [44, 65, 87] {
            let what = format!("ML-DSA-{set} on our core, {against}");
            targets.push(Target(what, core(set, backend), AtLeast(least)));
        }
        let product = verifying(44, "product").filter(|_| best == Some((backend, least)));
        targets.push(Target(format!("`--alg ml-dsa-44`, {against}"), product, AtLeast(least)));
    }
    targets
}

fn suite(results: &Results) -> Vec<Target> {
    let lead = |table, operation, set: &str, rival: &str| {
        ratio(results, table, operation, &format!("{set}, {rival}"), &format!("{set}, ndnseal"))
    };
    let mut targets = Vec::new();
    for set in ["128s", "128f"] {
        for (hash, least) in [("SHAKE", 3.0), ("SHA2", 1.5)] {
            let what = format!("SLH-DSA-B-{set}, sign: speed against `slh-dsa`'s with {hash}");
            let ratio = lead("slh-dsa", "sign", set, &format!("slh-dsa {hash}"));
            targets.push(Target(what, ratio, AtLeast(least)));
        }
    }
    for set in ["512", "768", "1024"] {
        let leads = ["keygen", "encaps", "decaps"].map(|op| lead("ml-kem", op, set, "ml-kem"));
        let what = format!("ML-KEM-B-{set}, least of three operations: speed against `ml-kem`'s");
        targets.push(Target(what, leads.into_iter().flatten().reduce(f64::min), AtLeast(1.25)));
    }
    targets
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What follows the description of the one target that has `words` in it.
    fn verdict(results: &Results, words: &str) -> String {
        let table = table(results);
        let lines: Vec<_> = table.lines().filter(|line| line.contains(words)).collect();
        assert_eq!(lines.len(), 1, "{words}: {table}");
        lines[0].split_once(" | ").unwrap().1.into()
    }

    #[test]
    fn a_loss_is_marked_and_an_absent_rival_gives_no_verdict() {
        let mut results = Results::default();
        for (row, seconds) in [(DEFAULT, 1.0), (RELAY, 0.4), (TRUSTING, 1.25)] {
            results.set("transfer", row, MEDIAN, seconds);
        }
        assert_eq!(verdict(&results, "bare relay"), "2.50 | at most 1.3 | **missed** |");
        assert_eq!(verdict(&results, "ndnd"), " | at least 3.5 | not measured |");
        assert_eq!(verdict(&results, "--trust"), "0.800 | at least 0.75 | met |");
    }

    #[test]
    fn a_rival_counts_at_its_fastest_row() {
        let mut results = Results::default();
        for (row, seconds) in [(DEFAULT, 1.0), ("ndnd, defaults", 9.0), ("ndnd, tuned", 3.0)] {
            results.set("transfer", row, MEDIAN, seconds);
        }
        assert_eq!(verdict(&results, "ndnd"), "3.00 | at least 3.5 | **missed** |");
    }

    #[test]
    fn a_narrow_miss_is_a_miss_and_looks_like_one() {
        let mut results = Results::default();
        results.set("scale", "sign", "1 GiB, peak MiB", 10.0);
        results.set("scale", "sign", "10 GiB, peak MiB", 82.0001);
        let stored = Results::parse(&results.to_string()).unwrap();
        assert_eq!(verdict(&stored, "growth"), "1.000001 | at most 1 | **missed** |");
        assert_eq!([beside(15.996, 16.0), beside(16.0, 16.0)], ["15.996", "16.0"]);
    }

    #[test]
    fn a_back_end_that_the_machine_lacks_is_not_measured() {
        let mut results = Results::default();
        for (row, time) in
            [("aws-lc-rs", 30.0), ("ndnseal SHAKE avx2", 25.0), ("ndnseal product", 24.0)]
        {
            results.set("ml-dsa-44", row, "decode+verify", time);
        }
        let product = |results: &Results, backend| {
            verdict(results, &format!("`--alg ml-dsa-44`, decode+verify, {backend}"))
        };
        assert_eq!(product(&results, "avx512"), " | at least 1.3 | not measured |");
        assert_eq!(product(&results, "avx2"), "1.25 | at least 1 | met |");

        results.set("ml-dsa-44", "ndnseal SHAKE avx512", "decode+verify", 20.0);
        assert_eq!(product(&results, "avx512"), "1.25 | at least 1.3 | **missed** |");
        assert_eq!(product(&results, "avx2"), " | at least 1 | not measured |");
    }
}
