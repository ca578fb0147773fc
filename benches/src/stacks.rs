//! The stacks of programs that can move a lab's `file` to its `copy`: ours and the rivals.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::Result;
use crate::lab::{GET, Lab, Process, peaks};
use crate::network::Route;

/// With no interface up, a program that listens on the network by default reaches nothing.
const ISOLATED: &str = "unshare --map-root-user --net";
const SOCAT: &str = "socat -u -b 262144";
const SENDME_OPTIONS: &str = "--relay disabled --no-progress";

#[derive(Clone, Copy)]
pub(crate) enum Stack {
    /// `put`, `forward` and `get` on Unix sockets, with the further arguments of each.
    Forwarded([&'static str; 3]),
    /// `get -o output` from `put --listen`.
    Direct {
        scheme: &'static str,
        output: &'static str,
    },
    /// `get` from `serve --listen`, of the repository `r`.
    Served {
        scheme: &'static str,
    },
    /// `get` from `ndnseal` with these arguments, on a Unix socket.
    Local(&'static str),
    /// `rsync -az` from its daemon.
    Rsync,
    /// `get`, with further arguments, from the repository at `path` on nginx.
    Web {
        path: &'static str,
        get: &'static str,
    },
    /// curl from nginx over plain HTTP.
    Curl,
    Https {
        cipher: &'static str,
        directives: &'static str,
    },
    /// Three programs that only copy bytes.
    Relay,
    /// With a further line of configuration, and how eagerly Go collects garbage.
    Ndnd {
        config: &'static str,
        gogc: &'static str,
    },
    Nfd {
        pipeline: &'static str,
    },
    /// It cannot be told not to look up addresses in the public DNS, so it needs a route in
    /// namespaces, from which no packet leads out.
    Sendme,
}

/// Servers that are ready, and the client that is to fetch from them. Dropping it stops them all.
pub(crate) struct Transfer<'a> {
    lab: &'a Lab,
    /// The source first.
    servers: Vec<Process>,
    pub(crate) client: Command,
    /// What `diff -r` must find equal afterwards, unless this is empty.
    pub(crate) equal: &'static str,
}

impl Stack {
    /// Starts new servers, so with cold caches, for a client that remembers nothing.
    pub(crate) fn start<'a>(self, lab: &'a Lab, route: &Route) -> Result<Transfer<'a>> {
        lab.forget("copy socket next sender receiver requests.log")?;
        let Route { server, client, address, port } = route;
        let get =
            |uri: &str, rest: &str| format!("{client} {} {rest}", GET.replace("@socket", uri));
        let curl = |scheme| {
            format!("{client} curl --silent --fail {scheme}://{address}:{port}/file -o copy")
        };
        let (servers, line) = match self {
            Self::Forwarded([put, forward, rest]) => {
                let forwarder =
                    lab.serve(&format!("ndnseal forward --listen @socket {forward}"))?;
                let producer = lab.serve(&format!("ndnseal put --connect @socket {put}"))?;
                (vec![producer, forwarder], get("@socket", &format!("copy {rest}")))
            }
            Self::Direct { scheme, output } => {
                let uri = format!("{scheme}://{address}:{port}");
                (
                    vec![lab.serve(&format!("{server} ndnseal put file --listen {uri}"))?],
                    get(&uri, output),
                )
            }
            Self::Served { scheme } => {
                let uri = format!("{scheme}://{address}:{port}");
                let serve = format!("{server} ndnseal serve r --listen {uri}");
                (vec![lab.serve(&serve)?], get(&uri, "copy"))
            }
            Self::Local(arguments) => {
                let server = lab.serve(&format!("ndnseal {arguments} --listen @socket"))?;
                (vec![server], get("@socket", "copy"))
            }
            Self::Rsync => {
                let url = format!("rsync://{address}:{port}/lab/file");
                (rsync_daemon(lab, route)?, format!("{client} rsync -az {url} receiver/"))
            }
            Self::Web { path, get: rest } => {
                let url = format!("http://{address}:{port}/{path}");
                (
                    nginx(lab, route, "; sendfile on; access_log requests.log;")?,
                    get(&url, &format!("copy {rest}")),
                )
            }
            Self::Curl => (nginx(lab, route, "; sendfile on;")?, curl("http")),
            Self::Https { cipher, directives } => {
                let tls = "ssl; ssl_protocols TLSv1.3; ssl_certificate tls.pem; ssl_certificate_key tls.key;";
                let directives =
                    format!("{tls} ssl_conf_command Ciphersuites {cipher}; {directives}");
                (nginx(lab, route, &directives)?, curl("https") + " --cacert tls.pem")
            }
            Self::Relay => {
                let source = listen(lab, &format!("{SOCAT} OPEN:file UNIX-LISTEN:next"), "next")?;
                let relay = listen(
                    lab,
                    &format!("{SOCAT} UNIX-CONNECT:next UNIX-LISTEN:socket"),
                    "socket",
                )?;
                (vec![source, relay], format!("{SOCAT} UNIX-CONNECT:socket CREATE:copy"))
            }
            Self::Ndnd { config, gogc } => {
                let [forward, put, cat] =
                    ["fw run", "put", "cat"].map(|it| format!("env GOGC={gogc} ndnd {it}"));
                let servers = ndn_peer(
                    lab,
                    &format!("{NDND_CONFIG}{config}\n"),
                    [&forward, &put, "ndnd fw route-list"],
                )?;
                (servers, format!("{ISOLATED} {cat} /bench/file"))
            }
            Self::Nfd { pipeline } => {
                let servers =
                    ndn_peer(lab, NFD_CONFIG, ["nfd --config", NDNSERVE, "nfdc route list"])?;
                (servers, format!("{ISOLATED} ndnget -q -p {pipeline} /bench/file"))
            }
            Self::Sendme => sendme(lab, route)?,
        };
        let mut client = lab.command(&line);
        match self {
            Self::Ndnd { .. } | Self::Nfd { .. } | Self::Direct { output: "-", .. } => {
                client.stdout(File::create(lab.path("copy"))?)
            }
            _ => client.stdout(Stdio::null()),
        };
        let equal = match self {
            Self::Sendme | Self::Rsync => "file receiver/file",
            _ => "file copy",
        };
        Ok(Transfer { lab, servers, client, equal })
    }
}

impl Transfer<'_> {
    /// The seconds from the client's start to its exit.
    pub(crate) fn time(&mut self) -> Result<f64> {
        let started = Instant::now();
        self.lab.spawn(&mut self.client)?.finish()?;
        let seconds = started.elapsed().as_secs_f64();
        self.check().map(|()| seconds)
    }

    /// The client's messages, and the peak memory of each server and of the client.
    pub(crate) fn weigh(&mut self) -> Result<(String, Vec<f64>)> {
        let mut client = self.lab.spawn(&mut self.client)?;
        let ids = self.servers.iter().chain([&client]).map(Process::id).collect();
        let (messages, peaks) = peaks(ids, || client.finish());
        let messages = messages?;
        self.check().map(|()| (messages, peaks))
    }

    /// The bits a second that the client has verified and stored after `time`, its start included.
    pub(crate) fn goodput(&mut self, time: Duration) -> Result<f64> {
        let started = Instant::now();
        let mut client = self.lab.spawn(&mut self.client)?;
        std::thread::sleep(time);
        client.interrupt()?;
        let seconds = started.elapsed().as_secs_f64();
        // sendme keeps what it has so far in a sparse file.
        let stored = self.lab.run("find . -path ./copy -o -path ./receiver/*.data")?;
        let blocks = stored.lines().map(|path| Ok(fs::metadata(self.lab.path(path))?.blocks()));
        match blocks.sum::<Result<u64>>()? {
            0 => Err("the client stored nothing where it was looked for".into()),
            blocks => Ok((8 * 512 * blocks) as f64 / seconds),
        }
    }

    fn check(&self) -> Result {
        if !self.equal.is_empty() {
            self.lab.run(&format!("diff -r {}", self.equal))?;
        }
        Ok(())
    }
}

/// Starts `line`, and waits until it has made `path`.
fn listen(lab: &Lab, line: &str, path: &str) -> Result<Process> {
    let mut process = lab.spawn(lab.command(line).stdout(Stdio::null()))?;
    process.wait_until(|| lab.path(path).exists()).map(|()| process)
}

/// Serves the lab's folder. `directives` continue the `listen` directive.
fn nginx(lab: &Lab, route: &Route, directives: &str) -> Result<Vec<Process>> {
    let Route { server, address, port, .. } = route;
    let configuration = format!(
        "daemon off; master_process off; pid nginx.pid; events {{}}
         http {{ access_log off; server {{ root .; listen {address}:{port} {directives} }} }}"
    );
    fs::write(lab.path("nginx.conf"), configuration)?;
    // It writes this file once its sockets listen.
    lab.remove("nginx.pid")?;
    let line = format!("{server} nginx -e stderr -c nginx.conf -p {}", lab.path("").display());
    Ok(vec![listen(lab, &line, "nginx.pid")?])
}

/// Offers the lab's folder as the module `lab`.
fn rsync_daemon(lab: &Lab, route: &Route) -> Result<Vec<Process>> {
    let Route { server, address, port, .. } = route;
    let module = format!("[lab]\npath = {}\nuid = 0\ngid = 0\n", lab.path("").display());
    fs::write(lab.path("rsyncd.conf"), format!("use chroot = no\nreverse lookup = no\n{module}"))?;
    let options = format!("--config rsyncd.conf --address {address} --port {port}");
    let mut daemon = lab.command(&format!("{server} rsync --daemon --no-detach {options}"));
    let mut daemon = lab.spawn(daemon.stdout(Stdio::null()))?;
    daemon.wait_until(|| lab.run(&format!("{server} rsync rsync://{address}:{port}")).is_ok())?;
    Ok(vec![daemon])
}

/// Another project's producer and forwarder, given the commands for those and for listing routes.
fn ndn_peer(lab: &Lab, config: &str, [forward, put, routes]: [&str; 3]) -> Result<Vec<Process>> {
    fs::write(lab.path("config"), config.replace("SOCKET", &lab.path("socket").to_string_lossy()))?;
    let mut forwarder = listen(lab, &format!("{ISOLATED} {forward} config"), "socket")?;
    let routes = || lab.run(&format!("{ISOLATED} {routes}"));
    forwarder.wait_until(|| routes().is_ok())?;
    let mut put = lab.command(&format!("{ISOLATED} {put} /bench/file"));
    let mut producer = lab.spawn(put.stdin(File::open(lab.path("file"))?).stdout(Stdio::null()))?;
    producer.wait_until(|| routes().is_ok_and(|routes| routes.contains("/bench/file")))?;
    Ok(vec![producer, forwarder])
}

/// The sender, once it has hashed the file, and the receiver's command.
fn sendme(lab: &Lab, route: &Route) -> Result<(Vec<Process>, String)> {
    let Route { server, client, address, port } = route;
    if server.is_empty() {
        return Err("sendme runs only in network namespaces".into());
    }
    // Each end keeps a store in the folder that it runs in.
    lab.run("mkdir sender receiver")?;
    let send = format!("sendme send ../file {SENDME_OPTIONS} --magic-ipv4-addr {address}:{port}");
    let mut send = lab.command(&format!("{server} env -C sender {send}"));
    let mut sender = lab.spawn(send.stdout(File::create(lab.path("ticket"))?))?;
    let ticket = || {
        let text = fs::read_to_string(lab.path("ticket")).ok()?;
        Some(text.split_once("sendme receive ")?.1.split_once('\n')?.0.to_owned())
    };
    sender.wait_until(|| ticket().is_some())?;
    let ticket = ticket().ok_or("sendme gave no ticket")?;
    Ok((vec![sender], format!("{client} env -C receiver sendme receive {ticket} {SENDME_OPTIONS}")))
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
