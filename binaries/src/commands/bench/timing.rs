//! Timing contenders in turns, so that noise falls on all alike.
//!
//! Every benchmark in `benches/` compiles this file too, so it needs only the standard library.

use std::time::{Duration, Instant};

/// When to stop taking turns. There is always at least one round, and every round is whole.
#[derive(Clone, Copy)]
pub(crate) enum Until {
    Rounds(usize),
    Spent(Duration),
}

/// Calls `turn` with each of `0..jobs` and the number of the round, round after round.
/// Gives, for each job, what each of its turns gave.
pub(crate) fn in_turns<T, E>(
    jobs: usize,
    until: Until,
    mut turn: impl FnMut(usize, usize) -> Result<T, E>,
) -> Result<Vec<Vec<T>>, E> {
    let started = Instant::now();
    let mut outcomes: Vec<Vec<T>> = (0..jobs).map(|_| Vec::new()).collect();
    for round in 0.. {
        for (job, outcomes) in outcomes.iter_mut().enumerate() {
            outcomes.push(turn(job, round)?);
        }
        let is_done = match until {
            Until::Rounds(rounds) => round + 1 >= rounds,
            Until::Spent(budget) => started.elapsed() >= budget,
        };
        if is_done {
            break;
        }
    }
    Ok(outcomes)
}

/// Runs each of `0..jobs` in turns.
///
/// A turn is several runs of a short job, because the first finds the CPU's caches cold.
pub(crate) fn repeat_in_turns<E>(
    jobs: usize,
    until: Until,
    mut run: impl FnMut(usize) -> Result<(), E>,
) -> Result<(), E> {
    const TURN: Duration = Duration::from_millis(5);
    in_turns(jobs, until, |job, _| {
        let started = Instant::now();
        run(job)?;
        while started.elapsed() < TURN {
            run(job)?;
        }
        Ok(())
    })?;
    Ok(())
}

/// The least time of each of `0..jobs`, which time themselves.
#[allow(dead_code, reason = "only the benchmarks in `benches/` use it")]
pub(crate) fn fastest_in_turns<E>(
    jobs: usize,
    until: Until,
    mut run: impl FnMut(usize) -> Result<Duration, E>,
) -> Result<Vec<Duration>, E> {
    let mut fastest = vec![Duration::MAX; jobs];
    repeat_in_turns(jobs, until, |job| {
        fastest[job] = fastest[job].min(run(job)?);
        Ok(())
    })?;
    Ok(fastest)
}
