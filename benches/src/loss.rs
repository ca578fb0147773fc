//! Goodput against loss over an emulated link: our transports beside the kernel's TCP and sendme.

use std::io;
use std::path::Path;
use std::process::Stdio;
use std::thread;
use std::time::{Duration, Instant};

use crate::Result;
use crate::direct::{TCP, UDP};
use crate::lab::{GET, Lab, SIGN, installed};
use crate::network::{Network, SERVER};
use crate::results::Results;
use crate::sendme::{self, Sender};

/// The columns: the share of IP packets lost each way.
pub(crate) const LOSSES: [&str; 4] = ["0%", "0.1%", "1%", "5%"];
/// Each figure is what arrives in this long, the start included.
const RUN: Duration = Duration::from_secs(12);
/// More than the link carries in that time.
const MIB: u64 = 160;

#[derive(Clone, Copy)]
enum Contender {
    Ours { scheme: &'static str },
    Kernel { congestion: &'static str },
    Sendme,
}

pub(crate) fn goodput(ndnseal: &Path, results: &mut Results) -> Result {
    let lab = Lab::in_memory(ndnseal)?;
    Network::install(&lab)?;
    lab.noise("file", MIB)?;
    lab.run(&format!("ndnseal sign file {SIGN}"))?;

    let mut contenders =
        vec![(UDP, Contender::Ours { scheme: "udp" }), (TCP, Contender::Ours { scheme: "tcp" })];
    if installed(&["iperf3"]) {
        contenders.push(("TCP CUBIC", Contender::Kernel { congestion: "cubic" }));
        contenders.push(("TCP BBR", Contender::Kernel { congestion: "bbr" }));
    }
    if installed(&["sendme"]) {
        contenders.push((sendme::ROW, Contender::Sendme));
    }
    for loss in LOSSES {
        for &(row, contender) in &contenders {
            // New hosts each time, since the kernel remembers what it learns of a path.
            let network = Network::new(&lab, loss)?;
            let bits_per_second = match contender {
                Contender::Ours { scheme } => fetch(&lab, &network, scheme)?,
                Contender::Kernel { congestion } => iperf(&lab, &network, congestion)?,
                Contender::Sendme => receive(&lab, &network)?,
            };
            eprintln!("{row}, {loss} lost: {:.1} Mbit/s", bits_per_second / 1e6);
            results.set("loss", row, loss, bits_per_second / 1e6);
        }
    }
    let server = Network::new(&lab, LOSSES[0])?;
    let default =
        lab.run(&format!("{} cat /proc/sys/net/ipv4/tcp_congestion_control", server.server))?;
    results.set_note("loss", &format!("tcp:// over {}", default.trim()));
    Ok(())
}

/// The bits a second that `get` verifies and writes, in order.
fn fetch(lab: &Lab, network: &Network, scheme: &str) -> Result<f64> {
    let uri = format!("{scheme}://{SERVER}:6363");
    let _put = lab.serve(&format!("{} ndnseal put file --listen {uri}", network.server))?;
    let get = GET.replace("@socket", &uri);
    let mut command = lab.command(&format!("{} {get} -", network.client));
    let started = Instant::now();
    let mut get = lab.spawn(command.stdout(Stdio::piped()))?;
    let mut content = get.take_stdout()?;
    let counter = thread::spawn(move || io::copy(&mut content, &mut io::sink()));
    thread::sleep(RUN);
    get.interrupt()?;
    let seconds = started.elapsed().as_secs_f64();
    let bytes = counter.join().expect("counting does not panic")?;
    Ok(8.0 * bytes as f64 / seconds)
}

/// The bits a second that one TCP connection brings the client.
fn iperf(lab: &Lab, network: &Network, congestion: &str) -> Result<f64> {
    let listen = format!("iperf3 --server --one-off --forceflush --bind {SERVER}");
    let mut command = lab.command(&format!("{} {listen}", network.server));
    let mut server = lab.spawn(command.stdout(Stdio::piped()))?;
    server.first_line()?;
    let options = format!("--reverse --time {} --congestion {congestion}", RUN.as_secs());
    let report = lab.json(&format!("{} iperf3 --client {SERVER} {options}", network.client))?;
    let rate = report["end"]["sum_received"]["bits_per_second"].as_f64();
    Ok(rate.ok_or_else(|| format!("iperf3 failed: {}", report["error"]))?)
}

/// The bits a second that sendme verifies and stores.
fn receive(lab: &Lab, network: &Network) -> Result<f64> {
    let sender = Sender::start(lab, &network.server, SERVER)?;
    let started = Instant::now();
    let mut receiver = lab.spawn(&mut sender.receiver(&network.client))?;
    thread::sleep(RUN);
    receiver.interrupt()?;
    let seconds = started.elapsed().as_secs_f64();
    Ok(8.0 * sender.bytes_received()? as f64 / seconds)
}
