//! The hardest cases for the transport: loss under TCP, a long fat path, and a crowd of clients.

use std::fs;
use std::process::Stdio;
use std::time::Duration;

use ndnseal_bench::Trial;

use super::transfers::iperf;
use crate::lab::{GET, Lab, installed};
use crate::network::Network;
use crate::stacks::Stack;
use crate::{Bench, Result};

/// The MiB that each client of a crowd fetches.
const EACH: usize = 8;

pub(super) fn hard_cases(bench: &mut Bench) -> Result {
    lossy_tcp(bench)?;
    long_path(bench)?;
    crowds(bench)
}

fn lossy_tcp(bench: &mut Bench) -> Result {
    let seconds = if bench.is_smoke { 2 } else { 12 };
    let (lab, shared, mut trial) = (&Lab::with_file(bench, 160)?, &*bench, Trial::default());
    let network = move |round: usize| {
        Network::shaped(shared, lab, &format!("--rate 100 --rtt 50 --loss 1 --seed {}", round + 1))
    };
    trial.add("ndnseal tcp://", "", move |round| {
        let (stack, network) = (Stack::Direct { scheme: "tcp", output: "-" }, network(round)?);
        stack.start(lab, &network.link)?.goodput(Duration::from_secs(seconds))
    });
    if installed(&["iperf3"]) {
        trial.add("TCP BBR", "", move |round| iperf(lab, &network(round)?.link, "bbr", seconds));
    }
    for (row, _, bits) in trial.run(bench.rounds(5))? {
        let table = bench.results.table("lossy-tcp");
        table.set(&row, "Slowest, Mbit/s", bits.least / 1e6);
        table.set(&row, "Median, Mbit/s", bits.median / 1e6);
    }
    Ok(())
}

fn long_path(bench: &mut Bench) -> Result {
    let mib = bench.amount(1024);
    let lab = Lab::with_file(bench, mib)?;
    let network = Network::shaped(bench, &lab, "--rate 400 --rtt 300")?;
    let stack = Stack::Direct { scheme: "udp", output: "copy" };
    let seconds = stack.start(&lab, &network.link)?.time()?;
    let rate = (8 * (mib << 20)) as f64 / seconds / 1e6;
    bench.results.table("long").set("1 GiB over udp://", "Mbit/s", rate);
    Ok(())
}

fn crowds(bench: &mut Bench) -> Result {
    let lab = &Lab::with_file(bench, bench.amount(EACH))?;
    let (network, mut trial) = (&Network::new(bench, lab, "0%")?, Trial::default());
    for clients in [20, 200] {
        let count = bench.amount(clients);
        trial.add(&format!("{clients} clients"), "CPU of `put`, s", move |_| -> Result<f64> {
            let (host, uri) = (&network.loopback.server, "udp://127.0.0.1:6363");
            let server = lab.serve(&format!("{host} ndnseal put file --listen {uri}"))?;
            let before = cpu_seconds(server.id())?;
            let get = format!("{host} {} - --timeout 60", GET.replace("@socket", uri));
            let start = |_| lab.spawn(lab.command(&get).stdout(Stdio::null()));
            for mut client in (0..count).map(start).collect::<Result<Vec<_>>>()? {
                client.finish()?;
            }
            Ok(cpu_seconds(server.id())? - before)
        });
    }
    *bench.results.table("crowd") = trial.table(bench.rounds(3), |cpu| cpu.median)?;
    Ok(())
}

/// The time for which the living threads of a process have run.
fn cpu_seconds(process: u32) -> Result<f64> {
    let mut nanoseconds = 0.0;
    for thread in fs::read_dir(format!("/proc/{process}/task"))? {
        let times = fs::read_to_string(thread?.path().join("schedstat"))?;
        nanoseconds += times.split(' ').next().unwrap_or_default().parse::<f64>()?;
    }
    Ok(nanoseconds / 1e9)
}
