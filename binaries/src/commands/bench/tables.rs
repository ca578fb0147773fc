//! The results of `bench`, for people.

use std::iter;

use ndnseal_security::Scheme;

use super::grid::Setting;
use super::row::Row;
use super::seconds;
use crate::output;

const LEAST_LEGEND: &str = "\
produce     hash, sign and encode every segment
consume     verify the manifest, then decode and verify the fetched segments
end to end  fetch and verify them through in-process forwarders
wire        the Interests and Data of that fetch; \"in all\" adds the manifest and certificates
Each time is the least of many; × is the speed-up over per-segment with the same algorithm.";

const SPREAD_LEGEND: &str = "\
The spread of the times from end to end, the throughput of their median, and percentiles of
the latency from a segment's Interest to its verification.";

/// What all rows share, the least times, and their spread.
pub(super) fn text(rows: &[Row]) -> String {
    let cases: Vec<_> = rows.iter().map(|row| row.case).collect();
    let (mut labels, mut shared) = Setting::split(&cases);
    let always = [Setting::Algorithm, Setting::Scheme];
    shared.retain(|setting| !always.contains(setting));
    labels.retain(|setting| !always.contains(setting));
    labels.extend(always);

    let mut heading = cases[0].describe(&shared);
    let counts = |row: &Row| (row.segments_fetched, row.segments);
    if rows.iter().all(|row| counts(row) == counts(&rows[0])) {
        let (fetched, segments) = counts(&rows[0]);
        let segments = output::count(segments, "segment");
        heading += &format!("\nA consumer fetches {fetched} of {segments}, in random order");
    }
    let header = ["produce", "", "consume", "", "end to end", "", "wire", "in all"];
    let least = table(&labels, header, rows, |row| least_cells(row, rows));
    let header = ["runs", "10%", "median", "90%", "throughput", "latency 50%", "90%", "99%"];
    let spread = table(&labels, header, rows, spread_cells);
    format!("{heading}\n\n{least}\n\n{LEAST_LEGEND}\n\n{spread}\n\n{SPREAD_LEGEND}")
}

fn table<const N: usize>(
    labels: &[Setting],
    header: [&str; N],
    rows: &[Row],
    cells: impl Fn(&Row) -> [String; N],
) -> String {
    let header = labels.iter().map(|label| label.heading()).chain(header.map(String::from));
    let line = |row: &Row| -> Vec<String> {
        labels.iter().map(|label| label.cell(&row.case)).chain(cells(row)).collect()
    };
    output::table(labels.len(), iter::once(header.collect()).chain(rows.iter().map(line)))
}

fn least_cells(row: &Row, all: &[Row]) -> [String; 8] {
    let mut per_segment = row.case;
    per_segment.shape.scheme = Scheme::PerSegment;
    let baseline = all.iter().find(|other| other.case == per_segment && other.case != row.case);
    let gain = |least: fn(&Row) -> f64| match baseline {
        Some(baseline) => format!("{:.1}×", least(baseline) / least(row)),
        None => String::new(),
    };
    [
        seconds(row.produce.least),
        gain(|row| row.produce.least),
        seconds(row.consume.least),
        gain(|row| row.consume.least),
        seconds(row.end_to_end.least),
        gain(|row| row.end_to_end.least),
        output::size(row.segment_bytes()).to_string(),
        output::size(row.total_bytes()).to_string(),
    ]
}

fn spread_cells(row: &Row) -> [String; 8] {
    let Row { end_to_end, latency, .. } = row;
    [
        end_to_end.count.to_string(),
        seconds(end_to_end.p10),
        seconds(end_to_end.median),
        seconds(end_to_end.p90),
        format!("{}/s", output::size(row.throughput(end_to_end.median) as u64)),
        seconds(latency.median),
        seconds(latency.p90),
        seconds(latency.p99),
    ]
}
