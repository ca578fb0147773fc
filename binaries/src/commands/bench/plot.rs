//! The chart of `--svg`: lines over the first numeric setting that varies, or else bars.

use ndnseal_security::Scheme;

use super::chart::{Axis, Bar, Bars, Frame, Line, Lines, Panel, Point, Tick};
use super::grid::{Case, Setting};
use super::row::Row;
use super::samples::Summary;
use super::seconds;

/// More lines than this cannot be told apart, so they become bars.
const MAX_LINES: usize = 12;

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

pub(super) fn svg(rows: &[Row], measure: Measure, machine: &str) -> String {
    let cases: Vec<_> = rows.iter().map(|row| row.case).collect();
    let (varied, shared) = Setting::split(&cases);
    let frame = Frame {
        title: measure.title().into(),
        subtitle: measure.subtitle().into(),
        notes: vec![cases[0].describe(&shared), machine.into()],
    };
    let across = varied.iter().find(|setting| setting.value(&cases[0]).is_number());
    match across.map(|&across| lines(rows, measure, across, &varied)) {
        Some(lines) if lines.lines.len() <= MAX_LINES => lines.draw(&frame),
        _ => bars(rows, measure, &varied).draw(&frame),
    }
}

fn lines(rows: &[Row], measure: Measure, across: Setting, varied: &[Setting]) -> Lines {
    let number = |case: &Case| across.value(case).as_f64().expect("the setting is a number");
    let numbers = || rows.iter().map(|row| number(&row.case));
    let least = numbers().fold(f64::INFINITY, f64::min);
    let is_logarithmic = least > 0.0 && numbers().any(|number| number >= 8.0 * least);
    let position = |case: &Case| if is_logarithmic { number(case).ln() } else { number(case) };

    let others: Vec<_> = varied.iter().copied().filter(|&setting| setting != across).collect();
    let mut lines: Vec<Line> = Vec::new();
    let mut ticks = Vec::new();
    for row in rows {
        let label = label(&row.case, &others);
        let point = (position(&row.case), measure.of(row));
        match lines.iter_mut().find(|line| line.label == label) {
            Some(line) => line.points.push(point),
            None => lines.push(Line { label, points: vec![point] }),
        }
        ticks.push(Tick { position: position(&row.case), label: across.cell(&row.case) });
    }
    let scale = if is_logarithmic { " (logarithmic)" } else { "" };
    Lines {
        across: across.heading() + scale,
        ticks,
        lines,
        axis: Axis::Fitting,
        format: measure.format(),
    }
}

fn bars(rows: &[Row], measure: Measure, varied: &[Setting]) -> Bars {
    let bar = |row: &Row| Bar {
        label: label(&row.case, varied),
        point: measure.of(row),
        is_muted: row.case.shape.scheme == Scheme::PerSegment,
    };
    let bars = rows.iter().map(bar).collect();
    Bars { panels: vec![Panel { heading: String::new(), bars, format: measure.format() }] }
}

fn label(case: &Case, settings: &[Setting]) -> String {
    case.describe(if settings.is_empty() { &[Setting::Scheme] } else { settings })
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
        let times = |it: &Summary| Point { value: it.median, spread: Some([it.p10, it.p90]) };
        match self {
            Self::Produce => times(&row.produce),
            Self::Consume => times(&row.consume),
            Self::Open => times(&row.open),
            Self::EndToEnd => times(&row.end_to_end),
            Self::Throughput => {
                let Summary { p10, median, p90, .. } = row.end_to_end;
                let spread = [row.throughput(p90), row.throughput(p10)];
                Point { value: row.throughput(median), spread: Some(spread) }
            }
            Self::Latency => {
                let Summary { p10, median, p99, .. } = row.latency;
                Point { value: median, spread: Some([p10, p99]) }
            }
            Self::Wire => ((row.total_bytes() - row.counts.content_bytes) as f64).into(),
        }
    }

    fn format(self) -> fn(f64) -> String {
        match self {
            Self::Throughput => |rate| bytes(rate) + "/s",
            Self::Wire => bytes,
            _ => |time| if time == 0.0 { "0".into() } else { seconds(time) },
        }
    }
}

/// In powers of ten, in which the marks on an axis are round.
fn bytes(bytes: f64) -> String {
    indicatif::DecimalBytes(bytes.round() as u64).to_string().replace(".00 ", " ")
}
