//! The sections that run whole programs.

mod bucket;
mod bytes;
pub(crate) mod files;
mod links;
mod python;
mod releases;
mod routes;
mod samples;
mod transfers;
mod update;

use ndnseal_bench::{Summary, Table, Trial};

use crate::{Bench, Result, Section};

pub(crate) const SECTIONS: &[Section] = &[
    ("transfer", transfers::forwarded),
    ("direct", transfers::direct),
    ("loss", transfers::lossy),
    ("links", links::hard_cases),
    ("routes", routes::diamond),
    ("web", transfers::web),
    ("bucket", bucket::fetch),
    ("python", python::reads),
    ("sign", files::sign),
    ("directory", files::directory),
    ("update", update::changes),
    ("large-update", update::large_file),
    ("bytes", bytes::stored_and_sent),
    ("releases", releases::train),
    // Last, because the disk is busy for a while afterwards.
    ("scale", files::scale),
];

pub(crate) const MEDIAN: &str = "Median, s";

/// A setting that takes more seconds than this runs only in every third round.
const SLOW: f64 = 1.2;
/// A setting whose first time is this many times its row's best is not timed further.
const HOPELESS: f64 = 1.3;

/// The ways to run one program, each with the name that its row gets if it is the fastest.
type Settings<S> = Vec<(String, S)>;

/// Times `rows` in turns, records the fastest setting of each in `table`, and returns those settings.
fn time_best_settings<S>(
    bench: &mut Bench,
    table: &str,
    rows: Vec<Settings<S>>,
    run: impl Fn(&S) -> Result<f64>,
) -> Result<Settings<S>> {
    // In a virtual machine, memory that has lain unused is slow to touch again.
    let time = |setting: &S| run(setting).and_then(|_| run(setting));

    let mut trial = Trial::default();
    for row in &rows {
        let firsts = row.iter().map(|(_, setting)| time(setting)).collect::<Result<Vec<_>>>()?;
        let best = firsts.iter().copied().fold(f64::MAX, f64::min);
        for ((name, setting), first) in row.iter().zip(firsts).filter(|it| it.1 <= best * HOPELESS)
        {
            trial.add_every(if first < SLOW { 1 } else { 3 }, name, "", move |_| time(setting));
        }
    }
    let measured = trial.run(bench.rounds(7))?;

    let mut winners = Vec::new();
    for row in rows {
        let with_times =
            |it: (String, S)| Some((&measured.iter().find(|cell| cell.0 == it.0)?.2, it));
        let fastest =
            row.into_iter().filter_map(with_times).min_by(|a, b| a.0.median.total_cmp(&b.0.median));
        let (times, winner) = fastest.ok_or("a row has no setting")?;
        record(bench.results.table(table), &winner.0, times);
        winners.push(winner);
    }
    Ok(winners)
}

fn record(table: &mut Table, row: &str, times: &Summary) {
    table.set(row, "Least, s", times.least);
    table.set(row, MEDIAN, times.median);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_is_its_fastest_setting() {
        let row = |settings: &[(&str, f64)]| {
            settings.iter().map(|&(name, seconds)| (name.to_owned(), seconds)).collect()
        };
        let rows = vec![row(&[("ours", 1.0)]), row(&[("a", 9.0), ("b", 2.1), ("c", 2.0)])];
        let mut bench = Bench::new("".as_ref(), false);
        time_best_settings(&mut bench, "t", rows, |&seconds| Ok(seconds)).unwrap();
        let expected = "t\tours\tLeast, s=1\tMedian, s=1\nt\tc\tLeast, s=2\tMedian, s=2\n";
        assert_eq!(bench.results.to_string(), expected);
    }
}
