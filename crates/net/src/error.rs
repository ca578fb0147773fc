use std::io::{self, ErrorKind};
use std::path::PathBuf;

use ndnseal_forwarder::RouteError;
use ndnseal_packet::Name;

use crate::FaceUri;

/// Why a face or a forwarder could not be set up.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what the fields are")]
pub enum Error {
    /// The text is not a face URI.
    #[error("{text:?} {problem}; write unix:///path, tcp://host:port or udp://host:port")]
    Uri { text: String, problem: &'static str },
    /// The setting that names the local forwarder is wrong.
    #[error("{origin} names no usable forwarder: {cause}")]
    Transport { origin: String, cause: Box<Error> },
    /// `client.conf` exists but cannot be read.
    #[error("cannot read {path:?}: {cause}; fix it or set NDN_CLIENT_TRANSPORT")]
    ClientConf { path: PathBuf, cause: io::Error },
    /// Nothing accepted the connection.
    #[error("cannot connect to {uri}: {cause}; {}", connect_advice(cause))]
    Connect { uri: FaceUri, cause: io::Error },
    /// The address cannot be listened on.
    #[error("cannot listen on {uri}: {cause}; {}", listen_advice(cause))]
    Listen { uri: FaceUri, cause: io::Error },
    /// The forwarder said no to a registration.
    #[error(
        "{face} refused to register {prefix} ({code} {text:?}); check what its configuration allows"
    )]
    Refused { face: String, prefix: Name, code: u64, text: String },
    /// The forwarder did not answer a registration.
    #[error(
        "{face} did not answer the request to register {prefix}; use the Unix socket of a running forwarder on this host"
    )]
    Unanswered { face: String, prefix: Name },
    /// The forwarder did not confirm that a prefix is unregistered.
    #[error("{face} did not unregister {prefix}; its route lasts until the connection is closed")]
    StillRegistered { face: String, prefix: Name },
    /// The forwarder gave no status report.
    #[error("{face} gave no status report; use the Unix socket of a running ndnseal forwarder")]
    NoStatus { face: String },
    /// A route or strategy choice does not fit.
    #[error("cannot configure {prefix}: {cause}")]
    Route { prefix: Name, cause: RouteError },
    /// The node's task has ended, with its runtime.
    #[error("the forwarder has stopped")]
    Stopped,
}

fn connect_advice(cause: &io::Error) -> &'static str {
    match cause.kind() {
        ErrorKind::PermissionDenied => "check the socket's permissions",
        _ => "check the address, and that a forwarder is running there",
    }
}

fn listen_advice(cause: &io::Error) -> &'static str {
    match cause.kind() {
        ErrorKind::AddrInUse => "stop the program that uses it or choose another address",
        ErrorKind::NotFound => "create its folder first",
        _ => "choose another address",
    }
}
