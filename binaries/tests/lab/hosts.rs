//! Hosts in network namespaces of their own, and the diamond that tests and benchmarks fetch across.
//!
//! This needs `unshare`, `nsenter`, `ip` and `tc`, and only the standard library.

#![allow(dead_code, reason = "each user needs a part")]

use std::io::{self, BufRead, BufReader, Read};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

/// Numbered hosts that reach nothing but each other. Each ends with its process's input.
pub(crate) struct Hosts(Vec<Child>);

impl Hosts {
    pub(crate) fn new(count: usize) -> io::Result<Self> {
        let mut hosts = Self(Vec::new());
        for host in 0..count {
            let user =
                if host == 0 { "unshare --map-root-user".into() } else { hosts.on(0) + " unshare" };
            let mut holder = command(&format!("{user} --net sh -c"));
            holder.arg("ip link set lo up && echo && exec cat");
            let mut holder = holder.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
            let is_up = holder.stdout.take().and_then(|out| BufReader::new(out).lines().next());
            hosts.0.push(holder);
            is_up.ok_or_else(|| io::Error::other("no network namespace could be made"))??;
        }
        Ok(hosts)
    }

    /// The words that run a command on `host`.
    pub(crate) fn on(&self, host: usize) -> String {
        format!("nsenter --target {} --user --net --preserve-credentials", self.0[host].id())
    }

    pub(crate) fn run(&self, host: usize, line: &str) -> io::Result<()> {
        run(&format!("{} {line}", self.on(host)))
    }

    /// Joins two hosts. On each, the interface is `to` and the other's number.
    pub(crate) fn link(&self, a: usize, b: usize) -> io::Result<()> {
        let far = self.0[b].id();
        self.run(a, &format!("ip link add name to{b} type veth peer name to{a} netns {far}"))?;
        for (host, other) in [(a, b), (b, a)] {
            self.run(host, &format!("ip address add {}/24 dev to{other}", address(host, other)))?;
            self.run(host, &format!("ip link set dev to{other} up"))?;
        }
        Ok(())
    }

    /// Limits what `from` sends to `to`, with a queue of 50 ms.
    pub(crate) fn limit(&self, from: usize, to: usize, mbit: u32) -> io::Result<()> {
        self.set_queue(from, to, &format!("rate {mbit}mbit burst 32kb latency 50ms"))
    }

    /// Makes a link drop every packet, and tell nobody.
    pub(crate) fn cut(&self, a: usize, b: usize) -> io::Result<()> {
        let too_small_for_any_packet = "rate 1kbit burst 10 limit 10";
        self.set_queue(a, b, too_small_for_any_packet)?;
        self.set_queue(b, a, too_small_for_any_packet)
    }

    fn set_queue(&self, from: usize, to: usize, settings: &str) -> io::Result<()> {
        self.run(from, &format!("tc qdisc replace dev to{to} root tbf {settings}"))
    }
}

impl Drop for Hosts {
    fn drop(&mut self) {
        for holder in &mut self.0 {
            let _ = holder.wait();
        }
    }
}

/// The address of `host` on its link to `other`.
pub(crate) fn address(host: usize, other: usize) -> String {
    format!("10.{}.{}.{}", host.min(other), host.max(other), host + 1)
}

const CONSUMER: usize = 0;
const EDGE: usize = 1;
const MIDDLES: [usize; 2] = [2, 3];
const PRODUCER: usize = 4;

/// A consumer, its forwarder, two forwarders side by side, and a producer behind both.
pub(crate) struct Diamond {
    hosts: Hosts,
    scheme: &'static str,
}

/// What happens to the first route.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Fault {
    FirstHopCut,
    SecondHopCut,
    Frozen,
    Killed,
}

impl Diamond {
    /// `mbit` is what each route carries.
    pub(crate) fn new(scheme: &'static str, mbit: [u32; 2]) -> io::Result<Self> {
        let hosts = Hosts::new(5)?;
        hosts.link(CONSUMER, EDGE)?;
        for (middle, mbit) in MIDDLES.into_iter().zip(mbit) {
            hosts.link(EDGE, middle)?;
            hosts.link(middle, PRODUCER)?;
            hosts.limit(middle, EDGE, mbit)?;
        }
        Ok(Self { hosts, scheme })
    }

    /// The commands to start, in this order: the producer of `file`, the forwarder of each route,
    /// and the consumer's forwarder, which also listens at `@edge`.
    pub(crate) fn servers(&self, second_cost: u64) -> [String; 4] {
        let Self { hosts, scheme } = self;
        let listen = format!("--listen {scheme}://0.0.0.0");
        let forward = |host| format!("{} ndnseal forward {listen}", hosts.on(host));
        let route = |from, to| format!("--route /={scheme}://{}", address(to, from));
        let [first, second] = MIDDLES.map(|it| format!("{} {}", forward(it), route(it, PRODUCER)));
        let routes = MIDDLES.map(|middle| route(EDGE, middle)).join(" ");
        [
            format!("{} ndnseal put file {listen}", hosts.on(PRODUCER)),
            first,
            second,
            format!("{} --listen @edge {routes},cost={second_cost}", forward(EDGE)),
        ]
    }

    /// The command that fetches to its standard output, less the name and the anchor.
    pub(crate) fn get(&self) -> String {
        let edge = format!("{}://{}", self.scheme, address(EDGE, CONSUMER));
        format!("{} ndnseal get --connect {edge} -o - --quiet", self.hosts.on(CONSUMER))
    }

    /// `forwarder` is the process number of the first route's forwarder.
    pub(crate) fn inflict(&self, fault: Fault, forwarder: u32) -> io::Result<()> {
        let signal = |name| {
            let status =
                Command::new("sh").arg("-c").arg(format!("kill -{name} {forwarder}")).status()?;
            status
                .success()
                .then_some(())
                .ok_or_else(|| io::Error::other("the forwarder has ended"))
        };
        match fault {
            Fault::FirstHopCut => self.hosts.cut(EDGE, MIDDLES[0]),
            Fault::SecondHopCut => self.hosts.cut(MIDDLES[0], PRODUCER),
            Fault::Frozen => signal("STOP"),
            Fault::Killed => signal("KILL"),
        }
    }
}

/// Reads `output` to its end, and calls `interrupt` after `len` bytes. Also gives the longest wait
/// for more bytes from then on.
pub(crate) fn read_through(
    mut output: impl Read,
    len: usize,
    interrupt: impl FnOnce() -> io::Result<()>,
) -> io::Result<(Vec<u8>, Duration)> {
    let mut bytes = vec![0; len];
    output.read_exact(&mut bytes)?;
    let mut last = Instant::now();
    interrupt()?;
    let mut stall = Duration::ZERO;
    let mut buffer = vec![0; 1 << 16];
    while let count @ 1.. = output.read(&mut buffer)? {
        bytes.extend_from_slice(&buffer[..count]);
        stall = stall.max(last.elapsed());
        last = Instant::now();
    }
    Ok((bytes, stall))
}

fn command(line: &str) -> Command {
    let mut words = line.split_whitespace();
    let mut command = Command::new(words.next().unwrap_or_default());
    command.args(words);
    command
}

fn run(line: &str) -> io::Result<()> {
    let output = command(line).output()?;
    if output.status.success() {
        return Ok(());
    }
    Err(io::Error::other(format!("`{line}` failed: {}", String::from_utf8_lossy(&output.stderr))))
}
