//! Goodput against loss over an emulated link: our transports beside the kernel's TCP.

use std::io;
use std::path::Path;
use std::process::Stdio;
use std::thread;
use std::time::{Duration, Instant};

use crate::lab::{Lab, Process, SIGN, installed};
use crate::results::Results;
use crate::{Result, build};

/// The columns: the share of IP packets lost each way.
pub(crate) const LOSSES: [&str; 4] = ["0%", "0.1%", "1%", "5%"];
pub(crate) const UDP: &str = "ndnseal udp://";
pub(crate) const TCP: &str = "ndnseal tcp://";
pub(crate) const CUBIC: &str = "TCP CUBIC";
pub(crate) const BBR: &str = "TCP BBR";

const LINK: &str = "--rate 100 --rtt 50 --queue 50";
pub(crate) const SERVER: &str = "192.0.2.1";
/// Each figure is what arrives in this long, the start included.
const RUN: Duration = Duration::from_secs(12);
/// More than the link carries in that time.
const MIB: u64 = 160;

#[derive(Clone, Copy)]
enum Contender {
    Ours { scheme: &'static str },
    Kernel { congestion: &'static str },
}

pub(crate) fn goodput(ndnseal: &Path, results: &mut Results) -> Result {
    let wan = build("-p ndnseal-benches --features wan --bin wan")?;
    let lab = Lab::in_memory(ndnseal)?;
    std::os::unix::fs::symlink(wan, lab.path("wan"))?;
    lab.noise("file", MIB)?;
    lab.run(&format!("ndnseal sign file {SIGN}"))?;

    let mut contenders =
        vec![(UDP, Contender::Ours { scheme: "udp" }), (TCP, Contender::Ours { scheme: "tcp" })];
    if installed(&["iperf3"]) {
        contenders.push((CUBIC, Contender::Kernel { congestion: "cubic" }));
        contenders.push((BBR, Contender::Kernel { congestion: "bbr" }));
    }
    for loss in LOSSES {
        for &(row, contender) in &contenders {
            // New hosts each time, since the kernel remembers what it learns of a path.
            let network = Network::new(&lab, loss)?;
            let bits_per_second = match contender {
                Contender::Ours { scheme } => network.fetch(scheme)?,
                Contender::Kernel { congestion } => network.iperf(congestion)?,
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

/// Two hosts and the link between them, for as long as this lives.
pub(crate) struct Network<'a> {
    lab: &'a Lab,
    _wan: Process,
    /// The words that run a command on each host.
    pub(crate) server: String,
    pub(crate) client: String,
}

impl<'a> Network<'a> {
    pub(crate) fn new(lab: &'a Lab, loss: &str) -> Result<Self> {
        let mut command =
            lab.command(&format!("./wan {LINK} --loss {}", loss.trim_end_matches('%')));
        // `cat` ends with its input, so with this process at the latest.
        command.args(["sh", "-c", "echo $WAN_SERVER $WAN_CLIENT; exec cat"]);
        let mut wan = lab.spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()))?;
        let line = wan.first_line()?;
        let (server, client) = line.trim().split_once(' ').ok_or("`wan` named no namespaces")?;
        let [server, client] = [server, client].map(|path| format!("nsenter --net={path}"));
        Ok(Self { lab, _wan: wan, server, client })
    }

    /// The bits a second that `get` verifies and writes, in order.
    fn fetch(&self, scheme: &str) -> Result<f64> {
        let uri = format!("{scheme}://{SERVER}:6363");
        let _put = self.lab.serve(&format!("{} ndnseal put file --listen {uri}", self.server))?;
        let get = format!("ndnseal get /bench/file --trust bench.cert --connect {uri} -o -");
        let mut command = self.lab.command(&format!("{} {get}", self.client));
        let started = Instant::now();
        let mut get = self.lab.spawn(command.stdout(Stdio::piped()))?;
        let mut content = get.take_stdout()?;
        let counter = thread::spawn(move || io::copy(&mut content, &mut io::sink()));
        thread::sleep(RUN);
        get.interrupt()?;
        let seconds = started.elapsed().as_secs_f64();
        let bytes = counter.join().expect("counting does not panic")?;
        Ok(8.0 * bytes as f64 / seconds)
    }

    /// The bits a second that one TCP connection brings the client.
    fn iperf(&self, congestion: &str) -> Result<f64> {
        let listen = format!("iperf3 --server --one-off --forceflush --bind {SERVER}");
        let mut command = self.lab.command(&format!("{} {listen}", self.server));
        let mut server = self.lab.spawn(command.stdout(Stdio::piped()))?;
        server.first_line()?;
        let options = format!("--reverse --time {} --congestion {congestion}", RUN.as_secs());
        let report =
            self.lab.json(&format!("{} iperf3 --client {SERVER} {options}", self.client))?;
        let rate = report["end"]["sum_received"]["bits_per_second"].as_f64();
        Ok(rate.ok_or_else(|| format!("iperf3 failed: {}", report["error"]))?)
    }
}
