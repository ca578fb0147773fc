//! Today's program against another build of it, taking turns in one run. Nothing is stored.

use ndnseal_bench::{Samples, Table, in_turns};

use crate::lab::{Lab, SIGN, installed};
use crate::network::Route;
use crate::programs::files::write_small_files;
use crate::stacks::Stack;
use crate::{Bench, Result, print};

/// A difference smaller than this share can come from where the linker put the code.
const TOLERANCE: f64 = 0.03;
/// How often a row may be called worse, or better, by chance.
const CHANCE: f64 = 0.01;

/// Named times and counts. Less is better in each.
type Figures = Vec<(String, f64)>;

const RANGE: &str = "--range 0-1023";
/// Each with what `diff -r` must find equal afterwards.
const TRANSFERS: [(&str, Stack, &str); 10] = [
    ("a file through `forward`", Stack::Forwarded(["file", "", ""]), "file copy"),
    ("1 KiB through `forward`", Stack::Forwarded(["file", "", RANGE]), "start copy"),
    ("20,000 files through `forward`", Stack::Forwarded(["tree", "", ""]), "tree copy"),
    ("a file, reusing an older one", Stack::Forwarded(["file", "", "--reuse older"]), "file copy"),
    ("a file over TCP", Stack::Direct { scheme: "tcp", output: "copy" }, "file copy"),
    ("a file over UDP", Stack::Direct { scheme: "udp", output: "copy" }, "file copy"),
    ("a file from nginx", Stack::Web { path: "r", get: "" }, "file copy"),
    ("1 KiB from nginx", Stack::Web { path: "r", get: RANGE }, "start copy"),
    ("a file from nginx, reusing", Stack::Web { path: "r", get: "--reuse older" }, "file copy"),
    ("100 files from nginx", Stack::Web { path: "few", get: "" }, "tree/000 copy"),
];

/// Prints the table, and fails if today's program is worse at anything, or nothing can be said.
pub(crate) fn run([other, today]: &[Bench; 2], seconds: u64) -> Result {
    let labs = [Lab::in_memory(other)?, Lab::in_memory(today)?];
    labs[0].noise("file", today.amount(256))?;
    write_small_files(&labs[0], today.amount(200))?;
    labs[0].run("dd if=file of=start bs=1024 count=1")?;
    labs[0].run("dd if=file of=older bs=1M iflag=skip_bytes skip=100001")?;
    // Links, so that both read the very same pages.
    labs[0].run(&format!("cp -al file tree start older {}", labs[1].path("").display()))?;
    for lab in &labs {
        for step in ["sign file", "repo add file --repo r", "repo add tree/000 --repo few"] {
            lab.run(&format!("ndnseal {step} {SIGN}"))?;
        }
    }
    let has_nginx = installed(&["nginx"]);
    let transfers = Vec::from_iter(
        TRANSFERS.iter().filter(|it| has_nginx || !matches!(it.1, Stack::Web { .. })),
    );

    let cases =
        in_turns(2 + transfers.len(), today.seconds(seconds), |case, round| -> Result<_> {
            // Whichever runs second finds memory warmer, so they take that in turns too.
            let mut figures = [Figures::new(), Figures::new()];
            for side in [round % 2, 1 - round % 2] {
                figures[side] = match case {
                    0 => sign_and_verify(&labs[side])?,
                    1 => own_benchmarks(&labs[side])?,
                    _ => transfer(&labs[side], transfers[case - 2])?,
                };
            }
            Ok(figures)
        })?;

    let (mut table, mut worse) = (Table::default(), Vec::new());
    for rounds in &cases {
        for (at, (name, _)) in rounds[0][0].iter().enumerate() {
            let side = |side: usize| rounds.iter().map(|round| round[side][at].1).collect();
            if add_row(&mut table, name, side(0), side(1)) == Verdict::Worse {
                worse.push(name.as_str());
            }
        }
    }
    let rounds = cases[0].len();
    print(format_args!(
        "Medians of {rounds} rounds; the other program is {:?}.\n\n{table}",
        other.ndnseal
    ))?;
    if interval(&vec![1.0; rounds]).is_none() && !today.is_smoke {
        return Err("too few rounds fit the time; use release builds on an idle machine".into());
    }
    if worse.is_empty() {
        Ok(())
    } else {
        Err(format!("today's program is worse at: {}", worse.join("; ")).into())
    }
}

fn add_row(table: &mut Table, name: &str, other: Vec<f64>, today: Vec<f64>) -> Verdict {
    let mut ratios: Vec<f64> =
        today.iter().zip(&other).map(|(today, other)| today / other).collect();
    ratios.sort_by(f64::total_cmp);
    let interval = interval(&ratios);
    for (column, figures) in [("Other", other), ("Today", today), ("Ratio", ratios)] {
        table.set(name, column, Samples::from_iter(figures).summary().median);
    }
    table.set(name, "98% interval", interval.map(|[low, high]| format!("{low:.2} to {high:.2}")));
    let verdict = Verdict::of(interval);
    table.set(name, "Verdict", verdict.words());
    verdict
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Verdict {
    Better,
    WithinNoise,
    Worse,
    TooFewRounds,
}

impl Verdict {
    fn of(interval: Option<[f64; 2]>) -> Self {
        match interval {
            None => Self::TooFewRounds,
            Some([low, _]) if low > 1.0 + TOLERANCE => Self::Worse,
            Some([_, high]) if high < 1.0 - TOLERANCE => Self::Better,
            Some(_) => Self::WithinNoise,
        }
    }

    fn words(self) -> &'static str {
        match self {
            Self::Better => "better",
            Self::WithinNoise => "within noise",
            Self::Worse => "WORSE",
            Self::TooFewRounds => "too few rounds to say",
        }
    }
}

/// Where the true median lies, by the sign test: each sample falls below it like a fair coin.
fn interval(sorted: &[f64]) -> Option<[f64; 2]> {
    let count = sorted.len();
    let mut interval = None;
    // The chances that exactly, and at most, `below` samples are under the median.
    let mut exactly = 0.5f64.powi(count as i32);
    let mut at_most = exactly;
    let mut below = 0;
    while at_most <= CHANCE {
        interval = Some([sorted[below], sorted[count - 1 - below]]);
        exactly *= (count - below) as f64 / (below + 1) as f64;
        at_most += exactly;
        below += 1;
    }
    interval
}

fn sign_and_verify(lab: &Lab) -> Result<Figures> {
    let mut steps = vec![("sign 20,000 files".to_owned(), format!("sign tree {SIGN}"))];
    for scheme in ["blake3-merkle", "sha256-merkle"] {
        steps.push((
            format!("sign, {scheme}"),
            format!("sign file {SIGN} --scheme {scheme} --seal other"),
        ));
        steps.push((
            format!("verify, {scheme}"),
            "verify file --trust bench.cert --seal other".into(),
        ));
    }
    let time = |(name, step)| Ok((name + ", ms", 1e3 * lab.time(&format!("ndnseal {step}"))?));
    steps.into_iter().map(time).collect()
}

/// The time, and the requests that reached the forwarder or the web server.
fn transfer(lab: &Lab, &(name, stack, equal): &(&str, Stack, &'static str)) -> Result<Figures> {
    let mut transfer = stack.start(lab, &Route::local()?)?;
    transfer.equal = equal;
    let mut figures = vec![(format!("get {name}, ms"), 1e3 * transfer.time()?)];
    let requests = match stack {
        Stack::Forwarded(_) => {
            lab.json("ndnseal status --connect @socket")?["received"]["interests"].as_f64()
        }
        Stack::Web { .. } => Some(lab.run("cat requests.log")?.lines().count() as f64),
        _ => return Ok(figures),
    };
    figures
        .push((format!("get {name}, requests"), requests.ok_or("`status` counts no Interests")?));
    Ok(figures)
}

/// What `ndnseal bench` reports of each program's library.
fn own_benchmarks(lab: &Lab) -> Result<Figures> {
    let benchmarks: [(_, _, &[&str]); 2] = [
        ("--alg ed25519 --time 300ms", "scheme", &["produce", "consume", "end_to_end"]),
        (
            "signatures --alg ml-dsa-b-44 --size 32",
            "algorithm",
            &["new_key", "sign", "verify", "decode_and_verify"],
        ),
    ];
    let mut figures = Figures::new();
    for (arguments, label, works) in benchmarks {
        let report = lab.json(&format!("ndnseal bench {arguments}"))?;
        for row in report["results"].as_array().ok_or("`bench` reports no results")? {
            let label = row[label].as_str().unwrap_or_default();
            for work in works {
                let seconds =
                    row[format!("{work}_seconds")].as_f64().ok_or("`bench` lacks a time")?;
                figures.push((
                    format!("bench, {label}, {}, µs", work.replace('_', " ")),
                    1e6 * seconds,
                ));
            }
        }
    }
    Ok(figures)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_is_that_of_the_binomial_tables() {
        let ranks = |count: u8| interval(&(1..=count).map(f64::from).collect::<Vec<_>>());
        // Of 20 fair coins, at most 4 are heads with a chance of 0.6%, and at most 5 with 2.1%.
        assert_eq!(ranks(20), Some([5.0, 16.0]));
        assert_eq!(ranks(7), Some([1.0, 7.0]));
        assert_eq!(ranks(6), None);
    }

    #[test]
    fn a_steady_loss_is_worse_and_a_few_bad_rounds_are_noise() {
        let verdict = |ratios: &[f64]| Verdict::of(interval(ratios));
        assert_eq!(verdict(&[1.05; 20]), Verdict::Worse);
        assert_eq!(verdict(&[0.9; 20]), Verdict::Better);
        assert_eq!(verdict(&[[1.0; 10], [2.0; 10]].concat()), Verdict::WithinNoise);
    }
}
