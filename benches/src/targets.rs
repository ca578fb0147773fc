//! Each target, beside the ratio that was measured for it.

use crate::results::{Results, figure};
use crate::transfer::{DEFAULT, ENCRYPTED, MEDIAN, NDND, RELAY, TRUSTING};
use crate::web;

#[derive(Clone, Copy)]
enum Bound {
    AtLeast(f64),
    AtMost(f64),
}
use Bound::{AtLeast, AtMost};

struct Target(String, Option<f64>, Bound);

pub(crate) fn table(results: &Results) -> String {
    let mut out = String::from("| Ratio | Measured | Target | |\n|---|--:|---|---|");
    for Target(what, ratio, bound) in
        [processes, schemes, signatures].into_iter().flat_map(|targets| targets(results))
    {
        let (bound, met) = match bound {
            AtLeast(least) => (format!("at least {least}"), ratio.map(|ratio| ratio >= least)),
            AtMost(most) => (format!("at most {most}"), ratio.map(|ratio| ratio <= most)),
        };
        let verdict = met.map_or("not measured", |met| if met { "met" } else { "**missed**" });
        let ratio = ratio.map(figure).unwrap_or_default();
        out += &format!("\n| {what} | {ratio} | {bound} | {verdict} |");
    }
    out
}

/// The figure of row `over` divided by that of row `under`.
fn ratio(results: &Results, table: &str, column: &str, over: &str, under: &str) -> Option<f64> {
    Some(results.get(table, over, column)? / results.get(table, under, column)?)
}

fn processes(results: &Results) -> Vec<Target> {
    let time = |table, over: &str, under: &str| ratio(results, table, MEDIAN, over, under);
    let transfer = |what, over, under, bound| {
        Target(format!("Transfer: {what}"), time("transfer", over, under), bound)
    };
    let mut targets = vec![
        transfer("time against the bare relay's", DEFAULT, RELAY, AtMost(2.0)),
        transfer("speed against ndnd's, which verifies nothing", NDND, DEFAULT, AtLeast(3.5)),
        transfer("speed with `forward --trust` against without", DEFAULT, TRUSTING, AtLeast(0.75)),
        transfer("speed when encrypted against plain", DEFAULT, ENCRYPTED, AtLeast(0.6)),
    ];
    for (row, least) in [(web::LOOPBACK, 0.8), (web::LINK, 0.9)] {
        let seconds = |column| results.get("web", row, column);
        let ratio = seconds(web::CURL).zip(seconds(web::OURS)).map(|(curl, ours)| curl / ours);
        let what = format!("From nginx, {row}: speed against curl's, which verifies nothing");
        targets.push(Target(what, ratio, AtLeast(least)));
    }
    let b3sum = results.rows("sign").iter().filter(|row| row.name.starts_with("b3sum"));
    let b3sum = b3sum.filter_map(|row| row.get(MEDIAN)).reduce(f64::min);
    for verb in ["sign", "verify"] {
        let ours = |scheme| format!("ndnseal {verb}, {scheme}");
        targets.push(Target(
            format!("`{verb}`, blake3-merkle: time against the fastest `b3sum`'s"),
            results.get("sign", &ours("blake3-merkle"), MEDIAN).zip(b3sum).map(|(a, b)| a / b),
            AtMost(1.15),
        ));
        targets.push(Target(
            format!("`{verb}`, sha256-merkle: speed against `openssl dgst`'s"),
            time("sign", "openssl", &ours("sha256-merkle")),
            AtLeast(1.8),
        ));
    }
    let steps = ["sign", "put", "get"].map(|s| time("directory", &format!("`ndnseal {s}"), "`cp"));
    let what = "100,000 files: time to sign, put and get against `cp -r`'s";
    targets.push(Target(what.into(), steps.into_iter().sum(), AtMost(5.0)));
    let overhead = results.get("wire", "1 GiB", "Overhead");
    targets.push(Target("Wire overhead at 1 GiB, % of the content".into(), overhead, AtMost(7.0)));
    for step in ["sign", "verify", "get"] {
        let pace = |size| results.get("scale", step, &format!("{size} GiB, s per GiB"));
        let ratio = pace(10).zip(pace(1)).map(|(large, small)| large / small);
        let what = format!("`{step}`: time per byte at 10 GiB against 1 GiB");
        targets.push(Target(what, ratio, AtMost(1.2)));
    }
    // The tree has 64 bytes for each segment of 8 KiB, which is 8 MiB for each GiB.
    let growth = results.rows("scale").iter().filter_map(|row| {
        let mib = row.get("10 GiB, peak MiB")? - row.get("1 GiB, peak MiB")?;
        Some(mib.round() / (9.0 * 8.0))
    });
    let what = "Largest growth in memory from 1 to 10 GiB, in whole MiB, against the tree's";
    targets.push(Target(what.into(), growth.reduce(f64::max), AtMost(1.0)));
    targets
}

fn schemes(results: &Results) -> Vec<Target> {
    let (mut targets, baseline) = (Vec::new(), "per-segment, ed25519");
    let time =
        |work, over, under: &str| ratio(results, "schemes-4", &format!("{work}, ms"), over, under);
    for (work, bounds) in
        [("Produce", [13.0, 9.0]), ("Consume", [13.0, 9.0]), ("End to end", [10.0, 8.0])]
    {
        for (scheme, least) in ["blake3-merkle", "sha256-merkle"].into_iter().zip(bounds) {
            let what = format!("{work}, 4 MiB: {scheme}'s speed against per-segment Ed25519's");
            let ratio = time(work, baseline, &format!("{scheme}, ed25519"));
            targets.push(Target(what, ratio, AtLeast(least)));
        }
    }
    for work in ["Produce", "Consume"] {
        let what = format!("{work}, 4 MiB: per-segment's time against bare ed25519-dalek's");
        targets.push(Target(what, time(work, baseline, "bare ed25519-dalek"), AtMost(1.15)));
    }
    for (case, row) in
        [("hit", "hit"), ("miss", "miss, 10 routes"), ("miss, a million routes", "miss, 1000000")]
    {
        let what = format!("Forwarder, {case}: time against BLAKE3's for 4 KiB");
        targets.push(Target(what, ratio(results, "forwarder", "ns", row, "BLAKE3"), AtMost(1.0)));
    }
    targets
}

fn signatures(results: &Results) -> Vec<Target> {
    let (mut targets, ours) = (Vec::new(), "ndnseal BLAKE3");
    for set in [44, 65] {
        for (operation, least) in [("keygen", 1.3), ("sign", 1.15), ("decode+verify", 1.3)] {
            let lead = ["aws-lc-rs", "libcrux-ml-dsa", "ml-dsa"].into_iter().filter_map(|rival| {
                ratio(results, &format!("ml-dsa-{set}"), operation, rival, ours)
            });
            let what = format!("ML-DSA-B-{set}, {operation}: speed against the fastest ML-DSA's");
            targets.push(Target(what, lead.reduce(f64::min), AtLeast(least)));
        }
    }
    for (operation, least) in [("decode+verify", 2.0), ("verify", 3.0)] {
        let what = format!("ML-DSA-B-44, {operation}: speed against Ed25519's");
        let ratio = ratio(results, "ml-dsa-44", operation, "ed25519-dalek", ours);
        targets.push(Target(what, ratio, AtLeast(least)));
    }
    let what = "ML-DSA-B-44, sign 100 MiB: time against that of `blake3` with rayon";
    let long = results.get("long-message", "sign", "against blake3");
    targets.push(Target(what.into(), long, AtMost(1.1)));

    let lead = |table, operation, set: &str, rival: &str| {
        ratio(results, table, operation, &format!("{set}, {rival}"), &format!("{set}, ndnseal"))
    };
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

    #[test]
    fn a_loss_is_marked_and_an_absent_rival_gives_no_verdict() {
        let mut results = Results::default();
        for (row, seconds) in [(DEFAULT, 1.0), (RELAY, 0.4), (TRUSTING, 1.25)] {
            results.set("transfer", row, MEDIAN, seconds);
        }
        let table = table(&results);
        let lines: Vec<_> = table.lines().skip(2).collect();
        assert!(lines[0].ends_with("| 2.50 | at most 2 | **missed** |"), "{table}");
        assert!(lines[1].ends_with("|  | at least 3.5 | not measured |"), "{table}");
        assert!(lines[2].ends_with("| 0.800 | at least 0.75 | met |"), "{table}");
    }
}
