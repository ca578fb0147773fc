//! What the figures are measured on, and whether other programs disturb them.

use std::fs;

use ndnseal_security::Fault;
use serde_json::{Value, json};

use super::workload;
use crate::failure::{Failure, Result};
use crate::output::{self, Output};

/// A thread that waits for a CPU for more than this share of its life is on a busy machine.
const BUSY: f64 = 0.1;

/// The machine, for `--json` and for people.
pub(super) fn describe(threads: u8) -> (Value, String) {
    let cpu = cpu();
    let backend = ndnseal_pq::backend().to_string();
    let count = output::count(threads.into(), "thread");
    let text = format!("{cpu}, {count}, post-quantum back end {backend}");
    (json!({"cpu": cpu, "threads": threads, "backend": backend}), text)
}

/// Runs `work` on `threads` threads, and warns if other programs kept it waiting for a CPU.
pub(super) fn on_threads<T: Send>(
    threads: u8,
    output: &Output,
    work: impl FnOnce() -> Result<T> + Send,
) -> Result<T> {
    let watched = || (work(), waiting_share());
    let (outcome, waiting) = workload::on_threads(threads.into(), watched).map_err(|error| {
        Failure::new(Fault::Local, format_args!("cannot start a thread: {error}"))
    })?;
    if threads == 1 && waiting.is_some_and(|share| share > BUSY) && !output.is_quiet() {
        output.warn("the machine is busy, which inflates long times more than short ones");
    }
    outcome
}

/// The share of its life so far that this thread was ready and not running, where Linux tells it.
fn waiting_share() -> Option<f64> {
    let times = fs::read_to_string("/proc/thread-self/schedstat").ok()?;
    let mut times = times.split(' ');
    let running: f64 = times.next()?.parse().ok()?;
    let waiting: f64 = times.next()?.parse().ok()?;
    Some(waiting / (running + waiting))
}

/// The CPU's model where the system tells it, and else its architecture.
fn cpu() -> String {
    let info = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = info.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
    model.map_or(std::env::consts::ARCH, |(_, model)| model.trim()).into()
}
