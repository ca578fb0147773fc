//! An emulated wide-area link between two new network namespaces. Linux only.

#![forbid(unsafe_code)]

mod host;
mod link;
mod relay;

use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitCode};
use std::sync::Arc;
use std::time::Duration;

use clap::Parser;

use crate::host::Host;
use crate::link::{Link, Shape};

/// From the block that RFC 5737 keeps for examples.
const SERVER: &str = "192.0.2.1";
const CLIENT: &str = "192.0.2.2";

/// Runs COMMAND while two new network namespaces are joined by an emulated link, and by nothing else.
///
/// COMMAND enters them with `nsenter --net=$WAN_SERVER` (192.0.2.1) and `nsenter --net=$WAN_CLIENT`
/// (192.0.2.2). Each direction has its own queue and losses. Needs root, /dev/net/tun and iproute2.
#[derive(Parser)]
struct Args {
    /// The rate of IP packets, in Mbit/s
    #[arg(long, value_name = "MBIT", default_value = "100", value_parser = rate)]
    rate: f64,
    /// The round-trip time of an idle link
    #[arg(long, value_name = "MS", default_value = "50", value_parser = milliseconds)]
    rtt: Duration,
    /// The share of IP packets lost, each way
    #[arg(long, value_name = "PERCENT", default_value = "0", value_parser = percent)]
    loss: f64,
    /// How long a packet may wait in the queue [default: the round-trip time]
    #[arg(long, value_name = "MS", value_parser = milliseconds)]
    queue: Option<Duration>,
    /// The share of packets that are late, and so overtaken
    #[arg(long, value_name = "PERCENT", default_value = "0", value_parser = percent)]
    reorder: f64,
    /// How late they are, at most
    #[arg(long, value_name = "MS", default_value = "40", value_parser = milliseconds)]
    reorder_by: Duration,
    /// The largest IP packet
    #[arg(long, value_name = "BYTES", default_value_t = 1500, value_parser = clap::value_parser!(u16).range(68..))]
    mtu: u16,
    /// Chooses which packets are lost or late
    #[arg(long, default_value_t = 1)]
    seed: u32,
    /// The program to run, and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

fn main() -> ExitCode {
    run(&Args::parse()).unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::FAILURE
    })
}

fn run(args: &Args) -> Result<ExitCode, String> {
    let host = |address| {
        Host::new(address, args.mtu).map(Arc::new).map_err(|error| {
            format!("cannot make a namespace with a TUN device, which takes root: {error}")
        })
    };
    let server = host(SERVER)?;
    let client = host(CLIENT)?;
    let shape = Shape {
        bits_per_second: args.rate,
        delay: args.rtt / 2,
        queue: args.queue.unwrap_or(args.rtt),
        loss: args.loss,
        late: args.reorder,
        late_by: args.reorder_by,
    };
    let seed = 2 * u64::from(args.seed);
    relay::spawn(server.clone(), Link::new(shape, seed), client.clone());
    relay::spawn(client.clone(), Link::new(shape, seed + 1), server.clone());

    let program = &args.command[0];
    let mut command = Command::new(program);
    command.args(&args.command[1..]);
    command.env("WAN_SERVER", server.path()).env("WAN_CLIENT", client.path());
    let status = command.status().map_err(|error| format!("cannot run {program:?}: {error}"))?;
    // As a shell reports it.
    let code = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1);
    Ok(ExitCode::from(code as u8))
}

fn rate(text: &str) -> Result<f64, String> {
    Ok(number(text, 0.001..=100_000.0)? * 1e6)
}

fn milliseconds(text: &str) -> Result<Duration, String> {
    Ok(Duration::from_secs_f64(number(text, 0.0..=60_000.0)? / 1e3))
}

fn percent(text: &str) -> Result<f64, String> {
    Ok(number(text, 0.0..=100.0)? / 100.0)
}

fn number(text: &str, range: RangeInclusive<f64>) -> Result<f64, String> {
    let number = text.parse().ok().filter(|number| range.contains(number));
    number.ok_or_else(|| format!("write a number from {} to {}", range.start(), range.end()))
}
