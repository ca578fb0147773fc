//! `ndnseal bench`: the three schemes, side by side, over every combination of the settings.

use std::path::PathBuf;
use std::time::Duration;

use ndnseal_security::Fault;
use serde_json::{Map, Value};

use super::files::{self, Destination};
use super::grid::{Case, Grid, Setting};
use super::network::{self, Counts, Watch};
use super::plot::{self, Measure};
use super::row::{self, Row};
use super::samples::Samples;
use super::timing::{Until, repeat_in_turns};
use super::workload::{Packets, Workload, sample};
use super::{machine, memory, tables};
use crate::failure::{Failure, Result};
use crate::output::{self, Output};
use crate::{runtime, values};

/// With fewer runs than this, percentiles are little more than the extremes.
const FEW_RUNS: u64 = 5;
/// The fields of a row that the whole report has too. Each is null there if the rows differ in it.
const SHARED_FIELDS: [&str; 5] = ["size", "segment_size", "segments", "segments_fetched", "proof"];

#[derive(Debug, clap::Args)]
#[group(skip)]
pub(super) struct Args {
    /// How long to go on repeating the measurements, all together
    #[arg(long, value_name = "DURATION", default_value = "3s", value_parser = values::duration)]
    time: Duration,
    /// Give every measurement this many turns, however long that takes
    #[arg(long, value_name = "NUMBER", conflicts_with = "time", value_parser = clap::value_parser!(u32).range(1..))]
    rounds: Option<u32>,
    /// Write a line for each combination to this file, or - for standard output
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    csv: Option<PathBuf>,
    /// Draw a chart in this file, or - for standard output
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    svg: Option<PathBuf>,
    /// What the chart shows [default: end-to-end]
    #[arg(
        long,
        value_name = "MEASURE",
        ignore_case = true,
        requires = "svg",
        help_heading = "Output"
    )]
    plot: Option<Measure>,
    /// Replace those files if they exist
    #[arg(long, short, help_heading = "Output")]
    force: bool,
    #[command(flatten)]
    grid: Grid,
}

pub(super) fn run(args: Args, output: &mut Output) -> Result {
    let cases = args.grid.cases()?;
    memory::check(&cases)?;
    if let (Some(csv), Some(svg)) = (&args.csv, &args.svg)
        && files::is_same(csv, svg)
    {
        return Err(Failure::usage(format_args!("--csv and --svg both name {csv:?}; choose two")));
    }
    let mut open = |path: Option<PathBuf>| {
        path.map(|path| Destination::open(&path, args.force, output)).transpose()
    };
    let csv = open(args.csv)?;
    let svg = open(args.svg)?;

    let until = args.rounds.map_or(Until::Spent(args.time), |it| Until::Rounds(it as usize));
    let workloads = prepare(&cases, output)?;
    let rows = machine::on_threads(1, output, || measure(&cases, &workloads, until))?;
    let runs = rows.iter().map(|row| row.end_to_end.count).min().unwrap_or(0);
    if runs < FEW_RUNS && !output.is_quiet() {
        let runs = output::count(runs, "run");
        output.warn(format_args!("a spread rests on only {runs}; raise --time or --rounds"));
    }

    let (machine, heading) = machine::describe(1);
    let results: Vec<Value> = rows.iter().map(Row::json).collect();
    if let Some(file) = csv {
        let lines = results.iter().map(|result| output::joined(result.clone(), &machine));
        file.write(&row::csv(&lines.collect::<Vec<_>>()))?;
    }
    if let Some(file) = svg {
        file.write(&plot::svg(&rows, args.plot.unwrap_or_default(), &heading))?;
    }
    let report = output::joined(machine, &report(results));
    output.result(&report, format_args!("{heading}\n{}", tables::text(&rows)))
}

fn report(results: Vec<Value>) -> Value {
    let mut report = Map::new();
    for field in SHARED_FIELDS {
        let first = &results[0][field];
        let is_shared = results.iter().all(|result| result[field] == *first);
        report.insert(field.into(), if is_shared { first.clone() } else { Value::Null });
    }
    report.insert("results".into(), results.into());
    report.into()
}

/// Signs each shape once. What cannot be signed is left out with a warning, unless that is all.
fn prepare(cases: &[Case], output: &Output) -> Result<Vec<Workload>> {
    let content = sample(cases.iter().map(|case| case.shape.size).max().unwrap_or(0));
    let mut shapes = Vec::new();
    let mut workloads = Vec::new();
    let mut refusals = Vec::new();
    for case @ Case { shape, .. } in cases {
        if shapes.contains(shape) {
            continue;
        }
        shapes.push(*shape);
        match Workload::new(*shape, &content) {
            Ok(workload) => workloads.push(workload),
            Err(error) if error.fault() == Fault::Usage => {
                let sizes = case.describe(&[Setting::Size, Setting::SegmentSize]);
                let what = format!("{} with {} ({sizes})", shape.scheme, shape.algorithm);
                let refusal = format!("cannot measure {what}: {error}");
                if !refusals.contains(&refusal) {
                    refusals.push(refusal);
                }
            }
            Err(error) => return Err(error.into()),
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

/// A workload, and what is measured of it with no network. Several cases may share one.
struct Offline<'a> {
    workload: &'a Workload,
    produce: Samples,
    consume: Samples,
}

/// A case, and what is measured of it through its network.
struct Online {
    case: Case,
    /// The position of its workload.
    offline: usize,
    open: Samples,
    end_to_end: Samples,
    latency: Samples,
    counts: Counts,
}

/// Each has the position of an [`Offline`] or an [`Online`].
#[derive(Clone, Copy)]
enum Job {
    Produce(usize),
    Consume(usize),
    Fetch(usize, Watch),
}

fn measure(cases: &[Case], workloads: &[Workload], until: Until) -> Result<Vec<Row>> {
    let mut offline: Vec<_> = workloads.iter().map(Offline::new).collect();
    let mut online: Vec<_> = cases.iter().filter_map(|case| Online::new(case, workloads)).collect();
    let mut jobs = Vec::new();
    for position in 0..offline.len() {
        jobs.extend([Job::Produce(position), Job::Consume(position)]);
    }
    for position in 0..online.len() {
        jobs.push(Job::Fetch(position, Watch::Duration));
        jobs.push(Job::Fetch(position, Watch::Latencies));
    }

    let mut packets = Packets::default();
    repeat_in_turns(jobs.len(), until, |job| -> Result {
        match jobs[job] {
            Job::Produce(at) => offline[at].produce.add(workloads[at].produce(&mut packets)?),
            Job::Consume(at) => offline[at].consume.add(workloads[at].consume()?),
            Job::Fetch(at, watch) => {
                let online = &mut online[at];
                online.fetch(&workloads[online.offline], watch)?;
            }
        }
        Ok(())
    })?;
    Ok(online.iter().map(|online| online.row(&offline[online.offline])).collect())
}

impl<'a> Offline<'a> {
    fn new(workload: &'a Workload) -> Self {
        Self { workload, produce: Samples::new(), consume: Samples::new() }
    }
}

impl Online {
    /// `None` if `case` could not be signed.
    fn new(case: &Case, workloads: &[Workload]) -> Option<Self> {
        Some(Self {
            case: *case,
            offline: workloads.iter().position(|workload| workload.shape == case.shape)?,
            open: Samples::new(),
            end_to_end: Samples::new(),
            latency: Samples::new(),
            counts: Counts::default(),
        })
    }

    fn fetch(&mut self, workload: &Workload, watch: Watch) -> Result {
        let topology = self.case.topology;
        let run = runtime::block_on(async { Ok(network::run(workload, topology, watch).await?) })?;
        if watch == Watch::Latencies {
            for latency in run.latencies {
                self.latency.add(latency);
            }
            return Ok(());
        }
        if self.end_to_end.is_new_least(run.fetch) {
            self.counts = run.counts;
        }
        self.open.add(run.open);
        self.end_to_end.add(run.fetch);
        Ok(())
    }

    fn row(&self, offline: &Offline) -> Row {
        Row {
            case: self.case,
            segments: offline.workload.manifest().segmentation().segments(),
            segments_fetched: offline.workload.wanted().len(),
            produce: offline.produce.summary(),
            consume: offline.consume.summary(),
            open: self.open.summary(),
            end_to_end: self.end_to_end.summary(),
            latency: self.latency.summary(),
            counts: self.counts,
        }
    }
}
