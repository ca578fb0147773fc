//! Timing several programs in turns, each at the best of its settings.

use crate::Result;
use crate::lab::summary;
use crate::results::Results;
use crate::timing::{Until, in_turns};

pub(crate) const LEAST: &str = "Least, s";
pub(crate) const MEDIAN: &str = "Median, s";

const ROUNDS: usize = 7;
/// A setting that takes more seconds than this runs only in every third round.
const SLOW: f64 = 1.2;
const SLOW_EVERY: usize = 3;
/// A setting whose trial takes this many times its row's best is not timed further.
const HOPELESS: f64 = 1.3;

/// The ways to run one program, each with the name that its row gets if it is the fastest.
pub(crate) type Settings<S> = Vec<(String, S)>;

struct Contender<S> {
    name: String,
    setting: S,
    trial: f64,
    times: Vec<f64>,
}

/// Records in `table` the fastest setting of each of `rows`, and gives those settings.
pub(crate) fn hold<S>(
    results: &mut Results,
    table: &str,
    rows: Vec<Settings<S>>,
    run: impl Fn(&S) -> Result<f64>,
) -> Result<Settings<S>> {
    // In a virtual machine, memory that has lain unused is slow to touch again.
    let time = |setting: &S| run(setting).and_then(|_| run(setting));

    let mut shortlists = Vec::new();
    for row in rows {
        let mut shortlist = Vec::new();
        for (name, setting) in row {
            let trial = time(&setting)?;
            eprintln!("{name}: {trial:.3} s in its trial");
            shortlist.push(Contender { name, setting, trial, times: Vec::new() });
        }
        let best = shortlist.iter().map(|it| it.trial).fold(f64::MAX, f64::min);
        shortlist.retain(|it| it.trial <= best * HOPELESS);
        shortlists.push(shortlist);
    }

    let mut contenders: Vec<_> = shortlists.iter_mut().flatten().collect();
    in_turns(contenders.len(), Until::Rounds(ROUNDS), |number, round| -> Result {
        let contender = &mut contenders[number];
        if contender.trial < SLOW || round % SLOW_EVERY == 0 {
            contender.times.push(time(&contender.setting)?);
        }
        Ok(())
    })?;

    let median = |contender: &Contender<S>| summary(contender.times.clone())[1];
    let mut winners = Vec::new();
    for shortlist in shortlists {
        let winner = shortlist.into_iter().min_by(|a, b| median(a).total_cmp(&median(b)));
        let Contender { name, setting, times, .. } = winner.ok_or("a row has no setting")?;
        record(results, table, &name, times);
        winners.push((name, setting));
    }
    Ok(winners)
}

/// Records the least and the median of `times`.
pub(crate) fn record(results: &mut Results, table: &str, row: &str, times: Vec<f64>) {
    for (column, seconds) in [LEAST, MEDIAN].into_iter().zip(summary(times)) {
        results.set(table, row, column, seconds);
    }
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
        let mut results = Results::default();
        hold(&mut results, "t", rows, |&seconds| Ok(seconds)).unwrap();
        let expected = "t\tours\tLeast, s=1\tMedian, s=1\nt\tc\tLeast, s=2\tMedian, s=2\n";
        assert_eq!(results.to_string(), expected);
    }
}
