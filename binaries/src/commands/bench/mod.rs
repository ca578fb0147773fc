//! Measuring this build on this machine.

mod files;
mod grid;
mod plot;
mod primitives;
mod schemes;
mod signatures;
mod tables;

use ndnseal_bench::{figure, machine};
use ndnseal_security::{Algorithm, Fault};
use serde_json::{Value, json};

use crate::failure::{Failure, Result};
use crate::output::{self, Output};
use crate::values;

/// Content, packets and signatures are all held in memory.
const MAX_SIZE: usize = 256 << 20;
/// A thread that waits for a CPU for more than this share of its life is on a busy machine.
const BUSY: f64 = 0.1;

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
    /// Time the post-quantum code on each back end of this CPU, and the hashes
    Primitives(primitives::Args),
}

pub(crate) fn run(args: Args, output: &mut Output) -> Result {
    if cfg!(debug_assertions) && !output.is_quiet() {
        output.warn("this is a debug build, so its times mean little; build with --release");
    }
    match args.other {
        Some(Other::Signatures(args)) => signatures::run(args, output),
        Some(Other::Primitives(args)) => primitives::run(args, output),
        None => schemes::run(args.schemes, output),
    }
}

/// The machine, for `--json` and for people.
fn describe_machine(threads: u8) -> (Value, String) {
    let (cpu, backend) = (machine::cpu(), ndnseal_pq::backend().to_string());
    let count = output::count(threads.into(), "thread");
    let text = format!("{cpu}, {count}, post-quantum back end {backend}");
    (json!({"cpu": cpu, "threads": threads, "backend": backend}), text)
}

/// Runs `work` on `threads` threads, and warns if other programs kept it waiting for a CPU.
fn on_threads<T: Send>(
    threads: u8,
    output: &Output,
    work: impl FnOnce() -> Result<T> + Send,
) -> Result<T> {
    let watched = || (work(), machine::waiting_share());
    let (outcome, waiting) = machine::on_threads(threads.into(), watched).map_err(cannot_start)?;
    if threads == 1 && waiting.is_some_and(|share| share > BUSY) && !output.is_quiet() {
        output.warn("the machine is busy, which inflates long times more than short ones");
    }
    outcome
}

fn cannot_start(error: impl std::fmt::Display) -> Failure {
    Failure::new(Fault::Local, format_args!("cannot start a thread: {error}"))
}

/// Three significant digits, in the unit that suits.
fn seconds(seconds: f64) -> String {
    match seconds {
        ..1e-3 => figure(seconds * 1e6) + " µs",
        ..1.0 => figure(seconds * 1e3) + " ms",
        _ => figure(seconds) + " s",
    }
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
