//! Where a server and its client run: on this host, or in two network namespaces.

use std::net::TcpListener;
use std::process::Stdio;

use crate::lab::{Lab, Process, build};
use crate::{Bench, Result};

const LINK: &str = "--rate 100 --rtt 50 --queue 50";

/// How a client reaches a server.
pub(crate) struct Route {
    /// The words that run a command on the server's host, and on the client's.
    pub(crate) server: String,
    pub(crate) client: String,
    pub(crate) address: &'static str,
    pub(crate) port: u16,
}

/// Two hosts that reach each other over an emulated link and nothing else, as long as this lives.
pub(crate) struct Network {
    _wan: Process,
    /// Within the server's host.
    pub(crate) loopback: Route,
    pub(crate) link: Route,
}

impl Route {
    /// A free port on this host's loopback.
    pub(crate) fn local() -> Result<Self> {
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        Ok(Self { server: String::new(), client: String::new(), address: "127.0.0.1", port })
    }

    /// The bytes of the IP packets that have reached the client over the emulated link.
    pub(crate) fn received(&self, lab: &Lab) -> Result<f64> {
        let devices = lab.run(&format!("{} cat /proc/net/dev", self.client))?;
        let counts = devices.split_once("wan0:").ok_or("the client has no emulated link")?.1;
        Ok(counts.split_whitespace().next().unwrap_or_default().parse()?)
    }
}

impl Network {
    /// `loss` is a percentage, such as `0.1%`.
    pub(crate) fn new(bench: &Bench, lab: &Lab, loss: &str) -> Result<Self> {
        Self::shaped(bench, lab, &format!("{LINK} --loss {}", loss.trim_end_matches('%')))
    }

    /// With these `options` of `wan`.
    pub(crate) fn shaped(bench: &Bench, lab: &Lab, options: &str) -> Result<Self> {
        if !lab.path("wan").exists() {
            let wan = build("-p ndnseal-benches --features wan --bin wan", bench.is_smoke)?;
            std::os::unix::fs::symlink(wan, lab.path("wan"))?;
        }
        let mut command = lab.command(&format!("./wan {options}"));
        // `cat` ends with its input, so with this process at the latest.
        command.args(["sh", "-c", "echo $WAN_SERVER $WAN_CLIENT; exec cat"]);
        let (wan, line) = lab.spawn_until_line(command.stdin(Stdio::piped()))?;
        let (server, client) = line.trim().split_once(' ').ok_or("`wan` named no namespaces")?;
        let route = |client, address| {
            let [server, client] = [server, client].map(|path| format!("nsenter --net={path}"));
            Route { server, client, address, port: 6363 }
        };
        Ok(Self {
            _wan: wan,
            loopback: route(server, "127.0.0.1"),
            link: route(client, "192.0.2.1"),
        })
    }
}
