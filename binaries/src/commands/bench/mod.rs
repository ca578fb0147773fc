//! Measuring this build on this machine.

mod chart;
mod files;
mod grid;
mod machine;
mod memory;
mod network;
mod plot;
mod row;
mod samples;
mod schemes;
mod signatures;
mod tables;
mod timing;
mod workload;

use std::time::Duration;

use ndnseal_security::Algorithm;

use crate::failure::Result;
use crate::output::Output;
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

pub(crate) fn run(args: Args, output: &mut Output) -> Result {
    if cfg!(debug_assertions) && !output.is_quiet() {
        output.warn("this is a debug build, so its times mean little; build with --release");
    }
    match args.other {
        Some(Other::Signatures(args)) => signatures::run(args, output),
        None => schemes::run(args.schemes, output),
    }
}

/// Three significant digits, in the unit that suits.
fn time(time: Duration) -> String {
    seconds(time.as_secs_f64())
}

/// As [`time`].
fn seconds(seconds: f64) -> String {
    let (number, unit) = match seconds {
        seconds @ ..1e-3 => (seconds * 1e6, "µs"),
        seconds @ ..1.0 => (seconds * 1e3, "ms"),
        seconds => (seconds, "s"),
    };
    let decimals = match number {
        ..10.0 => 2,
        ..100.0 => 1,
        _ => 0,
    };
    format!("{number:.decimals$} {unit}")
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
