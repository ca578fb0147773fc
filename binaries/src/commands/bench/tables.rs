//! The results of `bench`, for people.

use ndnseal_bench::{Row, Table};
use serde_json::{Map, Value};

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

/// The columns that hold the settings, divided by whether the rows differ in them.
pub(super) struct Settings<'a> {
    pub(super) varied: Vec<&'a str>,
    pub(super) shared: Vec<&'a str>,
}

/// What all rows share, the least times, and their spread.
pub(super) fn text(results: &Table, settings: &Settings) -> String {
    let always = ["algorithm", "scheme"];
    let without = |all: &[&'_ str]| {
        Vec::from_iter(all.iter().filter(|it| !always.contains(it)).map(|it| it.to_string()))
    };
    let others = without(&settings.varied);
    let mut heading = describe(&results.rows[0].cells, &without(&settings.shared));
    if let [Some(fetched), Some(all)] =
        ["segments_fetched", "segments"].map(|it| results.shared(it))
    {
        let all = output::count(all.as_u64().unwrap_or(0), "segment");
        heading += &format!("\nA consumer fetches {fetched} of {all}, in random order");
    }

    let (mut least, mut spread) = (Table::default(), Table::default());
    for row in &results.rows {
        let name = describe(&row.cells, &[&others[..], &always.map(String::from)].concat());
        let is_baseline = |other: &&Row| {
            let agrees = |setting: &str| other.cells[setting] == row.cells[setting];
            other.cells["scheme"] == "per-segment"
                && !agrees("scheme")
                && agrees("algorithm")
                && others.iter().all(|setting| agrees(setting))
        };
        let baseline = results.rows.iter().find(is_baseline);
        for stage in ["produce", "consume", "end to end"] {
            let time = |row| number(row, &format!("{}_seconds", stage.replace(' ', "_")));
            let gain = baseline.map(|baseline| format!("({:.1}×) ", time(baseline) / time(row)));
            least.set(&name, stage, gain.unwrap_or_default() + &seconds(time(row)));
        }
        for (column, kind) in [("wire", "bytes"), ("in all", "total_bytes")] {
            least.set(&name, column, output::size(both_ways(row, kind) as u64).to_string());
        }

        spread.set(&name, "runs", row.cells["end_to_end_runs"].clone());
        for (column, figure) in [("10%", "p10"), ("median", "median"), ("90%", "p90")] {
            spread.set(
                &name,
                column,
                seconds(number(row, &format!("end_to_end_{figure}_seconds"))),
            );
        }
        let throughput = output::size(number(row, "throughput_bytes_per_second") as u64);
        spread.set(&name, "throughput", format!("{throughput}/s"));
        for percent in [50, 90, 99] {
            let latency = seconds(number(row, &format!("latency_p{percent}_seconds")));
            spread.set(&name, &format!("latency {percent}%"), latency);
        }
    }
    format!("{heading}\n\n{least}\n\n{LEAST_LEGEND}\n\n{spread}\n\n{SPREAD_LEGEND}")
}

/// A figure that every row has.
pub(super) fn number(row: &Row, column: &str) -> f64 {
    row.number(column).unwrap_or(0.0)
}

/// The `bytes` or `total_bytes` that were sent and received.
pub(super) fn both_ways(row: &Row, kind: &str) -> f64 {
    number(row, &format!("{kind}_sent")) + number(row, &format!("{kind}_received"))
}

/// The values that `cells` have for `settings`, such as "4 KiB segments, 2 hops".
pub(super) fn describe(cells: &Map<String, Value>, settings: &[impl AsRef<str>]) -> String {
    let phrase = |setting: &str| {
        let value = value(cells, setting);
        match setting {
            "segment_size" => format!("{value} segments"),
            "fraction" => format!("{value} fetched"),
            "certificates" | "hops" | "consumers" => {
                output::count(cells[setting].as_u64().unwrap_or(0), setting.trim_end_matches('s'))
            }
            "cache" => format!("cache {value}"),
            "proof" => format!("{value} proofs"),
            _ => value,
        }
    };
    Vec::from_iter(settings.iter().map(|setting| phrase(setting.as_ref()))).join(", ")
}

/// The value of one setting. A size is in the largest unit that divides it, so no two read alike.
pub(super) fn value(cells: &Map<String, Value>, setting: &str) -> String {
    match (setting, &cells[setting]) {
        ("size" | "segment_size", bytes) => match bytes.as_u64().unwrap_or(0) {
            bytes @ 1.. if bytes.is_multiple_of(1 << 20) => format!("{} MiB", bytes >> 20),
            bytes @ 1.. if bytes.is_multiple_of(1 << 10) => format!("{} KiB", bytes >> 10),
            bytes => format!("{bytes} B"),
        },
        // The narrower type hides the error of the multiplication.
        ("fraction", share) => format!("{}%", (share.as_f64().unwrap_or(0.0) * 100.0) as f32),
        (_, Value::String(word)) => word.clone(),
        (_, number) => number.to_string(),
    }
}
