//! The three schemes side by side: producing, consuming, and fetching through forwarders.

mod memory;
mod network;
mod workload;

use ndnseal_transfer::Error;
use serde_json::{Map, Value, json};
use tokio::runtime::Runtime;

pub use self::memory::memory_needed;
pub use self::network::{Cache, Run, Topology, Watch};
pub use self::workload::{Packets, Shape, Workload};
use crate::{Row, Samples, Table, Until, in_turns, repeat};

/// One combination of settings.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Case {
    /// What is published and fetched.
    pub shape: Shape,
    /// The network that it is fetched through.
    pub topology: Topology,
}

impl Case {
    /// The settings, as the first cells of the case's row.
    pub fn settings(&self) -> Map<String, Value> {
        let Self { shape, topology } = self;
        cells(json!({
            "size": shape.size,
            "segment_size": shape.segment_size,
            "fraction": shape.fraction,
            "certificates": shape.certificates,
            "hops": topology.hops,
            "consumers": topology.consumers,
            "cache": format!("{:?}", topology.cache).to_lowercase(),
            "proof": format!("{:?}", shape.proof).to_lowercase(),
            "algorithm": shape.algorithm.to_string(),
            "scheme": shape.scheme.to_string(),
        }))
    }
}

/// Measures each of `cases` whose shape is among `workloads`, on `runtime`, which has one thread.
///
/// The rows have no names, and the cells that `docs/research.md` lists.
pub fn measure(
    cases: &[Case],
    workloads: &[Workload],
    runtime: &Runtime,
    until: Until,
) -> Result<Table, Error> {
    // Producing and consuming need no network, so cases of one shape share those times.
    let mut offline = vec![[Samples::default(), Samples::default()]; workloads.len()];
    let position = |case: &Case| workloads.iter().position(|it| it.shape == case.shape);
    let mut online: Vec<_> =
        cases.iter().filter_map(|case| Some((case, position(case)?, Fetches::default()))).collect();
    let mut packets = Packets::default();
    in_turns(offline.len() + online.len(), until, |job, _| {
        if let Some([produce, consume]) = offline.get_mut(job) {
            repeat(|| workloads[job].produce(&mut packets).map(|time| produce.add(time)))?;
            return repeat(|| workloads[job].consume().map(|time| consume.add(time)));
        }
        let (case, at, fetches) = &mut online[job - offline.len()];
        let run = |watch| runtime.block_on(case.topology.run(&workloads[*at], watch));
        repeat(|| run(Watch::Duration).map(|run| fetches.add_times(run)))?;
        repeat(|| {
            run(Watch::Latencies)
                .map(|run| run.latencies.iter().for_each(|&it| fetches.latency.add(it)))
        })
    })?;

    let row = |(case, at, fetches): (&Case, usize, Fetches)| {
        let mut cells = case.settings();
        cells.insert("segments".into(), workloads[at].manifest().segmentation().segments().into());
        cells.insert("segments_fetched".into(), workloads[at].wanted().len().into());
        add_stage(&mut cells, "produce", &offline[at][0]);
        add_stage(&mut cells, "consume", &offline[at][1]);
        fetches.add_cells(&mut cells);
        Row { name: String::new(), cells }
    };
    Ok(Table { rows: online.into_iter().map(row).collect() })
}

/// What is measured of one case through its network.
#[derive(Default)]
struct Fetches {
    open: Samples,
    end_to_end: Samples,
    latency: Samples,
    fastest: Option<Run>,
}

impl Fetches {
    fn add_times(&mut self, run: Run) {
        self.open.add(run.open);
        self.end_to_end.add(run.fetch);
        if self.fastest.as_ref().is_none_or(|fastest| run.fetch < fastest.fetch) {
            self.fastest = Some(run);
        }
    }

    fn add_cells(self, row: &mut Map<String, Value>) {
        add_stage(row, "open", &self.open);
        add_stage(row, "end_to_end", &self.end_to_end);
        let fastest = self.fastest.expect("there is always a round");
        let latency = self.latency.summary();
        let throughput = fastest.count("content_bytes") as f64 / self.end_to_end.summary().median;
        row.extend(cells(json!({
            "throughput_bytes_per_second": throughput,
            "latency_p10_seconds": latency.p10,
            "latency_p50_seconds": latency.median,
            "latency_p90_seconds": latency.p90,
            "latency_p99_seconds": latency.p99,
            "latency_max_seconds": latency.most,
            "latency_samples": latency.count,
        })));
        row.extend(fastest.counts.into_iter().map(|(name, count)| (name.into(), count.into())));
    }
}

fn add_stage(row: &mut Map<String, Value>, stage: &str, times: &Samples) {
    let times = times.summary();
    let figures = cells(json!({
        "seconds": times.least,
        "p10_seconds": times.p10,
        "median_seconds": times.median,
        "p90_seconds": times.p90,
        "max_seconds": times.most,
        "mean_seconds": times.mean,
        "stddev_seconds": times.deviation,
        "runs": times.count,
    }));
    row.extend(figures.into_iter().map(|(name, figure)| (format!("{stage}_{name}"), figure)));
}

fn cells(object: Value) -> Map<String, Value> {
    serde_json::from_value(object).expect("it is an object")
}
