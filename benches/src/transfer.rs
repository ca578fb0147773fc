//! Producer, forwarder and consumer as three processes on Unix sockets, with all files on tmpfs.

use std::fs::{self, File};
use std::path::Path;
use std::process::Stdio;
use std::time::Instant;

use crate::Result;
use crate::contest::{self, Settings};
use crate::lab::{GET, Lab, Process, SIGN, installed, peaks};
use crate::results::Results;

pub(crate) const MIB: u64 = 256;

pub(crate) const DEFAULT: &str = "ndnseal, defaults";
pub(crate) const TRUSTING: &str = "ndnseal, `forward --trust`";
pub(crate) const ENCRYPTED: &str = "ndnseal, `--to` and `--decrypt`";
pub(crate) const RELAY: &str = "The limit: three `socat` in a row";
pub(crate) const NDND: &str = "ndnd";
const NFD: &str = "NFD";
/// The rows whose memory is measured too.
const WEIGHED: [&str; 4] = [DEFAULT, ENCRYPTED, NDND, NFD];

/// With no interface up, a program that listens on the network by default reaches nothing.
const ISOLATED: &str = "unshare --map-root-user --net";
const SOCAT: &str = "socat -u -b 262144";

#[derive(Clone, Copy)]
enum Stack {
    /// The further arguments of `put`, `forward` and `get`.
    Ours([&'static str; 3]),
    Relay,
    Ndnd {
        /// The forwarding threads, if not the default.
        threads: Option<u8>,
        /// How eagerly Go collects garbage.
        gogc: &'static str,
    },
    Nfd {
        pipeline: &'static str,
    },
}

/// Sampling memory disturbs timing, so a run is good for only one of them.
#[derive(Clone, Copy)]
enum Watch {
    Time,
    Memory,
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

    let time = |stack: &Stack| Ok(stack.run(&lab, Watch::Time)?.0);
    for (name, stack) in contest::hold(results, "transfer", settings(), time)? {
        if !WEIGHED.iter().any(|row| name.starts_with(row)) {
            continue;
        }
        let (_, peaks) = stack.run(&lab, Watch::Memory)?;
        for (process, peak) in ["Producer", "Forwarder", "Consumer"].into_iter().zip(peaks) {
            results.set("memory", &name, &format!("{process}, MiB"), peak);
        }
    }
    Ok(())
}

/// For each row, the settings to try.
fn settings() -> Vec<Settings<Stack>> {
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
        // Collecting less often buys speed with memory, so the defaults have a row of their own.
        rows.push(vec![(format!("{NDND}, defaults"), Stack::Ndnd { threads: None, gogc: "100" })]);
        let tuned = |gogc| {
            (format!("{NDND}, `threads: 2`, `GOGC={gogc}`"), Stack::Ndnd { threads: Some(2), gogc })
        };
        rows.push(["100", "400", "off"].map(tuned).into());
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
    /// if that is watched, the peak memory of producer, forwarder and consumer.
    fn run(self, lab: &Lab, watch: Watch) -> Result<(f64, [f64; 3])> {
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
        let (seconds, memory) = match watch {
            Watch::Time => (finish(), [0.0; 3]),
            Watch::Memory => peaks(ids, finish),
        };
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
                match threads {
                    Some(threads) => format!("{NDND_CONFIG}fw: {{threads: {threads}}}\n"),
                    None => NDND_CONFIG.into(),
                },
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
