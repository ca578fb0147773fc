//! The charts in `docs/charts`. All but one are of bars.

mod loss;

use crate::results::{Results, figure};
use crate::transfer::{DEFAULT, ENCRYPTED, MEDIAN, MIB, NDND, NFD, RELAY, TRUSTING};

const WIDTH: usize = 760;
const MARGIN: usize = 16;
/// Where the bars start, and the length of a panel's longest.
const LEFT: usize = 330;
const LONGEST: f64 = 340.0;
const PITCH: usize = 26;
const GREY: &str = r##" fill="#57606a""##;

struct Chart {
    title: &'static str,
    /// The section whose machine is named at the foot.
    section: &'static str,
    unit: &'static str,
    /// Each has a heading and a scale of its own.
    panels: Vec<(&'static str, Vec<Bar>)>,
}

struct Bar {
    label: String,
    value: f64,
    /// Drawn in colour.
    ours: bool,
}

/// Each chart's name and SVG.
pub(crate) fn all(results: &Results) -> Vec<(&'static str, String)> {
    let charts = [transfer(results), sign(results), schemes(results), signatures(results)];
    let mut all: Vec<_> = charts.iter().map(|chart| (chart.section, chart.draw(results))).collect();
    if let Some(svg) = loss::draw(results) {
        all.push(("loss", svg));
    }
    all
}

/// A bar for each `(row, label, ours)` that has a figure.
fn bars(rows: &[(&str, &str, bool)], value: impl Fn(&str) -> Option<f64>) -> Vec<Bar> {
    let bar = |&(row, label, ours): &(_, &str, _)| {
        Some(Bar { label: label.into(), value: value(row)?, ours })
    };
    rows.iter().filter_map(bar).collect()
}

fn transfer(results: &Results) -> Chart {
    let rows = [
        (DEFAULT, "ndnseal, every segment verified", true),
        (TRUSTING, "ndnseal, verified by the forwarder too", true),
        (ENCRYPTED, "ndnseal, verified and decrypted", true),
        (NDND, "ndnd, nothing verified", false),
        (NFD, "NFD and ndn-tools, nothing verified", false),
        (RELAY, "The limit: a bare relay, no NDN", false),
    ];
    let speed = |row: &str| Some(MIB as f64 / results.get("transfer", row, MEDIAN)?);
    Chart {
        title: "Moving 256 MiB from producer through forwarder to consumer",
        section: "transfer",
        unit: "MiB/s",
        panels: vec![("Three processes on Unix sockets; longer is faster", bars(&rows, speed))],
    }
}

fn sign(results: &Results) -> Chart {
    let bar = |row: &crate::results::Row| {
        let (label, ours) = (row.name.clone(), row.name.starts_with("ndnseal"));
        Some(Bar { label, value: row.get(MEDIAN)?, ours })
    };
    Chart {
        title: "Signing, verifying or only hashing 1 GiB",
        section: "sign",
        unit: "s",
        panels: vec![("Shorter is faster", results.rows("sign").iter().filter_map(bar).collect())],
    }
}

fn schemes(results: &Results) -> Chart {
    let rows = [
        ("per-segment, ed25519", "per-segment", false),
        ("sha256-merkle, ed25519", "sha256-merkle", true),
        ("blake3-merkle, ed25519", "blake3-merkle", true),
    ];
    let panel =
        |heading, column| (heading, bars(&rows, |row| results.get("schemes-4", row, column)));
    Chart {
        title: "The three schemes under Ed25519: 4 MiB in 1,024 segments, one thread",
        section: "schemes",
        unit: "ms",
        panels: vec![
            panel("Produce all; shorter is faster", "Produce, ms"),
            panel("Consume 102", "Consume, ms"),
            panel("Fetch 102 end to end", "End to end, ms"),
        ],
    }
}

fn signatures(results: &Results) -> Chart {
    let rows = [
        ("ndnseal BLAKE3", "ML-DSA-B-44, ndnseal", true),
        ("aws-lc-rs", "ML-DSA-44, aws-lc-rs", false),
        ("libcrux-ml-dsa", "ML-DSA-44, libcrux-ml-dsa", false),
        ("ml-dsa", "ML-DSA-44, ml-dsa", false),
        ("ed25519-dalek", "Ed25519, ed25519-dalek", false),
    ];
    let panel =
        |heading, column| (heading, bars(&rows, |row| results.get("ml-dsa-44", row, column)));
    Chart {
        title: "Signatures on a 32-byte message",
        section: "signatures",
        unit: "µs",
        panels: vec![
            panel("Sign; shorter is faster", "sign"),
            panel("Decode the key and verify", "decode+verify"),
        ],
    }
}

impl Chart {
    fn draw(&self, results: &Results) -> String {
        let mut y = 30;
        let mut body = String::new();
        for (heading, bars) in &self.panels {
            y += PITCH;
            body += &text(MARGIN, y, GREY, heading);
            let most = bars.iter().map(|bar| bar.value).fold(0.0, f64::max);
            for Bar { label, value, ours } in bars {
                y += PITCH;
                let (top, length) = (y - 14, (value / most * LONGEST).round() as usize);
                let fill = if *ours { "#0969da" } else { "#afb8c1" };
                body += &text(LEFT - 10, y, r#" text-anchor="end""#, label);
                body += &format!(
                    "<rect x=\"{LEFT}\" y=\"{top}\" width=\"{length}\" height=\"18\" fill=\"{fill}\"/>\n"
                );
                body +=
                    &text(LEFT + length + 6, y, "", &format!("{} {}", figure(*value), self.unit));
            }
            y += 6;
        }
        let machine = results.note(self.section).unwrap_or("Not measured");
        document(self.title, &body, y + PITCH, machine)
    }
}

/// A whole SVG: the title, `body`, and at the height `foot` the machine.
fn document(title: &str, body: &str, foot: usize, machine: &str) -> String {
    let heading = text(MARGIN, 30, r#" font-size="17" font-weight="bold""#, title);
    let machine = text(MARGIN, foot, &format!(r#"{GREY} font-size="11""#), machine);
    let height = foot + MARGIN;
    // The white ground keeps it readable on a dark page.
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" role="img" font-family="Helvetica, Arial, sans-serif" font-size="14" fill="#1f2328">
<title>{title}</title>
<rect width="{WIDTH}" height="{height}" rx="6" fill="#fff"/>
{heading}{body}{machine}</svg>
"##
    )
}

fn text(x: usize, y: usize, attributes: &str, text: &str) -> String {
    let text = text.replace('&', "&amp;").replace('<', "&lt;");
    format!("<text x=\"{x}\" y=\"{y}\"{attributes}>{text}</text>\n")
}
