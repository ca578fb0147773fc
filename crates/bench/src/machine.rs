//! The machine that figures are measured on, and whether other programs disturb it.

use std::fs;

/// The CPU's model where the system tells it, and else its architecture.
pub fn cpu() -> String {
    let info = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = info.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
    model.map_or(std::env::consts::ARCH, |(_, model)| model.trim()).into()
}

/// Runs `work` with `threads` threads for all that it would spread over rayon's.
pub fn on_threads<T: Send>(
    threads: usize,
    work: impl FnOnce() -> T + Send,
) -> Result<T, rayon::ThreadPoolBuildError> {
    // The main thread's size, which the standard ML-DSA keys need in a debug build.
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).stack_size(8 << 20).build()?;
    Ok(pool.install(work))
}

/// The share of its life so far that this thread was ready and not running, where Linux tells it.
pub fn waiting_share() -> Option<f64> {
    let times = fs::read_to_string("/proc/thread-self/schedstat").ok()?;
    let mut times = times.split(' ');
    let running: f64 = times.next()?.parse().ok()?;
    let waiting: f64 = times.next()?.parse().ok()?;
    Some(waiting / (running + waiting))
}

/// The bytes that a line such as `MemAvailable:` states in a file of Linux's `/proc`.
pub fn memory(file: &str, line: &str) -> Option<u64> {
    let text = fs::read_to_string(file).ok()?;
    let kib = text.split_once(line)?.1.split_whitespace().next()?;
    Some(kib.parse::<u64>().ok()? << 10)
}
