//! `ndnseal bench`: the three schemes, side by side.

use std::iter;
use std::time::Duration;

use ndnseal_security::{Algorithm, Fault, Scheme, SignOptions};
use ndnseal_transfer::FetchStats;
use serde_json::{Value, json};

use super::timing::{Until, fastest_in_turns};
use super::workload::{Packets, Workload, sample};
use super::{machine, time};
use crate::commands::sign::ProofArg;
use crate::failure::{Failure, Result};
use crate::output::{self, Output};
use crate::{runtime, values};

#[derive(Debug, clap::Args)]
#[group(skip)]
pub(super) struct Args {
    /// Bytes of content, at most 256MiB
    #[arg(long, default_value = "4MiB", value_parser = super::size)]
    size: usize,
    /// Bytes of content in a segment
    #[arg(long, value_name = "SIZE", default_value = "4KiB", value_parser = values::memory_size)]
    segment_size: usize,
    /// The share of the segments to fetch, in random order: 0.1 or 10%
    #[arg(long, default_value = "0.1", value_parser = fraction)]
    fraction: f64,
    /// The schemes to compare; repeatable
    #[arg(long, value_delimiter = ',', default_value = "per-segment,sha256-merkle,blake3-merkle")]
    scheme: Vec<Scheme>,
    /// The algorithms to sign with; repeatable
    #[arg(long, visible_alias = "algorithm", value_delimiter = ',', default_value = "ed25519,ml-dsa-b-44", value_parser = super::signing_algorithm)]
    alg: Vec<Algorithm>,
    /// How far proofs reach
    #[arg(long, ignore_case = true, default_value = "cap")]
    proof: ProofArg,
    /// How long to go on repeating the measurements
    #[arg(long, value_name = "DURATION", default_value = "3s", value_parser = values::duration)]
    time: Duration,
}

#[derive(Clone, Copy)]
enum Stage {
    Produce,
    Consume,
    EndToEnd,
}

const STAGES: [Stage; 3] = [Stage::Produce, Stage::Consume, Stage::EndToEnd];

/// One scheme under one algorithm, measured.
struct Row {
    scheme: Scheme,
    algorithm: Algorithm,
    /// One for each of [`STAGES`].
    times: [Duration; 3],
    network: FetchStats,
}

pub(super) fn run(args: Args, output: &Output) -> Result {
    let workloads = prepare(&args, output)?;
    let rows = machine::on_threads(1, output, || measure(&workloads, args.time))?;
    let segments = workloads[0].manifest().segmentation().segments();
    let wanted = workloads[0].wanted().len();

    let (machine, heading) = machine::describe(1);
    let report = json!({
        "size": args.size,
        "segment_size": args.segment_size,
        "segments": segments,
        "segments_fetched": wanted,
        "proof": format!("{:?}", args.proof).to_lowercase(),
        "results": rows.iter().map(Row::json).collect::<Value>(),
    });
    let header = ["algorithm", "scheme", "produce", "", "consume", "", "end to end", "", "wire"];
    let cells = rows.iter().map(|row| row.cells(&rows));
    let table = output::table(2, iter::once(header.map(String::from)).chain(cells));
    output.result(
        &output::joined(machine, &report),
        format_args!(
            "{heading}\n{} in {} of {}, of which {wanted} fetched in random order\n\n{table}\n\n{LEGEND}",
            output::size(args.size as u64),
            output::count(segments, "segment"),
            output::size(args.segment_size as u64),
        ),
    )
}

const LEGEND: &str = "\
produce     hash, sign and encode every segment
consume     verify the manifest, then decode and verify the fetched segments
end to end  fetch and verify them through an in-process forwarder with a cold cache
wire        the Interests and Data of that fetch
Each time is the least of many; × is the speed-up over per-segment with the same algorithm.";

/// Leaves out, with a warning, what cannot be signed as asked, unless that is everything.
fn prepare(args: &Args, output: &Output) -> Result<Vec<Workload>> {
    let content = sample(args.size);
    let mut workloads = Vec::new();
    let mut refusals = Vec::new();
    for &algorithm in &args.alg {
        for &scheme in &args.scheme {
            let mut options = SignOptions::default();
            options.scheme = scheme;
            options.proof = args.proof.into();
            options.segment_size = Some(args.segment_size);
            match Workload::new(content.clone(), algorithm, options, args.fraction) {
                Ok(workload) => workloads.push(workload),
                Err(error) if error.fault() == Fault::Usage => {
                    refusals.push(format!("cannot measure {scheme} with {algorithm}: {error}"));
                }
                Err(error) => return Err(error.into()),
            }
        }
    }
    if workloads.is_empty() {
        return Err(Failure::usage(&refusals[0]));
    }
    for refusal in refusals {
        output.warn(refusal);
    }
    Ok(workloads)
}

fn measure(workloads: &[Workload], budget: Duration) -> Result<Vec<Row>> {
    let mut packets = Packets::default();
    let mut network = vec![FetchStats::default(); workloads.len()];
    let times = fastest_in_turns(workloads.len() * STAGES.len(), Until::Spent(budget), |job| {
        let row = job / STAGES.len();
        match STAGES[job % STAGES.len()] {
            Stage::Produce => Ok(workloads[row].produce(&mut packets)?),
            Stage::Consume => Ok(workloads[row].consume()?),
            Stage::EndToEnd => runtime::block_on(async {
                let (time, stats) = workloads[row].end_to_end().await?;
                network[row] = stats;
                Ok(time)
            }),
        }
    })?;
    let mut rows = Vec::new();
    for ((workload, &times), network) in workloads.iter().zip(times.as_chunks().0).zip(network) {
        let manifest = workload.manifest();
        let scheme = manifest.segmentation().scheme();
        rows.push(Row { scheme, algorithm: manifest.algorithm(), times, network });
    }
    Ok(rows)
}

impl Row {
    fn json(&self) -> Value {
        let [produce, consume, end_to_end] = self.times.map(|time| time.as_secs_f64());
        json!({
            "scheme": self.scheme.to_string(),
            "algorithm": self.algorithm.to_string(),
            "produce_seconds": produce,
            "consume_seconds": consume,
            "end_to_end_seconds": end_to_end,
            "bytes_sent": self.network.bytes_sent,
            "bytes_received": self.network.bytes_received,
        })
    }

    fn cells(&self, all: &[Self]) -> [String; 9] {
        let baseline = all
            .iter()
            .find(|row| row.scheme == Scheme::PerSegment && row.algorithm == self.algorithm);
        let gain = |stage: usize| match baseline {
            Some(baseline) if self.scheme != Scheme::PerSegment => {
                format!("{:.1}×", baseline.times[stage].div_duration_f64(self.times[stage]))
            }
            _ => String::new(),
        };
        [
            self.algorithm.to_string(),
            self.scheme.to_string(),
            time(self.times[0]),
            gain(0),
            time(self.times[1]),
            gain(1),
            time(self.times[2]),
            gain(2),
            output::size(self.network.bytes_sent + self.network.bytes_received).to_string(),
        ]
    }
}

fn fraction(text: &str) -> std::result::Result<f64, String> {
    let text = text.trim();
    let fraction = match text.strip_suffix('%') {
        Some(percent) => percent.trim().parse().map(|percent: f64| percent / 100.0),
        None => text.parse(),
    };
    match fraction {
        Ok(fraction) if 0.0 < fraction && fraction <= 1.0 => Ok(fraction),
        _ => Err("write a share above 0 and at most 1, such as 0.1 or 10%".into()),
    }
}
