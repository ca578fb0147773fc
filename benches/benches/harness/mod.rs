//! Runs each job first under Criterion, for comparing commits, and then in turns, for ratios.

#[path = "../../../binaries/src/commands/bench/timing.rs"]
#[allow(dead_code, reason = "each benchmark uses a part")]
mod timing;

use std::convert::Infallible;
use std::hint::black_box;
use std::time::{Duration, Instant};

use criterion::Criterion;

use crate::record;

/// A table in which each cell is a job that returns its own time.
pub(crate) struct Table<'a> {
    name: String,
    cells: Vec<Cell<'a>>,
}

struct Cell<'a> {
    row: String,
    column: &'static str,
    job: Box<dyn Fn() -> Duration + 'a>,
}

impl<'a> Table<'a> {
    pub(crate) fn new(name: &str) -> Self {
        Self { name: name.into(), cells: Vec::new() }
    }

    /// Cells of one row must be added one after another.
    pub(crate) fn add(&mut self, row: &str, column: &'static str, job: impl Fn() -> Duration + 'a) {
        self.cells.push(Cell { row: row.into(), column, job: Box::new(job) });
    }

    /// Measures for about `budget`, and shows each least time as `figure` of its row and seconds.
    pub(crate) fn run(self, budget: Duration, figure: impl Fn(&str, f64) -> f64) {
        let mut criterion = Criterion::default()
            .sample_size(10)
            .nresamples(2000)
            .warm_up_time(Duration::from_millis(100))
            .measurement_time(Duration::from_millis(400))
            .configure_from_args();
        let mut group = criterion.benchmark_group(&self.name);
        for Cell { row, column, job } in &self.cells {
            group.bench_function(format!("{row}/{column}"), |bencher| {
                bencher.iter_custom(|runs| (0..runs).map(|_| job()).sum());
            });
        }
        group.finish();
        if std::env::args().any(|argument| argument == "--list" || argument == "--test") {
            return;
        }

        let job = |i: usize| Ok::<_, Infallible>((self.cells[i].job)());
        let Ok(times) =
            timing::fastest_in_turns(self.cells.len(), timing::Until::Spent(budget), job);
        let measured: Vec<_> = self.cells.iter().zip(times).collect();
        println!("\n{}", self.name);
        for cells in measured.chunk_by(|a, b| a.0.row == b.0.row) {
            let row = &cells[0].0.row;
            let figures = cells.iter().map(|(cell, t)| (cell.column, figure(row, t.as_secs_f64())));
            let shown = figures.clone().map(|(column, x)| format!("  {column} {x:7.3}"));
            println!("{row:<48}{}", shown.collect::<String>());
            record::row(&self.name, row, figures);
        }
    }
}

pub(crate) fn timed<T>(work: impl FnOnce() -> T) -> Duration {
    let started = Instant::now();
    black_box(work());
    started.elapsed()
}
