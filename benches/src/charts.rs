//! The charts in `docs/charts`.

use ndnseal_bench::{Chart, Point, Row, Series, figure};

use crate::COMMAND;
use crate::programs::MEDIAN;
use crate::results::Results;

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
    speeds(results, "transfer", title, subtitle)
}

fn direct(results: &Results) -> String {
    let title = "Moving 256 MiB from a server to a client on loopback";
    let subtitle = "Longer is faster. ndnseal verifies the publisher, and TLS only the server.";
    speeds(results, "direct", title, subtitle)
}

fn speeds(results: &Results, table: &str, title: &str, subtitle: &str) -> String {
    let speed = |row: &Row| Some(bar(&row.name, 256.0 / row.number(MEDIAN)?));
    let points = results.rows(table).iter().filter_map(speed).collect();
    let panel = Series { label: String::new(), points, format: |speed| figure(speed) + " MiB/s" };
    chart(results, table, title, subtitle).bars(&[panel])
}

fn loss(results: &Results) -> String {
    let line = |row: &Row| {
        let point = |(at, loss): (u8, &String)| {
            Some(Point { position: at.into(), ..bar(loss, row.number(loss)?) })
        };
        let points: Vec<_> = (0..).zip(row.cells.keys()).filter_map(point).collect();
        let figures: Vec<_> = points.iter().map(|point| figure(point.value)).collect();
        let label = format!("{} ({})", row.name, figures.join(", "));
        Series { label, points, format: |mbit| format!("{mbit:.0}") }
    };
    let lines: Vec<_> = results.rows("loss").iter().map(line).collect();
    let title = "Goodput over 100 Mbit/s with a round trip of 50 ms";
    let chart = chart(results, "loss", title, "Mbit/s in the first 12 s. Higher is faster.");
    chart.lines("IP packets lost each way", &lines).expect("there are at most five lines")
}

fn signatures(results: &Results) -> String {
    const OURS: [(&str, &str); 3] = [
        ("ndnseal BLAKE3*", "ndnseal, ML-DSA-B"),
        ("ndnseal SHAKE*", "ndnseal's core, ML-DSA"),
        ("ndnseal product", "ndnseal --alg ml-dsa-44"),
    ];
    const XOFS: [(&str, &str); 4] = [
        ("ndnseal TurboSHAKE*", "ndnseal's core, TurboSHAKE"),
        ("ndnseal AES*", "ndnseal's core, AES-256-CTR"),
        ("ndnseal SHA-2*", "ndnseal's core, SHA-2"),
        ("ndnseal Ascon*", "ndnseal's core, Ascon"),
    ];
    /// These expand the matrix anew for each signature.
    const KEEPING_NOTHING: [(&str, &str); 2] =
        [("aws-lc-rs", "aws-lc-rs"), ("libcrux-ml-dsa", "libcrux-ml-dsa")];
    const KEEPING: [(&str, &str); 2] =
        [("ml-dsa", "ml-dsa"), ("ed25519-dalek", "Ed25519, ed25519-dalek")];

    let panel = |heading: &str, column, rows: &[&[(&str, &str)]]| Series {
        label: heading.into(),
        points: bars(results, "ml-dsa-44", column, &rows.concat()),
        format: |time| format!("{} µs", figure(time)),
    };
    let panels = [
        panel(
            "Decode a key and verify",
            "decode+verify",
            &[&OURS, &XOFS, &KEEPING_NOTHING, &KEEPING],
        ),
        panel("Make a key and sign once", "keygen+sign", &[&OURS, &KEEPING_NOTHING, &KEEPING]),
        panel("Sign with a key that is kept expanded", "sign", &[&OURS, &KEEPING]),
    ];
    let title = "ML-DSA-44 and ML-DSA-B-44 on a 32-byte message";
    chart(results, "signatures", title, "Shorter is faster.").bars(&panels)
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
    let panel = |heading: &str, column| Series {
        label: heading.into(),
        points: bars(results, "schemes-4", column, &ROWS),
        format: |time| format!("{} ms", figure(time)),
    };
    let panels = [
        panel("Produce all", "Produce, ms"),
        panel("Consume 102", "Consume, ms"),
        panel("Fetch 102 end to end", "End to end, ms"),
    ];
    let title = "The three schemes: 4 MiB in 1,024 segments, on one thread";
    chart(results, "schemes", title, "Shorter is faster.").bars(&panels)
}

fn sign(results: &Results) -> String {
    let time = |row: &Row| Some(bar(&row.name, row.number(MEDIAN)?));
    let points = results.rows("sign").iter().filter_map(time).collect();
    let format = |time| format!("{} s", figure(time));
    let panels = [Series { label: String::new(), points, format }];
    let title = "Signing, verifying or only hashing 1 GiB";
    chart(results, "sign", title, "Shorter is faster.").bars(&panels)
}

/// A bar for each `(row, label)` that has a figure in `column`.
fn bars(results: &Results, table: &str, column: &str, rows: &[(&str, &str)]) -> Vec<Point> {
    let found =
        |&(row, label): &(&str, &str)| Some(bar(label, results.number(table, row, column)?));
    rows.iter().filter_map(found).collect()
}

/// Ours are in colour.
fn bar(label: &str, value: f64) -> Point {
    let is_muted = !label.starts_with("ndnseal");
    Point { label: label.replace('`', ""), value, is_muted, ..Point::default() }
}

fn chart(results: &Results, section: &str, title: &str, subtitle: &str) -> Chart {
    let machine = results.notes.get(section).map_or("Not measured", String::as_str);
    let notes = vec![format!("{COMMAND} {section}"), machine.into()];
    Chart { title: title.into(), subtitle: subtitle.into(), notes }
}
