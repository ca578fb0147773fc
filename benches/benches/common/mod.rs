//! Timing operations on numbered inputs, for the signature benchmarks.

#[path = "../../../binaries/src/commands/bench/timing.rs"]
#[allow(dead_code, reason = "each benchmark uses a part")]
mod timing;

use std::convert::Infallible;
use std::hint::black_box;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use timing::Until;

/// Does an operation on the input with this number.
pub(crate) type Job<'a> = Box<dyn Fn(usize) + 'a>;

pub(crate) fn consume<T>(value: T) {
    black_box(&value);
}

/// Holds a key for the rest of the run, so that closures can share it.
pub(crate) fn keep<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

/// Gives each job `rounds` turns of `batch` new inputs. Returns, for each job, µs a call in each turn.
pub(crate) fn in_turns(
    jobs: &[Job<'_>],
    clock: ClockId,
    rounds: usize,
    batch: usize,
) -> Vec<Vec<f64>> {
    let now = || Duration::try_from(clock_gettime(clock)).unwrap();
    let Ok(times) = timing::in_turns(jobs.len(), Until::Rounds(rounds), |job, round| {
        if batch > 1 {
            // Brings back the code and the key that the other jobs pushed out of the cache.
            jobs[job](0);
        }
        let start = now();
        for input in round * batch..(round + 1) * batch {
            jobs[job](input);
        }
        Ok::<_, Infallible>((now() - start).as_secs_f64() * 1e6 / batch as f64)
    });
    times
}

pub(crate) fn mean(times: &[f64]) -> f64 {
    times.iter().sum::<f64>() / times.len() as f64
}

pub(crate) fn median(times: &[f64]) -> f64 {
    let mut sorted = times.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[sorted.len() / 2]
}
