//! The chart of `--svg`: lines over the first numeric setting that varies, or else bars.

use ndnseal_bench::{Chart, Point, Row, Series, Table};

use super::seconds;
use super::tables::{Settings, both_ways, describe, number, value};

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
pub(super) enum Measure {
    Produce,
    Consume,
    Open,
    #[default]
    EndToEnd,
    Throughput,
    Latency,
    Wire,
}

pub(super) fn svg(results: &Table, settings: &Settings, measure: Measure, machine: &str) -> String {
    let first = &results.rows[0];
    let chart = Chart {
        title: measure.title().into(),
        subtitle: measure.subtitle().into(),
        notes: vec![describe(&first.cells, &settings.shared), machine.into()],
    };
    let lines = settings.varied.iter().find(|setting| first.number(setting).is_some());
    lines
        .and_then(|across| lines_over(&chart, results, &settings.varied, across, measure))
        .unwrap_or_else(|| {
            let bar = |row| Point { label: label(row, &settings.varied), ..measure.of(row) };
            let points = results.rows.iter().map(bar).collect();
            chart.bars(&[Series { label: String::new(), points, format: measure.format() }])
        })
}

fn lines_over(
    chart: &Chart,
    results: &Table,
    varied: &[&str],
    across: &str,
    measure: Measure,
) -> Option<String> {
    let numbers = || results.rows.iter().map(|row| number(row, across));
    let least = numbers().fold(f64::INFINITY, f64::min);
    let is_logarithmic = least > 0.0 && numbers().any(|number| number >= 8.0 * least);

    let others: Vec<_> = varied.iter().copied().filter(|&setting| setting != across).collect();
    let mut lines: Vec<Series> = Vec::new();
    for (row, number) in results.rows.iter().zip(numbers()) {
        let position = if is_logarithmic { number.ln() } else { number };
        let point = Point { label: value(&row.cells, across), position, ..measure.of(row) };
        let label = label(row, &others);
        match lines.iter_mut().find(|line| line.label == label) {
            Some(line) => line.points.push(point),
            None => lines.push(Series { label, points: vec![point], format: measure.format() }),
        }
    }
    let scale = if is_logarithmic { " (logarithmic)" } else { "" };
    chart.lines(&(across.replace('_', " ") + scale), &lines)
}

fn label(row: &Row, settings: &[&str]) -> String {
    describe(&row.cells, if settings.is_empty() { &["scheme"] } else { settings })
}

impl Measure {
    fn title(self) -> &'static str {
        match self {
            Self::Produce => "Time to hash, sign and encode every segment",
            Self::Consume => "Time to verify the manifest and the fetched segments",
            Self::Open => "Time to fetch and verify the manifest",
            Self::EndToEnd => "Time to fetch and verify the segments",
            Self::Throughput => "Verified content a second, of all consumers",
            Self::Latency => "Latency from a segment's Interest to its verification",
            Self::Wire => "Bytes on the consumers' links beyond the content",
        }
    }

    fn subtitle(self) -> &'static str {
        match self {
            Self::Latency => {
                "The median segment, with whiskers from the 10th to the 99th percentile"
            }
            Self::Wire => "Interests and Data, with the manifest and the certificates",
            _ => "The median run, with whiskers from the 10th to the 90th percentile",
        }
    }

    fn of(self, row: &Row) -> Point {
        const RUNS: [&str; 3] = ["p10", "median", "p90"];
        let times = |stage, figures: [&str; 3]| {
            figures.map(|it| number(row, &format!("{stage}_{it}_seconds")))
        };
        let content = number(row, "content_bytes");
        let [low, value, high] = match self {
            Self::Produce => times("produce", RUNS),
            Self::Consume => times("consume", RUNS),
            Self::Open => times("open", RUNS),
            Self::EndToEnd => times("end_to_end", RUNS),
            Self::Throughput => {
                times("end_to_end", ["p90", "median", "p10"]).map(|it| content / it)
            }
            Self::Latency => times("latency", ["p10", "p50", "p99"]),
            Self::Wire => [both_ways(row, "total_bytes") - content; 3],
        };
        let is_muted = row.cells["scheme"] == "per-segment";
        Point { value, spread: (low < high).then_some([low, high]), is_muted, ..Point::default() }
    }

    fn format(self) -> fn(f64) -> String {
        match self {
            Self::Throughput => |rate| bytes(rate) + "/s",
            Self::Wire => bytes,
            _ => seconds,
        }
    }
}

/// In powers of ten, in which the marks on an axis are round.
fn bytes(bytes: f64) -> String {
    indicatif::DecimalBytes(bytes.round() as u64).to_string().replace(".00 ", " ")
}
