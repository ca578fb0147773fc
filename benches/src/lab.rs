//! A temporary folder, and programs run, timed and weighed in it.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use ndnseal_bench::machine;
use tempfile::TempDir;

use crate::{Bench, Result};

/// The options that sign under the lab's key.
pub(crate) const SIGN: &str = "--name /bench/file --key bench.key";
/// Fetches from the forwarder at `@socket`, to the path that follows.
pub(crate) const GET: &str = "ndnseal get /bench/file --trust bench.cert --connect @socket -o";

pub(crate) struct Lab {
    ndnseal: PathBuf,
    folder: TempDir,
}

impl Lab {
    /// On tmpfs.
    pub(crate) fn in_memory(bench: &Bench) -> Result<Self> {
        Self::new(bench, tempfile::tempdir_in("/dev/shm")?)
    }

    /// On tmpfs, with `mib` MiB of noise in `file`, signed.
    pub(crate) fn with_file(bench: &Bench, mib: usize) -> Result<Self> {
        let lab = Self::in_memory(bench)?;
        lab.noise("file", mib)?;
        lab.run(&format!("ndnseal sign file {SIGN}"))?;
        Ok(lab)
    }

    /// In the folder that `TMPDIR` names, or else in `/var/tmp`, which is seldom tmpfs.
    pub(crate) fn on_disk(bench: &Bench) -> Result<Self> {
        let parent = std::env::var_os("TMPDIR").unwrap_or("/var/tmp".into());
        Self::new(bench, tempfile::tempdir_in(parent)?)
    }

    fn new(bench: &Bench, folder: TempDir) -> Result<Self> {
        let lab = Self { ndnseal: bench.ndnseal.clone(), folder };
        lab.run("ndnseal key new /bench --out bench")?;
        Ok(lab)
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn file_system(&self) -> Result<String> {
        let table = self.run("df --output=fstype .")?;
        Ok(format!("files on {}", table.lines().last().unwrap_or_default()))
    }

    /// Splits `line` at spaces. `@name` stands for the URI of a socket in the folder.
    pub(crate) fn command(&self, line: &str) -> Command {
        let sockets = format!("unix://{}/", self.folder.path().display());
        let mut words = line.split_whitespace().map(|word| match word {
            "ndnseal" => self.ndnseal.clone().into_os_string(),
            word => word.replace('@', &sockets).into(),
        });
        let mut command = Command::new(words.next().unwrap_or_default());
        command.args(words).current_dir(&self.folder).stdin(Stdio::null());
        // Other NDN programs must find neither the user's forwarder nor the user's keys.
        command.env("HOME", self.folder.path()).env("NDN_CLIENT_TRANSPORT", sockets + "socket");
        command.env("NDN_CLIENT_PIB", "pib-memory:").env("NDN_CLIENT_TPM", "tpm-memory:");
        command.env_remove("XDG_STATE_HOME");
        for variable in ["http_proxy", "https_proxy", "all_proxy"] {
            command.env_remove(variable).env_remove(variable.to_uppercase());
        }
        command
    }

    pub(crate) fn run(&self, line: &str) -> Result<String> {
        output(&mut self.command(line))
    }

    pub(crate) fn json(&self, line: &str) -> Result<serde_json::Value> {
        Ok(serde_json::from_str(&self.run(&format!("{line} --json"))?)?)
    }

    /// The seconds that `line` takes from start to exit.
    pub(crate) fn time(&self, line: &str) -> Result<f64> {
        let started = Instant::now();
        self.run(line).map(|_| started.elapsed().as_secs_f64())
    }

    /// Starts `command` with its messages going to a file.
    pub(crate) fn spawn(&self, command: &mut Command) -> Result<Process> {
        let log = tempfile::NamedTempFile::new_in(&self.folder)?;
        let line = describe(command);
        let child = command.stderr(log.reopen()?).spawn().map_err(|e| format!("{line}: {e}"))?;
        Ok(Process { child, line, log })
    }

    /// Starts `command`, and waits for the first line of its output.
    pub(crate) fn spawn_until_line(&self, command: &mut Command) -> Result<(Process, String)> {
        let (mut process, mut line) = (self.spawn(command.stdout(Stdio::piped()))?, String::new());
        BufReader::new(process.child.stdout.as_mut().ok_or("no pipe")?).read_line(&mut line)?;
        if line.is_empty() { Err(process.failure().into()) } else { Ok((process, line)) }
    }

    /// Starts one of our servers, and waits for its `ready` line.
    pub(crate) fn serve(&self, line: &str) -> Result<Process> {
        Ok(self.spawn_until_line(&mut self.command(line))?.0)
    }

    /// Writes `mib` MiB of noise, and leaves it in the page cache with nothing to write back.
    pub(crate) fn noise(&self, name: &str, mib: usize) -> Result {
        let mut head = self.command(&format!("head -c {mib}M /dev/urandom"));
        output(head.stdout(File::create(self.path(name))?))?;
        Ok(File::open(self.path(name))?.sync_all()?)
    }

    pub(crate) fn remove(&self, names: &str) -> Result {
        self.run(&format!("rm -rf {names}")).map(drop)
    }

    /// Removes `names`, and all that `get` remembers of earlier versions and copies.
    pub(crate) fn forget(&self, names: &str) -> Result {
        self.remove(&format!("{names} .local copy.ndnseal-state"))
    }
}

/// A program that is stopped when this is dropped.
pub(crate) struct Process {
    child: Child,
    line: String,
    log: tempfile::NamedTempFile,
}

impl Process {
    /// Waits for it to end well, and gives its messages.
    pub(crate) fn finish(&mut self) -> Result<String> {
        match self.child.wait()?.success() {
            true => Ok(fs::read_to_string(&self.log)?),
            false => Err(self.failure().into()),
        }
    }

    /// Waits until `is_ready`, for a minute at most.
    pub(crate) fn wait_until(&mut self, is_ready: impl Fn() -> bool) -> Result {
        let started = Instant::now();
        while !is_ready() {
            if self.child.try_wait()?.is_some() || started.elapsed() > Duration::from_secs(60) {
                return Err(self.failure().into());
            }
            sleep(Duration::from_millis(5) + started.elapsed() / 4);
        }
        Ok(())
    }

    /// Kills it, and fails if it had ended by itself.
    pub(crate) fn interrupt(&mut self) -> Result {
        if self.child.try_wait()?.is_some() {
            return Err(self.failure().into());
        }
        Ok(self.child.kill()?)
    }

    pub(crate) fn id(&self) -> u32 {
        self.child.id()
    }

    fn failure(&self) -> String {
        format!("{} failed: {}", self.line, fs::read_to_string(&self.log).unwrap_or_default())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

/// Does `work`, and gives the most anonymous memory, in MiB, that each process was seen to hold.
///
/// The kernel keeps a peak only of all resident memory, so this samples, which disturbs timing.
pub(crate) fn peaks<T>(ids: Vec<u32>, work: impl FnOnce() -> T) -> (T, Vec<f64>) {
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        let sampler = scope.spawn(|| {
            let mut peaks = vec![0f64; ids.len()];
            while !done.load(Relaxed) {
                for (id, peak) in ids.iter().zip(&mut peaks) {
                    let bytes = machine::memory(&format!("/proc/{id}/status"), "RssAnon:");
                    *peak = peak.max(bytes.unwrap_or(0) as f64 / f64::from(1 << 20));
                }
                sleep(Duration::from_millis(1));
            }
            peaks
        });
        let outcome = work();
        done.store(true, Relaxed);
        (outcome, sampler.join().expect("sampling does not panic"))
    })
}

/// Runs `command` to its end, and gives what it printed.
pub(crate) fn output(command: &mut Command) -> Result<String> {
    let output = command.output().map_err(|error| format!("{}: {error}", describe(command)))?;
    let [text, messages] = [&output.stdout, &output.stderr].map(|b| String::from_utf8_lossy(b));
    match output.status.success() {
        true => Ok(text.into()),
        false => Err(format!("{} failed: {messages}{text:.400}", describe(command)).into()),
    }
}

/// Whether all `programs` are on PATH. One that is not is reported.
pub(crate) fn installed(programs: &[&str]) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let found = |name: &str| std::env::split_paths(&path).any(|dir| dir.join(name).is_file());
    let missing = programs.iter().find(|name| !found(name));
    missing.inspect(|name| eprintln!("warning: {name} is not on PATH, so it is left out")).is_none()
}

pub(crate) fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the package is in a workspace")
}

/// A command that builds something of this workspace.
pub(crate) fn in_workspace(program: impl AsRef<OsStr>) -> Command {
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

/// Builds the one program that `selection` names, for release unless this is a smoke test.
pub(crate) fn build(selection: &str, is_smoke: bool) -> Result<PathBuf> {
    let profile = if is_smoke { "dev" } else { "release" };
    let build =
        format!("build --profile {profile} {selection} --message-format json-render-diagnostics");
    let messages = output(in_workspace(env!("CARGO")).args(build.split(' ')))?;
    let executable = |line| {
        serde_json::from_str::<serde_json::Value>(line).ok()?["executable"].as_str().map(Into::into)
    };
    Ok(messages.lines().find_map(executable).ok_or("cargo built no program")?)
}

fn describe(command: &Command) -> String {
    let words = [command.get_program()].into_iter().chain(command.get_args());
    format!("`{}`", words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" "))
}
