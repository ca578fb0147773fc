//! Today's program against another build of it, taking turns in one run. Nothing is stored.

use std::path::Path;
use std::time::Duration;

use crate::Result;
use crate::files::write_small_files;
use crate::lab::{GET, Lab, SIGN};
use crate::results::figure;
use crate::timing::{Until, in_turns};
use crate::transfer::{MIB, serve};

/// The last round begins within this time.
const BUDGET: Duration = Duration::from_secs(180);
/// A difference smaller than this share can come from where the linker put the code.
const TOLERANCE: f64 = 0.03;
/// How often a row may be called slower, or faster, by chance.
const CHANCE: f64 = 0.01;

/// The seconds that each of several things took.
type Times = Vec<(String, f64)>;

const CASES: [fn(&Lab) -> Result<Times>; 7] =
    [sign_and_verify, through_forwarder, over_tcp, over_udp, directory, schemes, signatures];

/// Prints the table, and fails if today's program is slower at anything, or nothing can be said.
pub(crate) fn run(today: &Path, other: &Path) -> Result {
    let labs = [Lab::in_memory(other)?, Lab::in_memory(today)?];
    labs[0].noise("file", MIB)?;
    write_small_files(&labs[0], 200)?;
    // Links, so that both read the very same pages.
    labs[0].run(&format!("cp -al file tree {}", labs[1].path("").display()))?;
    for lab in &labs {
        lab.run(&format!("ndnseal sign file {SIGN}"))?;
        lab.run(&format!("ndnseal sign tree {SIGN}"))?;
    }

    let cases = in_turns(CASES.len(), Until::Spent(BUDGET), |case, round| -> Result<_> {
        // Whichever runs second finds memory warmer, so they take that in turns too.
        let mut times = [Times::new(), Times::new()];
        for side in [round % 2, 1 - round % 2] {
            times[side] = CASES[case](&labs[side])?;
        }
        Ok(times)
    })?;

    println!("Medians of {} rounds; the other program is {}.\n", cases[0].len(), other.display());
    println!("| | Other, ms | Today, ms | Ratio | 98% interval | |\n|---|--:|--:|--:|--:|---|");
    let mut slower = Vec::new();
    let mut is_undecided = false;
    for rounds in &cases {
        for (name, _) in &rounds[0][0] {
            let column = |side: usize| -> Result<Vec<f64>> {
                let find = |round: &[Times; 2]| {
                    round[side].iter().find(|(it, _)| it == name).map(|it| it.1)
                };
                let times: Option<_> = rounds.iter().map(find).collect();
                Ok(times.ok_or_else(|| format!("one program does not measure {name}"))?)
            };
            match print_row(name, column(0)?, column(1)?) {
                Verdict::Slower => slower.push(name.as_str()),
                Verdict::TooFewRounds => is_undecided = true,
                Verdict::Faster | Verdict::WithinNoise => {}
            }
        }
    }
    if is_undecided {
        return Err("too few rounds fit the time; use release builds on an idle machine".into());
    }
    if !slower.is_empty() {
        return Err(format!("today's program is slower at: {}", slower.join("; ")).into());
    }
    Ok(())
}

fn print_row(name: &str, other: Vec<f64>, today: Vec<f64>) -> Verdict {
    let ratios = sorted(today.iter().zip(&other).map(|(today, other)| today / other).collect());
    let [other, today] = [other, today].map(|times| figure(median(&sorted(times)) * 1e3));
    let interval = interval(&ratios);
    let verdict = Verdict::of(interval);
    let interval = interval.map_or(String::new(), |[low, high]| format!("{low:.2} to {high:.2}"));
    let ratio = median(&ratios);
    println!("| {name} | {other} | {today} | {ratio:.2} | {interval} | {} |", verdict.words());
    verdict
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Verdict {
    Faster,
    WithinNoise,
    Slower,
    TooFewRounds,
}

impl Verdict {
    fn of(interval: Option<[f64; 2]>) -> Self {
        match interval {
            None => Self::TooFewRounds,
            Some([low, _]) if low > 1.0 + TOLERANCE => Self::Slower,
            Some([_, high]) if high < 1.0 - TOLERANCE => Self::Faster,
            Some(_) => Self::WithinNoise,
        }
    }

    fn words(self) -> &'static str {
        match self {
            Self::Faster => "faster",
            Self::WithinNoise => "within noise",
            Self::Slower => "SLOWER",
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

fn sorted(mut values: Vec<f64>) -> Vec<f64> {
    values.sort_by(f64::total_cmp);
    values
}

fn median(sorted: &[f64]) -> f64 {
    (sorted[(sorted.len() - 1) / 2] + sorted[sorted.len() / 2]) / 2.0
}

fn sign_and_verify(lab: &Lab) -> Result<Times> {
    let mut times = Times::new();
    for scheme in ["blake3-merkle", "sha256-merkle"] {
        let sign = format!("ndnseal sign file {SIGN} --scheme {scheme} --seal other");
        times.push((format!("sign {MIB} MiB, {scheme}"), lab.time(&sign)?));
        let verify = "ndnseal verify file --trust bench.cert --seal other";
        times.push((format!("verify {MIB} MiB, {scheme}"), lab.time(verify)?));
    }
    Ok(times)
}

fn through_forwarder(lab: &Lab) -> Result<Times> {
    let servers = serve(lab, "file", "")?;
    let seconds = lab.time(&format!("{GET} copy"))?;
    drop(servers);
    lab.run("cmp file copy")?;
    lab.remove("copy socket")?;
    Ok(vec![(format!("put, forward, get {MIB} MiB, unix"), seconds)])
}

fn over_tcp(lab: &Lab) -> Result<Times> {
    over_loopback(lab, "tcp")
}

fn over_udp(lab: &Lab) -> Result<Times> {
    over_loopback(lab, "udp")
}

fn over_loopback(lab: &Lab, scheme: &str) -> Result<Times> {
    let (_put, ready) =
        lab.start(&format!("ndnseal put file --listen {scheme}://127.0.0.1:0 --json"))?;
    let ready: serde_json::Value = serde_json::from_str(&ready)?;
    let uri = ready["uris"][0].as_str().ok_or("`put` reports no URI")?;
    let seconds = lab.time(&format!("{} copy", GET.replace("@socket", uri)))?;
    lab.run("cmp file copy")?;
    lab.remove("copy")?;
    Ok(vec![(format!("put, get {MIB} MiB, {scheme}"), seconds)])
}

fn directory(lab: &Lab) -> Result<Times> {
    let sign = lab.time(&format!("ndnseal sign tree {SIGN}"))?;
    let servers = serve(lab, "tree", "")?;
    let get = lab.time(&format!("{GET} copy"))?;
    drop(servers);
    lab.run("diff -r tree copy")?;
    lab.remove("copy socket")?;
    Ok(vec![("sign 20,000 files".into(), sign), ("get 20,000 files".into(), get)])
}

fn schemes(lab: &Lab) -> Result<Times> {
    let line = "ndnseal bench --alg ed25519 --time 300ms";
    own_benchmark(lab, line, "scheme", &["produce", "consume", "end_to_end"])
}

fn signatures(lab: &Lab) -> Result<Times> {
    let line = "ndnseal bench signatures --alg ml-dsa-b-44 --size 32";
    own_benchmark(lab, line, "algorithm", &["new_key", "sign", "verify", "decode_and_verify"])
}

/// The time of each of `works` that `line` reports, named after the field `label` of its row.
fn own_benchmark(lab: &Lab, line: &str, label: &str, works: &[&str]) -> Result<Times> {
    let report = lab.json(line)?;
    let mut times = Times::new();
    for row in report["results"].as_array().ok_or("`bench` reports no results")? {
        let label = row[label].as_str().unwrap_or_default();
        for work in works {
            let seconds = row[format!("{work}_seconds")].as_f64();
            let seconds = seconds.ok_or_else(|| format!("`bench` reports no time for {work}"))?;
            times.push((format!("bench, {label}, {}", work.replace('_', " ")), seconds));
        }
    }
    Ok(times)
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
    fn a_steady_loss_is_slower_and_a_few_bad_rounds_are_noise() {
        let verdict = |ratios: &[f64]| Verdict::of(interval(ratios));
        assert_eq!(verdict(&[1.05; 20]), Verdict::Slower);
        assert_eq!(verdict(&[0.9; 20]), Verdict::Faster);
        assert_eq!(verdict(&[[1.0; 10], [2.0; 10]].concat()), Verdict::WithinNoise);
    }
}
