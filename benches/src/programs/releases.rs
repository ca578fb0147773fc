//! A release across two mirrors of a large catalogue: its delay, the cost of waiting for it, and
//! its space in a worker's cache.

use std::fs;
use std::io::{self, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use ndnseal_bench::Samples;

use crate::lab::{Lab, Process, SIGN};
use crate::{Bench, Result};

const TRUST: &str = "--trust bench.cert";
/// Three times the longest that a producer holds an Interest.
const IDLE: Duration = Duration::from_secs(60);
/// A link that has carried nothing for this long has finished its work.
const SETTLED: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_secs(60);

pub(super) fn train(bench: &mut Bench) -> Result {
    let lab = Lab::in_memory(bench)?;
    bench.conditions.push(lab.file_system()?);
    let names = bench.amount(10_000);
    fill_origin(&lab, names)?;
    let mut running = Vec::new();
    for repository in ["origin", "near", "far"] {
        if repository != "origin" {
            lab.run(&format!("cp -a origin {repository}"))?;
        }
        running.push(lab.serve(&format!("ndnseal serve {repository} --listen @{repository}.s"))?);
    }
    let link = Relay::start(lab.path("relay.s"), lab.path("origin.s"))?;
    for line in [
        "mirror /bench --repo near --connect @relay.s",
        "mirror /bench --repo far --connect @near.s",
        "get /bench/file --cache -o current --connect @far.s",
    ] {
        running.push(watcher(&lab, line)?);
    }
    await_version(&lab, 0)?;
    link.await_quiet();

    let (started, before) = (Instant::now(), link.bytes());
    let (changed, taken) = second_snapshot(bench)?;
    sleep(if bench.is_smoke { SETTLED } else { IDLE.saturating_sub(started.elapsed()) });
    let idle = (link.bytes() - before) as f64 * 60.0 / started.elapsed().as_secs_f64();

    let (rounds, before) = (bench.amount(15), link.bytes());
    let mut delays = Vec::new();
    for version in 1..=rounds {
        // The pauses differ, so that no round keeps step with a server's timer.
        sleep(Duration::from_millis(fastrand::u64(200..400)));
        let started = Instant::now();
        publish(&lab, version)?;
        await_version(&lab, version)?;
        delays.push(started.elapsed().as_secs_f64());
    }
    let per_version = (link.bytes() - before) as f64 / rounds as f64;
    running.iter_mut().try_for_each(Process::interrupt)?;

    let slowest = delays.iter().copied().fold(0.0, f64::max);
    let table = bench.results.table("releases");
    for (row, figure) in [
        ("Names in the catalogue", names as f64),
        (
            "From `repo add` to a worker behind two mirrors: median, s",
            Samples::from_iter(delays).summary().median,
        ),
        ("From `repo add` to a worker behind two mirrors: slowest, s", slowest),
        ("Between the origin and a mirror: one new version, kB", per_version / 1e3),
        ("Between the origin and a mirror: one idle minute, kB", idle / 1e3),
        ("Second cached version: the file that changed, MB", changed / 1e6),
        ("Second cached version: space taken, MB", taken / 1e6),
    ] {
        table.set(row, "Measured", figure);
    }
    Ok(())
}

fn fill_origin(lab: &Lab, names: usize) -> Result {
    fs::create_dir(lab.path("names"))?;
    let mut add =
        "ndnseal -q repo add --repo origin --name /bench/names --key bench.key".to_owned();
    for number in 1..names {
        fs::write(lab.path(&format!("names/{number}")), number.to_string())?;
        add += &format!(" names/{number}");
    }
    lab.run(&add)?;
    publish(lab, 0)
}

fn publish(lab: &Lab, version: usize) -> Result {
    fs::write(lab.path("file"), version.to_string())?;
    lab.run(&format!("ndnseal repo add file --repo origin {SIGN} --version {version}")).map(drop)
}

fn watcher(lab: &Lab, line: &str) -> Result<Process> {
    let mut command = lab.command(&format!("ndnseal -q {line} {TRUST} --watch"));
    Ok(lab.spawn_until_line(command.env("XDG_CACHE_HOME", lab.path("cache")))?.0)
}

fn await_version(lab: &Lab, version: usize) -> Result {
    let started = Instant::now();
    while fs::read_to_string(lab.path("current")).ok() != Some(version.to_string()) {
        if started.elapsed() > PATIENCE {
            return Err(format!("version {version} did not reach the worker").into());
        }
        sleep(Duration::from_millis(1));
    }
    Ok(())
}

/// The bytes of the one file among 20 that a version changes, and those that it adds to a cache.
fn second_snapshot(bench: &Bench) -> Result<(f64, f64)> {
    let lab = Lab::in_memory(bench)?;
    let mib = bench.amount(8);
    let cache_next = |files: usize| -> Result<f64> {
        (0..files).try_for_each(|file| lab.noise(&format!("model/{file}"), mib))?;
        lab.run(&format!("ndnseal repo add model --repo origin {SIGN}"))?;
        let cache = format!("XDG_CACHE_HOME={}", lab.path("cache").display());
        lab.run(&format!(
            "env {cache} ndnseal get /bench/file --cache --connect ./origin {TRUST}"
        ))?;
        let usage = lab.run("du --summarize --block-size=1 cache")?;
        Ok(usage.split_whitespace().next().unwrap_or_default().parse()?)
    };
    fs::create_dir(lab.path("model"))?;
    let first = cache_next(20)?;
    Ok(((mib << 20) as f64, cache_next(1)? - first))
}

/// Passes connections on from one Unix socket to another, and counts the bytes of both directions.
struct Relay(Arc<AtomicU64>);

impl Relay {
    fn start(from: PathBuf, to: PathBuf) -> Result<Self> {
        let (listener, bytes) = (UnixListener::bind(from)?, Arc::new(AtomicU64::new(0)));
        let relay = Self(bytes.clone());
        thread::spawn(move || -> io::Result<()> {
            loop {
                let (near, far) = (listener.accept()?.0, UnixStream::connect(&to)?);
                for (from, to) in [(near.try_clone()?, far.try_clone()?), (far, near)] {
                    let bytes = bytes.clone();
                    thread::spawn(move || Self::copy(from, to, &bytes));
                }
            }
        });
        Ok(relay)
    }

    fn copy(mut from: UnixStream, mut to: UnixStream, bytes: &AtomicU64) -> io::Result<()> {
        let mut buffer = vec![0; 64 << 10];
        while let len @ 1.. = from.read(&mut buffer)? {
            bytes.fetch_add(len as u64, Relaxed);
            to.write_all(&buffer[..len])?;
        }
        Ok(())
    }

    fn bytes(&self) -> u64 {
        self.0.load(Relaxed)
    }

    fn await_quiet(&self) {
        let mut before = None;
        while before.replace(self.bytes()) != before {
            sleep(SETTLED);
        }
    }
}
