//! Runs the benchmarks, keeps their figures in `benches/results.tsv`, and redraws
//! `docs/performance.md` and its charts from that file. Linux only.

#![forbid(unsafe_code)]

mod charts;
mod compare;
mod document;
mod lab;
mod library;
mod network;
mod programs;
mod results;
mod stacks;
mod targets;

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};

use clap::Parser;
use ndnseal_bench::{Until, machine};

use crate::lab::root;
use crate::results::Results;

type Error = Box<dyn std::error::Error + Send + Sync>;
type Result<T = ()> = std::result::Result<T, Error>;
type Section = (&'static str, fn(&mut Bench) -> Result);

const RESULTS: &str = "benches/results.tsv";
/// What repeats a measurement, with a section's name after it.
const COMMAND: &str = "cargo run --release -p ndnseal-benches --features rivals --";

/// Measures ndnseal, stores the figures, and redraws docs/performance.md.
#[derive(Parser)]
struct Args {
    /// `all`, names of sections, `redraw`, `show`, or `compare PROGRAM`
    #[arg(required = true)]
    words: Vec<String>,
    /// The program to measure [default: a release build of this workspace]
    #[arg(long, value_name = "PROGRAM")]
    program: Option<PathBuf>,
    /// How long `compare` goes on starting rounds
    #[arg(long, default_value_t = 150)]
    seconds: u64,
    /// Only check that the measurements run: tiny sizes, one round, and nothing stored
    #[arg(long)]
    smoke: bool,
}

/// What a section measures, and where its figures go.
struct Bench {
    ndnseal: PathBuf,
    is_smoke: bool,
    results: Results,
    /// What else the section's figures depend on, such as the file system.
    conditions: Vec<String>,
}

impl Bench {
    fn new(ndnseal: &Path, is_smoke: bool) -> Self {
        Self {
            ndnseal: ndnseal.into(),
            is_smoke,
            results: Results::default(),
            conditions: Vec::new(),
        }
    }

    /// `full`, or in a smoke test a small part of it.
    fn amount(&self, full: usize) -> usize {
        if self.is_smoke { full.div_ceil(256) } else { full }
    }

    fn rounds(&self, full: usize) -> Until {
        Until::Rounds(self.amount(full))
    }

    fn seconds(&self, full: u64) -> Until {
        Until::Spent(Duration::from_secs(if self.is_smoke { 0 } else { full }))
    }
}

fn main() -> ExitCode {
    let Err(error) = run(&Args::parse()) else { return ExitCode::SUCCESS };
    eprintln!("error: {error}");
    ExitCode::FAILURE
}

fn run(args: &Args) -> Result {
    let canonical =
        |path: &Path| fs::canonicalize(path).map_err(|error| format!("{path:?}: {error}"));
    let program = || match &args.program {
        Some(path) => Ok(canonical(path)?),
        None => lab::build("-p ndnseal --bin ndnseal", args.smoke),
    };
    let mut results = Results::parse(&fs::read_to_string(root().join(RESULTS))?)?;
    let words: Vec<&str> = args.words.iter().map(String::as_str).collect();
    let outcome = match words[..] {
        ["compare", other] => {
            let sides = [canonical(other.as_ref())?, program()?];
            return compare::run(&sides.map(|side| Bench::new(&side, args.smoke)), args.seconds);
        }
        ["show"] => {
            return print(format_args!("{}{}", results.markdown(), targets::table(&results)));
        }
        ["redraw"] => Ok(()),
        _ => measure(&sections(&words, args.smoke)?, &program()?, args.smoke, &mut results),
    };
    if !args.smoke {
        for (path, text) in render(&results)? {
            fs::write(path, text)?;
        }
        print(targets::table(&results))?;
    }
    outcome
}

/// The sections that `words` name.
fn sections(words: &[&str], is_smoke: bool) -> Result<Vec<Section>> {
    let mut sections = [library::SECTIONS, programs::SECTIONS].concat();
    let names: Vec<_> = sections.iter().map(|section| section.0).collect();
    if let Some(word) = words.iter().find(|&word| *word != "all" && !names.contains(word)) {
        let names = names.join(" ");
        return Err(
            format!("this build has no section {word}, only: {names}; run `{COMMAND}`").into()
        );
    }
    if cfg!(debug_assertions) && !is_smoke {
        return Err(format!("a debug build would store false figures; run `{COMMAND}`").into());
    }
    sections.retain(|(name, _)| words.contains(name) || words.contains(&"all"));
    Ok(sections)
}

/// Measures and stores each section. One that fails keeps its old figures, and stops no other.
fn measure(sections: &[Section], ndnseal: &Path, is_smoke: bool, results: &mut Results) -> Result {
    let machine = describe_machine()?;
    let mut failures = Vec::new();
    for (name, section) in sections {
        let (started, mut bench) = (Instant::now(), Bench::new(ndnseal, is_smoke));
        if let Err(error) = section(&mut bench) {
            failures.push(format!("{name} keeps its old figures: {error}"));
            continue;
        }
        print(bench.results.markdown())?;
        eprintln!("{name}: done in {:.0?}", started.elapsed());
        if !is_smoke {
            bench.conditions.insert(0, machine.clone());
            results.notes.insert(name.to_string(), bench.conditions.join(", "));
            // Tables are replaced whole, so that no ratio mixes two runs.
            results.tables.extend(bench.results.tables);
            fs::write(root().join(RESULTS), results.to_string())?;
        }
    }
    if failures.is_empty() { Ok(()) } else { Err(failures.join("\n").into()) }
}

/// A closed pipe is an error here, where `println!` would panic.
fn print(text: impl std::fmt::Display) -> Result {
    Ok(writeln!(io::stdout(), "{text}")?)
}

/// Every file that is drawn from `results`.
fn render(results: &Results) -> Result<Vec<(PathBuf, String)>> {
    let path = root().join("docs/performance.md");
    let document = document::rewrite(&fs::read_to_string(&path)?, results)?;
    let chart = |(name, svg)| (root().join(format!("docs/charts/{name}.svg")), svg);
    Ok(charts::all(results).into_iter().map(chart).chain([(path, document)]).collect())
}

/// The CPU, its hashing instructions, the back end and the compiler.
fn describe_machine() -> Result<String> {
    let info = fs::read_to_string("/proc/cpuinfo")?;
    let flags = [("avx2", "AVX2"), ("avx512vl", "AVX-512"), ("sha_ni", "SHA-NI"), ("sha2", "SHA2")];
    let has = |flag| info.split_whitespace().any(|word| word == flag);
    let flags: String = flags.iter().filter(|f| has(f.0)).map(|f| format!(", {}", f.1)).collect();
    let cores = std::thread::available_parallelism()?;
    let rustc = lab::output(Command::new("rustc").arg("--version").current_dir(root()))?;
    let rust = rustc.split(' ').nth(1).unwrap_or_default();
    let (cpu, backend) = (machine::cpu(), ndnseal_pq::backend());
    Ok(format!("{cpu} ({cores} cores{flags}), back end {backend}, Rust {rust}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_document_and_its_charts_show_the_stored_results() {
        let stored = fs::read_to_string(root().join(RESULTS)).unwrap();
        let results = Results::parse(&stored).unwrap();
        assert!(results.to_string() == stored);
        for (path, text) in render(&results).unwrap() {
            assert!(fs::read_to_string(&path).unwrap() == text, "{path:?} needs a `redraw`");
        }
        // The stored run had every rival, so a target without a figure has a misspelt cell.
        assert!(!targets::table(&results).to_string().contains("not measured"));
    }
}
