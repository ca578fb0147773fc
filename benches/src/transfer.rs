//! Producer, forwarder and consumer as three processes on Unix sockets, with all files on tmpfs.

use std::fs::{self, File};
use std::path::Path;
use std::process::Stdio;
use std::time::Instant;

use crate::Result;
use crate::lab::{GET, Lab, Process, SIGN, installed, peaks, summary};
use crate::results::Results;
use crate::timing::{Until, in_turns};

pub(crate) const MIB: u64 = 256;
pub(crate) const LEAST: &str = "Least, s";
pub(crate) const MEDIAN: &str = "Median, s";

pub(crate) const DEFAULT: &str = "ndnseal, defaults";
pub(crate) const TRUSTING: &str = "ndnseal, `forward --trust`";
pub(crate) const ENCRYPTED: &str = "ndnseal, `--to` and `--decrypt`";
pub(crate) const RELAY: &str = "Three `socat` in a row";
pub(crate) const NDND: &str = "ndnd";
pub(crate) const NFD: &str = "NFD";

const ROUNDS: usize = 9;
/// A stack that takes seconds runs in every third round.
const SLOW_EVERY: usize = 3;
/// A setting whose trial takes this many times its row's best is not timed further.
const HOPELESS: f64 = 1.5;

/// With no interface up, a program that listens on the network by default reaches nothing.
const ISOLATED: &str = "unshare --map-root-user --net";
const SOCAT: &str = "socat -u -b 262144";

#[derive(Clone, Copy)]
enum Stack {
    /// The further arguments of `put`, `forward` and `get`.
    Ours([&'static str; 3]),
    Relay,
    Ndnd {
        threads: u8,
        /// How eagerly Go collects garbage.
        gogc: &'static str,
    },
    Nfd {
        pipeline: &'static str,
    },
}

/// One setting of a row.
struct Contender {
    name: String,
    stack: Stack,
    trial: f64,
    memory: [f64; 3],
    times: Vec<f64>,
}

pub(crate) fn stacks(ndnseal: &Path, results: &mut Results) -> Result {
    let lab = Lab::in_memory(ndnseal)?;
    lab.noise("file", MIB)?;
    lab.run("ndnseal key new /bench/reader --alg ml-kem-768 --issuer bench.key --out reader")?;
    lab.run("ndnseal key new /bench --alg ed25519 --issuer bench.key --out ed25519")?;
    for options in [SIGN, &format!("{SIGN} --to reader.cert")] {
        lab.run(&format!("ndnseal sign file {options}"))?;
    }
    lab.run(&format!("ndnseal sign file {SIGN} --scheme sha256-merkle --seal sha256"))?;
    lab.run(
        "ndnseal sign file --name /bench/file --key ed25519.key --scheme per-segment --seal each",
    )?;

    let weigh = |(name, stack): (String, Stack)| {
        let (trial, memory) = stack.run(&lab, true)?;
        eprintln!("{name}: {trial:.3} s in its trial");
        Ok(Contender { name, stack, trial, memory, times: Vec::new() })
    };
    let rows = settings().into_iter().map(|row| row.into_iter().map(weigh).collect());
    let mut rows: Vec<Vec<Contender>> = rows.collect::<Result<_>>()?;
    for row in &mut rows {
        let best = row.iter().map(|setting| setting.trial).fold(f64::MAX, f64::min);
        row.retain(|setting| setting.trial <= best * HOPELESS);
    }
    let mut contenders: Vec<_> = rows.iter_mut().flatten().collect();
    in_turns(contenders.len(), Until::Rounds(ROUNDS), |number, round| -> Result {
        let contender = &mut contenders[number];
        if contender.trial < 1.5 || round % SLOW_EVERY == 0 {
            // In a virtual machine, memory that has lain unused is slow to touch again.
            contender.stack.run(&lab, false)?;
            contender.times.push(contender.stack.run(&lab, false)?.0);
        }
        Ok(())
    })?;
    let median = |contender: &Contender| summary(contender.times.clone())[1];
    rows.iter().flatten().for_each(|it| eprintln!("{}: {:.3} s", it.name, median(it)));
    let fastest = |row: Vec<_>| row.into_iter().min_by(|a, b| median(a).total_cmp(&median(b)));
    for Contender { name, memory, times, .. } in rows.into_iter().filter_map(fastest) {
        let columns = [LEAST, MEDIAN, "Producer, MiB", "Forwarder, MiB", "Consumer, MiB"];
        for (column, value) in columns.into_iter().zip(summary(times).into_iter().chain(memory)) {
            results.set("transfer", &name, column, value);
        }
    }
    Ok(())
}

/// For each row, the settings to try.
fn settings() -> Vec<Vec<(String, Stack)>> {
    let ours = [
        (DEFAULT, ["file", "", ""]),
        (TRUSTING, ["file", "--trust bench.cert", ""]),
        (ENCRYPTED, ["file.enc", "", "--decrypt reader.key"]),
        ("ndnseal, `--order random`", ["file", "", "--order random"]),
        ("ndnseal, sha256-merkle", ["file --seal sha256", "", ""]),
        ("ndnseal, per-segment Ed25519", ["file --seal each", "", ""]),
    ];
    let mut rows: Vec<_> = ours.map(|(name, args)| vec![(name.into(), Stack::Ours(args))]).into();
    if installed(&["socat"]) {
        rows.push(vec![(RELAY.into(), Stack::Relay)]);
    }
    if installed(&["unshare", "ndnd"]) {
        let setting = |(threads, gogc)| {
            (format!("{NDND}, `threads: {threads}`, `GOGC={gogc}`"), Stack::Ndnd { threads, gogc })
        };
        rows.push([(8, "100"), (2, "100"), (2, "400"), (2, "off")].map(setting).into());
    }
    if installed(&["unshare", "nfd", "nfdc", "ndnserve", "ndnget"]) {
        let setting =
            |pipeline| (format!("{NFD}, `ndnget -p {pipeline}`"), Stack::Nfd { pipeline });
        rows.push(["cubic", "fixed -s 32", "fixed -s 256"].map(setting).into());
    }
    rows
}

impl Stack {
    /// Moves `file` to `copy` through new processes, and compares the two. Gives the seconds and,
    /// if asked to `weigh` them, the peak memory of producer, forwarder and consumer.
    fn run(self, lab: &Lab, weigh: bool) -> Result<(f64, [f64; 3])> {
        let (mut servers, mut last) = (self.start(lab)?, lab.command(&self.last_command()));
        if matches!(self, Self::Ndnd { .. } | Self::Nfd { .. }) {
            last.stdout(File::create(lab.path("copy"))?);
        } else {
            last.stdout(Stdio::null());
        }
        let started = Instant::now();
        let mut last = lab.spawn(&mut last)?;
        // A relay is pushed by its producer, and the others are pulled by their consumers.
        if matches!(self, Self::Relay) {
            std::mem::swap(&mut servers[0], &mut last);
        }
        let ids = [servers[0].id(), servers[1].id(), last.id()];
        let mut finish = || last.finish().map(|_| started.elapsed().as_secs_f64());
        let (seconds, memory) = if weigh { peaks(ids, finish) } else { (finish(), [0.0; 3]) };
        let seconds = seconds?;
        drop(servers);
        lab.run("cmp file copy")?;
        lab.remove("copy socket next")?;
        Ok((seconds, memory))
    }

    /// The command that sets the data moving.
    fn last_command(self) -> String {
        match self {
            Self::Ours([.., get]) => format!("{GET} copy {get}"),
            Self::Relay => format!("{SOCAT} OPEN:file UNIX-CONNECT:socket"),
            Self::Ndnd { gogc, .. } => format!("{ISOLATED} env GOGC={gogc} ndnd cat /bench/file"),
            Self::Nfd { pipeline } => format!("{ISOLATED} ndnget -q -p {pipeline} /bench/file"),
        }
    }

    /// The far end and the forwarder, both ready.
    fn start(self, lab: &Lab) -> Result<[Process; 2]> {
        let listen = |line: &str, socket: &str| -> Result<Process> {
            let mut process = lab.spawn(lab.command(line).stdout(Stdio::null()))?;
            process.wait_until(|| lab.path(socket).exists()).map(|()| process)
        };
        let peer = |config: String, [forward, put, routes]: [&str; 3]| {
            let socket = lab.path("socket").display().to_string();
            fs::write(lab.path("config"), config.replace("SOCKET", &socket))?;
            let mut forwarder = listen(&format!("{ISOLATED} {forward} config"), "socket")?;
            let routes = || lab.run(&format!("{ISOLATED} {routes}"));
            forwarder.wait_until(|| routes().is_ok())?;
            let mut put = lab.command(&format!("{ISOLATED} {put} /bench/file"));
            put.stdin(File::open(lab.path("file"))?).stdout(Stdio::null());
            let mut producer = lab.spawn(&mut put)?;
            producer.wait_until(|| routes().is_ok_and(|routes| routes.contains("/bench/file")))?;
            Ok([producer, forwarder])
        };
        match self {
            Self::Ours([put, forward, _]) => serve(lab, put, forward),
            Self::Relay => Ok([
                listen(&format!("{SOCAT} UNIX-LISTEN:next CREATE:copy"), "next")?,
                listen(&format!("{SOCAT} UNIX-LISTEN:socket UNIX-CONNECT:next"), "socket")?,
            ]),
            Self::Ndnd { threads, gogc } => peer(
                format!("{NDND_CONFIG}fw: {{threads: {threads}}}\n"),
                [
                    &format!("env GOGC={gogc} ndnd fw run"),
                    &format!("env GOGC={gogc} ndnd put"),
                    "ndnd fw route-list",
                ],
            ),
            Self::Nfd { .. } => {
                peer(NFD_CONFIG.into(), ["nfd --config", NDNSERVE, "nfdc route list"])
            }
        }
    }
}

/// Our producer and forwarder, with these further arguments, ready at `@socket`.
pub(crate) fn serve(lab: &Lab, put: &str, forward: &str) -> Result<[Process; 2]> {
    let forwarder = lab.serve(&format!("ndnseal forward --listen @socket {forward}"))?;
    Ok([lab.serve(&format!("ndnseal put --connect @socket {put}"))?, forwarder])
}

/// About the largest segments that fit a packet, with the cheapest signature.
const NDNSERVE: &str = "ndnserve -q -s 8600 -S id:/localhost/identity/digest-sha256";

/// Unix sockets only, and a content store as small as ndnd's, since a cold one is only a cost.
const NFD_CONFIG: &str = "
log {
  default_level ERROR
}
tables {
  cs_max_packets 1024
}
face_system {
  unix {
    path SOCKET
  }
}
authorizations {
  authorize {
    certfile any
    privileges {
      faces
      fib
      strategy-choice
    }
  }
}
rib {
  localhost_security {
    trust-anchor {
      type any
    }
  }
}
";

const NDND_CONFIG: &str = "
core: {log_level: ERROR}
faces:
  udp: {enabled_unicast: false, enabled_multicast: false}
  tcp: {enabled: false}
  unix: {enabled: true, socket_path: SOCKET}
  websocket: {enabled: false}
  http3: {enabled: false}
";
