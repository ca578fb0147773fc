//! Reading a file from start to end through Python's file object, beside `get -o -`.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Instant;

use super::time_best_settings;
use crate::lab::{GET, Lab, in_workspace, output, root};
use crate::{Bench, Result};

pub(super) fn reads(bench: &mut Bench) -> Result {
    let mib = bench.amount(1024);
    let lab = Lab::with_file(bench, mib)?;
    std::os::unix::fs::symlink(environment()?, lab.path("environment"))?;
    fs::copy(root().join("crates/python/benches/read.py"), lab.path("read.py"))?;
    let _server = lab.serve("ndnseal put file --listen @socket")?;
    bench.conditions.push(lab.run("environment/bin/python --version")?.trim().into());

    let rows = [
        ("`get -o -`", None),
        ("Python, `read` of 1 MiB", Some("read 1048576")),
        ("Python, `readinto` of 1 MiB", Some("readinto 1048576")),
        ("Python, `read` of 8 KiB", Some("read 8192")),
    ];
    let rows = rows.map(|(name, reads)| vec![(name.to_owned(), reads)]);
    let time = |reads: &Option<&str>| {
        let started = Instant::now();
        if let Some(reads) = reads {
            let total = lab.run(&format!("environment/bin/python read.py @socket {reads}"))?;
            if total.trim().parse() != Ok(mib << 20) {
                return Err(format!("Python read {} bytes of {mib} MiB", total.trim()).into());
            }
        } else {
            output(lab.command(&format!("{GET} -")).stdout(Stdio::null()))?;
        }
        Ok(started.elapsed().as_secs_f64())
    };
    time_best_settings(bench, "python", rows.into(), time).map(drop)
}

/// The virtual environment that `NDNSEAL_VENV` names, or else a new one with a release build.
fn environment() -> Result<PathBuf> {
    if let Some(path) = std::env::var_os("NDNSEAL_VENV") {
        return Ok(fs::canonicalize(path)?);
    }
    // Not in the lab, whose file system may forbid loading a library.
    let folder = root().join("target/bench-python");
    output(Command::new("python3").args(["-m", "venv", "--clear"]).arg(&folder))?;
    let mut pip = in_workspace(folder.join("bin/pip"));
    output(pip.args(["install", "./crates/python"]))?;
    Ok(folder)
}
