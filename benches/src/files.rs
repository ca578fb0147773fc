//! Whole commands on one large file, on a ten times larger one, and on many small ones.

use std::fs::{self, File};
use std::path::Path;
use std::process::Stdio;
use std::time::Instant;

use crate::Result;
use crate::contest::record;
use crate::lab::{GET, Lab, SIGN, installed, output, peaks, summary};
use crate::results::Results;
use crate::timing::{Until, in_turns};
use crate::transfer::serve;

/// `sign` and `verify` of 1 GiB in the page cache, beside tools that hash or sign a file.
pub(crate) fn sign(ndnseal: &Path, results: &mut Results) -> Result {
    const ROUNDS: usize = 7;
    let lab = Lab::on_disk(ndnseal)?;
    results.set_note("sign", &lab.file_system()?);
    lab.noise("file", 1024)?;
    let mut rows = Vec::new();
    for scheme in ["blake3-merkle", "sha256-merkle"] {
        let sign = format!("ndnseal sign file {SIGN} --scheme {scheme} --seal {scheme}");
        rows.push((format!("ndnseal sign, {scheme}"), sign));
        let verify = format!("ndnseal verify file --trust bench.cert --seal {scheme}");
        rows.push((format!("ndnseal verify, {scheme}"), verify));
    }
    let tmpfs = Lab::in_memory(ndnseal)?;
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

    let times = in_turns(rows.len(), Until::Rounds(ROUNDS), |row, _| lab.time(&rows[row].1))?;
    for ((name, _), times) in rows.iter().zip(times) {
        record(results, "sign", name, times);
    }
    Ok(())
}

/// Time and memory at 1 GiB and at 10 GiB, and the bytes on the wire.
pub(crate) fn scale(ndnseal: &Path, results: &mut Results) -> Result {
    const ROUNDS: usize = 3;
    const STEPS: [&str; 3] = ["sign", "verify", "get"];
    let lab = Lab::on_disk(ndnseal)?;
    results.set_note("scale", &lab.file_system()?);
    lab.noise("1", 1024)?;
    let large = File::create(lab.path("10"))?;
    output(lab.command("cat").args(["1"; 10]).stdout(large.try_clone()?))?;
    large.sync_all()?;

    let mut times = [1, 10].map(|gib| (gib, STEPS.map(|_| Vec::new())));
    // The first round is weighed, and the others are timed.
    for round in 0..=ROUNDS {
        for (gib, times) in &mut times {
            let lines = [
                format!("ndnseal sign {gib} {SIGN}"),
                format!("ndnseal verify {gib} --trust bench.cert"),
                format!("{GET} - --json"),
            ];
            for ((step, line), times) in STEPS.into_iter().zip(lines).zip(times) {
                let servers = (step == "get").then(|| serve(&lab, &gib.to_string(), ""));
                let (servers, started) = (servers.transpose()?, Instant::now());
                let mut process = lab.spawn(lab.command(&line).stdout(Stdio::null()))?;
                if round > 0 {
                    process.finish()?;
                    times.push(started.elapsed().as_secs_f64() / *gib as f64);
                    continue;
                }
                let column = format!("{gib} GiB, peak MiB");
                let Some([put, forward]) = &servers else {
                    let (outcome, [peak]) = peaks([process.id()], || process.finish());
                    outcome.map(|_| results.set("scale", step, &column, peak))?;
                    continue;
                };
                let ids = [process.id(), put.id(), forward.id()];
                let (report, memory) = peaks(ids, || process.finish());
                wire(results, *gib, &report?)?;
                for (row, peak) in ["get", "put", "forward"].into_iter().zip(memory) {
                    results.set("scale", row, &column, peak);
                }
            }
        }
    }
    for (gib, times) in times {
        for (step, times) in STEPS.into_iter().zip(times) {
            results.set("scale", step, &format!("{gib} GiB, s per GiB"), summary(times)[0]);
        }
    }
    Ok(())
}

/// Records, in % of the content, what `get` reports beyond it.
fn wire(results: &mut Results, gib: u64, report: &str) -> Result {
    let report: serde_json::Value = serde_json::from_str(report)?;
    let share = |key: &str| {
        let bytes = report[key].as_f64().ok_or_else(|| format!("`get` reports no {key}"));
        bytes.map(|bytes| 100.0 * bytes / (gib << 30) as f64)
    };
    let (interests, data) = (share("total_bytes_sent")?, share("total_bytes_received")? - 100.0);
    if data < 0.0 {
        return Err("`get` received less than the file".into());
    }
    let cells =
        [("Interests", interests), ("Data less content", data), ("Overhead", interests + data)];
    cells.into_iter().for_each(|(column, x)| results.set("wire", &format!("{gib} GiB"), column, x));
    Ok(())
}

/// 100,000 files of up to 4 KiB in 1,000 folders, on tmpfs.
pub(crate) fn directory(ndnseal: &Path, results: &mut Results) -> Result {
    const ROUNDS: usize = 3;
    const ROWS: [&str; 4] =
        ["`cp -r`", "`ndnseal sign`", "`ndnseal put`, until ready", "`ndnseal get`"];
    let lab = Lab::in_memory(ndnseal)?;
    write_small_files(&lab, 1000)?;

    let mut times = ROWS.map(|_| Vec::new());
    for _ in 0..ROUNDS {
        let [copy, sign, put, get] = &mut times;
        copy.push(lab.time("cp -r tree copy")?);
        lab.remove("copy socket")?;
        sign.push(lab.time(&format!("ndnseal sign tree {SIGN}"))?);
        let (_forwarder, started) =
            (lab.serve("ndnseal forward --listen @socket")?, Instant::now());
        let _producer = lab.serve("ndnseal put tree --connect @socket")?;
        put.push(started.elapsed().as_secs_f64());
        get.push(lab.time(&format!("{GET} copy"))?);
        lab.run("diff -r tree copy")?;
        lab.remove("copy")?;
    }
    ROWS.into_iter().zip(times).for_each(|(row, times)| record(results, "directory", row, times));
    Ok(())
}

/// Makes `tree`, with 100 files of up to 4 KiB in each of its `folders`.
pub(crate) fn write_small_files(lab: &Lab, folders: usize) -> Result {
    let mut rng = fastrand::Rng::with_seed(1);
    let noise: Vec<u8> = (0..1 << 20).map(|_| rng.u8(..)).collect();
    for folder in (0..folders).map(|number| lab.path(&format!("tree/{number:03}"))) {
        fs::create_dir_all(&folder)?;
        for number in 0..100 {
            let content = &noise[rng.usize(..noise.len() - 4096)..][..rng.usize(..=4096)];
            fs::write(folder.join(format!("{number:02}.dat")), content)?;
        }
    }
    Ok(())
}
