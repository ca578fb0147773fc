//! Whole commands on one large file, on a ten times larger one, and on many small ones.

use std::fs::{self, File};
use std::process::Stdio;
use std::time::Instant;

use ndnseal_bench::{Table, Trial, noise};

use super::record;
use crate::lab::{GET, Lab, SIGN, installed, output, peaks};
use crate::network::Route;
use crate::stacks::Stack;
use crate::{Bench, Result};

/// `sign` and `verify` of 1 GiB in the page cache, beside tools that hash or sign a file.
pub(super) fn sign(bench: &mut Bench) -> Result {
    let lab = &Lab::on_disk(bench)?;
    bench.conditions.push(lab.file_system()?);
    lab.noise("file", bench.amount(1024))?;
    let mut rows = Vec::new();
    for scheme in ["blake3-merkle", "sha256-merkle"] {
        let sign = format!("ndnseal sign file {SIGN} --scheme {scheme} --seal {scheme}");
        rows.push((format!("ndnseal sign, {scheme}"), sign));
        let verify = format!("ndnseal verify file --trust bench.cert --seal {scheme}");
        rows.push((format!("ndnseal verify, {scheme}"), verify));
    }
    let tmpfs = Lab::in_memory(bench)?;
    let sign = format!("ndnseal sign file {SIGN} --seal {}", tmpfs.path("seal").display());
    rows.insert(1, ("ndnseal sign, its seal on tmpfs".into(), sign));
    let rivals = [
        ("b3sum", "", "file"),
        ("b3sum", " --num-threads 1", "file"),
        ("b3sum", " --no-mmap", "file"),
        ("openssl", " dgst -sha256", "file"),
        ("minisign", " -S", "-s minisign.key -m file"),
        ("minisign", " -V", "-p minisign.pub -m file"),
    ];
    for (program, options, files) in rivals.into_iter().filter(|rival| installed(&[rival.0])) {
        if options == " -S" {
            lab.run("minisign -G -W -s minisign.key -p minisign.pub")?;
        }
        rows.push((format!("{program}{options}"), format!("{program}{options} {files}")));
    }

    let mut trial = Trial::default();
    for (name, line) in rows {
        trial.add(&name, "", move |_| lab.time(&line));
    }
    for (row, _, times) in trial.run(bench.rounds(7))? {
        record(bench.results.table("sign"), &row, &times);
    }
    Ok(())
}

/// Time and memory at 1 GiB and at 10 GiB, and the bytes on the wire.
pub(super) fn scale(bench: &mut Bench) -> Result {
    let (lab, route, mib) = (&Lab::on_disk(bench)?, &Route::local()?, bench.amount(1024));
    bench.conditions.push(lab.file_system()?);
    lab.noise("1", mib)?;
    let large = File::create(lab.path("10"))?;
    output(lab.command("cat").args(["1"; 10]).stdout(large.try_clone()?))?;
    large.sync_all()?;

    let mut trial = Trial::default();
    for (gib, file) in [(1u8, "1"), (10, "10")] {
        let [peak, pace] = ["peak MiB", "s per GiB"].map(|unit| format!("{gib} GiB, {unit}"));
        let per_gib = move |seconds: f64| seconds / f64::from(gib);
        for (step, rest) in [("sign", SIGN), ("verify", "--trust bench.cert")] {
            let line = format!("ndnseal {step} {file} {rest}");
            let mut process = lab.spawn(lab.command(&line).stdout(Stdio::null()))?;
            let (outcome, peaks) = peaks(vec![process.id()], || process.finish());
            bench.results.table("scale").set(step, &peak, outcome.map(|_| peaks[0])?);
            trial.add(step, &pace, move |_| lab.time(&line).map(per_gib));
        }
        // The verified output is discarded, so that the disk's speed plays no part.
        let transfer = move |options: &str| -> Result<_> {
            let mut transfer = Stack::Forwarded([file, "", ""]).start(lab, route)?;
            (transfer.client, transfer.equal) = (lab.command(&format!("{GET} - {options}")), "");
            transfer.client.stdout(Stdio::null());
            Ok(transfer)
        };
        let (report, peaks) = transfer("--json")?.weigh()?;
        let (limited, _) = transfer("--json --limit-rate 120MB")?.weigh()?;
        for (speed, report) in [("at 1 Gbit/s", limited), ("at full speed", report)] {
            let (row, len) = (format!("{gib} GiB {speed}"), (usize::from(gib) * mib) << 20);
            wire(bench.results.table("wire"), &row, len, &report)?;
        }
        for (row, at) in [("get", 2), ("put", 0), ("forward", 1)] {
            bench.results.table("scale").set(row, &peak, peaks[at]);
        }
        trial.add("get", &pace, move |_| transfer("")?.time().map(per_gib));
    }
    for (row, column, times) in trial.run(bench.rounds(3))? {
        bench.results.table("scale").set(&row, &column, times.least);
    }
    Ok(())
}

/// Records, in % of the content, what `get` reports beyond it.
fn wire(table: &mut Table, row: &str, len: usize, report: &str) -> Result {
    let report: serde_json::Value = serde_json::from_str(report)?;
    let share = |key: &str| {
        let bytes = report[key].as_f64().ok_or_else(|| format!("`get` reports no {key}"));
        bytes.map(|bytes| 100.0 * bytes / len as f64)
    };
    let (interests, data) = (share("total_bytes_sent")?, share("total_bytes_received")? - 100.0);
    if data < 0.0 {
        return Err("`get` received less than the file".into());
    }
    let cells =
        [("Interests", interests), ("Data less content", data), ("Overhead", interests + data)];
    cells.into_iter().for_each(|(column, x)| table.set(row, column, x));
    Ok(())
}

/// 100,000 files of up to 4 KiB in 1,000 folders, on tmpfs.
pub(super) fn directory(bench: &mut Bench) -> Result {
    let (lab, route) = (Lab::in_memory(bench)?, Route::local()?);
    write_small_files(&lab, bench.amount(1000))?;

    let mut trial = Trial::default();
    trial.add("`cp -r`", "", |_| lab.remove("copy").and_then(|()| lab.time("cp -r tree copy")));
    trial.add("`ndnseal sign`", "", |_| lab.time(&format!("ndnseal sign tree {SIGN}")));
    trial.add("`ndnseal put`, until ready", "", |_| {
        let (_forwarder, started) = (lab.serve("ndnseal forward --listen @ready")?, Instant::now());
        let _producer = lab.serve("ndnseal put tree --connect @ready")?;
        Ok(started.elapsed().as_secs_f64())
    });
    trial.add("`ndnseal get`", "", |_| {
        let mut transfer = Stack::Forwarded(["tree", "", ""]).start(&lab, &route)?;
        transfer.equal = "tree copy";
        transfer.time()
    });
    for (row, _, times) in trial.run(bench.rounds(3))? {
        record(bench.results.table("directory"), &row, &times);
    }
    Ok(())
}

/// Makes `tree`, with 100 files of up to 4 KiB in each of its `folders`.
pub(crate) fn write_small_files(lab: &Lab, folders: usize) -> Result {
    let mut rng = fastrand::Rng::with_seed(1);
    let noise = noise(1 << 20);
    for folder in (0..folders).map(|number| lab.path(&format!("tree/{number:03}"))) {
        fs::create_dir_all(&folder)?;
        for number in 0..100 {
            let content = &noise[rng.usize(..noise.len() - 4096)..][..rng.usize(..=4096)];
            fs::write(folder.join(format!("{number:02}.dat")), content)?;
        }
    }
    Ok(())
}
