//! Reading a file from start to end through Python's file object, beside `get -o -`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use crate::lab::{GET, Lab, SIGN, output};
use crate::results::Results;
use crate::{Result, contest, in_workspace, root};

pub(crate) const PROGRAM: &str = "`get -o -`";
pub(crate) const LARGE_READS: &str = "Python, `read` of 1 MiB";

const MIB: u64 = 1024;

pub(crate) fn reads(ndnseal: &Path, results: &mut Results) -> Result {
    let lab = Lab::in_memory(ndnseal)?;
    std::os::unix::fs::symlink(environment()?, lab.path("environment"))?;
    fs::copy(root().join("crates/python/benches/read.py"), lab.path("read.py"))?;
    lab.noise("file", MIB)?;
    let _server = lab.serve(&format!("ndnseal put file {SIGN} --listen @socket"))?;
    results.set_note("python", lab.run("environment/bin/python --version")?.trim());

    let rows = [
        (PROGRAM, None),
        (LARGE_READS, Some("read 1048576")),
        ("Python, `readinto` of 1 MiB", Some("readinto 1048576")),
        ("Python, `read` of 8 KiB", Some("read 8192")),
    ];
    let rows = rows.map(|(name, reads)| vec![(name.to_owned(), reads)]);
    contest::hold(results, "python", rows.into(), |reads| {
        let started = Instant::now();
        match reads {
            Some(reads) => read_in_python(&lab, reads)?,
            None => drop(output(lab.command(&format!("{GET} -")).stdout(Stdio::null()))?),
        }
        Ok(started.elapsed().as_secs_f64())
    })?;
    Ok(())
}

fn read_in_python(lab: &Lab, reads: &str) -> Result {
    let total = lab.run(&format!("environment/bin/python read.py @socket {reads}"))?;
    if total.trim().parse() != Ok(MIB << 20) {
        return Err(format!("Python read {} bytes of {MIB} MiB", total.trim()).into());
    }
    Ok(())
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
