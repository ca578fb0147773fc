//! Timing contenders in turns, so that noise falls on all alike.

use std::time::{Duration, Instant};

/// Runs `job` on each of `0..jobs` in turn until `budget` is spent, and gives each one's least time.
///
/// A turn is several runs of a short job, because the first finds the CPU's caches cold.
pub(crate) fn fastest_in_turns<E>(
    jobs: usize,
    budget: Duration,
    mut job: impl FnMut(usize) -> Result<Duration, E>,
) -> Result<Vec<Duration>, E> {
    const TURN: Duration = Duration::from_millis(5);
    let (started, mut fastest) = (Instant::now(), vec![Duration::MAX; jobs]);
    loop {
        for (number, fastest) in fastest.iter_mut().enumerate() {
            let turn = Instant::now();
            *fastest = job(number)?.min(*fastest);
            while turn.elapsed() < TURN {
                *fastest = job(number)?.min(*fastest);
            }
        }
        if started.elapsed() >= budget {
            return Ok(fastest);
        }
    }
}

/// Runs `work` with `threads` threads for all that it would spread over rayon's.
pub(crate) fn on_threads<T: Send>(
    threads: usize,
    work: impl FnOnce() -> T + Send,
) -> Result<T, rayon::ThreadPoolBuildError> {
    // The main thread's size, which the standard ML-DSA keys need in a debug build.
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).stack_size(8 << 20).build()?;
    Ok(pool.install(work))
}

/// The CPU's model where the system tells it, and else its architecture.
pub(crate) fn cpu() -> String {
    let info = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = info.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
    model.map_or(std::env::consts::ARCH, |(_, model)| model.trim()).into()
}
