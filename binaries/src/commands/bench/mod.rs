//! Measuring this build on this machine.

mod schemes;
mod signatures;
mod timing;
mod workload;

use std::time::Duration;

use ndnseal_security::{Algorithm, Fault};
use serde_json::{Value, json};

use crate::failure::{Failure, Result};
use crate::output::{self, Output};
use crate::values;

/// Content, packets and signatures are all held in memory.
const MAX_SIZE: usize = 256 << 20;

#[derive(Debug, clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub(crate) struct Args {
    #[command(subcommand)]
    other: Option<Other>,
    #[command(flatten)]
    schemes: schemes::Args,
}

#[derive(Debug, clap::Subcommand)]
enum Other {
    /// Time key generation, signing and verifying for each algorithm
    Signatures(signatures::Args),
}

pub(crate) fn run(args: Args, output: &Output) -> Result {
    if cfg!(debug_assertions) && !output.is_quiet() {
        output.warn("this is a debug build, so its times mean little; build with --release");
    }
    match args.other {
        Some(Other::Signatures(args)) => signatures::run(args, output),
        None => schemes::run(args.schemes, output),
    }
}

/// Runs `work` on `threads` threads, and warns if other programs kept it waiting for a CPU.
fn on_threads<T: Send>(
    threads: u8,
    output: &Output,
    work: impl FnOnce() -> Result<T> + Send,
) -> Result<T> {
    let watched = || (work(), waiting_share());
    let (outcome, waiting) = timing::on_threads(threads.into(), watched).map_err(|error| {
        Failure::new(Fault::Local, format_args!("cannot start a thread: {error}"))
    })?;
    if threads == 1 && waiting > Some(0.1) && !output.is_quiet() {
        output.warn("the machine is busy, which inflates long times more than short ones");
    }
    outcome
}

/// The share of its life so far that this thread was ready and not running, where Linux tells it.
fn waiting_share() -> Option<f64> {
    let times = std::fs::read_to_string("/proc/thread-self/schedstat").ok()?;
    let mut times = times.split(' ').map(|time| time.parse::<f64>().ok());
    let (running, waiting) = (times.next()??, times.next()??);
    Some(waiting / (running + waiting))
}

/// What the figures were measured on, for `--json` and for people.
fn machine(threads: u8) -> (Value, String) {
    let (cpu, backend) = (timing::cpu(), ndnseal_pq::backend().to_string());
    let text = format!(
        "{cpu}, {}, post-quantum back end {backend}",
        output::count(threads.into(), "thread")
    );
    (json!({"cpu": cpu, "threads": threads, "backend": backend}), text)
}

/// Aligns `rows`: the first `labels` columns to the left, and the rest to the right.
fn table<const N: usize>(header: [&str; N], labels: usize, rows: &[[String; N]]) -> String {
    let header = header.map(String::from);
    let rows = || [&header].into_iter().chain(rows);
    let widths: [usize; N] =
        std::array::from_fn(|i| rows().map(|row| row[i].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cell = |i: usize| match (&row[i], widths[i]) {
            (text, width) if i < labels => format!("{text:<width$}"),
            (text, width) => format!("{text:>width$}"),
        };
        (0..N).map(cell).collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    rows().map(line).collect::<Vec<_>>().join("\n")
}

/// Three significant digits, in the unit that suits.
fn time(time: Duration) -> String {
    let (number, unit) = match time.as_secs_f64() {
        seconds @ ..1e-3 => (seconds * 1e6, "µs"),
        seconds @ ..1.0 => (seconds * 1e3, "ms"),
        seconds => (seconds, "s"),
    };
    format!("{number:.*} {unit}", usize::from(number < 10.0) + usize::from(number < 100.0))
}

fn size(text: &str) -> std::result::Result<usize, String> {
    match values::memory_size(text)? {
        size @ ..=MAX_SIZE => Ok(size),
        _ => Err("the benchmark works in memory; choose at most 256MiB".into()),
    }
}

fn signing_algorithm(text: &str) -> std::result::Result<Algorithm, String> {
    let algorithm = text.parse::<Algorithm>().map_err(|error| error.to_string())?;
    match algorithm.signature_type() {
        Some(_) => Ok(algorithm),
        None => Err(format!("{algorithm} does not sign; choose one that does, such as ed25519")),
    }
}
