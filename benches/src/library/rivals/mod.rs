//! Our libraries beside other crates that do the same work.

pub(super) mod hashes;
pub(super) mod schemes;
pub(super) mod signatures;
pub(super) mod suite;

use std::time::Duration;

use ndnseal_bench::primitives::{self, Operation};
use ndnseal_bench::{Clock, Summary};
use rustix::time::{ClockId, clock_gettime};

use crate::{Bench, Result};

/// Times each row's and column's operation in `rounds` turns of `batch` calls, and adds to `table`
/// the `figure` of its times, in µs a call.
fn time_operations<'a>(
    bench: &mut Bench,
    table: &str,
    cells: impl IntoIterator<Item = ([String; 2], Operation<'a>)>,
    (clock, rounds, batch): (Clock, usize, usize),
    figure: fn(&Summary) -> f64,
) -> Result {
    let [rounds, batch] = [rounds, batch].map(|full| bench.amount(full));
    let measured = primitives::microseconds(cells, (clock, rounds, batch), figure);
    bench.results.table(table).rows.extend(measured.rows);
    Ok(())
}

fn cpu_clock() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().expect("CPU time is not negative")
}
