//! Moving one file from a server to a client, beside other programs that do so.

use std::time::Duration;

use ndnseal_bench::Trial;

use super::{Settings, time_best_settings};
use crate::lab::{Lab, SIGN, installed};
use crate::network::{Network, Route};
use crate::stacks::Stack;
use crate::{Bench, Result};

const UDP: (&str, Stack) = ("ndnseal udp://", Stack::Direct { scheme: "udp", output: "copy" });
const TCP: (&str, Stack) = ("ndnseal tcp://", Stack::Direct { scheme: "tcp", output: "copy" });

/// Producer, forwarder and consumer as three processes on Unix sockets.
pub(super) fn forwarded(bench: &mut Bench) -> Result {
    let lab = Lab::with_file(bench, bench.amount(256))?;
    lab.run("ndnseal key new /bench/reader --alg ml-kem-768 --issuer bench.key --out reader")?;
    lab.run("ndnseal key new /bench --alg ed25519 --issuer bench.key --out ed25519")?;
    lab.run(&format!("ndnseal sign file {SIGN} --scheme sha256-merkle --seal sha256"))?;
    lab.run(
        "ndnseal sign file --name /bench/file --key ed25519.key --scheme per-segment --seal each",
    )?;
    lab.run(&format!("ndnseal sign file {SIGN} --to reader.cert"))?;

    let ours = [
        ("ndnseal, defaults", ["file", "", ""]),
        ("ndnseal, `forward --trust`", ["file", "--trust bench.cert", ""]),
        ("ndnseal, `--to` and `--decrypt`", ["file.enc", "", "--decrypt reader.key"]),
        ("ndnseal, `--order random`", ["file", "", "--order random"]),
        ("ndnseal, sha256-merkle", ["file --seal sha256", "", ""]),
        ("ndnseal, per-segment Ed25519", ["file --seal each", "", ""]),
    ];
    let mut rows =
        Vec::from(ours.map(|(name, arguments)| alone((name, Stack::Forwarded(arguments)))));
    if installed(&["socat"]) {
        rows.push(alone(("The limit: three `socat` in a row", Stack::Relay)));
    }
    if installed(&["unshare", "ndnd"]) {
        // Collecting less often buys speed with memory, so the defaults have a row of their own.
        rows.push(alone(("ndnd, defaults", Stack::Ndnd { config: "", gogc: "100" })));
        let config = "fw: {threads: 2}";
        let tuned =
            |gogc| (format!("ndnd, `threads: 2`, `GOGC={gogc}`"), Stack::Ndnd { config, gogc });
        rows.push(["100", "400", "off"].map(tuned).into());
    }
    if installed(&["unshare", "nfd", "nfdc", "ndnserve", "ndnget"]) {
        let setting = |pipeline| (format!("NFD, `ndnget -p {pipeline}`"), Stack::Nfd { pipeline });
        rows.push(["cubic", "fixed -s 32", "fixed -s 256"].map(setting).into());
    }

    let route = Route::local()?;
    for (name, stack) in
        time_best_settings(bench, "transfer", rows, |it| it.start(&lab, &route)?.time())?
    {
        if ["ndnseal, defaults", "ndnseal, `--to`", "ndnd", "NFD"]
            .iter()
            .any(|it| name.starts_with(it))
        {
            let (_, peaks) = stack.start(&lab, &route)?.weigh()?;
            for (process, peak) in ["Producer", "Forwarder", "Consumer"].into_iter().zip(peaks) {
                bench.results.table("memory").set(&name, &format!("{process}, MiB"), peak);
            }
        }
    }
    Ok(())
}

/// A server and a client on loopback, with no forwarder between them: ours, HTTPS and sendme.
pub(super) fn direct(bench: &mut Bench) -> Result {
    const AES: &str = "TLS_AES_128_GCM_SHA256";
    const LARGE_BUFFERS: &str = "output_buffers 1 256k; ssl_buffer_size 256k;";

    let lab = Lab::with_file(bench, bench.amount(256))?;
    let mut rows = vec![alone(TCP), alone(UDP)];
    if installed(&["nginx", "curl", "openssl"]) {
        lab.run(
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 1
            -subj /CN=bench -addext subjectAltName=IP:127.0.0.1 -keyout tls.key -out tls.pem",
        )?;
        let settings = [
            ("AES-128", AES, ""),
            ("AES-128, large buffers", AES, LARGE_BUFFERS),
            // Where the kernel cannot encrypt, nginx does.
            ("AES-128, sendfile", AES, "sendfile on; ssl_conf_command Options KTLS;"),
            ("ChaCha20, large buffers", "TLS_CHACHA20_POLY1305_SHA256", LARGE_BUFFERS),
        ];
        let setting = |(name, cipher, directives)| {
            (format!("nginx and curl, {name}"), Stack::Https { cipher, directives })
        };
        rows.push(settings.map(setting).into());
    }
    if installed(&["sendme"]) {
        rows.push(alone(("sendme", Stack::Sendme)));
    }
    let network = Network::new(bench, &lab, "0%")?;
    time_best_settings(bench, "direct", rows, |it| it.start(&lab, &network.loopback)?.time())
        .map(drop)
}

/// Goodput against the share of IP packets lost each way, beside the kernel's TCP and sendme.
pub(super) fn lossy(bench: &mut Bench) -> Result {
    let seconds = if bench.is_smoke { 2 } else { 12 };
    // More than the link carries in that time.
    let lab = Lab::with_file(bench, 160)?;
    let piped = |scheme| Stack::Direct { scheme, output: "-" };
    let mut stacks = vec![(UDP.0, piped("udp")), (TCP.0, piped("tcp"))];
    if installed(&["sendme"]) {
        stacks.push(("sendme", Stack::Sendme));
    }
    let kernel = [("TCP CUBIC", "cubic"), ("TCP BBR", "bbr")];
    let kernel = if installed(&["iperf3"]) { &kernel[..] } else { &[] };

    let (lab, shared, mut trial) = (&lab, &*bench, Trial::default());
    for loss in ["0%", "0.1%", "1%", "5%"] {
        // New hosts each time, since the kernel remembers what it learns of a path.
        let network = move || Network::new(shared, lab, loss);
        for &(row, stack) in &stacks {
            let time = Duration::from_secs(seconds);
            trial.add(row, loss, move |_| stack.start(lab, &network()?.link)?.goodput(time));
        }
        for &(row, congestion) in kernel {
            trial.add(row, loss, move |_| iperf(lab, &network()?.link, congestion, seconds));
        }
    }
    *bench.results.table("loss") = trial.table(bench.rounds(1), |bits| bits.median / 1e6)?;
    let network = Network::new(bench, lab, "0%")?;
    let default = format!("{} cat /proc/sys/net/ipv4/tcp_congestion_control", network.link.server);
    bench.conditions.push(format!("tcp:// over {}", lab.run(&default)?.trim()));
    Ok(())
}

/// The bits a second that one TCP connection brings the client.
pub(super) fn iperf(lab: &Lab, route: &Route, congestion: &str, seconds: u64) -> Result<f64> {
    let Route { server, client, address, .. } = route;
    let mut listen =
        lab.command(&format!("{server} iperf3 --server --one-off --forceflush --bind {address}"));
    let _server = lab.spawn_until_line(&mut listen)?;
    let options = format!("--reverse --time {seconds} --congestion {congestion}");
    let report = lab.json(&format!("{client} iperf3 --client {address} {options}"))?;
    let rate = report["end"]["sum_received"]["bits_per_second"].as_f64();
    Ok(rate.ok_or_else(|| format!("iperf3 failed: {}", report["error"]))?)
}

/// A whole file from a repository on nginx, beside curl: on loopback, and across the link.
pub(super) fn web(bench: &mut Bench) -> Result {
    let rows = [("1 GiB on loopback", 1024, 7), ("128 MiB across 100 Mbit/s, 50 ms", 128, 3)];
    for (row, mib, rounds) in rows {
        let lab = Lab::with_file(bench, bench.amount(mib))?;
        lab.run(&format!("ndnseal repo add file --repo r {SIGN}"))?;
        let mut trial = Trial::default();
        for (column, stack) in
            [("ndnseal, s", Stack::Web { path: "r", get: "" }), ("curl, s", Stack::Curl)]
        {
            let (lab, bench) = (&lab, &*bench);
            trial.add(row, column, move |_| {
                let network = Network::new(bench, lab, "0%")?;
                stack
                    .start(lab, if mib == 1024 { &network.loopback } else { &network.link })?
                    .time()
            });
        }
        let rows = trial.table(bench.rounds(rounds), |times| times.median)?.rows;
        bench.results.table("web").rows.extend(rows);
    }
    bench.conditions.push("files on tmpfs".into());
    Ok(())
}

fn alone((name, stack): (&str, Stack)) -> Settings<Stack> {
    vec![(name.into(), stack)]
}
