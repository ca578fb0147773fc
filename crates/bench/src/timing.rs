//! Timing contenders in turns, so that noise falls on all alike.

use std::hint::black_box;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use crate::{Samples, Summary, Table};

/// When to stop taking turns. There is always at least one round, and every round is whole.
#[derive(Clone, Copy, Debug)]
pub enum Until {
    /// After this many rounds.
    Rounds(usize),
    /// After the round in which this much time has passed.
    Spent(Duration),
}

/// Calls `turn` with each of `0..jobs` and the number of the round, round after round.
/// Returns, for each job, the outcome of each of its turns.
pub fn in_turns<T, E>(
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

/// Runs a short job for 5 ms, and at least once, because its first run finds the CPU's caches cold.
pub fn repeat<E>(mut run: impl FnMut() -> Result<(), E>) -> Result<(), E> {
    let started = Instant::now();
    run()?;
    while started.elapsed() < Duration::from_millis(5) {
        run()?;
    }
    Ok(())
}

/// The seconds that `work` takes.
pub fn timed<T>(work: impl FnOnce() -> T) -> f64 {
    let started = Instant::now();
    black_box(work());
    started.elapsed().as_secs_f64()
}

/// Reads the time since some fixed moment.
pub type Clock = fn() -> Duration;

/// The [`Clock`] of real time.
pub fn wall_clock() -> Duration {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed()
}

/// A table in which each cell is a job to measure. Jobs fail with `E`.
pub struct Trial<'a, E> {
    jobs: Vec<Job<'a, E>>,
}

struct Job<'a, E> {
    row: String,
    column: String,
    turn: Box<Turn<'a, E>>,
}

/// Takes the number of the round, and adds any number of samples.
type Turn<'a, E> = dyn FnMut(usize, &mut Samples) -> Result<(), E> + 'a;

impl<E> Default for Trial<'_, E> {
    fn default() -> Self {
        Self { jobs: Vec::new() }
    }
}

impl<'a, E> Trial<'a, E> {
    /// Adds a job that is given the number of the round, and returns its own figure.
    pub fn add(&mut self, row: &str, column: &str, job: impl FnMut(usize) -> Result<f64, E> + 'a) {
        self.add_every(1, row, column, job);
    }

    /// As [`add`](Self::add), for a slow job that runs only in every `nth` round, from the first.
    pub fn add_every(
        &mut self,
        nth: usize,
        row: &str,
        column: &str,
        mut job: impl FnMut(usize) -> Result<f64, E> + 'a,
    ) {
        self.push(row, column, move |round, samples| {
            if round % nth == 0 {
                samples.add(job(round / nth)?);
            }
            Ok(())
        });
    }

    /// Adds a short job that returns its own figure, and that each turn [`repeat`]s.
    pub fn add_short(
        &mut self,
        row: &str,
        column: &str,
        mut job: impl FnMut() -> Result<f64, E> + 'a,
    ) {
        self.push(row, column, move |_, samples| repeat(|| job().map(|it| samples.add(it))));
    }

    /// Adds an operation too short to time alone. Its figure is seconds a call, by `clock`.
    ///
    /// About `calls` calls are spread over `rounds`, and each is given a new number from 0 up.
    /// Returns the exact number of calls, which is at most `calls`.
    pub fn add_calls<T>(
        &mut self,
        [row, column]: [&str; 2],
        clock: Clock,
        [calls, rounds]: [usize; 2],
        call: impl Fn(usize) -> Result<T, E> + 'a,
    ) -> usize {
        let (batch, nth) = ((calls / rounds).max(1), rounds.div_ceil(calls));
        self.add_every(nth, row, column, move |turn| {
            if batch > 1 {
                // Brings back the code and the key that the other jobs pushed out of the cache.
                call(0)?;
            }
            let started = clock();
            for number in turn * batch..(turn + 1) * batch {
                black_box(call(number)?);
            }
            Ok((clock() - started).as_secs_f64() / batch as f64)
        });
        batch * rounds.div_ceil(nth)
    }

    /// Runs the jobs in turns. Returns the row, the column and the figures of each, in order.
    pub fn run(mut self, until: Until) -> Result<Vec<(String, String, Summary)>, E> {
        let mut samples = vec![Samples::default(); self.jobs.len()];
        in_turns(samples.len(), until, |at, round| (self.jobs[at].turn)(round, &mut samples[at]))?;
        let jobs = self.jobs.into_iter().zip(samples);
        Ok(jobs.map(|(job, samples)| (job.row, job.column, samples.summary())).collect())
    }

    /// Runs the jobs in turns, and puts in each cell what `figure` makes of its job's figures.
    pub fn table(self, until: Until, figure: impl Fn(&Summary) -> f64) -> Result<Table, E> {
        let mut table = Table::default();
        for (row, column, summary) in self.run(until)? {
            table.set(&row, &column, figure(&summary));
        }
        Ok(table)
    }

    fn push(
        &mut self,
        row: &str,
        column: &str,
        turn: impl FnMut(usize, &mut Samples) -> Result<(), E> + 'a,
    ) {
        self.jobs.push(Job { row: row.into(), column: column.into(), turn: Box::new(turn) });
    }
}
