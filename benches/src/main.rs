//! Runs the benchmarks, keeps their figures in `benches/results.tsv`, and redraws
//! `docs/performance.md` and its charts from that file. Linux only.

#![forbid(unsafe_code)]

#[path = "../../binaries/src/commands/bench/chart/mod.rs"]
mod chart;
mod charts;
mod compare;
mod contest;
mod direct;
mod document;
mod files;
mod lab;
mod loss;
mod network;
mod nginx;
mod python;
mod results;
mod sendme;
mod targets;
#[path = "../../binaries/src/commands/bench/timing.rs"]
#[allow(dead_code, reason = "each benchmark uses a part")]
mod timing;
mod transfer;
mod update;
mod web;

use std::ffi::OsStr;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::time::Instant;

use crate::lab::Lab;
use crate::results::Results;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const RESULTS: &str = "benches/results.tsv";
const USAGE: &str =
    "usage: cargo run -p ndnseal-benches -- all | SECTION... | redraw | show | compare PROGRAM";

/// How a section is measured.
enum Source {
    /// By the benchmark of the same name, built with this feature.
    Bench(&'static str),
    /// By running whole programs.
    Processes(fn(&Path, &mut Results) -> Result),
}

const SECTIONS: &[(&str, Source)] = &[
    ("transfer", Source::Processes(transfer::stacks)),
    ("direct", Source::Processes(direct::pairs)),
    ("loss", Source::Processes(loss::goodput)),
    ("web", Source::Processes(web::whole_files)),
    ("python", Source::Processes(python::reads)),
    ("sign", Source::Processes(files::sign)),
    ("directory", Source::Processes(files::directory)),
    ("update", Source::Processes(update::changes)),
    ("schemes", Source::Bench("merkle")),
    ("hashes", Source::Bench("merkle")),
    ("forwarder", Source::Bench("merkle")),
    ("signatures", Source::Bench("rivals")),
    ("suite", Source::Bench("rivals")),
    // Last, because the disk is busy for a while afterwards.
    ("scale", Source::Processes(files::scale)),
];

fn main() -> ExitCode {
    let Err(error) = run(&std::env::args().skip(1).collect::<Vec<_>>()) else {
        return ExitCode::SUCCESS;
    };
    eprintln!("error: {error}");
    ExitCode::FAILURE
}

fn run(arguments: &[String]) -> Result {
    if let [command, other] = arguments
        && command == "compare"
    {
        let other = fs::canonicalize(other).map_err(|error| format!("{other}: {error}"))?;
        return compare::run(&build_ndnseal()?, &other);
    }
    let mut results = Results::parse(&fs::read_to_string(root().join(RESULTS))?)?;
    if arguments == ["show"] {
        return print(&format!("{}{}", document::all_tables(&results), targets::table(&results)));
    }
    let names: Vec<_> = SECTIONS.iter().map(|&(name, _)| name).collect();
    let known = |word: &str| ["all", "redraw"].contains(&word) || names.contains(&word);
    if arguments.is_empty() || !arguments.iter().all(|word| known(word)) {
        return Err(format!("{USAGE}\nsections: {}", names.join(" ")).into());
    }
    let asked = |name: &str| arguments.iter().any(|word| word == name || word == "all");
    let sections: Vec<_> = SECTIONS.iter().filter(|(name, _)| asked(name)).collect();

    let mut failed = Vec::new();
    if !sections.is_empty() {
        let ndnseal = build_ndnseal()?;
        let machine = machine(&ndnseal)?;
        for (name, source) in sections {
            let started = Instant::now();
            let mut fresh = Results::default();
            let outcome = match source {
                Source::Bench(feature) => bench(name, feature).map(|found| fresh = found),
                Source::Processes(measure) => measure(&ndnseal, &mut fresh),
            };
            match outcome {
                Ok(()) => {
                    let place = fresh.note(name).map(|place| format!(", {place}"));
                    fresh.set_note(name, &format!("{machine}{}", place.unwrap_or_default()));
                    let tables = document::all_tables(&fresh);
                    results.update(fresh);
                    fs::write(root().join(RESULTS), results.to_string())?;
                    print(&tables)?;
                    eprintln!("{name}: done in {:.0?}", started.elapsed());
                }
                Err(error) => failed.push(format!("{name} keeps its old figures: {error}")),
            }
        }
    }
    for (path, text) in render(&results)? {
        fs::write(path, text)?;
    }
    print(&targets::table(&results))?;
    if failed.is_empty() { Ok(()) } else { Err(failed.join("\n").into()) }
}

/// A closed pipe is an error here, where `println!` would panic.
fn print(text: &str) -> Result {
    Ok(writeln!(io::stdout(), "{text}")?)
}

/// Every file that is drawn from `results`.
fn render(results: &Results) -> Result<Vec<(PathBuf, String)>> {
    let path = root().join("docs/performance.md");
    let document = document::rewrite(&fs::read_to_string(&path)?, results)?;
    let chart = |(name, svg)| (root().join(format!("docs/charts/{name}.svg")), svg);
    Ok(charts::all(results).into_iter().map(chart).chain([(path, document)]).collect())
}

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the package is in a workspace")
}

fn cargo(arguments: &str) -> Command {
    let mut command = in_workspace(env!("CARGO"));
    command.args(arguments.split(' '));
    command
}

/// A command that builds something of this workspace.
fn in_workspace(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.current_dir(root()).stderr(Stdio::inherit());
    // What `cargo run` says of this package would make build scripts that watch it run again.
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            command.env_remove(name);
        }
    }
    command
}

/// The program that `NDNSEAL_BIN` names, or else a release build of this workspace's.
fn build_ndnseal() -> Result<PathBuf> {
    if let Some(path) = std::env::var_os("NDNSEAL_BIN") {
        return Ok(fs::canonicalize(path)?);
    }
    build("-p ndnseal --bin ndnseal")
}

/// Makes a release build of the one program that `selection` names.
fn build(selection: &str) -> Result<PathBuf> {
    let build = format!("build --release {selection} --message-format json-render-diagnostics");
    let messages = lab::output(&mut cargo(&build))?;
    let executable = |line| {
        serde_json::from_str::<serde_json::Value>(line).ok()?["executable"].as_str().map(Into::into)
    };
    Ok(messages.lines().find_map(executable).ok_or("cargo built no program")?)
}

fn bench(name: &str, feature: &str) -> Result<Results> {
    let file = tempfile::NamedTempFile::new()?;
    // The suite has no Criterion half to skip.
    let filter = if name == "suite" { "" } else { " -- tables" };
    let mut command =
        cargo(&format!("bench -p ndnseal-benches --features {feature} --bench {name}{filter}"));
    lab::output(command.env("NDNSEAL_BENCH_RESULTS", file.path()).stdout(Stdio::inherit()))?;
    Results::parse(&fs::read_to_string(file.path())?)
}

/// The CPU, its hashing instructions, the back end and the compiler.
fn machine(ndnseal: &Path) -> Result<String> {
    let lab = Lab::in_memory(ndnseal)?;
    let own = lab.json("ndnseal bench --size 0 --time 1ms")?;
    let [cpu, backend] = ["cpu", "backend"].map(|key| own[key].as_str().unwrap_or_default());
    let info = fs::read_to_string("/proc/cpuinfo")?;
    let flags = [("avx2", "AVX2"), ("avx512vl", "AVX-512"), ("sha_ni", "SHA-NI"), ("sha2", "SHA2")];
    let has = |flag| info.split_whitespace().any(|word| word == flag);
    let flags: String = flags.iter().filter(|f| has(f.0)).map(|f| format!(", {}", f.1)).collect();
    let cores = std::thread::available_parallelism()?;
    let rustc = lab::output(Command::new("rustc").arg("--version").current_dir(root()))?;
    let rust = rustc.split(' ').nth(1).unwrap_or_default();
    Ok(format!("{cpu} ({cores} cores{flags}), back end {backend}, Rust {rust}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_document_and_its_charts_show_the_stored_results() {
        let results = Results::parse(&fs::read_to_string(root().join(RESULTS)).unwrap()).unwrap();
        for (path, text) in render(&results).unwrap() {
            assert!(fs::read_to_string(&path).unwrap() == text, "{path:?} needs a `redraw`");
        }
    }
}
