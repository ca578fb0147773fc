//! `ndnseal bench`: the three schemes, side by side, over every combination of the settings.

use std::path::PathBuf;
use std::time::Duration;

use ndnseal_bench::schemes::{self, Case, Workload};
use ndnseal_bench::{Table, Until, machine, noise};
use ndnseal_security::Fault;
use serde_json::{Map, Value};

use super::files::{self, OutputFile};
use super::grid::Grid;
use super::plot::{self, Measure};
use super::tables::{self, Settings};
use super::{cannot_start, describe_machine, on_threads};
use crate::failure::{Failure, Result};
use crate::output::{self, Output};
use crate::values;

/// With fewer runs than this, percentiles are little more than the extremes.
const FEW_RUNS: u64 = 5;
/// What is taken to be free where the system does not tell.
const ASSUMED_FREE: u64 = 8 << 30;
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
    check_memory(&cases)?;
    if let (Some(csv), Some(svg)) = (&args.csv, &args.svg)
        && files::is_same(csv, svg)
    {
        return Err(Failure::usage(format_args!("--csv and --svg both name {csv:?}; choose two")));
    }
    let mut open = |path: Option<PathBuf>| {
        path.map(|path| OutputFile::open(&path, args.force, output)).transpose()
    };
    let csv = open(args.csv)?;
    let svg = open(args.svg)?;

    let until = args.rounds.map_or(Until::Spent(args.time), |it| Until::Rounds(it as usize));
    let workloads = prepare(&cases, output)?;
    let mut results = on_threads(1, output, || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        Ok(schemes::measure(&cases, &workloads, &runtime.map_err(cannot_start)?, until)?)
    })?;
    let runs = results
        .rows
        .iter()
        .filter_map(|row| row.cells["end_to_end_runs"].as_u64())
        .min()
        .unwrap_or(0);
    if runs < FEW_RUNS && !output.is_quiet() {
        let runs = output::count(runs, "run");
        output.warn(format_args!("a spread rests on only {runs}; raise --time or --rounds"));
    }

    let (machine, heading) = describe_machine(1);
    let names = cases[0].settings();
    let (shared, varied) =
        names.keys().map(String::as_str).partition(|it| results.shared(it).is_some());
    let settings = Settings { varied, shared };
    let report = output::joined(machine.clone(), &report(&results));
    let text = tables::text(&results, &settings);
    if let Some(file) = svg {
        file.write(&plot::svg(&results, &settings, args.plot.unwrap_or_default(), &heading))?;
    }
    if let Some(file) = csv {
        for row in &mut results.rows {
            row.cells.extend(machine.as_object().cloned().unwrap_or_default());
        }
        file.write(&results.csv())?;
    }
    output.result(&report, format_args!("{heading}\n{text}"))
}

fn report(results: &Table) -> Value {
    let shared = |field: &str| (field.into(), results.shared(field).cloned().unwrap_or_default());
    let mut report = Map::from_iter(SHARED_FIELDS.map(shared));
    report.insert("results".into(), results.rows.iter().map(|row| row.cells.clone()).collect());
    report.into()
}

/// Refuses, before any work, lists that this machine's memory cannot hold.
fn check_memory(cases: &[Case]) -> Result {
    let needed = schemes::memory_needed(cases)?;
    let free = machine::memory("/proc/meminfo", "MemAvailable:").unwrap_or(ASSUMED_FREE);
    if needed <= free {
        return Ok(());
    }
    Err(Failure::usage(format_args!(
        "this needs about {} of memory, and {} are free; shorten the lists, or choose smaller sizes and fractions",
        output::size(needed),
        output::size(free),
    )))
}

/// Signs each shape once. What cannot be signed is left out with a warning, unless that is all.
fn prepare(cases: &[Case], output: &Output) -> Result<Vec<Workload>> {
    let content = noise(cases.iter().map(|case| case.shape.size).max().unwrap_or(0));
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
                let sizes = tables::describe(&case.settings(), &["size", "segment_size"]);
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
