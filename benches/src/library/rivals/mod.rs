//! Our libraries beside other crates that do the same work.

pub(super) mod hashes;
pub(super) mod schemes;
pub(super) mod signatures;
pub(super) mod suite;

use std::hint::black_box;
use std::time::Duration;

use ndnseal_bench::{Clock, Summary, Trial, Until};
use rustix::time::{ClockId, clock_gettime};

use crate::{Bench, Result};

/// Does an operation on the input with this number.
type Operation<'a> = Box<dyn Fn(usize) + 'a>;

fn operation<'a, T>(work: impl Fn(usize) -> T + 'a) -> Operation<'a> {
    Box::new(move |number| consume(work(number)))
}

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
    let mut trial = Trial::<crate::Error>::default();
    for ([row, column], operation) in cells {
        let call = move |number| {
            operation(number);
            Ok(())
        };
        trial.add_calls([&row, &column], clock, [rounds * batch, rounds], call);
    }
    let measured = trial.table(Until::Rounds(rounds), |times| 1e6 * figure(times))?;
    bench.results.table(table).rows.extend(measured.rows);
    Ok(())
}

fn cpu_clock() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().expect("CPU time is not negative")
}

fn consume<T>(value: T) {
    black_box(&value);
}

/// Holds a key for the rest of the run, so that closures can share it.
fn keep<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}
