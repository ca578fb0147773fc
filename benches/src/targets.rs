//! Each target in `targets.tsv`, beside the ratio that was measured for it.

use ndnseal_bench::{Table, figure};

use crate::results::Results;

const TARGETS: &str = include_str!("../targets.tsv");

pub(crate) fn table(results: &Results) -> Table {
    let mut table = Table::default();
    for line in TARGETS.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let [what, bound, over, under, ref machine @ ..] = line.split('\t').collect::<Vec<_>>()[..]
        else {
            panic!("targets.tsv has too few fields in {line:?}");
        };
        if let [section, words @ ..] = machine {
            let note = results.notes.get(*section).map_or("", String::as_str);
            if !words.iter().all(|word| note.contains(word)) {
                continue;
            }
        }
        let (side, limit) = bound.rsplit_once(' ').expect("a bound has words and a number");
        let limit: f64 = limit.parse().expect("a bound ends in a number");
        let ratio = sum(results, over).zip(sum(results, under)).map(|(over, under)| over / under);
        let verdict =
            match ratio.map(|it| if side == "at least" { it >= limit } else { it <= limit }) {
                Some(true) => "met",
                Some(false) => "**missed**",
                None => "not measured",
            };
        table.set(what, "Measured", ratio.map(|ratio| beside(ratio, limit)));
        table.set(what, "Target", bound);
        table.set(what, "Verdict", verdict);
    }
    table
}

/// The sum of the terms in `text`, if all were measured.
fn sum(results: &Results, text: &str) -> Option<f64> {
    let term = |term: &str| match term.split('|').collect::<Vec<_>>()[..] {
        [table, row, column] => match table.strip_prefix('-') {
            Some(table) => results.number(table, row, column).map(|number| -number),
            None => results.number(table, row, column),
        },
        _ => term.parse().ok(),
    };
    text.split(" + ").map(term).sum()
}

/// `ratio` with enough digits to show on which side of `limit` it lies.
fn beside(ratio: f64, limit: f64) -> String {
    let shows_side = |text: &String| {
        text.parse().is_ok_and(|shown: f64| shown.total_cmp(&limit) == ratio.total_cmp(&limit))
    };
    let longer = (3..17).map(|decimals| format!("{ratio:.decimals$}"));
    let mut texts = [figure(ratio)].into_iter().chain(longer);
    texts.find(shows_side).unwrap_or_else(|| ratio.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The figure and the verdict of each target that has `words` in it.
    fn verdicts(results: &str, words: &str) -> Vec<String> {
        let rows = table(&Results::parse(results).unwrap()).rows;
        let found = rows.iter().filter(|row| row.name.contains(words));
        found
            .map(|row| {
                format!("{} {}", row.cells["Measured"], row.cells["Verdict"]).replace('"', "")
            })
            .collect()
    }

    #[test]
    fn a_rival_counts_at_its_fastest_row_and_an_absent_one_gives_no_verdict() {
        let results = "transfer\tndnseal, defaults\tMedian, s=1\n\
            transfer\tndnseal, `forward --trust`\tMedian, s=1.25\n\
            transfer\tndnd, defaults\tMedian, s=9\n\
            transfer\tndnd, tuned\tMedian, s=3";
        assert_eq!(verdicts(results, "ndnd"), ["3.00 **missed**"]);
        assert_eq!(verdicts(results, "--trust"), ["0.800 met"]);
        assert_eq!(verdicts(results, "bare relay"), ["null not measured"]);
    }

    #[test]
    fn a_narrow_miss_is_a_miss_and_looks_like_one() {
        let results = "scale\tsign\t1 GiB, peak MiB=10\t10 GiB, peak MiB=82.0001";
        assert_eq!(verdicts(results, "`sign`: growth"), ["1.000001 **missed**"]);
        assert_eq!([beside(15.996, 16.0), beside(16.0, 16.0)], ["15.996", "16.0"]);
    }

    #[test]
    fn a_target_for_another_back_end_is_left_out() {
        let figures =
            "ml-dsa-44\taws-lc-rs\tdecode+verify=30\nml-dsa-44\tndnseal product\tdecode+verify=24";
        let on =
            |backend| verdicts(&format!("#\tsignatures\tback end {backend}\n{figures}"), "--alg");
        assert_eq!([on("avx2"), on("avx512")], [["1.25 met"], ["1.25 **missed**"]]);
    }
}
