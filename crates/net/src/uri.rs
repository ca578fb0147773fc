//! Face URIs.

use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::str::FromStr;
use std::{fmt, io};

use crate::{Error, Scope, TlsFiles, client_conf};

/// The port that IANA assigned to NDN.
const DEFAULT_PORT: u16 = 6363;
/// The addresses of one host that are tried.
const MAX_ADDRESSES: usize = 16;
/// What NFD and ndnd use for WebSocket.
const WS_PORT: u16 = 9696;
const WSS_PORT: u16 = 443;

/// Where a forwarder listens: `unix:///path`, `tcp://host:port`, `udp://host:port`,
/// `ws://host:port/path` or `wss://host:port/path`.
///
/// The port defaults to 9696 for `ws`, 443 for `wss`, and otherwise 6363. `tcp4`, `tcp6`, `udp4` and `udp6` insist on one IP version.
///
/// ```
/// let uri: ndnseal_net::FaceUri = "udp6://[::1]".parse()?;
/// assert_eq!(uri.to_string(), "udp6://[::1]:6363");
/// # Ok::<(), ndnseal_net::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FaceUri(pub(crate) Address);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Address {
    Unix(PathBuf),
    Tcp(Host),
    Udp(Host),
    WebSocket(Box<Endpoint>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Endpoint {
    pub(crate) host: Host,
    /// Without its first slash. A listener takes every path.
    pub(crate) path: String,
    /// `None` for `ws://`.
    pub(crate) tls: Option<TlsFiles>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Host {
    /// What followed `tcp` or `udp`: nothing, `4` or `6`.
    version: &'static str,
    name: String,
    port: u16,
}

impl FaceUri {
    /// Finds the local forwarder as other NDN tools do: by `NDN_CLIENT_TRANSPORT`, then by
    /// `transport=` in `client.conf`, then at NFD's default socket.
    pub fn local_forwarder() -> Result<Self, Error> {
        client_conf::local_forwarder()
    }

    /// This URI, with the files that it uses if it is `wss://`.
    #[must_use]
    pub fn with_tls(mut self, files: &TlsFiles) -> Self {
        if let Address::WebSocket(endpoint) = &mut self.0
            && let Some(tls) = &mut endpoint.tls
        {
            tls.clone_from(files);
        }
        self
    }

    /// Whether it is a `wss://` address.
    pub fn has_tls(&self) -> bool {
        matches!(&self.0, Address::WebSocket(endpoint) if endpoint.tls.is_some())
    }

    /// The widest scope that a forwarder at this URI might grant.
    pub(crate) fn scope(&self) -> Scope {
        match self.0 {
            Address::Unix(_) | Address::Tcp(_) => Scope::Local,
            Address::Udp(_) | Address::WebSocket(_) => Scope::NonLocal,
        }
    }

    pub(crate) fn is_udp(&self) -> bool {
        matches!(self.0, Address::Udp(_))
    }

    /// As NFD's tools write it, with the IP version in the scheme. A host name is not resolved.
    pub(crate) fn canonical(&self) -> String {
        let mut uri = self.clone();
        if let Address::Tcp(host) | Address::Udp(host) = &mut uri.0
            && let Ok(ip) = host.name.parse::<IpAddr>()
        {
            let ip = ip.to_canonical();
            host.version = if ip.is_ipv4() { "4" } else { "6" };
            host.name = ip.to_string();
        }
        uri.to_string()
    }

    /// Whether both have the same protocol and port.
    pub(crate) fn has_port_of(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            (Address::Tcp(ours), Address::Tcp(theirs))
            | (Address::Udp(ours), Address::Udp(theirs)) => ours.port == theirs.port,
            (Address::WebSocket(ours), Address::WebSocket(theirs)) => {
                ours.host.port == theirs.host.port
            }
            _ => false,
        }
    }

    /// Whether the host is an address, and not a name.
    pub(crate) fn has_ip_address(&self) -> bool {
        self.host().is_some_and(|host| host.name.parse::<IpAddr>().is_ok())
    }

    pub(crate) fn insists_on_ipv6(&self) -> bool {
        self.host().is_some_and(|host| host.version == "6")
    }

    pub(crate) fn is_ipv6(&self) -> bool {
        self.insists_on_ipv6() || self.host().is_some_and(|host| host.name.contains(':'))
    }

    /// Whether the host is `[::]`.
    pub(crate) fn is_any_ipv6(&self) -> bool {
        self.host().is_some_and(|host| host.name.parse() == Ok(Ipv6Addr::UNSPECIFIED))
    }

    fn host(&self) -> Option<&Host> {
        match &self.0 {
            Address::Tcp(host) | Address::Udp(host) => Some(host),
            Address::WebSocket(endpoint) => Some(&endpoint.host),
            Address::Unix(_) => None,
        }
    }
}

impl FromStr for FaceUri {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        parse(text.trim()).map(Self).map_err(|problem| Error::Uri { text: text.into(), problem })
    }
}

fn parse(text: &str) -> Result<Address, &'static str> {
    let (scheme, rest) = text.split_once("://").ok_or("has no scheme")?;
    Ok(match scheme.to_ascii_lowercase().as_str() {
        "unix" if rest.is_empty() => return Err("has no path"),
        "unix" => Address::Unix(rest.into()),
        "tcp" => Address::Tcp(Host::parse("", rest, DEFAULT_PORT)?),
        "tcp4" => Address::Tcp(Host::parse("4", rest, DEFAULT_PORT)?),
        "tcp6" => Address::Tcp(Host::parse("6", rest, DEFAULT_PORT)?),
        "udp" => Address::Udp(Host::parse("", rest, DEFAULT_PORT)?),
        "udp4" => Address::Udp(Host::parse("4", rest, DEFAULT_PORT)?),
        "udp6" => Address::Udp(Host::parse("6", rest, DEFAULT_PORT)?),
        "ws" => parse_endpoint(rest, WS_PORT, None)?,
        "wss" => parse_endpoint(rest, WSS_PORT, Some(TlsFiles::default()))?,
        _ => return Err("has an unknown scheme"),
    })
}

fn parse_endpoint(text: &str, port: u16, tls: Option<TlsFiles>) -> Result<Address, &'static str> {
    let (host, path) = text.split_once('/').unwrap_or((text, ""));
    if !path.chars().all(|c| c.is_ascii_alphanumeric() || "/-._~%".contains(c)) {
        return Err("has a query, or a path with characters that need a % escape");
    }
    let host = Host::parse("", host, port)?;
    Ok(Address::WebSocket(Box::new(Endpoint { host, path: path.into(), tls })))
}

impl fmt::Display for FaceUri {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Address::Unix(path) => write!(f, "unix://{}", path.display()),
            Address::Tcp(host) => write!(f, "tcp{}://{host}", host.version),
            Address::Udp(host) => write!(f, "udp{}://{host}", host.version),
            Address::WebSocket(endpoint) => {
                let scheme = if endpoint.tls.is_some() { "wss" } else { "ws" };
                let slash = if endpoint.path.is_empty() { "" } else { "/" };
                write!(f, "{scheme}://{}{slash}{}", endpoint.host, endpoint.path)
            }
        }
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, port, .. } = self;
        if name.contains(':') { write!(f, "[{name}]:{port}") } else { write!(f, "{name}:{port}") }
    }
}

impl Host {
    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    fn parse(version: &'static str, text: &str, default_port: u16) -> Result<Self, &'static str> {
        let text = text.strip_suffix('/').unwrap_or(text);
        let (name, port) = if let Some(rest) = text.strip_prefix('[') {
            let is_ipv6 =
                |name: &str| name.split('%').take(1).any(|ip| ip.parse::<Ipv6Addr>().is_ok());
            rest.split_once(']')
                .filter(|(name, _)| is_ipv6(name))
                .ok_or("has a bad IPv6 address")?
        } else if text.matches(':').count() > 1 {
            return Err("needs brackets around its IPv6 address");
        } else {
            text.split_at(text.find(':').unwrap_or(text.len()))
        };
        if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || "-._:%".contains(c)) {
            return Err("has no valid host");
        }
        let port = match port {
            "" => Some(default_port),
            port => port.strip_prefix(':').and_then(|digits| digits.parse().ok()),
        };
        Ok(Self { version, name: name.into(), port: port.ok_or("has no port from 0 to 65535")? })
    }

    /// The host's addresses, of which there is at least one. The IP versions take turns.
    pub(crate) async fn addresses(&self) -> io::Result<Vec<SocketAddr>> {
        let found = tokio::net::lookup_host((self.name.as_str(), self.port)).await?;
        let usable = found.filter(|it| self.version != if it.is_ipv4() { "6" } else { "4" });
        let addresses = alternate(usable);
        if addresses.is_empty() {
            return Err(io::Error::other("the host has no address of that IP version"));
        }
        Ok(addresses)
    }

    /// Tries `open` on each of the host's addresses, and gives the first success or the last error.
    pub(crate) async fn open<T, F: Future<Output = io::Result<T>>>(
        &self,
        open: impl Fn(SocketAddr) -> F,
    ) -> io::Result<T> {
        let mut outcome = Err(io::ErrorKind::AddrNotAvailable.into());
        for address in self.addresses().await? {
            outcome = open(address).await;
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }
}

/// Keeps the order within each IP version, and the first address first.
fn alternate(addresses: impl Iterator<Item = SocketAddr>) -> Vec<SocketAddr> {
    let mut counts = [0; 2];
    let mut ranked = Vec::new();
    for address in addresses {
        let count = &mut counts[usize::from(address.is_ipv4())];
        *count += 1;
        ranked.push((*count, address));
    }
    ranked.sort_by_key(|&(rank, _)| rank);
    ranked.into_iter().map(|(_, address)| address).take(MAX_ADDRESSES).collect()
}

impl From<SocketAddr> for Host {
    fn from(address: SocketAddr) -> Self {
        Self { version: "", name: address.ip().to_canonical().to_string(), port: address.port() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn uris_are_read_as_other_tools_write_them() {
        for (text, canonical) in [
            ("unix:///run/nfd/nfd.sock", "unix:///run/nfd/nfd.sock"),
            ("TCP://example.net", "tcp://example.net:6363"),
            ("tcp4://127.0.0.1:7/", "tcp4://127.0.0.1:7"),
            ("ws://host/", "ws://host:9696"),
            ("WSS://[::1]/ws/", "wss://[::1]:443/ws/"),
            (" udp6://[::1] ", "udp6://[::1]:6363"),
            ("udp://[fe80::1%eth0]:0", "udp://[fe80::1%eth0]:0"),
        ] {
            assert_eq!(text.parse::<FaceUri>().unwrap().to_string(), canonical);
        }
    }

    #[test]
    fn the_ip_versions_of_a_host_take_turns() {
        let [a, b, c, d] =
            ["[::1]:1", "[::2]:1", "[::3]:1", "127.0.0.1:1"].map(|it| it.parse().unwrap());
        assert_eq!(alternate([a, b, c, d].into_iter()), [a, d, b, c]);
    }

    #[test]
    fn a_bad_uri_is_told_its_fault() {
        for (text, fault) in [
            ("/run/nfd.sock", "no scheme"),
            ("quic://host", "unknown scheme"),
            ("ws://host/a?b", "query"),
            ("unix://", "no path"),
            ("tcp://:6363", "host"),
            ("tcp://host/path", "host"),
            ("tcp://host:65536", "port"),
            ("udp://::1", "brackets"),
            ("udp://[host]", "IPv6"),
        ] {
            let message = text.parse::<FaceUri>().unwrap_err().to_string();
            assert!(message.split(';').next().unwrap().contains(fault), "{message}");
        }
    }
}
