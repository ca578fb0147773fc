//! The charts in `docs/charts`.

use crate::chart::{Axis, Bar, Bars, Frame, Line, Lines, Panel, Tick};
use crate::contest::MEDIAN;
use crate::loss::LOSSES;
use crate::results::{Results, Row, figure};
use crate::transfer::MIB;

/// Each chart's name, which is its section's, and its SVG.
pub(crate) fn all(results: &Results) -> [(&'static str, String); 6] {
    [
        ("transfer", transfer(results)),
        ("direct", direct(results)),
        ("loss", loss(results)),
        ("signatures", signatures(results)),
        ("schemes", schemes(results)),
        ("sign", sign(results)),
    ]
}

fn transfer(results: &Results) -> String {
    let title = "Moving 256 MiB from producer through forwarder to consumer";
    let subtitle = "Longer is faster. ndnseal verifies every segment, and the others nothing.";
    speeds(results, "transfer").draw(&frame(results, "transfer", title, subtitle))
}

fn direct(results: &Results) -> String {
    let title = "Moving 256 MiB from a server to a client on loopback";
    let subtitle =
        "Longer is faster. ndnseal verifies the publisher, TLS the server, and sendme a hash.";
    speeds(results, "direct").draw(&frame(results, "direct", title, subtitle))
}

fn speeds(results: &Results, table: &str) -> Bars {
    let speed = |row: &Row| Some(bar(&row.name, MIB as f64 / row.get(MEDIAN)?));
    let bars = results.rows(table).iter().filter_map(speed).collect();
    let format = |speed| format!("{} MiB/s", figure(speed));
    Bars { panels: vec![Panel { heading: String::new(), bars, format }] }
}

fn loss(results: &Results) -> String {
    let positions = || (0u8..).map(f64::from).zip(LOSSES);
    let line = |row: &Row| {
        let point = |(position, loss)| Some((position, row.get(loss)?.into()));
        let figures: Vec<_> = row.cells.iter().map(|&(_, mbit)| figure(mbit)).collect();
        let label = format!("{} ({})", row.name, figures.join(", "));
        Line { label, points: positions().filter_map(point).collect() }
    };
    let lines = Lines {
        across: "IP packets lost each way".into(),
        ticks: positions().map(|(position, loss)| Tick { position, label: loss.into() }).collect(),
        lines: results.rows("loss").iter().map(line).collect(),
        format: |mbit| format!("{mbit:.0}"),
        axis: Axis::Linear,
    };
    let title = "Goodput over 100 Mbit/s with a round trip of 50 ms";
    lines.draw(&frame(results, "loss", title, "Mbit/s in the first 12 s. Higher is faster."))
}

fn signatures(results: &Results) -> String {
    const OURS: [(&str, &str); 3] = [
        ("ndnseal BLAKE3", "ndnseal, ML-DSA-B"),
        ("ndnseal SHAKE", "ndnseal's core, ML-DSA"),
        ("ndnseal product", "ndnseal --alg ml-dsa-44"),
    ];
    const XOFS: [(&str, &str); 4] = [
        ("ndnseal TurboSHAKE", "ndnseal's core, TurboSHAKE"),
        ("ndnseal AES", "ndnseal's core, AES-256-CTR"),
        ("ndnseal SHA-2", "ndnseal's core, SHA-2"),
        ("ndnseal Ascon", "ndnseal's core, Ascon"),
    ];
    /// These expand the matrix anew for each signature.
    const KEEPING_NOTHING: [(&str, &str); 2] =
        [("aws-lc-rs", "aws-lc-rs"), ("libcrux-ml-dsa", "libcrux-ml-dsa")];
    const KEEPING: [(&str, &str); 2] =
        [("ml-dsa", "ml-dsa"), ("ed25519-dalek", "Ed25519, ed25519-dalek")];

    let panel = |heading: &str, column, rows: &[&[(&str, &str)]]| Panel {
        heading: heading.into(),
        bars: bars(results, "ml-dsa-44", column, &rows.concat()),
        format: |time| format!("{} µs", figure(time)),
    };
    let panels = vec![
        panel(
            "Decode a key and verify",
            "decode+verify",
            &[&OURS, &XOFS, &KEEPING_NOTHING, &KEEPING],
        ),
        panel("Make a key and sign once", "keygen+sign", &[&OURS, &KEEPING_NOTHING, &KEEPING]),
        panel("Sign with a key that is kept expanded", "sign", &[&OURS, &KEEPING]),
    ];
    let title = "ML-DSA-44 and ML-DSA-B-44 on a 32-byte message";
    Bars { panels }.draw(&frame(results, "signatures", title, "Shorter is faster."))
}

fn schemes(results: &Results) -> String {
    const ROWS: [(&str, &str); 6] = [
        ("per-segment, ed25519", "per-segment, Ed25519"),
        ("bare ed25519-dalek, one batch", "Ed25519 verified in one batch"),
        ("per-segment, ml-dsa-b-44", "per-segment, ML-DSA-B-44"),
        ("sha256-merkle, ed25519", "ndnseal's sha256-merkle, Ed25519"),
        ("blake3-merkle, ed25519", "ndnseal's blake3-merkle, Ed25519"),
        ("blake3-merkle, ml-dsa-b-44", "ndnseal's blake3-merkle, ML-DSA-B-44"),
    ];
    let panel = |heading: &str, column| Panel {
        heading: heading.into(),
        bars: bars(results, "schemes-4", column, &ROWS),
        format: |time| format!("{} ms", figure(time)),
    };
    let panels = vec![
        panel("Produce all", "Produce, ms"),
        panel("Consume 102", "Consume, ms"),
        panel("Fetch 102 end to end", "End to end, ms"),
    ];
    let title = "The three schemes: 4 MiB in 1,024 segments, on one thread";
    Bars { panels }.draw(&frame(results, "schemes", title, "Shorter is faster."))
}

fn sign(results: &Results) -> String {
    let time = |row: &Row| Some(bar(&row.name, row.get(MEDIAN)?));
    let bars = results.rows("sign").iter().filter_map(time).collect();
    let format = |time| format!("{} s", figure(time));
    let panels = vec![Panel { heading: String::new(), bars, format }];
    let title = "Signing, verifying or only hashing 1 GiB";
    Bars { panels }.draw(&frame(results, "sign", title, "Shorter is faster."))
}

/// A bar for each `(row, label)` that has a figure in `column`.
fn bars(results: &Results, table: &str, column: &str, rows: &[(&str, &str)]) -> Vec<Bar> {
    let found = |&(row, label): &(&str, &str)| Some(bar(label, results.get(table, row, column)?));
    rows.iter().filter_map(found).collect()
}

/// Ours are in colour.
fn bar(label: &str, value: f64) -> Bar {
    let is_muted = !label.starts_with("ndnseal");
    Bar { label: label.replace('`', ""), point: value.into(), is_muted }
}

fn frame(results: &Results, section: &str, title: &str, subtitle: &str) -> Frame {
    let machine = results.note(section).unwrap_or("Not measured");
    let notes = vec![format!("cargo run -p ndnseal-benches -- {section}"), machine.into()];
    Frame { title: title.into(), subtitle: subtitle.into(), notes }
}
