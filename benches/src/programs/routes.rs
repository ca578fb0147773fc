//! A fetch across two routes: how long a fault stalls it, and what the routes add up to.

#[path = "../../../binaries/tests/lab/hosts.rs"]
mod hosts;

use std::time::{Duration, Instant};

use self::hosts::{Diamond, Fault, read_through};
use crate::lab::Lab;
use crate::{Bench, Result};

const FAULTS: [(&str, Fault); 4] = [
    ("First hop cut", Fault::FirstHopCut),
    ("Second hop cut", Fault::SecondHopCut),
    ("Forwarder frozen", Fault::Frozen),
    ("Forwarder killed", Fault::Killed),
];

/// What each route carries in Mbit/s, and the cost of the second.
const SHARINGS: [(&str, [u32; 2], u64); 3] = [
    ("One route of 20 Mbit/s", [20, 20], 10),
    ("Two routes of 20 Mbit/s", [20, 20], 0),
    ("Routes of 10 and 40 Mbit/s", [10, 40], 0),
];

pub(super) fn diamond(bench: &mut Bench) -> Result {
    let (short, long) = if bench.is_smoke { (2, 2) } else { (8, 24) };
    for scheme in ["udp", "tcp"] {
        let lab = Lab::with_file(bench, short)?;
        for (row, fault) in FAULTS {
            let (_, stall) = fetch(&lab, &Diamond::new(scheme, [20, 20])?, 10, Some(fault))?;
            let column = format!("Longest stall over {scheme}://, s");
            bench.results.table("failover").set(row, &column, stall.as_secs_f64());
        }
        let lab = Lab::with_file(bench, long)?;
        for (row, mbit, second_cost) in SHARINGS {
            let (rate, _) = fetch(&lab, &Diamond::new(scheme, mbit)?, second_cost, None)?;
            bench.results.table("multipath").set(row, &format!("Over {scheme}://, Mbit/s"), rate);
        }
    }
    Ok(())
}

/// Gives the Mbit/s of a whole `get`, and its longest stall after the first MiB, when `fault` comes.
fn fetch(
    lab: &Lab,
    diamond: &Diamond,
    second_cost: u64,
    fault: Option<Fault>,
) -> Result<(f64, Duration)> {
    let servers = diamond.servers(second_cost).into_iter().map(|line| lab.serve(&line));
    let servers = servers.collect::<Result<Vec<_>>>()?;
    let (output, input) = std::io::pipe()?;
    let started = Instant::now();
    let get = format!("{} /bench/file --trust bench.cert", diamond.get());
    let mut consumer = lab.spawn(lab.command(&get).stdout(input))?;
    let interrupt = || fault.map_or(Ok(()), |fault| diamond.inflict(fault, servers[1].id()));
    let read = read_through(output, 1 << 20, interrupt);
    let elapsed = started.elapsed();
    let (bytes, stall) = read?;
    consumer.finish()?;
    Ok((bytes.len() as f64 * 8e-6 / elapsed.as_secs_f64(), stall))
}
