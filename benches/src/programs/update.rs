//! Bringing a copy of a model up to date after each kind of change, beside rsync.

use std::fs;
use std::path::Path;
use std::time::Instant;

use ndnseal_bench::{Samples, Trial, in_turns};

use crate::lab::{GET, Lab, SIGN, installed, output};
use crate::{Bench, Result};

/// Names a folder with a real `model.safetensors`. Without it, the weights are noise of the same size.
const MODEL_VARIABLE: &str = "NDNSEAL_BENCH_MODEL";
const WEIGHTS: &str = "model.safetensors";
const ROWS: &str = "rows.jsonl";
/// One of distilgpt2's larger tensors.
const TENSOR: usize = 768 * 3072 * 4;
/// It skips files by their times, and may look for one under a similar name.
const RSYNC: &str = "rsync -a --no-whole-file --fuzzy --delete-after --stats new/ copy";

/// A change: its name, the file that it is made to, and what makes it and returns the bytes that are new.
type Change = (&'static str, &'static str, fn(Vec<u8>, &Path) -> Result<usize>);

const CHANGES: [Change; 7] = [
    ("Two tensors patched in place", WEIGHTS, |old, new| {
        write(new, WEIGHTS, &patched(old), 2 * TENSOR)
    }),
    ("The same, and the header 3 bytes longer", WEIGHTS, |old, new| {
        write(new, WEIGHTS, &inserted(&patched(old), 100, b"   "), 2 * TENSOR + 3)
    }),
    ("14 bytes added to the header", WEIGHTS, |old, new| {
        write(new, WEIGHTS, &inserted(&old, 100, br#""note":"new", "#), 14)
    }),
    ("The weights renamed", WEIGHTS, |old, new| write(new, "weights.safetensors", &old, 0)),
    ("The weights split in two", WEIGHTS, |old, new| {
        let (first, second) = old.split_at(old.len() / 3 + 1);
        write(new, "model-1.safetensors", first, 0)?;
        write(new, "model-2.safetensors", second, 0)
    }),
    ("One row inserted in 45 MB of JSONL", ROWS, |old, new| with_rows(&old, 1, new)),
    ("100 rows inserted far apart", ROWS, |old, new| with_rows(&old, 100, new)),
];

pub(super) fn changes(bench: &mut Bench) -> Result {
    let lab = Lab::in_memory(bench)?;
    let weights = make_old_copies(bench, &lab)?;
    // rsync skips a file whose size and second of change are the same.
    lab.run(&format!("touch -d 2001-01-01 model/{WEIGHTS} dataset/{ROWS}"))?;
    bench.conditions.extend([lab.file_system()?, weights.into()]);
    let tools = if installed(&["rsync"]) { 2 } else { 1 };
    for (name, file, change) in CHANGES {
        let old = if file == WEIGHTS { "model" } else { "dataset" };
        lab.remove("new new.seal")?;
        lab.run(&format!("cp -a {old} new"))?;
        lab.remove(&format!("new/{file}"))?;
        let changed = change(fs::read(lab.path(old).join(file))?, &lab.path("new"))?;
        let size = lab.json(&format!("ndnseal sign new {SIGN} --version 2"))?["size"].as_f64();
        let _new = lab.serve("ndnseal put new --listen @socket")?;
        let _old = lab.serve(&format!("ndnseal put {old} {SIGN} --version 1 --listen @old"))?;

        let runs = in_turns(tools, bench.rounds(3), |tool, _| {
            lab.forget("copy")?;
            match tool {
                0 => lab.run(&format!("{} copy --update", GET.replace("@socket", "@old")))?,
                _ => lab.run(&format!("cp -a {old} copy"))?,
            };
            let started = Instant::now();
            let bytes = if tool == 0 { with_ndnseal(&lab)? } else { with_rsync(&lab, RSYNC)? };
            let seconds = started.elapsed().as_secs_f64();
            lab.run("diff -r new copy").map(|_| (bytes, seconds))
        })?;
        let allowed = 1.1 * changed as f64 + 0.003 * size.ok_or("sign gave no size")?;
        let table = bench.results.table("update");
        table.set(name, "Allowed, MB", allowed / 1e6);
        for (tool, runs) in ["ndnseal", "rsync"].into_iter().zip(runs) {
            let median = Samples::from_iter(runs.iter().map(|run| run.1)).summary().median;
            table.set(name, &format!("{tool}, MB"), runs[0].0 / 1e6);
            table.set(name, &format!("{tool}, s"), median);
        }
    }
    Ok(())
}

/// The time to update one file of 512 MiB, in memory and on disk.
pub(super) fn large_file(bench: &mut Bench) -> Result {
    for (place, lab) in [("In memory", Lab::in_memory(bench)?), ("On disk", Lab::on_disk(bench)?)] {
        let (lab, mib) = (&lab, bench.amount(512));
        bench.conditions.push(lab.file_system()?);
        lab.noise("old", mib)?;
        lab.run("cp old new")?;
        lab.run(&format!("dd if=/dev/urandom of=new bs=1M count=1 seek={} conv=notrunc", mib / 2))?;
        // rsync skips a file whose size and second of change are the same.
        lab.run("touch -d 2001-01-01 old")?;
        let _old = lab.serve(&format!("ndnseal put old {SIGN} --version 1 --listen @before"))?;
        let _new = lab.serve(&format!("ndnseal put new {SIGN} --version 2 --listen @socket"))?;

        let update = &format!("{GET} copy --update");
        let once = |before: &str, line: &str| {
            lab.forget("copy")?;
            lab.run(before)?;
            lab.run("sync copy new")?;
            let seconds = lab.time(line)?;
            lab.run("cmp new copy").map(|_| seconds)
        };
        // In a virtual machine, memory that has lain unused is slow to touch again.
        let time = |before: &str, line: &str| once(before, line).and_then(|_| once(before, line));
        let mut trial = Trial::default();
        trial.add(place, "1 MiB changed, s", |_| {
            time(&update.replace("@socket", "@before"), update)
        });
        trial.add(place, "Nothing changed, s", |_| time(update, update));
        if installed(&["rsync"]) {
            let rsync = |_| time("cp -a old copy", "rsync -a --no-whole-file new copy");
            trial.add(place, "rsync, 1 MiB changed, s", rsync);
        }
        let rows = trial.table(bench.rounds(5), |times| times.median)?.rows;
        bench.results.table("large-update").rows.extend(rows);
    }
    Ok(())
}

/// Makes the folders `model` and `dataset`, and says what the weights are.
fn make_old_copies(bench: &Bench, lab: &Lab) -> Result<&'static str> {
    let mut rng = fastrand::Rng::with_seed(1);
    let rows: String = (0..bench.amount(225_000)).map(|id| row(id, &mut rng)).collect();
    fs::create_dir(lab.path("dataset"))?;
    fs::write(lab.path("dataset").join(ROWS), rows)?;
    let Some(model) = std::env::var_os(MODEL_VARIABLE) else {
        fs::create_dir(lab.path("model"))?;
        lab.noise(&format!("model/{WEIGHTS}"), bench.amount(339))?;
        return Ok("noise for weights");
    };
    output(lab.command("cp -RL").arg(fs::canonicalize(model)?).arg("model"))?;
    Ok("real weights")
}

/// The bytes received.
pub(super) fn with_ndnseal(lab: &Lab) -> Result<f64> {
    let report = lab.json(&format!("{GET} copy --update"))?;
    Ok(report["total_bytes_received"].as_f64().ok_or("get gave no count")?)
}

/// The bytes that the side with the new version sent, which leaves out the checksums that it got.
pub(super) fn with_rsync(lab: &Lab, line: &str) -> Result<f64> {
    let stats = lab.run(line)?;
    let sent = stats.lines().find_map(|line| line.strip_prefix("Total bytes sent: "));
    Ok(sent.ok_or("rsync gave no count")?.replace([',', '.'], "").parse()?)
}

fn write(folder: &Path, name: &str, bytes: &[u8], changed: usize) -> Result<usize> {
    fs::write(folder.join(name), bytes)?;
    Ok(changed)
}

/// Changes every weight in two runs as long as a tensor, by its lowest bit.
fn patched(mut weights: Vec<u8>) -> Vec<u8> {
    for start in [weights.len() / 5, weights.len() / 2] {
        for byte in weights[start..].iter_mut().take(TENSOR).step_by(4) {
            *byte ^= 1;
        }
    }
    weights
}

fn inserted(old: &[u8], at: usize, new: &[u8]) -> Vec<u8> {
    [&old[..at], new, &old[at..]].concat()
}

fn with_rows(old: &[u8], count: usize, folder: &Path) -> Result<usize> {
    let mut rng = fastrand::Rng::with_seed(2);
    let mut rows: Vec<Vec<u8>> =
        old.split_inclusive(|&byte| byte == b'\n').map(Vec::from).collect();
    for id in 0..count {
        rows.insert(rng.usize(..rows.len()), row(1_000_000 + id, &mut rng).into());
    }
    let new = rows.concat();
    write(folder, ROWS, &new, new.len() - old.len())
}

fn row(id: usize, rng: &mut fastrand::Rng) -> String {
    let text: String = (0..rng.usize(100..250)).map(|_| rng.lowercase()).collect();
    format!("{{\"id\": {id}, \"text\": \"{text}\"}}\n")
}
