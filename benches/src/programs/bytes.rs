//! The bytes that are stored and sent, and the time that compression takes, beside `rsync -z` and `zstd`.

use std::fs;
use std::path::Path;

use ndnseal_bench::Trial;

use super::files::write_small_files;
use super::samples::Sample;
use super::update::{with_ndnseal, with_rsync};
use crate::lab::{GET, Lab, SIGN, installed, output};
use crate::network::{Network, Route};
use crate::stacks::Stack;
use crate::{Bench, Result};

/// Names an `ndnseal` that does not compress, such as release 0.2.0, to time on a Unix socket.
const BEFORE_VARIABLE: &str = "NDNSEAL_BENCH_BEFORE";

const COMPRESSIBLE: [Sample; 4] = [Sample::Bf16, Sample::F32, Sample::Log, Sample::Tree];
/// More MiB than either model has.
const WHOLE: usize = 400;
const WEB: Stack = Stack::Web { path: "r", get: "" };
const RSYNC: &str = "rsync -az --no-whole-file --stats";

pub(super) fn stored_and_sent(bench: &mut Bench) -> Result {
    if !installed(&["rsync", "zstd", "nginx"]) {
        return Err("it needs rsync, zstd and nginx".into());
    }
    bench.conditions.push("files on tmpfs".into());
    repositories(bench)?;
    first_fetches(bench)?;
    shifted_version(bench, Sample::Bf16)?;
    shifted_version(bench, Sample::F32)?;
    small_files(bench)?;
    unix_socket(bench)
}

fn add(lab: &Lab, version: u64) -> Result<f64> {
    lab.time(&format!("ndnseal repo add file --repo r {SIGN} --version {version}"))
}

/// The bytes in the files at or under `name`.
fn size(lab: &Lab, name: &str) -> Result<f64> {
    let sizes = lab.run(&format!("find {name} -type f -printf %s\\n"))?;
    Ok(sizes.lines().map(str::parse::<f64>).sum::<std::result::Result<_, _>>()?)
}

/// The size of a new repository and the time that it takes, beside those of `zstd -3 -T0`.
fn repositories(bench: &mut Bench) -> Result {
    for sample in COMPRESSIBLE {
        let is_model = matches!(sample, Sample::Bf16 | Sample::F32);
        let lab = sample.lab(bench, if is_model { WHOLE } else { 256 })?;
        let zstd = match sample {
            Sample::Tree => "tar -c file | zstd -3 -T0 -q -o z",
            _ => "zstd -3 -T0 -q file -o z",
        };
        let mut trial = Trial::default();
        trial.add(sample.name(), "`repo add`, s", |_| lab.forget("r").and_then(|()| add(&lab, 1)));
        trial.add(sample.name(), "`zstd -3 -T0`, s", |_| {
            lab.remove("z")?;
            let started = std::time::Instant::now();
            output(lab.command("sh -c").arg(zstd)).map(|_| started.elapsed().as_secs_f64())
        });
        let times = trial.run(bench.rounds(5))?;
        let table = bench.results.table("stored");
        for (column, name) in
            [("Size, MB", "file"), ("Repository, MB", "r"), ("`zstd -3`, MB", "z")]
        {
            table.set(sample.name(), column, size(&lab, name)? / 1e6);
        }
        times.into_iter().for_each(|(row, column, times)| table.set(&row, &column, times.median));
    }
    Ok(())
}

/// One fetch of 64 MiB in each way, across the emulated link.
fn first_fetches(bench: &mut Bench) -> Result {
    let stacks = [
        ("`rsync -z`", Stack::Rsync),
        ("`put`, udp", Stack::Direct { scheme: "udp", output: "copy" }),
        ("`put`, tcp", Stack::Direct { scheme: "tcp", output: "copy" }),
        ("`serve`, udp", Stack::Served { scheme: "udp" }),
        ("`serve`, tcp", Stack::Served { scheme: "tcp" }),
        ("HTTP", WEB),
    ];
    for sample in COMPRESSIBLE {
        let lab = sample.lab(bench, 64)?;
        lab.run(&format!("ndnseal sign file {SIGN}"))?;
        lab.run("ndnseal repo add file --repo r")?;
        for (column, stack) in stacks {
            // New hosts each time, since the kernel remembers what it learns of a path.
            let network = Network::new(bench, &lab, "0%")?;
            let seconds = stack.start(&lab, &network.link)?.time()?;
            let megabytes = network.link.received(&lab)? / 1e6;
            bench.results.table("sent").set(sample.name(), column, megabytes);
            bench.results.table("sent-time").set(sample.name(), column, seconds);
        }
    }
    Ok(())
}

/// A second version of some weights, in which 1 MB is noise and all that follows has moved.
fn shifted_version(bench: &mut Bench, sample: Sample) -> Result {
    let lab = sample.lab(bench, WHOLE)?;
    let row = format!("{}: 1 MB changed, the rest shifted", sample.name());
    update(bench, &lab, &row, "file", |file| {
        let mut weights = fs::read(file)?;
        let mut noise = vec![0; 1_000_000];
        fastrand::Rng::with_seed(1).fill(&mut noise);
        let start = weights.len() / 3;
        weights.splice(start..start + noise.len() - 3, noise);
        Ok(fs::write(file, weights)?)
    })
}

fn small_files(bench: &mut Bench) -> Result {
    let lab_of = |bench: &Bench, folders| -> Result<Lab> {
        let lab = Lab::in_memory(bench)?;
        write_small_files(&lab, bench.amount(folders))?;
        lab.run("mv tree file").map(|_| lab)
    };
    let lab = lab_of(bench, 200)?;
    add(&lab, 1)?;
    WEB.start(&lab, &Route::local()?)?.time()?;
    let requests = fs::read_to_string(lab.path("requests.log"))?.lines().count();
    bench.results.table("requests").set("20,000 small files", "Requests", requests as f64);

    let lab = lab_of(bench, 1000)?;
    let folder = bench.amount(1000) / 2;
    update(bench, &lab, "One file changed among 100,000", "file/", |tree| {
        Ok(fs::write(tree.join(format!("{folder:03}/50.dat")), "changed")?)
    })
}

/// What `change` adds to a repository, and what an update then receives. rsync calls the lab's file `source`.
fn update(
    bench: &mut Bench,
    lab: &Lab,
    row: &str,
    source: &str,
    change: impl Fn(&Path) -> Result,
) -> Result {
    let serve = || lab.serve("ndnseal serve r --listen @socket");
    add(lab, 1)?;
    serve().and_then(|_server| lab.run(&format!("{GET} copy --update")))?;
    // A repository is read by the same ranges from its folder as from a web server.
    let by_ranges = format!("{} ranged --update", GET.replace("@socket", "./r"));
    lab.run(&by_ranges)?;
    lab.run("cp -a file old")?;
    let before = size(lab, "r")?;
    // rsync skips a file whose size and second of change are the same, and here the size changes.
    change(&lab.path("file"))?;
    add(lab, 2)?;
    let received = serve().and_then(|_server| with_ndnseal(lab))?;
    let read = lab.json(&by_ranges)?["total_bytes_received"].as_f64().ok_or("get gave no count")?;
    lab.run("diff -r file copy")?;
    lab.run("diff -r file ranged")?;
    let table = bench.results.table("changes");
    table.set(row, "Stored, MB", (size(lab, "r")? - before) / 1e6);
    table.set(row, "From `serve`, MB", received / 1e6);
    table.set(row, "By ranges, MB", read / 1e6);
    table.set(row, "`rsync -z`, MB", with_rsync(lab, &format!("{RSYNC} {source} old"))? / 1e6);
    Ok(())
}

/// 256 MiB on a link that is faster than a compressor, beside a program that has none.
fn unix_socket(bench: &mut Bench) -> Result {
    let mut programs = vec![("", Bench::new(&bench.ndnseal, bench.is_smoke))];
    if let Some(before) = std::env::var_os(BEFORE_VARIABLE) {
        programs.push((" before", Bench::new(&fs::canonicalize(before)?, bench.is_smoke)));
        bench.conditions.push("beside an earlier release".into());
    }
    let route = &Route::local()?;
    for sample in [Sample::Noise, Sample::Log, Sample::Bf16] {
        let mut labs = Vec::new();
        for (when, program) in &programs {
            let lab = sample.lab(program, 256)?;
            lab.run(&format!("ndnseal sign file {SIGN}"))?;
            lab.run("ndnseal repo add file --repo r")?;
            labs.push((when, lab));
        }
        let mut trial = Trial::default();
        for (command, arguments) in [("put", "put file"), ("serve", "serve r")] {
            for (when, lab) in &labs {
                let column = format!("`{command}`{when}, s");
                trial.add(sample.name(), &column, move |_| {
                    Stack::Local(arguments).start(lab, route)?.time()
                });
            }
        }
        let rows = trial.table(bench.rounds(9), |times| times.median)?.rows;
        bench.results.table("socket").rows.extend(rows);
    }
    Ok(())
}
